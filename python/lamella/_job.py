"""A lam_job, set up from Python's values."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_char_p, c_void_p
from types import TracebackType
from typing import Any, NamedTuple

from . import _arrays, _contexts, _progress, _wording
from ._arrays import Shape
from ._dlpack import View
from ._errors import ItemsError, UsageError, exception, warn
from ._library import Failure, call, create, describe, lib
from ._options import CONTEXT, JOB, OPERATIONS, Option
from ._runner import Runner

Progress = bool | Callable[[float], object] | None

_thread = threading.local()


class Step(NamedTuple):
    name: str
    keywords: Mapping[str, Any]


def last_report() -> dict[str, Any]:
    """What this thread's last job chose and measured, such as the weight, the centre and the seconds.

    The keys are those of the command's --json. Sizes, points and shifts are in NumPy's order.
    """
    if getattr(_thread, "report", None) is None:
        raise UsageError("there is no report: this thread has run no job, or its last one failed")
    return dict(_thread.report)


def forget_report() -> None:
    _thread.report = None


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _c_string(text: Any) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise UsageError(f"{text!r} holds a null character")
    return encoded


def _refusal(option: Option, value: object) -> str:
    takes = "True or False" if option.kind == "flag" else _wording.translate(option.takes)
    if option.is_path:
        takes = "a path" + " or a number" * option.takes_number + " or an array" * option.takes_array
    return f"{option.keyword} cannot be {value!r}; it takes {takes}"


def _text(option: Option, value: object) -> bytes:
    try:
        return _c_string(option.text(value))
    except TypeError:
        raise TypeError(_refusal(option, value)) from None


class Job:
    """A context manager, within which the library's failures become the package's exceptions."""

    def __init__(self, steps: Sequence[Step], keywords: Mapping[str, Any]) -> None:
        self._steps = steps
        self._names = [step.name for step in steps]
        self._keywords = keywords
        self._views: list[View] = []
        self._paths: list[str] = []
        self._context: _contexts.Context | None = None
        self._handle = c_void_p()
        self._runner: Runner | None = None

    def _reword(self, text: str) -> str:
        return _wording.translate(text, self._names, self._paths)

    def _path(self, path: Any) -> bytes:
        self._paths.append(os.fsdecode(path))
        return _c_string(path)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not (self._runner and self._runner.is_busy):
            lib.lam_job_destroy(self._handle)
            self._views.clear()
            if self._context:
                _contexts.give_back(self._context)
        if isinstance(error, Failure):
            ours = exception(error.status, self._reword(error.message))
            if isinstance(ours, ItemsError):
                ours.items = last_report()["items"]
                cause = next((item["error"] for item in ours.items if item["status"] == "failed"), None)
                ours.args = (f"{ours} ({cause})",) if cause else ours.args
            raise ours from None

    def open(self) -> None:
        given = self._keywords
        self._context = _contexts.take(
            {word: _text(CONTEXT[word], given[word]) for word in CONTEXT & given.keys()}
        )
        self._handle = create("lam_job_create", self._context.handle)
        self._runner = Runner(self._handle)
        for word in JOB & given.keys():
            self.set(word, given[word])
        for step in self._steps:
            handle = create("lam_job_add", self._handle, step.name.encode())
            for word, value in step.keywords.items():
                self._set_on_step(handle, OPERATIONS[step.name].options[word], value)

    def set(self, word: str, value: object) -> None:
        self._set("lam_job_set", self._handle, JOB[word], value)

    def _set(self, function: str, owner: c_void_p, option: Option, value: Any) -> None:
        if option.is_path and is_path(value):
            self._path(value)
        try:
            call(function, owner, option.name.encode(), _text(option, value))
        except Failure as failure:
            if failure.message.startswith(f"--{option.name} cannot be"):
                raise UsageError(_refusal(option, value)) from None
            raise

    def _set_on_step(self, step: c_void_p, option: Option, value: Any) -> None:
        is_array = isinstance(value, Sequence) or getattr(value, "shape", ()) != ()
        if option.takes_array and is_array and not is_path(value):
            view = _arrays.readable(value, option.keyword)
            call("lam_step_set_array", step, option.name.encode(), self._lend(view))
        else:
            self._set("lam_step_set", step, option, value)

    def _lend(self, view: View, size: Shape | None = None) -> object:
        self._views.append(view)
        return byref(_arrays.struct(view, size))

    def read_file(self, path: Any) -> None:
        call("lam_job_read_file", self._handle, self._path(path))

    def read_files(self, paths: Sequence[Any]) -> None:
        call("lam_job_read_files", self._handle, (c_char_p * len(paths))(*map(self._path, paths)), len(paths))

    def read_array(self, view: View) -> None:
        call("lam_job_read_array", self._handle, self._lend(view))

    def write_file(self, path: Any) -> None:
        call("lam_job_write_file", self._handle, self._path(path))

    def write_array(self, view: View, size: Shape) -> None:
        call("lam_job_write_array", self._handle, self._lend(view, size))

    def describe_input(self) -> dict[str, Any]:
        assert self._runner
        description = _wording.report(describe("lam_describe_input", self._handle))
        for text in self._runner.drop_notices():
            warn(self._reword(text))
        return dict(description)

    def describe_output(self) -> tuple[Shape, str]:
        """The result's (z, y, x) and dtype."""
        assert self._runner
        description = _wording.report(describe("lam_describe_output", self._handle))
        self._runner.drop_notices()  # the run repeats them
        return tuple(description["size"]), description["dtype"]

    def run(self, progress: Progress, is_dry: bool = False) -> None:
        assert self._runner
        bar = None
        if progress is True or (progress is None and _progress.is_wanted()):
            bar = _progress.Bar(" + ".join(self._names) or "convert", is_asked_for=progress is True)

        def on_notice(text: str) -> None:
            if self._steps and re.match(r"[^:]* array>?: \w+ values are read as f32", text):
                return  # NumPy's default type is wide, and only a plain copy is expected to be exact
            if bar:
                bar.erase()
            warn(self._reword(text))

        function = "lam_job_plan" if is_dry else "lam_job_run"
        try:
            self._runner.run(function, self._views, on_notice, progress if callable(progress) else bar)
        finally:
            if bar:
                bar.erase()
            if not self._runner.is_busy and (text := lib.lam_job_report(self._handle)):
                _thread.report = _wording.report(json.loads(text), self._reword)
