#include "broker/review/changes/ignored.h"

#include "broker/review/changes/tracked.h"
#include "vm/setup/tool.h"

static bool ask_git(const struct changes *changes, struct span paths, struct buffer *answer,
                    struct error *err)
{
    const char *argv[] = {"git", "check-ignore", "--no-index", "--stdin", "-z", NULL};
    const struct tool_run git = {argv,  "git",  changes->review->layers.items[0].real,
                                 paths, answer, .may_find_nothing = true};
    return tool_run(&git, err) || fail_within(err, "--skip-ignored needs git and a repository");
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
