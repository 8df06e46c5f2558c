"""`weir hook` beside /bin/true, each started with the agent's event on a pipe."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from report import medians


def event(root, name, tool, arguments, **more):
    return json.dumps({"session_id": "bench", "cwd": str(root), "hook_event_name": name,
                       "tool_name": tool, "tool_input": arguments, "tool_use_id": "1",
                       **more}).encode()


def timed(command, sent):
    start = time.perf_counter()
    done = subprocess.run(command, input=sent, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - start
    assert not done.stdout, done.stdout
    return seconds


def measure(weir, root):
    """Median seconds: of /bin/true, before a tool, after it, and before a large write."""
    hook = [weir, "hook", "claude"]
    command = {"command": "make test"}
    before = event(root, "PreToolUse", "Bash", command)
    after = event(root, "PostToolUse", "Bash", command, tool_response={"stdout": "ok\n" * 200})
    large = event(root, "PreToolUse", "Write",
                  {"file_path": f"{root}/a.c", "content": "    return a + b;\n" * 14000})

    def take(side):
        if side[1] is after:
            timed(hook, before)
        return timed(*side)

    timed(hook, before)
    sides = [(["/bin/true"], before), (hook, before), (hook, after)]
    return [*medians(take, sides, 300), *medians(take, [(hook, large)], 20)]


class HookBench:
    NAMES = ["hook"]

    def __init__(self, weir, base, report):
        self.weir, self.root, self.report = weir, base / "work", report
        self.env = {"PATH": f"{weir.parent}:/usr/bin:/bin", "HOME": str(base / "home"),
                    "CLAUDE_PROJECT_DIR": str(self.root)}
        (base / "home").mkdir()
        self.root.mkdir()
        self.run("git", "init", "-q")
        self.run(weir, "init")
        with (self.root / "policy.dw").open("a") as policy:
            policy.write('permit (principal, action == Action::"tool:call", resource);\n')
        self.run(weir, "trust")
        for name in ("hook.py", "report.py"):
            shutil.copy(Path(__file__).with_name(name), self.root)

    def run(self, *command):
        return subprocess.run(command, cwd=self.root, env=self.env, check=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def show(self, place, figures, **target):
        bare, before, after, large = figures
        for moment, seconds in [("before", before), ("after", after)]:
            detail = f"{place}, {moment} a tool {seconds * 1e3:.2f} ms, true {bare * 1e3:.2f} ms"
            self.report.line("hook", detail, seconds / bare, **target)
        self.report.line("hook", f"{place}, before a write of 250 kB", large * 1e3, " ms")

    def hook(self):
        driver = [sys.executable, "hook.py", self.weir, self.root]
        try:
            self.show("outside", json.loads(self.run(*driver)), at_most=3)
        finally:
            for line in self.run(self.weir, "session", "list", "--json").splitlines():
                self.run(self.weir, "session", "stop", json.loads(line)["name"])
        self.show("in a sandbox", json.loads(self.run(self.weir, "run", "--", *driver)), at_most=3)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
