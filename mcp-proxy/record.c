#include "mcp-proxy/record.h"

#include <math.h>

#include "common/order.h"
#include "common/text/digest.h"
#include "common/text/text.h"

enum {
    MARKER_BYTES = 100, /* no unreadable object is longer */
    MAX_NUMBER_BYTES = 400,
};

struct long_string {
    size_t size;   /* as it came */
    size_t saving; /* if it were unreadable */
};

struct writer {
    struct buffer *out;
    struct record_form form;
    size_t max_string;
    size_t max_nested; /* for what an array or object below the top is written as, or 0 */
    VEC(struct long_string) long_strings;
    size_t savings; /* their sum */
    struct buffer scratch;
    struct buffer mended;
};

void add_unreadable(struct buffer *out, const char *what)
{
    buffer_printf(out, "{\"" UNREADABLE_KEY "\":\"%s\"}", what);
}

static void write_unreadable(struct writer *writer, struct json value)
{
    cleanup_arena struct arena arena = {0};
    const char *kind = is_string(value)   ? "a string"
                       : is_object(value) ? "an object"
                       : is_array(value)  ? "an array"
                       : is_number(value) ? "a number"
                                          : "a value";
    const char *what =
        arena_printf(&arena, "%s of %zu bytes", kind, value.text.size - 2 * is_string(value));
    if (writer->form.canonical)
        what = arena_printf(&arena, "%s, SHA-256 %s", what, digest_hex(&arena, value.text, 32));
    add_unreadable(writer->out, what);
}

struct span mend_text(struct span bytes, struct buffer *out)
{
    buffer_resize(out, 0);
    while (bytes.size) {
        uint32_t code;
        size_t size = utf8_decode(bytes, &code);
        utf8_add(out, size ? code : 0xFFFD);
        if (!size)
            size = starts_with_surrogate(bytes) ? 3 : 1;
        bytes = span_after(bytes, size);
    }
    return buffer_span(out);
}

/* Each of these returns false if the value must be unreadable instead. */
static bool write_string(struct writer *writer, struct json string)
{
    if (string.text.size > writer->max_string)
        return false;
    struct span bytes = json_bytes(string, &writer->scratch);
    if (!span_is_utf8(bytes)) {
        if (writer->form.canonical)
            return false;
        bytes = mend_text(bytes, &writer->mended);
    }
    size_t start = writer->out->size;
    add_quoted(writer->out, bytes);
    size_t size = writer->out->size - start;
    if (size > MARKER_BYTES && !writer->max_nested) {
        vec_push(&writer->long_strings,
                 (struct long_string){string.text.size, size - MARKER_BYTES});
        writer->savings += size - MARKER_BYTES;
    }
    return true;
}

static bool write_scalar(struct writer *writer, struct json value)
{
    if (value.text.size > MAX_NUMBER_BYTES)
        return false;
    size_t start = writer->out->size;
    buffer_add(writer->out, value.text.data, value.text.size);
    const char *written = writer->out->data + start;
    if (!is_number(value))
        return true;
    if (strpbrk(written, ".eE"))
        return isfinite(strtod(written, NULL));
    errno = 0;
    return strtoll(written, NULL, 10) == 0 || errno != ERANGE;
}

static bool is_blob(struct span key, struct json value)
{
    if (!is_string(value) || value.text.size - 2 <= MAX_RECORD_BLOB_BYTES ||
        !(span_is(key, "data") || span_is(key, "blob")))
        return false;
    /* Its start tells. Some encoders escape the slash, or break lines. */
    struct span start = {value.text.data + 1, MAX_RECORD_BLOB_BYTES}, run;
    for (bool more = true; more;) {
        more = span_cut(&start, '\\', &run);
        if (!span_is_base64(run))
            return false;
    }
    return true;
}

static void write_value(struct writer *writer, struct json value, int depth);

static bool write_entry(struct writer *writer, struct json_entry entry, int depth)
{
    bool omitted = false;
    if (is_present(entry.key)) {
        /* Mending a key could make it equal to another. */
        struct span key = json_bytes(entry.key, &writer->scratch);
        if (key.size > writer->form.limit || !span_is_utf8(key) || memchr(key.data, 0, key.size) ||
            span_is(key, UNREADABLE_KEY))
            return false;
        omitted = writer->form.without_blobs && is_blob(key, entry.value);
        add_quoted(writer->out, key);
        buffer_add_char(writer->out, ':');
    }
    if (omitted)
        write_unreadable(writer, entry.value);
    else
        write_value(writer, entry.value, depth + 1);
    buffer_add_char(writer->out, ',');
    return true;
}

static int compare_keys(const void *a, const void *b)
{
    cleanup_buffer struct buffer first = {0}, second = {0};
    return span_compare(json_bytes(((const struct json_entry *)a)->key, &first),
                        json_bytes(((const struct json_entry *)b)->key, &second));
}

static bool write_container(struct writer *writer, struct json container, int depth)
{
    /* The last level is kept for the unreadable objects. */
    if (depth == MAX_RECORD_DEPTH)
        return false;
    size_t room = depth > 1 && writer->max_nested ? writer->max_nested : writer->form.limit;
    size_t start = writer->out->size, savings = writer->savings;

    cleanup_vec VEC(struct json_entry) sorted = {0};
    if (writer->form.canonical)
        EACH_MEMBER (member, container) {
            if (sorted.count > room / strlen("\"\":0,"))
                return false;
            vec_push(&sorted, member);
        }
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_keys);

    buffer_add_char(writer->out, container.text.data[0]);
    struct json_entry entry = {0};
    for (size_t i = 0; sorted.count ? i < sorted.count : json_next(container, &entry); i++)
        if (!write_entry(writer, sorted.count ? sorted.items[i] : entry, depth) ||
            writer->out->size - start - (writer->savings - savings) > room)
            return false;
    json_close(writer->out, is_object(container) ? '}' : ']');
    return true;
}

