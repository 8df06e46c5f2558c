#include "net-gateway/inspect/inspect.h"

#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/detect.h"

bool request_is_grpc(const struct request *request)
{
    const char *type = headers_get(&request->headers, "Content-Type");
    return request->version == 20 && type && starts_with(type, "application/grpc") &&
           !starts_with(type, "application/grpc-web");
}

static bool resolve(struct inspection *inspection, struct request *request, struct arena *arena,
                    struct error *err)
{
    struct net_request *asked = &inspection->asked;
    bool resolved =
        target_resolve(request, asked->scheme, asked->to, &inspection->target, arena, err);
    asked->path = inspection->target.path;
    asked->query = inspection->target.query;
    return resolved;
}

void inspect_faulty(struct inspection *inspection, struct request *request, struct arena *arena)
{
    struct error ignored;
    inspection->asked.body_bytes = UNKNOWN_LENGTH;
    resolve(inspection, request, arena, &ignored);
}

/* These show the status at most, and pip not even that. Git shows the body of a GET's. */
static bool hides_refusals(const struct request *request, bool read_only)
{
    static const char *const clients[] = {"pip/", "uv/", "Wget/", "Apache-Maven/", "Gradle/"};
    const char *agent = headers_get(&request->headers, "User-Agent");
    for (size_t i = 0; agent && i < COUNT_OF(clients); i++) {
        if (starts_with(agent, clients[i]))
            return true;
    }
    return agent && starts_with(agent, "git/") && !read_only;
}

/* To S3, "a/../b" is a key of its own, and sending "b" would overwrite another object. */
static bool check_signed_path(const struct request *request, const char *as_it_came,
                              struct error *err)
{
    const char *authorization = headers_get(&request->headers, "Authorization");
    return !authorization || !starts_with(authorization, "AWS4-") || *as_it_came != '/' ||
           string_equal(request->target, as_it_came) ||
           fail_http(err, 400,
                     "its path has a . or .. segment, which S3 takes literally and rules do not; "
                     "use a key without one");
}

bool inspect_head(struct inspection *inspection, struct request *request,
                  const struct gateway_setup *setup, struct arena *arena, struct error *err)
{
    struct net_request *asked = &inspection->asked;
    VEC_EACH (mask, &setup->network.masks) {
        if (endpoint_matches(mask->hosts, asked->to))
            inspection->masked |= mask->kinds;
    }
    asked->read_only =
        string_equal(request->method, "GET") || string_equal(request->method, "HEAD");
    asked->mute = hides_refusals(request, asked->read_only);
    asked->body_bytes = request->framing == FRAMING_CHUNKED ? UNKNOWN_LENGTH : request->length;
    const char *as_it_came = request->target;
    if (!resolve(inspection, request, arena, err) || !check_signed_path(request, as_it_came, err))
        return false;

    const char *unmasked = request->target;
    asked->detected = detect_in_head(request, &setup->network, inspection->masked, arena);
    if (request->target != unmasked && !resolve(inspection, request, arena, err))
        return false;
    if (string_equal(asked->scheme, "https") &&
        !swap_find(request, asked->to, &setup->network, &inspection->needs, arena, err))
        return false;
    const struct mcp_server *own = server_named(&setup->network, asked->server);
    asked->secrets = inspection->needs.secrets &= own ? own->secrets : setup->network.own_secrets;
    inspection->mcp = own ? NOT_MCP : MAY_BE_MCP;
    inspection->server = server_at(&setup->network, asked->to, asked->path);
    return true;
}

/* Looks again only when the body has doubled, so that a trickle costs no more than one piece. */
static bool find_effect(struct inspection *inspection, const struct request *request,
                        struct span body, enum body_extent extent, struct arena *arena)
{
    if (inspection->effect_found)
        return true;
    if (extent == BODY_GROWING && body.size < 2 * inspection->effect_tried)
        return false;
    inspection->effect_tried = body.size;
    struct net_request *asked = &inspection->asked;
    struct effect effect;
    if (!effect_find(request, asked->to.host, &inspection->target, body, extent, &effect, arena))
        return false;
    asked->effect = effect.name;
    asked->refs = effect.refs;
    asked->refs_unknown = effect.refs_unknown;
    return inspection->effect_found = true;
}

