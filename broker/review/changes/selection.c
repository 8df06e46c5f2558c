#include "broker/review/changes/selection.h"

#include <stdio.h>

#include "broker/api/wire.h"
#include "broker/review/changes/hazards.h"
#include "broker/review/changes/ignored.h"
#include "common/path.h"
#include "common/text/text.h"

const char *selection_locate(const struct selection *selection, const char *typed,
                             struct arena *arena)
{
    const char *root = selection->review->layers.items[0].real, *cwd = selection->surroundings->cwd;
    return path_below(path_absolute(arena, cwd && path_below(cwd, root) ? cwd : root, typed), root);
}

static bool locate_all(const struct selection *selection, struct string_list *located,
                       struct arena *arena, struct error *err)
{
    *located = (struct string_list){arena_new(arena, const char *, selection->paths.count)};
    VEC_EACH (typed, &selection->paths) {
        const char *path = selection_locate(selection, *typed, arena);
        if (!**typed)
            return fail(err, "a path is empty; leave it out for the whole review");
        if (!path)
            return fail(err, "%s is outside the workspace %s", *typed,
                        selection->review->layers.items[0].real);
        if (path_is_within(path, ".git"))
            return fail(err, "%s is git's own: commits come back with an apply that names no path",
                        *typed);
        located->items[located->count++] = path;
    }
    return true;
}

bool selection_find(struct selection *selection, struct arena *arena, struct error *err)
{
    struct changes *changes = &selection->changes;
    struct string_list paths;
    if (!locate_all(selection, &paths, arena, err) ||
        !changes_find(changes, selection->review, arena, err))
        return false;
    hazards_find(changes, selection->surroundings);
    if (!changes_select(changes, paths, err))
        return false;
    selection->paths = paths;
    changes_leave_dependents(changes);
    return !selection->skips_ignored ||
           ignored_leave(changes, &selection->ignored_repositories, err);
}

bool selection_describe_git(struct selection *selection, struct error *err)
{
    return selection->paths.count ||
           commits_describe(selection->review, selection->surroundings,
                            selection->ignored_repositories, &selection->git,
                            selection->changes.arena, err);
}

void selection_free(struct selection *selection)
{
    if (selection->changes.review)
        changes_free(&selection->changes);
    buffer_free(&selection->git.text);
    buffer_free(&selection->git.identity);
    json_decref(selection->git.json);
}

bool selection_covers(const struct selection *selection, const char *path)
{
    VEC_EACH (chosen, &selection->paths) {
        if (path_is_within(path, *chosen))
            return true;
    }
    return !selection->paths.count;
}

const char *change_status(const struct change *change)
{
    return change->before.kind == ENTRY_NONE  ? "added"
           : change->after.kind == ENTRY_NONE ? "deleted"
                                              : "modified";
}

json_t *change_to_json(const struct change *change)
{
    static const char *const kinds[] = {[ENTRY_FILE] = "file",
                                        [ENTRY_LINK] = "link",
                                        [ENTRY_FOLDER] = "folder",
                                        [ENTRY_SPECIAL] = "special"};
    const struct tree_entry *after = &change->after;
    return json_pack("{s:o,s:s,s:s?,s:s?,s:b,s:I,s:s?,s:s?}", "path", wire_from_text(change->path),
                     "status", change_status(change), "type", kinds[after->kind], "was",
                     kinds[change->before.kind], "executable", entry_is_executable(after), "size",
                     (json_int_t)(entry_has_contents(after) ? after->size : 0), "conflict",
                     change->conflict, "hazard", change->hazard);
}

json_t *selection_omissions(const struct selection *selection)
{
    json_t *notes = json_array();
    VEC_EACH (each, &selection->changes.omissions) {
        if (selection_covers(selection, each->path))
            notes_add(notes, each->path, each->reason);
    }
    return notes;
}

void notes_add(json_t *notes, const char *path, const char *reason)
{
    json_array_append_new(notes,
                          json_pack("{s:o,s:o}", "path", path ? wire_from_text(path) : json_null(),
                                    "reason", wire_from_text(reason)));
}

void notes_add_once(json_t *notes, const char *path, const char *reason)
{
    cleanup_json json_t *text = wire_from_text(path);
    json_t *last = json_array_get(notes, json_array_size(notes) - 1);
    if (!json_equal(json_object_get(last, "path"), text))
        notes_add(notes, path, reason);
}

void notes_report(json_t *notes, const char *heading)
{
    if (json_array_size(notes))
        report("%s", heading);
    size_t i;
    json_t *note;
    json_array_foreach (notes, i, note) {
        const char *path = json_string_value(json_object_get(note, "path"));
        cleanup_buffer struct buffer bytes = {0}, line = {0};
        if (path) {
            text_add_as_bytes(&bytes, span_of(path));
            text_add_shell_word(&line, buffer_string(&bytes));
            buffer_add_char(&line, ' ');
        }
        text_add_printable(&line, span_of(json_string_value(json_object_get(note, "reason"))),
                           ESCAPE_NEWLINES);
        fprintf(stderr, "  %s\n", buffer_string(&line));
    }
}
