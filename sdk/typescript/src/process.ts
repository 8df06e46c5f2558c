/** A session of our own: a `weir` that lasts until its input closes, as it does when we die. */

import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { existsSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { checkOptionNames, WeirError } from "./errors.js";

/** Most are options of `weir session start`. */
export interface StartOptions {
  /** Where Weir starts. The default is the working directory. */
  workspace?: string;
  policy?: string | readonly string[];
  config?: string;
  history?: string;
  name?: string;
  agent?: string;
  isolation?: "auto" | "namespaces" | "vm";
  /** Works on a copy-on-write view of the workspace. */
  review?: boolean;
  /** Any other options. */
  flags?: readonly string[];
  /** Added to Weir's own environment, which is not the sandbox's. */
  env?: Readonly<Record<string, string>>;
  /** The program. The default is $WEIR, else the one on PATH. */
  weir?: string;
  /** Cancels the start. */
  signal?: AbortSignal;
}

const STOP_MILLISECONDS = 30_000;
const MOST_MESSAGE_CHARACTERS = 64 << 10;

const FILE_OPTIONS = ["policy", "config", "history"] as const;
const WORD_OPTIONS = ["name", "agent", "isolation"] as const;
const OTHER_OPTIONS = ["workspace", "review", "flags", "env", "weir", "signal"] as const;

function flagsOf(options: StartOptions): string[] {
  const files = FILE_OPTIONS.flatMap((key) =>
    [options[key] ?? []].flat().map((path) => `--${key}=${resolve(path)}`),
  );
  const words = WORD_OPTIONS.flatMap((key) =>
    options[key] === undefined ? [] : `--${key}=${options[key]}`,
  );
  return [...files, ...words, ...(options.review ? ["--review"] : []), ...(options.flags ?? [])];
}

export type Program = Pick<StartOptions, "weir" | "env">;

export function programOf({ weir }: Program): string {
  const program = [weir, process.env.WEIR].find(Boolean) ?? "weir";
  return program.includes("/") ? resolve(program) : program;
}

export class Process {
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #ended: Promise<void>;
  #said = "";

  constructor(options: StartOptions) {
    checkOptionNames(options, [...FILE_OPTIONS, ...WORD_OPTIONS, ...OTHER_OPTIONS]);
    const { workspace, policy } = options;
    if (Array.isArray(policy) && !policy.length)
      throw new RangeError("policy names no file; leave it out to use the configured one");
    if (workspace !== undefined && !existsSync(workspace))
      throw new WeirError(`cannot start a session: there is no folder ${workspace}`);
    // Out of the terminal's reach: Ctrl-C is for the program to handle.
    this.#child = spawn(
      programOf(options),
      ["session", "start", "--attached", "--json", ...flagsOf(options)],
      { cwd: workspace, env: { ...process.env, ...options.env }, detached: true },
    );
    this.#child.stdin.on("error", () => undefined);
    this.#child.stderr.setEncoding("utf8").on("data", (text: string) => {
      if (this.#said.length < MOST_MESSAGE_CHARACTERS) this.#said += text;
    });
    this.#ended = new Promise((resolve) => {
      this.#child.on("close", () => {
        resolve();
      });
      this.#child.on("error", ({ message }) => {
        this.#said = `cannot start a session: ${message}. Put weir on PATH, or name it in $WEIR`;
        resolve();
      });
    });
  }

  /** Waits until the session is ready. */
  async socket(signal?: AbortSignal): Promise<string> {
    const stop = () => void this.stop();
    signal?.addEventListener("abort", stop);
    const line = await new Promise<string | undefined>((resolve) => {
      let text = "";
      this.#child.stdout.setEncoding("utf8").on("data", (more: string) => {
        if ((text += more).endsWith("\n")) resolve(text);
      });
      void this.#ended.then(() => {
        resolve(undefined);
      });
    });
    signal?.removeEventListener("abort", stop);
    signal?.throwIfAborted();
    const status = this.#child.exitCode ?? this.#child.signalCode ?? "unknown";
    if (!line) throw new WeirError(this.#said.trim() || `weir ended with status ${status}`);
    this.#keepProgramRunning("unref");
    return (JSON.parse(line) as { socket: string }).socket;
  }

  passOnWarnings(): void {
    if (this.#said) process.stderr.write(this.#said);
  }

  #keepProgramRunning(how: "ref" | "unref"): void {
    this.#child[how]();
    for (const pipe of this.#child.stdio) if (pipe instanceof Socket) pipe[how]();
  }

  async stop(): Promise<void> {
    this.#keepProgramRunning("ref");
    this.#child.stdin.destroy();
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), STOP_MILLISECONDS);
    await this.#ended;
    clearTimeout(timer);
  }
}
