"""A framework's tools: durable decisions for 16 clients together, beside bare synced commits."""

import json
import os
import subprocess

from decisions import DecisionBench

CLIENTS = 16
POLICY = """
permit (principal, action == Action::"tool:call", resource);
forbid (principal, action == Action::"tool:call", resource)
when temporal { count_within(1h, Action::"tool:call"::allowed{ input.tool: "search" }) >= 9000000 };
"""


class ToolBench(DecisionBench):
    NAMES = ["tools"]

    def tools(self):
        for folder in "home", "work":
            (self.base / folder).mkdir()
        (self.base / "policy.dw").write_text(POLICY)
        env = {"PATH": os.environ["PATH"], "HOME": str(self.base / "home")}
        start = [self.weir, "session", "start", "--attached", "--json", "--isolation", "namespaces",
                 "--policy", self.base / "policy.dw"]
        with subprocess.Popen(start, cwd=self.base / "work", env=env, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as session:
            socket = json.loads(session.stdout.readline())["socket"]
            clients = [self.driver.with_name("tool_clients"), socket, str(CLIENTS)]
            calls, both, bare, _ = self.compare(
                [[*clients, "calls"], [*clients, "results"],
                 [self.driver, "synced-commit", self.base / "bare.db"]], [2000, 2000, 500], 9)
        against = f"bare synced commits {1e6 / bare:,.0f}/s"
        self.report.line("tools", f"{CLIENTS} clients {1e6 / calls:,.0f}/s; {against}",
                         bare / calls, at_least=1)
        self.report.line("tools", f"with a result for each {1e6 / both:,.0f}/s; {against}",
                         bare / both)
