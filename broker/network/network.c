#include "broker/network/network.h"

#include <sys/prctl.h>

#include "broker/api/wire.h"
#include "broker/mcp/servers.h"
#include "broker/network/certificates/authority.h"
#include "broker/network/certificates/trust.h"
#include "broker/network/describe.h"
#include "broker/network/publish.h"
#include "broker/network/requests.h"
#include "common/process.h"

struct network {
    const struct config *config;
    struct gateway gateway;
    struct requests requests;
    struct secrets secrets;
    struct calls calls;
    struct nursery *nursery;
    struct publisher publisher;
    struct authority *authority; /* or NULL, until it is needed */
    struct buffer roots;
    bool roots_read;
    bool trust_sent;
    inside_server *serve_inside;
    struct api *api;
};

/* Keeps core dumps, and the user's other processes, away from this one's memory. */
static bool protect_memory(struct error *err)
{
    return prctl(PR_SET_DUMPABLE, 0) == 0 || fail_errno(err, "cannot protect the broker's memory");
}

static struct span roots_of(struct network *network)
{
    if (!network->roots_read)
        trust_add_roots(&network->roots, network->config->extra_roots);
    network->roots_read = true;
    return buffer_span(&network->roots);
}

static bool make_authority(struct network *network, struct error *err)
{
    const char *session = network->requests.lineages->decider->facts.id;
    return network->authority ||
           (protect_memory(err) && (network->authority = authority_new(session, err))) ||
           fail_within(err, "HTTPS cannot work without the session's certificate authority");
}

/* Only once: the answer is large, and the question is not. */
static bool send_trust(struct network *network)
{
    if (network->trust_sent)
        return false;
    network->trust_sent = true;
    struct span authority = SPAN("");
    struct error err;
    if (make_authority(network, &err))
        authority = authority_certificate(network->authority);
    else
        report("%s", err.message);
    struct buffer files[TRUST_FILE_COUNT] = {0};
    trust_make_files(files, authority, network->config->extra_roots, roots_of(network));
    cleanup_buffer struct buffer payload = {0};
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++) {
        buffer_put_bytes(&payload, buffer_span(&files[i]));
        buffer_free(&files[i]);
    }
    channel_queue(&network->requests.shim->channel, MESSAGE_TRUST, &payload);
    /* The gateway can start while the client parses its roots. */
    if (network->gateway.base && policy_may_permit(network->config->policy, HTTP_REQUEST)) {
        peer_send(network->requests.shim);
        gateway_expect_tls(&network->gateway);
    }
    return true;
}

static bool send_certificate(struct network *network, struct reader *request)
{
    const char *host = reader_string(request);
    struct span key = reader_bytes(request);
    if (!reader_finished(request))
        return false;
    cleanup_buffer struct buffer certificate = {0};
    struct error err;
    if (!make_authority(network, &err) ||
        !authority_issue(network->authority, host, key, &certificate, &err))
        report("%s", err.message);
    cleanup_buffer struct buffer payload = {0};
    buffer_put_string(&payload, host);
    buffer_put_bytes(&payload, buffer_span(&certificate));
    channel_queue(&network->gateway.peer.channel, MESSAGE_CERTIFICATE, &payload);
    return true;
}

static bool greet_gateway(void *context, struct error *err)
{
    struct network *network = context;
    allow_many_files(); /* sockets on their way to the gateway count, even once they are sent */
    struct gateway_setup setup = describe_setup(network->config);
    setup.roots = roots_of(network);
    requests_follow_policy(&network->requests, &setup);
    cleanup_buffer struct buffer payload = {0};
    gateway_setup_put(&payload, &setup);
    channel_queue(&network->gateway.peer.channel, MESSAGE_SETUP, &payload);
    return waits_prepare(network->requests.waits, err);
}

/* For the messages about MCP that need no decision. */
static bool answer_at_once(struct network *network, struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct net_verdict verdict;
    bool understood =
        message->type == MESSAGE_MCP_TOOLS
            ? servers_on_tools(&network->calls, &message->payload, &verdict, &arena)
            : servers_on_open(&network->calls, network->nursery, &network->gateway.peer.channel,
                              &message->payload, &verdict, &arena);
    if (understood)
        requests_answer(&network->requests, &verdict);
    return understood;
}

static bool settle(struct network *network, struct reader *payload)
{
    int64_t ticket = reader_int(payload);
    struct decider *decider = network->requests.lineages->decider;
    decider_flush(decider);
    enum net_answer answer = decider->endings.count ? NET_FAILED : NET_ALLOWED;
    requests_answer(&network->requests, &(struct net_verdict){ticket, answer, .message = ""});
    return reader_finished(payload);
}

static bool on_gateway_message(void *context, struct message *message, struct error *err)
{
    struct network *network = context;
    struct reader *payload = &message->payload;
    bool understood = false;
    switch (message->type) {
    case MESSAGE_FAILED:
        return fail(err, "%s", reader_string(payload));
    case MESSAGE_NET_REQUEST:
        understood = requests_on_request(&network->requests, payload);
        break;
    case MESSAGE_MCP_CALL:
        understood = requests_on_call(&network->requests, payload);
        break;
    case MESSAGE_NET_WITHDRAW:
        understood = requests_on_withdraw(&network->requests, payload);
        break;
    case MESSAGE_MCP_OPEN:
    case MESSAGE_MCP_TOOLS:
        understood = answer_at_once(network, message);
        break;
    case MESSAGE_MCP_SETTLE:
        understood = settle(network, payload);
        break;
    case MESSAGE_NET_OUTCOME:
        understood = requests_on_outcome(&network->requests, payload);
        if (understood)
            network->gateway.failures = 0;
        break;
    case MESSAGE_WANT_CERTIFICATE:
        understood = send_certificate(network, payload);
        break;
    default:
        break;
    }
    return understood ||
           fail(err, "it sent a malformed message of type %lld", (long long)message->type);
}

