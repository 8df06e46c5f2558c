#include "shell-shim/exec/flights.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "shell-shim/process/inspect.h"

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

bool flights_keep_calls(const struct flights *flights)
{
    VEC_EACH (flight, &flights->open) {
        if (flight->kept.all.count)
            return true;
    }
    return false;
}

/* The file holds "running", or the number of the call that the thread waits in, or -1 for none. */
static bool waits_outside_exec(pid_t thread)
{
    cleanup_buffer struct buffer text = {0};
    /* One that has no entry at all has taken its process's id. */
    if (!thread_has_memory(thread))
        return access(proc_path(thread, "stat").text, F_OK) == 0;
    if (!proc_read(thread, "syscall", &text))
        return false;
    char *end;
    long call = strtol(buffer_string(&text), &end, 10);
    return end != buffer_string(&text) && call != SYS_execve && call != SYS_execveat;
}

pid_t flights_find_over(const struct flights *flights)
{
    VEC_EACH (flight, &flights->open) {
        if (flight->kept.all.count && waits_outside_exec(flight->thread))
            return flight->thread;
    }
    return 0;
}
