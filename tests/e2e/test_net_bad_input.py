"""Bad clients and dying upstreams get a clear error, and never disturb a neighbour."""

import contextlib
import http.client
import os
import random
import signal
import socket
import struct
import threading

import pytest
from conftest import eventually
from mocks.servers import PATIENCE, chunk, free_port, read_head
from network import gateway_of, mark, read_response, read_to_end

pytestmark = pytest.mark.any_user


@pytest.fixture
def origin(net):
    return net.origin()


@contextlib.contextmanager
def with_neighbour(net):
    """A session in which another connection is in the middle of a response all along."""
    finish = threading.Event()

    def halves():
        yield b"first half, "
        finish.wait(PATIENCE)
        yield b"second half"

    net.origin("neighbour.test").on("/halves", lambda request: request.reply_in_chunks(halves()))
    with net.session() as session:
        neighbour = session.connection("neighbour.test")
        neighbour.request("GET", "/halves")
        response = neighbour.getresponse()
        yield session
        finish.set()
        assert response.read() == b"first half, second half"
        assert session.fetch("https://neighbour.test/").status == 200
        session.assert_memory_is_bounded()


def rows(net):
    return [row for row in net.requests() if row["input"]["host"] == "api.test"]


def post(fields, body=b""):
    return b"POST / HTTP/1.1\r\nHost: api.test\r\n" + fields + b"\r\n\r\n" + body


SMUGGLED = b"GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"
MALFORMED = {
    "both framings": (post(b"Content-Length: 5\r\nTransfer-Encoding: chunked", chunk(b"")), 400),
    "two lengths": (post(b"Content-Length: 0\r\nContent-Length: 44"), 400),
    "a list of lengths": (post(b"Content-Length: 0, 44"), 400),
    "a signed length": (post(b"Content-Length: +0"), 400),
    "a length past 64 bits": (post(b"Content-Length: 18446744073709551616"), 400, 413),
    "an unknown coding": (post(b"Transfer-Encoding: xchunked"), 400, 501),
    "chunks twice": (post(b"Transfer-Encoding: chunked, chunked", chunk(b"")), 400, 501),
    "chunks in HTTP/1.0": (post(b"Transfer-Encoding: chunked").replace(b"1.1", b"1.0"), 400),
    "space before a colon": (post(b"Content-Length : 44"), 400),
    "a folded line": (post(b"X-A: 1\r\n Content-Length: 44"), 400),
    "a bare CR": (post(b"X-A: 1\rContent-Length: 44"), 400),
    "a NUL": (post(b"X-A: 1\0 2"), 400),
    "two hosts": (post(b"Host: other.test"), 400),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", 400),
    "a later version": (b"GET / HTTP/3.0\r\nHost: api.test\r\n\r\n", 505),
    "a large header": (post(b"X-A: " + b"a" * 300_000), 431),
    "many headers": (post(b"X-A: 1\r\n" * 30_000 + b"X-B: 2"), 431),
    "a long target": (b"GET /" + b"a" * 300_000 + b" HTTP/1.1\r\n\r\n", 414, 431),
}


def test_a_malformed_head_is_refused_and_logged_and_nothing_after_it_is_read(net, origin):
    with with_neighbour(net) as session:
        for name, (request, *statuses) in MALFORMED.items():
            peer = session.dial()
            peer.sendall(request + SMUGGLED)
            response = read_response(peer)
            assert mark(response) in [(status, "refused") for status in statuses], name
            assert response.body.startswith(b"weir: "), name
            assert read_to_end(peer) == b"", name
    assert origin.connections == 0
    assert [(row["verdict"], bool(row["reason"])) for row in rows(net)] == \
        [("deny", True)] * len(MALFORMED)


def test_a_broken_body_never_reaches_the_upstream_as_a_whole_one(net, origin):
    chunked = post(b"Transfer-Encoding: chunked", chunk(b"good"))
    with with_neighbour(net) as session:
        for rest in b"zz\r\n", b"-1\r\n", b"%x\r\n" % 2**64, b"1\r\nab\r\n", b"1\nx\n0\n\n":
            peer = session.dial()
            peer.sendall(chunked + rest + SMUGGLED)
            assert read_response(peer).status == 400, rest
            assert read_to_end(peer) == b""
        for cut_short in chunked, post(b"Content-Length: 9", b"good"):
            peer = session.dial()
            peer.sendall(cut_short)
            peer.shutdown(socket.SHUT_WR)
            assert b"hello" not in read_to_end(peer)
    assert [request.body for request in origin.requests if request.body is not None] == []


def test_a_refused_requests_body_is_not_taken_for_a_request(net, origin):
    net.forbid('context.input.method == "POST"')
    with net.session() as session:
        peer = session.dial()
        peer.sendall(post(b"Content-Length: %d" % len(SMUGGLED)))
        assert read_response(peer).status == 403
        with contextlib.suppress(OSError):
            peer.sendall(SMUGGLED)
            peer.shutdown(socket.SHUT_WR)
        assert read_to_end(peer) == b""
    assert origin.connections == 0


