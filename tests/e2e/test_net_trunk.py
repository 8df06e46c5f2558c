"""gRPC and cleartext HTTP/2, whose calls share the gateway's connections to an upstream."""

import os
import threading
import time

import pytest
from mocks.http2 import serving
from mocks.servers import PATIENCE
from network import Http2, mark

pytestmark = pytest.mark.any_user
GRPC = {"content-type": "application/grpc", "te": "trailers"}
FRAME = os.urandom(16384)


def upstream(net, answer):
    """It answers /hello itself."""
    def route(peer, stream, headers):
        if headers[":path"] == "/hello":
            peer.reply(stream, b"hello")
        else:
            answer(peer, stream, headers)

    server = net.raw_origin("api.test", serving(route))
    server.tls.set_alpn_protocols(["h2"])
    return server


def test_cleartext_http2_is_decided_and_shares_one_connection(net):
    server = upstream(net, lambda peer, stream, headers: peer.reply(
        stream, " ".join(headers[name] for name in (":scheme", ":authority", ":path")).encode()))
    net.forbid('context.input.path == "/no"')
    with net.session() as session:
        client = Http2(session.dial(), "api.test")
        assert client.fetch("/a/../b?c").body == b"http api.test /b?c"
        assert mark(client.fetch("/no")) == (403, "refused")
        assert Http2(session.dial(), "api.test").fetch("/hello").body == b"hello"
    assert net.verdicts() == [("/b", "allow"), ("/no", "deny"), ("/hello", "allow")]
    assert server.connections == 1


@pytest.mark.parametrize("resets", [False, True])
def test_a_server_can_end_a_call_while_its_client_is_still_sending(net, resets):
    def end_early(peer, stream, headers):
        peer.state.send_headers(stream, [(":status", "200"), ("grpc-status", "8")], end_stream=True)
        if resets:
            peer.state.reset_stream(stream)

    server = upstream(net, end_early)
    with net.session() as session:
        client = session.http2()
        stream = client.send("/early", GRPC, FRAME, end=False)
        response = client.wait(stream)
        assert (response.end, response.headers["grpc-status"]) == ("complete", "8")
        for _ in range(100):  # more than a window, which must go on opening
            client.wait(stream, lambda _: client.state.local_flow_control_window(stream) >= 16384)
            client.state.send_data(stream, FRAME)
            client.flush()
        assert client.fetch("/hello", GRPC).body == b"hello"
    assert net.action(path="/early")["output"]["status"] == 200
    assert server.connections == 1


def test_hundreds_of_calls_can_be_open_at_once(net):
    held = {}
    all_open = threading.Barrier(3, timeout=PATIENCE)

    def hold(peer, stream, headers):
        calls = held.setdefault(peer, {})
        calls[stream] = headers[":path"].encode()
        if len(calls) == 100:
            all_open.wait()
            for number, path in calls.items():
                peer.reply(number, path)

    server = upstream(net, hold)
    with net.session() as session:
        clients = [session.http2() for _ in range(4)]
        calls = [(client, f"/{n}", client.send(f"/{n}", GRPC))
                 for n, client in enumerate(clients * 75)]
        for client, path, stream in calls:
            assert client.wait(stream).body == path.encode()
    assert server.connections == 3
    assert [row["output"]["ok"] for row in net.requests()] == [True] * 300


def test_a_large_stream_waits_for_a_slow_reader_and_holds_up_no_other_call(net):
    frames, sent = 1000, []

    def pour(peer, stream, headers):
        peer.start(stream)
        for number in range(frames):
            peer.send(stream, FRAME)
            sent.append(number)
        peer.state.send_headers(stream, [("grpc-status", "0")], end_stream=True)

    server = upstream(net, pour)
    with net.session() as session:
        slow, quick = session.http2(), session.http2()
        stream = slow.send("/large", GRPC)
        slow.responses[stream].body = bytearray()  # which grows in linear time
        before = 0
        while not sent or before != len(sent):
            before = len(sent)
            time.sleep(0.1)
        assert len(sent) * len(FRAME) < 1_000_000
        assert quick.fetch("/hello", GRPC).body == b"hello"
        response = slow.wait(stream)
        assert response.body == FRAME * frames and response.headers["grpc-status"] == "0"
        session.assert_memory_is_bounded()
    assert net.action(path="/large")["output"]["bytes_received"] == frames * len(FRAME)
    assert server.connections == 1


def test_an_upstream_that_dies_fails_its_calls_and_is_dialled_again(net):
    def die(peer, stream, headers):
        if headers[":path"] == "/dies":
            raise EOFError
        peer.start(stream)
        peer.send(stream, b"half")
        if headers[":path"] == "/resets":
            peer.state.reset_stream(stream)

    upstream(net, die)
    with net.session() as session:
        client = session.http2()
        assert client.fetch("/resets", GRPC).end == "reset"
        begun = client.send("/begun", GRPC)
        client.wait(begun, lambda response: response.body)
        response = client.fetch("/dies", GRPC)
        assert (mark(response), response.headers["grpc-status"]) == ((502, "error"), "14")
        assert client.wait(begun).end == "reset"
        assert client.fetch("/hello", GRPC).body == b"hello"
    assert [bool((row["output"] or {}).get("ok")) for row in net.requests()] == [False] * 3 + [True]


def test_an_upstream_that_speaks_no_http2_is_a_502(net):
    def refuse(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 505 HTTP Version Not Supported\r\n\r\n")

    net.raw_origin("api.test", refuse)
    with net.session() as session:
        assert mark(session.http2().fetch("/", GRPC)) == (502, "error")
        assert b"does not speak HTTP/2" in Http2(session.dial(), "api.test").fetch("/").body


def test_an_upstream_that_never_stops_talking_holds_nobody_up(net):
    talking, enough = threading.Event(), threading.Event()

    def chatter(peer, stream, headers):
        peer.flush()
        while not enough.is_set():
            peer.socket.sendall(b"\0\0\0\xfa\0\0\0\0\0" * 1_000_000)  # frames of no known type
            talking.set()

    upstream(net, chatter)
    net.origin("neighbour.test")
    with net.session() as session:
        neighbour = session.connection("neighbour.test", tls=False)
        neighbour.sock.settimeout(5)
        Http2(session.dial(), "api.test").send("/")
        assert talking.wait(PATIENCE)
        try:
            for _ in range(5):
                neighbour.request("GET", "/")
                assert neighbour.getresponse().read() == b"hello\n"
        finally:
            enough.set()
