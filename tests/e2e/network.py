"""A project whose sandbox can reach mocks by name, and a way to dial from inside it."""

import contextlib
import hashlib
import http.client
import json
import re
import socket
import ssl
import threading
import types
from pathlib import Path

import bridge
import h2.config
import h2.connection
import h2.events
from conftest import ALLOW_COMMANDS, WEIR, Project
from mocks.certificates import Authority
from mocks.servers import PATIENCE, Origin, Server

CURL = f"curl -sS --max-time {PATIENCE}"
PYTHON = ["/usr/bin/python3", "-ISc"]


def placeholder(name):
    return "weir_placeholder_" + hashlib.sha256(name.encode()).hexdigest()[:16]


def assert_sanitizers_are_quiet(stderr):
    """What they find in the gateway does not show in the session's exit status."""
    assert not re.search(r"ERROR: \w+Sanitizer|: runtime error: ", stderr or ""), stderr


class Networked(Project):
    """Its settings and policy are written at each start, so they can be changed until then.

    A permitted name with no route would be looked up by this machine's resolver. So names are
    permitted along with their routes, and no rule here permits every host.
    """

    def __init__(self, base):
        super().__init__(base)
        self.authority = Authority(base / "company")
        self.servers = []
        self.network = {"routes": {}, "tunnels": [], "ca": [str(self.authority.path)]}
        self.settings = {"network": self.network, "secrets": {}}
        self.rules = ALLOW_COMMANDS

    def run_line(self, *command):
        settings = self.write(self.base / "weir.json", json.dumps(self.settings))
        policy = self.write(self.base / "policy.dw", self.rules)
        line = super().run_line(*command)
        at = line.index("--", len(self.wrapper))
        return [*line[:at], "--config", settings, "--policy", policy, *line[at:]]

    def run(self, *command, **how):
        result = super().run(*command, **how)
        assert_sanitizers_are_quiet(result.stderr)
        return result

    def init(self):
        """Runs `weir init`, then adds the settings, but no rule. For `self.weir("run", ...)`."""
        self.weir("init", check=True)
        written = json.loads((self.root / "weir.json").read_text())
        self.write("weir.json", json.dumps({**written, **self.settings}))
        self.weir("trust", check=True)

    def keep(self, server):
        """Has the server closed, and its faults reported, when the test ends."""
        self.servers.append(server)
        return server

    def permit(self, host, action="http:request"):
        self.rules += (f'permit (principal, action == Action::"{action}", resource)'
                       f' when {{ context.input.host == "{host}" }};\n')

    def forbid(self, condition, name="no", temporal=None):
        """Forbids the HTTP requests for which both conditions hold."""
        self.rules += (f'@id("{name}") forbid (principal, action == Action::"http:request", '
                       f'resource) when {{ {condition} }}'
                       + (f" when temporal {{ {temporal} }};\n" if temporal else ";\n"))

    def route(self, name, port, permit=True):
        """Sends every port of the name to one on loopback."""
        self.network["routes"][name] = f"127.0.0.1:{port}"
        if permit:
            self.permit(name)

    def origin(self, name="api.test", permit=True):
        """An Origin at http://name and https://name."""
        origin = self.keep(Origin(self.authority.server_context(name)))
        self.route(name, origin.port, permit)
        return origin

    def raw_origin(self, name, serve):
        """Likewise, but `serve(socket)` says all that it says."""
        server = self.keep(Server(serve, self.authority.server_context(name)))
        self.route(name, server.port)
        return server

    def tunnel(self, name, dialled_port, port, permit=True):
        self.network["routes"][f"{name}:{dialled_port}"] = f"127.0.0.1:{port}"
        self.network["tunnels"].append(f"{name}:{dialled_port}")
        if permit:
            self.permit(name, "net:connect")

    def secret(self, name, value, hosts=("api.test",), **settings):
        """Gives Weir a secret in its environment. Returns the placeholder."""
        self.env[name] = value
        self.settings["secrets"][name] = {"from": f"env:{name}", "hosts": hosts, **settings}
        return settings.get("placeholder", placeholder(name))

    def curl(self, arguments, **how):
        """The output of a curl that must succeed, whatever status it is given."""
        return self.out(f"{CURL} {arguments}", **how)

    def python(self, source, **how):
        return self.run("/usr/bin/python3", "-c", source, check=True, **how).stdout.strip()

    def requests(self, action="http:request"):
        return [row for row in self.actions() if row["action"] == action]

    def verdicts(self, field="path"):
        """Of each request in turn, that field of its input and its verdict."""
        return [(row["input"].get(field), row["verdict"]) for row in self.requests()]

    def connects(self):
        return self.requests("net:connect")

    def history_bytes(self):
        """All that Weir keeps for itself, but for the user's key."""
        return b"".join(path.read_bytes() for path in (self.base / "state").rglob("*")
                        if path.is_file() and path.name != "seal.pem")

    @contextlib.contextmanager
    def session(self):
        """A session that lasts for the block, and must then end well."""
        ours, theirs = socket.socketpair()
        with theirs:
            if self.in_vm:
                session = self.start_bridged(ours, theirs)
            else:
                session = Session(self.start(*PYTHON, DIALLER, stdin=theirs), ours)
        try:
            yield session
        finally:
            session.end()
        assert session.process.returncode == 0, session.stderr
        assert_sanitizers_are_quiet(session.stderr)

    def start_bridged(self, ours, theirs):
        path = f"{self.base}/bridge{len(self.servers)}.socket"
        listener = socket.create_server(path, family=socket.AF_UNIX)
        self.keep(types.SimpleNamespace(close=listener.close, faults=[]))
        self.settings.setdefault("files", {}).setdefault("sockets", []).append(path)
        process = self.start(*PYTHON, Path(bridge.__file__).read_text(), path, stdin=theirs)
        return BridgedSession(process, ours, listener)


