// stateless_server.js [streamableHttp]: a server on the 2.x SDK, started as server-everything is.
import { createServer } from "node:http";
import { Readable } from "node:stream";
import {
  McpServer,
  acceptedContent,
  createMcpHandler,
  fromJsonSchema,
  inputRequired,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (text) => ({ content: [{ type: "text", text }] });
const object = (properties) => ({ type: "object", properties });

function greet({ mcpReq }) {
  const answer = acceptedContent(mcpReq.inputResponses, "who");
  if (answer) return text(`Hello, ${answer.name}`);
  const form = { message: "Who?", requestedSchema: object({ name: { type: "string" } }) };
  return inputRequired({ inputRequests: { who: inputRequired.elicit(form) } });
}

async function count({ mcpReq }) {
  const { progressToken } = mcpReq._meta;
  for (const progress of [1, 2, 3]) {
    await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress } });
  }
  return text("counted");
}

function newServer() {
  const server = new McpServer({ name: "stateless", version: "1" });
  const mirrored = object({ message: { type: "string", "x-mcp-header": "Message" } });
  server.registerTool("echo", { inputSchema: fromJsonSchema(mirrored) }, (args) =>
    text(args.message),
  );
  server.registerTool("greet", {}, greet);
  server.registerTool("count", {}, count);
  server.registerResource("note", "note://%C3%A9", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "A note" }],
  }));
  server.registerPrompt("hello", {}, () => ({
    messages: [{ role: "user", content: { type: "text", text: "Hello" } }],
  }));
  return server;
}

function serveHttp() {
  const handler = createMcpHandler(newServer);
  createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? Readable.toWeb(request) : undefined;
    const url = `http://${headers.host}${request.url}`;
    const answer = await handler.fetch(new Request(url, { method, headers, body, duplex: "half" }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const piece of answer.body ?? []) response.write(piece);
    response.end();
  }).listen(process.env.PORT, "127.0.0.1", () => console.error("listening"));
}

if (process.argv[2] === "streamableHttp") serveHttp();
else serveStdio(newServer);
