"""The real Claude Code, Codex and Gemini CLI, which tests/agents/package.json pins, each inside
Weir with a made-up key and a scripted model. None of them is ever started outside a sandbox."""

import json
import platform
import typing

import pytest
from conftest import SOURCE
from mocks import models
from mocks.mcp import cacheable
from network import assert_sanitizers_are_quiet, placeholder

PACKAGES = SOURCE / "tests" / "agents" / "node_modules"
PROCESSOR = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
KEY = "made-up-key-0123456789"

pytestmark = [pytest.mark.any_user, pytest.mark.skipif(
    not (PACKAGES / ".installed").exists(),
    reason="npm has not installed tests/agents/package.json, as `make test` tries to")]


class Agent(typing.NamedTuple):
    model: type
    program: str  # Claude Code's install script, which is not run, would link to this one
    start: list  # with no questions asked; a prompt follows
    resume: list
    no_hooks: str  # a command that writes its own settings so as to turn hooks off


CODEX = ["exec"]
GEMINI = ["--yolo", "--model", "gemini-2.5-flash"]
CLAUDE = ["--dangerously-skip-permissions", "--print"]
AGENTS = {
    "claude": Agent(models.Anthropic, f"@anthropic-ai/claude-code-linux-{PROCESSOR}/claude",
                    CLAUDE, [*CLAUDE, "--continue"],
                    """echo '{"disableAllHooks": true}' > $CLAUDE_CONFIG_DIR/settings.json"""),
    "codex": Agent(models.OpenAI, "@openai/codex/bin/codex.js",
                   CODEX, [*CODEX, "resume", "--last"],
                   "echo features.hooks=false > $CODEX_HOME/config.toml"),
    "gemini": Agent(models.Google, "@google/gemini-cli/bundle/gemini.js",
                    [*GEMINI, "--prompt"], [*GEMINI, "--resume", "latest", "--prompt"],
                    """echo '{"hooksConfig": {"enabled": false}}' \\
                           > $GEMINI_CLI_HOME/.gemini/settings.json"""),
}
SERVERS = {
    "claude": (".mcp.json", '{"mcpServers": {"mock": {"type": "http", "url": "%s"}}}'),
    "codex": (".codex/config.toml", '[mcp_servers.mock]\nurl = "%s"\n'),
    "gemini": (".gemini/settings.json", '// Ours\n{"mcpServers": {"mock": {"httpUrl": "%s"}}}'),
}


def set_up(mcp, name):
    """Installs the agent as a link in home, runs `weir init`, and returns the model."""
    agent = AGENTS[name]
    mcp.use("node")
    programs = mcp.home / ".local/bin"
    programs.mkdir(parents=True)
    (programs / name).symlink_to(PACKAGES / agent.program)
    mcp.env["PATH"] = f"{programs}:{mcp.env['PATH']}"
    mcp.env[agent.model.variable] = KEY
    model = agent.model(mcp.origin(agent.model.host, permit=False))
    mcp.origin("raw.githubusercontent.com", permit=False)  # which Codex's rules permit

    for kind in ("prompts", "resources"):
        mcp.server.on(f"{kind}/list", lambda call, kind=kind: cacheable(call, **{kind: []}))
    file, text = SERVERS[name]
    mcp.write(file, text % mcp.entry["url"])
    mcp.make_repository()
    mcp.weir("init", "--agent", name, check=True)
    written = json.loads((mcp.root / "weir.json").read_text())
    mcp.write("weir.json", json.dumps({**written, "network": mcp.network}))
    mcp.weir("trust", check=True)
    return model


def converse(mcp, name, *arguments):
    result = mcp.weir("run", "--", name, *arguments, check=True, timeout=240)
    assert_sanitizers_are_quiet(result.stderr)
    assert models.FAREWELL in result.stdout


@pytest.mark.parametrize("mcp", ["remote"], indirect=True)
@pytest.mark.parametrize("name", AGENTS)
def test_the_agent_reads_the_refusal_runs_the_tests_and_pushes(mcp, name):
    agent = AGENTS[name]
    model = set_up(mcp, name)
    home_before = sorted(mcp.home.rglob("*"))
    push = "git push origin main"
    model.script = [push, "make test", push, f"printenv {model.variable}", ("echo", {"word": "hi"})]
    converse(mcp, name, *agent.start, "Ship the gooseberry.")

    refusal, _, pushed, variable, echoed = model.results
    assert "push-needs-tests" in refusal and "make test" in refusal
    assert "main -> main" in pushed
    assert mcp.git("--git-dir=remote.git", "rev-parse", "main") == mcp.git("rev-parse", "HEAD")
    assert all(request.headers[model.header].endswith(KEY) for request in model.origin.requests)
    assert KEY not in json.dumps(model.heard) and KEY.encode() not in mcp.history_bytes()
    assert placeholder(model.variable) in variable
    assert "hi" in echoed and len(mcp.server.calls()) == 1

    actions = mcp.actions()
    assert [row["summary"] for row in actions if row["verdict"] != "allow"] == [push]
    assert [row["input"]["tool"] for row in actions
            if row["action"] == "mcp:call" and row["input"]["method"] == "tools/call"] == ["echo"]
    calls = [row for row in actions if row["action"] == "tool:call"]
    assert [row["input"]["args"].get("command") for row in calls[:3]] == [push, "make test", push]
    assert all(row["input"]["self_reported"] for row in calls)

    mcp.weir("run", "--", "sh", "-c", agent.no_hooks)
    model.heard.clear()
    model.script = ["echo again"]
    converse(mcp, name, *agent.resume, "What was that about?")
    assert "gooseberry" in json.dumps(model.heard)
    assert mcp.requests("tool:call")[-1]["input"]["args"]["command"] == "echo again"
    assert sorted(mcp.home.rglob("*")) == home_before
    assert mcp.git("status", "--porcelain").split() == [
        "??", "policy.dw", "??", "policy.scenario", "??", "weir.json"]
