"""`weir doctor PATH`, checked against what a sandbox then finds."""

import json
import socket

import pytest

pytestmark = pytest.mark.any_user


def test_it_says_what_the_sandbox_lacks_and_which_setting_grants_it(repository):
    project, base = repository, repository.base
    for name in ["home/data/a", "granted/a", "shared/a", "work/.env"]:
        project.write(base / name, "text")
    project.write(base / "home/tools/python", "#!/bin/sh\n", 0o755)
    project.write("script", f"#!{base}/home/tools/python -u\n", 0o755)
    (project.root / "data").symlink_to(base / "home/data")
    (base / "shortcut").symlink_to(base / "granted")
    project.configure(files={"read": ["granted"], "write": ["shared"], "hide": ["work/.env"]})
    expected = {  # what a shell in the sandbox can do, and what doctor says
        "Makefile": ("rw", "is writable"),
        ".git/hooks": ("r", "read-only whatever the settings"),
        ".env": ("", '"files.hide"'),
        f"{base}/shared/a": ("rw", "is writable"),
        f"{base}/granted/a": ("r", 'add it to "files.write"'),
        f"{base}/shortcut/a": ("", f"through the link {base}/shortcut"),
        f"{base}/home/data/a": ("", f'its own {base}/home. Add it to "files.read"'),
        "data/a": ("", f"leads to {base}/home/data/a, which is not in the sandbox"),
        "/usr/new": ("", 'an existing folder above it to "files.write"'),
    }
    asked = project.weir("doctor", "--json", *project.options, *expected)
    said = [json.loads(line) for line in asked.stdout.splitlines()]
    probe = 'for p; do test -r "$p" && printf r; test -w "$p" && printf w; echo; done'
    found = project.run("sh", "-c", probe, "sh", *expected, check=True).stdout.split("\n")[:-1]
    assert asked.returncode == 1 and len(said) == len(found) == len(expected)
    for (access, words), line, actual in zip(expected.values(), said, found):
        assert words in line["detail"] and actual == access
        assert line["status"] == ("ok" if access else "problem")

    assert project.run("./script").returncode == 127
    told = project.weir("doctor", *project.options, "script")
    assert told.returncode == 1 and f"is run by {base}/home/tools/python, which" in told.stdout
    assert project.weir("doctor", *project.options, "Makefile", "/usr").returncode == 0

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(project.root / "db\x1b.sock"))
        told = project.weir("doctor", "db\x1b.sock").stdout
    assert '"files.sockets"' in told and "\x1b" not in told


def test_log_why_explains_a_command_that_failed_for_want_of_a_file_or_a_port(project):
    data = project.write(project.home / "da\x1bta", "text")
    project.write(".env", "text")
    project.write("weir.json", json.dumps({"files": {"hide": [".env"]}}))
    project.weir("trust", check=True)

    def lacks(*arguments):
        return json.loads(project.weir("log", "why", "--json", *arguments).stdout)["lacks"]

    project.sh(f"cat nowhere weir.json /tmp ~; echo {data}; /bin/echo {data}")
    assert "weir doctor PATH" in project.weir("log", "why").stderr
    project.sh(f"mkdir sub; cd sub; grep --file={data} ../.env; false")
    hidden, absent = sorted(lacks(), key=lambda text: "hidden" not in text)
    assert '"files.hide"' in hidden and f"{data} is not in the sandbox" in absent
    shown = project.weir("log", "why", check=True).stdout
    assert '"files.read"' in shown and "\x1b" not in shown
    failed = str(project.action(program="grep")["id"])
    assert lacks(failed, "--history", project.history()) == []

    project.run("git", "ls-remote", "http://127.0.0.1:9/a.git")
    assert '"routes": {"localhost:9": "localhost"}' in lacks()[0]
    project.run("curl", "localhost:7/health")
    assert '"localhost:7"' in lacks()[0]
    results = project.write(project.home / "results/old", "").parent
    project.run("touch", results / "new")
    assert f"{results} is not in the sandbox" in lacks()[0]
    project.run("curl", "http://a.test/")
    assert "Refused" in project.weir("log", "why").stdout

    project.write("weir.json", "{}")
    assert lacks(failed) == [] and "+++" not in project.weir("log", "why", failed).stderr
    project.weir("trust", check=True)
    assert lacks(failed) == [absent]
