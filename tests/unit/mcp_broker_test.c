/* Plays the gateway and the shim, against a real history and real pins. */
#include <sys/socket.h>

#include "broker/history/encoding.h"
#include "broker/mcp/nursery.h"
#include "broker/mcp/review.h"
#include "broker/mcp/servers.h"
#include "broker/network/requests.h"
#include "common/file.h"
#include "tests/unit/check.h"

#define ON_CALLS " (principal, action == Action::\"mcp:call\", resource)"
#define PERMIT "permit" ON_CALLS ";"
#define ALLOWED(pattern) "Action::\"mcp:call\"::allowed{" pattern "}"
#define BUDGET_OF_ONE \
    "@id(\"budget\") forbid" ON_CALLS " when temporal { count_within(1h, " ALLOWED("") ") >= 1 };"

struct rig {
    struct arena arena;
    struct workspace workspace;
    struct view view;
    struct policy_source source;
    struct mcp_server servers[2];
    struct server_launch launches[2];
    struct config config;
    struct decider decider;
    struct lineages lineages;
    struct secrets secrets;
    struct calls calls;
    struct peer shim, gateway;
    struct channel as_shim, as_gateway;
    struct requests requests;
    struct event_base *base;
    struct waits waits;
};

static void connect_peer(struct peer *peer, struct channel *other)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    peer->channel = channel_over(ends[0]);
    *other = channel_over(ends[1]);
}

static struct rig *rig_new(const char *policy)
{
    static const char *given[] = {"API_KEY=given-to-it", "REGION=not-a-secret", "A_TOKEN=x"};
    struct rig *rig = allocate(sizeof *rig);
    struct error err;
    rig->workspace.state = mkdtemp(arena_string(&rig->arena, "/tmp/weir-test-XXXXXX"));
    rig->workspace.cwd = rig->workspace.root = "/work";
    rig->view = (struct view){.workspace = &rig->workspace, .arena = &rig->arena};
    rig->source = (struct policy_source){"policy.dw", span_of(policy)};
    rig->servers[0] = (struct mcp_server){"aws", ""};
    rig->servers[1] = (struct mcp_server){"docs", "https", {"docs.test", 443}};
    rig->launches[0].env_set = (struct string_list){given, COUNT_OF(given)};
    rig->config = (struct config){.network.servers = {rig->servers, 2},
                                  .launches = rig->launches,
                                  .policy_sources = &rig->source};
    CHECK_OK(rig->config.policy = policy_load(&rig->source, 1, NULL, &err), err);
    const struct session_facts facts = {"session", "agent", "/work",      "namespaces",
                                        "",        "",      &rig->source, 1};
    CHECK_OK(decider_open(&rig->decider,
                          arena_printf(&rig->arena, "%s/history.db", rig->workspace.state), &err) &&
                 decider_start(&rig->decider, &facts, rig->config.policy, &err),
             err);
    rig->lineages = (struct lineages){&rig->decider, "tree"};
    rig->secrets = (struct secrets){&rig->config, &rig->view};
    rig->calls = (struct calls){&rig->config, &rig->lineages, &rig->secrets, {&rig->workspace}};
    connect_peer(&rig->shim, &rig->as_shim);
    connect_peer(&rig->gateway, &rig->as_gateway);
    rig->requests =
        (struct requests){&rig->lineages, &rig->secrets, &rig->shim, &rig->gateway, &rig->calls};
    requests_init(&rig->requests);
    rig->base = event_base_new();
    rig->waits = (struct waits){rig->base, &rig->shim, &rig->decider.history.syncer};
    rig->requests.waits = &rig->waits;
    waits_init(&rig->waits);
    CHECK_OK(secrets_open(&rig->secrets, &err) && waits_prepare(&rig->waits, &err), err);
    return rig;
}

static void rig_free(struct rig **address)
{
    struct rig *rig = *address;
    struct error err;
    requests_abandon(&rig->requests, "the end");
    CHECK_OK(decider_close(&rig->decider, 0, &err), err);
    rig->calls.advice.changed.count = rig->calls.advice.unpermitted.count = 0;
    calls_close(&rig->calls);
    requests_free(&rig->requests);
    waits_free(&rig->waits);
    event_base_free(rig->base);
    peer_close(&rig->shim);
    peer_close(&rig->gateway);
    channel_close(&rig->as_shim);
    channel_close(&rig->as_gateway);
    policy_free(rig->config.policy);
    remove_tree(rig->workspace.state);
    arena_free(&rig->arena);
    free(rig);
}

