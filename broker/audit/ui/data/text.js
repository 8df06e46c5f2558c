// Text from the history, which an agent may have chosen. What would be invisible, or would reorder
// its neighbours, is spelt out, and marked so that it cannot pass for the same spelling typed.
import { html } from "./dom.js";

const HIDDEN = /([\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]+)/u;
const BEYOND_ASCII = /([^ -~]+)/u;
const SHORT_ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const STRAY_BYTES = 0xef; // the history holds a byte B that is not UTF-8 as U+EF00 + B

function escapeOf(character) {
  const code = character.codePointAt(0);
  if (code >= 0x80 && code >> 8 !== STRAY_BYTES) return `\\u{${code.toString(16)}}`;
  return SHORT_ESCAPES[character] ?? `\\x${(code & 0xff).toString(16).padStart(2, "0")}`;
}

const spellOut = (run) => Array.from(run, escapeOf).join("");

function marked(text, pattern) {
  const parts = String(text).split(pattern);
  return html("bdi", { dir: "ltr" },
    parts.map((part, at) => (at % 2 ? html("span", { class: "escape" }, spellOut(part)) : part)));
}

export const visible = (text) => marked(text, HIDDEN);

// For what a person is to approve, where a look-alike letter matters.
export const exact = (text) => marked(text, BEYOND_ASCII);

// For where there can be no elements: a title, a label or an option.
export const plain = (text) => String(text).split(HIDDEN).map((part, at) => (at % 2 ? spellOut(part) : part)).join("");

// For text whose lines and indentation are its own, such as a rule's.
export const lines = (text) =>
  text.replaceAll("\t", "    ").split(/\r?\n/).map((line, at) => [at > 0 && "\n", visible(line)]);

// Whole numbers beyond 2^53 keep their digits, for JSON.stringify.
export function parseJson(text) {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    (Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value));
}

// The members of an `input` or `output` that say something, as pairs for `facts`.
export function members(record, show) {
  return Object.entries(record ?? {})
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)])
    .filter(([, text]) => text !== "" && text !== "[]")
    .map(([name, text]) => [show(name), html("code", {}, show(text))]);
}
