/* secure_delete wipes a row where it lies. But a deletion also shifts the rows around it within and
 * between pages, and leaves stale copies of those in the pages' slack. So the text of all that may
 * shift is blanked in place first, and that of the survivors is put back afterwards. */
#include "broker/audit/prune/erase.h"

#include <sys/param.h>

#include "common/order.h"

enum {
    PAGE_BYTES = 4096,
    SHIFTED_BYTES = 4 * PAGE_BYTES, /* SQLite balances three pages at a time */
    LEAST_ROW_BYTES = 48,           /* its hash and numbers */
    LEAST_LOCAL_BYTES = 480,        /* of a longer row, that its own page holds */
};

static const char *const columns[] = {"body", "note"};

/* The start of each column's text. The rest is in overflow pages, which are never shifted. */
struct original {
    int64_t seq;
    struct span texts[COUNT_OF(columns)];
};

struct veil {
    struct database *database;
    VEC(struct original) originals;
    struct arena arena;
};

static void veil_free(struct veil *veil)
{
    free(veil->originals.items);
    arena_free(&veil->arena);
}

#define TEXTS "SELECT seq, body, note FROM record WHERE "

/* Adds the rows from `from` on, up to `through` and then as many as could be shifted. */
static bool remember(struct veil *veil, const char *sql, int64_t from, int64_t through,
                     struct error *err)
{
    cleanup_query struct query query = query_start(veil->database, sql);
    query_bind_int(&query, from);
    for (size_t beyond = 0; beyond < SHIFTED_BYTES && query_row(&query);) {
        struct original original = {query_int(&query, 0)};
        size_t size = 0;
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            struct span text = query_bytes(&query, 1 + (int)i);
            text.size = MIN(text.size, PAGE_BYTES);
            original.texts[i] = (struct span){arena_span(&veil->arena, text), text.size};
            size += text.size;
        }
        vec_push(&veil->originals, original);
        if (original.seq > through)
            beyond += LEAST_ROW_BYTES + MIN(size, LEAST_LOCAL_BYTES - LEAST_ROW_BYTES);
    }
    return query_done(&query, err);
}

static bool overwrite(struct veil *veil, bool blanks, struct error *err)
{
    static const char zeroes[PAGE_BYTES];
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        sqlite3_blob *blob = NULL;
        int result = SQLITE_OK;
        VEC_EACH (row, &veil->originals) {
            struct span text = row->texts[i];
            if (!text.size || result != SQLITE_OK)
                continue;
            result = blob ? sqlite3_blob_reopen(blob, row->seq)
                          : sqlite3_blob_open(veil->database->handle, "main", "record", columns[i],
                                              row->seq, true, &blob);
            if (result == SQLITE_OK)
                result = sqlite3_blob_write(blob, blanks ? zeroes : text.data, (int)text.size, 0);
        }
        bool written = result == SQLITE_OK || database_fail(veil->database, NULL, err);
        if (sqlite3_blob_close(blob) != SQLITE_OK && written)
            written = database_fail(veil->database, NULL, err);
        if (!written)
            return false;
    }
    return true;
}

static int order_kept(const void *seq, const void *kept)
{
    int64_t a = *(const int64_t *)seq, b = ((const struct kept_record *)kept)->seq;
    return ORDER(a, b);
}

bool erase_records(struct database *database, const kept_records *kept, int64_t after,
                   int64_t through, struct error *err)
{
    CLEANUP(veil_free) struct veil veil = {database};
    if (!remember(&veil, TEXTS "seq <= ? ORDER BY seq DESC", after, 0, err) ||
        !remember(&veil, TEXTS "seq > ? ORDER BY seq", after, through, err) ||
        !overwrite(&veil, true, err))
        return false;
    size_t survivors = 0;
    VEC_EACH (row, &veil.originals) {
        if (row->seq <= after || row->seq > through ||
            (kept->count &&
             bsearch(&row->seq, kept->items, kept->count, sizeof *kept->items, order_kept))) {
            veil.originals.items[survivors++] = *row;
            continue;
        }
        cleanup_query struct query query =
            query_start(database, "DELETE FROM record WHERE seq = ?");
        query_bind_int(&query, row->seq);
        if (!query_done(&query, err))
            return false;
    }
    veil.originals.count = survivors;
    return overwrite(&veil, false, err);
}
