// conformance_client.js [PROXY...] URL: the client that the conformance suite's scenarios drive.
// With a command, it goes through that, after putting URL's port for PORT in ../weir.json.
import { readFileSync, writeFileSync } from "node:fs";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { newClient, transportTo } from "./handshake.js";

const proxy = process.argv.slice(2);
const url = new URL(proxy.pop());
if (proxy.length > 0) {
  const settings = readFileSync("../weir.json", "utf8");
  writeFileSync("../weir.json", settings.replace(":PORT", `:${url.port}${url.pathname}`));
}

const client = newClient({ elicitation: { form: { applyDefaults: true } } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: {} }));
await client.connect(transportTo(proxy.length > 0 ? proxy : [url.href]));
for (const { name } of (await client.listTools()).tools) {
  await client.callTool({ name, arguments: { a: 2, b: 3 } });
}
await client.close();
