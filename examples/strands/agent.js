// A Strands agent whose tools go through Weir. Its model is scripted, so it needs no key or network.
//
//   make all sdk && scripts/install-npm-packages examples/strands
//   WEIR=build/weir node examples/strands/agent.js

import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Agent, tool } from "@strands-agents/sdk";
import { Session } from "weir-sdk";
import { z } from "zod";
import { ScriptedModel } from "./model.js";

function toolsFor(session) {
  // It runs in the sandbox, where each program that it starts is decided.
  const shell = tool({
    name: "shell",
    description: "Runs a shell command.",
    inputSchema: z.object({ command: z.string() }),
    callback: async ({ command }) => {
      const { status, stdout, stderr } = await session.run(command, { timeout: 60 });
      return `${stdout}${stderr}exit status ${status}`;
    },
  });
  // It runs here, if the policy allows. Strands hands a refusal to the model as the tool's error.
  const deploy = tool({
    name: "deploy",
    description: "Deploys the project.",
    inputSchema: z.object({ target: z.string() }),
    callback: session.tool("deploy", ({ target }) => `deployed to ${target}`),
  });
  return [shell, deploy];
}

const scratch = mkdtempSync(join(tmpdir(), "weir-strands-"));
const workspace = join(scratch, "project");
const policy = join(import.meta.dirname, "policy.dw");
const env = { XDG_STATE_HOME: join(scratch, "state") }; // so that each run has a new history
try {
  mkdirSync(workspace);
  await Session.with({ workspace, policy, env }, async (session) => {
    await session.writeFile("test.sh", "echo 3 tests passed\n");
    const agent = new Agent({
      model: new ScriptedModel(),
      tools: toolsFor(session),
      printer: false,
    });
    console.log(`model says: ${await agent.invoke("Deploy to staging.")}`);
  });
} finally {
  rmSync(scratch, { recursive: true });
}
