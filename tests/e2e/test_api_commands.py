"""`command.*` and `file.*`: what the API does in a sandbox that is already running."""

import base64
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from conftest import (ALLOW_COMMANDS, REFUSED, WEIR, also_in_vm, eventually, forbid, not_in_vm,
                      processes_mentioning)
from sessions import Client

BAD_PARAMETERS, FAILED, PAST_A_LIMIT, NOT_FOUND = -32602, 2, 4, 6
KILLED = 128 + signal.SIGKILL


def to_wire(data):
    return {"base64": base64.b64encode(data).decode()}


def from_wire(data):
    return data.encode() if isinstance(data, str) else base64.b64decode(data["base64"])


def run(api, *argv, **params):
    return api.call("command.run", argv=argv, **params)


def sh(api, script, **params):
    return run(api, "sh", "-c", script, **params)


def out(api, script, **params):
    result = sh(api, script, **params)
    assert result["status"] == 0, result
    return result["stdout"].strip()


def begin(api, script, **params):
    """Starts a script, and returns its call's id once it has printed something."""
    call = api.send("command.run", argv=["sh", "-c", script], stream=True, **params)
    assert api.notification("command.output")["request"] == call
    return call


def streamed(api):
    """All the output that has come and not been taken."""
    pieces = [m["params"]["data"] for m in api.unread if m.get("method") == "command.output"]
    api.unread.clear()
    return b"".join(map(from_wire, pieces))


def sleepers(api):
    """The arguments of each `sleep` in the sandbox."""
    return sorted(out(api, "ps -o args= -C sleep | cut -d' ' -f2").split())


@pytest.fixture
def api(session):
    return session.connect()


@also_in_vm
def test_commands_and_files_work_together(project, sessions):
    project.policy(forbid('context.input.program == "rm"'))
    api = sessions.start().connect()
    data = os.urandom(700_000)
    api.call("file.write", path="/tmp/in", data=to_wire(data))
    result = sh(api, "cat /tmp/in - >/dev/stdout; rm /tmp/in; exit 3", stdin="end")
    assert (result["status"], from_wire(result["stdout"])) == (3, data + b"end")
    assert [refusal["message"] for refusal in result["refusals"]] == [result["stderr"]]
    assert from_wire(api.call("file.read", path="/tmp/in")["data"]) == data
    assert out(api, "stty size", terminal={"rows": 7, "columns": 9}) == "7 9"
    call = begin(api, "(setsid sleep 1000 &); echo; sleep 1001")
    api.call("cancel", request=call)
    assert api.result(call)["cancelled"] and sleepers(api) == []


def test_a_command_gets_what_weir_run_gives(project, api):
    script = ("env | grep -v ^WEIR_SESSION | sort; umask; id; ls /proc/self/fd; "
              "grep -v locks /proc/self/limits; "
              "grep -E '^(Sig[BI]|Cap|NoNew|Seccomp)' /proc/self/status")
    result = sh(api, script)
    project.options += ["--name", "plain"]
    assert result["stdout"].strip() == project.out(script)
    ours, theirs = [a for a in project.actions() if a["input"]["name"] == "sh"]
    assert (ours["id"], ours["input"]) == (result["action"], theirs["input"])
    assert ours["output"] == {"ok": True, "status": 0}


@pytest.mark.any_user
def test_raw_output_follows_its_notification(project, api):
    data = bytes(range(256)) * 1000
    (project.root / "data").write_bytes(data)
    call = api.send("command.run", argv=["cat", "data"], stream=True, raw=True)
    received = b""
    while "method" in (message := api.receive()):
        size = message["params"]["size"]
        assert message["params"] == {"request": call, "stream": "stdout", "size": size}
        received += api.lines.read(size)
    assert (received, message["result"]["stdout"]) == (data, "")


@pytest.mark.any_user
def test_a_commands_variables_replace_only_those_of_the_same_name(api):
    env = {"Z": "1", "HOME_": "2", "HOME": "3", "HOM": "4", "PAT": "5", "PATH1": "6", "A": "7"}
    usual = run(api, "env")["stdout"].splitlines()
    assert sorted(run(api, "env", env=env)["stdout"].splitlines()) == sorted(
        [line for line in usual if not line.startswith("HOME=")] + [*map("=".join, env.items())])


