#include "common/clock.h"
#include "net-gateway/inspect/detect.h"
#include "net-gateway/secrets/basic.h"
#include "tests/unit/check.h"

/* In pieces, so that no scanner takes them for real. */
#define JOIN(a, b) a b
#define FILLER "0123456789abcdefghijABCDEFGHIJ012345"
#define TOKEN JOIN("gh", "p_" FILLER)
#define WEB_TOKEN JOIN("ey", "JhbGciOiJub25lIn0.") JOIN("ey", "JzdWIiOiJub2JvZHkifQ.c2ln")
#define PLACEHOLDER JOIN("gh", "p_madeupmadeupmadeupmadeup")
#define KEY_LINE "Tm90IGEga2V5/0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNO"
#define PRIVATE "PRIVATE"
#define BEGIN(kind) "-----BEGIN " kind PRIVATE " KEY-----"
#define END(kind) "-----END " kind PRIVATE " KEY-----"
#define CARD "4111111111111111"

#define FORM "application/x-www-form-urlencoded; charset=utf-8"

enum {
    ALL = DETECTED_PRIVATE_KEY | DETECTED_TOKEN | DETECTED_EMAIL | DETECTED_CARD
};

static struct secret_rule rule = {.placeholder = PLACEHOLDER};
static const struct network_settings network = {.secrets = {&rule, 1}};

static unsigned in_body(struct buffer *body, const char *type, unsigned masked)
{
    struct header header = {"content-type", type};
    return detect_in_body(body, &(struct headers){&header, 1}, &network, masked);
}

/* What lies between « and » must be masked, and nothing else. */
static void read_marks(const char *marked, struct buffer *text, struct buffer *expected)
{
    bool inside = false;
    for (struct span rest = span_of(marked); rest.size;) {
        if (span_skip(&rest, inside ? "»" : "«")) {
            inside = !inside;
            continue;
        }
        buffer_add_char(text, rest.data[0]);
        buffer_add_char(expected, inside ? '*' : rest.data[0]);
        rest = span_after(rest, 1);
    }
}

static void check_body(const char *type, unsigned kinds, const char *marked)
{
    cleanup_buffer struct buffer body = {0}, expected = {0};
    read_marks(marked, &body, &expected);
    unsigned found = in_body(&body, type, 0);
    if (found != kinds)
        FAIL("found %u, not %u, in %s", found, kinds, marked);
    CHECK_INT(in_body(&body, type, ALL), 0);
    CHECK_STRING(body.data, expected.data);
}

static void check_texts(unsigned kinds, const char *const *marked)
{
    while (*marked)
        check_body("text/plain", kinds, *marked++);
}
#define CHECK_TEXTS(kinds, ...) check_texts(kinds, (const char *[]){__VA_ARGS__, NULL})

TEST(private_keys_are_found_however_their_lines_are_set)
{
    CHECK_TEXTS(DETECTED_PRIVATE_KEY,
                BEGIN("") "\n«" KEY_LINE "»\n«" KEY_LINE "»\n«AB==»\n" END("") "\nafter",
                BEGIN("OPENSSH ") "\r\n«" KEY_LINE "»\r\nand no footer",
                "-----BEGIN PGP " PRIVATE " KEY BLOCK-----\nComment: x\n\n«" KEY_LINE
                "»\n«=AbCd»\n-----END",
                "{\"key\":\"" BEGIN("RSA ") "\\n«" KEY_LINE "\\/AB»\\n«AB»\\n" END("RSA ") "\\n\"}",
                "[\"" BEGIN("EC ") "\",\"«" KEY_LINE "»\",null,7,\"«ABCD»\",\"" END("EC ") "\"]",
                "1\t" BEGIN("") "\n2\t«" KEY_LINE "»\n3\t«" KEY_LINE "»\n4\t«AB==»\n5\t" END(""));
    check_body(FORM, DETECTED_PRIVATE_KEY,
               "k=-----BEGIN+" PRIVATE "+KEY-----%0A«" KEY_LINE "%2B»%0A«AB%3D%3D»%0A-----END&a=b");
    check_body(FORM, DETECTED_PRIVATE_KEY, BEGIN("") "«AB+" KEY_LINE "»" END(""));
    CHECK_TEXTS(0, "-----BEGIN PUBLIC KEY-----\n" KEY_LINE, "if line == '" BEGIN("") "':");
}

