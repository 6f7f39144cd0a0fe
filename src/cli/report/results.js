// Plots one result against one parameter, coloured by another parameter.

/** With more values of x than this, a line through their medians is only noise. */
const MOST_CORNERS = 400;

/** Lays a column along an axis. `of` returns a row's value, or NaN if the row cannot be plotted on this axis. */
function axis(column, among, wantsLog) {
  if (!isNumeric(column, among)) {
    const names = distinct(among.map((row) => rows[row][column]));
    const indices = new Map(names.map((name, at) => [name, at]));
    return { scale: namesAxis(names), of: (row) => indices.get(rows[row][column]) ?? NaN, names };
  }
  const values = numbers(column);
  const [low, high] = extent(among.map((row) => values[row]));
  const spread = () =>
    high > 50 * low && quantile(among.map((row) => values[row]).filter(Number.isFinite), 0.5) < high / 8;
  const log = low > 0 && (wantsLog ?? spread());
  return { scale: around([low, high], log), of: (row) => values[row], log, canLog: low > 0 };
}

/** Chooses colours for a column: one for each of a few values, or a gradient for many values. */
function colouring(column, among) {
  const names = column < 0 ? [] : distinct(among.map((row) => rows[row][column]));
  if (!names.length) return { of: () => COLOURS[0], key: [] };
  if (names.length <= COLOURS.length) {
    const key = names.map((name, at) => [COLOURS[at], `${columns[column]} = ${clipped(name, 30)}`]);
    return { of: (row) => COLOURS[names.indexOf(rows[row][column])] ?? GREY, key };
  }
  const shades = range(0, 32).map((at) => `hsl(${265 - 7 * at} 62% ${48 + at / 8}%)`);
  const shade = new Map(names.map((name, at) => [name, shades[Math.round((31 * at) / (names.length - 1))]]));
  const shown = range(0, 5).map((at) => names[Math.round((at * (names.length - 1)) / 4)]);
  const key = shown.map((name) => [shade.get(name), `${columns[column]} = ${clipped(name, 30)}`]);
  return { of: (row) => shade.get(rows[row][column]) ?? GREY, key, isGradient: true };
}

function plotResult(parent, among, chosen) {
  const [across, up] = [axis(chosen.x, among, chosen.logX), axis(chosen.y, among, chosen.logY)];
  const colours = colouring(chosen.colour, among);
  const all = among.map((row) => ({ row, x: across.of(row), y: up.of(row), colour: colours.of(row) }));
  const points = all.filter(({ x, y }) => !Number.isNaN(x + y));
  const corners = new Set(points.map(({ x }) => x)).size;
  // A sample has each value once, among many parameters, and gives a cloud. A grid gives curves.
  const isGrid = corners <= MOST_CORNERS && (2 * corners <= points.length || chosen.alone);
  const curved = isGrid && !across.names && !up.names && !colours.isGradient;
  const curves = [...groupBy(curved ? points : [], ({ colour }) => colour)].map(([colour, those]) => {
    const medians = [...groupBy(those, ({ x }) => x)].map(([x, like]) => [
      x,
      quantile(
        like.map(({ y }) => y),
        0.5,
      ),
    ]);
    return { corners: medians.sort((a, b) => a[0] - b[0]), stroke: colour, width: 1.5 };
  });
  new Chart(parent, {
    label: "A result against a parameter",
    height: 280,
    x: { ...across.scale, title: columns[chosen.x] },
    y: { ...up.scale, title: columns[chosen.y] },
    dots: points,
    lines: curves,
    describe: ({ row }) => `${named(row)}\n${columns[chosen.y]}=${rows[row][chosen.y]}`,
    click: ({ row }) => showLog(row),
  });
  const lacking = among.length - points.length;
  const notes = [
    `${counted(points.length, "task")}.`,
    lacking ? `${grouped(lacking)} more ${lacking > 1 ? "have" : "has"} no value to plot.` : "",
    curved && curves.some(({ corners }) => corners.length > 1) ? "Lines join the medians." : "",
  ];
  return { across, up, key: colours.key, note: notes.filter(Boolean).join(" ") };
}

/** Returns the columns that can be plotted for a step's successes, and picks those most likely to be wanted. */
function choices(among) {
  const filled = (column) => among.some((row) => rows[row][column] !== null);
  const sizes = new Map(
    parameterColumns.filter(filled).map((it) => [it, new Set(among.map((row) => rows[row][it])).size]),
  );
  const parameters = [...sizes.keys()];
  const results = resultColumns.filter(filled);
  // Seeds repeat an experiment, and are seldom what it is about.
  const interest = (column) =>
    sizes.get(column) > 1 && /seed|^rep(lica|eat|etition|$)/i.test(columns[column]) ? 1.5 : sizes.get(column);
  const [x, ...others] = parameters.toSorted((a, b) => interest(b) - interest(a));
  const colour = others.find((column) => interest(column) >= 2 && sizes.get(column) <= COLOURS.length) ?? -1;
  const score = results.find((column) => columns[column] === report.search?.status.column);
  const y = score ?? results.find((column) => isNumeric(column, among)) ?? results[0] ?? ourColumn("run_seconds");
  const ys = [...results, ourColumn("run_seconds"), ourColumn("wait_seconds")];
  return {
    among,
    ys,
    xs: [...parameters, ourColumn("pool")],
    chosen: { x, y, colour, alone: parameters.length === 1 },
  };
}

