// The source and the stream's positions, in the terms of that kind of database.

const SOURCES = {
  postgres: {
    title: "PostgreSQL",
    follower: "standby",
    anchor: "slot",
    table: "table",
    facts: (source) => ({
      "Slot": source.slot,
      "Slot state": slotState(source),
      "Retained WAL": sizeText(source.retained_bytes),
      "WAL end (LSN)": source.end_in_words,
    }),
    note: "Positions are LSNs. The slot lets the server remove WAL before the confirmed one.",
  },
  mysql: {
    title: "MySQL",
    follower: "read-only",
    anchor: "checkpoint",
    table: "table",
    facts: (source) => ({
      "Executed GTID set": source.gtids === "" ? "empty" : source.gtids,
      "Binlog end": source.end_in_words,
      "Binlog margin": durationText(source.log_margin_seconds),
    }),
    note: "Positions count the server's GTIDs. A restart reads the binlog from the confirmed one.",
  },
  mongodb: {
    title: "MongoDB",
    follower: "secondary",
    anchor: "checkpoint",
    table: "collection",
    facts: (source) => ({
      "Oplog end": source.end_in_words,
      "Oplog margin": durationText(source.log_margin_seconds),
    }),
    note: "Positions are cluster times. A restart reads the oplog from the confirmed one.",
  },
};

const tableWord = () => SOURCES[state.status.source.kind].table;

function slotState({ reachable, wal_status: walStatus, slot_active: isActive }) {
  if (!reachable) return null;
  return walStatus ? `${isActive ? "active" : "inactive"}, ${walStatus}` : "does not exist";
}

function reachBadge({ reachable }) {
  if (reachable === null) return badge("idle", "connecting");
  return reachable ? stateBadge("good", "reachable") : stateBadge("bad", "no answer");
}

function journalText({ bytes, max_bytes: most, full }) {
  if (bytes === null) return null;
  return `${sizeText(bytes)} of ${sizeText(most)}${full ? ", full" : ""}`;
}

function drawSource({ source, positions_in_words: positions, journal }) {
  const terms = SOURCES[source.kind];
  const isSilent = !source.reachable && source.last_answer;
  setChildren(byId("source"), [
    html("header", {},
      html("h2", {}, `${terms.title} source${source.standby ? ` (${terms.follower})` : ""}`),
      reachBadge(source)),
    html("code", { class: "address" }, source.address),
    facts("pairs", {
      ...(isSilent && { "Last answer": timeText(source.last_answer) }),
      ...terms.facts(source),
      "Tidemark's journal": journalText(journal),
    }),
    facts("pairs positions", {
      "Received": positions.received,
      "Accepted by every sink": positions.accepted,
      "Durable in every sink": positions.durable,
      "Confirmed": positions.confirmed,
    }),
    html("p", { class: "quiet footnote" }, terms.note),
  ]);
}
