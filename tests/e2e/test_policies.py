"""The manual's policies work, and rules that could never match do not load."""

import json
import re
from pathlib import Path

import manual
import pytest
from conftest import ALLOW_COMMANDS, REFUSED, WEIR_FAILED, eventually, forbid

pytestmark = pytest.mark.any_user
PUSH = "git push -q origin main"
PYENV = Path.home() / ".pyenv"


def push_budget(limit):
    return ALLOW_COMMANDS + manual.rule("push-budget").replace(">= 5", f">= {limit}")


def test_a_budget_counts_each_push_once(repository):
    repository.policy(push_budget(2))
    repository.out(f"{PUSH} && git commit -q --allow-empty -m Next && {PUSH}")
    result = repository.sh(PUSH)
    assert result.returncode == REFUSED
    why, retry = result.stderr.splitlines()[2:4]
    assert why == ('  why: 2 operations with effect "git:push" were allowed in the last 1h, '
                   "and the rule forbids 2 or more")
    assert re.fullmatch(r"  retry in (1h 0m|59m) \d+s", retry)


def test_parallel_pushes_are_refused_whole_or_not_at_all(repository):
    repository.policy(push_budget(3))
    statuses = repository.out(
        "for i in $(seq 8); do (git push -q origin main:b$i; echo $?) & done; wait")
    assert sorted(statuses.split()) == ["0"] * 3 + [str(REFUSED)] * 5
    assert len(repository.git("--git-dir=remote.git", "branch").splitlines()) == 3


def test_an_operation_that_outlasts_the_window_still_finishes(project):
    project.install("npm", '#!/bin/sh\n[ -z "$2" ] || { touch started; read _; npm install; }\n')
    project.policy(forbid('context.input.effect == "package:install" && '
                          'temporal { operations_within(2s, "package:install") >= 1 }'))
    with project.start("npm", "install", "slowly") as slow:
        eventually((project.root / "started").exists)
        eventually(lambda: project.run("npm", "install").returncode == 0)
        assert slow.communicate("\n", 20) == ("", "")
    assert slow.returncode == 0


def test_the_allow_list_runs_scripts_and_nothing_else(project):
    project.policy(manual.rule("listed-programs"))
    project.install("npm", "#!/usr/bin/env node\nconsole.log('from node')\n")
    project.write("tool", "#!/usr/bin/env python3\nimport os\nos.system('id')\n", 0o755)
    assert project.out("npm test") == "from node"
    assert "refused `id`" in project.run("./tool", check=True).stderr
    for unlisted in (["node", "-v"], ["bash", "-c", ""], ["readlink", "/"]):
        assert project.run(*unlisted).returncode == REFUSED


@pytest.mark.skipif(not (PYENV / "shims/pip").exists(), reason="pyenv is not installed")
def test_the_allow_list_runs_pyenv_shims(project):
    project.env["PATH"] = f"{PYENV}/shims:{PYENV}/bin:{project.env['PATH']}"
    project.policy(manual.rule("listed-programs"))
    project.write("tool", "#!/usr/bin/env python3\nprint('ran')\n", 0o755)
    assert project.out("./tool && pip --version").startswith("ran\npip ")
    assert project.action(program="pyenv-exec", args=["./tool", "python3"])
    assert [a["summary"] for a in project.actions() if a["verdict"] == "deny"] == []


def test_a_rule_can_name_an_interpreters_script(project):
    project.policy(forbid('context.input.script == "./deploy.sh"'))
    project.write("deploy.sh", "")
    assert project.run("sh", "deploy.sh").returncode == REFUSED


def once(pattern):
    return f'temporal {{ formerly within 1h Action::"shell:exec"::allowed{{ {pattern} }} }}'


@pytest.mark.parametrize("condition, script", [
    ('context.input.program == "python"', "python3 -V"),
    ('!("python3.11" != context.input.program)', "python3 -V"),
    ('["git", "gmake"].contains(context.input.program)', "make -v"),
    ('context.input.ancestors.contains("gmake")', "echo 'a:; true' | make -f -"),
    ('context.input.command == "make  test"', "make test"),
    (once('input.program: "python3.11"'), "python3 -V && /bin/true"),
    ('temporal { passed_within(15m, "python -V") }', "python3 -V && /bin/true"),
])
def test_a_rule_may_use_any_of_a_tools_names(project, condition, script):
    project.policy(forbid(condition))
    project.sh(script)
    verdicts = [(action["verdict"], action["rules"]) for action in project.actions()]
    assert verdicts[0][0] == "allow" and verdicts.count(("deny", ["no"])) == 1


