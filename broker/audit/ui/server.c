#include "broker/audit/ui/server.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"

enum {
    MOST_CONNECTIONS = 64,
    MOST_WORKERS = 16,
    CLIENT_MILLISECONDS = 10000, /* to send a request, and again to take its response */
    WORK_MILLISECONDS = 45000,
    READ_BYTES = 64 << 10,
};

struct client {
    enum {
        VACANT,
        RECEIVING,
        WORKING,
        SENDING,
        LINGERING, /* to close with input unread would reset it, and lose the response */
    } stage;
    int socket;
    int64_t deadline;
    pid_t worker;
    int from_worker;
    size_t sent;
    struct visit visit;
};

struct server {
    struct site *site;
    struct client clients[MOST_CONNECTIONS];
};

int ui_listen(int *port, struct error *err)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
    cleanup_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_MINTTL, &(int){GATEWAY_LOOPBACK_TTL + 1}, sizeof(int)) < 0 ||
        bind(fd, (void *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (void *)&address, &(socklen_t){sizeof address}) < 0) {
        error_set_errno(err, "cannot listen on 127.0.0.1:%d", *port);
        if (*port)
            error_append(err, "; choose another --port, or leave it out for a free one");
        return -1;
    }
    *port = ntohs(address.sin_port);
    return take_fd(&fd);
}

static void enter(struct client *client, int stage)
{
    client->stage = stage;
    client->deadline =
        steady_milliseconds() + (stage == WORKING ? WORK_MILLISECONDS : CLIENT_MILLISECONDS);
}

static void refuse(struct client *client, int status, const char *message)
{
    visit_refuse(&client->visit, status, message);
    enter(client, SENDING);
}

/* Returns whether it had done its work. */
static bool end_worker(struct client *client, bool by_force)
{
    int status = -1;
    if (by_force)
        kill(client->worker, SIGKILL);
    waitpid(client->worker, &status, 0);
    close(client->from_worker);
    return status == 0;
}

static void drop(struct client *client)
{
    if (client->stage == WORKING)
        end_worker(client, true);
    if (client->stage != VACANT)
        close(client->socket);
    visit_free(&client->visit);
    *client = (struct client){0};
}

static bool has_left(const struct client *client)
{
    return poll(&(struct pollfd){client->socket, POLLRDHUP}, 1, 0) > 0;
}

/* A page that has moved on leaves its requests behind, and their work is stopped. */
static bool make_room_for_worker(struct server *server)
{
    int working = 0;
    for (struct client *other = server->clients; other < server->clients + MOST_CONNECTIONS;
         other++) {
        if (other->stage == WORKING && has_left(other))
            drop(other);
        working += other->stage == WORKING;
    }
    return working < MOST_WORKERS;
}

static _Noreturn void work(const struct site *site, struct visit *visit, int result)
{
    struct error err;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !give_descriptors(&result, 1, 0))
        _exit(EXIT_FAILURE);
    site_work(site, visit);
    _exit(!fd_write_all(FIRST_GIVEN_FD, buffer_span(&visit->output), &err));
}

static void start_worker(struct server *server, struct client *client)
{
    int ends[2] = {-1, -1};
    client->worker = make_room_for_worker(server) && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (client->worker == 0)
        work(server->site, &client->visit, ends[1]);
    close_fd(&ends[1]);
    if (client->worker < 0) {
        close_fd(&ends[0]);
        refuse(client, 503, "too many requests are being answered; try again");
        return;
    }
    client->from_worker = ends[0];
    enter(client, WORKING);
}

