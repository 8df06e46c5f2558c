// Making elements. A child is a node or a string, and no string is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

const isPresent = (value) => value !== null && value !== undefined && value !== false && value !== "";

function fill(node, children) {
  for (const child of children.flat(Infinity)) if (isPresent(child)) node.append(child);
  return node;
}

// An attribute whose value is a function is a listener: `{ click: () => {} }`.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (isPresent(value)) node.setAttribute(name, value);
  }
  return fill(node, children);
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const classes = (...names) => names.filter(Boolean).join(" ");

// Replaces only the children that differ, and gives the focus back to the control with the same
// `data-key`, so that what arrives live does not disturb a reader.
export function refill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  const fresh = [...fill(document.createDocumentFragment(), children).childNodes];
  const stale = [...node.childNodes];
  fresh.forEach((child, at) => {
    if (!stale[at]) node.append(child);
    else if (!stale[at].isEqualNode(child)) stale[at].replaceWith(child);
  });
  for (const child of stale.slice(fresh.length)) child.remove();
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// Pairs of a name and a value. Those without a value are left out.
export function facts(pairs) {
  const given = pairs.filter(([, value]) => isPresent(value));
  return html("dl", { class: "facts" }, given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

export const section = (title, ...children) => html("section", {}, html("h3", {}, title), children);
