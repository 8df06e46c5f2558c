"""Every example and link of the manual. The chapters are followed as a reader would: each file is
added to, and each command typed. What cannot run here must at least parse.

The examples of the SDKs, the hooks, the worked queries, the listings and the log's integrity need
their subject's fixtures, so they also run among its tests, by way of manual.py."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import git_server
import manual
import pytest
from conftest import PUSH_GATE, READER, SOURCE, WEIR
from mocks import packages
from mocks.servers import Origin, free_port

pytestmark = pytest.mark.any_user
FILES = {"cedar": "policy.dw", "scenario": "policy.scenario"}
OWN_SCHEMAS = ["reference/cedar", "reference/dogwood"]
COOKBOOK = SOURCE / "examples/cookbook"

# The pages whose examples of each kind are run or checked.
COVERED = {
    "cedar": manual.PAGES, "json": manual.PAGES, "sh": manual.PAGES,
    "python": ["../README", "frameworks", "reference/sdks"], "typescript": ["reference/sdks"],
    "sql": ["reference/queries"], "cedarschema": OWN_SCHEMAS,
    "scenario": ["start", "policies", "strands-box", "reference/scenarios"],
    "console": ["start", "policies", "configuration", "frameworks", "strands-box", *OWN_SCHEMAS],
}


def test_no_example_is_left_out():
    """No container runtime runs here, and "text" or no kind stands for output."""
    assert [block for block in manual.blocks() if block.page not in COVERED.get(block.kind, [])
            and block.kind not in ("", "text", "dockerfile", "yaml")] == []


def links(page):
    """The file and the anchor of each link that stays in the project."""
    here = manual.DOCS / f"{page}.md"
    for target in re.findall(r"\]\((?!http)([^)]*)\)", manual.prose(page)):
        file, _, anchor = target.partition("#")
        yield (here.parent / file if file else here).resolve(), anchor


def test_each_link_leads_somewhere():
    anchors = {(manual.DOCS / f"{page}.md").resolve(): {
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", manual.prose(page), re.M)} for page in manual.PAGES}
    assert [(page, file, anchor) for page in manual.PAGES for file, anchor in links(page)
            if not file.exists() or anchor and anchor not in anchors[file]] == []


def test_each_page_is_in_a_table_of_contents():
    listed = {file for page in ["../README", "reference/README"] for file, _ in links(page)}
    assert set(manual.DOCS.rglob("*.md")) - listed == set()


def test_each_source_file_that_is_named_exists():
    folders = "broker|common|mcp-proxy|net-gateway|packaging|policy-lang|shell-shim|tests|unpack|vm"
    assert [(page, path) for page in manual.PAGES
            for path in re.findall(rf"`((?:{folders})/[\w/.-]*)`", manual.prose(page))
            if not (SOURCE / path).exists() and path != "tests/conftest.py"] == []  # a user's


def test_each_field_and_macro_is_described(project):
    for page, options, name in [("vocabulary", [], r"(\w+)\??: .*, // "),
                                ("reference/language", ["--bundled-macros"], r"def \w+ (\w+)")]:
        names = set(re.findall(name, project.host(READER, "policy", "schema", *options).stdout))
        assert len(names) > 10
        assert names - set(re.findall(r"[`.](\w+)", manual.prose(page))) == set()


def weir_lines():
    """The arguments of each `weir` in a script or a sentence, up to the command that it runs."""
    spans = [" ".join(span.split()) for page in manual.PAGES
             for span in re.findall(r"`(weir [a-z-][^`]*)`", manual.prose(page))]
    word = r"""(?:"[^"]*"|'[^']*'|(?!--\s)[^\s|&;<>#[\\]+)"""
    for script in manual.examples("sh") + spans:
        for line in re.findall(rf"(?:^| )weir((?: +{word})+)", script + "\n", re.M):
            yield tuple(shlex.split(line))


def test_each_weir_command_line_parses(project):
    """`--help` acts only once the options before it have been taken."""
    lines = set(weir_lines())
    assert len(lines) > 80
    wrong = []
    for line in lines - {("--version",)}:
        # A sentence may name an option without its value, which the first of these then gives.
        result = project.host(READER, *line, "--help", "--help", check=False)
        verbs = [word for word in line[:2] if word.isalpha() and word.islower()]
        if result.returncode or not all(verb in result.stdout for verb in verbs):
            wrong.append((line, result.stderr))
    assert not wrong, wrong


