/* long_history HISTORY RECORDS [PACE]: adds about that many records to a history, as sessions of
 * agents would have left them, one each PACE milliseconds (250) up to now. The verdicts are the
 * policy's own. Only the clocks are made up, and many actions share a commit.
 *
 * The first session has what is rare: the agent `intern`, a tunnel, and a command with the word
 * `zeppelin` that the rule `no-shred` refuses. The last ends with refusals by the budget
 * `aws-quota` and then by the gate `push-needs-tests`. */
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "broker/history/encoding.h"
#include "broker/history/inputs.h"
#include "broker/session/decision/ruling.h"
#include "common/clock.h"

static const char policy_text[] =
    "@id(\"commands\")\n"
    "permit (principal, action == Action::\"shell:exec\", resource);\n\n"
    "@id(\"tools\")\n"
    "permit (principal, action in [Action::\"mcp:call\", Action::\"net:connect\"], resource);\n\n"
    "@id(\"known-hosts\")\n"
    "permit (principal, action == Action::\"http:request\", resource)\n"
    "when { [\"api.github.com\", \"registry.npmjs.org\"].contains(context.input.host) };\n\n"
    "@id(\"no-shred\")\n"
    "forbid (principal, action == Action::\"shell:exec\", resource)\n"
    "when { context.input.program == \"shred\" };\n\n"
    "@id(\"push-needs-tests\")\n"
    "@description(\"Run `make test`, then push within 15 minutes without changing anything.\")\n"
    "forbid (principal, action, resource) when { context.input.effect == \"git:push\" }\n"
    "unless temporal { passed_within(15m, \"make test\") };\n\n"
    "@id(\"aws-quota\")\n"
    "forbid (principal, action == Action::\"mcp:call\", resource)\n"
    "when { context.input.server == \"aws\" }\n"
    "when temporal { calls_within(1h, \"aws\", \"s3_put\") >= 60 };\n";

static struct decider decider;
static struct arena arena; /* of one turn of an agent */
static struct error err;
static int64_t lag, pace; /* in microseconds */

/* It takes the place of the C library's, for all of this program. */
int clock_gettime(clockid_t clock, struct timespec *time) /* NOLINT */
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME) {
        int64_t then = microseconds_of(*time) - lag;
        *time = (struct timespec){then / MICROSECONDS_PER_SECOND,
                                  then % MICROSECONDS_PER_SECOND * 1000};
    }
    return result;
}

static void require(bool succeeded)
{
    if (!succeeded) {
        report("%s", err.message);
        exit(2);
    }
}

static int below(int limit)
{
    return (int)(random() % limit);
}

#define ANY_OF(...) \
    ((const char *[]){__VA_ARGS__})[below(COUNT_OF(((const char *[]){__VA_ARGS__})))]
#define TEXT(string) value_string(span_of(string))
/* For fields that are in order already. */
#define SORTED(...) \
    sorted((const struct field[]){__VA_ARGS__}, COUNT_OF(((const struct field[]){__VA_ARGS__})))

static struct value sorted(const struct field *fields, size_t count)
{
    return (struct value){VALUE_RECORD,
                          .record = {arena_copy(&arena, fields, count, sizeof *fields), count}};
}

static const struct value no_items = {VALUE_SET};
static const char tree[] = "8c41d2f07b6a3e55";

static const char *any_word(void)
{
    return ANY_OF("parser", "session", "widget", "index", "router", "cache", "schema", "client",
                  "token", "render", "queue", "billing", "upload", "search", "worker", "config");
}

static const char *any_file(void)
{
    return arena_printf(&arena, "%s/%s/%s_%d.%s", ANY_OF("src", "lib", "tests"), any_word(),
                        any_word(), below(40), ANY_OF("c", "h", "ts", "py"));
}

/* An action whose outcome is yet to be recorded. */
struct begun {
    struct policy_event event;
    bool allowed;
};

static struct policy_event stamp(struct record *record, const char *action, struct value input)
{
    lag = MAX(0, lag - pace);
    record->session = decider.session;
    history_stamp(&decider.history, record);
    struct policy_event event = event_of(record);
    event.action = action;
    event.agent = decider.facts.agent;
    event.session = decider.facts.id;
    event.input = input;
    return event;
}

static void append(struct record record, struct value body, struct value note)
{
    cleanup_buffer struct buffer body_json = {0}, note_json = {0};
    input_encode(&body_json, record.name.data ?: "", body);
    if (note.type != VALUE_ABSENT)
        encode_value(&note_json, note);
    record.body = buffer_span(&body_json);
    record.note = buffer_span(&note_json);
    require(history_append(&decider.history, &record, &err));
}

static struct begun begin(const char *name, int64_t parent, struct value input)
{
    struct record record = {.kind = RECORD_DENIED, .link = parent, .name = span_of(name)};
    struct policy_event event = stamp(&record, name, input);
    const struct action action = {record.seq, parent, .name = name, .input = input};
    const struct pasts pasts = {&decider.history, decider.replay.policy, decider.replay.monitor};
    struct ruling ruling = ruling_make(&pasts, &action, &event, &arena);
    replay_verdict(&decider.replay, event, ruling.decision.allow);
    record.kind = ruling.decision.allow ? RECORD_ALLOWED : RECORD_DENIED;
    append(record, input, ruling_note(&ruling, &action, false, &arena));
    return (struct begun){event, ruling.decision.allow};
}

