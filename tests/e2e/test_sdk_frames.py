"""Fuzzes how each SDK cuts the API's stream into messages: whatever they hold, wherever the stream
is split and wherever it ends, a caller gets exactly the whole ones, and then SessionEnded."""

import contextlib
import fcntl
import itertools
import json
import random
import socket
import termios
import threading
import time

import pytest
from conftest import SOURCE
from weir import SessionEnded
from weir._connection import Connection
from weir._waiting import BLOCKING, finish

pytestmark = pytest.mark.any_user

ROUNDS = 40
TYPESCRIPT = SOURCE / "sdk/typescript/dist/connection.js"
LETTERS = 'a"\\{}\n\r\0\x85é\u2028\ufeff😀'


class Streams:
    """Serves one on each connection. `expected` has the messages that each had whole."""

    def __init__(self, path):
        self.path = str(path)
        self.chance = random.Random(1)
        self.expected = []
        self.listener = socket.create_server(self.path, family=socket.AF_UNIX)
        self.listener.settimeout(60)
        threading.Thread(target=self.serve, daemon=True).start()

    def make_message(self):
        text = "".join(self.chance.choices(LETTERS, k=self.chance.randrange(20)))
        text *= 5000 if self.chance.random() < 0.04 else 1
        return self.chance.choice([
            {"id": 1, "result": text}, {"method": "a", "params": [text]},
            {"method": "command.output", "params": {"data": text + "\n"}}])

    def serve(self):
        for _ in range(ROUNDS):
            messages = [self.make_message() for _ in range(self.chance.randrange(1, 9))]
            stream = b"".join(frames := [*map(frame, messages)])
            rest = stream[:self.chance.choice([None, self.chance.randrange(len(stream))])]
            ends = itertools.accumulate(map(len, frames))
            self.expected.append([each for each, end in zip(messages, ends) if end <= len(rest)])
            with self.listener.accept()[0] as peer:
                while rest:
                    size = self.chance.randint(1, max(9, len(rest) // 4))
                    peer.sendall(rest[:size])
                    rest = rest[size:]
                    await_read(peer)


def frame(message):
    data = b""
    if message.get("method") == "command.output":
        data = message["params"]["data"].encode()
        message = {**message, "params": {"size": len(data)}}
    return json.dumps(message, ensure_ascii=False).encode() + b"\n" + data


def await_read(peer):
    """Or the pieces would run together."""
    deadline = time.monotonic() + 20
    while any(fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4))) and time.monotonic() < deadline:
        time.sleep(0.0001)


@pytest.fixture
def streams(base):
    streams = Streams(base / "socket")
    with streams.listener:
        yield streams


def test_the_python_sdk(streams):
    for turn in range(ROUNDS):
        received = []
        with contextlib.closing(Connection(streams.path)) as connection, \
                pytest.raises(SessionEnded):
            for _ in range(9):
                received.append(finish(connection.receive(BLOCKING)))
        assert json.loads(json.dumps(received, default=bytes.decode)) == streams.expected[turn]


@pytest.mark.skipif(not TYPESCRIPT.exists(), reason="`make sdk` has not run")
def test_the_typescript_sdk(project, streams):
    project.use("node")
    printed = project.host("node", "--input-type=module", "-e", f"""
        import {{ Connection }} from {json.dumps(str(TYPESCRIPT))};
        for (let turn = 0; turn < {ROUNDS}; turn++) {{
          const connection = new Connection({json.dumps(streams.path)}), received = [];
          try {{
            for (;;) received.push(await connection.receive());
          }} catch (error) {{
            if (error.constructor.name !== "SessionEnded") throw error;
          }}
          for (const {{ params }} of received) if (params?.data) params.data += "";
          console.log(JSON.stringify(received));
        }}""").stdout
    assert [json.loads(line) for line in printed.split("\n")[:-1]] == streams.expected