def test_folder_environment_and_search_path(project, api):
    project.write("bin/plain", "echo no first line, in $PWD with $A\n", 0o755)
    project.write("first/plain", "")
    env = {"PATH": "/none:../first::/usr/bin", "A": "b=c"}
    assert run(api, "plain", cwd="bin", env=env)["stdout"] == (
        f"no first line, in {project.root}/bin with b=c\n")
    assert out(api, "echo $A $PWD") == str(project.root)
    error = api.error("command.run", argv=["true"], cwd="none")
    assert (error.code, error.data) == (FAILED, {"errno": "ENOENT"})
    assert f"cannot start in {project.root}/none" in error.message
    project.write("orphan", "#!/none\n", 0o755)
    for argv, status, cause in [(["none\x1b"], 127, "command not found"), ([""], 127, "not found"),
                                (["./orphan"], 127, "its interpreter"),
                                (["first/plain"], 126, "Permission denied"),
                                (["echo", "a" * 200_000], 126, "too long")]:
        result = run(api, *argv)
        assert (result["status"], result["refused"]) == (status, False)
        assert cause in result["stderr"] and "\x1b" not in result["stderr"]


def test_a_gate_sees_the_outcome_of_the_command_before(gated, sessions):
    api = sessions.start().connect()
    push = ["git", "push", "-q", "origin", "main"]
    refused = run(api, *push)
    assert (refused["status"], refused["refused"]) == (REFUSED, True)
    (refusal,) = refused["refusals"]
    assert (refusal["rule"], refusal["action"]) == ("push-needs-tests", refused["action"])
    assert [run(api, *argv)["status"] for argv in (["make", "test"], push)] == [0, 0]
    assert gated.pushed()


def test_all_that_a_command_starts_has_its_agent(project, sessions):
    project.policy(forbid('principal == Agent::"intern" && context.input.program == "id"'))
    api = sessions.start().connect()
    assert sh(api, "env id; :", agent="intern")["refusals"][0]["rule"] == "no"
    assert sh(api, "env id; :")["refusals"] == []


def test_refused_requests_are_among_the_refusals(net, sessions):
    net.policy(ALLOW_COMMANDS)
    result = run(sessions.start().connect(), "curl", "-s", "http://refused.test/")
    (refusal,) = result["refusals"]
    assert "refused.test" in refusal["message"] and not result["refused"]


def test_a_retry_joins_the_running_command(session, api):
    params = dict(argv=["sh", "-c", "echo >>ran; cat"], keep_stdin=True, call_id="once")
    first = api.send("command.run", **params)
    retry = api.send("command.run", **params)
    assert api.error("command.input", request=retry, data="no").code == NOT_FOUND
    api.call("command.input", request=first, data="yes", close=True)
    assert api.result(retry) == {**api.result(first), "repeated": True}
    assert session.call("command.run", **params)["stdout"] == "yes"
    assert out(api, "wc -l <ran") == "1"


def test_input_and_output_flow_at_the_pace_of_their_readers(session, api):
    data = os.urandom(3 << 20)
    call = api.send("command.run", argv=["cat"], stdin="a", keep_stdin=True, stream=True)
    api.call("command.input", request=call, data=to_wire(data), close=True)
    assert api.result(call)["stdout"] == ""
    assert streamed(api) == b"a" + data
    assert run(api, "true", stdin="unread" * 100_000)["status"] == 0

    call = api.send("command.run", argv=["sh", "-c", "yes | head -c 3000000; touch done"],
                    stream=True)
    other = session.connect()
    eventually(lambda: "pipe_w" in out(other, "ps -o wchan:30= -C head || :"))
    assert other.error("file.read", path="done").data == {"errno": "ENOENT"}
    assert api.result(call)["status"] == 0 and len(streamed(api)) == 3_000_000


def test_a_buffered_stream_leaves_only_a_little_for_the_reply(api):
    assert sh(api, "echo short", stream=True, buffered=True)["stdout"] == "short\n"
    assert streamed(api) == b""
    rest = sh(api, "seq 50000", stream=True, buffered=True)["stdout"]
    assert len(rest) < 32 << 10
    assert (streamed(api).decode() + rest).split() == [str(n) for n in range(1, 50001)]


def test_output_past_the_limit_is_cut_between_characters(api):
    result = sh(api, "printf a; yes éééééééééééééééé | tr -d '\\n' | head -c 9000000; echo e >&2")
    assert result["truncated"] and result["stderr"] == "e\n"
    assert result["stdout"] == "a" + "é" * ((4 << 20) - 1)


def test_a_terminal_can_be_typed_on_resized_and_signalled(api):
    call = begin(api, "stty -echo; printf .; read a; stty size </dev/tty >&2; echo $a; cat",
                 terminal={"rows": 5, "columns": 20}, keep_stdin=True)
    api.call("command.resize", request=call, rows=6, columns=30)
    api.call("command.input", request=call, data="one\ntwo", close=True)
    assert api.result(call)["status"] == 0 and streamed(api) == b"6 30\r\none\r\ntwo"
    call = api.send("command.run", argv=["sleep", "1000"])
    api.call("command.signal", request=call, signal=signal.SIGTERM)
    assert api.result(call)["status"] == 128 + signal.SIGTERM


