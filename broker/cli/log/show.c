/* `weir log show`: lists actions. */
#include "broker/authoring/hindsight/hindsight.h"
#include "broker/cli/log/listing/listing.h"
#include "broker/cli/log/log.h"
#include "broker/history/pruned.h"

enum {
    ROWS_BEFORE_FOLLOWING = 10
};

struct show {
    struct log_source source;
    struct log_filters filters;
    struct log_length length;
    bool follows, as_tree, as_json, wraps;
};

static bool parse(struct show *show, char **argv, struct arena *arena, struct error *err)
{
    const struct cli_option table[] = {
        {"last", "N", "Only the latest N that match (default on a terminal: 50)",
         &show->length.last},
        {"all", NULL, "Every one, also on a terminal", .flag = &show->length.all},
        {"follow", NULL, "Go on with new actions, and the ends of running ones",
         .flag = &show->follows},
        {"tree", NULL, "Show each action under the command that made it", .flag = &show->as_tree},
        {"full", NULL, "Wrap long rows on a terminal, and do not cut them", .flag = &show->wraps},
        {"json", NULL, "Print one JSON object for each action", .flag = &show->as_json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log [show] [options]",
        "Lists the recorded actions, oldest first. Those that another command made are indented.\n"
        "An action must pass every filter. One that is repeated takes any of its values.",
        cli_join_options(cli_join_options(log_filter_options(&show->filters, arena), table, arena),
                         log_sources_options(&show->source, arena), arena)};
    struct string_list none;
    if (!cli_parse(&syntax, argv, &none, arena, err))
        return false;
    if (show->follows && show->as_tree)
        return fail(err,
                    "a tree cannot be followed here; drop one of the two, or use `weir log ui`");
    return !show->follows || !show->filters.until ||
           fail(err, "--follow has no end, so it does not go with --until");
}

static bool list(struct merge *merge, struct printer *printer, struct error *err)
{
    for (;;) {
        cleanup_free struct log_entry *entry = NULL;
        if (!merge_next(merge, &entry, err) || (entry && !printer_add(printer, entry, NULL, err)))
            return false;
        if (!entry)
            return true;
    }
}

/* Or else an auditor would take what is gone for what never happened. */
static bool mention_prunes(struct shelf *shelf, const struct selection *selection,
                           struct error *err)
{
    for (size_t i = 0; i < shelf->histories.count; i++) {
        cleanup_loan struct shelved *loan = NULL;
        struct pruned pruned;
        if (!shelf_borrow(shelf, i, &loan, err) ||
            !pruned_read_from(&loan->finder.database, &pruned, NULL, err))
            return false;
        json_auto_t *time = json_of_time(pruned.through.time);
        if (pruned.seq && selection->since <= pruned.through.time)
            report("%s has been pruned up to %s", shelf->is_several ? loan->path : "this history",
                   json_string_value(time) ?: "an unknown date");
    }
    return true;
}

static bool show(char **argv, struct arena *arena, struct error *err)
{
    struct show show = {0};
    struct selection selection;
    int64_t count;
    if (!parse(&show, argv, arena, err) || !log_length_count(&show.length, &count, err) ||
        !log_filters_select(&show.filters, &selection, arena, err))
        return false;
    if (show.follows && !show.length.last)
        count = show.length.all || show.filters.since ? -1 : ROWS_BEFORE_FOLLOWING;

    cleanup_shelf struct shelf shelf = {.waits = show.follows};
    cleanup_merge struct merge merge = {&shelf, &selection, show.as_json};
    cleanup_printer struct printer printer = {&shelf, screen_of_stdout(), show.as_json, show.wraps};
    if (!log_sources_open(&show.source, &shelf, arena, err))
        return false;
    for (size_t i = 0; i < shelf.histories.count; i++) {
        if (!merge_extend(&merge, i, err))
            return false;
    }
    bool were_more = false;
    if (count >= 0 && !merge_keep_latest(&merge, count, &were_more, err))
        return false;
    if (show.follows) {
        if (!shelf.histories.count)
            report("there is no history yet; waiting for a session");
        return log_filters_doubt(&selection, &shelf, false, err) &&
               listing_follow(&merge, &printer, err);
    }

    if (!(show.as_tree ? listing_tree : list)(&merge, &printer, err) || !printer_flush(err) ||
        !log_filters_doubt(&selection, &shelf, printer.rows || were_more, err) ||
        (!were_more && !mention_prunes(&shelf, &selection, err)))
        return false;
    if (were_more && !show.length.last)
        report("these are the latest %lld; --all shows every one", (long long)count);
    else if (!printer.rows && !were_more && printer.screen.columns)
        report("no action matches");
    return true;
}

int cli_log_show(char **argv, struct arena *arena, struct error *err)
{
    return show(argv, arena, err) ? 0 : -1;
}
