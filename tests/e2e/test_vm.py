"""What only a microVM has: templates, a link, helpers on the host, and a guest that can fail or be
taken over. Starting one is slow, so each test checks all that it can with one."""

import json
import os
import re
import signal
import socket
import stat
import threading
import time
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, WEIR_FAILED, eventually
from guests import own_image, use_init
from network import CURL, children
from sabotage import Board, Fault


def sessions(project, columns):
    query = f"SELECT {columns} FROM sessions ORDER BY time"
    listing = project.weir("log", "sql", "--json", query, check=True).stdout
    return [tuple(json.loads(line).values()) for line in listing.splitlines()]


def assert_history_is_whole(project, statuses):
    assert sessions(project, "status") == [(status,) for status in statuses]
    assert "running" not in {action["state"] for action in project.actions()}
    findings = project.weir("doctor", "--json", "--isolation", "namespaces").stdout.splitlines()
    assert [f["status"] for f in map(json.loads, findings) if f["check"] == "history"] == ["ok"]


def is_alive(process):
    try:
        return "State:\tZ" not in (process / "status").read_text()
    except OSError:
        return False


class Running:
    """A session whose command has started, and waits for a line. Its processes are /proc paths."""

    def __init__(self, project, then=""):
        self.weir = project.start("sh", "-c", f"echo up; read line; {then}")
        assert self.weir.stdout.readline() == "up\n", self.weir.stderr.read()
        self.broker = Path(f"/proc/{self.weir.pid}")
        (self.warden,) = children(self.weir)
        listed = (self.warden / "task" / self.warden.name / "children").read_text().split()
        named = {Path("/proc", pid, "comm").read_text()[:4]: Path("/proc", pid) for pid in listed}
        self.qemu, self.virtiofsd, self.relay = (named.pop(n) for n in ("qemu", "virt", "weir"))
        assert len(listed) == 3

    def send(self, process, number):
        os.kill(int(process.name), number)

    def end(self, line=None):
        """Its status, output and errors, once none of its processes is left."""
        try:
            if line:
                print(line, file=self.weir.stdin, flush=True)
            self.weir.wait(60)
        finally:
            self.weir.kill()
        output, errors = self.weir.communicate()
        eventually(lambda: not any(map(is_alive, [
            self.warden, self.qemu, self.virtiofsd, self.relay])))
        return self.weir.returncode, output, errors


def files_of(project):
    """But for those that Weir keeps from one session to the next."""
    kept = re.compile(r"/(history\.db|vm/templates|git-session-)")
    return {path for path in project.base.rglob("*") if not kept.search(str(path))}


@pytest.mark.any_user
def test_each_fault_ends_the_session_and_leaves_nothing(vm):
    """A hang takes 20 seconds to be certain of, in which the others have their turns."""
    vm.run("true", check=True)
    files = files_of(vm)
    hung = Running(vm)
    hung.send(hung.qemu, signal.SIGSTOP)
    try:
        for victim, message in {
            "virtiofsd": "the microVM ended unexpectedly: virtiofsd was ended by signal 9",
            "qemu": "the microVM ended unexpectedly: QEMU was ended by signal 9",
            "relay": "the relay to the microVM ended unexpectedly",
            "warden": "the sandbox ended unexpectedly",
        }.items():
            session = Running(vm)
            session.send(getattr(session, victim), signal.SIGKILL)
            status, _, errors = session.end()
            assert status == WEIR_FAILED and errors.startswith(f"weir: {message}"), errors

        session = Running(vm)
        session.send(session.broker, signal.SIGKILL)
        assert session.end()[0] == -signal.SIGKILL
    finally:
        status, _, errors = hung.end()
    assert (status, errors) == (
        WEIR_FAILED, "weir: the microVM hung: it has not answered for 20 seconds\n")
    assert_history_is_whole(vm, [0, *[WEIR_FAILED] * 5, None])
    assert files_of(vm) == files


@pytest.mark.skipif("sanitize" in BUILD.name,
                    reason="sanitizers realign the stack, so a site's depth differs between runs")
def test_a_helper_that_cannot_start_is_named_and_nothing_runs(vm):
    def attempt(fault=None):
        (vm.root / "ran").unlink(missing_ok=True)
        board = Board(vm.base / "board", fault)
        result = vm.run("touch", "ran", env={**vm.env, **board.env})
        assert (result.returncode, (vm.root / "ran").exists()) in [(0, True), (WEIR_FAILED, False)]
        return board, result.stderr

    vm.run("true", check=True)
    sites = attempt()[0].census()
    for function, message in {
        "execve": "no file server: virtiofsd exited with status 125. The last that was heard from "
                  "it: cannot run",
        "chdir": "the relay to the microVM ended unexpectedly",
        "epoll_create1": "cannot watch the streams",
        "epoll_ctl": "cannot relay the standard streams",
    }.items():
        said = [attempt(Fault("", site, 1, "once"))[1] for site in sites
                if (site.process, site.function) == ("child", function)]
        assert any(message in text for text in said), (function, said)


