// Numbers, times and phases as text.

const UNKNOWN = "unknown";

const PHASES = {
  starting: "Starting",
  standing_by: "Standing by",
  loading: "Loading",
  streaming: "Streaming",
  retrying: "Retrying",
  stopped: "Stopped",
};

// Units as [size, name], smallest first.
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [1024 ** power, name]);
const DURATIONS = [[0.001, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]];
const DURATION_AXES = [[1, "seconds"], [60, "minutes"], [3600, "hours"], [86400, "days"]];
const RATE_AXES = [[1, "rows/s"], [1e3, "thousand rows/s"], [1e6, "million rows/s"]];

const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const shortNumbers = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

function unitFor(value, units) {
  return units.findLast(([size]) => size <= value) ?? units[0];
}

function quantityText(value, units) {
  if (value === null) return UNKNOWN;
  const [size, name] = unitFor(value, units);
  return `${shortNumbers.format(value / size)} ${name}`;
}

const sizeText = (bytes) => quantityText(bytes, BYTES);
const durationText = (seconds) => quantityText(seconds, DURATIONS);
const countText = (count) => (count === null ? UNKNOWN : wholeNumbers.format(count));
const percentText = (fraction) => `${Math.floor(100 * fraction)}%`;
const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const phaseText = (phase) => PHASES[phase] ?? phase;

function plural(count, one, many = `${one}s`) {
  return `${countText(count)} ${count === 1 ? one : many}`;
}

function timeText(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { dateStyle: "medium" };
  return date.toLocaleString("en-GB", { timeStyle: "long", ...day });
}
