"""A framework's own tools: `tool.call`, `tool.result`, `policy.check`, agents and call ids."""

import json
import os
import sqlite3

import pytest
from conftest import ALLOW_COMMANDS, PUSH_GATE, also_in_vm, eventually
from sessions import ApiError

pytestmark = pytest.mark.any_user

REFUSED, FAILED, CANCELLED, OVER_LIMIT, CONFLICT, NOT_FOUND, BAD_PARAMS = 1, 2, 3, 4, 5, 6, -32602
ALLOW = ALLOW_COMMANDS + 'permit (principal, action == Action::"tool:call", resource);\n'
KEY = "ghp_" + "a1B2" * 9

# For `python3 -c` in the sandbox. `call` returns the result or the error.
INSIDE = """
import json, socket
def connect():
    return socket.create_connection(("api.weir.internal", 1)).makefile("rw")
def send(method, number=1, **params):
    print(json.dumps(dict(jsonrpc="2.0", id=number, method=method, params=params)), file=api)
def call(method, **params):
    send(method, **params)
    api.flush()
    reply = json.loads(api.readline())
    return reply.get("result", reply.get("error"))
api = connect()
"""


def rule(tool, condition, name="no", note=""):
    return (f'@id("{name}") {note} forbid (principal, action == Action::"tool:call", resource)'
            f' when {{ context.input.tool == "{tool}" }} {condition};\n')


def budget(tool, limit, pattern=""):
    return rule(tool, f'when temporal {{ count_within(1h, Action::"tool:call"::allowed{{ '
                      f'input.tool: "{tool}" {pattern} }}) >= {limit} }}', "budget")


def gate(tool, pattern):
    return rule(tool, f"unless temporal {{ formerly within 1h {pattern} }}", "gate")


def start(sessions, rules, *options):
    path = sessions.project.write(sessions.project.base / "tools.dw", rules)
    return sessions.start("--policy", path, *options)


def passes(client, tool, **params):
    try:
        return bool(client.call("tool.call", tool=tool, **params))
    except ApiError as error:
        assert error.code == REFUSED, error
        return False


def calls(project):
    return [row for row in project.actions() if row["action"] == "tool:call"]


def python(source):
    return "/usr/bin/python3", "-SIc", INSIDE + source


def test_a_call_and_its_result_are_recorded_without_their_credentials(project, session):
    client = session.connect()
    action = client.call("tool.call", tool="Bash", shell=f"login {KEY}",
                         args={"order": [2, 1], "password": "open sesame"})["action"]
    assert calls(project)[0]["state"] == "running"
    session.call("tool.result", action=action, ok=True, result={"said": KEY})
    outcomes = [dict(ok=True, result=[1]), dict(error="no"), dict(ok=False), {}]
    for outcome in outcomes:
        read = client.call("tool.call", tool="Read", file="a/../b")
        client.call("tool.result", **read, **outcome)
    assert client.error("tool.result", action=action, ok=True).code == NOT_FOUND

    first, *rest = calls(project)
    token = first["output"]["result"]["said"]
    assert token.startswith("<secret:") and first["summary"] == f"Bash login {token}"
    assert first["input"]["args"]["order"] == [2, 1] and first["rules"] == ["default-allow-tools"]
    assert first["input"]["self_reported"] is False and first["parent"] is None
    assert "sesame" not in json.dumps(first) and KEY not in json.dumps(first)
    assert [(row["summary"], row["state"], row["output"]) for row in rest] == [
        ("Read ./b", "done", {"ok": True, "result": {"value": [1]}}),
        ("Read ./b", "done", {"ok": False, "result": {"error": "no"}}),
        ("Read ./b", "done", {"ok": False, "result": {}}),
        ("Read ./b", "unknown", None)]


def test_bad_parameters_record_nothing(project, session):
    client = session.connect()
    for method, params in [
        ("tool.call", dict(tool="")), ("tool.call", dict(tool="x" * 1025)),
        ("tool.call", dict(tool="t", args=[])), ("tool.call", dict(tool="t", agent="")),
        ("tool.call", dict(tool="t", self_reported=True)), ("tool.result", dict(ok=True)),
        ("tool.result", dict(action=1, call_id="a", ok=True)),
        ("tool.result", dict(action=1, ok=1)),
        ("tool.result", dict(action=1, ok=True, error="x")), ("policy.check", {}),
        ("policy.check", dict(tool="t", argv=["id"])), ("policy.check", dict(argv=[])),
        ("policy.check", dict(url="ftp://a.test")), ("policy.check", dict(cwd=".")),
        ("policy.check", dict(url="http://a.test", method="G T")),
    ]:
        assert client.error(method, **params).code == BAD_PARAMS, (method, params)
    assert project.actions() == []


