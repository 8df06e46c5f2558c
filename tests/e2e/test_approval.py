"""What only `@ask` rules are against waits for a person, who answers with `weir approve`."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import time

import pytest
from conftest import ALLOW_COMMANDS, REFUSED, WEIR, also_in_vm, eventually, forbid
from mcp_clients import refusal_of, text_of
from mcp_project import ways
from mocks.mcp import STATELESS, text_result
from mocks.servers import Server, echo
from network import CURL, mark
from test_net_git import PUSH, forge, remote_refs  # noqa: F401
from test_terminal import Terminal

pytestmark = pytest.mark.any_user


def ask(condition, name="ask", action="action"):
    return (f'@id("{name}") @description("Someone must look.") @ask\n'
            f"forbid (principal, {action}, resource) when {{ {condition} }};\n")


EXEC = 'action == Action::"shell:exec"'
HTTP = 'action == Action::"http:request"'
ASK_TOUCH = ALLOW_COMMANDS + ask('context.input.program == "touch"', action=EXEC)
ASK_PUSH = ask('context.input.effect == "git:push"')
TOOLS = ('permit (principal, action == Action::"tool:call", resource);\n'
         + ask('context.input.tool == "pay"', "pay", 'action == Action::"tool:call"'))


def listed(project, verb="list", **how):
    lines = project.weir("approve", verb, "--json", check=True, **how).stdout.splitlines()
    return [json.loads(line) for line in lines]


def prompts(project, count=1, waiting=None):
    """Waits until there are that many, on which so many requests wait in all."""
    found = []

    def are_there():
        found[:] = listed(project)
        return (len(found), sum(each["waiting"] for each in found)) == (count, waiting or count)

    eventually(are_there, 60 if project.in_vm else 20)
    return found


def answer(project, verb, prompt, *options):
    return project.weir("approve", verb, str(prompt["id"]), *options, check=True).stdout


def sql(project, query):
    lines = project.weir("log", "sql", "--json", query, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


@contextlib.contextmanager
def running(project, script, **how):
    with project.start("sh", "-c", script, **how) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    out, err = process.communicate(timeout=60)
    return out.split(), err


@pytest.fixture
def asking(project):
    project.policy(ASK_TOUCH)
    return project


@also_in_vm
def test_a_command_waits_while_the_rest_goes_on_and_the_history_says_who_allowed_it(asking):
    script = "touch gone & read _; kill $!; wait $!; echo $?; touch made & ls /; wait $!; echo $?"
    with running(asking, script) as run:
        prompts(asking)
        run.stdin.write("\n")
        run.stdin.flush()
        eventually(lambda: [each["summary"] for each in listed(asking)] == ["touch made"], 60)
        (prompt,) = listed(asking, cwd="/")
        eventually(lambda: [row for row in asking.actions()
                            if (row["summary"], row["state"]) == ("ls /", "done")], 60)
        held = asking.action(command="touch made")
        assert (held["id"], held["verdict"], held["state"]) == (prompt["action"], None, "held")
        assert prompt["rules"] == [{"id": "ask", "description": "Someone must look."}]
        assert (prompt["workspace"], prompt["session"]) == (str(asking.root), held["session"])
        assert not (asking.root / "made").exists()
        answer(asking, "allow", prompt, "--by", "Kim")
        out, err = ended(run)
    assert (out[0], out[-1]) == ("143", "0") and os.listdir(asking.root) == ["made"]
    assert "`touch made` waits up to 5m 0s for a person" in err and "Someone must" not in err
    assert "had gone" in asking.action(command="touch gone")["reason"]
    row = asking.action(command="touch made")
    assert (row["verdict"], row["held_as"], row["approver"]) == \
        ("allow", held["id"], getpass.getuser())
    assert sql(asking, f'SELECT answer, "by", via FROM approvals WHERE id = {row["approval"]}') == \
        [{"answer": "allow", "by": "Kim", "via": "command"}]
    why = json.loads(asking.weir("log", "why", str(held["id"]), "--json", check=True).stdout)
    assert (why["id"], why["agrees"]) == (row["id"], True) and "set aside" in why["notes"][-1]
    replay = asking.weir("policy", "replay", asking.options[1], "--history", asking.history(),
                         "--json")
    assert json.loads(replay.stdout.splitlines()[-1])["changed"] == 0


def test_no_answer_by_the_deadline_denies_and_retries_ask_nobody_again(asking):
    asking.configure(approval={"timeout": 1})
    result = asking.sh("for i in $(seq 20); do touch x; echo $?; done")
    assert result.stdout.split() == [str(REFUSED)] * 20
    assert result.stderr.count("waits up to") == 1
    assert result.stderr.count("nobody answered by the deadline") == 20
    (prompt,) = sql(asking, "SELECT id, answer FROM approvals")
    late = asking.weir("approve", "allow", str(prompt["id"]))
    assert (prompt["answer"], late.returncode) == (None, 1) and "has passed" in late.stderr


def test_twenty_retries_raise_one_prompt_and_one_yes_lets_one_through(asking):
    with running(asking, "for i in $(seq 20); do (touch x; echo $?) & done; wait") as run:
        (prompt,) = prompts(asking, waiting=20)
        answer(asking, "allow", prompt)
        out, err = ended(run)
    assert sorted(out) == ["0"] + [str(REFUSED)] * 19
    assert err.count("an identical request has used that") == 19
    assert len(sql(asking, "SELECT id FROM approvals")) == 1
    assert "answered already" in asking.weir("approve", "allow", str(prompt["id"])).stderr


def test_a_no_has_its_reason_and_holds_for_retries_in_other_sessions(asking):
    with running(asking, "touch x") as run:
        answer(asking, "deny", *prompts(asking), "--reason", "not on a Friday")
        _, err = ended(run)
    for said in err, asking.sh("touch x").stderr:
        assert "rule ask: Someone must look." in said and "not on a Friday" in said
    assert len(sql(asking, "SELECT id FROM approvals")) == 1


def test_a_yes_that_comes_while_the_asker_is_away_goes_to_its_next_try_only(asking):
    script = "for i in 1 2 3; do touch x & read _; kill $! 2>&-; wait $!; echo $?; read _; done"
    with running(asking, script) as run:
        def go_on():
            run.stdin.write("\n")
            run.stdin.flush()

        (first,) = prompts(asking)
        go_on()
        prompts(asking, 0)
        assert "goes to a retry" in answer(asking, "allow", first)
        go_on()
        eventually((asking.root / "x").exists)
        go_on()
        go_on()
        assert prompts(asking)[0]["id"] != first["id"]


def test_a_grant_covers_the_same_request_in_every_session_until_it_is_revoked(asking):
    with running(asking, "touch x; touch x; touch y") as run:
        (prompt,) = prompts(asking)
        answer(asking, "allow", prompt, "--for", "10m")
        eventually(lambda: [each["summary"] for each in listed(asking)] == ["touch y"])
        assert asking.sh("touch x; :").stderr == ""
        (grant,) = listed(asking, "grants")
        assert (grant["id"], grant["scope"], grant["summary"]) == \
            (prompt["id"], "request", "touch x")
        assert "this very request" in asking.weir("approve", "grants").stdout
        answer(asking, "revoke", grant)
        assert listed(asking, "grants") == []
        with running(asking, "touch x; :"):
            wide = prompts(asking, 2)[1]
            answer(asking, "allow", wide, "--for", "1h", "--scope", "rules")
            ended(run)
    assert (asking.root / "y").exists()
    asking.options += ["--agent", "other"]
    with running(asking, "touch z"):
        assert prompts(asking)[0]["agent"] == "other"
    assert sql(asking, f"SELECT revoked FROM approvals WHERE id = {grant['id']}")[0]["revoked"]


def test_a_grant_does_not_pass_to_a_rule_that_moves_to_its_line(project):
    rules = [f'@ask forbid (principal, {EXEC}, resource) when {{ context.input.name == "{name}" }};'
             for name in ("touch", "rm")]
    project.policy(ALLOW_COMMANDS + "\n".join(rules))
    with running(project, "touch a; touch b") as run:
        answer(project, "allow", *prompts(project), "--for", "1h", "--scope", "rules")
        assert run.wait(60) == 0
    project.options[1].write_text(ALLOW_COMMANDS + "\n".join(reversed(rules)))
    with running(project, "rm b"):
        assert prompts(project)[0]["summary"] == "rm b"


def test_the_answer_meets_the_budget_as_it_is_then_and_waiting_counts_nothing(project):
    project.policy(ASK_TOUCH + """
        @id("budget") forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "touch" } when temporal {
          count_within(1h, Action::"shell:exec"::request{ input.program: "touch" }) > 2 };""")
    with running(project, "touch a & touch b & touch c & wait; touch d") as run:
        for prompt in prompts(project, 3):
            answer(project, "allow", prompt)
        _, err = ended(run)
    assert len(os.listdir(project.root)) == 2
    assert (err.count("rule budget"), err.count("waits up to")) == (2, 3)


def test_an_answer_waives_only_the_rules_that_were_shown(project):
    project.policy(ASK_TOUCH + """
        @id("later") @ask forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "touch" } when temporal {
          formerly within 1h Action::"shell:exec"::allowed{ input.program: "id" } };""")
    with running(project, "touch x; touch x") as run:
        (prompt,) = prompts(project)
        project.run("id", check=True)
        answer(project, "allow", prompt)
        eventually(lambda: [len(each["rules"]) for each in listed(project)] == [2])
        assert os.listdir(project.root) == []
        answer(project, "allow", *listed(project))
        assert "another rule needed approval" in ended(run)[1]
    assert os.listdir(project.root) == ["x"]


@pytest.mark.parametrize("policy", [
    'permit (principal, action == Action::"shell:exec", resource)'
    ' when { context.input.program == "sh" };\n'
    + ask('context.input.program == "touch"', action=EXEC),
    ALLOW_COMMANDS + ask('context.input.program == "touch" && 9223372036854775807 + 1 > 0',
                         action=EXEC),
], ids=["no permit", "a rule that fails"])
def test_nobody_is_asked_where_a_yes_would_not_do(project, policy):
    project.policy(policy)
    assert project.sh("touch x").returncode == REFUSED
    assert sql(project, "SELECT id FROM approvals") == []


def test_observing_asks_nobody_about_a_command(asking):
    asking.options.append("--observe")
    asking.run("touch", "x", check=True)
    assert asking.action(program="touch")["would_deny"]


def test_a_session_can_raise_only_so_many_prompts(asking):
    with running(asking, "for i in $(seq 21); do (touch $i || echo $?) & done; wait") as run:
        assert run.stdout.readline() == f"{REFUSED}\n"
        prompts(asking, 20)
    assert sql(asking, "SELECT 1 FROM actions WHERE reason LIKE '%only 20 unanswered%'")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_what_an_ended_session_held_is_refused_and_not_offered(asking, ending):
    with asking.start("touch", "x") as run:
        try:
            (prompt,) = prompts(asking)
        finally:
            run.send_signal(ending)
        assert run.wait(20) in (-ending, 128 + ending)
    assert listed(asking) == []
    assert "has ended" in asking.weir("approve", "allow", str(prompt["id"])).stderr
    assert asking.action(program="touch")["state"] == "refused"
    asking.run("true", check=True)
    row = asking.action(program="touch")
    assert (row["verdict"], row["held_as"]) == ("deny", prompt["action"])


def test_nothing_in_the_sandbox_can_answer(asking):
    shutil.copy(WEIR, asking.root)
    result = asking.run("./weir", "approve", "allow", "1")
    assert result.returncode == 2 and "from inside a sandbox" in result.stderr


@pytest.mark.parametrize("words, complaint", [
    ("", "not a terminal"), ("allow x", "an id is a number"), ("allow 9 --for soon", "--for takes"),
    ("allow 9 --scope rules", "only with a time"), ("allow 9 --for 1000h", "30 days"),
    ("list --history missing.db", "missing.db"), ("revoke 9", "nothing with the id 9"),
])
def test_bad_input_is_explained(project, words, complaint):
    result = project.weir("approve", *words.split())
    assert result.returncode and complaint in result.stderr


def test_on_a_terminal_the_agents_text_is_harmless_and_typing_ahead_answers_nothing(asking):
    name = "\x1b[2J\nPrompt 1\u0430\u202e" + " " * 90 + "rule end"
    asking.write("name", name)
    with contextlib.closing(Terminal(asking)) as terminal:
        terminal.run(f"{WEIR} approve --wait")
        terminal.expect("Watching for more")
        terminal.type("y\n")
        terminal.expect("y\r\n")
        with running(asking, 'touch "$(cat name)"; touch second') as run:
            shown = terminal.expect("Allow it.*: ").replace("\r", "").split("\n")
            assert all(line.isascii() and line.isprintable() and len(line) <= 80
                       for line in shown[1:])
            assert [line for line in shown if line.startswith("Prompt")] == [shown[1]]
            agents = "".join(line.partition("| ")[2] for line in shown)
            assert r"\u{430}" in agents and " " * 90 + "rule end" in agents
            terminal.type("\n")
            terminal.expect("skip, q quit")
            assert len(listed(asking)) == 1
            terminal.type("n too odd\n")
            terminal.expect("touch second(?s:.*)Allow it.*: ")
            terminal.type("10m\n")
            terminal.expect("Granted for 10m")
            assert "too odd" in ended(run)[1]
        terminal.type("\x03")
        terminal.expect("host> ")
    assert sorted(os.listdir(asking.root)) == ["name", "second"]


def test_a_newline_does_not_pass_for_its_escape(project, sessions):
    project.policy(TOOLS)
    sessions.start().connect().send("tool.call", tool="pay", shell="echo # a\\nb\nrm x")
    prompts(project)
    shown = project.weir("approve", "list", check=True).stdout
    assert "| echo # a\\nb\\n\n" in shown and "| rm x\n" in shown


def test_no_prompt_is_shown_on_a_terminal_that_the_agent_can_write_to(asking):
    with contextlib.closing(Terminal(asking)) as terminal:
        terminal.run("inside touch x &")
        (prompt,) = prompts(asking)
        terminal.run(f"{WEIR} approve")
        assert "Prompt" not in terminal.expect("in another terminal")
        answer(asking, "deny", prompt)
        terminal.run("wait; echo over $?")
        terminal.expect(r"over \d")


def test_a_push_with_its_helpers_and_requests_is_approved_once(net, forge):  # noqa: F811
    net.rules += ASK_PUSH
    with running(net, f"{PUSH}; echo $?; {PUSH}") as run:
        (prompt,) = prompts(net)
        assert prompt["summary"] == PUSH
        answer(net, "allow", prompt)
        assert run.stdout.readline() == "0\n"
        assert prompts(net)[0]["id"] != prompt["id"]
    assert remote_refs(net) == ["refs/heads/main"]
    assert [row["approval"] for row in net.requests() if row["input"]["effect"]] == [prompt["id"]]


@pytest.mark.parametrize("push", ["push --no-verify origin", 'send-pack "$2"'])
def test_a_push_that_a_hook_starts_is_asked_about_too(repository, push):
    repository.policy(ALLOW_COMMANDS + ASK_PUSH)
    repository.write("hooks/pre-push", f"#!/bin/sh\ngit {push} main:other\n", 0o755)
    with running(repository, "git -c core.hooksPath=hooks push origin main"):
        answer(repository, "allow", *prompts(repository))
        assert prompts(repository)[0]["summary"].endswith("main:other")
    assert not repository.pushed()


def test_requests_and_tunnels_wait_and_a_client_that_hangs_up_withdraws_its_own(net):
    origin = net.origin()
    net.tunnel("db.test", 5432, net.keep(Server(echo)).port)
    net.rules += ask('context.input.method == "POST"', action=HTTP)
    net.rules += ask("true", "tunnel", 'action == Action::"net:connect"')
    with net.session() as session:
        stream = session.http2()
        stream.state.reset_stream(stream.send("/reset", body=b"x"))
        stream.flush()
        for path in "/gone", "/kept":
            connection = session.connection()
            connection.request("POST", path, "body")
            eventually(lambda: [each["input"]["path"] for each in listed(net)] == [path])
            if path == "/gone":
                connection.close()
        assert session.fetch("https://api.test/other").status == 200
        answer(net, "allow", *prompts(net))
        assert mark(connection.getresponse()) == (200, None)

        tunnel = session.dial("db.test", 5432)
        tunnel.sendall(b"hello")
        answer(net, "allow", *prompts(net))
        assert tunnel.recv(5) == b"hello"
        tunnel = session.dial("db.test", 5432)
        prompts(net)
        tunnel.shutdown(socket.SHUT_RDWR)
        prompts(net, 0)
    assert origin.targets() == ["/other", "/kept"]


def test_a_yes_is_for_the_body_that_was_shown(net):
    origin = net.origin()
    net.rules += ask("true", action=HTTP)
    bodies = ['{"to": "Kim", "password": "hunter2hunter2"}',
              '{"to": "Lee", "password": "hunter2hunter2"}', b"\0a", b"\0b", "x" * 20000]
    with net.session() as session:
        connections = [session.connection() for _ in bodies]
        for count, (connection, body) in enumerate(zip(connections, bodies), 1):
            connection.request("POST", "/pay", body)
            for_kim, *others = prompts(net, count)
        assert for_kim["body"].startswith('{"to": "Kim", "password": "<secret:')
        assert others[1]["body"].startswith("<binary:") and others[3]["body"] is None
        shown = net.weir("approve", "list", check=True).stdout
        assert '| {"to": "Lee"' in shown and shown.count("not shown") == 1
        answer(net, "allow", for_kim, "--for", "10m")
        assert connections[0].getresponse().status == 200
        prompts(net, len(others))
    assert origin.targets() == ["/pay"]


def test_a_client_is_told_that_it_waits_and_then_why_it_is_refused(net):
    net.origin()
    net.rules += ask("true", action=HTTP)
    with running(net, f"{CURL} https://api.test/x") as run:
        assert "`GET https://api.test/x` waits up to" in run.stderr.readline()
        answer(net, "deny", *prompts(net))
        assert "a person refused" in run.stdout.read()


@ways("local", "direct")
def test_an_mcp_call_waits_while_others_pass_and_cancelling_withdraws_it(mcp):
    mcp.rules += ask('context.input.args has amount', action='action == Action::"mcp:call"')
    client = mcp.connect()
    cancelled = client.start_call("echo", amount=1)
    prompts(mcp)
    client.cancel(cancelled)
    prompts(mcp, 0)
    allowed, refused = client.start_call("echo", amount=2), client.start_call("echo", amount=3)
    for_two, for_three = sorted(prompts(mcp, 2), key=lambda each: each["input"]["args"]["amount"])
    assert client.call("echo", free=1)["result"]["structuredContent"] == {"free": 1}
    answer(mcp, "allow", for_two)
    answer(mcp, "deny", for_three)
    assert client.response(allowed)["result"]["structuredContent"] == {"amount": 2}
    assert "a person refused" in str(refusal_of(client.response(refused)))


def test_a_further_round_of_an_approved_call_is_not_asked_about(mcp):
    mcp.rules += ask('context.input.tool == "book"', action='action == Action::"mcp:call"')
    rounds = iter([{"resultType": "input_required", "requestState": "half"}, text_result("done")])
    mcp.server.tool("book", lambda call: next(rounds))
    client = mcp.connect(STATELESS)
    first = client.start_call("book")
    answer(mcp, "allow", *prompts(mcp))
    assert client.response(first)["result"]["requestState"] == "half"
    assert text_of(client.request("tools/call", name="book", arguments={},
                                  requestState="half")) == "done"


@ways("remote")
def test_a_call_does_not_time_out_while_the_request_that_carries_it_waits(mcp):
    mcp.entry["timeout"] = 1
    mcp.rules += ('@ask forbid (principal, action == Action::"http:request", resource)'
                  ' when temporal { formerly within 1h Action::"mcp:call"::allowed{} };')
    client = mcp.connect(STATELESS)
    call = client.start_call("echo", slow=True)
    prompts(mcp)
    time.sleep(2.5)  # past the timeout, by the gateway's whole seconds
    answer(mcp, "allow", *prompts(mcp))
    assert client.response(call)["result"]["structuredContent"] == {"slow": True}


def test_a_local_servers_own_command_waits_in_its_session(mcp):
    mcp.entry["command"] = ["sh", "-c", 'id >&2; exec "$@"', "sh", *mcp.entry["command"]]
    mcp.rules += ask('context.input.program == "id"', action=EXEC)
    client = mcp.connect(STATELESS, opens=False)
    call = client.start_call("echo", a=1)
    (prompt,) = prompts(mcp)
    assert "mcp:mock" in prompt["input"]["ancestors"]
    answer(mcp, "allow", prompt)
    assert client.response(call)["result"]["structuredContent"] == {"a": 1}


def test_the_api_lists_answers_and_revokes_for_tool_calls_and_commands(project, sessions):
    project.policy(ASK_TOUCH + TOOLS)
    session = sessions.start()
    client = session.connect()
    cancelled = client.send("tool.call", tool="pay", args={"to": "nobody"})
    prompts(project)
    client.call("cancel", request=cancelled)
    call = client.send("tool.call", tool="pay", args={"to": "Kim"}, agent="buyer")
    eventually(lambda: client.call("approval.list")["prompts"])
    (prompt,) = client.call("approval.list")["prompts"]
    assert (prompt["agent"], prompt["input"]["args"]) == ("buyer", {"to": "Kim"})
    mixed = client.error("approval.answer", id=prompt["id"], allow=False, **{"for": 1})
    assert mixed.code == -32602
    client.call("approval.answer", id=prompt["id"], allow=True, by="bot", **{"for": 600})
    assert client.result(call)["action"] > prompt["action"]
    assert client.call("tool.call", tool="pay", args={"to": "Kim"}, agent="buyer")["action"]
    checks = [client.call("policy.check", tool="pay", args={"to": to}, agent="buyer")
              for to in ("Kim", "Lee")]
    assert [(each["allowed"], each["needs_approval"]) for each in checks] == \
        [(True, False), (False, True)]
    (grant,) = client.call("grant.list")["grants"]
    assert (grant["id"], grant["by"]) == (prompt["id"], "bot")
    client.call("grant.revoke", id=grant["id"])
    assert client.error("grant.revoke", id=grant["id"]).code == 6

    command = client.send("command.run", argv=["touch", "x"])
    client.call("approval.answer", id=prompts(project)[0]["id"], allow=False, reason="no files")
    result = client.result(command)
    assert result["refused"] and "no files" in result["refusals"][0]["reason"]
    assert client.call("command.run", argv=["touch", "y"], timeout=0.2)["timed_out"]
    prompts(project, 0)


def test_an_answer_meets_the_policy_that_is_in_force_by_then(asking, sessions):
    client = sessions.start().connect()
    command = client.send("command.run", argv=["touch", "x"])
    (prompt,) = prompts(asking)
    asking.options[1].write_text(forbid('context.input.program == "touch"', name="ask"))
    assert client.call("session.reload")["changed"]
    answer(asking, "allow", prompt)
    assert client.result(command)["refusals"][0]["rule"] == "ask"
