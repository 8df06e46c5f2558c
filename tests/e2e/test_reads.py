"""`fs:read`: what counts as a read, by every route, and that it is recorded in time."""

import os
import shutil
import subprocess

import pytest
from conftest import (ALLOW_COMMANDS, REFUSED, WEIR_FAILED, also_in_vm, eventually, needs_root,
                      not_in_vm)
from network import PYTHON
from sabotage import Board, Fault

pytestmark = pytest.mark.any_user


def after_reading(*globs, refused='action == Action::"shell:exec"',
                  condition='context.input.program == "uname"'):
    """A rule that refuses something once a file like one of those has been read."""
    return "".join(
        f'forbid (principal, {refused}, resource) when {{ {condition} }} when temporal {{'
        f' formerly within 1h Action::"fs:read"::allowed{{ input.path like "{glob}" }} }};\n'
        for glob in globs)


def watch(project, *globs):
    project.policy(ALLOW_COMMANDS + after_reading(*globs))


def reads(project):
    return [row["input"]["path"] for row in project.actions() if row["action"] == "fs:read"]


def reads_by_step(project):
    """For each `/bin/echo NAME`, the paths that were read since the one before."""
    steps, paths = {}, set()
    for row in project.actions():
        if row["action"] == "fs:read":
            paths.add(row["input"]["path"])
        elif row["input"].get("program") == "echo":
            steps[row["input"]["command"].split()[1]], paths = paths, set()
    assert not paths
    return steps


def check_steps(project, steps, flags=()):
    """Runs each step's script in turn, in one session, and compares what it read."""
    project.options += flags
    if project.in_vm:  # the host sees the open, and the guest has the contents from then on
        steps = {**steps, "descriptor-later": ("exec 7<&-", [])}
    project.out("set -e\n" + "".join(f"{{ {script}; }} >/dev/null; /bin/echo {name}\n"
                                     for name, (script, _) in steps.items()))
    assert reads_by_step(project) == {name: set(paths) for name, (_, paths) in steps.items()}


def python(source):
    return f"{' '.join(PYTHON)} '{source}'"


ROUTES = {
    "nothing": ("cat plain; ls -lR . ~; stat .env; chmod 600 .env", []),
    "builtin": ("read line < .env", ["./.env"]),
    "nested": ("cat a/b/.env.local", ["./a/b/.env.local"]),
    "symlink": ("ln -s a/b soft; cat soft/.env.local", ["./a/b/.env.local"]),
    "old-hard-link": ("cat alias", ["./linked/.env"]),
    "name-of-a-link": ("cat app/.env", ["./app/.env"]),
    "link-left-dangling": ("rm real.conf; cat plain; cp plain real.conf", []),
    "its-new-file": ("cat app/.env", ["./app/.env"]),
    "link-by-a-link": ("mkdir v1 v2; cp plain v1/c; cp plain v2/c; ln -s v1 now; "
                       "ln -s now/c .env.now; cat plain; ln -sfn v2 now", []),
    "its-other-file": ("cat .env.now", ["./.env.now"]),
    "proc": ("cat /proc/self/cwd/.env", ["./.env"]),
    "descriptor": ("exec 7< .env", ["./.env"]),
    "descriptor-later": ("cat <&7; exec 7<&-", ["./.env"]),
    "mapped": (python('import mmap; f = open(".env", "r+b"); mmap.mmap(f.fileno(), 0)[0]'),
               ["./.env"]),
    "create": ("echo A=1 > .env.new; mkdir -p c/d; cp plain c/d/.env", []),
    "created": ("cat .env.new c/d/.env", ["./.env.new", "./c/d/.env"]),
    "created-at-once": ("{ echo A=1; read line < .env.2; } > .env.2; rm .env.2", ["./.env.2"]),
    "private": ("echo A=1 > /tmp/.env; echo A=1 > ~/.env; cat /tmp/.env ~/.env",
                ["/tmp/.env", "~/.env"]),
    "moved-alike": ("mv .env.new c/.env; mv c e", []),
    "after-moving": ("cat e/.env e/d/.env", ["./e/.env", "./e/d/.env"]),
    "moved-away": ("mv e/.env e/plain", ["./e/.env"]),
    "new-hard-link": ("ln e/d/.env hard", ["./e/d/.env"]),
    "folder-moved-away": ("mv keys open", ["./keys/old/id"]),
    "folder-moved-in": ("mv other keys; cat keys/id", ["./keys/id"]),
    "real-folder-moved": ("mv a z", []),
    "after-that": ("cat z/b/.env.local", ["./z/b/.env.local"]),
    "removed": ("rm z/b/.env.local", []),
    "replaced": ("echo B=2 > new; mv new .env", []),
    "replacement": ("cat .env", ["./.env"]),
}


