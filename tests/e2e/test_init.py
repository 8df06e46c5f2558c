"""`weir init` writes a starter whose gate opens for the project's own test command."""

import json
import re
import shlex

import pytest
from conftest import eventually

NPM = {"package.json": '{"scripts": {"test": "node --test"}}'}
PYTEST = {"pyproject.toml": "[tool.pytest.ini_options]\n"}
PUSH = ("git", "push", "-q", "origin", "main")


def gated_command(project):
    policy = (project.root / "policy.dw").read_text()
    found = re.search(r'^unless temporal { passed_within\(15m, (".*")\) }$', policy, re.M)
    return found and json.loads(found[1])


@pytest.mark.parametrize("files, command", [
    ({"Makefile": "all:\ntest: all\n"}, "make test"),
    ({"GNUmakefile": "lint test docs::\r\n"}, "make test"),
    ({"Makefile": "test := 1\nunit-test:\n\techo test: x\n# test:\ncheck:\n"}, "make check"),
    ({"Makefile": "test:\n", **NPM}, "make test"),
    ({"Makefile": ".PHONY: test\n", **NPM}, "npm test"),
    ({"pnpm-lock.yaml": "", **NPM}, "pnpm test"),
    ({"yarn.lock": "", **NPM}, "yarn test"),
    ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, None),
    ({"package.json": "{", "Cargo.toml": ""}, "cargo test"),
    ({"go.mod": ""}, "go test ./..."),
    (PYTEST, "pytest"),
    ({"uv.lock": "", **PYTEST}, "uv run pytest"),
    ({".venv/bin/pytest": "", **PYTEST}, "./.venv/bin/pytest"),
    ({"tox.ini": ""}, "tox"),
    ({"gradlew": "", "build.gradle": ""}, "./gradlew test"),
    ({"mvnw": "", "pom.xml": ""}, "./mvnw test"),
    ({"pom.xml": ""}, "mvn test"),
])
def test_the_test_command_is_found(project, files, command):
    for name, text in files.items():
        project.write(name, text)
    project.weir("init", check=True)
    assert gated_command(project) == command


def test_the_starter_is_trusted_and_gates_pushes(repository):
    assert "weir run -- make test" in repository.weir("init", check=True).stdout
    refused = repository.run(*PUSH)
    assert refused.returncode == 126
    assert "push-needs-tests" in refused.stderr and "`make test`" in refused.stderr
    assert not repository.pushed()
    repository.run("make", "test", check=True)
    repository.run(*PUSH, check=True)
    assert repository.pushed()


@pytest.mark.parametrize("typed", [
    "make   'test'",
    "/usr/bin/make test",
    "sh -c 'exit 0'",
    "python3 -c pass",
    "./check",
    "bin/../link",
    "check",
    "bin/runner test",
    r"""./check 'a "b" \c' "it's" '*' '%COMMAND%' é""",
    "./check 'two\nlines'",
])
def test_the_gate_opens_for_the_command_as_it_was_typed(repository, typed):
    repository.write("check", "#!/bin/sh\n", 0o755)
    repository.write("bin/check", "#!/bin/sh\n", 0o755)
    (repository.root / "link").symlink_to("check")
    (repository.root / "bin/runner").symlink_to("/usr/bin/make")
    repository.env["PATH"] += f":{repository.root}/bin"
    repository.weir("init", "--test", typed, check=True)
    assert repository.run(*PUSH).returncode == 126
    repository.run(*shlex.split(typed), check=True)
    assert repository.run(*PUSH).returncode == 0


def test_a_tools_synonyms_are_folded(project):
    project.weir("init", "--test", "npm run test", check=True)
    assert gated_command(project) == "npm test"


@pytest.mark.parametrize("typed", [
    "make && make test",
    "make test | cat",
    "CI=1 make test",
    "make 'test",
    "make $(touch ran)",
    " ",
    "./check https://user:hunter2hunter2@example.com/",
])
def test_a_command_that_could_never_match_writes_nothing(project, typed):
    result = project.weir("init", "--test", typed)
    assert result.returncode == 2
    assert "the test command" in result.stderr
    assert list(project.root.iterdir()) == []


def test_with_no_test_command_pushes_are_refused_until_one_is_named(repository):
    makefile = (repository.root / "Makefile").rename(repository.base / "Makefile")
    assert "No test command was found" in repository.weir("init", check=True).stdout
    makefile.rename(repository.root / "Makefile")
    repository.run("make", "test", check=True)
    assert repository.run(*PUSH).returncode == 126

    policy = repository.root / "policy.dw"
    policy.write_text(policy.read_text().replace("// unless", "unless"))
    repository.weir("trust", check=True)
    repository.run("make", "test", check=True)
    assert repository.run(*PUSH).returncode == 0


