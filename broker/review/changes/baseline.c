#include "broker/review/changes/baseline.h"

#include <search.h>

#include "broker/review/store.h"
#include "common/order.h"

enum {
    MOST_BYTES = 1 << 30
};

const struct base *baseline_find(const struct baseline *baseline, const char *path)
{
    struct base **found = tfind(&(struct base){path}, &baseline->bases, order_strings_at);
    return found ? *found : NULL;
}

bool baseline_is_live(const struct baseline *baseline, const char *path)
{
    const struct base *base = baseline_find(baseline, path);
    return base && base->is_live;
}

void baseline_set(struct baseline *baseline, struct base base)
{
    struct base **node = tsearch(arena_copy(baseline->arena, &base, 1, sizeof base),
                                 &baseline->bases, order_strings_at);
    if (node)
        **node = base;
    baseline->is_dirty = true;
}

void baseline_load(struct baseline *baseline, const char *review_folder, struct arena *arena)
{
    *baseline = (struct baseline){arena_printf(arena, "%s/" REVIEW_BASELINE, review_folder), arena};
    cleanup_buffer struct buffer bytes = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, baseline->file, MOST_BYTES, &bytes, &ignored))
        return;
    struct reader reader = {buffer_span(&bytes)};
    baseline->since = reader_int(&reader);
    while (reader.rest.size && !reader.failed) {
        struct base base = {arena_string(arena, reader_string(&reader))};
        base.entry.kind = (enum entry_kind)reader_below(&reader, ENTRY_FOLDER);
        base.entry.mode = (mode_t)reader_int(&reader);
        base.entry.size = reader_int(&reader);
        base.entry.inode = reader_int(&reader);
        base.entry.ctime = reader_int(&reader);
        base.is_live = reader_int(&reader);
        struct span print = reader_bytes(&reader);
        if ((base.print.is_known = print.size == DIGEST_BYTES))
            memcpy(base.print.bytes, print.data, DIGEST_BYTES);
        if (!reader.failed)
            baseline_set(baseline, base);
    }
    if (reader.failed) /* the conflicts that it held must be found again */
        baseline->since = 0;
    baseline->is_dirty = false;
}

static void forget_live(const void *node, VISIT visit, void *is_dirty)
{
    (void)visit;
    struct base *base = *(struct base *const *)node;
    *(bool *)is_dirty |= base->is_live;
    base->is_live = false;
}

void baseline_forget_live(struct baseline *baseline)
{
    twalk_r(baseline->bases, forget_live, &baseline->is_dirty);
}

static void encode(const void *node, VISIT visit, void *out)
{
    if (visit != postorder && visit != leaf)
        return;
    const struct base *base = *(const struct base *const *)node;
    buffer_put_string(out, base->path);
    buffer_put_int(out, base->entry.kind);
    buffer_put_int(out, base->entry.mode);
    buffer_put_int(out, base->entry.size);
    buffer_put_int(out, base->entry.inode);
    buffer_put_int(out, base->entry.ctime);
    buffer_put_int(out, base->is_live);
    buffer_put_bytes(out, (struct span){(const char *)base->print.bytes,
                                        base->print.is_known ? DIGEST_BYTES : 0});
}

bool baseline_save(struct baseline *baseline, struct error *err)
{
    if (!baseline->is_dirty)
        return true;
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_int(&bytes, baseline->since);
    twalk_r(baseline->bases, encode, &bytes);
    baseline->is_dirty = !file_replace(baseline->file, 0600, buffer_span(&bytes), err);
    return !baseline->is_dirty;
}

void baseline_free(struct baseline *baseline)
{
    tree_forget(baseline->bases);
    baseline->bases = NULL;
}
