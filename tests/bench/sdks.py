"""A command in a warm session through each SDK, beside that language's own subprocess call.

Run as a program, this is the Python side; tests/sdk/timed.js is Node's.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from report import EMULATED, medians

SOURCE = Path(__file__).resolve().parents[2]
LARGE = 32 << 20
# A name, what it runs, how many times, and the target.
COMMANDS = [
    ("echo", ["/bin/echo", "hello"], 500, 2),
    ("32 MiB of text", ["/bin/cat", "text"], 5, None),
    ("32 MiB of bytes", ["/bin/cat", "bytes"], 5, None),
]


class SdkBench:
    NAMES = ["sdk", "vm-sdk"]

    def __init__(self, weir, base, report):
        self.root = base / "work"
        self.report = report
        self.env = {"PATH": os.environ["PATH"], "HOME": str(base / "home"), "WEIR": str(weir),
                    "PYTHONPATH": str(SOURCE / "sdk" / "python")}
        (base / "home").mkdir()
        self.root.mkdir()
        (self.root / "text").write_bytes((b"x" * 63 + b"\n") * (LARGE // 64))
        (self.root / "bytes").write_bytes(os.urandom(LARGE))
        for command in ["git", "init", "-q"], [weir, "init"]:
            self.output(command)

    def output(self, command):
        return subprocess.check_output(command, cwd=self.root, env=self.env)

    def measure(self, bench, language, program):
        *commands, (read, write) = json.loads(self.output([*program, json.dumps(COMMANDS)]))
        for (name, _, _, target), (ours, theirs) in zip(COMMANDS, commands):
            detail = f"{language}: {name} {ours * 1e3:.2f} ms, subprocess {theirs * 1e3:.2f} ms"
            self.report.line(bench, detail, ours / theirs,
                             at_most=target if bench == "sdk" else None)
        for verb, seconds in ("reads", read), ("writes", write):
            detail = f"{language}: {verb} a file of 32 MiB"
            self.report.line(bench, detail, LARGE / seconds / 1e6, "MB/s")

    def sdk(self):
        self.measure("sdk", "Python", [sys.executable, __file__, "blocking"])
        self.measure("sdk", "asyncio", [sys.executable, __file__, "asyncio"])
        self.measure("sdk", "Node", ["node", SOURCE / "tests" / "sdk" / "timed.js"])

    def vm_sdk(self):
        self.measure("vm-sdk", "Python", [sys.executable, __file__, "emulated"])


async def async_subprocess(argv):
    pipe = subprocess.PIPE
    await (await asyncio.create_subprocess_exec(*argv, stdout=pipe, stderr=pipe)).communicate()


def timings(session, native, seconds):
    """`seconds` times a function, which for asyncio returns a coroutine."""
    pairs = [medians(seconds, [lambda: session.run(argv), lambda: native(argv)], rounds)
             for _, argv, rounds, _ in COMMANDS]
    data = Path("bytes").read_bytes()
    files = [lambda: session.read_bytes("bytes"), lambda: session.write_file("copy", data)]
    return [*pairs, medians(seconds, files, 3)]


def blocking_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


async def async_seconds(function):
    start = time.perf_counter()
    await function()
    return time.perf_counter() - start


def main(kind):
    import weir

    with weir.Session(flags=EMULATED if kind == "emulated" else []) as session:
        if kind != "asyncio":
            return timings(session, lambda argv: subprocess.run(argv, capture_output=True),
                           blocking_seconds)
        run = asyncio.new_event_loop().run_until_complete
        tasks = run(weir.AsyncSession.connect(session.info["socket"]).open())
        return timings(tasks, async_subprocess, lambda function: run(async_seconds(function)))


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
