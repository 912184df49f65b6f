"""The library's option tables, and Python's values as the text that they take."""

import keyword
import numbers
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _library


@dataclass(frozen=True)
class Option:
    name: str
    kind: str
    default: str | None
    choices: list[str] | None
    variable: str | None
    placeholder: str | None
    help: str
    takes: str
    takes_array: bool = False
    is_path: bool = False
    is_per_axis: bool = False

    @property
    def keyword(self) -> str:
        word = self.name.replace("-", "_")
        return word + "_" if keyword.iskeyword(word) else word

    @property
    def takes_number(self) -> bool:
        """In place of its text."""
        return "|" in (self.placeholder or "")

    def text(self, value: Any) -> str:
        """Raises TypeError for what cannot stand for a value of this kind."""
        if self.kind == "flag":
            if value not in (True, False):
                raise TypeError
            return "true" if value else "false"
        if self.name.endswith("-dtype"):
            return _library.DTYPES.get(name := dtype_name(value), name)
        if isinstance(value, str | bytes | os.PathLike):
            if self.kind != "box" and self.is_per_axis and "," in os.fsdecode(value):  # in which order?
                raise TypeError
            return os.fsdecode(value)
        if self.is_path and not self.takes_number:
            raise TypeError
        value = value.tolist() if hasattr(value, "tolist") else value
        if self.kind in ("integers", "reals", "list") and isinstance(value, Iterable):
            return ",".join(map(_number_text, list(value)[:: -1 if self.is_per_axis else 1]))
        return _number_text(value)


def _number_text(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError
    if isinstance(value, int):
        return str(value)
    return repr(float(value)).removesuffix(".0")


def dtype_name(value: Any) -> str:
    """NumPy's name for a type of NumPy's or PyTorch's, or for one as the command spells it."""
    if isinstance(value, str) and value in _library.NUMPY_NAMES:
        return _library.NUMPY_NAMES[value]
    name = str(value).removeprefix("torch.")
    return name if name in _library.DTYPES else str(np.dtype(value).name)


Table = dict[str, Option]  # by keyword


def _table(entries: list[dict[str, Any]]) -> Table:
    known = Option.__dataclass_fields__
    options = (Option(**{key: entry[key] for key in known if key in entry}) for entry in entries)
    return {option.keyword: option for option in options}


@dataclass(frozen=True)
class Operation:
    name: str
    summary: str
    help: str
    has_input: bool
    is_batch: bool  # frames and ctf, which stand alone and take many inputs
    options: Table
    job_options: Table


def _operation(entry: dict[str, Any]) -> Operation:
    taken = entry["job_options"]
    return Operation(
        entry["name"],
        entry["summary"],
        entry["help"],
        entry["has_input"],
        entry["inputs"] is not None,
        _table(entry["options"]),
        {word: option for word, option in JOB.items() if taken is None or option.name in taken},
    )


_tables = _library.describe("lam_describe_options")
CONTEXT = _table(_tables["context"])
JOB = _table(_tables["job"])
OPERATIONS = {entry["name"]: _operation(entry) for entry in _tables["operations"]}
