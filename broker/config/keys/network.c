#include "broker/config/keys/network.h"

#include "broker/config/proxy.h"
#include "common/text/text.h"

enum {
    MAX_PORT = 65535,
    MAX_PUBLISHED_PORTS = 256,
};

/* The advice for a URL. Only the host is repeated, since the rest may hold a credential. */
static bool reject_url(const struct parser *parser, const struct node *node, const char *url)
{
    const char *start = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    const char *end = start + strcspn(start, "/?#");
    const char *at = memrchr(start, '@', end - start);
    start = at ? at + 1 : start;
    struct json_file file = *parser->file;
    file.unquoted |= strchr(url, '@') != NULL;
    parser->settings->unquotable |= file.unquoted;
    struct endpoint host;
    if (!endpoint_parse_pattern((struct span){start, end - start}, &host, parser->arena))
        host = (struct endpoint){"api.example.com"};
    return fail_at(&file, node->place, parser->err,
                   "\"%s\" takes a host, with no scheme, user or path; write \"%s\"", node->name,
                   endpoint_text(host, 0, parser->arena));
}

static bool reject_host(const struct parser *parser, const struct node *node, const char *text)
{
    if (strpbrk(text, "/@"))
        return reject_url(parser, node, text);
    if (!text_is_ascii(text))
        return reject(parser, node,
                      "\"%s\" takes hosts in ASCII; write this one in punycode (xn--...), as "
                      "clients send it",
                      node->name);
    if (string_equal(text, "*") || starts_with(text, "*:"))
        return reject(parser, node,
                      "\"%s\" cannot cover every host; name each one, or all below a domain with "
                      "\"*.example.com\"",
                      node->name);
    return reject(parser, node,
                  "this is not a host for \"%s\"; write \"example.com\", \"*.example.com\", "
                  "\"192.0.2.1\" or \"[2001:db8::1]\", with any port from 1 to %d after a colon",
                  node->name, MAX_PORT);
}

static bool reject_metadata(const struct parser *parser, const struct node *node, const char *host)
{
    return reject(parser, node,
                  "%s is a cloud's metadata service, which Weir refuses whatever the configuration "
                  "says; remove it from \"%s\", and pass credentials in \"secrets\"",
                  host, node->name);
}

bool read_destination(const struct parser *parser, const struct node *node, const char *text,
                      struct endpoint *pattern)
{
    if (!endpoint_parse_pattern(span_of(text), pattern, parser->arena))
        return reject_host(parser, node, text);
    bool wild = *pattern->host == '*';
    enum address_class class = host_classify(pattern->host + (wild ? strlen("*.") : 0));
    if (class == ADDRESS_METADATA)
        return reject_metadata(parser, node, pattern->host);
    if (class != ADDRESS_LOOPBACK || endpoint_is_local_port(*pattern))
        return true;
    int port = pattern->port ?: 5432;
    return reject(parser, node,
                  "inside the sandbox, %s is the sandbox's own, so \"%s\" would never apply; write "
                  "\"localhost:%d\", with \"routes\": {\"localhost:%d\": \"localhost\"}",
                  pattern->host, node->name, port, port);
}

static bool add_destination(const struct parser *parser, const struct node *node)
{
    struct endpoints *patterns = parser->record;
    return check_type(parser, node, JSON_STRING) &&
           read_destination(parser, node, json_string_value(node->value),
                            &patterns->items[patterns->count++]);
}

bool read_destinations(const struct parser *parser, const struct node *node,
                       struct endpoints *patterns)
{
    *patterns = (struct endpoints){arena_new(parser->arena, struct endpoint, node_size(node))};
    struct parser inner = *parser;
    inner.record = patterns;
    return read_each(&inner, node, add_destination);
}

static bool check_tunnel_port(const struct parser *parser, const struct node *node)
{
    struct endpoint tunnel = parser->settings->network.tunnels.items[node->place->index];
    if (tunnel.port)
        return true;
    tunnel.port = 22;
    return reject(parser, node, "a tunnel needs a port, as in \"%s\"",
                  endpoint_text(tunnel, 0, parser->arena));
}

static bool read_tunnels(const struct parser *parser, const struct node *node)
{
    return read_destinations(parser, node, &parser->settings->network.tunnels) &&
           read_each(parser, node, check_tunnel_port);
}

static bool read_target(const struct parser *parser, const struct node *node, struct endpoint *to)
{
    const char *text = json_string_value(node->value);
    if (strpbrk(text, "/@"))
        return reject_url(parser, node, text);
    struct address address;
    bool parsed = endpoint_parse(span_of(text), to, parser->arena);
    if (parsed && string_equal(to->host, "localhost"))
        to->host = "127.0.0.1";
    if (parsed && host_classify(to->host) == ADDRESS_METADATA)
        return reject_metadata(parser, node, to->host);
    return (parsed && address_parse(to->host, &address)) ||
           reject(parser, node,
                  "a route must lead to an IP address or localhost, as in \"127.0.0.1:8443\" or "
                  "\"[::1]:8443\"; to reach a name that has a private address, list it in "
                  "\"private\"");
}

