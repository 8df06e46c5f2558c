"""--review: the copy-on-write workspace, and its snapshots, restores and forks."""

import errno
import json
import os
import signal
import subprocess

import pytest
from conftest import (ALLOW_COMMANDS, PUSH_GATE, REFUSED, WEIR_FAILED, also_in_vm, eventually,
                      forbid, needs_root, not_in_vm)

pytestmark = pytest.mark.root_too

# Makes `count` seeded changes of every kind, and prints all that is in the workspace.
MEDDLER = r"""
import json, os, random, shutil, stat, sys
dice, count = random.Random(sys.argv[1]), int(sys.argv[2])

def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)

def anywhere():
    return "/".join(dice.choices("abc", k=dice.randint(1, 3)))

def write(path, mode):
    with open(path, mode) as file:
        file.write(str(dice.random()))

changes = [
    lambda p: write(p, "w"), lambda p: write(p, "a"), remove, os.makedirs, os.mkfifo,
    lambda p: (remove(p), os.mkdir(p)), lambda p: (remove(p), write(p, "w")),
    lambda p: os.symlink("nowhere/" + anywhere(), p), lambda p: os.rename(p, anywhere()),
    lambda p: os.chmod(p, dice.choice([0o700, 0o755, 0o750])), lambda p: os.link(p, anywhere()),
]
for _ in range(count):
    path, change = anywhere(), dice.choice(changes)
    try:
        if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
            change = remove
        change(path)
    except OSError:
        pass

found = {}
for folder, folders, files in os.walk("."):
    for path in (os.path.join(folder, name) for name in folders + files):
        status = os.lstat(path)
        found[path] = [status.st_mode]
        if stat.S_ISREG(status.st_mode):
            found[path] += [open(path).read(), status.st_mtime_ns]
        elif stat.S_ISLNK(status.st_mode):
            found[path] += [os.readlink(path)]
print(json.dumps(found))
"""


def meddler(seed=0, count=0):
    return ["/usr/bin/python3", "-IS", "-c", MEDDLER, str(seed), str(count)]


def fingerprint(folder):
    """Differs after any change there, even one that was undone."""
    return {str(path): (path.lstat().st_ino, path.lstat().st_ctime_ns)
            for path in [folder, *folder.rglob("*")]}


def reviewed(project, name, script, **how):
    return project.weir("run", *project.options, "--review", *(["--name", name] if name else []),
                        "--", "sh", "-c", script, **how)


def verb(project, *arguments, check=True):
    return project.weir("session", *arguments, check=check)


def refusal(project, *arguments):
    result = verb(project, *arguments, check=False)
    assert result.returncode == 2, result
    return result.stderr


def listed(project):
    return {entry["name"]: entry
            for entry in map(json.loads, verb(project, "list", "--json").stdout.splitlines())}


def kept(project, name=""):
    return project.base / "state/weir/reviews" / name


@pytest.fixture
def forks(sessions):
    """Names of sessions to stop at the end."""
    names = []
    yield names
    for name in names:
        said = verb(sessions.project, "stop", name, check=False).stderr
        assert "Sanitizer" not in said and "runtime error" not in said, said


