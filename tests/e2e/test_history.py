"""The history: its views and format, sharing, its clock, and what faults do to it."""

import hashlib
import json
import random
import re
import resource
import shutil
import sqlite3
import struct
import time
from contextlib import closing

import pytest
from conftest import (ALLOW_COMMANDS, PROGRAMS, PUSH_GATE, REFUSED, WEIR, WEIR_FAILED, also_in_vm,
                      forbid)
from mocks.collector import Collector


def budget(limit, window="1h", pattern=""):
    return ALLOW_COMMANDS + f"""@id("budget")
forbid (principal, action == Action::"shell:exec", resource)
when {{ context.input.program == "echo" }}
when temporal {{
  (count_within({window}, Action::"shell:exec"::allowed{{ input.program: "echo" {pattern} }}))
    >= {limit}
}};"""


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def test_the_stock_shell_reads_the_views_while_a_session_runs(project):
    project.options += ["--agent", "bot"]
    project.policy(forbid('context.input.program == "touch"'))
    with project.start("sh", "-c", "/bin/false; touch x; echo up; read x") as session:
        assert session.stdout.readline() == "up\n"
        shell = ["sqlite3", "-json", project.history()]
        rows = json.loads(project.host(*shell, "SELECT * FROM actions").stdout)
        (facts,) = json.loads(project.host(*shell, "SELECT * FROM sessions").stdout)
    assert [(r["verdict"], r["state"], r["output"]) for r in rows] == [
        ("allow", "running", None), ("allow", "done", '{"ok":false,"status":1}'),
        ("deny", "refused", None),
    ]
    assert (rows[2]["rules"], rows[2]["secrets"], rows[2]["would_deny"]) == ('["no"]', "[]", None)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", rows[1]["ended"])
    assert (rows[0]["session"], rows[0]["agent"]) == (facts["id"], "bot")
    assert rows[0]["policy"] == hashlib.sha256(project.options[-1].read_bytes()).hexdigest()
    assert (facts["workspace"], facts["isolation"]) == (str(project.root), project.isolation)
    assert facts["user"] and facts["host"] and facts["ended"] is None
    assert query(project.history(), "SELECT status FROM sessions WHERE ended > time") == [(1,)]


def test_records_are_chained_as_the_manual_says(project):
    project.sh("/bin/true; /bin/false")
    project.run("true")
    previous = bytes(32)
    records = query(project.history(), "SELECT * FROM record ORDER BY seq")
    for *numbers, name, body, note, stored in records:
        encoded = previous + struct.pack("<6q", *numbers)
        for text in map(str.encode, (name, body, note)):
            encoded += struct.pack("<q", len(text)) + text + b"\0"
        previous = hashlib.sha256(encoded).digest()
        assert previous == stored
    assert sum(kind >= 3 for _, kind, *_ in records) == 12  # of two sessions and four commands
    assert query(project.history(), "PRAGMA user_version") == [(1,)]
    assert project.history().stat().st_mode & 0o077 == 0


def test_a_budget_is_exact_across_parallel_sessions_and_restarts(project):
    project.policy(budget(25))
    script = "for i in $(seq 20); do /bin/echo x 2>/dev/null & done; wait"
    sessions = [project.start("sh", "-c", script) for _ in range(6)]
    printed = [session.communicate(timeout=60) for session in sessions]
    assert [errors for _, errors in printed] == [""] * 6
    assert "".join(output for output, _ in printed) == "x\n" * 25
    result = project.run("echo")
    assert result.returncode == REFUSED
    assert re.search(r"retry in (59m \d+s|1h 0m 0s)", result.stderr)


def test_a_budget_refills_when_it_says(project):
    project.policy(budget(1, "2s"))
    result = project.sh("/bin/echo; /bin/echo")
    time.sleep(int(re.search(r"retry in (\d)s", result.stderr).group(1)))
    project.run("echo", check=True)


def test_a_budget_can_be_each_agents_own(project):
    project.policy(budget(1, pattern=", callerPrincipal: principal"))
    statuses = [project.weir("run", *project.options, "--agent", name, "echo").returncode
                for name in ["a", "b", "a"]]
    assert statuses == [0, 0, REFUSED]


def test_a_running_session_sees_what_another_does(repository):
    repository.policy(PUSH_GATE)
    script = "for i in 1 2; do echo up; read x; git push -q origin main; echo $?; done"
    with repository.start("sh", "-c", script) as session:
        for other, status in [("make test", "0\n"), ("git add .", "126\n")]:
            assert session.stdout.readline() == "up\n"
            repository.out(other)
            print(file=session.stdin, flush=True)
            assert session.stdout.readline() == status


def test_a_new_rule_is_caught_up_on_the_recorded_past(project):
    project.out("for i in $(seq 100); do /bin/echo; done")
    project.policy(budget(102))
    assert project.sh("for i in 1 2 3 4; do /bin/echo x; done").stdout == "x\nx\n"


