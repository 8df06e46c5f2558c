"""Runs the official MCP software, which tests/mcp/package.json pins, with no network to reach."""

import socket

import pytest
from conftest import SOURCE
from mocks.servers import PATIENCE

SCRIPTS = SOURCE / "tests" / "mcp"
PORT = 3001  # free, in a namespace
SET_UP = """
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
exec /usr/bin/python3 -ISc '
import socket
test = socket.socket(fileno=0)
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(test, [b"."], [listener.fileno()])
test.recv(1)'
"""

needs_packages = pytest.mark.skipif(
    not (SCRIPTS / "node_modules" / ".installed").exists(),
    reason="npm has not installed tests/mcp/package.json, as `make test` tries to")


def package(name):
    return str(SCRIPTS / "node_modules" / "@modelcontextprotocol" / name / "dist" / "index.js")


class Namespace:
    """A network with only loopback, for as long as the project's clients last. A command that
    starts with `enter` runs there, and `listener` listens there."""

    def __init__(self, project):
        project.use("node")
        self.project = project
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        with theirs:
            holder = project.spawn("unshare", "--map-root-user", "--net", "sh", "-ec", SET_UP,
                                   stdin=theirs, stderr=None)
        for held in holder, ours:
            project.opened.enter_context(held)
        self.listener = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
        project.opened.enter_context(self.listener)
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--net",
                      "--preserve-credentials"]

    def start(self, *command, **how):
        process = self.project.opened.enter_context(
            self.project.spawn(*self.enter, *command, **how))
        self.project.opened.callback(process.kill)
        return process

    def serve_http(self, script):
        """Starts a server at PORT, which says on stderr when it is listening."""
        with open(self.project.base / "server.log", "w") as log:
            server = self.start("env", f"PORT={PORT}", "node", script, "streamableHttp", stdout=log)
        assert any("listening" in line for line in server.stderr)
