"""`weir hook`: each agent's events and replies, its faults, and the session that it starts."""

import contextlib
import json
import os
import re
import shutil
import signal
from pathlib import Path

import manual
import pytest
from conftest import ALLOW_COMMANDS, WEIR, also_in_vm, eventually
from images import busybox, root_directory
from sessions import Client

pytestmark = pytest.mark.any_user

(EXAMPLE,) = manual.examples("cedar", "reference/hooks")
ALLOW_TOOLS = 'permit (principal, action == Action::"tool:call", resource);\n'
BLOCKED = 2
AGENTS = ["claude", "codex", "gemini"]
SHELL = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}

# What each agent sends beside the event's name, `cwd` and the tool.
ENVELOPE = {
    "claude": {"session_id": "7c1f", "transcript_path": "/t.jsonl", "permission_mode": "default",
               "tool_use_id": "toolu_01"},
    "codex": {"session_id": "019a", "turn_id": "1", "transcript_path": None, "model": "gpt",
              "permission_mode": "default", "tool_use_id": "call_1"},
    "gemini": {"session_id": "e3b0", "transcript_path": "", "timestamp": "2027-01-01T00:00:00Z"},
}
PUSH_REFUSAL = re.compile(
    r"weir: refused `\w+ git push`\n  rule test-before-push.*Run `make test` first\.", re.S)


def forbid_tools(condition, annotations=""):
    return (f'{ALLOW_TOOLS}@id("no") {annotations} '
            f'forbid (principal, action == Action::"tool:call", resource) when {{ {condition} }};')


def gemini_said(text):
    return {"llmContent": f"<untrusted_context>\n{text}\n</untrusted_context>", "returnDisplay": ""}


class Hooks:
    """Plays an agent."""

    def __init__(self, project):
        self.project, self.agent, self.options = project, "claude", []

    def event(self, tool, arguments, after=False, **more):
        names = ["BeforeTool", "AfterTool"] if self.agent == "gemini" else ["PreToolUse",
                                                                            "PostToolUse"]
        return json.dumps({**ENVELOPE[self.agent], "cwd": str(self.project.root),
                           "hook_event_name": names[after], "tool_name": tool,
                           "tool_input": arguments, **more})

    def command(self, line, **more):
        return self.event(SHELL[self.agent], {"command": line}, **more)

    def send(self, event, *options, **how):
        return self.project.weir("hook", self.agent, *self.options, *options, input=event, **how)

    def spawn(self, event, **how):
        process = self.project.spawn(WEIR, "hook", self.agent, *self.options, **how)
        process.stdin.write(event)
        process.stdin.close()
        return process

    def passes(self, event, *options, **how):
        result = self.send(event, *options, **how)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

    def refusal(self, event, *options, **how):
        result = self.send(event, *options, **how)
        assert (result.returncode, result.stderr) == (0, "") and result.stdout
        reply = json.loads(result.stdout)
        if self.agent == "gemini":
            assert reply == {"decision": "deny", "reason": reply["reason"]}
            return reply["reason"]
        reason = reply["hookSpecificOutput"]["permissionDecisionReason"]
        assert reply == {"hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": "deny",
            "permissionDecisionReason": reason}}
        return reason

    def fault(self, event, *options, **how):
        result = self.send(event, *options, **how)
        assert (result.returncode, result.stdout) == (BLOCKED, "")
        assert result.stderr.startswith("weir: ")
        return result.stderr

    def trust(self, policy):
        self.project.write("weir.json", '{"policy": ["policy.dw"]}')
        self.project.write("policy.dw", policy)
        self.project.weir("trust", check=True)

    def calls(self):
        return [row for row in self.project.actions() if row["action"] == "tool:call"]

    def outcomes(self):
        return [(row["state"], (row["output"] or {}).get("ok")) for row in self.calls()]

    def listed(self):
        lines = self.project.weir("session", "list", "--json", check=True).stdout.splitlines()
        return list(map(json.loads, lines))

    def running(self):
        return [entry for entry in self.listed() if entry["state"] == "running"]


@pytest.fixture
def hooks(project):
    hooks = Hooks(project)
    yield hooks
    for entry in hooks.listed():
        if entry["name"].startswith("hook-"):
            said = project.weir("session", "stop", entry["name"]).stderr
            assert "Sanitizer" not in said and "runtime error" not in said, said


