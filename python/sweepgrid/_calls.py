"""`map` and `search`, each of which runs one Sweep to its end."""

import dataclasses
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ._errors import SweepError
from ._progress import NotebookBar, in_notebook
from ._sweep import Options, Row, Sweep, to_text
from ._table import Table
from ._task import RESULT, from_text

Parameters = Mapping[str, Any] | Iterable[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, with both ends, among which a search chooses."""

    low: float
    high: float
    _: dataclasses.KW_ONLY
    log: bool = False
    integer: bool = False


def _entry(name: str, values: Any) -> dict[str, Any]:
    is_one = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    if isinstance(values, Range):
        raise TypeError(f"{name} is a Range, which only the ranges of a search take; list its values")
    texts = [to_text(value, f"the parameter {name}") for value in ([values] if is_one else values)]
    return {"name": name, "values": sorted(texts) if isinstance(values, set | frozenset) else texts}


def _space(parameters: Parameters) -> list[dict[str, Any]]:
    """The entries of `spec.parameters`. Those of a `zip` are in a list under that name."""
    if hasattr(parameters, "to_dict") and hasattr(parameters, "columns"):
        parameters = parameters.to_dict("records")
    if isinstance(parameters, Mapping):
        return [_entry(name, values) for name, values in parameters.items()]
    points = list(parameters)
    for point in points:
        if not isinstance(point, Mapping):
            raise TypeError(f"a point is a dict of the function's arguments, and not {point!r:.60}")
        if point.keys() != points[0].keys():
            raise ValueError(f"one point has {', '.join(points[0])}, and another has {', '.join(point)}")
    entries = [_entry(name, [point[name] for point in points]) for name in (points[0] if points else ())]
    return [{"zip": entries}] if len(entries) > 1 else entries


def _entries(space: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [entry for outer in space for entry in outer.get("zip", [outer])]


def _title(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", "function"))


def _check_signature(function: Callable[..., Any], names: Iterable[str]) -> None:
    """Finds a misspelt parameter before a job has waited for it."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise TypeError(f"cannot call {_title(function)} with {', '.join(names)}: {error}") from None
    except ValueError:
        pass


def _finish(sweep: Sweep, read: Callable[[dict[str, Any]], Table]) -> Table:
    """Runs the Sweep to its end, and reads its table before anything else can change that."""
    changed = threading.Condition()
    wants_bar = sweep.options.progress is not False
    bar = NotebookBar() if wants_bar and in_notebook() else None
    driver, progress = sweep.start(changed, wants_bar and not bar), None
    try:
        while not (progress and progress["ended"]):
            with changed:
                while driver.progress is progress and not driver.error:
                    changed.wait()
                progress = driver.progress
            if driver.error or not progress:
                raise SweepError(driver.error)
            if bar:
                bar.show(progress)
        sweep.namespace = progress["namespace"]
        if not any(progress["tasks"].get(it) for it in ("succeeded", "pruned", "failed")):
            raise SweepError(progress["failure"])
        table = read(progress)
    finally:
        driver.close()
    if driver.error:
        raise SweepError(driver.error)
    return table


def _run(function: Callable[..., Any], spec: dict[str, Any], options: Options, keeps_errors: bool) -> Table:
    ranges = spec.get("search", {}).get("ranges", [])
    names = [entry["name"] for entry in ranges + _entries(spec.get("parameters", []))]
    reals = {it["name"] for it in ranges if "from" in it and not it["integer"]}

    def call(row: Row) -> str:
        return f"{_title(function)}({', '.join(f'{name}={from_text(row[name])!r:.60}' for name in names)})"

    def read(progress: dict[str, Any]) -> Table:
        rows = sweep.rows()
        failed = [index for index, row in enumerate(rows) if row["sweep_state"] == "Failed"]
        best = (progress["search"] or {}).get("best")
        is_whole = best or all(row["sweep_state"] in ("Succeeded", "Failed") for row in rows)
        raises = not (keeps_errors and is_whole) or (ranges and not best)
        errors = sweep.errors([rows[index] for index in failed[: 1 if raises else None]], call)
        if errors and raises:
            raise errors[0]
        if progress["failure"] and (raises or not errors):
            raise SweepError(progress["failure"])
        kept = sweep.fetch_kept(rows)

        def cell(row: Row, column: str) -> Any:
            if column in names:
                return float(row[column]) if column in reals else from_text(row[column])
            return sweep.value(row, column, kept)

        rows = [{column: cell(row, column) for column in row} for row in rows]
        if best:
            row = next(row for row in rows if row["sweep_trial"] == best["trial"])
            best = {it["name"]: row[it["name"]] for it in ranges} | {progress["search"]["column"]: best["score"]}
        return Table(rows, sweep.name, dict(zip(failed, errors, strict=True)), best)

    sweep = Sweep(options, _title(function))
    try:
        code = sweep.add(function)
        _check_signature(function, names)
        sweep.write(code, ["row"], [f"{name}{':float' * (name in reals)}=$({name})" for name in names], spec)
        return _finish(sweep, read)
    finally:
        sweep.remove()


def map(
    function: Callable[..., Any],
    parameters: Parameters,
    *,
    errors: Literal["raise", "keep"] = "raise",
    **options: Any,
) -> Table:
    """Calls the function at every point, with the point's values as keyword arguments.

    `parameters` is a dict of lists, whose combinations are the points, or a list of dicts, or a data frame. A function
    that returns a dict gives a column for each key, and any other gives the column `result`. Calls that have succeeded
    before are not made again. If calls fail, the first one's exception is raised when the others have ended, unless
    `errors` is "keep".

    The options are `pools`, `operator`, `namespace`, `store`, `name`, `files`, `python`, `pickle`, `progress`, `task`
    and `spec`.
    """
    if errors not in ("raise", "keep"):
        raise ValueError(f'errors is "raise" or "keep", and not {errors!r}')
    checked, space = Options(**options), _space(parameters)
    if not space or not all(entry["values"] for entry in _entries(space)):
        return Table([], checked.name or "")
    spec = {"parameters": space} | ({"maxFailures": "100%"} if errors == "keep" else {})
    return _run(function, spec, checked, errors == "keep")


def _range(name: str, given: Any) -> dict[str, Any]:
    if isinstance(given, tuple):
        raise TypeError(f"the range of {name} is a tuple; write sweepgrid.Range(low, high), or a list of values")
    if not isinstance(given, Range):
        return _entry(name, given)
    low, high = (to_text(end, f"the range of {name}") for end in (given.low, given.high))
    return {"name": name, "from": low, "to": high, "scale": "Log" if given.log else "Linear", "integer": given.integer}


def search(
    function: Callable[..., Any],
    ranges: Mapping[str, Any],
    *,
    trials: int,
    minimize: str | None = None,
    maximize: str | None = None,
    parameters: Parameters = (),
    stop_early: int | Mapping[str, int] | None = None,
    goal: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> Table:
    """Looks for the arguments at which the function scores best. The table's `best` has them.

    Each of `ranges` is a `Range` or a list. `minimize` or `maximize` names a key of the function's result; with
    neither, the number that it returns is minimized. A trial runs at each point of `parameters`, and scores their mean.
    `stop_early` is the last step that the function gives to `progress`, or the fields of `spec.search.stopEarly`.
    The options are those of `map`.
    """
    given = {
        "minimize": minimize or (None if maximize else RESULT),
        "maximize": maximize,
        "trials": trials,
        "ranges": [_range(name, it) for name, it in ranges.items()],
        "stopEarly": {"maxStep": stop_early} if isinstance(stop_early, int) else stop_early,
        "goal": goal,
        "seed": seed,
    }
    spec: dict[str, Any] = {"search": {name: it for name, it in given.items() if it is not None}}
    if space := _space(parameters):
        spec["parameters"] = space
    return _run(function, spec, Options(**options), keeps_errors=True)
