/** Runs an agent's commands and tools through Weir. docs/reference/sdks.md is the manual. */

export { Code, NotApplied, Refused, SessionEnded, WeirError, type Rule } from "./errors.js";
export type { Guarded, ToolOptions } from "./guard.js";
export type { StartOptions } from "./process.js";
export { Session } from "./session.js";
export type * from "./types.js";
