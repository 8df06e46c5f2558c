"""Fixtures that drive the real binary, each test with its own home, state and workspace."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / os.environ.get("WEIR_BUILD", "build")
WEIR = BUILD / "weir"
PROGRAMS = BUILD / "tests" / "programs"

ALLOW_COMMANDS = 'permit (principal, action == Action::"shell:exec", resource);\n'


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

    def spawn(self, *command, **how):
        """Starts a command on the host, in the workspace."""
        pipe = subprocess.PIPE
        defaults = dict(cwd=self.root, env=self.env, stdin=pipe, stdout=pipe, stderr=pipe)
        return subprocess.Popen(
            command, **{**defaults, **how}, encoding="utf-8", errors="surrogateescape"
        )

    def host(self, *command, input="", check=True, timeout=60, **how):
        with self.spawn(*command, **how) as process:
            try:
                output = process.communicate(input if process.stdin else None, timeout)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(command, process.returncode, *output)
        assert not check or result.returncode == 0, result
        return result

    def weir(self, *arguments, check=False, **how):
        return self.host(*self.wrapper, WEIR, *arguments, check=check, **how)

    def run_line(self, *command):
        return [*self.wrapper, WEIR, "run", *self.options, "--", *command]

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
        listing = self.weir("log", "--json", "--all", *options, check=True).stdout
        return [json.loads(line) for line in listing.splitlines()]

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


@pytest.fixture
def project():
    base = Path(tempfile.mkdtemp(prefix="weir-test-")).resolve()
    yield Project(base)
    subprocess.run(["chmod", "-R", "u+rwx", base], check=False)
    shutil.rmtree(base)


@pytest.fixture
def repository(project):
    project.make_repository()
    return project
