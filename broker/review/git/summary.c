/* Tells what a repository's review would bring back, as text and as JSON. */
#include "broker/git/config.h"
#include "broker/git/edit.h"
#include "broker/review/git/repository.h"
#include "common/text/text.h"

enum {
    MAX_LINES = 50, /* of commits, and of refs that need no yes. JSON has all */
    SHORT_ID = 10,
};

static const char *const kind_names[] = {
    [MOVE_CREATED] = "created",     [MOVE_ADVANCED] = "advanced", [MOVE_SWITCHED] = "switched",
    [MOVE_REWRITTEN] = "rewritten", [MOVE_DELETED] = "deleted",   [MOVE_CONFLICT] = "conflict",
    [MOVE_BROKEN] = "broken",
};

const char *summary_name(const struct repository *repository, const char *name)
{
    return arena_printf(repository->arena, "%s%s%s", repository->prefix,
                        repository->prefix[0] ? ".git/" : "", name);
}

static const char *brief(struct arena *arena, const char *value)
{
    return ref_target(value) ?: value[0] ? arena_printf(arena, "%.*s", SHORT_ID, value) : "nothing";
}

const char *summary_of_move(const struct repository *repository, const struct move *move)
{
    struct arena *arena = repository->arena;
    const char *name = summary_name(repository, move->ref->name);
    const char *from = brief(arena, move->from), *to = brief(arena, move->ref->value);
    if (move->kind == MOVE_CREATED && starts_with(move->ref->name, STASH_ENTRY))
        return arena_printf(arena, "%s: new stash entry, %s", name, move->ref->message);
    if (move->kind == MOVE_CONFLICT)
        return arena_printf(arena, "%s: %s in the review, but now %s", name, to, from);
    if (move->kind == MOVE_BROKEN)
        return arena_printf(arena, "%s: cannot come back", name);
    if (!move->ref->value[0])
        return arena_printf(arena, "%s: deleted, was %s", name, from);
    if (!move->from[0])
        return arena_printf(arena, "%s: created at %s", name, to);
    return arena_printf(arena, "%s: %s from %s to %s", name, kind_names[move->kind], from, to);
}

const char *summary_of_settings(const struct repository *repository)
{
    cleanup_buffer struct buffer keys = {0};
    VEC_EACH (key, &repository->settings)
        git_name_key(&keys, *key);
    return arena_printf(repository->arena, "%s.git/config: %s", repository->prefix,
                        buffer_string(&keys));
}

const char *summary_of_hazards(const struct repository *repository, uint64_t hazards)
{
    cleanup_buffer struct buffer paths = {0};
    for (size_t i = 0; i <= repository->hazards.count; i++) {
        if (hazards >> i & 1)
            git_name_key(&paths, i < MAX_HAZARDS ? repository->hazards.items[i] : "more");
    }
    return arena_printf(repository->arena, "its commits change %s, which could run on the host",
                        buffer_string(&paths));
}

bool summary_is_empty(const struct repository *repository)
{
    return !repository->moves.count && !repository->settings.count && !repository->notes.count &&
           !repository->fault;
}

static void add_line(struct buffer *text, const char *format, ...) PRINTF_LIKE(2);
static void add_line(struct buffer *text, const char *format, ...)
{
    cleanup_buffer struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    text_add_printable(text, buffer_span(&line), ESCAPE_NEWLINES);
    buffer_add_char(text, '\n');
}

static void add_moves(const struct repository *repository, struct buffer *text)
{
    size_t plain = 0;
    VEC_EACH (move, &repository->moves) {
        if (move->caution || move->hazards || ++plain <= MAX_LINES)
            add_line(text, "  %s", summary_of_move(repository, move));
        const char *needs = move->kind == MOVE_BROKEN ? "" : "needs its own yes: ";
        if (move->caution)
            add_line(text, "    %s%s", needs, move->caution);
        if (move->hazards)
            add_line(text, "    %s%s", needs, summary_of_hazards(repository, move->hazards));
    }
    if (plain > MAX_LINES)
        add_line(text, "  and %zu more refs", plain - MAX_LINES);
}

