"""Scripted models, each behind the part of its maker's API that a coding agent uses."""

import itertools
import json

from mocks import websocket

FAREWELL = "The script has ended."


def reply_with_events(request, events):
    lines = [(f"event: {event['type']}\n" if "type" in event else "")
             + f"data: {json.dumps(event)}\n\n" for event in events]
    request.reply("".join(lines), headers={"Content-Type": "text/event-stream"})


class Model:
    """Makes the calls in `script` one at a time. Each is a shell's command line, or the name and
    arguments of a tool of the MCP server "mock". `results` has the text that came back for each."""

    def __init__(self, origin):
        self.origin = origin
        self.script = []
        self.heard = []  # each request's body
        self.by_call = {}
        self.numbers = itertools.count()
        origin.on("", lambda request: request.reply({"error": {"message": "no such path"}}, 404))
        origin.on(self.path, self.serve)

    @property
    def results(self):
        return list(self.by_call.values())

    def turn(self, body):
        """The id, tool and arguments of the next call, or None. A request that offers no tools is
        a side question, such as for a title."""
        self.heard.append(body)
        for call, result in self.results_in(body):
            self.by_call.setdefault(call, result if isinstance(result, str) else json.dumps(result))
        if not self.script or not self.offers_tools(body):
            return None
        step = self.script.pop(0)
        call = self.shell(step) if isinstance(step, str) else self.mcp(*step)
        return f"call_{next(self.numbers)}", *call

    def offers_tools(self, body):
        return body.get("tools")


class Anthropic(Model):
    host, path = "api.anthropic.com", "/v1/messages"
    variable, header = "ANTHROPIC_API_KEY", "x-api-key"

    def shell(self, line):
        return "Bash", {"command": line}

    def mcp(self, tool, arguments):
        return f"mcp__mock__{tool}", arguments

    def results_in(self, body):
        return [(part["tool_use_id"], part["content"]) for message in body["messages"]
                for part in message["content"] if isinstance(part, dict) and "tool_use_id" in part]

    def serve(self, request):
        if request.path.endswith("/count_tokens"):
            return request.reply({"input_tokens": 1})
        body = json.loads(request.body)
        if call := self.turn(body):
            block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": FAREWELL}
        usage = {"input_tokens": 1, "output_tokens": 1}
        reply_with_events(request, [
            {"type": "message_start", "message": {
                "id": f"msg_{next(self.numbers)}", "type": "message", "role": "assistant",
                "model": body["model"], "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if call else "end_turn"}},
            {"type": "message_stop"}])


class OpenAI(Model):
    host, path = "api.openai.com", "/v1/responses"
    variable, header = "OPENAI_API_KEY", "Authorization"

    def shell(self, line):
        return {"name": "exec_command"}, {"cmd": line, "yield_time_ms": 30000}

    def mcp(self, tool, arguments):
        return {"namespace": "mcp__mock", "name": tool}, arguments

    def offers_tools(self, body):
        return body.get("generate", True)  # or else it only warms the connection up

    def results_in(self, body):
        return [(item["call_id"], item["output"]) for item in body["input"] if "output" in item]

    def events(self, body):
        if call := self.turn(body):
            item = {"type": "function_call", "call_id": call[0], **call[1],
                    "arguments": json.dumps(call[2])}
        else:
            item = {"type": "message", "role": "assistant",
                    "content": [{"type": "output_text", "text": FAREWELL}]}
        response = {"id": f"resp_{next(self.numbers)}"}
        items = [item] if self.offers_tools(body) else []
        return [{"type": "response.created", "response": response},
                *({"type": "response.output_item.done", "item": item} for item in items),
                {"type": "response.completed", "response": response}]

    def serve(self, request):
        if request.method == "POST":
            return reply_with_events(request, self.events(json.loads(request.body)))
        websocket.accept(request)
        while (message := websocket.read_frame(request.stream))[0] == websocket.TEXT:
            for event in self.events(json.loads(message[1])):
                request.socket.sendall(websocket.frame(websocket.TEXT, json.dumps(event).encode()))


class Google(Model):
    host, path = "generativelanguage.googleapis.com", "/v1beta/models/"
    variable, header = "GEMINI_API_KEY", "x-goog-api-key"

    def shell(self, line):
        return "run_shell_command", {"command": line}

    def mcp(self, tool, arguments):
        return f"mcp_mock_{tool}", arguments

    def results_in(self, body):
        answers = [part["functionResponse"] for content in body["contents"]
                   for part in content["parts"] if "functionResponse" in part]
        return [(answer["id"], "".join(map(str, answer["response"].values())))
                for answer in answers]

    def serve(self, request):
        if request.path.endswith(":countTokens"):
            return request.reply({"totalTokens": 1})
        call = self.turn(json.loads(request.body))
        part = {"functionCall": dict(zip(("id", "name", "args"), call))} if call \
            else {"text": FAREWELL}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]},
                                  "finishReason": "STOP"}]}
        if request.path.endswith(":streamGenerateContent"):
            return reply_with_events(request, [answer])
        request.reply(answer)
