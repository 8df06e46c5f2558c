// For `node --import`. The conformance suite imports fs.globSync, which came with Node 22, for a
// command that the tests never run.
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";

const FS = 'export * from "node:fs"; export const globSync = undefined;';

export function resolve(specifier, context, next) {
  return specifier === "fs" && context.parentURL?.includes("/@modelcontextprotocol/conformance/")
    ? { url: `data:text/javascript,${encodeURIComponent(FS)}`, shortCircuit: true }
    : next(specifier, context);
}

if (isMainThread && !process.getBuiltinModule?.("fs").globSync) register(import.meta.url);
