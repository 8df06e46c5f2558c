#include "vm/guest/lock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "common/memory.h"
#include "vm/guest/bpf/loader.h"

struct loaded {
    struct bpf_loader_ctx header;
    struct loaded_descriptors descriptors;
};

static bool run_loader(struct loaded *loaded, struct error *err)
{
    *loaded = (struct loaded){.header.sz = sizeof *loaded};
    struct bpf_load_and_run_opts loader = {
        .ctx = &loaded->header,
        .insns = loader_code,
        .insns_sz = sizeof loader_code,
        .data = loader_data,
        .data_sz = sizeof loader_data,
    };
    return bpf_load_and_run(&loader) == 0 || fail_errno(err, "%s", loader.errstr);
}

/* For as long as the descriptor that this leaves open. */
static bool attach(int program, const char *tracepoint)
{
    return skel_raw_tracepoint_open(tracepoint, program) >= 0;
}

/* Returns errno, or 0. */
static void *attach_in_thread(void *program)
{
    return (void *)(intptr_t)(attach((intptr_t)program, NULL) ? 0 : errno);
}

static int start_attaching(pthread_t *thread, int program)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, attach_in_thread, (void *)(intptr_t)program);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

/* An empty file is no program, so this exec fails either way. */
static bool exec_is_refused(int empty)
{
    char *const words[] = {"empty", NULL};
    return fexecve(empty, words, words + 1) < 0 && errno == EPERM;
}

/* Linux 6.1 sleeps for 25 to 130 ms at the end of its first attachment, when the program is in
 * force already, so a thread is left to do that. Only a trial shows that it is in force in any
 * case: a kernel whose `lsm=` leaves out bpf attaches it, and never runs it. */
static bool lock_execs(int program, struct error *err)
{
    enum {
        RETRY_MICROSECONDS = 1000
    };
    cleanup_fd int empty = memfd_create("empty", MFD_CLOEXEC);
    pthread_t thread;
    if (empty < 0 || (errno = start_attaching(&thread, program)))
        return fail_errno(err, "cannot start to attach it");
    void *code;
    do {
        usleep(RETRY_MICROSECONDS);
        if (exec_is_refused(empty)) {
            pthread_detach(thread);
            return true;
        }
    } while (pthread_tryjoin_np(thread, &code) != 0);
    if ((errno = (intptr_t)code))
        return fail_errno(err, "cannot attach it to exec");
    return exec_is_refused(empty) || fail(err, "the kernel does not run BPF security modules");
}

static bool load(struct loaded *loaded, struct error *err)
{
    return run_loader(loaded, err) && lock_execs(loaded->descriptors.before_exec.prog_fd, err) &&
           (attach(loaded->descriptors.after_stop.prog_fd, NULL) ||
            fail_errno(err, "cannot attach it to the stop after exec")) &&
           (attach(loaded->descriptors.at_exit.prog_fd, "sched_process_exit") ||
            fail_errno(err, "cannot attach it to exits"));
}

bool lock_load(struct lock_maps *maps, struct error *err)
{
    if (getpid() != 1)
        return fail(err, "only the microVM's init may load the exec lock");
    struct loaded loaded;
    if (load(&loaded, err)) {
        *maps = (struct lock_maps){loaded.descriptors.passes.map_fd,
                                   loaded.descriptors.exit_notes.map_fd};
        return true;
    }
    error_prepend(err, "the guest has no exec lock");
    error_append(err, "\nIts kernel needs CONFIG_BPF_LSM and CONFIG_DEBUG_INFO_BTF. "
                      "`weir vm setup` builds an image from the distribution's kernel.");
    return false;
}
