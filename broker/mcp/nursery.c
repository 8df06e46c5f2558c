#include "broker/mcp/nursery.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "broker/child.h"
#include "broker/config/derived.h"
#include "broker/config/revision.h"
#include "common/clock.h"
#include "common/file.h"

enum {
    MAX_RUNNING = 64,
    MESSAGE_START = 1, /* a server's index and `owed_to`, with its two sockets */
    MESSAGE_REVISE,    /* packed rules, and a descriptor to close once they are in force */
    BROKER_FD = 3,
    REVISIONS_FD = 3, /* in a server's session */
};

/* What a server's session is sent, each so long after the one before, once the server has had the
 * end of its input. The last is for a session that is stuck. */
static const struct {
    int64_t after_milliseconds;
    int signal;
} endings[] = {{1000, SIGTERM}, {1000, NURSERY_KILLING_SIGNAL}, {10000, SIGKILL}};

/* The broker of a server's session. */
struct child {
    const char *name;
    pid_t pid;
    int exited; /* a pidfd */
    int messages;
    int errors;
    struct channel revisions;
    size_t signals_sent;
    int64_t deadline; /* for the next of `endings`, in milliseconds; 0 while it is in use */
};

struct brood {
    const struct session_options *options;
    struct channel broker;     /* closed once the session is over */
    struct config *config;     /* that of the options */
    struct revision *revision; /* whose rules it borrows, or NULL */
    bool outdated;             /* it could not take the latest */
    VEC(struct child) children;
};

