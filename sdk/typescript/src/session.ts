import { PIECE_BYTES, run } from "./command.js";
import { fromWire, resultOf, toBuffer, toWire, type WireBytes } from "./connection.js";
import {
  checkOptionNames,
  Code,
  NotApplied,
  Refused,
  SessionEnded,
  WeirError,
  type WireRefusal,
} from "./errors.js";
import { follow } from "./events.js";
import { guard, type Guarded, type ToolOptions } from "./guard.js";
import { Link, socketOf } from "./link.js";
import { Process, type Program, type StartOptions } from "./process.js";
import { chosen, onReview } from "./review.js";
import type * as api from "./types.js";
import { argsToJson, toJson, unreadable } from "./values.js";

const API_VERSION = 1;
const CALL_OPTIONS = ["agent", "callId", "signal"] as const;
const RUN_OPTIONS = ["stdin", "timeout", "cwd", "env", "onOutput", "maxOutput"] as const;
const WRITE_BYTES = 8 << 20; // in base64, that still fits in a message
const MOST_ERROR_CHARACTERS = 16 << 10;
const MOST_CODE_IN_ARGUMENT = 32 << 10;

function argvOf(command: api.Command): readonly string[] {
  return typeof command === "string" ? ["sh", "-c", command] : command;
}

/** A verdict on `sh` would say nothing of the command that the caller asks about. */
function argvToCheck(command: api.Command): readonly string[] {
  if (typeof command !== "string") return command;
  if (!/^ *[\w@%+:,./-]+( [\w@%+:,./= -]*)?$/.test(command))
    throw new TypeError("only a shell can tell what that line runs; check each command as a list");
  return command.trim().split(/ +/);
}

/** Python that reads code of that size, and not a byte of the input that follows it. */
function codeReader(size: number): string {
  const input = '__import__("io").BufferedReader(open(0, "rb", 0, closefd=False), 1)';
  return `exec(compile(${input}.read(${size}).decode(), "<string>", "exec"))`;
}

function describe(error: unknown): string {
  const isPrintable = typeof error === "string" || error instanceof Error;
  const text = isPrintable ? String(error) : JSON.stringify(toJson(error));
  return text.slice(0, MOST_ERROR_CHARACTERS).replaceAll("\0", "").toWellFormed();
}

/** A long-lived sandbox and its policy. Any number of calls can be under way at once. */
export class Session implements AsyncDisposable {
  readonly #link: Link;
  readonly #process: Process | undefined;
  #program: Program = {};
  /** It is our own, but not our child. */
  #stopsOnClose = false;

  private constructor(
    /** The session's name, workspace and so on, as they were when it was opened. */
    readonly info: api.Info,
    link: Link,
    process?: Process,
  ) {
    this.#link = link;
    this.#process = process;
  }

