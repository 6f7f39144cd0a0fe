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
from collections.abc import Iterable, Iterator
from pathlib import Path

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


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


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield child
            yield from _outside_functions(child)


def _constants(tree: ast.Module) -> Iterator[tuple[str, object]]:
    """The public names that importing the module sets to a literal, and then leaves alone."""
    names = [node for node in _outside_functions(tree) if isinstance(node, ast.Name)]
    uses = collections.Counter(node.id for node in names)
    stores = collections.Counter(node.id for node in names if not isinstance(node.ctx, ast.Load))
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            try:
                value = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                continue
            # None and an empty container are how a cache or a registry starts.
            is_container = isinstance(value, list | dict | set)
            is_setting = bool(value) if is_container else value is not None
            if isinstance(target, ast.Name) and target.id[0] != "_" and is_setting:
                yield from [(target.id, value)] * ((uses if is_container else stores)[target.id] == 1)


class Project:
    """The modules that go along with tasks. Each is read once, so that all calls of an Executor get one version."""

    def __init__(self) -> None:
        self._files: dict[str, dict[Path, bytes]] = {}
        self._imports: dict[str, set[str]] = collections.defaultdict(set)
        self._constants: dict[str, list[tuple[str, str, object]]] = collections.defaultdict(list)

    def _read(self, top: str) -> None:
        self._files[top] = {inside: path.read_bytes() for inside, path in _files(top)}
        for inside, content in self._files[top].items():
            try:
                tree = ast.parse(content if inside.suffix == ".py" else "")
            except (SyntaxError, ValueError):
                continue
            module = ".".join(inside.with_suffix("").parts).removesuffix(".__init__")
            self._imports[top].update(_imports(tree))
            self._constants[top] += [(module, name, value) for name, value in _constants(tree)]

    def _check(self, top: str) -> None:
        for module, name, written in self._constants[top]:
            value = getattr(sys.modules.get(module), name, written)
            if repr(value) != repr(written) and not (type(value) is type(written) and value == written):
                raise TypeError(
                    f"{module}.{name} is {value!r:.60} here, but a task would get {written!r:.60} from the module's file. "
                    "Pass it as an argument, or reload the module if you have edited it."
                )

    def files(self, modules: Iterable[str]) -> dict[Path, bytes]:
        """The files of these modules, and of all that they import."""
        unread, seen, files = list(modules), set(), {}
        while unread:
            top = unread.pop().partition(".")[0]
            if top not in seen:
                seen.add(top)
                if top not in self._files:
                    self._read(top)
                self._check(top)
                files.update(self._files[top])
                unread += self._imports[top]
        return files
