/* `file.read` and `file.write`. */
#include <sys/param.h>

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "common/text/text.h"

enum {
    MOST_AT_ONCE = 64
};

struct file_wait {
    int64_t id;
    struct rpc *rpc; /* NULL once it has been cancelled */
};

bool run_calls_have_sandbox(struct rpc *rpc)
{
    const struct api *api = rpc->context;
    if (api->options->without_sandbox)
        rpc_fail(rpc, RPC_FAILED, "this session only decides; start one with a sandbox", NULL);
    return !api->options->without_sandbox;
}

const char *run_calls_place(struct rpc *rpc, const char *path, struct error *err)
{
    const struct api *api = rpc->context;
    if (!*path || strlen(path) >= PATH_MAX) {
        error_set(err, "a path must have 1 to %d bytes", PATH_MAX - 1);
        return NULL;
    }
    return *path == '/' ? path
                        : arena_printf(&rpc->arena, "%s/%s", api->options->workspace->root, path);
}

void run_calls_fail(struct rpc *rpc, const char *doing, const char *path, int code)
{
    const char *cause = code == EINVAL ? "it is not a regular file" : strerror(code);
    rpc_fail(rpc, RPC_FAILED, arena_printf(&rpc->arena, "cannot %s %s: %s", doing, path, cause),
             json_pack("{s:s}", "errno", strerrorname_np(code) ?: "EIO"));
}

static struct file_wait *find(struct api *api, int64_t id)
{
    VEC_EACH (wait, &api->runs.files) {
        if (wait->id == id)
            return wait;
    }
    return NULL;
}

static void on_cancel(struct rpc *rpc)
{
    const struct file_request *request = rpc->detail;
    find(rpc->context, request->id)->rpc = NULL;
    rpc_fail(rpc, RPC_CANCELLED, "the call was cancelled, but a write may still take place", NULL);
}

static bool send_request(struct rpc *rpc, struct file_request request, struct error *err)
{
    struct api *api = rpc->context;
    if (!(request.path = run_calls_place(rpc, request.path, err)))
        return false;
    if (!run_calls_have_sandbox(rpc))
        return true;
    if (api->runs.files.count == MOST_AT_ONCE) {
        rpc_fail(rpc, RPC_OVER_LIMIT, "a session works on 64 files at once; wait for some", NULL);
        return true;
    }
    request.id = ++api->runs.last_id;
    rpc->detail = memcpy(arena_new(&rpc->arena, struct file_request, 1), &request, sizeof request);
    rpc->on_cancel = on_cancel;
    vec_push(&api->runs.files, (struct file_wait){request.id, rpc});
    cleanup_buffer struct buffer payload = {0};
    file_request_put(&payload, &request);
    channel_queue(&api->loop->shim->channel, MESSAGE_FILE, &payload);
    peer_send(api->loop->shim);
    return true;
}

static bool start_read(struct rpc *rpc, struct error *err)
{
    struct file_request request = {.length = FILE_MOST_READ_BYTES};
    if (!params_read(rpc,
                     PARAMS({"path", REQUIRED, .string = &request.path},
                            {"offset", .number = &request.offset},
                            {"length", .number = &request.length}),
                     err))
        return false;
    request.length = MIN(request.length, FILE_MOST_READ_BYTES);
    request.offset = MIN(request.offset, INT64_MAX - 2 * FILE_MOST_READ_BYTES);
    return send_request(rpc, request, err);
}

static bool start_write(struct rpc *rpc, struct error *err)
{
    struct file_request request = {.writes = true};
    int64_t mode = 0666;
    if (!params_read(rpc,
                     PARAMS({"path", REQUIRED, .string = &request.path},
                            {"data", REQUIRED, .bytes = &request.data},
                            {"append", .flag = &request.appends}, {"mode", .number = &mode},
                            {"parents", .flag = &request.makes_parents}),
                     err))
        return false;
    if (mode > 0777)
        return fail(err, "\"mode\" must be at most 511, which is 777 in octal");
    if (request.data.size > CHANNEL_MAX_PAYLOAD - 3 * PATH_MAX) {
        rpc_fail(rpc, RPC_OVER_LIMIT, "that is too much at once; \"append\" it in parts", NULL);
        return true;
    }
    request.mode = (int)mode;
    return send_request(rpc, request, err);
}

const struct rpc_method file_methods[] = {
    {"file.read", start_read},
    {"file.write", start_write},
    {0},
};

static void reply(struct rpc *rpc, int failure, struct span bytes)
{
    const struct file_request *request = rpc->detail;
    struct span asked = {bytes.data, MIN(bytes.size, (size_t)request->length)};
    if (failure && request->writes && bytes.size)
        rpc_fail(rpc, RPC_FAILED, text_from_bytes(&rpc->arena, arena_span(&rpc->arena, bytes)),
                 json_pack("{s:s}", "errno", "EACCES"));
    else if (failure)
        run_calls_fail(rpc, request->writes ? "write" : "read", request->path, failure);
    else if (request->writes)
        rpc_reply(rpc, json_object());
    else
        rpc_reply(rpc, json_pack("{s:o,s:b}", "data", wire_from_bytes(asked), "more",
                                 asked.size < bytes.size));
}

bool file_calls_on_done(struct api *api, struct reader *payload)
{
    struct file_wait *wait = find(api, reader_int(payload));
    int failure = reader_below(payload, RUN_ERRNO_LIMIT);
    struct span bytes = reader_bytes(payload);
    if (!wait || !reader_finished(payload))
        return false;
    struct rpc *rpc = wait->rpc;
    vec_remove(&api->runs.files, wait);
    if (rpc)
        reply(rpc, failure, bytes);
    return true;
}

void file_calls_stop(struct api *api)
{
    VEC_EACH (wait, &api->runs.files) {
        if (wait->rpc)
            rpc_fail(wait->rpc, RPC_FAILED, "the session has ended", NULL);
    }
    free(take_pointer(&api->runs.files.items));
}
