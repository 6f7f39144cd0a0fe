// Shows the report. A live page then keeps asking its server for what has changed.

const LEAST_PAUSE_MS = 1000;

function showAll() {
  // A section that is empty for a moment must not scroll the page.
  document.body.style.minHeight = `${document.body.offsetHeight}px`;
  for (const show of [
    showSummary,
    showSearch,
    showTimeline,
    showOverhead,
    showWorkers,
    showResults,
    showTable,
    showFailures,
  ])
    show();
  Chart.tidy();
  document.body.style.minHeight = "";
}

/** A button or a chart must not be replaced between the press and the release. */
let isPressed = false;
addEventListener("pointerdown", ({ target }) => (isPressed = !target.closest("select")));
for (const kind of ["pointerup", "pointercancel", "contextmenu", "blur"])
  addEventListener(kind, () => (isPressed = false));

/** What may differ between two documents although no row does. */
const gist = () => JSON.stringify([report.steps, report.pools]);

async function update() {
  const answer = await ask(`changes?${report?.cursor ?? ""}`);
  // A pattern's match may be only in a job's log, which is stored when the job has ended.
  if (answer.status?.over && status?.over === false && answer.report.changedRows)
    answer.report = (await ask("changes")).report;
  while (isPressed) await pause(100);
  const before = report && gist();
  status = answer.status;
  takeIn(answer.report);
  if (report.changedRows?.length === 0 && !report.jobs.length && gist() === before) showSummary();
  else showAll();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}

async function follow() {
  for (;;) {
    const began = performance.now();
    let trouble = "";
    await update().catch((error) => (trouble = `The page is not current: ${error.message}`));
    Object.assign(section("trouble"), { hidden: !trouble, textContent: trouble });
    // The page and its server work for at most a fifth of the time. A hidden page draws nothing, and so waits above.
    await pause(Math.min(30_000, Math.max(LEAST_PAUSE_MS, 4 * (performance.now() - began))));
  }
}

matchMedia("(prefers-color-scheme: dark)").onchange = () => report && showAll();
if (embedded) {
  takeIn(embedded);
  showAll();
} else {
  follow();
}