@pytest.fixture
def secrets(project):
    for name in (".env a/b/.env.local linked/.env keys/old/id other/id plain real.conf".split()):
        project.write(name, "A=1\n")
    os.link(project.root / "linked/.env", project.root / "alias")
    (project.root / "app").mkdir()
    (project.root / "app/.env").symlink_to("../real.conf")
    watch(project, "*/.env*", "./keys/*")
    return project


@also_in_vm
def test_every_route_to_a_file_is_a_read_and_nothing_else_is(secrets):
    check_steps(secrets, ROUTES)


def test_the_same_holds_on_a_reviewed_workspace(secrets):
    check_steps(secrets, ROUTES, ["--review"])


def test_under_review_the_hosts_reads_do_not_count_and_its_new_files_are_found(secrets):
    secrets.options.append("--review")
    with secrets.start("sh", "-c", "echo; read x; read x < a/.env; /bin/echo read") as command:
        command.stdout.readline()
        (secrets.root / ".env").read_text()
        secrets.write("a/.env", "B=2\n")
        command.communicate("\n")
    assert reads_by_step(secrets) == {"read": {"./a/.env"}}


def test_a_read_closes_a_gate_at_once_and_for_later_sessions(secrets):
    assert secrets.sh("cat plain; uname").returncode == 0
    assert secrets.sh("read line < .env; exec uname").returncode == REFUSED
    assert secrets.run("uname").returncode == REFUSED


def test_running_a_file_and_a_last_read_are_recorded(secrets):
    shutil.copy("/bin/true", secrets.root / "keys/tool")
    secrets.out("keys/tool; read line < .env")
    assert set(reads(secrets)) == {"./keys/tool", "./.env"}


def test_a_read_comes_before_the_next_request_on_an_open_connection(net):
    net.origin()
    net.write(".env", "A=1\n")
    net.rules += after_reading("*/.env*", refused='action == Action::"http:request"',
                               condition="true")
    assert net.python("""
import http.client
connection = http.client.HTTPConnection("api.test")
for name in ("/dev/null", ".env"):
    open(name).close()
    connection.request("GET", "/")
    response = connection.getresponse()
    print(response.status, end=" ")
    response.read()
""") == "200 429"


def test_patterns_reach_granted_and_system_files_but_not_hidden_ones(project):
    granted = project.write(project.base / "data/deep/.env", "A=1\n")
    project.write(".env", "A=1\n")
    project.configure(files={"read": [str(project.base / "data")],
                             "hide": [str(project.root / ".env")]})
    watch(project, "*/.env*", "/usr/include/stdio.h")
    project.sh(f"cat .env {granted} /usr/include/stdio.h /usr/include/errno.h")
    assert set(reads(project)) == {str(granted), "/usr/include/stdio.h"}


def test_a_file_that_the_hosts_shell_redirects_is_read(secrets):
    outside = secrets.write(secrets.base / "elsewhere/.env", "A=1\n")
    for path in (outside, secrets.root / "alias", secrets.root / "plain"):
        with open(path) as given:
            secrets.run("true", stdin=given, check=True)
    assert reads(secrets) == [str(outside), "./linked/.env"]


@pytest.mark.parametrize("flags", [[], ["--review"]])
def test_what_the_host_adds_or_replaces_during_a_command_is_watched(secrets, flags):
    secrets.options += flags
    with secrets.start("sh", "-c", "echo; read x; for f in .env .env.new n/e/w/.env; "
                                   "do read x < $f; done; /bin/echo read") as command:
        command.stdout.readline()
        secrets.write("saved", "B=2\n").rename(secrets.root / ".env")
        secrets.write(".env.new", "B=2\n")
        secrets.write("made/e/w/.env", "B=2\n")
        secrets.host("sleep", "0.02")  # the clock of files' times is coarse
        (secrets.root / "made").rename(secrets.root / "n")
        secrets.host("sleep", "0.02")
        command.communicate("\n")
    (read,) = reads_by_step(secrets).values()
    former = {"./made/e/w/.env"} if flags else set()  # an overlay may still show that name too
    assert read - former == {"./.env", "./.env.new", "./n/e/w/.env"}


