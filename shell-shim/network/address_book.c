#include "shell-shim/network/address_book.h"

#include "common/buffer.h"
#include "common/text/digest.h"

/* Some programs take an address that ends in 0 or 255 for a network or a broadcast. */
static bool is_usable(uint32_t address)
{
    return address != SANDBOX_ADDRESS && (uint8_t)address != 0 && (uint8_t)address != 255;
}

/* The slot that holds `name`, or else the free one that it would take. */
static size_t slot_of(const struct address_book *book, const char *name)
{
    unsigned char hash[DIGEST_BYTES];
    digest(span_of(name), hash);
    struct reader numbers = {{(const char *)hash, sizeof hash}};
    uint64_t slot = reader_int(&numbers);
    uint64_t step = reader_int(&numbers) | 1; /* odd, so that it comes to every slot */
    for (;; slot += step) {
        slot %= INVENTED_ADDRESS_COUNT;
        const char *taken = book->by_address[slot];
        if (taken ? string_equal(taken, name) : is_usable(FIRST_INVENTED_ADDRESS + slot))
            return slot;
    }
}

uint32_t address_book_enter(struct address_book *book, const char *name)
{
    if (!book->by_address)
        book->by_address = allocate(INVENTED_ADDRESS_COUNT * sizeof *book->by_address);
    size_t slot = slot_of(book, name);
    if (!book->by_address[slot]) {
        if (book->count == MAX_NAMES)
            return 0;
        book->by_address[slot] = arena_string(&book->arena, name);
        book->count++;
    }
    return FIRST_INVENTED_ADDRESS + slot;
}

const char *address_book_name(const struct address_book *book, uint32_t address)
{
    if (!book->by_address || !is_invented_address(address))
        return NULL;
    return book->by_address[address - FIRST_INVENTED_ADDRESS];
}

void address_book_free(struct address_book *book)
{
    free(book->by_address);
    arena_free(&book->arena);
    *book = (struct address_book){0};
}
