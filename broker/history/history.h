/* The history: an append-only, hash-chained list of records that any number of sessions share.
 * docs/reference/history.md describes the format. */
#pragma once

#include "broker/command/command.h"
#include "broker/history/database.h"
#include "broker/history/presence.h"
#include "broker/history/syncer.h"
#include "common/text/digest.h"
#include "policy-lang/value.h"

/* These numbers are stored, and the SQL in data/ spells them out. */
enum record_kind {
    RECORD_CONFIGURATION = -12,
    RECORD_OUTLINE = -11,      /* of a policy: see outline.h */
    RECORD_SESSION_NAME = -10, /* so that the index of markers finds a session by its name */
    RECORD_PRUNED = -9,        /* history_append puts a seal straight after it */
    RECORD_SEAL = -8,
    RECORD_LIMIT = -7, /* a session has hit one */
    /* These are in prompts.h. */
    RECORD_CLOSED = -6,
    RECORD_GRANT = -5,
    RECORD_ANSWER = -4,
    RECORD_PROMPT = -3,
    RECORD_RELEASED = -2, /* the next record is the verdict on a held request */
    RECORD_HELD = -1,
    RECORD_OVERLOOKING = 0, /* follows a session's first action that only --observe allowed */
    RECORD_CLOCK = 1,
    RECORD_POLICY = 2, /* a policy, its terms, or if named after a session, a reload */
    RECORD_SESSION_START = 3,
    RECORD_SESSION_END = 4,
    RECORD_ALLOWED = 5,
    RECORD_DENIED = 6,
    RECORD_RESPONSE = 7,
    RECORD_FAILED = 8,
    RECORD_UNKNOWN = 9,
};

/* The names of requests. */
#define SHELL_EXEC "shell:exec"
#define HTTP_REQUEST "http:request"
#define NET_CONNECT "net:connect"
#define MCP_CALL "mcp:call"
#define TOOL_CALL "tool:call"

struct record {
    int64_t seq; /* from 1, without gaps; a request's is the id of its action */
    enum record_kind kind;
    int64_t clock; /* microseconds on the history's own clock */
    int64_t time;  /* microseconds since 1970, by the wall clock */
    int64_t session;
    int64_t link;
    struct span name;
    struct span body;
    struct span note;
};

/* The latest record that this process has seen. */
struct head {
    int64_t seq;
    int64_t clock;
    int64_t time;
    unsigned char hash[DIGEST_BYTES];
};

struct history {
    struct database database;
    char identity[IDENTITY_DIGITS + 1]; /* what tells it from all others */
    struct token_key token_key;         /* seals_load_key sets it */
    struct head head;
    struct head head_before_writing;
    bool head_is_own;     /* the head is where this process's latest commit left it */
    unsigned own_version; /* of the file, then */
    int64_t clock_offset; /* from CLOCK_BOOTTIME */
    int64_t appended;     /* about how many bytes this process has added */
    int64_t indexed;      /* this process need not extend the index up to this record */
    int wal;              /* SQLite's write-ahead log, which it never locks itself */
    struct presence presence;
    struct syncer syncer;
    struct seal_key *seal_key;        /* or NULL until it is needed */
    int64_t own_seal;                 /* no later than that key's latest, or 0 */
    bool has_unsealed;                /* this process has appended since it last sealed */
    const int64_t *simulated_time;    /* or NULL for a real history */
    void (*on_commit)(void *context); /* or NULL */
    void *context;
};

bool history_open(struct history *history, const char *path, struct error *err) MUST_CHECK;
/* One that is only in memory. Both its clocks read `*time`, but each record takes a microsecond. */
bool history_open_simulated(struct history *history, const int64_t *time,
                            struct error *err) MUST_CHECK;
/* Lets another thread get on with closing it. Only history_close may follow, and until that the
 * process must not use SQLite. */
void history_begin_to_close(struct history *history);
/* Also after a failed open. Fails if something may not have reached the disk. */
bool history_close(struct history *history, struct error *err) MUST_CHECK;

/* Opening does this, unless only `database` was opened. */
bool history_load_identity(struct history *history, struct error *err) MUST_CHECK;
/* Sets `out` to the bytes whose SHA-256 is the record's hash. */
void history_encode(struct buffer *out, const unsigned char previous[DIGEST_BYTES],
                    const struct record *record);
struct head history_head_after(const struct head *previous, const struct record *record);

/* Moves the head back or forth to just after the record `seq`, which may be 0, but no further back
 * than the end of what has been pruned. */
bool history_seek(struct history *history, int64_t seq, struct error *err) MUST_CHECK;
/* Moves the head to the end, checking the chain. A record lasts for its visit. */
typedef bool record_visitor(const struct record *record, void *context, struct error *err);
bool history_catch_up(struct history *history, record_visitor *visit, void *context,
                      struct error *err) MUST_CHECK;
/* The same, but no further than the record `through`. */
bool history_advance(struct history *history, int64_t through, record_visitor *visit, void *context,
                     struct error *err) MUST_CHECK;

bool history_get(struct history *history, int64_t seq, struct record *record, struct arena *arena,
                 struct error *err) MUST_CHECK;
/* The latest record of a kind up to RECORD_SESSION_END with that name. Sets 0 if there is none. */
bool history_find_marker(struct history *history, enum record_kind kind, const char *name,
                         int64_t *seq, struct error *err) MUST_CHECK;
bool history_last_seq(struct history *history, int64_t *seq, struct error *err) MUST_CHECK;
/* The latest record from before `clock`, or else the last that has been pruned, or 0. */
bool history_seq_until(struct history *history, int64_t clock, int64_t *seq,
                       struct error *err) MUST_CHECK;
/* The same for those that are more than `age` microseconds older than the last. */
bool history_seq_before(struct history *history, int64_t age, int64_t *seq,
                        struct error *err) MUST_CHECK;

/* Whether the head is old enough for there to be many records after it. */
bool history_has_paused(const struct history *history);

/* Writing: take the lock, which also catches up; append; then commit, or on any failure abandon. */
bool history_lock(struct history *history, record_visitor *visit, void *context,
                  struct error *err) MUST_CHECK;
/* Once, under the first lock: ties the history's clock to this boot. */
bool history_set_clock(struct history *history, struct error *err) MUST_CHECK;
/* The same for a reader whose head is at the end. It records nothing. */
bool history_read_clock(struct history *history, struct error *err) MUST_CHECK;
/* On the history's clock, once that is set. */
int64_t history_now(const struct history *history);
/* Sets the seq, clock and time that the next record gets. */
void history_stamp(const struct history *history, struct record *record);
/* A seal may follow it (seals.h). */
bool history_append(struct history *history, const struct record *stamped,
                    struct error *err) MUST_CHECK;
/* Stamps the record, and appends it with that body, which may be absent. */
bool history_append_value(struct history *history, struct record *record, struct value body,
                          struct error *err) MUST_CHECK;
bool history_commit(struct history *history, struct error *err) MUST_CHECK;
void history_abandon(struct history *history);
