#include "net-gateway/mcp/recognise.h"

#include <sys/param.h>

#include "mcp-proxy/conversation.h"
#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/inspect.h"
#include "net-gateway/mcp/streamable.h"

enum {
    GLANCE_BYTES = 4096
};

/* Servers may take it in any case, and with more after it. */
static bool is_its_path(const struct mcp_server *server, const char *path)
{
    size_t size = strcspn(server->target, "?");
    while (size && server->target[size - 1] == '/')
        size--;
    if (strncasecmp(server->target, path, size) != 0)
        return false;
    return size ? strchr("/.;", path[size]) != NULL : string_equal(path, "/");
}

const struct mcp_server *server_at(const struct network_settings *network, struct endpoint at,
                                   const char *path)
{
    const struct mcp_server *found = NULL;
    VEC_EACH (server, &network->servers) {
        if (!*server->scheme || !endpoint_matches(server->at, at))
            continue;
        if (!found ||
            (is_its_path(server, path) &&
             (!is_its_path(found, path) || strlen(server->target) > strlen(found->target))))
            found = server;
    }
    return found;
}

static bool has_mcp_header(const struct request *request)
{
    VEC_EACH (header, &request->headers) {
        if (starts_in_any_case(header->name, "Mcp-"))
            return true;
    }
    return false;
}

/* What a lenient server could read as a call, though Weir's own parser does not. Inside a JSON
 * string, the quotes would be escaped. */
static bool looks_like_call(struct span body)
{
    return span_has(body, "\"tools/call\"") || span_has(body, "\"resources/read\"") ||
           span_has(body, "\"prompts/get\"");
}

static bool is_message(struct span body, bool expected)
{
    cleanup_arena struct arena arena = {0};
    struct message_facts facts = conversation_facts(NULL, body, &arena);
    if (facts.is_json_rpc)
        return expected || facts.is_mcp;
    return (expected || span_has(body, "\"jsonrpc\"")) && looks_like_call(body);
}

static bool is_coded_message(const struct request *request, struct span body, bool expected)
{
    cleanup_buffer struct buffer plain = {0};
    enum decoded decoded = coding_undo(&request->headers, body, MAX_SCANNED_BYTES, &plain);
    return is_message(decoded == DECODED_AS_IS ? body : buffer_span(&plain), expected);
}

/* A request without MCP's headers gets only a glance, so that other uploads still stream. One of no
 * stated length may be a stream whose client waits for an answer. */
static bool may_be_careless(const struct request *request, struct span body,
                            enum body_extent extent)
{
    struct span start = {body.data, MIN(body.size, GLANCE_BYTES)};
    if (span_has(start, "\"jsonrpc\""))
        return true;
    if (request->framing == FRAMING_CHUNKED ||
        !headers_mention(&request->headers, "Content-Type", "json"))
        return false;
    return span_has(start, "\"method\"") || (extent == BODY_GROWING && start.size < GLANCE_BYTES);
}

enum recognised mcp_recognise(const struct request *request, const char *path,
                              const struct mcp_server *server, struct span body,
                              enum body_extent extent)
{
    bool posts = string_equal(request->method, "POST");
    bool is_at_url = server && is_its_path(server, path);
    bool listens = !posts && headers_mention(&request->headers, "Accept", EVENT_STREAM) &&
                   (is_at_url || has_mcp_header(request));
    if (request->framing != FRAMING_CHUNKED && request->length == 0)
        return listens ? IS_MCP : NOT_MCP;
    if (is_at_url || listens)
        return extent == BODY_GROWING ? MAY_BE_MCP : IS_MCP;
    bool expected = (server && !request_is_grpc(request)) || has_mcp_header(request);
    /* Every client must accept both, and servers check that. */
    bool is_announced = posts && headers_mention(&request->headers, "Accept", EVENT_STREAM) &&
                        headers_mention(&request->headers, "Accept", "application/json");
    if (!expected && !is_announced && !(posts && may_be_careless(request, body, extent)))
        return NOT_MCP;
    if (extent == BODY_GROWING)
        return MAY_BE_MCP;
    if (extent == BODY_CUT)
        return is_announced || has_mcp_header(request) || looks_like_call(body) ? IS_MCP : NOT_MCP;
    return is_coded_message(request, body, expected) ? IS_MCP : NOT_MCP;
}
