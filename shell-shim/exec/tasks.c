#include "shell-shim/exec/tasks.h"

#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/procfs.h"

/* PIDFD_GET_INFO, which is newer than the oldest supported headers. */
struct process_info {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};
#define GET_PROCESS_INFO _IOWR(0xFF, 11, struct process_info)
enum {
    INFO_EXIT = 1 << 3
};

enum {
    NEW_FOR_MILLISECONDS = 2,
    EMULATED_NEW_FOR_MILLISECONDS = 30,
};

static int reaped_status(int pidfd)
{
    struct process_info info = {.mask = INFO_EXIT};
    bool known = ioctl(pidfd, GET_PROCESS_INFO, &info) == 0 && (info.mask & INFO_EXIT);
    return known ? info.exit_code : STATUS_UNKNOWN;
}

/* Linux 6.13 has the ioctl but not the status, so only a trial tells. */
bool try_pidfd_exit_status(void)
{
    cleanup_fd int pidfd = -1;
    pid_t pid = start_empty_child(CLONE_PIDFD, &pidfd);
    return pid > 0 && waitpid(pid, NULL, __WALL) == pid && reaped_status(pidfd) == 0;
}

bool tasks_init(struct tasks *tasks, struct channel *broker, const struct plan *plan,
                struct error *err)
{
    tasks->broker = broker;
    tasks->new_for =
        (plan->is_emulated ? EMULATED_NEW_FOR_MILLISECONDS : NEW_FOR_MILLISECONDS) * 1000;
    tasks->pidfd_has_exit_status = try_pidfd_exit_status();
    if (plan->exit_notes)
        tasks->exit_notes = mmap(NULL, EXIT_NOTES * sizeof *tasks->exit_notes, PROT_READ,
                                 MAP_SHARED, plan->exit_notes, 0);
    return (tasks->exit_notes != MAP_FAILED &&
            (tasks->ended = epoll_create1(EPOLL_CLOEXEC)) >= 0) ||
           fail_errno(err, "cannot watch processes");
}

static struct task **link_to(const struct tasks *tasks, pid_t pid)
{
    struct task **link = (struct task **)&tasks->buckets[pid % COUNT_OF(tasks->buckets)];
    while (*link && (*link)->pid != pid)
        link = &(*link)->next;
    return link;
}

struct task *tasks_find(const struct tasks *tasks, pid_t pid)
{
    return *link_to(tasks, pid);
}

struct task *tasks_find_or_add(struct tasks *tasks, pid_t pid)
{
    struct task **link = link_to(tasks, pid);
    if (!*link) {
        *link = allocate(sizeof **link);
        **link = (struct task){.pid = pid, .pidfd = -1};
    }
    return *link;
}

struct task *tasks_find_action(const struct tasks *tasks, int64_t action)
{
    for (size_t i = 0; i < COUNT_OF(tasks->buckets); i++) {
        for (struct task *task = tasks->buckets[i]; task; task = task->next) {
            VEC_EACH (own, &task->actions) {
                if (own->action == action)
                    return task;
            }
        }
    }
    return NULL;
}

bool task_open_pidfd(struct task *task)
{
    if (task->pidfd < 0)
        task->pidfd = syscall(SYS_pidfd_open, task->pid, 0);
    return task->pidfd >= 0;
}

bool task_give_token(struct task *task, int lock, enum token token, struct error *err)
{
    if (!lock)
        return true;
    bool has_pidfd = task_open_pidfd(task);
    const struct pass pass = {token, task->pidfd, task->ticket};
    union bpf_attr update;
    memset(&update, 0, sizeof update); /* the kernel wants every unused byte to be zero */
    update.map_fd = lock;
    update.key = (uintptr_t)&task->pidfd;
    update.value = (uintptr_t)&pass;
    return (has_pidfd && syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof update) == 0) ||
           fail_errno(err, "cannot open the exec lock for it");
}

static bool has_note(const struct tasks *tasks, const struct task *task)
{
    return tasks->exit_notes && task->pidfd >= 0 && task->pidfd < EXIT_NOTES;
}

bool tasks_can_watch(const struct tasks *tasks, const struct task *task)
{
    return tasks->pidfd_has_exit_status || has_note(tasks, task);
}

/* What the kernel has kept. A note with another ticket is of a task that had the pidfd before. */
static int kept_status(const struct tasks *tasks, const struct task *task)
{
    if (task->traced || !has_note(tasks, task))
        return reaped_status(task->pidfd);
    __u64 note = __atomic_load_n(&tasks->exit_notes[task->pidfd], __ATOMIC_RELAXED);
    return (int64_t)(note >> STATUS_BITS) == task->ticket ? (__u16)note : STATUS_UNKNOWN;
}

static bool wake_at_end(struct tasks *tasks, struct task *task)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = task};
    task->polled = epoll_ctl(tasks->ended, EPOLL_CTL_ADD, task->pidfd, &event) == 0;
    return task->polled;
}