PRINTF_LIKE(2) static void tell(int errors, const char *format, ...)
{
    cleanup_buffer struct buffer line = {0};
    buffer_add_string(&line, "weir: ");
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    buffer_add_char(&line, '\n');
    send(errors, line.data, line.size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void report_status(const char *name, int status)
{
    const char *signal = status > 128 ? sigabbrev_np(status - 128) : NULL;
    if (signal)
        report("the server %s was ended by signal %d (SIG%s)", name, status - 128, signal);
    else if (status)
        report("the server %s exited with status %d%s", name, status,
               status == EXIT_NOT_FOUND ? ": a command was not found"
               : status == EXIT_REFUSED ? ": a command was refused, or could not be run"
                                        : "");
}

static bool take_over(const struct child *child, int revisions, pid_t nursery)
{
    child_reset_signals(0);
    return prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_SET_PDEATHSIG, NURSERY_KILLING_SIGNAL) == 0 &&
           getppid() == nursery && fcntl(child->messages, F_SETFL, 0) == 0 &&
           fcntl(child->errors, F_SETFL, 0) == 0 && dup2(child->messages, STDIN_FILENO) >= 0 &&
           dup2(child->messages, STDOUT_FILENO) >= 0 && dup2(child->errors, STDERR_FILENO) >= 0 &&
           dup3(revisions, REVISIONS_FD, O_CLOEXEC) >= 0 &&
           close_range(REVISIONS_FD + 1, ~0U, 0) == 0;
}

static _Noreturn void run_server(const struct session_options *parent, size_t server,
                                 struct server_client client)
{
    struct config config = config_for_server(parent->config, server);
    int status;
    struct error err;
    struct session_options options = {parent->workspace,
                                      &config,
                                      client.agent,
                                      (char *const *)config.launch->command.items,
                                      .isolation = parent->isolation,
                                      .owed_to = client.owed_to,
                                      .revisions = REVISIONS_FD};
    if (session_run(&options, &status, &err))
        report_status(config.server->name, status);
    else
        report("cannot run the server %s: %s", config.server->name, err.message);
    _exit(0);
}

static bool fork_child(struct child *child, const struct brood *brood, size_t server,
                       struct server_client client, struct error *err)
{
    cleanup_fd int ours = -1;
    cleanup_fd int theirs = -1;
    if (!child_open_channel(&ours, &theirs, "its session", err))
        return false;
    pid_t nursery = getpid();
    if ((child->pid = fork()) == 0) {
        if (take_over(child, theirs, nursery))
            run_server(brood->options, server, client);
        _exit(EXIT_WEIR_FAILED);
    }
    if (child->pid < 0)
        return fail_errno(err, "cannot start its process");
    if ((child->exited = (int)syscall(SYS_pidfd_open, child->pid, 0)) >= 0) {
        child->revisions = channel_over(take_fd(&ours));
        return true;
    }
    error_set_errno(err, "cannot watch its process");
    kill(child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    return false;
}

static void start(struct brood *brood, struct reader *payload)
{
    const struct config *config = brood->options->config;
    size_t server = reader_below(payload, config->network.servers.count);
    struct server_client client = {.owed_to = reader_int(payload)};
    client.agent = reader_string(payload);
    cleanup_fd int messages = channel_take_fd(&brood->broker);
    cleanup_fd int errors = channel_take_fd(&brood->broker);
    if (messages < 0 || errors < 0 || payload->failed || !config->launches[server].command.count)
        return;
    struct child child = {config->network.servers.items[server].name, .messages = messages,
                          .errors = errors};
    struct error err;
    if (brood->children.count == MAX_RUNNING) {
        tell(errors,
             "cannot start the server %s: the session has the limit of %d running; close one",
             child.name, MAX_RUNNING);
    } else if (brood->outdated) {
        tell(errors,
             "cannot start the server %s: the reloaded policy did not reach it; start a new "
             "session",
             child.name);
    } else if (!fork_child(&child, brood, server, client, &err)) {
        tell(errors, "cannot start the server %s: %s", child.name, err.message);
    } else {
        vec_push(&brood->children, child);
        take_fd(&messages);
        take_fd(&errors);
    }
}

static void begin_ending(struct child *child)
{
    shutdown(child->messages, SHUT_RD);
    child->deadline = child->deadline ?: steady_milliseconds() + endings[0].after_milliseconds;
}

static void press(struct child *child)
{
    kill(child->pid, endings[child->signals_sent].signal);
    child->signals_sent += child->signals_sent + 1 < COUNT_OF(endings);
    child->deadline = steady_milliseconds() + endings[child->signals_sent].after_milliseconds;
}

/* The sockets close only now, so whoever sees their end finds the session closed in the history. */
static void reap(struct brood *brood, struct child *child)
{
    int status = 0;
    waitpid(child->pid, &status, 0);
    if (WIFSIGNALED(status))
        tell(child->errors, "the session of the server %s was ended by signal %d", child->name,
             WTERMSIG(status));
    else if (status)
        tell(child->errors, "the session of the server %s failed", child->name);
    /* A server may have passed its streams on, over a granted socket. */
    shutdown(child->errors, SHUT_RDWR);
    shutdown(child->messages, SHUT_RDWR);
    close(child->errors);
    close(child->messages);
    close(child->exited);
    channel_close(&child->revisions);
    vec_remove(&brood->children, child);
}

/* Takes both descriptors. Returns whether all was sent. */
static bool send_revision(struct channel *channel, int packed, int busy)
{
    struct error ignored;
    channel_attach(channel, packed);
    channel_attach(channel, busy);
    queue_message(channel, MESSAGE_REVISE, NO_NUMBERS, NULL);
    return channel_flush(channel, CHANNEL_NO_WAIT, &ignored) && channel->outgoing.size == 0;
}

/* No server goes on under the old rules. */
static void revise(struct brood *brood)
{
    cleanup_fd int packed = channel_take_fd(&brood->broker);
    cleanup_fd int busy = channel_take_fd(&brood->broker);
    VEC_EACH (child, &brood->children) {
        if (child->revisions.fd >= 0 && send_revision(&child->revisions, dup(packed), dup(busy)))
            continue;
        channel_close(&child->revisions);
        kill(child->pid, NURSERY_KILLING_SIGNAL);
        begin_ending(child);
    }
    struct error ignored;
    struct revision *revision = revision_unpack(packed, &brood->config->flags, &ignored);
    if ((brood->outdated = !revision))
        return;
    revision_lend(revision, brood->config);
    revision_free(brood->revision);
    brood->revision = revision;
}

static void on_broker(struct brood *brood)
{
    struct error ignored;
    if (channel_fill(&brood->broker, CHANNEL_NO_WAIT, &ignored)) {
        for (struct message message; channel_next(&brood->broker, &message);) {
            if (message.type == MESSAGE_REVISE)
                revise(brood);
            else
                start(brood, &message.payload);
        }
        return;
    }
    channel_close(&brood->broker);
    VEC_EACH (child, &brood->children)
        begin_ending(child);
}

static int timeout_of(const struct brood *brood)
{
    int64_t first = INT64_MAX;
    VEC_EACH (child, &brood->children)
        first = MIN(first, child->deadline ?: INT64_MAX);
    return first == INT64_MAX ? -1 : (int)MAX(first - steady_milliseconds(), 0);
}

static void tend_once(struct brood *brood)
{
    struct pollfd ready[1 + 2 * MAX_RUNNING] = {{brood->broker.fd, POLLIN}};
    size_t count = brood->children.count;
    for (size_t i = 0; i < count; i++) {
        const struct child *child = &brood->children.items[i];
        ready[1 + 2 * i] = (struct pollfd){child->exited, POLLIN};
        ready[2 + 2 * i] = (struct pollfd){child->deadline ? -1 : child->messages, 0};
    }
    poll(ready, 1 + 2 * count, timeout_of(brood));
    for (size_t i = count; i-- > 0;) {
        struct child *child = &brood->children.items[i];
        if (ready[1 + 2 * i].revents)
            reap(brood, child);
        else if (ready[2 + 2 * i].revents)
            begin_ending(child);
        else if (child->deadline && steady_milliseconds() >= child->deadline)
            press(child);
    }
    if (ready[0].revents)
        on_broker(brood);
}

/* It leaves the user's terminal and pipes, and only the end of its channel ends it. Its memory is
 * guarded as the broker's is, since its environment may hold secrets. */
static bool detach(int channel, const struct config *config)
{
    sigset_t all;
    sigfillset(&all);
    struct error ignored;
    return sigprocmask(SIG_SETMASK, &all, NULL) == 0 && setsid() >= 0 &&
           release_standard_streams(0, &ignored) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0 &&
           dup2(channel, BROKER_FD) >= 0 && close_range(BROKER_FD + 1, ~0U, 0) == 0 &&
           prctl(PR_SET_DUMPABLE, config->network.secrets.count == 0) == 0;
}

static _Noreturn void tend(const struct session_options *options, int channel)
{
    if (!detach(channel, options->config))
        _exit(EXIT_WEIR_FAILED);
    struct config config = *options->config;
    struct session_options own = *options;
    own.config = &config;
    struct brood brood = {&own, channel_over(BROKER_FD), &config};
    while (brood.broker.fd >= 0 || brood.children.count)
        tend_once(&brood);
    _exit(0);
}

static bool has_local_server(const struct config *config)
{
    for (size_t i = 0; i < config->network.servers.count; i++) {
        if (config->launches[i].command.count)
            return true;
    }
    return false;
}

bool nursery_open(struct nursery *nursery, const struct session_options *options, struct error *err)
{
    *nursery = (struct nursery){0};
    if (!has_local_server(options->config))
        return true;
    cleanup_fd int ours = -1;
    cleanup_fd int theirs = -1;
    if (!child_open_channel(&ours, &theirs, "the process that runs MCP servers", err))
        return false;
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "cannot start the process that runs MCP servers");
    if (pid == 0)
        tend(options, theirs);
    *nursery = (struct nursery){pid, channel_over(take_fd(&ours))};
    return true;
}

static bool send_queued(struct nursery *nursery, struct error *err)
{
    if (!channel_flush(&nursery->channel, CHANNEL_NO_WAIT, err))
        return fail_within(err, "the process that starts MCP servers has gone");
    return nursery->channel.outgoing.size == 0 ||
           fail(err, "too many MCP servers are waiting to start; try again");
}

bool nursery_start(struct nursery *nursery, size_t server, struct server_client client,
                   int messages, int errors, struct error *err)
{
    cleanup_fd int first = messages;
    cleanup_fd int second = errors;
    if (!nursery->pid)
        return fail(err, "this session starts no MCP servers");
    if (!send_queued(nursery, err))
        return false;
    channel_attach(&nursery->channel, take_fd(&first));
    channel_attach(&nursery->channel, take_fd(&second));
    cleanup_buffer struct buffer payload = {0};
    buffer_put_int(&payload, (int64_t)server);
    buffer_put_int(&payload, client.owed_to);
    buffer_put_string(&payload, client.agent);
    channel_queue(&nursery->channel, MESSAGE_START, &payload);
    return send_queued(nursery, err);
}

bool nursery_check_listening(struct nursery *nursery, struct error *err)
{
    /* If it has gone, so have its servers. */
    struct pollfd room = {nursery->channel.fd, POLLOUT};
    return poll(&room, 1, 0) == 1 ||
           fail(err, "the process that starts MCP servers is not keeping up; try again");
}

void nursery_revise(struct nursery *nursery, int packed, int busy)
{
    if (!send_revision(&nursery->channel, packed, busy))
        channel_close(&nursery->channel); /* which ends the servers */
}

void nursery_close(struct nursery *nursery)
{
    if (!nursery->pid)
        return;
    channel_close(&nursery->channel);
    TEMP_FAILURE_RETRY(waitpid(nursery->pid, NULL, 0));
    *nursery = (struct nursery){0};
}
