"""`weir policy replay --trace`, and Dogwood's published cases."""

import json
import os
import re

import pytest
from conftest import PUSH_GATE, SOURCE, WEIR

pytestmark = pytest.mark.any_user

CASES = SOURCE.parent / "shared" / "conformance" / "dogwood"
VERDICT = re.compile(r"(@-?\d+) \(time point (\d+)\): (ALLOW|DENY)(  \[rules: \d+(, \d+)*\])?")

SCHEMA = """
entity User; entity Gate;
action Login, Read appliesTo { principal: User, resource: Gate, context: { input: { n: Long } } };
"""
POLICY = """
@id("read-after-login")
permit (principal, action == Action::"Read", resource)
when temporal { formerly within 1m Action::"Login"::response{ input.n: context.input.n } };
"""


def event(time, action, kind, n):
    return (f'@{time} scope(principal: User::"u", resource: Gate::"g") '
            f'request_context(input: {{ n: {n} }}) Action::"{action}"::{kind}(input: {{ n: {n} }}, '
            'callerPrincipal: User::"u", callerResource: Gate::"g")\n')


TRACE = (event(0, "Login", "response", '"1"') + event(1, "Read", "request", 1) + "\n"
         + event(2, "Login", "response", 1) + event(3, "Read", "request", 1))
PRINTED = """\
@0 (event 0 of the trace): REJECTED, not ingested
    error: nonconforming event: `Action::"Login"::response`: `input.n` should be a Long, but is "1"
@1 (time point 0): DENY
@3 (time point 1): ALLOW  [rules: 0]
"""


@pytest.fixture
def replay(project):
    """The command, up to the trace's name."""
    return ["policy", "replay", project.write("p.dw", POLICY),
            "--policy-schema", project.write("s.cedarschema", SCHEMA), "--trace"]


def published(pattern):
    missing = pytest.mark.skip(reason=f"Dogwood's conformance cases are not in {CASES}")
    cases = [pytest.param(path.parent, id=path.parent.name) for path in sorted(CASES.glob(pattern))]
    return pytest.mark.parametrize("case", cases or [pytest.param(None, marks=missing)])


def operands_of(case):
    macros = ["--macros", case / "macros.dw"] if (case / "macros.dw").exists() else []
    return [case / "policy.dw", "--policy-schema", case / "schema.cedarschema",
            "--event-schema", case / "event.dwschema", *macros]


@published("*/expected.out")
def test_a_published_case_gets_its_verdicts(project, case):
    result = project.weir("policy", "replay", *operands_of(case), "--trace", case / "trace.log",
                          check=True)
    verdicts = [VERDICT.fullmatch(line) for line in result.stdout.splitlines()]
    assert all(verdicts), result.stdout
    assert [int(verdict[2]) for verdict in verdicts] == list(range(len(verdicts)))
    # The cases number every event, and replay only the decisions.
    expected = re.findall(r"(@-?\d+) .*: (true|false)", (case / "expected.out").read_text())
    assert [(verdict[1], verdict[3] == "ALLOW") for verdict in verdicts] == [
        (time, allowed == "true") for time, allowed in expected]


@published("reject/*/policy.dw")
def test_a_published_mistake_is_refused(project, case):
    result = project.weir("policy", "check", *operands_of(case))
    assert result.returncode == 2
    assert re.search(r"policy\.dw:\d+:\d+: ", result.stdout + result.stderr)


@pytest.mark.parametrize("text", [TRACE, "\ufeff" + TRACE.replace("\n", "\r\n"), TRACE.strip()],
                         ids=["plain", "windows", "unended"])
def test_it_prints_dogwoods_format(project, replay, text):
    result = project.weir(*replay, project.write("t.log", text), check=True)
    assert (result.stdout, result.stderr) == (PRINTED, "")


def test_a_cedar_file_is_held_to_cedars_grammar(project, replay):
    replay[2] = project.write("p.cedar", "permit (action);")
    assert "expected `principal`" in project.weir(*replay, "-").stderr
    replay[2] = project.write("p.dw", "permit (action);")
    project.weir(*replay, "-", check=True)


