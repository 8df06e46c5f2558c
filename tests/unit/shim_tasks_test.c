#include <poll.h>
#include <sys/wait.h>

#include "shell-shim/exec/tasks.h"
#include "tests/unit/check.h"

TEST(an_ended_task_is_forgotten_while_something_else_holds_its_pidfd)
{
    static struct tasks tasks;
    struct error err;
    CHECK_OK(tasks_init(&tasks, NULL, &(struct plan){0}, &err), err);
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    struct task *task = tasks_find_or_add(&tasks, pid);
    CHECK(tasks_watch(&tasks, task));
    cleanup_fd int held = dup(task->pidfd);
    CHECK(held >= 0 && waitpid(pid, NULL, 0) == pid);

    struct pollfd ended = {tasks.ended, POLLIN};
    CHECK_INT(poll(&ended, 1, 0), 1);
    tasks_finish(&tasks, task, 0);
    CHECK_INT(poll(&ended, 1, 0), 0);
}
