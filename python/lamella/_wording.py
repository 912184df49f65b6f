"""The library speaks of flags and of x, y, z. This turns its words and reports into keywords and z, y, x."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ._library import NUMPY_NAMES
from ._options import CONTEXT, JOB, OPERATIONS, Option

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z-]*[a-z])(?![\w-]|[./]\w)(?: ([\w.,+-]*\w))?")
_SIZE = re.compile(rf"(?<![\w./]){_NUMBER}(?: x {_NUMBER}){{1,2}}(?![\w/]|\.\w)")


def _options(steps: Iterable[str]) -> dict[str, Option]:
    """By name. Where operations share one, the steps have the last word."""
    tables = [JOB, CONTEXT, *(OPERATIONS[name].options for name in [*OPERATIONS, *steps])]
    return {option.name: option for table in tables for option in table.values()}


def _reversed(items: list[str]) -> str:
    return f"({', '.join(reversed(items))})"


def _axes(option: Option, text: str) -> str:
    """Such as "1,2,3" or "X,Y", as a tuple in NumPy's order."""
    items = text.split(",")[:: -1 if option.is_per_axis else 1]
    return f"({', '.join(items)})" if len(items) > 1 else text


def help_of(option: Option) -> str:
    """With the order of its numbers, if it takes several."""
    text = translate(option.help)
    if option.kind not in ("integers", "reals"):
        return text
    names = re.sub(r".*\||[][]", "", option.placeholder or "").split(",")
    if option.is_per_axis:
        text = re.sub(r"\b(columns|\d+), ?(columns|\d+), ?(rows|\d+)\b", r"(\3, \2, \1)", text)
        text = text.replace("for x and y", "for y and x")
        names = names if len(set(names)) > 1 else list("XYZ")[: len(names)]
    return f"{_axes(option, ','.join(names))}: {text}"


def _value(option: Option, word: str) -> str | None:
    """The word that follows a flag as Python writes it, if it is the flag's value."""
    is_choice = word in (option.choices or ("cuda", "opencl", "cpu", "auto")) and not word.isdigit()
    if is_choice or re.fullmatch(r"[\d.]+[KMGT]", word):
        return f'"{NUMPY_NAMES.get(word, word)}"'
    return _axes(option, word) if re.fullmatch(rf"{_NUMBER}(,{_NUMBER})*|[A-Z]+(,[A-Z]+)*", word) else None


def translate(text: str, steps: Iterable[str] = (), paths: Iterable[str] = ()) -> str:
    """`paths` stay as they are, also where a part of one looks like a flag or a size."""
    options = _options(steps)
    odd = sorted((path for path in paths if _reword(path, options) != path), key=len, reverse=True)
    pieces = re.split(f"({'|'.join(map(re.escape, odd))})", text) if odd else [text]
    return "".join(piece if piece in odd else _reword(piece, options) for piece in pieces)


def _reword(text: str, options: dict[str, Option]) -> str:
    def flag(match: re.Match[str]) -> str:
        option, word = options.get(match[1]), match[2]
        if not option:
            return match[0]
        if option.kind == "flag":
            return f"{option.keyword}=True" + (f" {word}" if word else "")
        value = word and _value(option, word)
        return f"{option.keyword}={value}" if value else f"`{option.keyword}`" + (f" {word}" if word else "")

    text = _FLAG.sub(flag, text)
    text = _SIZE.sub(lambda match: _reversed(match[0].split(" x ")), text)
    text = re.sub(r"\bx (\d+), y (\d+), z (\d+)\b", r"z \3, y \2, x \1", text)
    text = re.sub(r"(?<![\w,])F?X,F?Y(,F?Z)?\b", lambda match: _reversed(match[0].split(",")), text)
    text = re.sub(r"`lamella (\w+) --help`", r"help(lamella.\1)", text)
    text = re.sub(r"`lamella (devices|info)`", r"lamella.\1()", text)
    return text.replace("comma-separated ", "").replace("the exit status is 1", "ItemsError is raised")


_PER_AXIS = {"voxel_size", "origin", "tile", "cuts"} | {
    option.keyword
    for table in [JOB, *(operation.options for operation in OPERATIONS.values())]
    for option in table.values()
    if option.is_per_axis
}


def report(value: Any, reword: Callable[[str], str] = translate, key: str = "") -> Any:
    """A part of the library's JSON that stands under `key`."""
    if isinstance(value, dict):
        return {name: report(item, reword, name) for name, item in value.items()}
    if isinstance(value, list):
        if key == "shifts":
            return [shift[::-1] for shift in value]
        return value[::-1] if key in _PER_AXIS else [report(item, reword, key) for item in value]
    if isinstance(value, str) and key in ("dtype", "stored_dtype"):
        return NUMPY_NAMES.get(value, value)
    if isinstance(value, str) and key in ("notices", "error", "reason"):
        return reword(value)
    return value
