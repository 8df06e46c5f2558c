#include "broker/api/wire.h"

#include "broker/history/encoding.h"
#include "common/base64.h"
#include "common/text.h"

/* Several times as fast as jansson's own check, for text that is mostly ASCII. */
static bool is_utf8(struct span bytes)
{
    for (size_t step = 1; bytes.size && step; bytes = span_after(bytes, step)) {
        uint64_t word = UINT64_MAX;
        uint32_t ignored;
        if (bytes.size >= sizeof word)
            memcpy(&word, bytes.data, sizeof word);
        step = word & 0x8080808080808080 ? utf8_decode(bytes, &ignored) : sizeof word;
    }
    return !bytes.size;
}

json_t *wire_from_bytes(struct span bytes)
{
    if (is_utf8(bytes))
        return json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size);
    cleanup_buffer struct buffer encoded = {0};
    base64_add(&encoded, bytes);
    return json_pack("{s:o}", "base64", json_stringn_nocheck(encoded.data, encoded.size));
}

static struct span span_of_json(json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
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

json_t *wire_parse(struct span line, struct error *err)
{
    json_error_t fault;
    json_t *json = json_loadb(line.data, line.size,
                              JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!json)
        error_set(err, "the line is not JSON at byte %d: %s. Send one message on each line",
                  fault.position, fault.text);
    return json;
}
