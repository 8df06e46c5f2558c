#include "common/memory.h"

#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/fault.h"

int status_when_out_of_memory = EXIT_WEIR_FAILED;

void exit_out_of_memory(void)
{
    fputs("weir: out of memory\n", stderr);
    _exit(status_when_out_of_memory);
}

static void *or_exit(void *memory)
{
    if (!memory)
        exit_out_of_memory();
    return memory;
}

void *allocate(size_t size)
{
    return or_exit(calloc(1, size ? size : 1));
}

void *reallocate(void *old, size_t count, size_t size)
{
    return or_exit(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *copy_string(const char *string)
{
    return or_exit(strdup(string));
}
