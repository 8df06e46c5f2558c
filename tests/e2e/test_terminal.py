"""The sandbox has a terminal of its own, which behaves as the user's does."""

import fcntl
import os
import re
import select
import shlex
import struct
import termios
import time
import uuid

import pytest
from conftest import WEIR, also_in_vm, eventually, processes_mentioning


class Terminal:
    """An interactive bash on a new terminal, in which `inside` is `weir run --`."""

    def __init__(self, project):
        self.master, self.slave = os.openpty()
        self.resize(24, 80)
        self.seen = ""
        self.inside = shlex.join(map(str, project.run_line()))
        self.shell = project.spawn(
            "setsid", "--ctty", "bash", "--norc", "--noediting", "-i",
            stdin=self.slave, stdout=self.slave, stderr=self.slave,
            env={**project.env, "PS1": "host> ", "TERM": "dumb"},
        )
        self.expect("host> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def run(self, line):
        self.type(line.replace("inside", self.inside) + "\n")

    def expect(self, pattern):
        """Waits for the pattern, and returns what was printed up to its end."""
        deadline = time.monotonic() + 20
        while not (match := re.search(pattern, self.seen)):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self.seen!r}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.seen += os.read(self.master, 65536).decode()
        before, self.seen = self.seen[:match.end()], self.seen[match.end():]
        return before

    def modes(self):
        return termios.tcgetattr(self.slave)

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        self.shell.wait(20)


@pytest.fixture
def terminal(any_kernel):
    any_kernel.write("reader", 'echo "up $((1+1))"; while read x; do echo "got $x"; done')
    opened = Terminal(any_kernel)
    yield opened
    # The hang-up's SIGCONT would leave LeakSanitizer waiting for a stop, in a Weir that is exiting.
    deadline = time.monotonic() + 5
    while processes_mentioning(f"{WEIR}\0run", cwd=any_kernel.root) and time.monotonic() < deadline:
        time.sleep(0.01)
    opened.close()
    eventually(lambda: not processes_mentioning(f"{WEIR}\0run", cwd=any_kernel.root))


def test_the_command_gets_a_terminal_that_is_not_the_users(terminal):
    terminal.run("inside sh -c 'test -t 0 -a -t 1 -a -t 2 && stat -Lc dev=%d /dev/stdin >/dev/tty'")
    device = re.search(r"dev=(\d+)\r\n$", terminal.expect(r"dev=\d+\r*\n")).group(1)
    assert int(device) != os.fstat(terminal.slave).st_dev


def test_only_streams_that_were_terminals_become_one(terminal):
    terminal.run("echo piped | inside sh -c 'test ! -t 0 -a ! -t 1 -a -t 2 && cat' | tr a-z A-Z")
    terminal.expect("PIPED\r\n")


@also_in_vm
def test_a_resize_reaches_the_command(terminal):
    terminal.run("inside sh -c 'trap \"stty size; exit\" WINCH; stty size; while :; do :; done'")
    terminal.expect("24 80")
    terminal.resize(50, 132)
    terminal.expect("50 132")


@also_in_vm
def test_ctrl_c_ends_the_whole_job_and_modes_are_restored(terminal, any_kernel):
    before = terminal.modes()
    mark = f"9999.{uuid.uuid4().int % 10**9}"
    terminal.run(f"inside sh -c 'stty -echo; sleep {mark} | sleep {mark}'")
    eventually(lambda: any_kernel.running("sleep") == 2)
    terminal.type("\x03")
    terminal.expect("host> ")
    terminal.run("echo status=$?")
    terminal.expect("status=130")
    assert not processes_mentioning(mark)
    assert terminal.modes() == before


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("redirection", ["", "</dev/null"])
def test_ctrl_c_ends_the_script_that_called_weir(terminal, any_kernel, shell, redirection):
    command = "sh -c 'echo up; exec sleep 60'"
    any_kernel.write("script", f"{terminal.inside} {command} {redirection}; echo went on")
    terminal.run(f"{shell} script")
    terminal.expect("up")
    terminal.type("\x03")
    assert "went on" not in terminal.expect("host> ")


