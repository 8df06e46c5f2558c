"""What the views say of sessions, configurations, policies and approvals, case by case."""

import getpass
import hashlib
import json
import re
import select
import socket

import pytest
from conftest import ALLOW_COMMANDS, REFUSED, WEIR_FAILED, forbid
from test_approval import ASK_TOUCH, answer, prompts, sql

pytestmark = pytest.mark.any_user

TOKEN = "<secret:[0-9a-f]{16}>"


def picked(project, query):
    return [tuple(row.values()) for row in sql(project, query)]


def stock(project, query):
    return project.host("sqlite3", "-readonly", project.history(), query).stdout.split()


def kill(session):
    session.kill()
    assert select.select([session.process], [], [], 20)[0]


def test_a_session_says_who_ran_what_and_where(project):
    project.options = ["--agent", "coder", "--name", "build", "--observe"]
    project.sh("/bin/true; exit 7")
    (session,) = sql(project, "SELECT * FROM sessions")
    action = project.action(program="sh")
    assert session["time"] <= action["time"] <= action["ended"] <= session["ended"]
    assert f"weir {session['version']}" in project.weir("--version").stdout
    assert list(session["configuration"]) == ["limits"]
    assert session.items() >= dict(
        id=action["session"], policy=action["policy"], name="build", server=None, agent="coder",
        command="sh -c '/bin/true; exit 7'", user=getpass.getuser(), host=socket.gethostname(),
        workspace=str(project.root), isolation=project.isolation, image=None, observe=1,
        isolation_reason="asked for by name", ending="exited", status=7, ended_by=None).items()
    ((file, text),) = picked(project, "SELECT file, text FROM policies")
    assert file == "built-in" and hashlib.sha256(text.encode()).hexdigest() == session["policy"]


def test_a_local_server_has_a_session_of_its_own(mcp):
    mcp.connect()
    mcp.disconnect()
    ((server, command, configuration),) = picked(
        mcp, "SELECT server, command, configuration FROM sessions WHERE command NOTNULL")
    assert server == "mock" and list(configuration["mcp"]) == ["mock"]
    assert [(command,)] == picked(mcp, "SELECT command FROM commands WHERE parent ISNULL")


def test_each_way_of_ending_has_its_word(project, sessions):
    project.run("true")
    project.sh("kill -TERM $$")
    assert project.run("absent").returncode == 127
    stopped, killed = sessions.start(), sessions.start()
    stopped.exec("true")
    endings = "SELECT ending, status, ended NOTNULL, command FROM sessions ORDER BY time"
    assert picked(project, endings) == [
        ("exited", 0, 1, "true"), ("signalled", 143, 1, "sh -c 'kill -TERM $$'"),
        ("exited", 127, 1, None), ("running", None, 0, None), ("running", None, 0, None)]
    assert picked(project, "SELECT until FROM policies") == [(None,)]

    stopped.stop()
    kill(killed)
    assert picked(project, endings)[3:] == [("stopped", 0, 1, None), ("killed", None, 0, None)]
    assert stock(project, "SELECT ending FROM sessions ORDER BY time")[4] == "running"
    project.run("true")
    assert picked(project, endings)[4] == ("killed", None, 1, None)
    assert stock(project, "SELECT ending FROM sessions ORDER BY time")[4] == "killed"
    assert picked(project, "SELECT until FROM policies") == \
        picked(project, "SELECT max(ended) FROM sessions")


def test_a_session_that_weir_cannot_set_up_has_failed(project):
    project.without("notify")
    assert project.run("true").returncode == WEIR_FAILED
    assert picked(project, "SELECT ending, status FROM sessions") == [("failed", WEIR_FAILED)]


def test_a_limit_is_in_the_configuration_and_ends_a_session(project):
    project.configure(limits={"log": "1M", "time": "2h", "disk": "none"})
    project.sh("w=$(printf '%30000s' x); while /bin/true \"$w\"; do :; done; sleep 20")
    (session,) = sql(project, "SELECT * FROM sessions")
    limits = session["configuration"]["limits"]
    assert (limits["log"], limits["time"], limits.get("disk")) == (1 << 20, 7200, None)
    assert (session["ending"], session["ended_by"]) == ("limit", "log")
    assert picked(project, "SELECT session, name, most FROM limit_hits WHERE ended_session") == \
        [(session["id"], "log", 1 << 20)]


