// The whole text of a policy, in a dialog.
import { byId, html } from "./dom.js";
import { state } from "./state.js";
import { visible } from "./text.js";

const linesOf = (text) => text.replace(/^\uFEFF/, "").replaceAll("\t", "    ").split(/\r?\n/);

// The index of a rule's first and last line. Its `line` is that of its effect, after any annotations.
function spanOf({ line, text }) {
  const own = linesOf(text ?? "");
  const first = line - 1 - Math.max(0, own.findIndex((each) => /(^|\))\s*(permit|forbid)\s*(\(|$)/.test(each)));
  return [first, first + own.length - 1];
}

function fileElement({ file, text }, rule) {
  const [first, last] = rule?.file === file ? spanOf(rule) : [];
  return html("details", { open: file !== null && "open" },
    html("summary", {}, file === null ? "The macros that came with Weir" : visible(file)),
    html("ol", {}, linesOf(text.trimEnd()).map((line, at) => html("li", { class: at >= first && at <= last && "sought" }, visible(line)))));
}

async function showPolicy(hash, rule) {
  const dialog = byId("policy");
  const body = await state.source.policy(hash).then(({ files }) => files.map((file) => fileElement(file, rule)),
    (error) => html("p", { class: "problem" }, visible(error.message)));
  dialog.replaceChildren(
    html("div", { class: "bar" }, html("h2", { id: "policy-title" }, "Policy"),
      html("button", { type: "button", class: "close", click: () => dialog.close() }, "Close")),
    html("div", { class: "files", tabindex: 0, autofocus: true }, html("small", {}, "SHA-256 ", visible(hash)), body));
  dialog.showModal();
  dialog.querySelector(".sought")?.scrollIntoView({ block: "center" });
}

// With one of the rules of `why`, it opens at that.
export function policyLink(hash, label = visible(hash.slice(0, 8)), rule = null) {
  const click = () => showPolicy(hash, rule);
  return html("button", { type: "button", class: "inline", "data-key": `policy ${hash} ${rule?.id}`, title: "Show the whole policy", click }, label);
}
