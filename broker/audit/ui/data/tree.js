// The order of the list's rows. Each has its `action`, and its `place` among `siblings`.

export const rowsByTime = (actions) => actions.map((action, at) => ({ action, place: at + 1, siblings: actions.length }));

// `actions` are oldest first. One whose parent is not among them is a root. What lies below the ids
// in `folded` is left out. A row also has its `depth`, and `below`, the number of its children.
export function rowsAsTree(actions, folded) {
  const children = new Map([[null, []]]);
  for (const action of actions) {
    children.get(children.has(action.parent) ? action.parent : null).push(action);
    children.set(action.id, []);
  }
  const rows = [];
  const pending = []; // not by recursion, since a chain of commands can be very long
  function queue(parent, depth) {
    for (const row of rowsByTime(children.get(parent)).reverse())
      pending.push({ ...row, depth, below: children.get(row.action.id).length });
  }
  for (queue(null, 0); pending.length;) {
    const row = pending.pop();
    rows.push(row);
    if (!folded.has(row.action.id)) queue(row.action.id, row.depth + 1);
  }
  return rows;
}