def test_http2_cannot_carry_what_http1_would_read_as_more(net, origin):
    with with_neighbour(net) as session:
        for path, headers, body in [
            ("/ HTTP/1.1\r\nX-A: 1", {}, None),
            ("/", {":method": "GET /smuggled"}, None),
            ("/", {"x-a": "1\r\nx-b: 2"}, None),
            ("/", {"transfer-encoding": "chunked"}, chunk(b"") + SMUGGLED),
            ("/", {"content-length": "0"}, SMUGGLED),
        ]:
            client = session.http2()
            assert client.fetch(path, headers, body).status in (None, 400), (path, headers)
            assert client.fetch("/good").status == 200
    assert b"smuggled" not in origin.received() and b"x-b" not in origin.received().lower()


def test_noise_ends_only_its_own_connection(net, origin):
    noise = random.Random(1).randbytes(3000)
    with with_neighbour(net) as session:
        for peer, start in [(session.dial(), b"\x16\x03\x01\x00\x50"), (session.dial(), b"\0"),
                            (session.dial_tls(), b"\0"), (session.http2().peer, b"")]:
            peer.sendall(start + noise)
            read_to_end(peer)
    assert origin.connections == 0


def test_slow_and_silent_clients_hold_nobody_up(net, origin):
    request = post(b"Content-Length: 4", b"slow")
    with with_neighbour(net) as session:
        for start in [b"", b"\x16\x03\x01", b"GET / HT", post(b"X-A: " + b"a" * 9000)[:-4]] * 50:
            session.dial().sendall(start)
        slow = session.dial_tls()
        quick = session.connection("neighbour.test")
        for byte in request:
            slow.sendall(bytes([byte]))
            quick.request("GET", "/")
            assert quick.getresponse().read() == b"hello\n"
        assert read_response(slow).status == 200
    assert [request.body for request in origin.requests] == [b"slow"]


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def test_clients_that_vanish_leave_no_action_running(net, origin):
    with with_neighbour(net) as session:
        for _ in range(30):
            peer = session.dial()
            peer.sendall(post(b"Content-Length: 9", b"half"))
            reset(peer)
        assert session.fetch("http://api.test/").status == 200
        eventually(lambda: "running" not in [row["state"] for row in rows(net)])


def answer_with(answers):
    """For a raw origin: sends the answer that the path numbers, and hangs up."""
    def serve(peer):
        path = read_head(peer.makefile("rb")).split()[1]
        peer.sendall(answers[int(path[1:])])

    return serve


OK = b"HTTP/1.1 200 OK\r\n"


def test_an_upstream_that_gives_no_proper_head_is_a_502(net):
    answers = [b"", b"SSH-2.0-OpenSSH_9.2\r\n", OK + b"X-A: cut sh", OK + b"X-A: 1\r\n" * 300_000,
               OK + b"X-A: " + b"a" * 2_000_000 + b"\r\n\r\n", OK + b"Content-Length: -1\r\n\r\n",
               b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: other\r\n\r\nunasked"]
    net.raw_origin("api.test", answer_with(answers))
    net.route("closed.test", free_port())
    with with_neighbour(net) as session:
        for url in "http://closed.test/", *(f"https://api.test/{n}" for n in range(len(answers))):
            response = session.fetch(url)
            assert mark(response) == (502, "error"), url
            assert response.body.startswith(b"weir: ")
    assert all(row["reason"] and not (row["output"] or {}).get("ok") for row in rows(net))


def test_a_response_that_is_cut_short_never_looks_complete(net):
    chunked = OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunk(b"half")
    answers = [OK + b"Content-Length: 9\r\n\r\nhalf", chunked, chunked + b"zz\r\n"]
    net.raw_origin("api.test", answer_with(answers))
    with with_neighbour(net) as session:
        client = session.http2()
        for number in range(len(answers)):
            with contextlib.suppress(http.client.IncompleteRead, ConnectionError):
                assert mark(session.fetch(f"http://api.test/{number}")) == (502, "error")
            response = client.fetch(f"/{number}")
            assert response.end == "reset" or mark(response) == (502, "error")
    assert not any((row["output"] or {}).get("ok") for row in rows(net))


def test_an_upstream_cannot_answer_a_request_that_has_not_been_made(net):
    def overflow(request):
        forged = OK + b"Content-Length: 6\r\n\r\nforged"
        request.send_head(200, {"Content-Length": 2}, b"ok" + forged)
        request.answered = True

    net.origin().on("/overflow", overflow)
    with net.session() as session:
        connection = session.connection()
        for path, body in ("/overflow", b"ok"), ("/", b"hello\n"):
            connection.request("GET", path)
            assert connection.getresponse().read() == body


def test_a_post_is_not_sent_again_when_its_upstream_dies(net, origin):
    origin.on("/dies", lambda request: None)
    with net.session() as session:
        assert session.fetch("https://api.test/").status == 200
        assert mark(session.fetch("https://api.test/dies", "POST", b"pay")) == (502, "error")
    assert origin.targets() == ["/", "/dies"]


def test_a_dead_gateway_leaves_no_action_running_and_no_way_out(net, origin):
    origin.on("/held", lambda request: read_to_end(request.socket))
    with net.session() as session:
        peer = session.dial()
        peer.sendall(b"GET /held HTTP/1.1\r\nHost: api.test\r\n\r\n")
        eventually(lambda: origin.requests)
        os.kill(int(gateway_of(session).name), signal.SIGKILL)
        assert read_to_end(peer) == b""
        eventually(lambda: net.action(path="/held")["state"] == "unknown")