TEST(tokens_are_found_but_not_placeholders)
{
    CHECK_TEXTS(DETECTED_TOKEN, "«" TOKEN "»", "x-«" TOKEN "». «" TOKEN "»", "a=«" WEB_TOKEN "».",
                "\"a\\n«" TOKEN "»\\n\"", "\"«\\u0067hp\\u005f" FILLER "»\"",
                PLACEHOLDER " «" TOKEN "»", "«" PLACEHOLDER FILLER "»");
    CHECK_TEXTS(0, PLACEHOLDER, "x" TOKEN, "task-" FILLER, "npm_config_registry_of_the_project");
}

TEST(email_addresses_are_found)
{
    CHECK_TEXTS(DETECTED_EMAIL, "«a@b.co»", "<«Ann.Lee+x@mail.example.org»>, «bo@163.com».",
                "mailto:«ann@example.com»", "\"hi\\n«ann\\u0040example.com»\\t\"",
                "\"{\\\"to\\\":\\\"\\\\n«ann\\\\u0040example.com»\\\"}\"", "é«ann@example.com»é",
                "https://example.com/?to=«ann@example.com»", "«ann@example.com»:password",
                "+«ann@example.xn--p1ai»");
    check_body(FORM, DETECTED_EMAIL, "text=write+to+«ann%2Bx%40example.com»+now&b=1");
    check_body(FORM, DETECTED_EMAIL, "{\"to\":\"«ann+x@example.com»\"}");
}

TEST(everyday_at_signs_are_no_addresses)
{
    CHECK_TEXTS(0, "pkg@1.2.3", "pkg@1.2.3-rc.final", "pkg@18.x", "pkg@latest", "/@scope/name.js",
                "logo@2x.png", "icon@3x.WEBP", "git@github.com:org/repo", "git@github.com",
                "deploy@example.com:apps/site.git", "https://user:word@example.com/",
                "golang.org/x/net/@v/v0.1.0.info", "example.com/m@v1.2.3-pre.zip", "root@localhost",
                "actions/checkout@v4.1", "getty@tty1.service", "\"\\n@pytest.fixture\"", "a@b.c",
                "x@np.linalg.lstsq_2", "q@z.kw\x9f\xf3");
}

TEST(card_numbers_are_found)
{
    CHECK_TEXTS(DETECTED_CARD, "«" CARD "»", "card: «" CARD "».", "\"«" CARD "»\"",
                "«4111 1111 1111 1111» 12 30", "«5555-5555-5555-4444»", "«3782 822463 10005»",
                "«2223003122003222» «6011111111111117»", "«3056 930902 5904»", "\\n«" CARD "»",
                "1 «6205 5000 0000 0000 004»");
    check_body(FORM, DETECTED_CARD, "n=«4111+1111%201111+1111»&cvc=1");
}

TEST(other_numbers_are_no_cards)
{
    CHECK_TEXTS(0, "4111111111111112", "1700000000000004", "20240101120005", "0." CARD, CARD ".5",
                "a" CARD, CARD "f", "id_" CARD, "7" CARD, "-" CARD, "1e+" CARD,
                "4111-1111-1111-1111-1111", "4111 1111-1111 1111", "4 1 1 1 1111 1111 1111",
                "411111111111116", "6205500000000000004");
}

TEST(the_shortest_items_are_found_at_any_offset)
{
    for (int offset = 0; offset < 30; offset++) {
        cleanup_arena struct arena arena = {0};
        CHECK_TEXTS(DETECTED_CARD, arena_printf(&arena, "%*s«4222222222222»", offset, ""),
                    arena_printf(&arena, "%*s«4111-1111-1111-1111»", offset, ""));
        CHECK_TEXTS(DETECTED_TOKEN,
                    arena_printf(&arena, "%*s«AK%s%.16s»", offset, "", "IA", FILLER));
    }
}

