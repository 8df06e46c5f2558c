"""`weir log export`, to files."""

import csv
import fcntl
import io
import json
import os
import re
import shutil
import signal
import stat

import manual
import pytest
from audited import HOSTILE, SECRET, TOKEN
from conftest import PROGRAMS, WEIR
from mocks.collector import decode, events_in

pytestmark = pytest.mark.any_user
MANUAL = manual.text("reference/export")
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]")


def export(audited, *options):
    return audited.log("export", *options, check=True).stdout


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def events(audited, *options):
    return [event for line in export(audited, "--format=otlp", *options).splitlines()
            for event in events_in(decode(line))]


def named(found, name):
    return [event for event in found if event["name"] == f"weir.{name}"]


def table(audited, *options):
    export(audited, "--output=out.csv", *options)
    text = (audited.project.root / "out.csv").read_bytes().decode()
    assert text.count("\r\n") == text.count("\n") == text.count("\r") > 0
    assert not UNPRINTABLE.search(text.replace("\r\n", ""))
    return text, list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def test_json_lines_are_the_rows_of_actions(audited):
    text = export(audited)
    assert lines(text) == audited.sql("SELECT * FROM actions ORDER BY id")
    assert not UNPRINTABLE.search(text)
    refused = lines(export(audited, "--verdict=deny", "--session=desk"))
    assert [row["summary"] for row in refused] == ["touch wiped", "mock tools/call drop", "date"]
    assert "no-drop" in audited.log("export", "--rule=no-drp").stderr


def test_csv_has_the_same_values(audited):
    _, rows = table(audited)
    actions = lines(export(audited))
    assert len(rows) == len(actions)
    for row, action in zip(rows, actions):
        assert list(row) == list(action)
        assert json.loads(row["input"]) == action["input"]
        assert json.loads(row["rules"]) == action["rules"]
        for column in ("id", "time", "session", "parent", "verdict", "approver"):
            assert row[column] == str(action[column] or "")
    text, rows = table(audited, "--text=nothing has this")
    assert text == ",".join(actions[0]) + "\r\n"


def test_no_cell_is_a_formula_whatever_the_separator(project, session):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", '"=1', "\uff1d1", "a;=1", 'a;"-1', "\t=1",
             "a\r\n=1", "a=1, b-2; c"]
    client = session.connect()
    for name in names:
        client.call("tool.call", tool=name, args={"text": name})
    text = project.weir("log", "export", "--format=csv", "--action=tool", check=True).stdout
    assert [row["summary"] for row in csv.DictReader(io.StringIO(text))] == [
        "'=1+1", "'+1", "'-1", "'@SUM(A1)", "'  =1", "'\"=1", "'\uff1d1", "a;'=1", "a;'\"-1",
        "\\t=1", "a\\x0d\\n=1", "a=1, b-2; c"]
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text), delimiter=separator):
            assert not [cell for cell in row if re.match('[ "]*[-=+@\uff1d]', cell)]


def test_events_tell_all_that_the_views_do(audited):
    found = events(audited)
    records = [event["weir.record"] for event in found]
    assert records == sorted(set(records))
    assert len({event["log.record.uid"] for event in found}) == len(found)
    assert all(event["name"] == event["event.name"] for event in found)

    decided = {e["weir.id"]: e for e in found if "weir.verdict" in e}
    ended = {e["weir.id"]: e for e in named(found, "action.ended")}
    actions = lines(export(audited))
    assert list(decided) == [action["id"] for action in actions]
    for action in actions:
        event, end = decided[action["id"]], ended.get(action["id"], {})
        is_refused = action["verdict"] == "deny"
        assert event["name"] == ("weir.action.denied" if is_refused else "weir.action.allowed")
        assert event["severity"] == ((13, "WARN") if is_refused else (9, "INFO"))
        assert event["session.id"] == action["session"]
        for column in ("agent", "parent", "action", "summary", "policy", "approval", "approver"):
            assert event.get(f"weir.{column}") == action[column]
        assert sorted(event.get("weir.rules", [])) == sorted(action["rules"])
        assert json.loads(event["weir.input"]) == action["input"]
        assert json.loads(end.get("weir.output", "null")) == action["output"]
        assert end.get("weir.state", "refused") == action["state"]

    assert [(e["body"], e["weir.by"], e.get("weir.reason"))
            for e in named(found, "approval.answered")] == [
        ("answered allow: touch deployed", "Kim", None),
        ("answered deny: touch wiped", "Lee", "not today")]
    assert [e["weir.id"] for e in named(found, "action.held")] == [
        action["held_as"] for action in actions if action["held_as"]]
    assert [(e["session.id"], e["weir.ending"]) for e in named(found, "session.ended")] == [
        (row["id"], row["ending"])
        for row in audited.sql("SELECT id, ending FROM sessions ORDER BY ended")]
    texts = {e["weir.policy"]: e["weir.files"] for e in named(found, "policy.text")}
    assert {action["policy"] for action in actions} <= set(texts)
    (reload,) = named(found, "session.reloaded")
    assert "no-date" in texts[reload["weir.policy"]]
    with audited.connect() as database:
        times = dict(database.execute("SELECT seq, time * 1000 FROM record"))
    assert all(event["time"] == times[event["weir.record"]] for event in found)


def test_the_manual_names_every_event_and_attribute(audited):
    found = events(audited)
    names = {key for event in found for key in event if "." in key} | {e["name"] for e in found}
    assert [name for name in sorted(names)
            if f"`{name}`" not in MANUAL and f"`{name.removeprefix('weir.')}`" not in MANUAL] == []


