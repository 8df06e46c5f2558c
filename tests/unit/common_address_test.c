/* Addresses here are only ever text and bytes: no socket is opened, and no name looked up. */
#include <arpa/inet.h>

#include "common/address.h"
#include "tests/unit/check.h"

static void check_class(const char *text, enum address_class expected)
{
    cleanup_arena struct arena arena = {0};
    const char *host = host_normalise(span_of(text), &arena);
    if (!host || host_classify(host) != expected)
        FAIL("%s is not of class %d", text, expected);
}

static struct address parsed(const char *text)
{
    struct address address;
    CHECK(address_parse(text, &address));
    return address;
}

TEST(loopback_is_known_in_every_spelling)
{
    EACH_STRING (text, "127.0.0.1", "127.1", "127.0.1", "0x7f000001", "0X7F.1", "2130706433",
                 "0177.0.0.1", "127.255.255.255", "127.0.0.1.", "0", "0.0.0.0", "::", "::1",
                 "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1", "::FFFF:7f00:1", "::127.0.0.1",
                 "::ffff:0:7f00:1", "64:ff9b::7f00:1", "2002:7f00:1::", "2001:0:808:808::80ff:fffe",
                 "localhost", "LocalHost.", "a.b.localhost")
        check_class(text, ADDRESS_LOOPBACK);
}

TEST(each_special_range_is_private_from_end_to_end)
{
    EACH_STRING (text, "0.0.0.1", "0.255.255.255", "10.0.0.0", "10.255.255.255", "100.64.0.0",
                 "100.127.255.255", "169.254.0.0", "169.254.255.255", "172.16.0.0",
                 "172.31.255.255", "192.0.0.0", "192.0.0.255", "192.0.2.1", "192.88.99.1",
                 "192.168.0.0", "192.168.255.255", "198.18.0.0", "198.19.255.255", "198.51.100.1",
                 "203.0.113.1", "224.0.0.0", "240.0.0.0", "255.255.255.255", "fc00::", "fdff::1",
                 "fe80::1", "febf::1", "fec0::1", "ff02::1", "100::1", "1fff::1",
                 "4000::", "2001:2::1", "2001:1ff::1", "2001:db8::1", "3fff:fff::1", "::8.8.8.8",
                 "::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::8.8.8.8", "2002:c0a8:101::1",
                 "2001:0:a00:1::f7f7:f7f7", "2001:0:808:808::f5ff:fffe")
        check_class(text, ADDRESS_PRIVATE);
}

TEST(their_neighbours_are_public)
{
    EACH_STRING (text, "1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0",
                 "126.255.255.255", "128.0.0.0", "168.63.129.17", "169.253.255.255", "169.255.0.0",
                 "172.15.255.255", "172.32.0.0", "192.0.1.0", "192.167.255.255", "192.169.0.0",
                 "198.17.255.255", "198.20.0.0", "223.255.255.255", "2001:200::1", "2001:db9::1",
                 "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2002:808:808::1",
                 "2001:0:808:808::f7f7:f7f7", "example.com", "notlocalhost",
                 "localhost.example.com", "metadata.example.com")
        check_class(text, ADDRESS_PUBLIC);
}

TEST(metadata_services_are_known_in_every_spelling)
{
    EACH_STRING (text, "169.254.169.254", "0xa9fea9fe", "2852039166", "0251.0376.0251.0376",
                 "169.254.43518", "::ffff:169.254.169.254", "::a9fe:a9fe", "64:ff9b::a9fe:a9fe",
                 "64:ff9b:1::a9fe:a9fe", "2002:a9fe:a9fe::", "2001:0:808:808::5601:5601",
                 "169.254.170.2", "169.254.170.23", "169.254.0.23", "100.100.100.200",
                 "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254",
                 "fd00:c1::a9fe:a9fe", "Metadata.Google.Internal.", "metadata.tencentyun.com")
        check_class(text, ADDRESS_METADATA);
}

TEST(a_host_has_one_spelling)
{
    cleanup_arena struct arena arena = {0};
    CHECK_STRING(host_normalise(SPAN("_Srv.Example-1.COM."), &arena), "_srv.example-1.com");
    CHECK_STRING(host_normalise(SPAN("1.2.3.4.example"), &arena), "1.2.3.4.example");
    CHECK_STRING(host_normalise(SPAN("0x7f.1"), &arena), "127.0.0.1");
    CHECK_STRING(host_normalise(SPAN("::ffff:102:304"), &arena), "1.2.3.4");
    CHECK_STRING(host_normalise(SPAN("2001:DB8:0::01"), &arena), "2001:db8::1");
}

