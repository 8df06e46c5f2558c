/* Rules about the network either match what is recorded or fail to load. */
#include "broker/config/spelling/spelling.h"
#include "tests/unit/check.h"

static struct arena arena;

static struct policy *load(const char *condition, struct error *err)
{
    const char *text = arena_printf(
        &arena, "permit (principal, action == Action::\"http:request\", resource) when { %s };",
        condition);
    struct grammars *grammars = grammars_new();
    struct literal_check check = spelling_check(grammars);
    struct policy *policy =
        policy_load(&(struct policy_source){"policy.dw", span_of(text)}, 1, &check, err);
    grammars_free(grammars);
    return policy;
}

static void check_holds(const char *condition, const char *field, const char *recorded)
{
    struct error err;
    struct policy *policy = load(condition, &err);
    CHECK_OK(policy, err);
    struct monitor *monitor = monitor_new(policy);
    struct field input = {span_of(field), value_string(span_of(recorded))};
    struct policy_event request = {.position = 1,
                                   .action = "http:request",
                                   .agent = "",
                                   .session = "",
                                   .input = value_record(&input, 1)};
    if (!monitor_decide(monitor, &request, &arena).allow)
        FAIL("%s does not hold for %s", condition, recorded);
    monitor_free(monitor);
    policy_free(policy);
}

#define CHECK_HOLDS(field, test, recorded) \
    check_holds("context.input." field " " test, field, recorded)

static void check_advice(const char *test, const char *advice)
{
    struct error err;
    if (load(arena_printf(&arena, "context.input.%s", test), &err))
        FAIL("loaded: %s", test);
    CHECK_CONTAINS(err.message, advice);
}

TEST(another_spelling_of_the_same_thing_matches)
{
    CHECK_HOLDS("host", "== \"GitHub.com.\"", "github.com");
    CHECK_HOLDS("host", "== \"[2001:DB8:0::1]\"", "2001:db8::1");
    CHECK_HOLDS("host", "like \"*.Example.COM.\"", "a.example.com");
    CHECK_HOLDS("host", "like \"2001:DB8:*\"", "2001:db8::1");
    CHECK_HOLDS("host", "like \"api.*\"", "api.test");
    CHECK_HOLDS("method", "== \"post\"", "POST");
    CHECK_HOLDS("method", "== \"tools/call\"", "tools/call");
    CHECK_HOLDS("method", "== \"sampling/createmessage\"", "sampling/createMessage");
    CHECK_HOLDS("method", "== \"acme/search\"", "acme/search");
    CHECK_HOLDS("method", "like \"tools/*\"", "tools/call");
    CHECK_HOLDS("caller", "== \"mcp:Python3.12\"", "mcp:Python3.12");
    CHECK_HOLDS("scheme", "== \"HTTPS\"", "https");
    CHECK_HOLDS("path", "== \"/@scope%2fpkg//a%20b\"", "/@scope/pkg/a b");
    CHECK_HOLDS("path", "== \"/100%25/%2A%3F\"", "/100%/*?");
    CHECK_HOLDS("path", "like \"/projects/a%2Fb/*/x%20y\"", "/projects/a/b/1/x y");
    CHECK_HOLDS("path", "like \"*/.*\"", "/a/.env");
    CHECK_HOLDS("refs", "like \"*/main\"", "refs/heads/main");
    check_holds("temporal { Action::\"http:request\"::request{ input.host: like \"*.A.test\" } }",
                "host", "b.a.test");
}

TEST(what_can_never_match_gets_advice)
{
    check_advice("host == \"https://a.test\"", "no scheme, path or range");
    check_advice("host like \"https://*.a.test\"", "never matches `host`");
    check_advice("host == \"a.test:443\"", "context.input.port");
    check_advice("host like \"*.a.test:443\"", "context.input.port");
    check_advice("host == \"*.a.test\"", "only `like`");
    check_advice("host == \".a.test\"", "like \"*.example.com\"");
    check_advice("host like \"*.b\u00fccher.test\"", "punycode");
    check_advice("method == \"tool/call\"", "did you mean \"tools/call\"?");
    check_advice("method == \"tools/list\"", "rules never see it");
    check_advice("scheme == \"wss\"", "for WebSockets too");
    check_advice("scheme like \"https://*\"", "the schemes are");
    check_advice("detected.contains(\"tokens\")", "did you mean \"token\"?");
    check_advice("detected.containsAny([\"card\", \"password\"])", "private_key, token, email");
    check_advice("refs.contains(\"main\")", "\"refs/heads/main\"");
    check_advice("refs like \"release/*\"", "\"refs/heads/main\"");
    check_advice("refs.contains(\"refs/tags/*\")", "only `like`");
    check_advice("path == \"api/v1\"", "starts with /");
    check_advice("path like \"https://a.test/*\"", "starts with /");
    check_advice("path like \"/search?q=*\"", "test `query`");
    check_advice("path == \"/api/*\"", "only `like`");
    check_advice("path == \"/a/..\"", "resolved");
}
