// tour_stateless.js TARGET...: the 2.x SDK finds the server's era, and prints what it saw.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const seen = { progress: [] };
const client = new Client(
  { name: "weir-tests", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } },
);
client.setRequestHandler("elicitation/create", (request) => {
  seen.elicitation = request.params;
  return { action: "accept", content: { name: "Ada" } };
});
client.setNotificationHandler("notifications/progress", (note) => {
  seen.progress.push(note.params);
});
await client.connect(
  command.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args, env: process.env }),
);

seen.version = client.getNegotiatedProtocolVersion();
seen.tools = (await client.listTools()).tools;
seen.echo = await client.callTool({ name: "echo", arguments: { message: " Zürich " } });
if (seen.tools.some((tool) => tool.name === "greet")) {
  seen.greet = await client.callTool({ name: "greet", arguments: {} });
  seen.count = await client.callTool({ name: "count", _meta: { progressToken: "count" } });
  seen.resource = (await client.readResource({ uri: "note://é" })).contents;
  seen.prompt = await client.getPrompt({ name: "hello" });
  seen.refused = await client.callTool({ name: "echo", arguments: { message: "forbidden" } });
}
await client.close();
console.log(JSON.stringify(seen));
