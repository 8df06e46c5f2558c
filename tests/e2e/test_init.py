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
    ({"meson.build": "", "builddir/meson-info": ""}, "meson test -C builddir"),
    ({"CMakeLists.txt": "ENABLE_TESTING()"}, "ctest --test-dir build --no-tests=error"),
    ({"CMakeLists.txt": "project(untested)"}, None),
])
def test_the_test_command_is_found(project, files, command):
    for name, text in files.items():
        project.write(name, text)
    project.weir("init", check=True)
    assert gated_command(project) == command


@pytest.mark.any_user
def test_a_starter_that_cannot_be_printed_is_an_error(project):
    with open("/dev/full", "w") as full:
        result = project.weir("init", "--print", stdout=full)
    assert result.returncode == 2 and "cannot write the output" in result.stderr


def test_the_starter_is_trusted_and_gates_pushes(repository):
    said = repository.weir("init", check=True).stdout
    assert "weir run -- make test" in said and "commit them from outside" in said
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
    why = repository.run(*PUSH).stderr.splitlines()[2]
    assert "in the last 15m, and `make test` failed at " in why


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


def initialised(project, files={}, remotes={}):
    """Runs `weir init`, which sends nothing. Returns its output and the hosts that it permits."""
    project.env.setdefault("PIP_CONFIG_FILE", "/dev/null")  # not this machine's /etc/pip.conf
    for name, text in files.items():
        project.write(name, text)
    if remotes:
        project.git("init", "-q")
    for name, url in remotes.items():
        project.git("config", f"remote.{name}.url", url)
    said = project.weir("init", check=True).stdout
    assert "already trusted" in project.weir("trust", check=True).stdout
    hosts = set(re.findall(r'host == "(.*?)"', (project.root / "policy.dw").read_text()))
    assert all(host in said for host in hosts)
    return said, hosts


def settings_of(project):
    return json.loads((project.root / "weir.json").read_text())


def all_written(project, said):
    return said + "".join((project.root / name).read_text() for name in ("weir.json", "policy.dw"))


NPMJS = "registry.npmjs.org"
PYPI = "pypi.org files.pythonhosted.org"
CRATES = "index.crates.io static.crates.io"
CENTRAL = "repo.maven.apache.org repo1.maven.org"
GRADLE = f"{CENTRAL} plugins.gradle.org plugins-artifacts.gradle.org dl.google.com"


