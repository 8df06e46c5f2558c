"""WebSocket frames (RFC 6455), for tests that must choose how they are cut."""

import base64
import hashlib

from mocks.servers import read_exactly

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
             "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}


def frame(kind, payload, final=True):
    """As a server sends it."""
    size = len(payload)
    length = bytes([size]) if size < 126 else \
        b"\x7e" + size.to_bytes(2, "big") if size < 65536 else b"\x7f" + size.to_bytes(8, "big")
    return bytes([final << 7 | kind]) + length + payload


def read_frame(stream):
    """The kind and payload of a client's frame."""
    first, second = read_exactly(stream, 2)
    size = second & 127
    if size >= 126:
        size = int.from_bytes(read_exactly(stream, 2 if size == 126 else 8), "big")
    mask = int.from_bytes((read_exactly(stream, 4) * (size // 4 + 1))[:size], "big")
    payload = int.from_bytes(read_exactly(stream, size), "big") ^ mask
    return first & 15, payload.to_bytes(size, "big")


def accept(request, greeting=b""):
    """Accepts the handshake, with `greeting` in the same write."""
    key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    request.send_head(
        101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof},
        greeting)


def echo(request, greeting=b""):
    """Accepts the handshake, then sends each frame back."""
    accept(request, greeting)
    kind = None
    while kind != CLOSE:
        kind, payload = read_frame(request.stream)
        request.socket.sendall(frame(PONG if kind == PING else kind, payload))
