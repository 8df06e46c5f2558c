"""What long-lived sessions cost while nothing happens."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

SESSIONS = 200


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family(child)


def proportional_megabytes(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"^Pss:\s*(\d+) kB", rollup, re.M)[1]) * 1024 / 1e6


class IdleBench:
    NAMES = ["idle"]

    def __init__(self, weir, base, report):
        self.program, self.report = weir, report
        self.root = base / "work"
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(base / "home")}
        (base / "home").mkdir()
        subprocess.run(["git", "init", "-q", self.root], env=self.env, check=True)
        self.weir("init")

    def weir(self, *arguments):
        return subprocess.run([self.program, *arguments], cwd=self.root, env=self.env, check=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def idle(self):
        with ExitStack() as stack:
            pids = []
            for _ in range(SESSIONS):
                info = json.loads(self.weir("session", "start", "--json", "--isolation=namespaces"))
                stack.callback(self.weir, "session", "stop", info["name"])
                self.weir("session", "exec", info["name"], "true")
                pids += family(info["pid"])
            total = sum(map(proportional_megabytes, pids))
        self.report.line("idle", f"PSS of each of {SESSIONS} sessions that have run a command",
                         total / SESSIONS, " MB", at_most=5)