@pytest.fixture(params=AGENTS)
def each(request, hooks):
    hooks.agent = request.param
    return hooks


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def ended(process):
    with process:
        return process.wait(60), process.stdout.read(), process.stderr.read()


def test_each_agent_is_allowed_in_silence_and_refused_in_its_own_dialect(each):
    each.trust(EXAMPLE)
    each.passes(each.command("ls"))
    assert PUSH_REFUSAL.search(each.refusal(each.command("git push")))
    allowed, refused = each.calls()
    assert (allowed["verdict"], refused["verdict"]) == ("allow", "deny")
    assert {"tool": SHELL[each.agent], "args": {"command": "ls"}, "shell": "ls", "file": "",
            "self_reported": False}.items() <= allowed["input"].items()


def test_the_starter_permits_and_logs_tools_and_they_open_no_gate(hooks):
    project = hooks.project
    project.weir("init", "--test", "make test", check=True)
    hooks.passes(hooks.command("make test"))
    hooks.passes(hooks.command("make test", after=True, tool_response={}))
    assert [(row["rules"], row["state"]) for row in hooks.calls()] == [(["allow-tools"], "done")]
    assert "push-needs-tests" in project.run("git", "push").stderr


def test_the_manuals_settings_work_and_block_without_weir(each):
    each.trust(EXAMPLE)
    (settings,) = [b.text for b in manual.blocks("reference/hooks") if b.label == each.agent]
    event = each.command("git push")
    line = json.loads(settings)["hooks"][json.loads(event)["hook_event_name"]][0]["hooks"][0]

    def run(path):
        return each.project.host("/bin/sh", "-c", line["command"], input=event, check=False,
                                 env={**each.project.env, "PATH": path})

    assert "deny" in run(str(WEIR.parent)).stdout
    assert run("/nonexistent").returncode == BLOCKED


DONE, FAILED, UNKNOWN = ("done", True), ("done", False), ("unknown", None)
OUTCOMES = {
    "claude": [
        ("Bash", {"tool_response": {"stdout": "ok", "stderr": "", "interrupted": False}}, DONE),
        ("Bash", {"hook_event_name": "PostToolUseFailure", "error": "Exit code 2\nno"}, FAILED),
        ("Bash", {"tool_response": {"stdout": "", "interrupted": True}}, FAILED),
        ("Bash", {"tool_response": {"stdout": "", "backgroundTaskId": "b1"}}, UNKNOWN),
        ("mcp__docs__find", {"tool_response": [{"type": "text", "text": "found"}]}, DONE),
    ],
    "codex": [
        ("Bash", {"tool_response": "Process exited with code 0\n"}, UNKNOWN),
        ("Bash", {"tool_response": {"exit_code": 1}}, FAILED),
        ("apply_patch", {"tool_response": "Exit code: 0\nWall time: 0 seconds\nOutput:\n"}, DONE),
        ("apply_patch", {"tool_response": "Exit code: 1\nWall time: 0 seconds\nOutput:\n"}, FAILED),
        ("mcp__docs__find", {"tool_response": {"content": [], "isError": True}}, FAILED),
    ],
    "gemini": [
        *(("run_shell_command", {"tool_response": gemini_said(text)}, want) for text, want in [
            ("Output: ok\nProcess Group PGID: 9", DONE),
            ("Output: Exit Code: 1\nand then fine\nProcess Group PGID: 9", DONE),
            ("Output: no\nExit Code: 2\nBackground PIDs: 10\nProcess Group PGID: 9", FAILED),
            ("Output: (empty)\nSignal: 9\nProcess Group PGID: 9", FAILED),
            ("Command was cancelled by user before it could complete.", UNKNOWN),
            ("The tests went well.", UNKNOWN)]),
        ("web_fetch", {"tool_response": {"llmContent": "", "error": {"message": "no"}}}, FAILED),
    ],
}


