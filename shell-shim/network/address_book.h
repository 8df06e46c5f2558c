/* The addresses that the sandbox is given for names. They lie in 198.18.0.0/15, which is set aside
 * for benchmarks and routed nowhere, and only tell the shim which name a program dials. IPv4
 * addresses are in the host's byte order here. */
#pragma once

#include <stdint.h>

#include "common/arena.h"

#define FIRST_INVENTED_ADDRESS 0xC6120000U
/* The sandbox's own, which no name gets. */
#define SANDBOX_ADDRESS (FIRST_INVENTED_ADDRESS + 1)

enum {
    INVENTED_ADDRESS_COUNT = 1 << 17,
    MAX_NAMES = 1 << 16,
};

/* All zeroes is empty. */
struct address_book {
    const char **by_address;
    size_t count;
    struct arena arena;
};

static inline bool is_invented_address(uint32_t address)
{
    return address - FIRST_INVENTED_ADDRESS < INVENTED_ADDRESS_COUNT;
}

/* The same in every session, unless an earlier name has taken it. Returns 0 for a new name once
 * there are MAX_NAMES. */
uint32_t address_book_enter(struct address_book *book, const char *name);
/* NULL unless the address has been given out. */
const char *address_book_name(const struct address_book *book, uint32_t address);
void address_book_free(struct address_book *book);
