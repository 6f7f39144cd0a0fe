// Shows a search: its best trial, the scores over time, and which ranges matter.

function plotScores(parent, { status: { column }, maximizes }) {
  const dots = scores.map(([trial, at, score]) => ({ trial, x: at - origin, y: score, colour: COLOURS[0] }));
  const corners = [];
  for (const { x, y } of dots.sort((a, b) => a.x - b.x)) {
    if (!corners.length || (maximizes ? y > corners.at(-1)[1] : y < corners.at(-1)[1])) corners.push([x, y]);
  }
  const end = 1.02 * Math.max(dots.at(-1).x, finish - origin, 0.01);
  const values = dots.map(({ y }) => y);
  const [low, high] = extent(values);
  const log = low > 0 && high > 50 * low;
  // A few wild scores would flatten all others.
  const worst = log || dots.length < 20 ? (maximizes ? low : high) : quantile(values, maximizes ? 0.05 : 0.95);
  parent.append(
    legend([
      [COLOURS[0], "a trial that ran to its end"],
      [COLOURS[1], "the best so far"],
    ]),
  );
  new Chart(parent, {
    label: "The scores of the trials",
    height: 220,
    x: { low: 0, high: end, isTime: true },
    y: { ...around(maximizes ? [worst, high] : [low, worst], log), title: column },
    dots,
    lines: [{ corners: [...corners, [end, corners.at(-1)[1]]], stroke: COLOURS[1], width: 2, paths: stepped() }],
    describe: ({ trial, y }) => `trial ${trial}\n${column}=${figure(y)}`,
    click: ({ trial }) => table.find(`sweep_trial=${trial}`),
  });
}

function showSearch() {
  section("search").hidden = !report.search;
  if (!report.search) return;
  const {
    status: { column, trials, scored, pruned, failed, goalReached, best },
    importance,
  } = report.search;
  const counts = `Of ${counted(trials, "trial")}, ${grouped(scored)} have a score, ${grouped(pruned)} were stopped early and ${grouped(failed)} failed.`;
  const values = Object.entries(best?.parameters ?? {}).map(([name, value]) => `${name}=${value}`);
  const parent = refill(
    "search",
    best &&
      h("h3", {}, `${column} = ${figure(best.score)}`, h("small", {}, `trial ${best.trial}:  ${values.join("  ")}`)),
    h("p", {}, counts, goalReached && " The goal is reached."),
  );
  if (scores.length) plotScores(parent, report.search);
  const line = ([name, share]) =>
    h(
      "tr",
      {},
      h("td", {}, name),
      h("td", {}, h("meter", { value: share })),
      h("td", { className: "number" }, `${Math.round(100 * share)}%`),
    );
  if (importance.length > 1) {
    parent.append(
      h("h3", {}, "Which ranges matter", h("small", {}, "each one's share of the effect on the trials' ranks")),
      h("table", {}, ...importance.toSorted((a, b) => b[1] - a[1]).map(line)),
    );
  }
}
