"""One test for each promise of docs/security.md. `make mutants` shows that they can fail.

None of them depends on winning a race: each holds the broker, the shim or the disk still."""

import contextlib
import itertools
import json
import os
import re
import select
import signal
import sqlite3

import mutants
import pytest
from conftest import (ALLOW_COMMANDS, REFUSED, SOURCE, WEIR_FAILED, eventually, forbid, not_in_vm,
                      pointer_to)
from mocks.servers import PATIENCE, Server, echo
from network import CURL, PYTHON, children

pytestmark = pytest.mark.root_too

holds_the_shim = not_in_vm("the shim is no process of the host's, so it cannot be stopped")

TWO_ECHOES = ALLOW_COMMANDS + """
@id("two-echoes") @description("Say less.")
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "echo" }
when temporal { count_within(1h, Action::"shell:exec"::allowed{ input.program: "echo" }) >= 2 };
"""


def state_of(process):
    """The letter, from a folder in /proc."""
    return (process / "stat").read_text().rpartition(")")[2].split()[0]


def children_of(process):
    """Oldest first."""
    listed = (process / "task" / process.name / "children").read_text()
    return [process.with_name(pid) for pid in listed.split()]


@contextlib.contextmanager
def stopped(process):
    handle = os.pidfd_open(int(process.name))
    try:
        signal.pidfd_send_signal(handle, signal.SIGSTOP)
        eventually(lambda: state_of(process) == "T")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGCONT)
        os.close(handle)


@contextlib.contextmanager
def stalled(disk):
    disk.write_text("stalled")
    try:
        yield
    finally:
        disk.write_text("counting")


def shim_of(session):
    (shim,) = [child for child in children(session)
               if re.search(r"^NSpid:.*\t1$", (child / "status").read_text(), re.MULTILINE)]
    return shim


def answer(session, line=""):
    """Sends a line, and returns the next that the session prints."""
    print(line, file=session.stdin, flush=True)
    return session.stdout.readline().strip()


def test_nothing_goes_round(net):
    permitted, other = net.origin(), net.origin("other.test", permit=False)
    database = net.keep(Server(echo))
    net.tunnel("db.test", 5432, database.port, permit=False)
    net.rules += forbid('context.input.program == "touch"')
    payload = net.payload()
    net.write("client.py", f"""if True:
        import os, socket
        os.system("touch by-python")
        for place in ("api.test", 80), ("other.test", 80), ("db.test", 5432), \
                ("127.0.0.1", {other.port}):
            try:
                peer = socket.create_connection(place)
                peer.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
                print(peer.recv(12)[9:].decode() or "closed")
            except OSError:
                print("closed")""")
    result = net.run("bash", "-c", f"""
        sh -c 'env touch nested'
        {payload} from-descriptor /usr/bin/touch by-descriptor
        {payload} as-orphan /usr/bin/touch by-orphan
        $(grep -om1 '/.*/ld-.*' /proc/self/maps) /usr/bin/touch by-loader
        env -i /usr/bin/python3 -IS client.py""")
    assert {path.name for path in net.root.iterdir()} == {"payload", "client.py"}
    assert (permitted.targets(), other.connections, database.connections) == (["/"], 0, 0)
    assert result.stdout.split() == ["200", "403", "closed", "closed"]
    assert [row["summary"] for row in net.actions() if row["verdict"] == "deny"] == [
        "touch nested", "touch by-descriptor", "touch by-orphan", "touch by-loader",
        "touch by-python", "GET http://other.test/", "connect db.test:5432"]


# Once its child has stopped for a verdict, it rewrites the child's last argument in each way.
REWRITER = """if True:
    import ctypes, os, sys
    print("up", flush=True)
    sys.stdin.readline()
    child = os.fork() or os.execv("/bin/echo", ["echo", "good"])
    while (stat := open(f"/proc/{child}/stat").read().split())[1:3] != ["(echo)", "t"]:
        os.sched_yield()
    word, evil = int(stat[48]) - 5, ctypes.create_string_buffer(b"evil")
    pair = ctypes.c_size_t * 2
    ctypes.CDLL(None).process_vm_writev(child, pair(ctypes.addressof(evil), 4), 1,
                                        pair(word, 4), 1, ctypes.c_long(0))
    try:
        os.pwrite(os.open(f"/proc/{child}/mem", os.O_WRONLY), b"evil", word)
    except OSError:
        pass
    print("tried", flush=True)
    os.wait()"""


