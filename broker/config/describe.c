#include "broker/config/describe.h"

#include "broker/agents/profile.h"
#include "broker/command/credentials.h"
#include "broker/config/isolation_keys.h"
#include "broker/history/encoding.h"
#include "broker/network/describe.h"
#include "common/path.h"

enum {
    SHORTEST_KNOWN = 8 /* a shorter value would turn up in arguments by chance */
};

#define ABSENT ((struct value){0})

struct describer {
    const struct config *config;
    const struct token_key *key;
    struct arena *arena;
};

/* These two leave out what is absent, and are absent themselves if that is all. */

static struct value list_of(struct value *items, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (items[i].type != VALUE_ABSENT)
            items[kept++] = items[i];
    }
    /* Not made with value_set, since their order matters. */
    return kept ? (struct value){.type = VALUE_SET, .set = {items, kept}} : ABSENT;
}

static struct value unless_empty(struct value record)
{
    for (size_t i = 0; i < record.record.count; i++) {
        if (record.record.fields[i].value.type != VALUE_ABSENT)
            return record;
    }
    return ABSENT;
}

#define OBJECT(d, ...) unless_empty(RECORD_OF((d)->arena, __VA_ARGS__))

static struct value text(const struct describer *d, const char *bytes)
{
    return bytes && *bytes ? value_from_bytes(bytes, d->arena) : ABSENT;
}

static struct field member(const struct describer *d, const char *name, struct value value)
{
    return (struct field){value_from_bytes(name, d->arena).string, value};
}

static struct value flag(bool set)
{
    return set ? value_bool(true) : ABSENT;
}

static struct value number(int64_t amount)
{
    return amount ? value_long(amount) : ABSENT;
}

static const char *token(const struct describer *d, struct span secret)
{
    cleanup_buffer struct buffer out = {0};
    redact_add_token(&out, d->key, secret);
    return arena_span(d->arena, buffer_span(&out));
}

static struct value texts(const struct describer *d, struct string_list list)
{
    struct value *items = arena_new(d->arena, struct value, list.count);
    for (size_t i = 0; i < list.count; i++)
        items[i] = text(d, list.items[i]);
    return list_of(items, list.count);
}

static const char *endpoint(const struct describer *d, struct endpoint at)
{
    return endpoint_text(at, 0, d->arena);
}

static struct value endpoints(const struct describer *d, struct endpoints list)
{
    struct value *items = arena_new(d->arena, struct value, list.count);
    for (size_t i = 0; i < list.count; i++)
        items[i] = text(d, endpoint(d, list.items[i]));
    return list_of(items, list.count);
}

/* A name does not tell whether its value is secret, so each is a token. */
static struct value environment(const struct describer *d, struct string_list pass,
                                struct string_list set)
{
    struct field *fields = arena_new(d->arena, struct field, set.count);
    for (size_t i = 0; i < set.count; i++) {
        struct span value = span_of(set.items[i]), name;
        span_cut(&value, '=', &name);
        fields[i] = member(d, arena_span(d->arena, name), text(d, token(d, value)));
    }
    return OBJECT(d, FIELD("pass", texts(d, pass)),
                  FIELD("set", unless_empty(value_record(fields, set.count))));
}

static struct value files(const struct describer *d, struct string_list read,
                          struct string_list write, struct string_list sockets,
                          struct string_list hide)
{
    return OBJECT(d, FIELD("read", texts(d, read)), FIELD("write", texts(d, write)),
                  FIELD("sockets", texts(d, sockets)), FIELD("hide", texts(d, hide)));
}

static struct value inputs(const struct describer *d, enum role role)
{
    const struct inputs *all = &d->config->inputs;
    struct value *items = arena_new(d->arena, struct value, all->count);
    for (size_t i = 0; i < all->count; i++)
        items[i] = all->items[i].role == role ? text(d, all->items[i].source.path) : ABSENT;
    return list_of(items, all->count);
}

static struct value proxy(const struct describer *d, const char *url)
{
    const char *at_sign = url ? strrchr(url, '@') : NULL;
    if (!at_sign)
        return text(d, url);
    const char *scheme_end = strstr(url, "://");
    const char *user = scheme_end && scheme_end < at_sign ? scheme_end + strlen("://") : url;
    return text(d, arena_printf(d->arena, "%.*s%s%s", (int)(user - url), url,
                                token(d, (struct span){user, at_sign - user}), at_sign));
}

static struct value routes(const struct describer *d, const struct network_settings *network)
{
    size_t count = network->routes.count;
    struct field *fields = arena_new(d->arena, struct field, count);
    for (size_t i = 0; i < count; i++) {
        const struct net_route *route = &network->routes.items[i];
        fields[i] = member(d, endpoint(d, route->from), text(d, endpoint(d, route->to)));
    }
    return unless_empty(value_record(fields, count));
}

