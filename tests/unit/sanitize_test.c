/* What is disarmed, how it reads afterwards, and what is left alone. */
#include "mcp-proxy/sanitize/sanitize.h"

#include "common/clock.h"
#include "tests/unit/check.h"

static struct endpoint hosts[] = {{"ok.test", 0}, {"*.cdn.test", 443}};
static const struct endpoints allowed = {hosts, COUNT_OF(hosts)};
static struct arena arena;

static const char *sanitized(const char *text)
{
    cleanup_buffer struct buffer out = {0}, again = {0};
    if (!sanitize(span_of(text), allowed, &out)) {
        CHECK_INT(out.size, 0);
        return text;
    }
    if (sanitize(buffer_span(&out), allowed, &again))
        FAIL("changed twice: %s", text);
    return arena_span(&arena, buffer_span(&out));
}

static void check_kept(const char *text)
{
    CHECK_STRING(sanitized(text), text);
}

static void check_gone(const char *text, const char *opener)
{
    if (strcasestr(sanitized(text), opener))
        FAIL("still has %s: %s", opener, sanitized(text));
}

TEST(what_is_disarmed_says_so_and_keeps_its_words)
{
    static const char *const pairs[][2] = {
        {"a ![x](https://bad.test/p?q \"t\") b",
         "a [image not loaded: x](https[:]//bad.test/p?q \"t\") b"},
        {"Hi!![x](//bad.test)", "Hi! [image not loaded: x]([:]//bad.test)"},
        {"[R]: http://bad.test\n[l]: http://bad.test\n\n![x][r] [l]",
         "[R]: http[:]//bad.test\n[l]: http://bad.test\n\n[image not loaded: x][r] [l]"},
        {"[![x](https://bad.test/i)](https://bad.test/l)",
         "[[image not loaded: x](https[:]//bad.test/i)](https://bad.test/l)"},
        {"<p><IMG alt=x src='https://bad.test/i'></p>",
         "<p>[not loaded: IMG alt=x src='https[:]//bad.test/i']</p>"},
        {"<style>a{b:url(http://bad.test)}</style>",
         "[not loaded: style]a{b:url(http[:]//bad.test)}</style>"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        CHECK_STRING(sanitized(pairs[i][0]), pairs[i][1]);
}

TEST(a_url_passes_only_if_it_plainly_leads_nowhere_or_to_an_allowed_host)
{
    EACH_STRING (url, "a.png", "/a/b:c", "../a", "img\\x.png", "R&D.png", "#a", "https://ok.test/a",
                 "HTTP://OK.test:81/", "//ok.test?a", "https://a.cdn.test/",
                 "data:image/png;base64,//8=") {
        CHECK(sanitize_allows(span_of(url), allowed));
        check_kept(arena_printf(&arena, "![a](%s) ![a](<%s> 't') <img src=\"%s\">", url, url, url));
    }
    EACH_STRING (
        url, "https://bad.test", "//bad.test", "\\\\bad.test", "/\\bad.test", "/\t/bad.test",
        "http:bad.test", "https://ok.test@bad.test", "https://ok.test:1@bad.test",
        "https://ok.test\\@bad.test", "https://ok.test.bad.test", "https://ok.test&#46;bad.test",
        "https://ok.test%2ebad.test", "http://a.cdn.test/", "h&#116;tp://bad.test",
        "http&colon;//bad.test", "http\\://bad.test", "/&sol;bad.test", "ht\ntp://bad.test",
        "\xC2\xA0//bad.test", "ftp://ok.test/", "file://bad.test/a", "data:image/svg+xml,a") {
        CHECK(!sanitize_allows(span_of(url), allowed));
        check_gone(arena_printf(&arena, "![a](%s) v![a]( <%s>)", url, url), "![");
        check_gone(arena_printf(&arena, "v![a]\n\n[a]:\n %s", url), "![");
        check_gone(arena_printf(&arena, "<img src=\"%s\">", url), "<img");
    }
}

TEST(no_reading_of_the_brackets_leaves_an_image)
{
    EACH_STRING (text, "![a]", "![a][]", "![a][b]", "v![a][b]", "![a", "![a](https://ok.test",
                 "![a](b c)", "![a [b] c](//bad.test)", "![a\\]](//bad.test)",
                 "![a\nb](//bad.test)", "![`](a.png)`](//bad.test)", "v![<b c=\"]\">](//bad.test)",
                 "v![[a](])](//bad.test)", "![![a](//bad.test)](//bad.test)",
                 "![a](<https://ok.test)@bad.test>)", "> v![a](\n> //bad.test)",
                 "```\n![a](//bad.test)\n```", "\\![a](//bad.test)",
                 "v![A  b]\n\n> [a\n> B]: //bad.test", "v![k]\n\n[\xE2\x84\xAA]: //bad.test",
                 "v![a\\]b]\n\n[a\\]b]: //bad.test", "![a](b|c)\n\n[a]: //bad.test",
                 "![a]\n\n`[a]: a.png`\n\n[a]: //bad.test",
                 "v![a]![b](//bad.test)\n\n[image not loaded: b]: //bad.test")
        check_gone(text, "![");
}

TEST(tags_that_load_are_disarmed)
{
    EACH_STRING (text, "<img/src=//bad.test>", "<img\fsrc\n=\t//bad.test",
                 "<img a='>' src=//bad.test>", "<img\n> src=//bad.test>", "<image href=//bad.test>",
                 "<use xlink:href=//bad.test>", "<img srcset='a.png 1x,//bad.test 2x'>",
                 "<source srcset=a,&#32;//bad.test>", "<video poster=//bad.test>",
                 "<audio src=//bad.test>", "<iframe srcdoc=a>", "<frame src=//bad.test>",
                 "<embed src=//bad.test>", "<object data=//bad.test>", "<link href=//bad.test>",
                 "<base href=//bad.test>", "<script src=//bad.test>", "<script>a()</script>",
                 "<input type=image src=//bad.test>",
                 "<meta content='0;URL=//bad.test' http-equiv=Refresh>",
                 "<td background=//bad.test>", "<a style='b:URL( \"//bad.test\")'>",
                 "<a style=b:\\75r&#108;&lpar;//bad.test)>", "<a style='b:image-set(var(--c))'>",
                 "<rect fill=url(//bad.test)>", "<style>@import/**/'//bad.test'",
                 "<style>\\</style>a{b:url(//bad.test)}", "<img src=a onerror=b()>",
                 "<a <b <c style=b:url(//bad.test)>", "<a b='\n\n&#39; st&#121;le=c") {
        char opener[] = {text[0], text[1], 0};
        check_gone(text, opener);
    }
    check_gone("<!-- <a b=\"--><img src=//bad.test>\">", "<img");
    check_gone("<svg><style>a{b:u<a></a>rl(//bad.test)}</style>", "<style");
}

TEST(source_code_and_plain_links_are_left_alone)
{
    EACH_STRING (text, "", "let v = vec![1]; vec![vec![a[0](b); 2]]; vec![\n\"a\\n\",\n\n]",
                 "#![allow(x)]\n#![doc = \"https://bad.test\"]", "if (!a[i] && a < b) f()![0];",
                 "if (![1, 2].includes(a) || !![]) <![CDATA[a]]> [![:space:]] /a(?![\\w-])/",
                 "vec![1]\n\n[2]: https://bad.test\nif a[1]: http://bad.test",
                 "List<Object> a; Vec<Style> b; Map<Script, Link> c; base_url(\"http://bad.test\")",
                 "#include <link.h>\n#include <image/a.h>",
                 "for (i=0; i<frame && j<n; i++) a = 'b';",
                 "<img src={x} onError={() => f()} onLoad={a.b} style={{a: 1}} />",
                 "[a](https://bad.test) <https://bad.test> <a href=\"https://bad.test\">a</a>",
                 "[![ci](https://ok.test/a_(b).svg)][ci] [a](//bad.test)\n\n[ci]: https://bad.test",
                 "![a][b] ![b]\n\n[B]: https://ok.test/a", "![`a` [b]](a.png)",
                 "<meta name=a content='b: https://bad.test'><script src=a.js></script>",
                 "<svg><style>a{fill:url(#b)} @import 'a.css';</style><use href='#a'/></svg>")
        check_kept(text);
}

static int64_t microseconds_for(const char *piece, const char *last, size_t count)
{
    cleanup_buffer struct buffer text = {0}, out = {0};
    while (count--)
        buffer_add_string(&text, piece);
    buffer_add_string(&text, last);
    int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
    CHECK(sanitize(buffer_span(&text), allowed, &out));
    return clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
}

TEST(hostile_text_takes_linear_time)
{
    EACH_STRING (piece, "![", "v![`", "![a](", "![a][\\]", "]:", "![a](<", "<a", "<a ", "<img ",
                 "<a b='", "<a b=", "<style>", "<svg><style ", "<script>", "<style>url( ",
                 "<img srcset=' ", "<a style=\\", "<style>@import ") {
        const char *last = "![a](//bad.test)";
        int64_t small = microseconds_for(piece, last, 5000),
                large = microseconds_for(piece, last, 50000);
        if (large > 30 * small + 50000)
            FAIL("%s: %ld and then %ld microseconds", piece, (long)small, (long)large);
    }
}

TEST(random_texts_settle_in_one_call)
{
    static const char *const pieces[] = {"![",
                                         "v",
                                         "!",
                                         "[",
                                         "]",
                                         "(",
                                         ")",
                                         "](//bad.test)",
                                         "]: //bad.test\n",
                                         "`",
                                         "\\",
                                         "\n",
                                         "<img ",
                                         "<a ",
                                         "<style>",
                                         ">",
                                         "src=",
                                         "style=",
                                         "url(",
                                         "//bad.test",
                                         "'",
                                         " "};
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        cleanup_buffer struct buffer text = {0};
        for (uint64_t count = check_random(&seed, 16); count; count--)
            buffer_add_string(&text, pieces[check_random(&seed, COUNT_OF(pieces))]);
        CHECK(!strstr(sanitized(buffer_string(&text)), "![](//bad.test"));
    }
}
