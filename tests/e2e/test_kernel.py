"""What newer kernels have added means inside what it means outside, and their limits are met."""

import socket

import pytest

PRELUDE = """
import ctypes, errno, os, platform, subprocess
libc = ctypes.CDLL(None, use_errno=True)

def call(*words):
    result = libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words))
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "ok"
"""


def inside_and_outside(project, code):
    command = ("/usr/bin/python3", "-c", PRELUDE + code)
    return project.run(*command, check=True).stdout, project.host(*command).stdout


@pytest.mark.any_user
def test_asking_whether_a_file_could_run_is_no_action(project):
    inside, outside = inside_and_outside(project, """
subprocess.run("/usr/bin/true")
execveat, only_check = {"x86_64": 322, "aarch64": 281}[platform.machine()], 0x10000
for path in b"/usr/bin/true", b"/etc/passwd":
    print(call(execveat, -100, path, (ctypes.c_char_p * 2)(path), 0, only_check))
subprocess.run("/usr/bin/false")
""")
    assert inside == outside
    assert [(a["summary"], a["state"]) for a in project.actions()[1:]] == [
        ("true", "done"), ("false", "done")]


@pytest.mark.any_user
def test_harmless_new_calls_reach_the_kernel(project):
    """map_shadow_stack, futex_wake, futex_wait, futex_requeue and mseal, with bad arguments."""
    inside, outside = inside_and_outside(project, """
print([call(number, -1, -1, -1, -1, -1, -1) for number in (453, 454, 455, 456, 462)])
""")
    assert inside == outside


@pytest.mark.any_user
def test_every_other_new_call_is_closed(project):
    result = project.run("/usr/bin/python3", "-c", PRELUDE + """
print({call(number, -1, -1, -1, -1, -1, -1) for number in (451, 452, *range(457, 462),
                                                           *range(463, 512))})
""", check=True)
    assert result.stdout == "{'ENOSYS'}\n"


@pytest.mark.parametrize("flags", [[], ["--review"]])
def test_descriptors_that_another_program_has_in_flight_stop_no_start(project, flags):
    project.options += flags
    project.wrapper += ["prlimit", "--nofile=200:"]
    sender, receiver = socket.socketpair()
    with sender, receiver, open("/dev/null") as file:
        socket.send_fds(sender, [b"x"], [file.fileno()] * 250)
        assert project.out("ulimit -n") == "200"