@pytest.mark.parametrize("files, hosts", [
    ({"package.json": '{"homepage": "https://no.test"}'}, NPMJS),
    ({**NPM, ".npmrc": '\ufeffregistry = "https://A.test/"\r\n@s:registry=https://b.test/x/\r\n'
                       "; registry=https://no.test\r\nproxy=http://no.test\r\n"},
     f"{NPMJS} a.test b.test"),
    ({**NPM, "package-lock.json": '{"a":{"resolved":"https://a.test/a.tgz","funding":'
                                  '{"url":"https://no.test"}},"b":{"resolved":"file:../b"}}'},
     f"{NPMJS} a.test"),
    ({**NPM, "yarn.lock": '  resolved "https://a.test/a.tgz#1"\n',
      ".yarnrc.yml": 'npmScopes:\n  s:\n    npmRegistryServer: "https://b.test"\n'},
     f"{NPMJS} registry.yarnpkg.com a.test b.test"),
    ({**NPM, "pnpm-lock.yaml": "    resolution: {tarball: https://a.test}\n"}, f"{NPMJS} a.test"),
    ({"requirements-dev.txt": "-i https://a.test/simple\nx  # see https://no.test\n"
                              "y @ git+https://b.test/y@v1\n"}, f"{PYPI} a.test b.test"),
    ({"pyproject.toml": '[project]\ndependencies = ["x @ https://c.test/x.whl"]\n'
                        '[[tool.uv.index]]\nurl = "https://a.test/simple"\n'
                        '[project.urls]\nurl = "https://no.test"\n'
                        '[tool.uv]\nextra-index-url = [\n  "https://b.test",\n]\n'},
     f"{PYPI} a.test b.test c.test"),
    ({"setup.py": "", "uv.lock": 'wheels = [\n  { url = "https://a.test/x.whl" },\n]\n'},
     f"{PYPI} a.test"),
    ({"Cargo.toml": 'repository = "https://no.test"\nx = { git = "https://b.test/x" }\n',
      ".cargo/config.toml": '[registries.own]\nindex = "sparse+https://a.test/index/"\n'},
     f"{CRATES} a.test b.test"),
    ({"go.mod": ""}, "proxy.golang.org sum.golang.org storage.googleapis.com"),
    ({"pom.xml": "<url>https://no.test</url>\n<repositories>\n<url>https://a.test/m2</url>\n"
                 "</repositories>\n<scm><url>https://no.test</url></scm>\n"}, f"{CENTRAL} a.test"),
    ({"build.gradle.kts": 'repositories {\n  maven { url = uri("https://a.test") }\n'
                          '  maven("https://b.test")\n}\nurl = "https://no.test"\n',
      "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=https\\://c.test/g.zip\n"},
     f"{GRADLE} a.test b.test c.test github.com release-assets.githubusercontent.com"),
    ({"Gemfile": "source 'https://a.test'\n", "Gemfile.lock": "GIT\n  remote: https://b.test/x\n"},
     "rubygems.org index.rubygems.org a.test b.test"),
    ({".gitmodules": '[submodule "x"]\n\turl = https://a.test/x\n'}, "a.test"),
])
def test_the_projects_registries_are_permitted(project, files, hosts):
    assert initialised(project, files)[1] == set(hosts.split())
    assert settings_of(project) == {"policy": ["policy.dw"]}
    assert "git-receive-pack" not in all_written(project, "")


def test_a_project_that_needs_no_network_gets_none(repository):
    repository.env["npm_config_registry"] = "https://mirror.test"
    said, hosts = initialised(repository, remotes={"near": "../a:b", "file": "file:///a"})
    assert not hosts and "permitted" not in said and "secrets" not in all_written(repository, said)
    assert (repository.root / "weir.json").read_text() == '{\n  "policy": ["policy.dw"]\n}\n'


def test_remotes_get_a_path_or_a_tunnel(project):
    project.git("init", "-q")
    project.git("config", "url.https://d.test/.insteadOf", "short:")
    said, hosts = initialised(project, remotes={
        "origin": "https://a.test:8443/o/r.git", "scp": "git@b.test:o/r.git",
        "ssh": "ssh://git@c.test:2222/r", "same": "b.test:other", "alias": "short:r"})
    assert hosts == {"a.test", "b.test", "c.test", "d.test"}
    assert settings_of(project)["network"] == {"tunnels": ["b.test:22", "c.test:2222"]}
    assert "https://a.test:8443/o/r " in said and "SSH_AUTH_SOCK" in said

    (example,) = re.findall(r'^//   ("secrets".*)', all_written(project, ""), re.M)
    project.configure(**json.loads("{" + example + "}"))
    assert project.out("echo $GIT_TOKEN").startswith("weir_placeholder_")


def test_the_users_own_mirrors_are_carried_in(project):
    project.write(project.home / ".npmrc", "registry=https://a.test/npm/\n_authToken=hunter2\n")
    project.write(project.home / ".config/pip/pip.conf",
                  "[global]\nindex-url = http://b.test:81/simple\n"
                  "extra-index-url =\n  https://c.test/1\n  https://c.test/2\n")
    project.env.update(GOPROXY="https://me:hunter2@d.test/go|direct", PIP_CONFIG_FILE="")
    said, hosts = initialised(project, {**NPM, **PYTEST, "go.mod": ""})
    assert {"a.test", "b.test", "c.test", "d.test"} < hosts
    assert settings_of(project)["env"]["set"] == {
        "npm_config_registry": "https://a.test/npm/",
        "PIP_INDEX_URL": "http://b.test:81/simple",
        "PIP_EXTRA_INDEX_URL": "https://c.test/1 https://c.test/2",
        "PIP_TRUSTED_HOST": "b.test:81",
        "GOPROXY": "https://d.test/go|direct"}
    assert "a.test:443" in settings_of(project)["network"]["private"]
    assert "hunter2" not in all_written(project, said)