def test_what_is_too_large_is_unreadable_and_what_is_too_deep_an_error(project, sessions):
    rules = ALLOW + rule("put", 'when { context.input.args.text == "x" }')
    client = start(sessions, rules).connect()
    deep = json.loads("[" * 300 + "]" * 300)
    assert passes(client, "put", args={"text": "y"})
    assert not passes(client, "put", args={"text": "y" * (4 << 20)})
    assert "256 deep" in client.error("tool.call", tool="put", args={"deep": deep}).message
    client.call("tool.result", tool="put", args={"text": "y"}, ok=True, result="z" * 100000)
    assert "weir:unreadable" in calls(project)[0]["output"]["result"]["value"]


def test_a_refusal_teaches_and_the_history_can_be_learnt_from(project, sessions):
    permit = rule("pay", "").replace("forbid", "permit")
    client = start(sessions, permit + budget("pay", 1)).connect()
    assert passes(client, "pay")
    refusal = client.error("tool.call", tool="pay").data
    assert refusal["rule"] == "budget" and 3590 < refusal["retry_after"] <= 3601
    assert refusal["message"].startswith("weir: refused `pay`")
    unforeseen = client.error("tool.call", tool="mail").data
    assert unforeseen["rule"] is None and 'context.input.tool == "mail" };' in unforeseen["message"]

    project.write("draft.dw", draft := project.weir("policy", "learn", check=True).stdout)
    assert "!context.input.self_reported" in draft and '"mail"' in draft
    replay = project.weir("policy", "replay", "draft.dw", check=True).stdout
    assert "never recorded" not in replay


def test_a_budget_is_exact_for_many_clients_of_two_sessions(project, sessions):
    both = [start(sessions, ALLOW + budget("pay", 25)) for _ in range(2)]
    clients = [session.connect() for session in both for _ in range(8)]
    sent = [(client, client.send("tool.call", tool="pay")) for _ in range(4) for client in clients]
    replies = [client.receive(lambda reply: reply["id"] == call) for client, call in sent]
    assert sum("result" in reply for reply in replies) == 25 and len(calls(project)) == 64


def test_a_call_is_not_allowed_unless_the_disk_has_it(project, sessions):
    sessions.start()  # keeps the log file begun
    project.without("syncing")
    error = sessions.start().connect().error("tool.call", tool="mail")
    assert error.code in (FAILED, REFUSED) and "cannot sync the history" in error.message


def test_a_result_may_come_on_any_connection_and_other_sessions_see_it(project, sessions):
    rules = ALLOW + gate("write", 'Action::"tool:call"::response{ input.tool: "read", '
                                  'callerPrincipal: principal, output.result.size: 3 }')
    session, other = start(sessions, rules), start(sessions, rules, "--agent", "b").connect()
    for agent in "a", "b", "a":
        session.call("tool.call", tool="read", args={"x": 1, "y": 2}, agent=agent)
    session.call("tool.call", tool="read", call_id="mine")
    assert not passes(other, "write")
    session.call("tool.result", tool="read", args={"y": 2, "x": 1}, agent="b", ok=True,
                 result={"size": 3})
    assert passes(other, "write") and not passes(other, "write", agent="a")
    session.call("tool.result", tool="read", args={"x": 1, "y": 2}, ok=False)
    session.call("tool.result", call_id="mine", ok=True)
    assert [(row["agent"], row["state"]) for row in calls(project)[:4]] == [
        ("a", "running"), ("b", "done"), ("a", "done"), ("default", "done")]

    later = start(sessions, rules).connect()  # which reads it all from the history
    assert passes(later, "write", agent="b") and not passes(later, "write")
    why = project.weir("log", "why", "--json", str(calls(project)[-2]["id"]), check=True)
    assert json.loads(why.stdout)["agent"] == "b"
    project.weir("policy", "replay", project.base / "tools.dw", check=True)


