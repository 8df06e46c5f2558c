"""`weir log prune`: what goes, what stays, and that the rest still verifies."""

import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timezone

import manual
import pytest
from conftest import REFUSED, WEIR
from mocks.collector import Collector
from test_approval import ASK_TOUCH, answer, prompts, running
from test_history import budget, query, shift_date

pytestmark = pytest.mark.any_user

DAY = 86400
WHOLE_VIEWS = ["actions", "sessions", "approvals", "refusals", "rule_hits", "reloads",
               "policy_periods", "rules"]


def reboot(project, seconds):
    """From now on it is that much later than it really is, on the history's clock too."""
    shift_date(project, seconds)
    project.wrapper = ["unshare", "--map-current-user", "--time", "--fork",
                       f"--boottime={seconds}"]


def prune(project, *options, before="now"):
    pruned = project.weir("log", "prune", "--json", "--before", before, *options, check=True)
    assert pruned.stderr == ""
    return json.loads(pruned.stdout)


def verify(project, *options):
    return json.loads(project.weir("log", "verify", "--json", *options).stdout)


def summaries(project):
    return [action["summary"] for action in project.actions()]


def bytes_of(path):
    return b"".join(file.read_bytes() for file in path.parent.glob(path.name + "*"))


def copy(path, to):
    for old in to.parent.glob(to.name + "*"):
        old.unlink()
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(to)) as target:
        source.backup(target)
    return to


def time_of(path, seq):
    ((microseconds,),) = query(path, f"SELECT time FROM record WHERE seq = {seq}")
    return datetime.fromtimestamp(microseconds / 1e6, timezone.utc).isoformat()


def test_it_drops_what_is_old_and_says_so(project):
    project.sh("for i in $(seq 100); do /bin/echo zeppelin; done")
    reboot(project, 100 * DAY)
    project.run("echo", "recent")
    path, head = project.history(), project.weir("log", "head", check=True).stdout.split()[0]
    was = query(path, "SELECT * FROM record")
    dry = project.weir("log", "prune", "--older-than", "90d", "--dry-run", check=True).stdout
    assert dry.startswith("Would drop ") and "102 actions and 1 session." in dry
    assert query(path, "SELECT * FROM record") == was and b"zeppelin" in bytes_of(path)

    size = path.stat().st_size
    said = project.weir("log", "prune", "--older-than", "90d", check=True).stdout
    assert said.splitlines()[0] == dry.splitlines()[0].replace("Would drop", "Dropped")
    assert path.stat().st_size < size and b"zeppelin" not in bytes_of(path)
    assert summaries(project) == ["echo recent"]
    assert "has been pruned up to" in project.weir("log").stderr
    assert project.weir("log", "--since", "1d").stderr == ""
    assert verify(project, "--head", head)["ok"]
    assert "were pruned" in project.weir("log", "verify", check=True).stdout
    again = project.weir("log", "prune", "--older-than", "90d", check=True).stdout
    assert again == "Nothing that old is left to drop.\n"
    project.run("true", check=True)
    assert "whole" in project.weir("doctor").stdout


def test_the_manuals_example_runs(project):
    project.run("true")
    reboot(project, 91 * DAY)
    for line in manual.examples("sh", "reference/integrity")[-1].splitlines():
        assert "1 action and 1 session" in project.weir(*line.split()[1:], check=True).stdout
    assert project.actions() == []


def test_wherever_the_cut_falls_what_stays_is_whole(audited):
    project, path = audited.project, audited.path
    reboot(project, 2 * DAY)
    whole = {view: set(query(path, f"SELECT * FROM {view}")) for view in WHOLE_VIEWS}
    ((last,),) = query(path, "SELECT max(seq) FROM record")
    original = copy(path, project.base / "original.db")

    def check(pruned, seq):
        through = prune(project, "--history", pruned, before=time_of(original, seq))["through"]
        with closing(sqlite3.connect(pruned)) as database:
            left = {view: set(database.execute(f"SELECT * FROM {view}")) for view in WHOLE_VIEWS}
            assert not database.execute(
                "SELECT id FROM actions WHERE parent AND parent NOT IN (SELECT id FROM actions)"
                " OR approval AND approval NOT IN (SELECT id FROM approvals)").fetchall()
        assert all(left[view] <= whole[view] for view in WHOLE_VIEWS), seq
        assert left["actions"] >= {row for row in whole["actions"] if row[0] > through}
        return through

    for (seq,) in query(original, "SELECT seq FROM record WHERE kind BETWEEN -4 AND -1"):
        assert check(copy(original, project.base / "once.db"), seq + 1) == seq
    # Each of these builds on what the last one kept.
    for seq in range(last % 5 + 10, last + 1, 5):
        assert check(path, seq) < seq
    assert project.actions() == [] and verify(project)["ok"]