def test_the_configuration_holds_no_credential_wherever_it_was_put(project):
    """LEAK has no form and no telling name by which it could be recognised."""
    known = "ghp_" + "a1B2" * 9
    settings = {
        "env": {"pass": ["EDITOR"], "set": {"A": "LEAK", "B": "LEAK", "EMPTY": ""}},
        "files": {"hide": [f"cache/{known}", "café"]},
        "network": {"proxy": "http://LEAK:LEAK@127.0.0.1:9", "routes": {"a.test": "127.0.0.1:9"}},
        "secrets": {"KEY": {"from": "command:echo LEAK", "hosts": ["a.test"]},
                    "OTHER": {"from": "env:SOURCE", "hosts": ["a.test"]}},
        "mcp": {
            "env": {"command": ["serve", "LEAK", "--x=LEAK"], "env": {"set": {"C": "LEAK"}}},
            "far": {"url": "https://a.test:8443/LEAK/a@LEAK?x=LEAK", "headers": {"X-Tag": "LEAK"}},
            "bare": {"url": "https://a.test?LEAK"}}}
    path = project.write(project.base / "weir.json", "\ufeff" + json.dumps(settings) + "\r\n")
    project.options = ["--config", path]
    project.env["SOURCE"] = "LEAK-in-the-environment"
    project.run("true", check=True)
    project.run("true", check=True)
    project.options = []
    project.env["https_proxy"] = "LEAK:LEAK@127.0.0.1:7"
    project.run("true", check=True)

    first, again, plain = (row["configuration"] for row in
                           sql(project, "SELECT configuration FROM sessions ORDER BY time"))
    assert first == again and first["env"]["set"]["A"] == first["env"]["set"]["B"]
    assert stock(project, "SELECT count(*) FROM record WHERE kind = -12") == ["2"]
    first, plain = json.loads(re.sub(TOKEN, "*", json.dumps([first, plain])))
    assert first == {
        "file": str(path), "limits": plain["limits"],
        "env": {"pass": ["EDITOR"], "set": {"A": "*", "B": "*", "EMPTY": ""}},
        "files": {"hide": ["cache/*", "café"]},
        "network": {"routes": {"a.test": "127.0.0.1:9"}},
        "proxies": {"http": "http://*@127.0.0.1:9", "https": "http://*@127.0.0.1:9"},
        "secrets": {"KEY": {"from": "command:*", "hosts": ["a.test"]},
                    "OTHER": {"from": "env:SOURCE", "hosts": ["a.test"]}},
        "mcp": {"env": {"command": ["serve", "*", "*"], "env": {"set": {"C": "*"}}},
                "far": {"url": "https://a.test:8443/*", "headers": {"X-Tag": "*"}},
                "bare": {"url": "https://a.test?*"}}}
    assert plain["proxies"] == {"https": "http://*@127.0.0.1:7"}
    stored = b"".join(file.read_bytes() for file in project.history().parent.glob("history.db*"))
    assert b"LEAK" not in stored and known.encode() not in stored


def test_each_file_of_a_policy_is_given_back_as_it_was_written(project):
    rule = 'forbid (principal, action, resource) when { context.input.caller == "" };'
    texts = ["\ufeff// café 🌊\r\n" + ALLOW_COMMANDS, "", f'\n// "naïve" \\\n{rule}']

    def run_under(**files):
        project.options = [word for name, text in files.items()
                           for word in ("--policy", project.write(f"{name}.dw", text))]
        assert project.run("true").returncode == REFUSED

    run_under(a=texts[0], b=texts[1], c=texts[2])
    run_under(whole="".join(texts))
    policy = hashlib.sha256("".join(texts).encode()).hexdigest()
    assert picked(project, "SELECT policy, part, file, text FROM policies ORDER BY file") == [
        (policy, 1, "a.dw", texts[0]), (policy, 2, "b.dw", ""), (policy, 3, "c.dw", texts[2]),
        (policy, 1, "whole.dw", "".join(texts))]
    assert picked(project, "SELECT DISTINCT macros LIKE '%passed_within%' FROM policies") == [(1,)]
    assert picked(project, "SELECT rule, file, line FROM rule_hits ORDER BY id") == \
        [("c.dw:3", "c.dw", 3), ("whole.dw:5", "whole.dw", 5)]


