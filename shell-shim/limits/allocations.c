#include "shell-shim/limits/allocations.h"

#include <linux/magic.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "common/file.h"
#include "common/messages/protocol.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/lineage.h"

bool allocations_limit_files(const struct plan *plan, struct error *err)
{
    if (!plan->ceilings.asked[CEILING_DISK])
        return true;
    rlim_t most = plan->ceilings.most[CEILING_DISK];
    struct rlimit now;
    return (getrlimit(RLIMIT_FSIZE, &now) == 0 &&
            setrlimit(RLIMIT_FSIZE,
                      &(struct rlimit){MIN(now.rlim_cur, most), MIN(now.rlim_max, most)}) == 0) ||
           fail_errno(err, "cannot enforce limits.disk");
}

static void refuse(const struct call *call, int64_t bytes, const char *why, struct channel *broker)
{
    int64_t action, run;
    struct error ignored;
    if (!lineage_get(call->thread, &action, &run, &ignored))
        action = 0;
    cleanup_buffer struct buffer what = {0};
    buffer_add_string(&what, "a request to allocate ");
    ceiling_add_amount(&what, CEILING_DISK, bytes);
    buffer_printf(&what, " was refused%s", why);
    queue_message(broker, MESSAGE_CEILING_HIT, NUMBERS(CEILING_DISK, action), what.data);
    call_answer(call, ENOSPC);
}

/* The descriptor could be swapped after this look. The broker's count then ends the session. */
void allocations_on_call(const struct plan *plan, const struct call *call, struct channel *broker)
{
    int64_t most = plan->ceilings.most[CEILING_DISK], length = (int64_t)call->args[3];
    cleanup_fd int fd = most && length > 0 ? proc_take_fd(call->thread, (int)call->args[0]) : -1;
    struct stat file;
    struct statfs system;
    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || fstatfs(fd, &system) < 0 ||
        system.f_type == TMPFS_MAGIC) {
        call_continue(call);
        return;
    }
    bool lies_past_end = (int64_t)call->args[2] >= file.st_size;
    int64_t needed = length - (lies_past_end ? 0 : file.st_blocks * S_BLKSIZE);
    int64_t total = (int64_t)(system.f_blocks * system.f_frsize);
    int64_t free = (int64_t)(system.f_bavail * system.f_frsize);
    if (needed > most) {
        refuse(call, needed, "", broker);
    } else if (total && needed > free - disk_reserve(total, free)) {
        refuse(call, needed, ", to keep a reserve on the host's disk", broker);
    } else {
        call_continue(call);
        queue_message(broker, MESSAGE_ALLOCATING, NO_NUMBERS, NULL);
    }
}
