// Holds the data that crates/store/src/results/report writes, and formats its values. Text reaches the page only through `h`.

/** The data of a page that is a single file. A live page has none, and asks its server. */
const embedded = JSON.parse(document.getElementById("data").textContent);
const range = (from, to) => Array.from({ length: Math.max(0, to - from) }, (_, at) => from + at);
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The latest document, and what follows from it and from those before it. */
let report, columns, rows, pools, jobs, causes, steps, scores, parameterColumns, resultColumns, isWorkflow;
/** When the first job was submitted, and when the last attempt ended. */
let origin, finish;
/** On a live page, the Sweep's status, unless nothing runs the Sweep. */
let status;

const ourColumn = (name) => columns.indexOf(`sweep_${name}`, report.parameters + report.results);

/** Takes in a document, which is either whole or has what has changed since the last. */
function takeIn(next) {
  report = next;
  ({ columns, pools, causes } = report);
  if (!report.changedRows) {
    [rows, jobs, scores] = [[], [], []];
    numberColumns.clear();
  }
  report.rows.forEach((cells, at) => {
    const row = report.changedRows?.[at] ?? at;
    rows[row] = cells;
    for (const [column, values] of numberColumns) values[row] = numberOf(cells[column]);
  });
  for (const job of report.jobs) {
    jobs[job.number] = { ...job, attempts: (jobs[job.number]?.attempts ?? []).concat(job.attempts) };
  }
  scores = scores.concat(report.search?.scores ?? []);
  steps = report.steps.map(([name]) => name);
  parameterColumns = range(0, report.parameters);
  resultColumns = range(report.parameters, report.parameters + report.results);
  isWorkflow = ourColumn("step") >= 0;
  [origin, finish] = extent(pools.flatMap((pool) => pool.span));
}

/** Returns the least and the greatest value. Spreading many values into Math.min would overflow the stack. */
function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

function quantile(values, share) {
  const sorted = Float64Array.from(values).sort();
  const position = share * (sorted.length - 1);
  const [low, high] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  return low + (high - low) * (position % 1);
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}

const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const numberOf = (text) => (DECIMAL.test(text) && Number.isFinite(+text) ? +text : NaN);
const numberColumns = new Map();

/** A column's value in each row, or NaN. */
function numbers(column) {
  if (!numberColumns.has(column))
    numberColumns.set(
      column,
      Array.from(rows, (row) => numberOf(row[column])),
    );
  return numberColumns.get(column);
}

/** Whether most of the values that these rows have in a column are numbers. */
function isNumeric(column, among) {
  const filled = among.filter((row) => rows[row][column] !== null);
  return 2 * filled.filter((row) => !Number.isNaN(numbers(column)[row])).length > filled.length;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Sorts the distinct texts: first numbers by value, even those that a double cannot tell apart, and then words. */
function distinct(texts) {
  const values = [...new Set(texts)].filter((text) => text !== null).map((text) => ({ text, number: numberOf(text) }));
  const figures = values.filter(({ number }) => !Number.isNaN(number));
  const words = values.filter(({ number }) => Number.isNaN(number));
  figures.sort((a, b) => a.number - b.number || Math.sign(a.number) * collator.compare(a.text, b.text));
  words.sort((a, b) => collator.compare(a.text, b.text));
  return figures.concat(words).map(({ text }) => text);
}

const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const dated = (time) => `${new Date(time * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** Formats a duration in at most two units. */
function lasting(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${+(seconds * 1000).toPrecision(3)} ms`;
  if (seconds < 59.95) return `${+seconds.toPrecision(3)} s`;
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const first = units.findIndex(([size]) => Math.round(seconds) >= size);
  const [[large, largeName], [small, smallName]] = units.slice(first);
  const rounded = Math.round(seconds / small) * small;
  const rest = (rounded % large) / small;
  return `${Math.floor(rounded / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

/** Names a task by its step and its parameters. */
function named(row) {
  const own = parameterColumns.filter((column) => rows[row][column] !== null);
  const values = own.map((column) => `${columns[column]}=${clipped(rows[row][column], 60)}`);
  return [...(isWorkflow ? [rows[row][ourColumn("step")]] : []), ...values].join("  ");
}

/** Creates an element. A child that is a string becomes a text node. */
function h(tag, { style, ...properties }, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const section = (id) => document.getElementById(id);

/** Replaces all that a section has below its heading, and returns the section. */
function refill(id, ...children) {
  const element = section(id);
  element.replaceChildren(element.querySelector("h2"), ...children.filter(Boolean));
  return element;
}

/** Red is kept for failures. */
const COLOURS = ["#3f7fc4", "#e39a2d", "#3aa184", "#9468c4", "#58bcd9", "#a3763f", "#d777b0", "#8aa534"];
const [RED, GREY, PALE] = ["#dc3d43", "#8a94a0", "#8a94a045"];
const colourAt = (position) => COLOURS[position % COLOURS.length];

/** Creates a legend. Each entry is a colour and its label. */
function legend(entries) {
  const entry = ([background, words]) => h("span", {}, h("i", { style: { background } }), words);
  return h("div", { className: "legend" }, ...entries.map(entry));
}
