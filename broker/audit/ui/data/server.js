// The history as `weir log ui` serves it. docs/reference/ui.md describes the answers.
import { parseJson } from "./text.js";

const PATIENCE = 60000;

export function serverSource(token) {
  async function ask(path, options = {}) {
    let response, text;
    try {
      const headers = { Authorization: `Bearer ${token}`, ...options.headers };
      const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE), options.signal].filter(Boolean));
      response = await fetch(`/api/${path}`, { ...options, headers, signal });
      text = await response.text();
    } catch (cause) {
      throw new Error("Weir does not answer. If `weir log ui` has ended, start it again and open its new address.", { cause });
    }
    if (response.ok) return parseJson(text);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const message = response.status === 401
      ? "This page lacks the right token. Open the whole address that `weir log ui` printed."
      : (isJson && JSON.parse(text).error) || `Weir answered with status ${response.status}.`;
    throw Object.assign(new Error(message), { status: response.status });
  }

  const get = (path, parameters, signal) => ask(`${path}?${new URLSearchParams(parameters)}`, { signal });

  return {
    isLive: true,
    overview: () => ask("overview"),
    actions: (filters, range, signal) => get("actions", { ...filters, ...range }, signal),
    changes: (filters, cursor) => get("changes", { ...filters, cursor }),
    action: (id) => get("action", { id }),
    why: (id) => get("why", { id }),
    policy: (policy) => get("policy", { policy }),
    budgets: (filters) => get("budgets", filters),
    answer: (answer) =>
      ask("answer", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(answer) }),
  };
}
