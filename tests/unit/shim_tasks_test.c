#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "shell-shim/files/holdings.h"
#include "shell-shim/tasks.h"
#include "tests/unit/check.h"

TEST(an_ended_task_is_forgotten_while_something_else_holds_its_pidfd)
{
    static struct tasks tasks;
    struct error err;
    CHECK_OK(tasks_init(&tasks, NULL, false, &err), err);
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

TEST(a_file_counts_as_held_when_there_is_no_descriptor_to_look_with)
{
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}) == 0);
    CLEANUP(holdings_free) struct holdings holdings = {0};
    bool is_held = holdings_include(&holdings, &(struct stat){0});
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0 && is_held);
}
