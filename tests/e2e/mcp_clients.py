"""MCP clients that send whatever bytes they are given, on stdio or Streamable HTTP."""

import base64
import contextlib
import http.client
import itertools
import json
import threading

from mocks.mcp import HANDSHAKE, META, STATELESS, Inbox, encode
from mocks.servers import PATIENCE

CAPABILITIES = {"sampling": {}, "elicitation": {}, "roots": {},
                "extensions": {META + "tasks": {}}}


class Client:
    """`received` has the exact bytes of each message, and `inbox` has them parsed."""

    def __init__(self, era):
        self.era = era
        self.numbers = itertools.count(1)
        self.received = []
        self.inbox = Inbox()

    def receive(self, raw):
        self.received.append(raw)
        try:
            parsed = json.loads(raw)
        except (ValueError, RecursionError):
            parsed = {"not JSON": raw}
        for message in parsed if isinstance(parsed, list) else [parsed]:
            self.inbox.put(message)

    def open(self):
        """Starts as a client of its era does."""
        if self.era == STATELESS:
            return self.result("server/discover")
        result = self.result("initialize", protocolVersion=self.era, capabilities=CAPABILITIES,
                             clientInfo={"name": "test", "version": "1"})
        self.notify("notifications/initialized")
        return result

    def message(self, method, id=None, **params):
        """A request, with a new id unless one is given."""
        if self.era == STATELESS:
            params["_meta"] = {META + "protocolVersion": STATELESS,
                               META + "clientCapabilities": CAPABILITIES, **params.get("_meta", {})}
        return {"id": next(self.numbers) if id is None else id, "method": method, "params": params}

    def start(self, method, **params):
        """Sends a request, and returns its id."""
        message = self.message(method, **params)
        self.send(message)
        return message["id"]

    def start_call(self, tool, **arguments):
        return self.start("tools/call", name=tool, arguments=arguments)

    def notify(self, method, **params):
        self.send({"method": method, "params": params})

    def response(self, *ids):
        """Waits for a response with any of those ids."""
        return self.inbox.take(lambda message: "method" not in message and message.get("id") in ids)

    def take(self, method):
        """Waits for a request or notification."""
        return self.inbox.take(lambda message: message.get("method") == method)

    def request(self, method, **params):
        return self.response(self.start(method, **params))

    def result(self, method, **params):
        response = self.request(method, **params)
        assert "result" in response, response
        return response["result"]

    def call(self, tool, **arguments):
        """The whole response."""
        return self.response(self.start_call(tool, **arguments))

    def tools(self):
        """The names on every page of the list."""
        names, more = [], {}
        while True:
            page = self.result("tools/list", **more)
            names += [tool["name"] for tool in page["tools"]]
            if "nextCursor" not in page:
                return names
            more = {"cursor": page["nextCursor"]}


