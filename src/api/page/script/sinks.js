// Each sink with its own state, figures and buttons.

const SINK_TONES = {
  ok: "good", loading: "busy", retrying: "warn", paused: "warn", closed: "idle",
  stuck: "bad", parked: "bad", wrong: "bad", incomplete: "bad",
};

function sinkLag({ lag_seconds: seconds, lag_bytes: bytes }) {
  if (seconds === null) return null;
  if (bytes === 0) return "none";
  return durationText(seconds) + (bytes === null ? "" : ` · ${sizeText(bytes)}`);
}

function sinkFigures(sink) {
  const figures = {
    "Lag": sinkLag(sink),
    "Journal": sizeText(sink.journal_bytes),
    "Dead letters": countText(sink.dead_letters_waiting),
    "Retries": countText(sink.retries),
  };
  if (state.isStale) for (const name in figures) figures[name] = null;
  return facts("figures", figures);
}

function sinkButtons(sink) {
  const names = ["pause", "resume", "skip", "redrive", "backfill", "verify"];
  return html("div", { class: "buttons", role: "group", "aria-label": `Steer sink ${sink.name}` },
    ...names.map((name) => actionButton(name, sink.name)));
}

function sinkItem(sink, { held_by: holder, source }) {
  const verified = sink.last_verify && ` · verified ${timeText(sink.last_verify)}`;
  const holds = holder?.sink === sink.name && html("p", { class: "reason" },
    html("strong", {}, `Holds the ${SOURCES[source.kind].anchor}: `), holder.reason);
  return html("li", { "data-key": sink.name },
    html("div", { class: "line", "data-key": "name" },
      html("h3", {}, sink.name),
      stateBadge(SINK_TONES[sink.state] ?? "idle", sink.state),
      html("span", { class: "quiet aside" }, capitalized(sink.kind), verified)),
    html("code", { class: "address" }, sink.destination),
    holds,
    html("div", { class: "body" }, sinkFigures(sink), sinkButtons(sink)));
}

function drawSinks(status) {
  byId("read-only").hidden = status.has_token;
  setChildren(byId("sinks"), status.sinks.map((sink) => sinkItem(sink, status)));
}
