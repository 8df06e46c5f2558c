"""`limits.memory`, `limits.processes` and `limits.cpus`. What tries to pass one is bounded itself:
see tests/programs/greedy.c."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from conftest import (BUILD, PROGRAMS, SOURCE, WEIR, WEIR_FAILED, also_in_vm, eventually,
                      not_in_vm)
from guests import use_init

KILLED = 128 + 9
watched = not_in_vm("a cgroup takes the watchdog's place")


@pytest.fixture
def project(project):
    shutil.copy(PROGRAMS / "greedy", project.root)
    return project


def hits(project):
    query = "SELECT name, message, action FROM limit_hits ORDER BY time"
    listing = project.weir("log", "sql", "--json", query, check=True).stdout
    return [json.loads(line) for line in listing.splitlines()]


def sh(api, script):
    return api.call("command.run", argv=["sh", "-c", script])


@also_in_vm
def test_a_runaway_is_stopped_and_named_and_the_session_goes_on(project, sessions):
    project.configure(limits={"memory": "256M", "processes": 30})
    api = sessions.start().connect()
    result = sh(api, "./greedy heap 600")
    assert (result["status"], result["limits"]) == (KILLED, ["memory"])
    assert "limits.memory (256M) was hit" in result["stderr"]

    result = api.call("command.run", argv=["./greedy", "threads", "200"])
    assert (result["stdout"], result["limits"]) == ("29\n", ["processes"])
    assert "limits.processes (30) was hit" in result["stderr"]

    result = sh(api, "./greedy heap 20")
    assert (result["stdout"], result["stderr"]) == ("20\n", "")
    assert [hit["name"] for hit in hits(project)] == ["memory", "processes"]


@watched
@pytest.mark.any_user
@pytest.mark.parametrize("way", ["shared", "unmapped", "segments", "late", "headless"])
def test_memory_counts_however_it_is_held(project, way):
    project.configure(limits={"memory": "32M"})
    result = project.sh(f"./greedy {way} 200; echo $?")
    assert result.stdout == f"{KILLED}\n"
    assert "limits.memory (32M) was hit: greedy was killed" in result.stderr
    assert hits(project)[0]["action"] == project.action(name="greedy")["id"]


@watched
@pytest.mark.any_user
def test_memory_counts_once_and_only_when_it_is_used(project):
    project.configure(limits={"memory": "64M"})
    reserve = "python3 -IS -c 'import mmap; mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0)'"
    result = project.sh(f"./greedy family 40; ./greedy mapped 40; ./greedy segments 40; {reserve}")
    assert (result.returncode, result.stdout, result.stderr) == (0, "40\n" * 3, "")


@watched
@pytest.mark.any_user
def test_many_small_processes_add_up_and_not_all_are_killed(project):
    project.configure(limits={"memory": "64M"})
    result = project.sh("for i in 1 2 3 4 5 6; do ./greedy heap 20 & done; wait")
    assert 1 <= result.stdout.count("20\n") < 6 and "limits.memory" in result.stderr


@pytest.mark.any_user
def test_private_folders_share_the_memory_and_can_be_emptied(project, sessions):
    project.configure(limits={"memory": "256M" if project.in_vm else "32M"})
    api = sessions.start().connect()
    result = sh(api, "head -c 300M /dev/zero > /tmp/big")
    assert "No space left" in result["stderr"] and "/tmp is full" in result["stderr"]
    eventually(lambda: int(sh(api, "df -k --output=size ~")["stdout"].split()[1]) < 15 << 10)
    assert sh(api, "head -c 16M /dev/zero > ~/big")["status"] == 1
    assert sh(api, "rm /tmp/big")["status"] == 0
    eventually(lambda: sh(api, "head -c 16M /dev/zero > ~/big")["status"] == 0)


def test_a_shell_that_gives_up_over_a_fork_is_told_why(project):
    project.configure(limits={"processes": 12})
    result = project.sh("for i in $(seq 100); do sleep 20 & done")
    assert result.returncode != 0 and "limits.processes (12) was hit" in result.stderr
    assert len(project.actions()) <= 1 + 12


def test_a_limit_that_is_reached_only_for_a_moment_is_named(project):
    project.configure(limits={"processes": 12})
    result = project.run("./greedy", "burst", "100")
    assert result.stdout == "11\n" and "limits.processes (12) was hit" in result.stderr
    result = project.sh("for i in $(seq 30); do ./greedy burst 9; done")
    assert (result.stdout, result.stderr) == ("9\n" * 30, "")


@watched
@pytest.mark.root_too
def test_root_is_bounded_even_where_the_kernel_will_not_refuse_a_fork(project):
    """`setarch` makes the kernel look too old to have a pid_max for each namespace."""
    project.configure(limits={"processes": 20})
    project.wrapper += ["setarch", "--uname-2.6"]
    result = project.run("./greedy", "processes", "200")
    assert (result.returncode, result.stdout) == ((0, "19\n") if os.getuid() else (KILLED, ""))
    assert "limits.processes (20) was hit" in result.stderr


def test_processors_cannot_be_added_from_inside(project):
    project.configure(limits={"cpus": 1})
    script = "nproc; taskset -c 0-1023 nproc; taskset -c 1023 true 2> /dev/null || echo refused"
    assert project.out(script).split() == ["1", "1", "refused"]


@watched
def test_the_defaults_apply_until_they_are_taken_away(project):
    """Which of the first two binds depends on the user."""
    script = ("sleep 0.2; prlimit --nproc --output=SOFT --noheadings; cat /proc/sys/kernel/pid_max;"
              "ulimit -v; ulimit -d")
    *bounds, address_space, data = project.out(script).split()
    most = max(4096, 256 * len(os.sched_getaffinity(0)))
    assert most <= min(map(int, bounds)) < most + 10 and address_space == data == "unlimited"
    project.configure(limits={"memory": "none", "processes": "none"})
    assert project.out(script).split()[0] == project.host("sh", "-c", script).stdout.split()[0]


@watched
@pytest.mark.any_user
def test_the_watchdog_hardly_wakes_while_the_sandbox_sleeps(project):
    def wake_ups():
        statuses = "".join(path.read_text() for path in Path(f"/proc/{shim}/task").glob("*/status"))
        return sum(int(line.split()[1]) for line in statuses.splitlines() if "ctxt_sw" in line)

    def is_quiet():
        before = wake_ups()
        time.sleep(0.5)
        return wake_ups() - before <= 1

    with project.start("sh", "-c", "echo up; read line") as weir:
        weir.stdout.readline()
        (shim,) = Path(f"/proc/{weir.pid}/task/{weir.pid}/children").read_text().split()
        eventually(is_quiet)


@watched
@pytest.mark.any_user
def test_a_local_server_has_limits_of_its_own(project):
    project.configure(limits={"memory": "32M"},
                      mcp={"hog": {"command": [str(project.root / "greedy"), "heap", "200"]}})
    project.policy('permit (principal, action, resource);')
    project.sh("mkfifo /tmp/idle; weir mcp proxy hog <> /tmp/idle")
    assert ["greedy was killed" in hit["message"] for hit in hits(project)] == [True]


@pytest.mark.any_user
def test_doctor_says_how_each_is_enforced(project):
    project.configure(limits={"memory": "1.5G", "cpus": 1, "time": "none"})
    listing = project.weir("doctor", "--json", "--isolation=namespaces", *project.options).stdout
    said = dict(row["detail"].split(": ", 1) for row in map(json.loads, listing.splitlines())
                if row["check"] == "limits")
    assert said["memory"].startswith("1.5G, enforced by ") and said["time"] == "none"
    assert said["cpus"] == "1, enforced by processor affinity"
    assert "(the default), enforced by " in said["processes"]


@watched
@pytest.mark.parametrize("file, limit", [("memory.max", 128 << 20),
                                         ("memory/memory.limit_in_bytes", 128 << 20),
                                         ("memory.max", "max")])
@pytest.mark.root_too
def test_the_default_memory_fits_a_container(project, file, limit):
    """The container's cgroup is a stand-in, in a mount namespace of the test's own."""
    script = ("mount -t tmpfs none /sys && mkdir -p /sys/fs/cgroup/memory && "
              f'echo {limit} > /sys/fs/cgroup/{file} && exec "$@"')
    project.wrapper += ["unshare", "-m" if os.getuid() == 0 else "-rm", "sh", "-c", script, "sh"]
    said = project.weir("doctor", "--isolation=namespaces").stdout
    assert re.search(r"memory: [\d.]+[GT] " if limit == "max" else "memory: 96M ", said), said


@watched
@pytest.mark.any_user
@pytest.mark.parametrize("key, value, missing", [("cpus", 1, "affinity"),
                                                 ("memory", "1G", "remounts")])
def test_a_limit_that_cannot_be_enforced_stops_the_start(project, key, value, missing):
    if key == "cpus" and os.cpu_count() == 1:
        pytest.skip("this machine has only one processor")
    project.without(missing)
    project.run("true", check=True)
    project.configure(limits={key: value})
    result = project.run("touch", "ran")
    assert result.returncode == WEIR_FAILED and f'cannot enforce "limits.{key}"' in result.stderr
    assert not (project.root / "ran").exists()


@pytest.mark.skipif("sanitize" in BUILD.name, reason="a sanitized weir is too slow in a guest")
def test_a_delegated_cgroup_is_used_and_no_other(vm):
    """A guest stands in for the host, so that this machine's cgroups are left alone."""
    use_init(vm, "taken_over")
    shutil.copy(SOURCE / "tests/guest/delegate.py", vm.root)
    vm.host("strip", "-o", "weir", WEIR)
    with vm.start("/usr/bin/python3", "-IS", *(
            vm.root / name for name in ("delegate.py", "weir", "greedy"))) as guest:
        try:
            lines = list(iter(lambda: guest.stdout.readline().strip() or "done", "done"))
        finally:
            guest.kill()
        errors = guest.stderr.read()
    told = [line.split(":")[1] for line in lines if line.startswith("weir: ")]
    assert told == [" limits.memory (32M) was hit", " limits.processes (20) was hit"], errors
    assert [line for line in lines if not line.startswith(("weir: ", "Killed"))] == [
        "children:", str(KILLED), "18", "children: weir"]