def test_outcomes_are_recorded_and_never_as_better_than_the_agent_says(each):
    for tool, fields, _ in OUTCOMES[each.agent]:
        each.passes(each.event(tool, {"command": "x"}))
        each.passes(each.event(tool, {"command": "x"}, after=True, **fields))
    assert each.outcomes() == [outcome for *_, outcome in OUTCOMES[each.agent]]
    if each.agent == "claude":
        results = [row["output"]["result"] for row in each.calls() if row["output"]]
        assert results[0]["stdout"] == "ok" and results[1] == {"error": "Exit code 2\nno"}
        assert results[-1] == {"value": [{"type": "text", "text": "found"}]}


def test_the_manuals_gate_opens_on_success_alone_and_its_budget_counts_repeated_ids(hooks):
    hooks.trust(EXAMPLE)
    for fields in [{"hook_event_name": "PostToolUseFailure", "error": "Exit code 2"},
                   {"tool_response": {"stdout": ""}}]:
        hooks.refusal(hooks.command("git push"))
        hooks.passes(hooks.command("make test"))
        hooks.passes(hooks.command("make test", after=True, **fields))
    hooks.passes(hooks.command("git push"))

    search = hooks.event("WebSearch", {"query": "weir"})
    for _ in range(3):
        hooks.passes(search)
    assert "three-searches" in hooks.refusal(search)


def test_an_outcome_goes_to_the_call_of_its_own_conversation(hooks):
    for conversation, call in [("a", "1"), ("b", "1"), ("a", "2")]:
        hooks.passes(hooks.command("ls", session_id=conversation, tool_use_id=call))
    hooks.passes(hooks.command("ls", after=True, session_id="a", tool_use_id="1"))
    hooks.passes(hooks.command("ls", after=True, session_id="c", tool_use_id="1"))
    assert [state for state, _ in hooks.outcomes()] == ["done", "running", "running"]


def test_gemini_is_paired_by_arguments_in_any_order(hooks):
    hooks.agent = "gemini"
    for query in ("a", "a", "b"):
        hooks.passes(hooks.event("search", {"query": query, "n": 1}))
    hooks.passes(hooks.event("search", {"n": 1, "query": "a"}, after=True, tool_response={}))
    assert [state for state, _ in hooks.outcomes()] == ["running", "done", "running"]


def test_one_rule_about_a_file_holds_for_every_agent_and_spelling(each):
    each.trust(EXAMPLE)
    (each.project.root / "harmless").symlink_to(".env")
    tool, key, form = {
        "claude": ("Read", "file_path", "{}"),
        "codex": ("apply_patch", "command", "*** Begin Patch\n *** Add File: {} \u00a0\n+x\n"),
        "gemini": ("write_file", "file_path", "{}"),
    }[each.agent]
    for path in (f"{each.project.root}/.env", "sub/../.env", "harmless", "~/.env"):
        assert "no-env-files" in each.refusal(each.event(tool, {key: form.format(path)}))
    each.passes(each.event(tool, {key: form.format("env.c")}))
    assert [row["input"]["file"] for row in each.calls()] == [*["./.env"] * 3, "~/.env", "./env.c"]


def test_a_patch_is_judged_file_by_file(hooks):
    hooks.agent = "codex"
    hooks.trust(EXAMPLE)
    parts = ["*** Begin Patch\n*** Add File: a\n+*** Add File: .env\n", "*** Update File: b\n",
             "*** Move to: c\n@@\n-x\n+y\n*** End Patch\n"]
    patch = {"command": "".join(parts)}
    hooks.passes(hooks.event("apply_patch", patch))
    hooks.passes(hooks.event("apply_patch", patch, after=True, tool_response="Success."))
    assert [(row["input"]["file"], row["input"]["args"]["command"])
            for row in hooks.calls()] == list(zip(["./a", "./b", "./c"], parts))
    hooks.refusal(hooks.event("apply_patch", {"command": parts[0] + "*** Delete File: .env\n"}))
    assert hooks.outcomes() == [DONE, DONE, DONE, FAILED, ("refused", None)]
    assert "500 files" in hooks.fault(hooks.event("apply_patch", {"command": parts[1] * 501}))


def test_other_events_pass_but_not_those_of_another_agent(each):
    for name in ("SessionStart", "Notification", "SomethingNew"):
        each.passes(json.dumps({"hook_event_name": name}))
    foreign = ["PreToolUse", "Stop"] if each.agent == "gemini" else ["BeforeTool", "AfterAgent"]
    for name in foreign:
        assert f"no event of {each.agent}" in each.fault(json.dumps({"hook_event_name": name}))
    assert "preToolUse" in each.fault(each.command("ls", hook_event_name="preToolUse"))
    assert hooks_state(each.project) == []


