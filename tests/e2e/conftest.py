"""Fixtures that drive the real binary, each test with its own home, state and workspace."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import isolations
import pytest

SOURCE = isolations.SOURCE
BUILD = isolations.BUILD
VM_IMAGE = isolations.VM_IMAGE
WEIR = BUILD / "weir"
# For the rows that most tests end by reading. A build without sanitizers is much quicker.
READER = os.environ.get("WEIR_READER", WEIR)
PROGRAMS = BUILD / "tests" / "programs"

ALLOW_COMMANDS = 'permit (principal, action == Action::"shell:exec", resource);\n'
PUSH_GATE = ALLOW_COMMANDS + """
@id("push-needs-tests")
@description("Run `make test` first.")
forbid (principal, action, resource)
when { context.input.effect == "git:push" }
unless temporal { passed_within(15m, "make test") };
"""
REFUSED = 126
WEIR_FAILED = 125

pytest.register_assert_rewrite("network", "mcp_clients", "mcp_project")

needs_root = pytest.mark.needs_root
also_in_vm = pytest.mark.also_in_vm
not_in_vm = pytest.mark.not_in_vm
about_the_shims_kernel = not_in_vm("the shim has the guest's kernel, which lacks nothing")


def forbid(condition, name="no"):
    """A policy that allows every command but those."""
    rule = 'forbid (principal, action == Action::"shell:exec", resource)'
    return f'{ALLOW_COMMANDS}@id("{name}") {rule} when {{ {condition} }};\n'


def pointer_to(action):
    """The last line of a refusal."""
    return f"  more, outside the sandbox: weir log why {action['id']}"


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def processes_mentioning(word, cwd=None):
    """The ids of this machine's live processes with `word` in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            in_place = cwd is None or cwd == (path.parent / "cwd").resolve()
            if in_place and word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            pass
    return found


class Project:
    """A user with a home folder and one workspace."""

    def __init__(self, base):
        self.base = base
        self.home = base / "home"
        self.root = base / "work"
        self.home.mkdir()
        self.root.mkdir()
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
        )
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(base / "state"),
            "LANG": "C.UTF-8",
        }
        self.options = []  # given to every `weir run`
        self.wrapper = []  # the command that starts `weir`
        self.isolation = "namespaces"  # of every session whose command line names none
        self.shares_templates = True  # or else its first microVM boots, and leaves its own

    @property
    def in_vm(self):
        return self.isolation == "vm"

    def link_templates(self):
        state = self.env.get("XDG_STATE_HOME") or f"{self.env['HOME']}/.local/state"
        link = Path(state, "weir/vm/templates")
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            link.parents[1].mkdir(0o700, parents=True, exist_ok=True)
            link.parent.mkdir(0o700, exist_ok=True)
            link.symlink_to(isolations.shared_templates())

    def isolated(self, *command):
        """The command, with the project's isolation if it starts a session."""
        at = command.index(WEIR) + 1 if WEIR in command else len(command)
        verb = next((v for v in [("run",), ("mcp", "proxy"), ("mcp", "serve")]
                     if command[at:at + len(v)] == v), ())
        if not verb:
            return list(command)
        if self.in_vm and self.shares_templates:
            self.link_templates()
        at += len(verb)
        is_named = any(str(word).startswith("--isolation") for word in command[at:])
        return [*command[:at], *([] if is_named else isolations.FLAGS[self.isolation]),
                *command[at:]]

    def write(self, name, text, mode=0o644):
        """Writes a file in the workspace, or at an absolute path."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def policy(self, text):
        self.options += ["--policy", self.write(self.base / f"{len(self.options)}.dw", text)]

    def configure(self, **settings):
        self.options += ["--config", self.write(self.base / "weir.json", json.dumps(settings))]

    def without(self, *features):
        """Starts Weir as on a machine that lacks them; tests/programs/without.c lists them."""
        self.wrapper += [PROGRAMS / "without", *features, "--"]

    def slow_disk(self):
        """A file that says what becomes of Weir's syncs; see tests/programs/slow_disk.c."""
        state = self.base / "disk"
        self.env.update(LD_PRELOAD=str(PROGRAMS / "slow_disk"), DISK_STATE=str(state),
                        ASAN_OPTIONS="verify_asan_link_order=0")
        return state

    def install(self, name, text):
        """Installs a script, read-only, on PATH."""
        tools = self.base / "tools"
        if str(tools) not in self.env["PATH"]:
            self.env["PATH"] = f"{tools}:{self.env['PATH']}"
        return self.write(tools / name, text, 0o755)

    def use(self, tool):
        """Puts one of this machine's tools on PATH and returns its path, or skips the test."""
        path = shutil.which(tool)
        if not path:
            pytest.skip(f"{tool} is not installed")
        self.env["PATH"] += f":{Path(path).parent}"
        return Path(path)

    def payload(self):
        """Copies tests/programs/payload.c's program into the workspace."""
        shutil.copy(PROGRAMS / "payload", self.root)
        return "./payload"

    def spawn(self, *command, **how):
        """Starts a command on the host, in the workspace."""
        pipe = subprocess.PIPE
        defaults = dict(cwd=self.root, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe)
        return subprocess.Popen(self.isolated(*command), **{**defaults, **how}, encoding="utf-8",
                                errors="surrogateescape")

    def host(self, *command, input="", check=True, timeout=60, **how):
        with self.spawn(*command, **how) as process:
            try:
                output = process.communicate(input if process.stdin else None, timeout)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(command, process.returncode, *output)
        assert not check or result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
        return result

    def weir(self, *arguments, check=False, **how):
        return self.host(*self.wrapper, WEIR, *arguments, check=check, **how)

    def run_line(self, *command):
        return self.isolated(*self.wrapper, WEIR, "run", *self.options, "--", *command)

    def run(self, *command, check=False, **how):
        return self.host(*self.run_line(*command), check=check, **how)

    def start(self, *command, **how):
        return self.spawn(*self.run_line(*command), **how)

    def sh(self, script, **how):
        """Runs a shell script in the sandbox."""
        return self.run("sh", "-c", script, **how)

    def out(self, script, **how):
        """The output of a shell script that must succeed in the sandbox."""
        return self.sh(script, check=True, **how).stdout.strip()

    def actions(self, *options):
        """The rows of the `actions` view, oldest first."""
        listing = self.host(*self.wrapper, READER, "log", "--json", "--all", *options).stdout
        return [json.loads(line) for line in listing.splitlines()]

    def action(self, **fields):
        """The one action whose input has these values."""
        found = [a for a in self.actions() if fields.items() <= a["input"].items()]
        assert len(found) == 1, found
        return found[0]

    def running(self, program):
        """How many commands of that program the history, if there is one yet, has as running."""
        rows = map(json.loads, self.weir("log", "--json", "--all").stdout.splitlines())
        return sum(row["state"] == "running" and row["input"].get("program") == program
                   for row in rows)

    def history(self):
        (path,) = (self.base / "state").glob("weir/*/history.db")
        return path

    def git(self, *arguments, **how):
        return self.host("git", *arguments, **how).stdout.strip()

    def make_repository(self):
        """Makes the workspace a repository with one commit and a remote, ignored, inside it."""
        self.git("init", "-q")
        self.git("init", "-q", "--bare", "remote.git")
        self.git("remote", "add", "origin", str(self.root / "remote.git"))
        self.write(".gitignore", "/remote.git\n/broken\n")
        self.write("Makefile", "test:\n\t@test ! -e broken\n")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    def pushed(self):
        return self.git("--git-dir=remote.git", "for-each-ref") != ""


