// Tables.

const PAGE_ROWS = 10;

/** A table whose first `names` columns are text and the rest numbers. Null with no rows. */
function table(headers, rows, names = 1) {
  if (!rows.length) return null;
  const kind = (column) => (column < names ? "text" : "number");
  const head = headers.map((cell, column) => el(`th.${kind(column)}`, { scope: "col" }, cell));
  const cells = (row) => row.map((cell, column) => el(`td.${kind(column)}`, cell));
  const body = rows.map((row) => el("tr", cells(row)));
  return el(
    // On a narrow screen, a wide table puts each name on a line above its numbers.
    headers.length > 3 ? "table.grid.wide" : "table.grid",
    { style: { "--numbers": headers.length - names } },
    el("thead", el("tr", head)),
    el("tbody", body),
  );
}

/** A column of a TableCard whose rows are arrays. */
const column = (title, at, format) => ({
  title,
  value: (row) => row[at],
  cell: (row) => format(row[at]),
});

/** A card with a table to search, sort and page through. Printed, it has up to `printed` rows. */
class TableCard {
  /** Each column is {title, value(row), cell(row)}; the first `names` hold text. */
  constructor(node, title, columns, { names = 1, sort, descending = false, printed = Infinity }) {
    Object.assign(this, { columns, names, sort, descending, printed, page: 0, rows: [] });
    this.caption = el("p");
    this.search = el("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": `Search ${title}`,
    });
    this.body = el("div.body");
    this.pager = el("div.pager");
    node.append(el("div.head", el("h2", title), this.caption, this.search), this.body, this.pager);
    this.search.addEventListener("input", () => this.draw(0));
    onPick(this.pager, "step", (step) => this.draw(this.page + Number(step)));
    onPick(this.body, "column", (column) => {
      this.descending = Number(column) === this.sort && !this.descending;
      this.sort = Number(column);
      this.draw(0);
    });
  }

  /** A search and a page belong to one model. */
  show(model, rows, caption, whyEmpty) {
    if (model.name !== this.modelName) {
      this.search.value = "";
      this.page = 0;
    }
    Object.assign(this, { modelName: model.name, rows, whyEmpty });
    fill(this.caption, caption);
    this.search.hidden = rows.length <= PAGE_ROWS && !this.search.value;
    this.draw(this.page);
  }

  /** The rows that match the search, in order, with exact matches first. */
  matching() {
    const query = isPrinting() ? "" : this.search.value.trim().toLowerCase();
    const namesOf = (row) =>
      this.columns.slice(0, this.names).map((c) => c.value(row).toLowerCase());
    const { value } = this.columns[this.sort];
    const order = this.sort < this.names ? COLLATOR.compare : (a, b) => a - b;
    const sign = this.descending ? -1 : 1;
    const rank = (row) => (namesOf(row).includes(query) ? 0 : 2) + (defined(value(row)) ? 0 : 1);
    return this.rows
      .filter((row) => namesOf(row).some((name) => name.includes(query)))
      .map((row) => ({ row, rank: rank(row), key: value(row) }))
      .sort((a, b) => a.rank - b.rank || (defined(a.key) ? sign * order(a.key, b.key) : 0))
      .map(({ row }) => row);
  }

  draw(page) {
    const rows = this.matching();
    const pages = Math.ceil(rows.length / PAGE_ROWS);
    this.page = clamp(page, 0, pages - 1);
    const first = isPrinting() ? 0 : this.page * PAGE_ROWS;
    const shown = rows.slice(first, first + (isPrinting() ? this.printed : PAGE_ROWS));
    const headers = this.columns.map(({ title }, column) =>
      el(
        "button",
        pickable("column", column, this.sort),
        title,
        column === this.sort && (this.descending ? " ↓" : " ↑"),
      ),
    );
    const cells = shown.map((row) => this.columns.map(({ cell }) => cell(row)));
    const nothing = this.rows.length ? "Nothing matches the search." : this.whyEmpty;
    fill(this.body, table(headers, cells, this.names) ?? el("p.why", nothing));
    const step = (value, text, disabled) =>
      el("button.control", { ...pickable("step", value), disabled: disabled ? "" : null }, text);
    this.pager.hidden = shown.length === rows.length;
    fill(
      this.pager,
      el("span", `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}`),
      step(-1, "Previous", this.page === 0),
      step(1, "Next", this.page >= pages - 1),
    );
  }
}