@pytest.mark.parametrize("ending", ["timeout", "cancel", "disconnect"])
def test_an_ending_kills_all_that_a_command_started_and_nothing_else(project, sessions, ending):
    if ending == "cancel":
        project.without("pidfd-info", "landlock")
    session = sessions.start()
    api, other = session.connect(), session.connect()
    out(other, "sleep 1000 &")
    script = ("(setsid sleep 1001 &); sleep 1002 & kill -STOP $!; "
              "hop() { (hop &) }; hop; echo; kill -STOP $$")
    if ending == "timeout":
        result = sh(api, script, timeout=0.2)
        assert (result["status"], result["timed_out"], result["cancelled"]) == (KILLED, True, False)
    elif ending == "cancel":
        call = begin(api, script)
        api.call("cancel", request=call)
        result = api.result(call)
        assert (result["status"], result["timed_out"], result["cancelled"]) == (KILLED, False, True)
    else:
        begin(api, script)
        api.close()
        eventually(lambda: project.running("sh") + project.running("dash") == 0)
    eventually(lambda: sleepers(other) == ["1000"])
    eventually(lambda: out(other, "ps -o comm= -C sh") == "sh")


def test_a_timeout_is_never_early(api):
    for _ in range(10):
        began = time.monotonic()
        call = api.send("command.run", argv=["sleep", "1000"], timeout=0.0109)
        while not any(message.get("id") == call for message in api.unread):
            api.call("session.info")  # a busy loop looks at its timers sooner
        assert api.result(call)["timed_out"] and time.monotonic() - began >= 0.0109


@not_in_vm("the shim is no process of the host's, so it cannot be stopped")
def test_a_command_that_ends_just_before_its_kill_is_not_cancelled(project, session, api):
    def children(pid):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for path in lists for child in path.read_text().split()]

    def state(pid):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

    os.mkfifo(project.root / "go")
    call = begin(api, "echo; read a <go")
    ((shim, command),) = [(a, b) for a in children(session.pid) for b in children(a)]
    os.kill(shim, signal.SIGSTOP)
    try:
        eventually(lambda: state(shim) == "T")
        (project.root / "go").write_text("\n")
        eventually(lambda: state(command) == "Z")
        api.call("cancel", request=call)
    finally:
        os.kill(shim, signal.SIGCONT)
    result = api.result(call)
    assert (result["status"], result["cancelled"]) == (0, False)


def test_a_command_that_awaits_approval_can_be_cancelled(project, sessions):
    project.policy(forbid('context.input.program == "id"').replace("forbid", "@ask forbid"))
    api = sessions.start().connect()
    call = api.send("command.run", argv=["id"])
    eventually(lambda: api.call("approval.list")["prompts"])
    assert out(api, "echo others go on") == "others go on"
    api.call("cancel", request=call)
    result = api.result(call)
    assert (result["status"], result["cancelled"], result["refusals"]) == (KILLED, True, [])
    assert result["action"] == project.action(program="id")["id"]
    assert not any(prompt["waiting"] for prompt in api.call("approval.list")["prompts"])


def test_a_background_program_outlives_its_command_and_may_go_on_writing(api):
    assert out(api, "mkfifo go; (cat go; head -c 1000000 /dev/zero && touch done) & echo a") == "a"
    assert out(api, "echo >go; until [ -e done ]; do sleep 0.01; done; echo b") == "b"


def test_killing_everything_inside_leaves_the_session_usable(any_kernel, sessions):
    api = sessions.start().connect()
    waiting = begin(api, "echo; sleep 1000")
    out(api, "kill -9 -1; cd /proc/1/task; kill -9 *; kill -STOP *; :")
    assert api.result(waiting)["status"] == KILLED
    assert out(api, "echo still here") == "still here"