def hooks_state(project):
    return list((project.base / "state").glob("weir/*"))


def test_bad_input_blocks(hooks):
    good = hooks.command("ls")
    for event, reason in [
        ("", "empty"), ("[]", "not one JSON object"), (good[:-1], "not one JSON object"),
        (good + good, "not one JSON object"), ("{}", "hook_event_name"),
        (good.replace('"ls"', '"ls", "command": "rm"'), "same key twice"),
        (good.replace('"ls"', "[" * 300 + "]" * 300), "nested"),
        (hooks.event(7, {}), "tool_name"), (hooks.event("a\0b", {}), "tool_name"),
        (good.replace("tool_input", "input"), "tool_input"),
        (hooks.command(["git", "push"]), '"command"'), (hooks.command("a\0b"), "NUL"),
        (hooks.event("Bash", "git push"), "must be an object"),
    ]:
        assert reason in hooks.fault(event)
    assert hooks_state(hooks.project) == []


def test_bad_usage_blocks_and_still_takes_the_whole_event(hooks):
    for options, reason in [(["--polcy", "x"], "--policy"), (["--timeout", "0"], "--timeout"),
                            (["--timeout", "nan"], "--timeout"), (["--idle", "x"], "--idle"),
                            (["--session", "a", "--policy", "b"], "its own settings"),
                            (["--session", "absent"], "no session named absent"),
                            (["--policy", "absent.dw"], "absent.dw"),
                            (["--policy", "/dev/stdin"], "regular file")]:
        assert reason in hooks.fault(hooks.command("ls"), *options)
    assert hooks.project.weir("hook").returncode == BLOCKED
    hooks.agent, large = "cursor", hooks.command("x" * 1_000_000)
    status, _, said = ended(hooks.spawn(large))
    assert status == BLOCKED and "unknown agent" in said


def test_what_other_parsers_reject_is_still_decided(hooks):
    hooks.trust(forbid_tools('context.input.shell like "*push*"')
                + forbid_tools('context.input.tool == "Pay" && context.input.args.n > 5')
                .replace('"no"', '"limit"'))
    hooks.refusal(hooks.command("git push \ud83d"))
    hooks.passes(hooks.command("echo \ud83d"))
    assert hooks.calls()[-1]["input"]["shell"] == "echo \ufffd"
    hooks.passes(hooks.event("Count", {"n": 10 ** 30}))
    hooks.refusal(hooks.event("Pay", {"n": 10 ** 30}))
    hooks.passes(hooks.event("Write", {"file_path": "a", "content": "x" * (17 << 20)}))
    assert "weir:unreadable" in hooks.calls()[-1]["input"]["args"]["content"]
    hooks.passes(hooks.event("Freeform", "text"))
    assert hooks.calls()[-1]["input"]["args"] == {"input": "text"}


def test_input_that_never_ends_blocks_in_time(hooks):
    with hooks.project.spawn(WEIR, "hook", "claude", "--timeout", "0.1") as process:
        assert process.wait(60) == BLOCKED and "stdin" in process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT])
def test_a_signal_blocks(hooks, number):
    def is_guarded(pid):
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
        return int(caught, 16) >> (signal.SIGSYS - 1) & 1

    with hooks.project.spawn(WEIR, "hook", "claude") as process:
        eventually(lambda: is_guarded(process.pid))
        process.send_signal(number)
        assert process.wait(60) == BLOCKED and f"signal {number:02}" in process.stderr.read()


def test_a_refusal_that_cannot_be_written_blocks(hooks):
    hooks.trust(EXAMPLE)
    with open("/dev/full", "w") as full:
        assert hooks.send(hooks.command("git push"), stdout=full).returncode == BLOCKED


