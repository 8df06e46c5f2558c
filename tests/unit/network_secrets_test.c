#include "broker/network/secrets/secret_sources.h"
#include "broker/network/secrets/secret_text.h"
#include "common/file.h"
#include "tests/unit/check.h"

enum {
    NOW = 1800000000 /* 2027-01-15T08:00:00Z */
};

#define cleanup_credential CLEANUP(credential_free)

static struct credential parsed(const char *text, const struct aws_defaults *aws)
{
    struct credential credential;
    struct error err;
    CHECK_OK(credential_parse(&credential, span_of(text), aws, NOW, &err), err);
    return credential;
}

static void expect(const char *text, const char *value, int64_t expires)
{
    cleanup_credential struct credential credential = parsed(text, NULL);
    CHECK_STRING(credential.value, value);
    CHECK_INT(credential.expires, expires);
}

static void expect_failure(struct span text, const struct aws_defaults *aws, const char *why)
{
    struct credential credential;
    struct error err;
    CHECK(!credential_parse(&credential, text, aws, NOW, &err) && !credential.value);
    CHECK_CONTAINS(err.message, why);
    CHECK(!strstr(err.message, "hush"));
}

TEST(a_bare_value_is_trimmed)
{
    expect("hush", "hush", 0);
    expect("\xEF\xBB\xBF \thush now\r\n\n", "hush now", 0);
    expect("{hush}", "{hush}", 0);
}

TEST(a_value_must_be_one_printable_line)
{
    expect_failure(SPAN(" \r\n"), NULL, "empty");
    expect_failure(SPAN("hush\r\nX-Added: 1"), NULL, "more than one line");
    expect_failure(SPAN("{\"token\": \"hush\\nX-Added: 1\"}"), NULL, "more than one line");
    expect_failure(SPAN("hush\0hush"), NULL, "printable");
    expect_failure(SPAN("hush\xC3\xA9"), NULL, "printable");
    expect_failure(SPAN("{\"error\": \"hush\"}"), NULL, "no \"token\"");
    expect_failure(SPAN("{\"token\": 5}"), NULL, "no \"token\"");
    static char large[MAX_VALUE_BYTES + 1];
    expect_failure((struct span){memset(large, 'x', sizeof large), sizeof large}, NULL, "limit");
}

TEST(the_earliest_stated_expiry_counts)
{
    expect("{\n\"access_token\": \"a\",\n\"expires_in\": 3600}", "a", NOW + 3600);
    expect("{\"token\": \"a\", \"expires_in\": \"0\"}", "a", NOW);
    expect("{\"token\": \"a\", \"expires_at\": \"2027-01-15T09:00:00Z\"}", "a", NOW + 3600);
    expect("{\"token\": \"a\", \"expiry\": \"2027-01-15T09:00:01.75-01:30\"}", "a", NOW + 9001);
    expect("{\"token\": \"a\", \"expires_at\": 1800000005000}", "a", NOW + 5);
    expect("{\"token\": \"a\", \"expires_at\": 1800000005, \"expires_in\": 9}", "a", NOW + 5);
    expect("{\"token\": \"a\", \"expiry\": \"0001-01-01T00:00:00Z\"}", "a", 0);
    expect("{\"token\": \"a\", \"expiry\": \"soon\", \"expires_in\": null}", "a", 0);
}

TEST(a_web_token_states_its_own_expiry)
{
#define WEB_TOKEN "eyJhbGciOiJub25lIn0.eyJleHAiOjE4MDAwMDAwNjB9.x" /* {"exp":1800000060} */
    expect(WEB_TOKEN, WEB_TOKEN, NOW + 60);
    expect("{\"token\": \"" WEB_TOKEN "\", \"expires_in\": 3600}", WEB_TOKEN, NOW + 60);
    expect("eyJ.!.x", "eyJ.!.x", 0);
}

TEST(aws_keys_come_whole_from_json_or_else_partly_from_the_environment)
{
    const struct aws_defaults environment = {"ENVID", "env-session"};
    cleanup_credential struct credential bare = parsed("hush\n", &environment);
    CHECK_STRING(bare.key_id, "ENVID");
    CHECK_STRING(bare.session, "env-session");

    cleanup_credential struct credential whole =
        parsed("{\"Version\": 1, \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"hush\","
               " \"Expiration\": \"2027-01-15T08:15:00+00:00\"}",
               &environment);
    CHECK_STRING(whole.value, "hush");
    CHECK_STRING(whole.key_id, "ID");
    CHECK_STRING(whole.session, "");
    CHECK_INT(whole.expires, NOW + 900);

    expect_failure(SPAN("hush"), &(struct aws_defaults){0}, "AWS_ACCESS_KEY_ID");
    expect_failure(SPAN("{\"SecretAccessKey\": \"hush\"}"), &environment, "AccessKeyId");
    expect_failure(SPAN("{\"token\": \"hush\"}"), &environment, "SecretAccessKey");
}

TEST(a_file_is_never_read_through_a_link_that_the_sandbox_could_have_made)
{
    cleanup_arena struct arena arena = {0};
    char name[] = "/tmp/weir-test-XXXXXX";
    cleanup_free char *base = realpath(mkdtemp(name), NULL);
    struct error err;
    CHECK(base && chdir(base) == 0 && mkdir("work", 0700) == 0);
    CHECK_OK(file_write(AT_FDCWD, "token", O_CREAT, 0600, SPAN("hush"), &err), err);
    CHECK(symlink("token", "users") == 0 && symlink("..", "work/agents") == 0 &&
          symlink("work/agents/token", "chained") == 0);
    CLEANUP(view_free) struct view view = {.arena = &arena};
    const char *work = arena_printf(&arena, "%s/work", base);
    view_add(&view, MOUNT_WRITE, work, work);

    static const char *const paths[] = {"token", "users", "work/agents/token", "chained"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        cleanup_secret struct buffer text = {0};
        const char *path = arena_printf(&arena, "%s/%s", base, paths[i]);
        CHECK_INT(source_read_file(&view, path, &text, &err), i < 2);
        CHECK_STRING(buffer_string(&text), i < 2 ? "hush" : "");
    }
    remove_tree(base);
}
