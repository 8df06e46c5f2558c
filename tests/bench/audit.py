"""Reading a long history beside a short one, a command's size in it, and what readers cost.

Making the long one takes a minute or two and 2 GB. With AUDIT_HISTORIES=FOLDER it is kept there.
"""

import contextlib
import hashlib
import os
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from report import Report, medians

SIZES = {"10k.db": 10_000, "10m.db": 10_000_000}
ROUNDS = 15
COMMANDS = 1000

# It fills a page from the last million records, and has next to no rows in the short history.
THIN = "text that is thinly spread"
# Each is a `weir log` command line, with values that `facts_of` finds in the history.
QUERIES = {
    "the latest page": "show",
    "refusals": "show --verdict deny",
    "refusals of a rare rule": "show --rule no-shred",
    "refusals of a rule that only permits": "show --rule commands --verdict deny",
    "a common action": "show --action mcp",
    "a rare action": "show --action net",
    "an absent action": "show --action fs:write",
    "a rare agent": "show --agent intern",
    "an absent agent": "show --agent nobody",
    "the first session": "show --session {first_session}",
    "the last session": "show --session last",
    "a minute in the middle": "show --since {middle} --until {middle_end}",
    "common text": "show --text status",
    "rare text": "show --text zeppelin",
    "absent text": "show --text id_ed25519",
    THIN: "show --text billing_7.py",
    "why, for a gate": "why",
    "why, for a budget": "why {budget}",
    "why, for the first refusal": "why {first_refusal}",
    "SQL for the latest refusals": "sql {latest_refusals}",
    "SQL for the first session": "sql {of_session}",
}

# A day's work in small: a build with its compiler's stages, git, npm and the shell's tools.
BUILD = """
for i in 1 2 3 4 5 6 7 8; do echo "int f$i(void) { return $i; }" > f$i.c; done
echo 'int main(void) { return 0; }' > main.c
printf 'app: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n\\tcc -o $@ $^\\n' > Makefile
for turn in 1 2 3 4 5 6 7 8 9 10; do make -s -B; done
"""
SHELL = """
echo '{"name": "x", "version": "1.0.0", "scripts": {"test": "./app"}}' > package.json
for turn in 1 2 3; do npm --no-update-notifier test; done
for turn in $(seq 40); do
    echo "// $turn" >> main.c; ls -la; cat main.c; grep -rn main . --include='*.c'; wc -l f1.c
    sed -n 1,20p Makefile; find . -name '*.o' -newer main.c; git status --short; git diff --stat
    git add main.c; git -c user.name=a -c user.email=a@example.com commit -qm "Note turn $turn"
    git log --oneline -3
done
"""