def test_a_hit_names_the_line_that_its_rule_had_then(project):
    for above in ("", "\n\n\n"):
        project.options = ["--observe", "--policy", project.write("p.dw", above + forbid("true"))]
        project.run("true", check=True)
    assert picked(project, "SELECT verdict, would_deny, rule, line FROM rule_hits ORDER BY id") == \
        [("allow", 1, "no", 2), ("allow", 1, "no", 5)]
    assert picked(project, "SELECT * FROM refusals") == []


def test_a_grant_shows_who_made_and_revoked_it_and_what_it_covered(project, sessions):
    project.policy(ASK_TOUCH)
    session = sessions.start()
    client = session.connect()
    waiting = client.send("command.run", argv=["touch", "a"])
    (prompt,) = prompts(project)
    assert picked(project, "SELECT action_id, verdict, answer FROM approvals") == \
        [(prompt["action"], None, None)]
    assert picked(project, "SELECT verdict, rule FROM rule_hits") == [(None, "ask")]
    answer(project, "allow", prompt, "--for", "10m", "--scope", "rules", "--by", "Kim")
    client.result(waiting)
    client.call("command.run", argv=["touch", "b"])
    answer(project, "revoke", prompt, "--by", "Lee")

    first, second = project.actions()
    (row,) = sql(project, "SELECT * FROM approvals")
    assert row.pop("time") <= row.pop("answered") <= first["time"] <= row.pop("revoked")
    assert row == dict(
        id=prompt["id"], action_id=first["id"], session=first["session"], agent="default",
        action="shell:exec", summary="touch a", verdict="allow", rules=["ask"], answer="allow",
        user=getpass.getuser(), by="Kim", via="command", reason=None, seconds=600, scope="rules",
        revoked_by="Lee")
    assert picked(project, "SELECT id, approval, approver FROM rule_hits WHERE waived") == \
        [(action["id"], prompt["id"], getpass.getuser()) for action in (first, second)]


def test_each_cause_of_a_refusal_has_its_word(project, sessions):
    project.policy(ASK_TOUCH + """
forbid (principal, action == Action::"shell:exec", resource)
when { context.input.program == "id" };""")
    session, killed = sessions.start(), sessions.start()
    client = session.connect()
    client.error("tool.call", tool="unknown", args={})
    client.call("command.run", argv=["id"])
    twins = [client.send("command.run", argv=["touch", "twin"]) for _ in range(2)]
    answer(project, "allow", *prompts(project, waiting=2))
    assert sorted(client.result(twin)["status"] for twin in twins) == [0, REFUSED]
    waiting = client.send("command.run", argv=["touch", "no"])
    answer(project, "deny", *prompts(project))
    client.result(waiting)
    client.call("command.run", argv=["touch", "no"])
    client.send("command.run", argv=["touch", "stopped"])
    prompts(project)
    session.stop()
    killed.connect().send("command.run", argv=["touch", "killed"])
    prompts(project)
    kill(killed)

    expected = [("unknown", "no permit"), ("id", "rule"), ("touch twin", "no approval"),
                ("touch no", "person"), ("touch no", "person"), ("touch stopped", "no approval"),
                ("touch killed", "no approval")]
    assert picked(project, "SELECT summary, cause FROM refusals ORDER BY id") == expected
    project.without("memory-reads")
    project.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which would trace
    project.run("true")
    *same, (_, cause) = picked(project, "SELECT summary, cause FROM refusals ORDER BY id")
    assert (same, cause) == (expected, "fault")
    assert picked(project, "SELECT id FROM refusals ORDER BY id") == \
        picked(project, "SELECT id FROM actions WHERE verdict = 'deny' ORDER BY id")
