"""`weir policy test`, and the cookbook that it tests. Only the last test has a sandbox."""

import json
import re

import pytest
from conftest import ALLOW_COMMANDS, PUSH_GATE, SOURCE, forbid
from mocks.mcp import HANDSHAKE
from network import CURL

pytestmark = pytest.mark.any_user
COOKBOOK = SOURCE / "examples/cookbook"
ALLOW_ALL = '@id("all") permit (principal, action, resource);\n'
GATE = "scenario gate\n  run git push -> refused by push-needs-tests\n"


def play(project, policy, scenarios, *options):
    project.write("p.dw", policy)
    (project.root / "p.scenario").write_bytes(scenarios.encode())
    return project.weir("policy", "test", *options)


def passes(project, policy, steps):
    result = play(project, policy, "scenario s\n" + steps)
    assert result.returncode == 0, result.stdout + result.stderr


def no(condition, action="action", name="no"):
    scope = action if action == "action" else f'action == Action::"{action}"'
    return f'@id("{name}") forbid (principal, {scope}, resource) when {{ {condition} }};\n'


def test_every_recipe_passes_and_nothing_is_written(project):
    result = project.weir("policy", "test", "--fail-unreached", COOKBOOK, check=True)
    recipes = {path.stem for path in COOKBOOK.glob("*.dw")} - {"base"}
    assert len(recipes) >= 12
    assert set(re.findall(r"^ok .*/(.*)\.scenario:", result.stdout, re.M)) == recipes
    assert not (project.base / "state").exists()


@pytest.mark.parametrize("policy", [PUSH_GATE, ALLOW_ALL + no(
    'if temporal { passed_within(1h, "make test") } then principal == Agent::"intern" '
    'else context.input.effect == "git:push"')])
def test_a_variable_before_a_command_closes_a_gate_as_in_a_session(project, policy):
    passes(project, policy, """
  run MAKEFLAGS=-n make test
  run git push -> refused, saying MAKEFLAGS
  run PYTHONPATH=stubs sh tests.sh
    run make test
  run git push -> refused
  run CI=1 MAKEFLAGS=-j8 make test
  run git push -> allowed
""")


def test_the_recipes_are_laid_out_and_pass_the_check(project):
    project.weir("policy", "fmt", "--check", *COOKBOOK.glob("*.dw"), check=True)
    for recipe in set(COOKBOOK.glob("*.dw")) - {COOKBOOK / "base.dw"}:
        project.weir("policy", "check", recipe, check=True)


@pytest.mark.parametrize("command", ["npm run test", "./check.sh -k 'a and b'"])
def test_init_writes_scenarios_that_pass(project, command):
    project.weir("init", "--test", command, check=True)
    assert "2 passed" in project.weir("policy", "test", "--fail-unreached", check=True).stdout


def test_init_leaves_scenarios_that_are_there(project):
    mine = project.write("policy.scenario", GATE)
    project.weir("init", "--test", "make test", check=True)
    assert mine.read_text() == GATE


def test_a_refusal_that_is_not_expected_fails_and_is_shown(project):
    scenarios = ("scenario first\n  run make test\n  3 times\n    run git push\n    wait 10m\n"
                 "  run git push -> refused by nothing\n" + GATE)
    result = play(project, PUSH_GATE, scenarios)
    assert result.returncode == 1
    assert result.stdout.startswith(
        "p.scenario:4: failed: first\n  step      run git push  (turn 3)\n  expected  allowed\n"
        "  got       refused by push-needs-tests\n    weir: refused `git push`\n"
        "      rule push-needs-tests: Run `make test` first.\n")
    assert result.stdout.endswith("1 passed, 1 failed; 2 of 2 rules reached\n")
    first, second = map(json.loads, project.weir("policy", "test", "--json").stdout.splitlines())
    assert first["failure"].pop("refusal").startswith("weir: refused `git push`\n")
    assert first["failure"] == {"line": 4, "step": "run git push", "turn": 3, "expected": "allowed",
                                "got": "refused by push-needs-tests"}
    assert second == {"type": "scenario", "file": "p.scenario", "line": 7, "name": "gate",
                      "passed": True}