/* Returns false at the end, or after a failure. */
static bool read_more(int fd, struct buffer *into)
{
    ssize_t count = read(fd, buffer_reserve(into, READ_BYTES), READ_BYTES);
    buffer_resize(into, into->size + MAX(count, 0));
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

static void on_request(struct server *server, struct client *client)
{
    if (!read_more(client->socket, &client->visit.input)) {
        drop(client);
        return;
    }
    enum visit_need need = site_receive(server->site, &client->visit, client->socket);
    if (need == NEEDS_HISTORY)
        start_worker(server, client);
    else if (need == NEEDS_NOTHING)
        enter(client, SENDING);
}

static void on_result(struct client *client)
{
    if (read_more(client->from_worker, &client->visit.output))
        return;
    if (end_worker(client, false))
        enter(client, SENDING);
    else
        refuse(client, 500, "the process that was answering this has failed");
}

static void on_room(struct client *client)
{
    struct span rest = span_after(buffer_span(&client->visit.output), client->sent);
    ssize_t count = send(client->socket, rest.data, rest.size, MSG_NOSIGNAL);
    client->sent += MAX(count, 0);
    if (count < 0 && errno != EAGAIN) {
        drop(client);
    } else if (client->sent == client->visit.output.size) {
        shutdown(client->socket, SHUT_WR);
        visit_free(&client->visit);
        enter(client, LINGERING);
    }
}

static void on_ready(struct server *server, struct client *client)
{
    if (client->stage == RECEIVING)
        on_request(server, client);
    else if (client->stage == WORKING)
        on_result(client);
    else if (client->stage == SENDING)
        on_room(client);
    else if (client->stage == LINGERING && read_more(client->socket, &client->visit.input))
        buffer_resize(&client->visit.input, 0);
    else
        drop(client);
}

static void on_deadline(struct client *client)
{
    if (client->stage != WORKING) {
        drop(client);
        return;
    }
    end_worker(client, true);
    refuse(client, 503, "this took too long; choose a session or a shorter time");
}

/* The connection that has idled longest gives way, so nobody can keep the page out by holding them
 * all. There is one, since fewer can be working. */
static void on_connection(struct server *server, int listener)
{
    struct client *place = NULL;
    for (struct client *other = server->clients; other < server->clients + MOST_CONNECTIONS;
         other++) {
        if (other->stage != WORKING && (!place || other->deadline < place->deadline))
            place = other;
    }
    int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (accepted < 0) {
        poll(NULL, 0, 10); /* descriptors or memory may have run out, and it stays readable */
        return;
    }
    drop(place);
    place->socket = accepted;
    enter(place, RECEIVING);
}

/* Returns the milliseconds until the first deadline, or -1. */
static int prepare_polls(const struct server *server, struct pollfd *polls)
{
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < MOST_CONNECTIONS; i++) {
        const struct client *client = &server->clients[i];
        int fd = client->stage == WORKING ? client->from_worker : client->socket;
        polls[i] = (struct pollfd){client->stage == VACANT ? -1 : fd,
                                   client->stage == SENDING ? POLLOUT : POLLIN};
        if (client->stage != VACANT)
            first = MIN(first, client->deadline);
    }
    return first == INT64_MAX ? -1 : (int)MAX(first - steady_milliseconds(), 0);
}

bool ui_serve(struct site *site, int listener, int stop, struct error *err)
{
    cleanup_free struct server *server = allocate(sizeof *server);
    server->site = site;
    struct pollfd polls[MOST_CONNECTIONS + 2], *own = polls + MOST_CONNECTIONS;
    own[0] = (struct pollfd){listener, POLLIN};
    own[1] = (struct pollfd){stop, POLLIN};
    bool sound = true;
    while (sound && !own[1].revents) {
        int timeout = prepare_polls(server, polls);
        sound = TEMP_FAILURE_RETRY(poll(polls, COUNT_OF(polls), timeout)) >= 0 ||
                fail_errno(err, "cannot wait for requests");
        for (size_t i = 0; sound && i < MOST_CONNECTIONS; i++) {
            struct client *client = &server->clients[i];
            if (polls[i].revents && client->stage != VACANT)
                on_ready(server, client);
            if (client->stage != VACANT && steady_milliseconds() >= client->deadline)
                on_deadline(client);
        }
        if (sound && own[0].revents)
            on_connection(server, listener);
    }
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        drop(&server->clients[i]);
    return sound;
}
