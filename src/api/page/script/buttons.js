// Drawing the actions' buttons, asking before they act, and telling what came of it.

const ALL_TABLES = "*.*";
const OUTCOME_MS = 8000;
const MOST_OUTCOME_LINES = 4;
let outcomeTimer = null;

const sinkNamed = (name) => state.status.sinks.find((sink) => sink.name === name);

function obstacleTo(name, sinkName) {
  if (state.isStale) return "The pipeline does not answer.";
  if (state.status.phase === "standing_by") return "This instance is standing by.";
  const sink = sinkNamed(sinkName);
  return sink ? ACTIONS[name].obstacle?.(sink) : "That sink has left the config.";
}

// A button that is of no use stays focusable, and says why when it is pressed.
function actionButton(name, sink, table = null) {
  const key = JSON.stringify([name, sink, table]);
  const { label: text } = ACTIONS[name];
  const isPending = state.pending.has(key);
  const obstacle = state.status.has_token ? obstacleTo(name, sink) : "This needs an API token.";
  return html("button", {
    "type": "button",
    "data-key": key,
    "data-action": name,
    "title": obstacle || false,
    "aria-label": `${text}, ${table ? `${table} in ` : ""}sink ${sink}`,
    "aria-disabled": (isPending || Boolean(obstacle)) && "true",
    "aria-busy": isPending && "true",
  }, text);
}

// Resolves to whether the person agreed. Without `yes` it only informs.
function ask({ title, quote, text, tables, yes, no = yes ? "Go back" : "Close" }) {
  const dialog = byId("question");
  setText(byId("question-title"), title);
  byId("question-text").replaceChildren(
    ...(quote ? [html("blockquote", {}, quote)] : []),
    ...text.map((paragraph) => html("p", {}, ...[paragraph].flat())));
  byId("question-choice").hidden = !tables;
  const choices = (tables ?? []).map((table) => new Option(table, table));
  if (choices.length > 1) choices.push(new Option(`All ${plural(choices.length, tableWord())}`, ALL_TABLES));
  byId("question-table").replaceChildren(...choices);
  byId("question-yes").hidden = !yes;
  setText(byId("question-yes"), yes ?? "");
  setText(byId("question-no"), no);
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function explainToken() {
  const code = (text) => html("code", {}, text);
  return ask({
    title: "The buttons need an API token",
    text: [
      "Without one, any user of this machine could steer the pipeline, so this page only reads.",
      ["Make one with ", code("openssl rand -hex 32"), ". Put it in the config file as ",
        code('token = "…"'), " under ", code("[api]"), ", and run ", code("tidemark reload"),
        ". Or start the pipeline with it in ", code("TIDEMARK_API_TOKEN"), "."],
      ["This page then asks for it, and Prometheus must send it too. Commands such as ",
        code("tidemark pause"), " need no token."],
    ],
  });
}

// Good news goes by itself. Anything else stays until it is dismissed.
function tell(tone, lines, fix = null) {
  const more = lines.length - MOST_OUTCOME_LINES;
  const shown = more > 1 ? [...lines.slice(0, MOST_OUTCOME_LINES), `and ${more} more`] : lines;
  const dismiss = () => byId("outcome").replaceChildren();
  const button = html("button", { type: "button", class: "link" }, "Dismiss");
  button.addEventListener("click", dismiss);
  byId("outcome").replaceChildren(html("div", { class: "card", "data-tone": tone },
    html("div", {}, ...shown.map((line) => html("p", {}, capitalized(line))), fixLine(fix)),
    button));
  clearTimeout(outcomeTimer);
  if (tone === "good" || tone === "idle") outcomeTimer = setTimeout(dismiss, OUTCOME_MS);
}

async function send({ route, label: text }, parameters) {
  const query = Object.entries(parameters)
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
  try {
    const reply = await fetch(`v1/${route}?${query}`, { method: "POST", headers: credentials() });
    const { done, refused = [], left = 0, error, fix } = await reply.json();
    if (!reply.ok) tell("bad", [`${text} was refused: ${error}`], fix);
    else tell(left > 0 || refused.length > 0 ? "warn" : "good", [...refused, ...done]);
  } catch (error) {
    tell("bad", [`${text} got no answer (${error.message}). It may still be carried out.`]);
  }
}

async function press(key) {
  const [name, sinkName, givenTable] = JSON.parse(key);
  if (!state.status.has_token) return explainToken();
  if (state.pending.has(key)) return;
  const obstacle = obstacleTo(name, sinkName);
  if (obstacle) return tell("idle", [obstacle]);

  const [action, sink] = [ACTIONS[name], sinkNamed(sinkName)];
  const question = action.question?.(sink, givenTable);
  if (question && !(await ask(question))) return;
  const table = question?.tables ? byId("question-table").value : givenTable;
  state.pending.add(key);
  redraw();
  await send(action, { sink: sinkName, ...(table && { table }), ...action.parameters?.(sink) });
  state.pending.delete(key);
  redraw();
}

function listenToButtons() {
  byId("explain-token").addEventListener("click", explainToken);
  document.addEventListener("click", ({ target }) => {
    if (target.dataset?.action) press(target.dataset.key);
  });
}
