/** What calls take and return. docs/reference/api.md describes the members. */

/// <reference lib="esnext.disposable" preserve="true" />

import type { Refused, Rule } from "./errors.js";

export interface CallOptions {
  /** The principal. The default is the session's. */
  agent?: string;
  /** Makes a retry safe: a second call with this id gets the first one's answer. */
  callId?: string;
  /** Cancels the call, which then throws the signal's reason. */
  signal?: AbortSignal;
}

/** A piece of a running command's output. A character is never split between two texts. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Uint8Array;
  text: string;
}

export interface RunOptions extends CallOptions {
  stdin?: string | Uint8Array;
  /** In seconds. */
  timeout?: number;
  cwd?: string;
  env?: Readonly<Record<string, string>>;
  /** If it returns a promise, the output waits for that. If it throws, the command is cancelled. */
  onOutput?: (output: Output) => unknown;
  /** How many bytes of each stream the result keeps. The default is 64 MiB. */
  maxOutput?: number;
}

/** How a command ended. In its text, U+FFFD stands for bytes that are not UTF-8. */
export interface Result {
  readonly status: number;
  readonly ok: boolean;
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutBytes: Uint8Array;
  readonly stderrBytes: Uint8Array;
  readonly truncated: boolean;
  readonly timedOut: boolean;
  readonly action: number | null;
  readonly refusals: Refused[];
  readonly repeated: boolean;
  readonly limits: string[];
}

export interface ReadOptions {
  /** A larger file is an error. The default is 1 GiB. */
  maxBytes?: number;
  signal?: AbortSignal;
}

export interface WriteOptions {
  append?: boolean;
  /** For a new file. */
  mode?: number;
  /** Makes missing folders. */
  parents?: boolean;
  signal?: AbortSignal;
}

/** A list of arguments, or a string for `sh -c`. */
export type Command = string | readonly string[];

/** What a tool does, for rules that don't know its arguments. */
export interface ToolFacts {
  /** The command line that it runs. */
  shell?: string;
  /** The file that it works on. */
  file?: string;
}

export type Request = { agent?: string } & (
  | { command: Command; cwd?: string }
  | ({ tool: string; args?: object } & ToolFacts)
  | { url: string; method?: string }
  | { write: string }
  | { delete: string }
);

export interface Verdict {
  allowed: boolean;
  needsApproval: boolean;
  refusal: Refused | null;
}

/** An allowed call. If it is `repeated`, it was allowed earlier and the tool may have run. */
export interface ToolCall {
  action: number;
  repeated: boolean;
}

export type Outcome = { result: unknown } | { error: unknown };

export interface Info {
  api: number;
  name: string;
  id: string;
  pid: number;
  socket: string;
  agent: string;
  workspace: string;
  isolation: string;
  history: string;
  policy: string;
  started: string;
  review: boolean;
}

export interface Reloaded {
  policy: string;
  changed: boolean;
}

export interface Snapshot {
  label: string;
  time: string;
  files: number;
  bytes: number;
  settled: boolean;
}

export interface Restored {
  label: string;
  tree: string;
}

/** Relative ones start from the workspace. */
export type Paths = string | readonly string[];

export interface DiffOptions {
  /** Leaves out what the real repository ignores. */
  skipIgnored?: boolean;
}

export interface ApplyOptions extends DiffOptions {
  /** The files and refs that have their own yes. */
  allow?: Paths;
  /** Where the review's version wins over a change on the host. */
  overwrite?: Paths;
  skipConflicts?: boolean;
  /** The digest of a diff. Nothing is applied if the changes are no longer those. */
  expect?: string;
}

export interface Note {
  path: string | null;
  reason: string;
}

export interface Change {
  path: string;
  status: "added" | "deleted" | "modified";
  type: string | null;
  was: string | null;
  executable: boolean;
  size: number;
  added: number;
  removed: number;
  binary: boolean;
  conflict: string | null;
  hazard: string | null;
}

/** docs/reference/review.md describes the members, and those of Applied. */
export interface Diff {
  name: string;
  workspace: string;
  running: boolean;
  digest: string;
  files: Change[];
  patch: Uint8Array;
  not_in_patch: Note[];
  omitted: Note[];
  git: Record<string, unknown>[] | null;
}

export interface Applied {
  name: string;
  complete: boolean;
  refusal: string | null;
  applied: string[];
  git: string[];
  conflicts: Note[];
  held: Note[];
  omitted: Note[];
}

export interface Event {
  seq: number;
  action: Record<string, unknown>;
}

/** A session's events, until this or the session is closed. Leaving a `for await` closes it. */
export interface Events extends AsyncIterable<Event>, Disposable {
  close(): void;
}

/** What a prompt and its grant share. */
export interface Asked {
  id: number;
  action: number;
  kind: string;
  summary: string;
  input: Record<string, unknown>;
  body: string | null;
  secrets: string[];
  agent: string;
  session: string;
  workspace: string;
  history: string;
  rules: Rule[];
  reason: string;
  seconds_left: number;
}

export interface Prompt extends Asked {
  deadline: string;
  waiting: number;
}

export interface Grant extends Asked {
  expires: string;
  scope: "request" | "rules";
  user: string;
  by: string | null;
}

export interface AnswerOptions {
  /** For how long a yes holds. The default is once. */
  seconds?: number;
  scope?: Grant["scope"];
  /** For a no, which the agent reads. */
  reason?: string;
  by?: string;
}
