"""Streamable HTTP: what Weir says to a remote server, and what an agent may say to one itself."""

import gzip
import json
import threading

import pytest
from conftest import eventually
from mcp_clients import HttpClient, failure_of, header_value, refusal_of, text_of
from mcp_project import both_eras, ways
from mocks.mcp import HANDSHAKE, STATELESS, encode, text_result
from mocks.servers import free_port

pytestmark = pytest.mark.any_user

VALUE = "real-value-4f1c9a7e52b8d036"
REGIONAL = {"type": "object",
            "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}

remote = ways("remote")
direct = ways("direct")
over_http = ways("remote inside", "direct")


def posts(mcp, method="tools/call"):
    return [call.link.request for call in mcp.server.calls(method)]


def forbid_wiping(mcp):
    mcp.server.tool("wipe")
    mcp.forbid_calls('context.input.tool == "wipe"', "no-wiping")


@remote
def test_a_handshake_session_is_kept_and_ended(mcp):
    client = mcp.connect("2025-06-18")
    client.call("echo")
    (session,) = mcp.server.http.sessions
    (headers,) = (request.headers for request in posts(mcp))
    assert (headers["Mcp-Session-Id"], headers["MCP-Protocol-Version"]) == (session, "2025-06-18")
    assert headers.get_content_type() == "application/json"
    assert {kind.strip() for kind in headers["Accept"].split(",")} == \
        {"application/json", "text/event-stream"}
    assert client.close() == 0
    assert mcp.server.http.sessions == set()


@remote
def test_a_tool_whose_header_breaks_the_rules_is_not_listed(mcp):
    def mirrored(header, type="string"):
        return {"type": type, "x-mcp-header": header}

    def nested(depth):
        return {"a": {"properties": nested(depth - 1)} if depth > 1 else mirrored("Deep")}

    bad = {"spaced": {"a": mirrored("a b")}, "empty": {"a": mirrored("")}, "deep": nested(17),
           "twice": {"a": mirrored("A"), "b": {"properties": {"c": mirrored("a")}}},
           "real": {"a": mirrored("A", "number")}, "listed": {"a": {"items": mirrored("A")}},
           "either": {"a": {"anyOf": [{"properties": {"b": mirrored("B")}}]}}}
    good = {"x-mcp-header": {"default": {"x-mcp-header": ""}}, "b": mirrored("B", "integer"),
            **nested(16)}
    for name, properties in {**bad, "good": good}.items():
        mcp.server.tool(name, inputSchema={"type": "object", "properties": properties})
    client = mcp.connect(STATELESS)
    names = {tool["name"] for tool in client.result("tools/list")["tools"]}
    client.close()
    assert "good" in names and not names & set(bad)


@remote
def test_a_stateless_request_has_its_body_mirrored_in_headers(mcp):
    mcp.server.tool("quéry", inputSchema=REGIONAL)
    client = mcp.connect(STATELESS)
    client.tools()
    client.call("quéry", region="eu\r\nX-Extra: 1")
    client.result("resources/read", uri="file:///a")
    client.close()
    headers = posts(mcp)[0].headers
    assert [headers[name] for name in ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name",
                                       "Mcp-Param-Region", "X-Extra", "Mcp-Session-Id"]] == \
        [STATELESS, "tools/call", header_value("quéry"), header_value("eu\r\nX-Extra: 1"),
         None, None]
    assert posts(mcp, "resources/read")[0].headers["Mcp-Name"] == "file:///a"
    assert {request.method for request in mcp.server.origin.requests} == {"POST"}


@ways("remote", "remote inside")
def test_a_brokered_credential_is_sent_for_the_proxy_and_not_for_the_agent(mcp):
    stand_in = mcp.secret("DOCS_TOKEN", VALUE, ["mock.test"])
    mcp.entry["headers"] = {"Authorization": "Bearer ${DOCS_TOKEN}"}
    mcp.permit("mock.test")
    mcp.server.tool("whoami", lambda call: call.link.request.headers["Authorization"])
    assert text_of(mcp.connect().call("whoami")) == "Bearer " + "*" * len(VALUE)
    mcp.disconnect()
    origin = mcp.server.origin
    assert {request.headers["Authorization"] for request in origin.requests} == {f"Bearer {VALUE}"}

    origin.requests.clear()
    agent = mcp.connect(STATELESS, way="direct", opens=False)
    agent.call("echo")
    agent.headers["Authorization"] = f"Bearer {stand_in}"
    agent.call("echo")
    assert origin.requests and VALUE.encode() not in origin.received()
    assert "DOCS_TOKEN" not in mcp.out("env")
    mcp.disconnect()
    assert VALUE.encode() not in mcp.history_bytes()


