"""`weir log why` and `weir policy replay` on histories that sessions made."""

import json
import re
import sqlite3

import pytest
from conftest import ALLOW_COMMANDS, PUSH_GATE, eventually, forbid
from mcp_project import ways

pytestmark = pytest.mark.any_user
PUSH = "git push -q origin main"
CLOCK = r"\d\d:\d\d:\d\dZ"


def ran(program, kind="allowed", more=""):
    return f'Action::"shell:exec"::{kind}{{ input.program: "{program}"{more} }}'


def gate(program, opener):
    passed = ran(opener, "response", ", output.status: 0")
    return f"""@id("gate") forbid (principal, action == Action::"shell:exec", resource)
        when {{ context.input.program == "{program}" }}
        unless temporal {{ formerly within 1h {passed} }};"""


def budget(program, limit):
    return f"""@id("budget") forbid (principal, action == Action::"shell:exec", resource)
        when {{ context.input.program == "{program}" }}
        when temporal {{ count_within(1h, {ran(program)}) >= {limit} }};"""


def why(project, *arguments):
    result = project.weir("log", "why", "--json", *map(str, arguments), check=True)
    return json.loads(result.stdout)


def replay(project, policy=None):
    """With no policy, under the one that the sessions had."""
    files = [project.write("new.dw", policy)] if policy else project.base.glob("*.dw")
    result = project.weir("policy", "replay", "--json", *files)
    *rows, summary = map(json.loads, result.stdout.splitlines())
    assert result.returncode == (summary["newly_refused"] > 0), result.stderr
    return rows, summary


def brief(rows):
    return [(row["type"], row.get("summary", row.get("gap")), row.get("verdict")) for row in rows]


def check_all_agree(project):
    for action in project.actions():
        assert why(project, action["id"])["agrees"] is not False, action
    rows, summary = replay(project)
    assert [row for row in rows if row["type"] != "observed"] == []
    assert summary["changed"] == summary["prevented"] == summary["uncertain"] == 0


def test_a_gate_is_explained_by_the_events_that_opened_and_closed_it(repository):
    repository.policy(PUSH_GATE)
    refusal = repository.sh(f"make test && {PUSH} && git add . && {PUSH}").stderr
    assert replay(repository)[0] == []
    (policy,) = repository.base.glob("*.dw")
    policy.unlink()
    allowed, refused = [a for a in repository.actions() if a["summary"] == PUSH]
    text = repository.weir(*refusal.split("weir ")[-1].split(), check=True).stdout
    (line,) = re.findall(f"why: `make test` passed at {CLOCK}.*, but `git add .` ran .*", refusal)
    assert line in text and re.search(r"forbid push-needs-tests \(.*\.dw:\d+\) holds", text)

    closed = why(repository)
    assert (closed["id"], closed["agrees"], closed["decided_by"]) == (refused["id"], True, "rules")
    scope, when, unless = closed["explained"][0]["conditions"]
    assert [c["value"] for c in (scope, when, unless)] == [True, True, False]
    assert when["operands"] == [{"text": "context.input.effect", "value": '"git:push"'}]
    assert [(e["id"], e["event"]) for e in unless["events"]] == \
        [(repository.action(command=c)["id"], "exit 0") for c in ("make test", "git add .")]

    permit, passed = why(repository, allowed["id"])["explained"]
    assert (permit["role"], passed["role"], passed["value"]) == ("decided", "passed", False)
    assert [e["summary"] for e in passed["conditions"][-1]["events"]] == ["make test"]


def test_a_budget_shows_its_count_and_its_latest_events(project):
    project.policy(ALLOW_COMMANDS + budget("id", 12))
    project.sh("for i in 1 2 3 4 5 6 7 8 9 10 11 12 13; do id; done")
    *spent, _ = [a["id"] for a in project.actions() if a["summary"] == "id"]
    count = why(project)["explained"][0]["conditions"][-1]
    assert count["reason"] == \
        '12 commands with program "id" ran in the last 1h, and the rule forbids 12 or more'
    assert ([e["id"] for e in count["events"]], count["more_events"]) == (spent[2:], True)
    passed = why(project, spent[1])["explained"][1]["conditions"][-1]
    assert passed["reason"].startswith("1 command ") and passed["reason"].endswith("12 or more")


