"""`weir log` filters, nests, follows and merges histories, and keeps the agent's text as text."""

import contextlib
import fcntl
import json
import os
import re
import select
import shutil
import signal
import sqlite3
import struct
import termios
import unicodedata

import manual
import pytest
from audited import HOSTILE, answer
from conftest import ALLOW_COMMANDS, WEIR, eventually, forbid
from sessions import Sessions

pytestmark = pytest.mark.any_user

MANUAL = manual.text("auditing") + manual.text("reference/log")
OBEYED = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
COLOUR = re.compile(r"\x1b\[\d+m")


def objects(project, *arguments):
    lines = project.weir("log", *arguments, "--json", check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def on_terminal(project, *arguments, columns=80, **env):
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = b""
    with project.spawn(WEIR, "log", *arguments, stdout=slave, stderr=slave,
                       env={**project.env, "TZ": "UTC0", **env}) as process:
        os.close(slave)
        with contextlib.suppress(OSError):
            while select.select([master], [], [], 30)[0]:
                shown += os.read(master, 65536)
        os.close(master)
        assert process.wait(30) == 0, shown
    return shown.decode().replace("\r\n", "\n")


def width(line):
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
               for c in line)


def copy_history(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(source)) as old, \
            contextlib.closing(sqlite3.connect(target)) as new:
        old.backup(new)
    return target


