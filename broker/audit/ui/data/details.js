// The panel, while an action is selected.
import { badge, isRefusal, outcomeOf, verdictOf } from "./action.js";
import { byId, facts, html, refill, section } from "./dom.js";
import { setFilters } from "./feed.js";
import { dateOf, durationOf, momentOf, preciseClockOf, zoneOf } from "./format.js";
import { actionLink } from "./link.js";
import { policyLink } from "./policy.js";
import { select } from "./selection.js";
import { state, whenChanged } from "./state.js";
import { lines, members, visible } from "./text.js";
import { whySection } from "./why.js";

export function closeDetails() {
  if (byId("panel").contains(document.activeElement)) byId("rows").focus({ preventScroll: true });
  select(null);
}

function headingOf({ id, action, problem }) {
  return [
    html("div", { class: "bar" }, html("h2", {}, `Action ${id}`), action && badge(action),
      html("button", { type: "button", class: "close", "data-key": "close", click: closeDetails }, "Close")),
    problem && html("p", { class: "problem" }, visible(problem)),
    action && html("p", { class: "headline" }, html("code", {}, visible(action.summary ?? ""))),
    action?.reason && html("p", { class: `reason ${verdictOf(action)}` }, lines(action.reason)),
  ];
}

const optional = (text) => text && visible(text);

function approvalSection({ id, answer, answered, user, by, via, reason, seconds, scope, rules, revoked, revoked_by: revoker }) {
  const grant = seconds && `${durationOf(seconds * 1000)}, for ${scope === "rules" ? "all that only these rules forbid" : "this request"}`;
  return section(`Approval ${id}`, facts([
    ["answer", { allow: "allowed", deny: "refused" }[answer] ?? "none"],
    ["by", user && visible(by && by !== user ? `${by} (user ${user})` : user)],
    ["at", answered && `${momentOf(answered)}, through ${via}`],
    ["reason", optional(reason)],
    ["granted", grant || null],
    ["revoked", revoked && visible(`${momentOf(revoked)} by ${revoker}`)],
    ["rules", optional([rules ?? []].flat().join(", "))],
  ]));
}

function recordSection(action, session) {
  const sessionLink = html("button", {
    type: "button", class: "inline", "data-key": "session", title: "List this session's actions", click: () => setFilters({ session: action.session }),
  }, visible([action.session, session?.name].filter(Boolean).join(", ")));
  const took = action.ended && `, after ${durationOf(Math.max(0, Date.parse(action.ended) - Date.parse(action.time)))}`;
  return section("Record", facts([
    ["action", action.action],
    ["time", `${dateOf(action.time)} ${preciseClockOf(action.time)} ${zoneOf(action.time)}`],
    ["outcome", outcomeOf(action) && outcomeOf(action) + (took ?? "")],
    ["rules", optional(action.rules?.join(", "))],
    ["secrets", optional(action.secrets?.join(", "))],
    ["agent", optional(action.agent)],
    ["session", sessionLink],
    ["isolation", optional(session?.isolation)],
    ["policy", action.policy && policyLink(action.policy)],
    ["held as", action.held_as],
  ]));
}

function bodyOf({ action, ancestors, children, more_children: moreChildren, approval, session, why, whyRemark }) {
  const links = (actions) => html("ul", { class: "links" }, actions.map((each) => actionLink(each)));
  const unexplained = whyRemark ?? (!why && isRefusal(action) && `This file does not explain it. Ask \`weir log why ${action.id}\`.`);
  return [
    approval && action.verdict && approvalSection(approval),
    why && whySection(why),
    unexplained && section("Why", html("p", { class: "remark" }, visible(unexplained))),
    ancestors.length > 0 && section("Under", links(ancestors)),
    recordSection(action, session),
    action.input && section("Input", facts(members(action.input, visible))),
    action.output && section("Output", facts(members(action.output, visible))),
    action.abridged && html("p", { class: "remark" }, "Its input or output is too long for this file. `weir log --json` has all of it."),
    children.length > 0 && section(moreChildren ? `The first ${children.length} that it started` : "It started", links(children)),
  ];
}

export function startDetails() {
  let shownId = null;
  whenChanged("selection", () => {
    const { selection } = state;
    byId("panel").classList.toggle("open", Boolean(selection));
    refill(byId("heading"), selection && headingOf(selection));
    refill(byId("details"), selection?.action && bodyOf(selection));
    if (shownId !== selection?.id) byId("panel").scrollTop = 0;
    shownId = selection?.id;
  });
}
