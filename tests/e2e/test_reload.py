"""`weir session reload` puts a new policy in force whole, or not at all."""

import hashlib
import json
import os
import sqlite3
import threading
from pathlib import Path

import pytest
from conftest import ALLOW_COMMANDS, REFUSED, eventually, forbid
from mcp_clients import LineClient, refusal_of, text_of
from network import CURL
from sessions import ApiError
from test_approval import EXEC, HTTP, answer, ask, prompts

pytestmark = pytest.mark.any_user


def permit_tool(name):
    return (f'@id("{name}") permit (principal, action == Action::"tool:call", resource)'
            f' when {{ context.input.tool == "{name}" }};\n')


def budget(limit, window="1h"):
    count = f'count_within({window}, Action::"tool:call"::allowed{{}})'
    return ('@id("budget") forbid (principal, action == Action::"tool:call", resource)'
            f" when temporal {{ {count} >= {limit} }};\n")


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def allows(caller, tool):
    try:
        return bool(caller.call("tool.call", tool=tool, args={}))
    except ApiError as error:
        assert error.code == 1, error
        return False


def start_under(sessions, text):
    """With its policy where no sandbox reaches."""
    path = sessions.project.write(sessions.project.base / "policy.dw", text)
    return sessions.start("--policy", path), path


def start_networked(sessions):
    line = sessions.project.run_line()
    return sessions.start(*line[line.index("--config"):-1])


def reload(session, *options):
    return session.project.weir("session", "reload", session.name, *options)


def reload_rules(session):
    project = session.project
    project.write(project.base / "policy.dw", project.rules)
    assert session.call("session.reload")["changed"]


def query(project, sql):
    listing = project.weir("log", "sql", "--json", sql, check=True).stdout
    return [tuple(json.loads(line).values()) for line in listing.splitlines()]


def test_each_action_is_recorded_and_explained_under_the_policy_of_its_time(project, sessions):
    first, second = permit_tool("a"), permit_tool("b")
    session, path = start_under(sessions, first)
    assert "still has" in reload(session).stdout
    for text in first, second, first:
        path.write_text(text)
        assert reload(session).stdout.endswith(f" the policy {sha256(text)[:12]}\n")
        assert session.call("session.info")["policy"] == sha256(text)
        assert (allows(session, "a"), allows(session, "b")) == (text == first, text == second)

    rows = project.actions()
    assert [row["policy"] for row in rows] == [
        sha256(text) for text in (first, second, first) for _ in "ab"]
    assert query(project, "SELECT session, policy FROM reloads") == [
        (session.info["id"], sha256(text)) for text in (second, first)]
    for row in rows:
        why = json.loads(project.weir("log", "why", "--json", str(row["id"])).stdout)
        assert (why["policy"], why["agrees"]) == (row["policy"], True)


def test_a_bad_policy_gives_the_usual_diagnostic_and_changes_nothing(project, sessions):
    session, path = start_under(sessions, permit_tool("a"))
    for text in ["permit (principal", permit_tool("b").replace("input.tool", "input.tol"),
                 'forbid (principal, action == Action::"fs:read", resource);', None]:
        path.unlink() if text is None else path.write_text(text)
        usual = project.weir("run", "--policy", path, "--", "true").stderr.removeprefix("weir: ")
        failed = reload(session)
        assert (failed.returncode, failed.stderr) == (
            2, "weir: the old policy stays in force: " + usual)
    os.mkfifo(path)
    assert "not a regular file" in reload(session).stderr
    assert allows(session, "a") and not query(project, "SELECT * FROM reloads")


def test_a_history_that_cannot_record_the_change_leaves_the_old_policy(project, sessions):
    session, path = start_under(sessions, permit_tool("a") + budget(2))
    assert allows(session, "a")
    path.write_text(permit_tool("b"))
    history = sqlite3.connect(project.history(), isolation_level=None)
    history.execute("CREATE TRIGGER full BEFORE INSERT ON record WHEN new.kind = 2 AND new.session"
                    " BEGIN SELECT raise(ABORT, 'no room'); END")
    assert "no room" in reload(session).stderr
    assert [allows(session, tool) for tool in "baa"] == [False, True, False]
    history.execute("DROP TRIGGER full")
    history.close()
    assert reload(session).returncode == 0 and allows(session, "b")


