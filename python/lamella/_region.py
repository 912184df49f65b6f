"""`roi`, an index as NumPy takes it, as the library's box."""

import operator
from typing import Any

from ._arrays import Shape
from ._errors import UsageError


def _entries(roi: Any, rank: int) -> list[Any]:
    entries = list(roi) if isinstance(roi, tuple | list) else [roi]
    at = next((i for i, entry in enumerate(entries) if entry is Ellipsis), len(entries))
    before, after = entries[:at], entries[at + 1 :]
    if len(before + after) > rank:
        raise UsageError(f"roi has {len(before + after)} entries, but the result has {rank} axes")
    return before + [slice(None)] * (rank - len(before + after)) + after


def _span(entry: Any, length: int) -> range:
    if isinstance(entry, tuple | list) and len(entry) == 2:
        entry = slice(*entry)
    if isinstance(entry, slice):
        span = range(length)[entry]
    elif hasattr(entry, "__index__"):
        index = operator.index(entry)
        span = range(length)[index : index + 1 or None] if index >= -length else range(0)
    else:
        raise TypeError(f"roi takes slices and whole numbers, such as numpy.s_[10:20, :, 5], not {entry!r}")
    if span.step != 1:
        raise UsageError(f"roi cannot have a step, as in {entry!r}; bin the result, or slice it afterwards")
    if not span:
        raise UsageError(f"roi: {entry!r} takes nothing from an axis of length {length}")
    return span


def cut(roi: Any, size: Shape, shape: Shape) -> tuple[str, Shape, Shape]:
    """Gives the option's text, and what is left of the library's `size` and of the result's `shape`.

    The two differ only by axes of length 1.
    """
    entries = _entries(roi, len(shape))
    spans = [_span(entry, length) for entry, length in zip(entries, shape, strict=True)]
    long_axes = (span for span, length in zip(spans, shape, strict=True) if length != 1)
    box = [next(long_axes) if length != 1 else range(1) for length in size]
    return (
        ",".join(f"{span.start}:{span.stop}" for span in reversed(box)),
        tuple(map(len, box)),
        tuple(
            len(span) for span, entry in zip(spans, entries, strict=True) if not hasattr(entry, "__index__")
        ),
    )
