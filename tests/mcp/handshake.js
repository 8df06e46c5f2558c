// What the clients of the 1.x SDK share.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export function newClient(capabilities = {}) {
  return new Client({ name: "weir-tests", version: "1" }, { capabilities });
}

// The target is a URL, or a command and its arguments.
export function transportTo([command, ...args], options = {}) {
  return command.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args, env: process.env, ...options });
}
