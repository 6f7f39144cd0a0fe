"""Writes a function, and all that it uses of its script or notebook, as the text of a module.

That text is in each task's key. So it must be the same in every process, and must change whenever the function's
behaviour may. A function from a module that can be imported is only named, and `_project` takes that module along.
"""

import __future__

import argparse
import ast
import dataclasses
import dis
import enum
import functools
import graphlib
import importlib.util
import inspect
import json
import logging
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, TypeVar

from ._syntax import class_node, dotted, function_node
from ._task import encode

_HEADER = """from __future__ import annotations
from importlib import import_module as _import
from sweepgrid_task import from_text as _value
"""


# A task's module has its own.
_MODULE_NAMES = {"__name__", "__file__", "__doc__", "__package__", "__spec__", "__builtins__"}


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


def _is_plain(value: Any) -> bool:
    try:
        encode(value)
    except (TypeError, RecursionError):
        return False
    return True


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
        if isinstance(value, TypeVar):
            return f"_import('typing').TypeVar({value.__name__!r})"
        if isinstance(value, enum.Enum):
            return f"{self._unnamed(type(value), needs)}({self._unnamed(value.value, needs)})"
        if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.number):
            return f"_import('numpy').dtype({value.dtype.str!r}).type(_value({json.dumps(encode(value))!r}))"
        if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
            kind, state = self._unnamed(type(value), needs), self._unnamed(vars(value), needs)
            return f"(lambda it: vars(it).update({state}) or it)(object.__new__({kind}))"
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
            if value is dataclasses.KW_ONLY:
                return "_import('dataclasses').KW_ONLY"
            raise

    def _define(self, node: ast.stmt, scope: dict[str, Any], needs: set[str]) -> str:
        """Binds the names of `scope` that a definition uses, and returns its text."""
        for part in ast.walk(node):
            if isinstance(part, ast.ImportFrom) and part.level:
                relative = "." * part.level + (part.module or "")
                part.module, part.level = importlib.util.resolve_name(relative, scope.get("__package__")), 0
        text = ast.unparse(ast.fix_missing_locations(node))
        code = compile(text, "", "exec", __future__.annotations.compiler_flag, dont_inherit=True)
        for name, is_early in _names_used(code):
            if name == "globals":
                raise TypeError("code that calls globals()")
            if name in scope and name not in _MODULE_NAMES and name not in needs:
                self._bind(name, scope[name])
                needs.update([name] if is_early else [])
        for part in ast.walk(node):
            if isinstance(part, ast.Import):
                self.modules.update(alias.name for alias in part.names)
            elif isinstance(part, ast.ImportFrom) and part.module:
                self.modules.update([part.module, *(f"{part.module}.{alias.name}" for alias in part.names)])
            elif isinstance(part, ast.Attribute) and part.attr == "__subclasses__":
                raise TypeError("code that calls __subclasses__()")
            elif isinstance(part, ast.Attribute):
                # `import scipy.linalg` binds only `scipy`.
                first, *rest = dotted(part)
                if isinstance(scope.get(first), types.ModuleType):
                    self._submodules.update({".".join([scope[first].__name__, *rest])} & sys.modules.keys())
        self.modules |= self._submodules
        return text

    def _class(self, name: str, kind: type, needs: set[str]) -> str:
        if "<locals>" in kind.__qualname__:
            raise TypeError(f"the class {kind.__name__}, which is defined in a function")
        node, scope = class_node(kind), vars(sys.modules[kind.__module__])
        if name != node.name and scope.get(node.name) is kind:
            del self._defined[id(kind)]
            needs.add(self._bind(node.name, kind))
            return f"{name} = {node.name}"
        node.name = name
        # A dataclass looks up what its annotations name, such as ClassVar.
        annotations = [it.annotation for it in node.body if isinstance(it, ast.AnnAssign)]
        for used in [it.id for annotation in annotations for it in ast.walk(annotation) if isinstance(it, ast.Name)]:
            value = scope.get(used)
            if isinstance(value, types.ModuleType) or _importable(value) or value is dataclasses.KW_ONLY:
                needs.add(self._bind(used, value))
        text = self._define(node, scope, needs)
        return text if issubclass(kind, enum.Enum) else "\n".join([text, *self._class_state(name, kind, node, needs)])

    def _class_state(self, name: str, kind: type, node: ast.ClassDef, needs: set[str]) -> Iterator[str]:
        """Statements that give a class the attributes and the defaults that it has now, whatever its body yields."""
        defined = {it.name for it in node.body if isinstance(it, ast.FunctionDef | ast.ClassDef)}
        for attribute, value in vars(kind).items():
            method = getattr(value, "__func__", value)
            if inspect.isfunction(method) and (attribute in defined or attribute.startswith("_")):
                # The others are such as a dataclass's mark for a field that has a factory.
                target = f"{name}.{attribute}{'.__func__' * isinstance(value, classmethod)}"
                for at, default in enumerate(method.__defaults__ or ()):
                    if _is_plain(default):
                        old, new = f"{target}.__defaults__", self._unnamed(default, needs)
                        yield f"{old} = (*{old}[:{at}], {new}, *{old}[{at + 1}:])"
                for argument, default in (method.__kwdefaults__ or {}).items():
                    if _is_plain(default):
                        yield f"{target}.__kwdefaults__[{argument!r}] = {self._unnamed(default, needs)}"
            elif attribute.startswith("__") or attribute in defined or inspect.isdatadescriptor(value):
                continue
            elif _is_plain(value) or attribute[0] != "_":
                wrapper = type(value).__name__ if isinstance(value, staticmethod | classmethod) else ""
                try:
                    yield f"{name}.{attribute} = {wrapper}({self._unnamed(method if wrapper else value, needs)})"
                except TypeError as error:
                    raise TypeError(f"`{name}.{attribute}`, which is or holds {error}") from None

    def _function(self, name: str, value: Any, needs: set[str]) -> str:
        function = inspect.unwrap(value)
        node = function_node(function)
        is_decorated = isinstance(node, ast.FunctionDef) and bool(node.decorator_list)
        if hasattr(value, "dispatch") and hasattr(value, "registry"):
            raise TypeError("a function with singledispatch")
        # A wrapper of the script's own is sent as it is. Any other is made again, by its decorator.
        is_foreign = getattr(value, "__globals__", None) is not function.__globals__
        if not (is_decorated and is_foreign and function.__globals__.get(function.__name__) is value):
            if not inspect.isfunction(value):
                raise TypeError(f"a {type(value).__name__} that was put around {function.__name__} without `@`")
            function, node = value, function_node(value)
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
        attributes = {**vars(function), "__name__": function.__name__} if function is value else {}
        state = [
            f"{name}.{attribute} = {self._unnamed(held, needs)}"
            for attribute, held in attributes.items()
            if attribute != "__wrapped__" and (attribute != "__name__" or held != function.__code__.co_name)
        ]
        if name == own and not cells:
            return "\n".join([self._define(inner, function.__globals__, needs), *state])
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
        return "\n".join(
            [self._define(outer, function.__globals__, needs), f"{name} = _make({', '.join(values)})", *state]
        )
