#include "common/tokens.h"

#include <ctype.h>

#include "common/memory.h"

enum {
    LONGEST_KEY_LABEL = 48,
    LONGEST_KEY_HEADERS = 256,
};

static const struct token_format {
    const char *prefix;
    size_t shortest_body;
    const char *punctuation;
} token_formats[] = {
    {"ghp_", 20, ""},        {"gho_", 20, ""},          {"ghu_", 20, ""},
    {"ghs_", 20, "_"},       {"ghr_", 20, ""},          {"github_pat_", 22, "_"},
    {"glpat-", 20, "_-."},   {"gldt-", 20, "_-"},       {"glrt-", 20, "_-."},
    {"glptt-", 20, "_-"},    {"AKIA", 16, ""},          {"ASIA", 16, ""},
    {"xoxb-", 20, "-"},      {"xoxp-", 20, "-"},        {"xoxa-", 20, "-"},
    {"xoxs-", 20, "-"},      {"xapp-", 20, "-"},        {"sk-ant-", 20, "_-"},
    {"sk-proj-", 20, "_-"},  {"sk-svcacct-", 20, "_-"}, {"sk-admin-", 20, "_-"},
    {"sk-", 32, ""},         {"npm_", 30, ""},          {"pypi-AgE", 20, "_-"},
    {"AIza", 30, "_-"},      {"ya29.", 20, "_-."},      {"GOCSPX-", 20, "_-"},
    {"sk_live_", 16, ""},    {"sk_test_", 16, ""},      {"rk_live_", 16, ""},
    {"rk_test_", 16, ""},    {"whsec_", 20, ""},        {"hf_", 30, ""},
    {"dckr_pat_", 20, "_-"},
};

size_t known_token_length(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(token_formats); i++) {
        const struct token_format *format = &token_formats[i];
        if (text[0] != format->prefix[0] || text[1] != format->prefix[1] ||
            !starts_with(text, format->prefix))
            continue;
        const char *body = text + strlen(format->prefix), *end = body;
        while (isalnum((unsigned char)*end) || (*end && strchr(format->punctuation, *end)))
            end++;
        if ((size_t)(end - body) >= format->shortest_body)
            return end - text - (end[-1] == '.');
    }
    return 0;
}

size_t json_web_token_length(struct span word)
{
    if (word.size < 3 || !starts_with(word.data, "eyJ") || !memmem(word.data, word.size, ".eyJ", 4))
        return 0;
    return word.size - (word.data[word.size - 1] == '.');
}

size_t base64_length(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '+' || *end == '/' || *end == '=')
        end++;
    return end - text;
}

/* In JSON and in variables, a key's lines are often joined by escapes or by spaces. */
static const char *skip_line_break(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\r\n");
        if (!starts_with(at, "\\n") && !starts_with(at, "\\r"))
            return at;
        at += 2;
    }
}

/* Only the last line can be short, so a key without a footer can't swallow the text after it. */
static const char *end_of_encoded_lines(const char *line)
{
    for (const char *end = line;;) {
        size_t length = base64_length(line);
        if (length < SHORTEST_KEY_LINE) {
            const char *next = skip_line_break(line + length);
            return length && (starts_with(next, PEM_END) || *next == '=') ? line + length : end;
        }
        end = line + length;
        line = skip_line_break(end);
    }
}

struct span private_key_body(const char *text)
{
    if (!starts_with(text, PEM_BEGIN))
        return SPAN("");
    const char *label = memmem(text, strnlen(text, LONGEST_KEY_LABEL), "PRIVATE KEY", 11);
    for (const char *at = label; at && *at && at - label < LONGEST_KEY_HEADERS;) {
        if (*at == '-' && starts_with(at, PEM_BEGIN))
            break;
        size_t length = base64_length(at);
        if (length >= SHORTEST_KEY_LINE)
            return (struct span){at, end_of_encoded_lines(at) - at};
        at += length ? length : starts_with(at, "\\n") ? 2 : 1;
    }
    return SPAN("");
}