def test_verify_tells_tampering_from_pruning(project):
    project.sh("/bin/echo one; /bin/echo two; /bin/echo three")
    path = project.history()
    shell, one, two, three = (action["id"] for action in project.actions())
    original = copy(path, project.base / "original.db")
    assert prune(project, before=time_of(path, three))["through"] == three - 1
    assert summaries(project)[1:] == ["echo three"]
    ((own,),) = query(path, "SELECT seq FROM record WHERE kind = -9")
    for change, flaw, first in [
        (f"UPDATE record SET note = '{{}}' WHERE seq = {shell}", "changed", shell),
        (f"UPDATE record SET name = CAST(name AS BLOB) WHERE seq = {shell}", "changed", shell),
        (f"DELETE FROM record WHERE seq = {shell}", "removed", shell),
        (f"INSERT INTO record SELECT * FROM original.record WHERE seq = {two}", "inserted", two),
        (f"DELETE FROM record WHERE seq = {three}", "removed", three),
        (f"UPDATE record SET link = link + 1 WHERE seq = {own}", "changed", own),
        (f"UPDATE record SET body = 'x' WHERE seq = {own}", "changed", own),
        (f"DELETE FROM record WHERE seq >= {own}", "removed", one),
        (f"DELETE FROM record WHERE seq > {own}", "unsealed", own + 1),
        (f"INSERT INTO pruning VALUES ({one}, zeroblob(32))", "removed", one + 1),
    ]:
        changed = copy(path, project.base / "changed.db")
        with closing(sqlite3.connect(changed)) as database:
            database.executescript(f"ATTACH '{original}' AS original; {change}")
        found = verify(project, "--history", changed)
        assert (found["flaw"], found["first"]) == (flaw, first), change


def test_only_a_later_head_vouches_for_what_a_prune_kept(project):
    def told(head):
        return project.weir("log", "verify", "--head", head.stdout.strip(), check=True).stdout

    project.run("true", check=True)
    earlier = project.weir("log", "head")
    prune(project)
    assert "did not forge" in told(earlier) and "when a head was taken" not in told(earlier)
    later = told(project.weir("log", "head"))
    assert "did not forge" not in later and "when a head was taken" in later


def test_a_sessions_seal_does_not_vouch_for_a_prune(project):
    project.run("true")
    prune(project)
    ((own,),) = query(project.history(), "SELECT seq FROM record WHERE kind = -9")
    query(project.history(), f"UPDATE record SET session = 1 WHERE seq = {own + 1}")
    found = verify(project)
    assert (found["flaw"], found["first"]) == ("inserted", own)


def test_a_read_only_copy_takes_only_a_dry_run(project):
    project.run("true")
    (project.base / "archive").mkdir()
    path = copy(project.history(), project.base / "archive" / "copy.db")
    project.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                       'mount --bind -r "$0" "$0" && exec "$@"', path.parent]
    assert prune(project, "--history", path, "--dry-run")["actions"] == 1
    refused = project.weir("log", "prune", "--history", path, "--before", "now")
    assert refused.returncode == 2 and "Read-only file system" in refused.stderr


def test_it_does_not_cover_up_tampering(project):
    project.run("echo", "true story")
    query(project.history(), "UPDATE record SET note = '{}' WHERE kind = 5")
    refused = project.weir("log", "prune", "--before", "now")
    assert refused.returncode == 1 and "does not verify" in refused.stderr
    assert len(project.actions()) == 1


