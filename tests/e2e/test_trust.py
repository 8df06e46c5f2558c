"""A workspace's own weir.json, policies and grammars count only once they are accepted."""

import json
import os
import pty
import select
import shutil
from contextlib import contextmanager

import pytest
from conftest import ALLOW_COMMANDS

PRIVATE = "private-words"


def write_settings(project, **settings):
    project.write("weir.json", json.dumps(settings) + "\n")


@pytest.fixture
def cloned(project):
    write_settings(project, policy=["policy.dw"], grammars=["tools.json"])
    project.write("policy.dw", ALLOW_COMMANDS)
    project.write("tools.json", "{}\n")
    return project


@pytest.fixture
def trusted(cloned):
    cloned.weir("trust", check=True)
    return cloned


def refusal(project, **how):
    """What a run prints when it must start nothing for lack of trust."""
    result = project.run("echo", "started", **how)
    assert (result.returncode, result.stdout) == (125, "")
    assert "`weir trust`" in result.stderr
    return result.stderr


def record(project):
    [path] = project.base.glob("state/weir/*/trusted")
    return path


def test_new_files_are_shown_and_start_nothing(cloned):
    message = refusal(cloned, input="y\n")
    assert "+" + ALLOW_COMMANDS in message
    for name in "weir.json", "policy.dw", "tools.json":
        assert f"{name} is new" in message


def test_trust_shows_the_files_and_lets_runs_start(cloned):
    assert "+" + ALLOW_COMMANDS in cloned.weir("trust", check=True).stdout
    result = cloned.run("echo", "started")
    assert (result.stdout, result.stderr) == ("started\n", "")
    assert record(cloned).stat().st_mode & 0o777 == 0o600


def test_trust_says_when_there_is_nothing_to_do(project):
    assert "has no weir.json" in project.weir("trust", check=True).stdout
    write_settings(project)
    project.weir("trust", check=True)
    assert "already trusted" in project.weir("trust", check=True).stdout


def test_trust_takes_a_workspace(cloned):
    cloned.weir("trust", "--workspace", cloned.root, cwd=cloned.home, check=True)
    assert cloned.run("true").returncode == 0


@pytest.mark.parametrize("name", ["weir.json", "policy.dw", "tools.json"])
def test_a_change_to_any_file_needs_trust_again(trusted, name):
    trusted.write(name, (trusted.root / name).read_text() + "\n")
    message = refusal(trusted)
    assert f"{name} has changed: +1 -0 lines" in message
    assert message.count("+++") == 1
    trusted.weir("trust", check=True)
    assert trusted.run("true").returncode == 0


def test_undoing_a_change_restores_trust(trusted):
    trusted.write("policy.dw", "")
    assert "-" + ALLOW_COMMANDS in refusal(trusted)
    trusted.write("policy.dw", ALLOW_COMMANDS)
    assert trusted.run("true").returncode == 0


@pytest.mark.parametrize("name", ["weir.json", "policy.dw"])
def test_removing_a_trusted_file_does_not_bring_back_the_default(trusted, name):
    (trusted.root / name).unlink()
    assert f"{name} is gone" in refusal(trusted)


def test_the_removal_of_the_configuration_can_be_accepted(trusted):
    (trusted.root / "weir.json").unlink()
    trusted.weir("trust", check=True)
    assert trusted.run("true").returncode == 0


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("absent")])
def test_a_configuration_that_is_no_file_starts_nothing(project, make):
    make(project.root / "weir.json")
    result = project.run("true")
    assert result.returncode == 125
    assert "cannot read weir.json" in result.stderr


def test_files_that_do_not_load_are_not_recorded(trusted):
    before = record(trusted).read_bytes()
    trusted.write("policy.dw", "permit oops;\n")
    result = trusted.weir("trust")
    assert result.returncode == 2
    assert "policy.dw:1:" in result.stderr
    assert record(trusted).read_bytes() == before
    assert "policy.dw:1:" in refusal(trusted)


def test_trust_does_not_follow_a_copy_of_the_workspace(trusted):
    refusal(trusted, cwd=shutil.copytree(trusted.root, trusted.base / "copy"))


def test_the_configuration_is_found_from_a_folder_of_the_repository(cloned):
    cloned.git("init", "-q")
    (cloned.root / "sub").mkdir()
    assert f"in {cloned.root}" in refusal(cloned, cwd=cloned.root / "sub")


def test_the_config_flag_trusts_its_files_for_that_run_only(cloned):
    assert cloned.weir("run", "--config", "weir.json", "--", "true").returncode == 0
    refusal(cloned)


def test_the_policy_flag_does_not_vouch_for_the_configuration(cloned):
    cloned.policy(ALLOW_COMMANDS)
    assert "policy.dw is new" not in refusal(cloned)


def test_a_damaged_record_vouches_for_nothing_and_can_be_replaced(trusted):
    record(trusted).write_bytes(record(trusted).read_bytes()[:-1])
    assert "damaged" in refusal(trusted)
    trusted.weir("trust", check=True)
    assert trusted.run("true").returncode == 0


