"""`limits.disk`, `limits.time` and `limits.log`, and how a hit is recorded and reported.

Every writer here stops by itself, well short of harm, if its limit fails."""

import contextlib
import json
import os
import sqlite3
import tempfile
import time

import pytest
from conftest import (ALLOW_COMMANDS, REFUSED, WEIR_FAILED, also_in_vm, eventually, forbid,
                      not_in_vm)
from sessions import ApiError

pytestmark = pytest.mark.any_user

KILLED, OUT_OF_TIME = 137, 124
MIB = 1 << 20
LINGER = "; sleep 20; echo survived"
LONG_WORD = 'word=$(head -c 100000 /dev/zero | tr "\\0" x); '


def rows(project, query):
    listing = project.weir("log", "sql", "--json", query, check=True).stdout
    return [json.loads(line) for line in listing.splitlines()]


def hits(project):
    return rows(project, "SELECT * FROM limit_hits ORDER BY id")


def check_ended(project, result, name, status=KILLED):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    hit = hits(project)[-1]
    assert (hit["name"], hit["ended_session"]) == (name, 1)
    assert hit["message"].startswith(f"limits.{name} (")
    assert result.stderr.endswith(f"weir: {hit['message']}\n")
    assert rows(project, f"SELECT status, ended_by FROM sessions WHERE id = '{hit['session']}'") \
        == [{"status": status, "ended_by": name}]


def write_files(count, megabytes, folder=".", pause=""):
    return f"for i in $(seq {count}); do head -c {megabytes}M /dev/zero >{folder}/f$i; {pause} done"


def perl(program):
    return f"perl -e '{program}; sleep 20; print \"survived\"'"


def test_time_asks_a_command_to_end_and_overrides_its_status(project):
    project.configure(limits={"time": "5s" if project.in_vm else "1s"})
    result = project.sh("trap 'echo tidied >&2; exit 0' TERM; sleep 30 & wait")
    check_ended(project, result, "time", OUT_OF_TIME)
    assert result.stderr.startswith("tidied\n")
    assert "limits.time" in project.action(name="sh")["reason"]
    assert "  limit  time      limits.time (" in project.weir("log").stdout
    assert project.run("true").returncode == 0  # each session has its own
    assert rows(project, "SELECT ended_by FROM sessions ORDER BY time")[-1] == {"ended_by": None}


@not_in_vm("a boot could take all of its time")
def test_time_ends_a_session_with_its_held_and_stubborn_commands(project, sessions):
    project.configure(limits={"time": "1s"})
    project.policy(forbid('context.input.program == "touch"').replace('@id', '@ask @id'))
    session = sessions.start()
    client = session.connect()
    held = client.send("command.run", argv=["touch", "x"])
    stubborn = session.sh("trap '' TERM; sleep 30")
    assert stubborn.returncode == KILLED and "limits.time (1s) was hit" in stubborn.stderr
    result = client.result(held)
    assert result["limits"] == ["time"] and "limits.time (1s) was hit" in result["stderr"]
    assert project.action(program="touch")["verdict"] == "deny"
    late = session.exec("true")
    assert late.returncode == WEIR_FAILED and "limits.time (1s) was hit" in late.stderr
    listed = json.loads(project.weir("session", "list", "--all", "--json").stdout)
    assert (listed["state"], listed["error"]) == ("failed", hits(project)[0]["message"])
    assert session.stop().stderr.count("limits.time") == 1


WAYS_TO_FILL = {
    "several files": write_files(12, 2) + LINGER,
    "empty files": perl('open(my $f, ">", $_) for 1..3000'),
    "one file": "head -c 30M /dev/zero >big" + LINGER,
    "the cache": write_files(12, 2, "~/.cache") + LINGER,
    "a granted folder": write_files(12, 2, "../granted") + LINGER,
    "fallocate": "for i in $(seq 12); do fallocate -l 2M f$i; done" + LINGER,
    "deleted files": perl('for (1..12) { open($f[$_], ">", "f"); unlink "f";'
                          ' syswrite($f[$_], "x" x 2e6) }'),
    "a closed folder": perl('mkdir "d"; open($f[$_], ">", "d/$_") for 1..12; chmod 0, "d";'
                            ' syswrite($f[$_], "x" x 2e6) for 1..12'),
    "older files": "for i in $(seq 12); do head -c 2M /dev/zero >>old$i; sleep 0.02; done" + LINGER,
    "deleted mappings": """python3 -c '
import mmap, os, time
maps = []
for _ in range(12):
    fd = os.open("f", os.O_RDWR | os.O_CREAT)
    os.unlink("f")
    os.ftruncate(fd, 2 << 20)
    maps.append(mmap.mmap(fd, 2 << 20))
    os.closerange(3, 100)
    maps[-1].write(bytes(2 << 20))
time.sleep(20)'""",
}


