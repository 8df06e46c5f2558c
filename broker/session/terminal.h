/* Relays between the user's terminal and the sandbox's own. The sandbox never holds the user's, so
 * it can neither type into it nor read it once the session is in the background. */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <termios.h>

#include "broker/session/watch.h"

struct terminal {
    unsigned fds; /* bit N is set if descriptor N is a terminal; the rest matters only if any is */
    int input;
    int output;
    int master;
    struct peer *guest; /* if set, `master` is a socket to a terminal that this adjusts */
    bool wanted;  /* the command is to get keys: always, unless a pipeline may need them more */
    bool engaged; /* the user's terminal is raw, and keys are relayed */
    bool suspend_typed; /* among the latest keys */
    bool interrupt_typed;
    bool modes_copied;
    struct termios saved;
    struct buffer keys; /* that the sandbox has not taken yet */
    struct event *key_typed;
    struct event *room_for_keys;
    pthread_t output_thread;
    pthread_mutex_t relaying; /* keeps output in order */
};

void terminal_find(struct terminal *terminal);
bool terminal_in_foreground(const struct terminal *terminal);
bool terminal_has_hung_up(const struct terminal *terminal);

/* Takes `master`, the other side of the sandbox's terminal. */
bool terminal_attach(struct terminal *terminal, int master, struct peer *shim,
                     struct event_base *loop, struct error *err) MUST_CHECK;
/* From the background, this stops Weir until the shell brings it to the foreground. */
void terminal_engage(struct terminal *terminal);
void terminal_release(struct terminal *terminal);
void terminal_copy_size(const struct terminal *terminal);
/* Once the sandbox is gone: relays the last of its output, and restores the user's modes. */
void terminal_close(struct terminal *terminal);
