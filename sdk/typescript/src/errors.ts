/** What a call throws. */

import type { Applied, Result } from "./types.js";

/** The API's error codes. */
export const Code = {
  invalidParams: -32602,
  refused: 1,
  failed: 2,
  cancelled: 3,
  overLimit: 4,
  conflict: 5,
  notFound: 6,
} as const;

export interface Rule {
  id: string;
  description: string;
}

export interface WireRefusal {
  action: number | null;
  rule: string | null;
  rules: Rule[];
  reason: string;
  retry_after: number | null;
  message: string;
}

export interface WireError {
  code: number;
  message: string;
  data?: unknown;
}

/** Weir could not do it. */
export class WeirError extends Error {
  override name = "WeirError";

  constructor(
    message: string,
    /** The API's, if the error came from there. */
    readonly code?: number,
    /** For a file, a name such as `ENOENT`. */
    readonly errno?: string,
  ) {
    super(message);
  }
}

/** The session has ended, or this handle on it is closed. */
export class SessionEnded extends WeirError {
  override name = "SessionEnded";
}

/** The policy does not allow it. The message is written for the agent to read. */
export class Refused extends WeirError {
  override name = "Refused";
  readonly action: number | null;
  /** Null if no rule permits it. */
  readonly rule: string | null;
  readonly rules: Rule[];
  readonly reason: string;
  /** Seconds until it would pass, or null if waiting won't help. */
  readonly retryAfter: number | null;

  constructor(
    refusal: WireRefusal,
    /** Of the command that ended with this refusal. */
    readonly result?: Result,
  ) {
    super(refusal.message, Code.refused);
    this.action = refusal.action;
    this.rule = refusal.rule;
    this.rules = refusal.rules;
    this.reason = refusal.reason;
    this.retryAfter = refusal.retry_after;
  }
}

/** Some or all of a review stays in it. */
export class NotApplied extends WeirError {
  override name = "NotApplied";

  constructor(
    /** What was written, and what was not. */
    readonly outcome: Applied,
  ) {
    const notes = [...outcome.conflicts, ...outcome.held];
    const lines = notes.map(({ path, reason }) => (path ? `${path} ${reason}` : reason));
    const start = outcome.refusal ? "nothing was applied" : "not all was applied";
    super(`${start}: ${lines.join("; ") || String(outcome.refusal)}`, Code.failed);
  }
}

export function fromReply({ code, message, data }: WireError): WeirError {
  if (code === Code.refused) return new Refused(data as WireRefusal);
  return new WeirError(message, code, (data as { errno?: string } | undefined)?.errno);
}

/** A misspelt option would silently leave out a policy, or what its rules read. */
export function checkOptionNames<T>(options: T, known: readonly (keyof T & string)[]): void {
  const names = known.join(", ");
  if (typeof options !== "object" || !options || Array.isArray(options))
    throw new TypeError(`the options must be an object, with any of: ${names}`);
  const unknown = Object.keys(options).find((key) => !known.some((name) => name === key));
  if (unknown !== undefined) throw new TypeError(`there is no option ${unknown}, only: ${names}`);
}
