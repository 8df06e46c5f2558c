/* Turning arbitrary bytes into text that is safe where it is going. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

/* Returns the length of the well-formed UTF-8 character that starts `bytes`, or 0. */
size_t utf8_decode(struct span bytes, uint32_t *code_point);
void utf8_add(struct buffer *out, uint32_t code_point);
size_t utf8_count(struct span utf8); /* of its characters */
/* At most its first `most` bytes, and fewer if that would cut a character in two. */
struct span utf8_prefix(struct span text, size_t most);
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
/* Unicode's White_Space. */
bool is_white_space(uint32_t c);
/* RFC 9110's token, as of a method or a header's name. */
bool is_http_token(struct span text);
/* `convert` is tolower or toupper. */
char *text_recased(struct arena *arena, const char *text, int (*convert)(int));

/* Returns valid UTF-8 from which `bytes` can be recovered: each stray byte B becomes U+EF00 + B, as
 * does each byte of a character that was already in that range. Other text is returned as it is. */
const char *text_from_bytes(struct arena *arena, const char *bytes);
/* Whether it is such a character. Its lowest 8 bits are then the byte. */
bool stands_for_stray_byte(uint32_t code_point);

/* Recovers them. */
void text_add_as_bytes(struct buffer *out, struct span text);

bool text_is_ascii(const char *text);

/* False for what text_add_printable escapes. */
bool is_printable(uint32_t c);

enum newlines {
    ESCAPE_NEWLINES,
    KEEP_NEWLINES
};

/* For a terminal: control characters, direction overrides and stray bytes become \xNN. */
void text_add_printable(struct buffer *out, struct span bytes, enum newlines newlines);

/* As a shell word, in printable UTF-8: bare, in '...', or in $'...' where it needs escapes. */
void text_add_shell_word(struct buffer *out, const char *word);

/* As "1h 0m 5s". */
void text_add_duration(struct buffer *out, int64_t seconds);

void text_add_hex(struct buffer *out, const void *bytes, size_t size);

/* Finds the likeliest correction of a misspelt word. Set `word`, offer each candidate, and read
 * `best`, which stays empty if none is near. */
struct suggestion {
    struct span word;
    struct span best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, struct span candidate);
