#include "common/text/tokens.h"

#include <ctype.h>
#include <stdio.h>

#include "common/memory.h"

enum {
    LONGEST_KEY_LABEL = 48,
    LONGEST_KEY_HEADERS = 256,
    LONGEST_WEBHOOK = 160,
    SLACK_WEBHOOK_SECRET = 23,
    DISCORD_WEBHOOK_SECRET = 60,
};

static const struct token_format {
    const char *prefix;
    size_t shortest_body;
    const char *punctuation;
    bool is_hex; /* where the prefix alone could come up in base64 */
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
    {"dckr_pat_", 20, "_-"}, {"sk-or-v1-", 40, ""},     {"xai-", 60, ""},
    {"gsk_", 40, ""},        {"pplx-", 40, ""},         {"r8_", 36, ""},
    {"nvapi-", 60, "_-"},    {"tvly-", 32, ""},         {"tvly-dev-", 32, ""},
    {"lsv2_pt_", 32, "_"},   {"lsv2_sk_", 32, "_"},     {"rubygems_", 48, ""},
    {"dop_v1_", 40, ""},     {"doo_v1_", 40, ""},       {"SG.", 66, "_-."},
    {"hvs.", 24, "_-"},      {"hvb.", 90, "_-"},        {"tskey-auth-", 30, "-"},
    {"tskey-api-", 30, "-"}, {"shpat_", 32, ""},        {"lin_api_", 40, ""},
    {"ntn_", 40, ""},        {"sbp_", 40, ""},          {"sb_secret_", 30, "_-"},
    {"sntrys_", 40, "_"},    {"sntryu_", 40, ""},       {"ATATT3", 80, "_-="},
    {"dapi", 32, "", true},  {"glsa_", 40, "_"},        {"pul-", 40, ""},
    {"dp.pt.", 40, ""},      {"figd_", 40, "_-"},       {"AGE-SECRET-KEY-1", 58, ""},
};

size_t known_token_length(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(token_formats); i++) {
        const struct token_format *format = &token_formats[i];
        if (text[0] != format->prefix[0] || text[1] != format->prefix[1] ||
            !starts_with(text, format->prefix))
            continue;
        const char *body = text + strlen(format->prefix), *end = body;
        while ((format->is_hex ? isxdigit : isalnum)((unsigned char)*end) ||
               (*end && strchr(format->punctuation, *end)))
            end++;
        if ((size_t)(end - body) >= format->shortest_body)
            return end - text - (end[-1] == '.');
    }
    return 0;
}

size_t json_web_token_length(struct span word)
{
    if (word.size < 3 || !starts_with(word.data, "eyJ") || !span_has(word, ".eyJ"))
        return 0;
    return word.size - (word.data[word.size - 1] == '.');
}

struct span webhook_secret(const char *text)
{
    int start = 0, end = 0;
    if (starts_with(text, "services/T") || starts_with(text, "webhooks/")) {
        /* sscanf would measure all that follows, each time. */
        char path[LONGEST_WEBHOOK + 1] = "";
        memcpy(path, text, strnlen(text, LONGEST_WEBHOOK));
        (void)sscanf(path,
                     *text == 's' ? "services/T%*[A-Z0-9]/B%*[A-Z0-9]/%n%*[A-Za-z0-9]%n"
                                  : "webhooks/%*[0-9]/%n%*[A-Za-z0-9_-]%n",
                     &start, &end);
    }
    int shortest = *text == 's' ? SLACK_WEBHOOK_SECRET : DISCORD_WEBHOOK_SECRET;
    return (struct span){text + start, end - start >= shortest ? end - start : 0};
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
