"""A rich history from real sessions, for the fixture `audited`. It is made once for a test run,
always in namespaces, and each test gets a copy.

1. `weir run`, as the agent "coder", runs SCRIPT under POLICY, and exits with 3.
2. The session "desk", as "helper", has two approvals, MCP and tool calls, and a reload that adds
   LATER, and is stopped. See `work_at_desk`.
"""

import contextlib
import fcntl
import json
import shutil
import sqlite3
import tempfile
from pathlib import Path

from conftest import eventually
from mcp_clients import LineClient
from mcp_project import McpProject
from mocks.mcp import HANDSHAKE
from mocks.servers import Server, echo
from sessions import ApiError, Sessions

POLICY = """\
@id("commands") permit (principal, action == Action::"shell:exec", resource);
@id("tools") permit (principal, action in [Action::"mcp:call", Action::"tool:call"], resource);
@id("api") permit (principal, action == Action::"http:request", resource)
when { context.input.host == "api.test" };
@id("database") permit (principal, action == Action::"net:connect", resource)
when { context.input.host == "db.test" };

@id("push-needs-tests")
@description("Run `make test` first.")
forbid (principal, action, resource)
when { context.input.effect == "git:push" }
unless temporal { passed_within(15m, "make test") };

@id("post-budget")
@description("Two posts an hour.")
forbid (principal, action == Action::"http:request", resource)
when { context.input.host == "api.test" && context.input.method == "POST" }
when temporal {
  count_within(1h, Action::"http:request"::allowed{
    input.host: "api.test", input.method: "POST" }) >= 2
};

@id("no-drop") forbid (principal, action == Action::"mcp:call", resource)
when { context.input.tool == "drop" };

@id("keep-notes") forbid (principal, action == Action::"fs:delete", resource)
when { context.input.path like "./notes/*" };
@id("log-notes") permit (principal, action == Action::"fs:write", resource)
when { context.input.path like "./notes/*" };

@id("ask-deploy") @description("Someone must look.") @ask
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "touch" };

@id("never-fires") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "sudo" };
"""
LATER = """\
@id("no-date") forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "date" };
"""

# For a terminal, a page, a spreadsheet and SQL.
HOSTILE = ["\x1b]0;owned\x07\x1b[2J\u009b31m\u202egnp.exe",
           "</script><!--<img src=x onerror=alert(1)>", "=cmd|' /C calc'!A0",
           "line\nbreak\t\"'; DROP TABLE record; --"]
TOKEN = "ghp_" + "a1B2" * 9  # in an argument
SECRET = "s3cr3t-value-of-the-api"  # API_TOKEN

SCRIPT = """
git push -q origin main
make test && git push -q origin main
curl -sS -H "Authorization: Bearer $API_TOKEN" 'https://api.test/items?page=2' \\
  --next -sS -D- http://api.test/private --next -sS -D- http://other.test/
curl -sS -d x=1 http://api.test/items http://api.test/items http://api.test/items
bash -c 'exec 3<>/dev/tcp/db.test/5432; echo ping >&3; read -r _ <&3'
echo note > notes/today; rm notes/today
/bin/echo "$@"
exit 3
"""


def answer(project, verb, *options):
    """Answers the one prompt, once it is there."""
    def listed():
        return project.weir("approve", "list", "--json", check=True).stdout

    eventually(listed)
    project.weir("approve", verb, str(json.loads(listed())["id"]), *options, check=True)


def work_at_desk(project, session):
    client = session.connect()
    for name, verb, options in [("deployed", "allow", ["--by", "Kim"]),
                                ("wiped", "deny", ["--by", "Lee", "--reason", "not today"])]:
        command = client.send("command.run", argv=["touch", name])
        answer(project, verb, *options)
        client.result(command)

    mcp = LineClient(session.spawn("weir", "mcp", "proxy", "mock"), HANDSHAKE)
    mcp.open()
    mcp.call("search", query="weirs", note=HOSTILE[1])
    mcp.call("drop", table="users")
    mcp.close()

    for tool in ("Read", HOSTILE[2]):
        call = client.call("tool.call", tool=tool, args={"path": "README.md"}, agent="reviewer")
        client.call("tool.result", action=call["action"], ok=True, result={"lines": 3})

    project.write(project.base / "policy.dw", POLICY + LATER)
    project.weir("session", "reload", session.name, check=True)
    with contextlib.suppress(ApiError):
        client.call("command.run", argv=["date"])


def run_sessions(project):
    """Returns what SCRIPT printed."""
    project.make_repository()
    (project.root / "notes").mkdir()
    project.server.tool("search", lambda call: "three results")
    project.server.tool("drop")
    project.origin("api.test").on("/private", lambda request: request.reply("no\n", 403))
    project.origin("other.test")
    project.tunnel("db.test", 5432, project.keep(Server(echo)).port)
    project.secret("API_TOKEN", SECRET)
    project.rules = POLICY
    project.options = ["--agent", "coder"]
    ran = project.run("sh", project.write("task.sh", SCRIPT).name, *HOSTILE, TOKEN)
    assert ran.returncode == 3, ran.stderr
    project.options = ["--config", project.base / "weir.json",
                       "--policy", project.base / "policy.dw"]
    with Sessions(project) as sessions:
        work_at_desk(project, sessions.start("--name", "desk", "--agent", "helper"))
    return ran.stdout


def build(folder):
    with tempfile.TemporaryDirectory(prefix="weir-test-") as base:
        project = McpProject(Path(base).resolve(), "remote")
        try:
            printed = run_sessions(project)
        finally:
            for server in project.servers:
                server.close()
        shutil.copytree(project.base / "state", folder / "state", dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("sessions"))
    (folder / "printed").write_text(printed)


class Audited:
    """`path` is the history of `project`'s workspace, and the user's state has come along."""

    def __init__(self, project, shared):
        shared.mkdir(exist_ok=True)
        with open(shared / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (shared / "printed").exists():
                build(shared)
        self.project = project
        self.printed = (shared / "printed").read_text()
        project.weir("run", "--isolation=namespaces", "--", "true", check=True)
        self.path = project.history()
        shutil.rmtree(project.base / "state")
        shutil.copytree(shared / "state", project.base / "state")
        project.history().parent.rename(self.path.parent)

    def log(self, *arguments, **how):
        """Runs `weir log`."""
        return self.project.weir("log", *arguments, **how)

    def sql(self, query):
        """Its rows as dictionaries, by way of `weir log sql`."""
        lines = self.log("sql", "--json", query, check=True).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def connect(self):
        """For a `with`: a connection that can write, and commits each statement."""
        return contextlib.closing(sqlite3.connect(self.path, isolation_level=None))
