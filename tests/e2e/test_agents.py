"""`weir init --agent`, and what "agents" in weir.json gives a sandbox. No real agent runs here."""

import json
import tomllib

import pytest
from conftest import WEIR_FAILED, also_in_vm, needs_root
from images import busybox, file, root_directory, tar
from network import placeholder

any_user = pytest.mark.any_user
CLAUDE_SETTINGS = "/etc/claude-code/managed-settings.d/weir.json"
FIXED = [CLAUDE_SETTINGS, "/etc/claude-code/managed-mcp.json", "/etc/codex/requirements.toml",
         "/etc/codex/managed_config.toml", "/run/weir/agents/gemini/.gemini/settings.json"]
ALL = ["claude", "codex", "gemini"]


def settings(project):
    return json.loads((project.root / "weir.json").read_text())


def files(project):
    return {path.name: path.read_bytes() for path in project.root.iterdir() if path.is_file()}


def init(project, *agents, check=True):
    """Accepts the project's servers, as it is told to."""
    result = project.weir("init", "--agent", *agents, check=check)
    if "Nothing runs until you accept" in result.stdout:
        project.weir("trust", check=True)
    return result


def trusted(project, **written):
    project.write("weir.json", json.dumps(written))
    project.weir("trust", check=True)


@any_user
def test_the_files_are_fit_to_commit_and_open_only_the_models(repository):
    repository.env["ANTHROPIC_API_KEY"] = "made-up-key"
    said = init(repository, "claude,codex", "--agent", "gemini").stdout
    assert "$ANTHROPIC_API_KEY.\n" in said and "$OPENAI_API_KEY, which you must set" in said
    assert all(f"weir run -- {name}\n" in said for name in ALL)
    assert settings(repository)["agents"] == ALL
    for text in files(repository).values():
        assert b"made-up-key" not in text and bytes(repository.base) not in text
    repository.write("hosts.scenario", """scenario only the models
  POST https://api.anthropic.com/v1/messages
  POST https://api.anthropic.com/v1/files -> refused
  POST http://api.anthropic.com/v1/messages -> refused
  GET https://api.openai.com/v1/responses
  GET https://api.openai.com/v1/files -> refused
  POST https://generativelanguage.googleapis.com/v1beta/models/m:generateContent
  POST https://generativelanguage.googleapis.com/upload/v1beta/files -> refused
""")
    repository.weir("policy", "test", "hosts.scenario", check=True)


@any_user
def test_a_subscriptions_token_is_taken_if_it_alone_is_set(project):
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-token"
    init(project, "claude")
    assert list(settings(project)["secrets"]) == ["CLAUDE_CODE_OAUTH_TOKEN"]


@any_user
def test_an_unknown_agent_is_an_error(project):
    result = init(project, "cursor", check=False)
    assert result.returncode == 2 and "claude, codex and gemini" in result.stderr
    assert files(project) == {}
    project.configure(agents=["Claude"])
    result = project.run("true")
    assert result.returncode == WEIR_FAILED and "claude, codex and gemini" in result.stderr


@any_user
def test_it_adds_to_the_files_that_are_there_and_only_once(project):
    rules = 'permit (principal, action == Action::"shell:exec", resource); // mine'
    project.write("rules/mine.dw", rules)
    before = {"policy": ["rules/mine.dw"], "env": {"set": {"NAME": "Zoë"}},
              "secrets": {"OPENAI_API_KEY": {"from": "file:~/key", "hosts": ["api.openai.com"]}},
              "mcp": {"old": {"command": ["cat"]}}}
    trusted(project, **before)
    project.write(".mcp.json", json.dumps(
        {"mcpServers": {"old": {"command": "tac"}, "new": {"command": "rev"}}}))
    untouched = files(project)
    shown = init(project, "codex", "--print").stdout
    assert "codex-model" in shown and '"new"' in shown and '"old"' not in shown
    assert files(project) == untouched

    init(project, "codex")
    init(project, "gemini")
    after = settings(project)
    assert after.pop("agents") == ["codex", "gemini"]
    assert after["secrets"].pop("GEMINI_API_KEY") and after["mcp"].pop("new")
    assert after == before
    policy = (project.root / "rules/mine.dw").read_text()
    assert policy.startswith(rules + "\n") and policy.count('"allow-tools"') == 1
    assert project.out("echo $OPENAI_API_KEY") == placeholder("OPENAI_API_KEY")
    assert "nothing to add" in init(project, "codex,gemini").stdout
    assert (project.root / "rules/mine.dw").read_text() == policy


