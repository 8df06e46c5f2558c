"""Short forms of `make sweep` and `make soak`."""

import contextlib
import random

import pytest
from conftest import not_in_vm
from soak import levels, soak
from stage import Stage
from sweep import attempt, describe, faults

pytestmark = [pytest.mark.any_user, not_in_vm("the guest's processes are out of reach")]

# So many sites of each, among those at which a failure is easily taken for something else.
SAMPLE = {("broker", "lstat"): 3, ("broker", "malloc"): 1, ("shim", "ioctl"): 3,
          ("shim", "statx"): 1, ("child", "landlock_create_ruleset"): 1,
          ("gateway", "send"): 2, ("gateway", "epoll_ctl"): 2, ("broker", "umount2"): 1}


def test_a_sample_of_faults_lets_nothing_through(base):
    chance, outcomes = random.Random(1), []
    with contextlib.closing(Stage(base)) as stage:
        every = faults(stage, ["commands", "requests", "review"], most=1)
        for kind, count in SAMPLE.items():
            found = [fault for fault in every if fault.site[:2] == kind]
            assert found or kind[1] == "malloc", kind  # AddressSanitizer has its own
            for fault in chance.sample(found, min(count, len(found))):
                outcome, stack, said = attempt(stage, fault)
                assert outcome != "broken", describe(fault, stack, said)
                outcomes.append(outcome)
    assert outcomes.count("denied") >= 3


def test_a_short_soak_records_every_kind_of_action_and_leaks_no_descriptor(mcp):
    samples, recorded = soak(mcp, 6, divisor=50)
    assert len(recorded) == 8
    counts = {process: pair for (process, name), pair in levels(samples).items()
              if name == "descriptors"}
    assert {process.split()[0] for process in counts} >= {"broker", "shim", "gateway"}
    assert all(after <= before for before, after in counts.values()), counts