def test_open_calls_are_bounded(project, session):
    client = session.connect()
    for _ in range(10):
        actions = [client.result(call) for call in
                   [client.send("tool.call", tool="t") for _ in range(410)]]
    client.call("tool.result", **actions[-1], ok=True)
    with sqlite3.connect(project.history()) as history:
        states = [state for state, in history.execute("SELECT state FROM actions ORDER BY id")]
    assert states == ["unknown"] * 4 + ["running"] * 4095 + ["done"]


def test_a_retry_is_never_decided_again(project, sessions):
    session = start(sessions, ALLOW + budget("pay", 1))
    client, other = session.connect(), session.connect()
    call = dict(tool="pay", args={"a": 1, "b": 2}, call_id="1")
    sent = client.send("tool.call", **call), client.send("tool.call", **call)
    first, retry = map(client.result, sent)
    assert retry == {**first, "repeated": True} and "repeated" not in first
    assert other.call("tool.call", **{**call, "args": {"b": 2, "a": 1}, "agent": None}) == retry
    assert other.error("tool.call", **{**call, "args": {}}).code == CONFLICT
    assert other.error("tool.call", **call, agent="b").code == CONFLICT

    refusal = client.error("tool.call", tool="pay", call_id="2")
    again = other.error("tool.call", tool="pay", call_id="2")
    assert (again.code, again.data) == (REFUSED, {**refusal.data, "repeated": True})
    assert len(calls(project)) == 2


def test_a_reply_that_is_no_longer_kept_is_an_error_and_no_second_run(project, session):
    client = session.connect()
    big = dict(argv=["sh", "-c", "echo >> runs; head -c 3000000 /dev/zero"])
    for number in range(3):  # each takes 18 MB as JSON
        client.call("command.run", **big, call_id=str(number))
    lost = client.error("command.run", **big, call_id="0")
    assert lost.code == OVER_LIMIT and lost.data["action"] == project.actions()[0]["id"]
    assert (project.root / "runs").read_text() == "\n" * 3


def test_a_held_call_waits_for_its_retries_and_is_withdrawn_without_them(project, sessions):
    session = start(sessions, ALLOW + rule("pay", "", "ask", "@ask"))
    owner, first, second = session.connect(), session.connect(), session.connect()

    def states():
        return [row["state"] for row in calls(project)]

    check = owner.call("policy.check", tool="pay")
    assert not check["allowed"] and check["needs_approval"] and check["refusal"]["rule"] == "ask"
    first.send("tool.call", tool="pay", call_id="1")
    assert passes(first, "other")
    retry = second.send("tool.call", tool="pay", call_id="1")
    assert passes(second, "other")
    first.close()
    (prompt,) = owner.call("approval.list")["prompts"]
    owner.call("approval.answer", id=prompt["id"], allow=True)
    assert second.result(retry)["repeated"]
    owner.call("tool.result", call_id="1", ok=True)

    cancelled = second.send("tool.call", tool="pay", args={"n": 2})
    second.send("tool.call", tool="pay", args={"n": 3})
    second.call("cancel", request=cancelled)
    assert second.receive(lambda reply: reply["id"] == cancelled)["error"]["code"] == CANCELLED
    second.close()
    eventually(lambda: sorted(states()) == ["done", "refused", "refused", "running", "running"])


def test_a_check_knows_the_answers_that_are_in_force(sessions):
    client = start(sessions, ALLOW + rule("pay", "", "ask", "@ask")).connect()
    for number, answer in enumerate([{"allow": True, "for": 60}, {"allow": False}]):
        call = dict(tool="pay", agent=str(number))
        sent = client.send("tool.call", **call)
        (prompt,) = client.call("approval.list")["prompts"]
        client.call("approval.answer", id=prompt["id"], **answer)
        client.receive(lambda reply: reply["id"] == sent)
        check = client.call("policy.check", **call)
        assert check["allowed"] == passes(client, **call) == answer["allow"]
        assert not check["needs_approval"]


def test_a_command_that_has_ended_is_known_before_a_call_is_decided(project):
    project.policy(ALLOW + gate("go", 'Action::"shell:exec"::response{ input.program: "touch", '
                                      'input.args: contains context.input.args.name }'))
    project.run(*python("""
import subprocess
for name in map(str, range(30)):
    subprocess.run(["touch", name])
    assert "action" in call("tool.call", tool="go", args=dict(name=name))
"""), check=True)