bool tasks_watch(struct tasks *tasks, struct task *task)
{
    task->watched = task->watched ||
                    (task_open_pidfd(task) && (task == tasks->newest || wake_at_end(tasks, task)));
    return task->watched;
}

int exit_status_of(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void report_outcome(struct tasks *tasks, struct task *task)
{
    bool known = task->status != STATUS_UNKNOWN;
    for (size_t i = task->actions.count; i-- > 0;)
        queue_message(
            tasks->broker, MESSAGE_OUTCOME,
            NUMBERS(task->actions.items[i].action, known ? OUTCOME_EXITED : OUTCOME_UNKNOWN,
                    known ? exit_status_of(task->status) : 0, task->actions.items[i].overrides),
            NULL);
    free(task->actions.items);
    free(task->tracers.items);
    free(task->script);
    free(task);
}

static void mark_ended(struct tasks *tasks, struct task *task, int status)
{
    task->ended = true;
    task->status = status;
    task_admit_tracers(task);
    *link_to(tasks, task->pid) = task->next;
    /* Closing is not enough while anything else holds the file, as the starting watchdog does. */
    if (task->polled)
        epoll_ctl(tasks->ended, EPOLL_CTL_DEL, task->pidfd, NULL);
    close_fd(&task->pidfd);
}

/* From now on it is a task like any other. */
static void age_newest(struct tasks *tasks)
{
    struct task *task = take_pointer(&tasks->newest);
    if (task && task->watched && !task->ended) {
        int status = kept_status(tasks, task);
        if (status != STATUS_UNKNOWN || !wake_at_end(tasks, task))
            mark_ended(tasks, task, status);
    }
    if (task && task->ended)
        report_outcome(tasks, task);
}

void tasks_set_newest(struct tasks *tasks, struct task *task)
{
    age_newest(tasks);
    tasks->newest = task;
    tasks->newest_due = clock_microseconds(CLOCK_MONOTONIC) + tasks->new_for;
}

int tasks_timeout(const struct tasks *tasks)
{
    if (!tasks->newest)
        return -1;
    int64_t left = tasks->newest_due - clock_microseconds(CLOCK_MONOTONIC);
    return left > 0 ? (left + 999) / 1000 : 0;
}

/* A child's outcome comes before its parent's, so `report_earlier` is called first. */
static void finish(struct tasks *tasks, struct task *task, int status,
                   void (*report_earlier)(struct tasks *))
{
    if (task->actions.count)
        reads_collect(tasks->reads);
    mark_ended(tasks, task, status);
    if (task == tasks->newest)
        return;
    report_earlier(tasks);
    report_outcome(tasks, task);
}

void tasks_finish(struct tasks *tasks, struct task *task, int status)
{
    finish(tasks, task, status, age_newest);
}

void tasks_finish_reaped(struct tasks *tasks, struct task *task, int status)
{
    finish(tasks, task, status, tasks_collect_ended);
}

/* The status of a process that has ended but that its parent has not reaped. */
static int zombie_status(const struct task *task)
{
    enum {
        EXIT_CODE_FIELD = 52
    };
    cleanup_buffer struct buffer line = {0};
    if (!proc_read(task->pid, "stat", &line))
        return STATUS_UNKNOWN;
    const char *field = proc_stat_field(buffer_string(&line), EXIT_CODE_FIELD);

    /* The field reads 0 for a process that the shim may not inspect, whose links give EACCES.
     * And if the process has been reaped by now, the line may be another's. */
    if (!field || thread_has_memory(task->pid) ||
        syscall(SYS_pidfd_send_signal, task->pidfd, 0, NULL, 0) < 0)
        return STATUS_UNKNOWN;
    return strtol(field, NULL, 10);
}

/* Returns false if the status is certain to come later. */
static bool find_status(const struct tasks *tasks, const struct task *task, int *status)
{
    *status = kept_status(tasks, task);
    if (*status == STATUS_UNKNOWN)
        *status = zombie_status(task);
    if (*status == STATUS_UNKNOWN)
        *status = reaped_status(task->pidfd);
    return *status != STATUS_UNKNOWN || !(tasks->pidfd_has_exit_status || task->traced);
}

void tasks_collect(struct tasks *tasks)
{
    reads_catch_up(tasks->reads);
    tasks_collect_ended(tasks);
}

void tasks_collect_ended(struct tasks *tasks)
{
    age_newest(tasks);
    struct epoll_event event;
    while (epoll_wait(tasks->ended, &event, 1, 0) == 1) {
        struct task *task = event.data.ptr;
        int status;
        if (find_status(tasks, task, &status) || (event.events & EPOLLHUP)) {
            tasks_finish(tasks, task, status);
        } else {
            event.events = 0; /* leaves EPOLLHUP, which comes when it is reaped */
            epoll_ctl(tasks->ended, EPOLL_CTL_MOD, task->pidfd, &event);
        }
    }
}

void task_admit_tracers(struct task *task)
{
    VEC_EACH (call, &task->tracers)
        call_continue(call);
    task->tracers.count = 0;
}
