"""MCP calls to a local server: through `weir mcp proxy`, and direct.

The official SDK calls the reference servers, in a network namespace with nothing to reach. A raw
client and a server that does next to nothing show Weir's own share. Each call is under a budget.
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from report import EMULATED, medians

SCRIPTS = Path(__file__).resolve().parents[1] / "mcp"
PACKAGES = SCRIPTS / "node_modules" / "@modelcontextprotocol"
LARGE = 10_000_000
POLICY = """
permit (principal, action in [Action::"shell:exec", Action::"mcp:call"], resource);
forbid (principal, action == Action::"mcp:call", resource)
when temporal { count_within(1h, Action::"mcp:call"::allowed{}) >= 10000000 };
"""
RAW_SERVER = r"""
import os
lines = b"A line of some text, as a file or a page has it.\\n" * 200_000
for line in open(0, "rb"):
    text = lines if b"large" in line else b"hello"
    os.writev(1, [line.split(b",")[0], b',"jsonrpc":"2.0","result":{"tools":[],'
                  b'"content":[{"type":"text","text":"', text, b'"}]}}\n'])
"""
RAW_CALL = (b'{"id":%d,"jsonrpc":"2.0","method":"tools/call","params":{"name":"%s","_meta":{'
            b'"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
            b'"io.modelcontextprotocol/clientCapabilities":{}}}}\n')


class SdkClient(subprocess.Popen):
    def __init__(self, server, **how):
        super().__init__(["unshare", "--map-current-user", "--net", "node",
                          SCRIPTS / "timed_client.js", *server], text=True, **how)

    def time(self, tool, arguments, count):
        """The seconds that a call takes."""
        print(json.dumps([tool, arguments, count]), file=self.stdin, flush=True)
        return float(self.stdout.readline() or sys.exit(f"calling {tool} failed"))


class RawClient(subprocess.Popen):
    sent = 0

    def __init__(self, server, **how):
        super().__init__(server, bufsize=1 << 20, **how)

    def time(self, tool, count, in_flight=1):
        """The seconds from one result to the next."""
        start = time.perf_counter()
        for step in range(count + in_flight - 1):
            if step < count:
                self.sent += 1
                self.stdin.write(RAW_CALL % (self.sent, tool.encode()))
                self.stdin.flush()
            if step >= in_flight - 1 and b'"tools"' not in (line := self.stdout.readline())[:99]:
                sys.exit(f"calling {tool} failed: {line[:500]}")
        return (time.perf_counter() - start) / count


class McpBench:
    NAMES = ["call", "result", "parallel", "launch", "vm-call"]

    def __init__(self, weir, base, report):
        self.base = base
        self.root = base / "work"
        self.report = report
        self.proxy = [weir, "mcp", "proxy", "--config", base / "weir.json"]
        node = Path(shutil.which("node")).parent
        self.env = {"PATH": f"/usr/local/bin:/usr/bin:/bin:{node}", "HOME": str(base / "home")}
        self.servers = {
            "everything": ["node", str(PACKAGES / "server-everything/dist/index.js")],
            "filesystem": ["node", str(PACKAGES / "server-filesystem/dist/index.js"), "."],
            "raw": [sys.executable, "-ISc", RAW_SERVER],
        }
        for folder in self.root, base / "home":
            folder.mkdir()
        (base / "policy.dw").write_text(POLICY)
        (base / "weir.json").write_text(json.dumps({"policy": ["policy.dw"], "mcp": {
            name: {"command": command, "workspace": "write", "files": {"read": [str(SCRIPTS)]}}
            for name, command in self.servers.items()}}))

    def commands(self, server):
        return [*self.proxy, server], self.servers[server]

    def start(self, kind, command):
        return kind(command, cwd=self.root, env=self.env, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE)

    @contextlib.contextmanager
    def clients(self, kind, server):
        """One through Weir, and one direct."""
        guarded, direct = self.commands(server)
        with self.start(kind, guarded) as ours, self.start(kind, direct) as theirs:
            yield ours, theirs

    def time_commit(self, count=200):
        """The seconds that a synced commit of one row takes, on the history's disk."""
        with contextlib.closing(sqlite3.connect(self.base / "bare.db", isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
                             "CREATE TABLE IF NOT EXISTS rows (body); INSERT INTO rows VALUES (0)")
            start = time.perf_counter()
            for _ in range(count):
                db.execute("INSERT INTO rows VALUES (zeroblob(200))")
            return (time.perf_counter() - start) / count

    def report_call(self, what, clients, *call, at_most=None):
        sides = [lambda client=client: client.time(*call) for client in clients]
        ours, direct, commit = medians(lambda side: side(), [*sides, self.time_commit], 15)
        detail = f"{what} {ours * 1e6:.0f} us, direct {direct * 1e6:.0f}, commit {commit * 1e6:.0f}"
        self.report.line("call", detail, ours / (direct + commit), at_most=at_most)

    def report_times(self, name, what, times, at_most=None):
        ours, direct = times
        detail = f"{what} {ours * 1e3:.1f} ms, direct {direct * 1e3:.1f}"
        self.report.line(name, detail, ours / direct, at_most=at_most)

    def call(self):
        with self.clients(SdkClient, "everything") as clients:
            self.report_call("SDK to server-everything", clients, "echo", {"message": "hello"}, 200,
                             at_most=2)
        with self.clients(RawClient, "raw") as clients:
            self.report_call("raw", clients, "small", 200)

    def vm_call(self):
        """The server is in an emulated microVM."""
        with self.start(RawClient, [*self.proxy, *EMULATED, "raw"]) as ours, \
                self.start(RawClient, self.servers["raw"]) as direct:
            for what, call in ("raw", ["small", 100]), ("10 MB", ["large", 1]):
                times = medians(lambda client: client.time(*call), [ours, direct], 5)
                self.report_times("vm-call", what, times)

    def result(self):
        """`echo` is sent what it returns, and `read_text_file` returns the file twice."""
        line = "A line of some text, as a file or a page has it.\n"
        text = line * (LARGE // (len(line) + 1))
        (self.root / "half").write_text(text[:len(text) // 2])
        for kind, server, call, at_most in [
            (SdkClient, "everything", ["echo", {"message": text}], 1.5),
            (SdkClient, "filesystem", ["read_text_file", {"path": "half"}], 1.5),
            (RawClient, "raw", ["large"], None),
        ]:
            with self.clients(kind, server) as clients:
                times = medians(lambda client: client.time(*call, 1), clients, 7)
            self.report_times("result", f"10 MB from {server}", times, at_most)

    def parallel(self):
        with self.start(RawClient, self.commands("raw")[0]) as client:
            sides = [lambda: client.time("small", 2000, in_flight=64), self.time_commit]
            ours, commit = medians(lambda side: side(), sides, 5)
        detail = f"{1 / ours:,.0f} calls a second at 64 in flight, {1 / commit:,.0f} bare commits"
        self.report.line("parallel", detail, commit / ours)

    def launch(self):
        def measure(command, kind, *call):
            start = time.perf_counter()
            with self.start(kind, command) as client:
                client.time(*call, 1)
                return time.perf_counter() - start

        for kind, server, call, rounds in [(SdkClient, "everything", ["echo", {"message": ""}], 7),
                                           (RawClient, "raw", ["small"], 31)]:
            times = medians(lambda command: measure(command, kind, *call), self.commands(server),
                            rounds)
            self.report_times("launch", f"from the start to a result of {server}", times)
