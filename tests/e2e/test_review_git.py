"""Git's part of a review: commits, refs and the index come back, and no more of `.git` does."""

import hashlib
import json
import zlib

import isolations
import pytest
from conftest import also_in_vm

pytestmark = pytest.mark.any_user

LOOK = ("git status --porcelain=v2 --branch --show-stash; git stash list --format='%H %gs';"
        "git for-each-ref refs/heads refs/tags refs/notes refs/remotes")
COMMIT = 'c() { echo "$1" > "$1"; git add "$1"; git commit -qm "$1"; }; set -e;'


class Repository:
    """A workspace with two commits, and its review `r`."""

    def __init__(self, project, start="git init -q; c one; c two"):
        self.project = project
        self.root = project.root
        self.host(start)

    def host(self, script):
        return self.project.host("sh", "-c", COMMIT + script).stdout.strip()

    def inside(self, script):
        return self.project.weir("run", "--review", "--name=r", "--", "sh", "-c", COMMIT + script,
                                 check=True).stdout.strip()

    def described(self):
        listing = self.project.weir("session", "diff", "r", "--json", check=True).stdout
        return json.loads(listing)["git"]

    def changes(self):
        return {ref["name"]: ref["change"] for each in self.described() for ref in each["refs"]}

    def apply(self, *allowed, status=0):
        result = self.project.weir("session", "apply", "r", *(f"--allow={it}" for it in allowed))
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def subjects(self, ref="HEAD"):
        return self.host(f"git log --format=%s {ref} --").split()


@pytest.fixture
def repo(project):
    return Repository(project)


def test_everyday_work_looks_as_it_did_inside(repo):
    repo.host("echo mine > one; git stash -q; git remote add origin https://a.test/r")
    before = repo.host(LOOK)
    seen = repo.inside(f"""
        c three; git tag -am note v1; git switch -qc topic; git rm -q two; c four
        git notes add -m remark; git update-ref refs/remotes/origin/topic HEAD
        git branch -qu origin/topic
        echo a > one; git stash -qm first; echo b > one; git stash -qm second
        echo staged > one; git add one; echo unstaged > one; echo new > untracked; {LOOK}""")
    assert repo.host(LOOK) == before

    [described] = repo.described()
    assert {"three", "four"} <= {commit["subject"] for commit in described["commits"]}
    assert described["settings"] == ["branch.topic.remote", "branch.topic.merge"]
    diff = repo.project.weir("session", "diff", "r", check=True)
    assert "refs/heads/topic: created" in diff.stdout + diff.stderr
    repo.project.host("git", "apply", "--check", input=diff.stdout)

    rehearsed = repo.project.weir("session", "apply", "r", "--dry-run", check=True).stdout
    assert "refs/heads/main: advanced" in rehearsed and repo.host(LOOK) == before
    assert repo.apply() == rehearsed
    assert repo.host(LOOK) == seen
    assert repo.host("git show :one; git fsck --strict --no-dangling") == "staged"


def test_a_collection_inside_changes_no_ref_that_the_user_moves(repo):
    repo.host("git branch moved; git branch dropped; git gc -q")
    repo.inside("c three; git update-index --split-index; git gc -q --prune=now")
    repo.host("git branch -f moved HEAD^; git branch -qD dropped; git branch made; git gc -q")
    assert repo.changes() == {"refs/heads/main": "advanced"}
    repo.apply()
    listing = repo.host("git branch --format='%(refname:short) %(subject)'; git status -s")
    assert listing.split() == ["made", "two", "main", "three", "moved", "one"]


def test_rewritten_and_deleted_refs_need_their_own_yes(repo):
    old = repo.host("git switch -qc old; c three; git switch -q -; git tag v1; git rev-parse old")
    seen = repo.inside(f"""git commit -q --amend -m amended; git branch -qD old; git branch old/new
                           git tag -f v1 >/dev/null; git branch fine; {LOOK}""")
    said = repo.apply(status=1)
    assert "--allow refs/heads/main" in said and "in the way" in said
    assert repo.subjects() == ["two", "one"] and repo.subjects("fine") == ["amended", "one"]
    assert repo.changes() == {"refs/heads/main": "rewritten", "refs/heads/old": "deleted",
                              "refs/heads/old/new": "created", "refs/tags/v1": "rewritten"}

    repo.apply("refs/heads/main", "refs/heads/old", "refs/tags/v1")
    assert repo.host(LOOK) == seen
    assert repo.subjects("main@{1}") == ["two", "one"]
    assert old in repo.host("git reflog --format=%H refs/weir/replaced")


