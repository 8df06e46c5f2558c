"""`weir policy check`: rules that load, but cannot do what they say."""

import json

import pytest

pytestmark = pytest.mark.any_user

EXEC, HTTP = 'Action::"shell:exec"', 'Action::"http:request"'
TESTED = f'{EXEC}::response{{ input.command: "make test", output.ok: true }}'
TRIED = f'{EXEC}::request{{ input.command: "make test" }}'
GATE = f"when temporal {{ formerly within 1h {TESTED} }}"


def rule(effect, clauses="", action=EXEC):
    scope = f"action == {action}" if action else "action"
    return f"{effect} (principal, {scope}, resource) {clauses};\n".replace("$", "context.input.")


def permit(*parts):
    return rule("permit", *parts)


def forbid(*parts):
    return rule("forbid", *parts)


def check(project, text, *options):
    return project.weir("policy", "check", *options, project.write("p.dw", text))


def kinds(project, text, *options):
    result = check(project, text, "--json", *options)
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == any(not finding["warning"] for finding in findings), result.stderr
    return [finding["kind"] for finding in findings]


def test_a_gate_that_a_refused_attempt_opens_is_rejected_with_the_fix(project):
    result = check(project, permit() + forbid(f"unless temporal {{ formerly within 1h {TRIED} }}"))
    assert result.returncode == 1
    assert result.stdout.startswith("p.dw:2:") and "write `::response`" in result.stdout


def test_only_attempts_that_help_a_request_to_pass_are_gates(project):
    count = f"count_within(1h, {TRIED})"
    for opening in [f"formerly within 1h {TRIED}", f"!{TESTED} since within 1h {TRIED}",
                    f"{count} >= 2", f"0 < {count}", f"{count} != 0", f"!({count} == 0)",
                    f"bind(n, {count}, n > 1)",
                    f"exists (id: String). formerly within 1h {TRIED}{{ requestId: id }}"]:
        for text in [permit(f"when temporal {{ {opening} }}"),
                     forbid(f"when {{ if temporal {{ {opening} }} then false else true }}")]:
            assert kinds(project, text) == ["refused-attempt"], text
        assert kinds(project, forbid(f"when temporal {{ {opening} }}")) == [], opening
    joined = (f"exists (id: String). formerly within 1h {TRIED}{{ requestId: id }} && "
              f"formerly within 1h {TESTED}{{ requestId: id }}")
    for harmless in [f"{count} < 5", f"!{TRIED} since within 1h {TESTED}", TRIED, joined]:
        assert kinds(project, permit(f"when temporal {{ {harmless} }}")) == [], harmless


def test_a_temporal_permit_under_a_broader_one_is_rejected_with_the_fix(project):
    text = '@id("all")\n' + permit() + permit(f'when {{ $effect == "git:push" }} {GATE}', None)
    result = check(project, text)
    assert result.returncode == 1
    assert result.stdout.startswith("p.dw:3:") and "rule all at p.dw:" in result.stdout
    assert "make it a `forbid` with `unless temporal" in result.stdout


@pytest.mark.parametrize("action, gated, broader, is_moot", [
    (EXEC, '$command == "git push"', ['["git", "make"].contains($program)'], True),
    (EXEC, '$effect == "git:push"', ['$program == "git"'], True),
    (EXEC, '$effect == "git:push"', ['$program == "git" && $effect != "git:push"'], False),
    (EXEC, '$effect == "git:push"', ['$program == "git" && $subcommand != "push"'], False),
    (EXEC, '["a", "b"].contains($program)', ['$program == "a"', '$program == "b"'], True),
    (EXEC, '["a", "b"].contains($program)', ['$program == "a"'], False),
    (EXEC, '$flags.contains("-f")', ['$flags.containsAny(["-f", "-g"])'], True),
    (HTTP, '$host like "*.api.test"', ['$host like "*.test"'], True),
    (HTTP, '$host like "*.test"', ['$host like "*.api.test"'], False),
    (HTTP, "$port > 9000", ["$port >= 1024"], True),
])
def test_what_counts_as_broader(project, action, gated, broader, is_moot):
    text = "".join(permit(f"when {{ {condition} }}", action) for condition in broader)
    text += permit(f"when {{ {gated} }} {GATE}", action)
    assert kinds(project, text) == ["moot-permit"] * is_moot


def test_a_plain_permit_may_be_an_exception_to_a_gate_on_everything(project):
    assert kinds(project, permit() + permit(GATE, None)) == []
    assert kinds(project, permit("", None) + permit(GATE, None)) == ["moot-permit"]