static void write_value(struct writer *writer, struct json value, int depth)
{
    size_t start = writer->out->size, strings = writer->long_strings.count;
    size_t savings = writer->savings;
    if (is_object(value) || is_array(value) ? write_container(writer, value, depth)
        : is_string(value)                  ? write_string(writer, value)
                                            : write_scalar(writer, value))
        return;
    buffer_resize(writer->out, start);
    writer->long_strings.count = strings;
    writer->savings = savings;
    write_unreadable(writer, value);
}

static int longest_first(const void *a, const void *b)
{
    return ORDER(((const struct long_string *)b)->size, ((const struct long_string *)a)->size);
}

/* The greatest size of string with which what was just written would be `excess` shorter. */
static size_t max_string_to_save(struct writer *writer, size_t excess)
{
    if (!writer->long_strings.items || writer->savings < excess)
        return 0;
    qsort(writer->long_strings.items, writer->long_strings.count, sizeof(struct long_string),
          longest_first);
    const struct long_string *string = writer->long_strings.items;
    for (; string->saving < excess; string++)
        excess -= string->saving;
    return string->size - 1;
}

static bool write_anew(struct writer *writer, struct json object, size_t start)
{
    buffer_resize(writer->out, start);
    writer->long_strings.count = writer->savings = 0;
    return write_container(writer, object, 1);
}

static bool write_within_limit(struct writer *writer, struct json object, size_t start)
{
    size_t limit = writer->form.limit;
    if (write_anew(writer, object, start)) {
        if (writer->out->size - start <= limit)
            return true;
        writer->max_string = max_string_to_save(writer, writer->out->size - start - limit);
        if (write_anew(writer, object, start) && writer->out->size - start <= limit)
            return true;
    }
    /* Its size lies in many small values, so the larger arrays and objects must go as well. */
    for (writer->max_nested = limit / 2; writer->max_nested > MARKER_BYTES;
         writer->max_nested /= 4) {
        writer->max_string = writer->max_nested / 2;
        if (write_anew(writer, object, start))
            return true;
    }
    return false;
}

void add_record(struct buffer *out, struct json object, struct record_form form)
{
    struct writer writer = {out, form, .max_string = form.limit};
    size_t start = out->size;
    if (!is_given(object)) {
        buffer_add_string(out, "{}");
    } else if (!is_object(object) || !write_within_limit(&writer, object, start)) {
        buffer_resize(out, start);
        write_unreadable(&writer, object);
    }
    free(writer.long_strings.items);
    buffer_free(&writer.scratch);
    buffer_free(&writer.mended);
}

struct joined_text {
    struct buffer json;
    size_t limit;
    size_t size; /* that the text has in JSON, even past the limit */
    bool started;
};

/* `parts` is one, or an array of them. */
static void join_parts(struct joined_text *joined, struct json parts)
{
    struct json_entry part = {.value = is_object(parts) ? parts : NO_JSON};
    for (bool lone = is_object(parts); lone || (is_array(parts) && json_next(parts, &part));
         lone = false) {
        struct json text = json_member(part.value, "text");
        if (!is_string(text))
            text = json_member(json_member(part.value, "resource"), "text");
        if (!is_string(text))
            continue;
        joined->size += text.text.size - 2 * !joined->started;
        if (joined->size <= joined->limit) {
            buffer_add_string(&joined->json, joined->started ? "\\n" : "");
            buffer_add(&joined->json, text.text.data + 1, text.text.size - 2);
        }
        joined->started = true;
    }
}

/* The `text` of an outcome, from the text parts of a result. */
static void add_text_record(struct buffer *out, struct json result, size_t limit)
{
    struct joined_text joined = {.limit = limit};
    buffer_add_string(&joined.json, "{\"text\":\"");
    join_parts(&joined, json_member(result, "content"));
    join_parts(&joined, json_member(result, "contents"));
    struct json messages = json_member(result, "messages");
    EACH_ELEMENT (message, messages)
        join_parts(&joined, json_member(message.value, "content"));
    buffer_add_string(&joined.json, "\"}");

    cleanup_document struct document document = {0};
    if (joined.size > limit)
        buffer_printf(out, "{\"text\":{\"" UNREADABLE_KEY "\":\"a string of %zu bytes\"}}",
                      joined.size);
    else
        add_record(out, document_read(&document, buffer_span(&joined.json)),
                   (struct record_form){limit});
    buffer_free(&joined.json);
}

struct net_outcome record_answer(struct json result, struct json error, bool rules_read_results,
                                 struct buffer *record, struct buffer *text)
{
    cleanup_buffer struct buffer wrapped = {0};
    cleanup_document struct document document = {0};
    struct json is_error = json_member(result, "isError");
    bool ok = !is_given(error) && is_object(result) &&
              (!is_given(is_error) || span_is(is_error.text, "false"));
    if (is_given(error)) {
        buffer_printf(&wrapped, "{\"error\":%.*s}", SPAN_ARG(error.text));
        result = document_read(&document, buffer_span(&wrapped));
    }
    size_t limit = rules_read_results ? MAX_RECORD_BYTES : MAX_UNREAD_RECORD_BYTES;
    add_record(record, result, (struct record_form){limit, .without_blobs = true});
    add_text_record(text, result, limit);
    return (struct net_outcome){.outcome = OUTCOME_EXITED,
                                .ok = ok,
                                .reason = "",
                                .result = buffer_span(record),
                                .text = buffer_span(text)};
}

void add_params_record(struct buffer *out, struct json params)
{
    add_record(out, params, (struct record_form){MAX_RECORD_BYTES});
}
