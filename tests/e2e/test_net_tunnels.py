"""What is not HTTP passes only through a tunnel, and localhost is the sandbox's own."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest
from conftest import also_in_vm
from mocks.servers import PATIENCE, Origin, Server, echo, free_port
from network import CURL, read_to_end

pytestmark = pytest.mark.any_user


def as_user(net, *command):
    """The command, as a user who is not root and has a shell, whoever runs the tests."""
    passwd = net.write(net.base / "passwd", f"service:*:1000:1000::{net.home}:/bin/sh\n")
    script = 'mount --bind "$0" /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, passwd, *command]


@pytest.fixture
def sshd(net):
    """A Server that runs sshd for each connection, and the user's GIT_SSH_COMMAND for it."""
    program = shutil.which("sshd", path="/usr/sbin") or pytest.skip("sshd is not installed")
    host_key, key = net.base / "host_key", net.root / "key"
    for path in host_key, key:
        net.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    net.write("known_hosts", "git.test " + host_key.with_suffix(".pub").read_text())
    settings = net.write(net.base / "sshd_config", f"""
        HostKey {host_key}
        AuthorizedKeysFile {key}.pub
        StrictModes no
        KexAlgorithms curve25519-sha256""")
    net.env["GIT_SSH_COMMAND"] = \
        f"ssh -F none -i {key} -o BatchMode=yes -o UserKnownHostsFile={net.root}/known_hosts"
    net.settings["env"] = {"pass": ["GIT_SSH_COMMAND"]}
    command = as_user(net, program, "-i", "-e", "-f", settings)
    return net.keep(Server(lambda peer: subprocess.run(command, stdin=peer, stdout=peer)))


def test_git_works_over_ssh_to_the_one_port_that_is_a_tunnel(net, sshd):
    net.make_repository()
    net.tunnel("git.test", 22, sshd.port)
    net.network["routes"]["git.test:2222"] = sshd.address
    remote = f"service@git.test:{net.root}/remote.git"
    net.out(f"git push -q {remote} main && git clone -q {remote} /tmp/c && test -e /tmp/c/Makefile")
    assert net.out("echo $GIT_SSH_COMMAND") == net.env["GIT_SSH_COMMAND"]

    refused = net.sh(f"git ls-remote ssh://service@git.test:2222{net.root}/remote.git")
    assert refused.returncode != 0
    assert "git.test:2222" in refused.stderr and "tunnels" in refused.stderr
    assert sshd.connections == 2
    rows = net.connects()
    assert [(row["input"]["port"], row["input"]["caller"], row["verdict"]) for row in rows] == \
        [(22, "ssh", "allow"), (22, "ssh", "allow"), (2222, "ssh", "deny")]
    assert "git:push" in rows[0]["input"]["ancestor_effects"]


@pytest.fixture
def postgres(net):
    """The port of a PostgreSQL server."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    folder = installed[-1].parent if installed else pytest.skip("PostgreSQL is not installed")
    data, port = net.base / "data", free_port()
    net.host(*as_user(net, folder / "initdb", "--no-sync", "--no-locale", "--auth=trust", data))
    with net.spawn(*as_user(net, folder / "postgres", "-D", data, "-h", "127.0.0.1", "-k", "",
                            "-p", str(port), "-F")) as server:
        try:
            assert any("ready to accept" in line for line in server.stderr)
            yield port
        finally:
            server.send_signal(signal.SIGINT)


def test_psql_reaches_the_hosts_database_through_a_tunnel(net, postgres):
    net.tunnel("db.host", 5432, postgres)
    psql = "psql -At -h db.host -U service postgres"
    assert net.out(f"{psql} -c \"select repeat('x', 1000000)\" | wc -c") == "1000001"
    (row,) = net.connects()
    assert (row["input"]["host"], row["input"]["port"]) == ("db.host", 5432)
    assert row["output"]["ok"] and row["output"]["bytes_received"] > 1_000_000

    net.network["tunnels"].clear()
    refused = net.sh(f"{psql} -c 'select 1'")
    assert refused.returncode != 0 and "tunnels" in refused.stderr


@also_in_vm
def test_a_tunnel_copies_bytes_unread_and_passes_on_a_half_close(net):
    def greet_then_echo(peer):
        peer.sendall(b"first")
        echo(peer)

    net.tunnel("echo.test", 7, net.keep(Server(greet_then_echo)).port)
    data = b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n" + os.urandom(5_000_000)
    with net.session() as session:
        peer = session.dial("echo.test", 7)
        assert peer.recv(5) == b"first"
        sender = threading.Thread(
            target=lambda: (peer.sendall(data), peer.shutdown(socket.SHUT_WR)))
        sender.start()
        assert read_to_end(peer) == data
        sender.join()
    assert [row["output"] for row in net.connects()] == \
        [{"ok": True, "bytes_sent": len(data), "bytes_received": len(data) + 5}]
    assert net.requests() == []


def test_a_tunnel_needs_a_permit_and_its_refusal_reaches_the_command(net):
    server = net.keep(Server(echo))
    net.tunnel("echo.test", 7, server.port, permit=False)
    net.permit("echo.test")  # for HTTP, which is not enough
    result = net.sh("bash -c 'cat </dev/tcp/echo.test/7' 2>told")
    assert "weir: refused" in (net.root / "told").read_text()
    assert 'Action::"net:connect"' in result.stderr
    assert server.connections == 0
    assert [row["verdict"] for row in net.connects()] == ["deny"]


def test_a_tunnel_to_a_closed_port_is_logged_as_failed(net):
    net.tunnel("echo.test", 7, free_port())
    with net.session() as session:
        assert read_to_end(session.dial("echo.test", 7)) == b""
    (row,) = net.connects()
    assert (row["verdict"], row["state"]) == ("allow", "failed") and row["reason"]


@pytest.mark.parametrize("tls, greeting", [
    (False, b"SSH-2.0-OpenSSH_9.2\r\n"),
    (False, b"*1\r\n$4\r\nPING\r\n"),
    (False, b""),
    (True, b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00"),
], ids=["ssh", "redis", "the server speaks first", "mqtt in tls"])
def test_no_permit_lets_another_protocol_out(net, tls, greeting):
    server = net.raw_origin("api.test", lambda peer: peer.sendall(b"upstream"))
    net.permit("api.test", "net:connect")
    with net.session() as session:
        peer = (session.dial_tls if tls else session.dial)("api.test", 9000)
        peer.sendall(greeting)
        assert b"upstream" not in read_to_end(peer)
    assert server.connections == 0
    (row,) = net.connects()
    assert (row["verdict"], row["input"]["port"]) == ("deny", 9000)
    assert "tunnels" in row["reason"]


def test_other_udp_fails_at_once(net):
    assert net.python(f"""
