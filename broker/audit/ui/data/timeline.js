// The lanes. They repeat what the list has, which is how a keyboard or a screen reader gets at it.
import { LANES, VERDICT_WORDS, isUnderWay, laneOf, verdictOf } from "./action.js";
import { budgetsEnd, drawBudgets } from "./budgets.js";
import { byId, classes, html, refill, svg } from "./dom.js";
import { setFilters } from "./feed.js";
import { clockOf, countOf, dateOf, durationOf, momentOf, numberOf, preciseClockOf, zoneOf } from "./format.js";
import { makeScale, ticksOf } from "./scale.js";
import { select } from "./selection.js";
import { shownActions, state, whenChanged } from "./state.js";
import { plain } from "./text.js";

const TIER_HEIGHT = 11;
const LANE_MARGIN = 6;
const AXIS_HEIGHT = 22;
const LEAST_WIDTH = 5;
const TICK_SPACING = 110;
const REACH = 14; // of a click, in pixels from a mark
const LEAST_DRAG = 6;

const laneHeight = (lane) => lane.depth * TIER_HEIGHT + 2 * LANE_MARGIN;
const laneTop = (lane) => LANES.slice(0, LANES.indexOf(lane)).reduce((top, above) => top + laneHeight(above), AXIS_HEIGHT);
const CHART_HEIGHT = laneTop(LANES.at(-1)) + laneHeight(LANES.at(-1));

let drawn = { marks: [], scale: null };

// An action takes the first tier of its lane that is free, or else the one that is free soonest.
function placeMarks(actions, scale) {
  const tiers = new Map(LANES.map((lane) => [lane, { top: laneTop(lane), ends: Array(lane.depth).fill(-Infinity) }]));
  return actions.map((action) => {
    const { top, ends } = tiers.get(laneOf(action));
    const left = scale.placeOf(Date.parse(action.time));
    const end = isUnderWay(action) ? scale.right + LEAST_WIDTH : scale.placeOf(Date.parse(action.ended ?? action.time));
    const verdict = verdictOf(action);
    const right = verdict === "allow" ? Math.max(end, left + LEAST_WIDTH) : left + LEAST_WIDTH;
    const free = ends.findIndex((taken) => taken + 1 <= left);
    const tier = free >= 0 ? free : ends.indexOf(Math.min(...ends));
    ends[tier] = Math.max(ends[tier], right);
    return { action, verdict, left, right, x: left + LEAST_WIDTH / 2, y: top + LANE_MARGIN + (tier + 0.5) * TIER_HEIGHT };
  });
}

// A verdict has a shape as well as a colour.
function shapeOf({ action, verdict, left, right, x, y }) {
  const attributes = { class: classes("mark", verdict, laneOf(action).key, isUnderWay(action) && "open"), "data-id": action.id };
  if (verdict === "deny") return svg("path", { ...attributes, d: `M${x - 6} ${y}l6 -6l6 6l-6 6z` });
  if (verdict !== "allow") return svg("circle", { ...attributes, cx: x, cy: y, r: 4 });
  return svg("rect", { ...attributes, x: left, y: y - 4, width: right - left, height: 8, rx: 2 });
}

// Of marks that would cover each other only one is drawn, so the picture's size is bounded.
function shapesOf(marks) {
  const distinct = new Map(marks.map((mark) => [`${mark.verdict} ${mark.y} ${mark.left >> 1} ${mark.right >> 1}`, mark]));
  return [...distinct.values()].sort((a, b) => (a.verdict !== "allow") - (b.verdict !== "allow")).map(shapeOf);
}

function highlightsOf(marks) {
  const chosen = marks.find((mark) => mark.action.id === state.selection?.id);
  if (!chosen) return [];
  const ring = (mark, kind) => svg("rect", {
    class: `ring ${kind}`, "data-id": mark.action.id, x: mark.left - 5, y: mark.y - 7.5, width: mark.right - mark.left + 10, height: 15, rx: 7.5,
  });
  const cited = marks.filter((mark) => state.selection.cited.has(mark.action.id) && mark !== chosen);
  const thread = ({ right, y }) => svg("path", {
    class: "thread", d: `M${right} ${y}Q${(right + chosen.x) / 2} ${Math.min(y, chosen.y) - 26} ${chosen.x} ${chosen.y}`,
  });
  return [cited.map(thread), cited.map((mark) => [ring(mark, "cited"), shapeOf(mark)]), ring(chosen, "chosen"), shapeOf(chosen)];
}