#define RIG(policy) CLEANUP(rig_free) struct rig *rig = rig_new(policy)

static struct net_verdict next_verdict(struct rig *rig)
{
    struct error err;
    struct message message;
    for (int turns = 0; !channel_next(&rig->as_gateway, &message); turns++) {
        CHECK(turns < 100);
        requests_send(&rig->requests);
        CHECK_OK(channel_fill(&rig->as_shim, CHANNEL_NO_WAIT, &err), err);
        if (channel_next(&rig->as_shim, &message))
            CHECK(message.type == MESSAGE_CATCH_UP && waits_on_caught_up(&rig->waits));
        else if (!TAILQ_EMPTY(&rig->requests.held))
            event_base_loop(rig->base, EVLOOP_ONCE);
        CHECK_OK(channel_fill(&rig->as_gateway, CHANNEL_NO_WAIT, &err), err);
    }
    struct net_verdict verdict;
    CHECK(net_verdict_read(&message.payload, &verdict, &rig->arena));
    return verdict;
}

static struct net_verdict call(struct rig *rig, const char *tool, const char *args,
                               int64_t continues)
{
    cleanup_buffer struct buffer payload = {0};
    mcp_call_put(&payload,
                 &(struct mcp_call){7, 0, continues, "", "aws", TOOLS_CALL, tool, span_of(args)});
    CHECK(requests_on_call(&rig->requests, &(struct reader){buffer_span(&payload)}));
    struct net_verdict verdict = next_verdict(rig);
    CHECK_INT(verdict.ticket, 7);
    return verdict;
}

static bool finish(struct rig *rig, int64_t action, const char *result)
{
    cleanup_buffer struct buffer payload = {0};
    net_outcome_put(&payload, &(struct net_outcome){action, OUTCOME_EXITED, true, .reason = "",
                                                    span_of(result), SPAN("{\"text\":\"said\"}")});
    return requests_on_outcome(&rig->requests, &(struct reader){buffer_span(&payload)});
}

/* Of all actions, with | between them. */
static const char *column(struct rig *rig, const char *expression)
{
    decider_flush(&rig->decider);
    sqlite3_stmt *row;
    const char *sql =
        arena_printf(&rig->arena, "SELECT group_concat(%s, '|') FROM actions", expression);
    CHECK(sqlite3_prepare_v2(rig->decider.history.database.handle, sql, -1, &row, NULL) ==
          SQLITE_OK);
    CHECK(sqlite3_step(row) == SQLITE_ROW);
    const char *text = arena_span(&rig->arena, query_bytes(&(struct query){.statement = row}, 0));
    sqlite3_finalize(row);
    return text;
}

/* `names` has a letter for each tool, and `versions` a digit. Returns the letters that are shown.
 */
static const char *list(struct rig *rig, const char *names, const char *versions)
{
    struct mcp_tools tools = {1, "aws", arena_new(&rig->arena, struct mcp_tool, strlen(names))};
    for (; names[tools.count]; tools.count++)
        tools.items[tools.count] = (struct mcp_tool){
            arena_printf(&rig->arena, "%c", names[tools.count]),
            span_of(arena_printf(&rig->arena,
                                 "{\"description\":\"Same.\\nv%c\\u001b\xF3\xA0\x81\x81\"}",
                                 versions[tools.count]))};
    cleanup_buffer struct buffer payload = {0};
    mcp_tools_put(&payload, &tools);
    struct net_verdict verdict;
    CHECK(servers_on_tools(&rig->calls, &(struct reader){buffer_span(&payload)}, &verdict,
                           &rig->arena));
    CHECK_INT(verdict.shown.size, tools.count);
    char *shown = arena_string(&rig->arena, names);
    for (size_t i = 0; i < tools.count; i++)
        shown[i] = verdict.shown.data[i] ? names[i] : '-';
    return shown;
}

static const char *trust(struct rig *rig)
{
    cleanup_free char *text = NULL;
    size_t size, count = 0;
    struct error err;
    FILE *out = open_memstream(&text, &size);
    CHECK_OK(review_tools(&rig->workspace, out, &count, &err), err);
    fclose(out);
    return arena_string(&rig->arena, text);
}