def test_the_windows_of_a_recent_policy_are_spared_for_thirty_days(project):
    project.policy(budget(1, "2d"))
    project.run("echo", check=True)
    reboot(project, DAY)
    pruned = prune(project)
    assert pruned["records"] == 0
    assert [(claim["kind"], claim["name"]) for claim in pruned["needed_by"]] == [
        ("window", "budget")]
    assert "retry in" in project.run("echo").stderr
    reboot(project, 29 * DAY)
    project.options = []
    project.run("true", check=True)
    assert prune(project)["actions"] == 2 and summaries(project) == ["true"]
    reboot(project, 32 * DAY)
    project.run("true", check=True)
    assert prune(project)["actions"] == 2


def test_the_windows_of_a_policy_that_has_yet_to_run_are_spared(project):
    project.run("echo", check=True)
    project.write("policy.dw", budget(1))
    project.write("weir.json", '{"policy": ["policy.dw"]}')
    project.weir("trust", check=True)
    said = project.weir("log", "prune", "--before", "now", check=True).stdout
    assert "the rule budget in the present policy looks back 1h" in said
    assert prune(project, "--history", project.history())["records"] == 0
    project.write("policy.dw", "permit (")
    broken = project.weir("log", "prune", "--before", "now")
    assert broken.returncode == 2 and "cannot tell which events" in broken.stderr
    assert summaries(project) == ["echo"]


def test_a_later_rule_refuses_while_its_window_reaches_what_was_pruned(project):
    project.run("echo", check=True)
    assert prune(project)["actions"] == 1
    project.policy(budget(1))
    refused = project.run("echo")
    assert refused.returncode == REFUSED and "pruned" in refused.stderr
    project.run("true", check=True)
    why = project.weir("log", "why")
    assert why.returncode == 0 and "pruned" in why.stdout

    # No call was ever made, so nothing is missing from this one's window.
    options, project.options = project.options, []
    project.write(project.base / "calls.dw", budget(1).replace(
        '"shell:exec"::allowed{ input.program: "echo"', '"mcp:call"::allowed{ input.tool: "x"'))
    project.weir("run", "--policy", project.base / "calls.dw", "--", "echo", check=True)
    project.options = options
    reboot(project, 3700)
    project.run("echo", check=True)


def test_why_replay_and_learn_say_that_the_history_was_pruned(project):
    project.policy(budget(1))
    project.run("echo", check=True)
    reboot(project, 1800)
    assert project.run("echo").returncode == REFUSED
    first, second = project.actions()
    reboot(project, 4000)
    assert prune(project)["actions"] == 1
    gone = project.weir("log", "why", str(first["id"]))
    assert gone.returncode == 2 and "has been pruned" in gone.stderr
    why = project.weir("log", "why", str(second["id"]), check=True).stdout
    assert "rests on events that have been pruned" in why
    replayed = project.weir("policy", "replay", "--strict", project.options[-1], check=True)
    assert "pruned" in replayed.stdout and "pruned" in replayed.stderr
    assert "pruned" in project.weir("policy", "learn", check=True).stderr


def test_a_running_session_is_spared_and_goes_on(project):
    project.run("echo", "old")
    project.policy(ASK_TOUCH)
    with running(project, "/bin/echo early; touch asked; /bin/echo late") as session:
        (prompt,) = prompts(project)
        for options in (["--dry-run"], []):
            pruned = prune(project, *options)
            assert (pruned["actions"], pruned["needed_by"][0]["kind"]) == (1, "session")
        answer(project, "allow", prompt)
        assert session.communicate(timeout=60)[0] == "early\nlate\n"
    assert summaries(project)[1:] == ["echo early", "touch asked", "echo late"]
    assert verify(project)["ok"]


def test_a_killed_sessions_actions_stay_until_their_end_is_recorded(project):
    project.policy(ASK_TOUCH)
    with running(project, "/bin/echo done; touch asked"):
        prompts(project)
    assert prune(project)["actions"] == 1
    project.run("true", check=True)
    assert query(project.history(), "SELECT state FROM actions") == [
        ("unknown",), ("refused",), ("done",)]
    assert verify(project)["ok"]
    reboot(project, DAY)  # its prompt is open until then
    assert prune(project)["actions"] == 3 and project.actions() == []


