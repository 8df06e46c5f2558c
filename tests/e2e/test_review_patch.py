"""`weir session diff` and `apply`: what comes back from a review, and what must not."""

import inspect
import json
import os
import pty
import random
import resource
import select
import shutil
import signal
import stat

import isolations
import pytest
from conftest import PUSH_GATE, REFUSED, WEIR, also_in_vm, needs_root

pytestmark = pytest.mark.any_user


def work(project, script):
    """Runs a shell script in the review `r`."""
    return project.weir("run", "--review", "--name", "r", "--", "sh", "-ec", script, check=True)


def diff(project, *words, **how):
    return project.weir("session", "diff", "r", *words, **how)


def apply(project, *words, **how):
    return project.weir("session", "apply", "r", *words, **how)


def pending(project, *words, fact="status"):
    listing = json.loads(diff(project, "--json", "--stat", *words, check=True).stdout)
    return {file["path"]: file[fact] for file in listing["files"] if file[fact]}


def picture(root):
    """What a patch can carry: each file's bytes and whether it runs, and each link's text."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[os.path.relpath(path, root)] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = file.read(), bool(mode & 0o100)
    return found


def patched_copy(project):
    """A copy of the real workspace, after `git apply` of the diff."""
    copy, patch = project.base / "copy", project.base / "patch"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project.root, copy, symlinks=True)
    with open(patch, "wb") as file:
        diff(project, stdout=file, check=True)
    project.git("apply", "--whitespace=nowarn", patch, cwd=copy)
    return copy


def on_terminal(project, *words, answers=()):
    """Runs `weir session WORDS`, answers its questions, and returns all that it showed."""
    master, slave = pty.openpty()
    answers, shown, asked = list(answers), b"", 0
    with project.spawn(WEIR, "session", *words, stdin=slave, stdout=slave, stderr=slave):
        os.close(slave)
        try:
            while select.select([master], [], [], 30)[0]:
                shown += os.read(master, 65536)
                if shown.count(b"[y/N]") > asked:
                    asked += 1
                    os.write(master, answers.pop(0))
        except OSError:
            pass
        finally:
            os.close(master)
    assert not answers
    return shown


@pytest.fixture
def session(project):
    """Runs shell scripts in a session on the review `r`, which it starts at the first."""
    started = []

    def run(script):
        if not started:
            started.append(project.weir("session", "start", "--review", "--name", "r",
                                        *isolations.FLAGS[project.isolation], check=True))
        return project.weir("session", "exec", "r", "--", "sh", "-ec", script, check=True).stdout

    yield run
    project.weir("session", "stop", "r")


NAMES = ["a", "b", "c", "a.b", "two words", "tab\there", 'q"uote', "back\\slash", "new\nline", "é",
         "\udcff", "-dash", "end ", "\x1b[2J", "dev"]
LINES = [b"one\n", b"two\n", b"\n", b"dos\r\n", b" \t\n", b"--- a/x\n", b"\\ No\n", b"\xff\x1b\n"]


def random_contents(rng):
    kind = rng.random()
    if kind < 0.2:
        return rng.randbytes(rng.choice([0, 1, 52, 53, 3000])) + b"\0" * (kind < 0.15)
    lines = b"".join(rng.choices(LINES, k=rng.choice([0, 1, 5, 40])))
    return lines + b"last" * (kind < 0.5)


def grow(rng, folder, depth):
    """Makes or changes a random tree."""
    for name in rng.sample(NAMES, 9 if depth == 2 else 4):
        path, choice = folder / name, rng.random()
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and choice < 0.5:
            grow(rng, path, depth - 1)
        elif path.is_file() and not path.is_symlink() and choice < 0.2:
            path.chmod(path.stat().st_mode ^ 0o111)
        elif path.is_file() and not path.is_symlink() and choice < 0.5:
            old = path.read_bytes()
            cut = rng.randint(0, len(old))
            path.write_bytes(old[:cut] + random_contents(rng) + old[cut + rng.randint(0, 9):])
        else:
            shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
            choice = rng.random()
            if choice < 0.3 and depth > 0:
                path.mkdir()
                (path / "keep").write_bytes(random_contents(rng))
                grow(rng, path, depth - 1)
            elif choice < 0.45:
                path.symlink_to(rng.choice(["/nowhere", "../nowhere", "no\nwhere"]))
            elif choice < 0.85:
                path.write_bytes(random_contents(rng))
                path.chmod(rng.choice([0o644, 0o755]))


def grow_many(root, seed):
    for number in range(10):
        (root / str(number)).mkdir(exist_ok=True)
        grow(random.Random(seed + number), root / str(number), 2)


def test_git_apply_and_weir_apply_both_give_the_tree_that_the_agent_left(project):
    grow_many(project.root, 0)
    expected = project.base / "expected"
    shutil.copytree(project.root, expected, symlinks=True)
    grow_many(expected, 200)
    before = picture(project.root)
    program = "\n".join([
        "import pathlib, random, shutil", f"NAMES, LINES = {ascii(NAMES)}, {LINES}",
        *map(inspect.getsource, [random_contents, grow, grow_many]),
        "grow_many(pathlib.Path(), 200)"])
    project.weir("run", "--review", "--name", "r", "--", "/usr/bin/python3", "-c", program,
                 check=True)

    assert picture(patched_copy(project)) == picture(expected) != before
    assert picture(project.root) == before
    files = json.loads(diff(project, "--json").stdout)["files"]
    kinds = {None, "file", "link", "folder"}
    assert {(file["was"], file["type"]) for file in files} >= {
        (was, now) for was in kinds for now in kinds if {was, now} - {None, "folder"}}
    apply(project, check=True)
    assert picture(project.root) == picture(expected)
    assert (diff(project, check=True).stdout, apply(project, check=True).stdout) == ("", "")
    assert project.weir("session", "list", "--json").stdout == ""


@also_in_vm
def test_a_review_is_listed_and_applied_by_path_while_its_session_goes_on(project, session):
    for name in ["src/a.c", "src/gone.c", "b", "touched", "old/x"]:
        project.write(name, "1\n")
    session("echo 2 >> src/a.c; rm -r src/gone.c old; chmod +x b; touch touched; mkdir -p new/d e;"
            "echo n > new/d/n; echo m > new/m; ln -s b link; mkfifo pipe")
    listing = diff(project, "--stat", check=True)
    assert [" ".join(line.split()) for line in listing.stdout.splitlines()] == [
        "modified mode b", "added folder e", "added link link", "added +1 -0 new/d/n",
        "added +1 -0 new/m", "deleted +0 -1 old/x", "modified +1 -0 src/a.c",
        "deleted +0 -1 src/gone.c", "8 changed, +4 -2"]
    assert "pipe is a pipe" in listing.stderr and "--expect" in listing.stderr
    assert "+2\n" in json.loads(diff(project, "--json", "src/a.c").stdout)["patch"]

    assert apply(project, "--dry-run", "b", check=True).stdout.split() == ["modified", "b"]
    done = apply(project, "a.c", "../new/d", cwd=project.root / "src", check=True)
    assert done.stdout.split() == ["added", "new/d/n", "modified", "src/a.c"]
    assert set(pending(project)) == {"b", "e", "link", "new/m", "old/x", "src/gone.c"}
    for path, complaint in [("typo", "neither"), ("../x", "outside"), (".git/HEAD", "git's own")]:
        refused = apply(project, path)
        assert refused.returncode == 2 and complaint in refused.stderr

    seen = json.loads(diff(project, "--json").stdout)["digest"]
    session("echo 3 >> src/a.c")
    stale = apply(project, "--expect", seen)
    assert stale.returncode == 1 and "--expect" in stale.stderr and stale.stdout == ""
    apply(project, "--expect", json.loads(diff(project, "--json").stdout)["digest"], check=True)
    assert (project.root / "src/a.c").read_text() == "1\n2\n3\n"
    assert sorted(os.listdir(project.root)) == ["b", "e", "link", "new", "src", "touched"]

    project.write("src/a.c", "the host's\n")
    project.write("src/gone.c", "back\n")
    assert pending(project) == {}
    session("rm new/m")
    assert pending(project) == {"new/m": "deleted"}
    project.write("new/mine", "the host's\n")
    project.weir("session", "stop", "r", check=True)
    assert pending(project) == {"new/m": "deleted"}


def test_what_the_host_has_changed_meanwhile_is_refused(repository, session):
    project = repository
    for name in ["edited", "removed", "tracked", "same", "stamped", "kept", "moved", "d/x", "s/x",
                 "spare/x", "old/x"]:
        project.write(name, "base\n")
    project.git("add", "tracked")
    session("for f in edited removed created same stamped s/x; do echo agent >> $f; done;"
            "sed -i s/b/c/ tracked; rm -r kept d")
    project.write("edited", "host\n")
    project.write("created", "host\n")
    project.write("same", "base\nagent\n")
    project.write("kept", "host\n")
    project.write("d/new", "host\n")
    project.host("sh", "-ec", "rm -r removed tracked s; sleep 0.02; mv spare s;"
                 "mv old d; touch d/old/t; rm d/old/t")
    conflicts = {"edited", "removed", "tracked", "created", "kept", "d/new", "d/old/x", "s/x"}
    assert set(pending(project, fact="conflict")) == conflicts
    session("mv moved renamed; echo more >> renamed")
    project.write("stamped", "base\n")

    warned = diff(project, check=True).stderr
    assert "host has changed" in warned and "edited was changed" in warned
    before = picture(project.root)
    refused = apply(project, "--json")
    assert refused.returncode == 1 and picture(project.root) == before
    assert {each["path"] for each in json.loads(refused.stdout)["conflicts"]} == conflicts

    assert apply(project, "--skip-conflicts").returncode == 1
    assert set(pending(project)) == conflicts
    assert sorted(os.listdir(project.root / "d")) == ["new", "old"]
    apply(project, "edited", "--overwrite", "edited", check=True)
    assert (project.root / "edited").read_text() == "base\nagent\n"


def test_a_review_can_be_resumed_after_a_partial_apply(project):
    project.write("a", "1\n")
    project.write("twin", "1\n")
    os.link(project.root / "twin", project.root / "other")
    work(project, "echo 2 >> a; echo b > b; rm twin other")
    apply(project, "a", "twin", check=True)
    apply(project, "a", "twin", check=True)
    work(project, "echo 3 >> a")
    apply(project, "a", "other", check=True)
    project.write("a", "host\n")
    assert work(project, "cat a b").stdout == "host\nb\n"
    assert pending(project) == {"b": "added"}

    project.write("b", "host\n")
    work(project, "echo agent >> a")
    assert set(pending(project, fact="conflict")) == {"b"}
    (project.root / "b").unlink()
    apply(project, check=True)
    assert picture(project.root) == {"a": (b"host\nagent\n", False), "b": (b"b\n", False)}


HAZARDS = [".envrc", "sub/.ENVRC", ".vscode/tasks.json", ".husky/pre-commit", "sub/weir.json",
           "more.dw", ".mcp.json", ".claude/commands/x.md", ".gitmodules", "bare/config",
           "bare/HEAD", "hooks/b/config", "hooks/b/HEAD", "clean", "linked", "scripts/env",
           ".Idea./x"]


def test_files_that_would_run_on_the_host_each_need_a_yes(repository):
    project = repository
    project.write("scripts/env", "")
    project.write("clean", "")
    (project.root / ".nvim.lua").symlink_to("scripts/env")
    (project.root / "scripts/.envrc").symlink_to("../linked")
    project.git("add", "scripts")
    work(project, f"for f in {' '.join(HAZARDS)} plain tools/x later/pre-push shared.ini h/p \\\n"
         "get-token node_modules/p/.vscode/x nested/.git/config nested/.git/hooks/x nested/f; do\n"
         "mkdir -p $(dirname $f); echo '# agent' > $f; done; ln -s h .githooks")
    project.git("config", "core.hooksPath", "later")
    project.git("config", "include.path", "../shared.ini")
    project.git("config", "filter.x.clean", "sh ./clean")
    project.write("get-token", "# agent\n")
    project.write("weir.json", json.dumps({"grammars": ["tools/x"]}))
    held = {*HAZARDS, "later/pre-push", "shared.ini", "tools/x", ".githooks", "h/p"}
    nested = {"nested/.git/config", "nested/.git/hooks/x"}
    assert set(pending(project, fact="hazard")) == held | nested
    called_out = diff(project, check=True)
    assert all(f"  {name} " in called_out.stderr for name in held | {"nested/.git"})
    assert "nested/.git" not in called_out.stdout

    partly = apply(project, "--allow", ".", "--allow", "sub")
    assert partly.returncode == 1 and "--allow" in partly.stderr
    assert set(pending(project)) == held | nested
    assert (project.root / "nested/f").exists() and not (project.root / ".vscode").exists()
    assert apply(project, ".envrc").returncode == 1
    apply(project, "--allow", ".vscode", "--allow", "nested/.git", "--allow", "./more.dw")
    assert set(pending(project)) == held - {".vscode/tasks.json", "more.dw"}

    shown = on_terminal(project, "apply", "r", ".envrc", ".mcp.json", answers=[b"y\n", b"\n"])
    assert b"+# agent" in shown and b".envrc is run by" in shown
    assert (project.root / ".envrc").exists() and not (project.root / ".mcp.json").exists()


def test_a_held_file_can_follow_the_commit_that_tracks_it(repository):
    work(repository, "echo > .envrc; echo > plain; git add .; git commit -qm Both")
    assert apply(repository).returncode == 1
    apply(repository, "--allow", ".envrc", check=True)
    assert repository.git("status", "--short") == ""
    assert repository.git("log", "-1", "--format=%s") == "Both"


def test_no_link_leads_an_apply_outside_and_no_special_mode_comes_back(project):
    outside = project.write(project.base / "outside/file", "safe\n").parent
    (project.root / "was_link").symlink_to(outside)
    (project.root / "to_file").symlink_to(outside / "file")
    os.link(outside / "file", project.root / "hard")
    project.write("swapped/file", "1\n")
    project.write("becomes_link/file", "1\n")
    project.write("private", "1\n", 0o600)
    work(project, f"""rm -r was_link to_file becomes_link; mkdir was_link locked
        ln -s {outside} becomes_link
        for f in was_link/file to_file hard swapped/file private locked/f id; do echo x > $f; done
        /usr/bin/python3 -c 'import os; os.setxattr("id", "user.x", b"1")' || true
        chmod 4777 id || chmod 777 id; chmod 0 locked/f locked; chmod 666 private""")
    shutil.rmtree(project.root / "swapped")
    (project.root / "swapped").symlink_to(outside)
    assert "safe" not in diff(project, "was_link", "to_file", "becomes_link", check=True).stdout
    assert apply(project, "swapped/file", "--skip-conflicts").returncode == 1
    apply(project, "--overwrite", "swapped", check=True, umask=0o022)
    assert picture(outside) == {"file": (b"safe\n", False)}
    assert (project.root / "locked/f").read_text() == (project.root / "hard").read_text() == "x\n"
    assert os.readlink(project.root / "becomes_link") == str(outside)
    modes = [stat.S_IMODE((project.root / name).stat().st_mode) for name in ("id", "private")]
    assert modes == [0o755, 0o600] and os.listxattr(project.root / "id") == []


@needs_root
def test_root_applies_as_the_workspaces_owner(project):
    os.chown(project.root, 1234, 1234)
    work(project, "mkdir d; echo > d/f; ln -s d l; git init -q; git add .; git commit -qm All")
    apply(project, check=True)
    assert (project.root / ".git/index").exists()
    assert {path.lstat().st_uid for path in project.root.rglob("*")} == {1234}


def test_the_agents_text_stays_text_on_a_terminal(project):
    work(project, r"""name=$(printf 'x\033[2J'); mkdir "$name"
        printf '\033]0;title\007\r' > "$name/.envrc"; printf '\0\033' > binary""")
    for words in [("diff", "r"), ("diff", "r", "--stat"), ("diff", "r", "--json"),
                  ("apply", "r", "--dry-run")]:
        shown = on_terminal(project, *words)
        assert b"[2J" in shown and b"\x1b" not in shown and b"\x07" not in shown


def test_a_review_that_cannot_be_listed_is_not_taken_for_blank(project):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    work(project, "echo kept > new")
    upper, = project.home.parent.rglob("reviews/r/layers/0")
    project.host("strace", "-o", "/dev/null", "-P", upper, "-e", "inject=getdents64:error=EIO",
                 WEIR, "run", "--isolation=namespaces", "--review", "--name", "r", "--", "true",
                 check=False)
    assert "+kept" in project.weir("session", "diff", "r", check=True).stdout


def test_an_interrupted_apply_is_finished_by_the_next(project):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    for name in ["edit", "gone/x", "to_folder", "to_file/x", "z"]:
        project.write(name, "old\n")
    work(project, "rm -r gone to_folder to_file; mkdir to_folder; ln -s edit link;"
         "for f in edit to_folder/x to_file new z; do echo new > $f; done;"
         "head -c 300000 /dev/zero | tr '\\0' x > large")
    before, expected = picture(project.root), picture(patched_copy(project))

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100000, 100000))

    def killed_at(call, count):
        result = project.host("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                              f"inject={call}:signal=KILL:when={count}", WEIR, "session", "apply",
                              "r", check=False)
        for path, contents in picture(project.root).items():
            assert path.endswith(".tmp") or contents in (before.get(path), expected.get(path))
        return result.returncode == -signal.SIGKILL

    assert killed_at("unlinkat", 2) and killed_at("mkdirat", 1) and killed_at("renameat", 1)
    assert killed_at("linkat", 2) and killed_at("sendfile", 2)
    full = apply(project, preexec_fn=small_disk)
    assert full.returncode == 2 and "large" in full.stderr and "apply it again" in full.stderr
    assert killed_at("renameat2", 1)
    apply(project, check=True)
    assert picture(project.root) == expected


def test_ignored_files_can_be_left_out_by_the_real_repositorys_rules(project):
    project.git("init", "-q", "--object-format=sha256")
    project.write(".gitignore", "build/\n*.o\n")
    project.write("kept.o", "\0")
    project.git("add", "-f", "kept.o")
    work(project, "mkdir -p build/empty; echo hidden >> .gitignore;"
         "for f in build/x a.o kept.o hidden; do echo 1 >> $f; done")
    assert picture(patched_copy(project))["kept.o"] == (b"\0001\n", False)
    assert set(pending(project, "--skip-ignored")) == {".gitignore", "hidden", "kept.o"}
    apply(project, "--skip-ignored", check=True)
    assert set(pending(project)) == {"a.o", "build/x", "build/empty"}
    assert not (project.root / "build").exists()


def test_git_takes_the_patch_of_a_workspace_that_is_a_part_of_a_repository(repository):
    repository.write("p/f", "old\n")
    repository.weir("run", "--review", "--name=r", "--workspace=p", "--", "sh", "-c",
                    f"echo new > {repository.root}/p/f", check=True)
    repository.host("git", "-C", "p", "apply", input=diff(repository, check=True).stdout)
    assert (repository.root / "p/f").read_text() == "new\n"


def test_large_files_deep_folders_and_stale_objects(project):
    project.write("long", "".join(f"{number}\n" for number in range(30000)))
    project.write("mixed", "".join(f"{number}\n{number % 3}\n" for number in range(5000)))
    work(project, "sed -i '0~10s/$/x/' long; sed -i '0~7{h;d}; 0~17G; 0~5s/1/2/' mixed;"
         "truncate -s 300M sparse; echo end >> sparse;"
         "echo > z.o; touch -d 2001-01-01 z.o; echo > a.c;"
         "deep=$(printf 'd/%.0s' $(seq 150)); mkdir -p $deep; echo > ${deep}f")
    assert pending(project, "long", fact="added") == {"long": 3000}
    short = diff(project)
    assert short.returncode == 1 and "sparse is larger than" in short.stderr
    project.git("apply", "--include=mixed", input=short.stdout)
    assert "mixed" not in pending(project)
    apply(project, check=True)
    sparse, stale, source = [(project.root / name).stat() for name in ("sparse", "z.o", "a.c")]
    assert sparse.st_size == (300 << 20) + 4 and sparse.st_blocks < 1000
    assert stale.st_mtime_ns < source.st_mtime_ns and source.st_mtime - stale.st_mtime < 1
    assert (project.root / ("d/" * 150 + "f")).exists()


def test_an_apply_closes_the_real_trees_gate_in_running_sessions_too(repository):
    project = repository
    project.policy(PUSH_GATE)
    work(project, "echo > new")
    project.weir("session", "start", "--name", "real", *project.options,
                 *isolations.FLAGS[project.isolation], check=True)
    try:
        def run(line):
            return project.weir("session", "exec", "real", "--", *line.split()).returncode

        assert (run("make test"), run("git push -q origin main")) == (0, 0)
        apply(project, check=True)
        assert run("git push -q origin main") == REFUSED
        assert run("make test") == 0
        project.run("git", "push", "-q", "origin", "main", check=True)
        (mark := project.history().with_name("applied")).unlink()
        mark.symlink_to(mark)
        assert run("git push -q origin main") == REFUSED  # though the first test run would do
    finally:
        project.weir("session", "stop", "real")
