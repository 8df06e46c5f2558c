#include "broker/api/wire.h"

#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/text/base64.h"
#include "common/text/text.h"
#include "mcp-proxy/json/value.h"

json_t *wire_from_bytes(struct span bytes)
{
    if (span_is_utf8(bytes))
        return json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size);
    cleanup_buffer struct buffer encoded = {0};
    base64_add(&encoded, bytes);
    return json_pack("{s:o}", "base64", json_stringn_nocheck(encoded.data, encoded.size));
}

bool wire_to_bytes(json_t *json, struct buffer *out)
{
    if (json_is_string(json)) {
        buffer_add(out, json_string_value(json), json_string_length(json));
        return true;
    }
    json_t *encoded = json_object_get(json, "base64");
    return json_object_size(json) == 1 && json_is_string(encoded) &&
           base64_decode(out, span_of_json(encoded));
}

json_t *wire_from_text(const char *text)
{
    cleanup_arena struct arena arena = {0};
    return json_string(text_from_bytes(&arena, text));
}

void wire_add_message(struct buffer *out, json_t *message)
{
    json_object_set_new_nocheck(message, "jsonrpc", json_string_nocheck("2.0"));
    encode_json(out, message);
    buffer_add_char(out, '\n');
    json_decref(message);
}

static json_t *tree_of(struct json value, struct buffer *scratch, struct error *err);

static bool read_string(struct json string, struct span *text, struct buffer *scratch,
                        struct error *err)
{
    *text = json_bytes(string, scratch);
    return text->data != scratch->data || span_is_utf8(*text) ||
           fail(err, "a string has half of a surrogate pair; send such data as base64");
}

static bool add_entry(json_t *container, struct json_entry entry, struct buffer *scratch,
                      struct error *err)
{
    cleanup_json json_t *value = tree_of(entry.value, scratch, err);
    struct span key;
    if (!value || json_is_array(container))
        return value && json_array_append(container, value) == 0;
    if (!read_string(entry.key, &key, scratch, err))
        return false;
    if (memchr(key.data, 0, key.size))
        return fail(err, "a key has a NUL in it");
    return json_object_setn_nocheck(container, key.data, key.size, value) == 0;
}

static json_t *tree_of(struct json value, struct buffer *scratch, struct error *err)
{
    struct span text = value.text;
    if (is_string(value))
        return read_string(value, &text, scratch, err) ? json_stringn_nocheck(text.data, text.size)
                                                       : NULL;
    if (!is_object(value) && !is_array(value)) {
        json_t *scalar = json_loadb(text.data, text.size, JSON_DECODE_ANY, NULL);
        if (!scalar)
            error_set(err, "a number is too large for 64 bits; send it as a string");
        return scalar;
    }
    cleanup_json json_t *container = is_object(value) ? json_object() : json_array();
    for (struct json_entry entry = {0}; json_next(value, &entry);) {
        if (!add_entry(container, entry, scratch, err))
            return NULL;
    }
    return take_pointer(&container);
}

/* jansson's own parser takes ten times as long over the long strings that files and output are. */
json_t *wire_parse(struct span line, struct error *err)
{
    cleanup_document struct document document = {0};
    cleanup_buffer struct buffer scratch = {0};
    struct json root = document_read(&document, line);
    if (!is_present(root) || !document.is_utf8)
        error_set(err,
                  "the line is not JSON in UTF-8, or nests more than %d deep. Send one message on "
                  "each line",
                  MAX_JSON_DEPTH);
    else if (document.flaw)
        error_set(err, "the line is ambiguous: %s", document.flaw);
    else
        return tree_of(root, &scratch, err);
    return NULL;
}
