// Building blocks. Strings only ever become text nodes or attribute values, never markup.

const find = (selector) => document.querySelector(selector);
const defined = (value) => value !== null && value !== undefined;

/** el("td.name", {title}, ...children); false and null children are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style")
        Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
      else if (defined(value)) node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((c) => defined(c) && c !== false);

/** Give a node these children, keeping what is already right, and so focus and selections. */
function fill(node, ...children) {
  const wanted = present(children).map((c) => (c instanceof Node ? c : document.createTextNode(c)));
  wanted.forEach((next, index) => {
    const old = node.childNodes[index];
    if (!old) node.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (!old.isEqualNode(next)) update(old, next);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = next.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    // The policy forbids writing the style attribute, but not the style object.
    if (name === "style") old.style.cssText = next.style.cssText;
    else if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  fill(old, ...next.childNodes);
}

/** Call back with the data-value of whichever button inside a node is pressed. */
function onPick(node, callback) {
  node.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-value]");
    if (button) callback(button.dataset.value);
  });
}

const pickable = (value, chosen) => ({
  type: "button",
  "data-value": value,
  "aria-pressed": value === chosen,
});

function segmented(label, options, chosen) {
  const buttons = options.map(([value, text]) => el("button", pickable(value, chosen), text));
  return el("div.segmented", { role: "group", "aria-label": label }, buttons);
}

const UNDEFINED = "–";
const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Three decimals, or more where three would round to a perfect 0 or 1. */
function figure(value) {
  if (!defined(value)) return UNDEFINED;
  if (value !== 0 && Math.abs(value) < 0.0005) return value.toExponential(1);
  return value.toFixed(value >= 0.9995 && value < 1 ? 5 : 3);
}

const interval = (ends) => (ends ? `${figure(ends[0])} – ${figure(ends[1])}` : "");
const count = (value) => (defined(value) ? COUNT.format(value) : UNDEFINED);
const counted = (value, noun, plural = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : plural}`;
const percent = (share) =>
  `${(100 * share).toFixed((share > 0 && share < 0.01) || (share > 0.99 && share < 1) ? 2 : 0)}%`;

function scaled(value, units) {
  const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  return `${Number((value / size).toFixed(value < 10 * size ? 1 : 0))} ${unit}`;
}

const bytes = (value) =>
  scaled(value, [
    ["B", 1],
    ["kB", 1e3],
    ["MB", 1e6],
    ["GB", 1e9],
  ]);
const duration = (value) =>
  scaled(value, [
    ["s", 1],
    ["min", 60],
    ["h", 3600],
    ["d", 86400],
  ]);

/** A live page tells the reader's time. A report tells UTC, as its periods do. */
function wallClock(seconds) {
  const shift = report ? 0 : new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - shift) * 1000).toISOString().slice(0, -1).replace("T", " ");
}

function moment(seconds) {
  const text = wallClock(seconds).slice(0, 19);
  if (report) return `${text} UTC`;
  return text.startsWith(wallClock(Date.now() / 1000).slice(0, 10)) ? text.slice(11) : text;
}

const userText = (text) => el("bdi.name", { title: text }, text);
const meter = (share, tone = "plain") =>
  el(`span.meter.${tone}`, { style: { "--share": share ?? 0 } });
const fact = (label, value, tone = "plain") =>
  el(`div.fact.${tone}`, el("dt", label), el("dd", value));

/** A table whose first `names` columns are text and the rest numbers. */
function table(headers, rows, names = 1) {
  const kind = (column) => (column < names ? "text" : "number");
  const head = headers.map((cell, column) => el(`th.${kind(column)}`, { scope: "col" }, cell));
  const body = rows.map((row) =>
    el(
      "tr",
      row.map((cell, column) => el(`td.${kind(column)}`, cell)),
    ),
  );
  return el("div.scroll", el("table.grid", el("thead", el("tr", head)), el("tbody", body)));
}

const PAGE_ROWS = 10;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/** A card with a table to search, sort and page through. It only ever draws one page. */
class TableCard {
  /** Each column is {title, value(row), cell(row)}; the first `names` hold text. */
  constructor(node, title, columns, { names = 1, sort, descending = false }) {
    Object.assign(this, { node, columns, names, sort, descending, page: 0, rows: [] });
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
    onPick(this.pager, (step) => this.draw(this.page + Number(step)));
    onPick(this.body, (column) => {
      this.descending = Number(column) === this.sort && !this.descending;
      this.sort = Number(column);
      this.draw(0);
    });
  }

  show(rows, caption, whyEmpty) {
    Object.assign(this, { rows, whyEmpty });
    fill(this.caption, caption);
    this.search.hidden = rows.length <= PAGE_ROWS && !this.search.value;
    this.draw(this.page);
  }

  matching() {
    const query = this.search.value.trim().toLowerCase();
    const named = this.columns.slice(0, this.names);
    const rows = this.rows.filter((row) =>
      named.some((c) => c.value(row).toLowerCase().includes(query)),
    );
    const { value } = this.columns[this.sort];
    const order = this.sort < this.names ? COLLATOR.compare : (a, b) => a - b;
    const sign = this.descending ? -1 : 1;
    const known = rows.filter((row) => defined(value(row)));
    known.sort((a, b) => sign * order(value(a), value(b)));
    return [...known, ...rows.filter((row) => !defined(value(row)))];
  }

  draw(page) {
    const rows = this.matching();
    const pages = Math.ceil(rows.length / PAGE_ROWS);
    this.page = Math.max(0, Math.min(page, pages - 1));
    const first = this.page * PAGE_ROWS;
    const shown = rows.slice(first, first + PAGE_ROWS);
    const headers = this.columns.map(({ title }, column) =>
      el(
        "button",
        pickable(column, this.sort),
        title,
        column === this.sort && (this.descending ? " ↓" : " ↑"),
      ),
    );
    const cells = shown.map((row) => this.columns.map(({ cell }) => cell(row)));
    const nothing = this.rows.length ? "Nothing matches the search." : this.whyEmpty;
    fill(this.body, rows.length ? table(headers, cells, this.names) : el("p.why", nothing));
    const step = (value, text, disabled) =>
      el("button", { type: "button", "data-value": value, disabled: disabled ? "" : null }, text);
    this.pager.hidden = pages < 2;
    fill(
      this.pager,
      el("span", `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}`),
      step(-1, "Previous", this.page === 0),
      step(1, "Next", this.page >= pages - 1),
    );
  }
}
