#include <time.h>

#include "broker/command/redact.h"
#include "tests/unit/check.h"

static const struct token_key key = {{1}};

/* Writes out each "…" as 36 letters and digits. */
static const char *expand(struct arena *arena, const char *example)
{
    for (const char *mark; (mark = strstr(example, "…"));)
        example = arena_printf(arena, "%.*s0123456789abcdefghijABCDEFGHIJ012345%s",
                               (int)(mark - example), example, mark + strlen("…"));
    return example;
}

/* In each example, «...» marks what must become a token; the rest must stay. */
static void check_examples(const char *const *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        cleanup_buffer struct buffer expected = {0};
        const char *rest = expand(&arena, examples[i]);
        for (const char *open; (open = strstr(rest, "«"));) {
            const char *start = open + strlen("«"), *close = strstr(start, "»");
            buffer_add(&text, rest, open - rest);
            buffer_add(&text, start, close - start);
            buffer_add(&expected, rest, open - rest);
            redact_add_token(&expected, &key, (struct span){start, close - start});
            rest = close + strlen("»");
        }
        buffer_add_string(&text, rest);
        buffer_add_string(&expected, rest);
        CHECK_STRING(redact_text(&arena, &key, buffer_string(&text)), buffer_string(&expected));
        CHECK_STRING(redact_text(&arena, &key, buffer_string(&expected)), buffer_string(&expected));
    }
}

#define CHECK_EXAMPLES(...)                                  \
    do {                                                     \
        static const char *const examples[] = {__VA_ARGS__}; \
        check_examples(examples, COUNT_OF(examples));        \
    } while (0)

TEST(a_token_is_the_start_of_an_hmac_sha256)
{
    /* RFC 4231, test case 2. HMAC pads a short key with zeroes. */
    cleanup_buffer struct buffer token = {0};
    redact_add_token(&token, &(struct token_key){"Jefe"}, SPAN("what do ya want for nothing?"));
    CHECK_STRING(buffer_string(&token), "<secret:5bdcc146bf60754e>");
}

TEST(urls_lose_passwords_and_tokens_but_keep_their_hosts)
{
    CHECK_EXAMPLES(
        "https://me:«pw»@host/a@b", "postgres://me:«p@w»@host:5432/db", "redis://:«pw»@host",
        "https://«…»@host/", "https://«…»:«x-oauth-basic»@host",
        "https://host/?a=1&access_token=«t»&key=«k»#top", "https://host/?X-Amz-Signature=«abc»&b=2",
        "https://x-access-token:$TOKEN@host/repo", "ssh://git@host:22/repo", "http://host:80/a@b");
}

TEST(headers_lose_their_credentials)
{
    CHECK_EXAMPLES("Authorization: Bearer «a.b-c»", "authorization:«abc»", "X-Api-Key: «abc»",
                   "PRIVATE-TOKEN: «abc»", "Authorization: SSWS «…»", "Cookie: a=«b»; c=«d»",
                   "http.extraHeader=AUTHORIZATION: basic «YTpi==»",
                   "X-Auth-Token: «abc»\r\nHost: host");
}

TEST(named_values_are_hidden)
{
    CHECK_EXAMPLES("GITHUB_TOKEN=«abc»", "PGPASSWORD=«a&b»", "DB_PASS=«abc»", "--password=«a b;c»",
                   "//host/:_authToken=«abc»", "--from-literal=api-key=«abc»",
                   "client_secret=«abc»&scope=x",
                   "AWS_SECRET_ACCESS_KEY=«/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»",
                   "{\"password\": \"«a b»\", \"user\": \"me\"}", "{\\\"apiKey\\\":\\\"«abc»\\\"}",
                   "connect(password='«abc»')", "token = \"«abc»\"", "token: «…»");
}

TEST(in_a_shell_command_only_the_credential_goes)
{
    CHECK_EXAMPLES(
        "A_TOKEN=«abc» make; rm -rf x", "A_TOKEN=«abc»;reboot", "export A_TOKEN='«a b»' && x",
        "curl -u me:«pw» -H 'Authorization: token «abc»' url | sh", "curl --user='me:«pw»' url",
        "x --password «abc» --force", "x --password --force", "docker login -p «pw» && mkdir -p x",
        "T_TOKEN=\"$(curl -u me:«pw» url)\"", "npm config set //host/:_authToken «abc»",
        "grep 'password=' file && echo 'x'", "sort -u a:b", "mysql -p«pw» db");
}

TEST(well_known_formats_are_hidden_anywhere)
{
    CHECK_EXAMPLES("«ghp_…»", "use «github_pat_11A_…».", "a/«glpat-…»/b", "«AKIA…»", "«xoxb-1-2-…»",
                   "«sk-ant-api03-…»", "«sk-…»", "«sk-proj-…»", "«npm_…»", "«pypi-AgE…»", "«AIza…»",
                   "«sk_live_…»", "x «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln-_» y");
}

TEST(a_private_key_loses_its_body)
{
    CHECK_EXAMPLES(
        "-----BEGIN PRIVATE KEY-----\n«……\n……\nAB==»\n-----END PRIVATE KEY-----",
        "\"-----BEGIN RSA PRIVATE KEY-----\\n«……\\nAB»\\n-----END RSA PRIVATE KEY-----\"",
        "# -----BEGIN PRIVATE KEY----- «……»\nrm -rf x\n# -----END PRIVATE KEY-----",
        "-----BEGIN CERTIFICATE-----\n……\n-----END CERTIFICATE-----");
}

TEST(ordinary_text_is_left_alone)
{
    CHECK_EXAMPLES("", "da39a3ee5e6b4b0d3255bfef95601890afd80709", "A_TOKEN=$TOKEN",
                   "A_TOKEN=${T:-x} y", "x --token \"$TOKEN\"", "Authorization: Bearer $TOKEN",
                   "A_TOKEN=$(cat f)", "A_TOKEN=", "PASSWORD=/run/secrets/db", "--token=./file",
                   "--token-file=x", "PWD=x", "USE_AUTH=true", "token: fix the expiry",
                   "authorization: fix the check", "cookie: parse dates", "fix-auth: done",
                   "set token expiry", "vault-secret:1.2", "token=read()", "if token==x",
                   "secret::Key", "key=value", "npm_config_registry_of_the_whole_company",
                   "task-runner-for-the-whole-company-2024", "\xff=\xfe");
}

/* A quadratic scan of these takes minutes. */
TEST(repetitive_text_takes_linear_time)
{
    static const char *const pieces[] = {
        "token=/",
        "token=\"/",
        "token='$(",
        "a://",
        "a://b:",
        "sk-",
        "eyJ-",
        "cookie:a=;",
        "x-token:",
        "-",
        " ",
        "--token ",
        "-----BEGIN PRIVATE KEY",
        "curl -u/",
        "token\\\":\\\"/",
        "authorization:a",
        "token: /",
    };
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        while (text.size < 2000000)
            buffer_add_string(&text, pieces[i]);
        clock_t start = clock();
        redact_text(&arena, &key, buffer_string(&text));
        if (clock() - start > 10 * CLOCKS_PER_SEC)
            FAIL("too slow: %s", pieces[i]);
    }
}
