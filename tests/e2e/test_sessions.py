"""Long-lived sessions: their names, their start and end, and their socket."""

import json
import os
import resource
import select
import signal
import socket
import stat
import time
from pathlib import Path

import pytest
from conftest import (
    ALLOW_COMMANDS, PUSH_GATE, REFUSED, WEIR, WEIR_FAILED, also_in_vm, eventually,
)
from isolations import FLAGS
from sessions import Client

BAD_INPUT = 2


def listed(project, *options):
    lines = project.weir("session", "list", "--json", *options, check=True).stdout.splitlines()
    return {entry["name"]: entry for entry in map(json.loads, lines)}


def start_line(project, *options):
    return [WEIR, "session", "start", *FLAGS[project.isolation], *project.options, *options]


def recorded(project):
    query = "SELECT status, ended IS NOT NULL AS ended FROM sessions"
    lines = project.weir("log", "sql", "--json", query, check=True).stdout.splitlines()
    return list(map(json.loads, lines))


def await_exit(session):
    assert select.select([session.process], [], [], 20)[0]


@also_in_vm
def test_files_and_servers_last_from_one_command_to_the_next(project, session):
    project.write("server", "trap 'echo bye >farewell; exit' TERM; mkfifo /tmp/ask /tmp/answer\n"
                  "while :; do cat /tmp/ask >/tmp/answer & wait; done")
    session.out("echo kept >/tmp/note; sh server >/dev/null 2>&1 &")
    eventually(lambda: session.sh("test -p /tmp/answer").returncode == 0)
    assert session.out("cat /tmp/note >/tmp/ask & head -n 1 /tmp/answer") == "kept"
    assert session.sh("cat; echo e >&2; exit 3", input="\0\udcff").stdout == "\0\udcff"
    assert session.call("session.info") == session.info
    assert session.info.items() <= listed(project)[session.name].items()

    assert session.stop(check=True).stderr == ""
    assert (project.root / "farewell").read_text() == "bye\n"
    assert recorded(project) == [{"status": 0, "ended": 1}]
    assert {action["state"] for action in project.actions()} == {"done"}
    assert listed(project, "--all") == {}


def test_a_program_that_ignores_the_stop_is_killed(project, session):
    with session.spawn("sh", "-c", "trap '' TERM; echo up; exec sleep 999") as stubborn:
        assert stubborn.stdout.readline() == "up\n"
        with project.spawn(WEIR, "session", "stop", session.name) as first:
            assert session.stop().returncode == 0
        assert first.returncode == 0
        assert "was stopped before" in stubborn.stderr.read()
    assert stubborn.returncode == 128 + signal.SIGKILL


def test_one_of_many_that_race_for_a_name_gets_it(project):
    racers = [project.spawn(*start_line(project, "--name", "dev")) for _ in range(8)]
    outputs = [racer.communicate() for racer in racers]
    try:
        assert sorted(racer.returncode for racer in racers) == [0] + 7 * [BAD_INPUT]
        assert sum("dev is running already" in stderr for _, stderr in outputs) == 7
        assert "".join(stdout for stdout, _ in outputs) == "dev\n"
        assert "did you mean dev?" in project.weir("session", "exec", "dve", "true").stderr
    finally:
        project.weir("session", "stop", "dev", check=True)
    for verb in "stop", "reload":
        result = project.weir("session", verb, "dev")
        assert result.returncode == BAD_INPUT and "no session named dev" in result.stderr


@pytest.mark.any_user
def test_a_name_cannot_be_a_path_or_an_option(project):
    for name in "..", "a/b", "-x", "a b", "é", "\x1b[2J", "x" * 65:
        for words in ["start", f"--name={name}"], ["stop", "--", name]:
            result = project.weir("session", *words)
            assert result.returncode == BAD_INPUT and "cannot name a session" in result.stderr
            assert "\x1b" not in result.stderr


def test_a_long_path_to_the_socket_works(project, sessions):
    project.env["XDG_STATE_HOME"] = str(project.base / ("s" * 200))
    assert sessions.start("--name", "n" * 64).out("echo here") == "here"


@pytest.mark.any_user
def test_it_can_be_stopped_from_a_folder_that_is_gone(project, session):
    script = 'mkdir gone; cd gone; rmdir ../gone; "$@"'
    project.host("sh", "-c", script, "sh", WEIR, "session", "stop", session.name)


