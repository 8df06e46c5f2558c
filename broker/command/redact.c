/* Finds where credentials lie in text. It goes word by word, and takes no more for a value than a
 * shell would, so that what stands beside a credential stays in sight of the rules. */
#include "broker/command/redact.h"

#include <ctype.h>
#include <mbedtls/md.h>
#include <strings.h>

#include "broker/command/credentials.h"
#include "common/fault.h"
#include "common/path.h"
#include "common/text/digest.h"
#include "common/text/text.h"
#include "common/text/tokens.h"

enum {
    TOKEN_BYTES = 8,
    BOT_TOKEN_BYTES = 35,
};

#define BLANKS " \t"
#define SPACES " \t\r\n"
#define ENDS_SHELL_WORD SPACES ";&|<>()`'\"\\"

struct scan {
    const struct token_key *key;
    const char *text;
    const char *copied; /* `out` stands for the text before this */
    const char *judged; /* a value that starts before this is part of one that was left alone */
    struct buffer out;
    struct word_context context;
    struct span before[2]; /* the last word, and the one before that */
};

void redact_add_token(struct buffer *out, const struct token_key *key, struct span secret)
{
    unsigned char hash[DIGEST_BYTES];
    if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key->bytes, sizeof key->bytes,
                        (const unsigned char *)secret.data, secret.size, hash) != 0)
        exit_out_of_memory();
    buffer_add_string(out, "<secret:");
    text_add_hex(out, hash, TOKEN_BYTES);
    buffer_add_char(out, '>');
}

