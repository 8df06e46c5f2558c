/* `weir session diff` and `weir session apply`. */
#include "broker/cli/start.h"
#include "broker/review/apply.h"
#include "broker/review/diff.h"

struct target {
    struct workspace place;
    struct review review;
    struct selection selection;
};

static void target_free(struct target *target)
{
    selection_free(&target->selection);
    review_close(&target->review);
}

static bool find_target(struct target *target, char **argv, const char *summary,
                        const struct cli_option *own, struct arena *arena, struct error *err)
{
    struct selection *selection = &target->selection;
    const struct cli_option shared[] = {
        {"skip-ignored", NULL, "Leave out what the real repository ignores",
         .flag = &selection->skips_ignored},
        {0},
    };
    const struct cli_syntax syntax = {
        arena_printf(arena, "weir session %s NAME [PATH...] [options]", argv[0]), summary,
        cli_join_options(own, shared, arena), 1, SIZE_MAX};
    struct string_list words;
    if (!cli_parse(&syntax, argv, &words, arena, err) ||
        !start_find_sessions(&target->place, arena, err) ||
        !review_open(&target->review, &target->place, words.items[0], arena, err))
        return false;
    selection->review = &target->review;
    selection->surroundings = &target->place;
    selection->paths = (struct string_list){words.items + 1, words.count - 1};
    return selection_find(selection, arena, err);
}

int cli_session_diff(char **argv, struct arena *arena, struct error *err)
{
    struct diff_options options = {0};
    const struct cli_option own[] = {
        {"stat", NULL, "List the changed files, without the patch", .flag = &options.is_stat},
        {"json", NULL, "Print it all as one JSON object", .flag = &options.is_json},
        {0},
    };
    CLEANUP(target_free) struct target target = {0};
    bool is_whole;
    if (!find_target(&target, argv, "Prints a review's changes, as a patch that `git apply` takes.",
                     own, arena, err) ||
        !diff_print(&target.selection, options, &is_whole, err))
        return -1;
    return is_whole ? 0 : EXIT_NEGATIVE;
}

int cli_session_apply(char **argv, struct arena *arena, struct error *err)
{
    struct apply_options options = {0};
    const struct cli_option own[] = {
        {"allow", "NAME", "Say yes to a file that would run on the host, or to a ref",
         .list = &options.allowed},
        {"overwrite", "PATH", "Take the review's version where the host has changed too",
         .list = &options.overwritten},
        {"skip-conflicts", NULL, "Apply all that the host has not changed",
         .flag = &options.skips_conflicts},
        {"expect", "DIGEST", "Apply only if the changes are those that `diff` showed",
         &options.expected},
        {"dry-run", NULL, "Say what would happen, and write nothing", .flag = &options.is_dry_run},
        {"json", NULL, "Print the outcome as one JSON object, and ask nothing",
         .flag = &options.is_json},
        {0},
    };
    CLEANUP(target_free) struct target target = {0};
    bool is_complete;
    if (!find_target(&target, argv,
                     "Writes a review's changes to the real workspace. Without paths, its commits "
                     "come too.",
                     own, arena, err) ||
        !apply_selection(&target.selection, &options, &is_complete, err))
        return -1;
    return is_complete ? 0 : EXIT_NEGATIVE;
}
