/* Sessions live the same seeded life twice on a simulated clock, once with prunes in between. */
#include "broker/audit/prune/prune.h"

#include <stdio.h>

#include "broker/audit/prune/sweep.h"
#include "broker/audit/verify/origin.h"
#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/clock.h"
#include "common/file.h"
#include "tests/unit/check.h"

enum {
    SESSIONS = 3,
    TOOLS = 12,
    STEPS = 2500,
};

#define CALL "Action::\"mcp:call\""
#define SAME_TOOL "input.tool: context.input.tool"
#define FORBID(server, condition)                                                      \
    "forbid (principal, action == " CALL ", resource) when { context.input.server == " \
    "\"" server "\" } when temporal { " condition " };"
/* No rule looks back at the server "d", so its verdicts may differ without turning others. */
#define ON(server, kind) CALL "::" kind "{input.server: \"" server "\", " SAME_TOOL "}"
#define COMMON                                                \
    "permit (principal, action, resource);" FORBID(           \
        "a", "count_within(1h, " ON("a", "allowed") ") >= 2") \
        FORBID("b", "!" ON("a", "error") " since within 40m " ON("a", "response"))

enum policy_name {
    SHORT,
    NESTED,
    LATECOMER,
};

static const char *const texts[] = {
    [SHORT] = COMMON FORBID("c", "previous within 1m " CALL "::response{input.server: \"a\"}"),
    [NESTED] =
        COMMON FORBID("c", "formerly within 20m (" CALL "::denied{input.server: \"a\"} && "
                           "count_within(50m, " CALL "::allowed{input.server: \"b\"}) > 18)"),
    [LATECOMER] = COMMON FORBID("d", "count_within(5h, " ON("a", "allowed") ") >= 8"),
};

static struct policy_source sources[COUNT_OF(texts)];
static struct policy *policies[COUNT_OF(texts)];
static struct error err;

struct session {
    struct decider decider;
    char id[32];
    struct action *lasting; /* allowed, and yet to end */
};

enum answer {
    REFUSED,
    ALLOWED,
    REFUSED_FOR_PRUNING,
};

struct world {
    const char *path;
    uint64_t seed, prune_seed; /* the second is 0 for a life without prunes */
    int64_t time;
    int step;
    struct session sessions[SESSIONS];
    enum answer answers[STEPS];
    int64_t dropped, interrupted;
};

static bool one_in(uint64_t *seed, uint64_t count)
{
    return check_random(seed, count) == 0;
}

static void open_session(struct world *world, struct session *session)
{
    *session = (struct session){0};
    CHECK_OK(decider_open(&session->decider, world->path, &err), err);
    session->decider.history.simulated_time = &world->time;
}

static void start_opened(struct world *world, struct session *session, size_t policy)
{
    check_random(&world->seed, 2);
    snprintf(session->id, sizeof session->id, "%llx", (unsigned long long)world->seed);
    const struct session_facts facts = {session->id, "agent",          "/", "namespaces", "",
                                        "",          &sources[policy], 1};
    CHECK_OK(decider_start(&session->decider, &facts, policies[policy], &err), err);
}

static void start(struct world *world, struct session *session)
{
    open_session(world, session);
    start_opened(world, session,
                 check_random(&world->seed, world->step < STEPS / 2 ? LATECOMER : LATECOMER + 1));
}

/* Text of very different lengths, which names its step throughout. */
static struct value padding(struct world *world, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    for (uint64_t i = check_random(&world->seed, one_in(&world->seed, 6) ? 700 : 50) + 1; i; i--)
        buffer_printf(&text, "<%04d>", world->step);
    return value_string(span_of(arena_string(arena, text.data)));
}

static void call(struct world *world, struct session *session)
{
    cleanup_arena struct arena scratch = {0};
    struct action *action = allocate(sizeof *action);
    struct arena *arena = &action->arena;
    const char *server = arena_printf(arena, "%c", 'a' + (int)check_random(&world->seed, 4));
    const char *tool = arena_printf(arena, "%d", (int)check_random(&world->seed, TOOLS));
    bool lasts = one_in(&world->seed, 10) && *server != 'd', fails = one_in(&world->seed, 4);
    action->name = MCP_CALL;
    action->reach = REACH_INSIDE;
    action->input = RECORD_OF(
        arena, FIELD("args", RECORD_OF(arena, FIELD("text", padding(world, arena)))),
        FIELD("server", value_string(span_of(server))), FIELD("tool", value_string(span_of(tool))));
    struct verdict verdict = decider_decide(&session->decider, action, &scratch);
    if (!verdict.action)
        FAIL("%s", verdict.refusal);
    world->answers[world->step] = verdict.allowed                     ? ALLOWED
                                  : strstr(verdict.refusal, "pruned") ? REFUSED_FOR_PRUNING
                                                                      : REFUSED;
    struct action *ending = verdict.allowed ? action : NULL;
    if (ending && lasts) {
        ending = session->lasting;
        session->lasting = action;
    }
    if (ending)
        decider_record(&session->decider, ending, fails ? OUTCOME_NOT_STARTED : OUTCOME_EXITED,
                       RECORD_OF(&ending->arena, FIELD("ok", value_bool(true))), "");
    decider_flush(&session->decider);
}

