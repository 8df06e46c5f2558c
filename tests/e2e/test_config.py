"""How flags and weir.json choose the policy, the grammars and the history."""

import json
import os
import shlex

import pytest
from conftest import ALLOW_COMMANDS


def forbid(program):
    return (
        f'@id("no-{program}")\nforbid (principal, action == Action::"shell:exec", resource)\n'
        f'when {{ context.input.program == "{program}" }};\n'
    )


def failed_start(project):
    """The message of a run that must start nothing."""
    result = project.run("touch", "started")
    assert (result.returncode, result.stdout) == (125, "")
    assert not (project.root / "started").exists()
    return result.stderr


def test_with_no_policy_the_built_in_one_allows_commands(project):
    project.run("true", check=True)
    assert "default-allow-commands" in project.actions()[0]["rules"]


def test_every_listed_policy_applies_and_is_found_beside_the_file(project):
    project.write(project.base / "allow.dw", ALLOW_COMMANDS)
    project.write(project.home / "forbid.dw", forbid("id"))
    project.configure(policy=["allow.dw", "~/forbid.dw"])
    assert project.run("true").returncode == 0
    assert project.run("id").returncode == 126


def test_the_policy_flag_replaces_the_configured_list(project):
    project.configure(policy=["absent.dw"])
    project.policy(ALLOW_COMMANDS + forbid("id"))
    assert project.run("true").returncode == 0
    assert project.run("id").returncode == 126


def test_an_empty_policy_list_is_an_error_and_not_the_default(project):
    project.configure(policy=[])
    assert 'weir.json:1:2: "policy" names no file' in failed_start(project)


def test_an_empty_policy_file_refuses_everything(project):
    project.policy("")
    assert project.run("true").returncode == 126


def test_flags_name_files_from_the_working_directory(repository):
    repository.write("sub/rules.dw", ALLOW_COMMANDS)
    repository.options += ["--policy", "rules.dw", "--history", "h.db"]
    repository.run("true", check=True, cwd=repository.root / "sub")
    assert "sub/rules.dw:1" in repository.actions("--history", "sub/h.db")[0]["rules"]


@pytest.mark.parametrize("form", [
    "{weir} --policy <(cat {file}) -- id",
    "cat {file} | {weir} --policy /dev/stdin -- id",
    "{weir} --policy /dev/stdin -- id < {file}",
    "{weir} --config <(echo '{{\"policy\": [\"{file}\"]}}') -- id",
])
def test_a_flag_may_name_a_pipe(project, form):
    project.write("rules.dw", ALLOW_COMMANDS + forbid("id"))
    weir = shlex.join(map(str, project.run_line()[:-1]))
    result = project.host("bash", "-c", form.format(weir=weir, file="rules.dw"), check=False)
    assert result.returncode == 126
    assert "no-id" in result.stderr


def test_a_pipe_that_the_file_names_does_not_stall_the_start(project):
    os.mkfifo(project.base / "pipe.dw")
    project.configure(policy=["pipe.dw"])
    assert "pipe.dw: not a regular file" in failed_start(project)


def test_a_missing_policy_is_reported_where_it_is_named(project):
    project.configure(policy=["absent.dw"])
    message = failed_start(project)
    assert "weir.json:1:13: cannot read" in message
    assert "absent.dw: No such file" in message


def test_a_missing_configuration_is_not_the_default(project):
    project.options += ["--config", "absent.json"]
    assert "cannot read absent.json" in failed_start(project)


def test_a_malformed_policy_is_reported_with_its_place(project):
    project.options += ["--policy", project.write("rules.dw", ALLOW_COMMANDS + "permit oops;\n")]
    assert "rules.dw:2:" in failed_start(project)


def test_a_malformed_grammar_is_reported_with_its_place(project):
    project.write(project.base / "tools.json", "{\n// note\n}")
    project.configure(grammars=["tools.json"])
    assert "tools.json:2:1:" in failed_start(project)


def test_an_unknown_key_suggests_the_nearest(project):
    project.configure(polcy=["policy.dw"])
    assert 'unknown key "polcy"; did you mean "policy"?' in failed_start(project)


def test_an_oversized_file_states_the_limit(project):
    project.configure(history="h" * 2**20)
    assert "limit of 1048576 bytes" in failed_start(project)


def test_too_many_policies_state_the_limit(project):
    project.configure(policy=["p.dw"] * 257)
    assert "limit of 256 files" in failed_start(project)


def test_policies_that_are_too_large_together_state_the_limit(project):
    project.write(project.base / "p.dw", " " * 2**22)
    project.configure(policy=["p.dw"] * 5)
    assert "limit of 16777216 bytes" in failed_start(project)


def test_settings_that_ask_for_nothing_are_accepted(project):
    project.configure(limits={}, network={}, secrets={}, mcp={}, isolation="namespaces")
    assert project.run("true").returncode == 0


def test_the_isolation_flag_is_checked(project):
    project.options += ["--isolation", "none"]
    assert "--isolation" in failed_start(project)


def test_the_default_history_lies_in_the_workspaces_state(project):
    project.run("true", check=True)
    assert len(list(project.base.glob("state/weir/work-*/history.db"))) == 1


def test_the_history_flag_overrides_the_configured_history(project):
    project.configure(history="~/configured.db")
    project.run("true", check=True)
    project.options += ["--history", project.base / "flagged.db"]
    project.run("id", check=True)
    for history, command in (project.home / "configured.db", "true"), ("../flagged.db", "id"):
        assert [row["summary"] for row in project.actions("--history", history)] == [command]


def test_a_file_as_windows_saves_it_works(project):
    text = "\ufeff" + json.dumps({"env": {"set": {"NAME": "Zoë"}}}, indent=2, ensure_ascii=False)
    project.options += ["--config", project.write("windows.json", text.replace("\n", "\r\n"))]
    assert project.out("echo $NAME") == "Zoë"
