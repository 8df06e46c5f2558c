/* Pure functions: nothing here opens a socket. */
#include "net-gateway/upstream/reach.h"
#include "tests/unit/check.h"

static struct net_route routes[] = {
    {{"api.test", 443}, {"127.0.0.1", 8443}},
    {{"*.svc.test", 0}, {"127.0.0.1", 0}},
};
static struct endpoint private_hosts[] = {{"*.corp.test", 0}, {"db.test", 5432}};
static const char *private_ranges[] = {"10.1.0.0/16", "169.254.0.0/16"};
static const char *no_proxy[] = {".direct.test", "*.star.test", "port.test:8080", "10.0.0.0/8"};

static const struct network_settings network = {
    .routes = {routes, COUNT_OF(routes)},
    .private_hosts = {private_hosts, COUNT_OF(private_hosts)},
    .private_ranges = {private_ranges, COUNT_OF(private_ranges)},
    .http_proxy = "http://plain",
    .https_proxy = "http://secure",
    .no_proxy = {no_proxy, COUNT_OF(no_proxy)},
};

/* The refusal, or "". */
static const char *resolving(const char *host, int port, const char *to)
{
    static struct error err;
    struct address address;
    CHECK(address_parse(to, &address));
    return reach_check_address(&network, (struct endpoint){host, port}, address, &err)
               ? ""
               : err.message;
}

TEST(a_name_may_lead_only_to_public_addresses)
{
    CHECK_STRING(resolving("a.test", 443, "93.184.216.34"), "");
    CHECK_CONTAINS(resolving("a.test", 443, "127.0.0.1"), "loopback");
    CHECK_CONTAINS(resolving("a.test", 443, "::ffff:192.168.0.1"), "\"a.test\" to network.private");
    CHECK_CONTAINS(resolving("a.test", 443, "fe80::1"), "private");
}

TEST(a_grant_is_for_its_own_host_port_or_range)
{
    CHECK_STRING(resolving("git.corp.test", 443, "192.168.0.1"), "");
    CHECK_CONTAINS(resolving("notcorp.test", 443, "192.168.0.1"), "private");
    CHECK_STRING(resolving("db.test", 5432, "127.0.0.1"), "");
    CHECK_CONTAINS(resolving("db.test", 22, "127.0.0.1"), "loopback");
    CHECK_STRING(resolving("a.test", 443, "10.1.2.3"), "");
    CHECK_CONTAINS(resolving("a.test", 443, "10.2.0.1"), "private");
    CHECK_STRING(resolving("api.test", 443, "127.0.0.1"), "");
    CHECK_CONTAINS(resolving("api.test", 80, "127.0.0.1"), "loopback");
}

TEST(no_grant_opens_a_metadata_service)
{
    EACH_STRING (host, "a.test", "git.corp.test", "api.test")
        CHECK_CONTAINS(resolving(host, 443, "169.254.169.254"), "metadata");
    struct error err;
    EACH_STRING (host, "169.254.169.254", "fd00:ec2::254", "metadata.google.internal") {
        CHECK(!reach_check_host(&network, (struct endpoint){host, 80}, &err));
        CHECK_CONTAINS(err.message, "metadata");
        CHECK_INT(err.code, 403);
    }
}

TEST(a_literal_address_is_judged_before_any_lookup)
{
    struct error err;
    CHECK(!reach_check_host(&network, (struct endpoint){"192.168.0.1", 80}, &err));
    CHECK_OK(reach_check_host(&network, (struct endpoint){"10.1.0.1", 80}, &err), err);
    CHECK_OK(reach_check_host(&network, (struct endpoint){"a.test", 80}, &err), err);
}

TEST(a_route_without_a_port_keeps_the_dialled_one)
{
    CHECK_INT(reach_route(&network, (struct endpoint){"api.test", 443}).port, 8443);
    CHECK_INT(reach_route(&network, (struct endpoint){"a.svc.test", 81}).port, 81);
    CHECK(!reach_route(&network, (struct endpoint){"svc.test", 81}).host);
}

static const char *proxy_for(const char *scheme, const char *host, int port)
{
    return reach_proxy(&network, scheme, (struct endpoint){host, port});
}

TEST(the_proxy_is_by_scheme_and_not_for_routes_or_exempt_hosts)
{
    CHECK_STRING(proxy_for("http", "a.test", 80), "http://plain");
    CHECK_STRING(proxy_for("", "a.test", 22), "http://secure");
    EACH_STRING (host, "api.test", "direct.test", "a.direct.test", "a.star.test", "10.9.9.9")
        CHECK_STRING(proxy_for("https", host, 443), "");
    EACH_STRING (host, "indirect.test", "port.test", "11.0.0.1")
        CHECK_STRING(proxy_for("https", host, 443), "http://secure");
    CHECK_STRING(proxy_for("https", "port.test", 8080), "");
}
