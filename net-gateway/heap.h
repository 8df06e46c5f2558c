/* libcurl and OpenSSL keep buffers of 16 KB for each request under way, and a quiet stream
 * uses little of them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Before OpenSSL is first used. */
void heap_prepare(void);
/* While it is set, such a buffer costs a system call, and then only the pages that are used. */
void heap_set_thrifty(bool thrifty);
bool heap_is_thrifty(void);
/* As malloc. */
void *heap_allocate(size_t size);
