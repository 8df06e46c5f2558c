"""What a rule on reads costs: a search of 20,000 files, and a start beside 200,000."""

from sandbox import SandboxBench

POLICY = """
permit (principal, action == Action::"shell:exec", resource);
forbid (principal, action == Action::"http:request", resource)
when temporal { formerly within 1h Action::"fs:read"::allowed{ input.path like "*/.env*" } };
"""


def plant(root, files, per_folder, text):
    for number in range(files // per_folder):
        folder = root / f"group{number // 10}" / f"part{number % 10}"
        folder.mkdir(parents=True)
        for name in range(per_folder):
            (folder / f"module{name}.js").write_text(text)


class ReadsBench(SandboxBench):
    NAMES = ["reads"]

    def reads(self):
        policy = self.root.parent / "reads.dw"
        policy.write_text(POLICY)
        watching = [self.weir[0], "run", "--policy", policy, "--"]
        (self.root / ".env").write_text("needle\n")
        plant(self.root / "src", 20000, 20, "const answer = compute(6, 7);\n" * 100)
        grep = ["grep", "-rc", "needle", "src", ".env"]
        ours, theirs = self.compare([*watching, *grep], grep, 15)
        detail = f"grep -r on 20,000 files {ours * 1e3:.0f} ms, native {theirs * 1e3:.0f} ms"
        self.report.line("reads", detail, ours / theirs, at_most=2)
        self.start_beside("20,000", watching)
        plant(self.root / "node_modules", 180000, 10, "")
        self.start_beside("200,000", watching)

    def start_beside(self, count, watching):
        ours, plain = self.compare([*watching, "true"], [*self.weir, "true"], 9)
        detail = f"start with {count} files {ours * 1e3:.0f} ms, no rule {plain * 1e3:.0f} ms"
        self.report.line("reads", detail, ours / plain)
