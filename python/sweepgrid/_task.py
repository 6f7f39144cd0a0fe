"""Calls a function in a task, and writes its result. Both ends turn values into JSON with this module.

This file goes along with every task, so its bytes are in every task's key: an edit of it would run all tasks again.
It works on Python 3.8, and imports nothing else of the package.
"""

from __future__ import annotations

import base64
import contextlib
import importlib
import io
import json
import math
import os
import pathlib
import pickle
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

# The column of a result that is no dict.
RESULT = "result"
# Starts the last line of a failed task's stdout, which describes the exception.
RAISED = "sweepgrid: raised "
# A cell whose value is in the task's file `kept_file(key)`.
KEPT = {"$kept": True}
_MOST_RESULT_BYTES = 60_000
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def kept_file(key: str) -> str:
    return f"sweepgrid-{key}.json"


def _class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}".replace("builtins.", "")


def refuse(value: object) -> Any:
    raise TypeError(f"a {_class_name(value)}")


def encode(value: Any, other: Callable[[Any], Any] = refuse) -> Any:
    """Plain data as JSON, in which an object with one name that starts with `$` stands for a type that JSON lacks."""
    kind = type(value)
    if value is None or kind in (bool, int):
        return value
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if kind is str:
        is_text = value.encode(errors="replace").decode() == value
        return value if is_text and value not in _NOT_FINITE else {"$str": json.dumps(value)}
    if kind is list:
        return [encode(item, other) for item in value]
    if kind is dict:
        if all(type(name) is str and encode(name) == name and name[:1] != "$" for name in value):
            return {name: encode(item, other) for name, item in value.items()}
        return {"$dict": [[encode(name, other), encode(item, other)] for name, item in value.items()]}
    if kind is tuple:
        return {"$tuple": encode(list(value), other)}
    if kind in (set, frozenset):
        return {f"${kind.__name__}": sorted(encode(list(value), other), key=json.dumps)}
    if kind is range:
        return {"$range": [value.start, value.stop, value.step]}
    if kind is complex:
        return {"$complex": encode([value.real, value.imag])}
    if kind is bytes:
        return {"$bytes": base64.b64encode(value).decode()}
    if kind is type(pathlib.Path()):
        return {"$path": encode(str(value))}
    # Dates would come out as bare numbers, and long doubles as themselves.
    if kind.__module__ == "numpy" and getattr(getattr(value, "dtype", None), "char", "O") in "?bhilqBHILQefdFDU":
        if kind.__name__ == "ndarray":
            return {"$ndarray": [encode(value.ravel().tolist()), value.dtype.str, list(value.shape)]}
        if isinstance(value, sys.modules["numpy"].generic):
            return encode(value.item())
    return other(value)


def _array(parts: list[Any]) -> Any:
    return importlib.import_module("numpy").array(parts[0], dtype=parts[1]).reshape(parts[2])


