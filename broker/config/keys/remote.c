#include "broker/config/keys/remote.h"

#include <ctype.h>

#include "broker/command/credentials.h"
#include "broker/config/keys/secrets.h"
#include "common/text/text.h"

enum {
    MAX_TEXT = 8192, /* of a URL or a header's value */
    MAX_HEADERS = 64,
};

#define USE_A_SECRET                                                                   \
    "which does not belong in this file, since the sandbox can read it. Define it in " \
    "\"secrets\", "                                                                    \
    "and write ${NAME} in its place"

struct remote {
    const struct parser *parser;
    const char *name; /* "mcp.docs" */
    struct mcp_server *server;
};

bool reject_unquoted(const struct parser *parser, const struct json_place *place,
                     const char *format, ...)
{
    cleanup_buffer struct buffer message = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&message, format, args);
    va_end(args);
    parser->settings->unquotable = true;
    struct json_file file = *parser->file;
    file.unquoted = true;
    return fail_at(&file, place, parser->err, "%s", message.data);
}

static bool is_credential(const char *name, const char *value)
{
    return holds_credential(value) ||
           (names_credential(span_of(name)) && may_be_credential(span_of(value)));
}

struct secret_rule *find_secret(const struct parser *parser, const struct json_place *place,
                                struct span name)
{
    struct suggestion nearest = {.word = name};
    VEC_EACH (rule, &parser->settings->network.secrets) {
        if (span_is(name, rule->name))
            return rule;
        suggestion_offer(&nearest, span_of(rule->name));
    }
    const char *text = arena_span(parser->arena, name);
    if (nearest.best.size)
        reject_unquoted(parser, place, "there is no secret named %s; did you mean %.*s?", text,
                        SPAN_ARG(nearest.best));
    else if (!is_variable_name(text) || looks_random(name) || holds_credential(text))
        reject_unquoted(parser, place,
                        "this must be just the name of one of the \"secrets\" at the top of the "
                        "file, with no value or default");
    else
        reject_unquoted(
            parser, place,
            "there is no secret named %.100s; add \"%.100s\": {\"from\": "
            "\"env:%.100s\", \"hosts\": [...]} to the \"secrets\" at the top of the file",
            text, text, text);
    return NULL;
}

/* `carrier` is the header or the parameter that holds the secret. */
static bool note_carrier(const struct remote *remote, const struct json_place *place,
                         struct secret_rule *rule, const char *carrier, bool is_header)
{
    const struct parser *parser = remote->parser;
    const char **known = is_header ? &rule->header : &rule->query;
    remote->server->secrets |= 1ULL << (rule - parser->settings->network.secrets.items);
    if (rule->aws)
        return fail_at(parser->file, place, parser->err,
                       "the secret %s signs requests for AWS and is never sent; name a token here",
                       rule->name);
    if (is_header && string_equal(carrier, "authorization"))
        return true;
    if (**known && !string_equal(*known, carrier))
        return fail_at(parser->file, place, parser->err,
                       "the secret %s goes in the %s %s already, and can have only one; define a "
                       "second secret with the same \"from\"",
                       rule->name, is_header ? "header" : "parameter", *known);
    *known = carrier;
    return true;
}

/* Appends `text` with a placeholder for each ${NAME}. */
static bool add_filled(const struct remote *remote, const struct json_place *place,
                       const char *text, const char *carrier, bool is_header, struct buffer *out)
{
    for (const char *start; (start = strstr(text, "${"));) {
        struct span name = {start + 2, strcspn(start + 2, "}")};
        if (!name.data[name.size])
            return reject_unquoted(remote->parser, place, "this ${ has no }; write ${NAME}");
        struct secret_rule *rule = find_secret(remote->parser, place, name);
        if (!rule || !note_carrier(remote, place, rule, carrier, is_header))
            return false;
        buffer_printf(out, "%.*s%s", (int)(start - text), text, rule->placeholder);
        text = name.data + name.size + 1;
    }
    buffer_add_string(out, text);
    return true;
}

