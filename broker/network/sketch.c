#include "broker/network/sketch.h"

#include <strings.h>

#include "net-gateway/http/syntax.h"
#include "net-gateway/inspect/inspect.h"
#include "net-gateway/inspect/signs.h"
#include "net-gateway/upstream/reach.h"

/* As a client would: the fragment is not sent, and nor is the login as part of the URL. */
bool sketch_set_url(struct request_sketch *sketch, const char *url, struct arena *arena,
                    struct error *err)
{
    const char *scheme = starts_in_any_case(url, "http:") ? "http" : "https";
    const char *start = arena_printf(arena, "%s://", scheme);
    if (!starts_in_any_case(url, start))
        return fail(err, "a URL starts with https:// or http://");
    sketch->scheme = scheme;
    struct span authority = {url + strlen(start), strcspn(url + strlen(start), "/?#")}, login;
    const char *rest = authority.data + authority.size;
    while (memchr(authority.data, '@', authority.size))
        span_cut(&authority, '@', &login);
    if (!endpoint_parse(authority, &sketch->to, arena))
        return fail(err, "the URL names no valid host; write it in ASCII");
    sketch->to.port = sketch->to.port ?: usual_port_of(scheme);
    sketch->target =
        arena_printf(arena, "%s%.*s", *rest == '/' ? "" : "/", (int)strcspn(rest, "#"), rest);
    return true;
}

/* What follows the text of a body, up to its size, is taken to hold nothing. */
static void inspect_contents(struct inspection *inspection, const struct request *request,
                             const struct request_sketch *sketch, const struct gateway_setup *setup)
{
    struct net_request *asked = &inspection->asked;
    enum sign sign = signs_read(request, asked->to.host, &inspection->target);
    asked->effect = signs_effect(sign, sketch->body);
    asked->refs = sketch->refs;
    asked->refs_unknown = sign == SIGN_OF_PUSH && sketch->refs.count == 0;
    if (sketch->size == 0)
        return;
    cleanup_buffer struct buffer body = {0};
    buffer_add(&body, sketch->body.data, sketch->body.size);
    bool is_whole = sketch->size != UNKNOWN_LENGTH && sketch->size <= MAX_SCANNED_BYTES;
    asked->detected |=
        inspect_scans(inspection, setup)
            ? inspect_plain_body(inspection, &request->headers, &body, is_whole, &setup->network)
            : DETECTED_UNSCANNED;
}

static bool inspect(struct inspection *inspection, struct request *request,
                    const struct request_sketch *sketch, const struct gateway_setup *setup,
                    struct arena *arena, struct error *err)
{
    inspection->asked.scheme = sketch->scheme;
    inspection->asked.method = sketch->method;
    VEC_EACH (line, &sketch->headers) {
        struct header header;
        if (!http1_parse_header(span_of(*line), &header, arena, err))
            return false;
        vec_push(&request->headers, header);
    }
    if (!inspect_target(inspection, request, setup, arena, err) ||
        !reach_check_host(&setup->network, sketch->to, err))
        return false;
    inspect_contents(inspection, request, sketch, setup);
    return inspect_check_masking(inspection, err);
}

static bool check_traffic(struct inspection *inspection, const struct request_sketch *sketch,
                          const struct gateway_setup *setup, struct arena *arena, struct error *err)
{
    if (endpoints_match(setup->network.tunnels, sketch->to))
        return reach_check_host(&setup->network, sketch->to, err);
    if (!*sketch->scheme)
        return fail(err, "it is not HTTP, and \"%s\" is not among network.tunnels in weir.json",
                    endpoint_text(sketch->to, 0, arena));
    struct request request = {.method = sketch->method,
                              .target = sketch->target,
                              .framing =
                                  sketch->size == UNKNOWN_LENGTH ? FRAMING_CHUNKED : FRAMING_LENGTH,
                              .length = sketch->size,
                              .version = 11};
    bool sound = inspect(inspection, &request, sketch, setup, arena, err);
    free(request.headers.items);
    return sound;
}

struct net_request sketch_inspect(const struct request_sketch *sketch, int64_t parent,
                                  const struct gateway_setup *setup, struct arena *arena)
{
    struct inspection *inspection = arena_new(arena, struct inspection, 1);
    inspection->asked = net_request_for(sketch->to, parent);
    struct error err;
    if (!check_traffic(inspection, sketch, setup, arena, &err))
        inspection->asked.fault = arena_string(arena, err.message);
    return inspection->asked;
}
