#include "shell-shim/sandbox/namespaces.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/arena.h"
#include "common/file.h"
#include "shell-shim/sandbox/obstacles.h"

static bool fail_to_create(enum namespace_step step, struct error *err)
{
    error_set_errno(err, "cannot create the sandbox's namespaces");
    return obstacle_explain(step, err);
}

pid_t namespaces_fork(struct error *err)
{
    pid_t pid = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        fail_to_create(STEP_CREATE, err);
    return pid;
}

static bool write_own(const char *file, const char *text, struct error *err)
{
    return file_write(AT_FDCWD, file, 0, 0, span_of(text), err);
}

static bool map_identity(struct identity parent, struct identity inner, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return (write_own("/proc/self/uid_map", arena_printf(&arena, "%u %u 1", inner.uid, parent.uid),
                      err) &&
            write_own("/proc/self/setgroups", "deny", err) &&
            write_own("/proc/self/gid_map", arena_printf(&arena, "%u %u 1", inner.gid, parent.gid),
                      err)) ||
           obstacle_explain(parent.uid ? STEP_MAP_USER : STEP_MAP_ROOT, err);
}

static bool set_propagation(unsigned long kind, struct error *err)
{
    return mount(NULL, "/", NULL, MS_REC | kind, NULL) == 0 ||
           fail_errno(err, "cannot mount in the sandbox's namespace") ||
           obstacle_explain(STEP_MOUNT, err);
}

bool namespaces_set_up(struct identity parent, struct identity inner, struct error *err)
{
    return map_identity(parent, inner, err) && set_propagation(MS_PRIVATE, err);
}

bool namespaces_enter(struct identity parent, struct identity inner, struct error *err)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return fail_to_create(STEP_MOUNT, err);
    return map_identity(parent, inner, err) && set_propagation(MS_SLAVE, err);
}

bool namespaces_seal(struct error *err)
{
    if (unshare(CLONE_NEWCGROUP) < 0)
        return fail_to_create(STEP_MOUNT, err);
    return set_propagation(MS_PRIVATE, err);
}

bool namespaces_become_owner(int flags, struct error *err)
{
    struct identity self = own_identity();
    return (unshare(CLONE_NEWUSER | flags) == 0 ||
            fail_errno(err, "cannot create a user namespace") ||
            obstacle_explain(STEP_CREATE, err)) &&
           map_identity(self, self, err);
}

static bool close_inherited(const struct plan *plan, int kept, struct error *err)
{
    cleanup_vec VEC(int) needed = {0};
    vec_push(&needed, kept);
    const int *const named[] = {PLAN_DESCRIPTORS(plan)};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        vec_push(&needed, *named[i]);
    VEC_EACH (mount, &plan->mounts)
        vec_push(&needed, mount->tree);
    for (unsigned first = STDERR_FILENO + 1, next;; first = next + 1) {
        next = ~0U;
        VEC_EACH (fd, &needed)
            next = *fd >= (int)first && (unsigned)*fd < next ? (unsigned)*fd : next;
        if (next > first && close_range(first, next - 1, 0) < 0)
            return fail_errno(err, "cannot close descriptors");
        if (next == ~0U)
            return true;
    }
}

/* A copy of the broker's environment would otherwise lie in the sandbox's first process. */
static void wipe_environment(void)
{
    for (char **entry = environ; *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
}

bool namespaces_disown(const struct plan *plan, int kept, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    wipe_environment();
    /* The shim holds a descriptor for each running command. */
    struct rlimit most = {0};
    getrlimit(RLIMIT_NOFILE, &most);
    most.rlim_cur = most.rlim_max;
    /* If the broker has died already, the first message to it fails. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || setrlimit(RLIMIT_NOFILE, &most) < 0)
        return fail_errno(err, "cannot prepare the sandbox's first process");
    return close_inherited(plan, kept, err);
}
