"""Finds the user's own modules that some code imports. Installed packages are left to each site."""

import ast
import collections
import functools
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._syntax import assigned_by_main, outside_functions


@functools.cache
def _installed() -> list[Path]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return [Path(it).resolve() for it in (*standard, *site.getsitepackages(), site.getusersitepackages())]


def _is_own(path: Path) -> bool:
    is_packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_packaged and not any(path.resolve().is_relative_to(it) for it in _installed())


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from (path for name in names if name[0] != "." and (path := Path(parent, name)).is_file())


def _files(top: str) -> Iterator[tuple[Path, Path]]:
    """The files of a top-level module or package, each with where a task has it."""
    try:
        spec = None if top in ("sweepgrid", "__main__") else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    if spec and spec.submodule_search_locations is not None:
        # A folder without `__init__.py` may be anything, so only its code goes along.
        code = tuple(importlib.machinery.all_suffixes())
        for folder in filter(_is_own, map(Path, spec.submodule_search_locations)):
            paths = [path for path in _below(folder) if spec.origin or path.name.endswith(code)]
            yield from ((top / path.relative_to(folder), path) for path in paths)
    elif spec and spec.origin and spec.has_location and _is_own(Path(spec.origin)):
        yield Path(Path(spec.origin).name), Path(spec.origin)


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _constants(tree: ast.Module) -> Iterator[tuple[str, object]]:
    """The names that importing the module sets to a literal, and then leaves alone."""
    names = [node for node in outside_functions(tree) if isinstance(node, ast.Name)]
    uses = collections.Counter(node.id for node in names)
    stores = collections.Counter(node.id for node in names if not isinstance(node.ctx, ast.Load))
    # The module may call its own functions while it is imported.
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and uses[node.name]:
            stores.update(name for it in ast.walk(node) if isinstance(it, ast.Global) for name in it.names)
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            try:
                value = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                continue
            is_container = isinstance(value, list | dict | set)
            if isinstance(target, ast.Name) and (uses if is_container else stores)[target.id] == 1:
                yield target.id, value


def _is_changed(written: object, value: object) -> bool:
    # None and an empty container are how a cache or a registry starts.
    is_start = written is None or (isinstance(written, list | dict | set) and not written)
    if is_start and not isinstance(value, int | float | str):
        return False
    return repr(value) != repr(written) and not (isinstance(value, set) and value == written)


class _Package:
    """A top-level module or package, as its files were when this was made. It has none unless it is the user's own."""

    def __init__(self, top: str) -> None:
        self.files = {inside: path.read_bytes() for inside, path in _files(top)}
        self.imports: set[str] = set()
        self._constants: dict[str, list[tuple[str, object]]] = {}
        for inside, content in self.files.items():
            try:
                tree = ast.parse(content if inside.suffix == ".py" else "")
            except (SyntaxError, ValueError):
                continue
            self.imports.update(_imports(tree))
            self._constants[".".join(inside.with_suffix("").parts).removesuffix(".__init__")] = list(_constants(tree))
        self._specs = self._loaded()

    def _loaded(self) -> list[object]:
        return [getattr(sys.modules.get(module), "__spec__", None) for module in self._constants]

    def was_reloaded(self) -> bool:
        return any(before is not now for before, now in zip(self._specs, self._loaded(), strict=True))

    def check(self) -> None:
        """Refuses what this process has visibly changed in the modules, since a task imports them afresh."""
        for module, constants in self._constants.items():
            for name, written in constants:
                if _is_changed(written, value := getattr(sys.modules.get(module), name, written)):
                    raise TypeError(
                        f"{module}.{name} is {value!r:.60} here, but a task would get {written!r:.60} from the module's "
                        "file. Pass it as an argument, or reload the module if you have edited it."
                    )
        for names in assigned_by_main() if self.files else ():
            owner = vars(sys.modules["__main__"]).get(names[0])
            home = (
                owner.__name__ if isinstance(owner, types.ModuleType) else isinstance(owner, type) and owner.__module__
            )
            if home in self._constants:
                raise TypeError(
                    f"{'.'.join(names)} is assigned to here, but a task would get it from the module's file. "
                    "Assign to it inside the function instead."
                )


class Project:
    """The modules that go along with tasks. Each is read once, and again only if it has been reloaded."""

    def __init__(self) -> None:
        self._packages: dict[str, _Package] = {}
        self.version = 0

    def files(self, modules: Iterable[str]) -> dict[Path, bytes]:
        """The files of these modules, and of all that they import."""
        unread, seen, files = list(modules), set(), {}
        while unread:
            top = unread.pop().partition(".")[0]
            if top not in seen:
                seen.add(top)
                if top not in self._packages or self._packages[top].was_reloaded():
                    self._packages[top] = _Package(top)
                    self.version += 1
                self._packages[top].check()
                files.update(self._packages[top].files)
                unread += self._packages[top].imports
        return files