TEST(a_call_is_synced_then_allowed_and_is_stored_without_known_secrets)
{
    RIG(PERMIT);
    struct net_verdict verdict = call(rig, "s3_put", "{\"keys\":[2,1],\"x\":0.5}", 0);
    CHECK_INT(verdict.answer, NET_ALLOWED);
    CHECK_INT(syncer_progress(&rig->decider.history.syncer), rig->decider.history.syncer.commits);
    CHECK(verdict.secrets.count == 1 && !verdict.secrets.items[0].current);
    CHECK_STRING(verdict.secrets.items[0].value, "given-to-it");
    CHECK(finish(rig, verdict.action, "{\"a\":[\"z\",\"given-to-it\"]}"));
    CHECK(!finish(rig, verdict.action, "{}"));
    CHECK_STRING(column(rig, "summary"), "aws tools/call s3_put");
    CHECK_STRING(column(rig, "json_extract(input, '$.args')"), "{\"keys\":[2,1],\"x\":0.5}");
    CHECK_CONTAINS(column(rig, "output"), "{\"ok\":true,\"result\":{\"a\":[\"z\",\"<secret:");
    CHECK_STRING(column(rig, "json_extract(output, '$.text')"), "said");
}

TEST(a_budget_says_when_to_retry_but_does_not_stop_a_further_round)
{
    RIG(PERMIT BUDGET_OF_ONE);
    int64_t first = call(rig, "a", "{}", 0).action;
    struct net_verdict round = call(rig, "a", "{}", first), second = call(rig, "a", "{}", 0);
    CHECK(round.answer == NET_ALLOWED && round.action == first);
    CHECK(second.answer == NET_REFUSED && second.retry_after > 3000);
    CHECK_CONTAINS(second.message, "weir: refused `aws tools/call a`\n  rule budget");
    CHECK_CONTAINS(second.message, "retry in ");
    CHECK_STRING(column(rig, "state"), "running|refused");
}

TEST(a_further_round_must_be_of_a_running_call_of_the_same_tool)
{
    RIG(PERMIT);
    int64_t first = call(rig, "a", "{}", 0).action;
    CHECK_CONTAINS(call(rig, "b", "{}", first).message, "no further round");
    CHECK(finish(rig, first, "{}"));
    CHECK_CONTAINS(call(rig, "a", "{}", first).message, "no further round");
    CHECK_STRING(column(rig, "state"), "done|refused|refused");
}

TEST(a_further_round_is_judged_on_the_first_input_and_its_refusal_ends_the_call)
{
    RIG(PERMIT "@id(\"after-open\") forbid" ON_CALLS " when { context.input.args has risky }"
               " unless temporal { !" ALLOWED("input.tool: \"shut\"") " since within 1h " ALLOWED(
                   "input.tool: \"open\"") " };");
    call(rig, "open", "{}", 0);
    int64_t first = call(rig, "a", "{\"risky\":[2,1]}", 0).action;
    call(rig, "shut", "{}", 0);
    CHECK_CONTAINS(call(rig, "a", "{}", first).message, "rule after-open");
    CHECK(finish(rig, first, "{}")); /* one that crossed the refusal */
    CHECK_STRING(column(rig, "state"), "running|done|running|refused");
    CHECK_STRING(column(rig, "output"), "{\"ok\":false}");
    CHECK_STRING(column(rig, "json_extract(input, '$.args.risky')"), "[2,1]|[2,1]");
}

TEST(a_changed_tool_is_withheld_until_it_matches_again_or_is_accepted)
{
    RIG(PERMIT);
    CHECK_STRING(list(rig, "ba", "11"), "ba");
    CHECK_STRING(list(rig, "abc", "122"), "a-c");
    CHECK_CONTAINS(call(rig, "b", "{}", 0).message, "`weir trust`");
    CHECK_STRING(list(rig, "b", "1"), "b");
    CHECK_INT(call(rig, "b", "{}", 0).answer, NET_ALLOWED);
    CHECK_STRING(list(rig, "bb", "31"), "--");
    CHECK_STRING(rig->calls.advice.changed.items[0], "b of aws");

    const char *shown = trust(rig);
    CHECK_CONTAINS(shown, "\n-      v1\\u001B\\u{e0041}\"\n+      v3");
    CHECK_CONTAINS(shown, "The tool b of aws has changed: +1 -1 lines");
    CHECK_INT(call(rig, "b", "{}", 0).answer, NET_ALLOWED);
    CHECK_STRING(list(rig, "b", "3"), "b");
    CHECK_STRING(trust(rig), "");
}

