"""A progress bar in a notebook. On a terminal, the `sweepgrid` command draws its own."""

import html
import sys
from typing import Any


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class NotebookBar:
    """An output of the current cell, which is replaced at each update. It needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": "starting"}, raw=True, display_id=True)

    def show(self, progress: dict[str, Any]) -> None:
        tasks, search = progress["tasks"], progress["search"] or {}
        counts = [f"{tasks[it]} {it}" for it in ("pruned", "failed", "running", "queued") if tasks.get(it)]
        if "best" in search:
            counts.append(f"best {search['column']} {search['best']['score']:.4g}")
        text = ", ".join([f"{tasks['succeeded']}/{tasks['total']} succeeded", *counts])
        ended = sum(tasks.get(it, 0) for it in ("succeeded", "pruned", "failed", "skipped"))
        bar = f'<progress value="{ended}" max="{tasks["total"]}"></progress> {html.escape(text)}'
        self._output.update({"text/plain": text, "text/html": bar}, raw=True)
