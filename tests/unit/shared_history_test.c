/* Sessions share a history through every kind of mishap, on a simulated clock. Then monitors that
 * have no checkpoints decide each request again. */
#include <stdio.h>

#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/path.h"
#include "policy-lang/engine.h"
#include "tests/unit/check.h"

enum {
    SESSIONS = 4,
    TOOLS = 150,
    IDLER = SESSIONS - 1,
};

#define CALL "Action::\"mcp:call\""
#define SAME_TOOL "input.tool: context.input.tool"
#define FORBID(server, condition)                                                      \
    "forbid (principal, action == " CALL ", resource) when { context.input.server == " \
    "\"" server "\" } when temporal { " condition " };"
#define COMMON                                                                            \
    "permit (principal, action, resource);" FORBID("a", "count_within(1h, " CALL          \
                                                        "::allowed{" SAME_TOOL "}) >= 2") \
        FORBID("b", "!(!" CALL "::error{" SAME_TOOL "} since within 2h " CALL             \
                    "::response{" SAME_TOOL "})")

static const char *const texts[] = {
    COMMON FORBID("c", "spent_within(n, 20m, " CALL "::request{input.args.n: n}) > 330"),
    COMMON FORBID("c", "count_distinct_within(t, 20m, " CALL "::allowed{input.tool: t}) > 55"),
};

static struct policy_source sources[COUNT_OF(texts)];
static struct policy *policies[COUNT_OF(texts)];
static struct error err;

struct session {
    struct decider decider;
    char id[32];
};

struct world {
    const char *path;
    int64_t *time;
    uint64_t seed;
    struct session sessions[SESSIONS];
};

static bool one_in(struct world *world, uint64_t count)
{
    return check_random(&world->seed, count) == 0;
}

static void run_sql(struct session *session, const char *sql)
{
    CHECK_OK(database_run(&session->decider.history.database, sql, NULL, &err), err);
}

/* The agent's name is the number of its policy. */
static void start(struct world *world, struct session *session, bool observes)
{
    size_t policy = check_random(&world->seed, COUNT_OF(policies));
    *session = (struct session){0};
    snprintf(session->id, sizeof session->id, "%llx", (unsigned long long)world->seed);
    const struct session_facts facts = {
        session->id, policy ? "1" : "0", "/", "namespaces",        "",
        "",          &sources[policy],   1,   .observes = observes};
    CHECK_OK(decider_open(&session->decider, world->path, &err), err);
    session->decider.history.simulated_time = world->time;
    CHECK_OK(decider_start(&session->decider, &facts, policies[policy], &err), err);
}

static void end(struct session *session)
{
    CHECK_OK(decider_close(&session->decider, 0, &err), err);
}

static void call(struct world *world, struct session *session, bool may_fail)
{
    cleanup_arena struct arena scratch = {0};
    struct action *action = allocate(sizeof *action);
    struct arena *arena = &action->arena;
    const char *server = arena_printf(arena, "%c", 'a' + (int)check_random(&world->seed, 3));
    const char *tool = arena_printf(arena, "%d", (int)check_random(&world->seed, TOOLS));
    struct value amount = value_long((int64_t)check_random(&world->seed, 10));
    action->name = MCP_CALL;
    action->reach = REACH_INSIDE;
    action->input = RECORD_OF(arena, FIELD("args", RECORD_OF(arena, FIELD("n", amount))),
                              FIELD("server", value_string(span_of(server))),
                              FIELD("tool", value_string(span_of(tool))));
    struct verdict verdict = decider_decide(&session->decider, action, &scratch);
    if (!verdict.action && (verdict.allowed || !may_fail))
        FAIL("%s", verdict.refusal);
    if (verdict.allowed)
        decider_record(&session->decider, action,
                       one_in(world, 4) ? OUTCOME_NOT_STARTED : OUTCOME_EXITED,
                       RECORD_OF(arena, FIELD("ok", value_bool(true))), "");
    decider_flush(&session->decider);
}

static int refuse_commit(void *world)
{
    return one_in(world, 2);
}

/* As on a full disk. The session may be ending, and so saving its checkpoints. */
static void fail_commits(struct world *world, struct session *session)
{
    sqlite3 *handle = session->decider.history.database.handle;
    sqlite3_commit_hook(handle, refuse_commit, world);
    for (int i = 0; i < 4; i++)
        call(world, session, true);
    if (one_in(world, 2)) {
        sqlite3_commit_hook(handle, NULL, NULL);
        return;
    }
    bool ended = decider_close(&session->decider, 0, &err);
    CHECK(ended || strstr(err.message, "not recorded"));
    start(world, session, false);
}

