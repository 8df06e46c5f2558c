"""The upstream is the host that was judged, and must prove it."""

import ssl

import pytest
from mocks.certificates import Authority
from mocks.servers import Origin
from network import mark, read_response, read_to_end

pytestmark = pytest.mark.any_user


@pytest.mark.parametrize("fault", ["unknown authority", "another name", "expired"])
def test_nothing_is_sent_to_an_upstream_that_cannot_be_verified(net, fault):
    authority = Authority(net.base / "stranger") if fault == "unknown authority" else net.authority
    name = "other.test" if fault == "another name" else "api.test"
    origin = net.keep(Origin(authority.server_context(name, expired=fault == "expired")))
    net.route("api.test", origin.port)
    answer = net.curl("--insecure -i https://api.test/").lower()
    assert " 502" in answer.splitlines()[0] and "x-weir: error" in answer
    assert "certificate" in answer
    assert origin.requests == []
    (row,) = net.requests()
    assert row["state"] == "failed" and "certificate" in row["reason"]


def test_the_authority_in_weirs_own_environment_is_honoured(net):
    net.origin()
    net.env["SSL_CERT_FILE"] = net.network["ca"].pop()
    assert net.curl("https://api.test/") == "hello"


def test_a_route_can_cover_the_names_below_one_or_a_single_port(net):
    below = net.keep(Origin(net.authority.server_context("a.svc.test")))
    special = net.keep(Origin())
    net.network["routes"] = {"a.svc.test:81": f"localhost:{special.port}",
                             "*.svc.test": "127.0.0.1"}
    net.permit("a.svc.test")
    net.curl(f"https://a.svc.test:{below.port}/below http://a.svc.test:81/special")
    assert (below.targets(), special.targets()) == (["/below"], ["/special"])
    assert special.requests[0].headers["Host"] == "a.svc.test:81"


@pytest.fixture
def shared(net):
    """One server for two permitted names, as at a content delivery network."""
    origin = net.keep(Origin(net.authority.server_context("api.test", "other.test")))
    net.route("api.test", origin.port)
    net.route("other.test", origin.port)
    return origin


@pytest.mark.parametrize("tls", [False, True])
def test_a_request_must_name_the_host_that_was_dialled(net, shared, tls):
    scheme = "https" if tls else "http"
    heads = [("/", "other.test"), ("/", "api.test:8080"), (f"{scheme}://other.test/", "api.test"),
             (f"{scheme}://api.test/", "other.test")]
    with net.session() as session:
        for target, host in heads:
            peer = session.dial_tls() if tls else session.dial()
            peer.sendall(f"GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            assert mark(read_response(peer)) == (403, "refused"), (target, host)
    assert shared.connections == 0
    assert net.verdicts("host") == [("api.test", "deny")] * len(heads)


def test_a_later_request_cannot_change_host(net, shared):
    with net.session() as session:
        connection = session.connection()
        connection.request("GET", "/first")
        assert connection.getresponse().read() == b"hello\n"
        connection.request("GET", "/", headers={"Host": "other.test"})
        assert mark(connection.getresponse()) == (403, "refused")

        client = session.http2()
        assert mark(client.fetch("/", {":authority": "other.test"})) == (403, "refused")
        assert client.fetch("/", {"host": "other.test"}).status != 200
        assert client.fetch("/last").status == 200
    assert shared.targets() == ["/first", "/last"]


@pytest.mark.parametrize("host", ["api.test", "other.test"])
def test_the_name_in_the_handshake_must_be_the_one_dialled(net, shared, host):
    with net.session() as session:
        context = session.context()
        context.check_hostname = False
        peer = session.dial_tls("api.test", sni="other.test", context=context)
        peer.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        response = read_response(peer)
    assert mark(response) == (403, "refused") and b"other.test" in response.body
    assert shared.connections == 0


def test_the_upstream_is_told_the_judged_name_even_if_the_client_sent_none(net):
    origin, names = net.origin(), []
    origin.tls.sni_callback = lambda peer, name, context: names.append(name)
    with net.session() as session:
        context = session.context()
        context.check_hostname = False
        with context.wrap_socket(session.dial("api.test", 443)) as peer:
            peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert read_to_end(peer).endswith(b"hello\n")
    assert (names, origin.requests[0].headers["Host"]) == (["api.test"], "api.test")


def test_a_client_that_rejects_the_certificate_is_logged_with_a_hint(net):
    origin = net.origin()
    with net.session() as session:
        with pytest.raises(ssl.SSLCertVerificationError):
            session.dial_tls(context=ssl.create_default_context(cafile=net.authority.path))
        assert session.fetch("http://api.test/").status == 200
    (row,) = net.connects()
    assert row["verdict"] == "deny" and "tunnels" in row["reason"]
    assert origin.connections == 1


def test_a_header_past_libcurls_limit_is_named_as_the_cause(net):
    net.origin().on("/", lambda request: request.reply(headers={"X-Long": "x" * 110_000}))
    assert "one of its headers exceeds 100 KiB" in net.curl("https://api.test/")
