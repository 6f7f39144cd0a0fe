// The head of the page: how many tasks are in each state, and what each pool and step did.

const STATES = {
  Succeeded: "#3aa184",
  Pruned: "#9468c4",
  Failed: RED,
  Skipped: "#e39a2d",
  Running: "#3f7fc4",
  Queued: "#58bcd9",
  Pending: GREY,
};

/** Creates a table whose first column holds names, and whose other columns hold numbers. */
function figures(heads, lines) {
  const line = (tag, cells) => h("tr", {}, ...cells.map((cell, at) => h(tag, { className: at ? "number" : "" }, cell)));
  return h(
    "div",
    { className: "scroll" },
    h("table", {}, line("th", heads), ...lines.map((cells) => line("td", cells))),
  );
}

/** What each pool has of the Sweep now, and why. */
function shares() {
  const line = ({ name, queued, running, reason }) =>
    h(
      "tr",
      {},
      h("td", {}, name),
      ...[queued, running].map((count) => h("td", { className: "number" }, grouped(count))),
      h("td", { className: "words" }, reason),
    );
  const heads = ["Pool now", "Queued", "Running", "Share"].map((head) => h("th", {}, head));
  return h("div", { className: "scroll" }, h("table", {}, h("tr", {}, ...heads), ...status.pools.map(line)));
}

function showSummary() {
  const isUnderWay = status && !status.over;
  const stored = (state) => sum(report.steps.map(([, counts]) => counts[state] ?? 0));
  // A store does not know which tasks run.
  const inState = (state) =>
    isUnderWay && status.tasks.total ? (status.tasks[state.toLowerCase()] ?? 0) : stored(state);
  const states = Object.keys(STATES).filter(inState);
  const total = sum(states.map(inState));
  const ran = pools.length ? `in ${lasting(finish - origin)} from ${dated(origin)}` : "of which none has ended";
  const unfinished = sum(["Running", "Queued", "Pending"].map(inState));
  const part = (state) => h("i", { style: { background: STATES[state], flexGrow: inState(state) } });
  const anyMoved = pools.some(({ moved }) => moved[0] > 0);
  const poolHeads = ["Pool", "Jobs", "Attempts", "Succeeded", "Run time", "Mean"];
  const movedHeads = anyMoved ? ["Moved away", "Run time lost"] : [];
  const ofPool = ({ name, jobs, attempts, succeeded, busy, moved }) => [
    name,
    ...[jobs, attempts, succeeded].map(grouped),
    lasting(busy),
    lasting(busy / attempts),
    ...(anyMoved ? [grouped(moved[0]), lasting(moved[1])] : []),
  ];
  const amount = (money) => String(Number(money.toPrecision(3)));
  const ofSpending = ({ spent, forecast, budget }) => {
    const ofBudget = budget === undefined ? "" : ` of its budget of ${budget}`;
    const expected = unfinished && forecast > spent ? ` It is expected to spend ${amount(forecast)} in all.` : "";
    return h("p", {}, `The Sweep has spent ${amount(spent)}${ofBudget}.${expected}`);
  };
  const ofStep = ([name, counts]) => [name, ...states.map((state) => grouped(counts[state] ?? 0))];
  const mebibytes = (bytes) => `${grouped(Math.ceil(bytes / 2 ** 20))} MiB`;
  const ofUsage = ({ step, tasks, askedCpus, askedMemory, runSeconds, cpuSeconds, peakMemory }) => [
    step,
    grouped(tasks),
    grouped(askedCpus),
    runSeconds ? (cpuSeconds / runSeconds).toFixed(1) : "",
    askedMemory ? mebibytes(askedMemory) : "any",
    mebibytes(peakMemory),
  ];
  const usageHeads = ["Step", "Successes", "CPUs asked", "CPUs used", "Memory asked", "Peak memory"];
  const warning = (words) => h("p", { className: "warning" }, words);

  const left =
    isUnderWay && status.finish > report.made + 1 ? ` About ${lasting(status.finish - report.made)} to go.` : "";
  const whyUnfinished = embedded ? "The plots show the attempts that have." : "No `sweepgrid run` is at work on it.";

  document.title = `${report.name} · sweepgrid report`;
  section("summary").replaceChildren(
    h(
      "h1",
      {},
      report.name,
      h("small", {}, `namespace ${report.namespace}`),
      status && h("small", { id: "phase" }, status.phase),
    ),
    h("p", {}, `${counted(total, "task")}, ${ran}.${left} Reported at ${dated(report.made)}.`),
    status?.message ? warning(status.message) : "",
    report.spending ? ofSpending(report.spending) : "",
    h("div", { className: "bar" }, ...states.map(part)),
    legend(states.map((state) => [STATES[state], `${grouped(inState(state))} ${state.toLowerCase()}`])),
    unfinished && !isUnderWay ? warning(`The Sweep has not ended. ${whyUnfinished}`) : "",
    report.isSample
      ? warning(
          `The timeline, the results and the table show a random ${grouped(rows.length)} of the tasks. Counts are of all.`,
        )
      : "",
    h(
      "div",
      { className: "tables" },
      isUnderWay && status.pools.length > 0 && shares(),
      pools.length > 0 && figures([...poolHeads, ...movedHeads], pools.map(ofPool)),
      isWorkflow && figures(["Step", ...states], report.steps.map(ofStep)),
      report.usage.length > 0 && figures(usageHeads, report.usage.map(ofUsage)),
    ),
  );
}
