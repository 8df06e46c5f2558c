/* Replaces credentials with tokens such as <secret:0123456789abcdef>. A token is a keyed hash: one
 * credential gives one token wherever it appears, and can't be guessed from it without the key.
 * Time is linear in the input. A function that finds no credential returns its input. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

struct token_key {
    unsigned char bytes[32];
    struct string_list known; /* credentials that are replaced whatever their form */
};

/* Appends the token for a value that is known to be a credential. */
void redact_add_token(struct buffer *out, const struct token_key *key, struct span secret);
/* Replaces only that value, wherever it occurs. An empty one occurs nowhere. */
const char *redact_value(struct arena *arena, const struct token_key *key, const char *text,
                         struct span value);

/* For any text: a URL, a header line, a shell command, JSON. */
const char *redact_text(struct arena *arena, const struct token_key *key, const char *text);
/* Whether that would replace anything. */
bool holds_credential(const char *text);
/* For a path, a program's name or a ref, in which words such as `token=` or a weak password may
 * well be innocent. It takes only known formats, and known values that are as long. */
const char *redact_name(struct arena *arena, const struct token_key *key, const char *name);

/* For the arguments of a command, in order, since one can mark the next as a credential. */
struct redactor {
    struct arena *arena;
    const struct token_key *key;
    struct word_context {
        const struct secret_option *tool; /* the options of the last tool that was named */
        bool in_openssl;
        bool after_config;
        bool after_set; /* as in `config set NAME VALUE` */
    } context;
    enum secret_kind {
        NOT_SECRET,
        WHOLE_SECRET,
        USER_AND_SECRET, /* user:password */
        COOKIES,         /* a=X; b=Y */
        SECRET_IF_RANDOM,
    } expected;
};

/* What a grammar knows of an argument: is it the value of the option before it? */
enum argument_role {
    ARGUMENT_MAY_BE_VALUE,
    ARGUMENT_IS_VALUE,
    ARGUMENT_IS_NO_VALUE,
};

struct redactor redactor_start(struct arena *arena, const struct token_key *key,
                               const char *program);
const char *redact_argument(struct redactor *redactor, const char *argument,
                            enum argument_role role);
