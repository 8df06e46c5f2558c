#include "broker/config/proxy.h"

#include <ctype.h>

static bool is_graphic(const char *text)
{
    while (isgraph((unsigned char)*text))
        text++;
    return !*text;
}

const char *proxy_url(const char *text, struct arena *arena, struct error *err)
{
    static const char *const schemes[] = {"http://", "https://", "socks5://", "socks5h://", NULL};
    if (!*text)
        return "";
    const char *rest = strstr(text, "://") ? strstr(text, "://") + strlen("://") : text;
    const char *const *scheme = schemes;
    while (rest != text && *scheme && !starts_in_any_case(text, *scheme))
        scheme++;
    if (!*scheme) {
        error_set(err, "a proxy's scheme must be http, https, socks5 or socks5h");
        return NULL;
    }

    size_t size = strcspn(rest, "/?#");
    const char *at = memchr(rest, '@', size);
    const char *host = at ? at + 1 : rest;
    struct endpoint proxy;
    if (!is_graphic(text) || (rest[size] && !string_equal(rest + size, "/")) ||
        !endpoint_parse((struct span){host, rest + size - host}, &proxy, arena)) {
        error_set(err, "a proxy is written http://HOST:PORT, with no path, and any @, /, ?, # or "
                       "space in a password as %%40, %%2F, %%3F, %%23 or %%20");
        return NULL;
    }
    if (host_classify(proxy.host) == ADDRESS_METADATA) {
        error_set(err, "a proxy cannot be a cloud's metadata service");
        return NULL;
    }
    return arena_printf(arena, "%s%.*s%s", *scheme, (int)(host - rest), rest,
                        endpoint_text(proxy, 0, arena));
}

const char *proxy_exception(const char *text, struct arena *arena)
{
    if (string_equal(text, "*") || address_range_is_valid(text))
        return arena_string(arena, text);
    text += starts_with(text, "*.") ? 2 : *text == '.';
    struct endpoint host;
    return endpoint_parse(span_of(text), &host, arena) && !host.port ? host.host : NULL;
}

/* The first of them that is set and not empty, else NULL. */
static const char *first_set(const char *const *names)
{
    while (*names && !*(getenv(*names) ?: ""))
        names++;
    return *names;
}

static const char *proxy_from(const char *lower, const char *upper, const char **fault,
                              struct arena *arena)
{
    const char *name = first_set((const char *[]){lower, upper, "all_proxy", "ALL_PROXY", NULL});
    struct error err;
    const char *url = name ? proxy_url(getenv(name) ?: "", arena, &err) : "";
    if (url)
        return url;
    *fault = arena_printf(arena,
                          "requests that need the proxy in $%s will fail: %s. Correct the "
                          "variable, or set \"network.proxy\" in weir.json (\"\" for none)",
                          name, err.message);
    return arena_printf(arena, "unusable://%s", name);
}

/* As other programs do, this passes over what it cannot read. */
static void add_exceptions(struct string_list *list, const char *text, struct arena *arena)
{
    struct string_list words = split_words(arena, text, ", \t\n");
    struct string_list all = {arena_new(arena, const char *, list->count + words.count)};
    VEC_EACH (item, list)
        all.items[all.count++] = *item;
    VEC_EACH (word, &words) {
        const char *exception = proxy_exception(*word, arena);
        if (exception)
            all.items[all.count++] = exception;
    }
    *list = all;
}

const char *proxies_choose(struct network_settings *network, const char *configured,
                           struct arena *arena)
{
    const char *fault = "";
    network->http_proxy = configured ?: proxy_from("http_proxy", "HTTP_PROXY", &fault, arena);
    network->https_proxy = configured ?: proxy_from("https_proxy", "HTTPS_PROXY", &fault, arena);
    const char *exceptions = first_set((const char *[]){"no_proxy", "NO_PROXY", NULL});
    if (!configured && exceptions)
        add_exceptions(&network->no_proxy, getenv(exceptions) ?: "", arena);
    return fault;
}
