"""File rules, reviews and the microVM's file sharing, on a repository of 20,000 files.

It holds Weir's source, and copies of that under vendor/. The rules are the cookbook's four.
"""

import re
import shutil
import subprocess
from statistics import median

from sandbox import SOURCE, SandboxBench, commit_all

FILES = 20000
RECIPES = ["base", "offline-after-env", "tested-files", "deletion-budget", "ask-before-deploy"]
RULES = [f"--policy={SOURCE}/examples/cookbook/{name}.dw" for name in RECIPES]
EMULATED = ["--isolation=vm", "--accel=tcg"]
# A place, what it is compared with, and the most that `git status` and a build may take there.
BUDGETS = [("namespaces", "native", (1.25, 1.15)), ("--review", "native", (2, 1.15)),
           ("microVM", "in its memory", (12, 1.5)), ("microVM", "native", None)]


class FilesBench(SandboxBench):
    NAMES = ["file-rules", "review", "workspace"]

    def __init__(self, weir, base, report):
        super().__init__(weir, base, report)
        self.program = weir
        own = self.output(["git", "ls-files", "--others", "--exclude-standard"]).splitlines()
        for number in range(FILES - len(own)):
            name = own[number % len(own)]
            copy = self.root / f"vendor/{number // len(own)}" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.root / name, copy)
        commit_all(self.root, self.env)
        (self.root / ".env").write_text("KEY=value\n")

    def output(self, command):
        return subprocess.run(command, cwd=self.root, env=self.env, check=True, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def inside(self, *options):
        return [self.program, "run", *options, "--"]

    def line(self, name, work, ours, theirs, beside="native", at_most=None):
        detail = f"{work} {ours * 1e3:.0f} ms, {beside} {theirs * 1e3:.0f} ms"
        self.report.line(name, detail, ours / theirs, at_most=at_most)

    def remove(self, name):
        return lambda: shutil.rmtree(self.root / name, ignore_errors=True)

    def file_rules(self):
        ruled, name = self.inside(*RULES), "file-rules"
        grep = ["grep", "-rc", "KEY", "."]
        self.line(name, "grep -r", *self.compare([*ruled, *grep], grep, 15), at_most=2)
        self.line(name, "make", *self.compare([*ruled, *self.make], self.make, 7,
                                              self.remove("build")), at_most=1.15)
        self.remove("build")()
        copy = ["cp", "-r", "vendor/0", "vendor/1", "vendor/2", "copy"]

        def empty_copy():
            self.remove("copy")()
            (self.root / "copy").mkdir()

        self.line(name, "cp -r, each file an action",
                  *self.compare([*ruled, *copy], copy, 5, empty_copy))
        self.remove("copy")()
        starts = [[*ruled, "true"], [*self.weir, "true"]]
        self.line(name, "a start", *self.compare(*starts, 15), "no rule")
        for number in range(9 * FILES):
            folder = self.root / f"node_modules/{number // 100}/{number // 10 % 10}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number % 10}.js").touch()
        self.line(name, "a start with 200,000 files", *self.compare(*starts, 9), "no rule")
        self.remove("node_modules")()

    def review_steps(self, root, changes):
        """The seconds that each step takes, with that many files changed."""
        def session(*words):
            return self.run([self.program, "session", *words], stderr=subprocess.DEVNULL)

        times = {"start": session("start", "--review", "--name=a", f"--workspace={root}")}
        session("exec", "a", f"--cwd={root}", "--", "sh", "-c",
                f"for n in $(seq {changes}); do echo $n > changed$n; done")
        times |= {"snapshot": session("snapshot", "a"), "fork": session("fork", "a", "b"),
                  "restore": session("restore", "a"), "diff": session("diff", "a")}
        session("discard", "a")
        session("discard", "b")
        return times

    def review(self):
        small = self.root.parent / "small"
        small.mkdir()
        for name in ["README.md", "weir.json", "policy.dw"]:
            shutil.copy(self.root / name, small)
        commit_all(small, self.env)
        self.output(["sh", "-c", 'cd "$1" && "$2" trust', "sh", small, self.program])
        sides = [(self.root, 10), (small, 10), (self.root, 1000)]
        turns = [[self.review_steps(*side) for side in sides] for _ in range(15)]
        for step in turns[0][0]:
            large, tiny, changed = (median(turn[side][step] for turn in turns) for side in range(3))
            self.line("review", f"{step} with 10 changes", large, tiny, "in a tree of 3 files",
                      at_most=None if step == "diff" else 1.5)  # which reads git's index
            if step != "start":
                self.line("review", f"{step} with 1,000 changes", changed, large, "with 10")
        reviewed = [*self.inside("--review", "--name=build"), *self.make]

        def clean():
            self.remove("build")()
            subprocess.run([self.program, "session", "discard", "build"], env=self.env,
                           capture_output=True)

        self.line("review", "make", *self.compare(reviewed, self.make, 3, clean))
        clean()

    def timed_inside(self, prefix, folder, copy_first):
        """The seconds that a second `git status` and a small build take, by the sandbox's clock."""
        script = f"""set -e; {copy_first} cd {folder}; git status >/dev/null; date +@%s.%N
            git status >/dev/null; date +@%s.%N
            for f in arena text/base64 buffer path queue; do
                cc -O2 -D_GNU_SOURCE -I. -c common/$f.c; done; date +@%s.%N; rm *.o"""
        printed = self.output([*prefix, "sh", "-c", script])
        start, between, end = map(float, re.findall(r"@([\d.]+)", printed))
        return between - start, end - between

    def workspace(self):
        in_memory = "mkdir /var/tmp/copy; tar -xf tree.tar -C /var/tmp/copy;"
        self.run(["tar", "-cf", "../tree.tar", "."])
        shutil.move(self.root.parent / "tree.tar", self.root)
        sides = {"native": ([], ".", ""), "namespaces": (self.weir, ".", ""),
                 "--review": (self.inside("--review"), ".", ""),
                 "microVM": (self.inside(*EMULATED), ".", ""),
                 "in its memory": (self.inside(*EMULATED), "/var/tmp/copy", in_memory)}
        turns = [{name: self.timed_inside(*side) for name, side in sides.items()
                  if turn < 3 or name in list(sides)[:3]} for turn in range(9)]
        for index, work in enumerate(["git status", "5 compilations"]):
            took = {name: median(turn[name][index] for turn in turns if name in turn)
                    for name in sides}
            for name, beside, budget in BUDGETS:
                self.line("workspace", f"{work}, {name}", took[name], took[beside], beside,
                          budget and budget[index])
        (self.root / "tree.tar").unlink()