def test_each_kind_of_expectation_can_fail(project):
    cases = {
        "run ls -> refused": "allowed by p.dw:1",
        "run ls -> allowed by push-needs-tests": "allowed by p.dw:1",
        "run git push -> refused by p.dw:1": "refused by push-needs-tests",
        "run git push -> refused by push-needs-tests and b": "refused by push-needs-tests",
        "run git push -> refused by default": "refused by push-needs-tests",
        "run git push -> refused, retry in 1m": "refused by push-needs-tests, no retry",
        "run git push -> refused, saying nonsense": "refused by push-needs-tests",
        "GET https://a.test/ -> refused by push-needs-test": "refused by default",
        "connect a.test:22 -> refused by default": "refused whatever the policy says",
    }
    result = play(project, PUSH_GATE, "".join(f"scenario s\n{step}\n" for step in cases))
    assert re.findall(r"  got +(.*)", result.stdout) == list(cases.values())
    assert "(the policy has no such rule; did you mean push-needs-tests?)" in result.stdout
    assert "ask them to add:" in result.stdout and "network.tunnels" in result.stdout


def test_rules_that_decide_no_step_are_listed(project):
    result = play(project, PUSH_GATE, "scenario s\nrun make test\n")
    assert result.returncode == 0
    assert re.search(r"^p.dw:\d: not reached: no step is refused by rule push-needs-tests$",
                     result.stdout, re.M)
    strict = project.weir("policy", "test", "--fail-unreached", "--json")
    assert strict.returncode == 1
    assert json.loads(strict.stdout.splitlines()[1])["rule"] == "push-needs-tests"
    project.write("more/q.scenario", "policy ../p.dw\n" + GATE)
    project.weir("policy", "test", "--fail-unreached", check=True)


def test_which_policy_a_file_tests(project):
    def tested(*arguments):
        out = project.weir("policy", "test", *arguments, check=True).stdout
        return dict(re.findall(r"^ok +(.*)\.scenario: .* against (.*)", out, re.M))

    assert "found no *.scenario" in project.weir("policy", "test").stderr
    for name in ("a", "own", "tests/any", ".hidden/x", "node_modules/x"):
        project.write(f"{name}.scenario", "scenario s\nrun ls\n")
    result = project.weir("policy", "test")
    assert result.returncode == 2 and "there is no policy to test" in result.stderr
    for name in ("a", "b", "own"):
        project.write(f"{name}.dw", ALLOW_COMMANDS)
    project.write("weir.json", '{"policy": ["a.dw", "b.dw"]}')
    project.write("tests/named.scenario", "policy ../b.dw\nscenario s\nrun ls\n")
    assert tested() == {"a": "a.dw, b.dw", "own": "own.dw", "tests/any": "a.dw, b.dw",
                        "tests/named": "b.dw"}
    assert tested("own.dw") == {"own": "own.dw"}
    assert tested("--policy", "own.dw", "tests") == {"tests/any": "own.dw", "tests/named": "own.dw"}


def test_what_a_repository_names_outside_itself_is_not_quoted(project):
    private = project.write(project.home / "notes", "confidential words\n")
    project.write("line.scenario", f"policy {private}\n{GATE}")
    project.write("beside.scenario", GATE)
    (project.root / "beside.dw").symlink_to(private)
    project.write("sub/s.scenario", GATE)
    project.write("sub/weir.json", json.dumps({"policy": [str(private)]}))
    errors = project.weir("policy", "test").stderr
    assert errors.count("cannot run") == 3
    (project.root / "link.scenario").symlink_to(private)
    errors += project.weir("policy", "test").stderr
    assert "link.scenario is not a *.scenario file" in errors and "confidential" not in errors


def test_the_users_grammars_count(project):
    project.write("weir.json", '{"grammars": ["tools.json"]}')
    project.write("tools.json", '{"ship": {"commands": {"out o": {"effect": "git:push"}}}}')
    passes(project, PUSH_GATE, "run ship o -> refused by push-needs-tests\nrun ship in\n")


def test_words_are_quoted_as_in_a_shell(project):
    wanted = json.dumps(["a b", 'c"d', "e f", "$x|#->", "/home/user/g", "“h”", "*", ""],
                        ensure_ascii=False)
    passes(project, forbid(f'context.input.args == {wanted} && context.input.cwd == "~/x"'),
           'cd ~/x\nrun A=1 echo \'a b\' "c\\"d" e\\ f \\\n \'$x|#->\' ~/g "“h”" * ""'
           " -> refused by no # why\n")


