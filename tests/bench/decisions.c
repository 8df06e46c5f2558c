/* Times decisions from inside one process, for decisions.py.
 *
 *   decisions evaluate POLICY REQUESTS        the engine alone
 *   decisions follow POLICY REQUESTS          with each request's verdict and outcome recorded too
 *   decisions logged|durable POLICY REQUESTS HISTORY   the broker's path, without or with the sync
 *   decisions commit|synced-commit FILE       one row in SQLite and nothing else
 *
 * REQUESTS is a JSON array of {action, agent, input, output}. Each line of the input is a count of
 * decisions to make. The answer is a line of JSON: the seconds that one took, and for each request
 * its last verdict and the rules that determined it. */
#include <stdio.h>
#include <sys/eventfd.h>

#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/clock.h"
#include "common/file.h"

struct request {
    struct policy_event event;
    bool allowed;
    size_t rule_count;
    const struct policy_rule *rules[8];
};

struct bench {
    struct arena arena;
    struct policy_source source;
    struct policy *policy;
    VEC(struct request) requests;
    int64_t made;
    struct monitor *monitor;
    struct decider decider;
    int bell;
    sqlite3 *bare;
    sqlite3_stmt *insert;
};

static struct error err;

static void require(bool succeeded)
{
    if (!succeeded) {
        report("%s", err.message);
        exit(2);
    }
}

static void require_sqlite(const struct bench *bench, bool succeeded)
{
    require(succeeded || fail(&err, "%s", sqlite3_errmsg(bench->bare)));
}

static void load(struct bench *bench, const char *policy, const char *requests)
{
    struct arena *arena = &bench->arena;
    cleanup_buffer struct buffer text = {0};
    require(file_read(AT_FDCWD, policy, POLICY_MAX_SOURCE_BYTES, &text, &err));
    bench->source =
        (struct policy_source){policy, {arena_span(arena, buffer_span(&text)), text.size}};
    require((bench->policy = policy_load(&bench->source, 1, NULL, &err)));

    json_auto_t *list = json_load_file(requests, 0, NULL);
    require(json_array_size(list) || fail(&err, "%s holds no array of requests", requests));
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct value request = value_from_json(json_array_get(list, i), arena);
        vec_push(&bench->requests,
                 (struct request){{.action = string_field(request, "action", arena),
                                   .agent = string_field(request, "agent", arena),
                                   .session = "bench",
                                   .input = value_field(request, SPAN("input")),
                                   .output = value_field(request, SPAN("output"))}});
    }
}

static struct request *next_request(struct bench *bench)
{
    return &bench->requests.items[bench->made % bench->requests.count];
}

/* The requests come 10 ms apart, so windows fill and empty, and sweeps happen. */
static struct policy_event decide(struct bench *bench, struct request *request)
{
    cleanup_arena struct arena arena = {0};
    struct policy_event event = request->event;
    event.request = event.position = 3 * bench->made + 1;
    event.now = event.time = 10000 * bench->made;
    struct policy_decision decision = monitor_decide(bench->monitor, &event, &arena);
    request->allowed = decision.allow;
    request->rule_count = 0;
    for (size_t i = 0; i < decision.rule_count && i < COUNT_OF(request->rules); i++)
        request->rules[request->rule_count++] = decision.rules[i];
    return event;
}

static void evaluate(struct bench *bench)
{
    decide(bench, next_request(bench));
}

static void follow(struct bench *bench)
{
    struct request *request = next_request(bench);
    struct policy_event event = decide(bench, request);
    event.position++;
    event.kind = request->allowed ? EVENT_ALLOWED : EVENT_DENIED;
    monitor_observe(bench->monitor, &event);
    event.position++;
    event.kind = EVENT_RESPONSE;
    if (request->allowed)
        monitor_observe(bench->monitor, &event);
}