def test_budgets_carry_on_and_a_new_rule_knows_the_past(sessions):
    session, path = start_under(sessions, permit_tool("a"))
    client = session.connect()
    assert all(allows(client, "a") for _ in range(40))
    for rule, passes in [(budget(42), 2), (budget(43), 1), (budget(45, "2h"), 2)]:
        path.write_text(permit_tool("a") + rule)
        client.call("session.reload")
        assert [allows(client, "a") for _ in range(3)] == [n < passes for n in range(3)]


def test_the_workspaces_files_must_be_trusted_and_only_rules_may_change(project, sessions):
    def configure(**settings):
        project.write("weir.json", json.dumps({"policy": ["policy.dw"], **settings}))
        project.weir("trust", check=True)

    project.write("policy.dw", permit_tool("a"))
    configure(env={"set": {"A": "1"}})
    session = sessions.start()
    project.write("policy.dw", permit_tool("b"))
    untrusted = reload(session, "--accept", sha256(permit_tool("b"))).stderr
    assert f"+{permit_tool('b')}" in untrusted and "Run `weir trust`" in untrusted

    configure(files={"hide": [".env"]})
    assert 'weir.json has changed in "files", "env", and a running' in reload(session).stderr
    project.write("new.dw", permit_tool("c"))
    configure(env={"set": {"A": "1"}}, policy=["policy.dw", "new.dw"])
    assert "new.dw lies where the sandbox can write" in reload(session).stderr
    assert [allows(session, tool) for tool in "abc"] == [True, False, False]

    outside = project.write(project.base / "new.dw", permit_tool("c"))
    configure(env={"set": {"A": "1"}}, policy=[str(outside)])
    assert reload(session).returncode == 0
    assert [allows(session, tool) for tool in "abc"] == [False, False, True]


def test_a_flags_file_that_another_sandbox_has_written_must_be_accepted(project, sessions):
    session = sessions.start("--policy", project.write("p.dw", permit_tool("a")))
    project.out("cat >p.dw", input=permit_tool("b"))
    error = session.connect().error("session.reload", accept=[sha256(permit_tool("c"))])
    assert (error.code, error.data["accept"]) == (2, [sha256(permit_tool("b"))])
    assert f"-{permit_tool('a')}+{permit_tool('b')}" in error.data["difference"]
    assert not allows(session, "b")
    assert reload(session, *error.message.split()[-2:]).returncode == 0 and allows(session, "b")
    project.write("p.dw", permit_tool("a"))  # nor may an agent bring the old one back
    assert "--accept" in reload(session).stderr


def test_a_policy_that_came_through_a_pipe_is_kept(project, sessions):
    path = project.write(project.base / "policy.dw", permit_tool("b"))
    session = sessions.start("--policy", "/dev/stdin", "--policy", path, input=permit_tool("a"))
    for tool in "cd":
        path.write_text(permit_tool(tool))
        assert reload(session).returncode == 0
        assert allows(session, "a") and allows(session, tool) and not allows(session, "b")


def test_concurrent_decisions_see_one_policy_or_the_other_and_nothing_leaks(project, sessions):
    texts = {name: permit_tool("t").replace('@id("t")', f'@id("{name}")') + budget(10**6, window)
             for name, window in [("one", "1h"), ("two", "2h")]}
    project.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    session, path = start_under(sessions, texts["one"])
    done, failures = threading.Event(), []

    def decide(client):
        while not done.is_set():
            failures.extend([] if allows(client, "t") else ["refused"])

    def reload_many(count, client=session.connect()):
        for name in ["two", "one"] * count:
            path.write_text(texts[name])
            assert client.call("session.reload") == {"policy": sha256(texts[name]), "changed": True}

    def pairs():
        return query(project, "SELECT DISTINCT json_extract(rules, '$[0]'), policy FROM actions")

    threads = [threading.Thread(target=decide, args=[session.connect()]) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: reload_many(5) or len(pairs()) > 1)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures
    assert sorted(pairs()) == [(name, sha256(text)) for name, text in texts.items()]

    def usage():
        process = Path("/proc", str(session.pid))
        return (len(os.listdir(process / "fd")), int((process / "statm").read_text().split()[1]))

    texts = {name: text + "// padding\n" * 10000 for name, text in texts.items()}
    reload_many(10)
    descriptors, pages = usage()
    reload_many(25)
    assert usage()[0] == descriptors and usage()[1] < pages + 1000


