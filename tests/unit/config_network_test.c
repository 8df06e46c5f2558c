/* The keys "network" and "secrets", and the proxies of the environment. No socket is opened. */
#include "broker/config/proxy.h"
#include "broker/config/settings.h"
#include "tests/unit/check.h"

#define NETWORK(members) "{'network': {" members "}}"
#define SECRETS(members) "{'secrets': {" members "}}"
#define USUAL "'from': 'env:A', 'hosts': ['a.test']"
#define SECRET(members) SECRETS("'S': {" USUAL ", " members "}")

static struct arena arena;

/* `text` has ' for ". */
static bool try_parse(const char *text, struct settings *settings, struct error *err)
{
    char *json = arena_string(&arena, text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return settings_parse(settings, &(struct json_file){"weir.json", span_of(json)},
                          (struct path_bases){"/work", "/home"}, &arena, err);
}

static struct settings parse(const char *text)
{
    struct settings settings;
    struct error err;
    CHECK_OK(try_parse(text, &settings, &err), err);
    return settings;
}

static void check_rejected(const char *text, const char *advice)
{
    struct settings settings;
    struct error err;
    if (try_parse(text, &settings, &err))
        FAIL("accepted: %s", text);
    CHECK_CONTAINS(err.message, "weir.json:1:");
    CHECK_CONTAINS(err.message, advice);
    CHECK(!strstr(err.message, "hunter2"));
    CHECK(settings.unquotable || !strstr(text, "hunter2"));
}

static const char *spelt(struct endpoint endpoint)
{
    return endpoint_text(endpoint, 0, &arena);
}

static void check_list(struct string_list list, const char *expected)
{
    cleanup_buffer struct buffer joined = {0};
    VEC_EACH (item, &list)
        buffer_printf(&joined, "%s%s", joined.size ? " " : "", *item);
    CHECK_STRING(buffer_string(&joined), expected);
}

TEST(routes_are_normalised_and_the_most_specific_comes_first)
{
    struct settings s = parse(
        NETWORK("'routes': {'*.test': '10.0.0.1', '*.svc.test': '[::1]:1', 'A.test.': 'LocalHost',"
                " '*.svc.test:80': '127.1:2', 'a.test:443': 'localhost:8443'}"));
    cleanup_buffer struct buffer all = {0};
    VEC_EACH (route, &s.network.routes)
        buffer_printf(&all, "%s>%s ", spelt(route->from), spelt(route->to));
    CHECK_STRING(all.data, "a.test:443>127.0.0.1:8443 a.test>127.0.0.1 *.svc.test:80>127.0.0.1:2 "
                           "*.svc.test>[::1]:1 *.test>10.0.0.1 ");
}

TEST(every_network_key_reaches_its_setting)
{
    struct settings s = parse(NETWORK(
        "'tunnels': ['GitHub.com:22'], 'publish': [3000, '8080:3000', '9'], 'ca': ['ca.pem'],"
        " 'private': ['*.corp.example', '10.0.0.0/8', '127.0.0.1'], 'proxy': 'Proxy.test:3128/',"
        " 'no_proxy': ['.Corp.example', '*.b.test', '::1', '*'],"
        " 'mask': {'none.test': [], 'a.test': ['email', 'card']}"));
    CHECK_STRING(spelt(s.network.tunnels.items[0]), "github.com:22");
    CHECK_INT(s.publish.count, 3);
    CHECK(s.publish.items[0].outside == 3000 && s.publish.items[0].inside == 3000);
    CHECK(s.publish.items[1].outside == 8080 && s.publish.items[1].inside == 3000);
    check_list(s.ca, "/work/ca.pem");
    CHECK_STRING(spelt(s.network.private_hosts.items[0]), "*.corp.example");
    check_list(s.network.private_ranges, "10.0.0.0/8 127.0.0.1");
    CHECK_STRING(s.proxy, "http://proxy.test:3128");
    check_list(s.network.no_proxy, "corp.example b.test ::1 *");
    CHECK_INT(s.network.masks.count, 1);
    CHECK_STRING(s.network.masks.items[0].hosts.host, "a.test");
    CHECK_INT(s.network.masks.items[0].kinds, DETECTED_EMAIL | DETECTED_CARD);
}

TEST(a_bad_host_gets_advice)
{
    check_rejected(NETWORK("'routes': {'https://a.test:8/x': '10.0.0.1'}"), "write \"a.test:8\"");
    check_rejected(NETWORK("'tunnels': ['ssh://u:hunter2@a.test:22']"), "write \"a.test:22\"");
    check_rejected(NETWORK("'tunnels': ['a.test:22', 'b.test']"), "1:39: a tunnel needs a port");
    check_rejected(NETWORK("'tunnels': ['a.test:65536']"), "from 1 to 65535");
    check_rejected(NETWORK("'tunnels': ['*:22']"), "cannot cover every host");
    check_rejected(NETWORK("'tunnels': [22]"), "must be a string");
    check_rejected(NETWORK("'private': ['b\u00fccher.test']"), "punycode");
    check_rejected(NETWORK("'private': ['10.0.0.0/33']"), "not a range");
    check_rejected(NETWORK("'mask': {'a.*.test': ['card']}"), "not a host");
}

TEST(the_sandboxs_own_loopback_is_no_destination)
{
    check_rejected(NETWORK("'routes': {'127.0.0.1:6379': '127.0.0.1'}"), "\"localhost:6379\"");
    check_rejected("{'secrets': {'A': {'from': 'env:A', 'hosts': ['localhost:1']}}}",
                   "\"A\" would never apply");
    check_rejected(NETWORK("'routes': {'localhost': '127.0.0.1'}"), "the sandbox's own");
    check_rejected(NETWORK("'tunnels': ['localhost:1'], 'routes': {'localhost:2': 'localhost'}"),
                   "add \"routes\": {\"localhost:1\": \"localhost\"}");
    check_rejected(NETWORK("'routes': {'*.localhost': '127.0.0.1'}"), "the sandbox's own");
    check_rejected(NETWORK("'tunnels': ['[::1]:5432']"), "the sandbox's own");
}

TEST(nothing_grants_a_metadata_address)
{
    static const char *const texts[] = {
        NETWORK("'routes': {'a.test': '169.254.169.254:80'}"),
        NETWORK("'routes': {'metadata.google.internal': '10.0.0.1'}"),
        NETWORK("'private': ['0xa9fea9fe']"),
        NETWORK("'private': ['169.254.169.254/32']"),
        NETWORK("'proxy': 'http://169.254.169.254'"),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_rejected(texts[i], "metadata service");
}

TEST(other_slips_in_the_network_are_named)
{
    check_rejected(NETWORK("'routes': {'a.test': 'b.test:1'}"), "IP address or localhost");
    check_rejected(NETWORK("'routes': {'a.test': 'http://127.0.0.1:1'}"), "\"127.0.0.1:1\"");
    check_rejected(NETWORK("'routes': {'a.test': '127.1', 'A.test': '127.2'}"), "two of these");
    check_rejected(NETWORK("'publish': [80, '80:3000']"), "port 80 is published twice");
    check_rejected(NETWORK("'publish': ['0.0.0.0:80:80']"), "always the host's loopback");
    check_rejected(NETWORK("'publish': [-1]"), "from 1 to 65535");
    check_rejected(NETWORK("'mask': {'a.test': ['emails']}"), "did you mean \"email\"");
    check_rejected(NETWORK("'mask': {'a.test': ['unscanned']}"), "private_key, token, email, card");
    check_rejected(NETWORK("'no_proxy': ['a.test,b.test']"), "is one name");
    check_rejected("{'tunnels': []}", "it belongs inside \"network\"");
}

TEST(no_error_shows_a_proxys_password)
{
    check_rejected(NETWORK("'proxy': 'socks4://u:hunter2@p.test'"), "socks5 or socks5h");
    check_rejected(NETWORK("'proxy': 'http://u:hunter2/x@p.test'"), "%2F");
    check_rejected(NETWORK("'proxy': 'u:hunter2@p.test', 'x': 1"), "unknown key");
}

TEST(a_secret_has_defaults_and_takes_every_key)
{
    struct settings s =
        parse(SECRETS("'abc': {'from': 'file:~/t', 'hosts': ['*.A.test:8443']},"
                      " 'K': {'from': 'command:vault read a:b', 'ttl': '5m', 'hosts': ['b.test'],"
                      " 'header': 'X-Api-Key', 'query': 'key', 'placeholder': 'sk-made-up-0123'},"
                      " 'AWS_SECRET_ACCESS_KEY': {" USUAL "}"));
    const struct secret_rule *rules = s.network.secrets.items;
    CHECK_STRING(rules[0].placeholder, "weir_placeholder_ba7816bf8f01cfea");
    CHECK_STRING(spelt(rules[0].hosts.items[0]), "*.a.test:8443");
    CHECK(!*rules[0].header && !*rules[0].query && !rules[0].aws && rules[2].aws);
    CHECK_STRING(rules[1].header, "x-api-key");
    CHECK_STRING(rules[1].query, "key");
    CHECK_STRING(rules[1].placeholder, "sk-made-up-0123");

    const struct secret_source *sources = s.secret_sources;
    CHECK(sources[0].origin == SECRET_FROM_FILE && sources[1].origin == SECRET_FROM_COMMAND &&
          sources[2].origin == SECRET_FROM_ENV);
    CHECK_STRING(sources[0].where, "/home/t");
    CHECK_STRING(sources[1].where, "vault read a:b");
    CHECK_STRING(sources[1].folder, "/work");
    CHECK_STRING(sources[2].where, "A");
}

#define WITH_TTL(ttl) SECRETS("'S': {'from': 'command:x', 'hosts': ['a.test']" ttl "}")

TEST(a_ttl_is_seconds_or_has_a_unit)
{
    CHECK_INT(parse(WITH_TTL("")).secret_sources->ttl, 60);
    CHECK_INT(parse(WITH_TTL(", 'ttl': 0")).secret_sources->ttl, 0);
    CHECK_INT(parse(WITH_TTL(", 'ttl': '90s'")).secret_sources->ttl, 90);
    CHECK_INT(parse(WITH_TTL(", 'ttl': '5m'")).secret_sources->ttl, 300);
    CHECK_INT(parse(WITH_TTL(", 'ttl': '1h'")).secret_sources->ttl, 3600);
    check_rejected(WITH_TTL(", 'ttl': '5 minutes'"), "like \"90s\"");
    check_rejected(WITH_TTL(", 'ttl': -1"), "like \"90s\"");
    check_rejected(WITH_TTL(", 'ttl': 1.5"), "like \"90s\"");
    check_rejected(WITH_TTL(", 'ttl': '99999999999999999999h'"), "at most 30 days");
    check_rejected(SECRET("'ttl': 5"), "only a \"command:\"");
}

TEST(a_value_written_in_the_file_is_refused_and_not_repeated)
{
    check_rejected(SECRETS("'S': 'hunter2'"), "does not belong in this file");
    check_rejected(SECRET("'value': 'hunter2'"), "does not belong in this file");
    check_rejected(SECRET("'token': 'hunter2'"), "unknown key");
    check_rejected(SECRETS("'S': {'from': 'hunter2'}"), "\"env:NAME\"");
    check_rejected(SECRETS("'S': {'from': 'hunter2:x'}"), "\"env:NAME\"");
    check_rejected(SECRETS("'S': {'from': 'env:S=hunter2'}"), "a variable's name");
    check_rejected(SECRET("'header': 'X-Key: hunter2'"), "only a header's name");
    check_rejected(SECRET("'query': 'key=hunter2'"), "only a parameter's name");
    check_rejected("{'secrets': ['S=hunter2']}", "must be an object");
}

TEST(an_incomplete_or_unsafe_secret_is_refused)
{
    check_rejected(SECRETS("'S': {'hosts': ['a.test']}"), "needs \"from\"");
    check_rejected(SECRETS("'S': {'from': 'env:S', 'hosts': []}"), "needs the hosts");
    check_rejected(SECRETS("'S': {'from': 'env:S', 'hosts': ['*']}"), "cannot cover every host");
    check_rejected(SECRETS("'S': {'from': 'file:'}"), "needs a path");
    check_rejected(SECRETS("'S': {'from': 'command: '}"), "needs a command");
    check_rejected(SECRETS("'my-key': {}"), "a secret's name");
    check_rejected(SECRET("'header': 'Host'"), "cannot carry a secret");
    check_rejected(SECRET("'header': 'transfer-encoding'"), "cannot carry a secret");
    check_rejected(SECRET("'placeholder': 'elevenchars'"), "12 to 256");
    check_rejected(SECRET("'type': 'gcp'"), "\"token\" or \"aws\"");
    check_rejected(SECRET("'type': 'aws', 'query': 'k'"), "is never sent");
}

TEST(secrets_must_not_get_in_each_others_way)
{
    check_rejected(SECRETS("'A': {" USUAL "}, 'B': {" USUAL ", 'placeholder': 'weir_placeholder'}"),
                   "one contains the other");
    check_rejected(SECRETS("'A': {" USUAL ", 'type': 'aws'}, 'AWS_SECRET_ACCESS_KEY': {" USUAL "}"),
                   "both of the type");
    check_rejected(SECRETS("'AWS_ACCESS_KEY_ID': {" USUAL "}, 'A': {" USUAL ", 'type': 'aws'}"),
                   "Weir handles AWS_ACCESS_KEY_ID");
    cleanup_buffer struct buffer many = {0};
    for (int i = 0; i < MAX_SECRETS; i++)
        buffer_printf(&many, "%s'S%d': {" USUAL "}", i ? ", " : "", i);
    CHECK_INT(parse(arena_printf(&arena, SECRETS("%s"), many.data)).network.secrets.count, 64);
    check_rejected(arena_printf(&arena, SECRETS("%s, 'X': {}"), many.data), "limit of 64");
}

#define WITH_ENV(env, type) "{'env': {" env "}, 'secrets': {'S': {" USUAL ", 'type': '" type "'}}}"

TEST(env_cannot_bring_a_secret_in)
{
    check_rejected(WITH_ENV("'pass': ['X', 'S']", "token"), "1:24: S is a secret");
    check_rejected(WITH_ENV("'pass': ['A']", "token"), "A holds the secret S");
    check_rejected(WITH_ENV("'set': {'S': 'hunter2'}", "token"), "remove it from \"env.set\"");
    check_rejected(WITH_ENV("'pass': ['AWS_SESSION_TOKEN']", "aws"), "Weir handles");
    CHECK_INT(parse(WITH_ENV("'pass': ['AWS_SESSION_TOKEN']", "token")).env_pass.count, 1);
}

static struct network_settings choose(const char *configured, const char *environment,
                                      const char **fault)
{
    CHECK(clearenv() == 0);
    char *rest = arena_string(&arena, environment);
    for (char *assignment; (assignment = strsep(&rest, ";"));)
        CHECK(putenv(assignment) == 0);
    static const char *own[] = {"own.test"};
    struct network_settings network = {.no_proxy = {own, 1}};
    *fault = proxies_choose(&network, configured, &arena);
    return network;
}

TEST(proxies_follow_the_environment_unless_one_is_configured)
{
    static const char environment[] =
        "https_proxy=a.test:1;HTTPS_PROXY=b.test:2;http_proxy=;"
        "ALL_PROXY=SOCKS5H://u:p@c.test;NO_PROXY=.X.test, <local> [::1]";
    const char *fault;
    struct network_settings network = choose(NULL, environment, &fault);
    CHECK_STRING(network.https_proxy, "http://a.test:1");
    CHECK_STRING(network.http_proxy, "socks5h://u:p@c.test");
    check_list(network.no_proxy, "own.test x.test ::1");
    CHECK_STRING(fault, "");

    network = choose("", environment, &fault);
    CHECK(!*network.http_proxy && !*network.https_proxy && network.no_proxy.count == 1);
}

TEST(a_bad_proxy_variable_is_neither_shown_nor_passed_over)
{
    const char *fault;
    struct network_settings network = choose(NULL, "HTTPS_PROXY=ftp://u:hunter2@p.test", &fault);
    CHECK_STRING(network.http_proxy, "");
    CHECK_STRING(network.https_proxy, "unusable://HTTPS_PROXY");
    CHECK_CONTAINS(fault, "$HTTPS_PROXY will fail");
    CHECK(!strstr(fault, "hunter2"));
}