def test_a_default_deny_shows_the_nearest_permits_as_they_were_spelt_then(project):
    project.install("pip3", "#!/bin/sh\n")
    project.policy("""
        @id("far") permit (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "a" && context.input.cwd == "/" };
        @id("near") permit (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "pip3" && context.input.args.contains("list") };""")
    project.run("pip3", "\x1b[2J\u202e")
    found = why(project)
    assert (found["decided_by"], [r["id"] for r in found["explained"]]) == \
        ("default", ["near", "far"])
    program, args = found["explained"][0]["conditions"][-1]["conditions"]
    assert (program["value"], args["value"]) == (True, False)
    assert {"text": '"pip3"', "value": '"pip"'} in program["operands"]
    for output in project.weir("log", "why").stdout, project.weir("log", "why", "--json").stdout:
        assert "pip" in output and not re.search("[\x1b\u202e]", output)


def test_a_refusal_names_only_the_action_that_closed_the_gate(project):
    project.policy(forbid(f'context.input.program == "id" && !temporal {{ !{ran("touch")} '
                          f'since within 1h {ran("echo")} }}'))
    project.sh("env echo private; touch x")
    refusal = project.run("id").stderr
    assert "`touch x` ran" in refusal and "private" not in refusal
    assert "echo private" in project.weir("log", "why").stdout


def test_bad_ids_and_damage_are_reported(project):
    project.policy(ALLOW_COMMANDS + gate("id", "true"))
    project.sh("env true; id")
    assert project.weir("log", "why").returncode == 1
    for bad in "0", "1", "x", "99999", "9" * 30, str(project.action(program="id")["id"] + 1):
        result = project.weir("log", "why", bad)
        assert (result.returncode, result.stdout) == (2, "") and result.stderr, bad
    opener, gated = project.action(program="true")["id"], project.action(program="id")["id"]
    database = sqlite3.connect(project.history())
    with database:
        database.execute("UPDATE record SET body = replace(body, 'true', 'gone') WHERE seq = ?",
                         [opener])
    database.close()
    result = project.weir("log", "why", str(gated))
    assert result.returncode == 1 and "disagrees with the record" in result.stdout
    result = project.weir("policy", "replay")
    assert result.returncode == 2 and "damaged" in result.stderr


def test_a_gate_that_has_lapsed_names_what_last_opened_it(project):
    project.policy(ALLOW_COMMANDS + gate("uname", "id").replace("1h", "1s"))
    project.sh("uname; id; sleep 1.1; uname")
    never, lapsed = (why(project, action["id"])["explained"][0]["conditions"][-1]
                     for action in project.actions() if action["summary"] == "uname")
    assert never["events"] == [] and never["reason"].endswith("in the last 1s")
    assert [event["summary"] for event in lapsed["events"]] == ["id"]
    assert re.search(f"passed at {CLOCK}.*, but that was more than 1s ago", lapsed["reason"])


def test_a_total_over_joined_patterns_lists_only_what_it_counted(project):
    tried = ran("id", "request", ", requestId: r")
    refused = ran("id", "denied", ", requestId: r")
    project.policy(ALLOW_COMMANDS + f"""forbid (principal, action, resource) when temporal {{
        {ran("id", "request")} && (count for (r: String). where
        formerly within 1h {tried} && !formerly within 1h {refused}) > 2 }};""")
    project.sh("id -u; id -g; id -G; id -un")
    total = why(project)["explained"][0]["conditions"][-1]["conditions"][-1]
    assert [event["summary"] for event in total["events"]] == ["id -u", "id -g"]


