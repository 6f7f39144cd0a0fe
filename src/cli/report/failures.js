// Lists the attempts that failed or were lost, by cause. The causes that cost tasks their results come first.

const MOST_EXAMPLES = 5;
/** The causes that the user has opened, by their index. */
const openCauses = new Set();

function failure({ step, message, line, stderr, attempts, tasks, places }, index, hit) {
  const some = (items, all) =>
    items.join("; ") + (all > items.length ? `; and ${grouped(all - items.length)} more` : "");
  const where = Object.entries(places).sort((a, b) => b[1] - a[1]);
  const list = () => {
    table.limit(hit, clipped(message, 24));
    section("tasks").scrollIntoView();
  };
  return h(
    "details",
    { open: openCauses.has(index), ontoggle: ({ target }) => openCauses[target.open ? "add" : "delete"](index) },
    h(
      "summary",
      {},
      h("b", { className: tasks ? "failed" : "" }, counted(attempts, "attempt")),
      h("span", {}, isWorkflow ? `${steps[step]}: ${message}` : message),
      line === null ? h("small", {}, "with other last lines") : line && h("code", {}, line),
      h("small", {}, tasks ? `${counted(tasks, "task")} failed for good` : "no task failed for good"),
    ),
    h(
      "p",
      {},
      "On ",
      some(
        where.slice(0, MOST_EXAMPLES).map(([location, count]) => `${location} (${grouped(count)})`),
        where.length,
      ),
    ),
    hit.size > 0 && h("p", {}, "At ", some([...hit].slice(0, MOST_EXAMPLES).map(named), hit.size)),
    stderr && h("pre", {}, stderr),
    hit.size > 0 && h("button", { onclick: list }, "List these tasks"),
  );
}

function showFailures() {
  const failed = jobs.flatMap((job) => job.attempts.filter((attempt) => attempt[3] > 1)).sort((a, b) => a[0] - b[0]);
  const hits = groupBy(failed, (attempt) => attempt[3] - 2);
  const ranked = [...causes.entries()].sort(([, a], [, b]) => b.tasks - a.tasks || b.attempts - a.attempts);
  refill(
    "failures",
    h(
      "p",
      {},
      causes.length
        ? "By how an attempt ended and the last line of its stderr, where # is any figure."
        : "No attempt failed.",
    ),
    ...ranked.map(([at, cause]) => failure(cause, at, new Set(hits.get(at)?.map(([row]) => row)))),
  );
}
