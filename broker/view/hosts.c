#include "broker/view/hosts.h"

#define BLANKS " \t\r\v\f"

/* Debian also names fe00:: and some multicast groups. Nobody dials those, and keeping them spares
 * most machines the cover. */
static bool is_kept_address(const char *text)
{
    struct address address;
    return address_parse(text, &address) &&
           (address_classify(address) == ADDRESS_LOOPBACK ||
            address_in_range(address, "ff00::/8") || address_in_range(address, "fe00::"));
}

static bool matches_any_port(struct endpoint pattern, const char *host)
{
    return endpoint_matches(pattern, (struct endpoint){host, pattern.port});
}

static bool leads_outside(const char *name, const struct network_settings *network)
{
    if (!network->routes.count && !network->tunnels.count)
        return false;
    cleanup_arena struct arena arena = {0};
    const char *host = host_normalise(span_of(name), &arena);
    if (!host || host_classify(host) == ADDRESS_LOOPBACK)
        return false;
    VEC_EACH (route, &network->routes) {
        if (matches_any_port(route->from, host))
            return true;
    }
    VEC_EACH (tunnel, &network->tunnels) {
        if (matches_any_port(*tunnel, host))
            return true;
    }
    return false;
}

static bool filter_line(char *line, const struct network_settings *network, struct buffer *kept)
{
    *strchrnul(line, '#') = '\0';
    char *rest;
    const char *address = strtok_r(line, BLANKS, &rest);
    if (!address)
        return false;
    bool is_kept = is_kept_address(address), changed = false;
    size_t start = kept->size;
    for (const char *name; (name = strtok_r(NULL, BLANKS, &rest));) {
        if (!is_kept || leads_outside(name, network))
            changed = true;
        else
            buffer_printf(kept, "%s %s", kept->size == start ? address : "", name);
    }
    if (kept->size > start)
        buffer_add_char(kept, '\n');
    return changed;
}

bool hosts_filter(const char *original, const struct network_settings *network, struct buffer *kept)
{
    cleanup_free char *copy = copy_string(original);
    bool changed = false;
    for (char *rest = copy; rest;)
        changed |= filter_line(strsep(&rest, "\n"), network, kept);
    return changed;
}
