#include "shell-shim/flights.h"

#include <signal.h>
#include <sys/ptrace.h>

struct flight {
    pid_t thread;
    pid_t process;
    struct calls kept;
};

pid_t flights_admit(struct flights *flights, const struct call *call)
{
    pid_t thread = call->thread;
    pid_t process = tgkill(thread, thread, 0) == 0 ? thread : proc_status(thread, "Tgid");
    VEC_EACH (flight, &flights->open) {
        if (flight->process != process || flight->thread == thread)
            continue;
        ptrace(PTRACE_INTERRUPT, flight->thread, 0,
               0); /* so that it stops if its exec has failed */
        vec_push(&flight->kept.all, *call);
        return 0;
    }
    return process;
}

void flights_begin(struct flights *flights, pid_t thread, pid_t process)
{
    VEC_EACH (flight, &flights->open) {
        if (flight->thread == thread && flight->process == process)
            return;
    }
    vec_push(&flights->open, (struct flight){thread, process});
}

void flights_end(struct flights *flights, pid_t pid, bool all_threads, struct calls *released)
{
    VEC_EACH (flight, &flights->open) {
        if (flight->thread == pid || (all_threads && flight->process == pid)) {
            *released = flight->kept;
            vec_remove(&flights->open, flight);
            return;
        }
    }
}
