"""Running a job on a thread of its own, so that the caller's is free for signals, progress and notices."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import c_void_p

from ._library import OnNotice, OnProgress, call, lib

_TICK_SECONDS = 0.1


class Runner:
    """The library's threads only leave their news here; all else happens in the thread that waits."""

    def __init__(self, job: c_void_p) -> None:
        self._job = job
        self._news: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._outcome: Future[None] | None = None
        news, fraction = self._news, [0.0]
        self._fraction = fraction
        self._on_progress = OnProgress(lambda _, value: fraction.__setitem__(0, value))
        self._on_notice = OnNotice(lambda _, text: news.put(text.decode(errors="backslashreplace")))
        lib.lam_job_on_notice(job, self._on_notice, None)

    @property
    def is_busy(self) -> bool:
        """True also after a second interrupt, which leaves the job to end by itself."""
        return self._outcome is not None and not self._outcome.done()

    def drop_notices(self) -> list[str]:
        """Takes those that came from calls outside run()."""
        return [text for _ in range(self._news.qsize()) if (text := self._news.get())]

    def _work(self, function: str, outcome: "Future[None]", _kept: object) -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            call(function, self._job)
        except Exception as failure:
            outcome.set_exception(failure)
        else:
            outcome.set_result(None)
        self._news.put(None)

    def run(
        self,
        function: str,
        kept: object,
        on_notice: Callable[[str], None],
        on_progress: Callable[[float], object] | None,
    ) -> None:
        """Any exception in this thread cancels the job. `kept` lives for as long as the job runs."""
        if on_progress:
            lib.lam_job_on_progress(self._job, self._on_progress, None)
        outcome = self._outcome = Future()
        thread = threading.Thread(target=self._work, args=(function, outcome, kept), name="lamella")
        shown = 0.0
        try:
            thread.start()
            while True:
                try:
                    if (notice := self._news.get(timeout=_TICK_SECONDS)) is None:
                        break
                    on_notice(notice)
                except queue.Empty:
                    pass
                if on_progress and shown < (fraction := self._fraction[0]) < 1:
                    on_progress(shown := fraction)
        finally:
            if not outcome.cancel():
                if not outcome.done():
                    lib.lam_job_cancel(self._job)
                outcome.exception()
                thread.join()
            self._outcome = None
        try:
            outcome.result()
        finally:
            del outcome  # its exception's traceback leads back here, and the cycle would hold the arrays
        if on_progress:
            on_progress(1.0)