def test_a_limit_is_an_event(project):
    project.configure(limits={"log": "1M"})
    project.sh("w=$(printf '%30000s' x); while /bin/true \"$w\"; do :; done; sleep 20")
    text = project.weir("log", "export", "--format=otlp", check=True).stdout
    found = [event for line in text.splitlines() for event in events_in(decode(line))]
    hit, (end,) = named(found, "limit")[-1], named(found, "session.ended")
    assert (hit["weir.limit"], hit["weir.most"], hit["severity"][1]) == ("log", 1 << 20, "WARN")
    assert (end["weir.ending"], end["weir.limit"], end["severity"][1]) == ("limit", "log", "WARN")


def test_a_filter_keeps_the_events_about_its_actions(audited):
    assert [event["body"] for event in events(audited, "--text=deployed")] == [
        "asked: touch deployed", "held: touch deployed", "answered allow: touch deployed",
        "allowed: touch deployed", "done (0): touch deployed"]


def test_events_hold_no_credential_and_their_bodies_no_control_character(audited):
    text = export(audited, "--format=otlp")
    assert TOKEN not in text and SECRET not in text and not UNPRINTABLE.search(text)
    found = events(audited)
    assert not UNPRINTABLE.search("".join(event["body"] for event in found))
    assert any(HOSTILE[0] in json.loads(e.get("weir.input", "{}")).get("args", []) for e in found)


def test_exported_events_show_a_cut_tail(audited):
    export(audited, "--output=events.otlp")
    audited.log("verify", "--head=events.otlp", check=True)
    seals = named(events(audited), "seal")
    with audited.connect() as database:
        database.execute("DELETE FROM record WHERE seq > ?", [seals[-2]["weir.record"]])
    result = audited.log("verify", "--head=events.otlp")
    assert result.returncode == 1 and "cut" in result.stdout + result.stderr


def test_several_histories_are_named(audited):
    folder = audited.project.root / "fleet"
    folder.mkdir()
    paths = [str(shutil.copy(audited.path, folder / name)) for name in ("a.db", "b,\x1b.db")]
    one = lines(export(audited, "--history", paths[0]))
    assert lines(export(audited, "--history=fleet")) == [
        {"history": path, **row} for path in paths for row in one]
    _, rows = table(audited, "--history=fleet")
    assert [row["history"] for row in rows] == [
        path.replace("\x1b", "\\x1b") for path in paths for _ in one]
    assert {event["weir.history.path"] for event in events(audited, "--history=fleet")} == {*paths}
    result = audited.log("export", "--history=fleet", "--format=html")
    assert result.returncode == 2 and "one history" in result.stderr


@pytest.mark.parametrize("lacking", [[], ["nameless-files"]])
def test_a_file_is_private_and_appears_only_whole(audited, lacking):
    project = audited.project
    weir = [PROGRAMS / "without", *lacking, "--", WEIR]
    page = project.write("log.html", "old")
    failed = project.host("prlimit", "--fsize=40000", *weir, "log", "export", "--output=log.html",
                          check=False)
    assert failed.returncode == 2 and "File too large" in failed.stderr
    assert os.listdir(project.root) == ["log.html"] and page.read_text() == "old"
    project.host(*weir, "log", "export", "--output=log.html")
    assert os.listdir(project.root) == ["log.html"]
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert page.read_text().lower().startswith("<!doctype html>")
    assert "touch deployed" in page.read_text() and HOSTILE[1] not in page.read_text()


def test_a_link_in_the_files_place_is_not_followed(audited):
    target = audited.project.write(audited.project.home / ".profile", "mine")
    (audited.project.root / "out").symlink_to(target)
    export(audited, "--output=out")
    assert target.read_text() == "mine"
    assert (audited.project.root / "out").read_text() == export(audited, "--output=/dev/stdout")


def test_bad_usage_says_why_and_harms_nothing(audited):
    before = audited.path.read_bytes()
    for options, why in [
        (["--format=xml"], "use jsonl, csv, otlp or html"),
        (["--output", audited.path], "belongs to a database"),
        ([f"--output={audited.path}-wal"], "belongs to a database"),
        (["--output=."], "Is a directory"),
        (["--output=no/such.csv"], "No such file"),
        (["--output=/dev/full"], "No space left"),
        (["--follow"], "--follow is for sending"),
        (["--history=none.db", "--output=out"], "cannot read the history"),
    ]:
        result = audited.log("export", *options)
        assert (result.returncode, result.stdout) == (2, "") and why in result.stderr
    assert audited.path.read_bytes() == before and os.listdir(audited.project.root) == []


def test_a_closed_pipe_ends_it_quietly(audited):
    reader, writer = os.pipe()
    os.close(reader)
    result = audited.log("export", stdout=writer, restore_signals=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")


@pytest.mark.parametrize("kind", ["jsonl", "otlp", "html"])
def test_a_stalled_pipe_holds_no_transaction(audited, kind):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    with audited.project.spawn(WEIR, "log", "export", f"--format={kind}", stdout=writer) as stalled:
        os.close(writer)
        with open(reader, "rb", buffering=0) as pipe:
            assert pipe.read(1)
            audited.project.run("true", check=True)
            with audited.connect() as database:
                assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
            assert stalled.poll() is None and pipe.readall()
    assert stalled.returncode == 0