def test_what_was_judged_is_what_runs(project):
    project.without("landlock")  # which would be a second wall
    with project.start(*PYTHON, REWRITER) as session:
        assert session.stdout.readline() == "up\n"
        with contextlib.closing(sqlite3.connect(project.history(), PATIENCE)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            assert answer(session) == "tried"
        assert session.stdout.read() == "good\n"
    assert project.action(program="echo")["input"]["args"] == ["good"]


def test_logged_before_it_happens(net):
    disk = net.slow_disk()
    origin = net.origin()
    origin.on("", lambda request: request.reply(net.requests()[-1]["state"]))
    with net.session() as session:
        client = session.http2()
        disk.write_text("counting")
        assert client.fetch("/get").body == b"running"
        eventually(lambda: "+" in disk.read_text())

        with stalled(disk):
            post = client.send("/post", body=b"x")
            eventually(lambda: len(net.requests()) == 2)
            client.fetch("/later")
            assert origin.targets() == ["/get", "/later"]
        assert client.wait(post).status == 200

    with net.start("sh", "-c", "echo up; read x") as killed:
        assert killed.stdout.readline() == "up\n"
        killed.kill()
    assert net.actions()[-1]["summary"] == "sh -c 'echo up; read x'"


def test_an_mcp_call_waits_for_the_disk_too(mcp):
    disk = mcp.slow_disk()
    client = mcp.connect()
    with stalled(disk):
        call = client.start_call("echo")
        eventually(mcp.calls)
        disk.write_text("failing")
        assert "cannot sync" in str(client.response(call))
    assert not mcp.server.calls()


def test_a_tool_call_waits_for_the_disk_too(net):
    disk = net.slow_disk()
    net.origin()
    net.rules += 'permit (principal, action == Action::"tool:call", resource);'
    with net.session() as session:
        api = session.dial("api.weir.internal", 1)
        with stalled(disk):
            api.sendall(b'{"jsonrpc":"2.0","id":1,"method":"tool.call","params":{"tool":"x"}}\n')
            eventually(lambda: net.requests("tool:call"))
            session.fetch("http://api.test/later")
            assert not select.select([api], [], [], 0)[0]
        assert "action" in json.loads(api.recv(999))["result"]


# Each `head` waits for a byte. The moment that one has ended, it asks for what depends on that.
HASTY = """if True:
    import os, select, socket, subprocess
    def after_head(name):
        head = subprocess.Popen(["/usr/bin/head", "-qc1", "-", name], stdout=subprocess.DEVNULL)
        print("waiting", flush=True)
        select.select([os.pidfd_open(head.pid)], [], [])
    os.system("/bin/echo first")
    peer = socket.create_connection(("api.test", 80))
    peer.sendall(b"HEAD / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
    peer.recv(999)
    after_head("/dev/zero")
    peer.sendall(b"HEAD /gated HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
    print("asked", flush=True)
    select.select([peer], [], [], 0.1)
    print("patient", flush=True)
    print(peer.recv(999).split()[1].decode(), flush=True)
    after_head("/dev/null")
    if not (child := os.fork()):
        print("asking", flush=True)
        os.execv("/bin/echo", ["echo", "gated"])
    os.waitpid(child, 0)"""


@holds_the_shim
@pytest.mark.parametrize("missing", [[], ["pidfd-info"]], ids=["this kernel", "old kernel"])
def test_outcome_before_the_next_decision(net, missing):
    net.without(*missing)
    net.origin()
    for action, condition, name in [
            ("http:request", 'context.input.path == "/gated"', "/dev/zero"),
            ("shell:exec", 'context.input.command == "echo gated"', "/dev/null")]:
        net.rules += f'''forbid (principal, action == Action::"{action}", resource)
            when {{ {condition} }} unless temporal {{ formerly within 1h
            Action::"shell:exec"::response{{ input.command: "head -qc1 - {name}" }} }};'''

    def await_head():
        assert session.stdout.readline() == "waiting\n"
        head = children_of(client)[-1]
        eventually(lambda: state_of(head) == "S")

    with net.start(*PYTHON, HASTY) as session:
        assert session.stdout.readline() == "first\n"
        shim = shim_of(session)
        client = children_of(shim)[0]
        await_head()
        with stopped(shim):
            os.write(session.stdin.fileno(), b".")
            assert [session.stdout.readline() for _ in range(2)] == ["asked\n", "patient\n"]
        assert session.stdout.readline() == "200\n"
        await_head()
        with stopped(shim):
            os.write(session.stdin.fileno(), b".")
            assert session.stdout.readline() == "asking\n"
            eventually(lambda: state_of(children_of(client)[-1]) == "S")
        assert session.stdout.read() == "gated\n"


def test_budgets_are_exact(project):
    project.policy(TWO_ECHOES.replace(">= 2", ">= 5") + forbid('context.input.args like "free"'))
    script = "echo up; while read line; do eval $line; wait; echo end; done 2>/dev/null"

    def printed(session):
        return list(itertools.takewhile(lambda line: line != "end\n", session.stdout))

    with project.start("sh", "-c", script) as one, project.start("sh", "-c", script) as other:
        assert (one.stdout.readline(), other.stdout.readline()) == ("up\n", "up\n")
        assert answer(one, "/bin/echo free; " * 5) == "end"
        for session in one, other:
            print("/bin/echo x", file=session.stdin, flush=True)
            assert printed(session) == ["x\n"]
        for session in one, other:
            print("/bin/echo x & " * 8, file=session.stdin, flush=True)
        assert printed(one) + printed(other) == ["x\n"] * 3
    assert project.run("echo").returncode == REFUSED


@holds_the_shim
def test_faults_deny(project):
    project.policy(forbid('context.input.args like "overflow" && 9223372036854775807 + 1 < 0'))
    script = "echo up; while read name; do touch $name 2>/dev/null; echo $?; done"
    with project.start("sh", "-c", script) as session:
        assert session.stdout.readline() == "up\n"
        assert answer(session, "overflow") == str(REFUSED)
        with contextlib.closing(sqlite3.connect(project.history(), PATIENCE)) as history:
            history.execute("CREATE TRIGGER full BEFORE INSERT ON record "
                            "BEGIN SELECT RAISE(ABORT, 'full'); END")
            assert answer(session, "unrecorded") == str(REFUSED)
            history.execute("DROP TRIGGER full")
        assert answer(session, "fine") == "0"
        with stopped(shim_of(session)):  # so that it cannot notice by itself
            session.kill()
            assert select.select([session.stdout], [], [], PATIENCE)[0], "it outlives the broker"
            assert session.stdout.read() == ""

    project.without("memory-reads")
    assert project.run("touch", "unread").returncode == REFUSED
    project.without("notify")
    result = project.run("touch", "unfiltered")
    assert result.returncode == WEIR_FAILED and "seccomp" in result.stderr
    assert [path.name for path in project.root.iterdir()] == ["fine"]


def test_secrets_policy_and_history_are_out_of_reach(net):
    origin = net.origin()
    origin.on("", lambda request: request.reply(request.head))
    net.secret("TOKEN", "real-variable")
    net.write("token", "real-file\n")
    net.settings["secrets"]["FILED"] = {"from": "file:work/token", "hosts": ["api.test"]}
    policy = net.write("rules/extra.dw", ALLOW_COMMANDS)
    net.options += ["--policy", policy, "--history", "logs/h.db"]
    seen = net.sh(f"""
        {CURL} -H "Authorization: $TOKEN" https://api.test/; env; cat token /proc/*/environ
        echo >>rules/extra.dw; mv rules moved
        for file in logs/h.db logs/h.db-wal; do head -c1 $file >/dev/null && echo read-it; done""")
    assert origin.requests[0].headers["Authorization"] == "real-variable"
    assert "TOKEN=weir_placeholder" in seen.stdout
    assert not re.findall("real-variable|real-file|read-it", seen.stdout)
    assert policy.exists() and policy.read_text() == ALLOW_COMMANDS


def test_a_refusal_teaches(project):
    project.policy(TWO_ECHOES)
    lines = project.sh("/bin/echo; /bin/echo; /bin/echo third").stderr.splitlines()
    assert len(lines) == 5, lines
    assert lines[:2] == ["weir: refused `echo third`", "  rule two-echoes: Say less."]
    assert re.fullmatch(r"  why: .*\b2\b.*", lines[2])
    assert re.fullmatch(r"  retry in (59m \d+s|1h 0m 0s)", lines[3])
    assert lines[4] == pointer_to(project.action(command="echo third"))


@pytest.mark.any_user
def test_each_mutant_still_applies_and_each_promise_is_documented():
    """`make mutants` takes too long for every run, and this keeps its table from going stale."""
    manual = (SOURCE / "docs/security.md").read_text()
    for mutant in mutants.load():
        assert mutant.changed_files(SOURCE)
        file, name = mutant.test.split("::")
        assert f"def {name}(" in (SOURCE / "tests/e2e" / file).read_text(), mutant
        assert f"`test_{mutant.promise}`" in manual
