#include "net-gateway/mcp/recognise.h"
#include "tests/unit/check.h"

#define CALL "\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"a\"}"
#define OTHER_RPC "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"eth_call\"}"

static struct arena arena;
static const struct header json = {"Content-Type", "application/json"};
static const struct header both = {"Accept", "application/json, text/event-stream"};
static const struct header session = {"mcp-session-id", "1"};
static const struct mcp_server docs = {"docs", .scheme = "https", .target = "/mcp"};

static enum recognised post(struct header header, const char *path, const struct mcp_server *server,
                            const char *body, enum body_extent extent)
{
    struct request request = {"POST", .headers = {&header, 1}, .framing = FRAMING_LENGTH,
                              .length = 1};
    return mcp_recognise(&request, path, server, span_of(body), extent);
}

static enum recognised post_elsewhere(struct header header, const char *body)
{
    return post(header, "/", NULL, body, BODY_WHOLE);
}

TEST(a_call_is_recognised_at_any_host)
{
    CHECK_INT(post_elsewhere(json, "{" CALL "}"), IS_MCP);
    CHECK_INT(post_elsewhere(json, "[{" CALL "}]"), IS_MCP);
    CHECK_INT(post_elsewhere((struct header){"Content-Type", "text/plain"}, "{" CALL "}"), IS_MCP);
}

TEST(padding_and_faults_do_not_hide_a_call)
{
    const char *padded = arena_printf(&arena, "{\"a\":\"%*s\"," CALL "}", 100000, "");
    CHECK_INT(post_elsewhere(both, padded), IS_MCP);
    CHECK_INT(post_elsewhere(session, padded), IS_MCP);
    CHECK_INT(post_elsewhere(json, "{" CALL ",}"), IS_MCP);
    CHECK_INT(post_elsewhere(both, "{\"\\u006asonrpc\":\"2.0\",\"id\":1,"
                                   "\"\\u006dethod\":\"tools\\/call\"}"),
              IS_MCP);
    CHECK_INT(post(both, "/", NULL, "   ", BODY_CUT), IS_MCP);
}

TEST(other_json_is_left_alone)
{
    CHECK_INT(post_elsewhere(json, OTHER_RPC), NOT_MCP);
    CHECK_INT(post_elsewhere(both, "{\"prompt\":\"what is \\\"tools/call\\\"?\"}"), NOT_MCP);
    CHECK_INT(post(json, "/", NULL, arena_printf(&arena, "[%*s", 5000, ""), BODY_GROWING), NOT_MCP);
    CHECK_INT(post(json, "/token", &docs, "{\"code\":1}", BODY_WHOLE), NOT_MCP);
}

TEST(anything_at_a_configured_url_is_mcp)
{
    EACH_STRING (path, "/mcp", "/mcp/", "/MCP", "/mcp;a", "/mcp.json") {
        CHECK_INT(post(json, path, &docs, "?", BODY_GROWING), MAY_BE_MCP);
        CHECK_INT(post(json, path, &docs, "?", BODY_WHOLE), IS_MCP);
    }
    CHECK_INT(post(json, "/elsewhere", &docs, OTHER_RPC, BODY_WHOLE), IS_MCP);
}

TEST(the_server_with_the_longest_path_is_meant)
{
    struct endpoint at = {"a.test", 443};
    struct mcp_server servers[] = {
        {"local", .scheme = ""},
        {"outer", .scheme = "https", .at = at, .target = "/mcp"},
        {"inner", .scheme = "https", .at = at, .target = "/mcp/admin?a=1"},
    };
    struct network_settings network = {.servers = {servers, COUNT_OF(servers)}};
    CHECK_STRING(server_at(&network, at, "/mcp/admin")->name, "inner");
    CHECK_STRING(server_at(&network, at, "/mcp")->name, "outer");
    CHECK_STRING(server_at(&network, at, "/other")->name, "outer");
    CHECK(!server_at(&network, (struct endpoint){"b.test", 443}, "/mcp"));
}
