/* What `weir session exec` sends while its command runs: input, signals and the terminal's size.
 * It is a thread, since the main one may be stuck writing the command's output. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <termios.h>

#include "broker/api/client.h"

/* Set the first three members. */
struct feeder {
    struct api_client *client;
    bool has_input;
    bool has_terminal; /* the user's is then raw */

    int64_t run; /* the id of the call */
    int signals;
    int room; /* an eventfd: the latest input has been taken */
    struct termios saved;
    pthread_mutex_t sending;
    _Atomic int64_t last_input;    /* the id of that call */
    _Atomic int64_t writing_since; /* in milliseconds, while the main thread writes; else 0 */
    _Atomic bool input_refused;
    _Atomic bool interrupted;     /* Ctrl-C reached this process */
    _Atomic bool interrupt_typed; /* among the latest keys, which a raw terminal passed on */
};

/* Whether the command can have the user's terminal for all its streams. */
bool feeder_finds_terminal(void);
/* {rows, columns}. */
json_t *feeder_terminal_size(void);

/* Takes the parameters of `command.run`, and makes that call. The feeder must last until the
 * process exits. */
bool feeder_start(struct feeder *feeder, json_t *run, struct error *err) MUST_CHECK;
/* Takes `params`, and makes a call about the command. A failure shows as the connection's end. */
void feeder_send(struct feeder *feeder, const char *method, json_t *params);
/* For every reply but the command's own. */
void feeder_on_reply(struct feeder *feeder, json_t *reply);
/* Restores the terminal. If Ctrl-C has ended the command, it ends this process too. */
void feeder_stop(struct feeder *feeder, int status);
