#include "broker/api/lifetime.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "broker/session/registry.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    REST_MILLISECONDS = 100,
    TICK_SECONDS = 5,
};

static json_t *describe_session(struct api *api)
{
    const struct registration *claim = api->options->registration;
    const struct session_facts *facts = &api->decider->facts;
    char started[32];
    struct tm parts;
    strftime(started, sizeof started, "%FT%TZ", gmtime_r(&api->lifetime.started, &parts));
    cleanup_arena struct arena arena = {0};
    return json_pack(
        "{s:i,s:s,s:s,s:i,s:o,s:s,s:o,s:s,s:o,s:s,s:s,s:b}", "api", API_VERSION, "name",
        claim->name, "id", facts->id, "pid", getpid(), "socket", wire_from_text(claim->socket_path),
        "agent", facts->agent, "workspace", wire_from_text(facts->workspace), "isolation",
        facts->isolation, "history", wire_from_text(api->options->config->history), "policy",
        sessions_policy_hash(facts, &arena), "started", started, "review", api->options->review);
}

static bool start_info(struct rpc *rpc, struct error *err)
{
    if (!params_read(rpc, NO_PARAMS, err))
        return false;
    rpc_reply(rpc, describe_session(rpc->context));
    return true;
}

/* The copy of the connection is never closed, so the caller sees its end when the process's comes.
 */
static bool start_stop(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    if (!params_read(rpc, NO_PARAMS, err))
        return false;
    fcntl(rpc_socket(rpc), F_DUPFD_CLOEXEC, 0);
    rpc_reply(rpc, json_object());
    loop_stop(api->loop);
    return true;
}

const struct rpc_method lifetime_methods[] = {
    {"session.info", start_info},
    {"session.stop", start_stop},
    {0},
};

/* Returns 0 if that cannot be told. */
static int pid_depth_of(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    cleanup_buffer struct buffer status = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, path, 1 << 20, &status, &ignored))
        return 0;
    const char *line = strstr(buffer_string(&status), "\nNSpid:");
    int depth = 0;
    for (const char *at = line ? line + 1 : ""; *at && *at != '\n'; at++)
        depth += *at == '\t';
    return depth;
}

/* Why the peer gets no service, or NULL. Every sandbox has a PID namespace of its own, so this
 * holds whatever its files may show it. A peer without a pid is in none below ours. */
static const char *objection_to(const struct lifetime *lifetime, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return "a session answers only the user who started it; connect as that user";
    int depth = peer.pid ? pid_depth_of(peer.pid) : lifetime->pid_depth;
    if (!depth)
        return "the session cannot find the process that connected in /proc; keep that process "
               "running until the first reply";
    if (depth != lifetime->pid_depth)
        return "this client is in a PID namespace below the session's, and so could be a sandbox. "
               "Connect from outside any sandbox or container, or have your container share the "
               "session's namespace (docker run --pid=host), or start the session in it";
    return NULL;
}

static void turn_away(int socket, const char *why)
{
    cleanup_buffer struct buffer line = {0};
    wire_add_message(
        &line, json_pack("{s:n,s:{s:i,s:s}}", "id", "error", "code", RPC_FAILED, "message", why));
    send(socket, line.data, line.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(socket);
}

/* Telling who the peer is takes a second descriptor. While there are none, clients wait. */
static void on_knock(int listener, short what, void *argument)
{
    (void)what;
    struct api *api = argument;
    cleanup_fd int spare = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    int socket = spare < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    close_fd(&spare);
    const char *objection = socket < 0 ? NULL : objection_to(&api->lifetime, socket);
    if (objection) {
        turn_away(socket, objection);
    } else if (socket >= 0) {
        api->lifetime.idle_seconds = 0;
        rpc_serve(&api->owner, socket);
    } else if (errno != EAGAIN) {
        event_del(api->lifetime.knocked);
        event_add(api->lifetime.rested, &MILLISECONDS(REST_MILLISECONDS));
    }
}

static void on_rested(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct api *api = argument;
    event_add(api->lifetime.knocked, NULL);
}

static void on_lifeline(int fd, short what, void *argument)
{
    (void)what;
    struct api *api = argument;
    char ignored[4096];
    ssize_t got = read(fd, ignored, sizeof ignored);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    drop_event(&api->lifetime.lifeline);
    loop_stop(api->loop);
}

static int tick_seconds(const struct api *api)
{
    return MIN(api->options->idle_seconds, TICK_SECONDS);
}

static void on_tick(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct api *api = argument;
    struct lifetime *lifetime = &api->lifetime;
    if (api->owner.client_count)
        lifetime->idle_seconds = 0;
    else if (lifetime->idle_seconds >= api->options->idle_seconds ||
             access(api->options->config->history, F_OK) < 0 ||
             access(api->options->registration->socket_path, F_OK) < 0)
        loop_stop(api->loop);
    else
        lifetime->idle_seconds += tick_seconds(api);
}

bool lifetime_start(struct api *api, struct error *err)
{
    struct lifetime *lifetime = &api->lifetime;
    const struct registration *claim = api->options->registration;
    const struct starter *starter = api->options->starter;
    if (!claim)
        return true;
    struct event_base *base = api->loop->base;
    lifetime->started = time(NULL);
    if (!(lifetime->pid_depth = pid_depth_of(getpid())))
        return fail(err, "cannot tell who connects, since /proc does not show this process");
    lifetime->knocked = event_new(base, claim->listener, EV_READ | EV_PERSIST, on_knock, api);
    lifetime->rested = evtimer_new(base, on_rested, api);
    if (api->options->idle_seconds) {
        lifetime->ticked = event_new(base, -1, EV_PERSIST, on_tick, api);
        evtimer_add(lifetime->ticked, &(struct timeval){tick_seconds(api)});
    }
    if (!starter)
        return true;
    lifetime->lifeline = event_new(base, starter->lifeline, EV_READ | EV_PERSIST, on_lifeline, api);
    return watch_event(lifetime->lifeline, err);
}

bool lifetime_on_ready(struct api *api, struct error *err)
{
    struct lifetime *lifetime = &api->lifetime;
    const struct registration *claim = api->options->registration;
    struct starter *starter = api->options->starter;
    if (!claim || lifetime->ready)
        return true;
    lifetime->ready = true;
    if (starter && starter->leaves)
        drop_event(&lifetime->lifeline);
    cleanup_json json_t *info = describe_session(api);
    return watch_event(lifetime->knocked, err) && registry_publish(claim, info, err) &&
           (!starter || starter->tell(starter, info, err));
}

void lifetime_republish(struct api *api)
{
    cleanup_json json_t *info = describe_session(api);
    struct error err;
    if (!registry_publish(api->options->registration, info, &err))
        report("`weir session list` will be out of date: %s", err.message);
}

void lifetime_stop(struct api *api)
{
    drop_event(&api->lifetime.knocked);
    drop_event(&api->lifetime.rested);
    drop_event(&api->lifetime.ticked);
    drop_event(&api->lifetime.lifeline);
    if (api->options->registration)
        close_fd(&api->options->registration->listener);
}
