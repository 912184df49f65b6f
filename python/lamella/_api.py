"""The functions and Chain's methods: one of each for every operation in the library's tables."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import _execute, _library, _wording
from ._errors import exception
from ._job import Step, is_path, last_report
from ._options import CONTEXT, JOB, OPERATIONS, Operation
from ._signatures import Argument, define, keywords_of

Keywords = dict[str, Any]

_SELF = Argument("self", "", "")
_DATA = Argument("data", "Data", "an array of any real type on the host or on a GPU, a path, or a Chain")
_OUT = Argument(
    "out",
    "StrPath | Array | None",
    "an array to fill, or a path, whose extension chooses the format; either is returned. By default the "
    "result is a new array of the same kind as the data, on the same device",
    None,
)
_PROGRESS = Argument(
    "progress",
    "bool | Callable[[float], object] | None",
    "whether to show a bar, or a function that gets the fraction done; by default a terminal or a notebook "
    "shows a bar",
    None,
)
_COMMON = [_PROGRESS, *keywords_of(JOB, CONTEXT)]


class Chain:
    """Steps that run later, as one job, with nothing stored between them.

    Each method gives a longer chain and leaves this one as it is. Arrays are not copied, and not read
    before run(). A chain that starts with phantom() needs no data.

        Chain("scan.h5").reconstruct().denoise().bin(factor=2).run(out="volume.zarr")
    """

    def __init__(self, data: Any = None) -> None:
        is_chain = isinstance(data, Chain)
        self._data: Any = data._data if is_chain else data
        self._steps: tuple[Step, ...] = data._steps if is_chain else ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's shape. Finding it reads headers alone."""
        return _execute.shape(self._data, self._steps)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> "np.ndarray[Any, Any]":
        return np.asarray(_run(self, None, {}), dtype)

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            shape = getattr(value, "shape", ())
            return f"<array of {tuple(shape)}>" if shape else repr(value)

        calls = [f"Chain({'' if self._data is None else shown(self._data)})"]
        for name, keywords in self._steps:
            calls.append(f"{name}({', '.join(f'{word}={shown(value)}' for word, value in keywords.items())})")
        return ".".join(calls)


def _append(name: str, chain: Chain, keywords: Keywords) -> Chain:
    longer = copy.copy(chain)
    longer._steps += (Step(name, keywords),)
    return longer


def _run(chain: Chain, out: Any, keywords: Keywords) -> Any:
    return _execute.volume(chain._data, chain._steps, out, keywords)


def _plan(chain: Chain, out: Any, keywords: Keywords) -> dict[str, Any]:
    _execute.volume(chain._data, chain._steps, out, keywords, is_dry=True)
    return last_report()


def _take_own(operation: Operation, keywords: Keywords) -> Keywords:
    return {word: keywords.pop(word) for word in operation.options if word in keywords}


def _apply(operation: Operation, data: Any, out: Any, keywords: Keywords) -> Any:
    return _run(_append(operation.name, Chain(data), _take_own(operation, keywords)), out, keywords)


def _apply_to_many(operation: Operation, data: Any, out: Any, keywords: Keywords) -> Any:
    own = _take_own(operation, keywords)
    if operation.name == "frames" and not is_path(out):
        return _execute.volume(data, [Step(operation.name, own)], out, keywords)
    return _execute.items(data, Step(operation.name, own if out is None else {**own, "out": out}), keywords)


def _text(operation: Operation) -> str:
    summary = operation.summary[0].upper() + operation.summary[1:]
    return _wording.translate(f"{summary}.\n\n{operation.help}", [operation.name])


def _function(operation: Operation) -> Callable[..., Any]:
    body, positional = partial(_apply, operation), [_DATA, _OUT]
    if not operation.has_input:
        body, positional = partial(body, None), [_OUT]
    return define(
        operation.name, _text(operation), body, "Result", positional, keywords_of(operation.options), _COMMON
    )


def _batch_function(operation: Operation) -> Callable[..., Any]:
    data = Argument("data", "Data | Iterable[StrPath]", "an array, or files, folders and patterns")
    out, *own = keywords_of(operation.options)
    assert out.name == "out"
    returns = "Items"
    text = _text(operation) + "\n\nReturns a dict of results for each input."
    if operation.name == "frames":
        out, returns = out._replace(annotation=_OUT.annotation), "Items | Result"
        text += (
            " That is with a folder as `out`. With an array or nothing, it takes one movie and returns the "
            "sum, or with halves=True the sum, the odd and the even half; last_report() has the rest."
        )
    common = [_PROGRESS, *keywords_of(operation.job_options, CONTEXT)]
    return define(operation.name, text, partial(_apply_to_many, operation), returns, [data, out], own, common)


def devices() -> dict[str, Any]:
    """List the `devices` that work, the `unavailable` back ends with reasons, and the `default` one."""
    try:
        return dict(_wording.report(_library.describe("lam_describe_devices")))
    except _library.Failure as failure:
        raise exception(failure.status, _wording.translate(failure.message)) from None


FUNCTIONS = {
    name: _batch_function(operation) if operation.is_batch else _function(operation)
    for name, operation in OPERATIONS.items()
} | {
    "convert": define(
        "convert",
        "Copy a volume into another format or type.\n\nValues are never rescaled, and keep their type unless "
        "`dtype` names another. Without `out`, this reads a file into an array.",
        lambda data, out, keywords: _run(Chain(data), out, keywords),
        "Result",
        [_DATA, _OUT],
        common=_COMMON,
    ),
    "info": define(
        "info",
        "Give a file's `size`, `dtype`, `voxel_size` and more, from its header alone.",
        _execute.description,
        "dict[str, Any]",
        [Argument("data", "StrPath", "a file or a folder")],
        common=[
            argument for argument in keywords_of(JOB) if argument.name.startswith(("raw", "byte", "voxel"))
        ],
    ),
}

METHODS = {
    name: define(
        f"Chain.{name}",
        _text(operation),
        partial(_append, name),
        "Chain",
        [_SELF],
        keywords_of(operation.options),
    )
    for name, operation in OPERATIONS.items()
    if not operation.is_batch
} | {
    "run": define("Chain.run", "Run the steps.", _run, "Any", [_SELF, _OUT], common=_COMMON),
    "plan": define(
        "Chain.plan",
        "Check all that run() would, and give its report with the plan. Writes nothing.",
        _plan,
        "dict[str, Any]",
        [_SELF, _OUT._replace(help="as for run()")],
        common=_COMMON[1:],
    ),
}
for _name, _method in METHODS.items():
    setattr(Chain, _name, _method)