def test_the_hosts_reads_do_not_count_while_a_session_is_idle(secrets, sessions):
    secrets.policy('permit (principal, action == Action::"tool:call", resource);')
    session = sessions.start()
    for _ in range(2):
        session.call("file.read", path="plain")
        secrets.host("sleep", "0.02")
        (secrets.root / ".env").read_text()
        secrets.write("late/.env", "B=2\n").read_text()
        assert session.exec("uname").returncode == 0
    assert reads(secrets) == []
    session.call("file.read", path="late/.env")
    assert reads(secrets) == ["./late/.env"]
    with open(secrets.root / ".env") as given:
        session.exec("cat", stdin=given, check=True)
    assert set(reads(secrets)) == {"./late/.env", "./.env"}


def test_a_large_tree_is_listed_whole(project):
    """From 64 folders on, threads share the work."""
    names = {f"./{a}/{b}/{c}/.env" for a in range(6) for b in range(6) for c in range(6)}
    for name in names:
        project.write(name, "A=1\n")
    watch(project, "*/.env*")
    project.out("grep -r A .")
    assert set(reads(project)) == names


def test_files_past_the_limit_on_descriptors_are_followed_by_name(project):
    names = [f"./keys/{number}" for number in range(150)]
    for name in names:
        for suffix in "abcd":
            project.write(name + suffix, "A=1\n")
    project.wrapper = ["prlimit", "--nofile=200"] * (not project.in_vm)
    watch(project, "./keys/*")
    check_steps(project, {
        "moved-alike": ("mkdir keys/in out; mv keys/*a keys/in; mv keys/in keys/on", []),
        "removed": ("rm keys/*b", []),
        "moved-away": ("mv keys/*c out", [name + "c" for name in names]),
        "relinked": ("ln keys/*d out; rm keys/*d", [name + "d" for name in names]),
    })


def test_a_tool_call_waits_for_a_reader_that_has_outlived_its_command(secrets, sessions):
    secrets.policy('permit (principal, action == Action::"tool:call", resource);' + after_reading(
        "*/.env*", refused='action == Action::"tool:call"', condition="true"))
    session = sessions.start()
    session.out("(until [ -e go ]; do :; done; read x < .env; : > done) >/dev/null 2>&1 &")
    with session.connect() as client:
        client.call("tool.call", tool="search")
        secrets.write("go", "")
        eventually((secrets.root / "done").exists)
        assert client.error("tool.call", tool="search").code == 1


def test_rules_on_writes_change_nothing_about_reads(secrets):
    secrets.policy('forbid (principal, action == Action::"fs:write", resource)'
                   ' when { context.input.path like "./*" && context.input.caller == "dd" };')
    check_steps(secrets, ROUTES)


SHUFFLE = """
import ctypes, os, random, sys
random.seed(sys.argv[1])
exchange = lambda a, b: ctypes.CDLL(None).renameat2(-100, a.encode(), -100, b.encode(), 2)
for _ in range(random.randrange(1, 25)):
    tree = sorted(os.walk("t"))
    there = [f"{top}/{name}" for top, *names in tree for name in sorted(sum(names, []))]
    old, other = random.choices(there or ["gone"], k=2)
    new = random.choice(tree)[0] + "/" + random.choice([".env", ".env.b", "keys", "a", "b"])
    try:
        random.choice([lambda: os.mkdir(new), lambda: os.rename(old, new),
                       lambda: os.rename(old, new), lambda: exchange(old, other),
                       lambda: (os.link(old, new), os.unlink(old))])()
    except OSError:
        pass
"""


@not_in_vm("it starts many sessions, and the warden runs the same code")
def test_no_shuffle_of_names_hides_a_file_from_a_later_session(project):
    watch(project, "*/.env*", "./t/keys/*")
    for seed in range(12):
        shutil.rmtree(project.root / "t", ignore_errors=True)
        shutil.rmtree(project.base / "state", ignore_errors=True)
        project.write(["t/keys/a/id", "t/a/b/.env"][seed % 2], "secret\n")
        project.run(*PYTHON, SHUFFLE, str(seed), check=True)
        assert project.out("find t -type f -exec cat {} +") == "secret"
        assert reads(project), seed


