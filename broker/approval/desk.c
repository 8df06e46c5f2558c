#include "broker/approval/desk.h"

#include <sys/param.h>

#include "broker/approval/standing.h"
#include "broker/authoring/hindsight/hindsight.h"
#include "broker/config/keys/keys.h"
#include "broker/history/encoding.h"
#include "broker/history/inputs.h"
#include "broker/history/seal/seals.h"
#include "broker/session/decision/refusal.h"
#include "common/clock.h"

enum {
    MOST_WORDS_BYTES = 500
};

static bool fail_not_found(struct error *err)
{
    err->code = DESK_NOT_FOUND;
    return false;
}

/* It keeps no monitor, so it has nothing to learn from the records before the last. */
static bool lock(struct history *history, struct error *err)
{
    int64_t last;
    return history_last_seq(history, &last, err) && history_seek(history, last, err) &&
           history_lock(history, NULL, NULL, err);
}

/* Follows every lock. */
static bool finish(struct history *history, bool written, struct error *err)
{
    bool has_records = written && history->head.seq != history->head_before_writing.seq;
    if (has_records && history_commit(history, err))
        return true;
    history_abandon(history);
    return written && !has_records;
}

bool desk_open(struct desk *desk, const char *path, struct error *err)
{
    struct history *history = &desk->history;
    if (access(path, R_OK | W_OK) < 0)
        return fail_errno(err, "cannot answer in the history %s", path);
    desk->opened = true;
    return history_open(history, path, err) &&
           finish(history, lock(history, err) && history_set_clock(history, err), err);
}

void desk_close(struct desk *desk)
{
    struct error err;
    if (desk->opened && !history_close(&desk->history, &err))
        report("%s", err.message);
    desk->opened = false;
}

/* A prompt for which requests of running sessions wait. */
struct queue_of_askers {
    int64_t prompt;
    int64_t oldest;
    int64_t count;
};

typedef VEC(struct queue_of_askers) askers;

static struct queue_of_askers *askers_for(const askers *all, int64_t prompt)
{
    VEC_EACH (queue, all) {
        if (queue->prompt == prompt)
            return queue;
    }
    return NULL;
}

static bool find_askers(struct history *history, askers *all, struct error *err)
{
    cleanup_vec record_ids held = {0};
    if (!prompts_find_held(history, 0, &held, err))
        return false;
    VEC_EACH (id, &held) {
        cleanup_arena struct arena arena = {0};
        struct record record;
        if (!history_get(history, *id, &record, &arena, err))
            return false;
        if (!sessions_is_running(history, record.session))
            continue;
        int64_t prompt = value_number_in(decode_value(record.note, &arena), "prompt");
        struct queue_of_askers *queue = askers_for(all, prompt);
        if (queue)
            queue->count++;
        else
            vec_push(all, (struct queue_of_askers){prompt, *id, 1});
    }
    return true;
}

static json_t *json_of_rules(const struct prompt *prompt, struct arena *arena)
{
    json_t *rules = json_array();
    struct value descriptions = value_field(prompt->question, SPAN("descriptions"));
    VEC_EACH (rule, &prompt->rules.set) {
        const char *id = arena_span(arena, rule->string);
        json_array_append_new(rules,
                              json_pack("{so so}", "id", json_of_text(id), "description",
                                        json_of_text(string_field(descriptions, id, arena))));
    }
    return rules;
}

/* What a prompt and a grant have in common. `ends` names the member for the time `end`. */
static json_t *describe(struct history *history, const struct prompt *prompt, int64_t held,
                        const char *ends, int64_t end, struct arena *arena, struct error *err)
{
    struct record request, start;
    int64_t decided;
    if (!history_get(history, held, &request, arena, err) ||
        !history_get(history, request.session, &start, arena, err) ||
        !prompts_find_verdict(history, held, &decided, err))
        return NULL;
    struct span json = input_as_json(&request, arena);
    json_t *input = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
    if (!input) {
        database_fail(&history->database, "a record is not valid JSON", err);
        return NULL;
    }
    struct value facts = decode_value(start.body, arena);
    struct value secrets = value_field(prompt->question, SPAN("secrets"));
    const char *agent = agent_in_note(request.note, arena) ?: string_field(facts, "agent", arena);
    const char *summary = summary_of(request.name.data, decode_value(request.body, arena), arena);
    const char *body = string_field(prompt->question, "body", arena);
    int64_t left = end - history_now(history);
    return json_pack("{sI sI so so so so so so so so so so so so sI}", "id", (json_int_t)prompt->id,
                     "action", (json_int_t)(decided ?: held), "kind",
                     json_of_text(request.name.data), "summary", json_of_text(summary), "input",
                     input, "body", *body ? json_of_text(body) : json_null(), "secrets",
                     json_of_strings(secrets), "agent", json_of_text(agent), "session",
                     json_of_text(start.name.data), "workspace",
                     json_of_text(string_field(facts, "workspace", arena)), "history",
                     json_of_text(history->database.path), "rules", json_of_rules(prompt, arena),
                     "reason", json_of_text(string_field(prompt->question, "reason", arena)), ends,
                     json_of_time(clock_microseconds(CLOCK_REALTIME) + left), "seconds_left",
                     (json_int_t)seconds_rounded_up(left));
}

