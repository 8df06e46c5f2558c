"""`weir sanitize` as a filter. tests/unit/sanitize_test.c covers what it disarms."""

import base64
import json
import subprocess

import pytest
from conftest import WEIR

pytestmark = pytest.mark.any_user
IMAGES = "![a](https://a.test/i) ![b](https://img.b.test/i)\n"
A_GONE = "[image not loaded: a](https[:]//a.test/i) ![b](https://img.b.test/i)\n"


def sanitize(project, *arguments, text=IMAGES, **how):
    return project.weir("sanitize", *arguments, input=text, check=True, **how).stdout


def test_other_bytes_pass_unchanged(project):
    rest = bytes(range(256)) + b"\r\n\xff vec![1] no newline "
    path = project.root / "in"
    path.write_bytes(rest + b"![a](//a.test) " + rest)
    result = subprocess.run([WEIR, "sanitize", path], env=project.env, capture_output=True,
                            cwd=project.root, check=True)
    assert result.stdout == rest + b"[image not loaded: a]([:]//a.test) " + rest
    assert result.stderr == b""


def test_it_needs_no_workspace_and_leaves_no_state(project):
    for folder in project.root, project.home, "/":
        assert sanitize(project, "--allow", "*.b.test", cwd=folder) == A_GONE
    assert sanitize(project, "-", text="") == ""
    assert not (project.base / "state").exists()


def test_flags_add_to_the_configured_hosts(project):
    config = project.write(project.base / "c.json", '{"sanitize": {"hosts": ["*.b.test"]}}')
    assert sanitize(project, "--config", config, cwd=project.home) == A_GONE
    assert sanitize(project, "--config", config, "--allow", "a.test") == IMAGES


def test_only_the_trusted_hosts_count(project):
    project.write("weir.json", '{"sanitize": {"hosts": ["*.b.test"]}}')
    assert "![" not in sanitize(project)
    project.weir("trust", check=True)
    assert sanitize(project) == A_GONE

    project.write("weir.json", '{"sanitize": {"hosts": ["*.b.test", "a.test"]}}')
    result = project.weir("sanitize", input=IMAGES, check=True)
    assert result.stdout == A_GONE
    assert "`weir trust`" in result.stderr


def test_secrets_are_overwritten_and_no_command_is_run(project):
    one, two = "first-secret-value", "second-secret-value"
    project.env["ONE"] = one
    sources = {
        "ONE": "env:ONE",
        "TWO": f"file:{project.write(project.base / 'two', two)}",
        "UNSET": "env:UNSET",
        "RUN": f"command:touch {project.base}/ran",
    }
    secrets = {name: {"from": source, "hosts": ["a.test"]} for name, source in sources.items()}
    config = project.write(project.base / "c.json", json.dumps({"secrets": secrets}))
    encoded = base64.b64encode(one.encode()).decode()
    words = sanitize(project, "--config", config, text=f"{one} {two} {encoded} plain").split()
    assert words == ["*" * len(one), "*" * len(two), "*" * len(encoded), "plain"]
    assert not (project.base / "ran").exists()


def test_it_works_inside_a_sandbox(project):
    project.write("weir.json", "{}")
    project.weir("trust", check=True)
    project.env["PATH"] += f":{WEIR.parent}"
    result = project.run("weir", "sanitize", "--allow", "img.b.test", input=IMAGES, check=True)
    assert (result.stdout, result.stderr) == (A_GONE, "")


@pytest.mark.parametrize("arguments, message", [
    (["--allow", "https://a.test"], "is not a host"),
    (["missing.md"], "cannot read missing.md"),
    (["."], "Is a directory"),
    (["--config", "missing.json"], "missing.json"),
    (["a", "b"], "unexpected argument 'b'"),
    (["/dev/zero"], "limit of 256 MB"),
])
def test_bad_input_gives_an_error_and_no_text(project, arguments, message):
    result = project.weir("sanitize", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