import socket
probe = socket.socket(type=socket.SOCK_DGRAM)
probe.settimeout({PATIENCE})
try:
    probe.connect(("api.test", 443))
    probe.send(b"QUIC")
    probe.recv(9)
except OSError as error:
    print(error.errno is not None)""") == "True"


SERVE = """
import http.server, sys
server = http.server.HTTPServer(("127.0.0.1", 3000), http.server.SimpleHTTPRequestHandler)
print("up", flush=True)
server.serve_forever()
"""


@also_in_vm
def test_the_agents_server_answers_inside_and_on_a_published_port(net):
    port = free_port()
    net.network["publish"] = [f"{port}:3000"]
    net.write("serve.py", SERVE)
    net.write("page", "from inside\n")
    script = (f"/usr/bin/python3 serve.py 2>/dev/null | "
              f"(read up; {CURL} http://localhost:3000/page) & read end")
    with net.start("sh", "-c", script) as session:
        assert session.stdout.readline() == "from inside\n"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/page", timeout=PATIENCE) as response:
            assert response.read() == b"from inside\n"
        sockets = [line.split() for table in ("tcp", "tcp6")
                   for path in Path("/proc/net").glob(table)
                   for line in path.read_text().splitlines()]
        listening = {fields[1] for fields in sockets
                     if fields[3] == "0A" and fields[1].endswith(f":{port:04X}")}
        assert listening <= {f"0100007F:{port:04X}", f"{'0' * 24}01000000:{port:04X}"}
    assert net.requests() == net.connects() == []


def test_of_two_ports_on_the_hosts_loopback_only_the_routed_one_connects(net):
    routed, other = net.origin(), net.keep(Origin())
    assert net.curl("http://api.test/") == "hello"
    for server in routed, other:
        assert net.sh(f"{CURL} http://localhost:{server.port}/").returncode == 7
    assert (routed.connections, other.connections) == (1, 0)


@also_in_vm
def test_a_route_takes_one_port_of_localhost_to_the_host_under_the_policy(net):
    routed, other, raw = net.keep(Origin()), net.keep(Origin()), net.keep(Server(echo))
    net.network["routes"][f"localhost:{routed.port}"] = "localhost"
    net.tunnel("localhost", 5432, raw.port)
    net.permit("localhost")
    net.forbid('context.input.path == "/admin"')
    status = f"{CURL} -o /dev/null -w '%{{http_code}} '"
    assert net.out(f"""
        for host in localhost 127.0.0.1 127.0.0.2 a.localhost; do
            {status} http://$host:{routed.port}/; done
        {status} http://localhost:{routed.port}/admin
        {status} http://localhost:{other.port}/
        bash -c 'exec 3<>/dev/tcp/127.0.0.1/5432; echo back >&3; head -n 1 <&3'
    """) == "200 200 200 403 403 000 back"
    assert len(routed.requests) == 3 and other.connections == 0
    assert {row["input"]["host"] for row in net.requests() + net.connects()} == {"localhost"}
