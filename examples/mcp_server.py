"""An MCP server on stdio, of the stateless era, that pretends to run machines."""

import json
import sys
from typing import Any

Json = dict[str, Any]

TOOLS = {"start": "Starts `count` machines.", "destroy": "Destroys every machine."}
CACHE = {"ttlMs": 0, "cacheScope": "public"}


def answer(method: str, params: Json) -> Json | None:
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **CACHE}
    if method == "tools/list":
        tools = [{"name": name, "description": description, "inputSchema": {"type": "object"}}
                 for name, description in TOOLS.items()]
        return {"tools": tools, **CACHE}
    if method == "tools/call" and params.get("name") in TOOLS:
        text = f"Done: {params['name']} {json.dumps(params.get('arguments', {}))}"
        return {"content": [{"type": "text", "text": text}]}
    return None


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        result = answer(request["method"], request.get("params", {}))
        body: Json = ({"result": {"resultType": "complete", **result}} if result
                      else {"error": {"code": -32601, "message": "No such method or tool"}})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


if __name__ == "__main__":
    main()