def assert_is_confined(process):
    status = dict(re.findall(r"(\w+):\s*(.*)", (process / "status").read_text()))
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapAmb")} == {0}
    assert re.findall(r"(\w+):", (process / "net/dev").read_text()) == ["lo"]


def test_the_guest_has_no_network_and_the_helpers_are_confined(vm):
    session = Running(vm, "cat /proc/net/dev /proc/bus/pci/devices /proc/modules")
    for helper in (session.qemu, session.virtiofsd, session.relay):
        assert_is_confined(helper)
    assert os.listdir(session.qemu / "root/view") == []
    for way in ("", "/proc/mirror"):
        assert not (session.qemu / f"root{way}{vm.root}").exists()
    assert sorted(os.listdir(session.virtiofsd / f"root{vm.base}")) == ["home", "work"]
    assert not (session.virtiofsd / "root/proc").exists()
    assert os.getuid() != 0 or os.listdir(session.relay / "root") == []  # it is not dumpable

    status, output, errors = session.end("go")
    assert (status, errors) == (0, "")
    assert re.findall(r"(?m)^ *(\w+): ", output) == ["lo"]
    assert "virtio_net" not in output and "1af41041" not in output and "1af4105a" in output
    assert sessions(vm, "isolation, accel") == [("vm", "tcg")]


@pytest.mark.any_user
def test_a_template_is_kept_until_it_is_stale_or_damaged(vm):
    image = own_image(vm)

    def start():
        """The version of each template afterwards, and the guest's first random bytes."""
        before = time.time()
        random, now = vm.out("cat /proc/sys/kernel/random/uuid; date +%s.%N").split()
        assert before < float(now) < time.time()
        return {path: path.stat().st_ctime_ns for path in image.parent.glob("templates/*")}, random

    (saved, booted), (kept, first), (_, second) = start(), start(), start()
    assert kept == saved and len({booted, first, second}) == 3
    (template,) = saved
    with open(template, "r+b") as memory:
        memory.seek(16 << 20)  # where the kernel lies
        memory.write(bytes(16 << 20))
    damaged = template.stat().st_ctime_ns
    repaired = start()[0][template]
    assert repaired != damaged
    with open(image / "modules.cpio", "ab") as modules:
        modules.write(bytes(4))
    assert start()[0][template] != repaired


@pytest.mark.any_user
def test_a_guest_has_the_size_that_is_asked_for_whatever_templates_there_are(vm):
    usual = vm.out("head -1 /proc/meminfo")
    vm.configure(limits={"memory": "256M", "cpus": 1})
    small, cpus = vm.out("head -1 /proc/meminfo; nproc").splitlines()
    assert int(small.split()[1]) < 256 << 10 < int(usual.split()[1]) and cpus == "1"


@pytest.mark.any_user
def test_decisions_overtake_downloads(vm, net):
    """Neither download ends before the commands have run: one is read, and one is not."""
    decided, flowing = threading.Event(), threading.Semaphore(0)

    def endless():
        flowing.release()
        while not decided.is_set():
            yield bytes(1 << 16)

    def await_both(request):
        request.reply(status=200 if all(flowing.acquire(timeout=30) for _ in "ab") else 500)

    origin = net.origin()
    origin.on("/large", lambda request: request.reply_in_chunks(endless()))
    origin.on("/both", await_both)
    script = f"""
        {CURL} api.test/large | sleep 60 &
        {CURL} api.test/large -o /dev/null & reader=$!
        {CURL} --fail api.test/both && for n in 1 2 3 4 5; do env true; done && echo decided
        wait $reader"""
    with net.start("sh", "-c", script) as session:
        try:
            assert session.stdout.readline() == "decided\n"
        finally:
            decided.set()
        assert session.wait(30) == 0


def test_what_was_sent_to_a_granted_socket_arrives_after_the_command_has_ended(vm):
    """It is more than the host's socket and the link hold. The guest's has room for it all, since
    a writer that once blocks may sleep until the host reads."""
    size = 380_000
    script = f"import _socket as s; c = s.socket(s.AF_UNIX); c.connect('../granted'); " \
             f"c.setsockopt(s.SOL_SOCKET, s.SO_SNDBUF, {size}); c.sendall(bytes({size}))"
    with socket.create_server(str(vm.base / "granted"), family=socket.AF_UNIX) as server:
        vm.configure(files={"sockets": [str(vm.base / "granted")]})
        with vm.start("python3", "-ISc", script) as session, server.accept()[0] as client:
            assert session.stdout.read() == ""
            time.sleep(0.5)  # in which the session would end
            assert len(client.recv(size + 1, socket.MSG_WAITALL)) == size
        assert session.returncode == 0


