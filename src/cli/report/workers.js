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

  const chart = new Chart(section("workers"), `Workers of ${name}: ${words}`, 120);
  // Each phase stands on those before it, so the tallest stack is painted first.
  const draw = (pen) =>
    [2, 1, 0].forEach((phase) => {
      const corners = moments.flatMap(({ at, counts }, next) =>
        [at, moments[next + 1]?.at ?? end - origin].map((time) => [time, sum(counts.slice(0, phase + 1))]),
      );
      chart.trace(pen, [[moments[0].at, 0], ...corners, [end - origin, 0]]);
      Object.assign(pen, { fillStyle: PHASES[phase][0] }).fill();
    });
  const tip = (x) => {
    const counts = moments.findLast(({ at }) => chart.x(at) <= x)?.counts;
    return counts?.map((count, phase) => `${count} ${PHASES[phase][1]}`).join(", ");
  };
  const x = timeScale(Math.min(0, start - origin), (end - origin) * 1.005);
  chart.show({ x, y: linearScale(0, most * 1.1, 1), yTitle: "VMs", draw, tip });
}

{
  const scaled = pools.filter((pool) => pool.workers.length);
  section("workers").hidden = !scaled.length;
  section("workers").append(h("p", {}, "A pool's workers serve all of its Sweeps."), legend(PHASES));
  scaled.forEach(workers);
}
