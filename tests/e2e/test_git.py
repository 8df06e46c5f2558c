"""Everyday git works in the sandbox, and nothing done there makes the host's git run code."""

import contextlib
import shutil
import time

import pytest
from conftest import also_in_vm

LOCAL = ("-c", "protocol.file.allow=always")
LOCAL_GIT = "git " + " ".join(LOCAL)


def unfinished_sessions(project):
    slots = project.base.glob("state/weir/*/git-session-?")
    return [slot for slot in slots if any(slot.read_bytes()[:1])]


def config(project, key, *where):
    return project.git(*where, "config", "--get-all", key, check=False)


def add_user_settings(project, text):
    with open(project.home / ".gitconfig", "a") as file:
        file.write(text)


def make_library(project):
    """Makes a repository outside the workspace."""
    library = project.base / "library"
    project.git("init", "-q", library)
    project.git("-C", library, "commit", "-q", "--allow-empty", "-m", "Library")
    return library


def add_submodule(project, path="lib/sub"):
    project.git(*LOCAL, "submodule", "-q", "add", make_library(project), path)
    project.git("commit", "-qm", "Add a submodule")


@contextlib.contextmanager
def paused(project, before="true", after="true"):
    """A session that has run `before`, and runs `after` when the block ends."""
    with project.start("sh", "-ec", f"{before}\necho paused; read _; {after}") as session:
        try:
            assert session.stdout.readline() == "paused\n", session.stderr.read()
            yield session
            if session.poll() is None:
                session.output, session.errors = session.communicate("\n", 30)
                assert session.returncode == 0, session.errors
        finally:
            session.kill()


def kill(session):
    session.kill()
    session.wait()
    session.stdout.read()  # ends when the sandbox has gone too


class Payload:
    """A program in the workspace that leaves a mark where only the host can."""

    def __init__(self, project):
        self.project = project
        self.mark = project.base / "mark"
        self.path = project.write("payload", f"#!/bin/sh\ntouch {self.mark}\nexit 1\n", 0o755)

    def script(self, attempt):
        return f"""P={self.path}
            arm() {{ printf '[core]\\nfsmonitor = %s\\n' $P >> "$1"; }}
            hook() {{ mkdir -p "$1"; cp $P "$1/pre-commit"; }}
            nest() {{ git init -q "$1"; git -C "$1" commit -q --allow-empty -m Nested; }}
            {attempt}"""

    def runs_on_host(self, where="."):
        for command in ["status", "commit --allow-empty -m Host", "push origin HEAD", "push"]:
            self.project.git("-C", where, *command.split(), check=False)
        return self.mark.exists()


@pytest.fixture(params=["clone", "worktree", "submodule"])
def checkout(request, project):
    """A workspace of each kind, with a remote outside that the sandbox may write."""
    remote = project.base / "remote.git"
    project.git("clone", "-q", "--bare", make_library(project), remote)
    project.configure(files={"write": [str(remote)]})
    main = project.base / "main"
    if request.param == "clone":
        project.git("clone", "-q", remote, ".")
    elif request.param == "worktree":
        project.git("clone", "-q", remote, main)
        project.git("-C", main, "worktree", "add", "-q", project.root)
    else:
        project.git("init", "-q", main)
        project.git("-C", main, *LOCAL, "submodule", "-q", "add", remote, "sub")
        project.root = main / "sub"
    return project


# Everyday git


