// tour_serve.js ERA COMMAND...: that era's SDK uses each tool of `weir mcp serve`, and prints the
// results.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { newClient, transportTo } from "./handshake.js";

const [era, command, ...args] = process.argv.slice(2);
const isStateless = era === "2026-07-28";
const client = isStateless
  ? new Client({ name: "weir-tests", version: "1" }, { versionNegotiation: { mode: "auto" } })
  : newClient();
await client.connect(
  isStateless
    ? new StdioClientTransport({ command, args, env: process.env })
    : transportTo([command, ...args]),
);

const seen = {
  version: client.getNegotiatedProtocolVersion?.(),
  server: client.getServerVersion()?.name,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
};
const created = await client.callTool({ name: "create_sandbox" });
const [sandbox] = created.content[0].text.match(/mcp-\w+/);
const CALLS = {
  write_file: { path: "notes/a.txt", content: "Zürich\n" },
  run_python: { code: "print(len(open('notes/a.txt').read()))" },
  run_command: { command: "cp notes/a.txt b.txt; id" },
  read_file: { path: "b.txt" },
  destroy_sandbox: {},
};
for (const [name, rest] of Object.entries(CALLS)) {
  const result = await client.callTool({ name, arguments: { sandbox, ...rest } });
  seen[name] = [result.isError, result.content[0].text];
}
await client.close();
console.log(JSON.stringify(seen));
