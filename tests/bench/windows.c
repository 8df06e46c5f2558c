/* Fills windows and times decisions against them, for windows.py.
 *
 *   windows engine POLICY COUNT KEYS           a monitor whose last hour always has COUNT commands
 *   windows broker POLICY COUNT KEYS HISTORY   a session on a history that was filled so
 *   windows fill POLICY COUNT KEYS HISTORY     appends COUNT commands to a history
 *
 * The commands take turns among KEYS trees. Each line of the input is a number of steps and a
 * method. A step is one more command, then a request with that method from a random tree. The
 * answer is a line with the seconds that a step spent deciding, that it took in all and that the
 * longest took, and how many requests were allowed. */
#include <stdio.h>
#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/clock.h"
#include "common/file.h"

struct bench {
    struct policy_source source;
    struct policy *policy;
    int64_t count;
    int64_t keys;
    int64_t made;
    int64_t position;
    int64_t deciding; /* microseconds in the broker's decisions, without what lies between */
    char method[8];
    struct monitor *monitor;
    struct decider decider;
};

static struct error err;

static void require(bool succeeded)
{
    if (!succeeded) {
        report("%s", err.message);
        exit(2);
    }
}

static struct value text(const char *string)
{
    return value_string(span_of(string));
}

static struct value name_of(int64_t number, struct arena *arena)
{
    char *name = arena_new(arena, char, 17);
    for (int i = 0; i < 16; i++)
        name[i] = (char)('a' + (number >> 4 * i & 15));
    return text(name);
}

/* The fields are in order already: sorting them would take longer than a decision. */
#define SORTED(arena, ...)                                                                       \
    ({                                                                                           \
        const struct field fields_[] = {__VA_ARGS__};                                            \
        void *copy_ = memcpy(arena_allocate(arena, 1, sizeof fields_), fields_, sizeof fields_); \
        (struct value){VALUE_RECORD, .record = {copy_, COUNT_OF(fields_)}};                      \
    })

static const struct value no_items = {VALUE_SET};

static struct value next_command(struct bench *bench, struct arena *arena)
{
    int64_t number = bench->made++;
    return SORTED(arena, FIELD("ancestor_effects", no_items), FIELD("ancestors", no_items),
                  FIELD("args", no_items), FIELD("caller", text("sh")),
                  FIELD("command", text("work")), FIELD("cwd", text(".")),
                  FIELD("effect", text("package:install")), FIELD("flags", no_items),
                  FIELD("name", text("work")), FIELD("operation", name_of(number, arena)),
                  FIELD("program", text("work")), FIELD("program_path", text("/usr/bin/work")),
                  FIELD("script", text("")), FIELD("subcommand", text("")),
                  FIELD("tree", name_of(number % bench->keys, arena)));
}

static struct value outcome(struct arena *arena)
{
    return SORTED(arena, FIELD("ok", value_bool(true)), FIELD("status", value_long(0)));
}

static struct value random_request(const struct bench *bench, struct arena *arena)
{
    return SORTED(arena, FIELD("ancestor_effects", no_items), FIELD("body_bytes", value_long(1)),
                  FIELD("effect", text("")), FIELD("method", text(bench->method)),
                  FIELD("operation", text("")),
                  FIELD("tree", name_of(random() % bench->keys, arena)));
}

static struct policy_event event_now(struct bench *bench, const char *action, struct value input)
{
    int64_t time = bench->made * (3600 * (int64_t)MICROSECONDS_PER_SECOND / bench->count);
    bench->position += 3;
    return (struct policy_event){.position = bench->position,
                                 .time = time,
                                 .now = time,
                                 .request = bench->position,
                                 .action = action,
                                 .agent = "default",
                                 .session = "bench",
                                 .input = input};
}

static void observe_next(struct bench *bench, struct policy_event *event, enum event_kind kind)
{
    event->position++;
    event->kind = kind;
    monitor_observe(bench->monitor, event);
}

/* It also sends a byte, so that there is something to add up. */
static void observe_command(struct bench *bench, struct arena *arena)
{
    struct policy_event event = event_now(bench, SHELL_EXEC, next_command(bench, arena));
    monitor_observe(bench->monitor, &event);
    observe_next(bench, &event, EVENT_ALLOWED);
    event.output = outcome(arena);
    observe_next(bench, &event, EVENT_RESPONSE);

    struct value tree = value_field(event.input, SPAN("tree"));
    event = event_now(bench, NET_CONNECT,
                      SORTED(arena, FIELD("port", value_long(1)), FIELD("tree", tree)));
    monitor_observe(bench->monitor, &event);
    observe_next(bench, &event, EVENT_ALLOWED);
}

