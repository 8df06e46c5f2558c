/* Reads or writes a regular file for the API, with the rights of the calling thread. */
#pragma once

#include "common/messages/runs.h"

struct file_call {
    struct file_request request;
    struct arena arena;
    _Atomic pid_t thread; /* that performs it */
    /* The result. */
    const char *refusal; /* if a rule was against it */
    int failure;         /* an errno, or 0 */
    char *bytes; /* has room for one more than the request's length, which shows there is more */
    size_t size;
};

void file_call_perform(struct file_call *call);
