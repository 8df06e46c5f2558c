"""`--observe` lets through the commands and calls that rules refuse, but opens no network."""

import json

import pytest
from conftest import ALLOW_COMMANDS, REFUSED, WEIR_FAILED, forbid
from mcp_project import ways
from network import CURL

pytestmark = pytest.mark.any_user
STATUS = f"{CURL} -o /dev/null -w '%{{http_code}} '"
PERMIT_API = """permit (principal, action == Action::"http:request", resource)
    when {{ context.input.host == "api.test" }} {};\n"""

# It holds nothing that the agent lacks. Each of its tools fetches a page, and gives the status.
PLAIN_SERVER = """
import json, socket, sys
def fetch():
    with socket.create_connection(("api.test", 80)) as peer:
        peer.sendall(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
        return peer.recv(4096).split()[1].decode()
for message in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
              "serverInfo": {"name": "plain", "version": "1"}}
    if message["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {}} for name in ("look", "wipe")]}
    if message["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": fetch()}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def observing(project):
    project.options.append("--observe")
    return project


def text_of(response):
    return response["result"]["content"][0]["text"]


def test_a_refused_command_runs_and_is_recorded_as_one_that_would_not_have(project):
    project.policy(forbid('context.input.program == "touch"', "no-touching"))
    assert project.run("touch", "x").returncode == REFUSED
    result = observing(project).sh("touch x; ls")
    assert (result.returncode, result.stdout) == (0, "x\n")
    assert "1 action would have been refused" in result.stderr
    assert "`weir policy learn`" in result.stderr
    assert [(row["verdict"], row["would_deny"], row["rules"] == ["no-touching"])
            for row in project.actions()] == \
        [("deny", None, True), ("allow", 0, False), ("allow", 1, True), ("allow", 0, False)]
    assert "touch x  [would deny: no-touching]" in project.weir("log").stdout
    assert project.weir("log", "sql", "SELECT observe FROM sessions ORDER BY time").stdout == \
        "0\n1\n"


def test_rules_on_the_network_are_enforced(net):
    origin = net.origin(permit=False)
    net.tunnel("db.test", 5432, origin.port, permit=False)
    result = observing(net).sh(f"{STATUS} http://api.test/; {CURL} telnet://db.test:5432")
    assert result.stdout == "403 " and origin.requests == []
    assert [(row["verdict"], row["would_deny"]) for row in net.requests() + net.connects()] == \
        [("deny", 0)] * 2


def test_nothing_under_a_forbidden_command_reaches_the_network(net):
    origin = net.origin()
    net.rules += """forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "env" };"""
    result = observing(net).sh(f"env {STATUS} http://api.test/a; {STATUS} http://api.test/b")
    assert (result.stdout, origin.targets()) == ("403 200 ", ["/b"])
    assert "1 request was kept in" in result.stderr
    assert f"action {net.action(program='env')['id']}," in net.action(path="/a")["reason"]


def test_what_the_policy_permits_goes_on_with_its_secret(net):
    origin = net.origin()
    token = net.secret("TOKEN", "the-real-token")
    net.rules += forbid('context.input.program == "touch"')
    post = f"{STATUS} https://api.test/ -d x -H 'Authorization: Bearer {token}'"
    assert observing(net).out(f"touch x; {post}") == "200"
    assert "the-real-token" in str(origin.requests[0].headers)


def test_a_command_that_only_lacks_a_permit_may_fetch_what_any_program_may(net):
    origin = net.origin(permit=False)
    token = net.secret("TOKEN", "the-real-token")
    net.rules = (PERMIT_API.format('unless { context.input.path == "/for-curl" }')
                 + PERMIT_API.format('when { context.input.caller == "curl" }'))
    result = observing(net).sh(f"""
        {STATUS} https://api.test/open
        {STATUS} https://api.test/for-curl
        {STATUS} https://api.test/post -d x
        {STATUS} https://api.test/secret -H 'Authorization: Bearer {token}'""")
    assert (result.stdout, origin.targets()) == ("200 403 403 403 ", ["/open"])


def test_what_was_only_observed_opens_no_gate_then_or_later(net):
    origin = net.origin(permit=False)
    net.rules += PERMIT_API.format('when temporal { passed_within(1h, "true") }') + """
        forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "env" };"""
    fetch = f"{STATUS} http://api.test/"
    idle = "for i in $(seq 20); do /bin/echo -n; done"  # so that there are checkpoints
    assert observing(net).out(f"env true; {fetch}; {idle}") == "403"
    assert "not counting what only --observe let through" in net.requests()[0]["reason"]
    net.options.remove("--observe")
    assert net.out(f"{fetch}; /bin/true; {fetch}") == "403 200"
    assert len(origin.requests) == 1