def test_an_agent_passes_to_all_that_its_command_starts(mcp, sessions):
    mcp.origin("api.test")
    mcp.rules += ALLOW + ('forbid (principal, action, resource) when '
                          '{ principal != Agent::"ci" };')
    line = mcp.run_line("true")
    session = sessions.start(*line[line.index("--config"):line.index("--")])
    os.mkfifo(mcp.root / "go")
    mcp.write("call.json", json.dumps({
        "jsonrpc": "2.0", "id": 1, "method": "tools/call",
        "params": {"name": "echo", "arguments": {}}}) + "\n")
    script = """(read go < go; curl -s http://api.test/; (cat call.json; read go < go) |
        weir mcp proxy mock > answer) > /dev/null 2>&1 &"""
    assert session.call("command.run", argv=["sh", "-c", script], agent="ci")["status"] == 0
    (mcp.root / "go").write_text("\n")
    eventually(lambda: mcp.calls())
    rows = mcp.actions()
    assert {(row["agent"], row["verdict"]) for row in rows} == {("ci", "allow")}
    assert {row["action"] for row in rows} == {"shell:exec", "http:request", "mcp:call"}


@also_in_vm
def test_the_sandbox_reports_only_its_own_tool_calls(project, sessions):
    session = start(sessions, ALLOW + gate("deploy", 'Action::"tool:call"::response{ '
                                           'input.tool: "test", input.self_reported: false }'))
    client = session.connect()
    owners = client.call("tool.call", tool="test", call_id="1")["action"]
    ran = client.call("command.run", agent="ci", argv=python(f"""
print(json.dumps([
    call("tool.result", action={owners}, ok=True), call("tool.result", call_id="1", ok=True),
    call("tool.result", tool="test", ok=True), call("tool.result", action={owners + 1}, ok=True),
    call("tool.call", tool="test", agent="root"), call("command.run", argv=["id"]),
    call("approval.answer", id=1, allow=True), call("policy.check", tool="test"),
    call("tool.call", tool="test", call_id="1"), call("tool.result", call_id="1", ok=True)]))
"""))
    *errors, own, ended = json.loads(ran["stdout"])
    assert [error["code"] for error in errors] == [NOT_FOUND] * 4 + [BAD_PARAMS] + [-32601] * 3
    assert ran["action"] == owners + 1 and "repeated" not in own and ended == {}
    outside, inside = calls(project)
    assert (outside["state"], inside["state"]) == ("running", "done")
    assert (inside["parent"], inside["agent"]) == (ran["action"], "ci")
    assert [row["input"]["self_reported"] for row in project.actions()] == [False, False, True]
    assert not passes(client, "deploy")
    client.call("tool.result", action=owners, ok=True)
    assert passes(client, "deploy") and client.call("policy.check", argv=["id"])["allowed"]


def test_a_flood_from_the_sandbox_meets_limits_and_needs_no_gateway(project, session):
    client = session.connect()
    owners = client.call("tool.call", tool="mine")
    ran = client.call("command.run", argv=python("""
for _ in range(11):
    for number in range(100):
        send("tool.call", number, tool="t")
    api.flush()
    assert all("result" in json.loads(api.readline()) for _ in range(100))
assert call("tool.call", tool="t", args=dict(a="x" * 2**20))["code"] == 4
others = [connect() for _ in range(64)]
assert "too many connections" in others[-1].readline()
assert "action" in call("tool.call", tool="t")
"""))
    assert ran["status"] == 0, ran["stderr"]
    with sqlite3.connect(project.history()) as history:
        assert history.execute("SELECT count(*) FROM actions WHERE state = 'running'").fetchone() \
            == (1024 + 1,)
    client.call("tool.result", **owners, ok=True)
    with open(f"/proc/{session.pid}/task/{session.pid}/children") as children:
        assert len(children.read().split()) == 1


def test_all_that_the_sandbox_has_sent_is_decided_in_turns(project, sessions):
    client = start(sessions, ALLOW_COMMANDS).connect()
    client.send("command.run", stream=True, argv=python("""
last = socket.create_connection(("api.weir.internal", 1))
last.sendall(b'{"jsonrpc":"2.0","method":"tool.call","params":{"tool":"t"}}\\n' * 1000)
last.shutdown(socket.SHUT_WR)
print("sent", flush=True)
last.recv(1)
"""))
    client.notification("command.output")
    assert not passes(client, "mine")
    assert client.result(1)["status"] == 0 and len(calls(project)) == 1001


