#include "broker/history/encoding.h"
#include "broker/network/describe.h"
#include "broker/network/permits.h"
#include "tests/unit/check.h"

static struct net_request request_for(const char *method, const char *scheme, const char *host,
                                      int port)
{
    return (struct net_request){.fault = "",
                                .to = {host, port},
                                .scheme = scheme,
                                .method = method,
                                .path = "/",
                                .query = "",
                                .effect = "",
                                .read_only = string_equal(method, "GET")};
}

static struct action described(struct net_request request)
{
    static struct decider decider = {.facts.id = "session"};
    struct action action = {0};
    describe_request(&action, &request, &(struct lineages){&decider, "tree"});
    return action;
}

static bool allows(const char *rule, struct net_request request)
{
    struct error err;
    struct policy *policy =
        policy_load(&(struct policy_source){"pasted", span_of(rule)}, 1, NULL, &err);
    CHECK_OK(policy, err);
    struct monitor *monitor = monitor_new(policy);
    struct action action = described(request);
    struct policy_event event = {1, .action = action.name, "agent", "session", action.input};
    bool allowed = monitor_decide(monitor, &event, &action.arena).allow;
    arena_free(&action.arena);
    monitor_free(monitor);
    policy_free(policy);
    return allowed;
}

static bool suggestion_allows(struct net_request refused, struct net_request request)
{
    CLEANUP(permits_free) struct permits permits = {0};
    return allows(permits_suggest(&permits, &refused, &permits.arena), request);
}

TEST(a_suggested_permit_allows_its_request_and_little_else)
{
    const struct net_request requests[] = {
        request_for("GET", "https", "a.test", 443),
        request_for("PUT", "https", "b.test", 8443),
        request_for("GET", "http", "c.test", 80),
        request_for("", "", "a.test", 443),
        request_for("POST", "http", "2001:db8::1", 443),
        request_for("", "", "a.test", 80),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        for (size_t j = 0; j < COUNT_OF(requests); j++)
            CHECK_INT(suggestion_allows(requests[i], requests[j]), i == j);
    }
    CHECK(!suggestion_allows(requests[0], request_for("POST", "https", "a.test", 443)));
    CHECK(!suggestion_allows(requests[0], request_for("GET", "http", "a.test", 80)));
    CHECK(!suggestion_allows(requests[1], request_for("PUT", "https", "b.test", 443)));
}

TEST(a_suggested_permit_covers_the_clients_next_step)
{
    struct net_request discovery = request_for("GET", "https", "a.test", 443);
    discovery.query = "service=git-upload-pack";
    CHECK(suggestion_allows(discovery, request_for("POST", "https", "a.test", 443)));
    CHECK(suggestion_allows(request_for("GET", "http", "a.test", 80),
                            request_for("GET", "https", "a.test", 443)));
}

TEST(the_operator_gets_one_permit_for_each_of_ten_destinations)
{
    CLEANUP(permits_free) struct permits permits = {0};
    struct net_request request;
    for (int i = 0; i < 24; i++) {
        request = request_for(i == 1 ? "POST" : "GET", "https", "a.test", 1000 + i / 2);
        permits_suggest(&permits, &request, &permits.arena);
    }
    cleanup_buffer struct buffer text = {0};
    struct policy_source source = {"policy.dw"};
    permits_describe(&permits, &(struct config){.policy_sources = &source}, &text);
    CHECK_CONTAINS(text.data, "https://a.test:1009 and more");
    CHECK_CONTAINS(text.data, "add to policy.dw:\n");
    const char *rules = strstr(text.data, "permit (");
    CHECK(allows(rules, request_for("POST", "https", "a.test", 1000)));
    CHECK(!allows(rules, request_for("POST", "https", "a.test", 1001)));
    CHECK(allows(rules, request_for("GET", "https", "a.test", 1009)));
    CHECK(!allows(rules, request_for("GET", "https", "a.test", 1010)));
}

#define TOKEN "ghp_0123456789abcdefghijklmnopqrstuvwxyz"

/* In `expected`, # stands for any token. */
static void expect_shown(const char *field, const char *text, const char *expected)
{
    struct net_request request = request_for("GET", "https", "a.test", 443);
    request.path = request.query = text;
    struct action action = described(request);
    cleanup_buffer struct buffer shown = {0};
    for (const char *at = string_field(action.input, field, &action.arena); *at; at++) {
        bool is_token = starts_with(at, "<secret:");
        buffer_add_char(&shown, is_token ? '#' : *at);
        at += is_token ? strcspn(at, ">") : 0;
    }
    CHECK_STRING(buffer_string(&shown), expected);
    arena_free(&action.arena);
}

TEST(credentials_in_a_url_are_redacted_and_hide_nothing_else)
{
    expect_shown("path", "/a/" TOKEN "/b", "/a/#/b");
    expect_shown("path", "/a;token=hush/admin", "/a;token=#/admin");
    expect_shown("path", "/@scope/pkg/\xFF", "/@scope/pkg/\xEE\xBF\xBF");
    expect_shown("query", "key=hush&a=1&&sig=/hush/hush&X-Amz-Signature=0a",
                 "key=#&a=1&&sig=#&X-Amz-Signature=#");
    expect_shown("query", "auth%5Ftoken=hush&q=Bearer%20" TOKEN, "auth%5Ftoken=#&q=Bearer%20#");
    expect_shown("query", "next=https%3A%2F%2Fa.test%2F%3Ftoken%3Dhush&b",
                 "next=https:%2F%2Fa.test%2F%3Ftoken%3D#&b");
    expect_shown("query", "q=a+b," TOKEN "%00c%26%25%00" TOKEN "%00", "q=a+b,#%00c%26%25%00#%00");
    expect_shown("query", TOKEN "=" TOKEN, "#=#");
    expect_shown("query", TOKEN "=1&" TOKEN, "#=1&#");
    expect_shown("query", "auth=true&key=&q=a%20b", "auth=true&key=&q=a%20b");
}

TEST(what_is_unknown_is_absent)
{
    struct net_request request = request_for("POST", "https", "a.test", 443);
    request.body_bytes = UNKNOWN_LENGTH;
    request.refs_unknown = true;
    request.effect = "git:push";
    request.detected = DETECTED_CARD | DETECTED_UNSCANNED;
    struct action action = described(request);
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, action.input);
    CHECK_STRING(json.data,
                 "{\"ancestor_effects\":[],\"ancestors\":[],\"caller\":\"\",\"detected\":[\"card\","
                 "\"unscanned\"],\"effect\":\"git:push\",\"host\":\"a.test\",\"method\":\"POST\","
                 "\"operation\":\"session-1\",\"path\":\"/\",\"port\":443,\"query\":\"\","
                 "\"scheme\":\"https\",\"self_reported\":false,\"tree\":\"tree\"}");
    arena_free(&action.arena);
}

static bool is_sane(struct net_request request)
{
    return request_is_sane(&request);
}

TEST(the_gateway_cannot_misspell_a_host_or_pass_a_write_off_as_a_read)
{
    struct net_request request = request_for("GET", "https", "a.test", 443);
    CHECK(is_sane(request));
    request.method = "POST";
    CHECK(!is_sane(request));
    CHECK(!is_sane(request_for("GET", "", "a.test", 22)));
    CHECK(!is_sane(request_for("GET", "ftp", "a.test", 21)));
    CHECK(!is_sane(request_for("GET", "https", "A.test", 443)));
    request = request_for("GET", "https", "a\" || true", 443);
    CHECK(!is_sane(request));
    request.fault = "it is no host";
    CHECK(is_sane(request));
}