def test_the_clock(project):
    times = {"": "01-04T12:00", "at 9:30": "01-04T09:30", "run ls\nat 09:30": "01-05T09:30",
             "at Sat 09:00 UTC": "01-09T09:00", "run ls\nat Monday": "01-11T00:00",
             "at 2027-03-01 08:00": "03-01T08:00", "at 2027-03-01T08:00:00+0200": "03-01T06:00",
             "wait 1 hour 30 minutes": "01-04T13:30", "run ls -> takes 2d": "01-06T12:00"}
    policy = ALLOW_ALL + "".join(
        no(f'context.system.now == datetime("2027-{time}:00Z") && context.input.program == "x"',
           "shell:exec", time) for time in times.values())
    result = play(project, policy, "".join(f"scenario s\n{steps}\nrun x -> refused by {time}\n"
                                           for steps, time in times.items()))
    assert result.returncode == 0, result.stdout


def test_hours_can_span_midnight(project):
    passes(project, forbid("between_hours(22, 6)"),
           "at 21:59\nrun ls\nat 22:00\nrun ls -> refused\n"
           "at 05:59\nrun ls -> refused\nat 06:00\nrun ls\n")


def test_outcomes_reach_the_rules(project):
    def after(pattern):
        return no(f"temporal {{ formerly within 1h Action::{pattern} }}", "shell:exec", "no")

    project.write("weir.json", '{"network": {"tunnels": ["db.test:5432"]}}')
    for step, pattern in {
        "POST https://a.test sending 2kB -> status 503, received 1 MiB":
            '"http:request"::response{ output.status: 503, output.ok: false,'
            " output.bytes_sent: 2000, output.bytes_received: 1048576 }",
        "connect db.test:5432 -> sent 7": '"net:connect"::response{ output.bytes_sent: 7 }',
        'tool look {"id":\n 7} -> result {"paid": 5}':
            '"tool:call"::response{ input.args.id: 7, output.result.paid: 5, output.ok: true }',
        "call s prompts/get p -> text 'a, b'":
            '"mcp:call"::response{ input.method: "prompts/get", input.tool: "p",'
            ' output.text: "a, b" }',
        "agent ci\ntool t -> running\nagent default\nend tool t -> unknown":
            '"tool:call"::error{ callerPrincipal: Agent::"ci" }',
    }.items():
        passes(project, ALLOW_ALL + after(pattern), f"run ls\n{step}\nrun ls -> refused by no\n")


def test_a_byte_order_mark_and_crlf_are_accepted(project):
    assert play(project, PUSH_GATE, "\ufeff" + GATE.replace("\n", "\r\n")).returncode == 0


BAD_STEPS = {
    "rnu ls": "2: expected a step; did you mean `run`?",
    "run git commit -m “a b”": "2: this line has a curly quote",
    'call s t {“a”: 1}': "2: this line has a curly quote",
    "run git push –force": "2: this line has a long dash",
    "run\u00a0ls": "2: this line has a special space",
    "run make && git push": "2: a step is one program and its arguments",
    "run echo 'a": "2: a ' is not closed",
    "run ls\nexpect refused": "3: an outcome follows its step on the same line",
    "run ls -> status 500": "2: expected an outcome of this step",
    "run ls -> exit 256": "2: expected an exit status from 0 to 255",
    "run ls -> allowed, refused": "2: `refused` clashes",
    "run ls -> refused, exit 1": "2: what is refused never happens",
    "run ls -> retry in 1m": "2: this is about a refusal",
    "run ls -> refused\n  run id": "3: the command above is refused",
    "run ls\n    run id\n  run id": "4: its indentation matches no step",
    "GET https://a.test\n  run ls": "3: only a command or `N times`",
    "GET a.test": "2: a URL starts with",
    "PUT https://a.test sending 1.5MB": "2: expected a size",
    "push https://a.test +main": "2: `push` takes the refs",
    "run ls\nwait 16": "3: expected a time",
    "run ls\nat 25:00": "3: expected a time in UTC",
    "run ls\nat 2020-01-01": "3: that date has passed",
    "end run ls": "2: no earlier step",
    "run ls -> running\n2 times end run ls": "3: that has ended already",
    "wait 1m": "1: this scenario has no command",
    "1000 times\n 1000 times run ls": "3: with its repetitions, the file is past the limit",
    "".join(" " * depth + "run ls\n" for depth in range(34)): "35: steps nest deeper",
    "run ls\n1000 times wait 3650d": "3: the clock is past the year 9999",
    "run \x1b[2J &": "2: a step is one program",
}