class Follower(contextlib.AbstractContextManager):
    def __init__(self, project, *arguments):
        self.output = project.base / "followed"
        with open(self.output, "w") as output:
            self.process = project.spawn(WEIR, "log", "--follow", "--json", *arguments,
                                         stdout=output)

    def rows(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def states(self, summary):
        return [row["state"] for row in self.rows() if row["summary"] == summary]

    def expect(self, summary, *states):
        eventually(lambda: len(self.states(summary)) >= len(states))
        assert self.states(summary) == list(states)

    def __exit__(self, *_):
        with self.process:
            self.process.kill()


def test_each_filter_selects_what_it_names(audited):
    project = audited.project
    every = project.actions()
    first, desk = dict.fromkeys(row["session"] for row in every)
    time = every[10]["time"]
    for options, passes in [
        (["--session", first[:8].upper()], lambda row: row["session"] == first),
        (["--session", "desk"], lambda row: row["session"] == desk),
        (["--session", "last"], lambda row: row["session"] == desk),
        (["--agent", "reviewer", "--agent", "coder"], lambda row: row["agent"] != "helper"),
        (["--action", "network,fs"], lambda row: row["action"].startswith(("http", "net", "fs"))),
        (["--verdict", "Refused"], lambda row: row["verdict"] == "deny"),
        (["--rule", "api"], lambda row: "api" in row["rules"]),
        (["--text", "GIT PUSH"], lambda row: "git push" in row["summary"]),
        (["--text", "'; drop"], lambda row: "'; DROP" in row["summary"]),
        (["--text", "api.test/items?Page"], lambda row: "page=2" in json.dumps(row["input"])),
        (["--text", "users"], lambda row: row["summary"] == "mock tools/call drop"),
        (["--since", time], lambda row: row["time"] >= time),
        (["--until", time], lambda row: row["time"] <= time),
        (["--verdict", "deny", "--action", "shell", "--session", desk],
         lambda row: row["summary"] in ("touch wiped", "date")),
    ]:
        wanted = [row for row in every if passes(row)]
        assert 0 < len(wanted) < len(every) and project.actions(*options) == wanted, options
        assert objects(project, *options, "--last", "2") == wanted[-2:], options
    assert objects(project, "--last", "0") == [] and objects(project, "--last", "9999") == every


def test_text_is_found_at_the_end_of_a_long_command_that_has_been_indexed(project):
    project.out("n=6000; /bin/true $(printf %0${n}d 0) end-of-$n;"
                "i=0; while [ $i -lt 520 ]; do /bin/true; i=$((i + 1)); done")
    (found,) = project.actions("--text", "END-OF-6000")
    assert found["input"]["command"] == f"true {'0' * 6000} end-of-6000"
    project.weir("log", "verify", check=True)


def test_a_name_finds_each_session_that_had_it_even_after_a_prune(project):
    for name, word in ("db", "first"), ("other", "second"), ("db", "third"):
        project.weir("run", "--name", name, "--", "echo", word, check=True)
    assert [row["summary"] for row in project.actions("--session", "db")] == \
        ["echo first", "echo third"]
    with Sessions(project) as sessions:
        sessions.start("--name", "db").exec("echo", "fourth")
        project.weir("log", "prune", "--older-than", "0s", check=True)
        assert "pruned" in project.weir("log").stderr
        assert project.actions("--session", "db")[-1]["summary"] == "echo fourth"


def test_a_mistyped_filter_says_so_and_suggests(audited):
    for options, status, told in [
        (["--verdict", "dney"], 2, "did you mean deny?"),
        (["--action", "shel"], 2, "did you mean shell?"),
        (["--since", "yesturday"], 2, "--since: 'yesturday' is not a time"),
        (["--since", "1h", "--until", "2h"], 2, "ends before it starts"),
        (["--follow", "--until", "1h"], 2, "does not go with --until"),
        (["--follow", "--tree"], 2, "cannot be followed"),
        (["--last", "-1"], 2, "number of rows"),
        (["sql", "SELECT * FROM action"], 2, "did you mean actions?"),
        (["sql", "SELECT json(summary) FROM actions"], 2, "the query failed: malformed JSON"),
        (["--since", "tomorrow 22:00"], 0, "in the future"),
        (["sessions", "--agent", "codr"], 0, "did you mean coder?"),
        (["--session", "dsek"], 0, "no session 'dsek' is on record; did you mean desk?"),
        (["--agent", "codr"], 0, "did you mean coder?"),
        (["--agent", "nobody"], 0, "`weir log sessions`"),
        (["--rule", "api", "--rule", "no-dorp"], 0, "did you mean no-drop?"),
    ]:
        result = audited.log(*options)
        assert result.returncode == status and told in result.stderr, (options, result.stderr)
    for options in (["--rule", "never-fires"], ["--agent", "reviewer", "--verdict", "deny"],
                    ["--session", "desk", "--action", "fs"]):
        result = audited.log(*options, check=True)
        assert result.stdout + result.stderr == ""


def test_a_query_is_read_from_a_file_as_editors_save_it(audited):
    saved = "\ufeff-- Agents\r\nSELECT agent FROM sessions\r\nORDER BY time;\r\n"
    assert audited.log("sql", "-", input=saved, check=True).stdout == "coder\nhelper\n"
    assert "as UTF-8" in audited.log("sql", "-", input="S\0E\0").stderr


def test_a_listing_says_when_it_reaches_back_to_what_was_pruned(project):
    project.run("true", "old")
    project.weir("log", "prune", "--before", "now", check=True)
    project.out("/bin/true new")
    result = project.weir("log", "--tree", check=True)
    assert "old" not in result.stdout and "pruned up to 2" in result.stderr
    for options in ["--last", "1"], ["--since", project.actions()[0]["time"]]:
        assert project.weir("log", *options, check=True).stderr == ""


def test_hits_of_limits_are_among_the_actions_of_their_session(project):
    project.run("true")
    project.configure(limits={"time": "1s"})
    project.run("sleep", "30")
    first, second = (row["session"] for row in project.actions())
    for options, count in [([], 1), (["--session", second], 1), (["--tree"], 1),
                           (["--session", first], 0), (["--verdict", "allow"], 0),
                           (["--until", project.actions()[1]["time"]], 0)]:
        assert project.weir("log", *options).stdout.count("  limit  time  ") == count, options


def test_a_tree_has_each_action_under_its_command(audited):
    every = {row["id"]: row for row in audited.project.actions()}
    for options in [], ["--verdict", "deny"], ["--last", "3"]:
        tree = objects(audited.project, "--tree", *options)
        path = []
        for row in tree:
            path[row["depth"]:] = [row["id"]]
            assert row["parent"] == ([None] + path)[-2] and every[row["id"]].items() <= row.items()
            assert row["selected"] or row["id"] in [other["parent"] for other in tree]
        assert sorted(row["id"] for row in tree if row["selected"]) == \
            [row["id"] for row in objects(audited.project, *options)]


def test_a_deep_tree_and_wide_characters_fit_any_terminal(project):
    project.policy(forbid('context.input.program == "touch"'))
    words = ["漢字" * 40, "e\u0301" * 90, "x" * 600]
    project.run(*["env"] * 60, "touch", *words)
    for columns in 40, 80, 200:
        for options in [], ["--tree"], ["--tree", "--full", "--last", "1"], ["sessions"]:
            shown = on_terminal(project, *options, columns=columns)
            assert max(map(width, shown.split("weir: ")[0].splitlines())) <= columns, options
    assert "(60) touch" in project.weir("log", "--tree").stdout
    full = re.sub(r"\s", "", on_terminal(project, "--full", "--last", "1"))
    assert words[0] + words[1] in full and full.endswith("xxx…[no]")
    latest = on_terminal(project).splitlines()
    assert "the latest 50; --all" in latest[-1] and len(latest) == 1 + 50 + 1 + 1


def test_colour_is_only_for_a_terminal_that_wants_it(audited):
    project = audited.project
    coloured = on_terminal(project, TERM="xterm")
    assert "\x1b[31mdeny\x1b[0m" in coloured and not OBEYED.search(COLOUR.sub("", coloured))
    assert COLOUR.sub("", coloured) == on_terminal(project, TERM="xterm", NO_COLOR="1") == \
        on_terminal(project, TERM="dumb")
    assert "\x1b" not in audited.log(env={**project.env, "TERM": "xterm"}).stdout
    assert " JST, session " in on_terminal(project, TZ="JST-9")


def test_every_name_stays_text_in_every_verb(project):
    nasty = HOSTILE[0] + "\u200f\u061c\rforged\nrow"
    literal = "".join(f"\\u{{{ord(c):x}}}" for c in nasty)
    rule = forbid('context.input.program == "touch"').replace('id("no', f'description("{literal}')
    folder = project.base / nasty
    history = folder / "h.db"
    project.options = ["--policy", project.write(folder / f"{nasty}.dw", rule),
                       "--history", history]
    assert project.run("touch", nasty, "\udcff").returncode == 126
    with contextlib.closing(sqlite3.connect(history, isolation_level=None)) as forger:
        forger.execute("UPDATE record SET body = json_set(body, '$.agent', ?1, '$.name', ?1)"
                       " WHERE kind = 3", [nasty])
    for verb in ([], ["--tree", "--full"], ["sessions"], ["--agent", nasty + "x"],
                 ["sql", f'SELECT *, 1 AS "{nasty}" FROM rule_hits JOIN sessions ON 1'], ["why"]):
        source = ["--history", history if verb == ["why"] else folder]
        results = [project.weir("log", *verb, *source, *form) for form in ([], ["--json"])]
        texts = [each.stdout + each.stderr for each in results]
        for text in [*texts, on_terminal(project, *verb, *source, columns=2000)]:
            assert "forged" in text and "\nrow" not in text and not OBEYED.search(text), verb
    (row,) = objects(project, "--history", folder)
    assert (row["history"], row["agent"]) == (str(history), nasty) and "forged" in row["rules"][0]


def test_a_summary_cannot_pose_as_an_approval(project):
    project.run("true", "x  [approved by kim] [ y ]")
    assert project.weir("log").stdout.endswith("true 'x  \\x5bapproved by kim] [ y ]'\n")


def test_sessions_are_listed_by_agent_and_period(audited):
    first, desk = listed = objects(audited.project, "sessions")
    assert listed == audited.sql("SELECT * FROM sessions ORDER BY time")
    for options, wanted in [(["--agent", "coder"], [first]), (["--last", "1"], [desk]),
                            (["--since", first["ended"]], listed), (["--since", "tomorrow"], []),
                            (["--since", desk["ended"]], [desk]),
                            (["--until", first["time"]], [first])]:
        assert objects(audited.project, "sessions", *options) == wanted, options
    assert audited.log("sessions").stdout.splitlines()[2].startswith(desk["id"])


def test_following_shows_starts_ends_holds_and_kills_from_before_there_is_a_history(project):
    project.policy(ALLOW_COMMANDS + '@id("ask") @ask forbid (principal, action, resource)'
                   ' when { context.input has program && context.input.program == "touch" };')
    with Follower(project) as follower:
        assert "waiting for a session" in follower.process.stderr.readline()
        with project.start("sh", "-c", "head -n1; touch x; cat") as run:
            try:
                follower.expect("head -n1", "running")
                run.stdin.write("\n")
                run.stdin.flush()
                follower.expect("head -n1", "running", "done")
                follower.expect("touch x", "held")
                answer(project, "deny")
                follower.expect("touch x", "held", "refused")
                follower.expect("cat", "running")
            finally:
                run.kill()
        follower.expect("cat", "running", "unknown")
        held, refused = (row for row in follower.rows() if row["summary"] == "touch x")
        assert refused["held_as"] == held["id"]

        shutil.rmtree(project.history().parent)
        project.run("true", "again", check=True)
        eventually(lambda: "done" in follower.states("true again"))
        assert "another history" in follower.process.stderr.readline()


def test_following_a_folder_loses_and_repeats_nothing(project):
    fleet = project.base / "fleet"
    fleet.mkdir()
    with Follower(project, "--history", fleet, "--text", "true", "--session", "last") as follower:
        assert "waiting" in follower.process.stderr.readline()
        runs = []
        for name in "ab":
            project.options = ["--history", fleet / f"{name}.db"]
            runs.append(project.start("sh", "-c", "for i in $(seq 150); do /bin/true $i; done"))
        for run in runs:
            run.communicate(timeout=60)
        wanted = project.actions("--history", fleet, "--text", "true")

        def ended():
            return [row for row in follower.rows() if row["state"] == "done"]

        eventually(lambda: len(ended()) >= len(wanted))
        assert len(wanted) == 302 and sorted(ended(), key=str) == sorted(wanted, key=str)


def test_an_idle_follower_watches_for_changes_and_ends_with_its_reader(project):
    project.run("true")
    with project.spawn(WEIR, "log", "--follow") as follower:
        try:
            assert "OUTCOME" in follower.stdout.readline()
            eventually(lambda: "inotify wd:" in project.host(
                "grep", "-r", "wd:", f"/proc/{follower.pid}/fdinfo", check=False).stdout)
            follower.stdout.close()
            assert follower.wait(20) == -signal.SIGPIPE and follower.stderr.read() == ""
        finally:
            follower.kill()


@pytest.mark.parametrize("verb", [["--json"], ["sql", "--json", "SELECT * FROM actions"]])
def test_a_stalled_pipe_holds_no_snapshot_and_loses_no_row(project, verb):
    project.out('for i in $(seq 40); do /bin/true $i "$(printf %9000d)"; done')
    wanted = project.actions()

    def log_is_emptied():
        with contextlib.closing(sqlite3.connect(project.history(), timeout=0)) as history:
            return history.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0

    with project.spawn(WEIR, "log", *verb) as reader:
        first = reader.stdout.readline()
        project.run("true", check=True)
        eventually(log_is_emptied)
        assert reader.poll() is None
        assert [json.loads(line) for line in [first, *reader.stdout]] == wanted
    with project.spawn("sh", "-c", 'trap "" PIPE; exec "$@"', "sh", WEIR, "log", *verb) as reader:
        reader.stdout.close()
        assert reader.wait(20) == -signal.SIGPIPE and reader.stderr.read() == ""


def test_histories_are_merged_by_time_and_each_row_names_its_own(project):
    paths = [str(project.base / "fleet" / name) for name in ("a.db", "deep/er/b.db")]
    for number in range(4):
        project.options = ["--history", paths[number % 2]]
        project.out(f"for i in $(seq 3); do /bin/true {number} $i; done")
    sqlite3.connect(project.base / "fleet/other.db").executescript("CREATE TABLE t (x)").close()
    (project.base / "fleet/link.db").symlink_to(paths[0])
    wanted = sorted(({"history": path, **row} for path in paths
                     for row in project.actions("--history", path)), key=lambda row: row["time"])
    folder = ["--history", project.base / "fleet"]
    assert project.actions(*folder) == wanted
    assert project.actions("--history", paths[1], "--history", paths[0]) == wanted
    assert objects(project, *folder, "--last", "7") == wanted[-7:]
    assert [(row["history"], row["id"]) for row in objects(project, *folder, "--tree")] == \
        [(row["history"], row["id"]) for row in wanted]
    lines = project.weir("log", *folder).stdout.splitlines()[1:]
    assert [line.split()[0] for line in lines] == [row["history"] for row in wanted]
    assert [row["history"] for row in objects(project, "sessions", *folder)] == paths * 2

    project.write(project.base / "fleet/broken.db", "x" * 5000)
    for verb in [], ["sql", "SELECT 1"]:
        result = project.weir("log", *verb, *folder)
        assert result.returncode == 2 and "broken.db is damaged" in result.stderr


def test_more_histories_than_can_be_open_at_once(project):
    project.out("/bin/true")
    fleet = project.base / "fleet"
    original = copy_history(project.history(), fleet / "0.db")
    for number in range(1, 140):
        shutil.copy(original, fleet / f"{number}.db")
    project.wrapper = ["prlimit", "--nofile=400"]
    assert len({(row["history"], row["id"]) for row in project.actions("--history", fleet)}) == 280
    assert objects(project, "sql", "--history", fleet, """
        SELECT count(DISTINCT a.history) AS histories, count(*) AS pairs FROM actions a
        JOIN actions b ON b.history = a.history AND b.id = a.parent""") == \
        [{"histories": 140, "pairs": 140}]


def test_sql_over_several_histories_answers_as_over_one_table_of_them_all(audited):
    project = audited.project
    fleet = project.base / "fleet"
    paths = [copy_history(audited.path, fleet / f"{name}.db") for name in "ab"]
    views = re.search("can read the views (.*)", audited.log("sql", "?!").stderr)[1].split(", ")
    with contextlib.closing(sqlite3.connect(":memory:")) as plain:
        plain.execute(f"ATTACH '{paths[0]}' AS a")
        for view in views:
            plain.execute(f"CREATE TABLE {view} AS " + " UNION ALL ".join(
                f"SELECT '{path}' AS history, * FROM a.{view}" for path in paths))
        for query in [
            " UNION ALL ".join(f"SELECT count(*), max(history) FROM {view}" for view in views),
            "SELECT count(*) FROM actions WHERE id = 8 OR id = '9' OR id < 10",
            "SELECT count(*) FROM actions WHERE verdict = 'DENY' COLLATE NOCASE",
            f"SELECT id FROM commands WHERE history = '{paths[1]}' AND status > 0",
            "SELECT id FROM actions WHERE id IN (8, 9) AND history IN (SELECT history FROM rules)",
            "SELECT s.name, count(a.id) FROM sessions s LEFT JOIN actions a"
            " ON a.history = s.history AND a.session = s.id GROUP BY 1",
            "SELECT count(*), count(r.id) FROM refusals r RIGHT JOIN actions a ON a.id = r.id",
            "SELECT id, (SELECT count(*) FROM actions b WHERE b.parent = a.id) FROM actions a",
        ]:
            lines = audited.log("sql", "--history", fleet, query, check=True).stdout.splitlines()
            wanted = ["\t".join("" if value is None else str(value) for value in row)
                      for row in plain.execute(query)]
            assert wanted and sorted(lines) == sorted(wanted), query
    for query in "DELETE FROM actions", "ATTACH 'x.db' AS x", "VACUUM INTO 'x.db'":
        assert audited.log("sql", "--history", fleet, query).returncode == 2
    assert not (project.root / "x.db").exists()


def test_the_help_lists_every_verb_and_the_manual_every_option(project):
    text = project.weir("log", "--help", check=True).stdout
    assert {"show", "sessions", "why", "sql", "verify"} <= set(re.findall(r"^  (\w+)", text, re.M))
    options = set(re.findall(r"^  (--[\w-]+)", text, re.M))
    assert "--follow" in options and all(option in MANUAL for option in options)


def test_the_manuals_listings_are_what_a_terminal_shows(audited):
    def steady(text):
        text = re.sub(r"(\w{3} )?\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|\b[0-9a-f]{8}\b", "_", text)
        return re.sub(r"(?m)^ +\d+ |by \S+ \(", "_", text)

    listings = re.findall(r"```\n\$ weir log (.*)\n([^`]*)```", MANUAL)
    assert len(listings) == 3
    for command, shown in listings:
        assert steady(on_terminal(audited.project, *command.split())) == steady(shown)
    assert f"touch deployed  [approved by {audited.sql('SELECT user FROM approvals')[0]['user']} " \
        "(Kim)]" in audited.log().stdout