@pytest.mark.parametrize("move", ["c mine", "git reset -q --hard HEAD^"])
def test_a_ref_that_moved_meanwhile_is_refused(repo, move):
    tip = repo.inside("c three; git rev-parse HEAD")
    before = repo.host(f"{move}; {LOOK}")
    assert "also changed in the real repository" in repo.apply(status=1)
    assert repo.host(LOOK) == before and not (repo.root / "three").exists()

    mine = repo.subjects()
    repo.apply("refs/heads/main")
    assert repo.subjects() == mine and repo.subjects(f"main-{tip[:8]}") == ["three", "two", "one"]
    assert repo.host("git status -s") == "?? three"


def test_the_agent_can_build_on_what_the_user_commits_meanwhile(repo):
    repo.inside("echo draft > draft; echo staged > staged; git add staged")
    repo.host("c mine")
    assert repo.inside("git status -s; c three") == "A  staged\n?? draft"
    repo.project.weir("session", "apply", "r", "--skip-ignored", check=True)  # the review stays
    assert repo.host("git status -s") == "?? draft"

    repo.host("c later")
    repo.inside("git rm -q --cached later; c four")
    assert "undoes what you have committed meanwhile to later" in repo.apply(status=1)
    repo.apply("refs/heads/main")
    assert repo.subjects() == ["four", "later", "three", "mine", "two", "one"]


def test_a_branch_that_the_user_took_further_is_left_alone(repo):
    repo.host("git switch -qc side; c three; c four; git switch -q main")
    repo.inside("git merge -q side^")
    repo.host("git merge -q side")
    repo.apply()
    assert repo.subjects()[0] == "four" and repo.host("git status -s") == ""


def test_what_the_user_staged_is_not_lost(repo):
    repo.host("echo early > one; git add one")
    repo.inside("echo agent > one; git commit -qam three")
    repo.host("echo late > late; git add late")
    assert "had staged was replaced" in repo.apply()
    assert repo.host("git status -s; git show refs/weir/replaced:one") == "A  late\nearly"


@also_in_vm
def test_a_stale_index_does_not_revert_the_users_commit(repo):
    repo.inside("echo new > new; git add new")
    repo.host("echo mine > one; git commit -qam mine")
    repo.apply()
    assert repo.host("git status -s") == "A  new"


def test_commits_with_a_file_that_would_run_need_its_yes(repo):
    repo.inside("""git switch -qc side; c .envrc; c later; git tag -am t t; git switch -q main
                   git switch -qc merged; c other; git switch -q main; c three; git switch -q merged
                   git merge -q --no-commit main; echo {} > weir.json; git add weir.json
                   git commit -qm merge; git switch -qc bare main
                   mkdir b; c b/HEAD; c b/config; git switch -q main""")
    hazards = {ref["name"]: ref["hazards"] for ref in repo.described()[0]["refs"]}
    assert hazards == {"refs/heads/main": [], "refs/heads/side": [".envrc"],
                       "refs/tags/t": [".envrc"], "refs/heads/merged": ["weir.json"],
                       "refs/heads/bare": ["b/config"]}
    assert ".envrc" in repo.apply(status=1)
    assert repo.host("git for-each-ref --format='%(refname)'") == "refs/heads/main"
    repo.apply(".envrc", "refs/heads/merged", "b")
    assert repo.subjects("t")[:2] == ["later", ".envrc"]


def test_such_a_file_is_not_staged_unseen(repo):
    repo.inside("echo run > .envrc; echo new > new; git add .; rm .envrc")
    assert ".envrc could run on the host, and was left unstaged" in repo.apply()
    assert repo.host("git status -s") == "A  new"