/* As in a session, an outcome is committed with the next decision. */
static void logged(struct bench *bench)
{
    struct request *request = next_request(bench);
    cleanup_arena struct arena arena = {0};
    struct action *action = allocate(sizeof *action);
    *action = (struct action){.name = request->event.action, .input = request->event.input};
    struct verdict verdict = decider_decide(&bench->decider, action, &arena);
    require(verdict.action || fail(&err, "%s", verdict.refusal));
    request->allowed = verdict.allowed;
    if (verdict.allowed)
        decider_record(&bench->decider, action, OUTCOME_EXITED, request->event.output, "");
}

static void durable(struct bench *bench)
{
    logged(bench);
    struct syncer *syncer = &bench->decider.history.syncer;
    syncer_hurry(syncer, bench->bell);
    for (eventfd_t rings; syncer_progress(syncer) < syncer->commits;)
        require(eventfd_read(bench->bell, &rings) == 0 || fail_errno(&err, "cannot wait"));
    require(syncer_check(syncer, &err));
}

static void commit(struct bench *bench)
{
    require_sqlite(bench, sqlite3_step(bench->insert) == SQLITE_DONE);
    sqlite3_reset(bench->insert);
}

static void open_bare(struct bench *bench, const char *path, bool synced)
{
    const char *setup = arena_printf(&bench->arena,
                                     "PRAGMA journal_mode = WAL; PRAGMA synchronous = %s;"
                                     "CREATE TABLE record (seq INTEGER PRIMARY KEY, body BLOB)",
                                     synced ? "FULL" : "NORMAL");
    require_sqlite(bench, sqlite3_open(path, &bench->bare) == SQLITE_OK &&
                              sqlite3_exec(bench->bare, setup, NULL, NULL, NULL) == SQLITE_OK &&
                              sqlite3_prepare_v2(bench->bare,
                                                 "INSERT INTO record (body) VALUES (zeroblob(400))",
                                                 -1, &bench->insert, NULL) == SQLITE_OK);
}

static void open_history(struct bench *bench, const char *path)
{
    const struct session_facts facts = {"bench", "default", "/work",        "namespaces",
                                        "",      "",        &bench->source, 1};
    bench->bell = eventfd(0, EFD_CLOEXEC);
    require(decider_open(&bench->decider, path, &err) &&
            decider_start(&bench->decider, &facts, bench->policy, &err));
}

static void print_answer(const struct bench *bench, double seconds)
{
    json_auto_t *answer = json_pack("{sf s[]}", "seconds", seconds, "verdicts");
    VEC_EACH (request, &bench->requests) {
        json_t *verdict = json_pack("[b]", request->allowed);
        for (size_t i = 0; i < request->rule_count; i++)
            json_array_append_new(verdict, json_string(request->rules[i]->id));
        json_array_append_new(json_object_get(answer, "verdicts"), verdict);
    }
    json_dumpf(answer, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
}

typedef void timed_step(struct bench *bench);

static timed_step *prepare(struct bench *bench, int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (argc == 3 && (string_equal(mode, "commit") || string_equal(mode, "synced-commit"))) {
        open_bare(bench, argv[2], string_equal(mode, "synced-commit"));
        return commit;
    }
    if (argc == 4 && (string_equal(mode, "evaluate") || string_equal(mode, "follow"))) {
        load(bench, argv[2], argv[3]);
        bench->monitor = monitor_new(bench->policy);
        return string_equal(mode, "follow") ? follow : evaluate;
    }
    require((argc == 5 && (string_equal(mode, "logged") || string_equal(mode, "durable"))) ||
            fail(&err, "tests/bench/decisions.c lists the arguments"));
    load(bench, argv[2], argv[3]);
    open_history(bench, argv[4]);
    return string_equal(mode, "durable") ? durable : logged;
}

int main(int argc, char **argv)
{
    static struct bench bench;
    timed_step *step = prepare(&bench, argc, argv);
    clockid_t clock = step == follow ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        require(count > 0 || fail(&err, "each line of the input is a count"));
        int64_t start = clock_microseconds(clock);
        for (long i = 0; i < count; i++, bench.made++)
            step(&bench);
        int64_t taken = clock_microseconds(clock) - start;
        print_answer(&bench, (double)taken / MICROSECONDS_PER_SECOND / (double)count);
    }
    require(!bench.decider.session || decider_close(&bench.decider, 0, &err));
    return 0;
}
