// A line in the panel that leads to another action.
import { outcomeOf, verdictOf, VERDICT_WORDS } from "./action.js";
import { byId, html } from "./dom.js";
import { clockOf, momentOf } from "./format.js";
import { select } from "./selection.js";
import { visible } from "./text.js";

export function openInPanel(id) {
  byId("panel").focus({ preventScroll: true }); // the control that had the focus is about to go
  return select(id);
}

export function actionLink(action, remark = outcomeOf(action) || VERDICT_WORDS[verdictOf(action)]) {
  return html("li", {}, html("button", { type: "button", class: "link", "data-key": `action ${action.id}`, click: () => openInPanel(action.id) },
    html("span", { class: "time", title: momentOf(action.time) }, clockOf(action.time)),
    html("code", {}, visible(action.summary ?? "")),
    html("span", { class: "outcome" }, visible(remark))));
}
