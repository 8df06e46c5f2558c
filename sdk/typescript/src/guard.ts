/** Wraps a function, so that each call of it is a `tool:call`. */

import { checkOptionNames, WeirError } from "./errors.js";
import type { Session } from "./session.js";
import type { Outcome, ToolCall } from "./types.js";
import { argsToJson, isPlainObject } from "./values.js";

export interface ToolOptions {
  /** Names for the function's parameters, or null for one that rules should not see. Without this,
   * they see the members of its first argument; frameworks pass their own context after that. */
  parameters?: readonly (string | null)[];
  /** Values for missing arguments, for both the rules and the function. JavaScript does not reveal
   * a function's own defaults. */
  defaults?: Readonly<Record<string, unknown>>;
  /** The name of an argument that is a command line. */
  shell?: string;
  /** The name of an argument that is the file it works on. */
  file?: string;
  agent?: string;
}

/** What a guarded function returns in place of `R`. */
export type Guarded<R> = [R] extends [never]
  ? Promise<never>
  : [R] extends [
        Generator<infer T, infer End, infer Next> | AsyncGenerator<infer T, infer End, infer Next>,
      ]
    ? AsyncGenerator<T, End, Next>
    : Promise<Awaited<R>>;

type AnyFunction = (this: unknown, ...args: unknown[]) => unknown;

function withDefaults(args: unknown[], { parameters, defaults }: ToolOptions): unknown[] {
  const filled = [...args];
  for (const [name, value] of Object.entries(defaults ?? {})) {
    if (parameters) {
      const at = parameters.indexOf(name);
      if (filled[at] === undefined) filled[at] = value;
    } else {
      const [input = {}] = filled;
      if (isPlainObject(input) && input[name] === undefined)
        filled[0] = { ...input, [name]: value };
    }
  }
  return filled;
}

function named(args: unknown[], { parameters }: ToolOptions): object {
  if (!parameters) return argsToJson(args[0]);
  if (args.length > parameters.length)
    throw new TypeError(
      `the tool got ${args.length} arguments, of which \`parameters\` names fewer`,
    );
  const members = parameters.flatMap((name, at) => (name === null ? [] : [[name, args[at]]]));
  return argsToJson(Object.fromEntries(members));
}

function checkOptions(name: string, options: ToolOptions): void {
  checkOptionNames(options, ["parameters", "defaults", "shell", "file", "agent"]);
  const { parameters, defaults = {}, shell, file } = options;
  const names = parameters?.filter((parameter) => parameter !== null);
  if (!names) return;
  if (new Set(names).size < names.length) throw new TypeError(`${name} names a parameter twice`);
  const unknown = [...Object.keys(defaults), shell, file].find((key) => key && !names.includes(key));
  if (unknown) throw new TypeError(`${name} has no parameter ${unknown}`);
}

export function guard(
  session: Session,
  name: string,
  tool: AnyFunction,
  options: ToolOptions,
): AnyFunction {
  if (typeof tool !== "function") throw new TypeError("tool() takes a name, and then a function");
  checkOptions(name, options);

  async function end(call: ToolCall, outcome: Outcome): Promise<void> {
    try {
      await session.endTool(call, outcome);
    } catch {
      // The tool has run, and an error now would invite a second run. With no report, the
      // history has its outcome as unknown.
    }
  }

  async function begin(args: unknown[]): Promise<[ToolCall, checkUnchanged: () => void]> {
    const shown = named(args, options);
    const checkUnchanged = () => {
      if (JSON.stringify(named(args, options)) !== JSON.stringify(shown))
        throw new WeirError(
          `the arguments of ${name} changed while it was being decided. Pass copies`,
        );
    };
    // Weir turns down any that is not a string.
    const valueOf = (key?: string) => key && (shown as Record<string, string | undefined>)[key];
    const how = {
      shell: valueOf(options.shell),
      file: valueOf(options.file),
      agent: options.agent,
    };
    return [await session.beginTool(name, shown, how), checkUnchanged];
  }

  async function plain(this: unknown, ...given: unknown[]): Promise<unknown> {
    const args = withDefaults(given, options);
    const [call, checkUnchanged] = await begin(args);
    let result;
    try {
      checkUnchanged();
      result = await tool.apply(this, args);
    } catch (error) {
      await end(call, { error });
      throw error;
    }
    await end(call, { result });
    return result;
  }

  async function* generator(this: unknown, ...given: unknown[]): AsyncGenerator {
    const args = withDefaults(given, options);
    const [call, checkUnchanged] = await begin(args);
    let outcome: Outcome = { error: "it was closed before its end" };
    try {
      checkUnchanged();
      const result: unknown = yield* tool.apply(this, args) as AsyncGenerator;
      outcome = { result };
      return result;
    } catch (error) {
      outcome = { error };
      throw error;
    } finally {
      await end(call, outcome);
    }
  }

  // Of a bound function too, which keeps its target's prototype.
  const isGenerator = Object.prototype.toString.call(tool).endsWith("GeneratorFunction]");
  return Object.defineProperties(isGenerator ? generator : plain, {
    name: { value: tool.name || name },
    length: { value: tool.length },
  });
}