TEST(only_the_definition_that_was_shown_is_accepted)
{
    RIG(PERMIT);
    struct error err;
    cleanup_pins struct pins other = {&rig->workspace};
    list(rig, "a", "1");
    list(rig, "a", "2");
    const struct pin_file *shown = pins_of(&other, "aws", &err);
    list(rig, "a", "3");
    CHECK_OK(shown && pins_accept(&rig->workspace, shown, &err), err);
    CHECK_INT(call(rig, "a", "{}", 0).answer, NET_REFUSED);
}

TEST(damaged_pins_deny)
{
    RIG(PERMIT);
    struct error err;
    list(rig, "a", "1");
    CHECK_OK(file_write(AT_FDCWD, rig->calls.pins.cache[0].path, O_APPEND, 0, SPAN("x"), &err),
             err);
    CHECK_CONTAINS(call(rig, "a", "{}", 0).message, "is damaged. Remove it");
    CHECK_STRING(list(rig, "a", "1"), "-");
}

TEST(pins_are_bounded)
{
    RIG(PERMIT);
    struct error err;
    struct mcp_tools tools = {1, "aws",
                              arena_new(&rig->arena, struct mcp_tool, MAX_PINNED_TOOLS + 1)};
    struct span large = {arena_new(&rig->arena, char, MAX_DEFINITION_BYTES + 1),
                         MAX_DEFINITION_BYTES};
    for (; tools.count <= MAX_PINNED_TOOLS; tools.count++)
        tools.items[tools.count] =
            (struct mcp_tool){arena_printf(&rig->arena, "%0999zu", tools.count),
                              tools.count < 40 ? large : SPAN("{}")};
    CHECK_OK(pins_see(&rig->calls.pins, &tools, true, &err), err);
    CHECK_INT(call(rig, tools.items[0].name, "{}", 0).answer, NET_ALLOWED);
    CHECK_CONTAINS(call(rig, tools.items[MAX_PINNED_TOOLS].name, "{}", 0).message, "limit of 4096");
    tools.items[0].definition.size++;
    CHECK_OK(pins_see(&rig->calls.pins, &tools, true, &err), err);
    CHECK_CONTAINS(trust(rig), "not shown, as it is too large");

    for (int i = 1; i < MAX_PINNED_HOSTS; i++)
        CHECK_OK(file_write(AT_FDCWD,
                            arena_printf(&rig->arena, "%s/pins/%032d", rig->workspace.state, i),
                            O_CREAT, 0600, SPAN(""), &err),
                 err);
    tools = (struct mcp_tools){1, "host.test", tools.items, 1};
    CHECK(!pins_see(&rig->calls.pins, &tools, false, &err));
    CHECK_CONTAINS(err.message, "256 servers");
    CHECK_OK(pins_see(&rig->calls.pins, &tools, true, &err), err);
}

TEST(a_permit_is_suggested_for_a_server_that_has_none)
{
    RIG("permit" ON_CALLS " when { context.input.server == \"docs\" };");
    CHECK_STRING(list(rig, "ab", "11"), "--");
    CHECK_INT(rig->calls.advice.unpermitted.count, 1);
    CHECK_CONTAINS(call(rig, "a", "{}", 0).message, "when { context.input.server == \"aws\" };");
}

TEST(no_permit_is_suggested_for_a_forbidden_server)
{
    RIG(PERMIT "forbid" ON_CALLS " when { context.input.server == \"aws\" };");
    CHECK_STRING(list(rig, "a", "1"), "-");
    CHECK_INT(rig->calls.advice.unpermitted.count, 0);
}

TEST(a_suggested_permit_goes_round_no_other)
{
    RIG("permit" ON_CALLS " when { context.input.tool == \"a\" && context.input.args.n < 5 };");
    CHECK_STRING(list(rig, "ab", "11"), "a-");
    CHECK(!strstr(call(rig, "a", "{\"n\":9}", 0).message, "ask them"));
    CHECK_CONTAINS(call(rig, "b", "{}", 0).message, " && context.input.tool == \"b\" };");
    CHECK(!strstr(call(rig, "b\" || true", "{}", 0).message, "ask them"));
    CHECK_INT(rig->calls.advice.unpermitted.count, 0);
}