@also_in_vm("deleted files")
@pytest.mark.parametrize("way", WAYS_TO_FILL)
def test_disk_counts(project, way):
    (project.base / "granted").mkdir()
    for number in range(1, 13):
        project.write(f"old{number}", "old")
    project.configure(limits={"disk": "8M"}, files={"write": ["granted"]})
    time.sleep(0.02)  # a tick of the clock that stamps files
    check_ended(project, project.sh(WAYS_TO_FILL[way]), "disk")
    assert all(file.stat().st_size <= 8 * MIB for file in project.root.iterdir())


def test_disk_counts_a_review_and_a_command_that_is_over_before_any_look(project):
    project.configure(limits={"disk": "1M"})
    project.options += ["--review", "--name", "r"]
    result = project.run("perl", "-e", 'for (1..3) { open(my $f, ">", $_); print $f "x" x 9e5 }')
    assert result.returncode == KILLED and "limits.disk (1M) was hit" in result.stderr


def test_disk_counts_the_deleted_files_of_a_review_on_another_disk_than_its_state(project):
    project.configure(limits={"disk": "8M"})
    project.options += ["--review"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as project.root:
        result = project.sh(WAYS_TO_FILL["deleted files"])
    assert result.returncode == KILLED and "limits.disk (8M) was hit" in result.stderr


def test_disk_spares_a_review_what_is_added_to_the_real_workspace(project, sessions):
    project.configure(limits={"disk": "2M"})
    session = sessions.start("--review")
    session.out("mkdir built; touch built/own")
    project.write("built/by the host", "x" * 3 * MIB)
    project.write("more", "x" * 3 * MIB)
    session.out("sleep 0.1")
    assert session.stop().returncode == 0 and hits(project) == []


def test_disk_spares_what_was_there_what_has_gone_and_what_others_write(project, sessions):
    project.write("large", "x" * 12 * MIB)
    project.configure(limits={"disk": "8M"})
    time.sleep(0.02)
    session = sessions.start()
    for number in range(3):
        project.write(project.base / f"other{number}", "x" * 6 * MIB)
        session.out(f"touch large; ln large link{number}; head -c 5M /dev/zero >scratch;"
                    f"head -c 5M /dev/zero >/tmp/{number}; sleep 0.1; rm scratch")
    assert session.stop().returncode == 0 and hits(project) == []


def test_hits_that_leave_a_session_running_are_named_and_a_flood_shares_records(project, sessions):
    project.configure(limits={"disk": "2M"})
    session = sessions.start()
    result = session.call("command.run", argv=["sh", "-c", "head -c 3M /dev/zero >/tmp/f"])
    assert result["limits"] == ["disk"] and "head was killed for making a file" in result["stderr"]
    (hit,) = hits(project)
    head = project.action(program="head")
    assert (hit["action"], hit["most"], hit["ended_session"]) == (head["id"], 2 * MIB, 0)
    assert head["reason"] == hit["message"]

    flood = session.sh(":>f; for i in $(seq 15); do fallocate --keep-size -l 3M f; done")
    assert flood.stderr.count("No space left") == 15
    assert flood.stderr.count("limits.disk (2M) was hit: a request to allocate 3M was refused") == 1
    assert "limits" not in session.call("command.run", argv=["fallocate", "-l", "1M", "f"])
    session.stop()
    assert [hit["count"] for hit in hits(project)] == [1] * 10 + [6]


def on_small_disk(project, folder, options, first="true"):
    """Starts Weir with a file system of its own at `folder`."""
    folder.mkdir(exist_ok=True)
    project.wrapper += ["unshare", "-Urm", "sh", "-c",
                        f'mount -t tmpfs -o {options} small {folder} && cd "$PWD" && {first} &&'
                        ' exec "$@"', "-"]


@pytest.mark.parametrize("options, script, reserve", [
    ("size=40M", write_files(50, 1, pause="sleep 0.01;") + LINGER, "2M"),
    ("nr_inodes=4000", perl('for (1..5000) { open(my $f, ">", $_); select(undef, undef, undef,'
                            ' 0.01) unless $_ % 100 }'), "200 inodes")], ids=["blocks", "inodes"])
def test_the_default_keeps_a_reserve(project, options, script, reserve):
    on_small_disk(project, project.root, options)
    result = project.sh(script)
    check_ended(project, result, "disk")
    assert f"keeps a reserve of {reserve} on the disk of {project.root}" in result.stderr


def test_a_disk_that_others_fill_ends_no_session(project):
    disk = project.base / "disk"
    filler = (f"(while ! test -e begun; do sleep 0.01; done; head -c 39M /dev/zero >{disk}/other;"
              " touch filled) >/dev/null 2>&1 </dev/null &")
    on_small_disk(project, disk, "size=40M", f"mkdir {disk}/w && cd {disk}/w && {{ {filler} }}")
    assert project.out("touch begun; until test -e filled; do sleep 0.05; done; sleep 0.3;"
                       "head -c 100K /dev/zero >mine; sleep 0.3; echo fine") == "fine"


def history_bytes(project):
    return sum(map(os.path.getsize, project.history().parent.glob("history.db*")))


@pytest.mark.parametrize("policy", [ALLOW_COMMANDS, forbid('context.input.program == "true"')],
                         ids=["allowed", "refused"])
def test_a_storm_of_huge_commands_gets_a_share_of_the_log(project, policy):
    project.policy(policy)
    project.configure(limits={"log": "4M"})
    result = project.sh(LONG_WORD + "for i in $(seq 40); do /bin/true $word 2>err; done;"
                        "echo $?; tail -n 2 err; /bin/echo small ones go on")
    assert result.stdout.startswith(f"{REFUSED}\n  why: limits.log allows 1M an hour")
    assert result.stdout.endswith("small ones go on\n")
    assert history_bytes(project) < 4 * MIB
    storm = [action for action in project.actions() if action["input"]["program"] == "true"]
    assert len(storm) == 40 and (storm[-1]["verdict"], storm[-1]["summary"]) == ("deny", "true")
    assert {hit["name"] for hit in hits(project)} == {"log"}


def test_a_full_log_ends_the_session_and_nothing_runs_unrecorded(project):
    project.configure(limits={"log": "1M"})
    result = project.sh(LONG_WORD.replace("100000", "10000") +
                        "for i in $(seq 200); do /bin/echo $i $word >>ran; done" + LINGER)
    check_ended(project, result, "log")
    assert history_bytes(project) < 1.5 * MIB
    actions = project.actions()
    assert len((project.root / "ran").read_text().splitlines()) <= len(actions) - 3
    assert {action["state"] for action in actions} <= {"done", "failed", "unknown"}
    assert project.run("true").returncode == 0


@not_in_vm("it takes thousands of commands")
def test_a_reader_that_pins_the_write_ahead_log_cannot_make_it_grow_without_end(project):
    project.configure(limits={"log": "2M"})
    project.run("true", check=True)
    with contextlib.closing(sqlite3.connect(project.history())) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM actions")
        result = project.sh("for i in $(seq 3000); do /bin/true; done")
        assert history_bytes(project) < 14 * MIB
    check_ended(project, result, "log")


def test_the_log_keeps_a_reserve_and_still_records_the_end(project):
    disk = project.base / "disk"
    on_small_disk(project, disk, "size=20M")
    project.wrapper += ["sh", "-c", f'"$@"; echo $?; cp {disk}/h.db* {project.base}', "-"]
    project.options += ["--history", disk / "h.db"]
    result = project.sh(LONG_WORD.replace("100000", "30000") +
                        "for i in $(seq 500); do /bin/true $word; done")
    assert result.stdout == f"{KILLED}\n" and "history is nearly full" in result.stderr
    with contextlib.closing(sqlite3.connect(project.base / "h.db")) as history:
        assert history.execute("SELECT ended_by FROM sessions").fetchall() == [("log",)]


def test_tool_calls_fill_the_log_too(project, sessions):
    project.policy('permit (principal, action == Action::"tool:call", resource);')
    project.configure(limits={"log": "1M"})
    client = sessions.start().connect()
    with pytest.raises(ApiError, match="limits.log was hit"):
        for _ in range(100):
            client.call("tool.call", tool="t", args={"text": "x " * 15000})
    eventually(lambda: rows(project, "SELECT ended_by FROM sessions") == [{"ended_by": "log"}])


def test_reads_fill_the_log_too_though_none_is_refused(project):
    project.policy(ALLOW_COMMANDS + """
forbid (principal, action == Action::"http:request", resource)
when temporal { formerly within 1h Action::"fs:read"::allowed{ input.path: like "./key*" } };""")
    for number in range(2000):
        project.write(f"key{number}{'x' * 200}", "x")
    project.configure(limits={"log": "1M"})
    check_ended(project, project.sh("grep -r absent ." + LINGER), "log")


def test_a_session_answers_and_stops_during_a_storm(project, sessions):
    project.configure(limits={"log": "16M"})
    session = sessions.start()
    storm = LONG_WORD + "for j in $(seq 16); do (for i in $(seq 2000); do /bin/true $word; done" \
        " 2>/dev/null) & done; wait; echo over"
    with session.spawn("sh", "-c", storm) as stormer:
        eventually(lambda: hits(project), 60)
        assert session.out("echo answered") == "answered"
        assert project.out("echo beside it") == "beside it"
        assert session.stop().returncode == 0
        assert stormer.communicate()[0] == ""
