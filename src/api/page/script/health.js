// The banner: the verdict, each problem with its fix, and the loads that the pipeline waits for.

const LEVEL_TONES = { problem: "bad", warning: "warn", pending: "busy" };

function healthOf({ phase, ready, findings, source }) {
  const has = (level) => findings.some((finding) => finding.level === level);
  if (has("problem")) return { tone: "bad", verdict: "Not ready" };
  if (source.reachable === false) return { tone: "bad", verdict: "Source unreachable" };
  if (has("warning") || phase === "retrying") return { tone: "warn", verdict: "Needs attention" };
  if (["starting", "standing_by"].includes(phase)) return { tone: "idle", verdict: "Waiting" };
  return ready ? { tone: "good", verdict: "Healthy" } : { tone: "busy", verdict: "Not ready yet" };
}

// A sink that is paused, loading or wrong may have no lag, and yet has not caught up.
function lagSummary({ lag, sinks }) {
  if (lag.seconds === null) return !sinks.some((sink) => sink.state === "loading") && "lag unknown";
  if (lag.bytes !== 0) return `${durationText(lag.seconds)} behind the source`;
  return sinks.every((sink) => sink.state === "ok") && "caught up";
}

function summaryOf(status) {
  const { tables, sinks, phase } = status;
  if (phase === "standing_by") return "Another instance is active. This one takes over if it fails.";
  const extent = tables.length > 0 && `${plural(tables.length, tableWord())} to `;
  return [`${extent || ""}${plural(sinks.length, "sink")}`, lagSummary(status)]
    .filter(Boolean).join(" · ");
}

function drawBanner({ tone, verdict, phase = "", summary, notes = [] }) {
  byId("health").dataset.tone = tone;
  setText(byId("verdict"), verdict);
  setText(byId("phase"), phase);
  setText(byId("summary"), summary);
  setChildren(byId("notes"), notes);
  document.title = [verdict, state.status?.pipeline, "Tidemark"].filter(Boolean).join(" · ");
}

function findingItem({ level, cause, fix, sink = null, table = null, actions = [] }) {
  return html("li", { "data-key": JSON.stringify([sink, table, actions[0]]), "data-level": level },
    badge(LEVEL_TONES[level], level),
    html("div", {}, html("p", { class: "cause" }, cause), fixLine(fix)),
    html("div", { class: "buttons" }, ...actions.map((name) => actionButton(name, sink, table))));
}

function loadItem(job, findings) {
  const left = findings.find(({ level, sink }) => level === "pending" && sink === job.sink);
  const detail = job.state === "running" ? left?.cause : job.detail;
  return html("li", { "data-key": `load ${job.sink}`, "data-level": "pending" },
    badge("busy", "loading"), jobBody({ ...job, detail }));
}

function drawHealth(status) {
  const loads = status.jobs.filter((job) => job.kind === "load" && !job.ended);
  // The headline names the phase, and a load's bar says that its tables are not complete.
  const isShownElsewhere = ({ level, sink }) =>
    level === "pending" && (sink === null || loads.some((job) => job.sink === sink));
  const order = Object.keys(LEVEL_TONES);
  const findings = status.findings
    .filter((finding) => !isShownElsewhere(finding))
    .sort((a, b) => order.indexOf(a.level) - order.indexOf(b.level));
  drawBanner({
    ...healthOf(status),
    phase: phaseText(status.phase),
    summary: summaryOf(status),
    notes: [...findings.map(findingItem), ...loads.map((job) => loadItem(job, status.findings))],
  });
}