static bool add_prompt(json_t *list, struct history *history, const struct queue_of_askers *queue,
                       struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct prompt prompt;
    if (!prompt_read(history, queue->prompt, &prompt, &arena, err))
        return false;
    if (prompt.answered || history_now(history) >= prompt.deadline)
        return true;
    json_t *item =
        describe(history, &prompt, queue->oldest, "deadline", prompt.deadline, &arena, err);
    json_object_set_new(item, "waiting", json_integer(queue->count));
    return json_array_append_new(list, item) == 0;
}

static json_t *list_prompts(struct history *history, const askers *all, struct error *err)
{
    json_auto_t *list = json_array();
    VEC_EACH (queue, all) {
        if (!add_prompt(list, history, queue, err))
            return NULL;
    }
    return take_pointer(&list);
}

json_t *desk_prompts(struct desk *desk, struct error *err)
{
    cleanup_vec askers all = {0};
    return find_askers(&desk->history, &all, err) ? list_prompts(&desk->history, &all, err) : NULL;
}

json_t *desk_glance(const char *path, struct error *err)
{
    cleanup_snapshot struct snapshot snapshot = {0};
    struct history *history = &snapshot.history;
    if (!snapshot_open(&snapshot, path, err))
        return NULL;
    cleanup_fd int wal = sessions_open_locks(&history->database);
    history->wal = wal;
    cleanup_vec askers all = {0};
    /* A session that runs has recorded this boot, so setting the clock only reads. */
    return find_askers(history, &all, err) && (!all.count || history_set_clock(history, err))
               ? list_prompts(history, &all, err)
               : NULL;
}

static bool add_grant(json_t *list, struct history *history, int64_t id, struct error *err)
{
    static const char *const copied[] = {"scope", "user", "by"};
    cleanup_arena struct arena arena = {0};
    struct prompt prompt;
    if (!prompt_read(history, id, &prompt, &arena, err))
        return false;
    json_t *item = describe(history, &prompt, id + 1, "expires", prompt.until, &arena, err);
    for (size_t i = 0; item && i < COUNT_OF(copied); i++) {
        const char *text = string_field(prompt.answer, copied[i], &arena);
        json_object_set_new(item, copied[i], *text ? json_of_text(text) : json_null());
    }
    return json_array_append_new(list, item) == 0;
}

json_t *desk_grants(struct desk *desk, struct error *err)
{
    struct history *history = &desk->history;
    cleanup_vec record_ids ids = {0};
    json_auto_t *list = json_array();
    if (!prompts_find_grants(history, NULL, NULL, history_now(history), &ids, err))
        return NULL;
    VEC_EACH (id, &ids) {
        if (!add_grant(list, history, *id, err))
            return NULL;
    }
    return take_pointer(&list);
}

/* It stays open while its asker is away, since that may come back, but not without a session. */
static bool find_prompt(struct history *history, int64_t id, struct prompt *prompt,
                        int64_t *waiting, struct arena *arena, struct error *err)
{
    cleanup_vec askers all = {0};
    if (!prompt_read(history, id, prompt, arena, err) || !find_askers(history, &all, err))
        return false;
    const struct queue_of_askers *queue = askers_for(&all, id);
    *waiting = queue ? queue->count : 0;
    if (!prompt->id)
        error_set(err, "there is no prompt %lld; `weir approve list` shows those that wait",
                  (long long)id);
    else if (prompt->answered)
        error_set(err, "prompt %lld has been answered already: %s %s it", (long long)id,
                  string_field(prompt->answer, "user", arena),
                  prompt->allows ? "allowed" : "refused");
    else if (history_now(history) >= prompt->deadline)
        error_set(err, "the deadline of prompt %lld has passed", (long long)id);
    else if (!queue && !sessions_is_running(history, prompt->session))
        error_set(err, "the session that raised prompt %lld has ended", (long long)id);
    else
        return true;
    return fail_not_found(err);
}

