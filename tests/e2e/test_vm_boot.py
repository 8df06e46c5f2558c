"""A microVM that has not come up yet."""

import os
import signal
from pathlib import Path

import pytest
from conftest import WEIR_FAILED, eventually
from guests import add_to_initrd
from network import children

pytestmark = pytest.mark.any_user


def emulators(session):
    try:
        helpers = [Path("/proc", pid) for warden in children(session)
                   for pid in (warden / "task" / warden.name / "children").read_text().split()]
        return [int(path.name) for path in helpers if "qemu" in (path / "comm").read_text()]
    except (FileNotFoundError, ProcessLookupError):  # the shim that was forked in case ends
        return []


def test_a_signal_ends_a_boot(vm):
    vm.options += ["--cold"]
    with vm.start("touch", vm.root / "ran") as session:
        eventually(lambda: emulators(session))
        session.send_signal(signal.SIGTERM)
        assert session.wait(20) == 128 + signal.SIGTERM
    assert vm.actions() == [] and not (vm.root / "ran").exists()
    assert vm.weir("log", "sql", "SELECT status FROM sessions").stdout.split() == ["143"]


def test_a_boot_that_is_stuck_is_started_again(vm):
    vm.options += ["--cold"]
    with vm.start("echo", "ran") as session:
        eventually(lambda: emulators(session))
        os.kill(emulators(session)[0], signal.SIGSTOP)
        assert session.communicate(timeout=60) == ("ran\n", "")


def test_a_boot_that_fails_gives_inits_reason(vm):
    """It is longer than the console's socket holds, unread."""
    add_to_initrd(vm, f"modules/{'0' * 255}", b"no module")
    result = vm.run("true")
    assert result.returncode == WEIR_FAILED and "cannot load /modules/000" in result.stderr