def test_each_script_parses_and_names_real_targets(project):
    scripts = "".join(manual.examples("sh"))
    project.host("sh", "-n", input=scripts)
    targets = re.findall(r"^([\w -]+):", (SOURCE / "Makefile").read_text(), re.M)
    assert set(re.findall(r"^make ([a-z][\w-]*)", scripts, re.M)) <= set(" ".join(targets).split())
    for example in manual.examples("python"):
        compile(example, "example", "exec")


def test_each_rule_passes_the_check(project):
    """test_scenarios.py tests the cookbook's files."""
    for block in manual.blocks(kind="cedar"):
        if block.page not in ("cookbook", *OWN_SCHEMAS):
            project.host(READER, "policy", "check", "--strict", project.write("p.dw", block.text))


def test_the_cookbook_has_each_recipe_as_it_is_in_its_file():
    names = re.findall(r"^\[([\w-]+\.dw)\]", manual.text("cookbook"), re.M)
    assert dict(zip(names, manual.examples("cedar", "cookbook"), strict=True)) == {
        path.name: path.read_text() for path in COOKBOOK.glob("*.dw") if path.name != "base.dw"}


def parse_json(example):
    """It may be only some members of an object."""
    return json.loads(f"{{{example}}}" if example.startswith('"') else example)


def test_each_json_example_parses_and_settings_load(project):
    jsonschema = pytest.importorskip("jsonschema", reason="python3-jsonschema is not installed")
    schema = json.loads((SOURCE / "packaging/weir.schema.json").read_text())
    (grammar,) = manual.examples("json", "reference/commands")
    settings = [example for example in map(parse_json, manual.examples("json"))
                if isinstance(example, dict) and example.keys() & schema["properties"].keys()]
    assert len(settings) > 10
    project.write("policy.dw", PUSH_GATE)
    for example in [*settings, {"grammars": [str(project.write("tools.json", grammar))]}]:
        jsonschema.Draft7Validator(schema).validate(example)
        project.write("weir.json", json.dumps({"policy": ["policy.dw"], **example}))
        project.host(READER, "policy", "check")


def merged(old, new):
    if not isinstance(old, dict):
        return new
    return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}


def type_in(project, transcript):
    """A command with no output shown must succeed. Else it prints those lines, among others, with
    any text for "..."."""
    for step in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, *shown = step.splitlines()
        printed = project.host("bash", "-c", command, check=not shown,
                               stderr=subprocess.STDOUT).stdout
        lines = iter(printed.splitlines())
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, each) for each in lines), (command, line, printed)


def follow(project, page, ports={}):
    project.env["PATH"] += f":{WEIR.parent}"
    project.env["PYTHONPATH"] = str(SOURCE / "sdk/python")
    for block in manual.blocks(page):
        text = block.text
        for shown, real in ports.items():
            text = re.sub(rf"\b{shown}\b", str(real), text)
        if block.kind == "console":
            type_in(project, text)
        elif block.kind == "python":
            printed = project.host(sys.executable, "-BS", "-c", text).stdout
            assert printed.splitlines() == manual.promised(text)
        elif block.kind == "json":
            path = project.root / "weir.json"
            present = json.loads(path.read_text()) if path.exists() else {}
            path.write_text(json.dumps(merged(present, parse_json(text))))
        else:
            with open(project.root / FILES[block.kind], "a") as file:
                file.write(text)


def serve_git(folder, request):
    """The guide's server asks for no token, so the request is given the empty one."""
    request.reply(*git_server.answer(str(folder), "", request.method, request.target,
                                     request.headers, request.body))


