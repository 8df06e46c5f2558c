#include "net-gateway/inspect/inspect.h"

#include "net-gateway/http/coding.h"
#include "net-gateway/inspect/detect.h"

bool request_is_grpc(const struct request *request)
{
    const char *type = headers_get(&request->headers, "Content-Type");
    return request->version == 20 && type && starts_with(type, "application/grpc") &&
           !starts_with(type, "application/grpc-web");
}

bool inspect_head(struct inspection *inspection, struct request *request,
                  const struct gateway_setup *setup, struct arena *arena, struct error *err)
{
    struct net_request *asked = &inspection->asked;
    if (!inspect_target(inspection, request, setup, arena, err))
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

/* A compressed body that has to be masked goes on uncompressed. */
static unsigned scan(const struct inspection *inspection, struct request *request,
                     struct buffer *body, bool is_whole, const struct network_settings *network)
{
    cleanup_buffer struct buffer plain = {0};
    struct headers *headers = &request->headers;
    enum decoded decoded = coding_undo(headers, buffer_span(body), MAX_SCANNED_BYTES, &plain);
    if (decoded == DECODED_AS_IS)
        return inspect_plain_body(inspection, headers, body, is_whole, network);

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

static bool may_be_shown(const struct net_request *asked, const struct gateway_setup *setup)
{
    return setup->rules_ask && asked->body_bytes > 0 && asked->body_bytes <= MAX_SHOWN_BODY_BYTES;
}

bool inspect_body(struct inspection *inspection, struct request *request, struct buffer *body,
                  enum body_extent extent, const struct gateway_setup *setup, bool *ready,
                  struct arena *arena, struct error *err)
{
    struct net_request *asked = &inspection->asked;
    bool is_whole = extent == BODY_WHOLE;
    bool scanned = inspect_scans(inspection, setup);
    bool held = scanned || inspection->needs.whole_body || may_be_shown(asked, setup) ||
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
    if (is_whole && may_be_shown(asked, setup))
        asked->body = (struct span){arena_span(arena, buffer_span(body)), body->size};
    asked->skipped_scan = !scanned && (body->size || !is_whole);
    asked->skipped_length = !held && asked->body_bytes == UNKNOWN_LENGTH;
    if (inspection->mcp == IS_MCP && !is_whole)
        return fail_to_hold("judge it as MCP", err);
    if (!inspect_check_masking(inspection, err))
        return false;
    return is_whole || !inspection->needs.whole_body || fail_to_hold("sign it", err);
}