static struct value masks(const struct describer *d, const struct network_settings *network)
{
    size_t count = network->masks.count;
    struct field *fields = arena_new(d->arena, struct field, count);
    for (size_t i = 0; i < count; i++) {
        const struct mask *mask = &network->masks.items[i];
        struct value *kinds = arena_new(d->arena, struct value, __builtin_popcount(mask->kinds));
        size_t kept = 0;
        for (int bit = 0; detection_names[bit]; bit++) {
            if (mask->kinds >> bit & 1)
                kinds[kept++] = text(d, detection_names[bit]);
        }
        fields[i] = member(d, endpoint(d, mask->hosts), list_of(kinds, kept));
    }
    return unless_empty(value_record(fields, count));
}

static struct value published(const struct describer *d, struct port_list ports)
{
    struct value *items = arena_new(d->arena, struct value, ports.count);
    for (size_t i = 0; i < ports.count; i++)
        items[i] =
            text(d, arena_printf(d->arena, "%d:%d", ports.items[i].outside, ports.items[i].inside));
    return list_of(items, ports.count);
}

static struct value private_places(const struct describer *d,
                                   const struct network_settings *network)
{
    size_t hosts = network->private_hosts.count, count = hosts + network->private_ranges.count;
    struct value *items = arena_new(d->arena, struct value, count);
    for (size_t i = 0; i < count; i++)
        items[i] = text(d, i < hosts ? endpoint(d, network->private_hosts.items[i])
                                     : network->private_ranges.items[i - hosts]);
    return list_of(items, count);
}

static struct value network(const struct describer *d, const struct network_settings *settings)
{
    return OBJECT(
        d, FIELD("routes", routes(d, settings)), FIELD("tunnels", endpoints(d, settings->tunnels)),
        FIELD("publish", published(d, d->config->publish)),
        FIELD("private", private_places(d, settings)), FIELD("ca", inputs(d, ROLE_CERTIFICATES)),
        FIELD("http_proxy", proxy(d, settings->http_proxy)),
        FIELD("https_proxy", proxy(d, settings->https_proxy)),
        FIELD("no_proxy", texts(d, settings->no_proxy)), FIELD("mask", masks(d, settings)));
}

/* A line for the shell could hold the value itself. */
static const char *origin(const struct describer *d, const struct secret_source *source)
{
    if (source->origin == SECRET_FROM_COMMAND)
        return arena_printf(d->arena, "command:%s", token(d, span_of(source->where)));
    return arena_printf(d->arena, "%s:%s", source->origin == SECRET_FROM_ENV ? "env" : "file",
                        source->where);
}

static struct value secrets(const struct describer *d, const struct network_settings *network)
{
    size_t count = network->secrets.count;
    struct field *fields = arena_new(d->arena, struct field, count);
    for (size_t i = 0; i < count; i++) {
        const struct secret_rule *rule = &network->secrets.items[i];
        fields[i] = member(
            d, rule->name,
            OBJECT(d, FIELD("from", text(d, origin(d, &d->config->secret_sources[i]))),
                   FIELD("hosts", endpoints(d, rule->hosts)),
                   FIELD("header", text(d, rule->header)), FIELD("query", text(d, rule->query)),
                   FIELD("type", text(d, rule->aws ? "aws" : "token")),
                   FIELD("usable", value_bool(network->own_secrets >> i & 1))));
    }
    return unless_empty(value_record(fields, count));
}

static struct value secret_names(const struct describer *d, uint64_t set)
{
    const struct network_settings *network = &d->config->network;
    struct value *items = arena_new(d->arena, struct value, network->secrets.count);
    for (size_t i = 0; i < network->secrets.count; i++)
        items[i] = set >> i & 1 ? text(d, network->secrets.items[i].name) : ABSENT;
    return list_of(items, network->secrets.count);
}

static const char *hide_known(const struct describer *d, const char *argument, const char *value)
{
    return value && strlen(value) >= SHORTEST_KNOWN
               ? redact_value(d->arena, d->key, argument, span_of(value))
               : argument;
}

/* It may repeat a credential of no known form that the server is also given by name. */
static const char *hide_given(const struct describer *d, const char *argument,
                              const struct server_launch *launch)
{
    VEC_EACH (name, &launch->env_pass) {
        if (names_credential(span_of(*name)))
            argument = hide_known(d, argument, getenv(*name));
    }
    VEC_EACH (entry, &launch->env_set) {
        struct span value = span_of(*entry), name;
        span_cut(&value, '=', &name);
        if (names_credential(name))
            argument = hide_known(d, argument, value.data);
    }
    for (size_t i = 0; i < d->config->network.secrets.count; i++) {
        const struct secret_source *source = &d->config->secret_sources[i];
        if (source->origin == SECRET_FROM_ENV)
            argument = hide_known(d, argument, getenv(source->where));
    }
    return argument;
}