static void take_step(struct world *world)
{
    static const char *const damage[] = {
        "DELETE FROM piece WHERE id % 7 = 0",
        "UPDATE piece SET bytes = zeroblob(length(bytes)) WHERE id % 9 = 0",
        "DELETE FROM checkpoint WHERE seq % 2",
    };
    size_t who = one_in(world, 300) ? IDLER : check_random(&world->seed, IDLER);
    struct session *session = &world->sessions[who];
    uint64_t seconds = one_in(world, 1500) ? 8 * 3600 : 20;
    *world->time += (int64_t)check_random(&world->seed, seconds) * MICROSECONDS_PER_SECOND;
    call(world, session, false);
    if (who != IDLER && one_in(world, 40)) {
        end(session);
        start(world, session, one_in(world, 25));
    }
    if (one_in(world, 150))
        fail_commits(world, session);
    if (one_in(world, 400))
        run_sql(session, damage[check_random(&world->seed, COUNT_OF(damage))]);
}

struct judge {
    struct history history;
    struct replay replays[2 * COUNT_OF(policies)]; /* the actual past, then the counterfactual */
    size_t verdicts[2];
};

static bool judge_record(const struct record *record, void *context, struct error *error)
{
    struct judge *judge = context;
    cleanup_arena struct arena arena = {0};
    struct policy_event event = {0};
    bool is_request = record->kind == RECORD_ALLOWED || record->kind == RECORD_DENIED;
    CHECK(!is_request ||
          events_read(&judge->replays->sessions, &judge->history, record, &event, &arena, error));
    bool allowed = record->kind == RECORD_ALLOWED && !note_is_overlooked(record->note);
    bool expected = true;
    for (size_t i = 0; i < COUNT_OF(judge->replays); i++) {
        struct replay *replay = &judge->replays[i];
        if (!is_request || (size_t)(*event.agent - '0') != i / 2) {
            CHECK(replay_record(record, replay, error));
            continue;
        }
        expected &= monitor_decide(replay->monitor, &event, &arena).allow;
        replay_verdict(replay, event,
                       replay->counterfactual ? allowed : record->kind == RECORD_ALLOWED);
    }
    if (is_request && allowed != expected)
        FAIL("record %lld has the wrong verdict: %.*s", (long long)record->seq,
             SPAN_ARG(record->note));
    judge->verdicts[allowed] += is_request;
    return true;
}

static void check_verdicts(const char *path)
{
    struct judge judge = {0};
    CHECK_OK(history_open(&judge.history, path, &err), err);
    for (size_t i = 0; i < COUNT_OF(judge.replays); i++) {
        judge.replays[i] =
            (struct replay){&judge.history, policies[i / 2], i % 2, monitor_new(policies[i / 2])};
        monitor_skip_reasons(judge.replays[i].monitor);
    }
    CHECK_OK(history_catch_up(&judge.history, judge_record, &judge, &err), err);
    CHECK(judge.verdicts[false] > judge.verdicts[true] / 8);
    CHECK(judge.verdicts[true] > judge.verdicts[false] / 8);
    for (size_t i = 0; i < COUNT_OF(judge.replays); i++) {
        monitor_free(judge.replays[i].monitor);
        session_cache_free(&judge.replays[i].sessions);
    }
    CHECK_OK(history_close(&judge.history, &err), err);
}

static const char *prepare(struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        sources[i] = (struct policy_source){"policy.dw", span_of(texts[i])};
        CHECK_OK(policies[i] = policy_load(&sources[i], 1, NULL, &err), err);
    }
    const char *folder = mkdtemp(arena_string(arena, "/tmp/weir-test-XXXXXX"));
    CHECK(folder);
    return arena_printf(arena, "%s/history.db", folder);
}

static void live(struct world *world, int steps)
{
    for (size_t i = 0; i < SESSIONS; i++)
        start(world, &world->sessions[i], false);
    while (steps--)
        take_step(world);
    for (size_t i = 0; i < SESSIONS; i++)
        end(&world->sessions[i]);
}

TEST(verdicts_are_those_of_a_monitor_that_saw_every_record)
{
    cleanup_arena struct arena arena = {0};
    struct world world = {prepare(&arena), &(int64_t){0}, 1};
    live(&world, 3000);
    check_verdicts(world.path);
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        policy_free(policies[i]);
    remove_tree(path_parent(&arena, world.path));
}
