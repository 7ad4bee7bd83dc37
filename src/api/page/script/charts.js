// Throughput, lag, and how much log the source keeps for the pipeline, over time.

// Round ticks from zero to at least `peak`, counted in the unit that suits it.
function verticalAxis(peak, units) {
  const [size, unit] = unitFor(peak, units);
  const roughStep = peak / size / 4;
  const magnitude = 10 ** Math.floor(Math.log10(roughStep));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => factor * magnitude >= roughStep);
  const length = Math.ceil(peak / size / step) + 1;
  const ticks = Array.from({ length }, (_, index) => index * step * size);
  return { size, unit, ticks };
}

function chartSeconds() {
  const span = (state.samples.at(-1).time - state.samples[0].time) / 60_000;
  return 60 * (CHART_MINUTES.find((minutes) => minutes >= span) ?? CHART_MINUTES.at(-1));
}

function plotOf(canvas, axis) {
  const [left, right, top, bottom] = [34, canvas.clientWidth - 4, 24, canvas.clientHeight - 20];
  const seconds = chartSeconds();
  const x = (age) => right - ((right - left) * age) / seconds;
  const y = (value) => bottom - ((bottom - top) * value) / axis.ticks.at(-1);
  return { left, right, bottom, seconds, x, y };
}

function label(text, x, y, anchor, kind = "tick") {
  return svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
}

function level(plot, value, kind) {
  const y = plot.y(value);
  return svg("line", { x1: plot.left, x2: plot.right, y1: y, y2: y, class: kind });
}

function axisShapes(plot, { size, unit, ticks }) {
  const ageLabel = (age, anchor) =>
    label(age ? `${durationText(age)} ago` : "now", plot.x(age), plot.bottom + 17, anchor);
  return [
    label(unit, 0, 11, "start"),
    ...ticks.map((tick) => level(plot, tick, "grid")),
    ...ticks.map((tick) =>
      label(shortNumbers.format(tick / size), plot.left - 7, plot.y(tick) + 4, "end")),
    ageLabel(plot.seconds, "start"),
    ageLabel(plot.seconds / 2, "middle"),
    ageLabel(0, "end"),
  ];
}

function budgetShapes(plot, budget) {
  if (budget === null) return [];
  return [
    level(plot, budget, "limit"),
    label(`budget ${sizeText(budget)}`, plot.right, plot.y(budget) - 5, "end", "limit"),
  ];
}

// The line breaks where a value is unknown.
function runsOfPoints(plot, key) {
  const now = state.samples.at(-1).time;
  const runs = [[]];
  for (const { time, [key]: value } of state.samples) {
    if (value === null) runs.push([]);
    else runs.at(-1).push([plot.x((now - time) / 1000), plot.y(value)]);
  }
  return runs.filter((run) => run.length > 0);
}

function runShapes(plot, run) {
  const [[firstX], [lastX, lastY]] = [run[0], run.at(-1)];
  const points = run.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
  const outline = `${firstX},${plot.bottom} ${points} ${lastX},${plot.bottom}`;
  return [
    svg("polygon", { class: "area", points: outline }),
    svg("polyline", { class: "curve", points }),
    svg("circle", { class: "dot", cx: lastX, cy: lastY, r: 3 }),
  ];
}

// The axis reaches at least `floor`, so that noise does not look like a spike.
function drawChart(id, { key, units, floor, format, detail, budget = null }) {
  const figure = byId(id);
  const canvas = figure.querySelector("svg");
  const values = state.samples.map((sample) => sample[key]);
  const known = values.filter((value) => value !== null);
  const peak = known.length > 0 ? Math.max(...known) : null;
  const axis = verticalAxis(Math.max(peak, floor, budget), units);
  const plot = plotOf(canvas, axis);
  setText(figure.querySelector("strong"), format(values.at(-1)));
  figure.querySelector("strong").classList.toggle("unknown", values.at(-1) === null);
  setText(figure.querySelector("span"), values.at(-1) === null ? "" : detail);
  canvas.setAttribute("aria-label", `Last ${durationText(plot.seconds)}, peak ${format(peak)}`);
  canvas.replaceChildren(
    ...axisShapes(plot, axis),
    ...budgetShapes(plot, budget),
    ...runsOfPoints(plot, key).flatMap((run) => runShapes(plot, run)));
}

// A slot keeps WAL for the pipeline. A binlog or an oplog expires, so its chart is of the time left.
function drawLogChart(source) {
  const budget = source.wal_budget_bytes;
  const title = hasSlot(source) ? "Retained WAL" : `${capitalized(source.log_name)} margin`;
  setText(byId("retained").querySelector("h2"), title);
  drawChart("retained", hasSlot(source) ? {
    key: "retained",
    units: BYTES,
    floor: 1024 ** 2,
    format: sizeText,
    detail: budget ? `${percentText(source.retained_bytes / budget)} of budget` : "no budget set",
    budget,
  } : {
    key: "retained",
    units: DURATION_AXES,
    floor: 3600,
    format: durationText,
    detail: "until needed changes may expire",
  });
}

function drawCharts({ lag, source }) {
  drawChart("throughput", {
    key: "rowRate",
    units: RATE_AXES,
    floor: 20,
    format: (value) => (value === null ? UNKNOWN : `${plural(Math.round(value), "row")}/s`),
    detail: `${sizeText(state.samples.at(-1).byteRate)}/s`,
  });
  drawChart("lag", {
    key: "lag",
    units: DURATION_AXES,
    floor: 1,
    format: durationText,
    detail: hasSlot(source) ? `${sizeText(lag.bytes)} of WAL` : "",
  });
  drawLogChart(source);
}
