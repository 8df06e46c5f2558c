// Which history this is, whether the page is live, and what went wrong.
import { byId, refill } from "./dom.js";
import { momentOf, zoneOf } from "./format.js";
import { state, whenChanged } from "./state.js";
import { plain, visible } from "./text.js";

function drawHeader() {
  const { overview, source, outage, problem, prompts } = state;
  const workspaces = new Set(overview?.sessions.map((session) => session.workspace));
  const subject = (workspaces.size === 1 ? [...workspaces][0] : overview?.history) ?? "";
  document.title = `${prompts.length ? `(${prompts.length}) ` : ""}Weir${subject && `: ${plain(subject)}`}`;
  refill(byId("subject"), visible(subject), overview?.filters && [" · only ", visible(overview.filters)],
    overview?.pruned_through > 0 && ` · pruned up to id ${overview.pruned_through}`);
  byId("subject").title = plain(overview?.history ?? "");

  const [kind, words] = outage ? ["lost", "Not connected"]
    : !overview ? ["", "Loading"]
      : source.isLive ? ["live", "Live"]
        : ["", `Exported ${momentOf(overview.exported)} ${zoneOf(overview.exported)}`];
  byId("connection").className = kind;
  refill(byId("connection"), words);
  refill(byId("problem"), (outage || problem) && visible(outage || problem));
}

export function startHeader() {
  whenChanged("overview status prompts", drawHeader);
  drawHeader();
}
