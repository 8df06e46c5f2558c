// The panel, while nothing is selected: what was refused, who approved what, and under which policy.
import { groundsOf, isRefusal } from "./action.js";
import { byId, html, refill, section } from "./dom.js";
import { setFilters } from "./feed.js";
import { sessionName } from "./filters.js";
import { clockOf, countOf, momentOf, numberOf } from "./format.js";
import { actionLink, openInPanel } from "./link.js";
import { policyLink } from "./policy.js";
import { state, whenChanged } from "./state.js";
import { visible } from "./text.js";

const MOST_LISTED = 8;

// The first few, with a word on the rest.
function shortList(title, items, toElement) {
  return items.length > 0 && section(title, html("ul", { class: "links" }, items.slice(0, MOST_LISTED).map((item) => toElement(item))),
    items.length > MOST_LISTED && html("p", { class: "remark" }, `and ${numberOf(items.length - MOST_LISTED)} earlier`));
}

function endingOf({ ending, status, ended_by: limit }) {
  if (ending === "limit") return `limit on ${limit}`;
  return ending === "exited" ? `exit ${status}` : ending;
}

function sessionLink(session) {
  const click = () => setFilters({ ...state.filters, session: session.id });
  const particulars = [momentOf(session.time), session.isolation, session.observe && "observing", `policy ${session.policy?.slice(0, 8)}`,
    `${session.user} on ${session.host}`];
  return html("li", {}, html("button", { type: "button", class: "link session", "data-key": `session ${session.id}`, click },
    html("span", {}, html("b", {}, visible(sessionName(session))), " · ", visible(session.agent)),
    html("span", { class: "outcome" }, visible(endingOf(session) ?? "")),
    html("small", {}, visible(particulars.filter(Boolean).join(" · ")))));
}

function hitItem({ id, time, message, count, action }) {
  const words = visible(count > 1 ? `${message} (${numberOf(count)} times)` : message);
  return html("li", { class: "hit" }, html("span", { class: "time", title: momentOf(time) }, clockOf(time)),
    html("p", {}, words, " ", state.actions.has(action)
      && html("button", { type: "button", class: "inline", "data-key": `hit ${id}`, click: () => openInPanel(action) }, `Action ${action}`)));
}

// `decided` are its actions, latest first.
function policyItem([hash, decided]) {
  return html("li", { class: "policy" }, policyLink(hash),
    html("span", { class: "outcome" }, `${countOf(decided.length, "action")} from ${momentOf(decided.at(-1).time)}`));
}

function tile(count, label, kind) {
  return html("li", { class: count ? kind : "" }, html("b", {}, numberOf(count)), ` ${label}`);
}

function listRefusals() {
  byId("rows").focus();
  setFilters({ ...state.filters, verdict: "deny" });
}

function summaryOf() {
  const actions = [...state.actions.values()].sort((a, b) => b.id - a.id);
  const refusals = actions.filter(isRefusal);
  const refused = refusals.filter((action) => action.verdict === "deny").length;
  const answered = actions.filter((action) => action.approver);
  const sessionIds = new Set(actions.map((action) => action.session));
  return [
    html("div", { class: "bar" }, html("h2", {}, "Summary"), html("p", {}, `of ${state.more ? "the latest " : ""}${countOf(actions.length, "action")}`)),
    html("ul", { class: "tiles" },
      tile(actions.filter((action) => action.verdict === "allow").length, "allowed", "allow"),
      tile(refused, "refused", "deny"),
      refusals.length > refused && tile(refusals.length - refused, "would refuse", "held"),
      tile(answered.filter((action) => action.verdict === "allow").length, "approved", "approved")),
    shortList("Refusals", refusals, (action) => actionLink(action, groundsOf(action))),
    !state.filters.verdict && (state.more || refused > MOST_LISTED)
      && html("button", { type: "button", class: "all", "data-key": "refusals", click: listRefusals }, "List all refusals"),
    shortList("Answered by a person", answered,
      (action) => actionLink(action, `${action.verdict === "allow" ? "approved" : "refused"}, ${action.approver}`)),
    shortList("Limits that were hit", state.overview.limit_hits.filter(({ session }) => sessionIds.has(session)), hitItem),
    shortList("Policies", [...Map.groupBy(actions.filter(({ policy }) => policy), ({ policy }) => policy)], policyItem),
    shortList("Sessions", state.overview.sessions.filter(({ id }) => sessionIds.has(id)), sessionLink),
  ];
}

export function startSummary() {
  whenChanged("actions overview selection", () => refill(byId("summary"), state.loaded && state.overview && !state.selection && summaryOf()));
}
