// The form of filters.
import { VERDICT_WORDS } from "./action.js";
import { byId, html, refill } from "./dom.js";
import { setFilters } from "./feed.js";
import { momentOf } from "./format.js";
import { state, whenChanged } from "./state.js";
import { plain } from "./text.js";

const TYPING_PAUSE = 200;

export const sessionName = (session) => session.name || session.id.slice(0, 8);

// By filter, pairs of a value and its label.
function choicesOf({ agents = [], actions = [], rules = [], sessions = [] }) {
  const asTheyAre = (values) => values.map((value) => [value, value]);
  return {
    verdict: Object.entries(VERDICT_WORDS),
    action: asTheyAre(actions),
    rule: asTheyAre(rules),
    agent: asTheyAre(agents),
    session: sessions.map((session) => [session.id, `${sessionName(session)} · ${session.agent} · ${momentOf(session.time)}`]),
  };
}

function drawChoices() {
  for (const [name, choices] of Object.entries(choicesOf(state.overview ?? {}))) {
    const chosen = state.filters[name] ?? "";
    if (chosen && !choices.some(([value]) => value === chosen)) choices.push([chosen, chosen]);
    const control = byId("filters").elements[name];
    refill(control, new Option("any", ""), choices.map(([value, label]) => html("option", { value }, plain(label))));
    control.value = chosen;
  }
}

function drawFilters() {
  drawChoices();
  for (const control of byId("filters").querySelectorAll("input, select")) {
    const value = state.filters[control.name] ?? "";
    if (control.value !== value) control.value = value;
    control.classList.toggle("set", value !== "");
  }
}

export function startFilters() {
  const form = byId("filters");
  let typing;
  function apply() {
    clearTimeout(typing);
    const filters = Object.fromEntries(new FormData(form));
    if (Object.entries(filters).some(([name, value]) => value !== (state.filters[name] ?? ""))) setFilters(filters);
  }
  form.addEventListener("change", apply);
  form.elements.text.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(apply, TYPING_PAUSE);
  });
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    setFilters({});
  });
  if (!state.source.isLive) form.elements.since.placeholder = form.elements.until.placeholder = "yyyy-mm-dd";
  whenChanged("overview", drawChoices);
  whenChanged("filters", drawFilters);
  drawFilters();
}
