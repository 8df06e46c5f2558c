#include "broker/audit/export/event_types.h"

/* The views show how things stand now. What may have changed since the record is taken from the
 * record itself, `r`. */
#define NOTE(field) "json_extract(r.note, '$." field "')"
#define BODY(field) "json_extract(r.body, '$." field "')"
#define INPUT(field) "json_extract(q.body, '$." field "')" /* each `a.input` is built anew */
#define OUTPUT(field) "json_extract(a.output, '$." field "')"
#define AS(name) " AS \"" name "\""

// clang-format off

#define OF_ACTION                                                                                 \
    "a.session" AS("session.id") ","                                                              \
    "a.agent" AS("weir.agent") ","                                                                \
    "a.action" AS("weir.action") ","                                                              \
    "a.summary" AS("weir.summary") ","                                                            \
    "nullif(" INPUT("program") ", '')" AS("weir.program") ","                                     \
    "nullif(" INPUT("effect") ", '')" AS("weir.effect") ","                                       \
    INPUT("host") AS("server.address")                                                            \
    " FROM record r, record q, actions a WHERE r.seq = ?1 AND q.seq = ?2 AND a.id = ?2"

#define OF_REQUEST                                                                                \
    "r.seq" AS("weir.id") ","                                                                     \
    "a.parent" AS("weir.parent") ","                                                              \
    "a.input" AS("weir.input") ","                                                                \
    NOTE("rules") AS(AS_LIST "weir.rules") ","                                                    \
    NOTE("prompt") AS("weir.approval") ","                                                        \
    OF_ACTION

static const char held[] = "SELECT 'held: ' || a.summary, 0," OF_REQUEST;

static const char decided[] =
    "SELECT iif(a.verdict = 'allow', 'allowed: ', 'denied: ') || a.summary,"
    "a.verdict = 'deny' OR a.would_deny,"
    "a.verdict" AS("weir.verdict") ","
    NOTE("reason") AS("weir.reason") ","
    "a.would_deny" AS(AS_BOOLEAN "weir.would_deny") ","
    "a.policy" AS("weir.policy") ","
    "a.secrets" AS(AS_LIST "weir.secrets") ","
    "a.held_as" AS("weir.held_as") ","
    "a.approver" AS("weir.approver") ","
    OF_REQUEST;

static const char ended[] =
    "SELECT a.state || coalesce(' (' || " OUTPUT("status") " || ')', '') || ': ' || a.summary,"
    "a.state <> 'done',"
    "a.id" AS("weir.id") ","
    "a.state" AS("weir.state") ","
    OUTPUT("ok") AS(AS_BOOLEAN "weir.ok") ","
    OUTPUT("status") AS("weir.status") ","
    "a.output" AS("weir.output") ","
    "iif(r.note <> '', a.reason, NULL)" AS("weir.reason") ","
    "(r.time - (SELECT time FROM record WHERE seq = ?2)) / 1000" AS("weir.milliseconds") ","
    OF_ACTION;

#define OF_SESSION                                                                                \
    "s.id" AS("session.id") ","                                                                   \
    "s.name" AS("weir.name") ","                                                                  \
    "s.agent" AS("weir.agent")                                                                    \
    " FROM record r, sessions s WHERE r.seq = ?1 AND s.id = r.name"

static const char session_started[] =
    "SELECT 'session started: ' || s.id, 0,"
    "s.user" AS("user.name") ","
    "s.host" AS("weir.host") ","
    "s.workspace" AS("weir.workspace") ","
    "s.server" AS("weir.server") ","
    "s.image" AS("weir.image") ","
    "s.isolation" AS("weir.isolation") ","
    "s.observe" AS(AS_BOOLEAN "weir.observe") ","
    "s.policy" AS("weir.policy") ","
    "s.configuration" AS("weir.configuration") ","
    "s.version" AS("weir.version") ","
    OF_SESSION;

static const char session_reloaded[] =
    "SELECT 'session reloaded: ' || s.id, 0," BODY("policy") AS("weir.policy") "," OF_SESSION;

static const char session_ended[] =
    "SELECT 'session ' || s.ending || ': ' || s.id, s.ending IN ('killed', 'limit', 'failed'),"
    "s.ending" AS("weir.ending") ","
    "s.status" AS("weir.status") ","
    "s.ended_by" AS("weir.limit") ","
    OF_SESSION;

