// The actions, by time or as a tree. Only the rows in view exist as elements.
import { badge, groundsOf, isRefusal, laneOf, outcomeOf, verdictOf, wentWrong } from "./action.js";
import { byId, classes, html, refill } from "./dom.js";
import { arrange, readEarlier } from "./feed.js";
import { clockOf, countOf, dateOf, momentOf } from "./format.js";
import { select } from "./selection.js";
import { shownActions, state, whenChanged } from "./state.js";
import { visible } from "./text.js";
import { rowsAsTree, rowsByTime } from "./tree.js";

const ROW_HEIGHT = 28; // as in page.css
const SPARE_ROWS = 8;
const MOST_INDENTS = 12;

const scroller = byId("rows");
const foldedIds = new Set();
let listRows = [];
let spansDays = false;
let cursorId = null;
let revealedId = null;
let viewHeight = 0; // as it was last drawn

const indexOfId = (id) => listRows.findIndex((row) => row.action.id === id);

const reachesEnd = () => scroller.scrollTop + Math.max(viewHeight, scroller.clientHeight) >= (listRows.length - 0.5) * ROW_HEIGHT;

function rowElement({ action, depth, below, place, siblings }, index) {
  const { selection, asTree } = state;
  const isCited = selection?.cited.has(action.id);
  const grounds = groundsOf(action);
  const row = html("div", {
    id: `row-${action.id}`,
    "data-id": action.id,
    role: asTree ? "treeitem" : "option",
    class: classes("row", verdictOf(action), isCited && "cited", action.id === cursorId && "cursor", !state.actions.has(action.id) && "context"),
    "aria-selected": String(action.id === selection?.id),
    "aria-posinset": place,
    "aria-setsize": siblings,
    "aria-level": asTree && depth + 1,
    "aria-expanded": below > 0 && String(!foldedIds.has(action.id)),
  },
  html("span", { class: "id" }, action.id),
  html("span", { class: "time" }, spansDays ? momentOf(action.time).slice(5) : clockOf(action.time)),
  html("span", {}, badge(action)),
  html("span", { class: "what" },
    asTree && html("span", { class: "fold", "aria-hidden": "true" }),
    html("span", { class: `tag ${laneOf(action).key}` }, action.action === "tool:call" ? "tool" : laneOf(action).tag),
    html("code", {}, visible(action.summary ?? "")),
    isCited && html("span", { class: "badge cited" }, "decided it"),
    grounds && html("span", { class: "grounds" }, visible(grounds))),
  html("span", { class: classes("outcome", wentWrong(action) && "wrong") }, outcomeOf(action)),
  html("span", { class: "agent" }, visible(action.agent ?? "")));
  row.style.top = `${index * ROW_HEIGHT}px`;
  row.style.setProperty("--depth", Math.min(depth ?? 0, MOST_INDENTS));
  return row;
}

function drawRows() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const count = Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  refill(byId("sheet"), listRows.slice(first, first + count).map((row, at) => rowElement(row, first + at)));
  if (byId(`row-${cursorId}`)) scroller.setAttribute("aria-activedescendant", `row-${cursorId}`);
  else scroller.removeAttribute("aria-activedescendant");
}

function drawCount() {
  const { actions, more, loaded, asTree, filters, source } = state;
  refill(byId("count"), loaded && `${more ? "the latest " : ""}${countOf(actions.size, "action")}`);
  if (!more && document.activeElement === byId("earlier")) scroller.focus();
  byId("earlier").hidden = !more;
  byId("as-list").setAttribute("aria-pressed", !asTree);
  byId("as-tree").setAttribute("aria-pressed", asTree);
  scroller.setAttribute("role", asTree ? "tree" : "listbox");
  scroller.classList.toggle("dated", spansDays);
  const nothing = Object.keys(filters).length ? "No action matches these filters."
    : source.isLive ? "Nothing has been recorded yet. Actions appear here as they happen." : "This file holds no actions.";
  refill(byId("empty"), loaded && !listRows.length && nothing);
}

function buildRows() {
  const actions = shownActions();
  spansDays = actions.length > 0 && dateOf(actions[0].time) !== dateOf(actions.at(-1).time);
  if (!state.asTree) return rowsByTime(actions);
  const all = new Map([...state.ancestors.values(), ...(state.selection?.ancestors ?? []), ...actions].map((action) => [action.id, action]));
  return rowsAsTree([...all.values()].sort((a, b) => a.id - b.id), foldedIds);
}

