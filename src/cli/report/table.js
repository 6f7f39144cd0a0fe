// Shows the results table a page at a time, and sorts and filters it in the browser.

const PAGE_ROWS = 50;

const table = {
  order: range(0, rows.length),
  kept: [],
  /** If this is a set of rows, only those rows are shown. */
  only: undefined,
  first: 0,
  search: h("input", {
    type: "search",
    placeholder: "Filter, or column=value",
    ariaLabel: "Filter",
    oninput: () => table.filter(),
  }),
  unlimit: h("button", { hidden: true, onclick: () => table.limit() }),
  back: h("button", { name: "previous", onclick: () => table.turn(table.first - PAGE_ROWS) }, "Previous"),
  next: h("button", { name: "next", onclick: () => table.turn(table.first + PAGE_ROWS) }, "Next"),
  position: h("output", {}),
  body: h("tbody", {}),
  /** A look at some rows is enough to align a column. */
  alignments: columns.map((_, column) => {
    const some = range(0, 200).map((at) => rows[Math.floor((at * rows.length) / 200)]?.[column] ?? null);
    return some.every((text) => text === null || DECIMAL.test(text)) && column !== ourColumn("task") ? "number" : "";
  }),

  /** Rows that tie keep their order, so the last column that was sorted by breaks ties. Empty cells come last. */
  sort(column) {
    const sign = this.heads[column].ariaSort === "ascending" ? -1 : 1;
    this.heads.forEach((head, at) => (head.ariaSort = at !== column ? null : sign > 0 ? "ascending" : "descending"));
    const ranks = new Map(distinct(rows.map((row) => row[column])).map((text, at) => [text, sign * at]));
    const rank = Int32Array.from(rows, (row) => ranks.get(row[column]) ?? rows.length);
    this.order.sort((a, b) => rank[a] - rank[b]);
    this.filter();
  },

  limit(only, words) {
    this.only = only;
    Object.assign(this.unlimit, { hidden: !only, textContent: `${words} ✕` });
    this.filter();
  },

  /** Keeps the rows that match every word. A word is part of any cell, or as `column=value` is all of that cell. */
  filter() {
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
    this.turn(0);
  },

  turn(first) {
    const page = this.kept.slice(first, first + PAGE_ROWS);
    const all = this.kept.length;
    const cell = (text, column) => {
      const className = column === ourColumn("state") && text === "Failed" ? "failed" : this.alignments[column];
      return h("td", { className, ...(text?.length > 32 && { title: text }) }, text);
    };
    this.body.replaceChildren(...page.map((row) => h("tr", {}, ...rows[row].map(cell))));
    this.position.textContent = all
      ? `${grouped(first + 1)}–${grouped(first + page.length)} of ${grouped(all)}`
      : "No rows";
    this.first = first;
    this.back.disabled = first === 0;
    this.next.disabled = first + page.length >= all;
  },
};

table.heads = columns.map((name, column) =>
  h("th", { className: table.alignments[column] }, h("button", { onclick: () => table.sort(column) }, name)),
);
section("tasks").append(
  h("div", { className: "controls" }, table.search, table.back, table.next, table.position, table.unlimit),
  h("div", { className: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, ...table.heads)), table.body)),
);
table.filter();
