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
  const ended = rows[row][ourColumn("state")] === "Pruned" ? "was stopped early" : "was cancelled";
  const ending = ["succeeded", ended][verdict] ?? causes[verdict - 2].message;
  return `${named(row)}\nstarted at ${lasting(from)}, ran ${lasting(to - from)}${where}\n${ending}`;
}

function timeline(pool, poolIndex, x, zoom) {
  const { lanes, waits, bars } = layOut(poolIndex);
  const height = Math.max(24, Math.min(200, Math.round(22 * Math.sqrt(lanes))));
  const paint = (uplot) => {
    const { ctx: pen, bbox: box } = uplot;
    const pitch = box.height / Math.max(1, lanes);
    const thickness = pitch >= 4 ? pitch - 1 : pitch;
    const paintBar = ({ lane, from, to }, colour) => {
      const left = Math.max(box.left, uplot.valToPos(from, "x", true));
      const right = Math.min(box.left + box.width, uplot.valToPos(to, "x", true));
      if (right < left) return;
      const length = right - left > 3 ? right - left - 1 : Math.max(1, right - left);
      // Among thousands of short attempts, a few failures would otherwise turn the whole lane red.
      const tall = colour === RED ? Math.max(2, right - left < 1 ? thickness / 4 : thickness) : thickness;
      pen.fillStyle = colour;
      pen.fillRect(Math.floor(left), box.top + box.height - (lane + 1) * pitch, length, tall);
    };
    pen.save();
    waits.forEach((wait) => paintBar(wait, PALE));
    bars.forEach((bar) => paintBar(bar, [colourAt(bar.job.step), GREY][bar.verdict] ?? RED));
    pen.restore();
  };
  const tip = (time, lane, uplot) => {
    const near = (2 * (x.high - x.low)) / uplot.over.clientWidth;
    const under = (bar) =>
      Math.abs(bar.lane + 0.5 - lane) <= Math.max(0.5, lanes / height) &&
      bar.from - near <= time &&
      time <= bar.to + near;
    const found = bars.findLast(under) ?? waits.find(under);
    return found && describeBar(found);
  };
  const y = { low: 0, high: Math.max(1, lanes), hidden: true };
  section("timeline").append(h("h3", {}, pool.name, h("small", {}, counted(pool.jobs, "job"))));
  new Chart(section("timeline"), { label: `Timeline of ${pool.name}`, height, x, y, paint, tip, zoom });
}

/** The times that the user has zoomed to. */
let zoomedTo;

function showTimeline() {
  if (!pools.length) return refill("timeline", h("p", {}, "No attempt has ended."));
  const zoom = (span) => {
    zoomedTo = span;
    showTimeline();
    Chart.tidy();
  };
  const endings = new Set(jobs.flatMap((job) => job.attempts.map((attempt) => Math.min(2, attempt[3]))));
  const key = legend([
    [PALE, "job waiting"],
    ...steps.map((step, at) => [colourAt(at), isWorkflow ? step : "succeeded"]),
    ...[
      [GREY, report.search ? "stopped early or cancelled" : "cancelled"],
      [RED, "failed or lost"],
    ].filter((_, at) => endings.has(at + 1)),
  ]);
  const reset = h(
    "button",
    { style: { visibility: zoomedTo ? "visible" : "hidden" }, onclick: () => zoom() },
    "Show all",
  );
  refill(
    "timeline",
    h("p", {}, "A lane for each slot of a job, and a bar for each attempt. Drag to zoom."),
    key,
  ).prepend(reset);
  const [low, high] = zoomedTo ?? [0, Math.max(finish - origin, 0.01) * 1.005];
  const zoomIn = (from, to) => zoom([from, Math.max(to, from + 0.02)]);
  pools.forEach((pool, poolIndex) => timeline(pool, poolIndex, { low, high, isTime: true }, zoomIn));
}