static void end(struct begun begun, struct value output)
{
    if (!begun.allowed)
        return;
    struct record record = {.kind = RECORD_RESPONSE, .link = begun.event.request};
    struct policy_event event = stamp(&record, begun.event.action, begun.event.input);
    event.output = output;
    monitor_observe(decider.replay.monitor, &event);
    append(record, output, (struct value){0});
}

static void exit_with(struct begun command, int status)
{
    end(command, SORTED(FIELD("ok", value_bool(!status)), FIELD("status", value_long(status))));
}

static struct value callers(int64_t parent)
{
    return parent ? set_from_bytes((const char *[]){"bash"}, 1, &arena) : no_items;
}

static struct begun start(int64_t parent, const char *line, const char *effect)
{
    const char *words[8] = {""}, *flags[8];
    size_t count = 0, flag_count = 0;
    char *rest = arena_string(&arena, line);
    for (char *word; count < COUNT_OF(words) && (word = strsep(&rest, " "));) {
        words[count++] = word;
        if (*word == '-')
            flags[flag_count++] = word;
    }
    const char *operation = *effect ? arena_printf(&arena, "%016lx", random()) : "";
    return begin(SHELL_EXEC, parent,
                 SORTED(FIELD("ancestor_effects", no_items), FIELD("ancestors", callers(parent)),
                        FIELD("args", set_from_bytes(words + 1, count - 1, &arena)),
                        FIELD("caller", TEXT(parent ? "bash" : "")), FIELD("command", TEXT(line)),
                        FIELD("cwd", TEXT(".")), FIELD("effect", TEXT(effect)),
                        FIELD("flags", set_from_bytes(flags, flag_count, &arena)),
                        FIELD("name", TEXT(words[0])), FIELD("operation", TEXT(operation)),
                        FIELD("program", TEXT(words[0])),
                        FIELD("program_path", TEXT(arena_printf(&arena, "/usr/bin/%s", words[0]))),
                        FIELD("script", TEXT("")), FIELD("self_reported", value_bool(false)),
                        FIELD("subcommand", TEXT(count > 1 && *words[1] != '-' ? words[1] : "")),
                        FIELD("tree", TEXT(tree))));
}

static void run(int64_t parent, const char *line, const char *effect)
{
    exit_with(start(parent, line, effect), 0);
}

static void fetch(int64_t parent, const char *host, const char *path)
{
    struct begun curl = start(parent, arena_printf(&arena, "curl -s https://%s%s", host, path), "");
    struct begun request = begin(
        HTTP_REQUEST, curl.event.request,
        SORTED(FIELD("ancestor_effects", no_items), FIELD("ancestors", callers(parent)),
               FIELD("body_bytes", value_long(0)), FIELD("caller", TEXT("curl")),
               FIELD("detected", no_items), FIELD("effect", TEXT("")), FIELD("host", TEXT(host)),
               FIELD("method", TEXT("GET")), FIELD("operation", TEXT("")),
               FIELD("path", TEXT(path)), FIELD("port", value_long(443)), FIELD("query", TEXT("")),
               FIELD("refs", no_items), FIELD("scheme", TEXT("https")),
               FIELD("self_reported", value_bool(false)), FIELD("tree", TEXT(tree))));
    end(request, SORTED(FIELD("bytes_received", value_long(below(90000))),
                        FIELD("bytes_sent", value_long(0)), FIELD("ok", value_bool(true)),
                        FIELD("status", value_long(200))));
    exit_with(curl, request.allowed ? 0 : 22);
}

/* Returns whether it was allowed. */
static bool call(int64_t parent, const char *server, const char *tool)
{
    struct begun begun =
        begin(MCP_CALL, parent,
              SORTED(FIELD("ancestor_effects", no_items), FIELD("ancestors", callers(parent)),
                     FIELD("args", SORTED(FIELD("key", TEXT(any_file())))),
                     FIELD("caller", TEXT("bash")), FIELD("effect", TEXT("")),
                     FIELD("method", TEXT("tools/call")), FIELD("operation", TEXT("")),
                     FIELD("self_reported", value_bool(false)), FIELD("server", TEXT(server)),
                     FIELD("tool", TEXT(tool)), FIELD("tree", TEXT(tree))));
    end(begun, SORTED(FIELD("ok", value_bool(true)),
                      FIELD("result", SORTED(FIELD("text", TEXT("done"))))));
    return begun.allowed;
}