def ask(history: Path, sql: str) -> tuple:
    with contextlib.closing(sqlite3.connect(f"file:{history}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchone()


def facts_of(history: Path) -> dict[str, object]:
    middle, = ask(history, "SELECT time FROM actions WHERE id > (SELECT max(seq) / 2 FROM record)")
    refusals = "SELECT id FROM actions WHERE verdict = 'deny'"
    session, = ask(history, "SELECT session FROM actions ORDER BY id")
    return {
        "first_session": session,
        "middle": middle[:16] + ":00Z",
        "middle_end": middle[:16] + ":59Z",
        "budget": ask(history, f"{refusals} AND action = 'mcp:call' ORDER BY id DESC")[0],
        "first_refusal": ask(history, f"{refusals} ORDER BY id")[0],
        "latest_refusals": "SELECT * FROM actions WHERE verdict = 'deny' ORDER BY id DESC LIMIT 10",
        "of_session": f"SELECT * FROM actions WHERE session = '{session}' ORDER BY id DESC LIMIT 9",
    }


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class AuditBench:
    NAMES = ["audit-queries", "audit-verify", "audit-export", "audit-size", "audit-readers"]

    def __init__(self, weir: Path, base: Path, report: Report) -> None:
        self.weir, self.report = weir, report
        self.folder = Path(os.environ.get("AUDIT_HISTORIES", base)).resolve()
        self.root = base / "work"
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(base),
                    "XDG_STATE_HOME": str(self.folder / "state")}
        subprocess.run(["git", "init", "-q", self.root], env=self.env, check=True)

    def histories(self) -> list[Path]:
        maker = self.weir.parent / "tests" / "bench" / "long_history"
        for name, records in SIZES.items():
            if not (self.folder / name).exists():
                subprocess.run([maker, self.folder / name, str(records)], env=self.env, check=True)
        return [self.folder / name for name in SIZES]

    def run(self, *arguments: object, under: tuple[str, ...] = ()) -> str:
        """Returns what it wrote to stderr."""
        done = subprocess.run([*under, self.weir, *map(str, arguments)], cwd=self.root, text=True,
                              env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                              stderr=subprocess.PIPE)
        assert done.returncode == 0, (arguments, done.stderr)
        return done.stderr

    def audit_queries(self) -> None:
        facts = {history: facts_of(history) for history in self.histories()}
        for name, line in QUERIES.items():
            words = line.split() + ["--last", "50"] * line.startswith("show")
            sides = [["log", *(word.format(**known) for word in words), "--history", history]
                     for history, known in facts.items()]
            short, long = medians(lambda side: seconds_of(lambda: self.run(*side)), sides, ROUNDS)
            detail = f"{name}: {long * 1e3:.1f} ms on 10M, {short * 1e3:.1f} on 10k"
            self.report.line("audit", detail, long / short, at_most=None if name == THIN else 2)

    def audit_verify(self) -> None:
        history = self.histories()[-1]

        def hash_file() -> None:
            with history.open("rb", buffering=0) as file:
                hashlib.file_digest(file, "sha256")

        hashing, verifying = medians(
            seconds_of, [hash_file, lambda: self.run("log", "verify", "--history", history)], 3)
        self.report.line("audit", f"verify in {verifying:.1f} s, OpenSSL's SHA-256 of the file in "
                         f"{hashing:.1f}", hashing / verifying, at_least=0.5)

    def audit_export(self) -> None:
        short, long = (int(self.run("log", "export", "--history", history,
                                    under=("time", "-f", "%M")).split()[-1]) * 1024 / 1e6
                       for history in self.histories())
        self.report.line("audit", f"export's peak memory: {long:.1f} MB on 10M, {short:.1f} on 10k",
                         long / short, at_most=1.5)

    def growth(self, history: Path, script: str) -> tuple[float, int]:
        """The file's bytes for each of the script's commands, and how many those are."""
        def measure() -> tuple[int, int]:
            return ask(history, "SELECT page_count * page_size, (SELECT count(*) FROM commands)"
                                " FROM pragma_page_count, pragma_page_size")
        self.run("run", "--history", history, "--", "true")
        size, count = measure()
        self.run("run", "--history", history, "--", "bash", "-ec", script)
        larger, more = measure()
        return (larger - size) / (more - count), more - count

    def audit_size(self) -> None:
        size, count = self.growth(self.root.parent / "build.db", BUILD)
        self.report.line("audit", f"each of a build's {count} commands, cc1 and ld too", size, " B")
        size, count = self.growth(self.root.parent / "shell.db", SHELL)
        self.report.line("audit", f"each of {count} commands of git, npm and the shell's tools",
                         size, " B", at_most=500)

    @contextlib.contextmanager
    def readers(self, history: Path) -> Iterator[None]:
        """One follows, one's pipe is full, and one sits in a transaction."""
        with contextlib.ExitStack() as stack:
            for options, out in (["--follow"], subprocess.DEVNULL), (["--json"], subprocess.PIPE):
                reader = stack.enter_context(subprocess.Popen(
                    [self.weir, "log", *options, "--history", history], env=self.env, stdout=out))
                stack.callback(reader.kill)
            database = stack.enter_context(contextlib.closing(sqlite3.connect(history)))
            database.execute("BEGIN")
            database.execute("SELECT id FROM actions").fetchone()
            yield

    def audit_readers(self) -> None:
        history = self.root.parent / "read.db"

        def measure(with_readers: bool) -> float:
            with self.readers(history) if with_readers else contextlib.nullcontext():
                return seconds_of(lambda: self.run(
                    "run", "--history", history, "--", "bash", "-c",
                    f"for ((i = 0; i < {COMMANDS}; i++)); do /bin/true; done"))

        measure(False)
        alone, beside = medians(measure, [False, True], 5)
        self.report.line("audit", f"{COMMANDS} commands beside three readers, two of them stuck",
                         beside / alone, at_most=1.5)
