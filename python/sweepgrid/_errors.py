"""What goes wrong with a Sweep, and how a task's exception is raised again here."""

import json
import sys
from typing import Any

from ._task import RAISED, decode

# So much of the end of a task's stderr goes into its exception.
_MOST_CHARACTERS = 16_000


class SweepError(Exception):
    """The Sweep could not be run."""


class TaskError(Exception):
    """How a task has failed, with the end of its stderr. It is the `__cause__` of an exception that a task raised."""


def _exception_class(module: str, name: str) -> type[Exception] | None:
    """Finds the class among those that this process has, since a site must not choose what is imported here."""
    found: Any = sys.modules.get("__main__" if module == "sweepgrid_function" else module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _raised(stdout: str) -> Exception | None:
    try:
        module, name, arguments = json.loads(stdout.rpartition("\n" + RAISED)[2].partition("\n")[0])
        kind, arguments = _exception_class(module, name), decode(arguments)
        if kind is None:
            return None
        # A class of the user's may take other arguments than those that it keeps.
        error = kind(*arguments) if module == "builtins" else kind.__new__(kind, *arguments)
        str(error)
    except (ValueError, TypeError, AttributeError, ImportError):
        return None
    return error


def of_attempt(attempt: dict[str, Any], call: str) -> Exception:
    """The exception of a failed attempt, as `sweepgrid logs -o json` describes that."""
    stderr = attempt["stderr"][-_MOST_CHARACTERS:].rstrip()
    failure = TaskError(f"{call} on pool {attempt['pool']}: {attempt['message']}" + (f"\n{stderr}" if stderr else ""))
    error = _raised(attempt["stdout"]) if RAISED in attempt["stdout"] else None
    if error is None:
        return failure
    if isinstance(error, FileNotFoundError | ModuleNotFoundError):
        hint = "A task has only the modules that its code imports by name, and what `files=` lists."
        failure = TaskError(f"{failure}\n{hint}")
    error.__cause__ = failure
    return error
