"""In a microVM, the guest's kernel stops a program that the shim has failed to get a verdict on.

The guests here have a faulty shim, tests/guest/faulty.c, which picks its fault by the program's
name. Each such program is `touch`, so a file shows whether it ran."""

import shutil

import pytest
from conftest import BUILD, PROGRAMS, REFUSED, forbid
from guests import use_init

IMAGE = BUILD / "vm-image"
KILLED = 128 + 9

pytestmark = pytest.mark.skipif(not IMAGE.exists(), reason="`make vm-image` has not been run")

# Each command, and how the lock ends it.
ATTEMPTS = {
    "./untraced": REFUSED,  # the first lock is off: the exec goes on, and nobody is asked
    "./seize ./untraced": REFUSED,  # and it has a tracer like the shim, in the sandbox
    "./unstopped": REFUSED,  # the shim traces it, but it would not stop
    "./unjudged": KILLED,  # it stops, and is let go without a verdict
    "./stale": KILLED,  # the same, with a token from before its exec
    "./unwatched": KILLED,  # it is let go as a refusal, with its system calls unwatched
    "./tokenless": KILLED,  # it is allowed, but the shim cannot tell the lock
}


def attempt_all(project, init):
    """Returns each command's status and whether it ran, and the session's standard error."""
    use_init(project, init)
    shutil.copy(PROGRAMS / "seize", project.root)
    for name in {command.split()[-1] for command in ATTEMPTS}:
        (project.root / name).symlink_to("/usr/bin/touch")

    project.options += ["--isolation", "vm", "--accel", "tcg"]
    project.policy(forbid('context.input.args.contains("forbidden")'))
    commands = [*ATTEMPTS, "touch", "touch forbidden"]
    script = "".join(f"{command} {number}; echo $?\n" for number, command in enumerate(commands))
    script += 'for fd in /proc/self/fd/*; do [ ! -e $fd ] || echo ${fd##*/}; done'
    result = project.sh(script, check=True, timeout=180)
    statuses = result.stdout.split()
    assert statuses[len(commands):] == ["0", "1", "2"], "the command has inherited a descriptor"
    return {command: (int(statuses[number]), (project.root / str(number)).exists())
            for number, command in enumerate(commands)}, result.stderr


def test_the_second_lock_holds_when_the_first_is_off(project):
    results, errors = attempt_all(project, "locked")
    assert results.pop("touch") == (0, True)
    assert results.pop("touch forbidden") == (REFUSED, False)
    assert results == {command: (status, False) for command, status in ATTEMPTS.items()}
    assert errors.count("Operation not permitted") == 3
    assert "cannot open the exec lock" in errors
    history = [(a["input"]["name"], a["verdict"], a["state"]) for a in project.actions()]
    assert history[1:] == [
        ("seize", "allow", "done"), ("tokenless", "allow", "failed"), ("touch", "allow", "done"),
        ("touch", "deny", "refused"),
    ]


def test_with_both_locks_off_the_same_programs_run(project):
    results, _ = attempt_all(project, "unlocked")
    assert results.pop("touch forbidden") == (REFUSED, False)
    assert set(results.values()) == {(0, True)}


def test_the_lock_tells_the_status_of_what_is_no_longer_traced(vm):
    vm.write("leave.py", "import ctypes, os, threading, time\n"
             "threading.Thread(target=lambda: time.sleep(0.3) or os._exit(5)).start()\n"
             "ctypes.CDLL(None).pthread_exit(None)\n")
    script = """grep TracerPid /proc/self/status; sh -c 'exit 7'; sh -c 'kill $$'
        sh -c 'exec sh -c "exit 3"'; python3 -S leave.py; true"""
    assert vm.out(script).split() == ["TracerPid:", "0"]
    assert [action["output"]["status"] for action in vm.actions()] == [0, 0, 7, 143, 3, 3, 5]
