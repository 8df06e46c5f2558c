"""`weir policy learn` drafts a policy under which the same work runs, and other work does not."""

import json
import re

import pytest
from conftest import REFUSED, forbid
from mcp_project import ways
from network import CURL

pytestmark = pytest.mark.any_user
STATUS = f"{CURL} -o /dev/null -w '%{{http_code}} '"


def learn(project, *options):
    return project.weir("policy", "learn", *options, check=True)


def ids(draft):
    return re.findall(r'^@id\("(.*)"\)$', draft, re.M)


def test_observe_learn_and_enforce(net):
    net.make_repository()
    origin = net.origin(permit=False)
    net.write("Makefile", "test:\n\t@./check.sh\nclean:\n\t@true\n")
    net.write("check.sh", "#!/bin/sh\nd=$(mktemp -d); cp /bin/true $d/probe; $d/probe\n", 0o755)
    work = (f"git status -s >/dev/null && make -s test && {STATUS} https://api.test/docs/a &&"
            f" {STATUS} https://api.test/notes -d x")
    net.rules = ""
    net.options.append("--observe")
    assert net.out(work) == "403 403"

    draft = net.write(net.base / "draft.dw", learn(net).stdout)
    assert draft.read_text() == learn(net).stdout
    net.weir("policy", "check", "--strict", draft, check=True)
    net.weir("policy", "fmt", "--check", draft, check=True)
    replay = ["policy", "replay", draft, "--history", net.history(), "--json"]
    assert net.weir(*replay, "--strict").returncode == 1
    totals = json.loads(net.weir(*replay, check=True).stdout.splitlines()[-1])
    assert (totals["newly_allowed"], totals["newly_refused"], totals["observed_refused"]) == \
        (2, 0, 0)
    net.rules = draft.read_text()
    net.options.remove("--observe")
    assert net.out(work.replace("/docs/a", "/docs/b")) == "200 200"
    for new in ("git push origin main", "make clean", "id", "cp /bin/true x && ./x"):
        assert net.sh(new).returncode == REFUSED, new
    assert net.out(f"""{STATUS} https://api.test/admin; {STATUS} http://api.test/docs/a
                       {STATUS} https://api.test/docs/a -X DELETE""") == "403 403 403"
    assert origin.targets() == ["/docs/b", "/notes"]


def test_what_was_refused_stands_apart_or_is_left_out(project):
    project.policy(forbid('context.input.program == "id" || context.input.args.contains("/")'))
    project.sh("id; ls /; ls")
    result = learn(project)
    assert ids(result.stdout) == ["programs", "sh", "review/id", "review/ls"]
    assert "// REVIEW: 1 command, refused by no.\n@id(\"review/id\")" in result.stdout
    assert "it also permits 1 that was refused.\n@id(\"programs\")" in result.stdout
    assert f"action {project.action(command='ls /')['id']} was refused, and is" in result.stderr
    assert ids(learn(project, "--allowed-only").stdout) == ["programs", "sh"]


def test_a_fault_gets_no_rule(net):
    net.sh(f"{CURL} gopher://plain.test:70/1x")
    result = learn(net)
    assert "which no policy can permit" in result.stderr and "plain.test" not in result.stdout


def test_it_can_be_narrowed_to_an_agent_or_a_session(project):
    assert "nothing has run" in project.weir("policy", "learn").stderr
    project.weir("run", "--agent", "first", "--", "id", check=True)
    project.run("ls", check=True)
    for option in (["--agent", "first"], ["--session", project.action(program="id")["session"]]):
        draft = learn(project, "--history", project.history(), *option).stdout
        assert '"id"' in draft and '"ls"' not in draft
    result = project.weir("policy", "learn", "--agent", "nobody")
    assert (result.returncode, result.stdout) == (2, "") and "no actions" in result.stderr


@ways("local", "remote")
def test_only_the_tools_that_were_called_are_permitted(mcp):
    mcp.connect().call("echo")
    mcp.disconnect()
    mcp.rules = learn(mcp).stdout
    client = mcp.connect()
    assert client.tools() == ["echo"] and "isError" not in client.call("echo")["result"]
    mcp.disconnect()
    assert mcp.run("/usr/bin/python3", "-c", "").returncode == REFUSED  # it was only the server's
