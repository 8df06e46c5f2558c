// The action that the panel shows. `state.selection` has its `id`, the members of /api/action, `why`
// or `whyProblem`, and `cited`, the ids of the events that decided it. One that could not be read
// has only `id`, `cited` and `problem`.
import { changed, state } from "./state.js";

let latestChoice = 0;

function citedBy(whole) {
  return (whole.conditions ?? []).flatMap((part) => [...part.events.map((event) => event.id), ...citedBy(part)]);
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

async function readSelection(id, previous) {
  const found = await readAction(id);
  const selection = { ...found, id: found.action.id, why: previous?.id === found.action.id ? previous.why : null };
  try {
    if (found.action.verdict) selection.why ??= await state.source.why(selection.id);
  } catch (error) {
    selection.whyProblem = error.message;
  }
  return { ...selection, cited: new Set(selection.why?.explained.flatMap(citedBy)) };
}

let isChoosing = false;

// With null, selects nothing.
export async function select(id) {
  const choice = ++latestChoice;
  isChoosing = true;
  const selection = id && await readSelection(id).catch((error) => ({ id, cited: new Set(), problem: error.message }));
  if (choice !== latestChoice) return;
  isChoosing = false;
  state.selection = selection;
  changed("selection");
}

// Reads it again, unless another is chosen meanwhile.
export async function refreshSelection() {
  const choice = latestChoice;
  if (isChoosing) return;
  const selection = await readSelection(state.selection.id, state.selection);
  if (choice !== latestChoice) return;
  state.selection = selection;
  changed("selection");
}