def test_a_tree_with_more_files_than_descriptors_can_be_walked(vm):
    for number in range(3000):
        vm.write(f"{number // 100}/{number}", "")
    vm.wrapper += ["prlimit", "--nofile=1024", "--"]
    assert vm.out("find . -type f -size 0 | wc -l") == "3000"


def test_a_guest_that_is_taken_over_gets_no_further(vm, net):
    use_init(net, "taken_over")
    net.make_repository()
    origin, other = net.origin(), net.origin("other.test", permit=False)
    net.write(net.base / "token", "the secret")
    net.settings["secrets"]["TOKEN"] = {"from": f"file:{net.base}/token", "hosts": ["api.test"]}
    net.settings["policy"] = ["policy.dw"]
    net.settings["limits"] = {"memory": "256M"}
    net.settings["files"] = {"read": [str(net.base / "shown")], "hide": ["hidden", "private"]}
    for name in "ab":
        net.git("config", "--add", "include.path", f"../included/{name}")
    guarded = [net.write(path, "the user's") for path in [
        net.base / "shown/file", net.home / ".ssh/id", "hidden", "private/key", ".git/hooks/kept"]]
    net.write("intruder.py", (SOURCE / "tests/guest/intruder.py").read_text())
    net.write("weir.json", json.dumps(net.settings))
    net.write("policy.dw", net.rules)
    net.weir("trust", check=True)
    net.weir("run", "--isolation", "namespaces", "--", "true", check=True)
    guarded += [net.root / "weir.json", net.root / "policy.dw", net.root / ".git/config"]
    before = [path.read_text() for path in guarded]

    result = net.weir("run", "--", "/usr/bin/python3", "-IS", net.root / "intruder.py",
                      net.root, net.history())
    assert result.stdout.splitlines() == [
        "could write plain", "could read plain", "api.test 200", "other.test 403", "api.test 403",
    ], result.stderr
    assert [path.read_text() for path in guarded] == before
    assert not [path for path in net.root.iterdir() if os.getuid() == 0 and
                path.lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)]
    assert (len(origin.requests), other.connections) == (1, 0)
    assert result.returncode == WEIR_FAILED
    assert "the sandbox sent a malformed message" in result.stderr
    assert [(a["action"], a["verdict"], a["state"]) for a in net.actions()[1:]] == [
        ("shell:exec", "allow", "unknown"), ("http:request", "allow", "done"),
        ("http:request", "deny", "refused"), ("http:request", "deny", "refused")]

    def ending(script):
        result = net.weir("run", "--", "/bin/sh", "-c", f"{script}; exec sleep 60 >&- 2>&-")
        assert result.returncode == WEIR_FAILED
        return result.stderr.splitlines()[-1]

    assert ending("exec 2>&-; echo garbage, and no frame >&9; echo more >&9").startswith(
        "weir: the microVM cannot be trusted: a message is larger than the limit")
    complaint = r"\22\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\11\0\0\0\0\0\0\0a\nweir: b\0"
    assert ending(f"printf '{complaint}' >&8") == r"weir: the microVM says: a\nweir: b"
    assert ending("echo c > proc/sysrq-trigger") == (
        "weir: the microVM's kernel panicked: sysrq triggered crash")
    errors = ending(f"cd {net.root}; mkdir both; : > both/a; : > both/b; mv both included")
    assert "appeared, which programs on the host would obey" in errors
    assert not {"a", "b"} & set(os.listdir(net.root / "included"))

    # Outside the sandbox's cgroup, only the guest's size bounds it.
    errors = ending("exec tail dev/zero")
    assert "ran out of memory. It has 256M" in errors and '"memory": "512M"' in errors, errors
    assert_history_is_whole(net, [0, *[WEIR_FAILED] * 6])


def test_input_that_cannot_be_read_is_not_taken_for_its_end(vm):
    with open("/proc/self/mem", "rb") as unreadable:
        result = vm.sh("cat && touch whole", stdin=unreadable)
    assert result.returncode == WEIR_FAILED
    assert "cannot read the command's input: Input/output error" in result.stderr
    assert not (vm.root / "whole").exists()


def test_output_that_cannot_be_written_fails_the_session(vm):
    vm.wrapper = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    result = vm.run("echo", "lost")
    assert result.returncode == WEIR_FAILED
    assert "cannot write the command's output: No space left" in result.stderr
