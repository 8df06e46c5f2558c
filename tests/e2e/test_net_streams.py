"""Events, WebSockets, gRPC and large bodies flow as they come, and wait for a slow reader."""

import hashlib
import itertools
import json
import os
import select
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually
from mocks import websocket
from mocks.servers import PATIENCE, chunk
from mocks.websocket import HANDSHAKE
from network import mark, read_response, read_to_end

pytestmark = pytest.mark.any_user

EVENTS = {"Content-Type": "text/event-stream"}
BLOCK = os.urandom(1_000_000)
MOST_IN_FLIGHT = 60_000_000  # the kernel's buffers along the way hold a good part of this


def serve_events(origin):
    """Sends the head, then each event, only once the semaphore is released."""
    confirmed = threading.Semaphore(0)

    def events():
        for number in 1, 2:
            assert confirmed.acquire(timeout=PATIENCE)
            yield b"data: %d\n\n" % number

    origin.on("", lambda request: request.reply_in_chunks(events(), EVENTS))
    return confirmed


@pytest.mark.parametrize("scrubbed", [False, True])
def test_each_event_arrives_before_the_next_is_sent(net, scrubbed):
    confirmed = serve_events(net.origin())
    headers = {"authorization": net.secret("TOKEN", "a-secret-to-look-for")} if scrubbed else {}
    with net.session() as session:
        connection = session.connection()
        connection.request("GET", "/", headers=headers)
        response = connection.getresponse()
        for number in 1, 2:
            confirmed.release()
            assert response.read(9) == b"data: %d\n\n" % number
        assert response.read() == b""

        client = session.http2()
        stream = client.send("/", headers)
        client.wait(stream, lambda response: response.status)
        for number in 1, 2:
            confirmed.release()
            client.wait(stream, lambda response: response.body.endswith(b"data: %d\n\n" % number))
        assert client.wait(stream).end == "complete"


@pytest.mark.parametrize("how", ["closes", "resets its stream"])
def test_a_quiet_streams_upstream_is_closed_when_its_client_leaves(net, how):
    closed = threading.Event()

    def stay_quiet(request):
        request.send_head(200, {"Transfer-Encoding": "chunked", **EVENTS}, chunk(b"data: 1\n\n"))
        read_to_end(request.socket)
        closed.set()

    net.origin().on("/events", stay_quiet)
    with net.session() as session:
        if how == "closes":
            peer = session.dial_tls()
            peer.sendall(b"GET /events HTTP/1.1\r\nHost: api.test\r\n\r\n")
            assert any(b"data: 1" in piece for piece in iter(peer.recv, b""))
            leave = peer.close
        else:
            client = session.http2()
            stream = client.send("/events")
            client.wait(stream, lambda response: response.body)

            def leave():
                client.state.reset_stream(stream)
                client.flush()

        assert session.fetch("https://api.test/").status == 200 and not closed.is_set()
        leave()
        assert closed.wait(PATIENCE)
        eventually(lambda: net.action(path="/events")["state"] != "running")
    assert not net.action(path="/events")["output"]["ok"]


WEBSOCKET_CLIENT = """
import asyncio, os, sys, websockets

async def talk():
    async with websockets.connect(sys.argv[1], max_size=None) as peer:
        print(await peer.recv())
        for message in "text", b"\\0\\xff", "", os.urandom(3_000_000), "GET / HTTP/1.1\\r\\n\\r\\n":
            await peer.send(message)
            assert await peer.recv() == message
        await (await peer.ping())
    print(peer.close_code)

asyncio.run(talk())
"""


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_websocket_frames_echo_from_the_same_write_as_the_101(net, scheme):
    greeting = websocket.frame(websocket.TEXT, b"with the 101")
    net.origin().on("", lambda request: websocket.echo(request, greeting))
    result = net.run("/usr/bin/python3", "-c", WEBSOCKET_CLIENT, f"{scheme}://api.test/chat",
                     check=True)
    assert result.stdout == "with the 101\n1000\n"
    (row,) = net.requests()
    assert (row["input"]["path"], row["output"]["status"]) == ("/chat", 101)
    assert min(row["output"]["bytes_sent"], row["output"]["bytes_received"]) > 3_000_000


def test_a_websocket_is_decided_at_its_handshake(net):
    origin = net.origin()
    net.forbid('context.input.path == "/chat"')
    with net.session() as session:
        assert mark(session.fetch("https://api.test/chat", headers=HANDSHAKE)) == (403, "refused")
    assert origin.connections == 0


