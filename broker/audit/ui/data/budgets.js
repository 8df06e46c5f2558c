// Each budget's use over time, under the lanes and on their axis.
import { byId, classes, html, refill, svg } from "./dom.js";
import { durationOf, momentOf, numberOf } from "./format.js";
import { state } from "./state.js";
import { plain, visible } from "./text.js";

const BUDGET_HEIGHT = 40;
const MOST_BUDGETS = 50;

// When one last changed, which may be after the last action, as events leave its window. Filters
// that the budgets know nothing of leave the axis to the actions.
export function budgetsEnd() {
  if (Object.keys(state.filters).some((name) => !["session", "since"].includes(name))) return -Infinity;
  const changes = (state.budgets?.budgets ?? []).filter(({ points }) => points.length > 1).map(({ points }) => Date.parse(points.at(-1)[0]));
  return Math.max(...changes);
}

// Within the axis: the value at its start, then each change.
function stepsOf(budget, scale) {
  const points = budget.points.map(([time, value]) => ({ time: new Date(time).getTime(), value: Number(JSON.stringify(value)) }));
  const start = Math.max(scale.start, Date.parse(state.budgets.from) || 0);
  const before = points.findLast((point) => point.time < start);
  const end = scale.end + 1; // an action's time is rounded
  return [{ time: start, value: before?.value ?? 0 }, ...points.filter(({ time }) => time >= start && time <= end)];
}

function budgetChart({ limit, steps, peak }, scale, width) {
  const floor = BUDGET_HEIGHT - 4;
  const heightOf = (value) => (floor - (value / Math.max(limit, peak, 1)) * (floor - 6)).toFixed(1);
  const placeOf = (step) => scale.placeOf(step.time).toFixed(1);
  const end = width - 4;
  const line = `M${placeOf(steps[0])} ${heightOf(steps[0].value)}${steps.map((step) => `H${placeOf(step)}V${heightOf(step.value)}`).join("")}H${end}`;
  return svg("svg", { width, height: BUDGET_HEIGHT, "aria-hidden": "true" },
    svg("path", { class: "area", d: `${line}V${floor}H${placeOf(steps[0])}Z` }),
    svg("path", { class: "limit", d: `M${scale.left} ${heightOf(limit)}H${end}` }),
    svg("path", { class: "use", d: line }));
}

function budgetRow(use, scale, width) {
  const { budget, limit, peak } = use;
  const decided = state.selection?.action?.rules?.includes(budget.rule);
  const hint = [budget.rule, budget.key, budget.description, budget.text].filter(Boolean).map(plain).join("\n");
  return html("li", { class: classes("track", peak >= limit && "spent", decided && "decided"), title: hint },
    html("div", { class: "label" },
      html("b", {}, visible(budget.rule), budget.key && [" · ", visible(budget.key)]),
      html("small", {}, `peak ${numberOf(peak)} of ${numberOf(limit)} in ${durationOf(budget.window * 1000)}`)),
    budgetChart(use, scale, width));
}

export function drawBudgets(scale, width) {
  const { budgets = [], partial, starts_late: startsLate, from, problem } = (scale && state.budgets) || {};
  const uses = budgets.map((budget) => {
    const steps = stepsOf(budget, scale);
    return { budget, steps, limit: Number(JSON.stringify(budget.limit)), peak: steps.reduce((most, step) => Math.max(most, step.value), 0) };
  }).sort((a, b) => b.peak / (b.limit || 1) - a.peak / (a.limit || 1));
  const remarks = [
    problem && `The budgets cannot be shown: ${plain(problem)}`,
    uses.length > MOST_BUDGETS && `These are the ${MOST_BUDGETS} fullest of ${numberOf(uses.length)} budgets.`,
    uses.length > 0 && startsLate && Date.parse(from) > scale.start && `The budgets are charted from ${momentOf(from)}.`,
    partial && "Some budgets, or pruned events, are missing from this chart.",
  ].filter(Boolean);
  refill(byId("budgets"), uses.slice(0, MOST_BUDGETS).map((use) => budgetRow(use, scale, width)),
    remarks.map((remark) => html("li", { class: "remark" }, remark)));
}
