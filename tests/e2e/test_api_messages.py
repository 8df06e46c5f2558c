"""The API's JSON-RPC: what a bad or careless client sends affects only that client."""

import json
import socket

import pytest
from conftest import eventually

pytestmark = pytest.mark.any_user
INFO = b'{"jsonrpc":"2.0","id":"i","method":"session.info"}'


def request(**members):
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": "session.info", **members}).encode()


def test_each_bad_message_gets_an_error_and_the_connection_goes_on(session):
    client = session.connect()
    for line, call, code, words in [
        (b"{not json", None, -32700, "not JSON"),
        (b'"\xff"', None, -32700, "not JSON"),
        (b"[" * 100_000, None, -32700, "not JSON"),
        (b'{"jsonrpc":"2.0","id":7,"method":"a","method":"b"}', 7, -32700, "key twice"),
        (request(params={"x": "\ud800"}), 7, -32700, "surrogate"),
        (request(params={"x": 1 << 64}), 7, -32700, "too large"),
        (request(params={"x\0": 1}), 7, -32700, "NUL"),
        (b"[" + INFO + b"]", None, -32600, "no batches"),
        (request(jsonrpc="1.0"), 7, -32600, '"2.0"'),
        (request(id=1.5), None, -32600, "is an integer"),
        (request(method=5), 7, -32600, "method"),
        (request(params=[]), 7, -32600, "object"),
        (request(method="session.inof"), 7, -32601, 'did you mean "session.info"'),
        (request(method="session.info\0"), 7, -32601, "no method"),
        (request(method="command.run"), 7, -32602, 'needs "argv"'),
        (request(method="command.run", params={"argv": "true"}), 7, -32602, "list of strings"),
        (request(method="command.run", params={"argv": ["a\0b"]}), 7, -32602, "no NUL"),
        (request(method="command.run", params={"argv": ["true"], "timout": 1}), 7, -32602,
         'did you mean "timeout"'),
        (request(method="command.run", params={"argv": ["true"], "stdin": {"base64": "!"}}), 7,
         -32602, "base64"),
        (request(params={"x": "x" * (16 << 20)}), 7, 4, "16 MiB"),
    ]:
        client.socket.sendall(line + b"\n")
        reply = client.receive()
        assert (reply["id"], reply["error"]["code"]) == (call, code), line[:100]
        assert words in reply["error"]["message"]
    client.socket.sendall(b"\r\n \n" + INFO + b"\r\n")
    assert client.receive()["result"]["api"] == 1
    assert session.project.actions() == []


def test_a_client_that_has_said_all_still_gets_its_replies(session):
    client = session.connect()
    client.socket.sendall(request(method="command.run", params={"argv": ["echo", "hi"]}))
    client.socket.shutdown(socket.SHUT_WR)
    assert [json.loads(line)["result"]["stdout"] for line in client.lines] == ["hi\n"]


def test_a_client_that_has_said_all_and_then_dies_leaves_no_command(session):
    client = session.connect()
    client.send("command.run", argv=["sleep", "60"])
    client.socket.shutdown(socket.SHUT_WR)
    eventually(lambda: session.project.running("sleep"))
    client.close()
    eventually(lambda: not session.project.running("sleep"))


def test_an_id_that_is_in_use_is_refused_and_the_first_call_goes_on(session):
    client = session.connect()
    first = client.send("command.run", argv=["cat"], keep_stdin=True)
    client.socket.sendall(request(id=first) + b"\n")
    reply = client.receive()
    assert reply["id"] is None and "unfinished call" in reply["error"]["message"]
    client.call("command.input", request=first, data="on", close=True)
    assert client.result(first)["stdout"] == "on"


def test_clients_that_stall_or_never_read_hold_up_no_other(session):
    session.connect().socket.sendall(INFO[:20])
    deaf = session.connect()
    deaf.socket.settimeout(0.5)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 200_000:
            deaf.socket.sendall((INFO + b"\n") * 100)
            sent += 100
    assert session.out("echo served") == "served"
    deaf.socket.settimeout(60)
    assert all(b'"result"' in next(deaf.lines) for _ in range(sent))