def test_grammars_change_while_commands_that_they_described_run_on(project, sessions):
    def describe(effect):
        return project.write(project.base / "tools.json", json.dumps(
            {"ship": {"commands": {"release": {"options": ["-n --now"], "effect": effect}}}}))

    project.install("ship", "#!/bin/sh\necho waiting; read line; exec true\n")
    project.configure(grammars=[str(describe("git:commit"))])
    session, path = start_under(sessions, forbid('context.input.effect == "package:publish"'))
    with session.spawn("ship", "release", "-n") as running:
        assert running.stdout.readline() == "waiting\n"
        for effect in "git:push", "package:publish":
            describe(effect)
            assert session.call("session.reload")["changed"]
        running.communicate("\n")
    assert running.returncode == 0
    assert project.action(program="true")["input"]["ancestor_effects"] == ["git:commit"]
    assert session.exec("ship", "release").returncode == REFUSED

    path.write_text(forbid('context.input.program == "pip3"'))  # which is respelt
    project.install("pip3", "#!/bin/sh\n")
    assert reload(session).returncode == 0 and session.exec("pip3").returncode == REFUSED
    why = project.weir("log", "why", "--json", str(project.actions()[-1]["id"])).stdout
    assert json.loads(why)["agrees"]


def test_a_running_gateway_looks_for_what_the_new_rules_read(net, sessions):
    origin = net.origin()
    session = start_networked(sessions)
    post = f"{CURL} -d someone@example.com http://api.test/"
    session.out(post)
    net.forbid('context.input.detected.contains("email")')
    reload_rules(session)
    assert "its `detected` is" in session.out(post)
    assert len(origin.targets()) == 1
    assert [row["input"]["detected"] for row in net.requests()] == [["unscanned"], ["email"]]


def test_mcp_clients_and_the_sessions_of_servers_follow(mcp, sessions):
    """The server's shell runs `id` for each line that it is sent."""
    mcp.settings["mcp"]["shell"] = {
        "command": ["sh", "-c", 'while read line; do id -u >/dev/null; echo "ran $?" >&2; done']}
    session = start_networked(sessions)

    def connect(name):
        client = LineClient(session.spawn("weir", "mcp", "proxy", name))
        mcp.opened.callback(client.close)
        return client

    def has_id_run(client):
        before = len(verdicts())
        client.notify("notifications/initialized")
        eventually(lambda: len(verdicts()) > before)
        return verdicts()[-1] == "allow"

    def verdicts():
        return [row["verdict"] for row in mcp.actions() if row["input"].get("program") == "id"]

    early, client = connect("shell"), connect("mock")
    client.open()
    assert has_id_run(early) and "say" in client.tools()
    assert text_of(client.call("say", text="hello")) == "hello"

    mcp.forbid_calls('context.input.tool == "say"')
    mcp.rules += forbid('context.input.program == "id"', "no-id").removeprefix(ALLOW_COMMANDS)
    reload_rules(session)
    client.take("notifications/tools/list_changed")
    assert "say" not in client.tools() and refusal_of(client.call("say", text="hello"))
    assert not has_id_run(early) and not has_id_run(connect("shell"))
    assert {row["policy"] for row in mcp.actions() if row["verdict"] == "deny"} == {
        sha256(mcp.rules)}
    assert len(query(mcp, "SELECT * FROM reloads")) == 3


def test_what_waits_for_approval_is_judged_wholly_by_the_new_rules(net, sessions):
    origin = net.origin()
    grammar = net.write(net.base / "tools.json", "{}")
    net.settings["grammars"] = [str(grammar)]
    net.rules += ask('context.input.program == "touch"', action=EXEC) + ask("true", "http", HTTP)
    session = start_networked(sessions)
    client = session.connect()
    scripts = ["touch kept", "touch banned", "touch reread",
               f"{CURL} -d someone@example.com http://api.test/"]
    calls = [client.send("command.run", argv=["sh", "-c", script]) for script in scripts]
    waiting = prompts(net, len(scripts))

    grammar.write_text('{"touch": {"commands": {"reread": {"effect": "git:push"}}}}')
    net.forbid('context.input.detected.contains("email")')
    net.rules += forbid('context.input.args.contains("banned")', "ban").removeprefix(ALLOW_COMMANDS)
    reload_rules(session)
    for prompt in waiting:
        answer(net, "allow", prompt)
    kept, banned, reread, posted = map(client.result, calls)
    assert kept["status"] == 0 and banned["refusals"][-1]["rule"] == "ban"
    assert "reads it differently" in reread["stderr"] and "send it again" in posted["stdout"]
    assert os.listdir(net.root) == ["kept"] and not origin.targets()
