// Plots each pool's overhead against n, its jobs in flight, with the fitted line and the middle half of the jobs.

function overhead(parent, { name, line, iqr }, delays) {
  const fitted = (n) => line.per_job * n + line.base;
  const points = delays.map(({ n, overhead }) => ({ x: n, y: overhead, colour: COLOURS[0] }));
  const [low, high] = [0.25, 0.75].map((share) =>
    quantile(
      points.map(({ x, y }) => y - fitted(x)),
      share,
    ),
  );
  const [, most] = extent(points.map(({ x }) => x));
  const [, longest] = extent(points.map(({ y }) => y));
  const edge = most * 1.02 + 0.5;
  const slope = line.per_job > 0 ? `A = ${lasting(line.per_job)}` : "no slope found";
  const words = `${slope}, B = ${lasting(line.base)}, IQR = ${lasting(iqr)}`;
  const box = h("div", {}, h("h3", {}, name, h("small", {}, words)));
  parent.append(box);

  const shifted = (by, series) => ({
    corners: [0, edge].map((n) => [n, fitted(n) + by]),
    stroke: COLOURS[1],
    ...series,
  });
  const quartile = { stroke: `${COLOURS[1]}90`, dash: [5, 4] };
  new Chart(box, {
    label: `Overhead of ${name}: ${words}`,
    height: 170,
    x: { low: 0, high: edge, whole: true, title: `n, our jobs in flight (${counted(points.length, "job")} timed)` },
    y: { low: 0, high: 1.1 * Math.max(longest, fitted(most) + high, 0.001), title: "overhead (s)" },
    dots: points,
    lines: [shifted(low, quartile), shifted(high, quartile), shifted(0, { width: 2 })],
    describe: ({ x, y }) => `n = ${x}: ${lasting(y)}`,
  });
}

function showOverhead() {
  const timed = groupBy(
    jobs.filter((job) => job.delay),
    (job) => job.pool,
  );
  const grid = h("div", { className: "grid" });
  const key = [
    [COLOURS[0], "a job's delay until it started"],
    [COLOURS[1], "A·n + B, fitted on medians"],
    [`${COLOURS[1]}90`, "quartiles"],
  ];
  refill("overhead", timed.size ? legend(key) : h("p", {}, "No job has been timed."), grid);
  for (const [index, pool] of pools.entries()) {
    if (!timed.has(index)) continue;
    const delays = timed.get(index).map((job) => job.delay);
    overhead(grid, pool, delays);
  }
}
