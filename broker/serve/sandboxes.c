#include "broker/serve/sandboxes.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "broker/child.h"
#include "broker/random.h"
#include "broker/serve/keeper.h"
#include "broker/serve/scratch.h"
#include "broker/session/registry.h"
#include "broker/session/watch.h"
#include "common/clock.h"
#include "common/members.h"
#include "common/text/text.h"

enum {
    ENDING_SECONDS = 60 /* after which a keeper is taken to be stuck */
};

static struct sandbox *sandbox_named(const struct server *server, const char *id)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &server->sandboxes, link) {
        if (string_equal(sandbox->id, id))
            break;
    }
    return sandbox;
}

bool sandbox_is_usable(const struct sandbox *sandbox)
{
    return sandbox->workspace && !sandbox->ending;
}

static void add_usable(const struct server *server, struct error *err)
{
    size_t count = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &server->sandboxes, link) {
        if (sandbox_is_usable(sandbox))
            error_append(err, "%s%s", count++ ? ", " : " You have: ", sandbox->id);
    }
}

struct sandbox *sandbox_find(const struct server *server, const char *id, struct error *err)
{
    struct sandbox *sandbox = sandbox_named(server, id);
    if (sandbox && sandbox_is_usable(sandbox))
        return sandbox;
    const char *why = sandbox ? sandbox->ending : NULL;
    for (size_t i = 0; i < REMEMBERED_ENDINGS; i++) {
        if (server->endings[i].id && string_equal(server->endings[i].id, id))
            why = server->endings[i].why;
    }
    if (why)
        error_set(err, "the sandbox %s %s. Make another with create_sandbox.", id, why);
    else
        error_set(err, "you have no sandbox \"%.100s\". Make one with create_sandbox.", id);
    add_usable(server, err);
    return NULL;
}

static void begin_idling(struct sandbox *sandbox)
{
    sandbox->used_at = steady_milliseconds();
    if (sandbox_is_usable(sandbox) && !sandbox->errand_count)
        evtimer_add(sandbox->timer, &(struct timeval){sandbox->server->limits.idle_seconds});
}

/* The name is no proof: another session can take it once this one has ended. */
static bool is_keeper(const struct sandbox *sandbox, int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid == sandbox->keeper;
}

/* A session that a limit has ended leaves that in the registry. */
static const char *explain_end(struct sandbox *sandbox, const char *otherwise)
{
    cleanup_json json_t *entry =
        registry_find(sandbox->server->options->workspace->state_root, sandbox->id);
    const char *error = json_string_value(json_object_get(entry, "error"));
    return error ? arena_printf(&sandbox->arena, "has ended: %s", error) : otherwise;
}

int sandbox_connect(struct sandbox *sandbox, struct error *err)
{
    const char *state_root = sandbox->server->options->workspace->state_root;
    cleanup_fd int socket = registry_connect(state_root, sandbox->id, err);
    if (socket < 0 && err->code != ENOENT)
        return -1;
    if (socket < 0 || !is_keeper(sandbox, socket)) {
        error_set(err, "the sandbox %s %s. Make another with create_sandbox.", sandbox->id,
                  explain_end(sandbox, "has ended"));
        return -1;
    }
    sandbox->errand_count++;
    evtimer_del(sandbox->timer);
    return take_fd(&socket);
}

void sandbox_release(struct server *server, const char *id)
{
    struct sandbox *sandbox = sandbox_named(server, id);
    if (!sandbox)
        return;
    sandbox->errand_count--;
    begin_idling(sandbox);
}

void sandbox_end(struct sandbox *sandbox, const char *why)
{
    if (sandbox->ending)
        return;
    sandbox->ending = arena_string(&sandbox->arena, why);
    shutdown(sandbox->channel.socket, SHUT_WR);
    evtimer_add(sandbox->timer, &(struct timeval){ENDING_SECONDS});
}

static void on_timer(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sandbox *sandbox = argument;
    if (sandbox->ending) {
        kill(sandbox->keeper, SIGKILL);
        return;
    }
    sandbox_end(sandbox, arena_printf(&sandbox->arena, "was destroyed after %lld seconds unused",
                                      (long long)sandbox->server->limits.idle_seconds));
}

static void take_news(struct sandbox *sandbox, json_t *news)
{
    const char *workspace = json_string_value(json_object_get(news, "workspace"));
    if (!workspace) {
        const char *error = text_in(news, "error");
        sandbox_end(sandbox, arena_printf(&sandbox->arena, "failed: %s", error));
        return;
    }
    sandbox->workspace = arena_string(&sandbox->arena, workspace);
    begin_idling(sandbox);
    if (sandbox->creator)
        sandbox->tell(take_pointer(&sandbox->creator), sandbox);
}

