// The source, Tidemark, the sinks, and the positions between them.

const SINK_TONES = {
  ok: "good", retrying: "warn", paused: "warn", stuck: "bad", parked: "bad", closed: "idle",
};
const POSITIONS = [
  ["received", "Received", "Read from the source"],
  ["accepted", "Accepted", "Taken by every sink"],
  ["durable", "Durable", "Safe in every sink"],
  ["confirmed", "Confirmed", "The source may free WAL up to here"],
];

function drawSource({ source }) {
  const reach = source.reachable ? stateBadge("good", "reachable") : stateBadge("bad", "no answer");
  const title = html("h3", {}, source.standby ? "Source (standby)" : "Source");
  const activity = source.slot_active ? "active" : "inactive";
  setChildren(byId("source"), [
    html("header", {}, title, reach),
    html("code", {}, source.address),
    facts(source.kind !== "postgres" ? {
      ...(source.kind === "mysql" ? { "GTIDs": source.gtids } : { "Oplog end": source.wal_end }),
      [`Margin of the ${source.log_name}`]: source.log_margin_seconds === null ? null : durationText(source.log_margin_seconds),
    } : {
      "Slot": source.slot,
      "Slot state": source.wal_status && `${activity}, ${source.wal_status}`,
      "WAL end": source.wal_end,
    }),
  ]);
}

function drawRelay(status) {
  const phase = stateBadge(healthOf(status).tone, phaseText(status.phase).toLowerCase());
  setChildren(byId("relay"), [
    html("header", {}, html("h3", {}, "Tidemark"), phase),
    html("code", {}, `version ${status.version}`),
    facts({
      "Tables": countText(status.tables.length),
      "Rows": countText(status.rows),
      "Volume": sizeText(status.bytes),
    }),
  ]);
}

function sinkFigures(sink) {
  return [
    sink.dead_letters > 0 && plural(sink.dead_letters, "dead letter"),
    sink.retries > 0 && plural(sink.retries, "retry", "retries"),
    sink.lag_bytes === 0 && "caught up",
    sink.lag_bytes > 0 && `${sizeText(sink.lag_bytes)} behind`,
    sink.lag_bytes === null && sink.lag_seconds !== null && `${durationText(sink.lag_seconds)} behind`,
  ].filter(Boolean).join(" · ");
}

function sinkItem(sink, holder) {
  const holdsSlot = holder?.sink === sink.name;
  const header = html("header", {},
    html("h3", {}, sink.name),
    stateBadge(SINK_TONES[sink.state] ?? "idle", sink.state),
    html("span", { class: "quiet" }, !state.isStale && sinkFigures(sink)));
  const reason = holdsSlot &&
    html("p", { class: "reason" }, html("strong", {}, "Holds the slot: "), holder.reason);
  return html("li", {}, html("div", { class: holdsSlot ? "node holder" : "node" },
    header, html("code", {}, sink.destination), reason));
}

function drawPositions({ positions }) {
  setChildren(byId("positions"), POSITIONS.map(([key, name, meaning]) =>
    html("div", {},
      html("dt", {}, name),
      html("dd", {}, html("code", {}, positions[key] ?? UNKNOWN)),
      html("dd", { class: "quiet" }, meaning))));
}
