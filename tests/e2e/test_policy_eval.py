"""`weir policy eval`: the manual's example, Weir's own vocabulary, and bad input."""

import json

import manual
import pytest
from conftest import PUSH_GATE

pytestmark = pytest.mark.any_user

FILES = {block.file: block.text for block in manual.blocks("reference/cedar") if block.file}
(TRANSCRIPT,) = manual.examples("console", "reference/cedar")
COMMAND, MESSAGE, ANSWER = TRANSCRIPT.removeprefix("$ weir ").splitlines()


def run_example(project, name=None, change=None, *options):
    for file, text in FILES.items():
        data = change(text) if file == name else text
        (project.root / file).write_bytes(data if isinstance(data, bytes) else data.encode())
    return project.weir(*COMMAND.split(), *options)


def test_the_manuals_example_skips_a_forbid_that_fails(project):
    result = run_example(project, None, None, "--validate")
    assert (result.returncode, result.stderr, result.stdout) == (0, MESSAGE + "\n", ANSWER + "\n")


def test_a_denial_exits_0(project):
    result = run_example(project, "request.json", lambda text: text.replace("10.", "11."))
    assert (result.returncode, json.loads(result.stdout)["decision"]) == (0, "deny")


def test_a_template_keeps_its_number_and_never_applies(project):
    template = "forbid (principal in ?principal, action, resource);"
    result = run_example(project, "policy.cedar", lambda text: template + text, "--validate")
    assert result.stdout == ANSWER.replace("policy0", "policy1") + "\n"


def test_files_from_windows_work_or_name_the_cause(project):
    for name in FILES:
        result = run_example(project, name, lambda text: "\ufeff" + text.replace("\n", "\r\n"))
        assert result.stdout == ANSWER + "\n", name
        for encoding in "utf-16", "utf-16-be":
            result = run_example(project, name, lambda text: text.encode(encoding))
            assert result.returncode == 2 and "UTF-16" in result.stderr, name


MISTAKES = [
    ("policy.cedar", '"staff"', "“staff”", "curly quote"),
    ("policy.cedar", '"staff"', '"staff”', "curly quote"),
    ("policy.cedar", "when", "\u2060when", "invisible space"),
    ("policy.cedar", "context.from", "Net::Lookup(principal)", "`Net::Lookup` is a call to one"),
    ("policy.cedar", ".level <", ".is <", "`is` is a reserved word"),
    ("policy.cedar", ".level <", ".levle <", "did you mean `level`?"),
    ("policy.cedar", "principal.level <", 'principal.getTag("a") <', 'principal.hasTag("a")`'),
    ("schema.cedarschema", "entity Team", "entity\u200bTeam", "invisible space"),
    ("entities.json", '"level"', '"levle"', 'did you mean "level"?'),
    ("entities.json", '"level": 3', '"level": "3"', 'the schema has a Long here, but this is "3"'),
    ("entities.json", '"level": 3', "", 'lacks the attribute "level"'),
    ("entities.json", '"parents"', '"parent"', "an entity is written"),
    ("entities.json", '"staff"', '"audit"', 'Team::"audit" is its own ancestor'),
    ("entities.json", '"Team", "id": "staff"', '"User", "id": "bo"', "does not let"),
    ("request.json", '"read"', '"raed"', 'did you mean "read"?'),
    ("request.json", '"User"', '"Team"', "the types of its principal are: User"),
    ("request.json", '"10.1.2.3"', '"10.1.2"', 'an ipaddr is written like "10.0.0.0/8"'),
    ("request.json", '"ana"', "“ana”", "curly quote"),
]


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_mistake_is_named_with_its_file(project, name):
    for _, old, new, message in (mistake for mistake in MISTAKES if mistake[0] == name):
        result = run_example(project, name, lambda text: text.replace(old, new), "--validate")
        assert (result.returncode, result.stdout) == (2, ""), new
        assert name + ":" in result.stderr and message in result.stderr, result.stderr


def test_a_request_in_weirs_vocabulary_needs_only_what_matters(project):
    policy = project.write("policy.dw", PUSH_GATE + """
        @id("small") permit (principal, action == Action::"http:request", resource)
        when temporal { Action::"http:request"::request{ input.host: "a.test" } }
        when { context.input.body_bytes < 9 && context.system.now > datetime("2020-01-01") };
        @id("calls") permit (principal, action == Action::"mcp:call", resource);
        @id("large") forbid (principal, action == Action::"mcp:call", resource)
        when { context.input.args.amount > 500 };""")

    def decide(action, **fields):
        request = project.write("request.json", json.dumps(
            {"action": {"type": "Action", "id": action}, "context": {"input": fields}}))
        result = project.weir("policy", "eval", policy, "--request", request, check=True)
        return tuple(json.loads(result.stdout).values())

    assert decide("shell:exec", program="ls")[0] == "allow"
    assert decide("shell:exec", effect="git:push") == ("deny", ["push-needs-tests"], [])
    assert decide("http:request", host="a.test") == ("allow", ["small"], [])
    assert decide("http:request", host="b.test") == ("deny", [], [])
    assert decide("http:request", host="a.test", body_bytes=None) == ("deny", [], ["small"])
    assert decide("mcp:call", args={"amount": 501}) == ("deny", ["large"], [])
    assert decide("mcp:call", args={"amount": 500.5}) == ("allow", ["calls"], ["large"])
