"""Weir beside every peer in one run, as tables. They take turns, and none has a target here.

Only a start is timed from outside. The rest runs in a shell that is in its sandbox already. A peer
that fails a step, or takes too long over it, is named with its reason and sits out the rest.
"""

import contextlib
import math
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import places
from decisions import DecisionBench
from gateway import CLIENTS, GatewayBench
from mocks.servers import free_port
from places import STEP_SECONDS, Place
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
# A name, a path with timed_client's options, and how many turns.
REQUESTS = [
    ("1,000 GETs", ("/small", "1000"), 5),
    ("1,000 POSTs of 1 KB", ("/small", "1000 send=1000"), 3),
    ("1,000 GETs, 16 at once", ("/small", "1000 parallel=16"), 3),
    ("25 connections", ("/small", "25 fresh"), 3),
    ("A download of 200 MB", ("/large", "1"), 3),
]


class Unable(Exception):
    """Why a place cannot do a step."""


class Shell(subprocess.Popen):
    """A program that answers each line with one."""

    def __init__(self, place: Place, command: list) -> None:
        self.complaints = tempfile.TemporaryFile("a+", errors="replace")
        super().__init__(command, cwd=place.root, env=place.env, bufsize=0, process_group=0,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.complaints)
        self.place = place

    def __exit__(self, *raised) -> None:
        self.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(10)
        self.kill()
        self.complaints.close()
        super().__exit__(*raised)

    def kill(self) -> None:
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)

    def give_up(self, why: str) -> Unable:
        self.kill()
        self.complaints.seek(0)
        said = " ".join(self.complaints.read().split())[-300:]
        return Unable(f"{why}: {said}" if said else why)

    def ask(self, line: str) -> str:
        with contextlib.suppress(BrokenPipeError):
            self.stdin.write(f"{line}\n".encode())
        if not select.select([self.stdout], [], [], STEP_SECONDS)[0]:
            raise self.give_up(f"it took more than {STEP_SECONDS} s")
        if not (answer := self.stdout.read(4096).decode().strip()):
            raise self.give_up("it failed")
        return answer

    def seconds(self, line: str) -> float:
        """For a line whose answer is its status."""
        start = time.perf_counter()
        if (status := self.ask(line)) != "0":
            raise self.give_up(f"status {status}")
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

    def table(self, sides: dict, steps: list[tuple], measure: Callable[..., float],
              prepare: Callable = lambda side: None) -> None:
        """Of `measure(side, work)` for each named side, and each step's name, work and turns."""
        reasons = {}

        def attempt(name: str, step: str, call: Callable, *work) -> float:
            try:
                if name not in reasons:
                    return call(sides[name], *work)
            except Unable as why:
                reasons[name] = f'{name} stopped at "{step}": {why}'
            return math.nan

        def rows() -> Iterable[tuple[str, list[float]]]:
            for step, work, turns in steps:
                times = medians(lambda name: attempt(name, step, measure, work), [*sides], turns)
                yield step, [math.nan if name in reasons else seconds
                             for name, seconds in zip(sides, times)]

        for name in sides:
            attempt(name, "Getting ready", prepare)
        print_table([*sides], rows())
        for reason in reasons.values():
            print(reason)
        self.report.missed |= places.Weir.name in reasons

    def peers_start(self) -> None:
        def start(side: Place | Shell, command: str) -> float:
            if isinstance(side, Shell):
                return side.seconds(command)
            wrapped = side.wrap([command])
            begun = time.perf_counter()
            with subprocess.Popen(wrapped, cwd=side.root, env=side.env,
                                  stdin=subprocess.DEVNULL) as process:
                ended = os.pidfd_open(process.pid)  # since a wait with a timeout polls
                if not select.select([ended], [], [], STEP_SECONDS)[0]:
                    process.kill()
                os.close(ended)
            if process.returncode:
                raise Unable(f"status {process.returncode}")
            return time.perf_counter() - begun

        with contextlib.ExitStack() as stack:
            sides = {}
            for place in self.sandboxes():
                sides[place.name] = place
                if isinstance(place, places.SandboxRuntime):
                    sides["as a library"] = stack.enter_context(Shell(place, place.library()))
            self.table(sides, [("A start", "true", 31)], start)

    def peers_work(self) -> None:
        with contextlib.ExitStack() as stack:
            shells = {place.name: stack.enter_context(Shell(place, place.wrap(["sh"])))
                      for place in self.sandboxes()}
            # The first `git status` refreshes the copy's index.
            self.table(shells, WORK, Shell.run, lambda shell: shell.run("git status"))

    def client(self, place: Place, stack: contextlib.ExitStack) -> Shell:
        """A shell there, with the authorities that are known outside it in ca.pem."""
        trusted = self.authority.path.read_text()
        if isinstance(place, places.Mitmproxy):
            stack.enter_context(self.mitmdump(proxy := free_port()))
            place.proxy = f"http://127.0.0.1:{proxy}"
            trusted += (self.base / "mitmproxy/mitmproxy-ca-cert.pem").read_text()
        (place.root / "ca.pem").write_text(trusted)
        return stack.enter_context(Shell(place, place.wrap(["sh"], online=True)))

    def peers_requests(self) -> None:
        def url(shell: Shell, path: str) -> str:
            return f"https://{shell.place.host}:{port}{path}"

        def prepare(shell: Shell) -> None:
            shell.run(shell.place.prepare_client)
            if isinstance(shell.place, places.Weir):
                shell.run(f"{' '.join(CLIENTS)} first {url(shell, '/small')} ca.pem ''")

        def fetch(shell: Shell, work: tuple[str, str]) -> float:
            path, options = work
            return float(shell.ask(
                f"./timed_client {url(shell, path)} ca.pem {shell.place.proxy} {options} || exit"))

        with self.nginx() as port, contextlib.ExitStack() as stack:
            shells = {place.name: self.client(place, stack) for place in self.places}
            self.table(shells, REQUESTS, fetch, prepare)

    def peers_decisions(self) -> None:
        if times := self.decisions.beside_cedar():
            print_table(["Weir", "cedar-wasm"],
                        [("A decision, 50 rules", [each / 1e6 for each in times])])