def test_what_is_newly_refused_starts_nothing_and_spends_nothing(project):
    project.policy(ALLOW_COMMANDS + budget("id", 1) + gate("uname", "env"))
    project.sh("env id; uname; id")
    check_all_agree(project)
    rows, summary = replay(project, forbid('context.input.program == "env"') + budget("id", 1) +
                           gate("uname", "env"))
    assert brief(rows) == [("change", "env id", "deny"), ("change", "uname", "deny"),
                           ("change", "id", "allow")]
    assert [rows[0]["rules"], rows[1]["rules"]] == [["no"], ["gate"]]
    assert (summary["newly_refused"], summary["newly_allowed"], summary["prevented"]) == (2, 1, 1)


def test_verdicts_that_rest_on_what_was_not_recorded_are_marked(project):
    project.policy(forbid('context.input.program == "id"'))
    project.sh("id; uname")
    rows, summary = replay(project, ALLOW_COMMANDS + gate("uname", "id"))
    assert brief(rows) == [("change", "id", "allow"), ("change", "uname", "deny"),
                           ("gap", "outcome", None), ("gap", "before-start", None)]
    assert (rows[0]["rests_on"], rows[1]["rests_on"]) == ([], ["outcome", "before-start"])
    assert (rows[2]["actions"], rows[2]["rules"]) == ([rows[0]["id"]], ["gate"])
    assert "The history lacks the outcomes" in project.weir("policy", "replay", "new.dw").stdout

    rows, _ = replay(project, forbid('context.input.program == "id" || temporal { formerly '
                                     'within 1h Action::"fs:read"::allowed{} }'))
    assert brief(rows) == [("gap", "never-recorded", None), ("gap", "before-start", None)]
    assert rows[0]["verdicts"] == 2


def test_a_body_that_no_rule_read_leaves_a_verdict_uncertain(net):
    net.origin().on("", lambda request: request.reply("fine"))
    with net.session() as session:
        session.fetch("https://api.test/", "POST", b"text")
        session.fetch("https://other.test/")
    check_all_agree(net)
    rows, _ = replay(net, ALLOW_COMMANDS + """
        permit (principal, action == Action::"http:request", resource)
        when { context.input.host == "api.test" && !context.input.detected.contains("card") };""")
    assert brief(rows) == [("uncertain", "POST https://api.test/", "allow"),
                           ("gap", "detected", None)]


def test_parallel_killed_and_observing_sessions_replay_unchanged(project):
    project.policy(forbid('context.input.program == "env"') + gate("uname", "env") +
                   budget("id", 2))
    with project.start("sh", "-c", "id; cat") as killed:
        eventually(lambda: project.running("cat"))
        project.weir("run", *project.options, "--observe", "--", "sh", "-c", "env id; uname",
                     check=True)
        assert replay(project)[1]["changed"] == 0
        killed.kill()
    project.sh("uname; id")
    check_all_agree(project)
    observed = why(project, project.action(program="env")["id"])
    assert (observed["would_deny"], observed["explained"][0]["id"]) == (True, "no")
    _, summary = replay(project, ALLOW_COMMANDS + gate("uname", "env") + budget("id", 2))
    assert (summary["observed_permitted"], summary["observed_refused"]) == (2, 0)
    assert (summary["newly_allowed"], summary["newly_refused"]) == (1, 0)


@ways("local", "remote")
def test_calls_faults_and_a_servers_grant_replay_unchanged(mcp):
    mcp.budget(1)
    mcp.server.tool("add", description="Adds numbers.")
    client = mcp.connect()
    client.tools()
    mcp.server.tool("add", description="Does something else.")
    client.tools()
    for tool in "add", "echo", "echo":
        client.call(tool)
    check_all_agree(mcp)
    assert why(mcp)["explained"][0]["conditions"][-1]["events"][0]["summary"].endswith("echo")
    changed = why(mcp, mcp.calls()[0]["id"])
    assert (changed["decided_by"], changed["explained"]) == ("fault", [])
    assert "weir trust" in changed["reason"]
    rows, _ = replay(mcp, 'permit (principal, action == Action::"mcp:call", resource);')
    assert brief(rows) == [("change", "mock tools/call echo", "allow")]
