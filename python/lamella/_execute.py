"""From a call's data, steps and `out` to its result."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _library, _region
from ._arrays import Shape
from ._errors import UsageError
from ._job import Job, Step, forget_report, is_path, last_report
from ._options import JOB, OPERATIONS, dtype_name


def _with_sinogram(steps: Sequence[Step], shape: Shape | None) -> Sequence[Step]:
    """The rows of a 2-D array are its views: one view alone has nothing to reconstruct."""
    names = [step.name for step in steps]
    if len(shape or ()) != 2 or "reconstruct" not in names or "project" in names:
        return steps
    at = names.index("reconstruct")
    return [*steps[:at], Step("reconstruct", {"sinogram": True, **steps[at].keywords}), *steps[at + 1 :]]


class Call:
    """One job with its input, and the shape that its result has in Python."""

    def __init__(self, data: Any, steps: Sequence[Step], keywords: Mapping[str, Any]) -> None:
        self._data, self._keywords = data, dict(keywords)
        self._roi, self._dtype = self._keywords.pop("roi", None), self._keywords.pop("dtype", None)
        self._progress = self._keywords.pop("progress", None)
        if not (self._progress is None or isinstance(self._progress, bool) or callable(self._progress)):
            raise TypeError(f"progress cannot be {self._progress!r}; it takes True, False or a function")

        self._paths = self._view = None
        self._is_batch = bool(steps) and OPERATIONS[steps[0].name].is_batch
        if isinstance(data, Iterator | Set):  # such as Path.glob() gives
            data = list(data)
        if is_path(data):
            self._paths = [data]
        elif isinstance(data, Sequence) and not isinstance(data, memoryview) and all(map(is_path, data)):
            if not data or not self._is_batch:
                fault = "paths" if data else "nothing"
                raise UsageError(f"data lists {fault}; give an array, a file or a folder")
            self._paths = list(data)
        elif data is not None:
            self._view = _arrays.readable(data, "data")
        self._given = self._view.shape if self._view and not self._is_batch else None
        self.job = Job(_with_sinogram(steps, self._given), self._keywords)

    def open(self) -> None:
        self.job.open()
        if self._view:
            self.job.read_array(self._view)
        elif self._paths and self._is_batch:
            self.job.read_files(self._paths)
        elif self._paths:
            self.job.read_file(self._paths[0])

    def measure(self) -> tuple[Shape, Shape, str]:
        """Applies the region, and gives the result's (z, y, x), its shape and its dtype."""
        size, dtype = self.job.describe_output()
        shape = _arrays.shaped_like(self._given, size) if self._given else size[size[0] == 1 :]
        if self._roi is not None:
            text, size, shape = _region.cut(self._roi, size, shape)
            self.job.set("roi", text)
        return size, shape, dtype

    def _named_dtype(self) -> str | None:
        if self._dtype is None or (isinstance(self._dtype, str) and self._dtype == "auto"):
            return None
        name = dtype_name(self._dtype)
        if name not in _library.DTYPES or name == "bool":
            raise UsageError(
                f"dtype cannot be {name}; it takes a type of integers or floats, such as float32"
            )
        return name

    def store(self) -> None:
        """Sets what a file or a folder needs."""
        if self._roi is not None:
            self.measure()
        if name := self._named_dtype():
            stored = [_library.NUMPY_NAMES[short] for short in JOB["dtype"].choices or () if short != "auto"]
            if name not in stored:
                raise UsageError(f"dtype cannot be {name} in a file; it takes {', '.join(stored)}")
            self.job.set("dtype", _library.DTYPES[name])

    def write(self, out: Any, is_dry: bool) -> Any:
        if is_path(out):
            self.store()
            self.job.write_file(out)
            self.run(is_dry)
            return Path(os.fsdecode(out))

        size, shape, dtype = self.measure()
        named = self._named_dtype()
        if out is None:
            target = _arrays.empty_like(self._data, shape, named or dtype)
        elif isinstance(out, np.generic) or not (hasattr(out, "shape") and hasattr(out, "dtype")):
            raise TypeError(f"out must be an array or a path, not {type(out).__name__}")
        elif _arrays.squeezed(tuple(out.shape)) != _arrays.squeezed(shape):
            raise UsageError(f"out has the shape {tuple(out.shape)}, but the result has {shape}")
        elif named and named != dtype_name(out.dtype):
            raise UsageError(f"dtype is {named}, but out holds {dtype_name(out.dtype)}")
        elif isinstance(out, np.ndarray) or hasattr(out, "__dlpack__"):
            target = out
        else:  # such as a dataset of h5py or zarr
            target = np.empty(out.shape, out.dtype)

        view = _arrays.writable(target, is_new=target is not out)
        for source in [self._view] if self._view else self._paths or []:
            _arrays.check_apart(source, view)
        self.job.write_array(view, size)
        self.run(is_dry)
        if out is not None and target is not out and not is_dry:
            out[...] = target
        return target if out is None else out

    def run(self, is_dry: bool = False) -> None:
        self.job.run(False if is_dry else self._progress, is_dry)


def volume(
    data: Any, steps: Sequence[Step], out: Any, keywords: Mapping[str, Any], is_dry: bool = False
) -> Any:
    forget_report()
    call = Call(data, steps, keywords)
    with call.job:
        call.open()
        return call.write(out, is_dry)


def shape(data: Any, steps: Sequence[Step]) -> Shape:
    call = Call(data, steps, {})
    with call.job:
        call.open()
        return call.measure()[1]


def items(data: Any, step: Step, keywords: Mapping[str, Any]) -> list[dict[str, Any]]:
    forget_report()
    call = Call(data, [step], keywords)
    with call.job:
        call.open()
        call.store()
        call.run()
    return list(last_report()["items"])


def description(data: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    call = Call(data, [], keywords)
    with call.job:
        call.open()
        return call.job.describe_input()
