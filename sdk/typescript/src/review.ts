/** The commands on a review. They run `weir`, since a review outlives its session. */

import { execFile } from "node:child_process";
import { Code, WeirError } from "./errors.js";
import { programOf, type Program } from "./process.js";
import type { Info, Paths } from "./types.js";

type Option = boolean | string | readonly string[] | undefined;

function flagsOf(options: Record<string, Option>): string[] {
  return Object.entries(options).flatMap(([key, value]) => {
    const flag = `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    if (typeof value === "boolean") return value ? [flag] : [];
    return [value ?? []].flat().map((each) => `${flag}=${each}`);
  });
}

/** To Weir no path means all, which a filter that kept nothing must not come to. */
export function chosen(paths?: Paths): Paths | undefined {
  if (paths?.length === 0)
    throw new RangeError("paths names no file; leave it out to take them all");
  return paths;
}

/** Runs `weir session VERB` on that session's review, and returns its JSON. */
export function onReview<T>(
  program: Program,
  { name, socket }: Info,
  verb: string,
  words: string | readonly string[] = [],
  options: Record<string, Option> = {},
): Promise<T> {
  const line = ["session", verb, "--json", ...flagsOf(options), "--", name, ...[words].flat()];
  const state = socket.slice(0, socket.lastIndexOf("/weir/sessions/"));
  const env = { ...process.env, ...program.env, XDG_STATE_HOME: state };
  return new Promise((resolve, reject) => {
    const how = { cwd: "/", env, maxBuffer: Infinity };
    execFile(programOf(program), line, how, (error, stdout, stderr) => {
      if (!error || (error.code === 1 && stdout)) resolve(JSON.parse(stdout) as T);
      else reject(new WeirError(stderr.trim() || error.message, Code.failed));
    });
  });
}
