/* The verdicts of the rules that `weir init` writes. */
#include "broker/config/spelling/spelling.h"
#include "broker/history/encoding.h"
#include "broker/init/needs.h"
#include "tests/unit/check.h"

static struct arena arena;

static struct policy *policy_for(const char *url, enum use use)
{
    cleanup_needs struct needs needs = {.arena = &arena};
    CHECK(needs_add(&needs, url, use, (struct finding){"any", "a file"}));
    cleanup_buffer struct buffer rules = {0};
    needs_add_rules(&needs, &rules);
    struct grammars *grammars = grammars_new();
    struct literal_check check = spelling_check(grammars);
    struct error err;
    struct policy *policy =
        policy_load(&(struct policy_source){"policy.dw", buffer_span(&rules)}, 1, &check, &err);
    grammars_free(grammars);
    CHECK_OK(policy, err);
    return policy;
}

/* `line` is "METHOD scheme://host" and a decoded path. */
static void check_verdict(const struct policy *policy, const char *line, bool expected)
{
    struct span rest = span_of(line), method;
    span_cut(&rest, ' ', &method);
    const char *path = strchr(strstr(line, "://") + 3, '/');
    struct url url;
    CHECK(url_parse(arena_span(&arena, (struct span){rest.data, path - rest.data}), &url, &arena));
    struct policy_event request = {
        .position = 1, .action = "http:request", .agent = "", .session = ""};
    request.input = RECORD_OF(&arena, FIELD("method", value_string(method)),
                              FIELD("scheme", value_string(span_of(url.scheme))),
                              FIELD("host", value_string(span_of(url.to.host))),
                              FIELD("port", value_long(url.to.port)),
                              FIELD("path", value_string(span_of(path))));
    struct monitor *monitor = monitor_new(policy);
    if (monitor_decide(monitor, &request, &arena).allow != expected)
        FAIL("%s: %s", expected ? "refused" : "allowed", line);
    monitor_free(monitor);
}

TEST(a_registry_can_be_read_and_audited_but_not_written)
{
    struct policy *policy = policy_for("https://r.test/npm/", USE_NPM_REGISTRY);
    check_verdict(policy, "GET https://r.test/npm/@scope/pkg", true);
    check_verdict(policy, "HEAD https://r.test/files/pkg.tgz", true);
    check_verdict(policy, "POST https://r.test/npm/-/npm/v1/security/advisories/bulk", true);
    check_verdict(policy, "POST https://r.test/api/x/-/npm/v1/security/advisories/bulk", false);
    check_verdict(policy, "PUT https://r.test/npm/pkg", false);
    check_verdict(policy, "GET http://r.test:443/npm/pkg", false);
    check_verdict(policy, "GET https://r.test:8443/npm/pkg", false);
    check_verdict(policy, "GET https://other.test/npm/pkg", false);
    policy_free(policy);
}

TEST(a_remote_opens_only_its_own_repository)
{
    struct policy *policy = policy_for("https://git.test/my%20team/r*.git/", USE_REMOTE);
    check_verdict(policy, "GET https://git.test/my team/r*.git/info/refs", true);
    check_verdict(policy, "POST https://git.test/my team/r*/git-upload-pack", true);
    check_verdict(policy, "POST https://git.test/my team/r*.git/git-receive-pack", true);
    check_verdict(policy, "GET https://git.test/my team/r2/info/refs", false);
    check_verdict(policy, "GET https://git.test/my team/r*2/info/refs", false);
    check_verdict(policy, "POST https://git.test/my team/r*/issues", false);
    policy_free(policy);
}

TEST(a_dependency_in_git_can_only_be_fetched)
{
    struct policy *policy = policy_for("git+https://git.test/o/r.git@v1#egg=r", USE_DOWNLOADS);
    check_verdict(policy, "POST https://git.test/o/r.git/git-upload-pack", true);
    check_verdict(policy, "POST https://git.test/o/r.git/git-receive-pack", false);
    policy_free(policy);
}

TEST(a_download_from_a_shared_host_opens_only_its_owners_folder)
{
    struct policy *policy = policy_for("https://codeload.github.com/o/r/tar.gz/1", USE_DOWNLOADS);
    check_verdict(policy, "GET https://codeload.github.com/o/r/tar.gz/2", true);
    check_verdict(policy, "GET https://codeload.github.com/o/other/tar.gz/1", false);
    policy_free(policy);
}