def test_a_named_session_decides_and_blocks_once_it_is_stopped_or_killed(hooks, sessions):
    hooks.project.policy(EXAMPLE)
    session = sessions.start()
    hooks.options = ["--session", session.name, "--agent", "reviewer"]
    hooks.refusal(hooks.command("git push"))
    hooks.passes(hooks.command("ls"))
    hooks.passes(hooks.command("ls", after=True))
    assert [(row["agent"], row["session"], row["state"]) for row in hooks.calls()] == [
        ("reviewer", session.info["id"], state) for state in ("refused", "done")]

    with stopped(session.pid):
        for hooks.agent in AGENTS:
            assert "does not answer" in hooks.fault(hooks.command("ls"), "--timeout", "0.2")
        waiting = hooks.spawn(hooks.command("ls"))
        session.kill()
    assert ended(waiting)[:2] == (BLOCKED, "")
    assert "The call is blocked" in hooks.fault(hooks.command("ls"))
    assert "has already run" in hooks.fault(hooks.command("ls", after=True))


def test_an_ask_rule_is_settled_by_weir_and_blocks_before_the_agent_gives_up(hooks):
    hooks.agent = "codex"
    hooks.trust(forbid_tools('context.input.shell like "rm *"', "@ask"))
    hooks.passes(hooks.command("ls"))
    (session,) = hooks.running()
    with Client(session["socket"]) as owner:
        def prompts():
            return owner.call("approval.list")["prompts"]

        for allow in (True, False):
            waiting = hooks.spawn(hooks.command(f"rm {allow}"))
            eventually(prompts)
            owner.call("approval.answer", id=prompts()[0]["id"], allow=allow)
            status, reply, _ = ended(waiting)
            assert status == 0 and (reply == "" if allow else '"deny"' in reply)

        assert "blocked" in hooks.fault(hooks.command("rm unanswered"), "--timeout", "0.7")
        eventually(lambda: hooks.calls()[-1]["verdict"] == "deny")


def test_parallel_first_calls_start_one_session_which_keeps_none_of_their_descriptors(hooks):
    hooks.trust(EXAMPLE)
    search = hooks.event("WebSearch", {"query": "weir"})
    with hooks.project.write("inherited", "").open() as file:
        started = [hooks.spawn(search, pass_fds=[file.fileno()]) for _ in range(8)]
    results = list(map(ended, started))
    assert [(status, said) for status, _, said in results] == [(0, "")] * 8
    assert sum(not reply for _, reply, _ in results) == 3
    (session,) = hooks.listed()
    assert {row["session"] for row in hooks.calls()} == {session["id"]}
    held = [os.readlink(link) for link in Path(f"/proc/{session['pid']}/fd").iterdir()]
    assert not [file for file in held if file.endswith(("inherited", "hook.lock"))]


def test_its_own_session_keeps_configured_secrets_out_of_the_history(hooks):
    hooks.project.write("weir.json", json.dumps(
        {"secrets": {"WORD": {"from": "env:WORD", "hosts": ["api.test"]}}}))
    hooks.project.weir("trust", check=True)
    how = {"env": {**hooks.project.env, "WORD": "plain-as-porridge"}}
    line = "echo plain-as-porridge"
    hooks.passes(hooks.command(line), **how)
    hooks.passes(hooks.command(line, after=True, tool_response={"stdout": line}), **how)
    (call,) = hooks.calls()
    assert "<secret:" in call["output"]["result"]["stdout"] and "porridge" not in str(call)


def test_its_own_session_never_answers_from_stale_files(hooks):
    project, push = hooks.project, hooks.command("git push")
    hooks.passes(push)
    project.write("weir.json", "{}")
    assert "weir trust" in hooks.send(push).stderr
    hooks.trust(forbid_tools('context.input.shell == "git push"'))
    hooks.refusal(push)
    project.write("policy.dw", forbid_tools('context.input.shell == "git pull"'))
    assert hooks.send(push).returncode == BLOCKED
    project.weir("trust", check=True)
    hooks.passes(push)

    for file in project.history().parent.glob("history.db*"):
        file.unlink()
    hooks.passes(push)
    assert len(hooks.calls()) == 1

    (before,) = hooks.running()
    upgraded = shutil.copy(WEIR, project.base)
    project.host(upgraded, "hook", "claude", input=push)
    (after,) = hooks.running()
    assert after["pid"] != before["pid"]

    hooks.passes(push)
    (project.history().parent / "trusted").unlink()
    assert hooks.send(push).returncode == BLOCKED
    project.weir("trust", check=True)
    hooks.passes(push)
    (project.root / "weir.json").unlink()
    assert hooks.send(push).returncode == BLOCKED


