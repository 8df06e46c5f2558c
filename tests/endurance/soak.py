"""Puts mixed actions through one session, and fails if any of Weir's processes grows."""

import argparse
import collections
import contextlib
import os
import re
import sqlite3
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median_low

from conftest import WEIR, eventually
from mcp_project import McpProject
from network import PYTHON, assert_sanitizers_are_quiet
from sessions import ApiError, Client

ACTIONS_IN_ROUND = 2000  # at least
# Of the second half of a soak, which for a million actions is half a byte each.
ALLOWED_GROWTH = {"KB": 256, "descriptors": 0, "threads": 0}
BROKERS_CACHE_KB = 1024  # by which a bounded number of checkpoints' pieces can differ

RULES = """
permit (principal, action == Action::"tool:call", resource);
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.args.contains("never") };
forbid (principal, action == Action::"http:request", resource)
when { context.input.path like "/never*" };
forbid (principal, action in [Action::"mcp:call", Action::"tool:call"], resource)
when { context.input.tool == "never" };
@ask forbid (principal, action == Action::"tool:call", resource)
when { context.input.tool == "ask" };
forbid (principal, action == Action::"fs:write", resource)
when { context.input.path like "./kept/*" };
forbid (principal, action == Action::"fs:delete", resource)
when { context.input.path like "./noted/*/*" }
unless temporal {
  formerly within 1d Action::"fs:write"::allowed{
    input.path: like "./noted/*", input.path: context.input.path } };
forbid (principal, action == Action::"mcp:call", resource)
when temporal { count_within(1d, Action::"mcp:call"::allowed{}) >= 1000000000 };
forbid (principal, action == Action::"http:request", resource)
when temporal {
  count_within(1s, Action::"fs:read"::allowed{ input.path: like "./noted/*/private*" }) >= 1000 };
"""


def family(pid):
    """Weir's own processes, each parent before its children."""
    folder = Path(f"/proc/{pid}")
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        words = (folder / "cmdline").read_text().split("\0")
        if Path(words[0]).name in ("weir", "weir-gateway"):
            yield folder, words
        for path in folder.glob("task/*/children"):
            for child in path.read_text().split():
                yield from family(child)


def measure(broker):
    found = {}
    for folder, words in family(broker):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, KeyError):
            status = dict(re.findall(r"(\w+):\s*(.*)", (folder / "status").read_text()))
            kind = ("gateway" if words[0] == "weir-gateway" else "proxy" if "proxy" in words
                    else "shim" if status["NSpid"].split()[-1] == "1"
                    else "broker" if folder.name == str(broker) else "helper")
            found[f"{kind} {folder.name}"] = {
                "KB": sum(int(status[name].split()[0]) for name in ("RssAnon", "VmSwap")),
                # Only root may list those of a protected process. Linux 6.2 tells their number.
                "descriptors": (folder / "fd").stat().st_size or len(os.listdir(folder / "fd")),
                "threads": int(status["Threads"])}
    return found