/* Leaves the head at the end. */
static void check_whole(struct history *history)
{
    struct origin origin;
    struct finding finding = {0};
    CHECK_OK(origin_find(history, &origin, &finding, &err), err);
    if (finding.flaw != FLAW_UNSEALED) /* a simulated history has no seals */
        CHECK_STRING(finding.message, "");
    CHECK_OK(history_seek(history, 0, &err) && history_catch_up(history, NULL, NULL, &err), err);
}

/* Each step that the file's bytes name must still have its record. */
static void check_no_trace(struct history *history)
{
    bool is_left[STEPS] = {0};
    cleanup_query struct query query =
        query_start(&history->database, "SELECT substr(json_extract(input, '$.args.text'), 2, 4)"
                                        " FROM actions WHERE session NOTNULL");
    while (query_row(&query))
        is_left[query_int(&query, 0)] = true;
    CHECK_OK(query_done(&query, &err), err);
    /* Closing a descriptor of our own would release SQLite's locks. */
    sqlite3_file *file;
    sqlite3_int64 size;
    sqlite3_file_control(history->database.handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    CHECK_INT(file->pMethods->xFileSize(file, &size), SQLITE_OK);
    char page[4096];
    for (sqlite3_int64 offset = 0; offset < size; offset += sizeof page) {
        CHECK_INT(file->pMethods->xRead(file, page, sizeof page, offset), SQLITE_OK);
        int64_t step;
        for (const char *at = page; (at = memchr(at, '<', page + sizeof page - at)); at++) {
            if (at + 6 <= page + sizeof page && at[5] == '>' &&
                span_to_number((struct span){at + 1, 4}, 10, &step) && step < STEPS &&
                !is_left[step])
                FAIL("step %d is still in page %d", (int)step, (int)(offset / 4096) + 1);
        }
    }
}

static int refuse_commit(void *seed)
{
    return one_in(seed, 6);
}

/* Now and then a commit fails, which leaves what a kill would. */
static void prune(struct world *world)
{
    cleanup_arena struct arena arena = {0};
    cleanup_prune_plan struct prune_plan plan = {0};
    struct history history;
    CHECK_OK(history_open(&history, world->path, &err), err);
    history.simulated_time = &world->time;
    check_whole(&history);
    const struct head verified = history.head;
    const struct prune_request request = {world->time, policies[NESTED]};
    sqlite3_commit_hook(history.database.handle, refuse_commit, &world->prune_seed);
    bool finished = prune_perform(&history, &request, &verified, &plan, &arena, &err);
    sqlite3_commit_hook(history.database.handle, NULL, NULL);
    if (finished) {
        CHECK(sweep_settle(&history));
        check_no_trace(&history);
        world->dropped += plan.records;
    } else {
        CHECK_CONTAINS(err.message, "constraint failed");
        world->interrupted++;
    }
    check_whole(&history);
    if (one_in(&world->prune_seed, 2))
        CHECK_OK(database_run(&history.database, "DELETE FROM checkpoint", NULL, &err), err);
    CHECK_OK(history_close(&history, &err), err);
}

static void end(struct session *session)
{
    CHECK_OK(decider_close(&session->decider, 0, &err), err);
}

static void live(struct world *world)
{
    for (size_t i = 0; i < SESSIONS; i++)
        start(world, &world->sessions[i]);
    for (; world->step < STEPS; world->step++) {
        struct session *session = &world->sessions[check_random(&world->seed, SESSIONS)];
        world->time += 1000 + (int64_t)check_random(&world->seed, 60 * MICROSECONDS_PER_SECOND);
        call(world, session);
        if (one_in(&world->seed, 15)) {
            end(session);
            start(world, session);
        }
        if (world->prune_seed && one_in(&world->prune_seed, 50))
            prune(world);
    }
    for (size_t i = 0; i < SESSIONS; i++)
        end(&world->sessions[i]);
}

/* Returns a folder for histories. */
static const char *prepare(struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        sources[i] = (struct policy_source){"policy.dw", span_of(texts[i])};
        CHECK_OK(policies[i] = policy_load(&sources[i], 1, NULL, &err), err);
    }
    const char *folder = mkdtemp(arena_string(arena, "/tmp/weir-test-XXXXXX"));
    CHECK(folder);
    return folder;
}