static void add_text(const struct repository *repository, struct buffer *text)
{
    size_t count = repository->commits.count;
    add_line(text, "git%s%s%s: %zu new commit%s", repository->prefix[0] ? " in " : "",
             repository->prefix, repository->is_new ? " (a new repository)" : "", count,
             count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < MAX_LINES; i++) {
        const struct commit *commit = repository->commits.items[count - 1 - i];
        add_line(text, "  %.*s %.200s", SHORT_ID, commit->id, commit->subject);
    }
    if (count > MAX_LINES)
        add_line(text, "  and %zu older ones", count - MAX_LINES);
    add_moves(repository, text);
    if (repository->settings.count)
        add_line(text, "  %s", summary_of_settings(repository));
    if (repository->repoints_remote)
        add_line(text, "    needs its own yes: a remote would point elsewhere");
    for (size_t i = 0; i < repository->notes.count && i < MAX_LINES; i++)
        add_line(text, "  %s", repository->notes.items[i]);
    if (repository->fault)
        add_line(text, "  nothing of it can come back: %s", repository->fault);
}

/* Null for none. */
static json_t *json_text(const struct repository *repository, const char *text)
{
    return text && text[0] ? json_string(text_from_bytes(repository->arena, text)) : json_null();
}

static json_t *json_texts(const struct repository *repository, const string_vec *texts,
                          uint64_t chosen)
{
    json_t *list = json_array();
    for (size_t i = 0; i < texts->count; i++) {
        if (chosen == UINT64_MAX || chosen >> i & 1)
            json_array_append_new(list, json_text(repository, texts->items[i]));
    }
    return list;
}

static json_t *to_json(const struct repository *repository)
{
    json_t *commits = json_array(), *refs = json_array();
    for (size_t i = repository->commits.count; i--;) {
        const struct commit *commit = repository->commits.items[i];
        json_array_append_new(commits,
                              json_pack("{ss ss}", "id", commit->id, "subject",
                                        text_from_bytes(repository->arena, commit->subject)));
    }
    VEC_EACH (move, &repository->moves) {
        json_array_append_new(
            refs,
            json_pack("{so ss so so so so}", "name",
                      json_text(repository, summary_name(repository, move->ref->name)), "change",
                      kind_names[move->kind], "from", json_text(repository, move->from), "to",
                      json_text(repository, move->ref->value), "caution",
                      json_text(repository, move->caution), "hazards",
                      json_texts(repository, &repository->hazards, move->hazards)));
    }
    const char *path = path_below(repository->tree, repository->review->layers.items[0].real);
    return json_pack("{so sb so so so so so}", "path", json_text(repository, path[0] ? path : "."),
                     "new", repository->is_new, "commits", commits, "refs", refs, "settings",
                     json_texts(repository, &repository->settings, UINT64_MAX), "notes",
                     json_texts(repository, &repository->notes, UINT64_MAX), "error",
                     json_text(repository, repository->fault));
}

static void add_identity(const struct repository *repository, struct buffer *identity)
{
    buffer_put_string(identity, repository->prefix);
    buffer_put_bytes(identity, repository->settings.count ? repository->config : SPAN(""));
    buffer_put_int(identity, (int64_t)repository->moves.count);
    VEC_EACH (move, &repository->moves) {
        buffer_put_string(identity, move->ref->name);
        buffer_put_string(identity, move->ref->value);
    }
    buffer_put_int(identity, (int64_t)repository->staged.count);
    VEC_EACH (staged, &repository->staged) {
        buffer_put_string(identity, staged->path);
        buffer_put_string(identity, staged->entry);
    }
}

void summary_add(const struct repository *repository, struct commits_summary *summary)
{
    if (repository->staged.count || !summary_is_empty(repository))
        add_identity(repository, &summary->identity);
    if (summary_is_empty(repository))
        return;
    add_text(repository, &summary->text);
    if (!summary->json)
        summary->json = json_array();
    json_array_append_new(summary->json, to_json(repository));
}
