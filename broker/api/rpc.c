#include "broker/api/rpc.h"

#include <poll.h>
#include <sys/socket.h>

#include "broker/api/params.h"
#include "broker/session/watch.h"
#include "common/clock.h"
#include "common/members.h"
#include "common/text/text.h"
#include "mcp-proxy/salvage.h"

enum {
    MOST_OPEN_CALLS = 1024, /* of one client */
    LONGEST_ID = 256,
    RATION_MICROSECONDS = 2000,
    BACKLOG_BYTES = 1 << 20,
    HANG_UP_CHECK_MICROSECONDS = 50000,
};

struct rpc_client {
    struct rpc_server *server;
    int socket;
    struct event *readable; /* once the client has no more to say, a timer */
    struct event *writable;
    struct lines incoming;
    bool paused; /* until it has read its backlog, or its turn has come */
    bool had_turn;
    bool said_all;
    struct queue outgoing;
    TAILQ_HEAD(, rpc) calls;
    size_t call_count;
    LIST_ENTRY(rpc_client) link;
    int64_t origin;
    int output; /* the socket, unless it has two streams */
};

static bool is_backed_up(const struct rpc_client *client)
{
    return queue_size(&client->outgoing) > BACKLOG_BYTES;
}

static void queue(struct rpc_client *client, json_t *message)
{
    if (!client) {
        json_decref(message);
        return;
    }
    if (!queue_size(&client->outgoing))
        event_active(client->writable, EV_WRITE, 0);
    wire_add_message(&client->outgoing.bytes, message);
}

static json_t *error_object(enum rpc_code code, const char *message, json_t *data)
{
    return json_pack("{s:i,s:o,s:o*}", "code", code, "message", wire_from_text(message), "data",
                     data);
}

static void reject(struct rpc_client *client, json_t *id, enum rpc_code code, const char *message)
{
    queue(client, json_pack("{s:O?,s:o}", "id", id, "error", error_object(code, message, NULL)));
}

static void detach(struct rpc *rpc)
{
    if (!rpc->client)
        return;
    TAILQ_REMOVE(&rpc->client->calls, rpc, link);
    rpc->client->call_count--;
    rpc->client = NULL;
}

static void finish(struct rpc *rpc, const char *member, json_t *value)
{
    if (rpc->on_reply)
        rpc->on_reply(rpc, member, value);
    queue(rpc->id ? rpc->client : NULL, json_pack("{s:O?,s:o}", "id", rpc->id, member, value));
    detach(rpc);
    json_decref(rpc->id);
    json_decref(rpc->params);
    arena_free(&rpc->arena);
    free(rpc);
}

void rpc_reply(struct rpc *rpc, json_t *result)
{
    finish(rpc, "result", result);
}

void rpc_fail(struct rpc *rpc, enum rpc_code code, const char *message, json_t *data)
{
    finish(rpc, "error", error_object(code, message, data));
}

void rpc_notify(struct rpc *rpc, const char *method, json_t *params)
{
    json_object_set_nocheck(params, "request", rpc->id ?: json_null());
    queue(rpc->id ? rpc->client : NULL, json_pack("{s:s,s:o}", "method", method, "params", params));
}

void rpc_notify_raw(struct rpc *rpc, const char *method, json_t *params, struct span bytes)
{
    json_object_set_new_nocheck(params, "size", json_integer(bytes.size));
    rpc_notify(rpc, method, params);
    if (rpc->id && rpc->client)
        buffer_add(&rpc->client->outgoing.bytes, bytes.data, bytes.size);
}

bool rpc_is_backed_up(const struct rpc *rpc)
{
    return rpc->client && is_backed_up(rpc->client);
}

int rpc_socket(const struct rpc *rpc)
{
    return rpc->client ? rpc->client->socket : -1;
}

static struct rpc *find(const struct rpc_client *client, json_t *id)
{
    struct rpc *rpc;
    TAILQ_FOREACH (rpc, &client->calls, link) {
        if (json_equal(rpc->id, id))
            break;
    }
    return rpc;
}

