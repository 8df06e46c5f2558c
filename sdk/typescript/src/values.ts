/** A tool's arguments and results as JSON.
 *
 * What JSON.stringify drops or rewrites would slip past a rule that compares with the real value.
 * So whatever has no faithful form becomes a mark, on which any rule that reads it fails, and so
 * refuses. */

import { types } from "node:util";

const MOST_DEPTH = 32;

export function unreadable(what: string): object {
  return { "weir:unreadable": what };
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null || types.isProxy(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === null || prototype === Object.prototype) return true;
  // Each realm has an Object.prototype of its own, as in some test runners.
  return !Object.getPrototypeOf(prototype) && Object.hasOwn(prototype as object, "isPrototypeOf");
}

function numberToJson(value: number | bigint): unknown {
  const number = Number(value);
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return number;
  return unreadable("a number that is too large or not finite");
}

function isKey(key: string): boolean {
  return key.isWellFormed() && !key.includes("\0");
}

function membersToJson(value: object, within: readonly object[]): object {
  const members = Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(
    ([key, member]) => {
      if (member.get) return [[key, unreadable("a getter")] as const];
      return member.value === undefined ? [] : [[key, toJson(member.value, within)] as const];
    },
  );
  return Object.fromEntries(members);
}

export function toJson(value: unknown, within: readonly object[] = []): unknown {
  if (value === null || value === undefined) return null;
  if (typeof value === "boolean") return value;
  if (typeof value === "number" || typeof value === "bigint") return numberToJson(value);
  if (typeof value === "string")
    return value.isWellFormed() ? value : unreadable("a string that is not Unicode");
  if (typeof value !== "object") return unreadable(`a JavaScript ${typeof value}`);
  if (within.includes(value) || within.length >= MOST_DEPTH)
    return unreadable("a value that is nested too deeply");
  const path = [...within, value];
  if (Array.isArray(value) || types.isSet(value))
    return Array.from(value as Iterable<unknown>, (item) => toJson(item, path));
  if (isPlainObject(value) && Object.getOwnPropertyNames(value).every(isKey))
    return membersToJson(value, path);
  return unreadable("a JavaScript object that is not plain data");
}

export function argsToJson(args: unknown = {}): object {
  if (!isPlainObject(args))
    throw new TypeError("a tool's arguments must be one plain object, or be named in `parameters`");
  return membersToJson(args, []);
}
