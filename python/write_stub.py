"""Writes __init__.pyi into the staged package that is named, so that editors and type checkers see the
functions that are made from the library's tables."""

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

HEAD = """\
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import compat as compat
{imports}

__all__ = {names}
__version__: str

class Shaped(Protocol):
    @property
    def shape(self) -> Any: ...

class Foreign(Protocol):
    def __dlpack_device__(self) -> Any: ...

StrPath: TypeAlias = str | PathLike[str]
Array: TypeAlias = ArrayLike | Foreign
Data: TypeAlias = StrPath | Array
Items: TypeAlias = list[dict[str, Any]]
Index: TypeAlias = slice | int | EllipsisType | tuple[int | None, int | None]
Region: TypeAlias = Index | Sequence[Index]
Out = TypeVar("Out", bound=Shaped)
Kind = TypeVar("Kind", bound=Foreign)
"""

# The types of data, out and the result. None leaves the signature's own.
Case = tuple[str | None, str, str]
NEW: list[Case] = [
    ("NDArray[Any]", "None", "NDArray[Any]"),
    ("Kind", "None", "Kind"),
    (None, "None", "NDArray[Any]"),
]
CASES: dict[str, list[Case]] = {
    "Result": [*NEW, (None, "StrPath", "Path"), (None, "Out", "Out")],
    "Items | Result": [*NEW, (None, "StrPath", "Items"), (None, "Out", "Out")],
}


def overloads(signature: inspect.Signature) -> Iterator[inspect.Signature]:
    source = type(signature.return_annotation)
    for data, out, result in CASES[signature.return_annotation]:
        parameters = dict(signature.parameters)
        if data and "data" not in parameters:
            continue
        if data:
            parameters["data"] = parameters["data"].replace(annotation=source(data))
        default = None if out == "None" else inspect.Parameter.empty
        parameters["out"] = parameters["out"].replace(annotation=source(out), default=default)
        yield signature.replace(parameters=list(parameters.values()), return_annotation=source(result))


def declaration(function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    body = textwrap.indent(f'"""{function.__doc__}\n"""', "    ")
    if signature.return_annotation not in CASES:
        return f"def {function.__name__}{signature}:\n{body}\n"
    return "".join(f"@overload\ndef {function.__name__}{one}:\n{body}\n" for one in overloads(signature))


def main(package: Path) -> None:
    sys.path.insert(0, str(package.parent))
    for name in "numpy", "numpy.typing":  # only calls use them, and the build's Python may lack them
        sys.modules[name] = MagicMock()
    import lamella
    from lamella._api import FUNCTIONS, METHODS

    imports = []
    for module in "_api", "_contexts", "_errors", "_job":
        text = (package / f"{module}.py").read_text(encoding="utf-8")
        defined = re.findall(r"^(?:def|class) (\w+)", text, re.MULTILINE)
        imports += [
            f"from .{module} import {n} as {n}" for n in defined if n in lamella.__all__ and n != "Chain"
        ]
    chain = [
        f'"""{inspect.getdoc(lamella.Chain)}\n"""\n',
        "def __init__(self, data: Data | None = None) -> None: ...",
        "@property\ndef shape(self) -> tuple[int, ...]: ...",
        "def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...",
        *map(declaration, METHODS.values()),
    ]
    parts = [
        f'"""{lamella.__doc__}"""\n',
        HEAD.format(imports="\n".join(imports), names=sorted(lamella.__all__)),
        *map(declaration, FUNCTIONS.values()),
        "class Chain:\n" + textwrap.indent("\n".join(chain), "    "),
    ]
    (package / "__init__.pyi").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
