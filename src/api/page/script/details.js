// The running load, the tables and the last errors.

const MOST_TABLES_DRAWN = 100;
// In the order that tables are listed, so that the cap on rows hides no trouble.
const TABLE_TONES = { wrong: "bad", loading: "busy", backfilling: "busy", following: "good" };

function drawLoad({ load }) {
  byId("load").hidden = !load;
  if (!load) return;
  const title = load.kind === "backfill" ? `Backfill of ${load.table}` : "Loading the tables";
  const share = load.fraction === null ? "" : `${percentText(load.fraction)} · `;
  setText(byId("load-title"), title);
  setText(byId("load-figures"), `${share}${plural(load.rows, "row")} read`);
  if (load.fraction === null) byId("load-bar").removeAttribute("value");
  else byId("load-bar").value = load.fraction;
}

function tableRow(table) {
  const { read, insert, update, delete: deleted } = table.rows;
  const counts = [state.tableRates.get(tableKey(table)) ?? null, read, insert, update, deleted];
  return html("tr", {},
    html("th", { scope: "row" }, tableName(table)),
    html("td", {}, stateBadge(TABLE_TONES[table.state] ?? "idle", table.state)),
    ...counts.map((count) => html("td", {}, countText(count))),
    html("td", {}, sizeText(table.bytes)));
}

function tableCountText(drawn, matching, total) {
  const all = plural(total, "table");
  const found = matching === total ? all : `${countText(matching)} of ${all}`;
  const cap = drawn < matching ? `, the first ${drawn} shown. Filter to find the others` : "";
  return `${found}${cap}. Counts are since the process started.`;
}

function drawTables({ tables }) {
  const wanted = byId("filter").value.trim().toLowerCase();
  const order = Object.keys(TABLE_TONES);
  const matching = tables
    .filter((table) => tableName(table).toLowerCase().includes(wanted) || table.state === wanted)
    .sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const drawn = matching.slice(0, MOST_TABLES_DRAWN);
  setChildren(byId("tables"), drawn.map(tableRow));
  setText(byId("table-count"), tableCountText(drawn.length, matching.length, tables.length));
}

function errorItem({ time, level: severity, message }) {
  return html("li", {},
    badge(severity === "error" ? "bad" : "warn", severity),
    html("time", { class: "quiet", datetime: time }, timeText(time)),
    html("p", {}, message));
}

function drawErrors({ errors }) {
  const none = html("li", { class: "quiet" }, "None since the process started.");
  setChildren(byId("errors"), errors.length > 0 ? errors.map(errorItem) : [none]);
}
