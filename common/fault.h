/* The machine running short, as opposed to a call being refused. */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* Whether an errno tells of the machine's trouble, and nothing of what was asked about. */
static inline bool is_fault(int code)
{
    return code == ENOMEM || code == ENOBUFS || code == EMFILE || code == ENFILE || code == EIO;
}

/* For a library's call that can fail in no other way. An abort could leave secrets in a core dump.
 */
_Noreturn void exit_out_of_memory(void);
