"""Signatures and docstrings, made from option tables."""

import difflib
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from ._options import CONTEXT, JOB, OPERATIONS, Option, Table
from ._wording import help_of


class Source(str):
    """An annotation, which a signature shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Argument(NamedTuple):
    name: str
    annotation: str
    help: str
    default: object = Parameter.empty


_ANNOTATIONS = {
    "flag": "bool",
    "integer": "int",
    "real": "float",
    "bytes": "int | str",
    "integers": "int | Sequence[int]",
    "reals": "float | Sequence[float]",
    "list": "int | Sequence[int] | Literal['all']",
    "box": "Region",
}
_IN_PLACE_OF = {"quiet": "use progress=False", "dry_run": "use Chain.plan()", "json": "use last_report()"}


def _literal(text: str) -> object:
    """A default or a choice as a Python value."""
    if "," in text:
        return tuple(map(_literal, text.split(",")))
    for kind in int, float:
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def _annotation(option: Option) -> str:
    if option.name.endswith("dtype"):
        return "DTypeLike"
    if option.choices:
        return f"Literal[{', '.join(repr(int(c) if c.isdigit() else c) for c in option.choices)}]"
    if option.kind == "text":
        if option.takes_array:
            return "StrPath | Array"
        return ("StrPath" if option.is_path else "str") + " | float" * option.takes_number
    return _ANNOTATIONS[option.kind] + (" | Literal['auto']" if option.default == "auto" else "")


def _argument(option: Option) -> Argument:
    help = help_of(option)
    if option.kind == "box":
        help += "; an index, such as numpy.s_[10:20, :, 50:]"
    if option.takes_array:
        help += "; also an array"
    if option.variable:
        help += f"; by default {option.variable}, else {option.default}"

    if option.kind == "flag":
        return Argument(option.keyword, "bool", help, False)
    default = None if option.variable or option.default is None else _literal(option.default)
    return Argument(option.keyword, _annotation(option) + " | None", help, default)


def keywords_of(*tables: Table) -> list[Argument]:
    return [_argument(option) for table in tables for option in table.values()]


def _section(title: str, arguments: Sequence[Argument]) -> list[str]:
    lines = ["", title, "-" * len(title)] if arguments else []
    for argument in arguments:
        lines += [
            argument.name,
            *textwrap.wrap(argument.help, 96, initial_indent="    ", subsequent_indent="    "),
        ]
    return lines


def define(
    name: str,
    text: str,
    body: Callable[..., Any],
    returns: str,
    positional: Sequence[Argument],
    own: Sequence[Argument] = (),
    common: Sequence[Argument] = (),
) -> Callable[..., Any]:
    """A function that passes `body` the positional arguments, and then the keywords that are not None."""
    parameters = [
        Parameter(
            argument.name,
            kind,
            default=argument.default,
            annotation=Source(argument.annotation) or Parameter.empty,
        )
        for kind, arguments in [
            (Parameter.POSITIONAL_OR_KEYWORD, positional),
            (Parameter.KEYWORD_ONLY, [*own, *common]),
        ]
        for argument in arguments
    ]
    signature = inspect.Signature(parameters, return_annotation=Source(returns))

    def function(*arguments: Any, **keywords: Any) -> Any:
        _check_spelling(name, keywords, signature.parameters)
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        leading = [given.pop(argument.name, None) for argument in positional]
        return body(*leading, {word: value for word, value in given.items() if value is not None})

    paragraphs = "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in text.split("\n\n"))
    listed = [argument for argument in [*positional, *own] if argument.help]
    function.__doc__ = "\n".join(
        [paragraphs, *_section("Parameters", listed), *_section("Other Parameters", common)]
    )
    function.__name__, function.__qualname__, function.__module__ = name.split(".")[-1], name, "lamella"
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = {}
    return function


def _check_spelling(name: str, keywords: Mapping[str, Any], known: Mapping[str, Parameter]) -> None:
    for word in keywords:
        if word not in known:
            near = difflib.get_close_matches(word.lower(), known, 1)
            near = [other for other in known if len(word) > 2 and other.startswith(word)][:1] or near
            cure = f"did you mean {near[0]!r}?" if near else f"see help(lamella.{name})"
            if name.startswith("Chain.") and name[6:] in OPERATIONS and word in JOB | CONTEXT:
                cure = "give it to run()"
            cure = _IN_PLACE_OF.get(word, cure)
            raise TypeError(f"{name}() has no keyword {word!r}; {cure}")
