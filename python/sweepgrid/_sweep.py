"""Makes the manifest of a Sweep that calls Python functions, and reads what its tasks have given."""

import dataclasses
import getpass
import hashlib
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _errors, _task
from ._driver import Driver, output
from ._errors import SweepError
from ._project import Project
from ._source import Source

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Row = dict[str, Any]

# It must get as far as its message on any Python 3.
_START = """import os, sys
found, wanted = "%d.%d" % sys.version_info[:2], sys.argv.pop(1)
if sys.version_info < (3, 8) or wanted not in ("any", found):
    sys.exit("pool %s has Python %s as %s, and the call needs %s. Load that in the pool's setup, or name an interpreter "
             "with python=" % (os.environ["SWEEP_POOL"], found, sys.executable, wanted.replace("any", "3.8 or later")))
import sweepgrid_task
sweepgrid_task.main()"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What `map`, `search` and `Executor` all take. The guide "Python" explains each."""

    pools: Paths = ()
    operator: bool = False
    namespace: str | None = None
    store: str | os.PathLike[str] | None = None
    name: str | None = None
    files: Paths = ()
    python: str | None = None
    pickle: bool = False
    progress: bool | None = None
    task: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    spec: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        own = {
            "task": ("command", "script", "workingDir"),
            "spec": ("task", "steps", "parameters", "search", "suspend"),
        }
        for group, fields in own.items():
            for field in getattr(self, group).keys() & fields:
                raise ValueError(f"{group}= cannot set {field}, which follows from the call")
        if self.operator and self.store is not None:
            raise ValueError("store= cannot be given with operator=True, since the operator has its own")


def _listed(paths: Paths) -> list[Path]:
    return [Path(it) for it in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def to_text(value: Any, what: str) -> str:
    """The inverse of `_task.from_text`."""
    try:
        text = json.dumps(_task.encode(value), separators=(",", ":"))
    except TypeError as error:
        raise TypeError(f"cannot make a key of {what}, which is or holds {error}; pass plain data") from None
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w./-]*", value, re.ASCII)
    return str(value) if is_word and _task.from_text(value) == value else text


