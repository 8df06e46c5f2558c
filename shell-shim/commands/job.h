/* The session's command: its start, its terminal and its job control. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "shell-shim/plan.h"

struct job {
    pid_t pid;        /* also its process group */
    int set_up;       /* the socket on which it says how its confinement went */
    int terminal;     /* the sandbox's side, or -1 */
    pid_t foreground; /* the group that gets the terminal back when the job is continued */
};

/* Opens both sides of a new one. Sets errno. */
bool terminal_create(int *master, int *terminal) MUST_CHECK;
/* Makes the shim a session leader, with a new terminal if the plan has one. Sets `*master` to the
 * other side of that, or to -1. */
bool job_open_terminal(struct job *job, const struct plan *plan, int *master,
                       struct error *err) MUST_CHECK;

/* Forks the command, which goes on to confine itself. */
bool job_start(struct job *job, const struct plan *plan, struct error *err) MUST_CHECK;
/* Once it has, returns the listener that its exec is waiting on. */
int job_await_listener(struct job *job, struct error *err);

/* The parts of that, for the spawner. This confines the calling thread, and returns its listener.
 */
int job_confine(const struct plan *plan, unsigned dormant_capabilities, struct error *err);
/* Takes `listener` for job_await_listener, or reports `err` if it is -1 and returns false. */
bool job_report_listener(int socket, int listener, const struct error *err) MUST_CHECK;
/* Forks the command from a thread that is confined already. */
bool job_fork(struct job *job, const struct plan *plan, struct error *err) MUST_CHECK;

void job_signal(const struct job *job, int signal, bool whole_group);
void job_continue(struct job *job, bool in_foreground);
