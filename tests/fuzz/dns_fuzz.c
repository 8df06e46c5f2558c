/* The input is a datagram to the sandbox's name server. */
#include <arpa/inet.h>
#include <arpa/nameser.h>

#include "common/address.h"
#include "shell-shim/network/dns.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the gateway is told must be a host as rules see it, and the one that was asked for. */
static void check_name(const char *name, const char *labels)
{
    cleanup_arena struct arena arena = {0};
    const char *normal = host_normalise(span_of(name), &arena);
    require(normal && string_equal(normal, name) && !address_parse(name, &(struct address){0}));
    for (size_t length; (length = (uint8_t)*labels); labels += length + 1) {
        require(strcspn(name, ".") == length && strncasecmp(name, labels + 1, length) == 0);
        name += length + (name[length] == '.');
    }
    require(!*name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct address_book book;
    if (book.count == MAX_NAMES)
        address_book_free(&book);
    cleanup_buffer struct buffer reply = {0};
    cleanup_buffer struct buffer echo = {0};
    dns_answer(&book, "own", (struct span){(const char *)data, size}, &reply);
    if (!reply.size)
        return 0;
    require(reply.size >= NS_HFIXEDSZ && reply.size <= DNS_MESSAGE_BYTES);
    require(memcmp(reply.data, data, 2) == 0);
    dns_answer(&book, "own", buffer_span(&reply), &echo);
    require(echo.size == 0);

    uint32_t address;
    memcpy(&address, reply.data + reply.size - sizeof address, sizeof address);
    if (reply.data[7] && is_invented_address(ntohl(address)))
        check_name(address_book_name(&book, ntohl(address)), reply.data + NS_HFIXEDSZ);
    return 0;
}
