/* Sessions that share a history's checkpoints, each with a budget for every one of many keys. */
#include <stdio.h>
#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/file.h"
#include "common/path.h"
#include "tests/unit/check.h"

enum {
    KEYS = 600,
    LIMIT = 4,
};

#define CALL "Action::\"mcp:call\""
#define BUDGET(window)                                                                            \
    "permit (principal, action, resource); forbid (principal, action == " CALL ", resource)"      \
    "when temporal { count_within(" window ", " CALL "::allowed{input.tool: context.input.tool})" \
    ">= 4 };"

struct session {
    struct policy_source source;
    struct policy *policy;
    struct decider decider;
    char id[16];
};

static struct error err;

static const char *new_history(struct arena *arena)
{
    const char *folder = mkdtemp(arena_string(arena, "/tmp/weir-test-XXXXXX"));
    CHECK(folder);
    return arena_printf(arena, "%s/history.db", folder);
}

static void start_as(struct session *session, const char *history, const char *policy,
                     bool observes)
{
    static int started;
    *session = (struct session){{"policy.dw", span_of(policy)}};
    snprintf(session->id, sizeof session->id, "%d", ++started);
    CHECK_OK(session->policy = policy_load(&session->source, 1, NULL, &err), err);
    const struct session_facts facts = {session->id, "agent",          "/", "namespaces",        "",
                                        "",          &session->source, 1,   .observes = observes};
    CHECK_OK(decider_open(&session->decider, history, &err), err);
    CHECK_OK(decider_start(&session->decider, &facts, session->policy, &err), err);
}

static void start(struct session *session, const char *history, const char *policy)
{
    start_as(session, history, policy, false);
}

static void end(struct session *session)
{
    CHECK_OK(decider_close(&session->decider, 0, &err), err);
    policy_free(session->policy);
}

/* It leaves the outcome unwritten. */
static struct verdict decide(struct session *session, uint64_t key, struct arena *arena)
{
    struct action *action = allocate(sizeof *action);
    const char *tool = arena_printf(&action->arena, "tool %d", (int)key);
    action->name = MCP_CALL;
    action->reach = REACH_INSIDE;
    action->input = RECORD_OF(&action->arena, FIELD("server", value_string(SPAN("local"))),
                              FIELD("tool", value_string(span_of(tool))));
    struct verdict verdict = decider_decide(&session->decider, action, arena);
    if (verdict.allowed)
        decider_record(&session->decider, action, OUTCOME_NOT_STARTED, (struct value){0}, "");
    return verdict;
}

static bool call(struct session *session, uint64_t key)
{
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decide(session, key, &arena);
    if (!verdict.action)
        FAIL("%s", verdict.refusal);
    decider_flush(&session->decider);
    return verdict.allowed;
}

static int64_t ask(struct session *session, const char *sql)
{
    int64_t answer;
    CHECK_OK(database_run(&session->decider.history.database, sql, &answer, &err), err);
    return answer;
}

TEST(budgets_stay_exact_while_sessions_replace_and_lose_pieces)
{
    static const char *const policies[] = {BUDGET("1h"), BUDGET("1h"), BUDGET("2h")};
    static const char *const damage[] = {
        "DELETE FROM piece WHERE id % 7 = 0",
        ("UPDATE piece SET bytes = substr(bytes, 1, 40) || 'x' || substr(bytes, 42) WHERE id % 9 = "
         "0"),
        "DELETE FROM checkpoint",
    };
    cleanup_arena struct arena arena = {0};
    const char *history = new_history(&arena);
    struct session sessions[COUNT_OF(policies)];
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        start(&sessions[i], history, policies[i]);
    int spent[KEYS] = {0};
    uint64_t seed = 1;
    for (int step = 1; step <= 3000; step++) {
        uint64_t who = check_random(&seed, COUNT_OF(sessions)), key = check_random(&seed, KEYS);
        CHECK_INT(call(&sessions[who], key), spent[key]++ < LIMIT);
        if (check_random(&seed, 40) == 0) {
            end(&sessions[who]);
            start(&sessions[who], history, policies[who]);
        }
        if (step % 800 == 0)
            ask(&sessions[who], damage[step / 800 - 1]);
    }
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        end(&sessions[i]);
    remove_tree(path_parent(&arena, history));
}

