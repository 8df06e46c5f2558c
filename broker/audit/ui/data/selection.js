// The action that the panel shows. `state.selection` has its `id`, the members of /api/action, `why`
// or `whyRemark`, and `cited`, the ids of the events that decided it. One that could not be read
// has only `id`, `cited` and `problem`.
import { changed, state } from "./state.js";

const WAIT_FOR_WHY = 200; // milliseconds, after which the rest is shown without it

let latestChoice = 0;
let shownChoice = 0;

function citedBy(whole) {
  return whole.conditions.flatMap((part) => [...part.events.map((event) => event.id), ...citedBy(part)]);
}

function showChoice(choice, selection) {
  if (choice !== latestChoice) return;
  shownChoice = choice;
  state.selection = selection && { ...selection, cited: new Set(selection.why?.explained.flatMap(citedBy)) };
  changed("selection");
}

async function readAction(id) {
  try {
    return await state.source.action(id);
  } catch (error) {
    if (error.status !== 404) throw error;
    // A request that was held has its verdict under a new id, which `why` knows.
    const why = await state.source.why(id).catch(() => Promise.reject(error));
    return state.source.action(why.id);
  }
}

async function readChoice(choice, id, session) {
  const found = await readAction(id);
  if (session && found.action.session !== session) return showChoice(choice, null);
  const known = state.selection?.id === found.action.id && state.selection.why;
  const selection = { ...found, id: found.action.id, why: known || null };
  if (known || !found.action.verdict) return showChoice(choice, selection);
  const waiting = setTimeout(() => showChoice(choice, { ...selection, whyRemark: "Working it out…" }), WAIT_FOR_WHY);
  const explanation = await state.source.why(selection.id).then((why) => ({ why }), (error) => ({ whyRemark: error.message }));
  clearTimeout(waiting);
  return showChoice(choice, { ...selection, ...explanation });
}

// With null, selects nothing. So it does if `session` is given and is not the action's, as when the
// history has been begun again.
export async function select(id, session) {
  const choice = ++latestChoice;
  if (id) await readChoice(choice, id, session).catch((error) => showChoice(choice, { id, problem: error.message }));
  else showChoice(choice, null);
}

// Reads it again. Returns false if another is being chosen.
export async function refreshSelection() {
  if (shownChoice !== latestChoice) return false;
  await select(state.selection.id, state.selection.action.session);
  return true;
}