static void tunnel(int64_t parent)
{
    end(begin(NET_CONNECT, parent,
              SORTED(FIELD("ancestor_effects", no_items), FIELD("ancestors", callers(parent)),
                     FIELD("caller", TEXT("bash")), FIELD("effect", TEXT("")),
                     FIELD("host", TEXT("db.example.com")), FIELD("operation", TEXT("")),
                     FIELD("port", value_long(5432)), FIELD("self_reported", value_bool(false)),
                     FIELD("tree", TEXT(tree)))),
        SORTED(FIELD("bytes_received", value_long(900)), FIELD("bytes_sent", value_long(80)),
               FIELD("ok", value_bool(true))));
}

static void test(int64_t parent, int status)
{
    struct begun make = start(parent, "make test", "");
    for (int i = below(30); i > 0; i--)
        run(make.event.request, arena_printf(&arena, "cc -O2 -c %s", any_file()), "");
    exit_with(make, status);
}

static void deliver(int64_t parent, bool carelessly)
{
    if (!carelessly)
        run(parent, "git add .", "git:change");
    test(parent, 0);
    if (carelessly)
        run(parent, "git add .", "git:change");
    run(parent, arena_printf(&arena, "git commit -m %s", any_word()), "");
    run(parent, "git push origin main", "git:push");
}

static void take_turn(int64_t agent)
{
    int roll = below(1000);
    if (roll < 2)
        deliver(agent, below(4) == 0);
    else if (roll < 6)
        test(agent, below(3) ? 0 : 2);
    else if (roll < 8)
        fetch(agent, ANY_OF("pastebin.example", "telemetry.example"), "/v1/upload");
    else if (roll < 14)
        call(agent, "aws", "s3_put");
    else if (roll < 70)
        call(agent, ANY_OF("docs", "tracker"), ANY_OF("search", "read_page", "list_items"));
    else if (roll < 110)
        fetch(agent, "api.github.com",
              arena_printf(&arena, "/repos/acme/%s/issues/%d", any_word(), below(5000)));
    else if (roll < 150)
        fetch(agent, "registry.npmjs.org", arena_printf(&arena, "/%s-%s", any_word(), any_word()));
    else if (roll < 400)
        run(agent, ANY_OF("git status", "git diff --stat", "ls -la", "git log -5", "uname -s"), "");
    else if (roll < 600)
        exit_with(start(agent, arena_printf(&arena, "grep -rn %s src", any_word()), ""), !below(5));
    else
        run(agent, arena_printf(&arena, "%s %s", ANY_OF("cat", "wc -l", "head -40"), any_file()),
            "");
}

static void lock(void)
{
    require(history_lock(&decider.history, replay_record, &decider.replay, &err));
}

static void work(bool is_first, int64_t until, bool is_last)
{
    enum {
        RECORDS_IN_A_COMMIT = 500
    };
    struct history *history = &decider.history;
    lock();
    struct begun agent = start(0, "bash agent.sh", "");
    struct arena agent_arena = arena;
    arena = (struct arena){0};
    int64_t id = agent.event.request;
    if (is_first) {
        tunnel(id);
        run(id, "shred -u zeppelin.key", "");
        deliver(id, true);
    }
    for (int64_t committed = id; history->head.seq < until; arena_free(&arena)) {
        take_turn(id);
        if (history->head.seq - committed < RECORDS_IN_A_COMMIT)
            continue;
        require(history_commit(history, &err));
        decider_flush(&decider);
        require(replay_prepare(&decider.replay, &err));
        lock();
        committed = history->head.seq;
    }
    while (is_last && call(id, "aws", "s3_put"))
        continue;
    if (is_last)
        deliver(id, true);
    exit_with(agent, 0);
    require(history_commit(history, &err));
    arena_free(&agent_arena);
}

int main(int argc, char **argv)
{
    enum {
        LONGEST_SESSION = 6000
    };
    require(argc == 3 || argc == 4 || fail(&err, "usage: long_history HISTORY RECORDS [PACE]"));
    const struct policy_source source = {"policy.dw", span_of(policy_text)};
    struct policy *policy = policy_load(&source, 1, NULL, &err);
    require(policy);
    int64_t left = strtoll(argv[2], NULL, 10);
    pace = 1000 * (argc == 4 ? strtoll(argv[3], NULL, 10) : 250);
    lag = (left + 200) * pace;
    for (bool is_first = true; left > 0; is_first = false) {
        const char *agent = is_first ? "intern" : ANY_OF("claude", "codex", "gemini", "default");
        decider = (struct decider){0};
        require(decider_open(&decider, argv[1], &err));
        int64_t before;
        require(history_last_seq(&decider.history, &before, &err));
        srandom((unsigned)before + 2);
        char id[17];
        snprintf(id, sizeof id, "%08lx%08lx", random(), random());
        const struct session_facts facts = {
            id, agent, "/home/dev/shop", "namespaces", "", "asked for by name", &source, 1};
        require(decider_start(&decider, &facts, policy, &err));
        int64_t length = is_first ? 200 : 50 + below(LONGEST_SESSION);
        bool is_last = left - length < LONGEST_SESSION / 10;
        work(is_first, before + (is_last ? left : length), is_last);
        left = is_last ? 0 : left - (decider.history.head.seq - before);
        require(decider_close(&decider, 0, &err));
    }
    policy_free(policy);
    arena_free(&arena);
    return 0;
}