def test_a_running_review_and_its_fork_are_applied_step_by_step(repo, project):
    def session(*words):
        return project.weir("session", *words, check=True).stdout

    repo.host("git branch old")
    session("start", "--review", "--name=first", *isolations.FLAGS[project.isolation])
    try:
        session("exec", "first", "--", "sh", "-c", COMMIT + "c three; git pack-refs --all")
        session("fork", "first", "r")
        repo.host("git branch -qD old")
        repo.apply()
        assert repo.host("git branch") == "* main" and repo.subjects()[0] == "three"
        session("exec", "r", "--", "git", "commit", "-q", "--amend", "-m", "amended")
        assert repo.changes() == {"refs/heads/main": "rewritten"}
    finally:
        for name in "first", "r":
            project.weir("session", "discard", name)


def test_nothing_that_the_agent_plants_runs_or_comes_back(repo, project):
    mark = project.base / "ran"
    hook = f"#!/bin/sh\ntouch {mark}\n"
    for name in "reference-transaction", "post-index-change":
        project.write(f".git/hooks/{name}", hook, 0o755)
    repo.inside(f"""
        export GIT_CONFIG_PARAMETERS="'core.hookspath=/dev/null'"
        c three; git commit -q --allow-empty -m "$(printf 'a\\033[2Jb')"; git replace HEAD^ HEAD~2
        git rev-parse HEAD > .git/info/grafts; echo /nowhere > .git/objects/info/alternates
        mkfifo .git/refs/heads/pipe .git/objects/pack/pack-1.pack; ln -s /etc .git/refs/heads/link
        truncate -s 200M .git/objects/pack/pack-2.pack
        git config core.fsmonitor 'touch {mark}' 2>/dev/null""")
    diff = project.weir("session", "diff", "r", "--stat", check=True)
    assert "\033" not in diff.stdout + diff.stderr
    assert "refs/replace" in repo.apply()
    assert not mark.exists()
    assert repo.subjects()[1:] == ["three", "two", "one"]
    assert repo.host("git for-each-ref --format='%(refname)'") == "refs/heads/main"
    assert "fsmonitor" not in (repo.root / ".git/config").read_text()
    assert not any((repo.root / ".git" / name).exists()
                   for name in ["info/grafts", "objects/info/alternates"])


def test_objects_are_verified(repo, project):
    body = b"blob 5\0fake\n"
    (project.root / "fake").write_bytes(zlib.compress(body))
    repo.inside("""
        git branch fine; git switch -qc forged; c secret; git switch -q main
        blob=.git/objects/$(git rev-parse forged:secret | sed 's|..|&/|'); cp -f fake $blob
        tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD^{tree}) | git mktree)
        git branch dotgit $(git commit-tree -m x $tree)
        git rev-parse HEAD:one > .git/refs/heads/blob; printf '%040d\\n' 1 > .git/refs/heads/absent
        echo work > work""")
    assert repo.changes() == {"refs/heads/fine": "created", **{
        f"refs/heads/{name}": "broken" for name in ["forged", "dotgit", "blob", "absent"]}}
    before = repo.host("find .git/objects .git/refs | sort")
    assert "hasDotgit" in repo.apply("refs/heads/forged", status=1)
    assert repo.host("find .git/objects .git/refs | sort") == before


def test_a_remote_is_repointed_only_with_a_yes(repo):
    repo.host("git remote add origin https://a.test/r")
    repo.inside("git remote set-url origin https://b.test/r")
    assert "--allow .git/config" in repo.apply(status=1)
    assert repo.host("git remote get-url origin") == "https://a.test/r"
    repo.apply(".git/config")
    assert repo.host("git remote get-url origin") == "https://b.test/r"


def test_an_unfinished_rebase_stays_in_the_review(repo):
    repo.inside("c three; git rebase -q -x false HEAD~2 2>/dev/null || true")
    assert "rebase is unfinished" in repo.apply(status=1)
    assert repo.host("git symbolic-ref HEAD") == "refs/heads/main"
    assert not (repo.root / ".git/rebase-merge").exists()
    assert repo.subjects()[0] == "three" and repo.host("git diff --cached") == ""

    repo.inside("""git rebase --abort; git switch -qc side HEAD^; c four; git switch -q main
                   git merge -q --no-commit side""")
    assert "merge is unfinished" in repo.apply(status=1)
    assert repo.host("git diff --cached") == ""
    repo.apply("HEAD")
    repo.inside("git commit -qm merged")
    repo.apply()
    assert repo.host("git status -s; git log -1 --format=%s HEAD^2") == "four"


