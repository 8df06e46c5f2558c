/* A file of scenarios, as docs/reference/scenarios.md describes it. Parsing is pure. */
#pragma once

#include "broker/network/sketch.h"
#include "common/clock.h"
#include "common/messages/overrides.h"
#include "policy-lang/policy.h"

#define SCENARIO_SUFFIX ".scenario"

/* Where every scenario takes place, so that it gives the same result on any machine. */
#define SCENARIO_WORKSPACE "/workspace"
#define SCENARIO_HOME "/home/user"

/* Times are in microseconds. */
#define SECOND ((int64_t)MICROSECONDS_PER_SECOND)
#define DAY (SECOND * 24 * 60 * 60)

enum {
    MAX_SCENARIO_FILE_BYTES = 1 << 20,
    MAX_STEP_DEPTH = 32,
    /* These two are for a whole file, with its repetitions written out. */
    MAX_STEPS = 200000,
    MAX_STEP_BYTES = 64 << 20,
};

enum step_kind {
    STEP_RUN,
    STEP_REQUEST,
    STEP_CONNECT,
    STEP_CALL,
    STEP_FILE,
    STEP_TOOL, /* the last that is an action */
    STEP_END,
    STEP_GROUP,
    STEP_WAIT,
    STEP_AT,
    STEP_CD,
    STEP_AGENT,
    STEP_SESSION,
    STEP_TREE,
};

struct call_step {
    const char *server;
    const char *method;
    const char *tool;
    struct span args;  /* a JSON object */
    const char *shell; /* these two are only for a framework's tool */
    const char *file;
};

/* Each is -1 where it is left open. */
struct time_step {
    int64_t date; /* of its midnight, in microseconds since 1970 */
    int weekday;  /* from Monday */
    int64_t time; /* in microseconds since midnight */
};

enum retry_expected {
    ANY_RETRY = -1,
    NO_RETRY = 0,
};

struct expectation {
    bool refused;
    bool held;                /* for approval. Unless it is `refused`, a person then allows it */
    int64_t granted;          /* for so many microseconds, or 0 for once */
    bool by_default;          /* no rule permits it */
    struct string_list rules; /* that must be among those which decide it */
    int64_t retry_after;      /* seconds, or an enum retry_expected */
    const char *saying;       /* part of the refusal, or NULL */
};

/* What becomes of an action that is allowed. */
struct sequel {
    bool running;
    bool unknown;
    bool fails;
    int64_t lasts; /* microseconds */
    int64_t status;
    int64_t sent; /* or -1 for the request's body */
    int64_t received;
    struct span result; /* a JSON object */
};

struct step {
    enum step_kind kind;
    int line;
    const char *text; /* as written, from its verb up to the arrow */
    int64_t times;
    union {
        struct string_list argv;
        struct request_sketch request;
        struct call_step call;
        struct {
            enum file_access access;
            const char *path;
        } file;
        const struct step
            *started; /* for STEP_END, the first step of that text to be left running */
        int64_t microseconds;
        struct time_step at;
        const char *name; /* or the folder */
    };
    override_set overrides; /* of a command, with those of the commands above it */
    struct expectation expected;
    struct sequel sequel;
    const struct step *first_of_text; /* if it is left running, what a STEP_END has in `started` */
    struct step *below;               /* the first of those that are indented under it */
    struct step *next;
};

struct scenario {
    const char *name;
    int line;
    struct step *steps;
    struct scenario *next;
};

struct scenario_file {
    const char *name;
    struct string_list policies; /* as its `policy` line has them */
    struct scenario *scenarios;  /* at least one */
    int64_t step_count;
};

/* An error starts with the file and line. The result lives in `arena`. */
bool scenario_parse(struct scenario_file *file, struct policy_source source, struct arena *arena,
                    struct error *err) MUST_CHECK;