class LineClient(Client):
    """Speaks to a process. Its `stderr` is complete once it has been closed."""

    def __init__(self, process, era=HANDSHAKE):
        super().__init__(era)
        self.process = process
        self.stderr = ""
        self.readers = [threading.Thread(target=read, daemon=True)
                        for read in (self.read_messages, self.read_stderr)]
        for reader in self.readers:
            reader.start()

    def read_messages(self):
        with self.process.stdout as stdout:
            for line in stdout.buffer:
                self.receive(line.removesuffix(b"\n"))
        self.inbox.end()

    def read_stderr(self):
        with self.process.stderr as stderr:
            self.stderr = stderr.read()

    def write(self, data):
        self.process.stdin.buffer.write(data)
        self.process.stdin.flush()

    def send(self, message):
        self.write(encode(message) + b"\n")

    def cancel(self, id):
        self.notify("notifications/cancelled", requestId=id)

    def close(self):
        """Returns the exit status."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            for reader in self.readers:
                reader.join(PATIENCE)
        return self.process.returncode


def header_value(text):
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


class HttpClient(Client):
    """`connect()` gives it a new HTTPConnection, for each request.

    A response that is no message becomes an error with the request's id, whose code is the status.
    """

    def __init__(self, connect, era=HANDSHAKE, path="/mcp"):
        super().__init__(era)
        self.connect = connect
        self.path = path
        self.headers = {"Accept": "application/json, text/event-stream"}
        self.sockets = {}
        self.last_event = None

    def open(self):
        result = super().open()
        self.headers["MCP-Protocol-Version"] = self.era
        if self.era != STATELESS:
            self.listen()
        return result

    def listen(self, headers={}):
        return self.exchange("GET", None, headers)

    def mirrored(self, message):
        if self.era != STATELESS or isinstance(message, bytes) or "method" not in message:
            return {}
        params = message["params"]
        name = params.get("name") or params.get("uri") or params.get("taskId")
        return {"MCP-Protocol-Version": STATELESS, "Mcp-Method": message["method"],
                **({"Mcp-Name": header_value(name)} if name else {})}

    def send(self, message, headers={}):
        """A header that is None is left out. Returns the thread that reads the response."""
        is_request = isinstance(message, dict) and "method" in message and "id" in message
        headers = {"Content-Type": "application/json", **self.mirrored(message), **headers}
        reader = self.exchange("POST", encode(message), headers, is_request and message["id"])
        if isinstance(message, dict) and not is_request:
            reader.join(PATIENCE)  # so that it comes before what is sent next
        return reader

    def post(self, message, headers={}):
        """Waits for the response, and returns its status."""
        reader = self.send(message, headers)
        reader.join(PATIENCE)
        return reader.status

    def exchange(self, method, body, headers, id=False):
        connection = self.connect()
        self.sockets[id] = connection.sock
        headers = {**self.headers, **headers}
        with contextlib.suppress(OSError):  # a refusal need not wait for the whole body
            connection.request(method, self.path, body,
                               {name: value for name, value in headers.items() if value})
        reader = threading.Thread(target=lambda: self.read(connection, reader, id), daemon=True)
        reader.status = None
        reader.start()
        return reader

    def read(self, connection, reader, id):
        id = None if id is False else id
        try:
            response = connection.getresponse()
            reader.status = response.status
            if response.headers["Mcp-Session-Id"]:
                self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            if response.headers.get_content_type() == "text/event-stream":
                self.read_events(response)
            elif b'"jsonrpc"' in (body := response.read()):
                self.receive(body)
            elif response.status != 202:
                error = {"code": response.status, "message": body.decode(errors="replace")}
                self.inbox.put({"id": id, "error": error})
        except (OSError, ValueError, http.client.HTTPException) as error:
            if id is not None:
                self.inbox.put({"id": id, "error": {"code": 0, "message": repr(error)}})

    def read_events(self, response):
        data = []
        for line in response:
            name, _, value = line.rstrip(b"\r\n").partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif name == b"id":
                self.last_event = value.strip().decode()
            elif not line.strip():
                if any(data):
                    self.receive(b"\n".join(data))
                data = []

    def cancel(self, id):
        if self.era == STATELESS:
            self.sockets[id].shutdown(2)
        else:
            self.notify("notifications/cancelled", requestId=id)


def text_of(response):
    """Of a tool's result that is no error."""
    assert "result" in response and not response["result"].get("isError"), response
    return "\n".join(part["text"] for part in response["result"]["content"] if "text" in part)


def refusal_of(response):
    """The text of a tool's result in which Weir refuses."""
    assert response.get("result", {}).get("isError") is True, response
    (part,) = response["result"]["content"]
    assert part["type"] == "text" and part["text"].startswith("weir: refused"), response
    return part["text"]


def failure_of(response):
    """The text of an error, in either form."""
    if "error" in response:
        return response["error"]["message"]
    assert response["result"].get("isError") is True, response
    return response["result"]["content"][0]["text"]