def test_each_bad_file_is_named_with_its_line_and_cause(project):
    for number, steps in enumerate(BAD_STEPS):
        project.write(f"bad/{number}.scenario", f"scenario s\n{steps}\n")
    project.write("bad/empty.scenario", "# nothing\n")
    project.write("bad/headless.scenario", "run ls\n")
    (project.root / "bad/wide.scenario").write_text(GATE, "utf-16")
    result = play(project, PUSH_GATE, GATE, "--policy", "p.dw")
    assert result.returncode == 2 and "ok   p.scenario" in result.stdout
    messages = {**dict(enumerate(BAD_STEPS.values())), "empty": " it has no scenario",
                "headless": "1: expected a heading", "wide": " it has NUL bytes, as UTF-16 does"}
    for name, message in messages.items():
        assert f"weir: bad/{name}.scenario:{message}" in result.stderr
    assert "\x1b" not in result.stderr


def exactly(row):
    """A condition that only that input fits. Ids and tokens differ from history to history."""
    def test(field, value):
        spelt = re.sub("<secret:[0-9a-f]+>", "*", json.dumps(value))
        operator = "like" if "*" in spelt else "=="
        return f"context.input.{field} {operator} {spelt}"

    return " && ".join(test(field, value) for field, value in row["input"].items()
                       if field not in ("tree", "operation", "program_path")
                       and not (field == "args" and "<secret:" in str(value)))


def test_a_scenario_and_a_live_session_agree(mcp):
    mcp.origin("api.test")
    mcp.rules += no('context.input.detected.contains("card")', "http:request", "card")
    mcp.rules += PUSH_GATE.replace(ALLOW_COMMANDS, "")
    mcp.make_repository()
    mcp.write("sub/make", "#!/bin/sh\n", 0o755)
    url = "https://API.test./a/../b//c%2Fd?access_token=0123456789abcdef&x=%41"
    get = f"{CURL} --path-as-is '{url}'"
    post = f"{CURL} -d 4111111111111111 http://api.test:8080/pay"
    put = f"{CURL} -X PUT -H 'npm-command: publish' https://api.test/app"
    mcp.write("script", f"{get}\n{post}\n{put}\ngit -C sub add -A\ngit push -f\n"
              "cd sub\n./make -j2 test --password hunter2\n")
    refusal = mcp.run("sh", "script").stderr
    client = mcp.connect(HANDSHAKE)
    client.result("tools/call", name="echo", arguments={"n": [2, 1], "deep": {"on": True}})
    mcp.disconnect()
    rows = [row for row in mcp.actions() if row["action"] != "shell:exec"
            or row["input"]["program"] in ("sh", "curl", "git", "./sub/make")]
    steps = [
        "run sh script",
        f"  run {get}", f"    GET {url}",
        f"  run {post}", "    POST http://api.test:8080/pay body 4111111111111111",
        f"  run {put}", "    PUT https://api.test/app header 'npm-command: publish'",
        "  run git -C sub add -A", "  run git push -f",
        "  cd sub\n  run ./make -j2 test --password hunter2",
        'call mock echo {"n": [2, 1], "deep": {"on": true}}',
    ]
    assert len(rows) == len(steps), rows
    for field in ("caller", "ancestors"):  # the proxy's own
        del rows[-1]["input"][field]
    rows[-1]["input"]["args"] = None
    permits = "".join(
        f'@id("r{number}") permit (principal, action == Action::"{row["action"]}", resource)'
        f" when {{ {exactly(row)} }};\n" for number, row in enumerate(rows))
    permits = permits.replace("args == null", "args.n == [1, 2] && context.input.args.deep.on")
    config = ("--config", mcp.base / "weir.json")
    result = play(mcp, permits, "scenario same inputs\n" + "".join(
        f"{step} -> allowed by r{number}\n" for number, step in enumerate(steps)), *config)
    assert result.returncode == 0, result.stdout + result.stderr

    result = play(mcp, mcp.rules, "scenario same refusal\nrun git push -f\n", "--json", *config)
    simulated = json.loads(result.stdout.splitlines()[0])["failure"]["refusal"]
    assert simulated == re.sub(r".*weir log why \d+\n", "", refusal)
