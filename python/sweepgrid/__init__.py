"""Runs a Python function over many points, on this machine and on every cluster that you can reach."""

from ._calls import Range, map, search
from ._errors import SweepError, TaskError
from ._executor import Executor
from ._table import Table
from ._task import progress

__all__ = ["Executor", "Range", "SweepError", "Table", "TaskError", "map", "progress", "search"]

SweepError.__module__ = TaskError.__module__ = __name__
