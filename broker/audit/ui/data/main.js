// Starts the page, on the data within it if it was exported, and else on the server's.
import { keepAddress, readAddress, takeToken } from "./address.js";
import { closeDetails, startDetails } from "./details.js";
import { byId } from "./dom.js";
import { follow, readOverview, setFilters } from "./feed.js";
import { startFilters } from "./filters.js";
import { startHeader } from "./header.js";
import { startList } from "./list.js";
import { startPrompts } from "./prompts.js";
import { reportSource } from "./report.js";
import { select } from "./selection.js";
import { serverSource } from "./server.js";
import { state } from "./state.js";
import { startSummary } from "./summary.js";
import { parseJson } from "./text.js";
import { startTimeline } from "./timeline.js";

function onPageKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select") || byId("policy").open) return;
  if (event.key === "Escape" && !byId("keys").matches(":popover-open")) closeDetails();
  if (event.key === "/") {
    event.preventDefault();
    byId("filters").elements.text.focus();
  }
}

async function main() {
  const { filters, asTree, id } = readAddress();
  const source = byId("data") ? reportSource(parseJson(byId("data").textContent)) : serverSource(takeToken());
  Object.assign(state, { source, filters, asTree });
  keepAddress();
  for (const start of [startHeader, startFilters, startTimeline, startList, startSummary, startDetails, startPrompts]) start();
  addEventListener("keydown", onPageKey);
  if (source.isLive) {
    await follow();
  } else {
    await readOverview();
    await setFilters(filters);
  }
  if (id) await select(id);
}

main();