TEST(what_is_neither_name_nor_address_is_no_host)
{
    cleanup_arena struct arena arena = {0};
    EACH_STRING (text, "", ".", "a..", ".a", "a..b", "a b", "a/b", "a@b", "*.a", "caf\xc3\xa9.fr",
                 "a%2eb", "127.0.0.1 ", "127.0.0.1 x", "127.0.0.1\n", " 127.0.0.1", "1.2.3.4.5",
                 "256.1.1.1", "08", "4294967296", "a.1", "a.0x1f", "0x", "[::1]", "fe80::1%eth0",
                 "a:80")
        if (host_normalise(span_of(text), &arena))
            FAIL("took \"%s\"", text);
    CHECK(!host_normalise(SPAN("a.test\0.b.test"), &arena));

    CHECK(host_normalise(span_of(arena_printf(&arena, "%063d.a", 0)), &arena));
    CHECK(!host_normalise(span_of(arena_printf(&arena, "%064d.a", 0)), &arena));
    const char *longest = arena_printf(&arena, "%063d.%063d.%063d.%060da", 0, 0, 0, 0);
    CHECK(host_normalise(span_of(longest), &arena));
    CHECK(!host_normalise(span_of(arena_printf(&arena, "%sa", longest)), &arena));
}

TEST(a_socket_address_must_be_whole)
{
    cleanup_arena struct arena arena = {0};
    struct address address;
    int port;
    struct sockaddr_in v4 = {AF_INET, htons(80), {htonl(0x01020304)}};
    CHECK(address_of_socket((struct sockaddr *)&v4, sizeof v4, &address, &port));
    CHECK_STRING(address_text(address, &arena), "1.2.3.4");
    CHECK_INT(port, 80);
    CHECK(!address_of_socket((struct sockaddr *)&v4, sizeof v4 - 1, &address, &port));

    struct sockaddr_in6 v6 = {AF_INET6, htons(443), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    CHECK(address_of_socket((struct sockaddr *)&v6, sizeof v6, &address, &port));
    CHECK_STRING(address_text(address, &arena), "::1");
    CHECK_INT(port, 443);
    CHECK(!address_of_socket((struct sockaddr *)&v6, sizeof v4, &address, &port));
    v6.sin6_family = AF_UNIX;
    CHECK(!address_of_socket((struct sockaddr *)&v6, sizeof v6, &address, &port));
}

TEST(a_range_covers_its_own_family_up_to_its_edges)
{
    CHECK(address_in_range(parsed("10.127.255.255"), "10.0.0.0/9"));
    CHECK(!address_in_range(parsed("10.128.0.0"), "10.0.0.0/9"));
    CHECK(address_in_range(parsed("::ffff:10.0.0.1"), "10.0.0.1"));
    CHECK(!address_in_range(parsed("10.0.0.2"), "10.0.0.1"));
    CHECK(address_in_range(parsed("fd12::1"), "fc00::/7"));
    CHECK(address_in_range(parsed("10.0.0.1"), "0.0.0.0/0"));
    CHECK(!address_in_range(parsed("fd12::1"), "0.0.0.0/0"));
    CHECK(!address_in_range(parsed("10.0.0.1"), "::/0"));
    EACH_STRING (text, "", "/8", "10/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "10.0.0.0/8/8",
                 "::/129", "example.com")
        CHECK(!address_range_is_valid(text));
}

TEST(an_endpoint_is_written_as_it_is_read)
{
    cleanup_arena struct arena arena = {0};
    struct endpoint endpoint;
    EACH_STRING (text, "a.test", "a.test:65535", "1.2.3.4:1", "[::1]", "[::1]:80", "*.a.test",
                 "*.a.test:80") {
        CHECK(endpoint_parse_pattern(span_of(text), &endpoint, &arena));
        CHECK_STRING(endpoint_text(endpoint, 443, &arena), text);
    }
    CHECK_STRING(endpoint_text(endpoint, 80, &arena), "*.a.test");
    CHECK(!endpoint_parse(SPAN("*.a.test"), &endpoint, &arena));
    EACH_STRING (text, "", ":80", "a:", "a:0", "a:65536", "a:+1", "a:1:2", "a:99999999999999999999",
                 "::1", "[::1", "[::1]80", "[a.test]", "[1.2.3.4]", "*", "*.", "*a.test",
                 "a.*.test", "*.1.2.3.4")
        if (endpoint_parse_pattern(span_of(text), &endpoint, &arena))
            FAIL("took \"%s\"", text);
}

TEST(a_wildcard_matches_only_whole_labels_below_it)
{
    struct endpoints patterns = {(struct endpoint[]){{"*.a.test", 0}, {"b.test", 22}}, 2};
    CHECK(endpoints_match(patterns, (struct endpoint){"x.y.a.test", 80}));
    CHECK(endpoints_match(patterns, (struct endpoint){"b.test", 22}));
    EACH_STRING (host, "a.test", "xa.test", "x.a.test.c", "b.test")
        CHECK(!endpoints_match(patterns, (struct endpoint){host, 80}));
}