static bool is_plain_text(const char *text, char lowest)
{
    for (const char *c = text; *c; c++) {
        if (*c < lowest || *c > '~')
            return false;
    }
    return strlen(text) <= MAX_TEXT;
}

static bool add_query(const struct remote *remote, const struct json_place *place,
                      const char *query, struct buffer *target)
{
    struct arena *arena = remote->parser->arena;
    for (char *rest = arena_string(arena, query); rest;) {
        const char *pair = strsep(&rest, "&");
        struct span value = span_of(pair), name;
        span_cut(&value, '=', &name);
        if (secret_kind_named(name, true) == WHOLE_SECRET && may_be_credential(value))
            return reject_unquoted(remote->parser, place,
                                   "\"%s.url\" has a credential, " USE_A_SECRET, remote->name);
        if (span_has(name, "${"))
            return reject_unquoted(remote->parser, place,
                                   "a secret in a URL must be a parameter's value: ?key=${NAME}");
        if (!add_filled(remote, place, pair, arena_span(arena, name), false, target))
            return false;
        buffer_add_string(target, rest ? "&" : "");
    }
    return true;
}

static bool read_origin(const struct remote *remote, const struct json_place *place,
                        const char **url)
{
    const struct parser *parser = remote->parser;
    struct mcp_server *server = remote->server;
    server->scheme = starts_in_any_case(*url, "https://") ? "https" : "http";
    const char *prefix = arena_printf(parser->arena, "%s://", server->scheme);
    bool is_web = starts_in_any_case(*url, prefix);
    const char *start = *url + (is_web ? strlen(prefix) : 0);
    struct span authority = {start, strcspn(start, "/?#")};
    if (!is_web || !is_plain_text(*url, '!') ||
        !endpoint_parse(authority, &server->at, parser->arena))
        return reject_unquoted(parser, place,
                               "\"%s.url\" must be like \"https://docs.example.com/mcp\": http or "
                               "https, in ASCII with no spaces, and at most %d bytes",
                               remote->name, MAX_TEXT);
    server->at.port = server->at.port ?: usual_port_of(server->scheme);
    *url = start + authority.size;
    return host_classify(server->at.host) != ADDRESS_METADATA ||
           fail_at(parser->file, place, parser->err,
                   "%s is a cloud's metadata service, which Weir refuses whatever the "
                   "configuration says; remove \"%s\"",
                   server->at.host, remote->name);
}

static bool read_url(const struct remote *remote, const struct json_place *place, const char *url)
{
    const struct parser *parser = remote->parser;
    const char *host = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    if (memchr(host, '@', strcspn(host, "/?#")))
        return reject_unquoted(parser, place,
                               "\"%s.url\" has a user name or a password. Define the credential in "
                               "\"secrets\", and send it in \"headers\" as ${NAME}",
                               remote->name);
    if (holds_credential(url))
        return reject_unquoted(parser, place, "\"%s.url\" has a credential, " USE_A_SECRET,
                               remote->name);
    if (memmem(url, strcspn(url, "?"), "${", 2))
        return fail_at(parser->file, place, parser->err,
                       "variables are not expanded in \"%s.url\", and a secret can only be a "
                       "parameter's value; write the host and the path in full",
                       remote->name);
    if (!read_origin(remote, place, &url))
        return false;
    struct span query = {url, strcspn(url, "#")}, path;
    bool has_query = span_cut(&query, '?', &path);
    cleanup_buffer struct buffer target = {0};
    buffer_printf(&target, "%s%.*s%s", path.size ? "" : "/", SPAN_ARG(path), has_query ? "?" : "");
    if (!add_query(remote, place, arena_span(parser->arena, query), &target))
        return false;
    remote->server->target = arena_string(parser->arena, target.data);
    return true;
}

