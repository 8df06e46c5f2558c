// srt_library.js SETTINGS: runs each line of its input in a new sandbox and prints the status, as a
// program does that has loaded sandbox-runtime and started its proxies already.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

await SandboxManager.initialize(JSON.parse(readFileSync(process.argv[2], "utf8")));
for await (const line of createInterface({ input: process.stdin })) {
  const command = await SandboxManager.wrapWithSandbox(line);
  const child = spawn(command, { shell: true, stdio: ["ignore", "ignore", "inherit"] });
  const [status] = await once(child, "exit");
  SandboxManager.cleanupAfterCommand();
  console.log(status);
}
await SandboxManager.reset();
