/* What the broker says to the shim and the gateway, and they to it. No message names a process:
 * the asker gives each request a ticket, and the broker gives each action an id. */
#pragma once

#include "common/arena.h"
#include "common/messages/channel.h"

enum message_type {
    /* From the shim. */
    MESSAGE_READY = 1,  /* nothing; the terminal's master side comes with it, if there is one */
    MESSAGE_FAILED,     /* string: why the session cannot start or go on */
    MESSAGE_EXEC,       /* struct exec_request */
    MESSAGE_REPOSITORY, /* ticket; string: the common git folder, or "" if that is not certain */
    MESSAGE_OUTCOME,    /* action id; enum outcome; exit status; override_set */
    MESSAGE_STOPPED,    /* the signal that stopped the session's command */
    MESSAGE_FINISHED,   /* the command's exit status; nothing runs any more */
    MESSAGE_CONNECTED,  /* a socket; the action that dialled, or 0; port; string: host */
    MESSAGE_WANT_TRUST, /* nothing; a program waits to read one of the trust files */
    MESSAGE_CAUGHT_UP,  /* nothing; answers one MESSAGE_CATCH_UP */
    MESSAGE_DIALLED,    /* ticket; whether something listens, and if so a socket */
    MESSAGE_RUN_OUTPUT, /* run id; enum run_stream; bytes. For these four, see runs.h */
    MESSAGE_RUN_FED,    /* run id; how much of its input has been written in all */
    MESSAGE_RUN_ENDED,  /* run id; status; whether killed; errno if it never began; whether for cwd
                         */
    MESSAGE_FILE_DONE,  /* id; errno or 0; bytes: those asked for and one more, or a refusal */
    MESSAGE_WITHDRAW, /* ticket: its held exec is not wanted any more. The verdict still follows */
    MESSAGE_FORESEEN, /* see shell-shim/exec/foresight.h */
    MESSAGE_FS_ASK,   /* ticket; the caller's action, or 0; its run, or 0; the first ticket of its
                         system call; enum file_access; path; the old and new paths of a rename or
                         link, or "" for each */
    MESSAGE_FS_WITHDRAW, /* ticket: it is not wanted any more. The verdict still follows */
    MESSAGE_FS_OUTCOME,  /* action id; errno or 0 */
    MESSAGE_FS_SEEN,     /* the action that did it, or 0; enum file_access; path. It has happened */
    MESSAGE_IDLE, /* how many errands it has had: nothing runs now. Only for a microVM's relay */
    MESSAGE_CEILING_HIT, /* enum ceiling; the action that met it, or 0; string: what was done */
    MESSAGE_ALLOCATING,  /* nothing; a program is taking much of a disk at once */

    /* To the shim. */
    MESSAGE_VERDICT = 101,   /* ticket; action id, or 0 to refuse; string: the refusal */
    MESSAGE_FIND_REPOSITORY, /* ticket; string: git's --git-dir; count; strings: each of its -C */
    MESSAGE_SIGNAL,          /* signal; whether it is for the command's whole process group */
    MESSAGE_CONTINUE,        /* whether the command is to have the terminal's foreground */
    MESSAGE_TRUST,           /* bytes: the contents of each enum trust_file */
    MESSAGE_CATCH_UP,        /* nothing; asks for the outcomes of all that has ended by now */
    MESSAGE_TELL,            /* action id; string: to print on that command's stderr */
    MESSAGE_HELD,            /* ticket; string: to print while its exec waits for approval */
    MESSAGE_DIAL,            /* ticket; a port on the sandbox's loopback */
    MESSAGE_TERMINAL_MODES,  /* bytes: struct termios. These two are only for a microVM */
    MESSAGE_TERMINAL_SIZE,   /* bytes: struct winsize */
    MESSAGE_RUN,             /* struct run_request */
    MESSAGE_RUN_INPUT,       /* run id; whether it is the last; bytes */
    MESSAGE_RUN_CREDIT,      /* run id; how much more output may be sent */
    MESSAGE_RUN_SIGNAL,      /* run id; a signal for its process group */
    MESSAGE_RUN_RESIZE,      /* run id; rows; columns */
    MESSAGE_RUN_CLOSE,       /* run id; the enum run_stream that nobody reads any more */
    MESSAGE_RUN_KILL,        /* run id. It ends once all that it started has */
    MESSAGE_FILE,            /* struct file_request */
    MESSAGE_FORESEE,         /* see shell-shim/exec/foresight.h */
    MESSAGE_FS_VERDICT,      /* ticket; action id, or 0 to refuse; string: the refusal */
    MESSAGE_FS_HELD,         /* ticket; string: to print while it waits for approval */
    MESSAGE_PLAN, /* see shell-shim/plan_wire.h; the first message, and never a relay's */

