/* A run's standard streams. They are real pipes, or a terminal, and their bytes pass to and from
 * the broker as messages. */
#pragma once

#include "common/messages/runs.h"
#include "common/queue.h"

/* The shim's end of one. It is what its event points to. */
struct port {
    struct streams *streams; /* NULL once the run has ended, when output is thrown away */
    int fd;
    int events; /* the epoll descriptor */
    bool is_watched;
    struct queue waiting;
};

/* Set the first four members. */
struct streams {
    const struct run_request *request;
    struct channel *broker;
    int events;
    int64_t credit;

    struct port *outputs[RUN_STREAM_COUNT]; /* a terminal has only the first */
    struct port *input;                     /* or NULL */
    /* The command's ends of the outputs. While they are open, its exit wakes the shim only once. */
    int kept[RUN_STREAM_COUNT];
    int64_t input_bytes; /* in all */
    bool input_ends;     /* after what is waiting */
    bool is_within_line;
};

/* Sets the command's three. The caller is to close the first of them. Sets errno. */
bool streams_open(struct streams *streams, int theirs[3]) MUST_CHECK;
/* Sends what the outputs hold by now. Each is then drained for as long as anything has it open. */
void streams_close(struct streams *streams);

/* These two may come before streams_open. */
void streams_add_input(struct streams *streams, struct span bytes, bool is_last);
void streams_add_credit(struct streams *streams, int64_t bytes);
void streams_resize(const struct streams *streams, int rows, int columns);
/* The command's next write to that pipe fails. Does nothing to a terminal. */
void streams_close_output(struct streams *streams, enum run_stream stream);
/* Sends Weir's own words as the command's. */
void streams_complain(struct streams *streams, const char *message);

void port_on_ready(struct port *port);
