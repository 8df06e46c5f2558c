// What decided an action: each rule, its conditions, and the past events that they rest on.
import { classes, html, section } from "./dom.js";
import { actionLink } from "./link.js";
import { countOf } from "./format.js";
import { policyLink } from "./policy.js";
import { lines, visible } from "./text.js";

const WITHOUT_RULES = {
  fault: "Weir itself refused it, whatever the policy says.",
  observer: "The policy permits it, but it follows from what only --observe let through.",
  grant: "A configured MCP server needs no permit for this.",
  witness: "It had happened when Weir learnt of it, so no rule was asked.",
};

const ROLE_WORDS = { decided: "holds", passed: "does not hold, so it let this pass", nearest: "is among the nearest, but does not hold" };

function conditionItem(condition) {
  const value = String(condition.value ?? "-");
  return html("li", {},
    html("div", { class: "condition" },
      html("span", { class: `value is-${value}` }, value),
      html("code", {}, condition.clause && html("b", {}, `${condition.clause} `), visible(condition.text.replace(/\s*\n\s*/g, " ")))),
    html("div", { class: "below" },
      condition.operands.map(({ text, value: found }) => html("p", {}, html("code", {}, visible(text)), " is ", html("code", {}, visible(found)))),
      condition.reason && html("p", {}, visible(condition.reason)),
      condition.more_events && html("p", {}, "The latest of them:"),
      condition.events.length > 0 && html("ul", { class: "links cited" }, condition.events.map((event) => actionLink(event, event.event))),
      condition.left_out && html("p", {}, `It rests on ${countOf(condition.left_out, "event")} that this file leaves out.`),
      conditionList(condition)));
}

function conditionList({ conditions }) {
  return conditions.length > 0 && html("ul", { class: "conditions" }, conditions.map(conditionItem));
}

function ruleCard(rule, policy) {
  const place = `${rule.file}:${rule.line}`;
  return html("article", { class: classes("rule", rule.effect, rule.role) },
    html("h4", {}, `${rule.effect} `, rule.id !== place && [html("b", {}, visible(rule.id)), " "],
      rule.value === "error" ? "fails to evaluate" : ROLE_WORDS[rule.role]),
    html("p", { class: "place" }, policyLink(policy, visible(place), rule)),
    rule.text ? html("pre", {}, lines(rule.text)) : rule.description && html("p", {}, visible(rule.description)),
    conditionList(rule));
}

export function whySection(why) {
  const byDefault = why.verdict === "allow" && !why.would_deny ? "No rule forbids it, and it needs no permit." : "No rule permits it.";
  const sentence = why.decided_by === "default" ? byDefault : WITHOUT_RULES[why.decided_by];
  return section("Why", sentence && html("p", {}, sentence), why.explained.map((rule) => ruleCard(rule, why.policy)),
    why.notes.map((note) => html("p", { class: why.agrees === false ? "problem" : "remark" }, visible(note))));
}