def test_its_own_session_blocks_while_stopped_and_is_replaced_once_killed(hooks):
    hooks.passes(hooks.command("ls"))
    (session,) = hooks.running()
    with stopped(session["pid"]):
        hooks.fault(hooks.command("ls"), "--timeout", "0.2")
        os.kill(session["pid"], signal.SIGKILL)
    eventually(lambda: not hooks.running())
    hooks.passes(hooks.command("ls", after=True))
    hooks.passes(hooks.command("pwd"))
    assert hooks.outcomes() == [UNKNOWN, ("running", None)]


def test_its_own_session_ends_when_idle(hooks):
    hooks.passes(hooks.command("ls"), "--idle", "1")
    (session,) = hooks.running()
    eventually(lambda: not os.path.exists(session["socket"]))
    assert hooks.outcomes() == [UNKNOWN]


def test_changing_folder_sheds_no_rule(hooks):
    project = hooks.project
    hooks.trust(EXAMPLE)
    elsewhere, inner = project.base / "elsewhere", project.root / "inner"
    project.write(elsewhere / "policy.dw", ALLOW_TOOLS)
    project.write(inner / ".git/HEAD", "")

    def push_from(folder):
        return hooks.command("git push", cwd=str(folder))

    hooks.refusal(push_from(inner), cwd=inner)
    hooks.refusal(push_from(project.root), cwd=elsewhere)
    hooks.refusal(push_from(elsewhere))
    hooks.refusal(push_from(project.base / "gone"))
    assert "gone" in hooks.fault(push_from(project.base / "gone"), cwd=elsewhere)
    project.env["CLAUDE_PROJECT_DIR"] = str(project.root)
    hooks.refusal(push_from(elsewhere), cwd=elsewhere)
    hooks.refusal(push_from(elsewhere), "--policy", "policy.dw", cwd=elsewhere)
    del project.env["CLAUDE_PROJECT_DIR"]
    project.write(elsewhere / "weir.json", '{"policy": ["policy.dw"]}')
    project.weir("trust", cwd=elsewhere, check=True)
    hooks.refusal(push_from(elsewhere))
    assert len(hooks.calls()) == 7


def test_flags_choose_the_policy_and_the_history(hooks):
    policy, history = hooks.project.write("p.dw", EXAMPLE), hooks.project.base / "own.db"
    hooks.options = ["--policy", policy, "--history", history]
    hooks.refusal(hooks.command("git push"))
    policy.write_text(ALLOW_TOOLS)
    hooks.passes(hooks.command("git push"))
    policy.write_text("permit (")
    assert "p.dw" in hooks.fault(hooks.command("git push"))
    assert [row["verdict"] for row in hooks.project.actions("--history", history)] == [
        "deny", "allow"]


def converse_inside(hooks):
    project = hooks.project
    project.policy(ALLOW_COMMANDS + EXAMPLE)
    large = {"file_path": "a", "content": "x" * (2 << 20)}
    for name, event in [("1", hooks.command("make test")),
                        ("2", hooks.command("make test", after=True, tool_response={})),
                        ("3", hooks.event("Write", large)), ("4", hooks.command("git push"))]:
        project.write(name, event)
    result = project.sh("for n in 1 2 3 4; do weir hook claude < $n || exit; done; "
                        "weir hook claude --policy mine.dw < 4")
    assert result.returncode == BLOCKED and "only option is --timeout" in result.stderr
    reply = json.loads(result.stdout)["hookSpecificOutput"]
    assert PUSH_REFUSAL.search(reply["permissionDecisionReason"])
    assert hooks.outcomes() == [DONE, UNKNOWN, ("refused", None)]
    assert all(row["input"]["self_reported"] for row in hooks.calls())
    assert hooks.calls()[1]["input"]["file"] == "./a"


@also_in_vm
def test_in_a_sandbox_its_session_decides_and_takes_the_calls_as_self_reported(hooks):
    converse_inside(hooks)


def test_it_works_in_an_image_without_a_c_library(hooks):
    hooks.project.options += ["--image", root_directory(hooks.project.base / "rootfs", busybox())]
    converse_inside(hooks)
