"""After a kill, a full disk or a jump of the date, at any point, the history opens and verifies,
whatever started has its row, and no gate has opened."""

import random
import shlex
import time

import pytest
from conftest import ALLOW_COMMANDS, BUILD, PROGRAMS, not_in_vm

pytestmark = not_in_vm("hundreds of emulated microVMs would take minutes")

# Each of these programs leaves a file, so the folder tells what really ran.
TEST, CHANGE, PUSH, SPEND = "touch", "ln -s x", "mkdir", "mkfifo"
STEPS = [PUSH, TEST, PUSH, SPEND, CHANGE, PUSH]
BUDGET = 3
POLICY = ALLOW_COMMANDS + f"""
@id("gate") forbid (principal, action == Action::"shell:exec", resource)
when {{ context.input.program == "mkdir" }}
unless temporal {{
  !Action::"shell:exec"::allowed{{ input.program: "ln" }}
  since within 1h Action::"shell:exec"::response{{ input.program: "touch", output.status: 0 }} }};
@id("budget") forbid (principal, action == Action::"shell:exec", resource)
when {{ context.input.program == "mkfifo" }}
when temporal {{
  count_within(1h, Action::"shell:exec"::allowed{{ input.program: "mkfifo" }}) >= {BUDGET} }};
"""
# The sanitizers make each session five times as long, so they get a sample.
STRIDE = 9 if "sanitize" in BUILD.name else 1


def script(turn):
    return "; ".join(f"{step} {turn:04}-{at}" for at, step in enumerate(STEPS))


def assert_verifies(project):
    project.weir("log", "verify", check=True)


def assert_nothing_got_through(project):
    project.out(script(9999) + " || :")
    assert_verifies(project)
    ran = [(STEPS[int(path.name[-1])], path.name) for path in sorted(project.root.iterdir())]
    actions = project.actions()
    assert {" ".join(each) for each in ran} <= {a["summary"] for a in actions}
    assert not [a for a in actions if a["state"] == "running"]
    is_open = False
    for step, name in ran:
        assert step != PUSH or is_open, name
        is_open = step == TEST or (is_open and step != CHANGE)
    assert (PUSH, "9999-2") in ran and 0 < sum(step == SPEND for step, _ in ran) <= BUDGET


@pytest.mark.parametrize("luck", ["kill", "once", "full", "date"])
def test_at_each_write_of_a_session(project, luck):
    project.policy(POLICY)
    project.out(script(0) + " || :")
    struck = project.base / "struck"
    preloaded = dict(LD_PRELOAD=f"{PROGRAMS / 'bad_luck'} {PROGRAMS / 'shift_date'}",
                     ASAN_OPTIONS="verify_asan_link_order=0", STRUCK=str(struck))
    for turn in range(1, 1000, STRIDE * (3 if luck == "date" else 1)):
        shift = random.Random(turn).choice([-1, 1]) * 10 ** (4 + turn % 5)
        project.sh(script(turn), env=dict(project.env, **preloaded, BAD_LUCK=f"{luck} {turn}",
                                          SHIFT_SECONDS=f"x{shift}"))
        if not struck.exists():
            break
        struck.unlink()
        assert_verifies(project)
    assert 30 < turn < 900
    assert_nothing_got_through(project)


def test_kills_at_random_moments_beside_another_session(project):
    project.policy(POLICY)
    began = time.monotonic()
    project.out(script(0) + " || :")
    length = time.monotonic() - began
    moments = random.Random(1)
    with project.start("sh", "-c", "while read x; do /bin/true; done") as bystander:
        for turn in range(1, 201, STRIDE):
            with project.start("sh", "-c", script(turn)) as session:
                print(file=bystander.stdin, flush=True)
                time.sleep(moments.uniform(0, length))
                session.kill()
                session.communicate()
            assert_verifies(project)
        assert bystander.communicate() == ("", "") and bystander.returncode == 0
    assert_nothing_got_through(project)


def test_a_disk_that_really_fills(project):
    """The history can be read and verified while the disk is still full."""
    project.policy(POLICY)
    state, kept = project.base / "state", project.base / "kept"
    state.mkdir()
    run = shlex.join(map(str, project.run_line("sh", "-c")))
    weir = shlex.quote(str(project.run_line()[0]))
    result = project.host("unshare", "--map-root-user", "--mount", "sh", "-ec", f"""
        mount -t tmpfs -o size=2m,mode=700 tmpfs {state}
        {run} '{script(0)} || :'
        cat /dev/zero > {state}/rest || :
        {run} '{script(1)}' || :
        {weir} log verify
        {weir} log --last 1
        truncate -s -200K {state}/rest
        {run} '{script(2)}; while /bin/true; do :; done; {script(3)}' || :
        cat /dev/zero >> {state}/rest || :
        {weir} log verify
        cp -a {state}/weir {kept}""")
    assert "disk is full" in result.stderr
    assert not list(project.root.glob("000[13]-*"))
    kept.rename(state / "weir")
    assert_nothing_got_through(project)
