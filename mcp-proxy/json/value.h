/* Reading a scanned document. Each function takes a value of any kind, or an absent one, and finds
 * nothing in one of the wrong kind. */
#pragma once

#include "common/arena.h"
#include "mcp-proxy/json/scan.h"
#include "mcp-proxy/json/strings.h"

#define NO_JSON ((struct json){{NULL, 0}, NULL})

static inline bool is_present(struct json value)
{
    return value.text.size > 0;
}

/* Present, and not null. */
static inline bool is_given(struct json value)
{
    return is_present(value) && value.text.data[0] != 'n';
}

static inline bool is_object(struct json value)
{
    return is_present(value) && value.text.data[0] == '{';
}

static inline bool is_array(struct json value)
{
    return is_present(value) && value.text.data[0] == '[';
}

static inline bool is_string(struct json value)
{
    return is_present(value) && value.text.data[0] == '"';
}

static inline bool is_number(struct json value)
{
    return is_present(value) && value.text.data[0] >= '-' && value.text.data[0] <= '9';
}

/* The value or key that starts at `at`. */
struct json json_at(const struct document *document, const char *at);

/* An object's member or, with no key, an array's element. */
struct json_entry {
    struct json key;
    struct json value;
};

/* Moves `*entry`, which starts as all zeroes, to the next one. */
bool json_next(struct json container, struct json_entry *entry);

// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is a declarator
#define EACH_MEMBER(member, object) \
    for (struct json_entry member = {0}; is_object(object) && json_next(object, &member);)
#define EACH_ELEMENT(element, array) \
    for (struct json_entry element = {0}; is_array(array) && json_next(array, &element);)
// NOLINTEND(bugprone-macro-parentheses)

struct json json_find(struct json object, struct span key);

static inline struct json json_member(struct json object, const char *key)
{
    return json_find(object, span_of(key));
}

size_t json_count(struct json container);

/* A string's bytes, as unquote gives them, or none. */
struct span json_bytes(struct json string, struct buffer *scratch);
bool json_is(struct json string, const char *text);
/* A copy of a string that is UTF-8 with no NUL, or else NULL. */
const char *json_text(struct json string, struct arena *arena);
/* For any spelling of an integer within 2^53, which is all that JavaScript can tell apart. */
bool json_whole_number(struct json number, int64_t *whole);

/* Appends the members of `object`, each followed by a comma, but for those in `omitted`, which ends
 * with NULL. */
void json_add_members(struct buffer *out, struct json object, const char *const *omitted);
/* Ends an object or array whose every entry was followed by a comma. */
void json_close(struct buffer *out, char bracket);
/* Appends `whole` with `replacement` in the place of `part`. */
void json_add_replacing(struct buffer *out, struct json whole, struct json part,
                        struct span replacement);
