/* The gateway's process. The broker starts it with their channels, and sends it each connection. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "common/clock.h"
#include "common/libraries.h"
#include "common/process.h"
#include "net-gateway/confine.h"
#include "net-gateway/greeting.h"
#include "net-gateway/heap.h"
#include "net-gateway/mcp/mediator.h"
#include "net-gateway/tunnel.h"
#include "net-gateway/upstream/dial.h"
#include "net-gateway/waiting.h"

enum {
    MANY_EXCHANGES = 128,
    CLOSING_MILLISECONDS = 900,
};

struct process {
    struct gateway gateway;
    struct event *broker_readable;
    struct event *closing_ends;
    struct error err;
    bool failed;
};

static bool on_connection(struct gateway *gateway, struct reader *payload)
{
    int64_t parent = reader_int(payload);
    int port = reader_below(payload, UINT16_MAX + 1);
    struct endpoint dialled = {reader_string(payload), port};
    int fd = channel_take_fd(&gateway->broker);
    if (fd >= 0)
        greeting_start(connection_new(gateway, fd, dialled, parent));
    return reader_finished(payload);
}

static bool on_certificate(struct gateway *gateway, struct reader *payload)
{
    const char *host = reader_string(payload);
    tls_server_certify(&gateway->tls, host, reader_bytes(payload));
    greetings_wake(gateway, host);
    return reader_finished(payload);
}

static bool on_join(struct gateway *gateway)
{
    int first = channel_take_fd(&gateway->broker);
    int second = channel_take_fd(&gateway->broker);
    tunnel_join(connection_new(gateway, first, (struct endpoint){"", 0}, 0), second);
    return true;
}

static bool on_message(struct gateway *gateway, struct message *message)
{
    switch (message->type) {
    case MESSAGE_SETUP:
        return gateway_setup_read(&message->payload, &gateway->setup, &gateway->arena);
    case MESSAGE_RELOADED:
        gateway_rules_read(&message->payload, &gateway->setup);
        mediators_follow_policy(gateway);
        return reader_finished(&message->payload);
    case MESSAGE_EXPECT_TLS: /* whatever fails here is tried again for the connection */
        tls_server_prepare(&gateway->tls);
        dial_roots(gateway);
        return reader_finished(&message->payload);
    case MESSAGE_CONNECTION:
        return on_connection(gateway, &message->payload);
    case MESSAGE_JOIN:
        return on_join(gateway);
    case MESSAGE_CERTIFICATE:
        return on_certificate(gateway, &message->payload);
    case MESSAGE_NET_VERDICT:
        return tickets_on_verdict(gateway, &message->payload);
    default:
        return false;
    }
}

static void end_closing(int fd, short what, void *gateway)
{
    (void)fd, (void)what;
    connections_close(gateway, true);
}

static void on_broker_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct process *process = argument;
    struct gateway *gateway = &process->gateway;
    if (!channel_fill(&gateway->broker, CHANNEL_NO_WAIT, &process->err)) {
        process->failed = process->err.code != EPIPE;
        gateway->closing = true;
        event_del(process->broker_readable);
        evtimer_add(process->closing_ends, &MILLISECONDS(CLOSING_MILLISECONDS));
        connections_close(gateway, false);
    }
    for (struct message message; !process->failed && channel_next(&gateway->broker, &message);) {
        if (!on_message(gateway, &message))
            process->failed = !fail(&process->err, "the broker sent a malformed message");
    }
}

static bool prepare(struct process *process, struct error *err)
{
    struct gateway *gateway = &process->gateway;
    TAILQ_INIT(&gateway->tickets);
    TAILQ_INIT(&gateway->connections);
    TAILQ_INIT(&gateway->awake);
    TAILQ_INIT(&gateway->trunks);
    TAILQ_INIT(&gateway->dialogues);
    heap_prepare();
    signal(SIGPIPE, SIG_IGN);
    prefer_prompt_wakeups();

    /* If the broker has died already, the channel has ended. */
    struct rlimit files;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NAME, "weir-gateway") < 0 ||
        getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0 ||
        !(gateway->base = event_base_new()))
        return fail_errno(err, "cannot prepare the gateway");
    process->closing_ends = evtimer_new(gateway->base, end_closing, gateway);
    process->broker_readable = event_new(gateway->base, GATEWAY_CHANNEL_FD, EV_READ | EV_PERSIST,
                                         on_broker_readable, process);
    if (!process->closing_ends || !process->broker_readable ||
        event_add(process->broker_readable, NULL) < 0)
        return fail_errno(err, "cannot start the gateway's event loop");
    return pools_open(&gateway->pools, gateway->base, err) && confine(err);
}

static bool take_turn(struct gateway *gateway, struct error *err)
{
    heap_set_thrifty(gateway->exchange_count > MANY_EXCHANGES);
    if (!connections_serve(gateway, err))
        return false;
    pools_run_due(&gateway->pools);
    return true;
}

static bool serve(struct process *process, struct error *err)
{
    struct gateway *gateway = &process->gateway;
    struct waiting waiting = {0};
    while (!gateway->closing || gateway->connection_count) {
        if (!await_events(&waiting, gateway))
            return fail_errno(err, "cannot run the gateway's event loop");
        /* A turn mostly leaves a little for the next, which need not ask the kernel for more. */
        if (process->failed || !take_turn(gateway, err) ||
            (gateway_is_busy(gateway) && !take_turn(gateway, err)))
            return false;
    }
    return true;
}

int main(void)
{
    static struct process process;
    struct gateway *gateway = &process.gateway;
    libraries_end_on_faults();
    gateway->broker = channel_over(GATEWAY_CHANNEL_FD);
    gateway->outcomes = channel_over(GATEWAY_OUTCOMES_FD);
    bool served = prepare(&process, &process.err) && serve(&process, &process.err);
    if (!served)
        queue_message(&gateway->broker, MESSAGE_FAILED, NO_NUMBERS, process.err.message);
    served &= broker_flush(gateway, &process.err);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* The kernel frees it all sooner than the libraries would, and the session is waiting. */
    _exit(served ? 0 : EXIT_WEIR_FAILED);
}
