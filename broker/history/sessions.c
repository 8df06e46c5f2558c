#include "broker/history/sessions.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>

#include "broker/history/encoding.h"
#include "broker/history/outline.h"
#include "broker/history/prompts.h"
#include "broker/history/views.h"
#include "common/version.h"

static struct flock lock_of(int64_t session)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = session, .l_len = 1};
}

/* `wal` may be -1: without a log, nothing has the history open. */
static bool is_running(int wal, int64_t session)
{
    struct flock lock = lock_of(session);
    return wal >= 0 && (fcntl(wal, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK);
}

bool sessions_is_running(const struct history *history, int64_t session)
{
    return history->simulated_time || is_running(history->wal, session);
}

static bool find_killed(struct database *database, int wal, record_ids *killed, struct error *err)
{
    cleanup_query struct query query = query_start(database, "SELECT seq FROM open_session");
    while (query_row(&query)) {
        if (!is_running(wal, query_int(&query, 0)))
            vec_push(killed, query_int(&query, 0));
    }
    return query_done(&query, err);
}

static bool find_unfinished(struct history *history, int64_t session, record_ids *actions,
                            struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database, "SELECT id FROM actions WHERE id > ?1 AND state = 'running' AND"
                            " session = (SELECT name FROM record WHERE seq = ?1) ORDER BY id DESC");
    query_bind_int(&query, session);
    return query_ids(&query, actions, err);
}

bool sessions_close_killed(struct history *history, record_visitor *visit, void *context,
                           struct error *err)
{
    cleanup_vec record_ids killed = {0};
    if (!find_killed(&history->database, history->wal, &killed, err))
        return false;
    VEC_EACH (session, &killed) {
        cleanup_vec record_ids actions = {0};
        if (!find_unfinished(history, *session, &actions, err))
            return false;
        VEC_EACH (action, &actions) {
            struct record record = {.kind = RECORD_UNKNOWN, .session = *session, .link = *action};
            history_stamp(history, &record);
            if (!history_append(history, &record, err) || !visit(&record, context, err))
                return false;
        }
        if (!prompts_refuse_held(history, *session, visit, context, err) ||
            !sessions_end(history, *session, (struct session_end){.status = -1}, err))
            return false;
    }
    return true;
}

const char *sessions_policy_hash(const struct session_facts *facts, struct arena *arena)
{
    cleanup_buffer struct buffer texts = {0};
    for (size_t i = 0; i < facts->policy_source_count; i++)
        buffer_add(&texts, facts->policy_sources[i].text.data, facts->policy_sources[i].text.size);
    return digest_hex(arena, buffer_span(&texts), 2 * DIGEST_BYTES);
}

/* Unless there is one of that kind and name. */
static bool append_once(struct history *history, struct record record, struct value body,
                        struct error *err)
{
    return history_find_marker(history, record.kind, record.name.data, &record.seq, err) &&
           (record.seq || history_append_value(history, &record, body, err));
}

/* Keeps the text of each policy once, and returns its hash. */
static const char *record_policy(struct history *history, const struct session_facts *facts,
                                 struct arena *arena, struct error *err)
{
    size_t count = facts->policy_source_count;
    struct value *files = arena_new(arena, struct value, count);
    for (size_t i = 0; i < count; i++) {
        const struct policy_source *source = &facts->policy_sources[i];
        files[i] =
            RECORD_OF(arena, FIELD("name", value_from_bytes(source->name, arena)),
                      FIELD("text", value_from_bytes(arena_span(arena, source->text), arena)));
    }
    const char *hash = sessions_policy_hash(facts, arena);
    struct record record = {.kind = RECORD_POLICY, .name = span_of(hash)};
    return append_once(history, record, value_list(files, count), err) ? hash : NULL;
}

/* Keeps each distinct body once, and returns its name. */
static const char *record_once(struct history *history, enum record_kind kind, struct value body,
                               struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, body);
    const char *name = digest_hex(arena, buffer_span(&json), 32);
    struct record record = {.kind = kind, .name = span_of(name)};
    return append_once(history, record, value_foreign(buffer_span(&json)), err) ? name : NULL;
}

/* Sets their name if they are among the terms of a few outlines, that policy's first, or else NULL.
 * Hashing the bundled macros would cost each start several times as much. */
static bool find_usual_terms(struct history *history, const char *policy, struct span json,
                             const char **name, struct arena *arena, struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT name FROM record WHERE kind <= 4 AND kind = 2 AND name IN (SELECT substr(name, 65)"
        " FROM record WHERE kind <= 4 AND kind = -11 AND name > ?1 LIMIT 4) AND body = ?2");
    query_bind_text(&query, span_of(policy));
    query_bind_text(&query, json);
    *name = query_row(&query) ? arena_span(arena, query_bytes(&query, 0)) : NULL;
    return query_done(&query, err);
}

/* Keeps the terms and the outline of the policy with that hash, and returns the terms' name. */
static const char *record_terms(struct history *history, const struct session_facts *facts,
                                const char *policy, struct arena *arena, struct error *err)
{
    const struct policy_source *sources = facts->policy_sources;
    size_t count = facts->policy_source_count;
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, terms_describe(sources, count, facts->respellings, arena));
    const char *terms;
    if (!find_usual_terms(history, policy, buffer_span(&json), &terms, arena, err))
        return NULL;
    if (!terms)
        terms = record_once(history, RECORD_POLICY, value_foreign(buffer_span(&json)), arena, err);
    if (!terms || !facts->policy || history->simulated_time) /* which nobody audits */
        return terms;
    const char *name = arena_printf(arena, "%s%s", policy, terms);
    struct record record = {.kind = RECORD_OUTLINE, .name = span_of(name)};
    bool kept = history_find_marker(history, record.kind, name, &record.seq, err) &&
                (record.seq ||
                 history_append_value(history, &record,
                                      outline_describe(facts->policy, sources, count, arena), err));
    return kept ? terms : NULL;
}

