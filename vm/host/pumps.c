#include "vm/host/pumps.h"

#include <fcntl.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/process.h"

struct pump {
    int from;
    int to;
    int busy;     /* gets the errno of a failure, and is closed at the end; or -1 */
    off_t offset; /* at which to read `from`, which then stays open, or -1 */
};

static _Atomic int input_fault;

/* Another program may have made the descriptor non-blocking. */
static bool can_retry(int fd, short event)
{
    return errno == EAGAIN && poll(&(struct pollfd){fd, event}, 1, -1) > 0;
}

/* A reader may leave, as `head` does. Returns false. */
static bool note_failure(const struct pump *pump)
{
    int code = errno;
    struct error ignored;
    if (pump->busy >= 0 && code != EPIPE && code != ECONNRESET)
        (void)!fd_write_all(pump->busy, (struct span){(void *)&code, sizeof code}, &ignored);
    return false;
}

static bool copy_chunk(struct pump *pump)
{
    char bytes[64 << 10];
    ssize_t size = pump->offset < 0 ? read(pump->from, bytes, sizeof bytes)
                                    : pread(pump->from, bytes, sizeof bytes, pump->offset);
    if (size > 0 && pump->offset >= 0)
        pump->offset += size;
    for (ssize_t done = 0; done < size;) {
        ssize_t written = write(pump->to, bytes + done, size - done);
        if (written >= 0)
            done += written;
        else if (!can_retry(pump->to, POLLOUT))
            return note_failure(pump);
    }
    if (size < 0 && pump->from == STDIN_FILENO && is_fault(errno)) {
        input_fault = errno;
        pump->to = -1; /* closing it would tell the command that it has had all */
    }
    return size > 0 || (size < 0 && (can_retry(pump->from, POLLIN) || note_failure(pump)));
}

static void *run(void *argument)
{
    cleanup_free struct pump *pump = argument;
    while (copy_chunk(pump))
        continue;
    if (pump->offset < 0)
        close(pump->from);
    close_fd(&pump->to);
    close_fd(&pump->busy);
    return NULL;
}

static bool start_pump(const struct launch *launch, int fd, int busy, struct mux *mux)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    bool is_input = fd == STDIN_FILENO;
    int own_busy = -1;
    if (!mux_add(mux, fd, ends[!is_input], is_input ? FLOW_SEND : FLOW_RECEIVE) ||
        (!is_input && (own_busy = fcntl(busy, F_DUPFD_CLOEXEC, 0)) < 0))
        return false;
    struct pump *pump = allocate(sizeof *pump);
    *pump = is_input ? (struct pump){fd, ends[1], -1, launch->host.input_offset}
                     : (struct pump){ends[0], fd, own_busy, -1};
    errno = start_detached_thread(run, pump);
    return !errno;
}

int pumps_start(const struct launch *launch, struct mux *mux, struct error *err)
{
    int ends[2] = {-1, -1};
    bool started = pipe2(ends, O_CLOEXEC) == 0;
    cleanup_fd int drained = ends[0];
    cleanup_fd int busy = ends[1];
    for (int fd = STDIN_FILENO; started && fd <= STDERR_FILENO; fd++)
        started = !launch_has_stream(launch, fd) || start_pump(launch, fd, busy, mux);
    if (!started)
        error_set_errno(err, "cannot relay the standard streams");
    return started ? take_fd(&drained) : -1;
}

void pumps_collect(int *drained, int *failure)
{
    if (read(*drained, failure, sizeof *failure) <= 0)
        close_fd(drained);
}

bool pumps_check_input(struct error *err)
{
    errno = input_fault;
    return !errno || fail_errno(err, "cannot read the command's input");
}

void pumps_consume_input(const struct launch *launch, int64_t bytes)
{
    if (launch->host.input_offset >= 0)
        lseek(STDIN_FILENO, bytes, SEEK_CUR);
}
