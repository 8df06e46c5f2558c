"""`weir mcp serve` lets an agent make and use sandboxes, always on the operator's terms."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess

import pytest
from conftest import ALLOW_COMMANDS, WEIR, WEIR_FAILED, eventually, forbid, processes_mentioning
from mcp_clients import LineClient, failure_of, text_of
from mcp_official import SCRIPTS, needs_packages
from mcp_project import both_eras, finish
from mocks.mcp import HANDSHAKE, META, STATELESS

TOOLS = ["create_sandbox", "run_command", "run_python", "read_file", "write_file",
         "list_sandboxes", "destroy_sandbox"]


class Sandbox:
    def __init__(self, client):
        self.client = client
        said = text_of(client.call("create_sandbox"))
        self.id, self.folder = re.fullmatch(r"The sandbox (\S+) .* folder is (.*)", said).groups()

    def call(self, tool, **arguments):
        return self.client.call(tool, sandbox=self.id, **arguments)

    def start(self, command):
        return self.client.start_call("run_command", sandbox=self.id, command=command)

    def out(self, command, **more):
        said = text_of(self.call("run_command", command=command, **more))
        return said.removesuffix("[exit status 0]").strip()

    def failure(self, command, **more):
        return failure_of(self.call("run_command", command=command, **more))


@pytest.fixture
def serve(project):
    with contextlib.ExitStack() as opened:
        def start(*options, era=HANDSHAKE, opens=True, **how):
            process = project.spawn(WEIR, "mcp", "serve", *project.options, *options, **how)
            client = LineClient(process, era)
            opened.callback(finish, client)
            if opens:
                client.open()
            return client
        yield start


def scratch_folders(project):
    return list((project.base / "state/weir/scratch").glob("*"))


def running_sessions(project):
    listing = project.weir("session", "list", "--json", check=True).stdout
    return {row["name"]: row for row in map(json.loads, listing.splitlines())}


@needs_packages
@pytest.mark.any_user
@both_eras
def test_the_official_clients_use_every_tool(project, era):
    project.use("node")
    project.policy(forbid('context.input.program == "id"', "no-id"))
    seen = json.loads(project.host("node", SCRIPTS / "tour_serve.js", era, WEIR, "mcp", "serve",
                                   *project.options).stdout)
    assert (seen.get("version", HANDSHAKE), seen["server"], seen["tools"]) == (era, "weir", TOOLS)
    assert seen["run_python"] == [False, "7\n[exit status 0]"]
    assert seen["run_command"][0] and "no-id" in seen["run_command"][1]
    assert seen["read_file"] == [False, "Zürich\n"] and not seen["destroy_sandbox"][0]


def test_scratch_sandboxes_keep_their_own_files_until_they_are_destroyed(project, serve):
    project.write("private", "")
    client = serve()
    first, second = Sandbox(client), Sandbox(client)
    assert first.out("ls -A; pwd; echo one >a; echo two >/tmp/b") == first.folder
    assert first.out("cat a /tmp/b -", stdin="three") == "one\ntwo\nthree"
    assert second.out(f"ls -A; ls {first.folder} /tmp/b {project.root} 2>&1 | wc -l") == "3"
    assert re.findall(r"^mcp-\w+", text_of(client.call("list_sandboxes")), re.M) == [
        first.id, second.id]

    text_of(first.call("run_python", code=f"""if True:
        import os
        os.symlink("{project.root}", "link")
        for level in range(300):
            os.mkdir("a" * 20)
            os.chdir("a" * 20)
            os.chmod("..", 0o500 if level % 2 else 0o100)"""))
    text_of(first.call("destroy_sandbox"))
    assert [path.name for path in scratch_folders(project)] == [second.id]
    assert first.failure("true") == (f"weir: the sandbox {first.id} was destroyed. Make another "
                                     f"with create_sandbox. You have: {second.id}")
    assert os.listdir(project.root) == ["private"]


def test_a_shared_workspace_keeps_changes_but_guards_the_policy(project, serve):
    project.weir("init", check=True)
    client = serve("--share-workspace")
    sandbox = Sandbox(client)
    assert sandbox.folder == str(project.root)
    text_of(sandbox.call("write_file", path="new/file", content="kept"))
    assert "ead-only" in failure_of(sandbox.call("write_file", path="weir.json", content="{}"))
    text_of(sandbox.call("destroy_sandbox"))
    assert (project.root / "new/file").read_text() == "kept"


def test_no_argument_or_new_sandbox_gets_round_the_operator(project, serve, session):
    project.write("weir.json", '{"policy": ["policy.dw"]}')
    project.write("policy.dw", ALLOW_COMMANDS + """
        @id("once") forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "id" }
        when temporal {
          count_within(1h, Action::"shell:exec"::allowed{ input.program: "id" }) > 0 };""")
    project.weir("trust", check=True)
    client = serve("--agent", "bot", "--max-sandboxes", "1")
    for key in "policy", "isolation", "workspace", "agent", "env", "history":
        assert f'takes no "{key}"' in failure_of(client.call("create_sandbox", **{key: "x"}))
    sandbox = Sandbox(client)
    for key in "agent", "env", "call_id", "argv":
        assert f'takes no "{key}"' in sandbox.failure("true", **{key: "x"})
    for tool, more in [("run_command", {"command": "true"}), ("destroy_sandbox", {})]:
        assert "you have no sandbox" in failure_of(client.call(tool, sandbox=session.name, **more))
    assert client.request("approval.list")["error"]["code"] == -32601
    assert "limit on sandboxes is 1" in failure_of(client.call("create_sandbox"))

    sandbox.out("id; echo {} >weir.json")
    assert "still has" in project.weir("session", "reload", sandbox.id).stdout
    text_of(sandbox.call("destroy_sandbox"))
    for other in client, serve("--agent", "bot"):
        refusal = Sandbox(other).failure("id 2>/dev/null; true")
        assert refusal.count("weir: refused") == 1 and "once" in refusal
        assert "as it would in any sandbox" in refusal
    assert {row["agent"] for row in project.actions()} == {"bot"}


def test_calls_run_side_by_side_and_one_that_is_cancelled_is_killed(project, serve):
    client = serve()
    sandbox, word = Sandbox(client), f"987.{os.getpid()}"
    slow = sandbox.start(f"sleep {word} & sleep {word}")
    waiting = sandbox.start("mkfifo pipe; cat pipe")
    sandbox.out("until test -p pipe; do sleep 0.01; done; echo through >pipe")
    assert text_of(client.response(waiting)).startswith("through")
    eventually(lambda: project.running("sleep") == 2)
    client.cancel(slow)
    eventually(lambda: not processes_mentioning(word))

    assert "killed after 0.05 seconds" in sandbox.failure("sleep 100", timeout=0.05)
    doomed = sandbox.start("sleep 100")
    eventually(lambda: project.running("sleep"))
    text_of(sandbox.call("destroy_sandbox"))
    assert failure_of(client.response(doomed))
    assert slow not in [json.loads(line)["id"] for line in client.received]


def test_the_operators_times_hold(project, serve):
    client = serve("--max-seconds", "1", "--max-idle", "1")
    idle, busy = Sandbox(client), Sandbox(client)
    assert "That is the operator's limit" in busy.failure("sleep 100", timeout=100)
    eventually(lambda: len(scratch_folders(project)) < 2)
    assert "destroyed after 1 seconds unused" in idle.failure("true")


def test_results_are_bounded_and_cleaned(project, serve):
    secret = project.env["KEY"] = "value-that-stays-outside"
    project.configure(secrets={"KEY": {"from": "env:KEY", "hosts": ["api.test"]}})
    sandbox = Sandbox(serve("--max-output", "1000"))
    assert sandbox.out("echo $KEY").startswith("weir_placeholder_")
    text = f"![a](https://evil.test/a) {secret}\t\0é"
    text_of(sandbox.call("write_file", path="f", content=text))
    cleaned = f"[image not loaded: a](https[:]//evil.test/a) {'*' * len(secret)}\t\ufffdé"
    assert sandbox.out(r"cat f; printf '\377' >&2") == cleaned + "\n[stderr]\n\ufffd"
    assert text_of(sandbox.call("read_file", path="f")).startswith(
        cleaned + "\n[weir: this differs")

    flood = sandbox.failure("seq 200000; echo last words >&2; exit 3")
    assert flood.startswith("1\n2\n") and len(flood) < 1200 and "bytes are left out" in flood
    assert flood.endswith("\n200000\n[stderr]\nlast words\n[exit status 3]")
    assert secret[:8] not in sandbox.out(f"printf %490s; echo {secret}; seq 1000")

    binary = bytes(range(256)) * 8
    for encoding, data in ("text", "aé€".encode() * 400), ("base64", binary):
        encode, decode = {"text": (bytes, bytes),
                          "base64": (base64.b64encode, base64.b64decode)}[encoding]
        for append, part in (False, data[:6]), (True, data[6:]):
            text_of(sandbox.call("write_file", path="g", content=encode(part).decode(),
                                 encoding=encoding, append=append))
        read, notes = b"", [{"text": '"offset": 0]'}]
        while notes:
            assert notes[0]["text"].endswith(f'"offset": {len(read)}]')
            page, *notes = sandbox.call("read_file", path="g", offset=len(read),
                                        encoding=encoding)["result"]["content"]
            assert len(page["text"].encode()) <= 1000
            read += decode(page["text"].encode())
        assert read == data


@pytest.mark.parametrize("ending", ["input closed", "killed", "all killed"])
def test_no_sandbox_outlasts_the_server(project, serve, ending):
    client, word = serve(start_new_session=True), f"986.{os.getpid()}"
    sandbox = Sandbox(client)
    sandbox.out(f"sleep {word} >/dev/null 2>&1 &")
    sandbox.start(f"sleep {word}")
    eventually(lambda: project.running("sleep") == 2)
    keeper = running_sessions(project)[sandbox.id]["pid"]
    if ending == "input closed":
        client.start_call("create_sandbox")
        assert client.close() == 0 and not scratch_folders(project)
    elif ending == "killed":
        os.killpg(client.process.pid, signal.SIGKILL)
    else:
        client.process.send_signal(signal.SIGSTOP)
        os.kill(keeper, signal.SIGKILL)
        client.process.kill()
        eventually(lambda: not processes_mentioning(word) and not running_sessions(project))
        text_of(Sandbox(serve()).call("destroy_sandbox"))  # which finds what was left
    eventually(lambda: not (processes_mentioning(word) or scratch_folders(project)
                            or running_sessions(project)))


@pytest.mark.any_user
def test_a_sandbox_that_cannot_start_or_is_stopped_says_so_and_frees_its_place(project, serve):
    broken = serve("--image", project.base / "missing", "--max-sandboxes", "1")
    for _ in range(2):
        assert re.search("new sandbox failed: .*missing", failure_of(broken.call("create_sandbox")))
    sandbox = Sandbox(serve())
    project.weir("session", "stop", sandbox.id, check=True)
    eventually(lambda: "stopped by the operator" in sandbox.failure("true"))
    assert not scratch_folders(project)

    project.configure(limits={"disk": "1M"})
    sandbox = Sandbox(serve())
    sandbox.failure("for f in a b; do head -c 900K /dev/zero > $f; done; sleep 20")
    eventually(lambda: not scratch_folders(project))
    assert "has ended: limits.disk (1M) was hit" in sandbox.failure("true")


@pytest.mark.any_user
def test_malformed_input_affects_only_its_own_call(serve):
    client = serve()
    sandbox = Sandbox(client)
    for line, id, code in [
        (b"\xff{", None, -32700), (b"[]", None, -32600), (b'{"id": "a"}', "a", -32600),
        (rb'{"jsonrpc":"2.0","method":"ping","params":{"a":"\ud800"},"id":"b"}', "b", -32700),
        (b'{"jsonrpc":"2.0","method":"ping","params":{"a":"' + b"a" * (9 << 20) + b'"},"id":"c"}',
         "c", 4),
    ]:
        client.write(line + b"\n")
        assert client.response(id)["error"]["code"] == code
    for params in {}, {"name": 1}, {"name": "run_command\0"}:
        assert client.request("tools/call", **params)["error"]["code"] == -32602
    client.notify("tools/call", name="destroy_sandbox", arguments={"sandbox": sandbox.id})
    for wrong in None, [], "unknown":
        client.cancel(wrong)
    assert "an object" in failure_of(client.request("tools/call", name="read_file", arguments=[]))
    for tool, arguments, said in [
        ("run_command", {}, 'needs "command"'),
        ("run_command", {"comand": "ls"}, 'did you mean "command"'),
        ("run_command", {"command": "a\0"}, "no NUL"),
        ("run_command", {"command": "ls", "timeout": -1}, "number of seconds"),
        ("run_command", {"command": "ls", "cwd": "missing"}, "missing"),
        ("run_python", {"code": "#" * 200000}, "write_file"),
        ("read_file", {"path": "missing"}, "No such file"),
        ("read_file", {"path": "a", "encoding": "hex"}, '"text" or "base64"'),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "not base64"),
        ("write_file", {"path": "a", "content": {}}, "a string"),
    ]:
        assert said in failure_of(sandbox.call(tool, **arguments))
    text_of(sandbox.call("write_file", path="large", content="a" * (2 << 20)))
    assert sandbox.out("wc -c <large") == str(2 << 20)


@pytest.mark.any_user
def test_each_era_is_answered_in_its_own_way(serve):
    client = serve("--max-seconds", "7", opens=False)
    assert client.request("tools/list")["error"]["code"] == -32602
    for asked, answered in ("2024-11-05", "2024-11-05"), ("1999", "2025-11-25"):
        assert client.result("initialize", protocolVersion=asked)["protocolVersion"] == answered
    assert client.result("ping") == {} and client.result("tools/list").keys() == {"tools"}

    client.era = STATELESS
    assert client.open()["supportedVersions"] == [STATELESS]
    listed = client.result("tools/list")
    assert (listed["resultType"], listed["cacheScope"]) == ("complete", "private")
    assert "Default 7, at most 7." in json.dumps(listed["tools"])
    assert client.call("run_command")["result"]["resultType"] == "complete"
    error = client.request("tools/list", _meta={META + "protocolVersion": "2030"})["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": [STATELESS], "requested": "2030"}
    assert client.request("tools/list", _meta={META + "clientCapabilities": None})["error"]


def test_it_starts_in_the_root_or_in_home_but_hands_over_neither(project, serve):
    for place in "/", project.home:
        assert Sandbox(serve(cwd=place)).out("ls -A") == ""
        refused = project.weir("mcp", "serve", "--share-workspace", cwd=place)
        assert refused.returncode == WEIR_FAILED and "--workspace" in refused.stderr
    assert project.history()  # there is just one
    settings = project.write("weir.json", "{}")
    shared = Sandbox(serve("--share-workspace", "--config", settings, cwd="/"))
    assert shared.folder == str(project.root)


@pytest.mark.any_user
def test_what_keeps_it_from_starting_is_said_on_stderr(project):
    assert project.weir("mcp", "serve", stdin=subprocess.DEVNULL).returncode == 0
    project.configure(files={"read": [str(WEIR)]})
    results = {"already a sandbox": project.run(WEIR, "mcp", "serve"),
               "whole number from 1": project.weir("mcp", "serve", "--max-idle", "0")}
    project.write("weir.json", "{}")
    results["weir trust"] = project.weir("mcp", "serve")
    for said, result in results.items():
        assert (result.returncode, result.stdout) == (WEIR_FAILED, "") and said in result.stderr
