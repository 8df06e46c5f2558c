/* A policy and its monitor, driven as the broker drives them, on a simulated clock. Fields are
 * given as `name: value` pairs; those left out are "", 0, false or empty. Misuse aborts. */
#pragma once

#include "policy-lang/engine.h"
#include "tests/policy/store.h"

#define SECONDS(count) (MICROSECONDS_PER_SECOND * (int64_t)(count))
#define MINUTES(count) (60 * SECONDS(count))
#define HOURS(count) (60 * MINUTES(count))

#define PERMIT_ALL "permit (principal, action, resource);\n"

struct scenario {
    struct arena arena;
    struct policy *policy;
    struct monitor *monitor;
    struct memory_store *store; /* for the pieces of its checkpoints */
    int64_t position;
    int64_t time; /* context.system.now is this long after 2027-01-01T00:00:00Z */
    const char *agent;
    struct policy_decision decision; /* the last one */
};

/* NULL, with `err` set, if it does not load. Its file is "policy.dw". */
struct policy *load_text(struct span text, struct error *err);

/* The record that has these pairs, as a trace writes them. A fraction is a foreign value. */
struct value record_from_text(struct arena *arena, const char *pairs);

struct scenario scenario_start(const char *policy);
void scenario_free(struct scenario *scenario);
#define cleanup_scenario CLEANUP(scenario_free)

/* A request that has not been made yet. */
struct policy_event scenario_request(struct scenario *scenario, const char *action,
                                     const char *input);
/* Gives the event the next position and the current time, and a new request its id. */
void scenario_stamp(struct scenario *scenario, struct policy_event *event, enum event_kind kind);
/* Decides the request and records the verdict. Returns whether it was allowed. */
bool scenario_decide(struct scenario *scenario, struct policy_event *request);
/* The same, for a new request. */
bool scenario_allows(struct scenario *scenario, const char *action, const char *input);
/* Starts an action, which must be allowed. */
struct policy_event scenario_begin(struct scenario *scenario, const char *action,
                                   const char *input);
/* Records its response, or with no `output`, an error. */
void scenario_end(struct scenario *scenario, struct policy_event request, const char *output);
/* Begins and ends an action. Returns its id. */
int64_t scenario_run(struct scenario *scenario, const char *action, const char *input,
                     const char *output);

/* Replaces the monitor with a new one that is restored from its checkpoints. Returns their size. */
size_t scenario_restart(struct scenario *scenario);
/* Saves the monitor, which then sheds its pieces and goes on. */
void scenario_shed(struct scenario *scenario);
