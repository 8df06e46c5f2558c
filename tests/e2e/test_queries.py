"""The manual's views and worked queries, on one history of real sessions (audited.py), read by
`weir log sql` and by the stock `sqlite3`."""

import getpass
import hashlib
import json
import re
from datetime import datetime

import manual
import pytest
from audited import HOSTILE, LATER, POLICY

pytestmark = pytest.mark.any_user

REFERENCE = manual.text("reference/history")
WORKED = re.findall(r"^## (\d+)\..*?```sql\n(.*?)```\n\n((?:\|[^\n]*\n)+)",
                    manual.text("reference/queries"), re.S | re.M)
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


def quoted(text):
    return re.findall(r"`(\w+)`", text)


def documented_columns():
    sections = dict(re.findall(r"^### ([^\n]*)\n(.*?)(?=^##)", REFERENCE, re.S | re.M))
    views = {title.strip("`"): [name for row in manual.cells(text)[1] for name in quoted(row[0])]
             for title, text in sections.items() if title.startswith("`")}
    views["refusals"] += views["actions"]
    for view, _, own in manual.cells(sections["Views of one kind"])[1]:
        views[view.strip("`")] = views["actions"] + ["seconds", "caller", "ok"] + quoted(own)
    return views


def as_text(value):
    """`weir log sql --json` gives a column that holds JSON as a value, and `sqlite3` as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = json.loads(value)
    if isinstance(value, (list, dict)):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return "" if value is None else str(value)


def as_texts(rows):
    return [{name: as_text(value) for name, value in row.items()} for row in rows]


def stock(audited, query):
    listing = audited.project.host("sqlite3", "-readonly", "-json", audited.path, query).stdout
    return json.loads(listing or "[]")


def picked(audited, query):
    return [tuple(row.values()) for row in audited.sql(query)]


def test_the_manual_lists_each_view_and_column(audited):
    stored = {}
    for row in stock(audited, "SELECT v.name AS view, c.name FROM sqlite_master v,"
                              " pragma_table_info(v.name) c WHERE v.type = 'view'"):
        if not row["view"].startswith("_"):
            stored.setdefault(row["view"], []).append(row["name"])
    documented = documented_columns()
    assert {view: sorted(names) for view, names in stored.items()} == \
        {view: sorted(names) for view, names in documented.items()}
    overview = manual.cells(re.search(r"^## Views\n(.*?)^###", REFERENCE, re.S | re.M)[1])[1]
    assert sorted(name for row in overview for name in quoted(row[0])) == sorted(stored)


def test_sqlite3_reads_the_same_and_each_column_can_be_filtered(audited):
    for view, columns in documented_columns().items():
        rows = audited.sql(f"SELECT * FROM {view}")
        assert rows or view == "limit_hits"
        assert as_texts(stock(audited, f"SELECT * FROM {view}")) == as_texts(rows)
        counts = "SELECT " + ", ".join(
            f"""(SELECT count(*) FROM {view} WHERE "{name}" LIKE '%') AS "{name}\""""
            for name in columns)
        assert stock(audited, counts) == \
            [{name: sum(row[name] is not None for row in rows) for name in columns}]


def as_pattern(column, shown):
    """What differs from run to run is matched by its form."""
    if re.fullmatch(TIME, shown):
        return TIME
    if column in ("id", "parent") and shown.isdigit():
        return r"\d+"
    if column in ("user", "approver") and shown:
        return re.escape(getpass.getuser())
    return (".*/" if column == "file" else "") + re.escape(shown).replace("…", ".*")


def test_the_ten_worked_queries_give_what_the_manual_shows(audited):
    assert [int(number) for number, _, _ in WORKED] == list(range(1, 11))
    for _, query, table in WORKED:
        heading, shown = manual.cells(table)
        rows = as_texts(audited.sql(query))
        assert as_texts(stock(audited, query)) == rows
        assert list(rows[0]) == heading and len(rows) == len(shown), query
        for row, expected in zip(rows, shown):
            for (column, value), cell in zip(row.items(), expected):
                assert re.fullmatch(as_pattern(column, cell), value), (query, row)


def test_anyone_can_tell_what_was_denied_and_why(audited):
    hits = audited.sql("SELECT summary, verdict, rule, file, line, approver FROM rule_hits"
                       " WHERE summary LIKE 'touch %' AND effect = 'forbid' ORDER BY id")
    assert [(hit["summary"], hit["verdict"], hit["rule"], hit["approver"]) for hit in hits] == [
        ("touch deployed", "allow", "ask-deploy", getpass.getuser()),
        ("touch wiped", "deny", "ask-deploy", getpass.getuser())]
    for hit in hits:
        assert hit["file"].endswith("/policy.dw")
        above, named = POLICY.splitlines()[hit["line"] - 2:hit["line"]]
        assert above.startswith('@id("ask-deploy")') and named.startswith("forbid")
    assert picked(audited, "SELECT id FROM rules EXCEPT SELECT rule FROM rule_hits") == \
        [("never-fires",)]

    servers, ours = re.findall(r"HTTP/1.1 403 .*?\n\n", audited.printed, re.S)
    assert "x-weir" not in servers.lower() and "\nX-Weir: refused\n" in ours
    (answered, refused) = picked(audited, "SELECT id, verdict, status FROM http_requests WHERE"
                                          " path = '/private' OR host = 'other.test' ORDER BY id")
    assert answered[1:] == ("allow", 403) and refused[1:] == ("deny", None)
    assert f"\nX-Weir-Action: {refused[0]}\n" in ours