def test_unpacking_and_moving_into_place_at_once_reads_nothing(project):
    watch(project, "*/.env*")
    project.run(*PYTHON, """
import os
for number in range(200):
    os.mkdir("part")
    with open("part/.env.tmp", "w") as file:
        file.write("A=1")
    os.rename("part/.env.tmp", "part/.env")
    os.rename("part", str(number))
""", check=True)
    assert reads(project) == []


def test_a_loop_makes_few_records(project):
    project.write(".env", "A=1\n")
    watch(project, "./.env")
    project.out("i=0; while [ $i -lt 3000 ]; do read x < .env; i=$((i + 1)); done")
    assert 1 <= len(reads(project)) <= 3


def test_a_full_queue_loses_no_read(secrets, sessions):
    """An idle session takes no events, so the host can fill its queue."""
    session = sessions.start()
    session.exec("true", check=True)
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        most = int(setting.read())
    if most > 100_000:
        pytest.skip("this machine's inotify queues are too long to fill")
    for _ in range(most // 2 + 100):
        for name in ("plain", "real.conf"):
            os.close(os.open(secrets.root / name, os.O_RDONLY))
    secrets.write("after/.env", "B=2\n")
    assert session.exec("uname").returncode == 0
    session.exec("cat", "after/.env", check=True)
    assert set(reads(secrets)) == {"./after/.env"}


def test_a_folder_that_the_sandbox_has_locked_is_still_watched(secrets):
    secrets.out("chmod 0 a/b/.env.local a/b")
    secrets.out("chmod 700 a/b a/b/.env.local; mv a/b/.env.local out")
    assert reads(secrets) == ["./a/b/.env.local"]


@needs_root
@pytest.mark.parametrize("name, mode", [("a/b", 0), ("a", 0o600), ("a/b", 0o600), (".env", 0o200)])
def test_what_is_locked_and_of_another_group_stops_the_start(secrets, name, mode):
    os.chown(secrets.root / name, -1, 4321)
    secrets.out(f"chmod {mode:o} {name}")
    result = secrets.run("true")
    assert result.returncode == WEIR_FAILED and "its owner may not read it" in result.stderr
    os.chown(secrets.root / name, 4321, -1)
    secrets.run("true", check=True)


@needs_root
@not_in_vm("another process watches the host's files")
def test_no_fault_lets_the_start_pass_over_what_is_locked(project):
    def start(fault=None):
        board = Board(project.base / "board", fault)
        return board, board.run(project, "true")

    watch(project, "./locked")
    locked = project.write("locked", "", 0o200)
    usual = start()[0].census()
    os.chown(locked, -1, 4321)
    sites = [site for site in start()[0].census().keys() - usual.keys()
             if site.function in ("open_tree", "fstat", "fstatvfs")]
    assert len(sites) == 3
    for site in sites:
        result = start(Fault("", site, 1, "once"))[1]
        assert result.returncode == WEIR_FAILED, site
        assert "cannot watch" in result.stderr and "its owner" not in result.stderr


def test_a_lack_of_watches_stops_the_start_or_the_session(project):
    """The limit is that of a user namespace of the test's own."""
    if subprocess.run(["unshare", "-Ur", "true"], check=False).returncode:
        pytest.skip("it needs a user namespace")
    project.wrapper = ["unshare", "-Ur", "sh", "-c",
                       'echo 20 > /proc/sys/user/max_inotify_watches && exec "$@"', "sh"]
    watch(project, "./*/.env")
    for script in ("mkdir $(seq 30); touch ran", "touch ran"):
        result = project.sh(script)
        assert result.returncode == WEIR_FAILED
        assert "fs.inotify.max_user_watches" in result.stderr
        assert not (project.root / "ran").exists()
        for number in range(30):
            (project.root / str(number)).mkdir(exist_ok=True)


def test_without_a_rule_nothing_is_watched(project):
    project.write(".env", "A=1\n")
    project.out("cat .env")
    assert reads(project) == []