// At its end the list follows what arrives, unless an action is open. Elsewhere the cursor's row,
// or else the first in view, stays where it is.
function drawList() {
  const { scrollTop, clientHeight } = scroller;
  const cursor = indexOfId(cursorId);
  const isInView = cursor >= 0 && (cursor + 1) * ROW_HEIGHT > scrollTop && cursor * ROW_HEIGHT < scrollTop + clientHeight;
  const anchor = isInView ? cursor : Math.floor(scrollTop / ROW_HEIGHT);
  const anchorId = listRows[anchor]?.action.id;
  const usesKeys = isInView && scroller.matches(":focus-visible");
  const follows = reachesEnd() && !state.selection && !(usesKeys && cursor < listRows.length - 1);

  listRows = buildRows();
  drawCount();
  byId("sheet").style.height = `${listRows.length * ROW_HEIGHT}px`;
  const moved = indexOfId(anchorId);
  if (follows && usesKeys) cursorId = listRows.at(-1)?.action.id;
  scroller.scrollTop = moved < 0 || follows ? scroller.scrollHeight : scrollTop + (moved - anchor) * ROW_HEIGHT;
  drawRows();
}

function moveCursor(index) {
  const at = Math.max(0, Math.min(listRows.length - 1, index));
  if (!listRows[at]) return;
  cursorId = listRows[at].action.id;
  scroller.scrollTop = Math.min(at * ROW_HEIGHT, Math.max(scroller.scrollTop, (at + 1) * ROW_HEIGHT - scroller.clientHeight));
  drawRows();
}

function revealSelection() {
  const id = state.selection?.id ?? null;
  const isNew = id !== revealedId;
  revealedId = id;
  if (isNew) for (const ancestor of state.selection?.ancestors ?? []) foldedIds.delete(ancestor.id);
  drawList();
  if (isNew && indexOfId(id) >= 0) moveCursor(indexOfId(id));
}

function setFolded(id, isFolded) {
  if (isFolded) foldedIds.add(id);
  else foldedIds.delete(id);
  drawList();
}

function selectRefusal(index) {
  if (index < 0) return;
  moveCursor(index);
  select(cursorId);
}

function onListKey(event) {
  const at = indexOfId(cursorId);
  const row = listRows[at];
  const from = row ? at : Math.min(listRows.length, Math.floor((scroller.scrollTop + scroller.clientHeight) / ROW_HEIGHT));
  const page = Math.floor(scroller.clientHeight / ROW_HEIGHT) - 1;
  const isOpen = row?.below > 0 && !foldedIds.has(cursorId);
  const keys = {
    ArrowDown: () => moveCursor(from + 1),
    ArrowUp: () => moveCursor(from - 1),
    PageDown: () => moveCursor(from + page),
    PageUp: () => moveCursor(from - page),
    Home: () => moveCursor(0),
    End: () => moveCursor(Infinity),
    ArrowRight: () => row?.below && (isOpen ? moveCursor(at + 1) : setFolded(cursorId, false)),
    ArrowLeft: () => (isOpen ? setFolded(cursorId, true) : row?.depth && moveCursor(indexOfId(row.action.parent))),
    Enter: () => row && select(cursorId),
    " ": () => row && select(cursorId),
    n: () => selectRefusal(listRows.findIndex(({ action }, index) => index > at && isRefusal(action))),
    p: () => selectRefusal(listRows.findLastIndex(({ action }, index) => (!row || index < at) && isRefusal(action))),
    t: () => arrange(!state.asTree),
  };
  if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
}

// On the press, since a live row may be replaced before the release.
function onListPress(event) {
  const element = event.target.closest(".row");
  if (!element || event.button !== 0) return;
  cursorId = Number(element.dataset.id);
  if (event.target.matches("[aria-expanded] .fold")) setFolded(cursorId, !foldedIds.has(cursorId));
  else select(cursorId);
}

// A prompt or a budget that appears takes room from the list, which must not lose its end by that.
function onListResize() {
  if (reachesEnd()) scroller.scrollTop = scroller.scrollHeight;
  viewHeight = scroller.clientHeight;
  drawRows();
}

export function startList() {
  scroller.addEventListener("scroll", drawRows);
  scroller.addEventListener("keydown", onListKey);
  scroller.addEventListener("mousedown", onListPress);
  new ResizeObserver(onListResize).observe(scroller);
  byId("earlier").addEventListener("click", readEarlier);
  byId("as-list").addEventListener("click", () => arrange(false));
  byId("as-tree").addEventListener("click", () => arrange(true));
  whenChanged("actions", drawList);
  whenChanged("search", () => byId("log").setAttribute("aria-busy", state.isSearching));
  whenChanged("selection", revealSelection);
  drawList();
}
