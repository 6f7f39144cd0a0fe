"""Starts the `sweepgrid` command, and talks to its subcommand `drive`."""

import contextlib
import importlib.metadata
import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from ._errors import SweepError

# A forked process that held a command's stdin would keep the command from ever ending.
_PIPES: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def _close_pipes() -> None:
    for pipe in _PIPES:
        pipe.close()


os.register_at_fork(after_in_child=_close_pipes)


def program() -> str:
    """The command that was installed with this package, which need not be on the PATH."""
    if chosen := os.environ.get("SWEEPGRID_BINARY"):
        return chosen
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("sweepgrid") or ():
            if file.parts[-2:] == ("bin", "sweepgrid"):
                return str(file.locate())
    return "sweepgrid"


def output(arguments: Sequence[str], folder: Path) -> str:
    """Runs a subcommand that only reads. In a session of its own, it gets no Ctrl-C."""
    done = subprocess.run(
        [program(), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        start_new_session=True,
        check=False,
    )
    if done.returncode:
        raise SweepError(done.stderr.strip().removeprefix("error: "))
    return done.stdout


class Driver:
    """A running `sweepgrid drive`. `changed` is notified whenever `progress` or `error` has changed."""

    def __init__(self, arguments: Sequence[str], folder: Path, changed: threading.Condition) -> None:
        self.progress: dict[str, Any] | None = None
        self.error: str | None = None
        self.edits = 0
        self._changed = changed
        self._is_closed = False
        # Tasks on this machine find this Python as `python3`.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        self._process = subprocess.Popen(
            [program(), "drive", *arguments],
            cwd=folder,
            env={**os.environ, "PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # On a terminal the command draws a bar, and may ask for a password.
            stderr=None if sys.stderr.isatty() else subprocess.PIPE,
            bufsize=0,
        )
        assert self._process.stdin
        _PIPES.add(self._process.stdin)
        threading.Thread(target=self._relay, daemon=True).start()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _relay(self) -> None:
        if self._process.stderr:
            with self._process.stderr as lines:
                for line in lines:
                    sys.stderr.write(line.decode(errors="replace"))

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for message in map(json.loads, lines):
                with self._changed:
                    if "error" in message:
                        self.error = message["error"].replace("another --store", "another name=")
                    else:
                        self.progress = message
                    self._changed.notify_all()
        status = self._process.wait()
        with self._changed:
            if status or not self._is_closed:
                self.error = self.error or f"the sweepgrid command has ended with status {status}"
            self._changed.notify_all()

    @property
    def current(self) -> dict[str, Any] | None:
        """The progress, if it is of the manifest as that is now."""
        return self.progress if self.progress and self.progress["edits"] == self.edits else None

    def edited(self) -> None:
        assert self._process.stdin
        self.edits += 1
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")

    def close(self) -> None:
        """Cancels what still runs, and waits until the sites have been cleaned up."""
        assert self._process.stdin
        self._is_closed = True
        self._process.stdin.close()
        self._listener.join()
