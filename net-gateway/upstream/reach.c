#include "net-gateway/upstream/reach.h"

#include "common/text/base64.h"
#include "net-gateway/http/target.h"

struct endpoint reach_route(const struct network_settings *network, struct endpoint to)
{
    VEC_EACH (route, &network->routes) {
        if (endpoint_matches(route->from, to))
            return (struct endpoint){route->to.host, route->to.port ? route->to.port : to.port};
    }
    return (struct endpoint){0};
}

static bool is_exempt(const char *entry, struct endpoint to)
{
    struct address address;
    if (string_equal(entry, "*") ||
        (address_parse(to.host, &address) && address_in_range(address, entry)))
        return true;
    cleanup_arena struct arena arena = {0};
    struct endpoint named;
    if (!endpoint_parse(span_of(entry + strspn(entry, "*.")), &named, &arena))
        return false;
    struct endpoint below = {arena_printf(&arena, "*.%s", named.host), named.port};
    return endpoint_matches(named, to) || endpoint_matches(below, to);
}

const char *reach_proxy(const struct network_settings *network, const char *scheme,
                        struct endpoint to)
{
    const char *proxy = string_equal(scheme, "http") ? network->http_proxy : network->https_proxy;
    if (!*proxy || reach_route(network, to).host)
        return "";
    VEC_EACH (entry, &network->no_proxy) {
        if (is_exempt(*entry, to))
            return "";
    }
    return proxy;
}

const char *reach_proxy_login(const char *proxy, struct arena *arena)
{
    struct span rest = span_of(proxy), written;
    if (!(span_skip(&rest, "http://") || span_skip(&rest, "https://")) ||
        !span_cut(&rest, '@', &written))
        return NULL;
    cleanup_buffer struct buffer login = {0};
    cleanup_buffer struct buffer encoded = {0};
    percent_decode(&login, written);
    if (!memchr(written.data, ':', written.size))
        buffer_add_char(&login, ':');
    base64_add(&encoded, buffer_span(&login));
    return arena_span(arena, buffer_span(&encoded));
}

static bool check_class(const struct network_settings *network, struct endpoint to,
                        enum address_class class, const struct address *address, struct error *err)
{
    if (class == ADDRESS_METADATA)
        return fail_http(err, 403,
                         "%s is a cloud's metadata service, which no rule or setting can open",
                         to.host);
    if (class == ADDRESS_PUBLIC || reach_route(network, to).host ||
        endpoints_match(network->private_hosts, to))
        return true;
    VEC_EACH (range, &network->private_ranges) {
        if (address && address_in_range(*address, *range))
            return true;
    }
    return fail_http(err, 403,
                     "%s leads to a %s address. If that is meant, the operator can add \"%s\" to "
                     "network.private in weir.json",
                     to.host, class == ADDRESS_LOOPBACK ? "loopback" : "private", to.host);
}

bool reach_check_host(const struct network_settings *network, struct endpoint to, struct error *err)
{
    struct address address;
    return check_class(network, to, host_classify(to.host),
                       address_parse(to.host, &address) ? &address : NULL, err);
}

bool reach_check_address(const struct network_settings *network, struct endpoint to,
                         struct address address, struct error *err)
{
    return check_class(network, to, address_classify(address), &address, err);
}