function chooser(name, words, options, value, choose) {
  const option = ([own, label]) => h("option", { value: own, selected: own === value }, clipped(label, 60));
  return h(
    "label",
    {},
    words,
    h("select", { name, onchange: (event) => choose(+event.target.value) }, ...options.map(option)),
  );
}

const results = {
  controls: h("div", { className: "controls" }),
  key: h("div", {}),
  plot: h("div", {}),
  note: h("p", {}),
  /** The step that the user has chosen, and for each step what they have chosen to plot, with columns by name. */
  step: undefined,
  wishes: new Map(),
  /** What the controls show. They are left alone while that is the same, since one may be open. */
  shown: "",
};
refill("results", results.controls, results.key, results.plot, results.note);

function showControls(offers, stepIndex, chosen, plotted) {
  const { step, xs, ys } = offers[stepIndex];
  const { across, up } = plotted;
  const shown = JSON.stringify([
    columns,
    offers.length,
    step,
    xs,
    ys,
    chosen,
    across.log,
    across.canLog,
    up.log,
    up.canLog,
  ]);
  if (shown === results.shown) return;
  results.shown = shown;
  const redraw = () => {
    const focused = document.activeElement.name;
    showResults();
    Chart.tidy();
    [...results.controls.querySelectorAll("[name]")].find(({ name }) => name === focused)?.focus();
  };
  const choose = (change) => {
    results.wishes.set(step, { ...results.wishes.get(step), ...change });
    redraw();
  };
  const chooseStep = (at) => {
    results.step = offers[at].step;
    redraw();
  };
  const options = (list) => list.map((column) => [column, columns[column] ?? "nothing"]);
  const tick = (name, words, { log, canLog }) =>
    h(
      "label",
      { hidden: !canLog },
      h("input", { type: "checkbox", name, checked: log, onchange: () => choose({ [name]: !log }) }),
      words,
    );
  const stepOptions = offers.map(({ step }, at) => [at, step]);
  results.controls.replaceChildren(
    isWorkflow ? chooser("step", "Step", stepOptions, stepIndex, chooseStep) : "",
    chooser("y", "Show", options(ys), chosen.y, (y) => choose({ y: columns[y], logY: undefined })),
    chooser("x", "against", options(xs), chosen.x, (x) => choose({ x: columns[x], logX: undefined })),
    chooser("colour", "coloured by", options([-1, ...xs]), chosen.colour, (at) =>
      choose({ colour: columns[at] ?? "" }),
    ),
    tick("logX", "log x", across),
    tick("logY", "log y", up),
  );
}

function showResults() {
  const [stateColumn, stepColumn] = [ourColumn("state"), ourColumn("step")];
  const successes = range(0, rows.length).filter((row) => rows[row][stateColumn] === "Succeeded");
  const offers = [...groupBy(successes, (row) => rows[row][stepColumn])]
    .map(([step, among]) => ({ step, ...choices(among) }))
    .filter(({ chosen }) => chosen.x !== undefined);
  results.plot.replaceChildren();
  if (!offers.length) {
    [results.controls, results.key].forEach((element) => element.replaceChildren());
    Object.assign(results, { shown: "" }).note.textContent = "No task with parameters has succeeded.";
    return;
  }
  const wished = offers.findIndex(({ step }) => step === results.step);
  const firstWithResult = offers.findIndex(({ chosen }) => resultColumns.includes(chosen.y));
  const stepIndex = wished >= 0 ? wished : Math.max(0, firstWithResult);
  const { step, among, xs, ys, chosen: usual } = offers[stepIndex];
  const { x, y, colour, logX, logY } = results.wishes.get(step) ?? {};
  const find = (name, offered, otherwise) => offered.find((column) => (columns[column] ?? "") === name) ?? otherwise;
  const picked = { x: find(x, xs, usual.x), y: find(y, ys, usual.y), colour: find(colour, [-1, ...xs], usual.colour) };
  const chosen = { ...usual, ...picked, logX, logY };
  const plotted = plotResult(results.plot, among, chosen);
  showControls(offers, stepIndex, chosen, plotted);
  results.key.replaceChildren(legend(plotted.key));
  results.note.textContent = plotted.note;
}
