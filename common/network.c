#include "common/network.h"

const char *const detection_names[] = {"private_key", "token", "email", "card", "unscanned", NULL};

static struct reader own_copy(const struct reader *payload, struct arena *arena)
{
    return (struct reader){{arena_span(arena, payload->rest), payload->rest.size}};
}

#define read_list(payload, list, arena)     \
    ((list)->count = reader_count(payload), \
     (list)->items = arena_allocate(arena, (list)->count, sizeof *(list)->items))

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
    read_list(payload, &endpoints, arena);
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
    buffer_put_string(out, network->http_proxy);
    buffer_put_string(out, network->https_proxy);
    put_strings(out, network->no_proxy.items, network->no_proxy.count);
    buffer_put_bytes(out, setup->roots);
    buffer_put_int(out, setup->rules_read_detected);
    buffer_put_int(out, setup->rules_read_body_bytes);
}

bool gateway_setup_read(struct reader *payload, struct gateway_setup *setup, struct arena *arena)
{
    struct reader copy = own_copy(payload, arena);
    struct network_settings *network = &setup->network;
    read_list(&copy, &network->routes, arena);
    VEC_EACH (route, &network->routes) {
        route->from = read_endpoint(&copy);
        route->to = read_endpoint(&copy);
    }
    network->tunnels = read_endpoints(&copy, arena);
    network->private_hosts = read_endpoints(&copy, arena);
    network->private_ranges = read_string_list(&copy, arena);
    read_list(&copy, &network->masks, arena);
    VEC_EACH (mask, &network->masks) {
        mask->hosts = read_endpoint(&copy);
        mask->kinds = reader_below(&copy, DETECTED_UNSCANNED);
    }
    read_list(&copy, &network->secrets, arena);
    VEC_EACH (secret, &network->secrets) {
        secret->name = reader_string(&copy);
        secret->placeholder = reader_string(&copy);
        secret->hosts = read_endpoints(&copy, arena);
        secret->header = reader_string(&copy);
        secret->query = reader_string(&copy);
        secret->aws = reader_int(&copy);
    }
    network->http_proxy = reader_string(&copy);
    network->https_proxy = reader_string(&copy);
    network->no_proxy = read_string_list(&copy, arena);
    setup->roots = reader_bytes(&copy);
    setup->rules_read_detected = reader_int(&copy);
    setup->rules_read_body_bytes = reader_int(&copy);
    return reader_finished(&copy) && network->secrets.count <= MAX_SECRETS;
}

struct net_request net_request_for(struct endpoint to, int64_t parent)
{
    return (struct net_request){.parent = parent,
                                .fault = "",
                                .to = to,
                                .scheme = "",
                                .method = "",
                                .path = "",
                                .query = "",
                                .effect = ""};
}

void net_request_put(struct buffer *out, const struct net_request *request)
{
    buffer_put_int(out, request->ticket);
    buffer_put_int(out, request->parent);
    buffer_put_string(out, request->fault);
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
}

bool net_request_read(struct reader *payload, struct net_request *request, struct arena *arena)
{
    struct reader copy = own_copy(payload, arena);
    request->ticket = reader_int(&copy);
    request->parent = reader_int(&copy);
    request->fault = reader_string(&copy);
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
    return reader_finished(&copy) && request->body_bytes >= UNKNOWN_LENGTH;
}

void net_verdict_put(struct buffer *out, const struct net_verdict *verdict)
{
    buffer_put_int(out, verdict->ticket);
    buffer_put_int(out, verdict->answer);
    buffer_put_int(out, verdict->action);
    buffer_put_int(out, verdict->retry_after);
    buffer_put_string(out, verdict->message);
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
    struct reader copy = own_copy(payload, arena);
    verdict->ticket = reader_int(&copy);
    verdict->answer = reader_below(&copy, NET_FAILED + 1);
    verdict->action = reader_int(&copy);
    verdict->retry_after = reader_int(&copy);
    verdict->message = reader_string(&copy);
    read_list(&copy, &verdict->secrets, arena);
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
}

bool net_outcome_read(struct reader *payload, struct net_outcome *outcome, struct arena *arena)
{
    outcome->action = reader_int(payload);
    outcome->outcome = reader_below(payload, OUTCOME_UNKNOWN + 1);
    outcome->ok = reader_int(payload);
    outcome->status = reader_below(payload, 1000);
    outcome->bytes_sent = reader_below(payload, INT64_MAX);
    outcome->bytes_received = reader_below(payload, INT64_MAX);
    outcome->reason = arena_string(arena, reader_string(payload));
    return reader_finished(payload);
}
