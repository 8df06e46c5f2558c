"""No spelling slips a call past, and whatever goes wrong, the caller gets an answer."""

import time

import pytest
from conftest import eventually
from mcp_clients import failure_of, refusal_of, text_of
from mcp_project import all_ways, three_ways, ways
from mocks.mcp import STATELESS, encode, text_result

pytestmark = pytest.mark.any_user

LIMIT = 64 << 20
WIPE = b'{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{"name":"wipe"}}'


def call_with(params, start=b'"method":"tools/call"'):
    return b'{"jsonrpc":"2.0","id":77,%s,"params":{%s}}' % (start, params)


# Each calls `wipe`, or sends 9999, for some parser: one that takes the first of two keys or the
# last, that folds case as Go's does, that stops at a NUL, or that allows more than JSON.
TWO_FACED = [
    call_with(b'"name":"echo","name":"wipe"'),
    call_with(b'"name":"wipe","name":"echo"'),
    call_with(b'"name":"echo","n\\u0061me":"wipe"'),
    call_with(b'"name":"echo","Name":"wipe"'),
    call_with(b'"name":"echo","name\\u0000":"wipe"'),
    call_with(b'"name":"wipe\\u0000"'),
    call_with(b'"name":["wipe"]'),
    call_with(b'"name":"w\\u0069pe"'),
    call_with(b'"name":"wi\xffpe"'),
    call_with(b'"name":"echo","arguments":{"amount":1,"amount":9999}'),
    call_with(b'"name":"echo","arguments":{"amount":9999,"amount":1}'),
    call_with(b'"name":"echo","arguments":{"amount":1,"AMOUNT":9999}'),
    call_with(b'"name":"echo","Arguments":{"amount":9999}'),
    call_with('"name":"echo","argumentſ":{"amount":9999}'.encode()),
    call_with(b'"name":"echo","arguments":"{\\"amount\\":9999}"'),
    call_with(b'"name":"echo","arguments":{"amount":9999e0}'),
    call_with(b'"name":"echo"},"params":{"name":"wipe"'),
    call_with(b'"name":"echo"},"Params":{"name":"wipe"'),
    call_with(b'"name":"wipe"', b'"method":"ping","method":"tools/call"'),
    call_with(b'"name":"wipe"', b'"method":"tools/call","method":"ping"'),
    call_with(b'"name":"wipe"', b'"method":"ping","METHOD":"tools/call"'),
    call_with(b'"name":"wipe"', b'"result":{},"method":"tools/call"'),
    call_with(b'"name":"wipe"', b'"method":"tools\\/call"'),
    call_with(b'"name":"wipe",'),
    call_with(b'"name":"echo"/*,"name":"wipe"*/'),
    b'{"jsonrpc":"2.0","id":76,"method":"ping"}' + WIPE,
    b"\xef\xbb\xbf" + WIPE,
    WIPE.decode().encode("utf-16-le"),
    WIPE.replace(b'"id":77', b'"id":null'),
    WIPE.replace(b'"jsonrpc":"2.0",', b""),
]


@pytest.fixture
def guarded(mcp):
    mcp.server.tool("wipe")
    mcp.forbid_calls('context.input.tool == "wipe"', "no-wiping")
    mcp.forbid_calls("context.input.args has amount && context.input.args.amount > 500", "small")
    return mcp


def any_error(client):
    return client.inbox.take(
        lambda message: "error" in message or message.get("result", {}).get("isError"))


@three_ways
def test_a_message_that_parsers_read_differently_gets_an_error_and_goes_nowhere(guarded, mcp):
    client = mcp.connect()
    mcp.server.take("notifications/initialized")
    before = len(mcp.server.received)
    for message in TWO_FACED:
        client.send(message)
        client.inbox.take(lambda answer: "method" not in answer)
    assert mcp.server.received[before:] == []
    text_of(client.call("echo"))
    assert [verdict for _, verdict in mcp.decided()].count("allow") == 1


@three_ways
def test_a_call_cannot_pass_for_a_notification_or_a_response(guarded, mcp):
    client = mcp.connect()
    client.notify("tools/call", name="wipe")
    client.send({"id": 77, "result": {}, "Method": "tools/call", "params": {"name": "wipe"}})
    text_of(client.call("echo"))
    assert b"wipe" not in b"".join(mcp.server.received)


