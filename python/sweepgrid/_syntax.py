"""Finds the syntax trees of what a script or a notebook has defined."""

import ast
import copy
import functools
import inspect
import linecache
import sys
import types
from collections.abc import Iterator

# The script is read at once, since its file may be edited while it runs.
_SCRIPT: str = getattr(sys.modules["__main__"], "__file__", None) or ""
_SCRIPT_TEXT = "".join(linecache.getlines(_SCRIPT))


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except SyntaxError:
        return None


def _tree(file: str) -> ast.Module | None:
    return _parse(_SCRIPT_TEXT if file == _SCRIPT else "".join(linecache.getlines(file)))


def _cells() -> list[str]:
    """The names of a notebook's cells, in the order in which they have run."""
    return [file for file, entry in list(linecache.cache.items()) if len(entry) > 1 and entry[1] is None]


def outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield child
            yield from outside_functions(child)


def dotted(node: ast.AST) -> list[str]:
    """The names in an expression such as `a.b[0].c`. The first is empty unless the expression starts with a variable."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return dotted(node.value) + ([node.attr] if isinstance(node, ast.Attribute) else [])
    return [node.id if isinstance(node, ast.Name) else ""]


@functools.lru_cache(maxsize=1)
def _assigned_in(files: tuple[str, ...]) -> list[list[str]]:
    nodes = (node for tree in map(_tree, files) if tree for node in outside_functions(tree))
    return [dotted(it) for it in nodes if isinstance(it, ast.Attribute | ast.Subscript) and type(it.ctx) is ast.Store]


def assigned_by_main() -> list[list[str]]:
    """The attributes that the script or the notebook assigns to outside its functions."""
    return _assigned_in((_SCRIPT,) if _SCRIPT else tuple(_cells()))


def _nodes(file: str) -> Iterator[ast.AST]:
    tree = _tree(file)
    return ast.walk(tree) if tree else iter(())


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def function_node(function: types.FunctionType) -> ast.FunctionDef | ast.Lambda:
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


def class_node(kind: type) -> ast.ClassDef:
    """A class does not say where it was written. Its methods do, and else it is the last of its name."""
    methods = [it.__code__ for it in vars(kind).values() if inspect.isfunction(it)]
    methods = [code for code in methods if linecache.getlines(code.co_filename) and code.co_name in vars(kind)]
    script = getattr(sys.modules.get(kind.__module__), "__file__", None)
    for file in [code.co_filename for code in methods] + ([script] if script else _cells()[::-1]):
        found = [it for it in _nodes(file) if isinstance(it, ast.ClassDef) and it.name == kind.__name__]
        lines = [code.co_firstlineno for code in methods if code.co_filename == file]
        found = [it for it in found if not lines or any(it.lineno <= line <= (it.end_lineno or 0) for line in lines)]
        if len(found) == 1:
            return copy.deepcopy(found[0])
        if found:
            break
    raise TypeError(f"the class {kind.__name__}, whose source cannot be found or told from another's")