/* A reload and a policy's terms are of the same kind, but their bodies are objects. */
static const char policy[] =
    "SELECT 'policy: ' || name, 0,"
    "name" AS("weir.policy") ","
    "body" AS("weir.files")
    " FROM record WHERE seq = ? AND body LIKE '[%'";

static const char outline[] =
    "SELECT 'rules of policy: ' || substr(name, 1, 64), 0,"
    "substr(name, 1, 64)" AS("weir.policy") ","
    BODY("rules") AS("weir.outline")
    " FROM record r WHERE seq = ?";

#define OF_PROMPT(id)                                                                             \
    "p.id" AS("weir.approval") ","                                                                \
    "p.session" AS("session.id") ","                                                              \
    "p.agent" AS("weir.agent") ","                                                                \
    "p.summary" AS("weir.summary") ","                                                            \
    "p.rules" AS(AS_LIST "weir.rules")                                                            \
    " FROM record r, approvals p WHERE r.seq = ?1 AND p.id = " id

static const char asked[] = "SELECT 'asked: ' || p.summary, 0," OF_PROMPT("r.seq");

static const char answered[] =
    "SELECT 'answered ' || p.answer || ': ' || p.summary, 0,"
    "p.answer" AS("weir.answer") ","
    "p.user" AS("user.name") ","
    "p.\"by\"" AS("weir.by") ","
    "p.via" AS("weir.via") ","
    "p.reason" AS("weir.reason") ","
    "p.seconds" AS("weir.seconds") ","
    "p.scope" AS("weir.scope") ","
    OF_PROMPT("r.link");

static const char revoked[] =
    "SELECT 'revoked: ' || p.summary, 0,"
    BODY("user") AS("user.name") ","
    BODY("by") AS("weir.by") ","
    OF_PROMPT("r.link AND r.session = 0");

static const char limit[] =
    "SELECT message, 1,"
    "session" AS("session.id") ","
    "action" AS("weir.id") ","
    "name" AS("weir.limit") ","
    "most" AS("weir.most") ","
    "count" AS("weir.count")
    " FROM limit_hits WHERE id = ?";

static const char seal[] =
    "SELECT 'seal by key ' || name, 0,"
    "name" AS("weir.key")
    " FROM record WHERE seq = ?";

static const char pruned[] =
    "SELECT 'pruned', 1, body" AS("weir.pruned") " FROM record WHERE seq = ?";

// clang-format on

/* A held request leaves the view when its verdict, a later action, is recorded. */
static const char held_to_action[] = "SELECT coalesce((SELECT seq + 1 FROM record WHERE kind <= 4"
                                     " AND kind = -2 AND name = ?1 || ''), ?1)";
static const char prompt_to_action[] = "SELECT action_id FROM approvals WHERE id = ?";

const struct event_type event_types[] = {
    {"weir.action.allowed", decided, RECORD_ALLOWED, ABOUT_ITSELF},
    {"weir.action.denied", decided, RECORD_DENIED, ABOUT_ITSELF},
    {"weir.action.held", held, RECORD_HELD, ABOUT_ITSELF, held_to_action},
    {"weir.action.ended", ended, RECORD_RESPONSE, ABOUT_LINK},
    {"weir.action.ended", ended, RECORD_FAILED, ABOUT_LINK},
    {"weir.action.ended", ended, RECORD_UNKNOWN, ABOUT_LINK},
    {"weir.approval.asked", asked, RECORD_PROMPT, ABOUT_ITSELF, prompt_to_action},
    {"weir.approval.answered", answered, RECORD_ANSWER, ABOUT_LINK, prompt_to_action},
    {"weir.approval.revoked", revoked, RECORD_CLOSED, ABOUT_LINK, prompt_to_action},
    {"weir.session.started", session_started, RECORD_SESSION_START},
    {"weir.session.reloaded", session_reloaded, RECORD_POLICY},
    {"weir.session.ended", session_ended, RECORD_SESSION_END},
    {"weir.policy.text", policy, RECORD_POLICY},
    {"weir.policy.rules", outline, RECORD_OUTLINE},
    {"weir.limit", limit, RECORD_LIMIT, ABOUT_LINK},
    {"weir.seal", seal, RECORD_SEAL},
    {"weir.prune", pruned, RECORD_PRUNED},
    {0},
};
