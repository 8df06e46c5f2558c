// The history as an exported file holds it, behind the calls that server.js has.
import { verdictOf } from "./action.js";

const MOST_CHILDREN = 500;
const TYPED_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d:\d\d)?)?$/;

// The stretch that a time names, as for `weir log`: a date is a day, and 14:30:05 a second.
function stretchOf(typed) {
  const [, date, minute, second, fraction, zone] = TYPED_TIME.exec(typed) ?? [];
  const start = new Date(`${date}T${minute ?? "00:00"}${second ?? ""}${zone ?? ""}`);
  if (!date || isNaN(start) || new Date(date).getUTCDate() !== Number(date.slice(8)))
    throw new Error(`An exported file cannot read the time '${typed}'. Write it as 2027-01-31 or 2027-01-31 14:30.`);
  const length = fraction ? 1 : second ? 1000 : 0;
  return [start.getTime(), minute ? start.getTime() + length : new Date(start).setDate(start.getDate() + 1)];
}

const foldAscii = (text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase());

function textsOf({ action, summary, input }) {
  const { command, path, query, shell, file, args } = input ?? {};
  return [query ? `${summary}?${query}` : summary, command ?? path ?? (shell || file), action === "shell:exec" ? "" : JSON.stringify(args)];
}

function matcherOf({ session, agent, action, verdict, rule, text, since, until }) {
  const start = since ? stretchOf(since)[0] : -Infinity;
  const end = until ? stretchOf(until)[1] : Infinity;
  const sought = text && foldAscii(text);
  return (row) => (!session || row.session === session) && (!agent || row.agent === agent)
    && (!action || row.action === action) && (!rule || row.rules?.includes(rule))
    && (!verdict || row.verdict === verdict || verdictOf(row) === verdict)
    && (!sought || textsOf(row).some((each) => foldAscii(each ?? "").includes(sought)))
    && Date.parse(row.time) >= start && Date.parse(row.time) < end;
}

export function reportSource(data) {
  const known = new Map(data.actions.map((action) => [action.id, action]));
  const byParent = Map.groupBy(data.actions, (action) => action.parent);

  async function describe(id) {
    const action = known.get(id);
    if (!action) throw new Error(`Action ${id} is not in this file.`);
    const ancestors = [];
    for (let below = action; below.parent < below.id && known.has(below.parent); below = ancestors[0])
      ancestors.unshift(known.get(below.parent));
    const children = byParent.get(id) ?? [];
    return {
      action,
      ancestors,
      children: children.slice(0, MOST_CHILDREN),
      more_children: children.length > MOST_CHILDREN,
      session: data.overview.sessions.find((session) => session.id === action.session) ?? null,
      approval: data.approvals.find((approval) => approval.id === action.approval) ?? null,
    };
  }

  return {
    isLive: false,
    overview: async () => ({ ...data.overview, exported: data.exported, filters: data.filters }),
    actions: async (filters) => ({ actions: data.actions.filter(matcherOf(filters)), more: false }),
    action: describe,
    why: async (id) => data.why[id] ?? null,
    policy: async (hash) => ({ files: data.policies[hash] ?? [] }),
    budgets: async () => data.budgets,
  };
}
