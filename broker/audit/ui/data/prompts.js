// Requests that wait for a person. The list of them shifts as they come and go, so it has no button
// that answers: that is in the panel, below the whole request.
import { byId, facts, html, refill, section } from "./dom.js";
import { durationOf } from "./format.js";
import { openInPanel } from "./link.js";
import { select } from "./selection.js";
import { state, whenChanged } from "./state.js";
import { exact, visible } from "./text.js";

const GRANTS = [
  ["once", {}],
  ["this request for 10 minutes", { seconds: 600 }],
  ["this request for 1 hour", { seconds: 3600 }],
  ["all that only these rules forbid, for 10 minutes", { seconds: 600, scope: "rules" }],
  ["all that only these rules forbid, for 1 hour", { seconds: 3600, scope: "rules" }],
];

let answererName = "";
let reviewed = null; // the `prompt` in the panel, and the `actionId` that was selected for it

const timeLeft = (prompt) => durationOf(Math.max(1, prompt.seconds_left) * 1000);

function waitingLine(prompt) {
  return html("button", { type: "button", "data-key": `prompt ${prompt.id}`, click: () => openInPanel(prompt.action) },
    html("span", { class: "badge held" }, "waits for approval"),
    html("code", {}, exact(prompt.summary.slice(0, 500))),
    html("span", { class: "grounds" }, visible(prompt.rules.map((rule) => rule.id).join(", "))),
    html("b", {}, "Review"));
}

function answerForm(prompt) {
  const name = html("input", { name: "by", value: answererName, autocomplete: "name", placeholder: "optional" });
  const grant = html("select", { name: "grant" }, GRANTS.map(([label]) => html("option", {}, label)));
  const reason = html("input", { name: "reason", autocomplete: "off", placeholder: "optional; the agent is told" });
  const outcome = html("p", { role: "status" });
  async function send(answer) {
    answererName = name.value.trim();
    byId("panel").focus({ preventScroll: true });
    controls.disabled = true;
    try {
      await state.source.answer({ id: prompt.id, shown: prompt.shown, ...(answererName && { by: answererName }), ...answer });
      outcome.className = "remark";
      refill(outcome, answer.allow ? "You allowed it." : "You refused it.");
    } catch (error) {
      outcome.className = "problem";
      refill(outcome, visible(error.message));
      controls.disabled = false;
    }
  }
  // The first click of a double one may have brought the button under the pointer.
  const allow = (click) => click.detail < 2 && send({ allow: true, ...GRANTS[grant.selectedIndex][1] });
  const refuse = () => send({ allow: false, ...(reason.value.trim() && { reason: reason.value.trim() }) });
  // It is no form, so that Enter in a field answers nothing.
  const controls = html("fieldset", { class: "answer", "aria-label": "Your answer" },
    html("label", { class: "whole" }, "Your name", name),
    html("label", {}, "Reason for a no", reason),
    html("button", { type: "button", class: "refuse", click: refuse }, "Refuse"),
    html("label", {}, "A yes covers", grant),
    html("button", { type: "button", class: "allow", click: allow }, "Allow"));
  return [controls, outcome];
}

function promptSection(prompt) {
  return section(`Approval ${prompt.id}`,
    facts([
      ...prompt.rows.map(([label, text]) => [exact(label), html("code", {}, exact(text))]),
      ["refused in", html("span", { id: "time-left" })],
    ]),
    state.overview.can_answer ? answerForm(prompt) : html("p", { class: "remark" }, "The history is read-only here, so this page cannot answer."));
}

function drawPrompts() {
  refill(byId("waiting"), state.prompts.map(waitingLine));
  const action = state.selection?.action;
  const prompt = action?.state === "held" && state.prompts.find((each) => each.action === action.id || each.id === action.approval);
  const isOther = prompt?.shown !== reviewed?.prompt.shown || prompt?.id !== reviewed?.prompt.id;
  // No request takes another's place under a reader's eyes.
  if (isOther && prompt && reviewed?.actionId === action.id) {
    select(null);
    return;
  }
  // It is drawn once, so that what is being typed stays.
  if (isOther) byId("prompt").replaceChildren(...(prompt ? [promptSection(prompt)] : []));
  reviewed = prompt ? { prompt, actionId: action.id } : null;
  if (prompt) refill(byId("time-left"), timeLeft(prompt), prompt.waiting > 1 && `, with ${prompt.waiting - 1} more of the same`);
}

export function startPrompts() {
  whenChanged("prompts selection", drawPrompts);
}
