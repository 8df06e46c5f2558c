"""The pytest plugin for long-lived sessions, with a bare client of their API.

`session` is a running session of `project`. To give it a policy first, take `sessions` and call
`sessions.start()`. All end with the test."""

import contextlib
import json
import os
import signal
import socket

import isolations
import pytest

WEIR = isolations.BUILD / "weir"


class ApiError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


class Client:
    """One connection. What comes while it waits for something else is kept in `unread`."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        folder = os.open(os.path.dirname(path), os.O_PATH)
        try:
            self.socket.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
        except OSError:
            self.socket.close()
            raise
        finally:
            os.close(folder)
        self.lines = self.socket.makefile("rb")
        self.last_id = 0
        self.unread = []

    def close(self):
        self.lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, method, /, **params):
        """Returns the call's id."""
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        self.socket.sendall(json.dumps(message).encode() + b"\n")
        return self.last_id

    def receive(self, wanted=lambda message: True):
        """The first message that is wanted."""
        for at, message in enumerate(self.unread):
            if wanted(message):
                return self.unread.pop(at)
        for line in self.lines:
            if wanted(message := json.loads(line)):
                return message
            self.unread.append(message)
        raise EOFError("the session closed the connection")

    def result(self, call):
        """Waits for a call's result, or raises its error."""
        reply = self.receive(lambda message: message.get("id") == call)
        if "error" in reply:
            raise ApiError(reply["error"])
        return reply["result"]

    def notification(self, method):
        """The parameters of the next one of that name."""
        return self.receive(lambda message: message.get("method") == method)["params"]

    def call(self, method, /, **params):
        return self.result(self.send(method, **params))

    def error(self, method, /, **params):
        """The error of a call that must fail."""
        with pytest.raises(ApiError) as raised:
            self.call(method, **params)
        return raised.value


class Session:
    def __init__(self, project, *options, **how):
        self.project = project
        if project.in_vm and project.shares_templates:
            project.link_templates()
        is_named = any(str(word).startswith("--isolation") for word in [*project.options, *options])
        started = project.weir("session", "start", "--json", *project.options, *options,
                               *([] if is_named else isolations.FLAGS[project.isolation]),
                               check=True, **how)
        self.info = json.loads(started.stdout)
        self.name, self.pid, self.socket = (self.info[key] for key in ("name", "pid", "socket"))
        self.process = os.pidfd_open(self.pid)
        self.clients = []

    def connect(self):
        self.clients.append(Client(self.socket))
        return self.clients[-1]

    def call(self, method, /, **params):
        """Makes one call, on a connection of its own."""
        with Client(self.socket) as client:
            return client.call(method, **params)

    def exec_line(self, *command, options=()):
        return [WEIR, "session", "exec", self.name, *options, "--", *command]

    def exec(self, *command, options=(), check=False, **how):
        return self.project.host(*self.exec_line(*command, options=options), check=check, **how)

    def spawn(self, *command, options=(), **how):
        return self.project.spawn(*self.exec_line(*command, options=options), **how)

    def sh(self, script, **how):
        return self.exec("sh", "-c", script, **how)

    def out(self, script, **how):
        """The output of a shell script that must succeed."""
        return self.sh(script, check=True, **how).stdout.strip()

    def stop(self, **how):
        return self.project.weir("session", "stop", self.name, **how)

    def kill(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.process, number)

    def close(self):
        """Stops it if it still runs, and checks that no sanitizer had complained."""
        for client in self.clients:
            client.close()
        try:
            is_there = os.path.exists(self.socket)
            said = self.stop(cwd="/", timeout=30).stderr if is_there else ""
        finally:
            self.kill()
            os.close(self.process)
        assert "Sanitizer" not in said and "runtime error" not in said, said


class Sessions(contextlib.ExitStack):
    def __init__(self, project=None):
        super().__init__()
        self.project = project

    def start(self, *options, project=None, **how):
        session = Session(project or self.project, *options, **how)
        self.callback(session.close)
        return session


@pytest.fixture
def sessions(request, base, isolation):
    """Starts sessions of the test's `net` or `mcp` if it has one, or else of its `project`."""
    names = [name for name in ("net", "mcp") if name in request.fixturenames]
    with Sessions(request.getfixturevalue(names[0] if names else "project")) as started:
        yield started


@pytest.fixture
def session(sessions):
    return sessions.start()