def test_the_projects_own_registry_wins_over_the_users(project):
    project.write(project.home / ".npmrc", "registry=https://no.test/\n")
    hosts = initialised(project, {**NPM, ".npmrc": "registry=https://a.test"})[1]
    assert hosts == {NPMJS, "a.test"} and "env" not in settings_of(project)


@pytest.mark.parametrize("url, port, to", [
    ("http://localhost:4873", 4873, "localhost"), ("http://0x7f.1", 80, "127.0.0.1"),
    ("http://[::1]:81", 81, "[::1]")])
def test_only_the_users_own_setting_opens_a_port_of_this_machine(project, url, port, to):
    files = {**NPM, "package-lock.json": f'"resolved": "{url}/a.tgz"'}
    said, hosts = initialised(project, files, {"origin": url})
    assert hosts == {NPMJS} and f'"routes": {{"localhost:{port}": "{to}"}}' in said
    assert settings_of(project) == {"policy": ["policy.dw"]}

    project.host("rm", "-r", "weir.json", "policy.dw", ".git")
    project.env["npm_config_registry"] = url
    said, hosts = initialised(project, files)
    assert hosts == {NPMJS, "localhost"} and "Not permitted" not in said
    assert settings_of(project)["network"] == {"routes": {f"localhost:{port}": to}}


@pytest.mark.parametrize("url, advice", [
    ("http://a.localhost:4873", '"routes": {"localhost:4873": "localhost"}'),
    ("https://10.1.2.3/npm", '"private": ["10.1.2.3:443"]'),
    ("https://${HOST}/npm", "has a variable or a token in it"),
    ("https://a.test/ghp_" + "aB3" * 12, "has a variable or a token in it"),
])
def test_what_is_not_permitted_is_named(project, url, advice):
    project.env["npm_config_registry"] = url
    said, hosts = initialised(project, {**NPM, ".npmrc": f"@s:registry={url}"}, {"origin": url})
    assert hosts == {NPMJS} and advice in said and "ghp_" not in said
    assert settings_of(project) == {"policy": ["policy.dw"]}


@pytest.mark.parametrize("url", [
    "https://me:hunter2@a.test/r", "https://hunter2@a.test/r", "https://me:p@hunter2@a.test/r",
    "https://a.test/r?token=hunter2", "https://me:12/hunter2@a.test/r", "ssh://me:hunter2@a.test/r",
])
def test_a_credential_in_a_url_is_not_copied(project, url):
    said, hosts = initialised(project, {**NPM, ".npmrc": f"registry={url}"}, {"origin": url})
    assert hosts <= {NPMJS, "a.test"} and "hunter2" not in all_written(project, said)


def test_text_from_the_project_stays_text(project):
    rule = "permit (principal, action, resource);"
    said, hosts = initialised(
        project, {f"requirements\n{rule}\x1b[2J.txt": "-i https://a.test/simple"},
        {f"x\r{rule}\x1b[2J": f'https://b.test/"}};{rule}\\*\n\x1b[2J'})
    assert hosts == {*PYPI.split(), "a.test", "b.test"}
    written = all_written(project, said)
    assert "\x1b" not in written and "\r" not in written and f"\n{rule}" not in written


def test_a_link_out_of_the_workspace_is_not_read(project):
    (project.root / ".npmrc").symlink_to(
        project.write(project.base / "other", "registry=https://no.test"))
    assert initialised(project, NPM)[1] == {NPMJS}


def test_the_number_of_destinations_is_bounded(project):
    lock = "".join(f'"resolved": "https://h{n}.test/a.tgz",\n' for n in range(20000))
    said, hosts = initialised(project, {**NPM, "package-lock.json": lock})
    assert len(hosts) == 64 and "after the first 64" in said
