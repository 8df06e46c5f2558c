"""What the conformance suite's server scenarios need: a server, and a URL for one on stdio."""

import itertools
import json
import threading

from mocks.mcp import CAPABILITIES, HANDSHAKE, Exchange, text_result

TEXT = {"type": "text", "text": "Some text"}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
RESOURCE = {"type": "resource",
            "resource": {"uri": "test://embedded", "mimeType": "text/plain", "text": "Inside"}}
CHOICES = {"type": "string", "enum": ["a", "b"]}
TITLED = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]

CONTENTS = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [TEXT, IMAGE, RESOURCE],
}
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": CHOICES,
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": {**CHOICES, "enumNames": ["A", "B"]},
        "untitledMulti": {"type": "array", "items": CHOICES},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
SCHEMA_2020 = {
    "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object",
    "$defs": {"address": {"type": "object"}}, "additionalProperties": False,
    "properties": {"address": {"$ref": "#/$defs/address"}},
}
PROMPTS = {
    "test_simple_prompt": TEXT,
    "test_prompt_with_arguments": None,
    "test_prompt_with_embedded_resource": RESOURCE,
    "test_prompt_with_image": IMAGE,
}


def elicit(call):
    schema = {"type": "object", "properties": FORMS[call.params["name"]]}
    return json.dumps(call.ask("elicitation/create", {"message": "?", "requestedSchema": schema}))


def sample(call):
    messages = [{"role": "user", "content": TEXT}]
    return json.dumps(call.ask("sampling/createMessage", {"messages": messages, "maxTokens": 9}))


def notify_thrice(call, method, **params):
    for step in range(3):
        call.notify(method, progress=step, **params)
    call.ask("ping", {})  # the SDK drops progress that arrives in one read with the result
    return "done"


def read_resource(call):
    uri = call.params["uri"]
    body = {"blob": "AAAA"} if "binary" in uri else {"text": f"The text of {uri}"}
    return {"contents": [{"uri": uri, "mimeType": "text/plain", **body}]}


def get_prompt(call):
    content = PROMPTS[call.params["name"]] or {"type": "text", "text": json.dumps(call.args)}
    return {"messages": [{"role": "user", "content": content}]}


def equip(server):
    """Gives an McpServer the tools, resources and prompts that the scenarios ask for."""
    server.tools.clear()
    tools = {
        **dict.fromkeys(CONTENTS, lambda call: {"content": CONTENTS[call.params["name"]]}),
        **dict.fromkeys(FORMS, elicit),
        "test_sampling": sample,
        "test_error_handling": lambda call: text_result("It failed", isError=True),
        "test_tool_with_logging": lambda call: notify_thrice(
            call, "notifications/message", level="info", data="Working"),
        "test_tool_with_progress": lambda call: notify_thrice(
            call, "notifications/progress", progressToken=call.params["_meta"]["progressToken"]),
        "test_reconnection": lambda call: "done",
    }
    for name, handler in tools.items():
        server.tool(name, handler, description=name)
    server.tool("json_schema_2020_12_tool", description="A schema", inputSchema=SCHEMA_2020)
    server.on("initialize", lambda call: {
        "protocolVersion": HANDSHAKE, "serverInfo": {"name": "fixture", "version": "1"},
        "capabilities": {**CAPABILITIES, "resources": {"subscribe": True}, "completions": {}}})
    server.on("completion/complete", lambda call: {"completion": {"values": ["paris"]}})
    server.on("resources/list", lambda call: {
        "resources": [{"uri": "test://static-text", "name": "text", "description": "Text"}]})
    server.on("resources/read", read_resource)
    server.on("prompts/list", lambda call: {
        "prompts": [{"name": name, "description": name} for name in PROMPTS]})
    server.on("prompts/get", get_prompt)


class Front:
    """`serve` is a handler for an Origin. Each session gets a LineClient from `connect()`."""

    def __init__(self, connect):
        self.connect = connect
        self.sessions = {}
        self.numbers = itertools.count()

    def serve(self, request):
        if request.method != "POST":
            return request.reply(status=405)
        message = json.loads(request.body)
        exchange = Exchange(request, streams=True)
        name = request.headers["Mcp-Session-Id"]
        if not name:
            name = exchange.headers["Mcp-Session-Id"] = str(next(self.numbers))
            self.sessions[name] = FrontSession(self.connect())
        is_request = "method" in message and "id" in message
        self.sessions[name].send(message, exchange if is_request else None)
        if is_request:
            exchange.wait()
        else:
            request.reply(status=202)


class FrontSession:
    """What answers no request goes on the stream of the latest one."""

    def __init__(self, client):
        self.client = client
        self.waiting = {}
        self.lock = threading.Lock()
        client.receive = self.receive

    def send(self, message, exchange):
        with self.lock:
            if exchange:
                self.waiting[message["id"]] = exchange
            self.client.send(message)

    def receive(self, raw):
        message = json.loads(raw)
        if "method" in message:
            list(self.waiting.values())[-1].send(raw)
        else:
            self.waiting.pop(message["id"]).send(raw, last=True)