@pytest.mark.parametrize("action, clauses, fix", [
    (EXEC, 'when { $program == "/usr/bin/git" }', 'write "git"'),
    (EXEC, 'when { $program == "git push" }', "test `subcommand`"),
    (EXEC, 'when { $command == "git push *" }', "only `like`"),
    (EXEC, 'when { $command == "make && make test" }', "judged by itself"),
    (EXEC, 'when { $cwd like "src/*" }', '"./src/"'),
    (EXEC, 'when { $name == "./x" }', "no folder"),
    (EXEC, 'when { $flags.contains("force") }', '"--force"'),
    (EXEC, 'when { $program == "rm" } when { $flags.contains("-rf") }', "stands alone"),
    (EXEC, 'when { $program == "npm" && ["i", "ci"].contains($subcommand) }', 'as "install"'),
    (EXEC, 'when { $program == "git" && $subcommand == "git push" }', "does not repeat"),
    (EXEC, 'when { "npm" == $program && $subcommand == "i" }', 'as "install"'),
    (EXEC, 'when { $subcommand == "push --force" }', "has no options"),
    (EXEC, 'when { $flags.contains("--force=true") }', "without its value"),
    (EXEC, 'when { $command like "npm i *" }', "as `npm install ...`"),
    (EXEC, f'when temporal {{ formerly within 1h {EXEC}::allowed{{ input.command: like "pip3 *" }}'
     " }", "as `pip ...`"),
    (EXEC, 'unless temporal { passed_within(1h, "CI=1 make test") }', "start with the program"),
    (EXEC, 'when { $effect like "gti:*" }', "the effects are"),
    (EXEC, 'when { $ancestors.contains("npm install") }', "without its arguments"),
    (EXEC, 'when { $cwd == "./a/../b" }', "resolved"),
    (EXEC, 'when { $program like "/usr/bin/*" }', "`program_path` for its folder"),
    ('Action::"mcp:call"', 'when { $tool == "delete_*" }', "only `like`"),
    (HTTP, 'when { $query == "?a=1" }', "follows the ?"),
    (HTTP, 'when { $host like "*.API.test" }', 'write "*.api.test"'),
    (HTTP, 'when { $host == "API.test" }', 'write "api.test"'),
    (HTTP, 'when { $method == "post" }', 'write "POST"'),
    (HTTP, "when { $port == 80443 }", "to 65535"),
    (HTTP, f"when temporal {{ formerly within 1h {HTTP}::response{{ output.status: 0 }} }}",
     "output.ok: true"),
    (EXEC, f"when temporal {{ {TESTED} }}", "put `formerly within"),
    (EXEC, f"when temporal {{ {EXEC}::allowed{{}} since within 1h {TESTED} }}", "put `!`"),
    (EXEC, 'when { $program == "a" } when { $program == "b" }', "write `||`"),
    (EXEC, 'unless { $program != "a" || $program != "b" }', "write `&&`"),
])
def test_what_can_never_match_is_rejected_with_the_fix(project, action, clauses, fix):
    result = check(project, forbid(clauses, action))
    assert result.returncode in (1, 2) and fix in result.stdout + result.stderr


def test_synonyms_and_flags_of_one_dash_pass(project):
    text = forbid('when { $command == "npm run test" || $program == "pip3" }')
    text += forbid('when { $program == "go" && $flags.contains("-race") }')
    text += forbid('when { $program == "find" && $flags.contains("-delete") }')
    text += forbid('when { $program == "uv" && $subcommand == "pip install" }')
    for pattern in ("npm i*", "git push *", "git -C * push*", "npm run *", "curl -u *", "* -f"):
        text += forbid(f'when {{ $command like "{pattern}" || $effect like "*:p*" }}')
    result = check(project, text)
    assert (result.returncode, result.stdout) == (0, "No faults found.\n")


def test_the_configured_policy_is_checked_before_it_is_trusted(project):
    assert "no policy is configured" in project.weir("policy", "check").stderr
    project.write("Makefile", "test:\n")
    project.weir("init", check=True)
    project.weir("policy", "check", check=True)
    with open(project.root / "policy.dw", "a") as policy:
        policy.write(permit(GATE))
    assert project.weir("policy", "check").returncode == 1


def test_the_offline_commands_need_no_usable_home(project):
    project.write("Makefile", "test:\n")
    project.weir("init", check=True)
    loop = project.base / "loop"
    loop.symlink_to(loop)
    del project.env["XDG_STATE_HOME"]
    for home in ("/", project.root, loop):
        project.env["HOME"] = str(home)
        for verb in ("check", "test", "fmt"):
            project.weir("policy", verb, check=True)
        assert project.weir("run", "--", "true").returncode == 125


def test_under_another_schema_a_gate_on_attempts_is_a_warning(project):
    schema = project.write("s.cedarschema", """entity User, Doc;
        action Login, Read appliesTo { principal: User, resource: Doc };""")
    gated = permit('when temporal { formerly within 1h Action::"Login"::request{} }',
                   'Action::"Read"')
    result = check(project, gated, "--policy-schema", schema)
    assert result.returncode == 0 and result.stdout.startswith("warning: p.dw:1:")
    assert check(project, gated, "--policy-schema", schema, "--strict").returncode == 1
    assert "moot-permit" in kinds(project, gated + permit("", None), "--policy-schema", schema)


def test_a_rules_id_stays_text_in_json(project):
    output = check(project, permit() + '@id("a\\u{202e}b")' + permit(GATE), "--json").stdout
    assert output.isascii() and json.loads(output)["rule"] == "a\u202eb"


def test_findings_are_bounded(project):
    found = kinds(project, permit() + permit(GATE) * 300)
    assert found == ["moot-permit"] * 100 + ["unfinished"]
