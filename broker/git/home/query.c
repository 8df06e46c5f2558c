#include "broker/git/home/query.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "broker/git/layout.h"
#include "common/file.h"
#include "common/path.h"
#include "common/process.h"

/* The agent could have left a pipe where git expects a file. */
enum {
    PATIENCE_MILLISECONDS = 3000
};

static const char *find_git(const struct view *view)
{
    struct path_search search = {getenv("PATH") ?: "/usr/bin:/bin", "git"};
    for (const char *git; (git = path_search_next(&search, view->arena));) {
        if (git[0] == '/' && access(git, X_OK) == 0 && !view_can_alter(view, git))
            return git;
    }
    return NULL;
}

static pid_t spawn(const char *program, char *const argv[], int output)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO);

    pid_t pid;
    int failure = spawn_with_default_signals(&pid, program, &files, 0, argv, environ);
    posix_spawn_file_actions_destroy(&files);
    return failure ? 0 : pid;
}

void git_query_start(struct git_query *query, const struct view *view)
{
    const char *git = find_git(view);
    int ends[2];
    if (!git || pipe2(ends, O_CLOEXEC) < 0)
        return;
    char *root = arena_string(view->arena, view->workspace->root);
    char *argv[] = {"git", "--no-pager", "-C",           root, "config",
                    "-z",  "--list",     "--show-scope", NULL};
    *query = (struct git_query){spawn(git, argv, ends[1]), ends[0]};
    close(ends[1]);
    if (!query->pid)
        close(ends[0]);
}

/* Returns whether git succeeded. */
static bool reap(struct git_query *query)
{
    int status = -1;
    close_fd(&query->output);
    TEMP_FAILURE_RETRY(waitpid(query->pid, &status, 0));
    query->pid = 0;
    return status == 0;
}

void git_query_cancel(struct git_query *query)
{
    if (!query->pid)
        return;
    kill(query->pid, SIGKILL);
    reap(query);
}

static bool read_answer(int fd, struct buffer *answer)
{
    struct pollfd readable = {fd, POLLIN};
    while (TEMP_FAILURE_RETRY(poll(&readable, 1, PATIENCE_MILLISECONDS)) > 0) {
        ssize_t got = read(fd, buffer_reserve(answer, PIPE_BUF), PIPE_BUF);
        buffer_resize(answer, answer->size + (got > 0 ? got : 0));
        if (got <= 0)
            return got == 0;
    }
    return false;
}

void git_query_collect(struct git_query *query, struct git_sources *global)
{
    cleanup_buffer struct buffer answer = {0};
    if (query->pid && !read_answer(query->output, &answer))
        git_query_cancel(query);
    if (!query->pid || !reap(query))
        return;

    /* Each setting is its scope, a NUL, its key, perhaps a newline and its value, and a NUL. */
    global->values.count = 0;
    char *next = arena_span(global->arena, buffer_span(&answer));
    for (const char *end = next + answer.size; next < end && next + strlen(next) + 1 < end;) {
        const char *scope = next;
        char *value = next + strlen(scope) + 1;
        next = value + strlen(value) + 1;
        const char *key = strsep(&value, "\n");
        if (string_equal(scope, "system") || string_equal(scope, "global"))
            vec_push(&global->values, (struct git_value){key, value ? value : "true"});
    }
}