@pytest.mark.parametrize("damage", [
    "SELECT 1", "UPDATE checkpoint SET state = zeroblob(64)", "DELETE FROM checkpoint",
    "UPDATE checkpoint SET seq = seq - 20", "DELETE FROM piece",
    "UPDATE piece SET bytes = (SELECT bytes FROM piece ORDER BY length(bytes))",
])
def test_checkpoints_are_only_a_cache(project, damage):
    project.policy(budget(102))
    project.out("for i in $(seq 100); do /bin/echo; done")
    assert query(project.history(), "SELECT count(*) FROM checkpoint") == [(1,)]
    assert query(project.history(), "SELECT count(*) > 3 FROM piece") == [(1,)]
    query(project.history(), damage)
    assert project.sh("for i in 1 2 3 4; do /bin/echo x; done").stdout == "x\nx\n"


def test_a_start_does_not_replay_what_a_checkpoint_covers(project):
    project.policy(budget(100))
    project.out("for i in $(seq 100); do /bin/echo; done; " + "/bin/true; " * 400)
    query(project.history(), "UPDATE record SET body = '' WHERE seq = 20")
    assert project.run("echo").returncode == REFUSED
    assert "record 20 does not match its hash" in project.weir("doctor").stdout


def test_a_long_session_leaves_a_checkpoint_even_if_it_is_killed(project):
    project.policy(budget(1))
    script = "/bin/echo; for i in $(seq 1100); do /bin/true; done; echo up; read x"
    with project.start("sh", "-c", script) as session:
        assert session.stdout.readline() + session.stdout.readline() == "\nup\n"
        session.kill()
    assert query(project.history(), "SELECT seq > 2000 FROM checkpoint") == [(1,)]
    assert project.run("echo").returncode == REFUSED


def shift_date(project, seconds):
    project.env.update(LD_PRELOAD=str(PROGRAMS / "shift_date"), SHIFT_SECONDS=str(seconds),
                       ASAN_OPTIONS="verify_asan_link_order=0")


def test_setting_the_date_forward_refills_no_budget(project):
    project.policy(budget(1))
    project.run("echo", check=True)
    shift_date(project, 86400)
    assert project.run("echo").returncode == REFUSED
    first, second = project.actions()
    assert first["time"][:10] < second["time"][:10]


def test_setting_the_date_back_holds_no_gate_open(repository):
    repository.policy(PUSH_GATE.replace("15m", "1s"))
    repository.out("make test")
    shift_date(repository, -86400)
    time.sleep(1.1)
    assert repository.sh("git push origin main").returncode == REFUSED


@pytest.mark.parametrize("off_for, status", [(7200, 0), (60, REFUSED), (-7200, REFUSED)])
def test_across_boots_the_clock_follows_the_date_but_never_goes_back(project, off_for, status):
    project.policy(budget(1))
    project.run("echo", check=True)
    shift_date(project, off_for)
    project.wrapper += ["unshare", "--map-current-user", "--time", "--fork", "--boottime=99999"]
    assert project.run("echo").returncode == status


@also_in_vm
def test_killed_tests_are_unknown_and_close_the_gate(gated):
    gated.out("make test")
    gated.write("Makefile", "test:\n\t@echo up; read x\n")
    with gated.start("make", "test") as session:
        assert session.stdout.readline() == "up\n"
        session.kill()
        session.wait()
    assert gated.sh("git push origin main").returncode == REFUSED
    states = query(gated.history(), "SELECT state FROM actions WHERE summary = 'make test'")
    assert states == [("done",), ("unknown",)]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_every_file_is_private_whatever_the_umask(project, elsewhere):
    """What lies within the private folder "cache" is the sandbox's own."""
    made = project.base / "made"
    made.mkdir(mode=0o700)
    if elsewhere:
        project.configure(history=str(made / "new" / "history.db"))
    with closing(Collector()) as collector:
        result = project.host("sh", "-ec", f"""umask 0
            {WEIR} run -- true
            {WEIR} log prune --before now
            {WEIR} session start --name kept
            trap '{WEIR} session stop kept' EXIT
            for format in jsonl csv otlp html; do
                {WEIR} log export --format $format --output {made}/$format
            done
            {WEIR} log export --endpoint {collector.url} --protocol http/json
            find {made} {project.base}/state/weir -printf '%m %f\\n' -name cache -prune >&2""")
    assert result.returncode == 0, result.stderr
    modes = re.findall(r"^(\d+) (.*)", result.stderr, re.M)
    assert {"history.db", "history.db-wal", "history.db-shm", "seal.pem", "exports", "html"} <= {
        name for _, name in modes}
    assert [name for mode, name in modes if not mode.endswith("00")] == []