@pytest.mark.parametrize("condition, literal, advice", [
    ('context.input.program == "git-push"', "git-push", "the command `git push`"),
    ('context.input.effect == "git:psuh"', "git:psuh", 'did you mean "git:push"?'),
    ('context.input.effect == "git push"', "git push", 'did you mean "git:push"?'),
    ('context.input.effect == "deploy"', "deploy", "the effects are: git:push, git:change, "),
    ("context.input.command == \"python -c 'a b'\"", "python -c", "program as `python3`"),
    ('context.input.command == "x --token=Hunter2"', "x --token", "in place of a credential"),
    ('temporal { operations_within(1h, "git:psh") > 1 }', "git:psh", 'did you mean "git:push"?'),
])
def test_a_spelling_that_is_never_recorded_stops_the_start(project, condition, literal, advice):
    policy = forbid(condition)
    project.policy(policy)
    result = project.run("true")
    assert result.returncode == WEIR_FAILED
    line = policy.splitlines()[1]
    column = line.index(f'"{literal}') + 1
    first, source, _, fix = result.stderr.splitlines()
    assert f"0.dw:2:{column}: " in first and "never occurs in" in first
    assert literal in source and source.strip() in line
    assert advice in fix


def test_spellings_that_can_match_load(project):
    commands = ["npm run build", "./python x", "git commit -m 'a  b'", "tool  'x'", "git", ""]
    project.policy(forbid(" || ".join([
        '["python3", "./python", "/tmp/pip3", "podman", "other"].contains(context.input.program)',
        'context.input.name == "python" || context.input.args.contains("pip3")',
        f'{json.dumps(commands)}.contains(context.input.command)',
        'context.input.effect != ""',
        once('input.program: like "python*"'),
    ])) + 'forbid (principal, action == Action::"tool:call", resource)'
          'when { context.input.args.program == "python" };')
    project.run("true", check=True)


def test_spellings_are_checked_against_the_users_grammars(project):
    grammars = {"ship sh1p": {"rules": [{"effect": "deploy"}]},
                "make": {"commands": {"check test": {}}}}
    project.configure(grammars=[str(project.write("tools.json", json.dumps(grammars)))])
    project.policy(forbid('context.input.effect == "deploy"'))
    project.run("true", check=True)
    project.policy(forbid('context.input.command == "make test"', "other"))
    assert project.run("make", "check").returncode == REFUSED


def test_advice_does_not_quote_an_untrusted_grammar_from_outside(project):
    project.write(project.home / "tools.json", '{"ship": {"effect": "private-word"}}')
    project.write("weir.json", '{"policy": ["policy.dw"], "grammars": ["~/tools.json"]}')
    project.write("policy.dw", forbid('context.input.effect == "x"'))
    result = project.run("true")
    assert result.returncode == WEIR_FAILED
    assert "outside the workspace" in result.stderr and "private-word" not in result.stderr


def test_in_with_strings_suggests_the_call_to_write(project):
    project.policy(forbid('context.input.program in ["a","b"]'))
    assert 'write `["a","b"].contains(context.input.program)`' in project.run("true").stderr


@pytest.mark.parametrize("condition, refused, allowed", [
    ('subcommand == "destroy"', "terraform apply -destroy", "terraform apply"),
    ('effect == "package:publish"', "docker buildx build -o type=registry .", "docker build ."),
    ('effect == "package:publish"', "yarn workspace a publish", "yarn workspace a run publish"),
    ('effect == "package:install"', "cargo update", "cargo install --list"),
    ('command == "pnpm run build"', "pnpm build", "pnpm why build"),
])
def test_one_rule_covers_a_tools_other_spellings(project, condition, refused, allowed):
    project.install(refused.split()[0], "#!/bin/sh\n")
    project.policy(forbid(f"context.input.{condition}"))
    assert project.run(*refused.split()).returncode == REFUSED
    project.run(*allowed.split(), check=True)