static void on_gateway_end(void *context, const char *why)
{
    struct network *network = context;
    requests_abandon(&network->requests, why);
}

static void after_gateway_messages(void *context)
{
    struct network *network = context;
    network_send(network);
    if (!network->gateway.outcomes_wait)
        decider_flush(network->requests.lineages->decider);
}

static void on_secret_loaded(void *context)
{
    struct network *network = context;
    requests_release(&network->requests);
    network_send(network);
}

struct network *network_new(const struct config *config, const struct view *view,
                            struct lineages *lineages, struct peer *shim, struct nursery *nursery,
                            struct error *err)
{
    struct network *network = allocate(sizeof *network);
    struct gateway *gateway = &network->gateway;
    *network = (struct network){
        .config = config,
        .gateway = {{greet_gateway, on_gateway_message, on_gateway_end, after_gateway_messages,
                     network},
                    .peer.channel = channel_over(-1),
                    .outcomes.channel = channel_over(-1)},
        .requests = {lineages, &network->secrets, shim, &gateway->peer, &network->calls},
        .calls = {config, lineages, &network->secrets, {view->workspace}},
        .secrets = {config, view, on_secret_loaded, network},
        .nursery = nursery,
        .publisher = {shim, gateway},
    };
    requests_init(&network->requests);
    if (secrets_open(&network->secrets, err) &&
        publisher_listen(&network->publisher, config->publish, err))
        return network;
    network_close(network);
    return NULL;
}

bool network_start(struct network *network, struct waits *waits, struct error *err)
{
    struct event_base *base = waits->base;
    network->requests.waits = waits;
    calls_start(&network->calls);
    network->gateway.base = network->secrets.base = base;
    if (network->config->publish.count)
        allow_many_files();
    return (network->config->network.secrets.count == 0 || protect_memory(err)) &&
           publisher_watch(&network->publisher, base, err);
}

struct censor network_censor(struct network *network, struct arena *arena)
{
    return calls_censor(&network->calls, arena);
}

void network_serve_inside(struct network *network, inside_server *serve, struct api *api)
{
    network->serve_inside = serve;
    network->api = api;
}

/* The gateway relies on the host's spelling, and has it certified before any decision. */
static bool on_connected(struct network *network, struct reader *payload)
{
    cleanup_buffer struct buffer same = {0};
    buffer_add(&same, payload->rest.data, payload->rest.size);
    int64_t parent = reader_int(payload); /* which is checked with each request */
    int port = reader_below(payload, UINT16_MAX + 1);
    struct endpoint dialled = {reader_string(payload), port};
    cleanup_fd int socket = channel_take_fd(&network->requests.shim->channel);
    if (!reader_finished(payload) || !endpoint_is_normal(dialled))
        return false;
    if (socket < 0)
        return true;
    if (network->serve_inside &&
        endpoint_matches((struct endpoint){API_INSIDE_HOST, API_INSIDE_PORT}, dialled))
        network->serve_inside(network->api, take_fd(&socket), parent);
    else
        gateway_hand_over(&network->gateway, (int[]){take_fd(&socket)}, 1, MESSAGE_CONNECTION,
                          &same);
    return true;
}

bool network_on_shim(struct network *network, struct message *message)
{
    switch (message->type) {
    case MESSAGE_CONNECTED:
        return on_connected(network, &message->payload);
    case MESSAGE_WANT_TRUST:
        return reader_finished(&message->payload) && send_trust(network);
    case MESSAGE_DIALLED:
        return publisher_on_dialled(&network->publisher, &message->payload);
    default:
        return false;
    }
}

void network_follow_policy(struct network *network)
{
    /* What the old policy lacked, the new one may have. */
    permits_free(&network->requests.permits);
    network->requests.permits = (struct permits){0};
    struct gateway_setup setup = describe_setup(network->config);
    requests_follow_policy(&network->requests, &setup);
    if (!network->gateway.pid)
        return;
    cleanup_buffer struct buffer payload = {0};
    gateway_rules_put(&payload, &setup);
    channel_queue(&network->gateway.peer.channel, MESSAGE_RELOADED, &payload);
    network_send(network);
}

void network_catch_up(struct network *network)
{
    if (!TAILQ_EMPTY(&network->requests.running))
        gateway_catch_up(&network->gateway);
}

void network_send(struct network *network)
{
    requests_send(&network->requests);
}

void network_stop(struct network *network)
{
    gateway_stop(&network->gateway);
    requests_finish(&network->requests);
}

void network_close(struct network *network)
{
    cleanup_buffer struct buffer advice = {0};
    permits_describe(&network->requests.permits, network->config, &advice);
    if (advice.size)
        report("%s", advice.data);
    calls_close(&network->calls);
    secrets_close(&network->secrets);
    requests_free(&network->requests);
    publisher_free(&network->publisher);
    authority_free(network->authority);
    buffer_free(&network->roots);
    free(network);
}
