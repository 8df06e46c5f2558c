/* tool_clients SOCKET CLIENTS calls|results: times `tool.call` from that many connections, each
 * with one call at a time, and with its `tool.result` after it if asked. It reads and answers as
 * decisions.c does. */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/clock.h"
#include "common/memory.h"

enum {
    MOST_CLIENTS = 64
};

static struct pollfd clients[MOST_CLIENTS];
static int client_count;
static bool with_results;
static long serial;

static void check(bool fine, const char *what)
{
    if (fine)
        return;
    fprintf(stderr, "tool_clients: %s\n", what);
    exit(1);
}

static void call(int fd)
{
    dprintf(
        fd,
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tool.call\",\"params\":{\"tool\":\"search\","
        "\"args\":{\"query\":\"number %ld\",\"limit\":10}}}\n",
        ++serial);
}

/* Returns whether the client has finished with a tool. */
static bool take_reply(int fd)
{
    char reply[4096];
    ssize_t size = read(fd, reply, sizeof reply - 1);
    check(size > 0 && reply[size - 1] == '\n', "a reply was cut short");
    reply[size] = '\0';
    check(strstr(reply, "\"result\":"), reply);
    const char *action = strstr(reply, "\"action\":");
    if (!action || !with_results)
        return true;
    dprintf(fd,
            "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tool.result\",\"params\":{\"action\":%ld,"
            "\"ok\":true,\"result\":{\"hits\":3}}}\n",
            strtol(action + strlen("\"action\":"), NULL, 10));
    return false;
}

static void make_calls(long count)
{
    long started = 0;
    for (; started < client_count && started < count; started++)
        call(clients[started].fd);
    for (long finished = 0; finished < count;) {
        check(poll(clients, client_count, -1) > 0, "cannot poll");
        for (int i = 0; i < client_count; i++) {
            if (!clients[i].revents || !take_reply(clients[i].fd))
                continue;
            finished++;
            if (started++ < count)
                call(clients[i].fd);
        }
    }
}

int main(int argc, char **argv)
{
    check(argc == 4, "usage: tool_clients SOCKET CLIENTS calls|results");
    client_count = (int)strtol(argv[2], NULL, 10);
    check(client_count > 0 && client_count <= MOST_CLIENTS, "too many or too few clients");
    with_results = strcmp(argv[3], "results") == 0;
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    for (int i = 0; i < client_count; i++) {
        clients[i] = (struct pollfd){socket(AF_UNIX, SOCK_STREAM, 0), POLLIN};
        check(connect(clients[i].fd, (void *)&address, sizeof address) == 0, "cannot connect");
    }
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        double count = strtod(line, NULL);
        check(count > 0, "each line is a number of calls");
        int64_t began = clock_microseconds(CLOCK_MONOTONIC);
        make_calls((long)count);
        double seconds = (double)(clock_microseconds(CLOCK_MONOTONIC) - began) / 1e6;
        printf("{\"seconds\": %.9f, \"verdicts\": []}\n", seconds / count);
        fflush(stdout);
    }
    return 0;
}