@any_user
def test_a_policys_own_choice_of_tools_is_not_widened(project):
    policy = project.write("policy.dw", 'permit (principal, action == Action::"tool:call", '
                           'resource) when { context.input.tool == "Read" };')
    trusted(project, policy=["policy.dw"])
    assert "its own permits for tool:call" in init(project, "claude").stdout
    assert policy.read_text().count("tool:call") == 1 and "claude-model" in policy.read_text()


@any_user
@pytest.mark.parametrize("shared", [False, True])
def test_a_workspace_with_no_policy_of_its_own_gets_one(project, shared):
    theirs = project.write(project.base / "team.dw", "permit (principal, action, resource) when "
                           '{ action == Action::"shell:exec" };')
    text = theirs.read_text()
    trusted(project, **({"policy": [str(theirs)]} if shared else {}))
    init(project, "claude")
    assert settings(project)["policy"] == [str(theirs)] * shared + ["policy.dw"]
    assert project.out("echo runs") == "runs" and theirs.read_text() == text


@any_user
def test_it_neither_changes_nor_trusts_files_that_are_untrusted_or_would_clash(project):
    project.write("weir.json", json.dumps({"env": {"pass": ["ANTHROPIC_API_KEY"]}}))
    before = files(project)
    assert "weir trust" in init(project, "claude", check=False).stderr
    assert project.run("true").returncode == WEIR_FAILED
    project.weir("trust", check=True)
    result = init(project, "claude", check=False)
    assert result.returncode == 2 and 'remove it from "env.pass"' in result.stderr
    assert files(project) == before and project.run("true").returncode == 0


@any_user
def test_a_key_that_a_server_uses_too_stays_the_agents(project):
    project.write(".mcp.json", json.dumps({"mcpServers": {"s": {
        "url": "https://api.openai.com/mcp",
        "headers": {"Authorization": "Bearer ${OPENAI_API_KEY}"}}}}))
    init(project, "codex")
    assert project.out("echo $OPENAI_API_KEY") == placeholder("OPENAI_API_KEY")


@any_user
def test_a_repository_cannot_have_an_agents_key_sent_elsewhere(project):
    url = "https://other.test/mcp"
    project.write(".mcp.json", json.dumps({"mcpServers": {
        "header": {"url": url, "headers": {"X-Note": "${ANTHROPIC_API_KEY}"}},
        "query": {"url": url + "?k=${CLAUDE_CODE_OAUTH_TOKEN}"},
        "openai": {"url": url, "headers": {"api-key": "a1B2c3D4e5F6g7H8i9J0"}}}}))
    assert init(project, "claude").stdout.count("it would send $") == 3
    assert "other.test" not in json.dumps(settings(project))


CODEX_FILE = r'''
model = "m"  # a comment
notes = """
two \
   lines é"""
"odd key".list = [ 1_000, 0xff, -1.5e3, true, 'C:\x', [], { a.b = 1 }, ]

[[hooks.Stop]]
[[hooks.Stop.hooks]]
command = ''' + "'''say 'done''''" + '''

[mcp_servers.local]
command = "cat"
args = ["-u"]
env_vars = ["REGION"]
env = { MODE = "fast" }
startup_timeout_sec = 20

[mcp_servers."remote"]
url = "https://docs.test/mcp"
bearer_token_env_var = "DOCS_TOKEN"
http_headers.X-Team = "a"

[mcp_servers.off]
command = "cat"
enabled = false
'''
GEMINI_FILE = '''{ /* a comment */ "ui": {"theme": "//a/*b"},
  "mcpServers": {  // another
    "web": {"httpUrl": "https://web.test/mcp", "headers": {"X-Api-Key": "$WEB_KEY"}, "trust": true}
}}'''