function axisOf(scale) {
  const isDated = (ticks, at) => dateOf(scale.start) !== dateOf(scale.end) && (at === 0 || dateOf(ticks[at].time) !== dateOf(ticks[at - 1].time));
  const ticks = ticksOf(scale, TICK_SPACING).map(({ time, place: x, step }, at, all) => {
    const clock = step < 1000 ? preciseClockOf(time) : step < 60000 ? clockOf(time) : clockOf(time).slice(0, -3);
    const anchor = x < scale.left + TICK_SPACING / 3 ? "start" : x > scale.right - TICK_SPACING / 3 ? "end" : "middle";
    return [svg("path", { class: "grid", d: `M${x} ${AXIS_HEIGHT - 4}V${CHART_HEIGHT}` }),
      svg("text", { class: "tick", x, y: 12, "text-anchor": anchor }, isDated(all, at) ? `${dateOf(time).slice(5)} ${clock}` : clock)];
  });
  const cuts = scale.cuts.filter(({ left, right }) => right - left > 12).map(({ left, right, duration }) => [
    svg("rect", { class: "cut", x: left + 6, y: AXIS_HEIGHT, width: right - left - 9, height: CHART_HEIGHT - AXIS_HEIGHT }),
    right - left > 26 && svg("text", { class: "skipped", x: (left + right) / 2 + 1, y: CHART_HEIGHT - 5, "text-anchor": "middle" },
      durationOf(duration).split(" ")[0]),
  ]);
  return [cuts, ticks];
}

function laneLabel(lane, actions) {
  const label = html("div", { class: `lane ${lane.key}` }, html("b", {}, lane.title),
    html("small", {}, numberOf(actions.filter((action) => laneOf(action) === lane).length)));
  label.style.height = `${laneHeight(lane)}px`;
  return label;
}

function drawTimeline() {
  const actions = shownActions();
  const [labels, plot] = byId("lanes").children;
  const width = plot.clientWidth;
  const times = actions.flatMap((action) => [Date.parse(action.time), Date.parse(action.ended ?? action.time)]);
  const end = times.reduce((latest, time) => Math.max(latest, time), -Infinity);
  if (times.length && budgetsEnd() > end) times.push(budgetsEnd());
  const scale = times.length ? makeScale(times, 10, width - 20) : null;
  const marks = scale ? placeMarks(actions, scale) : [];
  drawn = { marks, scale };

  const until = scale && (dateOf(scale.start) === dateOf(scale.end) ? clockOf : momentOf)(scale.end);
  refill(byId("period"), scale && `${momentOf(scale.start)} to ${until} ${zoneOf(scale.end)}`);
  refill(labels, LANES.map((lane) => laneLabel(lane, actions)));
  plot.replaceChildren(svg("svg",
    { width, height: CHART_HEIGHT, role: "img", "aria-label": `${countOf(actions.length, "action")} over time, as in the list below` },
    scale && axisOf(scale),
    LANES.map((lane) => svg("path", { class: "rule", d: `M0 ${laneTop(lane) + 0.5}H${width}` })),
    svg("g", { class: state.selection?.cited.size ? "faded" : "" }, shapesOf(marks)),
    highlightsOf(marks)));
  drawBudgets(scale, width);
}

// A refusal wins over the long bar of the command that it lies on.
function markNear(x, y) {
  let nearest = null;
  let least = REACH;
  for (const mark of drawn.marks) {
    const distance = Math.hypot(Math.max(mark.left - x, 0, x - mark.right), mark.y - y) - (mark.verdict === "allow" ? 0 : 3);
    if (distance <= least) [nearest, least] = [mark, distance];
  }
  return nearest;
}

// A click selects, and a drag narrows the filters to that period.
function watchPointer(plot, brush) {
  let from = null;
  const pointOf = (event) => {
    const box = plot.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  const isDrag = (x) => from !== null && Math.abs(x - from) >= LEAST_DRAG;
  function stop() {
    from = null;
    brush.hidden = true;
  }
  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !drawn.scale) return;
    [from] = pointOf(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const [x, y] = pointOf(event);
    const mark = !isDrag(x) && markNear(x, y);
    plot.classList.toggle("over-mark", Boolean(mark));
    plot.title = mark ? `${clockOf(mark.action.time)} ${VERDICT_WORDS[mark.verdict]}: ${plain(mark.action.summary)}` : "Drag to choose a period";
    brush.hidden = !isDrag(x);
    Object.assign(brush.style, { left: `${plot.offsetLeft + Math.min(x, from)}px`, width: `${Math.abs(x - from)}px` });
  });
  plot.addEventListener("pointerup", (event) => {
    const [x, y] = pointOf(event);
    if (isDrag(x) && drawn.scale) {
      const timeAt = (place, round) => new Date(round(drawn.scale.timeAt(place))).toISOString();
      setFilters({ ...state.filters, since: timeAt(Math.min(x, from), Math.floor), until: timeAt(Math.max(x, from), (time) => Math.ceil(time) + 1) });
    } else if (from !== null) {
      select(markNear(x, y)?.action.id ?? null);
    }
    stop();
  });
  plot.addEventListener("pointercancel", stop);
}

export function startTimeline() {
  const plot = html("div", { id: "plot" });
  const brush = html("div", { id: "brush", hidden: true });
  byId("lanes").append(html("div", { class: "label" }), plot, brush);
  watchPointer(plot, brush);
  whenChanged("actions selection budgets", drawTimeline);
  let width = null;
  new ResizeObserver(() => {
    if (width !== plot.clientWidth) requestAnimationFrame(drawTimeline);
    width = plot.clientWidth;
  }).observe(plot);
}