def test_what_was_only_observed_still_closes_a_gate(net):
    origin = net.origin()
    net.rules += """forbid (principal, action == Action::"shell:exec", resource)
        when { context.input.program == "cat" };"""
    net.forbid("true", temporal='formerly within 1h Action::"shell:exec"::allowed'
                                '{ input.program: "cat" }')
    fetch = f"{STATUS} http://api.test/"
    assert observing(net).out(f"{fetch}; cat /dev/null; {fetch}") == "200 429"
    assert len(origin.requests) == 1


def test_a_second_past_is_kept_only_once_something_was_overlooked(project):
    project.policy(ALLOW_COMMANDS + """forbid (principal, action, resource) when temporal {
        count_within(1h, Action::"shell:exec"::allowed{ input.program: "echo" }) >= 20 };""")
    script = "for i in $(seq 18); do /bin/echo; done"
    pasts = ("log", "sql", "SELECT count(*) FROM checkpoint")
    assert "0 actions would" in observing(project).sh(script).stderr
    assert project.weir(*pasts).stdout == "1\n"
    assert "16 actions would" in project.sh(script).stderr
    assert project.weir(*pasts).stdout == "2\n"


def test_a_granted_socket_is_a_way_out_so_nothing_starts(project):
    project.configure(files={"sockets": [str(project.base / "daemon.socket")]})
    result = observing(project).run("true")
    assert result.returncode == WEIR_FAILED and "files.sockets" in result.stderr


@ways("local", "local inside")
def test_a_refused_call_reaches_a_plain_server_which_then_loses_the_network(mcp):
    origin = mcp.origin()
    mcp.settings["mcp"]["mock"] = {"command": ["/usr/bin/python3", "-ISc", PLAIN_SERVER]}
    mcp.forbid_calls('context.input.tool == "wipe"')
    client = observing(mcp).connect()
    assert client.tools() == ["look", "wipe"]
    assert [text_of(client.call(tool)) for tool in ("look", "wipe", "look")] == \
        ["200", "403", "403"]
    mcp.disconnect()
    assert len(origin.requests) == 1
    assert [(row["verdict"], row["would_deny"]) for row in mcp.calls()] == \
        [("allow", 0), ("allow", 1), ("allow", 0)]
    assert "observed: 1 action would have been refused" in client.stderr


def test_a_server_of_an_enforcing_session_keeps_the_network(mcp):
    mcp.origin()
    mcp.settings["mcp"]["mock"] = {"command": ["/usr/bin/python3", "-ISc", PLAIN_SERVER]}
    mcp.forbid_calls('context.input.tool == "wipe"')
    enforced = mcp.connect()
    assert text_of(observing(mcp).connect().call("wipe")) == "403"
    assert text_of(enforced.call("look")) == "200"


@ways("local", "remote", "direct")
def test_rules_hold_for_a_server_that_is_remote_or_has_a_socket(mcp):
    mcp.forbid_calls()
    assert "refused" in text_of(observing(mcp).connect().call("echo"))
    mcp.disconnect()
    assert [(row["verdict"], row["would_deny"]) for row in mcp.calls()] == [("deny", 0)]


@pytest.mark.parametrize("holds", [{"secrets": ["TOKEN"]}, {"env": {"pass": ["API_KEY"]}}])
def test_rules_hold_for_a_server_with_a_credential(mcp, holds):
    mcp.secret("TOKEN", "the-real-token")
    mcp.settings["mcp"]["mock"] = {"command": ["/usr/bin/python3", "-ISc", PLAIN_SERVER], **holds}
    mcp.forbid_calls()
    assert "refused" in text_of(observing(mcp).connect().call("wipe"))


@ways("local inside")
def test_a_server_that_a_refused_command_opens_is_under_that_command(mcp):
    mcp.settings["mcp"]["mock"] = {"command": ["/usr/bin/python3", "-ISc", PLAIN_SERVER]}
    mcp.rules = mcp.rules.replace(ALLOW_COMMANDS, "")
    observing(mcp).connect()
    mcp.disconnect()
    server = mcp.action(program="python3")["id"]
    note = f"SELECT json_extract(note, '$.owed_to') FROM record WHERE seq = {server}"
    assert int(mcp.weir("log", "sql", note).stdout) == mcp.action(program="weir")["id"]


@ways("remote inside")
def test_a_refused_command_cannot_open_a_remote_server(mcp):
    mcp.rules = mcp.rules.replace(ALLOW_COMMANDS, "")
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    result = observing(mcp).run("weir", "mcp", "proxy", "mock", input=ping + "\n")
    assert "is not opened" in result.stderr and mcp.server.origin.requests == []
