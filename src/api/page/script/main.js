// Polls v1/status and draws it. The build joins this folder into one module, with this file last.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;

function drawReport(status) {
  byId("report").hidden = false;
  byId("report").classList.toggle("stale", state.isStale);
  setText(byId("pipeline"), status.pipeline);
  setText(byId("updated"), `Version ${status.version} · updated ${timeText(state.answeredAt)}`);
  drawSource(status);
  drawSinks(status);
  drawCharts(status);
  drawJobs(status);
  drawTables(status);
  drawErrors(status);
}

function redraw() {
  if (byId("sign-in").hidden && !state.isStale) showLatest();
}

function showLatest() {
  drawHealth(state.status);
  drawReport(state.status);
}

function showSilence(error) {
  recordSilence();
  const age = state.status && durationText(Math.round((Date.now() - state.answeredAt) / 1000));
  const caution = age ? ` What follows is ${age} old.` : "";
  const summary = `The status could not be read (${error.message}).${caution} Still trying.`;
  const fix = "see that the pipeline runs. If it has stopped, `tidemark status` says why";
  const notes = [findingItem({ level: "problem", cause: "Tidemark does not answer", fix })];
  drawBanner({ tone: "bad", verdict: "Not answering", summary, notes });
  if (state.status) drawReport(state.status);
}

// The token

function askForToken() {
  recordSilence();
  drawBanner(state.token
    ? { tone: "warn", verdict: "Token refused", summary: "That is not this pipeline's token." }
    : { tone: "idle", verdict: "Token needed", summary: "This pipeline's status is private." });
  keepToken("");
  byId("report").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function submitToken(event) {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("sign-in").reset();
  byId("sign-in").hidden = true;
  poll();
}

// Polling

async function poll() {
  try {
    const reply = await fetch("v1/status", {
      headers: credentials(),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    // Submitting the token starts the polling again.
    if (reply.status === 401) return askForToken();
    if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
    record(await reply.json());
    showLatest();
  } catch (error) {
    showSilence(error);
  }
  setTimeout(poll, POLL_MS);
}

byId("sign-in").addEventListener("submit", submitToken);
listenToTables();
listenToButtons();
addEventListener("resize", () => state.status && drawCharts(state.status));
poll();
