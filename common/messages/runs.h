/* The messages for what the API asks of a sandbox that is already running: a run, which is one
 * command with its streams, and a call on a file. The broker numbers both. */
#pragma once

#include "common/messages/protocol.h"

enum {
    /* The shim reads no more of a run's output once this much has not been credited. */
    RUN_WINDOW_BYTES = 512 << 10,
    /* But for what is left in a stream at the end, which is at most what a pipe can hold. */
    RUN_LAST_BYTES = 1 << 20,
    RUN_ERRNO_LIMIT = 4096,
    FILE_MOST_READ_BYTES = 2 << 20,
};

enum run_stream {
    RUN_STDOUT,
    RUN_STDERR,
    RUN_STREAM_COUNT,
};

struct run_request {
    int64_t id;
    const char *cwd;
    const char **argv; /* a NULL follows them */
    size_t argc;
    const char **env; /* NAME=VALUE, to add to the plan's */
    size_t env_count;
    bool has_input;   /* or else it reads /dev/null, or its terminal */
    bool is_streamed; /* or else a little output can wait for the end */
    int rows;         /* of its terminal, or 0 for none */
    int columns;
};

struct file_request {
    int64_t id;
    const char *path; /* absolute */
    bool writes;
    int64_t offset; /* these two for reading */
    int64_t length;
    struct span data; /* and the rest for writing */
    bool appends;
    bool makes_parents;
    int mode;
};

/* Each reader copies into `arena`, and returns false if the payload is malformed. */
void run_request_put(struct buffer *out, const struct run_request *request);
bool run_request_read(struct reader *payload, struct run_request *request, struct arena *arena);
void file_request_put(struct buffer *out, const struct file_request *request);
bool file_request_read(struct reader *payload, struct file_request *request, struct arena *arena);

/* Queues a message of two numbers and some bytes, which it copies only once. */
void queue_bytes(struct channel *channel, int64_t type, int64_t id, int64_t number,
                 struct span bytes);
