/* One pass over a text, which marks what must change. Nothing is known of what surrounds the text
 * or of the viewer, so each `![` and each `<` is judged as if it were live, in a code fence too. */
#pragma once

#include "mcp-proxy/sanitize/sanitize.h"

enum mark {
    MARK_NONE,
    MARK_URL,   /* where it starts, if it has no plain colon */
    MARK_COLON, /* of a URL's scheme */
    MARK_TAG_END,
    MARK_TAG,
    MARK_IMAGE,
};

struct pass {
    struct span text;
    struct endpoints allowed;
    uint8_t *marks; /* one for each byte, or NULL while there are none */
    bool defanging; /* url_loads marks the URLs that do */
};

void pass_mark(struct pass *pass, const char *at, enum mark mark);

static inline bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool is_alphanumeric(char c)
{
    return is_letter(c) || (c >= '0' && c <= '9');
}

static inline bool is_one_of(char c, const char *set)
{
    while (*set && *set != c)
        set++;
    return *set;
}

static inline char lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

/* In any case. `word` is in lower case. */
static inline bool begins_with(struct span text, const char *word)
{
    for (size_t i = 0; word[i]; i++)
        if (i == text.size || lower_case(text.data[i]) != word[i])
            return false;
    return true;
}

enum url_setting {
    URL_WHOLE,     /* the span ends where the URL does */
    URL_OPEN,      /* it may run on */
    URL_IN_PARENS, /* the same, but `)` ends it */
    URL_IN_CSS,    /* it may run on, and a backslash can stand for anything */
};

/* Whether any reading of its escapes could reach a host that is not allowed. It looks at a bounded
 * number of bytes. */
bool url_loads(struct pass *pass, struct span url, enum url_setting setting);
/* The length of the character reference that starts `text`, or 0. Of a numeric one, only `&#`. */
size_t reference_length(struct span text);

/* Where the last thing that loads is in a style sheet, or NULL. */
const char *css_last_load(struct pass *pass, struct span css);

void mark_images(struct pass *pass);
/* False if the tags overlap so much that it gave up. */
bool mark_tags(struct pass *pass);