static bool add_route(const struct parser *parser, const struct node *node)
{
    struct network_settings *network = &parser->settings->network;
    struct net_route *route = &network->routes.items[network->routes.count++];
    return read_destination(parser, node, node->place->key, &route->from) &&
           check_type(parser, node, JSON_STRING) && read_target(parser, node, &route->to);
}

/* A whole name comes before a wildcard, a longer wildcard before a shorter, and then one port
 * before any. */
static int order_by_specificity(const void *a, const void *b)
{
    struct endpoint left = ((const struct net_route *)a)->from;
    struct endpoint right = ((const struct net_route *)b)->from;
    return (*left.host == '*') - (*right.host == '*')
               ?: (int)strlen(right.host) - (int)strlen(left.host)
               ?: strcmp(left.host, right.host)
               ?: right.port - left.port;
}

static bool read_routes(const struct parser *parser, const struct node *node)
{
    struct net_route *routes = arena_new(parser->arena, struct net_route, node_size(node) + 1);
    parser->settings->network.routes.items = routes;
    if (!read_each(parser, node, add_route))
        return false;
    qsort(routes, node_size(node), sizeof *routes, order_by_specificity);
    for (size_t i = 1; i < node_size(node); i++) {
        if (order_by_specificity(&routes[i - 1], &routes[i]) == 0)
            return reject(parser, node, "two of these routes are from %s; remove one",
                          endpoint_text(routes[i].from, 0, parser->arena));
    }
    return true;
}

static bool add_private_range(const struct parser *parser, const struct node *node,
                              const char *range)
{
    struct string_list *ranges = &parser->settings->network.private_ranges;
    const char *base = arena_span(parser->arena, (struct span){range, strcspn(range, "/")});
    struct address address;
    /* A range that merely includes such an address still does not grant it. */
    if (address_parse(base, &address) && address_classify(address) == ADDRESS_METADATA)
        return reject_metadata(parser, node, base);
    ranges->items[ranges->count++] = arena_string(parser->arena, range);
    return true;
}

static bool add_private(const struct parser *parser, const struct node *node)
{
    if (!check_type(parser, node, JSON_STRING))
        return false;
    const char *text = json_string_value(node->value);
    if (address_range_is_valid(text))
        return add_private_range(parser, node, text);
    struct address address;
    const char *slash = strchr(text, '/');
    if (slash &&
        address_parse(arena_span(parser->arena, (struct span){text, slash - text}), &address))
        return reject(parser, node,
                      "this is not a range; after the slash write a number of bits, at most 32 for "
                      "IPv4 and 128 for IPv6, as in \"10.0.0.0/8\"");
    struct endpoints *hosts = &parser->settings->network.private_hosts;
    return read_destination(parser, node, text, &hosts->items[hosts->count++]);
}

static bool read_private(const struct parser *parser, const struct node *node)
{
    struct network_settings *network = &parser->settings->network;
    network->private_hosts.items = arena_new(parser->arena, struct endpoint, node_size(node));
    network->private_ranges.items = arena_new(parser->arena, const char *, node_size(node));
    return read_each(parser, node, add_private);
}

/* 0 unless `digits` is a port. */
static int port_of(struct span digits)
{
    int64_t port;
    return span_to_number(digits, 10, &port) && port <= MAX_PORT ? (int)port : 0;
}