def test_a_starting_command_does_not_show_the_shims_memory(project, sessions):
    project.write("watch.py", """
import os, select
def is_weirs(task):
    with open(f"{task}/maps", "rb") as maps:
        return b"/weir\\n" in maps.read()
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    last = int(open("/proc/loadavg").read().split()[-1])
    threads = [f"/proc/1/task/{thread}" for thread in os.listdir("/proc/1/task")]
    for task in threads + [f"/proc/{last + ahead}" for ahead in (0, 1)] * 50:
        try:
            assert not is_weirs(task), task
        except OSError:
            pass
""")
    api = sessions.start().connect()
    watcher = begin(api, f"exec {sys.executable} watch.py", keep_stdin=True)
    slow_search = {"PATH": "/none/at/all:" * 2000 + "/usr/bin"}
    assert {run(api, "true", env=slow_search)["status"] for _ in range(30)} == {0}
    api.send("command.input", request=watcher, close=True)
    assert api.result(watcher)["status"] == 0, streamed(api)


def test_a_session_with_a_command_of_its_own_takes_more(project):
    project.options += ["--name", "main"]
    with project.start("sh", "-c", "echo $$; read a") as process:
        try:
            pid = process.stdout.readline().strip()
            with Client(str(project.base / "state/weir/sessions/main/api.sock")) as api:
                assert out(api, f"kill -0 {pid} && cat /proc/{pid}/comm") == "sh"
                result = sh(api, f"echo last words; kill {pid}; sleep 1000")
                assert (result["cancelled"], result["stdout"]) == (True, "last words\n")
                assert process.wait(20) == 128 + signal.SIGTERM
        finally:
            process.kill()
    assert processes_mentioning(str(WEIR), project.root) == []


def test_bad_parameters_and_limits(api):
    for params, cause in [({"argv": []}, "name a program"), ({"env": {"a=b": ""}}, "variable"),
                          ({"env": {"a": 1}}, "string"), ({"cwd": ""}, "path"),
                          ({"terminal": {"rows": 1}}, "columns"), ({"agent": ""}, "agent")]:
        error = api.error("command.run", **{"argv": ["true"], **params})
        assert error.code == BAD_PARAMETERS and cause in error.message
    assert api.error("command.run", argv=["true"] * 65537).code == PAST_A_LIMIT
    assert api.error("command.signal", request=99, signal=1).code == NOT_FOUND
    calls = [api.send("command.run", argv=["sleep", "1000"]) for _ in range(256)]
    assert api.error("command.run", argv=["true"]).code == PAST_A_LIMIT
    assert "keep_stdin" in api.error("command.input", request=calls[0], data="a").message
    assert "no terminal" in api.error("command.resize", request=calls[0], rows=1, columns=1).message
    for call in reversed(calls):
        api.send("cancel", request=call)
    assert all(api.result(call)["cancelled"] for call in calls)
    assert sleepers(api) == []


def test_files_are_read_and_written_in_parts(project, api):
    api.call("file.write", path="a/b/c", data="one", parents=True, mode=0o700)
    api.call("file.write", path="a/../a/b/c", data=" two", append=True)
    assert (project.root / "a/b/c").stat().st_mode & 0o777 == 0o700
    out(api, "ln -s a/b near; ln -s $PWD/near/../b/c /tmp/far; truncate -s 3M big")
    assert api.call("file.read", path="/tmp/far") == {"data": "one two", "more": False}
    assert api.call("file.read", path="near/c", offset=1, length=2) == {"data": "ne", "more": True}
    assert api.call("file.read", path="near/c", offset=2**63 - 1) == {"data": "", "more": False}
    api.call("file.write", path="/tmp/far", data="")
    assert (project.root / "a/b/c").read_text() == ""
    assert api.call("file.read", path="big") == {"data": "\0" * (2 << 20), "more": True}
    assert "CERTIFICATE" in api.call("file.read", path="/run/weir/ca.pem")["data"]


def test_files_are_reached_with_the_sandboxs_rights(repository, sessions):
    api = sessions.start().connect()
    secret = repository.write(repository.home / "secret", "of the host")
    out(api, f"mkfifo pipe; ln -s loop loop; ln -s {secret} out; ln -s /proc/1/root root; "
        "touch shut; chmod 0 shut")
    for path, name in [("out", "ENOENT"), ("shut", "EACCES"), ("pipe", "EINVAL"),
                       ("/dev/zero", "EINVAL"), ("loop", "ELOOP"), (".", "EISDIR"),
                       ("/", "EISDIR"), ("shut/", "ENOTDIR"), ("root/etc/passwd", "EACCES"),
                       ("/proc/self/mem", "EACCES"), ("/dev/stderr", "EACCES")]:
        assert api.error("file.read", path=path).data == {"errno": name}, path
    for path in ["/usr/new", "shut", "pipe", "/dev/stdout", "none/new", ".git/hooks/pre-push"]:
        assert api.error("file.write", path=path, data="a").code == FAILED, path
    assert api.error("file.write", path="new", data="", mode=0o4755).code == BAD_PARAMETERS
