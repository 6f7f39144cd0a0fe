"""An Executor whose calls are the points of one Sweep. The Sweep is edited as calls come and go, so they share jobs."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from ._driver import Driver
from ._errors import SweepError
from ._progress import NotebookBar, in_notebook
from ._sweep import Options, Row, Sweep, to_text
from ._task import RESULT

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MOST_ARGUMENT_BYTES = 64 * 1024
# The size of the calls that the Sweep holds at once. A Kubernetes object has at most 1.5 MiB.
_MOST_BYTES = 4_000_000
_MOST_BYTES_IN_CLUSTER = 600_000
# The seconds for which calls are gathered, since one mostly comes with others.
_GATHERING = 0.05


@dataclasses.dataclass(frozen=True)
class _Call:
    """The parameters of a task. `repeat` counts the earlier calls that were the same."""

    code: str
    arguments: str
    repeat: int

    @staticmethod
    def of(row: Row) -> "_Call":
        return _Call(row["code"], row["arguments"], int(row["repeat"]))


def _settle(future: Future[Any], value: Any = None, error: BaseException | None = None) -> None:
    if future.set_running_or_notify_cancel():
        future.set_exception(error) if error else future.set_result(value)


class Executor(concurrent.futures.Executor):
    """Runs each call as a task. It takes the options of `sweepgrid.map`.

    A future can be cancelled until it is done, which ends its task even if that has begun. A call that has succeeded
    before, in another process too, is answered from the store. The second of two equal calls is a task of its own.
    """

    def __init__(self, **options: Any) -> None:
        self._sweep = Sweep(Options(**options), "executor")
        self._changed = threading.Condition()
        self._open: dict[_Call, tuple[Future[Any], str]] = {}
        self._repeats: collections.Counter[bytes] = collections.Counter()
        self._is_edited = self._is_shut = False
        self._thread: threading.Thread | None = None
        self._ended = threading.Event()
        self._driver: Driver | None = None
        self._bar = NotebookBar() if self._sweep.options.progress and in_notebook() else None

    def submit(
        self, fn: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Future[_Result]:
        title = getattr(fn, "__name__", "the call")
        arguments = to_text([list(args), kwargs], f"an argument of {title}")
        if len(arguments) > _MOST_ARGUMENT_BYTES:
            raise ValueError(
                f"the arguments of {title} have over 64 KiB; put the data in a file, and list it in files="
            )
        future: Future[_Result] = Future()
        with self._changed:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            code = self._sweep.add(fn)
            same = hashlib.sha256(f"{code} {arguments}".encode()).digest()
            self._open[_Call(code, arguments, self._repeats[same])] = (future, title)
            self._repeats[same] += 1
            self._note_edit()
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="sweepgrid")
                self._thread.start()
        future.add_done_callback(lambda done: self._note_edit() if done.cancelled() else None)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._changed:
            self._is_shut = True
            self._changed.notify_all()
            futures = [future for future, _ in self._open.values()]
        for future in futures if cancel_futures else ():
            future.cancel()
        if not self._thread:
            self._sweep.remove()
        elif wait and threading.current_thread() is not self._thread:
            try:
                # An interrupted `Thread.join` takes the thread for ended.
                self._ended.wait()
            except KeyboardInterrupt:
                self.shutdown(cancel_futures=True)
                raise

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _note_edit(self) -> None:
        with self._changed:
            self._is_edited = True
            self._changed.notify_all()

    def _window(self) -> list[_Call]:
        """Forgets the calls that were cancelled, and returns as many of the others as the Sweep can hold."""
        window, room = [], _MOST_BYTES_IN_CLUSTER if self._sweep.options.operator else _MOST_BYTES
        with self._changed:
            self._is_edited = False
            for call, (future, _) in list(self._open.items()):
                if future.cancelled():
                    _settle(self._open.pop(call)[0])
                elif room > 0:
                    window.append(call)
                    room -= 2 * len(call.arguments) + 50
        return window

    def _apply(self, window: list[_Call]) -> Driver:
        columns = [field.name for field in dataclasses.fields(_Call)]
        points = {"zip": [{"name": name, "values": [str(getattr(it, name)) for it in window]} for name in columns]}
        # A job whose files follow a parameter takes no further tasks. The keys are the same either way.
        code = window[0].code if len({call.code for call in window}) == 1 else "$(code)"
        self._sweep.write(code, ["call"], ["arguments=$(arguments)"], {"parameters": [points], "maxFailures": "100%"})
        if self._driver:
            self._driver.edited()
        return self._driver or self._sweep.start(self._changed, bool(self._sweep.options.progress) and not self._bar)

    def _take(self, call: _Call) -> Future[Any]:
        with self._changed:
            return self._open.pop(call)[0]

    def _collect(self, window: list[_Call]) -> None:
        wanted = {call for call in window if call in self._open}
        rows = [row for row in self._sweep.rows() if _Call.of(row) in wanted]
        succeeded, failed = ([row for row in rows if row["sweep_state"] == it] for it in ("Succeeded", "Failed"))
        kept = self._sweep.fetch_kept(succeeded)
        for row in succeeded:
            try:
                value = self._sweep.value(row, RESULT, kept)
            except Exception as error:  # noqa: BLE001
                _settle(self._take(_Call.of(row)), error=error)
            else:
                _settle(self._take(_Call.of(row)), value)
        errors = self._sweep.errors(failed, lambda row: self._open[_Call.of(row)][1])
        for row, raised in zip(failed, errors, strict=True):
            _settle(self._take(_Call.of(row)), error=raised)

    def _follow(self, driver: Driver, window: list[_Call]) -> None:
        """Settles futures, until the Sweep needs an edit."""
        seen, left, is_behind = None, len(window), False
        while True:
            with self._changed:
                # An edit waits for the last one's answer, so that results come in however often calls do.
                while not driver.error and driver.current is seen and not (seen and self._is_edited):
                    # A task may be counted a moment before its row is stored.
                    if not self._changed.wait(_GATHERING if is_behind else None):
                        break
                seen = driver.current
            if driver.error or not seen:
                raise SweepError(driver.error)
            self._sweep.namespace, began = seen["namespace"], time.monotonic()
            if self._bar:
                self._bar.show(seen)
            unfinished = len(window) - seen["tasks"]["succeeded"] - seen["tasks"]["failed"]
            if unfinished < left:
                self._collect(window)
            left = sum(call in self._open for call in window)
            is_behind = unfinished < left
            if left and seen["ended"]:
                raise SweepError(seen["failure"] or "the Sweep has ended, and its store lacks a result")
            if self._is_edited or not left or (left <= len(window) / 2 and len(self._open) > left):
                return
            # Reading a large table takes at most half of the time.
            time.sleep(time.monotonic() - began)

    def _wait_for_calls(self) -> bool:
        """Returns False when no more can come. Python does not wake a thread when its main thread has ended."""
        with self._changed:
            while not self._open and not self._is_shut and threading.main_thread().is_alive():
                self._changed.wait(0.2)
            self._is_shut |= not self._open
            return bool(self._open)

    def _stop(self) -> None:
        if self._driver:
            self._driver.close()
        self._driver = None

    def _work(self) -> None:
        while self._wait_for_calls():
            time.sleep(_GATHERING)
            window = self._window()
            try:
                if not window or (self._driver and self._driver.error):
                    self._stop()
                if window:
                    self._driver = self._apply(window)
                    self._follow(self._driver, window)
            except Exception as error:  # noqa: BLE001
                calls = list(self._open)
                self._stop()
                for call in calls:
                    _settle(self._take(call), error=error)
        self._stop()
        self._sweep.remove()
        self._ended.set()