_TYPES: dict[str, Callable[[Any], Any]] = {
    "$str": json.loads,
    "$dict": dict,
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$range": lambda parts: range(*parts),
    "$complex": lambda parts: complex(*parts),
    "$path": pathlib.Path,
    "$ndarray": _array,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class("__main__" if module == "sweepgrid_function" else module, name)


def decode(data: Any, unpickle: bool = False) -> Any:
    if isinstance(data, str):
        return _NOT_FINITE.get(data, data)
    if isinstance(data, list):
        return [decode(item, unpickle) for item in data]
    if not isinstance(data, dict):
        return data
    tag = next(iter(data), "")
    if tag == "$bytes":
        return base64.b64decode(data[tag])
    if tag == "$pickle":
        if not unpickle:
            raise ValueError("the result is a pickle, which could run any code here; give pickle=True to load it")
        return _Unpickler(io.BytesIO(base64.b64decode(data[tag]))).load()
    if tag in _TYPES:
        return _TYPES[tag](decode(data[tag], unpickle))
    return {name: decode(item, unpickle) for name, item in data.items()}


def from_text(text: str) -> Any:
    """The value of a parameter, which is JSON or else a bare word."""
    try:
        data = json.loads(text)
    except ValueError:
        return text
    return decode(data)


def _pickled(value: Any) -> Any:
    return {"$pickle": base64.b64encode(pickle.dumps(value)).decode()}


def _nearest(value: Any) -> Any:
    """What a result that is not quite plain comes back as, such as a Counter or a tensor of one number."""
    if isinstance(value, Mapping):
        return encode(dict(value), _nearest)
    if isinstance(value, tuple):
        return encode(tuple(value), _nearest)
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item") and type(value).__module__ != "numpy":
        return encode(value.item(), _nearest)
    raise TypeError(f"the result holds a {_class_name(value)}; return plain data, or give pickle=True")


def progress(step: float, **values: float) -> None:
    """Reports a trial's scores at a step, for a search with `stop_early`. Anywhere else it does nothing."""
    path = os.environ.get("SWEEP_PROGRESS")
    if path:
        with open(path, "a", encoding="utf-8") as file:
            file.write(" ".join([f"step={step}"] + [f"{name}={float(it)!r}" for name, it in values.items()]) + "\n")


class _Absent:
    """Stands for a class of the package, which a module of the project may name outside its functions."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass


def _stand_in() -> types.ModuleType:
    """The package `sweepgrid`, as a task sees it."""

    def start(*arguments: Any, **options: Any) -> None:
        raise RuntimeError('a task cannot start a Sweep; put that call under `if __name__ == "__main__":`')

    module = types.ModuleType("sweepgrid")
    vars(module).update(progress=progress, map=start, search=start, Executor=start)
    vars(module).update(Range=_Absent, Table=_Absent, SweepError=Exception, TaskError=Exception)
    return module


def _write(value: Any, as_columns: bool, other: Callable[[Any], Any]) -> None:
    is_row = as_columns and isinstance(value, Mapping) and all(isinstance(name, str) for name in value)
    cells = {name: encode(it, other) for name, it in (value.items() if is_row else [(RESULT, value)])}
    sizes = {name: len(json.dumps([name, cell])) for name, cell in cells.items()}
    kept, size = {}, sum(sizes.values())
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if size > _MOST_RESULT_BYTES:
            kept[name], cells[name] = cells[name], KEPT
            size -= sizes[name] - len(json.dumps([name, KEPT]))
    if kept:
        pathlib.Path(os.environ["SWEEP_DIR"], kept_file(os.environ["SWEEP_TASK"])).write_text(json.dumps(kept))
    pathlib.Path(os.environ["SWEEP_RESULT"]).write_text(json.dumps(cells))


def _describe(error: BaseException) -> str:
    arguments = [str(error)[:1000]]
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        has_file = isinstance(error, OSError) and error.filename is not None
        whole = encode([*error.args, *([getattr(error, "filename")] if has_file else [])])  # noqa: B009
        arguments = whole if len(json.dumps(whole)) < 12_000 else arguments
    return json.dumps([type(error).__module__, type(error).__qualname__, arguments])


def main() -> None:
    """The command line has the flags, and then `name=value` for each parameter, or `name:float=value`."""
    flags, given = sys.argv[1].split(","), [pair.split("=", 1) for pair in sys.argv[2:]]
    del sys.argv[1:]
    sys.path[0] = os.getcwd()
    sys.modules["sweepgrid"] = _stand_in()
    try:
        named: dict[str, Any] = {
            name.split(":")[0]: float(text) if ":" in name else from_text(text) for name, text in given
        }
        positional, named = named["arguments"] if "call" in flags else ([], named)
        value = importlib.import_module("sweepgrid_function")._function(*positional, **named)
        _write(value, "call" not in flags, _pickled if "pickle" in flags else _nearest)
    except BaseException as error:  # noqa: BLE001
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        print("\n" + RAISED + _describe(error), file=sys.__stdout__, flush=True)
        sys.exit(1)