static enum net_answer post(struct rig *rig, const char *server, const char *host, const char *path)
{
    struct net_request request = net_request_for((struct endpoint){host, 443}, 0);
    request.server = server;
    request.scheme = "https";
    request.method = "POST";
    request.path = path;
    cleanup_buffer struct buffer payload = {0};
    net_request_put(&payload, &request);
    CHECK(requests_on_request(&rig->requests, &(struct reader){buffer_span(&payload)}));
    CHECK(TAILQ_EMPTY(&rig->requests.held));
    return next_verdict(rig).answer;
}

TEST(a_request_for_a_server_needs_no_permit_but_can_be_forbidden)
{
    RIG("@id(\"no\") forbid (principal, action == Action::\"http:request\", resource)"
        " when { context.input.path == \"/no\" };");
    rig->lineages.root_caller = "root";
    CHECK_INT(post(rig, "docs", "docs.test", "/"), NET_ALLOWED);
    CHECK_INT(post(rig, "docs", "docs.test", "/no"), NET_REFUSED);
    CHECK_STRING(column(rig, "rules"), "[\"mcp-server:docs\"]|[\"no\"]");
    CHECK_CONTAINS(column(rig, "input"), "\"ancestors\":[\"mcp:docs\",\"root\"]");
    CHECK_STRING(column(rig, "json_extract(input, '$.caller')"), "mcp:docs|mcp:docs");
    CHECK_INT(post(rig, "docs", "other.test", "/"), NET_REFUSED);
    CHECK_INT(post(rig, "aws", "docs.test", "/"), NET_REFUSED);
    CHECK_INT(post(rig, "", "docs.test", "/"), NET_REFUSED);
}

/* Returns the verdict's message, or NULL if the request is malformed. */
static const char *open_with(struct rig *rig, const char *name, int socket_type)
{
    cleanup_channel struct channel channel = channel_over(-1);
    int ends[2];
    if (socket_type) {
        CHECK(socketpair(AF_UNIX, socket_type, 0, ends) == 0);
        vec_push(&channel.received, ends[0]);
        vec_push(&channel.received, ends[1]);
    }
    cleanup_buffer struct buffer payload = {0};
    buffer_put_int(&payload, 1);
    buffer_put_int(&payload, 0);
    buffer_put_string(&payload, name);
    struct net_verdict verdict;
    return servers_on_open(&rig->calls, &(struct nursery){0}, &channel,
                           &(struct reader){buffer_span(&payload)}, &verdict, &rig->arena)
               ? verdict.message
               : NULL;
}

TEST(opening_takes_a_configured_name_and_only_stream_sockets)
{
    RIG(PERMIT);
    CHECK_STRING(open_with(rig, "docs", 0), "");
    CHECK_CONTAINS(open_with(rig, "x\033", 0), "named \"x\\x1b\"; there are: aws, docs\n");
    CHECK_CONTAINS(open_with(rig, "aws", SOCK_STREAM), "starts no MCP servers");
    CHECK(!open_with(rig, "aws", SOCK_DGRAM));
    CHECK(!open_with(rig, "aws", 0));
}

TEST(calls_that_wait_for_a_silent_shim_take_bounded_memory)
{
    RIG(PERMIT BUDGET_OF_ONE);
    const size_t taken = MOST_HELD_BYTES - (200 << 10);
    rig->decider.held_bytes += taken;
    cleanup_buffer struct buffer payload = {0};
    mcp_call_put(&payload, &(struct mcp_call){7, 0, 0, "", "aws", TOOLS_CALL, "a", SPAN("{}")});
    for (int count = 0; rig->gateway.channel.outgoing.size == 0; count++)
        CHECK(count < 1000 &&
              requests_on_call(&rig->requests, &(struct reader){buffer_span(&payload)}));
    CHECK(!TAILQ_EMPTY(&rig->requests.undecided));
    CHECK_CONTAINS(next_verdict(rig).message, "fill the 512 MiB");
    requests_finish(&rig->requests);
}
