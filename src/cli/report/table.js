// Shows the results table a page at a time, and sorts and filters it in the browser.

const PAGE_ROWS = 50;

const table = {
  order: [],
  /** The columns that the user has sorted by, the last at the end, each as its name and 1 or -1. */
  sorts: [],
  kept: [],
  /** If this is a set of rows, only those rows are shown. */
  only: undefined,
  first: 0,
  search: h("input", {
    type: "search",
    placeholder: "Filter, or column=value",
    ariaLabel: "Filter",
    oninput: () => table.filter(0),
  }),
  unlimit: h("button", { hidden: true, onclick: () => table.limit() }),
  back: h("button", { name: "previous", onclick: () => table.turn(table.first - PAGE_ROWS) }, "Previous"),
  next: h("button", { name: "next", onclick: () => table.turn(table.first + PAGE_ROWS) }, "Next"),
  position: h("output", {}),
  body: h("tbody", {}),
  heads: h("tr", {}),
  alignments: [],

  /** Rows that tie keep their order, so the last column that was sorted by breaks ties. Empty cells come last. */
  sortBy([name, sign]) {
    const column = columns.indexOf(name);
    if (column < 0) return;
    const ranks = new Map(distinct(rows.map((row) => row[column])).map((text, at) => [text, sign * at]));
    const rank = Int32Array.from(rows, (row) => ranks.get(row[column]) ?? rows.length);
    this.order.sort((a, b) => rank[a] - rank[b]);
    [...this.heads.children].forEach(
      (head, at) => (head.ariaSort = at !== column ? null : sign > 0 ? "ascending" : "descending"),
    );
  },

  sort(name) {
    const [last, sign] = this.sorts.at(-1) ?? [];
    this.sorts = [...this.sorts.filter(([other]) => other !== name).slice(-1), [name, last === name ? -sign : 1]];
    this.sortBy(this.sorts.at(-1));
    this.filter(0);
  },

  limit(only, words) {
    this.only = only;
    Object.assign(this.unlimit, { hidden: !only, textContent: `${words} ✕` });
    this.filter(0);
  },

  find(words) {
    this.search.value = words;
    this.filter(0);
    section("tasks").scrollIntoView();
  },

  /** Keeps the rows that match every word. A word is part of any cell, or as `column=value` is all of that cell. */
  filter(first) {
    const tests = this.search.value
      .split(" ")
      .filter(Boolean)
      .map((word) => {
        const column = columns.findIndex((name) => word.startsWith(`${name}=`));
        const lower = word.toLowerCase();
        if (column < 0) return (cells) => cells.some((text) => text?.toLowerCase().includes(lower));
        return (cells) => (cells[column] ?? "") === word.slice(columns[column].length + 1);
      });
    this.kept = this.order.filter((row) => (this.only?.has(row) ?? true) && tests.every((test) => test(rows[row])));
    this.turn(first < this.kept.length ? first : 0);
  },

  turn(first) {
    const page = this.kept.slice(first, first + PAGE_ROWS);
    const all = this.kept.length;
    const cell = (text, column) => {
      const className = column === ourColumn("state") && text === "Failed" ? "failed" : this.alignments[column];
      return h("td", { className, ...(text?.length > 32 && { title: text }) }, text);
    };
    const shown = JSON.stringify([this.alignments, page, page.map((row) => rows[row])]);
    const line = (row) =>
      h("tr", { onclick: () => getSelection().isCollapsed && showLog(row) }, ...rows[row].map(cell));
    // The user may be selecting a cell's text.
    if (shown !== this.shown) this.body.replaceChildren(...page.map(line));
    this.shown = shown;
    this.position.textContent = all
      ? `${grouped(first + 1)}–${grouped(first + page.length)} of ${grouped(all)}`
      : "No rows";
    this.first = first;
    this.back.disabled = first === 0;
    this.next.disabled = first + page.length >= all;
  },
};

refill(
  "tasks",
  !embedded && h("p", {}, "Click a row to see what its task has printed."),
  h("div", { className: "controls" }, table.search, table.back, table.next, table.position, table.unlimit),
  h("div", { className: "scroll" }, h("table", {}, h("thead", {}, table.heads), table.body)),
).classList.toggle("live", !embedded);

function showTable() {
  // A look at some rows is enough to align a column.
  table.alignments = columns.map((_, column) => {
    const some = range(0, 200).map((at) => rows[Math.floor((at * rows.length) / 200)]?.[column] ?? null);
    return some.every((text) => text === null || DECIMAL.test(text)) && column !== ourColumn("task") ? "number" : "";
  });
  if (!report.changedRows) {
    table.heads.replaceChildren(
      ...columns.map((name) => h("th", {}, h("button", { onclick: () => table.sort(name) }, name))),
    );
  }
  [...table.heads.children].forEach((head, column) => (head.className = table.alignments[column]));
  table.order = range(0, rows.length);
  table.sorts.forEach((sort) => table.sortBy(sort));
  table.filter(table.first);
}
