#include <arpa/inet.h>
#include <arpa/nameser.h>

#include "shell-shim/network/dns.h"
#include "shell-shim/network/loopback.h"
#include "tests/unit/check.h"

#define HEADER "\x12\x34\x01\x20\0\1\0\0\0\0\0\0"

static struct address_book book;
static struct arena arena;

static void add_question(struct buffer *query, const char *name, ns_type type)
{
    while (*name) {
        size_t length = strcspn(name, ".");
        buffer_add_char(query, length);
        buffer_add(query, name, length);
        name += length + (name[length] == '.');
    }
    buffer_add(query, (char[]){0, 0, type, 0, ns_c_in}, 5);
}

/* The address in the reply, "" if there is none, the name of an error, or "silence". */
static const char *reply_to(struct span query)
{
    static const char *const codes[] = {"", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED"};
    cleanup_buffer struct buffer reply = {0};
    dns_answer(&book, "Own-Host", query, &reply);
    if (!reply.size)
        return "silence";
    if (!reply.data[7])
        return codes[reply.data[3] & 15];
    const char *record = reply.data + NS_HFIXEDSZ + strlen(reply.data + NS_HFIXEDSZ) + 5;
    CHECK_INT(record + 12 + record[11] - reply.data, reply.size);
    return inet_ntop(record[3] == ns_t_a ? AF_INET : AF_INET6, record + 12,
                     arena_new(&arena, char, INET6_ADDRSTRLEN), INET6_ADDRSTRLEN);
}

static const char *ask(const char *name, ns_type type)
{
    cleanup_buffer struct buffer query = {0};
    buffer_add(&query, HEADER, NS_HFIXEDSZ);
    add_question(&query, name, type);
    return reply_to(buffer_span(&query));
}

TEST(a_name_has_one_address_however_it_is_spelt)
{
    const char *address = ask("API.Example.test", ns_t_a);
    CHECK_STRING(ask("api.example.test", ns_t_a), address);
    CHECK_STRING(address_book_name(&book, ntohl(inet_addr(address))), "api.example.test");
    CHECK(!string_equal(ask("other.example.test", ns_t_a), address));
    address_book_free(&book);
    CHECK(!address_book_name(&book, ntohl(inet_addr(address))));
    ask("first", ns_t_a);
    CHECK_STRING(ask("api.example.test", ns_t_a), address);
}

TEST(other_types_are_empty_and_take_no_address)
{
    static const ns_type types[] = {ns_t_aaaa, ns_t_txt, ns_t_mx, ns_t_srv, ns_t_cname, ns_t_any};
    size_t before = book.count;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        CHECK_STRING(ask("_service._tcp.example.test", types[i]), "");
    CHECK_INT(book.count, before);
}

TEST(the_sandboxs_own_names_are_loopback)
{
    static const char *const names[] = {"localhost", "App.LocalHost", "own-host"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CHECK_STRING(ask(names[i], ns_t_a), "127.0.0.1");
        CHECK_STRING(ask(names[i], ns_t_aaaa), "::1");
    }
    CHECK_CONTAINS(ask("notlocalhost", ns_t_a), "198.1");
    CHECK_CONTAINS(ask("localhost.test", ns_t_a), "198.1");
}

TEST(some_names_do_not_exist)
{
    static const char *const names[] = {
        "",           "invalid",  "a.INVALID",  "1.0.0.127.in-addr.arpa",
        "1.ip6.arpa", "127.1",    "0x7f000001", "::1",
        "a.1",        "a b.test", "*.test",     "caf\xc3\xa9.test",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECK_STRING(ask(names[i], ns_t_a), "NXDOMAIN");
    CHECK_STRING(reply_to(SPAN(HEADER "\3a.b\0\0\1\0\1")), "NXDOMAIN");
    CHECK_STRING(reply_to(SPAN(HEADER "\3a\0b\0\0\1\0\1")), "NXDOMAIN");
}

TEST(the_question_is_echoed_and_edns_is_passed_over)
{
    cleanup_buffer struct buffer reply = {0};
    dns_answer(&book, "",
               SPAN("\x12\x34\x01\x20\0\1\0\0\0\0\0\1\x09LocalHOST\0\0\1\0\1"
                    "\0\0\x29\x04\xd0\0\0\0\0\0\0"),
               &reply);
    CHECK(span_equal(buffer_span(&reply),
                     SPAN("\x12\x34\x85\x80\0\1\0\1\0\0\0\0\x09LocalHOST\0\0\1\0\1"
                          "\xc0\x0c\0\1\0\1\0\0\x0e\x10\0\4\x7f\0\0\1")));
}

TEST(a_malformed_query_gets_an_error_or_nothing)
{
    struct span whole = SPAN(HEADER "\1x\4test\0\0\1\0\1");
    for (size_t size = 0; size < whole.size; size++)
        CHECK_STRING(reply_to((struct span){whole.data, size}),
                     size < NS_HFIXEDSZ ? "silence" : "FORMERR");
    CHECK_STRING(reply_to(SPAN(HEADER "\xc0\x0c\0\1\0\1")), "FORMERR");
    CHECK_STRING(reply_to(SPAN(HEADER "\1x\0\0\1\0\3")), "REFUSED");
    CHECK_STRING(reply_to(SPAN("id\0\0\0\2\0\0\0\0\0\0\1x\0\0\1\0\1")), "FORMERR");
    CHECK_STRING(reply_to(SPAN("id\x28\0\0\1\0\0\0\0\0\0\1x\0\0\1\0\1")), "NOTIMP");
    CHECK_STRING(reply_to(SPAN("id\x80\0\0\1\0\0\0\0\0\0\1x\0\0\1\0\1")), "silence");
}

TEST(a_name_has_at_most_253_characters)
{
    const char *start = arena_printf(&arena, "%063d.%063d.%063d", 0, 0, 0);
    CHECK_CONTAINS(ask(arena_printf(&arena, "%s.z%060d", start, 0), ns_t_a), "198.1");
    CHECK_STRING(ask(arena_printf(&arena, "%s.z%061d", start, 0), ns_t_a), "FORMERR");
    CHECK_STRING(ask(arena_printf(&arena, "z%063d", 0), ns_t_a), "FORMERR");
}

TEST(a_full_book_keeps_its_names_apart_and_takes_no_more)
{
    address_book_free(&book);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < MAX_NAMES; i++) {
            const char *name = arena_printf(&arena, "n%d.test", i);
            uint32_t address = address_book_enter(&book, name);
            CHECK(is_invented_address(address) && address != SANDBOX_ADDRESS);
            CHECK_STRING(address_book_name(&book, address), name);
        }
    }
    CHECK_STRING(ask("one-more.test", ns_t_a), "SERVFAIL");
    CHECK_CONTAINS(ask("n7.test", ns_t_a), "198.1");
    CHECK_STRING(ask("localhost", ns_t_a), "127.0.0.1");
    address_book_free(&book);
}

static bool stays_inside(const char *text)
{
    struct address address;
    CHECK(address_parse(text, &address));
    return loopback_has(address);
}

TEST(only_the_loopbacks_addresses_escape_capture)
{
    static const char *const own[] = {
        "127.0.0.1", "127.255.0.9", "0.0.0.0",          "198.18.0.1",     "::1",
        "::",        "fe80::1",     "::ffff:127.0.0.1", "::ffff:0.0.0.0", "::ffff:198.18.0.1",
    };
    static const char *const others[] = {
        "198.18.0.2",  "128.0.0.1", "0.0.0.1",          "192.0.2.1",        "::2",
        "::127.0.0.1", "fe80::2",   "2001:db8::7f00:1", "::ffff:192.0.2.1",
    };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        CHECK(stays_inside(own[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK(!stays_inside(others[i]));
}
