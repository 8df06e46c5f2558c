"""TCP, HTTP and proxy servers, each with a thread for every connection."""

import contextlib
import http.client
import io
import json
import socket
import threading
import traceback

PATIENCE = 30  # seconds that anything waits for what a passing test does at once


class Server:
    """Calls `serve(socket)` for each connection, within TLS if the client starts with that and
    there is a context `tls`. What it raises, other than a lost connection, is kept in `faults`."""

    def __init__(self, serve, tls=None, listener=None):
        self.serve = serve
        self.tls = tls
        self.connections = 0
        self.faults = []
        self.listener = listener or socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with self.listener, contextlib.suppress(OSError):
            while True:
                peer, _ = self.listener.accept()
                self.connections += 1
                threading.Thread(target=self.attend, args=[peer], daemon=True).start()

    def attend(self, peer):
        try:
            if peer.family != socket.AF_UNIX:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls and peer.recv(1, socket.MSG_PEEK) == b"\x16":
                peer = self.tls.wrap_socket(peer, server_side=True)
            self.serve(peer)
        except (OSError, EOFError):
            pass
        except Exception:
            self.faults.append(traceback.format_exc())
        finally:
            peer.close()

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_exactly(stream, size):
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def read_line(stream):
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line


def read_head(stream):
    lines = [read_line(stream)]
    while lines[-1] != b"\r\n":
        lines.append(read_line(stream))
    return b"".join(lines)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Request:
    """One HTTP/1.1 request as it arrived, and the means to answer it."""

    def __init__(self, peer, stream):
        self.socket = peer
        self.stream = stream
        self.tls = hasattr(peer, "cipher")
        self.head = read_head(stream)
        line, fields = self.head.split(b"\r\n", 1)
        self.method, self.target, self.version = line.decode("latin-1").split(" ")
        self.path, _, self.query = self.target.partition("?")
        self.headers = http.client.parse_headers(io.BytesIO(fields))
        self.body = None  # until all of it has been read
        self.answered = False

    def pieces(self):
        """The body, as it comes."""
        if self.headers.get("Expect", "").lower() == "100-continue":
            self.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(read_line(self.stream), 16):
                yield read_exactly(self.stream, size + 2)[:-2]
            while read_line(self.stream) != b"\r\n":
                pass
        else:
            for left in range(int(self.headers.get("Content-Length", 0)), 0, -65536):
                yield read_exactly(self.stream, min(left, 65536))

    def send_head(self, status, headers, then=b""):
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.socket.sendall(f"HTTP/1.1 {status} Mock\r\n{fields}\r\n".encode("latin-1") + then)

    def reply(self, body=b"", status=200, headers={}):
        """`body` is bytes, text, or else sent as JSON."""
        if not isinstance(body, (bytes, str)):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        body = body.encode() if isinstance(body, str) else body
        self.send_head(status, {"Content-Length": len(body), **headers},
                       b"" if self.method == "HEAD" else body)
        self.answered = True

    def reply_in_chunks(self, pieces, headers={}):
        """Sends each piece as soon as the iterator gives it."""
        self.send_head(200, {"Transfer-Encoding": "chunked", **headers})
        for piece in pieces:
            self.socket.sendall(chunk(piece))
        self.socket.sendall(chunk(b""))
        self.answered = True


class Origin(Server):
    """Speaks HTTP and HTTPS on one port, and keeps `requests`. Its default answer is "hello"."""

    def __init__(self, tls=None, listener=None):
        self.requests = []
        self.handlers = {}
        self.on("", lambda request: request.reply("hello\n"))
        super().__init__(self.converse, tls, listener)

    def on(self, prefix, handler, streaming=False):
        """Has `handler(request)` answer the paths for which this is the longest prefix. The body
        has been read unless `streaming`. The connection is closed if it does not reply."""
        self.handlers[prefix] = handler, streaming

    def converse(self, peer):
        with peer.makefile("rb") as stream:
            while True:
                request = Request(peer, stream)
                self.requests.append(request)
                prefix = max(filter(request.path.startswith, list(self.handlers)), key=len)
                handler, streaming = self.handlers[prefix]
                if not streaming:
                    request.body = b"".join(request.pieces())
                handler(request)
                if not request.answered:
                    return

    def targets(self):
        return [request.target for request in self.requests]

    def received(self):
        """The heads and bodies of all requests."""
        return b"".join(request.head + (request.body or b"") for request in self.requests)


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Proxy(Origin):
    """A company's proxy, which reaches only `servers`, by "name:port". It answers plain HTTP
    itself, as an Origin does."""

    def __init__(self, servers, listener=None):
        super().__init__(listener=listener)
        self.servers = servers
        self.on("", self.connect)
        self.on("http://", lambda request: request.reply("by proxy\n"))

    def connect(self, request):
        if request.method != "CONNECT" or request.target not in self.servers:
            return request.reply("the proxy says no\n", 403)
        with socket.create_connection(("127.0.0.1", self.servers[request.target].port)) as server:
            request.send_head(200, {})
            back = threading.Thread(target=copy, args=[server, request.socket], daemon=True)
            back.start()
            copy(request.socket, server)
            back.join()


def echo(peer):
    """For a Server: sends back all that it gets."""
    copy(peer, peer)
