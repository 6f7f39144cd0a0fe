"""Writes a function, and all that it uses of its script or notebook, as the text of a module.

That text is in each task's key. So it must be the same in every process, and must change whenever the function's
behaviour may. A function from a module that can be imported is only named, and `_project` takes that module along.
"""

import __future__

import argparse
import ast
import copy
import dis
import functools
import graphlib
import inspect
import json
import linecache
import logging
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from ._task import encode

_HEADER = """from __future__ import annotations
from importlib import import_module as _import
from sweepgrid_task import from_text as _value
"""


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except SyntaxError:
        return None


def _nodes(file: str) -> Iterator[ast.AST]:
    tree = _parse("".join(linecache.getlines(file)))
    return ast.walk(tree) if tree else iter(())


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def _function_node(function: types.FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise TypeError(f"{code.co_name}, which is async")
    found = [
        node
        for node in _nodes(code.co_filename)
        if (isinstance(node, ast.Lambda) and ("<lambda>", node.lineno) == (code.co_name, code.co_firstlineno))
        or (isinstance(node, ast.FunctionDef) and (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno))
    ]
    if len(found) > 1:
        raise TypeError("one of several lambdas on a line")
    if not found:
        raise TypeError(f"{code.co_name}, whose source is not in {code.co_filename}")
    return copy.deepcopy(found[0])


def _class_node(kind: type) -> ast.ClassDef:
    """A class does not say where it was written. Its methods do, and else it is the last of its name."""
    methods = [it.__code__ for it in vars(kind).values() if inspect.isfunction(it)]
    methods = [code for code in methods if linecache.getlines(code.co_filename) and code.co_name in vars(kind)]
    script = getattr(sys.modules.get(kind.__module__), "__file__", None)
    cells = [file for file, entry in linecache.cache.items() if len(entry) > 1 and entry[1] is None]
    for file in [code.co_filename for code in methods] + ([script] if script else cells[::-1]):
        found = [it for it in _nodes(file) if isinstance(it, ast.ClassDef) and it.name == kind.__name__]
        lines = [code.co_firstlineno for code in methods if code.co_filename == file]
        found = [it for it in found if not lines or any(it.lineno <= line <= (it.end_lineno or 0) for line in lines)]
        if len(found) == 1:
            return copy.deepcopy(found[0])
        if found:
            break
    raise TypeError(f"the class {kind.__name__}, whose source cannot be found or told from another's")


def _names_used(code: types.CodeType) -> Iterator[tuple[str, bool]]:
    """The global names in some code, each with whether it is needed before any function is called."""
    steps = list(dis.get_instructions(code))
    assigned: set[str] = set()
    for step in steps:
        if step.opname == "STORE_NAME":
            assigned.add(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval not in assigned:
            yield step.argval, step.opname == "LOAD_NAME"
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_used(inner)


def _dotted(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    return [node.id if isinstance(node, ast.Name) else ""]


def _importable(value: Any) -> tuple[str, str] | None:
    """The module and the name under which another process finds this very value."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    # A method such as `random.random` belongs to an object that its module has made.
    owner = type(getattr(value, "__self__", value)).__module__.lstrip("_")
    for module, path in [(getattr(value, "__module__", None), name), (owner, name.rpartition(".")[2])]:
        found = sys.modules.get(module) if isinstance(module, str) and module != "__main__" else None
        for part in path.split("."):
            found = getattr(found, part, None)
        if module and found is value:
            return module, path
    return None


class Source:
    """The text of the module `sweepgrid_function`, and the modules that it imports."""

    def __init__(self, function: Any) -> None:
        self.modules: set[str] = set()
        self._values: dict[str, Any] = {}
        # The statement that gives each name its value, and the names that the statement needs.
        self._statements: dict[str, tuple[str, set[str]]] = {}
        self._defined: dict[int, str] = {}
        self._submodules: set[str] = set()
        title = getattr(function, "__name__", "the function")
        try:
            self._bind("_function", function)
            order = graphlib.TopologicalSorter({name: needs for name, (_, needs) in self._statements.items()})
            order.prepare()
        except graphlib.CycleError:
            raise TypeError(f"cannot send {title}: inner functions call each other; move them to a module") from None
        except TypeError as error:
            remedy = "Make it inside the function, pass plain data, or move it to a module."
            raise TypeError(f"cannot send {title}, since no key can be made of {error}. {remedy}") from None
        lines = [_HEADER, *(f"_import({name!r})" for name in sorted(self._submodules))]
        while ready := sorted(order.get_ready()):
            lines += [self._statements[name][0] for name in ready]
            order.done(*ready)
        self.text = "\n".join(lines) + "\n"

    def _bind(self, name: str, value: Any) -> str:
        if name in self._values:
            if self._values[name] is not value:
                raise TypeError(f"two different values that are both called {name}")
            return name
        self._values[name] = value
        needs: set[str] = set()
        try:
            self._statements[name] = (self._statement(name, value, needs), needs)
        except TypeError as error:
            is_named = name.startswith("_") or str(error).startswith("`")
            raise (error if is_named else TypeError(f"`{name}`, which is or holds {error}")) from None
        return name

    def _unnamed(self, value: Any, needs: set[str]) -> str:
        name = self._bind(f"_{len(self._values)}", value)
        needs.add(name)
        return name

    def _import(self, module: str) -> str:
        self.modules.add(module)
        return f"_import({module!r})"

    def _statement(self, name: str, value: Any, needs: set[str]) -> str:
        if id(value) in self._defined:
            needs.add(self._defined[id(value)])
            return f"{name} = {self._defined[id(value)]}"
        if isinstance(value, list | dict | set) or callable(value):
            self._defined[id(value)] = name
        if _importable(value) is None:
            if isinstance(value, type):
                return self._class(name, value, needs)
            if inspect.isfunction(inspect.unwrap(value)) and not inspect.ismethod(value):
                return self._function(name, value, needs)
        return f"{name} = {self._expression(value, needs)}"

    def _expression(self, value: Any, needs: set[str]) -> str:
        if isinstance(value, types.ModuleType) and value.__name__ != "__main__":
            return self._import(value.__name__)
        if getattr(value, "__module__", None) == "sweepgrid._task" and inspect.isfunction(value):
            return f"_import('sweepgrid').{value.__name__}"
        if found := _importable(value):
            return f"{self._import(found[0])}.{found[1]}"
        if type(value) is functools.partial:
            function, positional, named = (self._unnamed(it, needs) for it in (value.func, value.args, value.keywords))
            return f"_import('functools').partial({function}, *{positional}, **{named})"
        if type(value) in (argparse.Namespace, types.SimpleNamespace):
            return (
                f"{self._import(type(value).__module__)}.{type(value).__name__}(**{self._unnamed(vars(value), needs)})"
            )
        if isinstance(value, logging.Logger):
            return f"_import('logging').getLogger({value.name!r})"
        if isinstance(value, re.Pattern):
            return f"_import('re').compile({value.pattern!r}, {value.flags})"
        try:
            return f"_value({json.dumps(encode(value))!r})"
        except RecursionError:
            raise TypeError("data that holds itself") from None
        except TypeError:
            # Such as a table of functions.
            if type(value) in (list, tuple):
                return f"{type(value).__name__}([{', '.join(self._unnamed(it, needs) for it in value)}])"
            if type(value) is dict:
                return f"dict({self._unnamed(list(value.items()), needs)})"
            raise

    def _define(self, node: ast.stmt, scope: dict[str, Any], needs: set[str]) -> str:
        """Binds the names of `scope` that a definition uses, and returns its text."""
        text = ast.unparse(ast.fix_missing_locations(node))
        code = compile(text, "", "exec", __future__.annotations.compiler_flag, dont_inherit=True)
        for name, is_early in _names_used(code):
            if name in scope and not name.startswith("__") and name not in needs:
                self._bind(name, scope[name])
                needs.update([name] if is_early else [])
        for part in ast.walk(node):
            if isinstance(part, ast.Import):
                self.modules.update(alias.name for alias in part.names)
            elif isinstance(part, ast.ImportFrom) and part.module:
                self.modules.update([part.module, *(f"{part.module}.{alias.name}" for alias in part.names)])
            elif isinstance(part, ast.Attribute):
                # `import scipy.linalg` binds only `scipy`.
                first, *rest = _dotted(part)
                if isinstance(scope.get(first), types.ModuleType):
                    self._submodules.update({".".join([scope[first].__name__, *rest])} & sys.modules.keys())
        self.modules |= self._submodules
        return text

    def _class(self, name: str, kind: type, needs: set[str]) -> str:
        if "<locals>" in kind.__qualname__:
            raise TypeError(f"the class {kind.__name__}, which is defined in a function")
        node, scope = _class_node(kind), vars(sys.modules[kind.__module__])
        if name != node.name and scope.get(node.name) is kind:
            del self._defined[id(kind)]
            needs.add(self._bind(node.name, kind))
            return f"{name} = {node.name}"
        node.name = name
        return self._define(node, scope, needs)

    def _function(self, name: str, value: Any, needs: set[str]) -> str:
        function = inspect.unwrap(value)
        node = _function_node(function)
        is_decorated = isinstance(node, ast.FunctionDef) and bool(node.decorator_list)
        if not (is_decorated and function is not value and function.__globals__.get(function.__name__) is value):
            if not inspect.isfunction(value):
                raise TypeError(f"a {type(value).__name__} that was put around {function.__name__} without `@`")
            function, node = value, _function_node(value)
            if isinstance(node, ast.FunctionDef):
                node.decorator_list = []

        def load(value: Any) -> ast.expr:
            return ast.Name(self._unnamed(value, needs), ast.Load())

        named = function.__kwdefaults__ or {}
        node.args.defaults = [load(it) for it in function.__defaults__ or ()]
        node.args.kw_defaults = [load(named[it.arg]) if it.arg in named else None for it in node.args.kwonlyargs]
        own = function.__code__.co_name if isinstance(node, ast.FunctionDef) else "_lambda"
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        try:
            free = {it: cell.cell_contents for it, cell in cells.items() if (it, cell.cell_contents) != (own, value)}
        except ValueError:
            raise TypeError(f"{own}, which uses a variable that has no value yet") from None
        inner = node if isinstance(node, ast.FunctionDef) else ast.Assign([ast.Name(own, ast.Store())], node)
        if name != own and not cells and function.__globals__.get(own) is value:
            del self._defined[id(value)]
            needs.add(self._bind(own, value))
            return f"{name} = {own}"
        if name == own and not cells:
            return self._define(inner, function.__globals__, needs)
        # A function around it holds its free variables, and keeps its own name out of the module.
        outer = ast.parse(f"def _make({', '.join(free)}): return {own}").body[0]
        assert isinstance(outer, ast.FunctionDef)
        outer.body.insert(0, inner)
        values = []
        for variable, held in free.items():
            try:
                values.append(self._unnamed(held, needs))
            except TypeError as error:
                raise TypeError(f"`{variable}`, which is or holds {error}") from None
        return f"{self._define(outer, function.__globals__, needs)}\n{name} = _make({', '.join(values)})"
