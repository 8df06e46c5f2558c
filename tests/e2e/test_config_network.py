"""Loading `network` and `secrets`. Nothing here connects."""

import json
import ssl

import pytest
from conftest import ALLOW_COMMANDS, WEIR_FAILED
from mocks.certificates import Authority

ALLOW_A_HOST = ALLOW_COMMANDS + """
permit (principal, action == Action::"http:request", resource)
when { context.input.host == "a.test" };
"""


@pytest.fixture
def authority(project):
    project.write("weir.json", '{"network": {"ca": ["ca.crt"]}}')
    return Authority(project.base / "company")


def trust(project, certificates):
    (project.root / "ca.crt").write_bytes(certificates)
    return project.weir("trust")


def der(pem):
    return ssl.PEM_cert_to_DER_cert(pem.decode())


@pytest.mark.parametrize("saved", [
    lambda pem: b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"),
    lambda pem: b"subject=CN = Caf\xe9\n" + pem + b"\n# and again\n" + pem.strip(),
    lambda pem: pem.replace(b"\n", b" \n    "),
    der,
], ids=["windows", "text around", "indented", "der"])
def test_a_certificate_loads_however_it_was_saved(project, authority, saved):
    assert trust(project, saved(authority.path.read_bytes())).returncode == 0
    project.run("true", check=True)


@pytest.mark.parametrize("options", [
    ["-newkey", "ed25519"],
    ["-newkey", "rsa:2048", "-addext", "nameConstraints=critical,permitted;DNS:corp.example"],
])
def test_a_certificate_loads_even_if_only_openssl_can_use_it(project, authority, options):
    made = project.host(project.use("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=CA",
                        "-keyout", project.base / "key", *options)
    assert trust(project, made.stdout.encode()).returncode == 0


@pytest.mark.parametrize("saved, advice", [
    (lambda pem: b"", "holds no certificate"),
    (lambda pem: b"<html>Not found</html>", "holds no certificate"),
    (lambda pem: der(pem)[:-1], "holds no certificate"),
    (lambda pem: pem.decode().encode("utf-16"), "UTF-16"),
    (lambda pem: pem + pem[:200], "number 2 is cut short"),
    (lambda pem: pem[:93] + pem[158:], "number 1 is cut short or damaged"),
])
def test_a_file_without_sound_certificates_is_named(project, authority, saved, advice):
    result = trust(project, saved(authority.path.read_bytes()))
    assert result.returncode == 2
    assert "weir.json:1:21: ca.crt: " in result.stderr and advice in result.stderr


def test_a_private_key_is_refused_and_not_shown(project, authority):
    both = authority.issue("a.test").read_bytes()
    for result in trust(project, both), project.run("true"):
        assert result.returncode and "holds a private key" in result.stderr
        assert both.decode().splitlines()[-3] not in result.stdout + result.stderr


def test_certificates_need_trust_and_are_read_only(project, authority):
    trust(project, authority.path.read_bytes())
    assert project.sh("echo >> ca.crt").returncode not in (0, WEIR_FAILED)
    (project.root / "ca.crt").write_bytes(Authority(project.base / "other").path.read_bytes())
    assert "ca.crt has changed" in project.run("true").stderr


def test_a_secret_written_in_the_file_is_refused_and_not_shown(project):
    project.write("weir.json", '{"secrets": {"TOKEN": "hunter2"}}')
    for result in project.weir("trust"), project.run("true"):
        assert result.returncode and "weir.json:1:14: a secret's value" in result.stderr
        assert "hunter2" not in result.stdout + result.stderr


def test_a_bad_proxy_variable_stops_no_session(project):
    project.env["https_proxy"] = "ftp://me:hunter2@proxy.test"
    assert project.run("true", check=True).stderr == ""
    project.policy(ALLOW_A_HOST)
    warning = project.run("true", check=True).stderr
    assert "$https_proxy" in warning and "hunter2" not in warning


def test_doctor_checks_the_proxy_and_the_sources_of_secrets(project):
    project.env.update(https_proxy="me:hunter2@proxy.test:3128", SET="hunter2")
    sources = {"A": "env:SET", "B": "env:UNSET", "C": "file:none", "D": "command:touch ran"}
    project.policy(ALLOW_A_HOST)
    project.configure(secrets={k: {"from": v, "hosts": ["a.test"]} for k, v in sources.items()})
    result = project.weir("doctor", "--json", *project.options)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [r["detail"] for r in rows if r["check"] == "proxy"] == ["proxy.test:3128"]
    assert [r["status"] for r in rows if r["check"] == "secret"] == [
        "ok", "problem", "problem", "ok"]
    assert result.returncode == 1 and "hunter2" not in result.stdout
    assert not list(project.base.rglob("ran"))
