// What the page remembers: the last status, the samples that it charts, and the token.

const CHART_MINUTES = [1, 2, 5, 10];
const TOKEN_KEY = `tidemark-token:${location.pathname}`;

const state = {
  status: null,
  answeredAt: null,
  isStale: false,
  samples: [],
  tableRates: new Map(),
  token: storedToken(),
  // The keys of the buttons whose requests have yet to be answered.
  pending: new Set(),
};

const hasSlot = (source) => source.kind === "postgres";
const rowTotal = (table) => Object.values(table.rows).reduce((sum, count) => sum + count, 0);

// A counter that fell belongs to a new process, and says nothing of a rate.
function rate(before, now, seconds) {
  return seconds > 0 && now >= before ? (now - before) / seconds : null;
}

function tableRates(previous, status, seconds) {
  const before = new Map(previous?.tables.map((table) => [table.name, rowTotal(table)]));
  return new Map(status.tables.map((table) =>
    [table.name, rate(before.get(table.name), rowTotal(table), seconds)]));
}

function addSample({ rowRate = null, byteRate = null, lag = null, retained = null }) {
  const time = Date.now();
  const oldest = time - CHART_MINUTES.at(-1) * 60_000;
  state.samples = state.samples.filter((sample) => sample.time >= oldest);
  state.samples.push({ time, rowRate, byteRate, lag, retained });
}

function record(status) {
  const previous = state.isStale ? null : state.status;
  const seconds = previous && (Date.parse(status.time) - Date.parse(previous.time)) / 1000;
  addSample({
    rowRate: rate(previous?.rows, status.rows, seconds),
    byteRate: rate(previous?.bytes, status.bytes, seconds),
    lag: status.lag.seconds,
    retained: status.source[hasSlot(status.source) ? "retained_bytes" : "log_margin_seconds"],
  });
  state.tableRates = tableRates(previous, status, seconds);
  Object.assign(state, { status, answeredAt: Date.now(), isStale: false });
}

function recordSilence() {
  state.isStale = true;
  state.tableRates.clear();
  addSample({});
}

// A browser that is set to block site data throws on any use of its storage.
function storedToken() {
  try {
    return sessionStorage.getItem(TOKEN_KEY) ?? "";
  } catch {
    return "";
  }
}

const credentials = () => (state.token ? { Authorization: `Bearer ${state.token}` } : {});

function keepToken(token) {
  state.token = token;
  try {
    if (token) sessionStorage.setItem(TOKEN_KEY, token);
    else sessionStorage.removeItem(TOKEN_KEY);
  } catch {
    // It then lasts until the page is reloaded.
  }
}
