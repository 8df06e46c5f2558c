#include "shell-shim/commands/streams.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>

#include "common/text/text.h"
#include "shell-shim/commands/job.h"

enum {
    READ_BYTES = 64 << 10,
    WORTH_SENDING_BYTES = 32 << 10,
};

static struct port *port_new(struct streams *streams)
{
    struct port *port = allocate(sizeof *port);
    *port = (struct port){streams, -1, streams->events};
    return port;
}

/* A pipe that has hung up would be reported whatever it was watched for, so it is taken out. */
static bool watch(struct port *port, uint32_t events)
{
    if (port->fd < 0 || port->is_watched == (events != 0))
        return true;
    struct epoll_event event = {events, {port}};
    if (epoll_ctl(port->events, events ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, port->fd, &event) < 0)
        return false;
    port->is_watched = events;
    return true;
}

static void port_close(struct port *port)
{
    watch(port, 0);
    close_fd(&port->fd);
}

static void port_free(struct port *port)
{
    port_close(port);
    queue_clear(&port->waiting);
    free(port);
}

static bool watch_outputs(struct streams *streams)
{
    bool watched = true;
    for (size_t i = 0; i < RUN_STREAM_COUNT && streams->outputs[i]; i++)
        watched &= watch(streams->outputs[i], streams->credit > 0 ? EPOLLIN : 0);
    return watched;
}

static void send_output(struct streams *streams, struct port *port)
{
    if (queue_size(&port->waiting))
        queue_bytes(streams->broker, MESSAGE_RUN_OUTPUT, streams->request->id,
                    port == streams->outputs[RUN_STDERR], queue_span(&port->waiting));
    queue_clear(&port->waiting);
}

/* Returns how much it read. The port is closed at the end of its stream. */
static size_t read_output(struct port *port, size_t most)
{
    static char bytes[READ_BYTES];
    ssize_t got = read(port->fd, bytes, MIN(most, sizeof bytes));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        port_close(port);
    if (got <= 0)
        return 0;
    if (port->streams)
        queue_add(&port->waiting, (struct span){bytes, got});
    return got;
}

/* What a command will not take is dropped, as it is in a shell's pipeline. */
static void feed(struct streams *streams)
{
    struct port *port = streams->input;
    struct span bytes = queue_span(&port->waiting);
    ssize_t written = bytes.size ? write(port->fd, bytes.data, bytes.size) : 0;
    if (written >= 0 || errno != EAGAIN)
        queue_drop(&port->waiting, written >= 0 ? (size_t)written : bytes.size);
    watch(port, queue_size(&port->waiting) ? EPOLLOUT : 0);
    if (queue_size(&port->waiting))
        return;
    if (streams->input_ends)
        port_close(port);
    queue_message(streams->broker, MESSAGE_RUN_FED,
                  NUMBERS(streams->request->id, streams->input_bytes), NULL);
}

void port_on_ready(struct port *port)
{
    struct streams *streams = port->streams;
    if (!streams) {
        read_output(port, READ_BYTES);
        if (port->fd < 0)
            port_free(port);
    } else if (port == streams->input) {
        feed(streams);
    } else if (streams->credit > 0) {
        streams->credit -= read_output(port, streams->credit);
        if (streams->request->is_streamed || queue_size(&port->waiting) >= WORTH_SENDING_BYTES)
            send_output(streams, port);
        watch_outputs(streams);
    }
}

/* A terminal's input ends with Ctrl-D at the start of a line. One within a line only sends that. */
void streams_add_input(struct streams *streams, struct span bytes, bool is_last)
{
    struct port *port = streams->input = streams->input ?: port_new(streams);
    queue_add(&port->waiting, bytes);
    streams->input_bytes += bytes.size;
    if (bytes.size)
        streams->is_within_line = bytes.data[bytes.size - 1] != '\n';
    if (is_last && streams->request->rows)
        queue_add(&port->waiting, (struct span){"\4\4", 1 + streams->is_within_line});
    streams->input_ends = is_last;
    if (streams->outputs[RUN_STDOUT])
        feed(streams);
}

void streams_add_credit(struct streams *streams, int64_t bytes)
{
    streams->credit += bytes;
    watch_outputs(streams);
}

void streams_close_output(struct streams *streams, enum run_stream stream)
{
    if (streams->outputs[stream] && !streams->request->rows)
        port_close(streams->outputs[stream]);
}

void streams_resize(const struct streams *streams, int rows, int columns)
{
    if (streams->outputs[RUN_STDOUT])
        ioctl(streams->outputs[RUN_STDOUT]->fd, TIOCSWINSZ, &(struct winsize){rows, columns});
}

static struct port *add_output(struct streams *streams, enum run_stream stream)
{
    streams->kept[stream] = -1;
    return streams->outputs[stream] = port_new(streams);
}

static bool open_pipe(struct port *port, bool is_input, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    port->fd = ends[is_input];
    *theirs = ends[!is_input];
    return fcntl(port->fd, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_pipes(struct streams *streams, int theirs[3])
{
    for (size_t i = 0; i < RUN_STREAM_COUNT; i++) {
        if (!open_pipe(add_output(streams, i), false, &streams->kept[i]))
            return false;
        theirs[STDOUT_FILENO + i] = streams->kept[i];
    }
    /* Programs such as ripgrep search their input if it is a pipe, even an empty one. */
    return streams->input ? open_pipe(streams->input, true, &theirs[STDIN_FILENO])
                          : (theirs[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;
}

static bool open_terminal(struct streams *streams, int theirs[3])
{
    struct port *output = add_output(streams, RUN_STDOUT);
    int *terminal = &streams->kept[RUN_STDOUT];
    if (!terminal_create(&output->fd, terminal) || fcntl(output->fd, F_SETFL, O_NONBLOCK) < 0)
        return false;
    streams_resize(streams, streams->request->rows, streams->request->columns);
    theirs[STDOUT_FILENO] = theirs[STDERR_FILENO] = *terminal;
    return (theirs[STDIN_FILENO] = fcntl(*terminal, F_DUPFD_CLOEXEC, 0)) >= 0 &&
           (streams->input->fd = fcntl(output->fd, F_DUPFD_CLOEXEC, 0)) >= 0;
}

bool streams_open(struct streams *streams, int theirs[3])
{
    const struct run_request *request = streams->request;
    bool has_waited = streams->input;
    if (!has_waited && (request->has_input || request->rows))
        streams->input = port_new(streams);
    theirs[STDIN_FILENO] = -1;
    if (!(request->rows ? open_terminal : open_pipes)(streams, theirs) || !watch_outputs(streams))
        return false;
    if (has_waited)
        feed(streams);
    return true;
}

void streams_complain(struct streams *streams, const char *message)
{
    struct buffer *out =
        &(streams->outputs[RUN_STDERR] ?: streams->outputs[RUN_STDOUT])->waiting.bytes;
    buffer_add_string(out, "weir: ");
    text_add_printable(out, span_of(message), ESCAPE_NEWLINES);
    buffer_add_string(out, streams->request->rows ? "\r\n" : "\n");
}

void streams_close(struct streams *streams)
{
    if (streams->input)
        port_free(take_pointer(&streams->input));
    for (size_t i = 0; i < RUN_STREAM_COUNT && streams->outputs[i]; i++) {
        struct port *port = streams->outputs[i];
        close_fd(&streams->kept[i]);
        for (size_t left = RUN_LAST_BYTES, got = 1; left && got; left -= got)
            got = read_output(port, left);
        send_output(streams, port);
        port->streams = NULL;
        if (port->fd < 0 || !watch(port, EPOLLIN))
            port_free(port);
    }
}