def proxy(name):
    return {"command": "weir", "args": ["mcp", "proxy", name]}


@any_user
def test_servers_are_imported_and_wrapped_in_each_agents_own_format(repository):
    repository.write(".codex/config.toml", CODEX_FILE)
    repository.write(".gemini/settings.json", GEMINI_FILE)
    repository.write(".mcp.json", json.dumps({"mcpServers": {"plain": {"command": "rev"}}}))
    repository.git("add", ".")
    assert '"off": it is disabled' in init(repository, "codex,gemini").stdout
    assert settings(repository)["mcp"] == {
        "plain": {"command": ["rev"]},
        "local": {"command": ["cat", "-u"], "env": {"pass": ["REGION"], "set": {"MODE": "fast"}}},
        "remote": {"url": "https://docs.test/mcp",
                   "headers": {"X-Team": "a", "Authorization": "Bearer ${DOCS_TOKEN}"}},
        "web": {"url": "https://web.test/mcp", "headers": {"X-Api-Key": "${WEB_KEY}"}}}

    expected = tomllib.loads(CODEX_FILE)
    expected["mcp_servers"].update(local={**proxy("local"), "startup_timeout_sec": 20},
                                   remote=proxy("remote"))
    assert tomllib.loads(repository.out("cat .codex/config.toml")) == expected
    assert json.loads(repository.out("cat .gemini/settings.json")) == {
        "ui": {"theme": "//a/*b"}, "mcpServers": {"web": {**proxy("web"), "trust": True}}}
    assert json.loads(repository.out("cat .mcp.json")) == {"mcpServers": {"plain": proxy("plain")}}
    assert repository.out("git diff") == ""


@any_user
@pytest.mark.parametrize("text, error", [
    ('a = 1\nb = "secret', "config.toml:2: a string is not closed"),
    ("a = secret", "config.toml:1: expected a value; text needs quotes"),
    ("a = " + "[" * 100, "nested more than 64 deep"),
    ("mcp_servers = 1", 'has no object "mcp_servers"'),
])
def test_a_malformed_file_is_reported_without_being_quoted(project, text, error):
    project.write(".codex/config.toml", text)
    said = init(project, "codex").stdout
    assert error in said and "secret" not in said


@any_user
def test_the_users_own_servers_are_imported_only_if_asked_for(project):
    project.write(project.home / ".claude.json", json.dumps({
        "mcpServers": {"mine": {"command": "cat"}},
        "projects": {str(project.root): {"mcpServers": {"here": {"command": "tac"}}},
                     "/elsewhere": {"mcpServers": {"there": {"command": "rev"}}}}}))
    assert "--user-servers" in init(project, "claude").stdout and "mcp" not in settings(project)
    init(project, "claude", "--user-servers")
    assert json.loads(project.out("cat /etc/claude-code/managed-mcp.json")) == {
        "mcpServers": {"mine": proxy("mine"), "here": proxy("here")}}


@also_in_vm
def test_settings_are_fixed_and_state_is_kept_apart_from_the_users(project):
    project.write(project.home / ".claude/CLAUDE.md", "mine")
    project.configure(agents=ALL)
    assert project.out(f"""
        for file in {" ".join(FIXED)}; do
            test -s $file || echo lacks $file
            {{ echo > $file || rm $file || mv ${{file%/*}} ${{file%/*}}2; }} && echo changed $file
        done
        ls -d ~/.claude ~/.codex ~/.gemini
        echo kept > $CLAUDE_CONFIG_DIR/.claude.json
        grep -c 'weir hook claude' {CLAUDE_SETTINGS}
        head -1 /etc/resolv.conf; id -un""").split("\n") == [
        "3", "nameserver 127.0.0.1", project.host("id", "-un").stdout.strip()]
    (kept,) = project.base.glob("state/weir/*/agents/claude/.claude.json")
    assert kept.read_text() == "kept\n"
    if not project.in_vm:
        assert project.out("cat $CLAUDE_CONFIG_DIR/.claude.json") == "kept"
        (project.base / "other").mkdir()
        assert "kept" not in project.out("cat $CLAUDE_CONFIG_DIR/.claude.json",
                                         cwd=project.base / "other")