@pytest.fixture(scope="session", autouse=True)
def signals_not_ignored():
    """`nohup` and a script's `&` leave these ignored, which the programs under test would inherit.
    A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def base():
    folder = Path(tempfile.mkdtemp(prefix="weir-test-")).resolve()
    yield folder
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=False)
    shutil.rmtree(folder)


@pytest.fixture
def project(base, isolation):
    project = Project(base)
    project.isolation = isolation
    return project


@pytest.fixture
def vm(request, isolation):
    """The project, always in an emulated microVM: the test's `net` or `mcp`, if it has one."""
    names = [name for name in ("net", "mcp") if name in request.fixturenames]
    return request.getfixturevalue(names[0] if names else "project")


@pytest.fixture
def repository(project):
    project.make_repository()
    return project


@pytest.fixture(params=["this kernel", "old kernel"])
def any_kernel(request, project):
    """The project, once as it is and once without what Linux has gained since 5.19."""
    if request.param == "old kernel":
        project.without("pidfd-info", "landlock")
    return project


@pytest.fixture
def gated(any_kernel):
    any_kernel.make_repository()
    any_kernel.policy(PUSH_GATE)
    return any_kernel


def with_mocks(project, isolation):
    project.isolation = isolation
    yield project
    for server in project.servers:
        server.close()
    assert [fault for server in project.servers for fault in server.faults] == []


@pytest.fixture
def net(base, isolation):
    """A project that can reach mocks: see network.py."""
    from network import Networked  # which builds on this file

    yield from with_mocks(Networked(base), isolation)


@pytest.fixture
def mcp(request, base, isolation):
    """A project with a mock MCP server: see mcp_project.py."""
    from mcp_project import McpProject

    for project in with_mocks(McpProject(base, getattr(request, "param", "local")), isolation):
        with project.opened:
            yield project


@pytest.fixture
def audited(project, tmp_path_factory):
    """A copy of a rich history, as that of `project`: see audited.py."""
    from audited import Audited

    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return Audited(project, shared / "audited")