static bool engine_step(struct bench *bench, struct arena *arena)
{
    observe_command(bench, arena);
    struct policy_event request = event_now(bench, HTTP_REQUEST, random_request(bench, arena));
    struct policy_decision decision = monitor_decide(bench->monitor, &request, arena);
    require(!decision.failure_count || fail(&err, "%s", decision.failures[0].message));
    observe_next(bench, &request, decision.allow ? EVENT_ALLOWED : EVENT_DENIED);
    return decision.allow;
}

static bool decide(struct bench *bench, struct action *action, struct arena *arena)
{
    int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    struct verdict verdict = decider_decide(&bench->decider, action, arena);
    bench->deciding += clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
    require(verdict.action || fail(&err, "%s", verdict.refusal));
    if (verdict.allowed)
        decider_record(&bench->decider, action, OUTCOME_EXITED, outcome(&action->arena), "");
    decider_flush(&bench->decider);
    return verdict.allowed;
}

static bool broker_step(struct bench *bench, struct arena *arena)
{
    struct action *command = allocate(sizeof *command), *request = allocate(sizeof *request);
    command->name = SHELL_EXEC;
    command->input = next_command(bench, &command->arena);
    request->name = HTTP_REQUEST;
    request->input = random_request(bench, &request->arena);
    require(decide(bench, command, arena) || fail(&err, "a command was refused"));
    return decide(bench, request, arena);
}

static int64_t append(struct bench *bench, struct record record, struct value body)
{
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, body);
    record.session = bench->decider.session;
    record.body = buffer_span(&json);
    history_stamp(&bench->decider.history, &record);
    require(history_append(&bench->decider.history, &record, &err));
    return record.seq;
}

/* The policy must have no temporal rule, since its monitor is not told. */
static void fill(struct bench *bench)
{
    struct history *history = &bench->decider.history;
    while (bench->made < bench->count) {
        require(history_lock(history, NULL, NULL, &err));
        for (int i = 0; i < 10000 && bench->made < bench->count; i++) {
            cleanup_arena struct arena arena = {0};
            struct record request = {
                .kind = RECORD_ALLOWED, .name = SPAN(SHELL_EXEC), .note = SPAN("{\"rules\":[]}")};
            int64_t id = append(bench, request, next_command(bench, &arena));
            append(bench, (struct record){.kind = RECORD_RESPONSE, .link = id}, outcome(&arena));
        }
        require(history_commit(history, &err));
    }
}

/* By processor time, so that no other process shows as a pause. */
static void serve(struct bench *bench)
{
    const clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
    const long batch = bench->monitor ? 50 : 1; /* reading that clock is slow */
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        char *rest;
        long steps = strtol(line, &rest, 10), allowed = 0;
        snprintf(bench->method, sizeof bench->method, "%s", strtok(rest, " \n") ?: "");
        int64_t start = clock_microseconds(clock), last = start, longest = 0;
        for (long i = 1; i <= steps; i++) {
            cleanup_arena struct arena arena = {0};
            allowed += (bench->monitor ? engine_step : broker_step)(bench, &arena);
            if (i % batch == 0 || i == steps) {
                int64_t now = clock_microseconds(clock);
                longest = MAX(longest, now - last);
                last = now;
            }
        }
        double scale = 1e6 * (double)steps;
        printf("%g %g %g %ld\n", (double)(bench->monitor ? last - start : bench->deciding) / scale,
               (double)(last - start) / scale, (double)longest / 1e6, allowed);
        bench->deciding = 0;
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    static struct bench bench;
    static struct buffer policy;
    require(argc == 5 + (argc > 1 && !string_equal(argv[1], "engine")) ||
            fail(&err, "tests/bench/windows.c lists the arguments"));
    require(file_read(AT_FDCWD, argv[2], POLICY_MAX_SOURCE_BYTES, &policy, &err));
    bench.source = (struct policy_source){argv[2], buffer_span(&policy)};
    require((bench.policy = policy_load(&bench.source, 1, NULL, &err)));
    bench.count = MAX(1, strtol(argv[3], NULL, 10));
    bench.keys = MAX(1, strtol(argv[4], NULL, 10));

    if (argc == 5) {
        bench.monitor = monitor_new(bench.policy);
        while (bench.made < bench.count) {
            cleanup_arena struct arena arena = {0};
            observe_command(&bench, &arena);
        }
        serve(&bench);
        return 0;
    }
    char id[17];
    snprintf(id, sizeof id, "%016llx", (long long)clock_microseconds(CLOCK_REALTIME));
    const struct session_facts facts = {id, "default", "/work",       "namespaces",
                                        "", "",        &bench.source, 1};
    require(decider_open(&bench.decider, argv[5], &err) &&
            decider_start(&bench.decider, &facts, bench.policy, &err));
    if (string_equal(argv[1], "fill")) {
        fill(&bench);
    } else {
        bench.made = bench.count;
        serve(&bench);
    }
    require(decider_close(&bench.decider, 0, &err));
    return 0;
}
