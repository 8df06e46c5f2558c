#include "broker/mcp/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <resolv.h>
#include <signal.h>
#include <sys/param.h>

#include "common/messages/mcp.h"
#include "common/process.h"

enum {
    CHUNK_BYTES = 256 << 10
};

/* Where the gateway's stream stands, between one chunk and the next. */
struct stream {
    enum {
        AT_START,
        IN_MESSAGE,
        IN_STDERR,
        IN_DROPPED,
        IN_STATUS,
        ENDED,
    } state;
    int status;
};

/* Each direction has a thread and blocks, since the client may share its descriptors' flags. For
 * the same reason, they may be non-blocking already. */
static bool wait_if_blocked(int fd, short event)
{
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, event}, 1, -1) != 0);
}

static size_t read_some(int fd, char *chunk)
{
    ssize_t size;
    while ((size = read(fd, chunk, CHUNK_BYTES)) < 0 && wait_if_blocked(fd, POLLIN))
        continue;
    return MAX(size, 0);
}

static bool write_all(int fd, struct span bytes)
{
    while (bytes.size) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0 && !wait_if_blocked(fd, POLLOUT))
            return false;
        bytes = span_after(bytes, MAX(written, 0));
    }
    return true;
}

/* A client that never reads stderr must not hold up the messages. */
static bool write_stderr(struct span bytes)
{
    while (bytes.size) {
        struct pollfd room = {STDERR_FILENO, POLLOUT};
        if (poll(&room, 1, 0) != 1 || room.revents != POLLOUT)
            return false;
        ssize_t written = write(STDERR_FILENO, bytes.data, MIN(bytes.size, (size_t)PIPE_BUF));
        if (written < 0)
            return false;
        bytes = span_after(bytes, written);
    }
    return true;
}

static void *copy_input(void *argument)
{
    int gateway = (int)(intptr_t)argument;
    cleanup_free char *chunk = reallocate(NULL, 1, CHUNK_BYTES);
    for (size_t size; (size = read_some(STDIN_FILENO, chunk));) {
        if (!write_all(gateway, (struct span){chunk, size}))
            break;
    }
    shutdown(gateway, SHUT_WR);
    return NULL;
}

/* Up to and with the end of the line, or else all. */
static size_t line_size(struct span bytes)
{
    const char *end = memchr(bytes.data, '\n', bytes.size);
    return end ? (size_t)(end + 1 - bytes.data) : bytes.size;
}

static bool is_mark(char c)
{
    return c == MCP_MARK_STDERR || c == MCP_MARK_EXIT;
}

static size_t messages_size(struct span bytes)
{
    size_t size = line_size(bytes);
    while (size < bytes.size && !is_mark(bytes.data[size]))
        size += line_size(span_after(bytes, size));
    return size;
}

static void add_digits(int *status, struct span digits)
{
    for (size_t i = 0; i < digits.size && digits.data[i] != '\n'; i++)
        *status = (*status * 10 + digits.data[i] - '0') & 0xFF;
}

/* Returns false if the client no longer reads. */
static bool deliver(struct stream *stream, struct span bytes)
{
    while (bytes.size && stream->state != ENDED) {
        if (stream->state == AT_START && is_mark(*bytes.data)) {
            stream->state = *bytes.data == MCP_MARK_EXIT ? IN_STATUS : IN_STDERR;
            bytes = span_after(bytes, 1);
            continue;
        }
        if (stream->state == AT_START)
            stream->state = IN_MESSAGE;
        struct span part = {bytes.data,
                            stream->state == IN_MESSAGE ? messages_size(bytes) : line_size(bytes)};
        if (stream->state == IN_MESSAGE && !write_all(STDOUT_FILENO, part))
            return false;
        if (stream->state == IN_STDERR && !write_stderr(part))
            stream->state = IN_DROPPED;
        if (stream->state == IN_STATUS)
            add_digits(&stream->status, part);
        if (part.data[part.size - 1] == '\n')
            stream->state = stream->state == IN_STATUS ? ENDED : AT_START;
        bytes = span_after(bytes, part.size);
    }
    return true;
}

static bool copy_output(int gateway, int *status, struct error *err)
{
    cleanup_free char *chunk = reallocate(NULL, 1, CHUNK_BYTES);
    struct stream stream = {AT_START};
    for (size_t size; stream.state != ENDED && (size = read_some(gateway, chunk));) {
        if (!deliver(&stream, (struct span){chunk, size}))
            return fail_errno(err, "cannot write to the MCP client");
    }
    *status = stream.status;
    return stream.state == ENDED || fail(err, "the connection to the session's gateway has ended");
}

/* getaddrinfo would load the modules that an image's nsswitch.conf names. The shim's answer ends
 * with its one address. */
int relay_dial(const char *host, int port, const char *what, struct error *err)
{
    unsigned char answer[NS_PACKETSZ];
    int size = res_query(host, ns_c_in, ns_t_a, answer, sizeof answer);
    if (size < NS_HFIXEDSZ || size > (int)sizeof answer) {
        error_set(err, "cannot look up %s", what);
        return -1;
    }
    struct sockaddr_in address = {AF_INET, htons(port)};
    memcpy(&address.sin_addr, answer + size - NS_INADDRSZ, NS_INADDRSZ);
    cleanup_fd int dialled = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (dialled < 0 || connect(dialled, (struct sockaddr *)&address, sizeof address) < 0 ||
        setsockopt(dialled, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0) {
        error_set_errno(err, "cannot connect to %s", what);
        return -1;
    }
    return take_fd(&dialled);
}

/* The socket stays open, since the other thread may use it until the process ends. */
static bool relay(const char *server, int *status, struct error *err)
{
    cleanup_buffer struct buffer greeting = {0};
    buffer_printf(&greeting, "%s\n", server);
    int gateway = relay_dial(MCP_HOST ".", MCP_PORT, "the session's gateway", err);
    if (gateway < 0)
        return false;
    if (!write_all(gateway, buffer_span(&greeting)))
        return fail_errno(err, "cannot write to the session's gateway");
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, CHUNK_BYTES);
    prefer_prompt_wakeups();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if ((errno = start_detached_thread(copy_input, (void *)(intptr_t)gateway)))
        return fail_errno(err, "cannot start a thread");
    return copy_output(gateway, status, err);
}

int relay_run(char *const *argv)
{
    signal(SIGPIPE, SIG_IGN);
    int status;
    struct error err;
    if (relay(argv[0], &status, &err))
        return status;
    cleanup_buffer struct buffer line = {0};
    buffer_printf(&line, "weir: the MCP server %s: %s\n", argv[0], err.message);
    write_stderr(buffer_span(&line));
    return EXIT_WEIR_FAILED;
}
