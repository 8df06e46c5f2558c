#include "broker/cli/log/spool.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>

#include "common/file.h"

enum {
    PATIENCE_MILLISECONDS = 500,
    MOST_MEBIBYTES = 1024,
};

void end_if_unread(void)
{
    if (poll(&(struct pollfd){STDOUT_FILENO}, 1, 0) > 0)
        raise(SIGPIPE);
}

static bool send_out(struct span bytes, struct error *err)
{
    return fd_write_all(STDOUT_FILENO, bytes, err) || fail_within(err, "cannot write the rows");
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static bool pass_on(struct spool *spool, struct span piece, struct error *err)
{
    if (!spool->overflow &&
        poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, PATIENCE_MILLISECONDS) != 0)
        return send_out(piece, err);
    end_if_unread();
    if (!(spool->overflow = spool->overflow ?: tmpfile()) ||
        fwrite(piece.data, piece.size, 1, spool->overflow) != 1)
        return fail_errno(err, "cannot keep the rows in /tmp while the output waits");
    return ftello(spool->overflow) >> 20 < MOST_MEBIBYTES ||
           fail(err, "%d MiB of rows wait to be read; send them to a file, or ask for fewer",
                MOST_MEBIBYTES);
}

bool spool_add(struct spool *spool, struct span bytes, struct error *err)
{
    buffer_add(&spool->pending, bytes.data, bytes.size);
    struct span rest = buffer_span(&spool->pending);
    if (rest.size < PIPE_BUF)
        return true;
    for (; rest.size >= PIPE_BUF; rest = span_after(rest, PIPE_BUF)) {
        if (!pass_on(spool, (struct span){rest.data, PIPE_BUF}, err))
            return false;
    }
    memmove(spool->pending.data, rest.data, rest.size);
    buffer_resize(&spool->pending, rest.size);
    return true;
}

bool spool_finish(struct spool *spool, struct error *err)
{
    if (spool->overflow) {
        char piece[1 << 16];
        bool is_whole = fseeko(spool->overflow, 0, SEEK_SET) == 0;
        for (size_t size; is_whole && (size = fread(piece, 1, sizeof piece, spool->overflow));) {
            if (!send_out((struct span){piece, size}, err))
                return false;
        }
        if (!is_whole || ferror(spool->overflow))
            return fail_errno(err, "cannot read back the rows that were kept in /tmp");
    }
    return send_out(buffer_span(&spool->pending), err);
}

void spool_free(struct spool *spool)
{
    if (spool->overflow)
        fclose(spool->overflow);
    buffer_free(&spool->pending);
}
