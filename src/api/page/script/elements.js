// Making and updating elements. What the server says enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Both leave alone what has not changed, so that a reader's selection outlives a poll.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setChildren(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

// A state that was last heard of a while ago must not pass for the present one.
function stateBadge(tone, text) {
  return state.isStale ? badge("idle", "unknown") : badge(tone, text);
}

function badge(tone, text) {
  return html("span", { class: "badge", "data-tone": tone }, text);
}

function facts(values) {
  const rows = Object.entries(values).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value ?? UNKNOWN)));
  return html("dl", {}, ...rows);
}