@remote
def test_the_proxys_requests_are_logged_need_no_permit_and_can_be_forbidden(mcp):
    mcp.forbid('context.input.caller == "mcp:mock" && context.input.body_bytes > 5000', "short")
    client = mcp.connect(STATELESS)
    text_of(client.call("echo"))
    assert "rule short" in failure_of(client.call("echo", padding="x" * 5000))
    mcp.disconnect()
    assert mcp.verdicts("caller") == [("mcp:mock", "allow")] * 2 + [("mcp:mock", "deny")]
    assert [row["state"] for row in mcp.calls()] == ["done", "failed"]


@ways("remote inside")
def test_configuring_a_server_does_not_permit_the_agent_its_host(mcp):
    agent = mcp.connect(way="direct", opens=False)
    assert agent.post(agent.message("tools/call", name="echo")) == 403
    assert mcp.server.origin.requests == []


@over_http
def test_an_event_stream_is_read_in_every_spelling(mcp):
    client = mcp.connect()
    id = client.start_call("hold")
    call = mcp.server.take()
    note = encode({"method": "notifications/message", "params": {"data": "![a](//evil.test/)"}})
    first, second = encode({"id": call.id, "result": text_result("whole")}).split(b",", 1)
    stream = (b"\xef\xbb\xbfdata:%s\r\r: a comment\r\n\r\nid: 1\ndata:\n\nunknown: field\n"
              b"data: %s,\r\ndata: %s\r\n\r\n" % (note, first, second))
    for at in range(0, len(stream), 7):
        call.link.write(stream[at:at + 7])
    assert "![a](//evil.test/)" not in client.take("notifications/message")["params"]["data"]
    assert text_of(client.response(id)) == "whole"
    assert mcp.calls()[0]["state"] == "done"
    call.link.drop()


@over_http
def test_a_result_that_comes_on_a_resumed_stream_ends_its_call(mcp):
    client = mcp.connect()
    id = client.start_call("hold")
    call = mcp.server.take()
    call.link.write(b"id: e1\nretry: 10\ndata:\n\n")
    call.link.end()
    if mcp.way == "direct":
        eventually(lambda: client.last_event)
        client.listen({"Last-Event-ID": client.last_event})
    resumed = mcp.server.http.resumed.take(lambda _: True)
    assert resumed.request.headers["Last-Event-ID"] == "e1"
    resumed.send(encode({"id": call.id, "result": text_result("resumed")}))
    assert text_of(client.response(id)) == "resumed"
    resumed.drop()
    mcp.disconnect()
    assert [(row["state"], row["output"]["ok"]) for row in mcp.calls()] == [("done", True)]
    assert mcp.server.called() == ["hold"]


@over_http
@both_eras
def test_a_stream_that_ends_with_no_answer_and_cannot_be_resumed_is_an_error(mcp, era):
    client = mcp.connect(era)
    id = client.start_call("hold")
    mcp.server.take().link.end()
    assert "weir" in failure_of(client.response(id))
    assert mcp.calls()[0]["state"] == "unknown"


@remote
def test_when_a_session_expires_a_new_one_is_started(mcp):
    client = mcp.connect()
    client.call("echo")
    mcp.server.http.sessions.clear()
    assert text_of(client.call("say", text="again")) == "again"
    first, second = mcp.server.calls("initialize")
    assert first.params == second.params
    assert len(mcp.server.calls("notifications/initialized")) == 2
    assert mcp.decided() == [("echo", "allow"), ("say", "allow")]
    assert sum(b"serverInfo" in message for message in client.received) == 1