/* How much has come beyond the cap is a matter of timing, which no verdict should be. */
static unsigned scan_up_to_cap(struct buffer *body, const struct headers *headers,
                               const struct network_settings *network, unsigned masked)
{
    if (body->size <= MAX_SCANNED_BYTES)
        return detect_in_body(body, headers, network, masked);
    struct buffer start = *body;
    char next = body->data[MAX_SCANNED_BYTES];
    buffer_resize(&start, MAX_SCANNED_BYTES);
    unsigned found = detect_in_body(&start, headers, network, masked);
    body->data[MAX_SCANNED_BYTES] = next;
    return found;
}

/* A compressed body that has to be masked goes on uncompressed. */
static unsigned scan(const struct inspection *inspection, struct request *request,
                     struct buffer *body, bool is_whole, const struct network_settings *network)
{
    cleanup_buffer struct buffer plain = {0};
    struct headers *headers = &request->headers;
    enum decoded decoded = coding_undo(headers, buffer_span(body), MAX_SCANNED_BYTES, &plain);
    if (decoded == DECODED_AS_IS)
        return scan_up_to_cap(body, headers, network, inspection->masked) |
               (is_whole && !headers_get(headers, "grpc-encoding") ? 0 : DETECTED_UNSCANNED);

    unsigned found = detect_in_body(&plain, headers, network, 0);
    if (!is_whole || decoded != DECODED_WHOLE)
        return found | DETECTED_UNSCANNED;
    if (!(found & inspection->masked))
        return found;
    headers_remove(headers, "Content-Encoding");
    request->length = request->framing == FRAMING_LENGTH ? plain.size : 0;
    buffer_resize(body, 0);
    buffer_add(body, plain.data, plain.size);
    return detect_in_body(body, headers, network, inspection->masked);
}

static bool fail_to_hold(const char *purpose, struct error *err)
{
    return fail_http(err, 413,
                     "Weir must read all of its body to %s, and cannot: send at most %d MiB in "
                     "one go, in a usual Content-Encoding",
                     purpose, MAX_SCANNED_BYTES >> 20);
}

bool inspect_body(struct inspection *inspection, struct request *request, struct buffer *body,
                  enum body_extent extent, const struct gateway_setup *setup, bool *ready,
                  struct arena *arena, struct error *err)
{
    struct net_request *asked = &inspection->asked;
    bool is_whole = extent == BODY_WHOLE;
    bool scanned = setup->rules_read_detected || inspection->masked;
    bool held = scanned || inspection->needs.whole_body ||
                (setup->rules_read_body_bytes && asked->body_bytes == UNKNOWN_LENGTH);
    if (inspection->mcp == MAY_BE_MCP)
        inspection->mcp =
            mcp_recognise(request, asked->path, inspection->server, buffer_span(body), extent);
    *ready = find_effect(inspection, request, buffer_span(body), extent, arena) &&
             !(held && extent == BODY_GROWING) && inspection->mcp != MAY_BE_MCP;
    if (!*ready)
        return true;

    if (body->size || !is_whole)
        asked->detected |= scanned ? scan(inspection, request, body, is_whole, &setup->network)
                                   : DETECTED_UNSCANNED;
    if (is_whole)
        asked->body_bytes = body->size;
    if (inspection->mcp == IS_MCP && !is_whole)
        return fail_to_hold("judge it as MCP", err);
    if (inspection->masked && asked->detected & DETECTED_UNSCANNED)
        return fail_to_hold("mask it", err);
    return is_whole || !inspection->needs.whole_body || fail_to_hold("sign it", err);
}
