"""The shim is forked before its plan is made."""

from pathlib import Path

import pytest


def test_a_start_that_fails_while_planning_leaves_no_process(project):
    mark = f"never-{project.base.name}"
    project.configure(files={"read": ["/proc"]})
    result = project.run(mark)
    assert result.returncode == 125 and "of its own" in result.stderr
    for listed in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            assert mark.encode() not in listed.read_bytes()
        except OSError:
            pass


def test_proc_is_mounted_once_and_nothing_in_it_is_writable(project):
    mounts = list(map(str.split, project.out("cat /proc/self/mountinfo").splitlines()))
    assert [mount[4] for mount in mounts if mount[mount.index("-") + 1] == "proc"] == ["/proc"]
    for mount in mounts:
        if "/proc" in (mount[4], str(Path(mount[4]).parent)) and mount[4] != "/proc/mirror":
            assert mount[5].startswith("ro"), mount


@pytest.mark.any_user
def test_the_hosts_later_mounts_do_not_reach_the_sandbox(project):
    project.wrapper = ["unshare", "--map-root-user", "--mount", "--propagation", "shared"]
    mounts = project.run("cat", "/proc/self/mountinfo").stdout
    assert " /usr " in mounts and "master:" not in mounts and "shared:" not in mounts
