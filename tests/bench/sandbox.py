"""Commands in Weir, in bubblewrap and in no sandbox.

Each session runs in a git repository under the policy that `weir init` writes.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

from report import medians, peak_megabytes

SOURCE = Path(__file__).resolve().parents[2]

BUBBLEWRAP = [
    "/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session",
    "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", "--symlink", "usr/bin", "/bin",
    "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
    "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp",
]


def copy_source(root: Path) -> None:
    shutil.copytree(SOURCE, root, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns(".git", "build", "node_modules"))


def commit_all(root: Path, env: dict[str, str]) -> None:
    git = ["git", "-C", root, "-c", "user.name=Bench", "-c", "user.email=bench@example.com",
           "-c", "gc.autoDetach=false"]
    for step in [["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]]:
        subprocess.run([*git, *step], env=env, check=True)


class SandboxBench:
    NAMES = ["start", "execs", "build", "memory", "hiding"]
    make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}"]

    def __init__(self, weir, base, report):
        self.root = base / "work"
        self.weir = [str(weir), "run", "--"]
        self.report = report
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(base / "home")}
        (base / "home").mkdir()
        copy_source(self.root)
        self.run(["git", "init", "-q"])
        self.run([weir, "init"])
        self.run([*self.weir, "true"])

    def run(self, command, stderr=None):
        start = time.perf_counter()
        subprocess.run(command, cwd=self.root, env=self.env, check=True,
                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=stderr)
        return time.perf_counter() - start

    def compare(self, ours, theirs, rounds, before=lambda: None):
        def measure(command):
            before()
            return self.run(command)

        return medians(measure, [ours, theirs], rounds)

    def start(self):
        peer = [*BUBBLEWRAP, "--bind", str(self.root), str(self.root), "true"]
        ours, theirs = self.compare([*self.weir, "true"], peer, 300)
        detail = f"weir run -- true {ours * 1e3:.2f} ms, bubblewrap {theirs * 1e3:.2f} ms"
        self.report.line("start", detail, ours / theirs, at_most=1.25)

    def execs(self):
        count = 2000
        loop = ["sh", "-c", f"i=0; while [ $((i += 1)) -le {count} ]; do /bin/true; done"]
        ours, theirs = self.compare([*self.weir, *loop], loop, 9)
        scale = 1e6 / count
        detail = f"/bin/true in a loop {ours * scale:.0f} us, native {theirs * scale:.0f} us"
        self.report.line("execs", detail, ours / theirs, at_most=1.4)

    def build(self):
        ours, theirs = self.compare([*self.weir, *self.make], self.make, 7,
                                    lambda: shutil.rmtree(self.root / "build", ignore_errors=True))
        detail = f"Weir inside Weir {ours:.2f} s, native {theirs:.2f} s"
        self.report.line("build", detail, ours / theirs, at_most=1.05)

    def hiding(self):
        keys = self.root / "keys"
        keys.mkdir()
        for number in range(20000):
            (keys / f"{number}.key").touch()
        settings = self.root / "hide.json"
        settings.write_text('{"policy": ["policy.dw"], "files": {"hide": ["keys/*.key"]}}')
        hiding = [self.weir[0], "run", "--config", settings, "--", "true"]
        for layout in ["a folder of", "one by one,"]:
            ours, plain = self.compare(hiding, [*self.weir, "true"], 9)
            detail = f"{layout} 20,000 files {ours * 1e3:.0f} ms, none {plain * 1e3:.0f} ms"
            self.report.line("hiding", detail, ours / plain)
            (keys / "README").touch()
        shutil.rmtree(keys)

    def memory(self):
        script = "i=0; while [ $((i += 1)) -le 10000 ]; do /bin/true; done; echo; read x; true"
        with subprocess.Popen([*self.weir, "sh", "-c", script], cwd=self.root, env=self.env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
            session.stdout.readline()
            peak = peak_megabytes(session.pid)
        self.report.line("memory", "the broker's resident peak over 10,000 commands", peak, " MB",
                         at_most=10)