# Runs in the sandbox. It hands out each socket that it is asked to connect, and its trusted roots.
DIALLER = """
import _socket, os, sys
test = _socket.socket(fileno=0)
while order := test.recv(999).decode().split():
    if order == ["roots"]:
        held = open(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"))
    else:
        held = _socket.socket()
        held.connect((order[0].encode(), int(order[1])))
    number = held.fileno().to_bytes(4, sys.byteorder)
    test.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, number)])
    held.close()
"""


def certificates_in(text):
    return set(re.findall(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\n", text))


def children(broker):
    """The /proc folders of the shim and, once it has started, the gateway."""
    lists = Path(f"/proc/{broker.pid}").glob("task/*/children")
    return {Path("/proc", child) for path in lists for child in path.read_text().split()}


def gateway_of(session):
    """Its /proc folder, or None."""
    named = (c for c in children(session.process)
             if (c / "cmdline").read_bytes() == b"weir-gateway\0")
    return next(named, None)


class Session:
    """Lets a test play the client, on connections that a program in the sandbox has made."""

    def __init__(self, process, dialler):
        self.process = process
        self.dialler = dialler
        self.dialler.settimeout(PATIENCE)
        self.opened = contextlib.ExitStack()
        self.authority = None
        self.stderr = None  # Weir's, once the session has ended

    def end(self):
        self.opened.close()
        self.dialler.close()
        try:
            self.stderr = self.process.communicate(timeout=PATIENCE)[1]
            print(self.stderr)  # pytest shows it with a failure
        finally:
            self.process.kill()

    def ask(self, order):
        self.dialler.send(order.encode())
        (descriptor,) = socket.recv_fds(self.dialler, 1, 1)[1]
        return descriptor

    def context(self):
        """Trusts only what the sandbox does and this machine does not, which loads quickly."""
        if not self.authority:
            usual = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
            with open(self.ask("roots")) as roots:
                self.authority = "".join(certificates_in(roots.read()) - certificates_in(usual))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(cadata=self.authority)
        return context

    def dial(self, name="api.test", port=80):
        peer = self.opened.enter_context(socket.socket(fileno=self.ask(f"{name} {port}")))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(PATIENCE)
        return peer

    def dial_tls(self, name="api.test", port=443, sni=None, context=None):
        peer = (context or self.context()).wrap_socket(
            self.dial(name, port), server_hostname=sni or name)
        return self.opened.enter_context(peer)

    def connection(self, name="api.test", tls=True):
        """An HTTP/1.1 connection that fails rather than connect again."""
        connection = http.client.HTTPConnection(name)
        connection.auto_open = False
        connection.sock = self.dial_tls(name) if tls else self.dial(name)
        return connection

    def fetch(self, url, method="GET", body=None, headers={}):
        """The response to one request on a connection of its own."""
        scheme, name, target = re.fullmatch(r"(\w+)://([^/]*)(.*)", url).groups()
        connection = self.connection(name, tls=scheme == "https")
        connection.request(method, target, body, headers)
        return whole(connection.getresponse())

    def http2(self, name="api.test"):
        context = self.context()
        context.set_alpn_protocols(["h2"])
        return Http2(self.dial_tls(name, context=context), name)

    def weirs_processes(self):
        return {Path(f"/proc/{self.process.pid}"), *children(self.process)}

    def assert_memory_is_bounded(self):
        """Far less than the large bodies that tests send. A sanitizer holds on to much more."""
        if b"__asan_init" not in WEIR.read_bytes():
            for process in self.weirs_processes():
                peak = re.search(r"VmHWM:\s*(\d+) kB", (process / "status").read_text())
                assert int(peak[1]) < 60_000


class BridgedSession(Session):
    """The same in a microVM, by way of bridge.py."""

    def __init__(self, process, dialler, listener):
        super().__init__(process, dialler)
        self.listener = listener
        self.listener.settimeout(PATIENCE)

    def weirs_processes(self):
        """With the relay in place of its parent, which maps the guest's memory to save it."""
        found = {Path(f"/proc/{self.process.pid}")}
        for child in children(self.process):
            below = children(types.SimpleNamespace(pid=child.name))
            found |= {each for each in below if (each / "comm").read_text() == "weir\n"} or {child}
        return found

    def ask(self, order):
        self.dialler.send(f"{order}\n".encode())
        carrier = self.listener.accept()[0]
        if order == "roots":
            return carrier.detach()
        with socket.create_server(("127.0.0.1", 0)) as server:
            near = socket.create_connection(server.getsockname())
            far = server.accept()[0]
        threading.Thread(target=bridge.join, args=[far, carrier], daemon=True).start()
        return near.detach()


class Http2:
    """A client that sends whatever headers it is given."""

    def __init__(self, peer, name):
        assert not isinstance(peer, ssl.SSLSocket) or peer.selected_alpn_protocol() == "h2"
        self.peer = peer
        self.name = name
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="ascii", validate_outbound_headers=False,
            normalize_outbound_headers=False))
        self.state.initiate_connection()
        self.responses = {}

    def flush(self):
        self.peer.sendall(self.state.data_to_send())

    def send(self, path, headers={}, body=None, end=True):
        """Starts a request, and returns the number of its stream."""
        stream = self.state.get_next_available_stream_id()
        fields = {":method": "GET" if body is None else "POST", ":scheme": "https",
                  ":authority": self.name, ":path": path, **headers}
        self.state.send_headers(stream, list(fields.items()), end_stream=body is None)
        if body is not None:
            self.state.send_data(stream, body, end_stream=end)
        self.flush()
        self.responses[stream] = types.SimpleNamespace(status=None, headers={}, body=b"", end=None)
        return stream

    def wait(self, stream, until=lambda response: response.end):
        """Its response, whose `end` is "complete", "reset" or None."""
        while not until(self.responses[stream]):
            data = self.peer.recv(65536)
            assert data, "the connection was closed"
            for event in self.state.receive_data(data):
                if response := self.responses.get(getattr(event, "stream_id", None)):
                    self.take(event, response)
            self.flush()
        return self.responses[stream]

    def take(self, event, response):
        if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
            response.headers.update(event.headers)
            response.status = int(response.headers[":status"])
        elif isinstance(event, h2.events.DataReceived):
            response.body += event.data
            self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            response.end = "complete"
        elif isinstance(event, h2.events.StreamReset):
            response.end = response.end or "reset"

    def fetch(self, *request, **more):
        return self.wait(self.send(*request, **more))


def mark(response):
    """Its status, and what it says of being Weir's own."""
    return response.status, response.headers.get("x-weir")


def whole(response):
    """The response, with its `body` read."""
    response.body = response.read()
    return response


def read_response(peer, method="GET"):
    """The next response on a socket, with nothing read beyond it."""
    bytewise = types.SimpleNamespace(makefile=lambda mode: peer.makefile(mode, buffering=1))
    response = http.client.HTTPResponse(bytewise, method=method)
    response.begin()
    return whole(response)


def read_to_end(peer):
    """All that comes until the connection is closed or reset."""
    data = b""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while piece := peer.recv(65536):
            data += piece
    return data