struct rpc *rpc_find(const struct rpc *rpc, json_t *id)
{
    struct rpc *found = rpc->client ? find(rpc->client, id) : NULL;
    return found == rpc ? NULL : found;
}

static void cancel(struct rpc *rpc)
{
    void (*on_cancel)(struct rpc *) = rpc->on_cancel;
    rpc->on_cancel = NULL;
    if (on_cancel)
        on_cancel(rpc);
}

void rpc_abandon(struct rpc *rpc)
{
    json_decref(take_pointer(&rpc->id));
    cancel(rpc);
}

void rpc_share(struct rpc *rpc, bool shared)
{
    rpc->shared = shared;
    if (!shared && !rpc->client)
        cancel(rpc);
}

static bool start_cancel(struct rpc *rpc, struct error *err)
{
    json_t *id = NULL;
    if (!params_read(rpc, PARAMS({"request", REQUIRED, .json = &id}), err))
        return false;
    struct rpc *target = rpc_find(rpc, id);
    rpc_reply(rpc, json_pack("{s:b}", "found", target != NULL));
    if (target)
        cancel(target);
    return true;
}

static const struct rpc_method *method_named(const struct rpc_server *server, struct span name,
                                             struct error *err)
{
    static const struct rpc_method own = {"cancel", start_cancel};
    if (span_is(name, own.name))
        return &own;
    for (const struct rpc_method *const *table = server->tables; *table; table++) {
        for (const struct rpc_method *method = *table; method->name; method++) {
            if (span_is(name, method->name))
                return method;
        }
    }
    struct suggestion nearest = {.word = name};
    for (const struct rpc_method *const *table = server->tables; *table; table++) {
        for (const struct rpc_method *method = *table; method->name; method++)
            suggestion_offer(&nearest, span_of(method->name));
    }
    error_set(err, "there is no method \"%.100s\" here", name.data);
    if (nearest.best.size)
        error_append(err, "; did you mean \"%.*s\"?", SPAN_ARG(nearest.best));
    return NULL;
}

static bool is_id(json_t *id)
{
    return json_is_integer(id) || (json_is_string(id) && json_string_length(id) <= LONGEST_ID);
}

static const char *flaw_of(const struct rpc_client *client, json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *version = json_string_value(json_object_get(message, "jsonrpc"));
    if (!json_is_object(message))
        return "a message is one JSON object; there are no batches";
    if (!version || !string_equal(version, "2.0"))
        return "a message needs \"jsonrpc\": \"2.0\"";
    if (!json_is_string(json_object_get(message, "method")))
        return "a message needs a \"method\" that is a string";
    if (id && !is_id(id))
        return "an \"id\" is an integer, or a string of up to 256 bytes";
    if (id && find(client, id))
        return "an unfinished call has that \"id\"; give each call its own";
    return params && !json_is_object(params) ? "\"params\" must be an object" : NULL;
}

static void start(struct rpc_client *client, json_t *message)
{
    struct rpc *rpc = allocate(sizeof *rpc);
    *rpc = (struct rpc){.context = client->server->context,
                        .id = json_incref(json_object_get(message, "id")),
                        .params = json_incref(json_object_get(message, "params")) ?: json_object(),
                        .origin = client->origin,
                        .client = client};
    TAILQ_INSERT_TAIL(&client->calls, rpc, link);
    client->call_count++;
    json_t *name = json_object_get(message, "method");
    struct error err;
    rpc->method = method_named(client->server, span_of_json(name), &err);
    if (!rpc->method)
        rpc_fail(rpc, RPC_NO_SUCH_METHOD, err.message, NULL);
    else if (client->call_count > MOST_OPEN_CALLS && rpc->method->start != start_cancel)
        rpc_fail(rpc, RPC_OVER_LIMIT, "a connection may have 1024 unfinished calls", NULL);
    else if (!rpc->method->start(rpc, &err))
        rpc_fail(rpc, RPC_INVALID_PARAMS, err.message, NULL);
}

