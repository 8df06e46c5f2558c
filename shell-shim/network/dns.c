#include "shell-shim/network/dns.h"

#include <arpa/nameser.h>
#include <netinet/in.h>
#include <strings.h>

#include "common/address.h"

enum {
    IS_REPLY = 0x8000,
    OPCODE = 0x7800,
    AUTHORITATIVE = 0x0400,
    RECURSION_DESIRED = 0x0100,
    RECURSION_AVAILABLE = 0x0080,
};

enum {
    NAME_OF_QUESTION = NS_CMPRSFLGS << 8 | NS_HFIXEDSZ,
    SECONDS_TO_LIVE = 3600,
};

struct question {
    struct span bytes; /* as it was sent */
    char name[NS_MAXCDNAME];
    size_t name_size; /* each label has a dot after it */
    bool ambiguous;   /* a label has a dot in it too */
    unsigned type;
    unsigned class;
};

struct answer {
    ns_rcode code;
    uint8_t address[NS_IN6ADDRSZ];
    size_t size; /* 0 for no record */
};

static unsigned number_at(const char *bytes)
{
    return (uint8_t)bytes[0] << 8 | (uint8_t)bytes[1];
}

static void add_numbers(struct buffer *out, const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add(out, &(uint16_t){htons(numbers[i])}, sizeof(uint16_t));
}

/* A message's first name has nothing before it to point to, so it is never compressed. */
static bool read_question(struct span rest, struct question *question)
{
    size_t at = 0;
    while (at < rest.size && rest.data[at]) {
        size_t length = (uint8_t)rest.data[at], end = at + 1 + length;
        if (length > NS_MAXLABEL || end > rest.size || end >= NS_MAXCDNAME)
            return false;
        memcpy(question->name + at, rest.data + at + 1, length);
        question->ambiguous |= memchr(question->name + at, '.', length) != NULL;
        question->name[end - 1] = '.';
        at = end;
    }
    if (at + 1 + NS_QFIXEDSZ > rest.size)
        return false;
    question->name_size = at;
    question->type = number_at(rest.data + at + 1);
    question->class = number_at(rest.data + at + 3);
    question->bytes = (struct span){rest.data, at + 1 + NS_QFIXEDSZ};
    return true;
}

static bool is_within(const char *name, const char *domain)
{
    size_t size = strlen(name), tail = strlen(domain);
    return size >= tail && string_equal(name + size - tail, domain) &&
           (size == tail || name[size - tail - 1] == '.');
}

static bool can_exist(const char *name)
{
    return !address_parse(name, &(struct address){0}) && !is_within(name, "invalid") &&
           !is_within(name, "in-addr.arpa") && !is_within(name, "ip6.arpa");
}

static struct answer answer_with(const void *address, size_t size)
{
    struct answer answer = {ns_r_noerror, .size = size};
    memcpy(answer.address, address, size);
    return answer;
}

static struct answer resolve(struct address_book *book, const char *own_name,
                             const struct question *question)
{
    if (question->class != ns_c_in)
        return (struct answer){ns_r_refused};
    cleanup_arena struct arena arena = {0};
    const char *name = host_normalise((struct span){question->name, question->name_size}, &arena);
    if (!name || question->ambiguous || !can_exist(name))
        return (struct answer){ns_r_nxdomain};

    bool is_own = is_within(name, "localhost") || strcasecmp(name, own_name) == 0;
    if (question->type == ns_t_aaaa && is_own)
        return answer_with(&in6addr_loopback, NS_IN6ADDRSZ);
    if (question->type != ns_t_a)
        return (struct answer){ns_r_noerror};
    uint32_t address = htonl(is_own ? INADDR_LOOPBACK : address_book_enter(book, name));
    return address ? answer_with(&address, NS_INADDRSZ) : (struct answer){ns_r_servfail};
}

void dns_answer(struct address_book *book, const char *own_name, struct span query,
                struct buffer *reply)
{
    if (query.size < NS_HFIXEDSZ || number_at(query.data + 2) & IS_REPLY)
        return;
    unsigned flags = number_at(query.data + 2) & (OPCODE | RECURSION_DESIRED);
    struct span body = {query.data + NS_HFIXEDSZ, query.size - NS_HFIXEDSZ};
    struct question question = {.bytes = SPAN("")};
    struct answer answer = {flags & OPCODE ? ns_r_notimpl : ns_r_formerr};
    if (!(flags & OPCODE) && number_at(query.data + 4) == 1 && read_question(body, &question))
        answer = resolve(book, own_name, &question);

    flags |= IS_REPLY | AUTHORITATIVE | RECURSION_AVAILABLE | answer.code;
    unsigned header[] = {number_at(query.data), flags, question.bytes.size > 0,
                         answer.size > 0,       0,     0};
    add_numbers(reply, header, COUNT_OF(header));
    buffer_add(reply, question.bytes.data, question.bytes.size);
    if (answer.size) {
        unsigned record[] = {NAME_OF_QUESTION, question.type, ns_c_in, 0,
                             SECONDS_TO_LIVE,  answer.size};
        add_numbers(reply, record, COUNT_OF(record));
        buffer_add(reply, answer.address, answer.size);
    }
}
