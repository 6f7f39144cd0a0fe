// Draws each pool's timeline, with a lane for each slot of its jobs and a bar for each attempt.

/** Gives each item `width` lanes that are free from its `from` to its `to`, and returns how many lanes that takes. */
function assignLanes(items) {
  const busyUntil = [];
  for (const item of items.sort((a, b) => a.from - b.from)) {
    item.lanes = [];
    for (let lane = 0; item.lanes.length < item.width; lane++) {
      if (busyUntil[lane] > item.from) continue;
      busyUntil[lane] = item.to;
      item.lanes.push(lane);
    }
  }
  return busyUntil.length;
}

/**
 * Gives each attempt of a job a slot, and returns how many slots that takes. A site's clock is read anew at each poll,
 * so an attempt may seem to begin while all of the job's slots are busy. It then gets the slot that is free soonest.
 */
function assignSlots(bars, slots) {
  const busyUntil = [];
  for (const bar of bars.sort((a, b) => a.from - b.from)) {
    const [soonest] = extent(busyUntil);
    bar.slot = soonest > bar.from && busyUntil.length < slots ? busyUntil.length : busyUntil.indexOf(soonest);
    busyUntil[bar.slot] = bar.to;
  }
  return busyUntil.length;
}

function layOut(pool) {
  const blocks = jobs
    .filter((job) => job.pool === pool && job.attempts.length)
    .map((job) => {
      const bars = job.attempts.map(([row, start, ran, verdict]) => {
        const from = job.start - origin + start / 1000;
        return { job, row, verdict, from, to: from + ran / 1000 };
      });
      const width = assignSlots(bars, job.slots ?? Infinity);
      const [, to] = extent(bars.map((bar) => bar.to));
      return { job, bars, width, to, from: Math.min(bars[0].from, (job.delay?.submitted ?? Infinity) - origin) };
    });
  const lanes = assignLanes(blocks);
  for (const block of blocks) {
    for (const bar of block.bars) bar.lane = block.lanes[bar.slot];
  }
  const waits = blocks.flatMap(({ job, from, bars, lanes }) =>
    lanes.map((lane) => ({ job, lane, from, to: bars[0].from })),
  );
  // Failures come last, so that nothing hides them.
  const bars = blocks.flatMap((block) => block.bars).sort((a, b) => (a.verdict > 1) - (b.verdict > 1));
  return { lanes, waits, bars };
}

function describeBar({ job, row, verdict, from, to }) {
  const where = job.node ? ` on ${job.node}` : "";
  if (row === undefined) return `a job waited ${lasting(to - from)}, and then ran${where}`;
  const ending = ["succeeded", "was cancelled"][verdict] ?? causes[verdict - 2].message;
  return `${named(row)}\nstarted at ${lasting(from)}, ran ${lasting(to - from)}${where}\n${ending}`;
}

function timeline(pool, poolIndex, zoom) {
  const { lanes, waits, bars } = layOut(poolIndex);
  section("timeline").append(h("h3", {}, pool.name, h("small", {}, counted(pool.jobs, "job"))));
  const height = Math.max(24, Math.min(200, Math.round(22 * Math.sqrt(lanes))));
  const chart = new Chart(section("timeline"), `Timeline of ${pool.name}`, height);
  const pitch = height / Math.max(1, lanes);

  const draw = (pen) => {
    const thickness = pitch >= 4 ? pitch - 1 : pitch;
    const paint = ({ lane, from, to }, colour) => {
      const [left, right] = [Math.max(-9, chart.x(from)), Math.min(chart.width + 9, chart.x(to))];
      if (right < left) return;
      const length = right - left > 3 ? right - left - 1 : Math.max(1, right - left);
      // Among thousands of short attempts, a few failures would otherwise turn the whole lane red.
      const tall = colour === RED ? Math.max(2, right - left < 1 ? thickness / 4 : thickness) : thickness;
      pen.fillStyle = colour;
      pen.fillRect(Math.floor(left), height - (lane + 1) * pitch, length, tall);
    };
    waits.forEach((wait) => paint(wait, PALE));
    bars.forEach((bar) => paint(bar, [colourAt(bar.job.step), GREY][bar.verdict] ?? RED));
  };
  const tip = (x, y) => {
    const under = (bar) =>
      Math.abs(height - (bar.lane + 0.5) * pitch - y) <= Math.max(1, pitch / 2) &&
      chart.x(bar.from) - 2 <= x &&
      x <= chart.x(bar.to) + 2;
    const found = bars.findLast(under) ?? waits.find(under);
    return found && describeBar(found);
  };

  const { canvas } = chart;
  const brush = h("div", { className: "brush", hidden: true });
  let anchor;
  const dragged = (event) => extent([anchor, Math.max(0, Math.min(chart.width, event.offsetX))]);
  chart.element.append(brush);
  canvas.onpointerdown = (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const [left, right] = dragged(event);
    brush.hidden = anchor === undefined;
    Object.assign(brush.style, {
      left: `${left}px`,
      width: `${right - left}px`,
      top: canvas.style.top,
      height: `${height}px`,
    });
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const [left, right] = dragged(event);
    anchor = undefined;
    brush.hidden = true;
    if (right - left > 4 && event.type === "pointerup") zoom(left / chart.width, right / chart.width);
  };
  return (x) => chart.show({ x, draw, tip });
}

if (pools.length) {
  const whole = [0, Math.max(finish - origin, 0.01) * 1.005];
  const reset = h("button", { onclick: () => show(whole) }, "Show all");
  const endings = new Set(jobs.flatMap((job) => job.attempts.map((attempt) => Math.min(2, attempt[3]))));
  const key = legend([
    [PALE, "job waiting"],
    ...steps.map((step, at) => [colourAt(at), isWorkflow ? step : "succeeded"]),
    ...[
      [GREY, "cancelled"],
      [RED, "failed or lost"],
    ].filter((_, at) => endings.has(at + 1)),
  ]);
  section("timeline").prepend(reset);
  section("timeline").append(
    h("p", {}, "A lane for each slot of a job, and a bar for each attempt. Drag to zoom."),
    key,
  );

  let shown;
  const zoom = (...shares) => {
    const [from, to] = shares.map((share) => shown[0] + share * (shown[1] - shown[0]));
    show([from, Math.max(to, from + 0.02)]);
  };
  const charts = pools.map((pool, poolIndex) => timeline(pool, poolIndex, zoom));
  const show = (span) => {
    shown = span;
    reset.style.visibility = span === whole ? "hidden" : "visible";
    charts.forEach((redraw) => redraw(timeScale(...span)));
  };
  show(whole);
} else {
  section("timeline").append(h("p", {}, "No attempt has ended."));
}