/* Most clients wait for ever if the answer has no id, so that is recovered if it can be. */
static void reject_unread(struct rpc_client *client, struct line line, enum rpc_code code,
                          const char *message)
{
    cleanup_salvage struct salvage salvage = {0};
    salvage_read(&salvage, line.start.size ? line.start : line.text, line.text);
    struct error ignored;
    cleanup_json json_t *id = is_present(salvage.id) ? wire_parse(salvage.id.text, &ignored) : NULL;
    reject(client, is_id(id) && !find(client, id) ? id : NULL, code, message);
}

static void reject_long_line(struct rpc_client *client, struct line line)
{
    struct error err;
    error_set(&err, "a message may take %zu MiB; send its data in parts",
              client->server->most_message_bytes >> 20);
    reject_unread(client, line, RPC_OVER_LIMIT, err.message);
}

static void on_line(struct rpc_client *client, struct line line)
{
    if (line.start.size) {
        reject_long_line(client, line);
        return;
    }
    if (strspn(line.text.data, " \t\r") >= line.text.size)
        return;
    struct error err;
    cleanup_json json_t *message = wire_parse(line.text, &err);
    const char *flaw = message ? flaw_of(client, message) : NULL;
    json_t *id = json_object_get(message, "id");
    if (!message)
        reject_unread(client, line, RPC_PARSE_ERROR, err.message);
    else if (flaw)
        reject(client, is_id(id) && !find(client, id) ? id : NULL, RPC_INVALID_REQUEST, flaw);
    else
        start(client, message);
}

static bool must_pause(const struct rpc_client *client)
{
    return is_backed_up(client) || client->had_turn || client->server->spent > RATION_MICROSECONDS;
}

static void on_next_turn(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct rpc_server *server = argument;
    server->spent = 0;
    struct rpc_client *client;
    LIST_FOREACH (client, &server->clients, link) {
        client->had_turn = false;
        if (client->paused)
            event_active(client->writable, EV_WRITE, 0);
    }
}

static void send_to_back(struct rpc_client *client)
{
    struct rpc_client *last = client;
    while (LIST_NEXT(last, link))
        last = LIST_NEXT(last, link);
    if (last == client)
        return;
    LIST_REMOVE(client, link);
    LIST_INSERT_AFTER(last, client, link);
}

/* After a turn that has used up its time, the loop is left as long for other work. */
static void on_rationed_line(struct rpc_client *client, struct line line)
{
    struct rpc_server *server = client->server;
    int64_t began = clock_microseconds(CLOCK_MONOTONIC);
    on_line(client, line);
    server->spent += clock_microseconds(CLOCK_MONOTONIC) - began;
    client->had_turn = true;
    send_to_back(client);
    int64_t rest = server->spent > RATION_MICROSECONDS ? server->spent : 0;
    event_add(server->next_turn,
              &(struct timeval){rest / MICROSECONDS_PER_SECOND, rest % MICROSECONDS_PER_SECOND});
}

static void take_lines(struct rpc_client *client)
{
    for (struct line line; !must_pause(client);) {
        if (!lines_next(&client->incoming, client->said_all, &line))
            return;
        (client->server->rationed ? on_rationed_line : on_line)(client, line);
    }
    client->paused = true;
    if (!client->said_all)
        event_del(client->readable);
}

static void tell_end(const struct rpc_client *client)
{
    if (client->server->on_client_end)
        client->server->on_client_end(client->server->context);
}

static void drop(struct rpc_client *client)
{
    tell_end(client);
    for (struct rpc *rpc; (rpc = TAILQ_FIRST(&client->calls));) {
        detach(rpc);
        if (!rpc->shared)
            cancel(rpc);
    }
    LIST_REMOVE(client, link);
    client->server->client_count--;
    drop_event(&client->readable);
    drop_event(&client->writable);
    if (client->output != client->socket)
        close(client->output);
    close(client->socket);
    lines_free(&client->incoming);
    queue_clear(&client->outgoing);
    free(client);
}

