#include "mcp-proxy/json/fold.h"
#include "mcp-proxy/record.h"
#include "mcp-proxy/salvage.h"
#include "tests/conversation/script.h"
#include "tests/unit/check.h"

static struct json parsed(const char *text)
{
    static struct document document;
    document_free(&document);
    return document_read(&document, span_of(requoted(text)));
}

static const char *repeated(const char *part, size_t count)
{
    char *text = arena_new(&script.arena, char, strlen(part) * count + 1);
    for (char *end = text; count--;)
        end = stpcpy(end, part);
    return text;
}

#define TEXT(...) arena_printf(&script.arena, __VA_ARGS__)

static const char *record_in(const char *text, struct record_form form)
{
    cleanup_buffer struct buffer out = {0};
    add_record(&out, parsed(text), form);
    CHECK(out.size <= form.limit);
    return arena_span(&script.arena, buffer_span(&out));
}

static const char *record(const char *text)
{
    return record_in(text, (struct record_form){4096});
}

#define UNREADABLE(what) "{'weir:unreadable':'" what "'}"

TEST(only_json_is_read)
{
    EACH_STRING (text, "0", "-0.5e+10", "'\\ud800'", " [ ] ", "{'a':[true,false,null],'':{}}",
                 "\xEF\xBB\xBF{}\r\n", "'\xff'")
        CHECK(is_present(parsed(text)));
    EACH_STRING (text, "", "01", "1.", "+1", "-", "1e", "NaN", "[1,]", "{'a':1,}", "{'a'}", "{1:1}",
                 "[1}", "'\\x'", "'\\u12g4'", "'a\tb'", "'a", "'a\\", "{} {}", "tru", "nulll",
                 "/**/1", "[1 2]", "[\v]")
        CHECK(!is_present(parsed(text)));
}

TEST(depth_is_bounded)
{
    CHECK(is_present(parsed(TEXT("%s'a'%s", repeated("[", 256), repeated("]", 256)))));
    CHECK(!is_present(parsed(TEXT("%s%s", repeated("[", 257), repeated("]", 257)))));
    CHECK(!is_present(parsed(repeated("{'a':", 100000))));
}

TEST(a_repeated_key_is_a_flaw_however_it_is_spelt)
{
    EACH_STRING (text, "{'a':1,'a':1}", "[{'x':{'a':1,'\\u0061':2}}]", "{'/':1,'b':{},'\\/':2}",
                 "{'\xF0\x9F\x98\x80':1,'\\ud83d\\ude00':2}")
        CHECK(parsed(text).document->flaw);
    CHECK(!parsed("{'a':{'a':1,'b':1},'b':[{'a':1},{'a':1}]}").document->flaw);

    cleanup_buffer struct buffer many = {0};
    for (int i = 0; i < 200000; i++)
        buffer_printf(&many, "'%d':0,", i);
    CHECK(!parsed(TEXT("{%s'x':0}", many.data)).document->flaw);
    CHECK(parsed(TEXT("{%s'777':0}", many.data)).document->flaw);
}

TEST(values_of_every_length_are_passed_over)
{
    for (size_t size = 0; size < 300; size++)
        EACH_STRING (part, "x", "\\\\", "\\'", "]") {
            const char *text = repeated(part, size);
            struct json root = parsed(TEXT("{'a':'%s','b':[{'%s':[]}] , 'c' : 12}", text, text));
            CHECK_INT(json_member(root, "a").text.size, strlen(text) + 2);
            CHECK_INT(json_count(json_member(root, "b")), 1);
            CHECK(span_is(json_member(root, "c").text, "12"));
        }
}

TEST(a_stray_byte_is_noticed_wherever_it_is)
{
    for (size_t before = 0; before < 40; before++) {
        const char *padding = repeated("x", before);
        CHECK(!parsed(TEXT("['%s\xC3\\n%s']", padding, padding)).document->is_utf8);
        CHECK(parsed(TEXT("['%s\xC3\xA9\\n%s']", padding, padding)).document->is_utf8);
    }
}

TEST(a_string_survives_decoding_and_encoding)
{
    cleanup_buffer struct buffer scratch = {0}, out = {0};
    struct json string = parsed("'\\u0041\\/\\u0000\\n\\'\\ud83d\\ude00\\udc00\\ud800\\ud55c'");
    add_quoted(&out, json_bytes(string, &scratch));
    CHECK_STRING(out.data, requoted("'A/\\u0000\\n\\'\xF0\x9F\x98\x80\\udc00\\ud800\xED\x95\x9C'"));
}

