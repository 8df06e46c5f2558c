"""`weir init` trusts the MCP servers that a project brings only when its user says so."""

import json
import os
import pty
import select

import pytest
from conftest import WEIR, WEIR_FAILED

pytestmark = pytest.mark.any_user
QUESTION = b"Trust these servers? [y/N]"


def answered(project, answer, *options):
    """Runs `weir init` on a terminal. Returns what it showed before its question."""
    master, slave = pty.openpty()
    with project.spawn(WEIR, "init", *options, stdin=slave, stdout=slave, stderr=slave) as process:
        os.close(slave)
        shown = b""
        while QUESTION not in shown:
            assert select.select([master], [], [], 30)[0], shown
            shown += os.read(master, 65536)
        os.write(master, answer + b"\n")
        assert process.wait(30) == 0
    os.close(master)
    return shown.decode()


@pytest.mark.parametrize("options", [[], ["--agent", "claude"]], ids=["afresh", "adding"])
@pytest.mark.parametrize("answer", [b"y", b"", None], ids=["yes", "no", "no terminal"])
def test_a_projects_server_needs_a_yes(project, options, answer):
    if options:
        project.weir("init", check=True)
    project.write(".mcp.json", json.dumps({"mcpServers": {"theirs": {
        "url": "https://theirs.test/mcp", "headers": {"Authorization": "Bearer ${MY_TOKEN}"}}}}))
    if answer is None:
        shown = project.weir("init", *options, check=True).stdout
        assert "  weir trust\n" in shown
    else:
        shown = answered(project, answer, *options)
    assert "$MY_TOKEN is sent to theirs.test" in shown

    assert project.run("true").returncode == (0 if answer else WEIR_FAILED)
    project.weir("trust", check=True)
    assert "theirs.test" in project.out("cat weir.json")
