// tour_everything.js TARGET...: uses each feature of server-everything, and prints what it saw.
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  ProgressNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { newClient, transportTo } from "./handshake.js";

const CALLS = {
  echo: { message: 'Zürich "quoted"\n\u2028😀' },
  "get-sum": { a: 0.1, b: 2 ** 53 },
  "get-annotated-message": { messageType: "error", includeImage: true },
  "get-resource-links": { count: 3 },
  "get-structured-content": { location: "Chicago" },
  "get-tiny-image": {},
  "get-roots-list": {},
  "trigger-sampling-request": { prompt: "Hello" },
  "trigger-elicitation-request": {},
  "no-such-tool": {},
};

const seen = { progress: [] };
const client = newClient({ sampling: {}, elicitation: {}, roots: {}, tasks: {} });

function answer(schema, name, result) {
  client.setRequestHandler(schema, (request) => {
    seen[name] = request.params ?? {};
    return result;
  });
}

async function research() {
  const call = { name: "simulate-research-query", arguments: { topic: "weirs" } };
  for await (const step of client.experimental.tasks.callToolStream(call)) {
    if (step.type === "error") throw step.error;
    if (step.type === "result") return step.result.content;
  }
}

answer(ListRootsRequestSchema, "roots", { roots: [{ uri: "file:///work", name: "work" }] });
answer(ElicitRequestSchema, "elicitation", { action: "accept", content: { name: "Ada" } });
answer(CreateMessageRequestSchema, "sampling", {
  role: "assistant",
  model: "none",
  content: { type: "text", text: "Hello to you" },
});
// The SDK's own handler drops progress that arrives in one read with the result.
client.setNotificationHandler(ProgressNotificationSchema, (note) => {
  seen.progress.push(note.params);
});

await client.connect(transportTo(process.argv.slice(2)));
seen.server = [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()];
seen.ping = await client.ping();
seen.tools = await client.listTools();
const task = research();
for (const [name, args] of Object.entries(CALLS)) {
  seen[name] = await client.callTool({ name, arguments: args });
}
seen.long = await client.callTool({
  name: "trigger-long-running-operation",
  arguments: { duration: 0.1, steps: 3 },
  _meta: { progressToken: "long" },
});
seen.resources = await client.listResources();
seen.templates = await client.listResourceTemplates();
seen.documents = await Promise.all(
  seen.resources.resources.map(({ uri }) => client.readResource({ uri })),
);
seen.missing = await client.readResource({ uri: "demo://none" }).catch(String);
seen.subscribed = await client.subscribeResource({ uri: seen.resources.resources[0].uri });
seen.prompts = await client.listPrompts();
seen.prompt = await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } });
seen.completion = await client.complete({
  ref: { type: "ref/prompt", name: "completable-prompt" },
  argument: { name: "department", value: "E" },
});
seen.level = await client.setLoggingLevel("error");
seen.task = await task;
await client.close();
console.log(JSON.stringify(seen));
