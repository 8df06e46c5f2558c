"""Decisions: under 10 rules and 1,000, beside Cedar's own engine, and beside a bare commit."""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import decisions_workloads as workloads
from report import medians

CEDAR = Path(__file__).resolve().parents[1] / "mcp" / "timed_cedar.js"
KINDS = {"programs": workloads.on_program, "tools": workloads.on_tool,
         "gates": workloads.with_gate, "budgets": workloads.with_budget}


class Driver(subprocess.Popen):
    """decisions.c or timed_cedar.js."""

    def __init__(self, *command):
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def time(self, count):
        """The seconds that a decision takes."""
        print(count, file=self.stdin, flush=True)
        answer = json.loads(self.stdout.readline() or sys.exit(f"{self.args} failed"))
        self.verdicts = [(allowed, sorted(rules)) for allowed, *rules in answer["verdicts"]]
        return answer["seconds"]


class DecisionBench:
    NAMES = ["rules", "rules-run", "rules-trace", "cedar", "durable"]

    def __init__(self, weir, base, report):
        self.weir = weir
        self.driver = weir.parent / "tests" / "bench" / "decisions"
        self.base = base
        self.report = report

    def write(self, name, workload):
        paths = self.base / f"{name}.dw", self.base / f"{name}.json"
        paths[0].write_text(workload[0])
        paths[1].write_text(json.dumps(workload[1]))
        return paths

    def compare(self, commands, counts, rounds):
        """Microseconds for each command, after a round to warm up; then each one's verdicts."""
        with contextlib.ExitStack() as stack:
            drivers = [stack.enter_context(Driver(*command)) for command in commands]
            sides = list(zip(drivers, counts))
            for count in 1, rounds:
                times = medians(lambda side: side[0].time(side[1]) * 1e6, sides, count)
            return *times, [driver.verdicts for driver in drivers]

    def rules(self):
        for kind, make in KINDS.items():
            commands = [[self.driver, "follow", *self.write(count, workloads.distinct(make, count))]
                        for count in (1000, 10)]
            many, few, verdicts = self.compare(commands, [20000, 20000], 11)
            if not all(allowed for side in verdicts for allowed, _ in side):
                sys.exit(f"a rule on {kind} refused what it should allow")
            detail = f"{kind}: 1,000 rules {many:.2f} us, 10 rules {few:.2f} us"
            self.report.line("rules", detail, many / few, at_most=2)

    def rules_run(self):
        root = self.base / "work"
        root.mkdir()
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.base / "home")}
        Path(env["HOME"]).mkdir()
        policies = [self.write(count, workloads.distinct(workloads.mixed, count))[0]
                    for count in (1000, 10)]

        def run(policy, command):
            start = time.perf_counter()
            subprocess.run([self.weir, "run", "--policy", policy, "--history",
                            policy.with_suffix(".db"), "--", *command],
                           cwd=root, env=env, check=True, stdin=subprocess.DEVNULL)
            return (time.perf_counter() - start) * 1e3

        loop = ["sh", "-c", "i=0; while [ $((i += 1)) -le 1000 ]; do /bin/true; done"]
        many, few = medians(lambda policy: run(policy, loop), policies, 5)
        detail = f"a session of 1,000 execs: 1,000 rules {many:.0f} ms, 10 rules {few:.0f} ms"
        self.report.line("rules", detail, many / few, at_most=2)
        many, few = medians(lambda policy: run(policy, ["true"]), policies, 31)
        detail = f"weir run -- true: 1,000 rules {many:.1f} ms, 10 rules {few:.1f} ms"
        self.report.line("rules", detail, many / few)

    def rules_trace(self):
        sides = []
        for count in 1000, 10:
            workload = workloads.distinct(workloads.mixed, count)
            policy, trace = self.write(count, workload)[0], self.base / f"{count}.trace"
            trace.write_text(workloads.trace(workload[1] * 8))
            sides.append([self.weir, "policy", "replay", policy, "--trace", trace])

        def run(command):
            start = time.perf_counter()
            subprocess.run(command, cwd=self.base, check=True, stdout=subprocess.DEVNULL)
            return (time.perf_counter() - start) * 1e3

        many, few = medians(run, sides, 5)
        detail = f"replaying 10,000 actions: 1,000 rules {many:.0f} ms, 10 rules {few:.0f} ms"
        self.report.line("rules", detail, many / few, at_most=2)

    def beside_cedar(self) -> tuple[float, float] | None:
        """Weir's microseconds and cedar-wasm's, if that can run."""
        if not (CEDAR.parent / "node_modules/@cedar-policy").exists() or not shutil.which("node"):
            print("cedar-wasm cannot run: it needs Node, and the npm packages of tests/mcp")
            return None
        workload = workloads.team()
        files, count = self.write("team", workload), len(workload[1])
        ours, theirs, verdicts = self.compare(
            [[self.driver, "evaluate", *files], ["node", CEDAR, *files]],
            [1000 * count, 30 * count], 11)
        if verdicts[0] != verdicts[1]:
            sys.exit(f"Weir and Cedar disagree:\n{verdicts[0]}\n{verdicts[1]}")
        return ours, theirs

    def cedar(self):
        if not (times := self.beside_cedar()):
            self.report.missed = True
            return
        ours, theirs = times
        detail = f"50 stateless rules {ours:.2f} us, cedar-wasm pre-parsed {theirs:.0f} us"
        self.report.line("cedar", detail, theirs / ours, at_least=20)

    def durable(self):
        files = self.write("mixed", workloads.distinct(workloads.mixed, 100))
        for mode, peer, count, what in [("durable", "synced-commit", 200, "synced"),
                                        ("logged", "commit", 2000, "unsynced")]:
            ours, bare, _ = self.compare(
                [[self.driver, mode, *files, self.base / f"{mode}.db"],
                 [self.driver, peer, self.base / f"{peer}.db"]], [count, count], 11)
            detail = f"{what}: 100 rules {ours:.1f} us, a bare SQLite commit {bare:.1f} us"
            self.report.line("durable", detail, ours / bare, at_most=3)
