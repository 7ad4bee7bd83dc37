// Making and updating elements. What the server says enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

// An attribute that is false or null is left out, and so is such a child.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// These three change nodes in place, so that the focus, a selection and a click that has begun all
// outlive a poll. A node with a data-key is only ever changed into one with the same key.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) return setText(node, model.data);
  if (node.isEqualNode(model)) return;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  setChildren(node, [...model.childNodes]);
}

function setChildren(parent, children) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const models = children.filter(Boolean);
  const wanted = new Set(models.map(identity));
  for (const old of [...parent.childNodes]) if (!wanted.has(identity(old))) old.remove();
  models.forEach((model, index) => {
    const old = parent.childNodes[index] ?? null;
    if (old && identity(old) === identity(model)) patch(old, model);
    else parent.insertBefore(model, old);
  });
  while (parent.childNodes.length > models.length) parent.lastChild.remove();
}

function badge(tone, text) {
  return html("span", { class: "badge", "data-tone": tone }, text);
}

// A state that was last heard of a while ago must not pass for the present one.
function stateBadge(tone, text) {
  return state.isStale ? badge("idle", UNKNOWN) : badge(tone, text);
}

function facts(kind, values) {
  const rows = Object.entries(values).map(([name, value]) => {
    const text = value ?? UNKNOWN;
    return html("div", {},
      html("dt", {}, name), html("dd", { class: text === UNKNOWN && "unknown" }, text));
  });
  return html("dl", { class: kind }, ...rows);
}

// Only Tidemark's own commands lose their backquotes, which in a fix for MySQL are part of the SQL.
function withCommands(text) {
  return text.split(/`(tidemark [^`]*)`/)
    .map((part, index) => (index % 2 === 1 ? html("code", {}, part) : part));
}

function fixLine(fix) {
  return fix && html("p", { class: "fix" }, html("strong", {}, "Fix "), ...withCommands(fix));
}