static struct span up_to(const char *start, const char *stops)
{
    return (struct span){start, strcspn(start, stops)};
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static struct span word_at(const char *start)
{
    struct span word = {start, 0};
    while (is_word_character(start[word.size]))
        word.size++;
    return word;
}

static void hide(struct scan *scan, struct span secret)
{
    if (secret.size == 0 || secret.data < scan->copied)
        return;
    buffer_add(&scan->out, scan->copied, secret.data - scan->copied);
    redact_add_token(&scan->out, scan->key, secret);
    scan->copied = span_end(secret);
}

static void scan_cookies(struct scan *scan, const char *start);

static void hide_value(struct scan *scan, struct span value, enum secret_kind kind)
{
    if (kind == SECRET_IF_RANDOM && !looks_random(value))
        return;
    if (kind == COOKIES) {
        scan->judged = value.data;
        scan_cookies(scan, value.data);
        return;
    }
    if (kind == USER_AND_SECRET) {
        const char *colon = memchr(value.data, ':', value.size);
        struct span user = {value.data, colon ? (size_t)(colon - value.data) : value.size};
        if (looks_random(user))
            hide(scan, user);
        value = colon ? (struct span){colon + 1, value.size - user.size - 1} : SPAN("");
    }
    if (kind != NOT_SECRET && may_be_credential(value))
        hide(scan, value);
}

/* What lies in the quotes that open at `start`, if any do. In `grep 'token=' file`, one closes. */
static struct span quoted_at(const char *start)
{
    bool escaped = *start == '\\';
    char quote = start[escaped];
    if (!is_quote(quote))
        return (struct span){start, 0};
    char closing = escaped ? '\\' : quote;
    struct span value = up_to(start + escaped + 1, (char[]){closing, '\n', '\0'});
    if (*span_end(value) != closing || strchr(SPACES ";&|),", *value.data))
        value.size = 0;
    return value;
}

/* The value that starts at `start`: what is in quotes, or else what precedes any of `stops`. No
 * byte is in two unquoted values, which keeps time linear. */
static struct span take_value(struct scan *scan, const char *start, const char *stops)
{
    if (start < scan->judged)
        return (struct span){start, 0};
    struct span value = up_to(start, stops);
    if (value.size == 0)
        return quoted_at(start);
    scan->judged = span_end(value);
    if (*scan->judged == '(') /* a call, in code */
        value.size = 0;
    return value;
}

static void scan_userinfo(struct scan *scan, const char *start)
{
    struct span authority = up_to(start, SPACES "/?#\\'\"<>");
    const char *at_sign = memrchr(start, '@', authority.size);
    if (!at_sign)
        return;
    hide_value(scan, (struct span){start, at_sign - start}, USER_AND_SECRET);
    if (scan->judged < at_sign)
        scan->judged = at_sign;
}

/* In a URL within a URL, ://user:password@ is all escapes. */
static void scan_escaped_userinfo(struct scan *scan, const char *start)
{
    const char *colon = span_end(word_at(start));
    if (!starts_in_any_case(colon, "%3A"))
        return;
    struct span password = word_at(colon + 3);
    if (starts_with(span_end(password), "%40"))
        hide(scan, password);
}

static void scan_assignment(struct scan *scan, struct span name)
{
    const char *start = span_end(name) + 1;
    bool in_query = name.data > scan->text && (name.data[-1] == '?' || name.data[-1] == '&');
    enum secret_kind kind = *start == '=' ? NOT_SECRET : secret_kind_named(name, in_query);
    if (kind == NOT_SECRET)
        return;
    const char *stops = in_query ? ENDS_SHELL_WORD "#" : ENDS_SHELL_WORD;
    /* Where this is a whole argument and no shell command, punctuation is part of the value. */
    if (name.data == scan->text && !is_quote(*start) &&
        (name.data[0] == '-' || !strpbrk(start, SPACES ";|(")))
        stops = islower((unsigned char)name.data[0]) ? "&" : "";
    hide_value(scan, take_value(scan, start, stops), kind);
}

static void scan_cookies(struct scan *scan, const char *start)
{
    for (;;) {
        const char *equals = span_end(word_at(start));
        if (*equals != '=')
            return;
        struct span value = take_value(scan, equals + 1, SPACES ";'\"\\");
        hide_value(scan, value, WHOLE_SECRET);
        if (*span_end(value) != ';')
            return;
        start = span_end(value) + 1 + strspn(span_end(value) + 1, BLANKS);
    }
}

/* Moves past a word such as "Bearer", if a header's value starts with one. */
static const char *skip_scheme(const char *start)
{
    static const char *const schemes[] = {"bearer", "basic", "token", "apikey", "negotiate", "bot"};
    struct span first = word_at(start);
    const char *second = span_end(first) + strspn(span_end(first), BLANKS);
    bool is_scheme = looks_random(word_at(second)) && !looks_random(first);
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        is_scheme |= span_is_in_any_case(first, schemes[i]);
    return is_scheme && second > span_end(first) ? second : start;
}

/* Prose such as "authorization: fix the check" is told from a header by going on. */
static void scan_header(struct scan *scan, struct span name)
{
    const char *after_colon = span_end(name) + 1;
    const char *start = after_colon + strspn(after_colon, BLANKS);
    if (span_is_in_any_case(name, "cookie") || span_is_in_any_case(name, "set-cookie")) {
        scan_cookies(scan, start);
    } else if (names_credential_header(name)) {
        struct span value = take_value(scan, skip_scheme(start), ENDS_SHELL_WORD);
        if (value.data != start || start == after_colon || *span_end(value) != ' ' ||
            looks_random(value))
            hide_value(scan, value, WHOLE_SECRET);
    } else if (start > after_colon && names_credential(name)) {
        struct span value = take_value(scan, start, ENDS_SHELL_WORD);
        if (value.data != start || looks_random(value) ||
            (*span_end(value) != ' ' && looks_like_password(value)))
            hide_value(scan, value, WHOLE_SECRET);
    } else if (start == after_colon && span_is(name, "pass") && scan->context.in_openssl) {
        hide_value(scan, take_value(scan, start, ENDS_SHELL_WORD), WHOLE_SECRET);
    }
}

static void note_word(struct word_context *context, struct span word)
{
    const struct secret_option *tool = secret_options_of(word);
    context->tool = tool ? tool : context->tool;
    context->in_openssl |= span_is(word, "openssl");
    context->after_set = context->after_config && span_is(word, "set");
    context->after_config = span_is(word, "config") || span_is(word, "configure");
}

static bool announces_token(struct span word)
{
    return span_is_in_any_case(word, "bearer") || span_is(word, "login");
}

/* What the word after `word` is, if `word` has no value attached. */
static enum secret_kind kind_after(const struct word_context *context, struct span word)
{
    bool option = word.data[0] == '-';
    if ((option || context->after_set) && names_credential(word))
        return WHOLE_SECRET;
    for (const struct secret_option *known = option ? context->tool : NULL; known;
         known = secret_option_next(known)) {
        bool ends_cluster = !known->name[2] && word.size <= strlen("-fsSLu") &&
                            word.data[1] != '-' && span_end(word)[-1] == known->name[1];
        if (!known->only_attached && (ends_cluster || span_is(word, known->name)))
            return known->kind;
    }
    return announces_token(word) ? SECRET_IF_RANDOM : NOT_SECRET;
}

/* In {"name": "DB_PASSWORD", "value": "x"}, the word before is the name. */
static struct span name_of_field(const struct scan *scan, struct span word)
{
    bool is_labelled =
        span_is_in_any_case(scan->before[1], "name") || span_is_in_any_case(scan->before[1], "key");
    return is_labelled && span_is_in_any_case(word, "value") ? scan->before[0] : word;
}

/* "name": "value", with its quotes escaped or not; name = "value"; and "--name", "value", as in a
 * list of a command's words. */
static void scan_field(struct scan *scan, struct span name)
{
    const char *at = span_end(name);
    at += *at == '\\';
    at += is_quote(*at);
    at += strspn(at, BLANKS);
    bool is_listed = *at == ',' && name.data[0] == '-';
    if (*at == ',')
        note_word(&scan->context, name);
    if (*at != ':' && *at != '=' && !is_listed)
        return;
    at += 1 + strspn(at + 1, BLANKS "[");
    const char *quote = at + (*at == '\\');
    if (!is_quote(*quote) || (is_listed && quote[1] == '-'))
        return;
    enum secret_kind kind = secret_kind_named(name_of_field(scan, name), false);
    if (is_listed && kind == NOT_SECRET)
        kind = kind_after(&scan->context, name);
    if (kind != NOT_SECRET)
        hide_value(scan, take_value(scan, at, ENDS_SHELL_WORD), kind);
}

/* SQL's PASSWORD 'x' and IDENTIFIED BY 'x', and .netrc's login me password x. */
static void scan_phrase(struct scan *scan, struct span word)
{
    const char *start = span_end(word) + strspn(span_end(word), BLANKS);
    bool is_password = span_is_in_any_case(word, "password");
    bool is_sql =
        span_is(word, "PASSWORD") ||
        (is_password && span_is_in_any_case(scan->before[0], "with")) ||
        (span_is_in_any_case(word, "by") && span_is_in_any_case(scan->before[0], "identified"));
    /* A shell may have had to close its own quotes first. */
    if (is_sql && starts_with(start, "'\"'\"'"))
        hide_value(scan, take_value(scan, start + 5, "'\n"), WHOLE_SECRET);
    else if (is_sql ? *start == '\'' : is_password && span_is(scan->before[1], "login"))
        hide_value(scan, take_value(scan, start, ENDS_SHELL_WORD), WHOLE_SECRET);
    else if (announces_token(word) && looks_random(word_at(start)))
        hide(scan, word_at(start));
}

static void scan_option(struct scan *scan, struct span word)
{
    for (const struct secret_option *known = scan->context.tool; known;
         known = secret_option_next(known)) {
        if (!starts_with(word.data, known->name))
            continue;
        const char *start = word.data + strlen(known->name);
        if (known->name[2] && *start++ != '=')
            continue;
        const char *stops = word.data == scan->text ? "" : ENDS_SHELL_WORD;
        hide_value(scan, take_value(scan, start, stops), known->kind);
    }
    enum secret_kind kind = *span_end(word) == ' ' ? kind_after(&scan->context, word) : NOT_SECRET;
    if (kind != NOT_SECRET) {
        const char *start = span_end(word) + strspn(span_end(word), BLANKS);
        if (*start != '-')
            hide_value(scan, take_value(scan, start, ENDS_SHELL_WORD), kind);
    }
}

/* Telegram's: a bot's number, a colon, and then this. */
static bool is_bot_token(const struct scan *scan, struct span word)
{
    return word.size == BOT_TOKEN_BYTES && starts_with(word.data, "AA") &&
           word.data - scan->text > 1 && word.data[-1] == ':' &&
           isdigit((unsigned char)word.data[-2]);
}

static void scan_known_formats(struct scan *scan, struct span word)
{
    hide(scan, private_key_body(word.data));
    hide(scan, webhook_secret(word.data));
    if (word.size < SHORTEST_KNOWN_TOKEN)
        return;
    if (is_bot_token(scan, word))
        hide(scan, word);
    hide(scan, (struct span){word.data, json_web_token_length(word)});
    for (const char *at = word.data; at < span_end(word); at++)
        if (at >= scan->copied && (at == word.data || !isalnum((unsigned char)at[-1])))
            hide(scan, (struct span){at, known_token_length(at)});
}

static void scan_word(struct scan *scan, struct span word)
{
    const char *end = span_end(word);
    scan_known_formats(scan, word);
    if (word.data[0] == '-' || scan->context.after_set)
        scan_option(scan, word);
    if (starts_with(end, "://"))
        scan_userinfo(scan, end + 3);
    else if (*end == '%' && starts_in_any_case(end, "%3A%2F%2F"))
        scan_escaped_userinfo(scan, end + 9);
    else if (*end == '=')
        scan_assignment(scan, word);
    else if (*end == ':' && end[1] != ':')
        scan_header(scan, word);
    else if (*end == ' ' || *end == '\\' || is_quote(*end))
        scan_field(scan, word);
    if (*end == ' ') {
        scan_phrase(scan, word);
        note_word(&scan->context, word);
    }
    scan->before[1] = scan->before[0];
    scan->before[0] = word;
}

/* An escape ends in a letter or digit, which is no part of the next word. */
static size_t separator_length(const char *at)
{
    if (*at == '%' && at[1] >= '2' && at[1] <= '3' && isxdigit((unsigned char)at[2]))
        return 3;
    return starts_with(at, "\\n") ? 2 : 1;
}

static void scan_text(struct scan *scan)
{
    for (const char *at = scan->copied; *at;) {
        struct span word = word_at(at);
        if (word.size == 0) {
            if (strchr(";|\n", *at) || starts_with(at, "&&"))
                scan->context = (struct word_context){0};
            at += separator_length(at);
            continue;
        }
        scan_word(scan, word);
        at = scan->copied > span_end(word) ? scan->copied : span_end(word);
    }
}

const char *redact_value(struct arena *arena, const struct token_key *key, const char *text,
                         struct span value)
{
    cleanup_buffer struct buffer out = {0};
    struct span rest = span_of(text);
    for (const char *at; value.size && (at = memmem(rest.data, rest.size, value.data, value.size));
         rest = span_after(rest, at - rest.data + value.size)) {
        buffer_add(&out, rest.data, at - rest.data);
        redact_add_token(&out, key, value);
    }
    return out.size ? arena_printf(arena, "%s%s", out.data, rest.data) : text;
}

/* The text with what has been hidden. */
static const char *scan_finish(struct scan *scan, struct arena *arena)
{
    if (scan->copied == scan->text)
        return scan->text;
    buffer_add_string(&scan->out, scan->copied);
    const char *redacted = arena_span(arena, buffer_span(&scan->out));
    buffer_free(&scan->out);
    return redacted;
}

bool holds_credential(const char *text)
{
    cleanup_arena struct arena arena = {0};
    return !string_equal(redact_text(&arena, &(struct token_key){{0}}, text), text);
}

const char *redact_name(struct arena *arena, const struct token_key *key, const char *name)
{
    if (strlen(name) < SHORTEST_KNOWN_TOKEN)
        return name;
    VEC_EACH (value, &key->known) {
        if (strlen(*value) >= SHORTEST_KNOWN_TOKEN)
            name = redact_value(arena, key, name, span_of(*value));
    }
    struct scan scan = {key, name, name, name};
    for (const char *at = name; *at;) {
        struct span word = word_at(at);
        scan_known_formats(&scan, word);
        at += word.size ?: 1;
    }
    return scan_finish(&scan, arena);
}

/* `kind` says what the text as a whole is expected to be. */
static const char *redact(const struct redactor *redactor, const char *text, enum secret_kind kind)
{
    VEC_EACH (value, &redactor->key->known)
        text = redact_value(redactor->arena, redactor->key, text, span_of(*value));
    struct scan scan = {redactor->key, text, text, text, .context = redactor->context};
    hide_value(&scan, span_of(text), kind);
    scan_text(&scan);
    return scan_finish(&scan, redactor->arena);
}

const char *redact_text(struct arena *arena, const struct token_key *key, const char *text)
{
    return redact(&(struct redactor){arena, key}, text, NOT_SECRET);
}

struct redactor redactor_start(struct arena *arena, const struct token_key *key,
                               const char *program)
{
    struct redactor redactor = {arena, key};
    note_word(&redactor.context, span_of(program));
    return redactor;
}

static bool is_bare_option(const char *argument)
{
    while (*argument == '-' || isalpha((unsigned char)*argument))
        argument++;
    return !*argument;
}

const char *redact_argument(struct redactor *redactor, const char *argument,
                            enum argument_role role)
{
    /* Tools disagree on whether `--password --force` has a value, so --force always stays visible.
     */
    bool is_value = argument[0] == '-' ? role == ARGUMENT_IS_VALUE && !is_bare_option(argument)
                                       : role != ARGUMENT_IS_NO_VALUE;
    const char *shown = redact(redactor, argument, is_value ? redactor->expected : NOT_SECRET);

    bool may_announce = role != ARGUMENT_IS_VALUE && shown == argument && *argument &&
                        !strpbrk(argument, SPACES "=");
    redactor->expected =
        may_announce ? kind_after(&redactor->context, span_of(argument)) : NOT_SECRET;
    if (role != ARGUMENT_IS_VALUE)
        note_word(&redactor->context, span_of(path_name(argument)));
    return shown;
}