static struct published_port published_port_of(const json_t *value, struct arena *arena)
{
    struct span rest = span_of(json_string_value(value) ?: ""), outside;
    if (json_is_integer(value))
        rest = span_of(arena_printf(arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    bool differs = span_cut(&rest, ':', &outside);
    return (struct published_port){port_of(outside), port_of(differs ? rest : outside)};
}

static bool add_published(const struct parser *parser, const struct node *node)
{
    struct port_list *ports = &parser->settings->publish;
    struct published_port port = published_port_of(node->value, parser->arena);
    if (!port.outside || !port.inside)
        return reject(parser, node,
                      "\"%s\" takes a port from 1 to %d, or \"8080:3000\" to show the sandbox's "
                      "3000 as the host's 8080. The address is always the host's loopback",
                      node->name, MAX_PORT);
    VEC_EACH (earlier, ports) {
        if (earlier->outside == port.outside)
            return reject(parser, node, "the host's port %d is published twice; remove one",
                          port.outside);
    }
    ports->items[ports->count++] = port;
    return true;
}

static bool read_publish(const struct parser *parser, const struct node *node)
{
    if (node_size(node) > MAX_PUBLISHED_PORTS)
        return reject(parser, node, "\"%s\" lists more than the limit of %d ports", node->name,
                      MAX_PUBLISHED_PORTS);
    parser->settings->publish.items =
        arena_new(parser->arena, struct published_port, node_size(node));
    return read_each(parser, node, add_published);
}

static bool add_mask_kind(const struct parser *parser, const struct node *node)
{
    if (!check_type(parser, node, JSON_STRING))
        return false;
    struct mask *mask = parser->record;
    struct suggestion nearest = {.word = span_of(json_string_value(node->value))};
    cleanup_buffer struct buffer known = {0};
    for (unsigned bit = 0; 1U << bit < DETECTED_UNSCANNED; bit++) {
        if (span_is(nearest.word, detection_names[bit])) {
            mask->kinds |= 1U << bit;
            return true;
        }
        suggestion_offer(&nearest, span_of(detection_names[bit]));
        buffer_printf(&known, "%s%s", bit ? ", " : "", detection_names[bit]);
    }
    if (nearest.best.size)
        return reject(parser, node, "Weir cannot mask \"%.100s\"; did you mean \"%.*s\"?",
                      nearest.word.data, SPAN_ARG(nearest.best));
    return reject(parser, node, "Weir cannot mask \"%.100s\"; the kinds are %s", nearest.word.data,
                  known.data);
}

static bool add_mask(const struct parser *parser, const struct node *node)
{
    struct network_settings *network = &parser->settings->network;
    struct mask *mask = &network->masks.items[network->masks.count];
    struct parser inner = *parser;
    inner.record = mask;
    if (!read_destination(parser, node, node->place->key, &mask->hosts) ||
        !check_type(parser, node, JSON_ARRAY) || !read_each(&inner, node, add_mask_kind))
        return false;
    network->masks.count += mask->kinds != 0;
    return true;
}

static bool read_masks(const struct parser *parser, const struct node *node)
{
    parser->settings->network.masks.items = arena_new(parser->arena, struct mask, node_size(node));
    return read_each(parser, node, add_mask);
}

static const char *as_proxy(const struct parser *parser, const struct node *node)
{
    const char *url = proxy_url(json_string_value(node->value), parser->arena, parser->err);
    if (!url) {
        error_prepend(parser->err, "\"%s\"", node->name);
        json_blame(parser->file, node->place, parser->err);
    }
    return url;
}

static const char *as_proxy_exception(const struct parser *parser, const struct node *node)
{
    const char *exception = proxy_exception(json_string_value(node->value), parser->arena);
    if (!exception)
        (void)reject(parser, node,
                     "each value in \"%s\" is one name, which covers those below it, or an "
                     "address, a range or \"*\", with no scheme or port",
                     node->name);
    return exception;
}

/* `key` of the top's `section` has the pattern. */
static bool check_routed(const struct parser *parser, struct endpoint pattern, const char *section,
                         const char *key)
{
    if (!endpoint_is_local_port(pattern))
        return true;
    VEC_EACH (route, &parser->settings->network.routes) {
        if (endpoint_matches(route->from, pattern))
            return true;
    }
    const struct json_place outer = {NULL, section}, place = {&outer, key};
    /* A secret's line may hold a credential. */
    const struct json_file file = {parser->file->name, parser->file->text, .unquoted = true};
    return fail_at(&file, &place, parser->err,
                   "inside the sandbox, localhost:%d is the sandbox's own, so \"%s\" would never "
                   "apply; add \"routes\": {\"localhost:%d\": \"localhost\"} to \"network\"",
                   pattern.port, key, pattern.port);
}

bool check_local_ports(const struct parser *parser)
{
    const struct network_settings *network = &parser->settings->network;
    bool routed = true;
    VEC_EACH (tunnel, &network->tunnels)
        routed = routed && check_routed(parser, *tunnel, "network", "tunnels");
    VEC_EACH (host, &network->private_hosts)
        routed = routed && check_routed(parser, *host, "network", "private");
    VEC_EACH (mask, &network->masks)
        routed = routed && check_routed(parser, mask->hosts, "network", "mask");
    VEC_EACH (secret, &network->secrets) {
        VEC_EACH (host, &secret->hosts)
            routed = routed && check_routed(parser, *host, "secrets", secret->name);
    }
    return routed;
}

const struct key network_keys[] = {
    {"routes", JSON_OBJECT, "{\"db.host:5432\": \"localhost:5432\"}", read_routes},
    {"tunnels", JSON_ARRAY, "[\"github.com:22\"]", read_tunnels},
    {"publish", JSON_ARRAY, "[3000, \"8080:3000\"]", read_publish},
    {"ca", JSON_ARRAY, "[\"company-ca.pem\"]", read_list, as_path, INTO(ca)},
    {"private", JSON_ARRAY, "[\"*.corp.example\", \"10.0.0.0/8\"]", read_private},
    {"proxy", JSON_STRING, "\"http://proxy.corp.example:3128\"", read_string, as_proxy,
     INTO(proxy)},
    {"no_proxy", JSON_ARRAY, "[\"corp.example\"]", read_list, as_proxy_exception,
     INTO(network.no_proxy)},
    {"mask", JSON_OBJECT, "{\"api.example.com\": [\"email\"]}", read_masks},
    {0},
};
