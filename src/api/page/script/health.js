// The banner with the verdict.

function healthOf({ phase, ready, problems, warnings, sinks }) {
  const isTroubled = warnings.length > 0 || sinks.some((sink) => sink.state === "retrying");
  const needsPerson = sinks.some((sink) => ["stuck", "paused", "parked"].includes(sink.state));
  // A pipeline is never ready in these phases, so that alone is no cause for alarm.
  if (phase === "loading" && !needsPerson) {
    return { tone: isTroubled ? "warn" : "busy", verdict: "Not ready yet" };
  }
  if (["starting", "standing_by"].includes(phase) && problems.length === 1) {
    return { tone: "idle", verdict: "Waiting" };
  }
  if (!ready) return { tone: "bad", verdict: "Not ready" };
  if (phase !== "streaming" || isTroubled) return { tone: "warn", verdict: "Needs attention" };
  return { tone: "good", verdict: "Healthy" };
}

function summaryOf({ tables, sinks, lag, held_by: holder }) {
  const parts = [`${plural(tables.length, "table")} to ${plural(sinks.length, "sink")}`];
  if (lag.seconds !== null) {
    parts.push(lag.bytes === 0 ? "caught up" : `${durationText(lag.seconds)} behind the source`);
  }
  if (holder) parts.push(`sink ${holder.sink} holds the slot`);
  return parts.join(" · ");
}

function drawBanner({ tone, verdict, phase = "", summary, notes = [] }) {
  byId("health").dataset.tone = tone;
  setText(byId("verdict"), verdict);
  setText(byId("phase"), phase);
  setText(byId("summary"), summary);
  setChildren(byId("notes"), notes);
  document.title = [verdict, state.status?.pipeline, "Tidemark"].filter(Boolean).join(" · ");
}

function drawHealth(status) {
  const note = (tone, label) => (text) => html("li", {}, badge(tone, label), text);
  // The headline already names the phase.
  const problems = status.problems.filter((text) => text !== `the phase is ${status.phase}`);
  drawBanner({
    ...healthOf(status),
    phase: phaseText(status.phase),
    summary: summaryOf(status),
    notes: [
      ...problems.map(note("bad", "problem")),
      ...status.warnings.map(note("warn", "warning")),
    ],
  });
}