/* A client that has only shut down its sending side still gets its replies. */
static bool is_over(const struct rpc_client *client)
{
    struct pollfd state = {client->socket};
    return client->said_all &&
           ((!client->paused && !client->call_count && !queue_size(&client->outgoing)) ||
            (poll(&state, 1, 0) == 1 && state.revents & (POLLHUP | POLLERR)));
}

static void on_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct rpc_client *client = argument;
    ssize_t got = client->said_all ? 0 : lines_fill(&client->incoming, client->socket);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got == 0 && !client->said_all) {
        client->said_all = true;
        tell_end(client);
        event_del(client->readable);
        event_assign(client->readable, client->server->base, -1, EV_PERSIST, on_readable, client);
        event_add(client->readable, &(struct timeval){.tv_usec = HANG_UP_CHECK_MICROSECONDS});
    }
    if (got >= 0)
        take_lines(client);
    if (got < 0 || is_over(client))
        drop(client);
}

static bool send_outgoing(struct rpc_client *client)
{
    struct span waiting = queue_span(&client->outgoing);
    ssize_t sent = client->output == client->socket
                       ? send(client->socket, waiting.data, waiting.size, MSG_NOSIGNAL)
                       : write(client->output, waiting.data, waiting.size);
    if (sent > 0)
        queue_drop(&client->outgoing, sent);
    return sent >= 0 || errno == EAGAIN;
}

static void on_drained(struct rpc_client *client)
{
    /* Each goes to the back, so that all streams get their turn. A callback may end any call. */
    for (size_t left = client->call_count; left && client->call_count && !is_backed_up(client);
         left--) {
        struct rpc *rpc = TAILQ_FIRST(&client->calls);
        TAILQ_REMOVE(&client->calls, rpc, link);
        TAILQ_INSERT_TAIL(&client->calls, rpc, link);
        if (rpc->on_drained)
            rpc->on_drained(rpc);
    }
}

static void on_writable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct rpc_client *client = argument;
    if (queue_size(&client->outgoing) && !send_outgoing(client)) {
        drop(client);
        return;
    }
    if (queue_size(&client->outgoing))
        event_add(client->writable, NULL);
    if (client->paused && !must_pause(client)) {
        client->paused = false;
        if (!client->said_all)
            event_add(client->readable, NULL);
        take_lines(client);
    }
    if (!queue_size(&client->outgoing))
        on_drained(client);
    if (is_over(client))
        drop(client);
}

static void serve(struct rpc_server *server, int socket, int output, int64_t origin)
{
    struct rpc_client *client = allocate(sizeof *client);
    *client = (struct rpc_client){
        server,
        socket,
        event_new(server->base, socket, EV_READ | EV_PERSIST, on_readable, client),
        event_new(server->base, output, EV_WRITE, on_writable, client),
        {server->most_message_bytes}};
    client->origin = origin;
    client->output = output;
    TAILQ_INIT(&client->calls);
    LIST_INSERT_HEAD(&server->clients, client, link);
    bool fits = ++server->client_count <= server->most_clients;
    if (server->rationed && !server->next_turn)
        server->next_turn = evtimer_new(server->base, on_next_turn, server);
    bool usable = !evutil_make_socket_nonblocking(socket) &&
                  (output == socket || !evutil_make_socket_nonblocking(output));
    if (usable && !fits) {
        reject(client, NULL, RPC_OVER_LIMIT, "the session has too many connections; close some");
        send_outgoing(client);
    }
    if (!usable || !fits || event_add(client->readable, NULL) < 0)
        drop(client);
}

void rpc_serve(struct rpc_server *server, int socket)
{
    serve(server, socket, socket, 0);
}

void rpc_serve_from(struct rpc_server *server, int socket, int64_t origin)
{
    serve(server, socket, socket, origin);
}

void rpc_serve_streams(struct rpc_server *server, int input, int output)
{
    serve(server, input, output, 0);
}

void rpc_server_close(struct rpc_server *server)
{
    for (struct rpc_client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        if (queue_size(&client->outgoing))
            send_outgoing(client);
        drop(client);
    }
    drop_event(&server->next_turn);
}