def test_a_handshake_that_the_server_declines_opens_no_tunnel(net):
    origin = net.origin()
    origin.on("/chat", lambda request: request.reply("log in first", 401))
    net.forbid('context.input.path == "/no"')
    fields = "".join(f"{name}: {value}\r\n" for name, value in HANDSHAKE.items())
    with net.session() as session:
        peer = session.dial_tls()
        peer.sendall(f"GET /chat HTTP/1.1\r\nHost: api.test\r\n{fields}\r\n"
                     "GET /no HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n".encode())
        response = read_response(peer)
        assert (response.status, response.body) == (401, b"log in first")
        assert b"hello" not in read_to_end(peer)
    assert origin.targets() == ["/chat"]


GRPC_CLIENT = """
import grpc, json, os, queue

target = input()
channel = grpc.insecure_channel(target) if target.endswith(":80") else \\
    grpc.secure_channel(target, grpc.ssl_channel_credentials())
how = dict(metadata=[("authorization", "Bearer " + os.environ["TOKEN"])], timeout=30)
seen = {}

large = os.urandom(1_000_000)
reply, call = channel.unary_unary("/Echo/Once").with_call(large, **how)
seen["once"] = [reply == large, dict(call.trailing_metadata())]

turns = queue.SimpleQueue()
call = channel.stream_stream("/Echo/Each")(iter(turns.get, None), **how)
for word in b"one", b"two", b"three":
    turns.put(word)
    assert next(call) == word
turns.put(None)
seen["each"] = [list(call), dict(call.trailing_metadata())]

for method in "Missing", "Forbidden":
    try:
        channel.unary_unary("/Echo/" + method)(b"", **how)
    except grpc.RpcError as error:
        seen[method] = [error.code().name, error.details()]
print(json.dumps(seen))
"""


@pytest.fixture
def grpc_tokens(net):
    """Those that a gRPC server is sent. It is at api.test, and without TLS at plain.test."""
    import grpc  # which takes too long to load for every test

    tokens = []

    def each(messages, context):
        tokens.append(dict(context.invocation_metadata())["authorization"])
        context.set_trailing_metadata([("cost", "3"), ("you-sent", tokens[-1])])
        yield from messages

    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Echo", {
        "Once": grpc.unary_unary_rpc_method_handler(lambda one, call: next(each([one], call))),
        "Each": grpc.stream_stream_rpc_method_handler(each),
    })])
    pem = net.authority.issue("api.test").read_bytes()
    credentials = grpc.ssl_server_credentials([(pem, pem)])
    net.route("api.test", server.add_secure_port("127.0.0.1:0", credentials))
    net.route("plain.test", server.add_insecure_port("127.0.0.1:0"))
    server.start()
    yield tokens
    server.stop(0).wait()


def test_grpc_calls_carry_a_secret_and_trailers_with_one_row_each(net, grpc_tokens):
    net.secret("TOKEN", "the-real-token")
    net.forbid('context.input.path == "/Echo/Forbidden"', "not-that-method")
    seen = json.loads(net.python(GRPC_CLIENT, input="api.test:443"))
    trailers = {"cost": "3", "you-sent": "Bearer " + "*" * len("the-real-token")}
    assert (seen["once"], seen["each"]) == ([True, trailers], [[], trailers])
    assert grpc_tokens == ["Bearer the-real-token"] * 2
    assert seen["Missing"][0] == "UNIMPLEMENTED", seen["Missing"][1]
    assert seen["Forbidden"][0] == "PERMISSION_DENIED" and "not-that-method" in seen["Forbidden"][1]
    assert net.verdicts() == [("/Echo/Once", "allow"), ("/Echo/Each", "allow"),
                              ("/Echo/Missing", "allow"), ("/Echo/Forbidden", "deny")]


def test_grpc_works_without_tls_but_carries_no_secret(net, grpc_tokens):
    held = net.secret("TOKEN", "the-real-token", ["plain.test"])
    seen = json.loads(net.python(GRPC_CLIENT, input="plain.test:80"))
    assert (seen["once"][0], seen["each"][1]["cost"]) == (True, "3")
    assert grpc_tokens == [f"Bearer {held}"] * 2


def digest(pieces):
    total = hashlib.sha1()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest()


