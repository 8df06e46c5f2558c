"""Which isolation a session gets, and how Weir says so. No guest boots here."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import WEIR, WEIR_FAILED

EMULATED = ["--isolation", "vm", "--accel", "tcg"]

without_kvm = pytest.mark.skipif(
    bool(re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())),
    reason="it checks a processor without virtualisation",
)
with_qemu = pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="QEMU is missing")


@pytest.fixture
def weir(project):
    """Runs a copy of Weir, in `bin`, that has no image beside it."""
    (project.root / "bin").mkdir()
    program = shutil.copy(WEIR, project.root / "bin")
    return lambda *arguments, **how: project.host(program, *arguments, check=False, **how)


def put_broken_image(project, folder):
    for name in ("kernel", "modules.cpio"):
        project.write(folder / name, "broken")


def sessions(project):
    query = "SELECT isolation, accel, isolation_reason FROM sessions ORDER BY isolation_reason"
    listing = project.weir("log", "sql", "--json", query, check=True).stdout
    return [tuple(json.loads(line).values()) for line in listing.splitlines()]


def refusal(project, weir, *options):
    result = weir("run", *options, "--", "touch", "ran")
    assert result.returncode == WEIR_FAILED and not (project.root / "ran").exists()
    return result.stderr


def finding(result, check):
    (found,) = [row for row in map(json.loads, result.stdout.splitlines()) if row["check"] == check]
    return found["status"], found["detail"]


def test_the_history_says_which_and_why(project, weir):
    assert weir("run", "--isolation", "namespaces", "--", "true").returncode == 0
    assert sessions(project) == [("namespaces", None, "asked for by name")]


def test_only_a_terminal_gets_the_start_up_line(weir):
    assert weir("run", "--", "true").stderr == ""
    master, slave = os.openpty()
    with open(master, "rb", 0) as screen, open(slave, "wb", 0) as terminal:
        assert weir("run", "--isolation=namespaces", "--", "true", stderr=terminal).stdout == ""
        assert screen.read(999) == b"weir: isolated by namespaces (asked for by name)\r\n"


@without_kvm
def test_auto_takes_namespaces_without_touching_kvm_or_qemu(project, weir):
    put_broken_image(project, project.root / "bin/vm-image")
    project.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which would trace
    trace = project.host(project.use("strace"), "-e", "%file", "bin/weir", "run", "--", "true")
    assert not re.search("/dev/kvm|cpuinfo|(?<!/etc/)qemu", trace.stderr)
    ((isolation, accel, reason),) = sessions(project)
    assert (isolation, accel) == ("namespaces", None)
    status, detail = finding(weir("doctor", "--json"), "isolation")
    assert status == "note" and detail.startswith(f"namespaces ({reason})")


@without_kvm
def test_vm_neither_falls_back_nor_emulates_unasked(project, weir):
    put_broken_image(project, project.root / "bin/vm-image")
    assert "--isolation namespaces" in refusal(project, weir, "--isolation", "vm")
    project.configure(isolation="vm")
    assert "cannot use a microVM" in refusal(project, weir, *project.options)
    doctor = weir("doctor", "--json", *project.options)
    assert doctor.returncode == 1 and finding(doctor, "isolation")[0] == "problem"


@without_kvm
def test_init_builds_no_image_without_kvm(project, weir):
    result = weir("init")
    assert result.returncode == 0 and "microVM" not in result.stdout + result.stderr


@with_qemu
def test_a_missing_image_gets_the_remedy(project, weir):
    assert "no guest image; `weir vm setup`" in refusal(project, weir, *EMULATED)
    project.configure(isolation="vm", vm={"accel": "tcg"})
    assert "no guest image" in refusal(project, weir, *project.options)
    assert weir("run", *project.options, "--isolation=namespaces", "--", "true").returncode == 0


@with_qemu
@pytest.mark.parametrize("place", ["work/bin/vm-image", "state/weir/vm/image"])
def test_an_image_that_does_not_boot_runs_nothing(project, weir, place):
    put_broken_image(project, project.base / place)
    assert "no guest image" not in refusal(project, weir, *EMULATED)
    status, detail = finding(weir("doctor", "--json", *EMULATED), "isolation")
    assert status == "problem" and "a trial boot failed" in detail


@pytest.mark.parametrize("options, explanation", [
    (["--accel", "tcg"], "add --isolation vm"),
    (["--accel", "tcg", "--isolation", "namespaces"], "add --isolation vm"),
    (["--accel", "hvf"], '--accel cannot be "hvf"'),
])
def test_emulation_needs_both_names(project, weir, options, explanation):
    assert explanation in refusal(project, weir, *options)


def test_a_proxy_records_its_own_reason_and_fails_at_once_without_a_microvm(project, weir):
    project.configure(mcp={"echo": {"command": ["cat"]}})
    proxy = ["mcp", "proxy", "echo", *project.options]
    result = weir(*proxy, *EMULATED)
    assert result.returncode == WEIR_FAILED and "cannot use a microVM" in result.stderr
    weir(*proxy, "--isolation", "namespaces", input='{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
    assert sessions(project) == [
        ("namespaces", None, "asked for by name"),
        ("namespaces", None, "only Weir's own code runs in this session"),
    ]


def test_a_sandbox_cannot_change_an_image_or_read_a_template(project, weir):
    put_broken_image(project, project.root / "bin/vm-image")
    put_broken_image(project, project.root / "image")
    project.write("templates/memory", "a guest's memory")
    (project.base / "state/weir/vm").mkdir(parents=True)
    for name in ("image", "templates"):
        (project.base / "state/weir/vm" / name).symlink_to(project.root / name)
    script = """for image in bin/vm-image image; do
                    echo mine > $image/kernel; mv $image moved; cat $image/kernel
                done
                mv bin moved; cat templates/memory; touch templates/new; echo ' ran'"""
    result = weir("run", "--isolation", "namespaces", "--", "sh", "-c", script)
    assert result.stdout == "brokenbroken ran\n"
    assert os.listdir(project.root / "templates") == ["memory"]
    assert not (project.root / "moved").exists()


@pytest.mark.parametrize("flag", ["--cold", "--accel=kvm"])
def test_namespaces_refuse_a_microvms_flags(weir, flag):
    result = weir("run", "--isolation", "namespaces", flag, "--", "true")
    assert result.returncode == WEIR_FAILED
    assert f"{flag.split('=')[0]} is for a microVM" in result.stderr