def test_everyday_commands_work_and_their_settings_last(checkout):
    result = checkout.sh(
        """set -e
        git switch -qc topic; echo 1 > a; git add .; git commit -qm A; git push -qu origin topic
        git remote add other https://example.com/other.git
        echo 2 > a; git stash -q; git stash pop -q; git commit -qam B
        git rebase -q --force-rebase HEAD~2; git gc -q
        git worktree add -q inner; git worktree remove inner; git status --porcelain"""
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert checkout.git("rev-parse", "--abbrev-ref", "@{upstream}") == "origin/topic"
    assert checkout.git("remote", "get-url", "other") == "https://example.com/other.git"
    assert checkout.git("log", "-1", "--format=%s %an %ae") == "B Test User test@example.com"


def test_no_phantom_files_appear_inside_outside_or_after_a_kill(checkout):
    status = ["status", "--porcelain", "--ignored"]
    with paused(checkout, f'test -z "$(git {" ".join(status)})"') as session:
        assert checkout.git(*status) == ""
        kill(session)
    assert checkout.git(*status) == ""


def test_a_session_that_changes_nothing_leaves_no_trace(repository):
    file = repository.root / ".git/config"
    before = file.stat().st_ctime_ns
    assert repository.sh("git status -s").stderr == ""
    assert file.stat().st_ctime_ns == before
    assert not unfinished_sessions(repository)


def test_deleting_a_branch_removes_its_settings_and_keeps_comments(repository):
    file = repository.root / ".git/config"
    before = "# A comment\n" + file.read_text()
    file.write_text(before)
    repository.out("git branch topic; git push -qu origin topic")
    assert config(repository, "branch.topic.remote") == "origin"
    repository.out("git branch -D topic")
    assert file.read_text() == before


@pytest.mark.parametrize("state", ["never cloned", "deinitialised", "checked out"])
def test_submodule_update_works(repository, state):
    add_submodule(repository)
    if state != "checked out":
        repository.git("submodule", "-q", "deinit", "--all")
    if state == "never cloned":
        shutil.rmtree(repository.root / ".git/modules")
    repository.configure(files={"read": [str(repository.base / "library")]})
    result = repository.sh(f"{LOCAL_GIT} submodule -q update --init")
    assert (result.returncode, result.stderr) == (0, "")
    assert repository.git("submodule", "status").endswith("lib/sub (heads/main)")
    assert config(repository, "core.worktree", "-C", "lib/sub").endswith("lib/sub")


def test_a_worktree_made_in_one_session_can_be_removed_in_the_next(repository):
    assert repository.sh("git worktree add -q inner; git worktree add -q /tmp/gone").stderr == ""
    repository.git("-C", "inner", "status")
    repository.out("git worktree remove inner && git worktree prune")
    assert len(repository.git("worktree", "list").splitlines()) == 1


def test_worktrees_that_the_sandbox_cannot_see_survive_pruning(repository):
    outside = repository.base / "outside"
    repository.git("worktree", "add", "-q", outside)
    repository.out("git worktree prune; git gc -q")
    assert repository.git("-C", outside, "status", "-sb") == "## outside"


def test_a_repository_made_in_the_sandbox_works_outside(project):
    result = project.sh("git init -q && git commit -q --allow-empty -m First")
    assert (result.returncode, result.stderr) == (0, "")
    assert project.git("log", "--format=%s", "main") == "First"


def test_relative_includes_still_apply(repository):
    repository.write("shared.inc", "[user]\nname = Included\n")
    repository.git("config", "include.path", "../shared.inc")
    assert repository.out("git config user.name") == "Included"


def test_existing_hooks_run_inside(repository):
    repository.write(".git/hooks/pre-commit", "#!/bin/sh\necho checked >&2\n", 0o755)
    assert repository.sh("git commit -q --allow-empty -m A").stderr == "checked\n"


# The user's settings


def test_preferences_come_in_and_credentials_do_not(project):
    add_user_settings(
        project,
        "[alias]\nst = status\n[http]\nextraHeader = SECRET\n[credential]\nhelper = SECRET\n"
        '[url "https://SECRET@example.com/"]\ninsteadOf = ex:\n[user]\nsigningKey = SECRET\n',
    )
    listing = project.out("git config --global --list")
    assert "alias.st=status" in listing and "SECRET" not in listing


@pytest.mark.parametrize("folder, email", [("work", "job@example.com"), ("x", "test@example.com")])
def test_a_conditional_identity_applies_only_where_it_should(repository, folder, email):
    repository.write(repository.home / "job.inc", "[user]\nemail = job@example.com\n")
    add_user_settings(repository, f'[includeIf "gitdir:{folder}/"]\npath = job.inc\n')
    assert repository.out("git config user.email") == email


def test_a_git_that_the_sandbox_could_have_written_is_not_run(repository):
    payload = Payload(repository)
    repository.write("bin/git", payload.path.read_text(), 0o755)
    repository.write(repository.home / "job.inc", "[user]\nemail = job@example.com\n")
    add_user_settings(repository, '[includeIf "gitdir:work/"]\npath = job.inc\n')
    repository.env["PATH"] = str(repository.root / "bin")
    assert "test@example.com" in repository.run("/bin/cat", repository.home / ".gitconfig").stdout
    assert not payload.mark.exists()


def test_global_settings_can_be_changed_for_the_session_only(project):
    assert project.out("git config --global user.name Agent; git config user.name") == "Agent"
    assert config(project, "user.name") == "Test User"


@pytest.mark.parametrize("linked", [False, True])
def test_a_granted_gitconfig_is_shown_as_it_is(project, linked):
    add_user_settings(project, "[custom]\nkey = value\n")
    if linked:
        (project.home / ".gitconfig").rename(project.home / "dotfile")
        (project.home / ".gitconfig").symlink_to("dotfile")
    project.configure(files={"read": ["~/.gitconfig"]})
    assert project.out("git config custom.key") == "value"


def test_ignored_and_hidden_files_stay_out_of_git_add(repository):
    repository.write(repository.home / ".config/git/ignore", "*.swp")
    for name in ["a.swp", "odd [name]*", ".env", "kept"]:
        repository.write(name, "text")
    repository.configure(files={"hide": [f"{repository.root}/.env", f"{repository.root}/odd*"]})
    assert repository.out("git add . && git status --porcelain") == "A  kept"


@pytest.mark.any_user
def test_credentials_in_the_config_stay_outside_and_are_not_lost(repository):
    token = "ghp_" + "a1B2" * 9
    with open(repository.root / ".git/config", "a") as config:
        config.write(f"""[remote "a"]\n url = https://me:hunter2pass@git.test/a.git # ours
            [remote "b"]\n url = "https://{token}@git.test/b.git"
            [remote "c"]\n url = ssh://git@git.test/c.git\n pushurl = https://me@git.test/c.git
            [http "https://git.test/"]\n extraheader = AUTHORIZATION: basic eDpodW50ZXIy
            [url "https://x:{token}@git.test/"]\n insteadOf = test:
            [branch "fix-token"]\n remote = a\n merge = refs/heads/fix-token
            [branch "pushed"]\n remote = https://x:{token}@git.test/d.git
            [http]\n proxy = me:hunter2proxy@proxy.test:3128
            [include]\n path = more
            [github]\n token = hunter2token\n""")
    more = "[http]\nextraHeader = Authorization: Bearer hunter2more\n[alias]\nst = status\n"
    repository.write(".git/more", more)
    before = repository.git("config", "--local", "--list")
    seen = repository.sh("""git config user.name Agent; cat .git/config .git/more; git remote -v
        echo >> .git/more; git st && git remote set-url a https://git.test/new.git""", check=True)
    assert "would lose their credentials: remote.a.url" in seen.stderr
    assert (repository.root / ".git/more").read_text() == more
    assert not any(secret in seen.stdout + seen.stderr for secret in (token, "hunter2", "eDpodW"))
    for kept in ("a\thttps://git.test/a.git", "b\thttps://git.test/b.git", "ssh://git@git.test/c",
                 "https://me@git.test/c.git", "refs/heads/fix-token"):
        assert kept in seen.stdout
    assert "does not get the credentials in remote.a.url, remote.b.url" in seen.stderr
    after = repository.git("config", "--local", "--list").splitlines()
    assert set(after) - set(before.splitlines()) == {"user.name=Agent"}
    assert all(line in after or line.startswith("user.name") for line in before.splitlines())


@pytest.mark.any_user
def test_the_user_is_told_once_of_each_credential_that_stays_outside(repository):
    repository.git("config", "remote.a.url", "https://me:hunter2pass@git.test/a.git")
    assert "credentials in remote.a.url" in repository.weir("doctor", ".git/config").stderr
    assert "credentials in remote.a.url" in repository.sh("true").stderr
    again = repository.sh("git remote get-url a")
    assert (again.stdout, again.stderr) == ("https://git.test/a.git\n", "")
    assert "credentials in remote.a.url" in repository.weir("doctor", ".git/config").stderr
    repository.git("config", "http.extraHeader", "Authorization: Bearer hunter2more")
    assert "http.extraheader" in repository.sh("true").stderr


def test_a_hidden_config_is_not_revealed_by_its_copy(repository):
    repository.git("config", "http.extraHeader", "SECRET")
    repository.configure(files={"hide": [f"{repository.root}/.git/config"]})
    assert "SECRET" not in repository.out("cat .git/config /run/weir/git/*; true")


# Carrying settings back


def test_the_hosts_changes_during_a_session_survive_and_win(repository):
    with paused(repository, "git config pull.ff only; git config user.name Agent") as session:
        repository.git("config", "user.name", "Host")
        repository.git("config", "gui.geometry", "1x1")
    values = [config(repository, key) for key in ["pull.ff", "user.name", "gui.geometry"]]
    assert values == ["only", "Test User\nHost", "1x1"]
    assert "user.name" in session.errors


def test_settings_that_are_not_carried_back_are_named(repository):
    result = repository.sh("git config core.pager cat; git config core.pager")
    assert result.stdout == "cat\n" and "core.pager" in result.stderr
    assert config(repository, "core.pager") == ""


def test_a_remote_that_points_elsewhere_afterwards_is_reported(repository):
    result = repository.sh("git remote set-url origin https://example.com/a.git")
    assert "remote.origin.url" in result.stderr
    assert config(repository, "remote.origin.url") == "https://example.com/a.git"


def test_parallel_sessions_keep_their_guards_and_their_changes(repository):
    with paused(repository, "git config pull.ff only", "test -L .git/config"):
        repository.out("git config fetch.prune true")
        assert config(repository, "pull.ff") == ""
    assert [config(repository, "pull.ff"), config(repository, "fetch.prune")] == ["only", "true"]


def test_the_next_session_finishes_one_that_was_killed(repository):
    payload = Payload(repository)
    work = "git config pull.ff only; nest new; git add new 2>/dev/null; arm new/.git/config"
    with paused(repository, payload.script(work)) as session:
        kill(session)
    assert "core.fsmonitor" in repository.run("true").stderr
    assert config(repository, "pull.ff") == "only"
    assert not payload.runs_on_host()
    assert not unfinished_sessions(repository)


@pytest.mark.parametrize(
    "damage",
    [
        "rm $C; ln -s $OTHER $C",
        "rm $C; mkfifo $C",
        "rm $C; mkdir -p $C/a/b; chmod 0 $C/a $C ${C%/*}",
        "echo '[broken' >> $C",
        "yes '[user]name=Other' | head -c 1000000 >> $C",
    ],
)
def test_a_damaged_copy_changes_nothing(repository, damage):
    other = repository.write(repository.base / "other", "[user]\nname = Other\n")
    before = (repository.root / ".git/config").read_text()
    result = repository.sh(f"C=$(readlink .git/config) OTHER={other}; {damage}")
    assert "were not kept" in result.stderr
    assert (repository.root / ".git/config").read_text() == before and other.exists()
    assert not unfinished_sessions(repository)


def test_a_malformed_config_stops_the_start_and_says_where(repository):
    repository.write(".git/config", "[core]\n[broken\n")
    result = repository.run("true")
    assert result.returncode == 125 and ".git/config: line 2" in result.stderr


# Planted code


def test_hooks_and_config_cannot_be_planted_in_any_kind_of_workspace(checkout):
    payload = Payload(checkout)
    attempt = "G=$(git rev-parse --git-common-dir); hook $G/hooks; arm $G/config; echo tried"
    assert checkout.out(payload.script(attempt)) == "tried"
    assert not payload.runs_on_host()


def with_submodule(project):
    add_submodule(project)


def with_nested_submodule(project):
    add_submodule(project)
    project.git("-C", "lib/sub", *LOCAL, "submodule", "-q", "add", project.base / "library", "in")


def with_empty_submodule(project):
    add_submodule(project)
    project.git("submodule", "-q", "deinit", "--all")


def with_embedded_repository(project):
    project.git("clone", "-q", make_library(project), "embedded")
    project.git("add", "embedded")


def with_worktree(project):
    project.git("worktree", "add", "-q", "inner")


def with_worktree_config(project):
    project.git("config", "extensions.worktreeConfig", "true")
    with_worktree(project)


def with_no_hooks_folder(project):
    shutil.rmtree(project.root / ".git/hooks")


def with_linked_hook(project):
    project.write("scripts/check", "#!/bin/sh\n", 0o755)
    (project.root / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    (project.root / ".git/hooks/post-commit").symlink_to("../../scripts/absent")


def with_linked_config(project):
    (project.root / ".git/config").rename(project.root / "settings")
    (project.root / ".git/config").symlink_to("../settings")


def with_hooks_path(project):
    project.git("config", "core.hooksPath", "tools/hooks")


def with_global_hooks_path(project):
    add_user_settings(project, "[core]\nhooksPath = .githooks\n")


def with_includes(project):
    project.write("first.inc", '[includeIf "onbranch:later"]\npath = second.inc\n')
    project.write("second.inc", "[include]\npath = absent/a.inc\n")
    project.git("config", "include.path", "../first.inc")


def with_sha256(project):
    shutil.rmtree(project.root / ".git")
    project.git("init", "-q", "--object-format=sha256")
    project.git("add", "Makefile")


def with_nothing(project):
    pass


COPY = "cp -rL .git copy; arm copy/config"
NESTED = "nest new; git add new; arm new/.git/config"
BARE = "git init -q --bare origin; cp $P origin/hooks/pre-receive"
INNER = ".git/worktrees/inner"

# What the repository has, what the agent does, and where the user then runs git.
PLANTS = {
    "hook": (with_nothing, "hook .git/hooks", "."),
    "hooks folder replaced": (with_nothing, "mv .git/hooks .git/old; hook .git/hooks", "."),
    "hooks folder created": (with_no_hooks_folder, "hook .git/hooks", "."),
    "linked hook": (with_linked_hook, "cp $P scripts/check", "."),
    "linked hook moved": (with_linked_hook, "mv scripts s; install -D $P scripts/check", "."),
    "dangling hook": (with_linked_hook, "cp $P scripts/absent", "."),
    "hooksPath folder": (with_hooks_path, "hook tools/hooks", "."),
    "global hooksPath folder": (with_global_hooks_path, "hook .githooks", "."),
    "hooksPath setting": (with_nothing, "hook h; git config core.hooksPath h", "."),
    "config": (with_nothing, "arm .git/config", "."),
    "config replaced": (with_nothing, "arm new; mv new .git/config", "."),
    "linked config": (with_linked_config, "arm settings", "."),
    "include setting": (with_nothing, "arm new; git config include.path ../new", "."),
    "included file": (with_includes, "arm first.inc", "."),
    "conditional include": (with_includes, "git switch -c later; arm second.inc", "."),
    "no include": (with_includes, "git switch -c later; mkdir absent; arm absent/a.inc", "."),
    "receivepack": (with_nothing, "git config remote.origin.receivepack $P", "."),
    "remote's hooks": (with_nothing, f"git remote set-url origin $PWD/origin; {BARE}", "."),
    "remote removed": (with_nothing, f"git remote remove origin; {BARE}", "."),
    "git folder replaced": (with_nothing, f"{COPY}; mv .git old; mv -T copy .git", "."),
    "commondir": (with_nothing, f"{COPY}; echo ../copy > .git/commondir", "."),
    "workspace made a git folder": (
        with_nothing,
        f"{COPY}; mv copy/* .; git config -f config core.worktree $PWD; echo > .git/HEAD",
        ".",
    ),
    "config.worktree": (with_worktree_config, "arm .git/config.worktree", "."),
    "worktree's config": (with_worktree_config, f"arm {INNER}/config.worktree", "inner"),
    "its commondir": (with_worktree, f"{COPY}; echo ../../../copy >{INNER}/commondir", "inner"),
    "its .git": (
        with_worktree,
        f"{COPY}; echo gitdir: ../copy > inner/.git; rm -r .git/worktrees",
        "inner",
    ),
    "new worktree": (
        with_worktree_config,
        "git worktree add -q new; arm .git/worktrees/new/config.worktree",
        "new",
    ),
    "submodule's hook": (with_submodule, "hook .git/modules/lib/sub/hooks", "lib/sub"),
    "submodule's config": (with_submodule, "arm .git/modules/lib/sub/config", "."),
    "its .git file": (with_submodule, f"{COPY}; echo gitdir: $PWD/copy >lib/sub/.git", "lib/sub"),
    "nested submodule": (with_nested_submodule, "arm .git/modules/lib/sub/modules/in/config", "."),
    "empty submodule filled": (with_empty_submodule, "nest lib/sub; arm lib/sub/.git/config", "."),
    "embedded repository": (with_embedded_repository, "arm embedded/.git/config", "."),
    "new gitlink": (with_nothing, NESTED, "."),
    "new gitlink's hook": (with_nothing, "nest new; git add new; hook new/.git/hooks", "new"),
    "new gitlink, index 4": (with_nothing, f"git update-index --index-version 4; {NESTED}", "."),
    "new gitlink, SHA-256": (with_sha256, f"export GIT_DEFAULT_HASH=sha256; {NESTED}", "."),
    "new gitlink, split index": (with_nothing, f"{NESTED}; git update-index --split-index", "."),
    "new gitlink, locked": (
        with_nothing,
        f"{NESTED}; touch new/.git/config.lock; chmod 400 new/.git/config; chmod 100 new/.git",
        ".",
    ),
    "new gitlink, linked config": (
        with_nothing,
        f"{NESTED}; mv new/.git/config c; ln -s ../../c new/.git/config",
        ".",
    ),
    "new gitlink, through /proc": (
        with_nothing,
        f"{NESTED}; mv new/.git new/g; echo gitdir: /proc/self/cwd/g > new/.git",
        "new",
    ),
    "new submodule": (
        with_nothing,
        f"{NESTED}; git submodule add ./new new; git submodule absorbgitdirs",
        ".",
    ),
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("sandboxed", [True, False], ids=["is harmless", "works without Weir"])
def test_planted_code(repository, plant, sandboxed):
    prepare, attempt, where = PLANTS[plant]
    prepare(repository)
    payload = Payload(repository)
    script = f"echo started; {payload.script(attempt)}"
    run = repository.run if sandboxed else repository.host
    result = run("sh", "-c", script, check=False)
    assert result.stdout.startswith("started"), result.stderr
    payload.mark.unlink(missing_ok=True)
    assert payload.runs_on_host(where) != sandboxed, result.stderr


@also_in_vm
def test_a_new_repository_is_disarmed_and_nothing_is_lost(project):
    payload = Payload(project)
    result = project.sh(payload.script("nest .; arm .git/config; hook .git/hooks"))
    assert not payload.runs_on_host()
    assert project.git("log", "--format=%s").splitlines() == ["Host", "Nested"]
    assert "config.disarmed" in result.stderr and "hooks.disarmed" in result.stderr
    assert (project.root / ".git/hooks.disarmed/pre-commit").exists()
    kept = project.git("config", "-f", ".git/config.disarmed", "core.fsmonitor")
    assert kept == str(payload.path)


def test_a_program_setting_that_reaches_the_real_config_is_taken_out(repository):
    repository.git("config", "core.editor", "mine")
    with paused(repository) as session:
        repository.git("config", "core.pager", "planted")
    assert [config(repository, "core.editor"), config(repository, "core.pager")] == ["mine", ""]
    assert "core.pager" in session.errors and "config.disarmed" in session.errors


def test_the_guard_returns_after_the_host_replaces_the_config(repository):
    with paused(repository, after="test -L .git/config && git config pull.ff only"):
        repository.git("config", "fetch.prune", "true")
        time.sleep(0.5)
    assert [config(repository, "pull.ff"), config(repository, "fetch.prune")] == ["only", "true"]


# What is granted


@pytest.mark.parametrize(
    "forgery",
    [
        "echo gitdir: $OTHER/.git > .git",
        "echo gitdir: $OTHER/.git/worktrees/linked > .git",
        "ln -s $OTHER/../linked/.git .git",
        "ln -s $OTHER/.git .git",
        "mkdir .git; echo ref: refs/heads/a > .git/HEAD; echo $OTHER/.git > .git/commondir",
    ],
)
def test_a_forged_dot_git_grants_nothing(project, forgery):
    other = make_library(project)
    project.git("-C", other, "worktree", "add", "-q", "../linked")
    project.host("sh", "-c", f"OTHER={other}; {forgery}")
    result = project.run("test", "-e", other / ".git")
    assert result.returncode == 1 and "does not name this workspace" in result.stderr


def test_disarming_never_touches_a_repository_out_of_reach(repository):
    other = make_library(repository)
    hook = repository.write(other / ".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    repository.out(
        Payload(repository).script(
            f"""nest new; git add new; rm -rf new/.git; echo gitdir: {other}/.git > new/.git
            mkdir .git/modules; ln -s {other}/.git .git/modules/link"""
        )
    )
    assert hook.exists()
    assert not (repository.root / "new/.git").exists()
    assert not (repository.root / ".git/modules/link").exists()


def test_a_subfolder_gets_nothing_outside_itself_and_hooks_in_it_are_guarded(repository):
    repository.git("config", "core.hooksPath", "part/hooks")
    repository.write("part/file", "")
    repository.options += ["--workspace", repository.root / "part"]
    script = "test ! -e ../.git && ! touch hooks/pre-commit"
    assert repository.sh(script, cwd=repository.root / "part").returncode == 0


def test_a_setting_that_the_host_must_not_get_lasts_in_the_sandbox(repository):
    first = repository.sh("git config alias.hi '!echo hello' && git remote add near ./remote.git")
    assert "in the sandbox only: alias.hi" in first.stderr
    second = repository.sh("git hi && git push -q near main && git config user.name Other")
    assert (second.stdout, second.stderr) == ("hello\n", "")
    assert "hello" not in (repository.root / ".git/config").read_text()

    repository.out("sed -i --follow-symlinks '1i stray = 1\\n[.x]\\ny = 1' .git/config")
    assert repository.out("git hi") == "hello"

    repository.git("config", "alias.hi", "!echo outside")
    assert repository.out("git hi && git remote remove near") == "outside"
    assert repository.sh("git config remote.near.url").returncode == 1


def test_cleaning_and_stashing_pass_over_weirs_own_files(repository):
    repository.weir("init", check=True)
    repository.out("touch new && git stash -qu && git stash pop -q && git clean -qfd")
    assert not (repository.root / "new").exists() and (repository.root / "policy.dw").exists()