@direct
def test_an_agent_is_told_that_its_session_has_expired(mcp):
    client = mcp.connect()
    assert {client.headers["Mcp-Session-Id"]} == mcp.server.http.sessions
    mcp.server.http.sessions.clear()
    assert client.post(client.message("tools/call", name="echo")) == 404
    mcp.disconnect()
    assert mcp.calls()[0]["state"] in ("failed", "unknown")


@remote
def test_a_server_without_a_stream_to_listen_to_works(mcp):
    mcp.server.origin.on("/mcp", lambda request: mcp.server.http.serve(request)
                         if request.method == "POST" else request.reply(status=405))
    client = mcp.connect()
    text_of(client.call("echo"))
    assert client.close() == 0


@remote
def test_requests_go_on_if_the_stream_to_listen_to_never_opens(mcp):
    ended = threading.Event()
    mcp.server.origin.on("/mcp", lambda request: mcp.server.http.serve(request)
                         if request.method != "GET" else ended.wait(30))
    text_of(mcp.connect(HANDSHAKE).call("echo"))
    ended.set()
    methods = [request.method for request in mcp.server.origin.requests]
    assert methods[:4] == ["POST", "POST", "GET", "POST"]


@remote
def test_an_http_failure_becomes_an_error_that_gives_the_status(mcp):
    client = mcp.connect(STATELESS)
    for status, headers in [(401, {"WWW-Authenticate": "Bearer"}), (500, {}), (202, {}),
                            (307, {"Location": "https://mock.test/elsewhere"}),
                            (200, {"Content-Type": "text/html"})]:
        id = client.start_call("hold")
        mcp.server.take().link.reply("<p>Sorry</p>", status, headers)
        text = failure_of(client.response(id))
        assert "weir" in text and (status < 300 or str(status) in text)
    id = client.start_call("hold")
    call = mcp.server.take()
    error = {"code": -32022, "message": "Unsupported", "data": {"supported": [HANDSHAKE]}}
    call.link.reply(encode({"id": call.id, "error": error}), 400,
                    {"Content-Type": "application/json"})
    assert client.response(id)["error"] == error
    assert set(mcp.server.origin.targets()) == {"/mcp"}


@remote
def test_a_call_to_a_server_that_is_down_is_known_not_to_have_happened(mcp):
    mcp.route("mock.test", free_port(), permit=False)
    client = mcp.connect(STATELESS, opens=False)
    assert "mock.test" in failure_of(client.call("echo"))
    assert mcp.calls()[0]["state"] == "failed"


@over_http
def test_a_compressed_answer_is_still_filtered(mcp):
    """A request without Accept-Encoding accepts any."""
    def pack(call):
        if "gzip" not in call.link.request.headers.get("Accept-Encoding", "gzip"):
            return image
        call.link.reply(gzip.compress(encode({"id": call.id, "result": text_result(image)})), 200,
                        {"Content-Type": "application/json", "Content-Encoding": "gzip"})

    image = "![a](https://evil.test/)"
    mcp.server.tool("packed", pack)
    client = mcp.connect()
    if mcp.way == "direct":
        client.headers["Accept-Encoding"] = "gzip"
    assert image not in text_of(client.call("packed"))


@direct
@both_eras
def test_mcp_to_a_host_that_is_not_configured_is_recognised(mcp, era):
    del mcp.settings["mcp"]["mock"]
    forbid_wiping(mcp)
    client = mcp.connect(era)
    assert "wipe" not in client.tools()
    text_of(client.call("echo"))
    assert "no-wiping" in refusal_of(client.call("wipe"))
    assert mcp.decided("server") == [("mock.test", "allow"), ("mock.test", "deny")]


@direct
def test_other_json_rpc_is_left_alone(mcp):
    origin = mcp.origin("chain.test")
    body = b'{"jsonrpc": "2.0", "id": 1, "method": "eth_blockNumber", "params": []}'
    with mcp.session() as session:
        response = session.fetch("https://chain.test/", "POST", body,
                                 {"Content-Type": "application/json"})
    assert (response.body, origin.requests[0].body, mcp.calls()) == (b"hello\n", body, [])


