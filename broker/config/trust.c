#include "broker/config/trust.h"

#include "broker/config/diff.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

/* The record is this, and then the path, location, hash and text of each file. */
#define RECORD_FORMAT "weir trust 1"

enum {
    MAX_RECORD_BYTES = 64 << 20
};

void trust_free(struct trust *trust)
{
    free(trust->recorded.items);
    free(trust->present.items);
}

const char *trust_record_path(const struct workspace *workspace, struct arena *arena)
{
    return arena_printf(arena, "%s/trusted", workspace->state);
}

static const char *record_path(const struct trust *trust)
{
    return trust_record_path(trust->workspace, trust->arena);
}

bool trust_read_record(struct trust *trust, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    if (!file_read(AT_FDCWD, record_path(trust), MAX_RECORD_BYTES, &bytes, err))
        return err->code == ENOENT || err->code == ENOTDIR;

    struct reader reader = {{arena_span(trust->arena, buffer_span(&bytes)), bytes.size}};
    bool known = string_equal(reader_string(&reader), RECORD_FORMAT);
    for (int64_t count = reader_int(&reader); count > 0 && !reader.failed; count--) {
        struct trust_entry entry = {0};
        entry.source.path = reader_string(&reader);
        entry.source.location = reader_string(&reader);
        entry.hash = reader_string(&reader);
        entry.source.text = reader_bytes(&reader);
        vec_push(&trust->recorded, entry);
    }
    trust->damaged = !known || !reader_finished(&reader);
    if (trust->damaged)
        trust->recorded.count = 0;
    return true;
}

static bool exists(const struct trust_entry *entry)
{
    return entry->source.text.data != NULL;
}

bool trust_write_record(const struct trust *trust, struct error *err)
{
    int64_t count = 0;
    VEC_EACH (entry, &trust->present)
        count += exists(entry);

    cleanup_buffer struct buffer bytes = {0};
    buffer_put_string(&bytes, RECORD_FORMAT);
    buffer_put_int(&bytes, count);
    VEC_EACH (entry, &trust->present) {
        if (!exists(entry))
            continue;
        buffer_put_string(&bytes, entry->source.path);
        buffer_put_string(&bytes, entry->source.location ? entry->source.location : "");
        buffer_put_string(&bytes, entry->hash);
        buffer_put_bytes(&bytes, entry->source.text);
    }
    return workspace_create_state(trust->workspace, err) &&
           file_replace(record_path(trust), 0600, buffer_span(&bytes), err);
}

static const struct trust_entry *find_recorded(const struct trust *trust, const char *path)
{
    VEC_EACH (entry, &trust->recorded) {
        if (string_equal(entry->source.path, path))
            return entry;
    }
    return NULL;
}

const struct source *trust_recorded(const struct trust *trust, const char *path)
{
    const struct trust_entry *entry = find_recorded(trust, path);
    return entry ? &entry->source : NULL;
}

void trust_add(struct trust *trust, const struct source *source)
{
    const char *hash = digest_hex(trust->arena, source->text, 2 * DIGEST_BYTES);
    vec_push(&trust->present, (struct trust_entry){*source, hash});
}

void trust_add_missing(struct trust *trust, const char *path)
{
    if (find_recorded(trust, path))
        vec_push(&trust->present, (struct trust_entry){{.path = path}, ""});
}

void trust_keep(struct trust *trust, struct string_list paths)
{
    VEC_EACH (entry, &trust->recorded) {
        if (list_contains(&paths, entry->source.path))
            vec_push(&trust->present, *entry);
    }
}

static bool is_accepted(const struct trust *trust, const struct trust_entry *entry)
{
    const struct trust_entry *recorded = find_recorded(trust, entry->source.path);
    return recorded && string_equal(recorded->hash, entry->hash);
}

bool trust_differs(const struct trust *trust)
{
    VEC_EACH (entry, &trust->present) {
        if (!is_accepted(trust, entry))
            return true;
    }
    return trust->damaged;
}

bool trust_may_quote(const struct trust *trust, const struct source *source)
{
    if (!source->location)
        return false;
    const struct source *recorded = trust_recorded(trust, source->path);
    return path_below(source->location, trust->workspace->root) ||
           (recorded && string_equal(recorded->location, source->location));
}

static void describe_change(const struct trust *trust, const struct trust_entry *entry,
                            struct buffer *diff, struct buffer *summary)
{
    const struct source *source = &entry->source;
    const struct source *recorded = trust_recorded(trust, source->path);
    const char *name = source_name(trust->workspace, source->path, trust->arena);
    const char *change = recorded ? "has changed" : "is new";
    buffer_printf(summary, "%s %s", name, exists(entry) ? change : "is gone");
    if (source->location && !string_equal(source->location, source->path))
        buffer_printf(summary, " and leads to %s",
                      source_name(trust->workspace, source->location, trust->arena));

    if (exists(entry) && !trust_may_quote(trust, source)) {
        buffer_printf(summary, ": not shown, as it lies outside the workspace (SHA-256 %s)\n",
                      entry->hash);
        return;
    }
    buffer_printf(diff, "--- %s (trusted)\n+++ %s (now)\n", name, name);
    struct diff_totals lines = diff_add(diff, recorded ? recorded->text : SPAN(""), source->text);
    buffer_printf(summary, ": +%zu -%zu lines\n", lines.added, lines.removed);
}

void trust_describe_difference(const struct trust *trust, struct buffer *out)
{
    cleanup_buffer struct buffer diff = {0};
    cleanup_buffer struct buffer summary = {0};
    if (trust->damaged)
        buffer_add_string(&summary, "The record of trusted files is damaged, so none counts.\n");
    VEC_EACH (entry, &trust->present) {
        if (!is_accepted(trust, entry))
            describe_change(trust, entry, &diff, &summary);
    }
    /* The summary comes last, where a long file cannot push it off the screen. */
    buffer_printf(out, "%s%s%s", buffer_string(&diff), diff.size ? "\n" : "",
                  buffer_string(&summary));
}

void trust_show_difference(const struct trust *trust, FILE *out)
{
    cleanup_buffer struct buffer difference = {0};
    trust_describe_difference(trust, &difference);
    fputs(buffer_string(&difference), out);
    fflush(out);
}
