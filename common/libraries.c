#include "common/libraries.h"

#include <event2/event.h>
#include <jansson.h>

#include "common/error.h"
#include "common/memory.h"

void *allocate_for_library(size_t size)
{
    return reallocate(NULL, 1, size);
}

static void *resize(void *old, size_t size)
{
    return reallocate(old, 1, size);
}

/* ENOSPC is epoll's, past fs.epoll.max_user_watches. */
static void on_event_log(int severity, const char *message)
{
    bool is_fatal = errno == ENOMEM || errno == ENOSPC;
    report("%s", message);
    if (is_fatal && severity >= EVENT_LOG_WARN)
        _exit(status_when_out_of_memory);
}

void libraries_end_on_faults(void)
{
    json_set_alloc_funcs(allocate_for_library, free);
    event_set_mem_functions(allocate_for_library, resize, free);
    event_set_log_callback(on_event_log);
}
