// What the page shows. Whoever changes a part names its topic to `changed`.

export const state = {
  source: null, // of server.js or report.js
  overview: null, // topic "overview"
  filters: {}, // "filters"
  asTree: false, // "actions", as are the next four
  loaded: false,
  actions: new Map(), // those that match the filters, by id
  ancestors: new Map(), // those that the tree needs besides
  more: false, // earlier ones match too
  selection: null, // "selection"; see selection.js
  isSearching: false, // "search": the actions are still those of earlier filters
  prompts: [], // "prompts"
  budgets: null, // "budgets"
  problem: "", // "status": of the latest thing that was asked for
  outage: "", // "status": why the page is not live
};

const listeners = [];

export function whenChanged(topics, listener) {
  listeners.push({ topics: topics.split(" "), listener });
}

export function changed(...names) {
  for (const { topics, listener } of listeners) if (names.some((name) => topics.includes(name))) listener();
}

// Oldest first. The selected action and those that decided it are there whatever the filters.
export function shownActions() {
  const { action, why } = state.selection ?? {};
  const extra = [action, ...(why?.deciding ?? [])].filter((each) => each && !state.actions.has(each.id));
  return [...state.actions.values(), ...new Map(extra.map((each) => [each.id, each])).values()].sort((a, b) => a.id - b.id);
}
