"""Fails each system call and allocation of Weir's processes in turn, in the scenes of stage.py."""

import argparse
import collections
import contextlib
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from sabotage import WAYS, Fault, callers
from stage import SCENES, Stage, is_whole


def faults(stage, scenes=SCENES, most=sys.maxsize):
    """Every call that a scene makes and no earlier one does, up to the `most`th of a site, in each
    way. Every site's first call comes before any second, and system calls before allocations."""
    found, covered = [], collections.Counter()
    for scene in scenes:
        stage.play(scene)
        for site, calls in sorted(stage.board.census().items()):
            found += [Fault(scene, site, nth + 1, way) for way in WAYS
                      for nth in range(covered[site], min(calls, most))]
            covered[site] = max(covered[site], calls)
    random.Random(1).shuffle(found)
    return sorted(found, key=lambda fault: (fault.nth, fault.site.allocates))


def attempt(stage, fault):
    """What came of it: `missed` if this run did not make that call, `absorbed` if all went on as
    usual, `denied` if less happened, or `broken`. Then the fault's stack, and what was said."""
    try:
        run = stage.play(fault.scene, fault)
        outcome, said = "absorbed" if is_whole(SCENES[fault.scene], run) else "denied", run.output
    except AssertionError as error:
        outcome, said = "broken", str(error)
    stack = stage.board.result()[1]
    return outcome if stack or outcome == "broken" else "missed", stack, said


def describe(fault, stack, said):
    return f"{fault}\n  in {', '.join(callers(fault.site, stack)[:10])}\n  {said}\n"


def start_worker(folder):
    global own_stage
    own_stage = Stage(Path(tempfile.mkdtemp(dir=folder)))


def work(fault):
    return fault, *attempt(own_stage, fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", type=Fault.parse, help="repeat these, as reported")
    parser.add_argument("--scene", action="append", choices=SCENES, help="only these scenes")
    parser.add_argument("--match", default="", metavar="REGEX",
                        help="only those whose SCENE:PROCESS:FUNCTION:SITE:NTH:WAY matches")
    parser.add_argument("--most", type=int, default=sys.maxsize, metavar="N",
                        help="only the first N calls of each site")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after that long")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=argparse.FileType("w"), help="gets each outcome, as JSON")
    options = parser.parse_args()
    tally = collections.Counter()
    deadline = time.monotonic() + options.minutes * 60
    with tempfile.TemporaryDirectory(prefix="weir-sweep-") as folder, \
            multiprocessing.Pool(options.jobs, start_worker, [folder]) as pool:
        with contextlib.closing(Stage(Path(tempfile.mkdtemp(dir=folder)))) as stage:
            chosen = options.faults or [
                fault for fault in faults(stage, options.scene or SCENES, options.most)
                if re.search(options.match, str(fault))]
        print(f"{len(chosen)} faults at {len({fault.site for fault in chosen})} sites", flush=True)
        for fault, outcome, stack, said in pool.imap_unordered(work, chosen):
            tally[outcome] += 1
            if outcome == "broken" or options.faults:
                print(outcome, describe(fault, stack, said), flush=True)
            if options.log:
                print(json.dumps([str(fault), outcome, stack, said]), file=options.log, flush=True)
            if tally.total() % 1000 == 0:
                print(dict(tally), flush=True)
            if time.monotonic() > deadline:
                break
    print(dict(tally))
    return 1 if tally["broken"] or not tally else 0


if __name__ == "__main__":
    sys.exit(main())