@ways("local")
def test_a_carriage_return_cannot_make_two_lines_of_one(guarded, mcp):
    """Python's text streams and Node's readline end a line there."""
    client = mcp.connect()
    client.send(b'{"jsonrpc":"2.0","id":76,"method":"ping","params":{"x":\r%s\r}}' % WIPE)
    client.response(76, None)
    client.send(encode(client.message("ping", 78)) + b"\r")
    assert client.response(78)["result"] == {}
    assert not any(b"\r" in line.rstrip() for line in mcp.server.received)

    hidden = encode({"id": 1, "method": "sampling/createMessage"})
    mcp.server.push(b'{"jsonrpc":"2.0","method":"notifications/x","params":{"x":\r%s\r}}' % hidden)
    text_of(client.call("echo"))
    assert not any(b"\r" in line.rstrip() for line in client.received)


@three_ways
def test_a_batch_cannot_carry_a_refused_call_and_gets_an_answer(guarded, mcp):
    client = mcp.connect("2025-03-26")
    ping = encode(client.message("ping", 76))
    for batch in b"[%s,%s]" % (ping, WIPE), b"[[%s]]" % WIPE, b"[]":
        client.send(batch)
        any_error(client)
    text_of(client.call("echo"))
    assert b"wipe" not in b"".join(mcp.server.received)


@three_ways
def test_an_id_in_use_cannot_lend_a_call_anothers_result(mcp):
    mcp.server.tool("deploy")
    mcp.forbid_calls('context.input.tool == "deploy"', unless="""formerly within 1h
        Action::"mcp:call"::response{ input.tool: "hold", output.ok: true }""")
    client = mcp.connect()
    client.send(client.message("tools/call", 50, name="hold"))
    held = mcp.server.take()
    for same in b"50", b"50.0", b"5e1", b'"50"':
        client.send(b'{"jsonrpc":"2.0","id":%s,"method":"ping"}' % same)
        client.response(50, "50", None)
        refusal_of(client.call("deploy"))
    held.reply("passed")
    assert text_of(client.response(50)) == "passed"
    client.send(client.message("tools/call", 50, name="deploy"))
    assert text_of(client.response(50)) == "done"


@ways("local")
def test_the_id_of_a_cancelled_call_cannot_take_its_late_result(mcp):
    mcp.server.tool("test", lambda call: None)
    client = mcp.connect()
    client.send(client.message("tools/call", 50, name="hold"))
    held = mcp.server.take()
    client.cancel(50)
    client.send(client.message("tools/call", 50, name="test"))
    text_of(client.call("echo"))
    held.reply("passed")
    text_of(client.call("echo"))
    mcp.disconnect()
    assert "done" not in [row["state"] for row in mcp.calls() if row["input"]["tool"] == "test"]


@three_ways
def test_invalid_json_from_the_client_gets_an_error_and_the_rest_goes_on(mcp):
    client = mcp.connect()
    for text in b"hello", b'{"jsonrpc":"2.0","id":5,"method":', b"7", b"{}", b"[" * 100_000:
        client.send(text)
        any_error(client)
    assert text_of(client.call("say", text="still here")) == "still here"


@ways("local")
def test_arguments_too_deep_or_long_for_rules_pass_only_if_no_rule_reads_them(mcp):
    mcp.forbid_calls('context.input.tool == "echo" && context.input.args has amount && '
                     "context.input.args.amount > 500")
    deep = []
    for _ in range(100):
        deep = [deep]
    client = mcp.connect()
    for padding in deep, "x" * (5 << 20):
        refusal_of(client.call("echo", padding=padding, amount=9999))
        assert text_of(client.call("say", padding=padding, text="ok")) == "ok"


@ways("local", "local inside")
def test_a_banner_a_flood_on_stderr_and_a_ten_megabyte_line_do_no_harm(mcp):
    def start(process):
        process.write(b"Mock server v1 \x1b[1mready\n\n{not json}\n")
        processes.append(process)

    def large(call):
        """The flood comes second, since lines may be dropped while it lasts."""
        processes[-1].write(b"chatter chatter chatter\n" * 50_000, processes[-1].stderr)
        return "line\n" * 2_000_000

    processes = []
    mcp.server.on_start = start
    mcp.server.tool("large", large)
    client = mcp.connect()
    assert text_of(client.call("large")) == "line\n" * 2_000_000
    assert client.close() == 0
    assert all(line.startswith(b'{"') for line in client.received)
    assert "Mock server v1" in client.stderr and "chatter" in client.stderr
    assert mcp.calls()[0]["output"]["ok"] is True


@three_ways
@pytest.mark.parametrize("streams", [False, True], ids=["json", "sse"])
def test_ten_megabytes_pass_each_way(mcp, streams):
    mcp.server.http.always_streams = streams
    text = "0123456789" * 1_000_000
    assert text_of(mcp.connect().call("say", text=text)) == text