static void clean_up(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        policy_free(policies[i]);
    remove_tree(folder);
}

TEST(verdicts_are_the_same_unless_a_later_rule_is_refused_for_what_was_pruned)
{
    cleanup_arena struct arena arena = {0};
    const char *folder = prepare(&arena);
    struct world whole = {arena_printf(&arena, "%s/whole.db", folder), 1};
    struct world pruned = {arena_printf(&arena, "%s/pruned.db", folder), 1, 2};
    live(&whole);
    live(&pruned);

    int counts[REFUSED_FOR_PRUNING + 1] = {0};
    for (int step = 0; step < STEPS; step++) {
        enum answer answer = pruned.answers[step];
        /* The latecomer's window has passed over the cut well before the last fifth. */
        bool may_lack = step >= STEPS / 2 && step < STEPS * 4 / 5;
        if (answer != whole.answers[step] && !(answer == REFUSED_FOR_PRUNING && may_lack))
            FAIL("step %d has the answer %d, and not %d", step, answer, whole.answers[step]);
        counts[answer]++;
    }
    CHECK(counts[REFUSED] > STEPS / 8 && counts[ALLOWED] > STEPS / 8);
    CHECK(counts[REFUSED_FOR_PRUNING] && pruned.interrupted && pruned.dropped > STEPS / 2);
    clean_up(folder);
}

/* A session with one call, and then three hours of quiet. */
static void visit(struct world *world, enum policy_name policy)
{
    open_session(world, world->sessions);
    start_opened(world, world->sessions, policy);
    call(world, world->sessions);
    end(world->sessions);
    world->time += (int64_t)3 * 3600 * MICROSECONDS_PER_SECOND;
}

/* What happens once, just before a connection takes the write lock. */
struct race {
    struct world *world;
    void (*interfere)(struct world *world);
    int locks_before;
};

static int on_statement(unsigned event, void *context, void *statement, void *sql)
{
    (void)event, (void)statement;
    struct race *race = context;
    if (string_equal(sql, "BEGIN IMMEDIATE") && race->locks_before-- == 0)
        race->interfere(race->world);
    return 0;
}

/* Returns how many actions went. `race` may be NULL. */
static int64_t prune_beside(struct world *world, struct race *race)
{
    cleanup_arena struct arena arena = {0};
    cleanup_prune_plan struct prune_plan plan = {0};
    struct history history;
    CHECK_OK(history_open(&history, world->path, &err), err);
    history.simulated_time = &world->time;
    check_whole(&history);
    const struct head verified = history.head;
    if (race)
        sqlite3_trace_v2(history.database.handle, SQLITE_TRACE_STMT, on_statement, race);
    CHECK_OK(prune_perform(&history, &(struct prune_request){world->time}, &verified, &plan, &arena,
                           &err),
             err);
    CHECK_OK(history_close(&history, &err), err);
    return plan.actions;
}

static void bring_longer_window(struct world *world)
{
    open_session(world, world->sessions);
    start_opened(world, world->sessions, LATECOMER);
    end(world->sessions);
}

TEST(a_policy_that_comes_into_force_during_a_prune_keeps_its_window)
{
    cleanup_arena struct arena arena = {0};
    const char *folder = prepare(&arena);
    struct world world = {arena_printf(&arena, "%s/history.db", folder), 1};
    visit(&world, SHORT);
    visit(&world, SHORT);
    /* Its first lock is for any unfinished prune, and comes before it plans. */
    CHECK_INT(prune_beside(&world, &(struct race){&world, bring_longer_window, 1}), 1);
    clean_up(folder);
}

static void overtake(struct world *world)
{
    visit(world, SHORT);
    CHECK_INT(prune_beside(world, NULL), 2);
}

TEST(a_session_starts_although_a_prune_overtakes_it)
{
    cleanup_arena struct arena arena = {0};
    const char *folder = prepare(&arena);
    struct world world = {arena_printf(&arena, "%s/history.db", folder), 1};
    visit(&world, SHORT);
    struct session *slow = &world.sessions[1];
    struct race race = {&world, overtake};
    open_session(&world, slow);
    sqlite3_trace_v2(slow->decider.history.database.handle, SQLITE_TRACE_STMT, on_statement, &race);
    start_opened(&world, slow, SHORT);
    CHECK(race.locks_before < 0);
    call(&world, slow);
    end(slow);
    clean_up(folder);
}