def test_terminal_controls_in_files_and_names_are_shown_as_text(project):
    write_settings(project, policy=["a\n\x1b[2J.dw"])
    project.write("a\n\x1b[2J.dw", ALLOW_COMMANDS + "// \x1b[1A\u202e\n")
    message = refusal(project)
    assert "a\\n\\x1b[2J.dw is new" in message
    assert "+// \\x1b[1A\\xe2\\x80\\xae" in message
    assert "\x1b" not in message


@pytest.mark.parametrize("text", [f'{{"{PRIVATE}": 1}}\n', f"// {PRIVATE}\n"])
@pytest.mark.parametrize("route", ["policy", "grammars", "weir.json", "policy.dw", "tools.json"])
def test_untrusted_files_cannot_have_an_outside_file_printed(trusted, route, text):
    outside = trusted.write(trusted.home / "notes", text)
    if (trusted.root / route).exists():
        (trusted.root / route).unlink()
        (trusted.root / route).symlink_to(outside)
    else:
        write_settings(trusted, **{route: ["~/notes"]})
    message = refusal(trusted)
    accepted = trusted.weir("trust")
    assert "~/notes" in message and "outside the workspace" in message
    assert PRIVATE not in message + accepted.stdout + accepted.stderr


def test_a_clash_between_policies_does_not_quote_an_outside_one(project):
    project.write(project.home / "team.dw", f'@id("{PRIVATE}")\n' + ALLOW_COMMANDS)
    write_settings(project, policy=["~/team.dw", "~/team.dw"])
    assert PRIVATE not in refusal(project)


def test_an_outside_policy_does_not_hide_an_error_in_the_workspace(project):
    write_settings(project, policy=["~/team.dw", "policy.dw"])
    project.write(project.home / "team.dw", ALLOW_COMMANDS)
    project.write("policy.dw", "permit oops;\n")
    assert "policy.dw:1:" in refusal(project)


def test_changes_to_a_trusted_outside_policy_are_shown(project):
    write_settings(project, policy=["~/team.dw"])
    project.write(project.home / "team.dw", ALLOW_COMMANDS)
    project.weir("trust", check=True)
    project.write(project.home / "team.dw", ALLOW_COMMANDS + "// revised\n")
    assert "+// revised" in refusal(project)


def test_the_log_keeps_to_the_trusted_history_and_says_so(project):
    write_settings(project, history="~/first.db")
    project.weir("trust", check=True)
    project.run("echo", "recorded", check=True)
    assert project.weir("log", check=True).stderr == ""
    write_settings(project, history="~/second.db")
    result = project.weir("log", check=True)
    assert "echo recorded" in result.stdout
    assert "weir.json is not trusted" in result.stderr


def test_the_log_ignores_a_history_that_was_never_trusted(project):
    project.run("echo", "recorded", check=True)
    write_settings(project, history="~/planted.db")
    result = project.weir("log", check=True)
    assert "echo recorded" in result.stdout
    assert "weir.json is not trusted" in result.stderr


@contextmanager
def question(project, *command, typed_ahead=b""):
    """Runs on a terminal up to the question. Yields a function that answers it and waits."""
    terminal, device = pty.openpty()
    os.write(terminal, typed_ahead)
    with project.start(*command, stdin=device, stderr=device) as process:
        os.close(device)

        def answer(keys):
            os.write(terminal, keys)
            output, _ = process.communicate(timeout=30)
            return process.returncode, output

        try:
            shown = b""
            while b"[y/N]" not in shown:
                assert select.select([terminal], [], [], 30)[0], shown
                shown += os.read(terminal, 4096)
            assert b"+++ " in shown
            yield answer
        finally:
            process.kill()
            os.close(terminal)


def test_yes_on_a_terminal_starts_the_command_and_is_remembered(cloned):
    with question(cloned, "echo", "started") as answer:
        assert answer(b"y\n") == (0, "started\n")
    assert cloned.run("true").returncode == 0


@pytest.mark.parametrize("keys", [b"n\n", b"\n", b"yellow\n", b"\x04"])
def test_any_other_answer_starts_nothing(cloned, keys):
    with question(cloned, "echo", "started") as answer:
        assert answer(keys) == (125, "")
    refusal(cloned)


def test_what_was_typed_ahead_is_not_an_answer(cloned):
    with question(cloned, "echo", "started", typed_ahead=b"y\n") as answer:
        assert answer(b"n\n") == (125, "")


def test_the_text_that_was_shown_is_what_is_used_and_recorded(cloned):
    with question(cloned, "true") as answer:
        cloned.write("policy.dw", "// swapped\n")
        assert answer(b"yes\n") == (0, "")
    assert "+// swapped" in refusal(cloned)


def test_accepting_under_the_policy_flag_leaves_other_trust_as_it_was(trusted):
    trusted.write("tools.json", "{ }\n")
    trusted.policy(ALLOW_COMMANDS)
    with question(trusted, "true") as answer:
        assert answer(b"y\n") == (0, "")
    trusted.options.clear()
    assert trusted.run("true").returncode == 0


def test_nothing_is_asked_where_the_difference_cannot_be_seen(cloned):
    terminal, device = pty.openpty()
    with open(terminal, "rb"), open(device, "rb"):
        assert "[y/N]" not in refusal(cloned, stdin=device)
