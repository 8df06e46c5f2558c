"""mcp_client.py SERVER [TOOL [ARGUMENTS]]: lists tools or calls one, through `weir mcp proxy`.

ARGUMENTS is JSON. Exits 1 if the result is an error.
"""

import json
import subprocess
import sys
from typing import Any

META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {}}


def request(server: str, method: str, **params: Any) -> Any:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": META}}
    with subprocess.Popen(["weir", "mcp", "proxy", server], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as proxy:
        assert proxy.stdin and proxy.stdout
        print(json.dumps(message), file=proxy.stdin, flush=True)
        response = json.loads(proxy.stdout.readline() or sys.exit("the proxy did not answer"))
    return response.get("result") or sys.exit(response["error"]["message"])


def main(server: str, tool: str = "", arguments: str = "{}") -> int:
    if not tool:
        for listed in request(server, "tools/list")["tools"]:
            print(f"{listed['name']}: {listed['description']}")
        return 0
    result = request(server, "tools/call", name=tool, arguments=json.loads(arguments))
    print(result["content"][0]["text"].rstrip())
    return 1 if result.get("isError") else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