def blocks(size):
    return [BLOCK] * (size // len(BLOCK)) or [BLOCK[:size]]


def send_watching(peer, pieces, stalled):
    """Sends them all, and calls `stalled(bytes_so_far)` whenever the other end seems full."""
    sent = 0
    for piece in pieces:
        for start in range(0, len(piece), 65536):
            if not select.select([], [peer], [], 0.1)[1]:
                stalled(sent)
            peer.sendall(piece[start:start + 65536])
            sent += min(65536, len(piece) - start)
    stalled(sent)


class Dam:
    """Holds a reader back until its writer has stalled or finished, and notes how far that got."""

    def __init__(self):
        self.opened = threading.Event()
        self.held = None

    def open(self, sent):
        if not self.opened.is_set():
            self.held = sent
            self.opened.set()


@pytest.mark.parametrize("size", [1000, 140_000, 100_000_000])
@pytest.mark.parametrize("framing", ["fixed", "chunked"])
def test_an_upload_waits_for_a_slow_reader_and_arrives_whole(net, framing, size):
    dam = Dam()
    net.origin().on("", lambda request: dam.opened.wait(PATIENCE)
                    and request.reply(digest(request.pieces())), streaming=True)
    field, body = f"Content-Length: {size}", blocks(size)
    if framing == "chunked":
        field, body = "Transfer-Encoding: chunked", map(chunk, [*body, b""])
    with net.session() as session:
        peer = session.dial_tls()
        head = f"POST / HTTP/1.1\r\nHost: api.test\r\n{field}\r\n\r\n".encode()
        send_watching(peer, itertools.chain([head], body), dam.open)
        assert read_response(peer).body.decode() == digest(blocks(size))
        session.assert_memory_is_bounded()
    assert dam.held < MOST_IN_FLIGHT
    assert net.requests()[0]["output"]["bytes_sent"] == size


def crowd_out(session, count):
    """Leaves requests under way. Past 128 of them, the gateway reads in small pieces."""
    peers = [session.dial("api.test") for _ in range(count)]
    for peer in peers:
        peer.sendall(b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n"
                     b"Expect: 100-continue\r\n\r\n")
    for peer in peers:
        assert peer.recv(100).startswith(b"HTTP/1.1 100")
    return peers


@pytest.mark.parametrize("others", [0, 130])
def test_a_download_waits_for_a_slow_reader_and_arrives_whole(net, others):
    dam, size = Dam(), 100_000_000

    def download(request):
        request.send_head(200, {"Content-Length": size})
        send_watching(request.socket, blocks(size), dam.open)

    net.origin().on("/large", download)
    with net.session() as session:
        crowd = crowd_out(session, others)
        connection = session.connection()
        connection.request("GET", "/large")
        assert dam.opened.wait(PATIENCE)
        assert session.fetch("https://api.test/").status == 200
        response = connection.getresponse()
        assert digest(iter(lambda: response.read(65536), b"")) == digest(blocks(size))
        session.assert_memory_is_bounded()
        for peer in crowd:
            peer.close()
    assert dam.held < MOST_IN_FLIGHT


def test_an_http2_upload_of_unknown_length_arrives_whole(net):
    net.origin().on("", lambda request: request.reply(digest(request.pieces())), streaming=True)
    (net.root / "sent").write_bytes(BLOCK * 20)
    assert net.curl("--http2 -T - -w ' %{http_version}' https://api.test/ <sent") == \
        f"{digest([BLOCK] * 20)} 2"


def test_a_response_can_start_before_its_request_has_ended(net):
    net.origin().on("", lambda request: request.reply_in_chunks(request.pieces()), streaming=True)
    with net.session() as session:
        connection = session.connection()
        connection.putrequest("POST", "/")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders(chunk(b"one"))
        response = connection.getresponse()
        assert response.read(3) == b"one"
        connection.send(chunk(b"two") + chunk(b""))
        assert response.read() == b"two"


def test_an_upstreams_early_refusal_of_an_upload_reaches_the_client(net):
    def refuse(request):
        request.reply("too large", 413, {"Connection": "close"})
        read_to_end(request.socket)

    net.origin().on("", refuse, streaming=True)
    (net.root / "sent").write_bytes(BLOCK * 20)
    for version in "--http1.1", "--http2":
        assert net.curl(f"{version} -H Expect: -T sent https://api.test/") == "too large"