TEST(a_bare_json_number_stays_a_number)
{
    cleanup_buffer struct buffer body = {0};
    buffer_add_string(&body, "{\"a\": " CARD " ,\"b\":[" CARD "]}");
    CHECK_INT(in_body(&body, "application/json", DETECTED_CARD), 0);
    CHECK_STRING(body.data, "{\"a\": 1000000000000000 ,\"b\":[1000000000000000]}");
}

TEST(only_the_chosen_kinds_are_masked_even_past_nul_bytes)
{
    cleanup_buffer struct buffer body = {0};
    struct span text = SPAN("\0" TOKEN "\0ann@example.com\0" CARD);
    buffer_add(&body, text.data, text.size);
    CHECK_INT(in_body(&body, "image/png", DETECTED_EMAIL), DETECTED_TOKEN | DETECTED_CARD);
    CHECK(span_equal(buffer_span(&body), SPAN("\0" TOKEN "\0***************\0" CARD)));
    CHECK_INT(in_body(&(struct buffer){0}, FORM, ALL), 0);
}

static void check_head(unsigned kinds, const char *marked_target, const char *marked_value)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer target = {0}, value = {0}, masked_target = {0}, masked_value = {0};
    read_marks(marked_target, &target, &masked_target);
    read_marks(marked_value, &value, &masked_value);
    struct header header = {"X-Note", value.data};
    struct request request = {.target = target.data, .headers = {&header, 1}};
    CHECK_INT(detect_in_head(&request, &network, 0, &arena), kinds);
    CHECK(request.target == target.data && header.value == value.data);
    CHECK_INT(detect_in_head(&request, &network, ALL, &arena), 0);
    CHECK_STRING(request.target, masked_target.data);
    CHECK_STRING(header.value, masked_value.data);
    CHECK(!strchr(target.data, '*') && !strchr(value.data, '*'));
}

TEST(the_target_and_the_headers_are_decoded_and_masked)
{
    check_head(DETECTED_EMAIL | DETECTED_CARD, "/u/«a+b%40example.com»/x?q=pay+«" CARD "»&z", "1");
    check_head(DETECTED_TOKEN, "/", "Bearer «" TOKEN "»");
    check_head(DETECTED_EMAIL, "/?", "id=1; user=«ann%40example.com»");
    check_head(0, "/@scope%2fpkg/-/pkg@1.2.3.tgz", "npm/10.2.4 node/v20.11.0 @scope/cli@2.0.1");
    check_head(0, "/?key=" PLACEHOLDER, "token " PLACEHOLDER);
}

TEST(basic_credentials_are_looked_into)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer value = {0}, plain = {0};
    buffer_add_string(&value, "basic ");
    base64_add(&value, SPAN("ann@example.com:" TOKEN));
    struct header header = {"Authorization", value.data};
    struct request request = {.target = "/", .headers = {&header, 1}};
    CHECK_INT(detect_in_head(&request, &network, DETECTED_EMAIL, &arena), DETECTED_TOKEN);
    CHECK(basic_decode(header.value, &plain));
    CHECK_STRING(plain.data, "***************:" TOKEN);
}

TEST(repeated_near_misses_take_linear_time)
{
    static const char *const pieces[] = {
        "eyJ-",
        "sk-",
        "a@",
        "a.",
        "@a.a",
        "4",
        "4111 ",
        " ",
        "\\",
        "%5C",
        "://a:",
        (BEGIN("")),
        (BEGIN("") KEY_LINE),
    };
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        cleanup_buffer struct buffer body = {0};
        while (body.size < 1 << 20)
            buffer_add_string(&body, pieces[i]);
        int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
        in_body(&body, FORM, ALL);
        if (clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - start > MICROSECONDS_PER_SECOND)
            FAIL("a megabyte of %s took over a second", pieces[i]);
    }
}