def test_whatever_ran_before_a_kill_has_its_row(project):
    generator = random.Random(1)
    for number in range(15):
        script = f"echo up; i=0; while touch {number}-$((i += 1)); do :; done"
        with project.start("sh", "-c", script) as session:
            assert session.stdout.readline() == "up\n"
            time.sleep(generator.uniform(0, 0.5 if project.in_vm else 0.05))
            session.kill()
            session.stdout.read()
    logged = {action["summary"] for action in project.actions()}
    made = {f"touch {path.name}" for path in project.root.iterdir()}
    assert made and made <= logged
    project.weir("doctor", check=True)


def test_a_full_disk_refuses_and_loses_no_outcome(repository):
    repository.policy(PUSH_GATE)
    repository.out("make test")
    repository.write("Makefile", "test:\n\t@echo up; read x; exit 1\n")
    script = "make test; touch made; echo $?; read x; git push origin main; echo $?; touch later"
    with repository.start("sh", "-c", script) as session:
        assert session.stdout.readline() == "up\n"
        usual = resource.prlimit(session.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(session.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
        print(file=session.stdin, flush=True)
        assert session.stdout.readline() == "126\n"
        resource.prlimit(session.pid, resource.RLIMIT_FSIZE, usual)
        output, errors = session.communicate("\n")
    assert output == "126\n" and "cannot use the history" in errors
    assert not (repository.root / "made").exists() and (repository.root / "later").exists()
    tests = [a["output"]["ok"] for a in repository.actions() if a["summary"] == "make test"]
    assert tests == [True, False]


def test_a_failed_sync_refuses_what_follows(project):
    with project.start("sh", "-c", "echo up; read x") as holder:  # keeps the log file begun
        assert holder.stdout.readline() == "up\n"
        project.without("syncing")
        result = project.sh("sleep 0.5; touch made")
    assert result.returncode == WEIR_FAILED and "cannot sync the history" in result.stderr
    assert not (project.root / "made").exists()


def test_a_session_has_synced_its_history_by_its_end(project):
    project.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which would trace
    project.wrapper += ["strace", "-o", "../calls", "-e", "trace=fdatasync", "-e", "signal=none"]
    project.run("true", check=True)
    assert "fdatasync" in (project.base / "calls").read_text()


@pytest.mark.parametrize("endings", [[""], ["-wal"], ["-shm"], ["", "-wal", "-shm"]])
def test_a_history_that_is_taken_away_refuses_until_it_is_back(project, endings):
    with project.start("sh", "-c", "echo up; while read x; do touch $x; echo $?; done") as session:
        assert session.stdout.readline() == "up\n"
        names = [(f"{project.history()}{e}", project.base / f"moved{e}") for e in endings]
        for usual, moved in names:
            shutil.move(usual, moved)
        time.sleep(0.02)
        print("lost", file=session.stdin, flush=True)
        assert session.stdout.readline() == "126\n"
        if endings == [""]:
            assert "its -wal file has records" in project.run("true").stderr
        for usual, moved in names:
            shutil.move(moved, usual)
        output, errors = session.communicate("kept\n")
    assert output == "0\n" and f"{names[0][0]} was removed, moved or replaced" in errors
    assert [a["summary"] for a in project.actions()[1:]] == ["touch kept"]


def test_a_session_whose_side_files_were_removed_spoils_no_later_one(project):
    project.run("true")
    with project.start("sh", "-c", "echo up; read x") as session:
        assert session.stdout.readline() == "up\n"
        for side_file in project.history().parent.glob("history.db-*"):
            side_file.unlink()
        project.run("sleep", "0.02", check=True)
    assert session.returncode == WEIR_FAILED
    assert [a["summary"] for a in project.actions()] == ["true", "sleep 0.02"]
    project.weir("log", "verify", check=True)


def test_a_history_that_sqlite_cannot_use_says_why(project):
    project.run("true")
    (project.base / "link.db").hardlink_to(project.history())
    for path, why in ("link.db", "another hard link"), ("folder/" * 72 + "h.db", "504 bytes"):
        result = project.weir("run", "--history", project.base / path, "--", "true")
        assert result.returncode == WEIR_FAILED and why in result.stderr


def test_a_vacuumed_copy_can_take_the_historys_place(project):
    project.run("true")
    query(project.history(), f"VACUUM INTO '{project.base}/copy.db'")
    shutil.copy(project.base / "copy.db", project.history())
    project.run("true", check=True)
    assert query(project.history(), "PRAGMA journal_mode") == [("wal",)]
    assert len(project.actions()) == 2


def overwrite(offset, data):
    def damage(path):
        with open(path, "r+b") as file:
            file.seek(offset)
            file.write(data)
    return damage


DAMAGE = {
    "text": lambda path: path.write_text("not a database\n" * 100),
    "emptied": lambda path: (path.write_text(""), path.with_suffix(".db-shm").touch()),
    "one byte": lambda path: path.write_text("\n"),
    "header": overwrite(0, b"x" * 32),
    "a page": overwrite(4096, b"\xff" * 4096),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:8192]),
    "edited": lambda path: query(path, "UPDATE record SET kind = 6 WHERE kind = 5"),
    "a record removed": lambda path: query(path, "DELETE FROM record WHERE seq = 4"),
    "a table removed": lambda path: query(path, "DROP TABLE record"),
    "another program's": lambda path: query(path, "PRAGMA application_id = 0"),
    "a later format": lambda path: query(path, "PRAGMA user_version = 99"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_history_is_reported_and_left_untouched(project, kind):
    project.run("true")
    path = project.history()
    query(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    DAMAGE[kind](path)
    before = path.read_bytes()
    result = project.run("touch", "made")
    assert result.returncode == WEIR_FAILED and str(path) in result.stderr
    assert not (project.root / "made").exists()
    assert project.weir("doctor").returncode == 1
    assert path.read_bytes() == before


def test_log_lists_requests_with_their_status_or_reason(net):
    net.origin()
    net.origin("other.test", permit=False)
    net.raw_origin("mute.test", lambda peer: None)
    net.curl("https://api.test/a https://other.test/b https://mute.test/c")
    done, refused, failed = net.weir("log", check=True).stdout.splitlines()[-3:]
    assert re.search(r"allow +HTTP 200 +GET https://api.test/a$", done)
    assert re.search(r"deny +refused +GET https://other.test/b +\[no rule permits it", refused)
    assert re.search(r"allow +(failed|unknown) +GET https://mute.test/c +\[.+\]$", failed)


def test_log_lists_actions_with_the_agents_text_as_text(project):
    project.policy(forbid('context.input.program == "touch"'))
    project.sh("/bin/echo '\x1b[2J\u202e\x9b'; touch x")
    listing = project.weir("log", check=True).stdout
    header, shell, echo, touch = listing.splitlines()
    assert re.search(r"allow +exit 0 +echo \$'\\x1b\[2J", echo)
    assert re.search(r"deny +refused +touch x +\[no\]", touch)
    assert project.weir("log", "--last", "1").stdout.splitlines() == [header, touch]
    everything = [listing, project.weir("log", "--json").stdout,
                  project.weir("log", "sql", "SELECT * FROM actions").stdout]
    assert not re.search("[\x1b\u202e\x9b]", "".join(everything))


def test_log_sql_answers_as_text_or_json(project):
    project.run("false")
    sql = "SELECT summary, output, ended IS NULL AS open, NULL AS n FROM actions"
    assert project.weir("log", "sql", sql).stdout == 'false\t{"ok":false,"status":1}\t0\t\n'
    assert json.loads(project.weir("log", "sql", "--json", sql).stdout) == {
        "summary": "false", "output": {"ok": False, "status": 1}, "open": 0, "n": None
    }


@pytest.mark.parametrize("sql", [
    "DELETE FROM record", "DROP VIEW actions", "PRAGMA user_version = 5", "ATTACH 'x.db' AS x",
    "VACUUM INTO 'x.db'", "SELECT 1; DELETE FROM record", "PRAGMA journal_mode = DELETE",
    "SELECT load_extension('x')", "SELEKT", "",
])
def test_log_sql_only_reads(project, sql):
    project.run("true")
    before = project.history().read_bytes()
    assert project.weir("log", "sql", sql).returncode == 2
    assert project.history().read_bytes() == before
    assert not list(project.root.iterdir())


def test_a_copy_of_the_one_file_is_the_whole_history_and_reads_from_anywhere(project):
    project.run("true")
    archive = project.base / "archive ?#%"
    archive.mkdir()
    shutil.copy(project.history(), archive / "copy.db")
    archive.chmod(0o555)
    result = project.weir("log", "--history", archive / "copy.db", cwd=project.home, check=True)
    assert result.stdout.splitlines()[1].endswith("true")


def test_a_copy_with_its_log_reads_from_a_read_only_folder(project):
    archive = project.base / "archive"
    archive.mkdir()
    with project.start("sh", "-c", "echo up; read x") as session:
        assert session.stdout.readline() == "up\n"
        for ending in "", "-wal":
            shutil.copy(f"{project.history()}{ending}", archive / f"copy.db{ending}")
    before = {path: path.read_bytes() for path in archive.iterdir()}
    archive.chmod(0o555)
    project.wrapper += ["unshare", "--user"]  # so that root heeds the mode too
    assert len(project.actions("--history", archive / "copy.db")) == 1
    project.weir("log", "verify", "--history", archive / "copy.db", check=True)
    assert before == {path: path.read_bytes() for path in archive.iterdir()}
