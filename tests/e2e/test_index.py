"""Long histories: their index, their size, `why` on them, and readers that are stuck."""

import json
import sqlite3
from contextlib import closing

import pytest
from conftest import ALLOW_COMMANDS, BUILD, eventually

pytestmark = pytest.mark.any_user

LOOP = "i=0; while [ $i -lt %d ]; do /bin/true src/file$i.c; i=$((i + 1)); done"


def ask(history, sql):
    with closing(sqlite3.connect(history, isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def long_history(project, records, pace):
    history = project.base / "long.db"
    project.host(BUILD / "tests" / "bench" / "long_history", history, str(records), str(pace))
    return history


def listed(project, history, *filters):
    return [action["summary"] for action in project.actions("--history", history, *filters)]


def why(project, id, *options):
    return json.loads(project.weir("log", "why", str(id), "--json", *options).stdout)


def test_a_session_indexes_its_commands_and_takes_under_500_bytes_for_each(project):
    project.out("true")
    history = project.history()
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    (before,), = ask(history, size)
    project.out(LOOP % 520)
    assert ask(history, "SELECT count(*) FROM synopsis") == [(1,)]
    assert (ask(history, size)[0][0] - before) / 520 < 500
    assert listed(project, history, "--text", "FILE77.c") == ["true src/file77.c"]


def test_verify_notices_an_index_that_hides_a_record(project):
    history = long_history(project, 34000, 250)
    assert listed(project, history, "--text", "zeppelin") == ["shred -u zeppelin.key"]
    blocks = dict(ask(history, "SELECT id, bits FROM synopsis"))
    for block in 1021, 32766:  # the first of each size
        ask(history, f"UPDATE synopsis SET bits = zeroblob(length(bits)) WHERE id = {block}")
        assert listed(project, history, "--text", "zeppelin") == []
        verified = project.weir("log", "verify", "--history", history)
        assert verified.returncode == 1
        assert "its index does not fit the records from 1 on" in verified.stdout
        ask(history, f"UPDATE synopsis SET bits = x'{blocks[block].hex()}' WHERE id = {block}")
    ask(history, "DELETE FROM synopsis")
    assert listed(project, history, "--text", "zeppelin") == ["shred -u zeppelin.key"]
    project.weir("log", "verify", "--history", history, check=True)
    project.weir("run", "--history", history, "--", "true", check=True)
    remade = dict(ask(history, "SELECT id, bits FROM synopsis"))
    assert remade and remade.items() <= blocks.items()


def test_a_prune_drops_the_index_of_what_it_drops(project):
    history = long_history(project, 6000, 120_000)
    refusals = listed(project, history, "--verdict", "deny", "--since", "2d")
    project.weir("log", "prune", "--older-than", "4d", "--history", history, check=True)
    (gap,), = ask(history, "SELECT max(seq) FROM record"
                           " WHERE seq - 1 NOT IN (SELECT seq FROM record)")
    blocks = [block for block, in ask(history, "SELECT id FROM synopsis")]
    assert gap > 2048 and blocks and min(blocks) // 1024 * 1024 >= gap
    assert listed(project, history, "--verdict", "deny", "--since", "2d") == refusals != []
    project.weir("log", "verify", "--history", history, check=True)


def test_why_agrees_where_a_run_began_before_the_gates_window(project):
    history = long_history(project, 12000, 30_000)
    pushes = ask(history, """
        SELECT id, verdict, julianday(time) - (SELECT julianday(time) FROM actions
            WHERE id < push.id AND summary = 'make test' ORDER BY id DESC) > 15.0 / 24 / 60
        FROM actions push WHERE summary = 'git push origin main'""")
    assert {("allow", 1), ("allow", 0), ("deny", 1)} <= {push[1:] for push in pushes}
    for id, verdict, _ in pushes:
        told = why(project, id, "--history", history)
        assert told["agrees"] and told["verdict"] == verdict


def test_why_finds_a_run_that_began_and_ended_far_apart(project):
    project.policy(ALLOW_COMMANDS + """
        forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "uname" }
        unless temporal { passed_within(1s, "sh test.sh") };""")
    project.write("test.sh", "sleep 1; " + LOOP % 150)
    project.out(f"{LOOP % 300}; sh test.sh; uname; {LOOP % 80}")
    told = why(project, project.action(program="uname")["id"])
    assert told["agrees"]
    cited = told["explained"][-1]["conditions"][-1]["events"]
    assert "sh test.sh" in [event["summary"] for event in cited]


def test_a_stuck_reader_holds_up_no_decision_and_no_checkpoint(project):
    history = long_history(project, 3000, 250)
    with project.spawn(BUILD / "weir", "log", "--json", "--all", "--history", history) as reader:
        try:
            assert json.loads(reader.stdout.readline())["summary"] == "bash agent.sh"
            with closing(sqlite3.connect(history)) as auditor:
                auditor.execute("BEGIN")
                auditor.execute("SELECT id FROM actions").fetchone()
                project.weir("run", "--history", history, "--", "sh", "-c", LOOP % 20, check=True)
            eventually(lambda: ask(history, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)])
            assert reader.poll() is None
        finally:
            reader.kill()
    assert len(listed(project, history, "--text", "true src/file")) == 21
