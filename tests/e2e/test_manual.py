"""The guides, followed as a reader would: each file is added to, and each command typed."""

import json
import re
import subprocess

import git_server
import pytest
from conftest import SOURCE, WEIR
from mocks import packages
from mocks.servers import Origin, free_port

pytestmark = pytest.mark.any_user
FILES = {"cedar": "policy.dw", "scenario": "policy.scenario"}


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
    text = (SOURCE / "docs" / page).read_text()
    for shown, real in ports.items():
        text = re.sub(rf"\b{shown}\b", str(real), text)
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if kind == "console":
            type_in(project, block)
        elif kind == "json":
            path = project.root / "weir.json"
            added = json.loads(block if block.startswith("{") else f"{{{block}}}")
            present = json.loads(path.read_text()) if path.exists() else {}
            path.write_text(json.dumps(merged(present, added)))
        else:
            with open(project.root / FILES[kind], "a") as file:
                file.write(block)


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
    follow(net, "start.md", {4873: mirror.port, 3000: forge.port})

    assert url in (net.root / "package-lock.json").read_text()
    assert net.git("--git-dir", net.base / "app.git", "log", "-1", "--format=%s") == (
        "Lock the dependencies")
    assert {host for host, verdict in net.verdicts("host") if verdict == "allow"} == {"localhost"}


def test_coming_from_strands_box(project):
    project.write(project.home / "data/a", "")
    project.env["GITHUB_TOKEN"] = "made-up-token"
    follow(project, "strands-box.md")
    assert not (project.root / "README.md").exists()

    for leftover in 'Box::Action::"shell:exec"', 'Action::"shell:spawn"', 'Action::"fs:read"':
        project.write("policy.dw", f"forbid (principal, action == {leftover}, resource);")
        assert project.weir("policy", "check").returncode == 2


def test_a_newcomers_slips_are_understood(project):
    assert project.weir("help", "run", check=True).stdout == project.weir("run", "--help").stdout
    result = project.run("make test")
    assert result.returncode == 127 and "sh -c" in result.stderr
