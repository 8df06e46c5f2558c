#include "broker/serve/errand.h"

#include <sys/socket.h>

#include "broker/session/watch.h"
#include "common/clock.h"
#include "common/members.h"

enum {
    MOST_ERRANDS = 128,
    GRACE_MILLISECONDS = 15000, /* for a session to report that the time is up */
};

static void errand_free(struct errand *errand, struct server *server)
{
    event_free(errand->readable);
    event_free(errand->writable);
    event_free(errand->overdue);
    client_close(&errand->session);
    queue_clear(&errand->request);
    excerpt_free(&errand->stdout_part);
    excerpt_free(&errand->stderr_part);
    sandbox_release(server, errand->sandbox_id);
    server->errand_count--;
    free(errand->sandbox_id);
    free(errand);
}

static void conclude(struct errand *errand, json_t *result, const char *failure)
{
    struct server *server = errand->rpc->context;
    errand->finish(errand, result, failure);
    errand_free(errand, server);
}

static void on_cancel(struct rpc *rpc)
{
    conclude(rpc->detail, NULL, "it was cancelled");
}

static void on_overdue(int fd, short what, void *errand)
{
    (void)fd, (void)what;
    conclude(errand, NULL, "the sandbox did not answer within the time limit");
}

static void take_output(struct errand *errand, json_t *params)
{
    const char *stream = text_in(params, "stream");
    cleanup_buffer struct buffer bytes = {0};
    if (wire_to_bytes(json_object_get(params, "data"), &bytes))
        excerpt_add(string_equal(stream, "stdout") ? &errand->stdout_part : &errand->stderr_part,
                    buffer_span(&bytes));
}

static void on_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct errand *errand = argument;
    struct error err;
    if (!client_fill(&errand->session, &err)) {
        conclude(errand, NULL, err.code == EPIPE ? "the sandbox ended meanwhile" : err.message);
        return;
    }
    for (;;) {
        cleanup_json json_t *message = NULL;
        if (client_next(&errand->session, &message, &err) && !message)
            return;
        if (!json_object_get(message, "method")) {
            cleanup_json json_t *result = client_result(message, &err);
            conclude(errand, result, result ? NULL : err.message);
            return;
        }
        take_output(errand, json_object_get(message, "params"));
    }
}

/* A failure shows as the end of the replies. */
static void on_writable(int fd, short what, void *argument)
{
    (void)what;
    struct errand *errand = argument;
    struct span rest = queue_span(&errand->request);
    ssize_t sent = send(fd, rest.data, rest.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0)
        queue_drop(&errand->request, sent);
    if (sent < 0 && errno != EAGAIN)
        shutdown(fd, SHUT_RDWR);
    else if (queue_size(&errand->request))
        event_add(errand->writable, NULL);
}

static bool watch(struct errand *errand, struct event_base *base, struct error *err)
{
    int socket = errand->session.socket;
    errand->readable = event_new(base, socket, EV_READ | EV_PERSIST, on_readable, errand);
    errand->writable = event_new(base, socket, EV_WRITE, on_writable, errand);
    errand->overdue = evtimer_new(base, on_overdue, errand);
    int64_t patience = errand->milliseconds + GRACE_MILLISECONDS;
    evtimer_add(errand->overdue, &MILLISECONDS(patience));
    return watch_event(errand->readable, err) && watch_event(errand->writable, err);
}

bool errand_start(struct errand plan, struct rpc *rpc, struct sandbox *sandbox, const char *method,
                  json_t *params, struct error *err)
{
    struct server *server = rpc->context;
    cleanup_json json_t *request =
        json_pack("{s:i,s:s,s:o}", "id", 1, "method", method, "params", params);
    if (server->errand_count == MOST_ERRANDS)
        return fail(err, "%d calls are running, which is the limit. Wait for one to end.",
                    MOST_ERRANDS);
    if ((plan.session.socket = sandbox_connect(sandbox, err)) < 0)
        return false;
    struct errand *errand = allocate(sizeof *errand);
    *errand = plan;
    errand->rpc = rpc;
    errand->sandbox_id = copy_string(sandbox->id);
    errand->stdout_part.room = errand->stderr_part.room = server->limits.output_bytes;
    wire_add_message(&errand->request.bytes, take_pointer(&request));
    server->errand_count++;
    if (!watch(errand, server->base, err)) {
        errand_free(errand, server);
        return false;
    }
    rpc->detail = errand;
    rpc->on_cancel = on_cancel;
    return true;
}
