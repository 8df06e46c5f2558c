// Reads the actions that match the filters, and keeps them, the prompts and the budgets up to date.
import { isUnderWay } from "./action.js";
import { refreshSelection } from "./selection.js";
import { changed, state } from "./state.js";

const PAGE_ROWS = 1000;
const MOST_LIVE_ROWS = 10000; // beyond those that were asked for, so that a page can stay open
const MOST_PARENTS = 100; // that are read for a tree at one time
const POLL_INTERVAL = 400;
const IDLE_POLL_INTERVAL = 3000;
const BUDGET_INTERVAL = 2000;

// One for each setting of the filters. An answer to an older one is dropped.
let query = null;
let selectionIsStale = false;
let search = null; // an AbortController, for the latest reading of actions
let budgetsDueAt = Infinity;
let budgetsReadAt = -Infinity;

const withoutBlanks = (filters) => Object.fromEntries(Object.entries(filters).filter(([, value]) => value));

function merge(actions) {
  for (const action of actions) state.actions.set(action.id, action);
}

function setProblem(message) {
  state.problem = message;
  changed("status");
}

function setSearching(isSearching) {
  state.isSearching = isSearching;
  changed("search");
}

async function readBudgets() {
  const mine = query;
  const { session, since, until } = mine.filters;
  budgetsDueAt = Infinity;
  const budgets = await state.source.budgets(withoutBlanks({ session, since, until }))
    .catch((error) => ({ budgets: [], problem: error.message }));
  budgetsReadAt = performance.now();
  if (mine !== query) return;
  state.budgets = budgets;
  budgetsDueAt = Math.min(budgetsDueAt, budgetsReadAt + (budgets.holds_for ?? Infinity));
  changed("budgets");
}

async function readAncestors() {
  const mine = query;
  const isKnown = (id) => state.actions.has(id) || state.ancestors.has(id) || mine.parentsSought.has(id);
  const parents = new Set([...state.actions.values()].map((action) => action.parent).filter((id) => id && !isKnown(id)));
  for (const id of [...parents].reverse().slice(0, state.source.isLive ? MOST_PARENTS : undefined)) {
    if (isKnown(id)) continue;
    mine.parentsSought.add(id);
    const found = await state.source.action(id).catch(() => null); // it may have been pruned
    if (mine !== query) return;
    for (const action of found ? [...found.ancestors, found.action] : []) state.ancestors.set(action.id, action);
  }
  if (parents.size) changed("actions");
}

async function actionsChanged() {
  changed("actions");
  if (state.asTree) await readAncestors();
}

export function arrange(asTree) {
  state.asTree = asTree;
  return query ? actionsChanged() : changed("actions");
}

async function readActions() {
  const mine = { filters: state.filters, cursor: null, room: MOST_LIVE_ROWS, parentsSought: new Set() };
  search?.abort();
  const { signal } = (search = new AbortController());
  setSearching(true);
  const page = await state.source.actions(mine.filters, { limit: PAGE_ROWS }, signal).catch((error) => ({ error }));
  if (signal.aborted) return;
  setSearching(false);
  if (page.error) {
    // The rows stay those of the last filters that could be read, and stay live.
    setProblem(page.error.message);
    return;
  }
  query = Object.assign(mine, { cursor: page.cursor });
  Object.assign(state, { actions: new Map(), ancestors: new Map(), more: page.more, loaded: true });
  merge(page.actions);
  setProblem("");
  await Promise.all([actionsChanged(), readBudgets()]);
}

export function setFilters(filters) {
  state.filters = withoutBlanks(filters);
  changed("filters");
  return readActions();
}

const sortedIds = () => [...state.actions.keys()].sort((a, b) => a - b);

export async function readEarlier() {
  const mine = query;
  try {
    const page = await state.source.actions(mine.filters, { limit: PAGE_ROWS, before: sortedIds()[0] });
    if (mine !== query) return;
    merge(page.actions);
    mine.room += page.actions.length;
    state.more = page.more;
    await actionsChanged();
  } catch (error) {
    setProblem(error.message);
  }
}

function dropOldest(room) {
  if (state.actions.size <= room) return;
  for (const id of sortedIds().slice(0, -room)) state.actions.delete(id);
  state.more = true;
}

export async function readOverview() {
  state.overview = await state.source.overview();
  changed("overview");
}

async function readChanges() {
  const mine = query;
  const changes = await state.source.changes(mine.filters, mine.cursor);
  state.prompts = changes.prompts ?? [];
  changed("prompts");
  if (changes.overview_changed) await readOverview();
  if (mine !== query) return;
  const hasMoved = changes.cursor !== mine.cursor;
  if (changes.reload) {
    if (!state.isSearching) await readActions();
  } else if (changes.actions.length || changes.gone.length) {
    // The outcome of an action from before the rows that are loaded would leave a gap below it.
    const earliest = state.more ? sortedIds()[0] : 0;
    for (const id of changes.gone) state.actions.delete(id);
    merge(changes.actions.filter((action) => action.id >= earliest));
    dropOldest(mine.room);
    await actionsChanged();
  }
  if (!changes.reload) mine.cursor = changes.cursor;
  if (hasMoved && !changes.reload) budgetsDueAt = 0;
  selectionIsStale ||= hasMoved || changes.reload;
  if (selectionIsStale && state.selection?.action && isUnderWay(state.selection.action))
    selectionIsStale = !(await refreshSelection());
  if (performance.now() > Math.max(budgetsDueAt, budgetsReadAt + BUDGET_INTERVAL)) await readBudgets();
}

export async function follow() {
  let outage = "";
  try {
    if (!state.overview) await readOverview();
    if (!query && !state.isSearching) await readActions();
    if (query) await readChanges();
  } catch (error) {
    outage = error.message;
  }
  if (outage !== state.outage) {
    state.outage = outage;
    changed("status");
  }
  setTimeout(follow, outage || !query || document.hidden ? IDLE_POLL_INTERVAL : POLL_INTERVAL);
}