def test_a_detached_session_keeps_nothing_of_its_caller(project, sessions):
    ours, theirs = os.pipe()
    project.wrapper = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    session = sessions.start(pass_fds=[theirs])
    os.close(theirs)
    with open(ours) as pipe:
        assert pipe.read() == ""
    assert os.getsid(session.pid) not in (os.getsid(0), session.pid)
    assert session.sh("kill -INT $$; echo ignored").returncode == 128 + signal.SIGINT


def test_a_failed_start_says_why_and_frees_the_name(project, sessions):
    project.write("junk", "This is no history. " * 100)
    result = project.host(*start_line(project, "--name", "dev", "--history", "junk"), check=False)
    assert (result.returncode, result.stdout) == (BAD_INPUT, "") and "junk" in result.stderr
    assert listed(project) == {}
    sessions.start("--name", "dev")


def test_what_it_reports_comes_at_the_start_or_the_stop(repository):
    repository.configure(files={"read": ["/no/such/folder"]})
    started = repository.host(*start_line(repository))
    name = started.stdout.strip()
    repository.weir("session", "exec", name, "git", "config", "core.pager", "cat")
    repository.weir("session", "exec", name, "git", "config", "user.name", "Carried")
    stopped = repository.weir("session", "stop", name, check=True)
    assert name.startswith("work-") and "/no/such/folder" in started.stderr
    assert "core.pager" in stopped.stderr and "/no/such/folder" not in stopped.stderr
    assert repository.git("config", "user.name") == "Carried"


def test_a_killed_session_is_explained_and_then_forgotten(project, sessions):
    session, old = sessions.start("--name", "dev"), sessions.start("--name", "old")
    with session.spawn("sh", "-c", "echo up; sleep 999") as command:
        command.stdout.readline()
        session.kill()
        assert "the session dev was killed" in command.stderr.read()
    assert command.returncode == WEIR_FAILED
    assert "the session dev was killed" in session.exec("true").stderr
    old.kill()
    await_exit(old)
    eventually(lambda: listed(project) == {})
    assert listed(project, "--all")["dev"]["state"] == "killed"
    assert not os.path.exists(session.socket)
    os.utime(Path(old.socket).parent, (0, time.time() - 8 * 24 * 3600))
    assert session.stop().returncode == 1
    assert listed(project, "--all") == {}


def test_a_guard_that_fails_ends_even_an_idle_session(repository, sessions):
    session = sessions.start()
    (repository.root / ".git/commondir").write_text("..")
    await_exit(session)
    assert "commondir" in listed(repository, "--all")[session.name]["error"]
    result = session.exec("true")
    assert result.returncode == WEIR_FAILED and "has failed: " in result.stderr
    assert "commondir" in session.stop().stderr


def test_exec_says_that_the_session_failed_under_its_command(repository, sessions):
    result = sessions.start().sh("echo last words; echo .. >.git/commondir; sleep 1000")
    assert (result.returncode, result.stdout) == (WEIR_FAILED, "last words\n")
    assert "has failed: " in result.stderr and "commondir" in result.stderr


@pytest.mark.parametrize("ending", ["input", "signal"])
def test_an_attached_session_ends_with_its_input(project, ending):
    with project.spawn(*start_line(project, "--attached", "--json")) as attached:
        with Client(json.loads(attached.stdout.readline())["socket"]) as client:
            assert client.call("session.info")["pid"] == attached.pid
        attached.stdin.close() if ending == "input" else attached.terminate()
        assert attached.wait(20) == 0
    assert recorded(project) == [{"status": 0, "ended": 1}]
    assert listed(project, "--all") == {}


def test_a_run_is_reachable_only_if_it_has_a_name(project):
    project.run("true", check=True)
    assert not (project.base / "state/weir/sessions").exists()
    project.options += ["--name", "agent"]
    with project.start("sh", "-c", "echo mine >/tmp/note; echo up; exec sleep 999") as run:
        run.stdout.readline()
        note = project.weir("session", "exec", "agent", "cat", "/tmp/note")
        project.weir("session", "stop", "agent", check=True)
    assert (note.stdout, run.returncode) == ("mine\n", 128 + signal.SIGTERM)
    assert listed(project, "--all") == {}


def test_only_the_owner_may_open_the_socket(sessions):
    path = Path(sessions.start(umask=0).socket)
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


