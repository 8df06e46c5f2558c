/* The input is JSON. The scanner and jansson must agree on whether it is, and on what it holds. */
#include <jansson.h>

#include "mcp-proxy/record.h"
#include "mcp-proxy/salvage.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    STRICTLY = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES
};

static void compare(struct json ours, json_t *theirs)
{
    cleanup_buffer struct buffer scratch = {0};
    require(theirs && is_object(ours) == json_is_object(theirs) &&
            is_array(ours) == json_is_array(theirs) && is_string(ours) == json_is_string(theirs) &&
            is_number(ours) == json_is_number(theirs) && is_given(ours) != json_is_null(theirs));
    require(json_count(ours) == json_object_size(theirs) + json_array_size(theirs));
    require(span_equal(json_bytes(ours, &scratch),
                       (struct span){json_string_value(theirs), json_string_length(theirs)}));
    size_t index = 0;
    EACH_ELEMENT (element, ours)
        compare(element.value, json_array_get(theirs, index++));
    EACH_MEMBER (member, ours) {
        struct span key = json_bytes(member.key, &scratch);
        require(json_find(ours, key).text.data == member.value.text.data);
        compare(member.value, json_object_getn(theirs, key.data, key.size));
    }
}

static void check_record(struct json value, json_t *theirs, struct record_form form)
{
    cleanup_buffer struct buffer out = {0};
    add_record(&out, value, form);
    json_auto_t *record = json_loadb(out.data, out.size, STRICTLY, NULL);
    require(json_is_object(record) && out.size <= form.limit);
    if (json_is_object(theirs) && !strstr(out.data, UNREADABLE_KEY))
        require(json_equal(record, theirs));
}

static size_t count_openings(struct span text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '[' || text.data[i] == '{';
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size}, trimmed = json_trim(text);
    cleanup_salvage struct salvage salvage = {0};
    salvage_read(&salvage, text, text);

    cleanup_document struct document document = {0};
    struct json ours = document_read(&document, text);
    json_error_t error;
    json_auto_t *theirs = json_loadb(trimmed.data, trimmed.size, STRICTLY, &error);
    bool sound = is_present(ours) && !document.flaw && document.is_utf8;
    if (theirs && sound)
        compare(ours, theirs);
    else if (theirs) /* jansson overlooks a NUL that follows a number or a word */
        require(count_openings(text) > MAX_JSON_DEPTH || memchr(data, 0, size));
    else if (sound)
        require(json_error_code(&error) == json_error_numeric_overflow ||
                json_error_code(&error) == json_error_null_byte_in_key ||
                strstr(error.text, "invalid Unicode"));

    if (is_present(ours) && !document.flaw) {
        check_record(ours, theirs, (struct record_form){1024, .without_blobs = true});
        check_record(ours, theirs, (struct record_form){MAX_RECORD_BYTES, .canonical = true});
    }
    return 0;
}