class Sweep:
    """One Sweep, with a temporary folder for its manifest and its code."""

    def __init__(self, options: Options, title: str) -> None:
        self.options = options
        self._here = Path.cwd()
        self.name = options.name or re.sub(r"[^a-z0-9]+", "-", title.lower())[:40].strip("-") or "python"
        if options.operator and not options.name:
            # Others in the namespace may have a function of the same name.
            owner = f"{getpass.getuser()} {socket.gethostname()} {self._here}"
            self.name += "-" + hashlib.sha256(os.fsencode(owner)).hexdigest()[:6]
        self._store = [] if options.operator else ["--store", os.fspath(options.store or ".sweepgrid/store")]
        self._temporary = tempfile.TemporaryDirectory(prefix="sweepgrid-")
        self._folder = Path(self._temporary.name)
        self._project = Project()
        self._codes: dict[tuple[str, int], str] = {}
        self.namespace = ""

    def add(self, function: Callable[..., Any]) -> str:
        """Puts a function and its modules in a folder, and returns that folder's name."""
        if not callable(function):
            raise TypeError(f"{function!r:.60} is no function")
        source = Source(function)
        files = self._project.files(source.modules)
        version = (source.text, self._project.version)
        if version not in self._codes:
            files[Path("sweepgrid_function.py")] = source.text.encode()
            files[Path("sweepgrid_task.py")] = Path(_task.__file__).read_bytes()
            hashes = sorted((str(path), hashlib.sha256(content).hexdigest()) for path, content in files.items())
            code = "c" + hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:24]
            for inside, content in files.items():
                path = self._folder / "code" / code / inside
                path.parent.mkdir(parents=True, exist_ok=True)
                # The command may be reading one that is there.
                if not path.exists():
                    path.write_bytes(content)
            self._codes[version] = code
        return self._codes[version]

    def _files(self, code: str) -> list[dict[str, Any]]:
        def local(path: Path) -> str:
            return str(self._here / path).replace("$(", "$$(")

        files: list[dict[str, Any]] = [{"local": f"code/{code}"}]
        for path in _listed(self.options.files):
            whole = Path(os.path.normpath(self._here / path))
            inside = whole.relative_to(self._here) if whole.is_relative_to(self._here) else Path(whole.name)
            if inside == Path():
                raise ValueError("files= cannot be the current folder; list what the function reads in it")
            files.append({"path": str(inside), "local": local(whole)})
        for file in self.options.task.get("files", ()):
            files.append({**file, "local": str(self._here / file["local"])} if "local" in file else file)
        return files

    def write(self, code: str, flags: list[str], arguments: list[str], spec: dict[str, Any]) -> None:
        """Writes the manifest. `flags` and `arguments` are those of `_task.main`."""
        options = self.options
        version = "any" if options.python else f"{sys.version_info.major}.{sys.version_info.minor}"
        flags = flags + ["pickle"] * options.pickle
        command = [options.python or "python3", "-B", "-u", "-c", _START, version, ",".join(flags), *arguments]
        task = {"retries": 0, **options.task, "command": command, "files": self._files(code)}
        if "outputs" in task or "optionalOutputs" in task:
            task["optionalOutputs"] = [*task.get("optionalOutputs", ()), _task.kept_file("*")]
        manifest = {
            "apiVersion": "sweepgrid.dev/v1alpha1",
            "kind": "Sweep",
            "metadata": {"name": self.name},
            "spec": {**spec, **options.spec, "task": task},
        }
        (self._folder / "new").write_text(json.dumps(manifest, default=os.fspath))
        (self._folder / "new").replace(self._folder / "sweep.json")

    def start(self, changed: threading.Condition, shows_bar: bool) -> Driver:
        files = [self._folder / "sweep.json", *_listed(self.options.pools)]
        arguments = [f"--filename={file}" for file in files] + ["--sweep", self.name, *self._store]
        arguments += ["--namespace", self.options.namespace] if self.options.namespace else []
        return Driver(arguments + ([] if shows_bar else ["--quiet"]), self._here, changed)

    def _read(self, verb: str, *arguments: str) -> str:
        return output([verb, self.name, "--namespace", self.namespace, *self._store, *arguments], self._here)

    def rows(self) -> list[Row]:
        return [json.loads(line) for line in self._read("results", "-o", "jsonl").split("\n") if line]

    @staticmethod
    def _batches(rows: list[Row]) -> list[list[str]]:
        conditions = [f"--where=sweep_task={row['sweep_task']}" for row in rows]
        return [conditions[start : start + 2000] for start in range(0, len(rows), 2000)]

    def errors(self, rows: list[Row], call: Callable[[Row], str]) -> list[Exception]:
        """The exception of each of these failed tasks."""
        logs = [json.loads(self._read("logs", "-o", "json", *batch)) for batch in self._batches(rows)]
        attempts = {attempt["task"]: attempt for batch in logs for attempt in batch}
        return [_errors.of_attempt(attempts[row["sweep_task"]], call(row)) for row in rows]

    def fetch_kept(self, rows: list[Row]) -> dict[str, dict[str, Any]]:
        """The cells that were too large for these rows, by each task's key."""
        rows = [row for row in rows if _task.KEPT in row.values()]
        folder = self._folder / "kept"
        kept: dict[str, dict[str, Any]] = {}
        for batch in self._batches(rows):
            self._read("download", "--dir", str(folder), *batch)
            kept |= {path.name: json.loads(path.read_text()) for path in folder.rglob(_task.kept_file("*"))}
            shutil.rmtree(folder, ignore_errors=True)
        return {row["sweep_task"]: kept.get(_task.kept_file(row["sweep_task"]), {}) for row in rows}

    def value(self, row: Row, column: str, kept: dict[str, dict[str, Any]]) -> Any:
        cell = row.get(column)
        if cell == _task.KEPT:
            cells = kept[row["sweep_task"]]
            name = column if column in cells else column.removeprefix("result_")
            if name not in cells:
                raise SweepError(f"a task's large result was not kept: {row.get('sweep_left_out')}")
            cell = cells[name]
        return _task.decode(cell, self.options.pickle)

    def remove(self) -> None:
        self._temporary.cleanup()