def test_the_socket_cannot_be_granted(project, session):
    (project.base / "link").symlink_to(session.socket)
    folder = Path(session.socket).parent
    for key, path, state in [
        ("sockets", session.socket, "state"), ("sockets", project.base / "link", "state"),
        ("write", folder, "state"), ("read", folder.parent, "state"),
        ("sockets", session.socket, "other-state"),
    ]:
        project.options = []
        project.configure(files={key: [str(path)]})
        env = {**project.env, "XDG_STATE_HOME": str(project.base / state)}
        result = project.run("true", env=env)
        assert result.returncode == WEIR_FAILED and "control sessions" in result.stderr


def test_a_sandbox_that_is_shown_the_socket_gets_no_service(project, sessions):
    project.env["XDG_STATE_HOME"] = str(project.root / "state")
    session = sessions.start()
    assert session.sh(f"test -e {session.socket}").returncode == 1
    alias = project.base / "alias.sock"
    os.link(session.socket, alias)
    project.configure(files={"sockets": [str(alias)]})
    script = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{alias}'); " \
        "print(s.makefile().read())"
    assert "PID namespace below" in project.run("python3", "-Sc", script, check=True).stdout


def wake_ups(pid):
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(line.split()[1]) for line in statuses.splitlines() if "ctxt_switches" in line)


def ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


def test_clients_wait_while_it_has_no_descriptors(session):
    limits = resource.prlimit(session.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(session.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client, before = session.connect(), ticks(session.pid)
    call = client.send("session.info")
    assert not select.select([client.socket], [], [], 0.3)[0]
    assert ticks(session.pid) - before < 5
    resource.prlimit(session.pid, resource.RLIMIT_NOFILE, limits)
    assert client.result(call) == session.info


@pytest.mark.not_in_vm("QEMU has timers")
def test_a_used_session_goes_back_to_what_it_was(session):
    def descriptors():
        return len(os.listdir(f"/proc/{session.pid}/fd"))

    def is_quiet():
        before = list(map(wake_ups, processes))
        time.sleep(0.25)
        return list(map(wake_ups, processes)) == before

    def use():
        with Client(session.socket) as client:
            client.send("events.follow", all=True)
            client.call("command.run", argv=["true"])
            client.send("command.run", argv=["sleep", "999"])
            client.socket.shutdown(socket.SHUT_WR)

    children = Path(f"/proc/{session.pid}/task/{session.pid}/children")
    processes = [session.pid, *children.read_text().split()]
    use()
    eventually(is_quiet)
    first = descriptors()
    for _ in range(10):
        use()
    eventually(lambda: descriptors() == first and is_quiet())


BUDGET = """
@id("budget") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.name == "id" }
when temporal { count_within(1h, Action::"shell:exec"::allowed{ input.name: "id" }) >= 30 };
"""


@pytest.mark.any_user
@pytest.mark.not_in_vm("fifty would take minutes")
def test_fifty_worktrees_share_a_budget_and_no_gate(repository, sessions):
    repository.policy(PUSH_GATE + BUDGET)
    repository.options += ["--history", repository.base / "shared.db"]
    clients = []
    for number in range(50):
        tree = repository.base / f"tree{number}"
        repository.git("worktree", "add", "-q", "--detach", tree)
        clients.append(sessions.start(cwd=tree).connect())

    def refused(group, *argv):
        calls = [client.send("command.run", argv=argv) for client in group]
        return [client.result(call)["status"] == REFUSED for client, call in zip(group, calls)]

    assert refused(clients, "id", "-u").count(False) == 30
    assert not any(refused(clients[::5], "make", "test"))
    assert refused(clients, "git", "push", "nowhere") == [n % 5 != 0 for n in range(50)]
    for client in clients:
        client.call("session.stop")
    assert {client.lines.read() for client in clients} == {b""}


@pytest.mark.any_user
def test_reload_names_the_policy_or_its_fault(project, sessions):
    project.policy(ALLOW_COMMANDS)
    session, policy = sessions.start(), project.options[-1]
    assert "still has" in project.weir("session", "reload", session.name, check=True).stdout
    policy.write_text("permit (")
    result = project.weir("session", "reload", session.name)
    assert result.returncode == BAD_INPUT and f"{policy.name}:1:" in result.stderr
    policy.write_text(PUSH_GATE)
    assert "now has" in project.weir("session", "reload", session.name, check=True).stdout
    assert listed(project)[session.name]["policy"] == session.call("session.info")["policy"]
