#include "common/messages/network.h"

const char *const detection_names[] = {"private_key", "token", "email", "card", "unscanned", NULL};

static void put_endpoint(struct buffer *out, struct endpoint endpoint)
{
    buffer_put_string(out, endpoint.host);
    buffer_put_int(out, endpoint.port);
}

static struct endpoint read_endpoint(struct reader *payload)
{
    const char *host = reader_string(payload);
    return (struct endpoint){host, reader_below(payload, UINT16_MAX + 1)};
}

static void put_endpoints(struct buffer *out, struct endpoints endpoints)
{
    buffer_put_int(out, endpoints.count);
    VEC_EACH (endpoint, &endpoints)
        put_endpoint(out, *endpoint);
}

static struct endpoints read_endpoints(struct reader *payload, struct arena *arena)
{
    struct endpoints endpoints;
    reader_list(payload, &endpoints, arena);
    VEC_EACH (endpoint, &endpoints)
        *endpoint = read_endpoint(payload);
    return endpoints;
}

static struct string_list read_string_list(struct reader *payload, struct arena *arena)
{
    struct string_list list;
    list.items = read_strings(payload, &list.count, arena);
    return list;
}

static void put_server(struct buffer *out, const struct mcp_server *server)
{
    buffer_put_string(out, server->name);
    buffer_put_string(out, server->scheme);
    put_endpoint(out, server->at);
    buffer_put_string(out, server->target);
    put_strings(out, server->headers.items, server->headers.count);
    buffer_put_int(out, server->secrets);
    buffer_put_int(out, server->timeout);
}

static void read_server(struct reader *payload, struct mcp_server *server, struct arena *arena)
{
    server->name = reader_string(payload);
    server->scheme = reader_string(payload);
    server->at = read_endpoint(payload);
    server->target = reader_string(payload);
    server->headers = read_string_list(payload, arena);
    server->secrets = reader_int(payload);
    server->timeout = reader_int(payload);
}

const struct mcp_server *server_named(const struct network_settings *network, const char *name)
{
    VEC_EACH (server, &network->servers) {
        if (string_equal(server->name, name))
            return server;
    }
    return NULL;
}

void gateway_rules_put(struct buffer *out, const struct gateway_setup *setup)
{
    buffer_put_int(out, setup->rules_read_detected);
    buffer_put_int(out, setup->rules_read_body_bytes);
    buffer_put_int(out, setup->rules_read_results);
    buffer_put_int(out, setup->rules_ask);
}

void gateway_rules_read(struct reader *payload, struct gateway_setup *setup)
{
    setup->rules_read_detected = reader_int(payload);
    setup->rules_read_body_bytes = reader_int(payload);
    setup->rules_read_results = reader_int(payload);
    setup->rules_ask = reader_int(payload);
}

void gateway_setup_put(struct buffer *out, const struct gateway_setup *setup)
{
    const struct network_settings *network = &setup->network;
    buffer_put_int(out, network->routes.count);
    VEC_EACH (route, &network->routes) {
        put_endpoint(out, route->from);
        put_endpoint(out, route->to);
    }
    put_endpoints(out, network->tunnels);
    put_endpoints(out, network->private_hosts);
    put_strings(out, network->private_ranges.items, network->private_ranges.count);
    buffer_put_int(out, network->masks.count);
    VEC_EACH (mask, &network->masks) {
        put_endpoint(out, mask->hosts);
        buffer_put_int(out, mask->kinds);
    }
    buffer_put_int(out, network->secrets.count);
    VEC_EACH (secret, &network->secrets) {
        buffer_put_string(out, secret->name);
        buffer_put_string(out, secret->placeholder);
        put_endpoints(out, secret->hosts);
        buffer_put_string(out, secret->header);
        buffer_put_string(out, secret->query);
        buffer_put_int(out, secret->aws);
    }
    buffer_put_int(out, network->own_secrets);
    buffer_put_int(out, network->servers.count);
    VEC_EACH (server, &network->servers)
        put_server(out, server);
    put_endpoints(out, network->link_hosts);
    buffer_put_string(out, network->http_proxy);
    buffer_put_string(out, network->https_proxy);
    put_strings(out, network->no_proxy.items, network->no_proxy.count);
    buffer_put_bytes(out, setup->roots);
    gateway_rules_put(out, setup);
}

bool gateway_setup_read(struct reader *payload, struct gateway_setup *setup, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    struct network_settings *network = &setup->network;
    reader_list(&copy, &network->routes, arena);
    VEC_EACH (route, &network->routes) {
        route->from = read_endpoint(&copy);
        route->to = read_endpoint(&copy);
    }
    network->tunnels = read_endpoints(&copy, arena);
    network->private_hosts = read_endpoints(&copy, arena);
    network->private_ranges = read_string_list(&copy, arena);
    reader_list(&copy, &network->masks, arena);
    VEC_EACH (mask, &network->masks) {
        mask->hosts = read_endpoint(&copy);
        mask->kinds = reader_below(&copy, DETECTED_UNSCANNED);
    }
    reader_list(&copy, &network->secrets, arena);
    VEC_EACH (secret, &network->secrets) {
        secret->name = reader_string(&copy);
        secret->placeholder = reader_string(&copy);
        secret->hosts = read_endpoints(&copy, arena);
        secret->header = reader_string(&copy);
        secret->query = reader_string(&copy);
        secret->aws = reader_int(&copy);
    }
    network->own_secrets = reader_int(&copy);
    reader_list(&copy, &network->servers, arena);
    VEC_EACH (server, &network->servers)
        read_server(&copy, server, arena);
    network->link_hosts = read_endpoints(&copy, arena);
    network->http_proxy = reader_string(&copy);
    network->https_proxy = reader_string(&copy);
    network->no_proxy = read_string_list(&copy, arena);
    setup->roots = reader_bytes(&copy);
    gateway_rules_read(&copy, setup);
    return reader_finished(&copy) && network->secrets.count <= MAX_SECRETS;
}