/* Returns false once there can be no more. */
static bool read_news(struct sandbox *sandbox)
{
    struct error ignored;
    if (!client_fill(&sandbox->channel, &ignored))
        return false;
    for (json_t *news; client_next(&sandbox->channel, &news, &ignored) && news; json_decref(news))
        take_news(sandbox, news);
    return true;
}

static void on_news(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sandbox *sandbox = argument;
    if (!read_news(sandbox))
        event_del(sandbox->news);
}

static void sandbox_free(struct sandbox *sandbox)
{
    unwatch(&sandbox->exited);
    drop_event(&sandbox->news);
    drop_event(&sandbox->timer);
    client_close(&sandbox->channel);
    arena_free(&sandbox->arena);
    free(sandbox);
}

static void forget(struct ending_note *note)
{
    free(note->id);
    free(note->why);
}

static void on_exited(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct sandbox *sandbox = argument;
    struct server *server = sandbox->server;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(sandbox->keeper, &status, 0));
    while (read_news(sandbox))
        continue;
    sandbox_end(sandbox, WIFSIGNALED(status) ? "was killed"
                                             : explain_end(sandbox, "was stopped by the operator"));
    if (WIFSIGNALED(status))
        scratch_sweep(server->options->workspace->state_root);
    struct ending_note *note = &server->endings[server->ending_count++ % REMEMBERED_ENDINGS];
    forget(note);
    *note = (struct ending_note){copy_string(sandbox->id), copy_string(sandbox->ending)};
    TAILQ_REMOVE(&server->sandboxes, sandbox, link);
    if (sandbox->creator || sandbox->destroyer)
        sandbox->tell(sandbox->creator ?: sandbox->destroyer, sandbox);
    sandbox_free(sandbox);
}

static bool choose_id(struct sandbox *sandbox, struct error *err)
{
    const char *digits = random_hex(10, "a name for the sandbox", &sandbox->arena, err);
    return digits && (sandbox->id = arena_printf(&sandbox->arena, "mcp-%s", digits));
}

static bool start_keeper(struct sandbox *sandbox, struct error *err)
{
    struct event_base *base = sandbox->server->base;
    int *ours = &sandbox->channel.socket;
    cleanup_fd int theirs = -1;
    if (!child_open_channel(ours, &theirs, "the sandbox", err))
        return false;
    sandbox->news = event_new(base, *ours, EV_READ | EV_PERSIST, on_news, sandbox);
    sandbox->timer = evtimer_new(base, on_timer, sandbox);
    if (evutil_make_socket_nonblocking(*ours) < 0 || event_add(sandbox->news, NULL) < 0 ||
        (sandbox->keeper = fork()) < 0)
        return fail_errno(err, "cannot start the sandbox's process");
    if (sandbox->keeper == 0)
        keeper_run(sandbox->server, sandbox->id, theirs);
    if ((sandbox->exited = watch_process(base, sandbox->keeper, on_exited, sandbox, err)))
        return true;
    kill(sandbox->keeper, SIGKILL);
    waitpid(sandbox->keeper, NULL, 0);
    return false;
}

static bool check_room(const struct server *server, struct error *err)
{
    int64_t count = 0;
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &server->sandboxes, link)
        count++;
    if (count < server->limits.sandboxes)
        return true;
    error_set(err,
              "the operator's limit on sandboxes is %lld. Use one that you have, or call "
              "destroy_sandbox first.",
              (long long)server->limits.sandboxes);
    add_usable(server, err);
    return false;
}

struct sandbox *sandbox_create(struct server *server, struct error *err)
{
    if (!check_room(server, err))
        return NULL;
    struct sandbox *sandbox = allocate(sizeof *sandbox);
    *sandbox =
        (struct sandbox){.server = server, .started_at = steady_milliseconds(), .channel = {-1}};
    if (!choose_id(sandbox, err) || !start_keeper(sandbox, err)) {
        sandbox_free(sandbox);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&server->sandboxes, sandbox, link);
    return sandbox;
}

void sandboxes_close(struct server *server)
{
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &server->sandboxes, link)
        sandbox_end(sandbox, "was destroyed");
    while (!TAILQ_EMPTY(&server->sandboxes) && event_base_loop(server->base, EVLOOP_ONCE) == 0)
        continue;
    for (size_t i = 0; i < REMEMBERED_ENDINGS; i++)
        forget(&server->endings[i]);
}