@pytest.mark.parametrize("start, work", [
    ("true", "git init -q -b trunk; c one; git remote add origin https://a.test/r"),
    ("git init -q", "c one"),
    ("git init -q --object-format=sha256; c one", "c two; echo new > new; git add new"),
    ("git init -q; c one; c two", "git switch -q --detach HEAD^; c three"),
    ("git init -q ../up; (cd ../up; c one; c two); git clone -q --depth 1 file://$PWD/../up .",
     "c three"),
    ("git init -q ../up; cd ../up; c one; git worktree add -q ../work -b topic",
     "c two; git tag v"),
    ("git init -q; c one; mv .git .bare; echo 'gitdir: .bare' > .git", "c two"),
], ids=["new", "unborn", "sha256", "detached", "shallow", "linked", "renamed"])
def test_other_kinds_of_repository(project, start, work):
    repo = Repository(project, start)
    look = f"{LOOK}; git log --oneline; git remote -v"
    seen = repo.inside(f"{work}; {look}")
    repo.apply()
    assert repo.host(f"{look}; git fsck --no-dangling") == seen


def test_submodules_worktrees_and_nested_repositories(repo):
    repo.host("""git init -q ../library; (cd ../library; c base)
                 git -c protocol.file.allow=always submodule -q add ../library lib
                 git commit -qm lib; git worktree add -q side; git init -q plain
                 printf 'side\\nplain\\nfresh\\nextra\\n' > .git/info/exclude""")
    repo.inside("cd lib; touch base; git status -s; echo draft > draft")
    repo.host("cd lib; c mine")
    assert repo.inside("git -C lib status -s") == "?? draft"
    look = f"for d in . lib side plain fresh; do (cd $d; {LOOK}); done"
    seen = repo.inside(f"""
        (cd lib; c inner); git commit -qam bump; (cd side; c aside); (cd plain; c first)
        git clone -q --depth 1 file://$PWD/lib fresh; git -C fresh remote remove origin
        git worktree add -q extra; (cd extra; c more); {look}""")
    assert "plain folder" in repo.apply("extra/.gitmodules")
    assert repo.host(look) == seen


def test_repositories_that_are_ignored_or_lie_outside_are_left_alone(repo):
    repo.host("""git init -q ../other; (cd ../other; c base; git worktree add -q ../work/side)
                 echo build > .gitignore""")
    repo.inside("git clone -q --no-hardlinks . build/dep; cd side; rm .git;"
                "git init -q -b planted; c x")
    result = repo.project.weir("session", "apply", "r", "--skip-ignored", "--skip-conflicts")
    assert result.returncode == 1 and "outside the workspace" in result.stderr
    assert "planted" not in repo.host("git -C ../other branch")
    assert not (repo.root / "build").exists()


def test_large_files_come_back_if_they_match_their_names(repo):
    good, bad = hashlib.sha256(b"large\n").hexdigest(), "a" * 64
    paths = [f".git/lfs/objects/{it[:2]}/{it[2:4]}/{it}" for it in (good, bad)]
    repo.inside(f"c three; for f in {' '.join(paths)};"
                "do mkdir -p ${f%/*}; echo large > $f; done")
    assert "is damaged" in repo.apply()
    assert [(repo.root / path).exists() for path in paths] == [True, False]


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock", "HEAD.lock"])
def test_an_apply_that_fails_midway_can_be_run_again(repo, lock):
    seen = repo.inside(f"c three; git switch -qc topic; c four; git tag v1; {LOOK}")
    (repo.root / ".git" / lock).touch()
    result = repo.project.weir("session", "apply", "r")
    assert result.returncode and lock in result.stderr
    (repo.root / ".git" / lock).unlink()
    repo.apply()
    assert repo.host(LOOK) == seen
