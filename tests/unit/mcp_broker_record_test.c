#include "broker/history/encoding.h"
#include "broker/mcp/record.h"
#include "common/messages/mcp.h"
#include "tests/unit/check.h"

#define TOKEN "ghp_0123456789abcdefghijklmnopqrstuvwxyz"

static struct arena arena;
static const struct token_key key;
static struct secret_value known[] = {{.value = "open sesame", .session = "the\"session"},
                                      {.value = "90210777", .session = ""}};
static const struct censor censor = {&key, {known, COUNT_OF(known)}, &arena};

/* With ' for ". */
static struct span json(const char *text)
{
    char *copy = arena_string(&arena, text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return span_of(copy);
}

static struct recorded recorded(const char *text)
{
    struct recorded both = record_of_json(&censor, json(text));
    struct value replayed = decode_value(both.stored.string, &arena);
    CHECK_INT(value_compare(&both.seen, &replayed), 0);
    return both;
}

/* In `expected`, # stands for any token. */
static void expect_stored(const char *text, const char *expected)
{
    cleanup_buffer struct buffer shown = {0};
    for (const char *at = recorded(text).stored.string.data; *at; at++) {
        bool is_token = starts_with(at, "<secret:");
        buffer_add_char(&shown, is_token ? '#' : *at);
        at += is_token ? strcspn(at, ">") : 0;
    }
    CHECK_STRING(shown.data, json(expected).data);
}

static struct value seen(const char *text, const char *field)
{
    return value_field(recorded(text).seen, span_of(field));
}

TEST(arrays_are_stored_in_order_and_seen_as_sets)
{
    expect_stored("{'b': [3, 1, null, 3], 'a': null}", "{'a':null,'b':[3,1,null,3]}");
    CHECK_INT(seen("{'b': [3, 1, null, 3]}", "b").set.count, 2);
    CHECK_INT(recorded("{'a': null}").seen.record.count, 0);
}

TEST(a_number_that_is_no_integer_is_foreign_and_stays_so)
{
    expect_stored("{'a': [0.1, 5.0, 1e2, 1e300, -0.0, 0.30000000000000004, -9223372036854775808]}",
                  "{'a':[0.1,5.0,100.0,1e+300,-0.0,0.30000000000000004,-9223372036854775808]}");
    CHECK_INT(seen("{'a': 5.0}", "a").type, VALUE_FOREIGN);
    CHECK_INT(seen("{'a': 5}", "a").type, VALUE_LONG);
}

TEST(what_cannot_be_read_is_foreign)
{
    CHECK_INT(seen("{'a': {'" UNREADABLE_KEY "': 'a string'}}", "a").type, VALUE_FOREIGN);
    EACH_STRING (text, "", "[]", "{'a':1,'a':2}", "{'a':99999999999999999999}", "{'\\u0000':1}",
                 "{'a':'\xFF'}", "{'a':'\\ud800'}")
        CHECK_INT(recorded(text).seen.type, VALUE_FOREIGN);
    CHECK_INT(record_text(&censor, json("{'text':{'" UNREADABLE_KEY "':''}}")).type, VALUE_ABSENT);
    CHECK(span_is(record_text(&censor, json("{'text':'a\\nb'}")).string, "a\nb"));
}

TEST(nesting_is_cut_short)
{
    cleanup_buffer struct buffer text = {0};
    for (int i = 0; i < 1500; i++)
        buffer_add_string(&text, "{'a':");
    buffer_add_char(&text, '1');
    for (int i = 0; i < 1500; i++)
        buffer_add_char(&text, '}');
    struct value value = recorded(text.data).seen;
    int depth = 0;
    for (; value.type == VALUE_RECORD; depth++)
        value = value_field(value, SPAN("a"));
    CHECK_INT(depth, MAX_RECORD_DEPTH + 1);
    CHECK_INT(value.type, VALUE_FOREIGN);
}

TEST(credentials_become_tokens)
{
    expect_stored("{'a':'see\\u0000 " TOKEN " here','" TOKEN "':1}",
                  "{'#':1,'a':'see\\u0000 # here'}");
    expect_stored("{'apiKey':['one','two'],'password':'abc','token':'abc123'}",
                  "{'apiKey':['#','#'],'password':'#','token':'#'}");
    expect_stored("{'Authorization':'Bearer abc'}", "{'Authorization':'Bearer #'}");
    expect_stored("{'a':'say open\\u0020sesame!','the\\'session':0}", "{'#':0,'a':'say #!'}");
    expect_stored("{'a':'x token=open sesame'}", "{'a':'x token=#'}");
    CHECK_INT(seen("{'pin':90210777}", "pin").type, VALUE_FOREIGN);
}

TEST(ordinary_values_are_left_alone)
{
    EACH_STRING (text, "{'id':'3f2b8c1e9d7a4f60b5c2e8a1d4f7c9b0','key':'a/b'}",
                 "{'max_tokens':'100','password':1234,'secret':true,'token':'USDC'}",
                 "{'NextToken':'a1b2c3d4','nextPageToken':'a1b2c3d4','page_token':'a1b2c3d4'}",
                 "{'text':'{\\'nextPageToken\\': \\'a1b2c3d4\\'}'}")
        expect_stored(text, text);
    expect_stored("{'PAGE_TOKEN':'a1b2','fb_page_token':'a1b2'}",
                  "{'PAGE_TOKEN':'#','fb_page_token':'#'}");
}

TEST(one_value_has_one_token_under_any_credentials_name)
{
    struct value issued = seen("{'approval_token':'k3y-1'}", "approval_token");
    struct value used = seen("{'token':'k3y-1'}", "token");
    struct value other = seen("{'token':'k3y-2'}", "token");
    CHECK(value_compare(&issued, &used) == 0 && value_compare(&issued, &other) != 0);
}

TEST(a_key_cannot_take_the_place_of_another)
{
    const char *text =
        arena_printf(&arena, "{'a':{'" TOKEN "':1,'%s':2}}", censor_string(&censor, TOKEN));
    CHECK_INT(seen(text, "a").type, VALUE_FOREIGN);
}
