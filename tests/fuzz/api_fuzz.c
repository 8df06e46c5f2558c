/* Whatever a client sends, it gets back only whole JSON-RPC messages, and each call ends once. */
#include <sys/param.h>
#include <sys/socket.h>

#include "broker/api/params.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool start_echo(struct rpc *rpc, struct error *err)
{
    const char *string = "";
    struct string_list strings;
    struct span bytes = {0};
    bool flag;
    int64_t number, milliseconds;
    json_t *object = NULL;
    if (!params_read(rpc,
                     PARAMS({"s", .string = &string}, {"l", .strings = &strings},
                            {"b", .bytes = &bytes}, {"f", .flag = &flag}, {"n", .number = &number},
                            {"t", .milliseconds = &milliseconds}, {"o", .object = &object}),
                     err))
        return false;
    rpc_reply(rpc, json_pack("[o,o,O?]", wire_from_text(string), wire_from_bytes(bytes), object));
    return true;
}

static void end_wait(struct rpc *rpc)
{
    --*(int *)rpc->context;
    rpc_fail(rpc, RPC_CANCELLED, "cancelled", NULL);
}

static bool start_wait(struct rpc *rpc, struct error *err)
{
    (void)err;
    ++*(int *)rpc->context;
    rpc->on_cancel = end_wait;
    rpc_notify(rpc, "waiting", json_object());
    return true;
}

/* Bytes past ASCII stand for pieces of requests, which mutation alone would seldom find. */
static void expand(struct buffer *out, const uint8_t *data, size_t size)
{
    static const char *const pieces[] = {
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"echo\",\"params\":{",
        "{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"wait\"}\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"cancel\",\"params\":{\"request\":2}}\n",
        "\"b\":{\"base64\":\"/w==\"}",
        "\"l\":[\"a\"]",
        "\"t\":1",
        "\"o\":{\"a\":1.5}",
        "}}\n",
    };
    for (size_t i = 0; i < size; i++) {
        if (data[i] >= 0xC0 && data[i] < 0xF0)
            buffer_add_string(out, pieces[data[i] % COUNT_OF(pieces)]);
        else
            buffer_add_char(out, data[i]);
    }
}

static void check_replies(int socket)
{
    struct lines replies = {.limit = SIZE_MAX};
    while (lines_fill(&replies, socket) > 0)
        continue;
    for (struct line line; lines_next(&replies, false, &line);) {
        struct error err;
        cleanup_json json_t *reply = wire_parse(line.text, &err);
        require(json_object_size(reply) == 3 && json_object_get(reply, "jsonrpc"));
    }
    lines_free(&replies);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct rpc_method methods[] = {{"echo", start_echo}, {"wait", start_wait}, {0}};
    static const struct rpc_method *const tables[] = {methods, NULL};
    cleanup_buffer struct buffer text = {0};
    expand(&text, data, MIN(size, 1000));
    int waiting = 0, ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    require(write(ends[0], buffer_string(&text), text.size) == (ssize_t)text.size);
    shutdown(ends[0], SHUT_WR);

    struct rpc_server server = {event_base_new(), tables, &waiting, 500, 1};
    rpc_serve(&server, ends[1]);
    event_base_loop(server.base, EVLOOP_NONBLOCK);
    rpc_server_close(&server);
    event_base_free(server.base);
    require(waiting == 0);
    check_replies(ends[0]);
    close(ends[0]);
    return 0;
}