static bool check_header_name(const struct parser *parser, const struct node *node,
                              const char *name)
{
    static const char *const own[] = {"content-type",    "content-encoding", "accept",
                                      "accept-encoding", "last-event-id",    NULL};
    const struct string_list *headers = &((struct remote *)parser->record)->server->headers;
    if (!is_http_token(span_of(name)))
        return reject_unquoted(parser, node->place,
                               "each key in \"%s\" must be only a header's name, with no colon",
                               node->name);
    if (is_transport_header(name) || string_is_among(name, own) || starts_with(name, "mcp-"))
        return reject(parser, node, "Weir sets the header %.100s itself; remove it", name);
    for (size_t i = 0; i < headers->count; i += 2) {
        if (string_equal(headers->items[i], name))
            return reject(parser, node, "the header %.100s is given twice; remove one", name);
    }
    return true;
}

static bool add_header(const struct parser *parser, const struct node *node)
{
    const struct remote *remote = parser->record;
    const char *name = text_recased(parser->arena, node->place->key, tolower);
    const char *value = json_string_value(node->value);
    if (!check_header_name(parser, node, name))
        return false;
    if (!value || !is_plain_text(value, ' '))
        return reject_unquoted(parser, node->place,
                               "each value in \"%s\" must be a string of up to %d bytes of "
                               "printable ASCII",
                               node->name, MAX_TEXT);
    if (is_credential(name, value))
        return reject_unquoted(parser, node->place,
                               "the header %.100s has a credential, " USE_A_SECRET, name);
    cleanup_buffer struct buffer filled = {0};
    if (!add_filled(remote, node->place, value, name, true, &filled))
        return false;
    struct string_list *headers = &remote->server->headers;
    headers->items[headers->count++] = name;
    headers->items[headers->count++] = arena_span(parser->arena, buffer_span(&filled));
    return true;
}

static bool read_headers(struct remote *remote, const struct node *node)
{
    struct parser inner = *remote->parser;
    inner.record = remote;
    if (node_size(node) > MAX_HEADERS)
        return reject(&inner, node, "\"%s\" has more than the limit of %d", node->name,
                      MAX_HEADERS);
    remote->server->headers.items = arena_new(inner.arena, const char *, 2 * node_size(node));
    return read_each(&inner, node, add_header);
}

static bool check_secret_may_go(const struct remote *remote, const struct json_place *url,
                                const struct secret_rule *rule)
{
    const struct parser *parser = remote->parser;
    struct endpoint at = remote->server->at;
    if (!string_equal(remote->server->scheme, "https"))
        return fail_at(parser->file, url, parser->err,
                       "the secret %s would go over plain http, where Weir sends none; use https",
                       rule->name);
    if (host_classify(at.host) == ADDRESS_LOOPBACK)
        return fail_at(parser->file, url, parser->err,
                       "the secret %s cannot have loopback among its hosts; use a name such as "
                       "mcp.host here and there, with \"routes\": {\"mcp.host\": \"localhost\"}",
                       rule->name);
    return endpoints_match(rule->hosts, at) ||
           fail_at(parser->file, url, parser->err,
                   "the secret %s may not go to this server; add \"%s\" to \"secrets.%s.hosts\"",
                   rule->name, endpoint_text(at, 443, parser->arena), rule->name);
}

bool read_remote(const struct parser *parser, const struct node *node, struct mcp_server *server)
{
    struct remote remote = {parser, node->name, server};
    const struct json_place url = {node->place, "url"};
    const struct node headers = {NULL, arena_printf(parser->arena, "%s.headers", node->name),
                                 &(struct json_place){node->place, "headers"},
                                 json_object_get(node->value, "headers")};
    if (!read_url(&remote, &url, json_string_value(json_object_get(node->value, "url"))) ||
        !read_headers(&remote, &headers))
        return false;
    const struct network_settings *network = &parser->settings->network;
    for (size_t i = 0; i < network->secrets.count; i++) {
        if (server->secrets >> i & 1 &&
            !check_secret_may_go(&remote, &url, &network->secrets.items[i]))
            return false;
    }
    return true;
}
