// Updates the page in place, so that the focus, a selection and the scroll position all survive.

/** Make `node` equal to `wanted`. A log's lines, and whether details are open, are left alone. */
export function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.hasAttribute("data-stream")) patchChildren(node, wanted);
}

/** Match children by their id, or else by position. Those that stay in order are never moved. */
function patchChildren(parent, wanted) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...parent.children].filter((each) => each.id)) {
    if (ids.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    const isAlike = next && !next.id && !child.id && next.nodeName === child.nodeName;
    const match = isAlike ? next : byId.get(child.id);
    while (match && next && next !== match && !next.id) next = removed(next);
    if (match && match === next) next = next.nextSibling;
    else parent.insertBefore(match ?? child, next);
    if (match) patch(match, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
