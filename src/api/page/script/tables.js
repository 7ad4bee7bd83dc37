// The tables. Their filter and order are kept in the page's address, and so outlast a reload.

const MOST_TABLES_DRAWN = 100;
// Worst first, which is the default order, so that the cap on rows hides no trouble.
const TABLE_TONES = { wrong: "bad", loading: "busy", backfilling: "busy", following: "good" };

const changesOf = (table) => rowTotal(table) - table.rows.read;
const countColumn = (title, value, format = countText) =>
  ({ title, value, cell: (table) => format(value(table)), startsDescending: true });

const COLUMNS = {
  name: { title: "Name", value: (table) => table.name },
  state: {
    title: "State",
    value: (table) => Object.keys(TABLE_TONES).indexOf(table.state),
    cell: (table) => stateBadge(TABLE_TONES[table.state] ?? "idle", table.state),
  },
  rate: countColumn("Rows/s", (table) => state.tableRates.get(table.name) ?? null),
  inserts: countColumn("Inserts", (table) => table.rows.insert),
  updates: countColumn("Updates", (table) => table.rows.update),
  deletes: countColumn("Deletes", (table) => table.rows.delete),
  read: countColumn("Loaded", (table) => table.rows.read),
  volume: countColumn("Volume", (table) => table.bytes, sizeText),
};

function tableView() {
  const query = new URLSearchParams(location.search);
  return {
    filter: query.get("filter") ?? "",
    sort: Object.hasOwn(COLUMNS, query.get("sort")) ? query.get("sort") : "state",
    isDescending: query.get("order") === "descending",
    showsAll: query.has("all"),
  };
}

function changeTableView(changes) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  drawTables(state.status);
}

function sortBy(sort) {
  const view = tableView();
  const isDescending = view.sort === sort ? !view.isDescending : COLUMNS[sort].startsDescending;
  changeTableView({ sort, order: isDescending && "descending" });
}

// Among equals the busiest table comes first.
function comparing({ sort, isDescending }) {
  const { value } = COLUMNS[sort];
  const names = new Intl.Collator("en", { numeric: true });
  const compare = sort === "name" ? names.compare : (a, b) => a - b;
  return (a, b) => (isDescending ? -1 : 1) * compare(value(a), value(b)) ||
    changesOf(b) - changesOf(a) || names.compare(a.name, b.name);
}

function isMatch(table, filter) {
  const wanted = filter.trim().toLowerCase();
  return [table.name, `${table.schema}.${table.table}`, table.state]
    .some((text) => text.toLowerCase().includes(wanted));
}

function tableHead([key, { title }], { sort, isDescending }) {
  const order = isDescending ? "descending" : "ascending";
  return html("th", { scope: "col", "aria-sort": key === sort && order },
    html("button", { type: "button", "data-sort": key }, title));
}

function tableRow(table) {
  const cells = Object.values(COLUMNS).slice(1).map(({ cell }) => cell(table));
  return html("tr", {},
    html("th", { scope: "row" }, table.name),
    ...cells.map((cell) => html("td", { class: cell === UNKNOWN && "unknown" }, cell)));
}

function tableCountText(drawn, matching, total) {
  const all = plural(total, tableWord());
  const found = matching === total ? all : `${countText(matching)} of ${all}`;
  const cap = drawn < matching ? `, the first ${drawn} shown` : "";
  return `${found}${cap}. Counts are since the process started.`;
}

function drawTables({ tables }) {
  const view = tableView();
  const matching = tables.filter((table) => isMatch(table, view.filter)).sort(comparing(view));
  const drawn = view.showsAll ? matching : matching.slice(0, MOST_TABLES_DRAWN);
  setText(byId("tables-title"), `${capitalized(tableWord())}s`);
  setChildren(byId("table-heads"), Object.entries(COLUMNS).map((entry) => tableHead(entry, view)));
  setChildren(byId("tables"), drawn.map(tableRow));
  setText(byId("table-count"), tableCountText(drawn.length, matching.length, tables.length));
  byId("show-all").hidden = drawn.length === matching.length;
}

function listenToTables() {
  byId("filter").value = tableView().filter;
  byId("filter").addEventListener("input", ({ target }) => changeTableView({ filter: target.value }));
  byId("show-all").addEventListener("click", () => changeTableView({ all: "1" }));
  byId("table-heads").addEventListener("click", ({ target }) => {
    if (target.dataset.sort) sortBy(target.dataset.sort);
  });
}
