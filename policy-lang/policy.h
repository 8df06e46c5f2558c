/* Dogwood policies over Weir's built-in schema: what the broker uses of the language.
 * The library does no I/O, reads no clock and has no mutable globals. */
#pragma once

#include "common/buffer.h"
#include "common/messages/file_rules.h"
#include "policy-lang/value.h"

enum {
    POLICY_MAX_SOURCE_BYTES = 4 << 20
};

struct policy_source {
    const char *name; /* as errors and unnamed rules should spell it */
    struct span text;
    size_t lines_before; /* if the text is only a part of the file */
};

struct policy_rule {
    const char *id;          /* @id, else "file:line", or if `standard` "policy0" and so on */
    const char *description; /* @description, else "" */
    struct span text;        /* as it was written, with its annotations */
    const char *file;
    int line;
    bool forbid;
    bool ask;
    bool named; /* by @id */
};

/* What to make of a string that a field can never hold. With neither set, the field can. */
struct literal_fix {
    const char
        *spelling;      /* what the field holds for the very same thing; the rule then uses this */
    const char *advice; /* or a line that says what to write; loading then fails */
};

/* A string that a rule compares with a `field` of `input` or looks for in one, or a part of a
 * `like` pattern between its wildcards. */
struct literal {
    struct span field;
    struct span text;
    bool starts; /* no wildcard comes before it */
    bool ends;   /* nor after it */
    enum literal_owner {
        OF_NO_FILE,
        OF_FILE, /* the field is that of an action on files */
        OF_EITHER,
    } owner;
};

struct literal_check {
    struct literal_fix (*review)(void *context, struct literal literal, struct arena *arena);
    void *context;
};

/* Parses, expands macros and validates. Copies what it keeps of the sources. An error shows the
 * file, line, column, source line and a likely fix. `check` may be NULL. */
struct policy *policy_load(const struct policy_source *sources, size_t count,
                           const struct literal_check *check, struct error *err);
void policy_free(struct policy *policy);
struct policy_source policy_bundled_macros(void);

/* In the order of their sources, and NULL past the last. */
const struct policy_rule *policy_rule_at(const struct policy *policy, size_t index);
/* The first rule that spells out `action` in its scope or conditions, or NULL. */
const struct policy_rule *policy_rule_naming(const struct policy *policy, const char *action);

/* For an action on files, the paths at which it could change a verdict, then or later. They may be
 * more than that, never fewer, and last as long as the policy. */
const struct file_patterns *policy_file_patterns(const struct policy *policy, const char *action);
/* The first `forbid` that can apply to `action`, or NULL. */
const struct policy_rule *policy_rule_forbidding(const struct policy *policy, const char *action);
/* The first rule with a pattern that names `action` and that `field` of its `input`, or NULL. */
const struct policy_rule *policy_rule_matching(const struct policy *policy, const char *action,
                                               const char *field);

/* Whether any rule is `@ask`. */
bool policy_asks(const struct policy *policy);
/* Whether some `permit` could apply to `action`. */
bool policy_may_permit(const struct policy *policy, const char *action);
/* Whether a verdict could depend on that `field` of the `input` of `action`, then or later. */
bool policy_reads_input(const struct policy *policy, const char *action, const char *field);
/* The same for one of the policy's rules, as it decides a request for `action`. */
bool policy_rule_reads_input(const struct policy *policy, const struct policy_rule *rule,
                             const char *action, const char *field);

/* The same for any field of its `output` but `ok`. */
bool policy_reads_output(const struct policy *policy, const char *action);

enum event_kind {
    EVENT_REQUEST,
    EVENT_ALLOWED,
    EVENT_DENIED,
    EVENT_RESPONSE,
    EVENT_ERROR,
};

/* Borrowed for one call. */
struct policy_event {
    int64_t position; /* positive and strictly increasing, with gaps */
    int64_t time;     /* microseconds on the history's clock; never decreases */
    int64_t now;      /* context.system.now: microseconds since 1970 */
    int64_t request;  /* the id that all events of one action share; requestId is it in decimal */
    enum event_kind kind;
    const char *action; /* "shell:exec" */
    const char *agent;
    const char *session;
    struct value input;
    struct value output; /* of a response */
    struct value waived; /* of a request: the ids of the `@ask` forbids that a person overrode */
};

struct policy_failure {
    const struct policy_rule *rule;
    const char *message;
};