    /* From the gateway, which may also send MESSAGE_FAILED. */
    MESSAGE_NET_REQUEST = 201, /* struct net_request */
    MESSAGE_NET_OUTCOME,       /* struct net_outcome */
    MESSAGE_WANT_CERTIFICATE,  /* string: host; bytes: a SubjectPublicKeyInfo in DER */
    MESSAGE_MCP_OPEN,          /* these four are in mcp.h */
    MESSAGE_MCP_CALL,
    MESSAGE_MCP_TOOLS,
    MESSAGE_MCP_SETTLE,
    MESSAGE_NET_WITHDRAW, /* ticket: refuse it, sooner than have it wait for approval */

    /* To the gateway. The end of the stream tells it to report what is still open, and exit. */
    MESSAGE_SETUP = 301, /* struct gateway_setup; the first message */
    MESSAGE_CONNECTION,  /* as MESSAGE_CONNECTED */
    MESSAGE_JOIN,        /* two sockets, to copy between with no decision */
    MESSAGE_CERTIFICATE, /* string: host; bytes: its certificate in DER, or none after a fault */
    MESSAGE_NET_VERDICT, /* struct net_verdict */
    MESSAGE_RELOADED,    /* the setup's `rules_read_` members, for a new policy */
    MESSAGE_EXPECT_TLS,  /* it may get ready for a connection that has not come yet */
};

/* Whether the message sets something to work in a sandbox that may have been idle. */
static inline bool is_errand(int64_t type)
{
    return type == MESSAGE_RUN || type == MESSAGE_FILE;
}

/* The gateway's channels. The second carries MESSAGE_NET_OUTCOME alone, and is flushed first. */
enum {
    GATEWAY_CHANNEL_FD = 3,
    GATEWAY_OUTCOMES_FD = 4,
};

/* The files through which programs in the sandbox trust the session's certificate authority. */
enum trust_file {
    TRUST_AUTHORITY, /* PEM: the session's, and those of `network.ca` */
    TRUST_BUNDLE,    /* PEM: those, and the host's roots */
    TRUST_JAVA,      /* the bundle as a Java key store */
    TRUST_FILE_COUNT,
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
    int64_t run; /* the run that the caller belongs to, or 0 */
};

void exec_request_put(struct buffer *out, const struct exec_request *request);
/* Copies the strings into `arena`. Returns false if the payload is malformed. */
bool exec_request_read(struct reader *payload, struct exec_request *request, struct arena *arena);

/* A reader whose results last as long as `arena`. */
static inline struct reader reader_copy(const struct reader *payload, struct arena *arena)
{
    return (struct reader){{arena_span(arena, payload->rest), payload->rest.size}};
}

/* Reads a count, and makes room for that many items. */
#define reader_list(payload, list, arena)   \
    ((list)->count = reader_count(payload), \
     (list)->items = arena_allocate(arena, (list)->count, sizeof *(list)->items))

/* Both ends are one build, so plain structures cross as they are. */
#define PUT_PLAIN(out, field) buffer_put_bytes(out, (struct span){(void *)&(field), sizeof(field)})
#define READ_PLAIN(payload, field) read_plain(payload, &(field), sizeof(field))
bool read_plain(struct reader *payload, void *field, size_t size);

void put_strings(struct buffer *out, const char *const *strings, size_t count);
const char **read_strings(struct reader *payload, size_t *count, struct arena *arena);

/* `text` may be NULL. */
void put_numbers_and_text(struct buffer *payload, const int64_t *numbers, size_t count,
                          const char *text);
/* Queues a message of those. */
void queue_message(struct channel *channel, int64_t type, const int64_t *numbers, size_t count,
                   const char *text);
#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define NO_NUMBERS NULL, 0
