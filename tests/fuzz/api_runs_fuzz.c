/* Whatever a microVM says about commands and files, each call gets exactly one reply. */
#include <sys/socket.h>

#include "broker/api/api.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"
#include "tests/unit/broker_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The session numbers the first four from 1. */
static const char *const calls[][2] = {
    {"command.run", "{\"argv\":[\"a\"],\"keep_stdin\":true,\"stream\":true}"},
    {"command.run", "{\"argv\":[\"b\"],\"timeout\":1000,\"stdin\":\"input\"}"},
    {"file.read", "{\"path\":\"c\",\"length\":3}"},
    {"file.write", "{\"path\":\"d\",\"data\":\"\"}"},
    {"command.input", "{\"request\":0,\"data\":\"ab\"}"},
    {"command.input", "{\"request\":0,\"data\":\"cd\"}"},
    {"cancel", "{\"request\":3}"},
    {"cancel", "{\"request\":4}"},
};

static struct rig *rig;

static void end_session(void)
{
    rig_free(&rig);
}

static void play(struct api *api, struct span *input)
{
    static const struct {
        int64_t type;
        const char *shape;
    } messages[] = {{MESSAGE_RUN_OUTPUT, "nns"},  {MESSAGE_RUN_FED, "nn"},
                    {MESSAGE_RUN_ENDED, "nnnnn"}, {MESSAGE_FILE_DONE, "nNs"},
                    {MESSAGE_RUN_OUTPUT, NULL},   {MESSAGE_FILE_DONE, "nns"}};
    size_t choice = next_byte(input) % COUNT_OF(messages);
    cleanup_buffer struct buffer payload = {0};
    next_payload(input, messages[choice].shape, &payload);
    struct message message = {messages[choice].type, {buffer_span(&payload)}};
    if (message.type == MESSAGE_FILE_DONE)
        file_calls_on_done(api, &message.payload);
    else
        run_calls_on_shim(api, &message);
}

static void check_replies(int socket)
{
    struct lines replies = {.limit = SIZE_MAX};
    while (lines_fill(&replies, socket) > 0)
        continue;
    size_t count = 0;
    for (struct line line; lines_next(&replies, false, &line);) {
        struct error err;
        cleanup_json json_t *reply = wire_parse(line.text, &err);
        require(reply);
        count += json_object_get(reply, "id") != NULL;
    }
    require(count == COUNT_OF(calls));
    lines_free(&replies);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct rpc_method *const tables[] = {command_methods, command_control_methods,
                                                      file_methods, NULL};
    if (!rig) {
        rig = rig_new();
        atexit(end_session);
    }
    struct loop loop = {.shim = &rig->shim, .network = rig->network, .base = event_base_new()};
    struct session_options options = {.workspace = &rig->workspace};
    struct api api = {&options, &loop, &rig->decider, {loop.base, tables, &api, 1000, 1}};
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        dprintf(ends[0], "{\"jsonrpc\":\"2.0\",\"id\":%zu,\"method\":\"%s\",\"params\":%s}\n", i,
                calls[i][0], calls[i][1]);
    rpc_serve(&api.owner, ends[1]);
    event_base_loop(loop.base, EVLOOP_NONBLOCK);
    require(api.runs.command_count == 2 && api.runs.files.count == 2);

    struct span input = {(const char *)data, size};
    for (int turns = 0; input.size && turns < 32; turns++)
        play(&api, &input);
    run_calls_stop(&api);
    file_calls_stop(&api);
    rpc_server_close(&api.owner);
    event_base_free(loop.base);
    channel_discard(&rig->shim.channel);
    check_replies(ends[0]);
    close(ends[0]);
    return 0;
}
