// The part of the address after "#": the token at first, then the filters and what is selected.
import { state, whenChanged } from "./state.js";

const FILTER_NAMES = ["text", "verdict", "action", "rule", "agent", "session", "since", "until"];

const addressParameters = () => new URLSearchParams(location.hash.slice(1));

// The token leaves the address, so that a bookmark or a shared screen does not give it away.
export function takeToken() {
  const given = addressParameters().get("token");
  try {
    if (given) sessionStorage.setItem("token", given);
    return sessionStorage.getItem("token");
  } catch {
    return given; // the browser is set to store nothing
  }
}

export function readAddress() {
  const parameters = addressParameters();
  return {
    filters: Object.fromEntries(FILTER_NAMES.filter((name) => parameters.get(name)).map((name) => [name, parameters.get(name)])),
    asTree: parameters.has("tree"),
    id: Number(parameters.get("id")) || null,
  };
}

function writeAddress() {
  const parameters = new URLSearchParams(state.filters);
  if (state.asTree) parameters.set("tree", 1);
  if (state.selection) parameters.set("id", state.selection.id);
  if (String(parameters) !== location.hash.slice(1)) history.replaceState(null, "", `#${parameters}`);
}

export function keepAddress() {
  writeAddress();
  whenChanged("filters actions selection", writeAddress);
  addEventListener("hashchange", () => location.reload());
}
