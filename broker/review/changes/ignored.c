#include "broker/review/changes/ignored.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "broker/review/changes/tracked.h"
#include "common/process.h"
#include "vm/setup/tool.h"

static bool ask_git(const struct changes *changes, struct span paths, struct buffer *answer,
                    struct error *err)
{
    cleanup_fd int input = memfd_create("paths", MFD_CLOEXEC);
    cleanup_fd int output = memfd_create("ignored", MFD_CLOEXEC);
    if (!fd_write_all(input, paths, err) || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot ask git what is ignored");
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    const char *root = changes->review->layers.items[0].real;
    const char *program = tool_find("git", changes->arena);
    const char *argv[] = {"git", "-C", root, "check-ignore", "--no-index", "--stdin", "-z", NULL};
    pid_t git;
    int status = -1;
    if (program &&
        spawn_with_default_signals(&git, program, &files, 0, (char **)argv, environ) == 0)
        TEMP_FAILURE_RETRY(waitpid(git, &status, 0));
    posix_spawn_file_actions_destroy(&files);
    if (!WIFEXITED(status) || WEXITSTATUS(status) > 1)
        return fail(err,
                    "git cannot say what is ignored; --skip-ignored needs git and a repository");
    lseek(output, 0, SEEK_SET);
    return fd_read_all(output, paths.size, answer, err);
}

static void take_back(struct change *tracked)
{
    tracked->is_left = false;
}

bool ignored_leave(struct changes *changes, struct string_list *repositories, struct error *err)
{
    cleanup_vec change_vec asked = {0}, ignored = {0};
    cleanup_buffer struct buffer paths = {0}, answer = {0};
    CHANGES_EACH (change, changes) {
        if (change->is_past_link || !change_is_worth_listing(change))
            continue;
        bool is_folder =
            !entry_has_contents(&change->before) && !entry_has_contents(&change->after);
        buffer_printf(&paths, "./%s%s%c", change->path, is_folder ? "/" : "", '\0');
        vec_push(&asked, change);
    }
    VEC_EACH (tree, &changes->repositories)
        buffer_printf(&paths, "./%s/%c", *tree, '\0');
    if (!ask_git(changes, buffer_span(&paths), &answer, err))
        return false;
    *repositories =
        (struct string_list){arena_new(changes->arena, const char *, changes->repositories.count)};
    if (!paths.size)
        return true;
    /* Git repeats the ignored ones as they were given, in order. */
    const char *question = buffer_string(&paths), *next = buffer_string(&answer);
    VEC_EACH (change, &asked) {
        if (string_equal(question, next)) {
            (*change)->is_left = true;
            vec_push(&ignored, *change);
            next += strlen(next) + 1;
        }
        question += strlen(question) + 1;
    }
    VEC_EACH (tree, &changes->repositories) {
        if (string_equal(question, next)) {
            repositories->items[repositories->count++] = *tree;
            next += strlen(next) + 1;
        }
        question += strlen(question) + 1;
    }
    tracked_visit(changes, &ignored, take_back);
    changes_leave_dependents(changes);
    return true;
}