const char *sessions_user(struct arena *arena)
{
    const struct passwd *user = getpwuid(getuid());
    return user ? arena_string(arena, user->pw_name) : arena_printf(arena, "%u", getuid());
}

static struct value describe(const struct session_facts *facts, const char *policy,
                             const char *terms, const char *configuration, struct arena *arena)
{
    char *host = arena_new(arena, char, HOST_NAME_MAX + 1);
    gethostname(host, HOST_NAME_MAX);
    return RECORD_OF(arena, FIELD("agent", value_from_bytes(facts->agent, arena)),
                     FIELD("user", value_from_bytes(sessions_user(arena), arena)),
                     FIELD("host", value_from_bytes(host, arena)),
                     FIELD("workspace", value_from_bytes(facts->workspace, arena)),
                     FIELD("image", value_from_bytes(facts->image ?: "", arena)),
                     FIELD("isolation", value_from_bytes(facts->isolation, arena)),
                     FIELD("accel", value_from_bytes(facts->accel, arena)),
                     FIELD("isolation_reason", value_from_bytes(facts->isolation_reason, arena)),
                     FIELD("observe", facts->observes ? value_bool(true) : (struct value){0}),
                     FIELD("name", value_or_absent(facts->name, arena)),
                     FIELD("server", value_or_absent(facts->server, arena)),
                     FIELD("runs", facts->runs_command ? value_bool(true) : (struct value){0}),
                     FIELD("version", value_string(SPAN(WEIR_VERSION))),
                     FIELD("configuration", value_or_absent(configuration, arena)),
                     FIELD("policy", value_from_bytes(policy, arena)),
                     FIELD("terms", value_from_bytes(terms, arena)));
}

static bool run_with(struct history *history, const char *sql, int64_t session, struct error *err)
{
    cleanup_query struct query query = query_start(&history->database, sql);
    query_bind_int(&query, session);
    return query_done(&query, err);
}

bool sessions_start(struct history *history, const struct session_facts *facts, int64_t *session,
                    struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *policy = record_policy(history, facts, &arena, err);
    const char *terms = policy ? record_terms(history, facts, policy, &arena, err) : NULL;
    const char *configuration = NULL;
    if (!terms || (facts->configuration.type != VALUE_ABSENT &&
                   !(configuration = record_once(history, RECORD_CONFIGURATION,
                                                 facts->configuration, &arena, err))))
        return false;
    struct record record = {.kind = RECORD_SESSION_START, .name = span_of(facts->id)};
    if (!history_append_value(history, &record,
                              describe(facts, policy, terms, configuration, &arena), err))
        return false;
    *session = record.seq;
    struct record named = {
        .kind = RECORD_SESSION_NAME, .session = *session, .name = span_of(facts->name ?: "")};
    if (facts->name && !history_append_value(history, &named, (struct value){0}, err))
        return false;
    struct flock lock = lock_of(*session);
    if (history->wal >= 0 && fcntl(history->wal, F_OFD_SETLK, &lock) < 0)
        return fail_errno(err, "cannot lock the history %s", history->database.path);
    return run_with(history, "INSERT INTO open_session VALUES (?)", *session, err);
}

bool sessions_change_policy(struct history *history, int64_t session,
                            const struct session_facts *facts, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *policy = record_policy(history, facts, &arena, err);
    const char *terms = policy ? record_terms(history, facts, policy, &arena, err) : NULL;
    struct record record = {.kind = RECORD_POLICY, .session = session, .name = span_of(facts->id)};
    return terms &&
           history_append_value(history, &record,
                                RECORD_OF(&arena, FIELD("policy", value_from_bytes(policy, &arena)),
                                          FIELD("terms", value_from_bytes(terms, &arena))),
                                err);
}

bool sessions_mark_overlooking(struct history *history, int64_t session, const char *id,
                               struct error *err)
{
    struct record record = {.kind = RECORD_OVERLOOKING, .session = session, .name = span_of(id)};
    return append_once(history, record, value_record(NULL, 0), err);
}

static const char *ending_of(struct session_end end)
{
    if (end.limit)
        return "limit";
    if (end.cause)
        return end.cause;
    if (end.status < 0)
        return "killed";
    return end.status > 128 && end.status < 128 + NSIG ? "signalled" : "exited";
}

bool sessions_end(struct history *history, int64_t session, struct session_end end,
                  struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct record start;
    if (!history_get(history, session, &start, &arena, err))
        return false;
    struct record record = {.kind = RECORD_SESSION_END, .session = session, .name = start.name};
    struct value known = end.status < 0 ? (struct value){0} : value_long(end.status);
    struct value body =
        RECORD_OF(&arena, FIELD("ending", value_from_bytes(ending_of(end), &arena)),
                  FIELD("limit", value_or_absent(end.limit, &arena)), FIELD("status", known));
    return history_append_value(history, &record, body, err) &&
           run_with(history, "DELETE FROM open_session WHERE seq = ?", session, err);
}

int sessions_open_locks(struct database *database)
{
    return open(database_log_path(database), O_RDONLY | O_CLOEXEC);
}

bool sessions_show_killed(struct database *database, struct error *err)
{
    cleanup_fd int wal = sessions_open_locks(database);
    cleanup_vec record_ids killed = {0};
    return find_killed(database, wal, &killed, err) &&
           views_shadow(database, killed.items, killed.count, err);
}