def test_json_has_an_object_for_each_verdict(project, replay):
    lines = project.weir(*replay, "-", "--json", input=TRACE, check=True).stdout.splitlines()
    rejected, denied, allowed = map(json.loads, lines)
    assert (rejected["verdict"], rejected["time_point"]) == ("rejected", None)
    assert rejected["errors"][0].startswith("nonconforming event: ")
    assert (denied["verdict"], denied["rules"]) == ("deny", [])
    assert allowed == {"timestamp": 3, "event": 3, "time_point": 1, "verdict": "allow",
                       "rules": [0], "ids": ["read-after-login"], "errors": []}


def test_a_bad_line_ends_it_after_the_verdicts_before(project, replay):
    result = project.weir(*replay, project.write("t.log", TRACE + "@4 Read()\n"))
    assert (result.returncode, result.stdout) == (2, PRINTED)
    assert "t.log:6:4: expected an event" in result.stderr


@pytest.mark.parametrize("trace, message", [
    ("/dev/zero", "/dev/zero:1: a line of a trace is at most 4 MB"),
    ("missing.log", "cannot read missing.log: No such file"),
    (".", "cannot read .: Is a directory"),
])
def test_what_is_no_trace_is_refused(project, replay, trace, message):
    result = project.weir(*replay, trace)
    assert result.returncode == 2
    assert message in result.stderr


def test_the_traces_text_cannot_reach_the_terminal(project, replay):
    result = project.weir(*replay, "-", input='@0 Action::"\\u{1b}[2J\\n@1"::error()', check=True)
    assert "\x1b" not in result.stdout
    assert len(result.stdout.splitlines()) == 2


def test_a_verdict_is_printed_before_the_trace_ends(project, replay):
    with project.spawn(WEIR, *replay, "-") as process:
        process.stdin.write(event(1, "Read", "request", 1))
        process.stdin.flush()
        assert process.stdout.readline() == "@1 (time point 0): DENY\n"
        process.stdin.close()
    assert process.returncode == 0


def test_memory_follows_the_windows(project, replay):
    def kilobytes_after(times):
        process.stdin.write("".join(event(time, "Login", "response", time) for time in times))
        process.stdin.write(event(times[-1], "Read", "request", times[-1]))
        process.stdin.flush()
        assert "ALLOW" in process.stdout.readline()
        with open(f"/proc/{process.pid}/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024

    project.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    with project.spawn(WEIR, *replay, "-") as process:
        assert -kilobytes_after(range(2000)) + kilobytes_after(range(2000, 30000)) < 1000
        process.stdin.close()


def test_a_trace_of_weirs_own_events_gives_only_what_matters(project):
    tests = 'input: { command: "make test", cwd: "." }, requestId: "7"'
    push = 'Action::"shell:exec"::request(input: { effect: "git:push" })'
    trace = (f'@0 {push}\n@1 Action::"shell:exec"::allowed({tests})\n'
             f'@2 Action::"shell:exec"::response({tests}, output: {{ ok: true, status: 0 }})\n'
             f'@3 {push}\n@903 {push}\n'
             '@904 Action::"shell:exec"::allowed(input: { comand: "make" })\n'
             '@905 Action::"http:request"::request(input: { host: "a.test" })\n')
    policy = PUSH_GATE + """
        permit (principal, action == Action::"http:request", resource);
        @id("small") forbid (principal, action == Action::"http:request", resource)
        when { context.input.body_bytes > 9 };"""
    result = project.weir("policy", "replay", project.write("p.dw", policy), "--trace", "-",
                          input=trace, check=True)
    assert result.stdout == """\
@0 (time point 0): DENY  [rules: 1]
@3 (time point 1): ALLOW  [rules: 0]
@903 (time point 2): DENY  [rules: 1]
@904 (event 5 of the trace): REJECTED, not ingested
    error: nonconforming event: `Action::"shell:exec"::allowed`: `input.comand` is not declared
@905 (time point 3): ALLOW  [rules: 2]
    error: rule 3 (small) could not be evaluated: its body_bytes is unknown
"""