  static async #open(socket: string, process?: Process): Promise<Session> {
    const link = new Link(socket);
    try {
      const info = await link.call<api.Info>("session.info");
      if (info.api === API_VERSION) return new Session(info, link, process);
      throw new WeirError(
        `the session has version ${info.api} of the API, and this SDK version ${API_VERSION}. ` +
          "Install the SDK that came with that Weir",
      );
    } catch (error) {
      link.close();
      throw error;
    }
  }

  /** Starts a session of our own, which ends when it is closed or this program ends. */
  static async start(options: StartOptions = {}): Promise<Session> {
    options.signal?.throwIfAborted();
    const process = new Process(options);
    try {
      const session = await Session.#open(await process.socket(options.signal), process);
      session.#program = options;
      process.passOnWarnings();
      return session;
    } catch (error) {
      await process.stop();
      throw error;
    }
  }

  /** The running session of that name, or at that socket. Closing this leaves it running. */
  static connect(name: string): Promise<Session> {
    return Session.#open(socketOf(name));
  }

  /** Starts a session, or connects to a named one, for as long as `use` takes. */
  static async with<T>(
    target: StartOptions | string,
    use: (session: Session) => T | Promise<T>,
  ): Promise<T> {
    const session = await (typeof target === "string"
      ? Session.connect(target)
      : Session.start(target));
    try {
      return await use(session);
    } finally {
      await session.close();
    }
  }

  /** Fails the calls that are waiting, and ends the session if it is our own. */
  async close(): Promise<void> {
    if (this.#stopsOnClose)
      await this.stop().catch((error: unknown) => {
        if (!(error instanceof SessionEnded)) throw error;
      });
    this.#link.close();
    await this.#process?.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Ends the session, even one that another program started, and closes this handle. */
  async stop(): Promise<void> {
    this.#stopsOnClose = false;
    await this.#link.borrow("other", undefined, async (connection) => {
      connection.send("session.stop");
      resultOf(await connection.receive());
      await connection.receive().catch(() => undefined);
    });
    await this.close();
  }

  /** Runs a list of arguments in the sandbox, or a string by `sh -c`. Throws Refused if a refusal
   * ended it. Any other failure, or a timeout, is in the result. */
  async run(command: api.Command, options: api.RunOptions = {}): Promise<api.Result> {
    checkOptionNames(options, [...RUN_OPTIONS, ...CALL_OPTIONS]);
    return this.#link.borrow("command", options.signal, (connection) =>
      run(connection, argvOf(command), options),
    );
  }

  /** Runs Python code of any size in a new interpreter in the sandbox, as `run` would. */
  runPython(code: string, options: api.RunOptions & { python?: string } = {}): Promise<api.Result> {
    const { python = "python3", ...rest } = options;
    const source = Buffer.from(code);
    if (source.length <= MOST_CODE_IN_ARGUMENT && !code.includes("\0"))
      return this.run([python, "-c", code], rest);
    const input = Buffer.concat([source, toBuffer(rest.stdin ?? "")]);
    return this.run([python, "-c", codeReader(source.length)], { ...rest, stdin: input });
  }

  /** Reads a file as the sandbox sees it. */
  async readBytes(path: string, options: api.ReadOptions = {}): Promise<Uint8Array> {
    checkOptionNames(options, ["maxBytes", "signal"]);
    const { maxBytes = 1 << 30, signal } = options;
    const pieces = [];
    for (let offset = 0; ;) {
      const { data, more } = await this.#link.call<{ data: WireBytes; more: boolean }>(
        "file.read",
        { path, offset, length: PIECE_BYTES },
        signal,
      );
      const piece = fromWire(data);
      pieces.push(piece);
      if ((offset += piece.length) > maxBytes)
        throw new WeirError(
          `${path} has over ${maxBytes} bytes. Raise maxBytes to read it`,
          Code.overLimit,
        );
      if (!more) return Buffer.concat(pieces);
    }
  }

  /** Reads a file in UTF-8. */
  async readText(path: string, options?: api.ReadOptions): Promise<string> {
    const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
    return decoder.decode(await this.readBytes(path, options));
  }

  /** Writes a file as the sandbox would. */
  async writeFile(
    path: string,
    data: string | Uint8Array,
    options: api.WriteOptions = {},
  ): Promise<void> {
    checkOptionNames(options, ["append", "mode", "parents", "signal"]);
    const { append = false, mode, parents, signal } = options;
    const bytes = toBuffer(data);
    if (bytes.length > WRITE_BYTES && mode !== undefined && !(mode & 0o200))
      throw new RangeError(
        "a file of over 8 MiB is written in pieces, so its mode must let its owner write. " +
          "Run chmod afterwards",
      );
    for (let at = 0; at === 0 || at < bytes.length; at += WRITE_BYTES) {
      const piece = toWire(bytes.subarray(at, at + WRITE_BYTES));
      const params = { path, data: piece, append: append || at > 0, mode, parents };
      await this.#link.call("file.write", params, signal);
    }
  }

  /** Guards a function: a call runs only if Weir allows it, and its outcome is recorded. The
   * function runs in this program, not in the sandbox. */
  tool<This, Args extends unknown[], R>(
    name: string,
    tool: (this: This, ...args: Args) => R,
    options?: ToolOptions,
  ): (this: This, ...args: Args) => Guarded<R>;
  tool(name: string, tool: (...args: unknown[]) => unknown, options: ToolOptions = {}): unknown {
    return guard(this, name, tool, options);
  }

  /** Decides and records a call of a tool, or throws Refused. Follow it with `endTool`. */
  async beginTool(
    tool: string,
    args: object,
    options: api.CallOptions & api.ToolFacts = {},
  ): Promise<api.ToolCall> {
    checkOptionNames(options, ["shell", "file", ...CALL_OPTIONS]);
    const { shell, file, agent, callId, signal } = options;
    const params = { tool, args: argsToJson(args), shell, file, agent, call_id: callId };
    const reply = await this.#link.call<{ action: number; repeated?: boolean }>(
      "tool.call",
      params,
      signal,
    );
    return { action: reply.action, repeated: reply.repeated ?? false };
  }

  /** Records what the tool returned, or how it failed. */
  async endTool({ action }: api.ToolCall, outcome: api.Outcome): Promise<void> {
    const report = (params: object) =>
      this.#link.call<undefined>("tool.result", { action, ...params });
    if ("error" in outcome) {
      await report({ ok: false, error: describe(outcome.error) });
      return;
    }
    await report({ ok: true, result: toJson(outcome.result) }).catch((error: unknown) => {
      if (!(error instanceof WeirError) || error.code !== Code.overLimit) throw error;
      return report({ ok: true, result: unreadable("a result that is too large") });
    });
  }

  /** What would be decided. Nothing is recorded. A command that is a string must be plain words,
   * and stands for the list of those. */
  async check(request: api.Request | api.Command): Promise<api.Verdict> {
    if (typeof request === "string" || Array.isArray(request))
      return this.check({ command: request });
    const { command, args, ...rest } = request as { command?: api.Command; args?: object };
    const reply = await this.#link.call<{
      allowed: boolean;
      needs_approval: boolean;
      refusal: WireRefusal | null;
    }>("policy.check", {
      ...rest,
      argv: command === undefined ? undefined : argvToCheck(command),
      args: args && argsToJson(args),
    });
    const refusal = reply.refusal && new Refused(reply.refusal);
    return { allowed: reply.allowed, needsApproval: reply.needs_approval, refusal };
  }

  /** Follows the actions from now on, or from an event's `seq`. `all` adds other sessions'. */
  events({ after, all }: { after?: number; all?: boolean } = {}): Promise<api.Events> {
    return follow(this.#link, { after, all });
  }

  /** The requests that wait for approval. */
  async prompts(): Promise<api.Prompt[]> {
    return (await this.#link.call<{ prompts: api.Prompt[] }>("approval.list")).prompts;
  }

  /** Allows the prompt of that id, once or for some seconds, or refuses it with a reason. */
  async answer(id: number, allow: boolean, options: api.AnswerOptions = {}): Promise<void> {
    checkOptionNames(options, ["seconds", "scope", "reason", "by"]);
    const { seconds, scope, reason, by } = options;
    await this.#link.call("approval.answer", { id, allow, for: seconds, scope, reason, by });
  }

  /** The approvals for a time that are in force. */
  async grants(): Promise<api.Grant[]> {
    return (await this.#link.call<{ grants: api.Grant[] }>("grant.list")).grants;
  }

  /** Ends the grant of that id. */
  async revoke(id: number, options: { by?: string } = {}): Promise<void> {
    await this.#link.call("grant.revoke", { id, by: options.by });
  }

  /** Reads the policy again. If that throws, the old one stays in force. */
  reload(): Promise<api.Reloaded> {
    return this.#link.call("session.reload");
  }

  /** Keeps a review's files as they are now. The label is by default a number. */
  snapshot(label?: string): Promise<api.Snapshot> {
    return this.#link.call("files.snapshot", { label });
  }

  /** Oldest first. */
  async snapshots(): Promise<api.Snapshot[]> {
    return (await this.#link.call<{ snapshots: api.Snapshot[] }>("files.snapshots")).snapshots;
  }

  /** Returns the files to a snapshot, by default the latest. The history stays. */
  restore(label?: string): Promise<api.Restored> {
    return this.#link.call("files.restore", { label });
  }

  /** A session on a copy of the files, or of a snapshot. Closing it ends it. */
  async fork(name?: string, options: { label?: string } = {}): Promise<Session> {
    checkOptionNames(options, ["label"]);
    const { socket } = await this.#link.call<api.Info>("files.fork", { name, ...options });
    const copy = await Session.#open(socket);
    copy.#program = this.#program;
    copy.#stopsOnClose = true;
    return copy;
  }

  /** How the review differs from the real workspace. It works after closing too. */
  async diff(paths?: api.Paths, options: api.DiffOptions = {}): Promise<api.Diff> {
    checkOptionNames(options, ["skipIgnored"]);
    type Wire = Omit<api.Diff, "patch"> & { patch: WireBytes };
    const words = chosen(paths);
    const diff = await onReview<Wire>(this.#program, this.info, "diff", words, { ...options });
    return { ...diff, patch: fromWire(diff.patch) };
  }

  /** Writes the review to the real workspace. It works after closing too. Throws NotApplied if
   * anything conflicts or lacks its yes. */
  async apply(paths?: api.Paths, options: api.ApplyOptions = {}): Promise<api.Applied> {
    checkOptionNames(options, ["allow", "overwrite", "skipConflicts", "skipIgnored", "expect"]);
    const [words, flags] = [chosen(paths), { ...options }];
    const outcome = await onReview<api.Applied>(this.#program, this.info, "apply", words, flags);
    if (!outcome.complete) throw new NotApplied(outcome);
    return outcome;
  }

  /** Drops the review, which ends its session and closes this handle; or one snapshot. */
  async discard(label?: string): Promise<void> {
    await onReview(this.#program, this.info, "discard", label);
    if (label === undefined) await this.close();
  }
}
