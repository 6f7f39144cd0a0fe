// On a live page, shows what a task has printed, and follows it while it runs.

const LOG_PAUSE_MS = 2000;

/** Asks the page's server. Throws its message if it has none of the data. */
async function ask(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("`sweepgrid report --serve` does not answer");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** Sets the text of a box that scrolls. It stays at its end if it was there. */
function setLog(box, text) {
  if (box.textContent === text) return;
  const wasAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - 4;
  box.textContent = text;
  if (wasAtEnd) box.scrollTop = box.scrollHeight;
}

async function showLog(row) {
  if (embedded) return;
  const dialog = section("log");
  const [how, stdout, stderr] = [h("p", {}, "Reading…"), h("pre", {}), h("pre", {})];
  const close = h("form", { method: "dialog" }, h("button", {}, "Close"));
  dialog.replaceChildren(
    close,
    h("h2", {}, named(row)),
    how,
    h("h3", {}, "stdout"),
    stdout,
    h("h3", {}, "stderr"),
    stderr,
  );
  dialog.showModal();
  const task = rows[row][ourColumn("task")];
  const cell = (name) => rows[row]?.[ourColumn(name)];
  for (
    let hasEnded = false;
    !hasEnded && dialog.open && how.isConnected && cell("task") === task;
    await pause(LOG_PAUSE_MS)
  ) {
    const state = cell("state");
    try {
      const query = new URLSearchParams({ task, step: cell("step") ?? steps[0], state, attempts: cell("attempts") });
      const log = await ask(`log?${query}`);
      how.textContent = log
        ? [log.how, log.gap].filter(Boolean).join("; output may be missing, since ")
        : "The task has not started.";
      // Of a progress bar, which overwrites its line, only the last state is shown.
      for (const [box, text] of [
        [stdout, log?.stdout],
        [stderr, log?.stderr],
      ]) {
        setLog(
          box,
          (text ?? "")
            .split("\n")
            .map((line) => line.split("\r").findLast(Boolean) ?? "")
            .join("\n"),
        );
      }
      hasEnded = !["Pending", "Queued", "Running"].includes(state) && !log?.gap;
    } catch (error) {
      how.textContent = `The log cannot be read: ${error.message}`;
    }
  }
}
