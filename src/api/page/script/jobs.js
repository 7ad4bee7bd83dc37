// The jobs, running and ended, and the last errors.

const JOB_TONES = {
  waiting: "wait", running: "busy", finished: "good", failed: "bad", cancelled: "idle",
  replaced: "idle",
};
const FAULT_LABELS = { verify: "found faults", redrive: "letters left" };

function jobTitle({ kind, table, sink }) {
  const place = sink && `${kind === "load" || kind === "backfill" ? "into" : "in"} ${sink}`;
  return [capitalized(kind), table && `of ${table}`, place].filter(Boolean).join(" ");
}

function jobBody(job) {
  const figures = [
    job.fraction !== null && percentText(job.fraction),
    job.rows !== null && plural(job.rows, "row"),
    job.ended && timeText(job.ended),
  ];
  const detail = job.state === "replaced" ? "another job took over its work" : job.detail;
  return html("div", { "data-tone": JOB_TONES[job.state] },
    html("div", { class: "line" },
      html("span", { class: "job-title" }, jobTitle(job)),
      html("span", { class: "quiet aside" }, figures.filter(Boolean).join(" · "))),
    job.fraction !== null && html("progress", { value: job.fraction, "aria-label": jobTitle(job) }),
    detail && !["loading", "reading"].includes(detail) && html("p", { class: "quiet" }, detail),
    fixLine(job.fix));
}

function jobBadge(job) {
  if (job.faults > 0) return badge("warn", FAULT_LABELS[job.kind]);
  return (job.ended ? badge : stateBadge)(JOB_TONES[job.state], job.state);
}

function jobItem(job) {
  return html("li", { "data-key": JSON.stringify([job.id, job.sink, job.table]) },
    jobBadge(job),
    jobBody(job),
    job.can_cancel &&
      html("div", { class: "buttons" }, actionButton("cancel", job.sink, job.table)));
}

function drawJobs({ jobs }) {
  const none = html("li", { class: "quiet" }, "No load, backfill, verify or redrive yet.");
  setChildren(byId("jobs"), jobs.length > 0 ? jobs.map(jobItem) : [none]);
}

function errorItem({ time, level: severity, message }) {
  return html("li", { "data-key": time },
    html("div", { class: "line" },
      badge(severity === "error" ? "bad" : "warn", severity),
      html("time", { class: "quiet", datetime: time }, timeText(time))),
    html("p", {}, message));
}

function drawErrors({ errors }) {
  const none = html("li", { class: "quiet" }, "None since the process started.");
  setChildren(byId("errors"), errors.length > 0 ? errors.map(errorItem) : [none]);
}