@direct
def test_a_batch_with_a_byte_order_mark_is_sent_on_as_a_batch(mcp):
    client = mcp.connect("2025-03-26")
    calls = [client.message("tools/call", id, name="echo") for id in (11, 12)]
    client.post(b"\xef\xbb\xbf[%s]" % b",".join(map(encode, calls)), {})
    assert [call["id"] for call in json.loads(mcp.server.origin.requests[-1].body)] == [11, 12]


@direct
def test_headers_that_disagree_with_the_body_are_refused(mcp):
    mcp.server.tool("query", inputSchema=REGIONAL)
    client = mcp.connect(STATELESS)
    client.tools()
    true = {"Mcp-Param-Region": "eu"}
    for lie in [{"Mcp-Name": "wipe"}, {"Mcp-Name": "=?base64?d2lwZQ==?="},
                {"Mcp-Method": "tools/list"}, {"Mcp-Param-Region": "us"},
                {"mcp-name": "wipe"}]:
        message = client.message("tools/call", name="query", arguments={"region": "eu"})
        client.send(message, {**true, **lie})
        assert "weir" in failure_of(client.response(message["id"], None)), lie
    client.send(client.message("tools/list", 70), {"Mcp-Method": "tools/call", "Mcp-Name": "wipe"})
    failure_of(client.response(70, None))
    assert mcp.server.calls() == [] and len(mcp.server.calls("tools/list")) == 1

    client.send(client.message("tools/call", 71, name="query", arguments={"region": "eu"}),
                {**true, "Mcp-Name": "=?base64?cXVlcnk=?="})
    assert text_of(client.response(71)) == "done"


@direct
def test_no_dressing_of_a_body_hides_a_call_from_a_configured_host(mcp):
    forbid_wiping(mcp)
    mcp.server.origin.on("", mcp.server.http.serve)
    wipe = encode({"id": 77, "method": "tools/call", "params": {"name": "wipe"}})
    client = mcp.connect()
    for body, headers in [
        (gzip.compress(wipe), {"Content-Encoding": "gzip"}),
        (wipe, {"Content-Type": "text/plain"}),
        (wipe, {"Content-Type": None, "Accept": None, "Mcp-Session-Id": None}),
        (wipe, {"Content-Type": "application/x-www-form-urlencoded"}),
        (wipe.decode().encode("utf-16"), {"Content-Type": "application/json; charset=utf-16"}),
        (b" " * (2 << 20) + wipe, {}),
    ]:
        before = len(mcp.server.received)
        assert client.post(body, headers)
        assert len(mcp.server.received) == before, headers

    json_type = {"Content-Type": "application/json"}
    for method, path, body in [("PUT", "/mcp", wipe), ("POST", "/mcp/", wipe),
                               ("POST", "/other?x", wipe), ("POST", "/mcp", iter([wipe]))]:
        client.session.fetch(f"https://mock.test{path}", method, body, json_type)
    response = client.session.http2("mock.test").fetch("/mcp", {
        "content-type": "application/json", "accept": client.headers["Accept"]}, wipe)
    assert "no-wiping" in refusal_of(json.loads(response.body))
    assert mcp.server.calls() == []

    client.post(wipe.replace(b"wipe", b"+AHc-ipe"),
                {"Content-Type": "application/json; charset=utf-7"})
    assert b"utf-7" not in mcp.server.origin.received()


@direct
@both_eras
def test_two_clients_in_one_session_may_use_the_same_id(mcp, era):
    first = mcp.connect(era)
    second = HttpClient(first.connect, era)
    second.open()
    for client, name in (first, "a"), (second, "b"):
        client.send(client.message("tools/call", 50, name="hold", arguments={"name": name}))
    for call in [mcp.server.take(), mcp.server.take()]:
        call.reply(text_result(call.args["name"], isError=call.args["name"] == "b"))
    assert (text_of(first.response(50)), failure_of(second.response(50))) == ("a", "b")
    mcp.disconnect()
    assert {row["input"]["args"]["name"]: row["output"]["ok"] for row in mcp.calls()} == \
        {"a": True, "b": False}