static bool find_grant(struct history *history, int64_t id, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct prompt prompt;
    if (!prompt_read(history, id, &prompt, &arena, err))
        return false;
    if (!prompt.is_grant)
        error_set(err, "there is no grant %lld; `weir approve grants` shows those in force",
                  (long long)id);
    else if (prompt.closed || history_now(history) >= prompt.until)
        error_set(err, "grant %lld has %s already", (long long)id,
                  prompt.closed ? "been revoked" : "expired");
    else
        return true;
    return fail_not_found(err);
}

bool desk_has_prompt(struct desk *desk, int64_t id, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return find_prompt(&desk->history, id, &(struct prompt){0}, &(int64_t){0}, &arena, err);
}

bool desk_has_grant(struct desk *desk, int64_t id, struct error *err)
{
    return find_grant(&desk->history, id, err);
}

static bool check_words(const char *text, const char *what, struct error *err)
{
    return !text || strlen(text) <= MOST_WORDS_BYTES ||
           fail(err, "%s may take only %d bytes", what, MOST_WORDS_BYTES);
}

bool answer_check(const struct answer *answer, struct error *err)
{
    static const char *const scopes[] = {"request", "rules", NULL};
    if (answer->allow ? answer->reason != NULL : answer->milliseconds != 0)
        return fail(err, "only a yes is for a time, and only a no has a reason");
    if (answer->milliseconds > (int64_t)MAX_DURATION * 1000)
        return fail(err, "a grant may last for at most 30 days");
    if (answer->scope && (!answer->milliseconds || !string_is_among(answer->scope, scopes)))
        return fail(err, "a scope is `request` or `rules`, and goes only with a time");
    return check_words(answer->reason, "a reason", err) &&
           check_words(answer->signature.by, "a name", err);
}

/* What a person typed. */
static struct value words_value(const struct history *history, const char *text,
                                struct arena *arena)
{
    return value_or_absent(redact_text(arena, &history->token_key, text ?: ""), arena);
}

#define SIGNATURE_FIELDS(history, signature, arena)            \
    FIELD("by", words_value(history, (signature).by, arena)),  \
        FIELD("via", value_or_absent((signature).via, arena)), \
        FIELD("user", value_or_absent(sessions_user(arena), arena))

static bool append_answer(struct history *history, const struct prompt *prompt,
                          const struct answer *answer, struct arena *arena, struct error *err)
{
    int64_t now = history_now(history);
    int64_t until = now + (int64_t)QUIET_SECONDS * MICROSECONDS_PER_SECOND;
    const char *scope = answer->milliseconds ? answer->scope ?: "request" : NULL;
    if (answer->allow)
        until = scope ? now + answer->milliseconds * 1000 : MAX(until, prompt->deadline);
    struct value seconds = value_long(seconds_rounded_up(answer->milliseconds * 1000));
    struct value body = RECORD_OF(
        arena, SIGNATURE_FIELDS(history, answer->signature, arena),
        FIELD("answer", value_or_absent(answer->allow ? "allow" : "deny", arena)),
        FIELD("reason", words_value(history, answer->reason, arena)),
        FIELD("scope", value_or_absent(scope, arena)),
        FIELD("seconds", scope ? seconds : (struct value){0}), FIELD("until", value_long(until)));
    if (!prompts_append(history, RECORD_ANSWER, prompt->id, 0, body, err))
        return false;
    if (!scope)
        return true;
    const char *key = string_equal(scope, "rules") ? prompt->wide_key : prompt->key;
    struct record grant = {.kind = RECORD_GRANT, .link = prompt->id, .name = span_of(key)};
    return history_append_value(history, &grant,
                                RECORD_OF(arena, FIELD("until", value_long(until))), err);
}

bool prompt_answer(struct history *history, int64_t id, const struct answer *answer,
                   int64_t *waiting, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct prompt prompt;
    return find_prompt(history, id, &prompt, waiting, &arena, err) &&
           append_answer(history, &prompt, answer, &arena, err);
}

bool desk_answer(struct desk *desk, int64_t id, const struct answer *answer, int64_t *waiting,
                 struct error *err)
{
    struct history *history = &desk->history;
    return answer_check(answer, err) && seals_load_key(history, NULL, err) &&
           finish(history,
                  lock(history, err) &&
                      prompt_answer(history, id, answer, waiting ?: &(int64_t){0}, err),
                  err);
}

bool desk_revoke(struct desk *desk, int64_t id, struct signature signature, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct history *history = &desk->history;
    if (!check_words(signature.by, "a name", err) || !seals_load_key(history, NULL, err))
        return false;
    struct value body = RECORD_OF(&arena, SIGNATURE_FIELDS(history, signature, &arena));
    return finish(history,
                  lock(history, err) && find_grant(history, id, err) &&
                      prompts_append(history, RECORD_CLOSED, id, 0, body, err),
                  err);
}