def test_a_review_leaves_the_real_files_alone_and_lasts_until_it_is_discarded(repository):
    project = repository
    project.root = project.root.rename(project.base / "odd, name:with\\=marks")
    project.write("gone/file", "x")
    before = fingerprint(project.root)
    first = reviewed(project, "try", """set -e
        echo new > new; rm -r gone; echo more >> Makefile; git add .; git commit -qm Inside
        git config user.name Agent; git config core.pager evil; echo x > ~/.cache/poison""")
    assert (first.returncode, first.stdout) == (0, "")
    assert "weir session diff try" in first.stderr
    assert fingerprint(project.root) == before

    assert project.out("ls -A ~/.cache | grep poison; git config core.pager; ls") == (
        "Makefile\ngone\nremote.git")
    again = reviewed(project, "try", "ls; git log -1 --format=%s; git config user.name")
    assert again.stdout.split() == ["Makefile", "new", "remote.git", "Inside", "Agent"]
    entry = listed(project)["try"]
    assert (entry["review"], entry["state"], entry["workspace"]) == (
        True, "stopped", str(project.root))
    assert verb(project, "list").stdout.splitlines()[1].split()[:2] == ["try", "review"]

    direct = project.weir("run", "--name", "try", "--", "touch", "oops")
    assert direct.returncode == WEIR_FAILED and "Add --review" in direct.stderr
    (project.base / "other").mkdir()
    elsewhere = reviewed(project, "try", "true", cwd=project.base / "other")
    assert elsewhere.returncode == WEIR_FAILED and "is a review of" in elsewhere.stderr
    assert "did you mean try?" in refusal(project, "discard", "tri")
    assert "cannot name a session" in refusal(project, "discard", "../sessions")

    verb(project, "discard", "try")
    assert listed(project) == {} and list(kept(project).iterdir()) == []


def test_a_real_folder_can_be_renamed(repository):
    project = repository
    for path in ["src/a", "src/deep/er/b", "full/c", "secrets/key"]:
        project.write(path, path)
    (project.root / "src/link").symlink_to("a")
    (project.root / "src/deep").chmod(0o750 if project.in_vm else 0o555)
    project.git("add", "src")
    project.git("commit", "-qm", "More")
    project.configure(files={"hide": [str(project.root / "secrets/key")]})
    before = fingerprint(project.root)
    result = reviewed(project, "x", """
        attempt() { perl -e 'rename $ARGV[0], $ARGV[1] or print $! + 0, " "' "$@"; }
        attempt src full; attempt secrets open; attempt src /tmp/src
        git mv src lib && git status -s lib src | cut -c1 | xargs
        ls -A . full; cat lib/link lib/deep/er/b; stat -c %a lib/deep""")
    assert result.stdout.split() == [
        str(errno.ENOTEMPTY), str(errno.EBUSY), str(errno.EXDEV), *"RRR",
        *".: .git .gitignore Makefile full lib remote.git secrets full: c".split(),
        "src/asrc/deep/er/b" + ("750" if project.in_vm else "555")], result.stderr
    assert fingerprint(project.root) == before


