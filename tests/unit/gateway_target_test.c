#include "net-gateway/http/target.h"
#include "tests/unit/check.h"

static struct arena arena;
static struct request request;
static struct target target;
static struct error err;

/* Each returns the status of the refusal, or 0. */
static int resolve_at(struct endpoint dialled, const char *method, const char *text,
                      const char *authority)
{
    request = (struct request){method, text, authority};
    return target_resolve(&request, "https", dialled, &target, &arena, &err) ? 0 : err.code;
}

static int resolve(const char *text, const char *authority)
{
    return resolve_at((struct endpoint){"a.test", 443}, "GET", text, authority);
}

static void check_path(const char *text, const char *sent, const char *judged)
{
    CHECK_OK(resolve(text, "a.test") == 0, err);
    CHECK_STRING(request.target, sent);
    CHECK_STRING(target.path, judged);
}

TEST(a_path_is_judged_decoded_and_sent_as_it_came)
{
    check_path("/@scope%2fpkg", "/@scope%2fpkg", "/@scope/pkg");
    check_path("//a%2F/%61dmin/", "//a%2F/%61dmin/", "/a/admin/");
    check_path("/%252e%252e/100%/%zz%4", "/%252e%252e/100%/%zz%4", "/%2e%2e/100%/%zz%4");
    check_path("/.../..a/.b;c/a%3fb", "/.../..a/.b;c/a%3fb", "/.../..a/.b;c/a?b");
}

TEST(dot_segments_are_neither_judged_nor_sent)
{
    check_path("/a/./b/../c?/../d", "/a/c?/../d", "/a/c");
    check_path("/a/%2e%2E/.%2e/b", "/b", "/b");
    check_path("/a/b/..", "/a/", "/a/");
    check_path("/..", "/", "/");
    check_path("/a//../b", "/a/b", "/a/b");
    check_path("/a%2fb/../c", "/c", "/c");
}

TEST(a_path_that_servers_resolve_differently_is_refused)
{
    EACH_STRING (text, "/a/..%2fb", "/a%2f..", "/a%2F%2e%2e%2Fb", "/a/..%5cb", "/a\\..\\b",
                 "/a/..;x/b", "/a/.;/b", "/a%2f./b") {
        CHECK_INT(resolve(text, "a.test"), 400);
        CHECK_CONTAINS(err.message, "ambiguous");
        CHECK_STRING(target.path, text);
    }
}

TEST(what_is_no_path_is_refused)
{
    EACH_STRING (text, "", "a", "?a", "*", "a.test:443", "/a#b", "/?a#b", "/a b", "/a\r\nB: c",
                 "/?\t", "/\x7f", "/a%00b")
        CHECK_INT(resolve(text, "a.test"), 400);
    CHECK_INT(resolve_at((struct endpoint){"a.test", 443}, "OPTIONS", "*", "a.test"), 0);
    CHECK_STRING(request.target, "*");
}

TEST(a_query_has_only_its_needless_escapes_decoded)
{
    check_path("/?%61=%2e%26%00+?", "/?%61=%2e%26%00+?", "/");
    CHECK_STRING(target.query, "a=.%26%00+?");
    check_path("/?", "/?", "/");
    CHECK_STRING(target.query, "");
}

TEST(the_host_must_be_the_one_that_was_dialled)
{
    EACH_STRING (authority, "a.test", "A.Test.", "a.test:443")
        CHECK_INT(resolve("/", authority), 0);
    EACH_STRING (authority, "b.test", "a.test:80", "a.test.b.test") {
        CHECK_INT(resolve("/", authority), 403);
        CHECK_CONTAINS(err.message, "made to a.test:443");
    }
    EACH_STRING (authority, "", "b.test@a.test", "a.test/", "a.test, b.test", "a.test:x")
        CHECK_INT(resolve("/", authority), 400);

    struct endpoint unusual = {"2001:db8::1", 8443};
    CHECK_INT(resolve_at(unusual, "GET", "/", "[2001:DB8:0::1]"), 0);
    CHECK_INT(resolve_at(unusual, "GET", "/", "[2001:db8::1]:443"), 403);
    CHECK_INT(resolve_at(unusual, "GET", "https://[2001:db8::1]/", NULL), 403);
    CHECK_INT(resolve_at(unusual, "GET", "/", NULL), 0);
    CHECK_STRING(request.authority, "[2001:db8::1]:8443");
}

TEST(a_whole_url_must_agree_too_and_is_sent_as_a_path)
{
    check_path("HTTPS://A.test:443/a/../b?c", "/b?c", "/b");
    check_path("https://a.test?c", "/?c", "/");
    check_path("/https://b.test/", "/https://b.test/", "/https:/b.test/");
    CHECK_INT(resolve("https://b.test/", "a.test"), 403);
    CHECK_INT(resolve("https://a.test/", "b.test"), 403);
    CHECK_INT(resolve("http://a.test/", "a.test"), 403);
    CHECK_INT(resolve("https://me:hunter2@a.test/a", "a.test"), 400);
    CHECK(!strstr(err.message, "hunter2"));
    CHECK_STRING(target.path, "/a");
}

TEST(connect_is_refused_with_the_way_to_a_tunnel)
{
    CHECK_INT(resolve_at((struct endpoint){"a.test", 443}, "CONNECT", "a.test:443", "a.test"), 403);
    CHECK_CONTAINS(err.message, "network.tunnels");
}

TEST(judging_what_is_sent_gives_the_same_path)
{
    static const char *const pieces[] = {"/",   "/", "/",   ".", "..", "a", "%2e", "%2f",
                                         "%5c", "%", "%25", "2", "e",  ";", "\\",  "?"};
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++, arena_free(&arena)) {
        cleanup_buffer struct buffer text = {0};
        buffer_add_char(&text, '/');
        for (int left = check_random(&seed, 12); left; left--)
            buffer_add_string(&text, pieces[check_random(&seed, COUNT_OF(pieces))]);
        if (resolve(text.data, "a.test") != 0)
            continue;
        accepted++;
        EACH_STRING (part, "//", "/./", "/../")
            CHECK(!strstr(target.path, part));
        check_path(request.target, request.target, target.path);
    }
    CHECK(accepted > 10000);
}

TEST(percent_encoding_can_be_undone)
{
    cleanup_buffer struct buffer encoded = {0};
    cleanup_buffer struct buffer decoded = {0};
    struct span bytes = SPAN("a-._~/ %41\0\xff");
    percent_encode(&encoded, bytes, "/");
    CHECK_STRING(encoded.data, "a-._~/%20%2541%00%FF");
    percent_decode(&decoded, buffer_span(&encoded));
    CHECK(span_equal(buffer_span(&decoded), bytes));
}
