// What the page says about a row of `actions`.
import { html } from "./dom.js";

export const LANES = [
  { key: "command", title: "Commands", tag: "cmd", depth: 4 },
  { key: "network", title: "Network", tag: "net", depth: 2 },
  { key: "mcp", title: "MCP and tools", tag: "mcp", depth: 2 },
  { key: "file", title: "Files", tag: "file", depth: 2 },
];

const LANE_OF_FAMILY = { shell: 0, http: 1, net: 1, mcp: 2, tool: 2, fs: 3 };

export const laneOf = (action) => LANES[LANE_OF_FAMILY[action.action.split(":")[0]] ?? 0];

// By the names that the filter `verdict` takes.
export const VERDICT_WORDS = { allow: "allowed", deny: "refused", held: "held", "would-deny": "would refuse" };

export const verdictOf = (action) => (action.would_deny ? "would-deny" : action.verdict ?? "held");

export const isRefusal = (action) => action.verdict === "deny" || Boolean(action.would_deny);

export const isUnderWay = (action) => action.state === "running" || action.state === "held";

export function badge(action) {
  const verdict = verdictOf(action);
  const word = verdict === "allow" && action.approver ? "approved" : VERDICT_WORDS[verdict];
  return html("span", { class: `badge ${word === "approved" ? word : verdict}` }, word);
}

export function outcomeOf(action) {
  if (action.state !== "done") return action.verdict === "allow" ? action.state : "";
  const { status, ok } = action.output ?? {};
  if (typeof status === "number") return `${action.action === "shell:exec" ? "exit" : "HTTP"} ${status}`;
  if (ok === undefined) return "done";
  return ok ? "ok" : "error";
}

export const wentWrong = (action) => action.output?.ok === false || ["failed", "unknown"].includes(action.state);

// Why it was not simply allowed, in a few words.
export function groundsOf(action) {
  if (verdictOf(action) === "allow") return action.approver ? `by ${action.approver}` : "";
  return action.rules?.join(", ") || "no rule";
}