# Confines itself to making and removing folders and files in ./open, and tries some renames.
LANDLOCKED = r"""
import ctypes, errno, os, struct
libc, REMOVE_AND_MAKE = ctypes.CDLL(None), 0x1b0
rules = libc.syscall(444, struct.pack("Q", REMOVE_AND_MAKE), 8, 0)
if rules >= 0:
    libc.syscall(445, rules, 1, struct.pack("=Qi", REMOVE_AND_MAKE, os.open("open", os.O_PATH)), 0)
    libc.syscall(446, rules, 0)
for old in ["open/real", "open/real2", "open/file", "shut/real", "shut/file"] * (rules >= 0):
    try:
        print(os.rename(old, old + "2"))
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def test_a_program_can_confine_itself_with_landlock(project):
    for path in ["open/real/a", "open/file", "shut/real/a", "shut/file"]:
        project.write(path, path)
    project.write("script", LANDLOCKED)
    script = "/usr/bin/python3 -IS script; ls -A open shut; cat open/real22/a"
    output = reviewed(project, "x", script).stdout.split()
    if output[0] == "open:" and not project.run("/usr/bin/python3", "-IS", "script").stdout:
        pytest.skip("this kernel has no Landlock")
    assert output == (
        "None None None EACCES EACCES open: file2 real22 shut: file real open/real/a".split())


def test_a_review_without_changes_is_not_kept(project):
    project.write("folder/file", "same")
    untouched = "touch folder/lock; rm folder/lock; printf same > folder/file"
    assert reviewed(project, None, untouched, check=True).stderr == ""
    assert list(kept(project).iterdir()) == []
    assert reviewed(project, "idle", untouched, check=True).stderr == ""
    assert listed(project) == {}
    project.weir("run", "--name", "idle", "--", "true", check=True)

    said = reviewed(project, None, "rm -r folder; mkdir folder", check=True).stderr
    (name,) = listed(project)
    assert f"weir session diff {name}" in said


def test_a_linked_worktrees_git_folder_is_reviewed_too(repository):
    project = repository
    project.git("worktree", "add", "-q", str(project.base / "linked"))
    main, project.root = project.root, project.base / "linked"
    before = fingerprint(main), fingerprint(project.root)
    reviewed(project, "try", "echo a > a && git add a && git commit -qm Inside", check=True)
    assert reviewed(project, "try", "git log -1 --format=%s").stdout == "Inside\n"
    assert (fingerprint(main), fingerprint(project.root)) == before

    # A `.git` of the agent's own making leads to no folder that the review does not cover.
    pointer = (project.root / ".git").read_text()
    (project.root / ".git").unlink()
    reviewed(project, "forged", f"echo '{pointer}' > pointer", check=True)
    (kept(project, "forged") / "layers/0/pointer").rename(kept(project, "forged") / "layers/0/.git")
    assert reviewed(project, "forged", f"touch {main}/.git/mark").returncode != 0
    assert fingerprint(main) == before[0]


def test_the_history_the_policy_and_hidden_files_are_the_real_ones(sessions):
    project = sessions.project
    project.write("weir.json", json.dumps({"history": "log/history.db", "policy": ["policy.dw"],
                                           "files": {"hide": [".env", "later/key"]}}))
    project.write("policy.dw", ALLOW_COMMANDS)
    project.weir("trust", check=True)
    session = sessions.start("--review")
    assert session.out("cat log/history.db log/history.db-wal .env later/key 2>&1 | wc -l") == "4"
    assert project.action(program="wc")["state"] == "done"

    project.write("new.dw", forbid('context.input.program == "id"')).rename(
        project.root / "policy.dw")
    project.weir("trust", check=True)
    verb(project, "reload", session.name)
    assert session.exec("id").returncode == REFUSED

    project.write(".env", "secret")
    project.write("later/key", "secret")
    eventually(lambda: session.sh("cat .env later/key").stderr.count("Permission denied") == 2)

    session.call("files.snapshot")
    session.out("touch log/made")
    session.call("files.restore")
    assert "secret" not in session.sh("cat .env later/key").stdout
    assert session.sh("test -e log/made || echo x > policy.dw").returncode != 0
    assert not (project.root / "log/made").exists()
    session.stop()
    assert [path.name for path in kept(project, session.name).glob("layers/0/**/*")] == ["log"]
    assert project.action(program="id")["state"] == "refused"


def test_what_cannot_be_reviewed_stops_the_start(project):
    (project.root / "volume").mkdir()
    project.wrapper = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs x volume && exec "$@"', "-"]
    mounted = reviewed(project, "x", "touch made")
    assert mounted.returncode == WEIR_FAILED
    assert f"mounted at {project.root}/volume" in mounted.stderr

    (project.base / "ram").mkdir()
    project.env["XDG_STATE_HOME"] = str(project.base / "ram")
    project.wrapper[4] = 'mount -t ramfs x ../ram && exec "$@"'
    unfit = reviewed(project, "x", "touch made")
    assert unfit.returncode == WEIR_FAILED and "Set XDG_STATE_HOME" in unfit.stderr

    project.wrapper = []
    project.env["XDG_STATE_HOME"] = str(project.root / "state")
    inside = reviewed(project, "x", "touch made")
    assert inside.returncode == WEIR_FAILED and "state lies inside it" in inside.stderr
    assert listed(project) == {} and not (project.root / "made").exists()


@needs_root
def test_root_reviews_another_users_workspace(project):
    project.write("folder/file", "old")
    subprocess.run(["chown", "-R", "1234:1234", project.root], check=True)
    before = fingerprint(project.root)
    assert reviewed(project, "x", "echo new >> folder/file && cat folder/file").stdout == "oldnew\n"
    assert fingerprint(project.root) == before


@not_in_vm("each restore takes a second; test_try_inspect_and_roll_back has one")
@pytest.mark.parametrize("seed", range(int(os.environ.get("WEIR_REVIEW_SEEDS", "1"))))
def test_every_snapshot_is_restored_exactly(sessions, seed):
    project = sessions.project
    for path in ["a/a/a", "a/a/b", "a/b/c", "a/c", "b/a/a", "b/b", "c"]:
        project.write(path, path)
    before = fingerprint(project.root)
    session = sessions.start("--review", "--name", "x")

    def look(*change):
        return json.loads(session.exec(*meddler(*change), check=True).stdout)

    states = {}
    for turn in range(6):
        seen = look(f"{seed}/{turn}", 25 if turn else 0)
        states[session.call("files.snapshot")["label"]] = seen
        if turn % 2:
            session.call("files.restore", label=str(turn // 2 + 1))
    for label in "4261":
        session.call("files.restore", label=label)
        assert look() == states[label]
    session.stop()
    assert not [path for path in kept(project, "x").glob("layers/0/*") if path.is_file()]

    for label in "35":
        verb(project, "restore", "x", label)
        seen = project.weir("run", "--review", "--name", "x", "--", *meddler(), check=True)
        assert json.loads(seen.stdout) == states[label]
    assert fingerprint(project.root) == before


@also_in_vm
def test_try_inspect_and_roll_back(sessions):
    project = sessions.project
    project.write("folder/real", "real\n")
    project.write("edited", "first\n")
    session = sessions.start("--review")
    assert session.info["review"] is True
    session.out("perl -e 'rename qw(folder), qw(moved) or die' && mv moved folder")
    session.out("echo second > edited; echo kept > kept")
    assert verb(project, "snapshot", session.name, "good").stdout == "good\n"
    session.out("echo latest > edited; rm -r kept folder; mkdir junk; touch junk/x; cat edited; ls")
    assert verb(project, "restore", session.name).stdout == ""
    assert session.out("ls; cat edited kept folder/real").split() == [
        "edited", "folder", "kept", "second", "kept", "real"]
    assert (project.root / "edited").read_text() == "first\n"
    verb(project, "discard", session.name)
    assert listed(project) == {}


def test_gates_follow_the_tree_and_budgets_never_roll_back(sessions, forks):
    project = sessions.project
    project.make_repository()
    project.policy(PUSH_GATE + """@id("budget") forbid (principal, action, resource)
        when { context.input has program && context.input.program == "id" }
        when temporal {
          (count_within(1h, Action::"shell:exec"::allowed{ input.program: "id" })) >= 1 };""")
    push = ["git", "push", "-q", "origin", "main"]
    project.run("make", "test", check=True)
    session = sessions.start("--review", "--name", "x")
    assert session.exec(*push).returncode == REFUSED
    session.call("files.snapshot")
    session.out("id && make test && git push -q origin main")
    assert not project.pushed()

    forks.append(verb(project, "fork", "x").stdout.strip())
    assert verb(project, "exec", "x-2", "--", *push, check=False).returncode == REFUSED
    assert verb(project, "exec", "x-2", "--", "id", check=False).returncode == REFUSED

    # What is applied shows through every other review.
    verb(project, "exec", "x-2", "--", "touch", "untested")
    verb(project, "apply", "x-2", "untested")
    assert session.exec(*push).returncode == REFUSED

    # Tests that began before a restore count for the tree that they began on.
    session.out("printf 'test:\\n\\t@echo on; read line\\n' > Makefile")
    with session.spawn("make", "test") as testing:
        assert testing.stdout.readline() == "on\n"
        tree = session.call("files.restore")["tree"]
        assert testing.communicate("\n") and testing.returncode == 0
    assert session.exec(*push).returncode == REFUSED
    assert session.exec("id").returncode == REFUSED
    assert project.actions()[-1]["input"]["tree"] == tree
    assert [a["state"] for a in project.actions() if a["input"]["program"] == "id"] == [
        "done", "refused", "refused"]

    session.out("make test")
    session.stop()
    assert reviewed(project, "x", " ".join(push)).returncode == 0
    verb(project, "restore", "x")
    assert reviewed(project, "x", " ".join(push)).returncode == REFUSED


def test_what_waits_for_approval_during_a_restore_is_refused(sessions):
    project = sessions.project
    project.policy(forbid('context.input.program == "id"').replace("@id", '@ask("Sure?") @id'))
    session = sessions.start("--review")
    session.call("files.snapshot")
    with session.spawn("id") as waiting:
        eventually(lambda: [a for a in project.actions() if a["state"] == "held"])
        session.call("files.restore")
        prompt = json.loads(project.weir("approve", "list", "--json").stdout)
        project.weir("approve", "allow", str(prompt["id"]), check=True)
        assert "restored while it waited" in waiting.communicate()[1]
    assert waiting.returncode == REFUSED


def test_a_local_server_works_in_the_review_and_follows_a_restore(sessions):
    project = sessions.project
    script = "while read line; do /bin/echo ran >> made; done"
    project.configure(mcp={"tool": {"command": ["sh", "-c", script], "workspace": "write"}})
    project.policy("permit (principal, action, resource);")
    session = sessions.start("--review")
    session.call("files.snapshot")
    trees = []
    with session.spawn("weir", "mcp", "proxy", "tool") as proxy:
        for number in range(2):
            print(json.dumps({"jsonrpc": "2.0", "id": number, "method": "ping"}), file=proxy.stdin,
                  flush=True)
            eventually(lambda: session.sh("cat made").stdout == "ran\n")
            trees.append(project.actions()[-1]["input"]["tree"])
            session.call("files.restore")
        proxy.kill()
    assert trees == [a["input"]["tree"] for a in project.actions()
                     if a["input"].get("program") == "echo"] and trees[0] != trees[1]
    assert list(project.root.iterdir()) == []


def test_a_fork_has_the_files_and_settings_of_its_origin(sessions, forks):
    project = sessions.project
    project.configure(env={"pass": ["COLOUR"]})
    read, write = os.pipe()
    os.write(write, forbid('context.input.program == "id"').encode())
    os.close(write)
    session = sessions.start("--review", "--name", "x", "--agent", "ada",
                             f"--policy=/dev/fd/{read}", pass_fds=[read],
                             env={**project.env, "COLOUR": "red"})
    os.close(read)

    def inside(name, script):
        return verb(project, "exec", name, "--", "sh", "-c", script).stdout.split()

    session.out("echo early > file")
    session.call("files.snapshot", label="early")
    session.out("echo late > file")
    forks += ["x-2", "back", "deep", "again"]
    info = session.call("files.fork")
    assert (info["name"], info["agent"], info["history"], info["review"]) == (
        "x-2", "ada", session.info["history"], True)
    assert inside("x-2", "cat file; echo $COLOUR; id; echo $?; echo forked > file") == [
        "late", "red", str(REFUSED)]
    assert session.out("cat file") == "late"
    verb(project, "fork", "x", "back", "--from", "early")
    verb(project, "fork", "back", "deep")
    verb(project, "discard", "back")
    assert inside("deep", "cat file; id; echo $?") == ["early", str(REFUSED)]
    assert "already" in refusal(project, "fork", "x", "deep")
    assert "no snapshot labelled never" in refusal(project, "fork", "x", "--from", "never")

    assert "weir session diff x" in session.stop().stderr
    assert json.loads(verb(project, "fork", "x", "again", "--json").stdout)["agent"] == "ada"
    assert inside("again", "cat file") == ["late"]
    (project.base / "weir.json").write_text("{")
    assert "the fork did not start" in refusal(project, "fork", "x", "broken")
    assert set(listed(project)) == {"x", "x-2", "deep", "again"}
    assert list(project.root.iterdir()) == []


@not_in_vm("the host copies the files in the same way")
def test_snapshots_take_whatever_the_agent_leaves_and_share_what_is_unchanged(sessions):
    project = sessions.project
    outside = project.write(project.base / "outside/file", "precious")
    before = fingerprint(outside.parent)
    project.write("folder/file", "real")
    session = sessions.start("--review", "--name", "x")
    session.out("""truncate -s 1G sparse; echo end >> sparse; echo x > one; ln one two
        mkdir locked; echo x > locked/file; chmod 0 locked/file locked; sleep 0.02""")
    first = session.call("files.snapshot")
    assert (first["label"], first["files"], first["settled"]) == ("1", 4, True)
    session.out(f"echo y >> one; rm -r folder; ln -s {outside.parent} folder")
    verb(project, "snapshot", "x", "linked")

    def copy(label, name):
        return next(kept(project, "x").glob(f"snapshots/*-{label}/0/{name}")).lstat()

    assert copy("1", "sparse").st_blocks < 100
    assert copy("1", "sparse").st_ino == copy("linked", "sparse").st_ino
    assert copy("1", "one").st_ino == copy("1", "two").st_ino != copy("linked", "one").st_ino

    session.out("mkdir -p $(printf 'd/%.0s' $(seq 300))")
    assert "nested more than 200 deep" in refusal(project, "snapshot", "x")
    session.call("files.restore", label="1")
    assert session.out("ls; cat folder/file two").split() == [
        "folder", "locked", "one", "sparse", "two", "realx"]
    assert fingerprint(outside.parent) == before

    assert "already" in refusal(project, "snapshot", "x", "linked")
    assert "cannot name a snapshot" in refusal(project, "snapshot", "x", "../up")
    assert session.connect().error("files.restore", lable="1").code == -32602
    assert [each["label"] for each in session.call("files.snapshots")["snapshots"]] == [
        "1", "linked"]
    verb(project, "discard", "x", "linked")
    assert json.loads(verb(project, "snapshots", "x", "--json").stdout) == first

    # A session that is killed halfway through a restore leaves this mark.
    session.out("touch half")
    (kept(project, "x") / "restoring").write_text("1")
    session.kill(signal.SIGKILL)
    eventually(lambda: listed(project)["x"]["state"] == "killed")
    assert reviewed(project, "x", "ls; tail -c 4 sparse; stat -c %a locked").stdout.split() == [
        "folder", "locked", "one", "sparse", "two", "end", "0"]


def test_a_session_without_review_has_no_snapshots(session):
    assert session.info["review"] is False
    assert "start one with --review" in session.connect().error("files.snapshot").message
    assert "started without --review" in refusal(session.project, "snapshot", session.name)


@pytest.mark.any_user
def test_files_that_a_crash_may_have_emptied_are_not_applied_unasked(project):
    project.write("notes", "real")
    mark = kept(project, "try") / "unsynced"
    project.options += ["--review", "--name", "try"]
    session = project.start("sh", "-c", "echo new > notes; echo ready; read line")
    del project.options[-3:]
    assert session.stdout.readline() == "ready\n" and mark.is_symlink()
    session.communicate("\n")
    assert not mark.is_symlink()

    # As a power cut leaves it. A further session does not make it whole.
    mark.symlink_to("another boot")
    (kept(project, "try") / "layers/0/notes").write_text("")
    reviewed(project, "try", "true", check=True)
    assert "the machine went down" in verb(project, "diff", "try").stderr
    refused = verb(project, "apply", "try", check=False)
    assert refused.returncode == 1 and "--allow after-crash" in refused.stderr
    assert (project.root / "notes").read_text() == "real"
    verb(project, "apply", "try", "--allow", "after-crash")
    assert (project.root / "notes").read_text() == ""

    reviewed(project, "try", "echo again > notes", check=True)
    verb(project, "apply", "try")
    assert (project.root / "notes").read_text() == "again\n"