TEST(a_catch_up_is_saved_at_once_and_old_pieces_are_deleted)
{
    cleanup_arena struct arena arena = {0};
    const char *history = new_history(&arena);
    struct session session;
    start(&session, history, "permit (principal, action, resource);");
    for (int i = 0; i < LIMIT * KEYS - 1; i++)
        call(&session, i % KEYS);
    end(&session);

    start(&session, history, BUDGET("1h"));
    CHECK(ask(&session, "SELECT seq FROM checkpoint") > 2 * LIMIT * KEYS);
    int64_t pieces = ask(&session, "SELECT count(*) FROM piece");
    int64_t last_id = ask(&session, "SELECT max(id) FROM piece");
    CHECK(pieces > 50);
    end(&session);

    start(&session, history, BUDGET("1h"));
    CHECK(session.decider.replay.started_at > 2 * LIMIT * KEYS);
    ask(&session, "INSERT INTO piece VALUES (1, 'long expired')");
    for (int i = 0; i < 40; i++)
        CHECK_INT(call(&session, KEYS - 1), i == 0);
    end(&session);

    start(&session, history, BUDGET("1h"));
    CHECK(ask(&session, "SELECT max(id) FROM piece") > last_id);
    CHECK(ask(&session, "SELECT min(id) FROM piece") > 1);
    CHECK(ask(&session, "SELECT count(*) FROM piece") <= pieces + 1);
    end(&session);
    remove_tree(path_parent(&arena, history));
}

TEST(a_save_deletes_as_many_expired_pieces_as_it_writes)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer policy = {0};
    for (int minutes = 10; minutes < 50; minutes++)
        buffer_printf(&policy, BUDGET("%dm"), minutes);
    const char *history = new_history(&arena);
    struct session session;
    start(&session, history, policy.data);
    for (int i = 0; i < KEYS; i++)
        call(&session, i);
    ask(&session, "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 1200)"
                  " INSERT INTO piece SELECT i, 'long expired' FROM n");
    end(&session);

    start(&session, history, policy.data);
    CHECK(ask(&session, "SELECT min(id) FROM piece") > 1200);
    end(&session);
    remove_tree(path_parent(&arena, history));
}

static int refuse_commit(void *unused)
{
    (void)unused;
    return 1;
}

TEST(a_server_learns_of_an_overlooked_call_that_took_the_place_of_a_lost_record)
{
    cleanup_arena struct arena arena = {0};
    const char *history = new_history(&arena);
    struct session client, server;
    start_as(&client, history, "forbid (principal, action, resource);", true);
    start_as(&server, history, "permit (principal, action, resource);", true);
    server.decider.observer.server = "local";
    CHECK(decide(&server, 0, &arena).allowed);
    sqlite3_commit_hook(server.decider.history.database.handle, refuse_commit, NULL);
    CHECK(!decide(&server, 0, &arena).allowed);
    sqlite3_commit_hook(server.decider.history.database.handle, NULL, NULL);
    int64_t overlooked = decide(&client, 0, &arena).action;
    call(&server, 0);
    CHECK_INT(server.decider.observer.server_debt.action, overlooked);
    end(&client);
    end(&server);
    remove_tree(path_parent(&arena, history));
}

/* The most rows that one transaction has read or changed while it held the write lock. */
struct burden {
    int current;
    int most;
};

static int note_row(unsigned type, void *context, void *statement, void *detail)
{
    (void)type, (void)detail;
    struct burden *burden = context;
    if (string_equal(sqlite3_sql(statement), "BEGIN IMMEDIATE"))
        burden->current = 0;
    else if (sqlite3_txn_state(sqlite3_db_handle(statement), NULL) == SQLITE_TXN_WRITE)
        burden->current++;
    burden->most = MAX(burden->most, burden->current);
    return 0;
}

TEST(an_idle_session_takes_in_a_backlog_without_keeping_the_lock)
{
    enum {
        BACKLOG = 7000
    };
    cleanup_arena struct arena arena = {0};
    const char *history = new_history(&arena);
    struct session busy, idle[2];
    start_as(&busy, history, "forbid (principal, action, resource);", true);
    call(&busy, KEYS);
    end(&busy);
    start(&busy, history, "permit (principal, action, resource);");
    start(&idle[0], history, BUDGET("1h") BUDGET("3h") BUDGET("4h") BUDGET("5h"));
    start(&idle[1], history, BUDGET("2h"));
    CHECK(call(&idle[1], 0) && idle[1].decider.counterfactual.replay.monitor);
    for (int i = 0; i < BACKLOG; i++)
        call(&busy, MAX(i, LIMIT));
    end(&busy);
    usleep(110000);

    struct burden burdens[COUNT_OF(idle)] = {0};
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        sqlite3_trace_v2(idle[i].decider.history.database.handle,
                         SQLITE_TRACE_STMT | SQLITE_TRACE_ROW, note_row, &burdens[i]);
    CHECK(call(&idle[1], 0) && !call(&idle[1], LIMIT));
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        end(&idle[i]);
        if (burdens[i].most > 1200)
            FAIL("session %zu kept the lock for %d rows", i, burdens[i].most);
    }
    remove_tree(path_parent(&arena, history));
}
