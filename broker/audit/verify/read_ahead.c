#include "broker/audit/verify/read_ahead.h"

enum {
    WINDOW_BYTES = 64 << 10
};

struct read_ahead {
    sqlite3_io_methods methods; /* first, so that `read_bytes` can find the rest */
    const sqlite3_io_methods *real;
    sqlite3_file *file;
    int64_t start, end; /* of what the window holds */
    int64_t last;       /* where the latest read began */
    char window[WINDOW_BYTES];
};

static int read_bytes(sqlite3_file *file, void *out, int size, sqlite3_int64 offset)
{
    struct read_ahead *ahead = (struct read_ahead *)file->pMethods;
    bool goes_on = offset > ahead->last && offset - ahead->last < WINDOW_BYTES / 4;
    ahead->last = offset;
    if (goes_on && (offset < ahead->start || offset >= ahead->end)) {
        bool is_full = ahead->real->xRead(file, ahead->window, WINDOW_BYTES, offset) == SQLITE_OK;
        ahead->start = offset;
        ahead->end = offset + (is_full ? WINDOW_BYTES : 0);
    }
    if (offset < ahead->start || offset + size > ahead->end)
        return ahead->real->xRead(file, out, size, offset);
    memcpy(out, ahead->window + (offset - ahead->start), size);
    return SQLITE_OK;
}

struct read_ahead *read_ahead_start(struct database *database)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (!file || !file->pMethods) /* it is in memory */
        return NULL;
    struct read_ahead *ahead = allocate(sizeof *ahead);
    ahead->file = file;
    ahead->real = file->pMethods;
    ahead->methods = *file->pMethods;
    ahead->methods.xRead = read_bytes;
    file->pMethods = &ahead->methods;
    return ahead;
}

void read_ahead_stop(struct read_ahead **ahead)
{
    if (*ahead)
        (*ahead)->file->pMethods = (*ahead)->real;
    free(take_pointer(ahead));
}
