"""The pytest plugin that decides under which isolation each test runs.

A test is written once. It runs under namespaces, or with `--isolation vm` in emulated microVMs."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / os.environ.get("WEIR_BUILD", "build")
VM_IMAGE = BUILD / "vm-image"

FLAGS = {
    "namespaces": ["--isolation", "namespaces"],
    "vm": ["--isolation", "vm", "--accel", "tcg"],
}
TEMPLATES = "WEIR_TEST_TEMPLATES"  # the variable that tells the workers of the shared folder
LONGEST = ("test_vm", "test_mcp_conformance", "test_real_agents")

MARKERS = [
    "also_in_vm(case): the default run has this test in a microVM too; of a test with parameters, "
    "the cases whose ids contain `case`",
    "not_in_vm(reason): the test is skipped in a microVM",
]


def lack_for_vm():
    """Why no microVM can start here, or None."""
    if platform.machine() != "x86_64":
        return "the microVM needs an x86-64 processor"
    if not shutil.which("qemu-system-x86_64", path="/usr/bin:/usr/local/bin"):
        return "QEMU is not installed"
    if not (VM_IMAGE / "kernel").exists():
        return "there is no guest image; `make vm-image` downloads a kernel and builds one"
    return None


def shared_templates():
    return Path(os.environ[TEMPLATES])


def pytest_addoption(parser):
    parser.addoption("--isolation", choices=list(FLAGS), default="namespaces",
                     help="what every session runs in; vm is emulated")


def pytest_configure(config):
    if config.getoption("isolation") == "vm" and lack_for_vm():
        raise pytest.UsageError(f"--isolation vm: {lack_for_vm()}")
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if not hasattr(config, "workerinput"):
        os.environ[TEMPLATES] = folder = tempfile.mkdtemp(prefix="weir-test-templates-")
        config.add_cleanup(lambda: shutil.rmtree(folder))


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker("also_in_vm")
    if marked and metafunc.config.getoption("isolation") == "namespaces":
        metafunc.parametrize("isolation", list(FLAGS), indirect=True)


def is_wanted(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if parameters.get("isolation", item.config.getoption("isolation")) != "vm":
        return True
    if parameters.get("any_kernel") == "old kernel":  # a guest brings its own
        return False
    return "isolation" not in parameters or all(
        case in item.callspec.id for case in item.get_closest_marker("also_in_vm").args)


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left to finish alone."""
    items[:] = sorted(filter(is_wanted, items),
                      key=lambda item: not item.path.name.startswith(LONGEST))


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_root") and os.getuid() != 0:
        pytest.skip("it checks what only root can start")


@pytest.fixture
def isolation(request):
    """The isolation for a test. Skips one that cannot have it."""
    wanted = getattr(request, "param", request.config.getoption("isolation"))
    if "vm" in request.fixturenames:
        wanted = "vm"
    if wanted == "vm":
        marker = request.node.get_closest_marker("not_in_vm")
        reason = f"in a microVM, {marker.args[0]}" if marker else lack_for_vm()
        if reason:
            pytest.skip(reason)
    return wanted
