// timed_client.js TARGET...: each line of stdin is [tool, arguments, count] in JSON. It makes that
// many calls, one after another, and prints the seconds that each took on average.
import { createInterface } from "node:readline";
import { newClient, transportTo } from "./handshake.js";

const client = newClient();
await client.connect(transportTo(process.argv.slice(2), { stderr: "ignore" }));
await client.listTools();
for await (const line of createInterface({ input: process.stdin })) {
  const [name, args, count] = JSON.parse(line);
  const start = performance.now();
  for (let i = 0; i < count; i++) {
    const result = await client.callTool({ name, arguments: args });
    if (result.isError) throw new Error(result.content[0].text);
  }
  console.log((performance.now() - start) / 1000 / count);
}
await client.close();