def test_getting_started(net):
    net.use("npm")
    mirror, forge = net.keep(Origin()), net.keep(Origin())
    url = f"http://localhost:{mirror.port}"
    packages.serve(mirror, {**packages.npm_files(url), **packages.PYPI_FILES}, packages.HTML)
    forge.on("", lambda request: serve_git(net.base, request))
    net.git("init", "-q", "--bare", net.base / "app.git")
    net.make_repository()
    for name, text in {
        ".gitignore": "/remote.git\n/node_modules\n/vendor\n/.env\n/hello\n",
        "Makefile": "test: hello\n\t./hello\n", "hello.c": "int main(void) { return 0; }\n",
        "package.json": '{"dependencies": {"@scope/greeting": "1.0.0"}}',
        "requirements.txt": "greeting\n", ".env": "A=1\n", net.home / "data/prices.csv": "tea,3\n",
    }.items():
        net.write(name, text)
    net.env.update(npm_config_registry=url, PIP_INDEX_URL=f"{url}/simple",
                   PIP_CONFIG_FILE="/dev/null",
                   https_proxy=f"http://127.0.0.1:{free_port()}")  # so that nothing else leaves
    follow(net, "start", {4873: mirror.port, 3000: forge.port})

    assert url in (net.root / "package-lock.json").read_text()
    assert net.git("--git-dir", net.base / "app.git", "log", "-1", "--format=%s") == (
        "Lock the dependencies")
    assert {host for host, verdict in net.verdicts("host") if verdict == "allow"} == {"localhost"}


def test_writing_policies(project):
    follow(project, "policies")


def test_configuration(project):
    project.write("policy.dw", PUSH_GATE)
    project.env["GITHUB_TOKEN"] = "made-up-token"
    for folder in "data", "models", "team":
        (project.home / folder).mkdir()
    follow(project, "configuration")
    assert (project.home / "team/history.db").exists()


def test_frameworks(project):
    project.write("Makefile", "test:\n\t@true\n")
    try:
        follow(project, "frameworks")
    finally:
        project.weir("session", "stop", "dev")


def test_coming_from_strands_box(project):
    project.write(project.home / "data/a", "")
    project.env["GITHUB_TOKEN"] = "made-up-token"
    follow(project, "strands-box")
    assert not (project.root / "README.md").exists()

    for leftover in 'Box::Action::"shell:exec"', 'Action::"shell:spawn"', 'Action::"fs:read"':
        project.write("policy.dw", f"forbid (principal, action == {leftover}, resource);")
        assert project.weir("policy", "check").returncode == 2


def test_testing_a_policy(project):
    project.write("p.dw", PUSH_GATE)
    project.write("p.scenario", "".join(manual.examples("scenario", "reference/scenarios")))
    printed = project.weir("policy", "test", check=True).stdout
    assert printed.endswith("3 passed, 0 failed; 2 of 2 rules reached\n")


def test_replaying_a_trace(project):
    for block in manual.blocks("reference/dogwood"):
        if block.file:
            project.write(block.file, block.text)
    transcripts = "".join(manual.examples("console", "reference/dogwood"))
    steps = re.findall(r"^\$ weir (.*)\n([^$]*)", transcripts, re.M)
    assert len(steps) == 3
    for command, shown in steps:
        assert project.weir(*command.split(), check=True).stdout == shown


def test_auditing(audited):
    project = audited.project
    project.env["PATH"] += f":{WEIR.parent}"
    shutil.copytree(audited.path.parent, project.home / "fleet")
    scripts = manual.examples("sh", "auditing", "reference/log", "reference/approvals")
    commands = re.split(r"\n(?=weir)", "".join(scripts))
    assert len(commands) > 15
    for command in commands:
        result = project.host("sh", "-c", command.strip() + " | head -n1" * ("--follow" in command))
        assert (result.stdout or "--output" in command) and not result.stderr, command

    project.host("sh", "-ec", manual.examples("sh", "reference/export")[0])
    made = list(project.root.iterdir())
    assert len(made) == 4 and all(path.stat().st_size for path in made)

    table = manual.text("reference/log").split("## Times")[1].split("\n- ")[0]
    for time in re.findall("`([^`]*)`", table):
        audited.log("--since", time, "--last", "0", check=True)


def test_a_newcomers_slips_are_understood(project):
    assert project.weir("help", "run", check=True).stdout == project.weir("run", "--help").stdout
    result = project.run("make test")
    assert result.returncode == 127 and "sh -c" in result.stderr
