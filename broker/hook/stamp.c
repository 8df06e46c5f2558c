#include "broker/hook/stamp.h"

#include <time.h>

#include "common/file.h"

static void add_version(struct buffer *out, const char *path, enum stamp_kind kind)
{
    struct stat status;
    if (kind == STAMP_CONTENTS) {
        file_add_version(AT_FDCWD, path, out);
    } else if (stat(path, &status) == 0) {
        buffer_put_int(out, (int64_t)status.st_dev);
        buffer_put_int(out, (int64_t)status.st_ino);
    }
}

void stamp_add(struct buffer *stamp, const char *path, enum stamp_kind kind)
{
    cleanup_buffer struct buffer version = {0};
    add_version(&version, path, kind);
    buffer_put_string(stamp, path);
    buffer_put_int(stamp, kind);
    buffer_put_bytes(stamp, buffer_span(&version));
}

bool stamp_holds(struct span stamp)
{
    cleanup_buffer struct buffer version = {0};
    struct reader reader = {stamp};
    do {
        const char *path = reader_string(&reader);
        enum stamp_kind kind = reader_below(&reader, STAMP_KINDS);
        struct span noted = reader_bytes(&reader);
        buffer_resize(&version, 0);
        add_version(&version, path, kind);
        if (reader.failed || !span_equal(noted, buffer_span(&version)))
            return false;
    } while (reader.rest.size);
    return true;
}

void stamp_settle(void)
{
    struct timespec step;
    clock_getres(CLOCK_REALTIME_COARSE, &step);
    nanosleep(&step, NULL);
}
