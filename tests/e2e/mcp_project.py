"""A project with MCP servers, and the ways in which a client can reach one."""

import contextlib

import pytest
from mcp_clients import HttpClient, LineClient
from mocks.mcp import HANDSHAKE, STATELESS, McpServer
from network import Networked, assert_sanitizers_are_quiet

ALLOW_CALLS = 'permit (principal, action == Action::"mcp:call", resource);\n'

# `weir mcp proxy` runs on its own unless it is "inside" a session. "direct" is the agent's HTTP.
WAYS = ["local", "local inside", "remote", "remote inside", "direct"]


def ways(*names):
    """Runs a test with the fixture `mcp` going each of those ways. By default it is "local"."""
    return pytest.mark.parametrize("mcp", names, indirect=True)


all_ways = ways(*WAYS)
three_ways = ways("local", "remote inside", "direct")
both_eras = pytest.mark.parametrize("era", [HANDSHAKE, STATELESS])


class McpProject(Networked):
    """`server` is a mock named "mock", at https://mock.test/mcp unless it is local. Its entry in
    the settings is `entry`. Every call is allowed until `rules` says otherwise."""

    def __init__(self, base, way="local"):
        super().__init__(base)
        self.way = way
        self.rules += ALLOW_CALLS
        self.settings["mcp"] = {}
        self.opened = contextlib.ExitStack()
        self.server = self.add_server("mock")
        self.entry = self.settings["mcp"]["mock"]

    def add_server(self, name, way=None):
        """A remote one's `origin` has the HTTP requests that it got."""
        way = way or self.way
        server = self.keep(McpServer())
        if way.startswith("local"):
            path = self.base / f"{name}.socket"
            entry = {"command": server.listen(path), "files": {"sockets": [str(path)]}}
        else:
            server.origin = self.origin(f"{name}.test", permit=way == "direct")
            server.origin.on("/mcp", server.http.serve)
            entry = {"url": f"https://{name}.test/mcp"}
        self.settings["mcp"][name] = entry
        return server

    def forbid_calls(self, condition="true", name="no", when=None, unless=None):
        """`when` and `unless` are temporal."""
        self.rules += (
            f'@id("{name}") forbid (principal, action == Action::"mcp:call", resource)'
            f" when {{ {condition} }}"
            + (f" when temporal {{ {when} }}" if when else "")
            + (f" unless temporal {{ {unless} }}" if unless else "") + ";\n")

    def budget(self, limit, pattern='input.method: "tools/call"'):
        self.forbid_calls('context.input.method == "tools/call"', "budget",
                          f'count_within(1h, Action::"mcp:call"::allowed{{ {pattern} }})'
                          f" >= {limit}")

    def proxy_line(self, name="mock", way=None):
        if (way or self.way).endswith("inside"):
            return self.run_line("weir", "mcp", "proxy", name)
        line = self.run_line()[:-1]
        at = line.index("run", len(self.wrapper))
        return [*line[:at], "mcp", "proxy", *line[at + 1:], name]

    def connect(self, era=HANDSHAKE, name="mock", way=None, opens=True):
        """A client in a session of its own, which lasts until `disconnect` or the test's end."""
        if (way or self.way) == "direct":
            session = self.opened.enter_context(self.session())
            client = HttpClient(lambda: session.connection(f"{name}.test"), era)
            client.session = session
        else:
            client = LineClient(self.spawn(*self.proxy_line(name, way)), era)
            self.opened.callback(finish, client)
        if opens:
            client.open()
        return client

    def disconnect(self):
        """Ends every client's session, so that the history is complete."""
        self.opened.close()

    def calls(self):
        return self.requests("mcp:call")

    def decided(self, field="tool"):
        """Of each call in turn, that field of its input and its verdict."""
        return [(row["input"][field], row["verdict"]) for row in self.calls()]


def finish(client):
    try:
        client.close()
    finally:
        print(client.stderr[-5000:])  # pytest shows it with a failure
    assert_sanitizers_are_quiet(client.stderr)