struct net_request net_request_for(struct endpoint to, int64_t parent)
{
    return (struct net_request){.parent = parent,
                                .fault = "",
                                .server = "",
                                .to = to,
                                .scheme = "",
                                .method = "",
                                .path = "",
                                .query = "",
                                .effect = "",
                                .body = SPAN("")};
}

void net_request_put(struct buffer *out, const struct net_request *request)
{
    buffer_put_int(out, request->ticket);
    buffer_put_int(out, request->parent);
    buffer_put_string(out, request->fault);
    buffer_put_string(out, request->server);
    put_endpoint(out, request->to);
    buffer_put_string(out, request->scheme);
    buffer_put_string(out, request->method);
    buffer_put_string(out, request->path);
    buffer_put_string(out, request->query);
    buffer_put_string(out, request->effect);
    buffer_put_int(out, request->body_bytes);
    buffer_put_int(out, request->detected);
    put_strings(out, request->refs.items, request->refs.count);
    buffer_put_int(out, request->refs_unknown);
    buffer_put_int(out, request->secrets);
    buffer_put_int(out, request->read_only);
    buffer_put_int(out, request->mute);
    buffer_put_int(out, request->skipped_scan);
    buffer_put_int(out, request->skipped_length);
    buffer_put_bytes(out, request->body);
}

bool net_request_read(struct reader *payload, struct net_request *request, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    request->ticket = reader_int(&copy);
    request->parent = reader_int(&copy);
    request->fault = reader_string(&copy);
    request->server = reader_string(&copy);
    request->to = read_endpoint(&copy);
    request->scheme = reader_string(&copy);
    request->method = reader_string(&copy);
    request->path = reader_string(&copy);
    request->query = reader_string(&copy);
    request->effect = reader_string(&copy);
    request->body_bytes = reader_int(&copy);
    request->detected = reader_below(&copy, 2 * DETECTED_UNSCANNED);
    request->refs = read_string_list(&copy, arena);
    request->refs_unknown = reader_int(&copy);
    request->secrets = reader_int(&copy);
    request->read_only = reader_int(&copy);
    request->mute = reader_int(&copy);
    request->skipped_scan = reader_int(&copy);
    request->skipped_length = reader_int(&copy);
    request->body = reader_bytes(&copy);
    return reader_finished(&copy) && request->body_bytes >= UNKNOWN_LENGTH &&
           request->body.size <= MAX_SHOWN_BODY_BYTES;
}

void net_verdict_put(struct buffer *out, const struct net_verdict *verdict)
{
    buffer_put_int(out, verdict->ticket);
    buffer_put_int(out, verdict->answer);
    buffer_put_int(out, verdict->action);
    buffer_put_int(out, verdict->retry_after);
    buffer_put_string(out, verdict->message);
    buffer_put_bytes(out, verdict->shown);
    buffer_put_int(out, verdict->secrets.count);
    VEC_EACH (secret, &verdict->secrets) {
        buffer_put_int(out, secret->index);
        buffer_put_int(out, secret->current);
        buffer_put_string(out, secret->value);
        buffer_put_string(out, secret->key_id);
        buffer_put_string(out, secret->session);
    }
}

bool net_verdict_read(struct reader *payload, struct net_verdict *verdict, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    verdict->ticket = reader_int(&copy);
    verdict->answer = reader_below(&copy, NET_FAILED + 1);
    verdict->action = reader_int(&copy);
    verdict->retry_after = reader_int(&copy);
    verdict->message = reader_string(&copy);
    verdict->shown = reader_bytes(&copy);
    reader_list(&copy, &verdict->secrets, arena);
    VEC_EACH (secret, &verdict->secrets) {
        secret->index = reader_below(&copy, MAX_SECRETS);
        secret->current = reader_int(&copy);
        secret->value = reader_string(&copy);
        secret->key_id = reader_string(&copy);
        secret->session = reader_string(&copy);
    }
    return reader_finished(&copy);
}

void net_outcome_put(struct buffer *out, const struct net_outcome *outcome)
{
    buffer_put_int(out, outcome->action);
    buffer_put_int(out, outcome->outcome);
    buffer_put_int(out, outcome->ok);
    buffer_put_int(out, outcome->status);
    buffer_put_int(out, outcome->bytes_sent);
    buffer_put_int(out, outcome->bytes_received);
    buffer_put_string(out, outcome->reason);
    buffer_put_bytes(out, outcome->result);
    buffer_put_bytes(out, outcome->text);
}

bool net_outcome_read(struct reader *payload, struct net_outcome *outcome, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    outcome->action = reader_int(&copy);
    outcome->outcome = reader_below(&copy, OUTCOME_UNKNOWN + 1);
    outcome->ok = reader_int(&copy);
    outcome->status = reader_below(&copy, 1000);
    outcome->bytes_sent = reader_below(&copy, INT64_MAX);
    outcome->bytes_received = reader_below(&copy, INT64_MAX);
    outcome->reason = reader_string(&copy);
    outcome->result = reader_bytes(&copy);
    outcome->text = reader_bytes(&copy);
    return reader_finished(&copy);
}