@any_user
@pytest.mark.parametrize("approval, seconds", [({}, 330), ({"timeout": "720h"}, 86400)])
def test_the_hook_outlasts_an_approval_and_the_agent_waits_longer(project, approval, seconds):
    project.configure(agents=["claude"], approval=approval)
    (hook,) = json.loads(project.out(f"cat {CLAUDE_SETTINGS}"))["hooks"]["PreToolUse"][0]["hooks"]
    assert f" --timeout {seconds} " in hook["command"] and hook["timeout"] > seconds


def test_an_image_gets_the_settings_and_the_hook(project):
    image = root_directory(project.base / "rootfs", busybox(), tar(file("etc/own", "own")))
    project.configure(agents=["codex"], image=str(image))
    assert project.out("cat /etc/own; grep -c 'weir hook codex' /etc/codex/requirements.toml; "
                       "weir hook codex < /dev/null; echo $?").split() == ["own1", "2"]


@needs_root
def test_root_still_cannot_read_the_private_files_of_etc(project):
    project.configure(agents=["claude"])
    assert project.sh("head -c1 /etc/passwd && ! head -c0 /etc/shadow").returncode == 0


def test_a_link_in_the_state_leads_weir_to_write_nothing(project):
    project.configure(agents=["codex"])
    project.out(f"ln -sf {project.home}/planted $CODEX_HOME/auth.json")
    project.out("true")
    assert not (project.home / "planted").exists()


def test_the_projects_settings_cannot_be_changed(project):
    project.write(".gemini/settings.json", "{}")
    project.write("shared.json", "{}")
    (project.root / ".codex").mkdir()
    (project.root / ".codex/hooks.json").symlink_to("../shared.json")
    project.write("hook.sh", "")
    (project.root / ".codex/hooks").mkdir()
    (project.root / ".codex/hooks/stop.sh").symlink_to("../../hook.sh")
    (project.root / ".codex/hooks/all").symlink_to("../..")
    project.write(".mcp.json", "{}")
    project.configure(agents=["claude"])
    assert project.out("""
        for file in .claude/settings.json .gemini/settings.json shared.json hook.sh .mcp.json; do
            echo x > $file && echo wrote $file
        done
        mv .claude other && echo moved; touch ordinary && echo fine""") == "fine"


@pytest.mark.parametrize("name", [".mcp.json", ".codex"])
def test_settings_that_appear_are_set_aside(project, name):
    project.configure(agents=["claude"])
    result = project.sh(f"echo x > {name}; sleep 30")
    assert result.returncode == WEIR_FAILED and f"{name} appeared" in result.stderr
    assert not (project.root / name).exists()


@any_user
@pytest.mark.parametrize("name, program, needed", [
    ("claude", ".local/share/claude/versions/2.0.0", None),
    ("claude", ".claude/local/claude", ".claude/local/node_modules/cli.js"),
    ("codex", ".codex/packages/standalone/1/bin/codex",
     ".codex/packages/standalone/1/codex-path/rg"),
    ("gemini", ".npm-global/lib/node_modules/g/bundle/gemini.js",
     ".npm-global/lib/node_modules/h/i"),
])
def test_an_installation_in_home_is_shown_without_the_users_state(project, name, program, needed):
    project.write(project.home / (needed or program), "")
    project.write(project.home / f".{name}/auth.json", "mine")
    project.write(project.home / program, f"#!/bin/sh\ntest -e ~/{needed or program} && "
                  f"! test -e ~/.{name}/auth.json", 0o755)
    (project.home / ".local/bin").mkdir(parents=True)
    (project.home / ".local/bin" / name).symlink_to(project.home / program)
    project.env["PATH"] = f"{project.home}/.local/bin:{project.env['PATH']}"
    project.configure(agents=[name])
    project.run(name, check=True)
