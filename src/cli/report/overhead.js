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

  const chart = new Chart(box, `Overhead of ${name}: ${words}`, 170);
  const draw = (pen) => {
    chart.trace(
      pen,
      [
        [0, low],
        [edge, low],
        [edge, high],
        [0, high],
      ].map(([n, off]) => [n, fitted(n) + off]),
    );
    pen.fillStyle = `${COLOURS[1]}40`;
    pen.fill();
    chart.dots(pen, points);
    chart.trace(
      pen,
      [0, edge].map((n) => [n, fitted(n)]),
    );
    Object.assign(pen, { strokeStyle: COLOURS[1], lineWidth: 2 }).stroke();
  };
  const tip = (x, y) => {
    const point = chart.nearest(points, x, y);
    return point && `n = ${point.x}: ${lasting(point.y)}`;
  };
  const y = linearScale(0, 1.1 * Math.max(longest, fitted(most) + high, 0.001));
  chart.show({
    x: linearScale(0, edge, 1),
    y,
    xTitle: `n, our jobs in flight (${counted(points.length, "job")} timed)`,
    yTitle: "overhead (s)",
    draw,
    tip,
  });
}

{
  const timed = groupBy(
    jobs.filter((job) => job.delay),
    (job) => job.pool,
  );
  const grid = h("div", { className: "grid" });
  const key = [
    [COLOURS[0], "a job's delay until it started"],
    [COLOURS[1], "A·n + B, fitted on medians"],
    [`${COLOURS[1]}40`, "IQR"],
  ];
  section("overhead").append(timed.size ? legend(key) : h("p", {}, "No job has been timed."), grid);
  for (const [index, pool] of pools.entries()) {
    if (!timed.has(index)) continue;
    const delays = timed.get(index).map((job) => job.delay);
    overhead(grid, pool, delays);
  }
}
