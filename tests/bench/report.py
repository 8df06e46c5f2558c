"""Taking figures, and printing them against their targets."""

import math
import re
import statistics
from collections.abc import Iterable
from pathlib import Path

# The options for a microVM, where there may be no KVM.
EMULATED = ["--isolation", "vm", "--accel", "tcg"]


def medians(measure, sides, rounds):
    """Of `measure(side)` for each side. They take turns, and each goes first as often."""
    figures = [[] for _ in sides]
    for turn in range(rounds):
        for step in range(len(sides)):
            at = (turn + step) % len(sides)
            figures[at].append(measure(sides[at]))
    return list(map(statistics.median, figures))


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "-"
    value, unit = next(((seconds * scale, unit) for scale, unit in [(1, "s"), (1e3, "ms")]
                        if seconds * scale >= 1), (seconds * 1e6, "us"))
    return f"{value:.{(value < 100) + (value < 10)}f} {unit}"


def print_table(columns: list[str], rows: Iterable[tuple[str, list[float]]]) -> None:
    """Prints each row as it comes."""
    def print_row(name: str, cells: Iterable[str]) -> None:
        padded = (cell.rjust(max(len(column), 8) + 2) for cell, column in zip(cells, columns))
        print(f"{name:<24}{''.join(padded)}", flush=True)

    print()
    print_row("", columns)
    for name, row in rows:
        print_row(name, map(duration, row))


class Report:
    missed = False

    def line(self, name, detail, figure, unit="x", at_most=None, at_least=None):
        met = (at_most is None or figure <= at_most) and (at_least is None or figure >= at_least)
        self.missed |= not met
        target = f"at most {at_most}{unit}" if at_most else \
            f"at least {at_least}{unit}" if at_least else ""
        print(f"{name:<11}{detail:<70}{figure:7.2f}{unit:<4}{target}{'' if met else '  MISSED'}",
              flush=True)
