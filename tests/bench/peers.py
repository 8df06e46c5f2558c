"""Weir beside every peer in one run, as tables. They take turns, and none has a target here.

Only a start is timed from outside. The rest runs in a shell that is in its sandbox already.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import places
from decisions import DecisionBench
from gateway import CLIENTS, GatewayBench
from mocks.servers import free_port
from places import Place
from report import Report, medians, print_table
from sandbox import SandboxBench, commit_all, copy_source

LOOP = "i=0; while [ $((i += 1)) -le 500 ]; do /bin/true; done"
# A name, a shell command, and how many turns.
WORK = [
    ("500 commands", LOOP, 5),
    ("A build of common/", f"rm -rf build; {' '.join(SandboxBench.make)} build/common.a", 3),
    ("git status", "git status", 15),
    ("grep -r", "grep -rc KEY --exclude-dir=build --exclude-dir=.git -- *", 15),
    ("cp -r, then rm -r", "cp -r broker copy && rm -r copy", 15),
]
# A name, a path, and timed_client's options.
REQUESTS = [
    ("1,000 GETs", "/small", "1000"),
    ("1,000 POSTs of 1 KB", "/small", "1000 send=1000"),
    ("1,000 GETs, 16 at once", "/small", "1000 parallel=16"),
    ("200 connections", "/small", "200 fresh"),
    ("A download of 200 MB", "/large", "1"),
]


class Shell(subprocess.Popen):
    """A program that answers each line with one."""

    def __init__(self, place: Place, command: list) -> None:
        super().__init__(command, cwd=place.root, env=place.env, text=True,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.place = place

    def ask(self, line: str) -> str:
        print(line, file=self.stdin, flush=True)
        return self.stdout.readline().strip() or sys.exit(f"{self.place.name}: {line}: it failed")

    def seconds(self, line: str) -> float:
        """For a line whose answer is its status."""
        start = time.perf_counter()
        if (status := self.ask(line)) != "0":
            sys.exit(f"{self.place.name}: {line}: status {status}")
        return time.perf_counter() - start

    def run(self, command: str) -> float:
        return self.seconds(f"{{ {command}; }} </dev/null >/dev/null; echo $?")


class PeersBench(GatewayBench):
    NAMES = ["peers-start", "peers-work", "peers-requests", "peers-decisions"]

    def __init__(self, weir: Path, base: Path, report: Report) -> None:
        super().__init__(weir, base, report)
        self.decisions = DecisionBench(weir, base, report)
        copy_source(self.root)
        commit_all(self.root, self.env)
        self.places = [place for place in [
            self.place(Place), self.place(places.Weir, run=self.weir),
            *map(self.place, [places.Bubblewrap, places.SandboxRuntime, places.SandboxRuntimeTls,
                              places.Gvisor, places.Mitmproxy])] if self.is_usable(place)]
        versions = [f"{place.name} {version}" for place in self.places
                    if (version := place.version())]
        print(f"\nThe peers: {', '.join(versions)}")

    def place(self, kind: type[Place], **more) -> Place:
        place = kind(self.base / kind.__name__, self.env, self.authority.path, **more)
        shutil.copytree(self.root, place.root)
        return place

    def is_usable(self, place: Place) -> bool:
        if obstacle := place.obstacle():
            print(f"{place.name} cannot run: {obstacle}")
            self.report.missed |= isinstance(place, places.Weir)
        return not obstacle

    def sandboxes(self) -> list[Place]:
        return [place for place in self.places
                if not isinstance(place, (places.SandboxRuntimeTls, places.Mitmproxy))]

    def peers_start(self) -> None:
        def start(place: Place) -> float:
            command = place.wrap(["true"])
            begun = time.perf_counter()
            subprocess.run(command, cwd=place.root, env=place.env, stdin=subprocess.DEVNULL,
                           check=True)
            return time.perf_counter() - begun

        with contextlib.ExitStack() as stack:
            sides = {}
            for place in self.sandboxes():
                sides[place.name] = lambda place=place: start(place)
                if isinstance(place, places.SandboxRuntime):
                    library = stack.enter_context(Shell(place, place.library()))
                    sides["as a library"] = lambda: library.seconds("true")
            times = medians(lambda side: side(), list(sides.values()), 31)
        print_table(list(sides), {"A start": times})

    def peers_work(self) -> None:
        with contextlib.ExitStack() as stack:
            shells = [stack.enter_context(Shell(place, place.wrap(["sh"])))
                      for place in self.sandboxes()]
            for shell in shells:
                shell.run("git status")  # which refreshes the copy's index
            rows = {name: medians(lambda shell: shell.run(command), shells, turns)
                    for name, command, turns in WORK}
        print_table([shell.place.name for shell in shells], rows)

    def client(self, place: Place, port: int, stack: contextlib.ExitStack) -> Shell:
        """A shell there that trusts the origin and whatever stands before it."""
        trusted = self.authority.path.read_text()
        if isinstance(place, places.Mitmproxy):
            stack.enter_context(self.mitmdump(proxy := free_port()))
            place.proxy = f"http://127.0.0.1:{proxy}"
            trusted += (self.base / "mitmproxy/mitmproxy-ca-cert.pem").read_text()
        (place.root / "ca.pem").write_text(trusted)
        shell = stack.enter_context(Shell(place, place.wrap(["sh"], online=True)))
        shell.run(place.prepare_client)
        if isinstance(place, places.Weir):
            shell.run(f"{' '.join(CLIENTS)} first https://{place.host}:{port}/small ca.pem ''")
        return shell

    def peers_requests(self) -> None:
        def fetch(shell: Shell, path: str, options: str) -> float:
            url = f"https://{shell.place.host}:{port}{path}"
            return float(shell.ask(
                f"./timed_client {url} ca.pem {shell.place.proxy} {options} || exit"))

        with self.nginx() as port, contextlib.ExitStack() as stack:
            shells = [self.client(place, port, stack) for place in self.places]
            rows = {name: medians(lambda shell: fetch(shell, path, options), shells, 5)
                    for name, path, options in REQUESTS}
        print_table([shell.place.name for shell in shells], rows)

    def peers_decisions(self) -> None:
        if times := self.decisions.beside_cedar():
            print_table(["Weir", "cedar-wasm"],
                        {"A decision, 50 rules": [each / 1e6 for each in times]})