TEST(keys_are_folded_as_lenient_decoders_do)
{
    EACH_STRING (text, "{'a':1,'A':1}", "{'s':1,'\\u017f':1}", "{'k':1,'\\u212a':1}",
                 "{'\\u00e9':1,'\\u00c9':1}", "{'\\ud800':1,'\\ud801':1}")
        CHECK(has_keys_alike(parsed(text)));
    CHECK(!has_keys_alike(parsed("{'a':{'A':1},'b':1,'[':1,'{':1}")));
}

TEST(a_record_keeps_what_jansson_can_read)
{
    CHECK_STRING(record("{ 'n' : [1.50, -9223372036854775808, 1e-999], 's':'\\u0000\\ud800\xff'}"),
                 requoted("{'n':[1.50,-9223372036854775808,1e-999],"
                          "'s':'\\u0000\xEF\xBF\xBD\xEF\xBF\xBD'}"));
    CHECK_STRING(record("{'a':9223372036854775808,'b':1e999}"),
                 requoted("{'a':" UNREADABLE("a number of 19 bytes") ",'b':" UNREADABLE(
                     "a number of 5 bytes") "}"));
    EACH_STRING (key, "\\u0000", "\\ud800", "weir:unreadable")
        CHECK_CONTAINS(record(TEXT("{'a':1,'b':{'%s':1}}", key)),
                       requoted("{'a':1,'b':{'weir:unreadable':'an object"));
    CHECK_STRING(record("null"), "{}");
    CHECK_STRING(record("[1]"), requoted(UNREADABLE("an array of 3 bytes")));
    CHECK_CONTAINS(record(TEXT("{'a':%s%s}", repeated("[", 70), repeated("]", 70))),
                   requoted(TEXT("{'a':%s{'weir:", repeated("[", 62))));
}

TEST(the_longest_strings_go_first)
{
    const char *a = repeated("a", 1500), *b = repeated("b", 2500), *c = repeated("c", 2000);
    CHECK_STRING(
        record(TEXT("{'x':{'a':'%s','b':'%s','n':1},'c':'%s'}", a, b, c)),
        requoted(TEXT("{'x':{'a':'%s','b':" UNREADABLE("a string of 2500 bytes") ",'n':1},"
                                                                                 "'c':'%s'}",
                      a, c)));
}

TEST(a_small_field_outlasts_a_long_array_beside_it)
{
    CHECK_STRING(record(TEXT("{'x':{'rows':[%s0],'total':5}}", repeated("1,", 9999))),
                 requoted("{'x':{'rows':" UNREADABLE("an array of 20001 bytes") ",'total':5}}"));
}

TEST(blobs_are_left_out_of_results)
{
    struct record_form form = {1 << 20, .without_blobs = true};
    CHECK_STRING(record_in(TEXT("{'data':'%s','blob':'QUJD'}", repeated("QU/D", 300)), form),
                 requoted("{'data':" UNREADABLE("a string of 1200 bytes") ",'blob':'QUJD'}"));
    CHECK_CONTAINS(record_in(TEXT("{'data':'%s'}", repeated("a b ", 300)), form), "a b a b");
}

TEST(canonical_records_differ_only_as_their_values_do)
{
    struct record_form form = {4096, .canonical = true};
    CHECK_STRING(record_in("{'b':[{'z':1, 'y':'\\u0041'}], '\\u0061':2}", form),
                 requoted("{'a':2,'b':[{'y':'A','z':1}]}"));
    CHECK(!string_equal(record_in("{'a':'\\ud800'}", form), record_in("{'a':'\\ud801'}", form)));
    CHECK(!string_equal(record_in(TEXT("{'a':'%s'}", repeated("a", 5000)), form),
                        record_in(TEXT("{'a':'%s'}", repeated("b", 5000)), form)));
}

static const char *salvaged_id(const char *start, const char *end)
{
    cleanup_salvage struct salvage salvage = {0};
    salvage_read(&salvage, span_of(requoted(start)), span_of(requoted(end)));
    return is_present(salvage.id) ? arena_span(&script.arena, salvage.id.text) : "";
}

TEST(an_id_is_salvaged_from_either_end_but_not_from_within)
{
    CHECK_STRING(salvaged_id("{'id': 12,'result':{'a':'x", ""), "12");
    CHECK_STRING(salvaged_id("{'result':{'id':3,'a':NaN},'id':'x'}", ""), "\"x\"");
    CHECK_STRING(salvaged_id("{'result':{'a':'x", "x','id':3},'id':4,'jsonrpc':'2.0'}\n"), "4");
    CHECK_STRING(salvaged_id("{'result':{'id':3,'a':'x", "x','id':3}}"), "");
    CHECK_STRING(salvaged_id("{'id':1", ""), "");
}
