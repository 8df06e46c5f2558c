"""bench.py WEIR [NAME...]: Weir beside its peers and no sandbox, as ratios in one run.

What is compared takes turns, and medians are reported. Exits 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

from audit import AuditBench
from decisions import DecisionBench
from files import FilesBench
from gateway import GatewayBench
from hook import HookBench
from idle import IdleBench
from mcp_proxy import McpBench
from microvm import VmBench
from peers import PeersBench
from report import Report
from sandbox import SandboxBench
from sdks import SdkBench
from tool_calls import ToolBench
from windows import WindowsBench

GROUPS = [SandboxBench, DecisionBench, GatewayBench, HookBench, McpBench, VmBench, WindowsBench,
          SdkBench, ToolBench, FilesBench, IdleBench, AuditBench, PeersBench]


def main():
    known = [name for group in GROUPS for name in group.NAMES]
    names = [name for word in sys.argv[2:] or known
             for name in (PeersBench.NAMES if word == "peers" else [word])]
    if len(sys.argv) < 2 or not set(names) <= set(known):
        sys.exit(f"usage: bench.py WEIR [{'|'.join(known)}|peers]...")
    report = Report()
    for group in GROUPS:
        if chosen := [name for name in names if name in group.NAMES]:
            with tempfile.TemporaryDirectory() as base:
                bench = group(Path(sys.argv[1]).resolve(), Path(base).resolve(), report)
                for name in chosen:
                    getattr(bench, name.replace("-", "_"))()
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