struct policy_decision {
    bool allow;
    bool permitted; /* a permit holds, so overriding the forbids would allow it */
    bool only_asks; /* forbids hold, but all are `@ask` and none failed to evaluate */
    /* The permits that allowed it, or the forbids that held or failed to evaluate. None for a
     * default deny. */
    const struct policy_rule **rules;
    size_t rule_count;
    /* The rest is for a denial. `reason` is one line that says what is missing, what is over its
     * limit or what failed to evaluate; "" where the rule's name says all. */
    const char *reason;
    int64_t cause;           /* the `request` of the past event that closed a gate, or 0 */
    struct span cause_words; /* the part of `reason` that its name can replace */
    int64_t retry_after;     /* microseconds until waiting alone lets it pass, or 0 for never */
    bool unfinished;         /* the work ran out, so there may be forbids that were never tried */
    int64_t steps;           /* taken to record, decide and explain it */
    /* Whatever the verdict, the rules that failed to evaluate, in the policy's order. */
    struct policy_failure *failures;
    size_t failure_count;
};

/* As policy_reads_input, for only the rules that determined a decision of this policy. */
bool decision_reads_input(const struct policy *policy, const struct policy_decision *decision,
                          const char *action, const char *field);

/* Whether deciding the request would come to a temporal condition. If not, no earlier event can
 * change its verdict. */
bool policy_looks_back(const struct policy *policy, const struct policy_event *request,
                       struct arena *arena);

/* Whether a request could ever be allowed if all that is known of it is its action, its agent and
 * the fields that its `input` has. False only if that is certain, so an `@ask` forbid is ignored.
 */
bool policy_may_allow(const struct policy *policy, const struct policy_event *partial,
                      struct arena *arena);

/* A monitor holds what a policy's temporal formulas need of the past. */
struct monitor *monitor_new(const struct policy *policy);
void monitor_free(struct monitor *monitor);

void monitor_observe(struct monitor *monitor, const struct policy_event *event);
/* Before any event, and after restoring: the formula will not see some events, of which `latest`
 * has the last one's position and time. It fails to evaluate while a window reaches that. */
void monitor_miss(struct monitor *monitor, size_t formula, const struct policy_event *latest,
                  const char *why);
/* Observes the request, then decides it. Any fault denies. The result lives in `arena`. */
struct policy_decision monitor_decide(struct monitor *monitor, const struct policy_event *request,
                                      struct arena *arena);

/* What monitor_decide would say, but the monitor is left as it was. */
struct policy_decision monitor_foresee(struct monitor *monitor, const struct policy_event *request,
                                       struct arena *arena);

/* For a further round of a request that was allowed, taken to come after every event so far. The
 * monitor is left as it was. A rule that the first round may itself have turned, as it would by
 * spending the last of a budget, is not asked again. */
bool monitor_still_allows(struct monitor *monitor, const struct policy_event *request,
                          struct arena *arena);

/* Checkpoints. Each formula's state is saved on its own, so that editing one rule keeps the rest.
 */
size_t monitor_formula_count(const struct monitor *monitor);
/* Equal keys mean interchangeable states, across policies and versions of this library. */
struct span monitor_formula_key(const struct monitor *monitor, size_t formula);
/* Events more than this many microseconds old cannot affect the formula. */
int64_t monitor_formula_horizon(const struct monitor *monitor, size_t formula);

struct piece_name {
    int64_t id;     /* not 0 */
    uint64_t check; /* for the store's own use */
};

/* Where the bulk of a formula's state is kept, in pieces that are read when they are first needed.
 * A piece is never altered: one that changes is retired, and written anew at the next save. */
struct piece_store {
    /* It must fail unless it has exactly what was written. */
    bool (*read)(struct piece_store *store, struct piece_name name, struct buffer *out);
    /* No event later than the time `expires` has the piece read. */
    struct piece_name (*write)(struct piece_store *store, struct span bytes, int64_t expires);
    /* The state that is saved next will not need the piece. */
    void (*retire)(struct piece_store *store, int64_t id);
    void (*on_loss)(struct piece_store *store); /* or NULL */
    size_t smallest;                            /* a piece of fewer bytes is kept within another */
    bool lost; /* a piece could not be read, so the formula fails to evaluate from then on */
};

/* Before restoring or saving. Without a store, the state is saved whole. */
void monitor_use_store(struct monitor *monitor, size_t formula, struct piece_store *store);
void monitor_save(struct monitor *monitor, size_t formula, struct buffer *out);
/* Frees most of what the store has too, to be read again when it is needed. */
void monitor_shed(struct monitor *monitor, size_t formula);
/* Before any event. The formula then ignores events up to the last position that it had seen when
 * saved. Malformed state fails and leaves the formula empty. */
bool monitor_restore(struct monitor *monitor, size_t formula, struct span state,
                     struct error *err) MUST_CHECK;