def test_the_views_of_one_kind_share_out_the_actions_and_name_their_fields(audited):
    documented = documented_columns()
    actions = {row["id"]: row for row in audited.sql("SELECT * FROM actions")}
    for view, kind in [("commands", "shell:exec"), ("http_requests", "http:request"),
                       ("tunnels", "net:connect"), ("mcp_calls", "mcp:call"),
                       ("tool_calls", "tool:call"), ("file_actions", "fs:")]:
        for row in audited.sql(f"SELECT * FROM {view}"):
            action = actions.pop(row["id"])
            assert action.items() <= row.items() and row["action"].startswith(kind)
            fields = {**action["input"], **(action["output"] or {})}
            for name in set(documented[view]) - {*action, "seconds"}:
                assert name in fields or action["output"] is None
                assert row[name] == fields.get(name), (view, name)
            took = row["ended"] and (datetime.fromisoformat(row["ended"][:-1])
                                     - datetime.fromisoformat(row["time"][:-1])).total_seconds()
            assert row["seconds"] == took
    assert actions == {}
    assert picked(audited, "SELECT scheme, host, port, path, query, status, bytes_received, caller"
                           " FROM http_requests WHERE secrets <> '[]'") == \
        [("https", "api.test", 443, "/items", "page=2", 200, len("hello\n"), "curl")]
    assert picked(audited, "SELECT host, port, bytes_sent, bytes_received FROM tunnels") == \
        [("db.test", 5432, 5, 5)]
    assert picked(audited, "SELECT args FROM mcp_calls WHERE tool = 'search'") == \
        [({"query": "weirs", "note": HOSTILE[1]},)]


def test_a_reload_ends_one_policys_period_and_begins_the_next(audited):
    first, desk = audited.sql("SELECT * FROM sessions ORDER BY time")
    (reload,) = audited.sql("SELECT * FROM reloads")
    old, new = (hashlib.sha256(text.encode()).hexdigest() for text in (POLICY, POLICY + LATER))
    assert (reload["session"], reload["policy"], desk["policy"]) == (desk["id"], new, old)
    assert picked(audited, "SELECT * FROM policy_periods ORDER BY time") == [
        (first["id"], old, first["time"], first["ended"]),
        (desk["id"], old, desk["time"], reload["time"]),
        (desk["id"], new, reload["time"], desk["ended"])]
    assert picked(audited, "SELECT policy, text, since, until FROM policies ORDER BY since") == [
        (old, POLICY, first["time"], reload["time"]),
        (new, POLICY + LATER, reload["time"], desk["ended"])]
    assert picked(audited, "SELECT policy, effect, ask, description FROM rules"
                           " WHERE id IN ('ask-deploy', 'no-date') ORDER BY id, policy") == [
        *((policy, "forbid", 1, "Someone must look.") for policy in sorted([old, new])),
        (new, "forbid", 0, None)]
    assert picked(audited, "SELECT rule, policy, waived FROM rule_hits WHERE summary IN"
                           " ('date', 'touch deployed') ORDER BY id, waived") == \
        [("commands", old, 0), ("ask-deploy", old, 1), ("no-date", new, 0)]


def double(history):
    """Repeats its sessions under new ids. The chain breaks, which views do not notice."""
    (last,) = history.execute("SELECT max(seq) FROM record").fetchone()
    history.execute("""
        INSERT INTO record SELECT seq + :last, kind, clock, time,
          iif(session, session + :last, 0), iif(link, link + :last, 0),
          CASE WHEN kind IN (2, 3, 4) THEN name || '-' || :last
            WHEN kind IN (-2, -4, -6) THEN name + :last ELSE name END, body, note, hash
        FROM record WHERE kind >= 3 OR kind BETWEEN -7 AND -1 OR kind = 2 AND session""",
                    {"last": last})


def steps(history, query):
    """How many instructions SQLite runs for it, in tens."""
    ticks = []
    history.set_progress_handler(lambda: ticks.append(1), 10)
    assert history.execute(query).fetchall() or "limit_hits" in query
    history.set_progress_handler(None, 0)
    return len(ticks)


def test_a_query_takes_time_in_proportion_to_the_history_and_a_lookup_does_not(audited):
    ((action, session, prompt),) = picked(
        audited, "SELECT id, session, approval FROM refusals WHERE cause = 'person'")
    scans = [f"SELECT * FROM {view}" for view in documented_columns()] + [
        *(query for _, query, _ in WORKED),
        "SELECT a.id, s.user FROM actions a JOIN sessions s ON s.id = a.session",
        "SELECT a.id, s.user FROM actions a LEFT JOIN sessions s ON s.id = a.session",
        "SELECT a.id, p.user FROM actions a JOIN approvals p ON p.id = a.approval",
        "SELECT a.id, p.user FROM actions a LEFT JOIN approvals p ON p.id = a.approval",
        "SELECT a.id, p.file FROM actions a JOIN policies p USING (policy)",
        "SELECT a.id, h.rule FROM commands a LEFT JOIN rule_hits h USING (id)"]
    lookups = [f"SELECT * FROM {view} {narrowed}"
               for view in ("actions", "commands", "refusals", "rule_hits")
               for narrowed in (f"WHERE id = {action}", "ORDER BY id DESC LIMIT 5")] + [
        f"SELECT * FROM approvals WHERE id = {prompt}",
        f"SELECT * FROM sessions WHERE id = '{session}'",
        f"SELECT * FROM policy_periods WHERE session = '{session}'"]
    with audited.connect() as history:
        for _ in range(3):
            double(history)
        before = {query: steps(history, query) for query in scans + lookups}
        for _ in range(3):
            double(history)
        growth = {query: steps(history, query) / before[query] for query in before}
    assert {query: growth[query] for query in scans if growth[query] > 8 * 1.2} == {}
    assert {query: growth[query] for query in lookups if growth[query] > 1.5} == {}