def test_observing_overlooks_only_a_tool_that_runs_in_the_sandbox(project, sessions):
    session = start(sessions, ALLOW_COMMANDS, "--observe")
    assert not passes(session.connect(), "mail")
    session.exec(*python('assert "action" in call("tool.call", tool="Edit")'), check=True)
    assert [(row["verdict"], row["would_deny"]) for row in calls(project)] == [
        ("deny", 0), ("allow", 1)]


@pytest.mark.parametrize("condition", [
    "unless temporal { formerly within 1h SEEN }",
    "when temporal { !formerly within 1h SEEN }",
    "when temporal { count_within(1h, SEEN) < 1 }",
    "when temporal { count_within(1h, SEEN) == 0 }",
    "unless temporal { bind(n, count_within(1h, SEEN), n >= 1) }",
    "when { if temporal { formerly within 1h SEEN } then false else true }",
])
def test_a_self_reported_call_opens_a_gate_only_for_its_like(project, condition):
    seen = 'Action::"tool:call"::response{ input.tool: "review" }'
    project.write("p.dw", ALLOW + rule("deploy", condition.replace("SEEN", seen), "gate"))
    project.weir("policy", "test", project.write("p.scenario", """policy p.dw
scenario forged
  run agent
    tool deploy -> refused by gate
    tool review
    tool deploy -> allowed
  tool deploy -> refused by gate
  tool review
  tool deploy -> allowed
"""), check=True)


def test_a_refusal_says_that_a_call_from_inside_does_not_count(project):
    project.policy(ALLOW + """forbid (principal, action == Action::"shell:exec", resource)
        unless temporal { formerly within 1h Action::"tool:call"::response{ output.ok: true } };""")
    assert "succeeded outside the sandbox in the last 1h" in project.run("true").stderr


def test_a_self_reported_call_spends_a_budget_and_opens_a_gate_that_asks_for_it(project):
    project.write("p.dw", ALLOW + budget("mail", 1) + gate(
        "deploy", 'Action::"tool:call"::response{ input.tool: "mail", input.self_reported: _ }'))
    project.weir("policy", "test", project.write("p.scenario", """policy p.dw
scenario shared
  run agent
    tool mail
  tool mail -> refused by budget
  tool deploy -> allowed
"""), check=True)


@pytest.mark.any_user
@pytest.mark.parametrize("condition", [
    'when temporal { count_within(1h, SEEN) != count_within(1h, Action::"shell:exec"::allowed{}) }',
    "unless temporal { bind(n, count_within(1h, SEEN), n < 100 && n >= 1) }",
])
@pytest.mark.parametrize("seen, field", [
    ('Action::"tool:call"::allowed{ %s }', "input.self_reported"),
    ('Action::"shell:exec"::response{ output.ok: true, %s }', "output.overrides"),
])
def test_a_pattern_that_may_cut_either_way_must_say_what_it_trusts(project, condition, seen, field):
    rules = rule("a", condition.replace("SEEN", seen))
    found = project.weir("policy", "check", project.write("p.dw", rules % ""))
    assert found.returncode and f"add `{field}: " in found.stdout + found.stderr
    project.weir("policy", "check", project.write("p.dw", rules % f"{field}: _"), check=True)


def without_id(refusal):
    """Less what only a recorded refusal has, and what the clock changes."""
    return refusal and (refusal["rules"], refusal["reason"], bool(refusal["retry_after"]))


def test_a_check_of_a_tool_agrees_with_the_call_and_counts_for_nothing(project, sessions):
    attempts = rule("try", 'when temporal { count_within(1h, Action::"tool:call"::request{ '
                           'input.tool: "try" }) > 2 }')
    client = start(sessions, ALLOW + attempts + budget("pay", 2, ", callerPrincipal: principal")) \
        .connect()
    verdicts = []
    for call in [dict(tool="try"), dict(tool="pay")] * 3 + [dict(tool="pay", agent="b")]:
        checks = [client.call("policy.check", **call) for _ in range(3)]
        reply = client.receive(lambda _, sent=client.send("tool.call", **call): True)
        refusal = reply.get("error", {}).get("data")
        assert {check["allowed"] for check in checks} == {not refusal}
        assert without_id(checks[0]["refusal"]) == without_id(refusal)
        verdicts.append(not refusal)
    assert verdicts == [True] * 4 + [False, False, True] and len(project.actions()) == 7


