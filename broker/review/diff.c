#include "broker/review/diff.h"

#include <stdio.h>

#include "broker/api/wire.h"
#include "broker/review/changes/hazards.h"
#include "broker/review/durability.h"
#include "broker/review/patch.h"

enum {
    MOST_JSON_PATCH_BYTES = 256 << 20
};

struct printer {
    struct selection *selection;
    struct diff_options options;
    struct patch_format format;
    struct buffer patch; /* what is not printed yet */
    json_t *files, *absent, *hazards, *conflicts;
    struct diff_totals lines;
    size_t count;
    bool is_whole;
};

static void printer_free(struct printer *printer)
{
    buffer_free(&printer->patch);
    json_decref(printer->files);
    json_decref(printer->absent);
    json_decref(printer->hazards);
    json_decref(printer->conflicts);
}

static void print_stat_line(const struct change *change, const struct patch_facts *facts)
{
    const struct tree_entry *shown = change->after.kind ? &change->after : &change->before;
    cleanup_buffer struct buffer size = {0}, name = {0};
    if (shown->kind == ENTRY_FOLDER || shown->kind == ENTRY_LINK)
        buffer_add_string(&size, shown->kind == ENTRY_LINK ? "link" : "folder");
    else if (facts->is_binary || facts->absence)
        buffer_printf(&size, "%lld bytes", (long long)shown->size);
    else if (change->before.kind && change->after.kind && !facts->lines.added &&
             !facts->lines.removed)
        buffer_add_string(&size, "mode");
    else
        buffer_printf(&size, "+%zu -%zu", facts->lines.added, facts->lines.removed);
    patch_add_name(&name, "", change->path);
    printf("%-8s  %-15s  %s\n", change_status(change), size.data, name.data);
}

static void add_file(struct printer *printer, const struct change *change,
                     const struct patch_facts *facts)
{
    json_t *file = change_to_json(change);
    json_object_update_new(file, json_pack("{s:I,s:I,s:b}", "added", (json_int_t)facts->lines.added,
                                           "removed", (json_int_t)facts->lines.removed, "binary",
                                           facts->is_binary));
    json_array_append_new(printer->files, file);
}

static bool take_change(struct printer *printer, struct change *change, struct error *err)
{
    struct patch_facts facts;
    if (!patch_add(&printer->patch, &printer->selection->changes, change, printer->format, &facts,
                   err))
        return false;
    if (change->is_left || !change_is_worth_listing(change))
        return true;
    printer->count++;
    printer->lines.added += facts.lines.added;
    printer->lines.removed += facts.lines.removed;
    if (change->hazard)
        notes_add_once(printer->hazards, hazard_name(change), change->hazard);
    if (change->conflict)
        notes_add(printer->conflicts, change->path, change->conflict);
    if (facts.absence && !printer->options.is_stat) {
        notes_add_once(printer->absent, hazard_name(change), facts.absence);
        printer->is_whole &= !facts.is_too_large;
    }

    if (printer->options.is_json)
        add_file(printer, change, &facts);
    else if (printer->options.is_stat)
        print_stat_line(change, &facts);
    else
        fwrite(buffer_string(&printer->patch), 1, printer->patch.size, stdout);
    if (!printer->options.is_json || printer->options.is_stat)
        buffer_resize(&printer->patch, 0);
    return printer->patch.size <= MOST_JSON_PATCH_BYTES ||
           fail(err, "the patch is larger than 256 MiB; add --stat, name fewer paths, or leave "
                     "out --json");
}

static void print_json(const struct printer *printer, const char *digest)
{
    const struct selection *selection = printer->selection;
    const struct review *review = selection->review;
    cleanup_json json_t *all =
        json_pack("{s:s,s:o,s:b,s:s,s:O,s:o,s:O?}", "name", review->name, "workspace",
                  wire_from_text(review->layers.items[0].real), "running", review->is_running,
                  "digest", digest, "files", printer->files, "omitted",
                  selection_omissions(selection), "git", selection->git.json);
    if (!printer->options.is_stat)
        json_object_update_new(all, json_pack("{s:o,s:O}", "patch",
                                              wire_from_bytes(buffer_span(&printer->patch)),
                                              "not_in_patch", printer->absent));
    json_dumpf(all, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void warn_of_subfolder(const struct printer *printer)
{
    const struct selection *selection = printer->selection;
    const char *here = selection_locate(selection, ".", selection->changes.arena);
    CHANGES_EACH (change, &selection->changes) {
        if (change_is_worth_listing(change) && !path_is_within(change->path, here)) {
            report("run `git apply` at the top of the workspace: here it silently skips the files "
                   "of other folders");
            return;
        }
    }
}

static void print_remarks(const struct printer *printer, const char *digest)
{
    const struct selection *selection = printer->selection;
    if (printer->options.is_stat && printer->count)
        printf("%zu changed, +%zu -%zu\n", printer->count, printer->lines.added,
               printer->lines.removed);
    fflush(stdout);
    fputs(buffer_string(&selection->git.text), printer->options.is_stat ? stdout : stderr);
    fflush(stdout);
    cleanup_json json_t *omitted = selection_omissions(selection);
    notes_report(omitted, "these cannot come back:");
    notes_report(printer->absent, "these are not in the patch, but `apply` brings them:");
    notes_report(printer->conflicts, "the host has changed these since the review began. The patch "
                                     "undoes that too, so `apply` refuses them:");
    notes_report(printer->hazards,
                 "these would run later on the host, so `apply` needs a yes for each:");
    if (durability_is_in_doubt(selection->review))
        report(CRASH_WARNING);
    if (printer->format.style == PATCH_EXACT)
        warn_of_subfolder(printer);
    if (!printer->count && !selection->git.text.size)
        report("the review %s has no changes%s", selection->review->name,
               selection->paths.count ? " there" : "");
    else if (selection->review->is_running)
        report("the session is still running. To apply only what you have seen, add --expect %s",
               digest);
}

bool diff_print(struct selection *selection, struct diff_options options, bool *is_whole,
                struct error *err)
{
    bool is_to_read = options.is_stat || (!options.is_json && isatty(STDOUT_FILENO));
    CLEANUP(printer_free)
    struct printer printer = {
        selection,
        options,
        patch_format_for(&selection->changes, is_to_read ? PATCH_TO_READ : PATCH_EXACT),
        .files = json_array(),
        .absent = json_array(),
        .hazards = json_array(),
        .conflicts = json_array(),
        .is_whole = true};
    if (!selection_describe_git(selection, err))
        return false;
    CHANGES_EACH (change, &selection->changes) {
        if (!take_change(&printer, change, err))
            return false;
    }
    const char *digest =
        changes_digest(&selection->changes, buffer_span(&selection->git.identity), err);
    if (digest)
        (options.is_json ? print_json : print_remarks)(&printer, digest);
    *is_whole = printer.is_whole;
    return digest;
}
