"""Real clients reach a permitted host, and trust the session's authority, with no set-up."""

import shutil
from pathlib import Path

import pytest
from conftest import PROGRAMS
from network import CURL, children, gateway_of

NODE_FETCH = "fetch('https://api.test/').then(reply => reply.text()).then(console.log)"
URLLIB = "import urllib.request as u; print(u.urlopen('https://api.test/').read().decode())"
REQUESTS = "import requests; print(requests.get('https://api.test/').text)"
CLIENTS = {
    "curl": ["curl", "-sS", "https://api.test/"],
    "urllib": ["/usr/bin/python3", "-c", URLLIB],
    "requests": ["/usr/bin/python3", "-c", REQUESTS],
    "node": ["node", "-e", NODE_FETCH],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_is_captured_and_logged_as_the_caller(net, client):
    origin = net.origin()
    net.use(CLIENTS[client][0])
    assert net.run(*CLIENTS[client], check=True).stdout.strip() == "hello"
    assert [request.tls for request in origin.requests] == [True]
    command, request = net.actions()[0], *net.requests()
    assert request["parent"] == command["id"]
    assert request["input"]["caller"] == command["input"]["program"]


def test_capture_and_trust_need_no_variables(net):
    net.origin()
    assert "_proxy=" not in net.out("env").lower()
    for client in "curl", "urllib":
        assert net.run("env", "-i", *CLIENTS[client], check=True).stdout.strip() == "hello"


def test_a_static_program_is_captured(net):
    net.origin()
    net.origin("other.test", permit=False)
    shutil.copy(PROGRAMS / "static_get", net.root)
    assert net.out("env -i ./static_get api.test").endswith("hello")
    assert " 403 " in net.out("env -i ./static_get other.test").splitlines()[0]
    assert net.verdicts("caller") == [("./static_get", "allow"), ("./static_get", "deny")]


FETCH_JAVA = """
import java.net.URI;
import java.net.http.*;

public class Fetch {
    public static void main(String[] arguments) throws Exception {
        var url = URI.create("https://api.test/");
        url.toURL().openStream().transferTo(System.out);
        var request = HttpRequest.newBuilder(url).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.print(reply.version() + " " + reply.body() + System.getProperty("java.home"));
    }
}
"""


def copy_jdk(home, copy):
    """As if from a tarball, with a trust store of its own. What cannot matter is only linked."""
    def place(source, target):
        if Path(source).name in ["java", "libjli.so", "libjvm.so", "cacerts"]:
            shutil.copy(source, target)
        else:
            Path(target).symlink_to(Path(source).resolve())

    for folder in "bin", "lib", "conf":
        shutil.copytree(home / folder, copy / folder, copy_function=place,
                        ignore=shutil.ignore_patterns("src.zip"))
    shutil.copy(home / "release", copy)


def test_java_works_as_installed_and_from_a_tarball(net):
    net.origin()
    home, copy = net.use("javac").resolve().parents[1], net.base / "jdk"
    quickly = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    net.write("Fetch.java", FETCH_JAVA)
    net.host("javac", *(f"-J{flag}" for flag in quickly), "Fetch.java")
    fetch = f"java {' '.join(quickly)} Fetch"
    assert net.out(fetch) == f"hello\nHTTP_2 hello\n{home}"

    copy_jdk(home, copy)
    net.env["PATH"] = f"{copy}/bin:{net.env['PATH']}:{home}/bin"
    assert net.out(fetch) == f"hello\nHTTP_2 hello\n{copy}"
    assert net.verdicts("caller") == [("java", "allow")] * 4


def test_the_chain_passes_strict_checks_and_holds_no_key(net):
    long_name = ".".join(["a" * 60] * 3) + ".test"  # too long for a common name
    for name in "api.test", long_name:
        assert net.out(f"""
            openssl s_client -connect {name}:443 </dev/null 2>/dev/null | openssl x509 >leaf.pem &&
            openssl verify -x509_strict -purpose sslserver -auth_level 2 -verify_hostname {name} \\
                leaf.pem""") == "leaf.pem: OK"
    assert "PRIVATE KEY" not in net.out("cat /etc/ssl/certs/ca-certificates.crt $SSL_CERT_FILE")
    assert b"PRIVATE KEY" not in net.history_bytes()


def test_each_session_has_an_authority_of_its_own(net):
    net.origin()
    net.out(f"cp /etc/ssl/certs/ca-certificates.crt old.pem; {CURL} https://api.test/")
    result = net.sh(f"{CURL} --cacert old.pem --capath /nonexistent https://api.test/")
    assert result.returncode in (35, 60) and result.stdout == ""


def test_a_tunnelled_host_verifies_with_its_own_certificate(net):
    origin = net.origin(permit=False)
    net.tunnel("api.test", 443, origin.port)
    assert net.curl("https://api.test/") == "hello"
    assert [row["verdict"] for row in net.connects()] == ["allow"]
    assert net.requests() == []


def test_a_session_starts_no_gateway_until_it_connects_or_reads_its_roots(net):
    net.origin()
    script = f"getent hosts api.test; read x; {CURL} http://api.test/; read x; true"
    with net.start("sh", "-c", script) as session:
        assert "api.test" in session.stdout.readline()
        before = len(children(session))
        print(file=session.stdin, flush=True)
        assert session.stdout.readline() == "hello\n"
        assert len(children(session)) == before + 1


def test_the_gateway_is_confined_and_has_none_of_weirs_environment(net):
    net.origin()
    net.secret("TOKEN", "kept-by-the-broker-alone")
    with net.session() as session:
        session.fetch("https://api.test/")
        gateway = gateway_of(session)
        status = (gateway / "status").read_text()
        assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
        assert "CapEff:\t0000000000000000" in status
        try:
            assert b"kept-by-the-broker" not in (gateway / "environ").read_bytes()
        except PermissionError:
            pass  # it has made itself undumpable