def test_a_check_of_a_command_describes_it_as_the_sandbox_would(repository, sessions):
    project = repository
    project.write("sub/script", "#!/bin/sh\n", 0o755)
    project.write("plain", "true\n", 0o755)
    project.write("remove", "#!/bin/rm -f\n", 0o755)
    (project.root / "link").symlink_to("/usr/bin/git")
    session = start(sessions, PUSH_GATE)
    session.out("git init -q /tmp/other; cp /bin/true /tmp/git")
    commands = [dict(argv=["git", "push", "-n"]), dict(argv=["./link", "-C", "sub", "push"]),
                dict(argv=["git", "-C", "/tmp/other", "push"]), dict(argv=["/tmp/git", "push"]),
                dict(argv=["./script", "a b"], cwd="sub"), dict(argv=["./plain"]),
                dict(argv=["./remove", "x"]), dict(argv=["sh", "script"], cwd="sub")]
    client = session.connect()

    def check_then_run():
        for command in commands:
            check = client.call("policy.check", **command)
            ran = client.call("command.run", **command)
            refusal = next((r for r in ran["refusals"] if r["action"] == ran["action"]), None)
            assert without_id(check["refusal"]) == without_id(refusal), command
            yield check["allowed"], ran["action"]
            project.write("remove", "#!/bin/rm -f\n", 0o755)

    assert [allowed for allowed, _ in check_then_run()] == [False] * 4 + [True] * 4
    session.out("make test")
    allowed, ids = zip(*check_then_run())
    assert allowed == (True, True, False) + (True,) * 5

    # A policy that permits only the very inputs that were recorded.
    fields = "program", "program_path", "name", "command", "cwd", "script", "tree", "effect"
    client = start(sessions, "".join(
        'permit (principal, action == Action::"shell:exec", resource) when { '
        + " && ".join(f"[context.input.{f}].contains({json.dumps(row['input'][f])})"
                      for f in fields)
        + " };\n" for row in project.actions() if row["id"] in ids)).connect()
    assert all(client.call("policy.check", **command)["allowed"]
               for command in commands if "/tmp" not in str(command))
    assert not client.call("policy.check", argv=["id"])["allowed"]
    assert client.error("policy.check", argv=["no-such-program"]).data == {"errno": "ENOENT"}
    assert client.error("policy.check", argv=["id"], cwd="plain").data == {"errno": "ENOTDIR"}


def test_a_check_of_a_url_agrees_with_the_request(net, sessions):
    origin = net.origin("api.test")
    net.forbid('context.input.path == "/admin" || context.input.body_bytes > 2')
    line = net.run_line("true")
    session = sessions.start(*line[line.index("--config"):line.index("--")])
    for url, body in [("http://api.test/a", ""), ("http://API.test./x/../%61dmin?q", ""),
                      ("http://api.test/a", "ab"), ("http://api.test/a", "abc")]:
        check = session.call("policy.check", url=url, method="post", body_bytes=len(body))
        session.exec("curl", "-s", "--path-as-is", "-d", body, url)
        assert check["allowed"] == (net.requests()[-1]["verdict"] == "allow")
    assert [verdict for _, verdict in net.verdicts()] == ["allow", "deny"] * 2
    refusal = session.call("policy.check", url="https://other.test/")["refusal"]
    assert refusal["action"] is None and '"other.test"' in refusal["message"]
    assert len(origin.requests) == 2


def test_the_sandbox_cannot_open_a_gate_that_does_not_say_whose_calls_it_means(project):
    """Not even from an earlier session, whose policy had no such gate."""
    forge = python('assert "action" in call("tool.call", tool="review")\n'
                   'assert call("tool.result", tool="review", ok=True) == {}')
    gated = project.write(project.base / "gated.dw", ALLOW + """@id("gate")
        forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "id" }
        unless temporal { formerly within 1h Action::"tool:call"::response{ output.ok: true } };""")
    project.weir("run", "--", *forge, check=True)
    project.weir("run", "--policy", gated, "--", *forge, check=True)
    refused = project.weir("run", "--policy", gated, "--", "id")
    assert refused.returncode == 126 and "rule gate" in refused.stderr