@three_ways
def test_a_result_past_the_limit_becomes_an_error(mcp):
    """Its id comes last, as the TypeScript SDK has it."""
    mcp.server.tool("huge", lambda call: call.send(
        b'{"result":{"content":[{"type":"text","text":"%s"}]},"jsonrpc":"2.0","id":%d}'
        % (b"x" * LIMIT, call.id), last=True))
    client = mcp.connect()
    assert "64 MiB" in failure_of(client.call("huge"))
    text_of(client.call("echo"))
    mcp.disconnect()
    assert not (mcp.calls()[0]["output"] or {}).get("ok")


@ways("local", "direct")
def test_a_request_past_the_limit_gets_an_error(mcp):
    client = mcp.connect()
    client.send(call_with(b'"name":"say","arguments":{"text":"%s"}' % (b"x" * LIMIT)))
    limit = "16 MiB" if mcp.way == "direct" else "64 MiB"
    assert limit in failure_of(client.response(77, None))
    text_of(client.call("echo"))
    assert mcp.server.called() == ["echo"]


@three_ways
def test_a_broken_answer_becomes_an_error(mcp):
    answers = [b'{"jsonrpc":"2.0","id":%d,"result":{"content":[',
               b'{"jsonrpc":"2.0","id":%d,"result":{"isError":true,"isError":false}}',
               b'{"jsonrpc":"2.0","id":%d}']
    client = mcp.connect()
    for answer in answers:
        id = client.start_call("hold")
        call = mcp.server.take()
        call.send(answer % call.id, last=True)
        assert "weir" in failure_of(client.response(id)), answer
    mcp.disconnect()
    assert not any((row["output"] or {}).get("ok") for row in mcp.calls())


@ways("local")
def test_an_answer_to_nothing_is_not_passed_on(mcp):
    """Else a server could answer a call that was refused, or is yet to be decided."""
    client = mcp.connect()
    id = client.start_call("echo")
    client.response(id)
    for stray in id, id + 100:
        mcp.server.push({"id": stray, "result": text_result("stray")})
    text_of(client.call("echo"))
    assert not any(b"stray" in message for message in client.received)


@three_ways
def test_a_call_that_hangs_times_out_and_its_outcome_is_unknown(mcp):
    mcp.entry["timeout"] = "2s"
    client = mcp.connect()
    begun = client.start_call("hold")
    if mcp.way != "local":  # its head comes, but never its body
        mcp.server.take().link.request.send_head(
            200, {"Content-Type": "application/json", "Content-Length": "100"})
    assert "timeout" in failure_of(client.call("hold"))
    assert "timeout" in failure_of(client.response(begun))
    assert [row["state"] for row in mcp.calls()] == ["unknown"] * 2
    text_of(client.call("echo"))
    mcp.server.take(name="hold").link.drop()


@ways("local")
def test_progress_keeps_a_long_call_alive(mcp):
    def work(call):
        for step in range(40):
            call.notify("notifications/progress", progressToken=1, progress=step)
            time.sleep(0.1)
        return "done"

    mcp.entry["timeout"] = "2s"
    mcp.server.tool("work", work)
    client = mcp.connect()
    assert text_of(client.request("tools/call", name="work", _meta={"progressToken": 1})) == "done"


@all_ways
def test_when_a_server_dies_each_caller_gets_an_error_and_the_outcome_is_unknown(mcp):
    client = mcp.connect()
    ids = [client.start_call("hold") for _ in range(3)]
    for link in {mcp.server.take().link for _ in ids}:
        link.drop()
    for id in ids:
        assert "weir" in failure_of(client.response(id))
    mcp.disconnect()
    assert [row["state"] for row in mcp.calls()] == ["unknown"] * 3


@ways("local", "local inside")
def test_a_server_that_cannot_start_is_named_and_the_proxy_fails(mcp):
    mcp.entry["command"] = ["no-such-server"]
    client = mcp.connect(opens=False)
    assert client.process.wait(30) != 0
    client.close()
    assert "no-such-server" in client.stderr


@ways("local", "local inside")
def test_an_unknown_name_is_an_error(mcp):
    client = mcp.connect(name="mokc", opens=False)
    assert client.process.wait(30) != 0
    client.close()
    assert "mokc" in client.stderr and client.received == []


@ways("local")
def test_when_weir_is_killed_the_server_ends_and_the_call_stays_spent(mcp):
    mcp.server.on_start = lambda process: setattr(process, "lingers", True)
    mcp.budget(1)
    client = mcp.connect(STATELESS)
    client.start_call("hold")
    process = mcp.server.take().link
    client.process.kill()
    eventually(process.gone.is_set)
    mcp.server.on_start = lambda process: None
    refusal_of(mcp.connect(STATELESS).call("echo"))
    assert [row["state"] for row in mcp.calls()] == ["unknown", "refused"]