def test_a_grant_stays_while_it_is_in_force(project):
    project.policy(ASK_TOUCH)
    with running(project, "/bin/echo old; touch a") as session:
        answer(project, "allow", prompts(project)[0], "--for", "1h", "--by", "Kim")
        assert session.wait(60) == 0
    assert prune(project)["actions"] == 1
    assert "touch a" in project.weir("approve", "grants", check=True).stdout
    project.sh("touch a", check=True, timeout=20)
    assert query(project.history(), 'SELECT "by" FROM approvals') == [("Kim",)]
    reboot(project, 3700)
    prune(project)
    assert query(project.history(), "SELECT * FROM approvals") == project.actions() == []


def test_what_a_collector_has_yet_to_get_stays(project):
    project.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/json"
    with closing(Collector()) as collector:
        project.run("echo", "sent")
        project.weir("log", "export", "--endpoint", collector.url, check=True)
        project.run("echo", "unsent")
        pruned = prune(project)
        assert (pruned["actions"], pruned["needed_by"][0]["kind"]) == (1, "export")
        sent = project.weir("log", "export", "--endpoint", collector.url, check=True)
        events = str(collector.events)
        assert "echo unsent" in events and "weir.gap" not in events and "pruned" not in sent.stderr
        assert prune(project)["actions"] == 1


def test_a_wrong_date_in_the_past_does_not_stop_it(project):
    shift_date(project, 1000 * DAY)
    project.run("echo", "from the future")
    shift_date(project, 0)
    project.run("true")
    assert prune(project)["actions"] == 2


def test_it_can_be_killed_at_any_point(project):
    # Large records take many turns, and the others fill blocks of the index.
    project.sh("x=$(seq 20000 | tr -d '\\n'); for i in $(seq 30); do /bin/true $x; done;"
               "for i in $(seq 1030); do /bin/true; done")
    project.run("echo")
    before = time_of(project.history(), project.action(program="echo")["id"])
    generator, unfinished = random.Random(1), False
    for attempt in range(100):
        path = copy(project.history(), project.base / "killed.db")
        with project.spawn(WEIR, "log", "prune", "--history", path, "--before", before) as pruning:
            deadline = time.monotonic() + 60
            while pruning.poll() is None and not query(path, "SELECT 1 FROM record WHERE kind=-9"):
                assert time.monotonic() < deadline
                time.sleep(0.001)
            time.sleep(generator.random() / 100)
            pruning.kill()
        assert verify(project, "--history", path)["ok"]
        for (seq,) in [] if unfinished else query(path, "SELECT seq + 1 FROM pruning"):
            unfinished = True
            for reader in (["show", "--tree"], ["export"], ["export", "--format=html"]):
                project.weir("log", *reader, "--history", path, check=True)
            forged = copy(path, project.base / "forged.db")
            query(forged, f"UPDATE record SET time = 0 WHERE seq = {seq}")
            assert verify(project, "--history", forged)["first"] == seq
        prune(project, "--history", path, before=before)
        assert query(path, "SELECT count(*) FROM actions") == [(1,)]
        assert b"19998199992" not in bytes_of(path)
        if attempt >= 2 and unfinished:
            return
    pytest.fail("no kill fell within a prune")


def test_a_reader_that_keeps_old_pages_is_reported(project):
    project.run("echo", "zeppelin")
    path = project.history()
    with project.spawn("sqlite3", path) as reader:
        reader.stdin.write("BEGIN; SELECT count(*) FROM actions;\n")
        reader.stdin.flush()
        assert reader.stdout.readline() == "1\n"
        assert "prune again" in project.weir("log", "prune", "--before", "now", check=True).stderr
        reader.communicate(timeout=60)
    prune(project)
    assert b"zeppelin" not in bytes_of(path)


@pytest.mark.parametrize("options, complaint", [
    ([], "--older-than 90d"),
    (["--older-than", "1d", "--before", "now"], "one of"),
    (["--older-than", "90"], "90"),
    (["--before", "2999-01-01"], "in the future"),
    (["--before", "now", "--history", "missing.db"], "missing.db"),
])
def test_bad_usage_drops_nothing(project, options, complaint):
    project.run("true")
    refused = project.weir("log", "prune", *options)
    assert refused.returncode == 2 and complaint in refused.stderr
    assert summaries(project) == ["true"] and not (project.root / "missing.db").exists()