def test_the_refusal_says_which_runs_do_not_count(repository):
    repository.weir("init", check=True)
    repository.out("make -j2 test && mkdir sub && cp Makefile sub && cd sub && make test")
    refusal = repository.run(*PUSH).stderr
    assert "exactly `make test`" in refusal and "other arguments or in another folder" in refusal
    repository.write("broken", "")
    repository.run("make", "test")
    why, cause = repository.run(*PUSH).stderr.splitlines()[2:]
    assert why.endswith('only: shell:exec response with command "make test", cwd "." and ok false')
    assert cause.startswith("  cause: `make test`")


SCRATCH_PUSH = "git -C /tmp/a push -q /tmp/b main"
SCRATCH_TESTS = f"""test:
\tgit clone -q . /tmp/a && git init -q --bare /tmp/b
\t{SCRATCH_PUSH}
\tsh -c "$$THEN"
scratch:
\t{SCRATCH_PUSH}
own:
\t{" ".join(PUSH)}
"""


@pytest.fixture
def excepted(repository):
    """The starter with its exception uncommented, and tests that need it."""
    repository.write("Makefile", SCRATCH_TESTS)
    repository.weir("init", check=True)
    assert "push-needs-tests" in repository.run("make", "test").stderr
    policy = repository.root / "policy.dw"
    policy.write_text(policy.read_text().replace("// unless", "unless"))
    repository.weir("trust", check=True)
    return repository


def test_the_exception_lets_tests_push_between_their_own_repositories(excepted):
    excepted.run("make", "test", check=True)
    excepted.run(*PUSH, check=True)
    assert excepted.pushed()


def refused_commands(project):
    return [a["summary"] for a in project.actions() if a["verdict"] == "deny"][1:]


@pytest.mark.parametrize("script, push", [
    ("THEN='make own' make test", " ".join(PUSH)),
    ("make test && make scratch", SCRATCH_PUSH),
    ("THEN='touch /tmp/on; until [ -e /tmp/off ]; do sleep .01; done' make test &"
     f"until [ -e /tmp/on ]; do :; done; {SCRATCH_PUSH}; touch /tmp/off; wait", SCRATCH_PUSH),
], ids=["the same tree", "after the tests", "beside the tests"])
def test_the_exception_covers_no_other_push(excepted, script, push):
    assert '; `scratch_work_of("make test")` does not hold' in excepted.sh(script).stderr
    assert refused_commands(excepted) == [push]
    assert not excepted.pushed()


def test_the_exception_does_not_reach_another_session(excepted):
    with excepted.start("env", "THEN=touch on; read _", "make", "test") as tests:
        eventually((excepted.root / "on").exists)
        excepted.sh("git clone -q . /tmp/a && git init -q --bare /tmp/b && make scratch")
        tests.communicate("\n", 20)
    assert refused_commands(excepted) == [SCRATCH_PUSH]


def test_the_commented_example_works(repository):
    repository.weir("init", check=True)
    policy = repository.root / "policy.dw"
    policy.write_text(re.sub(r"^// (?=@|forbid|when)", "", policy.read_text(), flags=re.M))
    assert '+@id("no-publishing")' in repository.weir("trust", check=True).stdout


@pytest.mark.parametrize("name", ["weir.json", "policy.dw"])
def test_an_existing_file_is_neither_changed_nor_trusted(project, name):
    existing = project.write(name, "{}")
    result = project.weir("init")
    assert result.returncode == 2
    assert f"{name} already exists" in result.stderr
    assert list(project.root.iterdir()) == [existing]
    assert existing.read_text() == "{}"
    assert not list(project.base.glob("state/weir/*/trusted"))


@pytest.mark.parametrize("name", ["weir.json", "policy.dw"])
def test_a_link_is_not_followed(project, name):
    (project.root / name).symlink_to(project.home / "target")
    assert project.weir("init").returncode == 2
    assert not (project.home / "target").exists()
    assert [path.name for path in project.root.iterdir()] == [name]


def test_nothing_is_left_if_trust_cannot_be_recorded(project):
    project.write(project.base / "state", "a file, where a folder is needed")
    result = project.weir("init")
    assert result.returncode == 2
    assert "XDG_STATE_HOME" in result.stderr
    assert list(project.root.iterdir()) == []


def test_the_starter_goes_to_the_root_of_the_repository(repository):
    (repository.root / "sub").mkdir()
    repository.weir("init", cwd=repository.root / "sub", check=True)
    assert gated_command(repository) == "make test"


def test_init_takes_a_workspace(project):
    project.write("go.mod", "")
    project.weir("init", "--workspace", "../work", cwd=project.home, check=True)
    assert gated_command(project) == "go test ./..."
    assert "already trusted" in project.weir("trust", check=True).stdout
