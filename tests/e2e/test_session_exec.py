"""`weir session exec` behaves as `weir run` does."""

import os
import random
import shlex
import signal
import subprocess

import pytest
from conftest import REFUSED, WEIR, WEIR_FAILED, eventually, forbid
from test_terminal import Terminal

pytestmark = pytest.mark.any_user


def test_statuses_and_streams(project, sessions):
    project.policy(forbid('context.input.name == "id"'))
    session = sessions.start()
    result = session.sh("echo out; echo err >&2; exit 7")
    assert (result.returncode, result.stdout, result.stderr) == (7, "out\n", "err\n")
    assert session.sh("kill -KILL $$").returncode == 137
    for command, status, said in ("id", REFUSED, "no"), ("absent", 127, "absent"):
        result = session.exec(command)
        assert (result.returncode, result.stdout) == (status, "") and said in result.stderr
    assert session.exec("cat", stdin=subprocess.DEVNULL, check=True).stdout == ""
    with open("/dev/full", "w") as full:
        result = session.exec("echo", stdout=full)
    assert result.returncode == WEIR_FAILED and "No space" in result.stderr
    with open(project.root / "unreadable", "w") as unreadable:
        assert "input is cut short" in session.exec("cat", stdin=unreadable).stderr


def test_options(project, session):
    odd = project.root / "odd\udcff"
    (odd / "below").mkdir(parents=True)
    assert session.out("pwd", cwd=odd) == str(odd)
    assert session.out("pwd", cwd=odd, options=["--cwd", "below"]) == str(odd / "below")
    assert session.out("pwd", cwd="/") == str(project.root)
    assert session.out("pwd", options=["--cwd", "/tmp"]) == "/tmp"
    assert session.exec("echo", "-n", "\udcfe", "--env", "").stdout == "\udcfe --env "
    variables = ["--env", "A=1=\udcff", "--env", "B", "--env", "UNSET"]
    assert session.out('echo "$A $B $C ${UNSET-no}"', options=variables,
                       env={**project.env, "B": "2", "C": "3"}) == "1=\udcff 2  no"

    for _ in range(2):
        once = session.sh("echo >>count; exit 4", options=["--call-id", "one", "--agent", "bob"])
        assert once.returncode == 4
    assert (project.root / "count").read_text() == "\n" and "not run again" in once.stderr
    assert project.actions()[-1]["agent"] == "bob"
    late = session.exec("sleep", "999", options=["--timeout", "0.05"])
    assert late.returncode == 137 and "timeout" in late.stderr

    for options, said in [(["--timeout", "nan"], "seconds"), (["--timeout", "5m"], "seconds"),
                          (["--env", "=x"], "NAME=VALUE"), (["--cwd", "absent"], "absent")]:
        result = session.exec("true", options=options)
        assert result.returncode == WEIR_FAILED and said in result.stderr
    assert "Usage" in project.weir("session", "exec", session.name).stderr


def test_bytes_pass_unchanged_and_a_closed_pipe_ends_its_writer(project, session):
    (project.base / "in").write_bytes(random.Random(1).randbytes(3 << 20) + "é".encode() * 300000)
    inside = shlex.join(map(str, session.exec_line()))
    project.host("bash", "-c", f"cat ../in | {inside} cat | cmp - ../in")
    assert project.host("bash", "-c", f"yes | {inside} head -n 1").stdout == "y\n"
    result = project.host("bash", "-c", f"{inside} sh -c 'yes; echo $? >&2' | head -n 1")
    assert (result.stdout, result.stderr) == ("y\n", "141\n")


def test_signals_reach_the_command_and_death_ends_it(project, session):
    script = "trap 'exit 9' TERM; echo up; while :; do :; done"
    with session.spawn("sh", "-c", script) as command:
        command.stdout.readline()
        command.terminate()
        assert command.wait(20) == 9
    with session.spawn("sh", "-c", "setsid sleep 999 & sleep 999") as command:
        try:
            eventually(lambda: project.running("sleep") == 2)
        finally:
            command.kill()
    eventually(lambda: project.running("sleep") == 0)


def test_a_signal_ends_it_while_nobody_reads(project, session):
    with session.spawn("yes") as command:
        os.read(command.stdout.fileno(), 1)
        command.terminate()
        assert command.wait(20) == 128 + signal.SIGTERM
    eventually(lambda: project.running("yes") == 0)


@pytest.fixture
def terminal(project, sessions):
    opened = Terminal(project)
    opened.inside = shlex.join(map(str, sessions.start().exec_line()))
    yield opened
    opened.close()


def test_a_terminal_is_raw_resized_and_restored(project, terminal):
    before = terminal.modes()
    terminal.run("inside sh -c 'trap \"stty size\" WINCH; stty size; while :; do read x; "
                 "echo \"got $x $TERM\"; done'; echo not-$((1+1))")
    terminal.expect("24 80\r\n")
    terminal.resize(50, 132)
    terminal.expect("50 132")
    terminal.type("keys\r")
    terminal.expect("got keys dumb")
    terminal.type("\x03")
    assert "not-2" not in terminal.expect("host> ")
    terminal.run("echo status=$?")
    terminal.expect("status=130")
    assert terminal.modes() == before


def test_in_a_pipeline_the_terminal_stays_the_shells(project, terminal):
    terminal.run("inside sh -c 'test -t 1 || echo piped >&2; cat' | tr a-z A-Z")
    terminal.expect("piped\r\n")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.run("fg")
    terminal.type("typed\n\x04")
    terminal.expect("TYPED")


def test_a_session_outlives_the_terminal_that_trusted_it(project, sessions):
    project.write("weir.json", "{}")
    terminal = Terminal(project)
    sessions.callback(project.weir, "session", "stop", "dev")
    terminal.run(f"name=$({WEIR} session start --isolation namespaces --name dev); echo got-$name")
    terminal.expect(r"\[y/N\]")
    terminal.type("y\n")
    terminal.expect("got-dev")
    terminal.close()
    project.weir("session", "exec", "dev", "true", check=True)
