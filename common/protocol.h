/* What the shim and the broker say to each other. No message names a process: the shim gives each
 * request a ticket, and the broker gives each action an id. */
#pragma once

#include "common/arena.h"
#include "common/channel.h"

enum message_type {
    /* From the shim. */
    MESSAGE_READY = 1,  /* nothing; the terminal's master side comes with it, if there is one */
    MESSAGE_FAILED,     /* string: why the session cannot start or go on */
    MESSAGE_EXEC,       /* struct exec_request */
    MESSAGE_REPOSITORY, /* ticket; string: the common git folder, or "" if that is not certain */
    MESSAGE_OUTCOME,    /* action id; enum outcome; exit status */
    MESSAGE_STOPPED,    /* the signal that stopped the session's command */
    MESSAGE_FINISHED,   /* the command's exit status; nothing runs any more */

    /* From the broker. */
    MESSAGE_VERDICT = 101,   /* ticket; action id, or 0 to refuse; string: the refusal */
    MESSAGE_FIND_REPOSITORY, /* ticket; string: git's --git-dir; count; strings: each of its -C */
    MESSAGE_SIGNAL,          /* signal; whether it is for the command's whole process group */
    MESSAGE_CONTINUE,        /* whether the command is to have the terminal's foreground */
};

enum outcome {
    OUTCOME_EXITED,
    OUTCOME_NOT_STARTED,
    OUTCOME_UNKNOWN,
};

/* Paths are resolved, as the sandbox sees them. */
struct exec_request {
    int64_t ticket;
    int64_t parent;           /* the action that the caller descends from, or 0 */
    const char *unverified;   /* why the rest cannot be relied on, or "" */
    const char *path;         /* the program's file; for a script, the script's */
    const char *installed_as; /* its name in a read-only place, or "" */
    const char *called_as;
    const char *cwd;
    /* The action whose script this goes on to run, as node does for `#!/usr/bin/env node`, or 0. */
    int64_t interprets;
    size_t interpreted_argument; /* which argument names that script */
    const char **argv;
    size_t argc; /* at least 1 */

    /* For a script, the binary that its "#!" line leads to. */
    struct {
        const char **words; /* what the kernel put before `argv` */
        size_t word_count;  /* 0 for anything but a script, and the rest is then unset */
        const char *path;
        const char *installed_as;
    } interpreter;
};

void exec_request_put(struct buffer *out, const struct exec_request *request);
/* Copies the strings into `arena`. Returns false if the payload is malformed. */
bool exec_request_read(struct reader *payload, struct exec_request *request, struct arena *arena);

void put_strings(struct buffer *out, const char *const *strings, size_t count);
const char **read_strings(struct reader *payload, size_t *count, struct arena *arena);

/* Queues a message of integers and then, unless it is NULL, one string. */
void queue_message(struct channel *channel, enum message_type type, const int64_t *numbers,
                   size_t count, const char *text);
#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define NO_NUMBERS NULL, 0
