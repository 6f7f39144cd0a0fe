// Plots, for each pool that starts VMs, how many VMs it had in each phase.

const PHASES = [
  [COLOURS[2], "ready"],
  [COLOURS[1], "booting"],
  [GREY, "stopping"],
];
/** Workers outlive the work by their idle timeout. Later than this, they are serving another Sweep. */
const AFTERMATH = 3600;

/** Returns each moment at which the counts change, with the count of each phase from then on. */
function headCounts(lives, end) {
  const changes = lives.flatMap(({ asked, joined, leaving, gone }) => {
    const over = gone ?? Infinity;
    const left = Math.min(leaving ?? over, over);
    const ready = Math.min(joined ?? left, left);
    return [
      [ready, left],
      [asked, ready],
      [left, over],
    ].flatMap(([from, to], phase) =>
      from < to
        ? [
            { at: from - origin, phase, by: 1 },
            { at: to - origin, phase, by: -1 },
          ]
        : [],
    );
  });
  const counts = [0, 0, 0];
  const moments = groupBy(
    changes.filter(({ at }) => at <= end).sort((a, b) => a.at - b.at),
    ({ at }) => at,
  );
  return [...moments].map(([at, those]) => {
    those.forEach(({ phase, by }) => (counts[phase] += by));
    return { at, counts: [...counts] };
  });
}

function workers({ name, workers: lives }) {
  const [first] = extent(lives.map((life) => life.asked));
  const [, last] = extent(lives.map((life) => life.gone ?? report.made));
  const [start, end] = [Math.max(first, origin - AFTERMATH), Math.max(finish, Math.min(last, finish + AFTERMATH))];
  const moments = headCounts(lives, end - origin);
  const [, most] = extent(moments.map(({ counts }) => sum(counts)));
  const alive = sum(lives.map(({ asked, gone }) => Math.max(0, Math.min(gone ?? end, end) - Math.max(asked, start))));
  const words = `${counted(lives.length, "VM")}, at most ${most} at once, ${lasting(alive)} in all`;
  section("workers").append(h("h3", {}, name, h("small", {}, words)));

  // Each phase stands on those before it, so the tallest stack is painted first.
  const stack = (phase) => {
    const corners = moments.map(({ at, counts }) => [at, sum(counts.slice(0, phase + 1))]);
    return { corners: [...corners, [end - origin, 0]], fill: PHASES[phase][0], width: 0, paths: stepped() };
  };
  const tip = (time) => {
    const counts = moments.findLast(({ at }) => at <= time)?.counts;
    return counts?.map((count, phase) => `${count} ${PHASES[phase][1]}`).join(", ");
  };
  new Chart(section("workers"), {
    label: `Workers of ${name}: ${words}`,
    height: 120,
    x: { low: Math.min(0, start - origin), high: (end - origin) * 1.005, isTime: true },
    y: { low: 0, high: Math.max(1, most) * 1.1, whole: true, title: "VMs" },
    lines: [2, 1, 0].map(stack),
    tip,
  });
}

function showWorkers() {
  const scaled = pools.filter((pool) => pool.workers.length);
  refill("workers", h("p", {}, "A pool's workers serve all of its Sweeps."), legend(PHASES)).hidden = !scaled.length;
  scaled.forEach(workers);
}