def use_api(path, lasting, turn, divisor):
    for tool in [f"tool-{turn}"] * (760 // divisor), ["never"]:
        for call in [lasting.send("tool.call", tool=name, args={"n": n})
                     for n, name in enumerate(tool)]:
            with contextlib.suppress(ApiError):
                lasting.send("tool.result", action=lasting.result(call)["action"], ok=True)
    with Client(path) as client:
        assert client.call("command.run", argv=["cat"], stdin=turn)["stdout"] == turn
        assert client.call("command.run", argv=["true", "never"])["refused"]
        client.call("command.run", argv=["sleep", "9"], timeout=0.001,
                    terminal={"rows": 24, "columns": 80})
        client.call("file.write", path="noted/by-api", data=turn)
        assert client.call("file.read", path="noted/by-api")["data"] == turn
        assert client.call("policy.check", argv=["true", turn])["allowed"]
        client.send("events.follow")
        held = client.send("tool.call", tool="ask", args={"turn": turn})
        eventually(lambda: client.call("approval.list")["prompts"])
        (prompt,) = client.call("approval.list")["prompts"]
        client.call("approval.answer", id=prompt["id"], allow=True)
        client.call("tool.result", action=client.result(held)["action"], ok=True)
    lasting.call("session.reload")
    lasting.unread.clear()


def prepare(project):
    """Returns the lists in which the mocks keep what they got."""
    project.rules += RULES
    far, origin = project.add_server("far", "remote"), project.origin()
    project.tunnel("open.test", 5432, origin.port)
    project.secret("TOKEN", "a-made-up-secret-value")
    for name in "noted", "kept":
        (project.root / name).mkdir()
    return [origin.requests, far.origin.requests, far.received, far.inbox.items,
            project.server.received, project.server.inbox.items]


def soak(project, rounds, on_round=lambda done, sample: None, divisor=1):
    """Returns the measures after each round, and how many actions of each kind were recorded.
    `divisor` thins out those that come by the hundred."""
    kept, samples, said = prepare(project), [], collections.deque(maxlen=50)
    project.options += ["--name", "soak"]
    agent = Path(__file__).with_name("soak_agent.py").read_text()
    with project.start(*PYTHON, agent, str(divisor)) as session:
        listener = threading.Thread(target=said.extend, args=[session.stderr], daemon=True)
        listener.start()
        try:
            assert session.stdout.readline(), "".join(said)
            path = str(next((project.base / "state").rglob("*.sock*")))
            with Client(path) as lasting:
                for turn in range(1, rounds + 1):
                    print(turn, file=session.stdin, flush=True)
                    use_api(path, lasting, str(turn), divisor)
                    assert session.stdout.readline() == f"{turn}\n", "".join(said)
                    samples.append(measure(session.pid))
                    on_round(turn * ACTIONS_IN_ROUND, samples[-1])
                    for items in kept:
                        items.clear()
            session.stdin.close()
            assert session.wait(60) == 0, "".join(said)
        finally:
            session.kill()
            listener.join(60)
    assert_sanitizers_are_quiet("".join(said))
    project.host(WEIR, "log", "verify", timeout=600)
    with contextlib.closing(sqlite3.connect(project.history())) as history:
        recorded = dict(history.execute("SELECT action, count(*) FROM actions GROUP BY action"))
    assert sum(recorded.values()) >= rounds * ACTIONS_IN_ROUND // divisor, recorded
    return samples, recorded


def levels(samples):
    """For each process that lasted, and for their number, each measure halfway and at the end.
    Connections and servers come and go, so a count has grown only if its least at the end is
    above its most halfway."""
    span = max(len(samples) // 10, 3)
    early, late = samples[:len(samples) // 2][-span:], samples[-span:]
    found = {("all", "processes"): (max(map(len, early)), min(map(len, late)))}
    for process in samples[-1]:
        if all(process in sample for sample in early + late):
            for name in ALLOWED_GROWTH:
                before, after = ([each[process][name] for each in part] for part in (early, late))
                found[process, name] = ((median_low(before), median_low(after)) if name == "KB"
                                        else (max(before), min(after)))
    return found


def growing(samples):
    def allowed(process, name):
        has_cache = process.startswith("broker") and name == "KB"
        return BROKERS_CACHE_KB if has_cache else ALLOWED_GROWTH.get(name, 0)

    return {key: pair for key, pair in levels(samples).items()
            if pair[1] - pair[0] > allowed(*key)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("actions", nargs="?", type=int, default=1_000_000)
    actions, began = parser.parse_args().actions, time.monotonic()

    def report(done, sample):
        if done % max(actions // 50, ACTIONS_IN_ROUND) < ACTIONS_IN_ROUND:
            print(f"{done:>9} {time.monotonic() - began:5.0f} s ", *(
                f"{name.split()[0]} {each['KB']}K/{each['descriptors']}"
                for name, each in sample.items()), flush=True)

    with tempfile.TemporaryDirectory(prefix="weir-soak-") as folder:
        samples, recorded = soak(McpProject(Path(folder)), actions // ACTIONS_IN_ROUND, report)
    print(f"{sum(recorded.values())} actions: {recorded}\n\n{'':32}  halfway  at the end")
    for key, (before, after) in levels(samples).items():
        print(f"{key[0]:18}{key[1]:14}{before:9}{after:12}", "GROWS" * (key in growing(samples)))
    return 1 if growing(samples) else 0


if __name__ == "__main__":
    sys.exit(main())
