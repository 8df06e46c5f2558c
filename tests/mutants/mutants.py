"""mutants.py BUILD [WORD...]: takes each mechanism of mutants.toml out of a copy of Weir, and
checks that its test then fails. With words, only the mechanisms whose names have one of them."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

SOURCE = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 600


@dataclass
class Mutant:
    promise: str
    mechanism: str
    edits: list[list[str]]
    test: str

    def __str__(self) -> str:
        return f"{self.promise}: {self.mechanism}"

    def changed_files(self, root: Path) -> dict[Path, str]:
        texts: dict[Path, str] = {}
        for name, text, replacement in self.edits:
            before = texts.get(root / name) or (root / name).read_text()
            if before.count(text) != 1:
                raise ValueError(f"{self}: {name} has `{text}` {before.count(text)} times; "
                                 "bring tests/mutants/mutants.toml up to date")
            texts[root / name] = before.replace(text, replacement)
        return texts


def load() -> list[Mutant]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [Mutant(promise, mechanism, how["edits"],
                   how.get("test", f"test_promises.py::test_{promise}"))
            for promise, mechanisms in table.items() for mechanism, how in mechanisms.items()]


class Copy:
    """The sources and their build, with their times, so that only an edit is compiled."""

    def __init__(self, root: Path, build: Path) -> None:
        self.root = root
        shutil.copytree(SOURCE, root, symlinks=True,
                        ignore=shutil.ignore_patterns(".git", "build", "node_modules"))
        shutil.copytree(build, root / "build", symlinks=True,
                        ignore=shutil.ignore_patterns("sanitize", "fuzz", "vm-image", "uv"))

    def run(self, *command: str | Path, **env: str) -> subprocess.CompletedProcess[str]:
        own = {"WEIR_BUILD": "build", "MAKEFLAGS": ""}
        return subprocess.run(command, cwd=self.root, env={**os.environ, **own, **env}, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace",
                              stdin=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)

    def require(self, what: str, *command: str | Path, **env: str) -> None:
        result = self.run(*command, **env)
        if result.returncode:
            sys.exit(f"{result.stdout}\n{what}")

    @contextlib.contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[None]:
        changed = mutant.changed_files(self.root)
        originals = {path: path.read_text() for path in changed}
        for path, text in changed.items():
            path.write_text(text)
        self.require(f"{mutant}: it does not build", "make", "-s", f"-j{os.cpu_count()}",
                     "BUILD=build", "SANITIZE=", "CFLAGS=-O0", "WARNINGS=-w", "LDFLAGS=-s")
        # Any test would fail if it were simply broken.
        with tempfile.TemporaryDirectory() as state:
            self.require(f"{mutant}: it runs nothing", "build/weir", "run", "--isolation",
                         "namespaces", "--", "true", XDG_STATE_HOME=state)
        yield
        for path, text in originals.items():
            path.write_text(text)

    def pytest(self, tests: set[str]) -> list[str]:
        return [sys.executable, "-m", "pytest", "-x", "--junit-xml=report.xml",
                *(f"tests/e2e/{test}" for test in sorted(tests))]

    def try_out(self, test: str) -> tuple[str, str]:
        """The result, and what the test said. An error in a fixture does not count as caught."""
        report = self.root / "report.xml"
        report.unlink(missing_ok=True)
        self.run(*self.pytest({test}))
        cases = ElementTree.parse(report)
        for result, tag in ("caught", "failure"), ("MISSED", "error"), ("skipped", "skipped"):
            for found in cases.iter(tag):
                return result, found.attrib["message"].splitlines()[0]
        return "MISSED", "it still passes"


def main(build: str, *words: str) -> int:
    mutants = [each for each in load() if not words or any(word in str(each) for word in words)]
    if not mutants:
        sys.exit(f"no mechanism in tests/mutants/mutants.toml has {' or '.join(words)} in its name")
    results: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="weir-mutants-") as folder:
        copy = Copy(Path(folder, "weir"), Path(build))
        copy.require("a test fails with nothing taken out",
                     *copy.pytest({mutant.test for mutant in mutants}))
        for mutant in mutants:
            with copy.mutated(mutant):
                result, words = copy.try_out(mutant.test)
            results[result] += 1
            print(f"{result:8}{mutant}\n        {mutant.test}: {words[:100]}", flush=True)
    print(", ".join(f"{count} {result}" for result, count in results.items()))
    return 1 if results["MISSED"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