static struct value command(const struct describer *d, const struct server_launch *launch)
{
    struct string_list words = launch->command;
    struct value *items = arena_new(d->arena, struct value, words.count);
    struct redactor redactor = redactor_start(d->arena, d->key, path_name(words.items[0]));
    for (size_t i = 0; i < words.count; i++) {
        const char *word = hide_given(d, words.items[i], launch);
        items[i] = value_from_bytes(i ? redact_argument(&redactor, word, ARGUMENT_MAY_BE_VALUE)
                                      : redact_text(d->arena, d->key, word),
                                    d->arena);
    }
    return list_of(items, words.count);
}

static struct value local_server(const struct describer *d, const struct mcp_server *server,
                                 const struct server_launch *launch)
{
    static const char *const access[] = {
        [WORKSPACE_WRITE] = "write", [WORKSPACE_READ] = "read", [WORKSPACE_NONE] = "none"};
    return OBJECT(d, FIELD("command", command(d, launch)),
                  FIELD("env", environment(d, launch->env_pass, launch->env_set)),
                  FIELD("files", files(d, launch->files_read, launch->files_write,
                                       launch->files_sockets, (struct string_list){0})),
                  FIELD("workspace", text(d, access[launch->workspace])),
                  FIELD("secrets", secret_names(d, server->secrets)),
                  FIELD("timeout", number(server->timeout)));
}

static struct value remote_server(const struct describer *d, const struct mcp_server *server)
{
    size_t count = server->headers.count / 2;
    struct field *headers = arena_new(d->arena, struct field, count);
    for (size_t i = 0; i < count; i++)
        headers[i] = member(d, server->headers.items[2 * i],
                            text(d, token(d, span_of(server->headers.items[2 * i + 1]))));
    struct span query = span_of(server->target), path;
    bool has_query = span_cut(&query, '?', &path);
    const char *url =
        arena_printf(d->arena, "%s://%s%s%s%s", server->scheme,
                     endpoint_text(server->at, usual_port_of(server->scheme), d->arena),
                     redact_path(d->arena, d->key, arena_span(d->arena, path)),
                     has_query ? "?" : "", has_query ? token(d, query) : "");
    return OBJECT(d, FIELD("url", text(d, url)),
                  FIELD("headers", unless_empty(value_record(headers, count))),
                  FIELD("secrets", secret_names(d, server->secrets)),
                  FIELD("timeout", number(server->timeout)));
}

static struct value servers(const struct describer *d, const struct network_settings *network)
{
    size_t count = network->servers.count;
    struct field *fields = arena_new(d->arena, struct field, count);
    for (size_t i = 0; i < count; i++) {
        const struct mcp_server *server = &network->servers.items[i];
        fields[i] = member(d, server->name,
                           *server->scheme ? remote_server(d, server)
                                           : local_server(d, server, &d->config->launches[i]));
    }
    return unless_empty(value_record(fields, count));
}

static struct value ceilings(const struct describer *d, const struct ceilings *limits)
{
    struct field *fields = arena_new(d->arena, struct field, CEILING_COUNT);
    for (enum ceiling each = 0; each < CEILING_COUNT; each++)
        fields[each] = member(d, ceiling_name(each), number(limits->most[each]));
    return unless_empty(value_record(fields, CEILING_COUNT));
}

static struct value agents(const struct describer *d)
{
    struct value *items = arena_new(d->arena, struct value, AGENT_COUNT);
    for (size_t i = 0; i < AGENT_COUNT; i++)
        items[i] = d->config->agents >> i & 1 ? text(d, agent_profiles[i].name) : ABSENT;
    return list_of(items, AGENT_COUNT);
}

struct value config_describe(const struct config *config, const struct ceilings *limits,
                             const struct token_key *key, struct arena *arena)
{
    const struct describer *d = &(struct describer){config, key, arena};
    const struct network_settings *settings = &config->network;
    return RECORD_OF(
        arena, FIELD("grammars", inputs(d, ROLE_GRAMMAR)), FIELD("image", text(d, config->image)),
        FIELD("isolation", text(d, isolation_kind_names[config->isolation.kind])),
        FIELD("vm", OBJECT(d, FIELD("accel", text(d, config->isolation.emulate ? "tcg" : NULL)))),
        FIELD("limits", ceilings(d, limits)), FIELD("agents", agents(d)),
        FIELD("env", environment(d, config->env_pass, config->env_set)),
        FIELD("files", files(d, config->files_read, config->files_write, config->files_sockets,
                             config->files_hide)),
        FIELD("network", network(d, settings)), FIELD("secrets", secrets(d, settings)),
        FIELD("mcp", servers(d, settings)),
        FIELD("approval", OBJECT(d, FIELD("timeout", number(config->approval_timeout)))),
        FIELD("sanitize", OBJECT(d, FIELD("hosts", endpoints(d, settings->link_hosts)))),
        FIELD("observe", flag(config->observe)));
}
