#include "broker/mcp/record.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "broker/command/credentials.h"
#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/messages/mcp.h"

enum {
    LONGEST_SYMBOL = 6
};

/* Two for each known secret. An AWS key id is no secret, and is known by its form anyway. */
static struct span known_value(const struct censor *censor, size_t index)
{
    const struct secret_value *known = &censor->known.items[index / 2];
    return span_of(index % 2 ? known->session : known->value);
}

struct span censor_known(const struct censor *censor, struct span text)
{
    char *copy = arena_span(censor->arena, text);
    for (size_t i = 0; i < 2 * censor->known.count; i++) {
        struct span value = known_value(censor, i), rest = text;
        for (const char *at; (at = span_find(rest, value));
             rest = span_after(rest, at - rest.data + value.size))
            memset(copy + (at - text.data), '*', value.size);
    }
    return (struct span){copy, text.size};
}

/* Known values go first: redact_text might take only a part of one. */
static const char *without_known(const struct censor *censor, const char *text)
{
    for (size_t i = 0; i < 2 * censor->known.count; i++)
        text = redact_value(censor->arena, censor->key, text, known_value(censor, i));
    return text;
}

const char *censor_string(const struct censor *censor, const char *text)
{
    return redact_text(censor->arena, censor->key, without_known(censor, text));
}

struct value censor_value(const struct censor *censor, const char *text)
{
    return value_from_bytes(censor_string(censor, text), censor->arena);
}

/* What a key says of the strings under it. */
enum naming {
    NAMES_NOTHING,
    NAMES_SECRET_IF_RANDOM,
    NAMES_TOKEN,
    NAMES_SECRET,
};

static enum naming naming_of(struct span key)
{
    size_t ending = strlen("token");
    enum secret_kind kind = secret_kind_named(key, false);
    if (kind != WHOLE_SECRET)
        return kind == SECRET_IF_RANDOM ? NAMES_SECRET_IF_RANDOM : NAMES_NOTHING;
    bool is_token = key.size >= ending && strcasecmp(key.data + key.size - ending, "token") == 0;
    return is_token ? NAMES_TOKEN : NAMES_SECRET;
}

/* In {"token": "USDC"}, a rule must be able to tell which. */
static bool is_symbol(struct span value)
{
    size_t letters = 0;
    while (letters < value.size && isalpha((unsigned char)value.data[letters]))
        letters++;
    return letters == value.size && letters <= LONGEST_SYMBOL;
}

static void add_string(struct buffer *out, const struct censor *censor, enum naming naming,
                       struct span text)
{
    if (naming != NAMES_NOTHING && may_be_credential(text) &&
        !(naming == NAMES_TOKEN && is_symbol(text)) &&
        (naming != NAMES_SECRET_IF_RANDOM || looks_random(text))) {
        struct span secret = text;
        if (span_skip(&secret, "Bearer ") || span_skip(&secret, "Basic "))
            buffer_add(out, text.data, text.size - secret.size);
        redact_add_token(out, censor->key, secret);
        return;
    }
    for (const char *piece = text.data;; piece += strlen(piece) + 1) {
        buffer_add_string(out, censor_string(censor, piece));
        if (piece + strlen(piece) == text.data + text.size)
            return;
        buffer_add_char(out, '\0');
    }
}

static json_t *unreadable(const char *what)
{
    return json_pack("{ss}", UNREADABLE_KEY, what);
}

static json_t *censor_json(const struct censor *censor, enum naming naming, json_t *json,
                           int depth);

/* In {"name": "DB_PASSWORD", "value": X}, another member is the name. */
static enum naming naming_of_member(json_t *object, const char *name)
{
    static const char *const labels[] = {"name", "Name", "key", "Key"};
    enum naming naming = naming_of(span_of(name));
    for (size_t i = 0; i < COUNT_OF(labels) && !naming && strcasecmp(name, "value") == 0; i++)
        naming = naming_of(span_of_json(json_object_get(object, labels[i])));
    return naming;
}

/* An array may be a command's arguments, or a header's name and value. */
static enum naming naming_of_item(json_t *array, size_t index)
{
    struct span before = span_of_json(index ? json_array_get(array, index - 1) : NULL);
    bool follows_option = starts_with(before.data, "--") && !strpbrk(before.data, " =") &&
                          *span_of_json(json_array_get(array, index)).data != '-';
    bool follows_header = json_array_size(array) == 2 && names_credential_header(before);
    return follows_option || follows_header ? naming_of(before) : NAMES_NOTHING;
}

static json_t *censor_object(const struct censor *censor, json_t *object, int depth)
{
    json_auto_t *copy = json_object();
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member)
        json_object_set_new_nocheck(
            copy, censor_string(censor, name),
            censor_json(censor, naming_of_member(object, name), member, depth + 1));
    return json_object_size(copy) == json_object_size(object)
               ? json_incref(copy)
               : unreadable("an object with a credential and its token as keys");
}

static json_t *censor_array(const struct censor *censor, enum naming naming, json_t *array,
                            int depth)
{
    json_t *copy = json_array(), *item;
    struct redactor words = redactor_start(censor->arena, censor->key, "");
    size_t i;
    json_array_foreach (array, i, item) {
        enum naming own = naming ?: naming_of_item(array, i);
        struct span text = span_of_json(item);
        const char *word =
            redact_argument(&words, without_known(censor, text.data), ARGUMENT_MAY_BE_VALUE);
        bool is_word = !own && json_is_string(item) && strlen(text.data) == text.size;
        json_array_append_new(copy, is_word ? json_string_nocheck(word)
                                            : censor_json(censor, own, item, depth + 1));
    }
    return copy;
}

static json_t *censor_integer(const struct censor *censor, json_t *integer)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", json_integer_value(integer));
    for (size_t i = 0; i < 2 * censor->known.count; i++) {
        if (span_is(known_value(censor, i), digits))
            return unreadable("a secret");
    }
    return json_incref(integer);
}

/* Returns a new reference. `depth` is the number of containers around it. */
static json_t *censor_json(const struct censor *censor, enum naming naming, json_t *json, int depth)
{
    if (json_is_string(json)) {
        cleanup_buffer struct buffer text = {0};
        add_string(&text, censor, naming, span_of_json(json));
        return json_stringn_nocheck(buffer_string(&text), text.size);
    }
    if (json_is_integer(json) && censor->known.count)
        return censor_integer(censor, json);
    if (!json_is_object(json) && !json_is_array(json))
        return json_incref(json);
    if (depth > MAX_RECORD_DEPTH)
        return unreadable("something nested too deeply");
    return json_is_object(json) ? censor_object(censor, json, depth)
                                : censor_array(censor, naming, json, depth);
}

static json_t *read_record(const struct censor *censor, struct span json)
{
    json_auto_t *parsed =
        json_loadb(json.data, json.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    cleanup_arena struct arena scratch = {0};
    return json_is_object(parsed)
               ? censor_json(&(struct censor){censor->key, censor->known, &scratch}, NAMES_NOTHING,
                             parsed, 0)
               : unreadable("something other than a plain JSON object");
}

struct recorded record_of_json(const struct censor *censor, struct span json)
{
    json_auto_t *record = read_record(censor, json);
    return (struct recorded){value_from_json(record, censor->arena),
                             value_spelling_json(record, censor->arena)};
}

struct value record_text(const struct censor *censor, struct span json)
{
    json_auto_t *record = read_record(censor, json);
    json_t *text = json_object_get(record, "text");
    return json_is_string(text) ? value_from_json(text, censor->arena) : (struct value){0};
}
