"""The bar that a terminal or a notebook shows."""

import sys
import threading
import time

_FIRST_DRAW_SECONDS = 0.5
_WIDTH = 30


def is_wanted() -> bool:
    """The bars of several threads would overwrite each other."""
    is_watched = _is_in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    return is_watched and threading.current_thread() is threading.main_thread()


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class Bar:
    """Unless it is asked for, it appears only once a job takes a while. It leaves nothing behind."""

    def __init__(self, label: str, is_asked_for: bool) -> None:
        self._label = label
        self._stream = sys.stdout if _is_in_notebook() else sys.stderr  # a notebook paints stderr red
        self._due = time.monotonic() + (0 if is_asked_for else _FIRST_DRAW_SECONDS)
        self._first: tuple[float, float] | None = None
        self._drawn = 0

    def __call__(self, fraction: float) -> None:
        now = time.monotonic()
        since, start = self._first = self._first or (now, fraction)
        if now < self._due:
            return
        line = f"{self._label} {int(100 * fraction):3d}% [{'#' * int(_WIDTH * fraction):{_WIDTH}}]"
        if fraction > start:
            left = int((now - since) / (fraction - start) * (1 - fraction) + 0.999)
            line += f" {left // 3600}:{left // 60 % 60:02d}:{left % 60:02d} left"
        print(f"\r{line:{self._drawn}}", end="", file=self._stream, flush=True)
        self._drawn = max(self._drawn, len(line))

    def erase(self) -> None:
        if self._drawn:
            print(f"\r{'':{self._drawn}}\r", end="", file=self._stream, flush=True)
        self._drawn = 0