@also_in_vm
def test_ctrl_z_gives_the_terminal_back_and_fg_resumes(terminal):
    before = terminal.modes()
    terminal.run("inside sh reader")
    terminal.expect("up 2")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*host> ")
    assert terminal.modes() == before
    terminal.run("echo $((6*7))")
    assert "got" not in terminal.expect("42\r\n")
    terminal.run("fg")
    eventually(lambda: terminal.modes() != before)
    terminal.type("hello\r\x04")
    terminal.expect("(?s)got hello.*host> ")


def test_what_a_job_prints_just_before_it_stops_is_shown_before_the_prompt(terminal):
    terminal.run("inside sh -c 'echo last $((1+1)); kill -TSTP $$'")
    assert "last 2" in terminal.expect("Stopped")
    terminal.run("fg; echo status=$?")
    terminal.expect("status=0")


def test_fg_continues_a_job_once(terminal):
    terminal.run("inside sh -c 'kill -TSTP $$; kill -TSTP $$'")
    for _ in range(2):
        terminal.expect("(?s)Stopped.*host> ")
        terminal.run("fg; echo status=$?")
    terminal.expect("status=0")


def test_a_background_job_stops_when_it_reads_and_not_before(terminal):
    before = terminal.modes()
    terminal.run("set -b; inside sh reader &")
    terminal.expect("(?s)up 2.*Stopped|Stopped.*up 2")
    terminal.run("fg")
    eventually(lambda: terminal.modes() != before)
    terminal.type("hello\r\x04")
    terminal.expect("got hello")


def test_a_stopped_job_can_finish_in_the_background(terminal, any_kernel):
    terminal.run("inside sh -c 'echo up $((1+1)); until [ -e go ]; do :; done; echo end $((1+2))'")
    terminal.expect("up 2")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*host> ")
    terminal.run("bg; touch go; wait; echo status=$?")
    terminal.expect("(?s)end 3.*status=0")


def test_a_shell_in_the_sandbox_has_job_control_of_its_own(terminal):
    terminal.run("inside env PS1=box'> ' bash --norc --noediting -i")
    terminal.expect("box> ")
    terminal.run("sh reader")
    terminal.expect("up 2")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*box> ")
    terminal.run("fg\nhello")
    terminal.expect("got hello")
    terminal.type("\x03")
    terminal.expect("box> ")
    terminal.run("exit 4")
    terminal.expect("host> ")
    terminal.run("echo status=$?")
    terminal.expect("status=4")


def test_a_pager_after_weir_keeps_the_keyboard(terminal, any_kernel):
    any_kernel.write("pager", 'read a; echo "page $a"; read k </dev/tty; echo "key $k"; touch go')
    terminal.run("inside sh -c 'echo one; until [ -e go ]; do :; done' | sh pager")
    terminal.expect("page one")
    terminal.run("q")
    terminal.expect("(?s)key q.*host> ")


def test_a_command_in_a_pipeline_gets_the_keyboard_when_it_reads(terminal):
    terminal.run("inside sh reader | cat")
    terminal.expect("up 2")
    terminal.type("hello\n\x04")
    terminal.expect("(?s)got hello.*host> ")


def test_all_output_arrives_before_weir_exits(terminal):
    terminal.run("inside seq 50000; echo status=$?")
    assert terminal.expect("status=0").endswith("\r\n49999\r\n50000\r\nstatus=0")


def test_closing_the_terminal_ends_the_session(any_kernel):
    mark = f"9999.{uuid.uuid4().int % 10**9}"
    terminal = Terminal(any_kernel)
    terminal.run(f"inside sleep {mark}")
    eventually(lambda: any_kernel.running("sleep") == 1)
    terminal.close()
    eventually(lambda: not processes_mentioning(mark))


def test_a_command_can_restore_the_modes_after_the_terminal_has_closed(project):
    project.write("tidy.py", """import signal, termios
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP, signal.SIGCONT])
modes = termios.tcgetattr(0)
print("up", 1 + 1, flush=True)
signal.sigwait([signal.SIGHUP])
signal.sigtimedwait([signal.SIGCONT], 1)
termios.tcsetattr(0, termios.TCSANOW, modes)
open("tidied", "w")""")
    terminal = Terminal(project)
    terminal.run("exec inside /usr/bin/python3 tidy.py")
    terminal.expect("up 2")
    try:
        terminal.close()
    finally:
        terminal.shell.kill()
    assert (project.root / "tidied").exists()
