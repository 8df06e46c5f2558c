#include "broker/git/settings.h"
#include "tests/unit/check.h"

typedef bool judgement(const struct git_change *change, const char *key, const char *value);

/* Judges one setting that is added to a repository with a remote, in a writable /project. */
static bool judge(judgement *verdict, const char *key, const char *value)
{
    cleanup_arena struct arena arena = {0};
    struct git_config before = {&arena};
    struct git_config after = {&arena};
    git_config_add(&before, "remote.origin.url", "/project/remote.git");
    git_config_add(&after, "remote.origin.url", "/project/remote.git");
    git_config_add(&after, key, value);
    struct git_reach reach = {{&(struct git_place){"/project", true}, 1}};
    return verdict(&(struct git_change){"/project/.git", &before, &after, &reach}, key, value);
}

TEST(remotes_on_the_network_or_out_of_reach_are_carried_back)
{
    static const char *const urls[] = {
        "https://example.com/a.git", "ssh://git@example.com/a", "git@example.com:a/b.git",
        "/elsewhere/a.git",          "file:///elsewhere/a.git", "/project/remote.git",
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        if (!judge(git_may_carry_back, "remote.new.url", urls[i]))
            FAIL("refused %s", urls[i]);
    }
}

TEST(remotes_that_run_a_helper_or_the_agents_hooks_are_not)
{
    static const char *const urls[] = {
        "ext::sh -c x",
        "helper://x",
        "-oProxyCommand=x:y",
        "ssh://-oProxyCommand=x/y",
        "./a.git",
        "a.git",
        "/project/a.git",
        "file:///project/a.git",
        "/x/../project/a",
        "file:///%70roject",
        "/proc/self/cwd/a",
        "~/a.git",
        "https://a\n/b",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        if (judge(git_may_carry_back, "remote.new.url", urls[i]) ||
            judge(git_may_carry_back, "remote.origin.pushurl", urls[i]))
            FAIL("accepted %s", urls[i]);
    }
}

TEST(a_remote_without_a_url_would_be_taken_for_a_path)
{
    CHECK(judge(git_may_carry_back, "branch.main.remote", "origin"));
    CHECK(judge(git_may_carry_back, "branch.main.remote", "."));
    CHECK(!judge(git_may_carry_back, "branch.main.remote", "folder"));
    CHECK(!judge(git_may_carry_back, "remote.pushdefault", "folder"));
    CHECK(!judge(git_may_carry_back, "remote.folder.fetch", "+refs/*:refs/x/*"));
}

TEST(settings_that_run_programs_are_recognised_and_never_harmless)
{
    static const char *const keys[] = {
        "core.fsmonitor",     "core.hookspath",     "core.pager",
        "core.editor",        "core.sshcommand",    "core.askpass",
        "core.worktree",      "sequence.editor",    "pager.log",
        "alias.st",           "filter.x.clean",     "diff.external",
        "diff.x.textconv",    "diff.x.command",     "merge.x.driver",
        "mergetool.x.cmd",    "include.path",       "includeif.gitdir:/.path",
        "credential.helper",  "gpg.ssh.program",    "remote.origin.receivepack",
        "remote.origin.vcs",  "submodule.x.update", "url.x.insteadof",
        "protocol.ext.allow", "hook.x.command",     "uploadpack.packobjectshook",
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!judge(git_runs_program, keys[i], "!x") || judge(git_is_harmless, keys[i], "!x"))
            FAIL("missed %s", keys[i]);
    }
}

TEST(an_unknown_setting_is_neither_trusted_nor_taken_from_the_user)
{
    CHECK(!judge(git_is_harmless, "gui.geometry", "1x1"));
    CHECK(!judge(git_runs_program, "gui.geometry", "1x1"));
    CHECK(!judge(git_runs_program, "alias.st", "status -s"));
}

TEST(the_structure_of_an_existing_repository_stays)
{
    CHECK(judge(git_is_harmless, "core.bare", "true"));
    CHECK(!judge(git_may_carry_back, "core.bare", "true"));
}

TEST(preferences_exclude_credentials)
{
    CHECK(git_is_preference("user.email", "a@example.com"));
    CHECK(git_is_preference("alias.up", "!git pull && git push"));
    CHECK(!git_is_preference("alias.up", "push https://me:key@example.com/a"));
    CHECK(!git_is_preference("user.signingkey", "x"));
    CHECK(!git_is_preference("http.extraheader", "x"));
    CHECK(!git_is_preference("url.https://key@example.com/.insteadof", "x"));
}
