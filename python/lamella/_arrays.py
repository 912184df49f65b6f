"""Arrays of NumPy, CuPy, PyTorch and their like, as the library's lam_array."""

import ctypes
import os
import sys
from typing import Any

import numpy as np

from . import _dlpack, _library
from ._dlpack import View
from ._errors import DataError, UsageError, warn

Shape = tuple[int, ...]


def _is(array: object, module: str, name: str) -> bool:
    """isinstance(), without importing the module."""
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def is_foreign(array: object) -> bool:
    """Whether it is another library's array, which is borrowed through DLPack and answered in kind."""
    return (
        _is(array, "torch", "Tensor")
        or _is(array, "cupy", "ndarray")
        or (
            hasattr(array, "__dlpack__")
            and hasattr(array, "__array_namespace__")
            and not isinstance(array, np.ndarray)
        )
    )


def _borrow(array: Any) -> View:
    # Each exports only from its current device.
    if _is(array, "cupy", "ndarray"):
        with array.device:
            return _dlpack.borrow(array)
    if _is(array, "torch", "Tensor") and array.is_cuda:
        with sys.modules["torch"].cuda.device(array.device):
            return _dlpack.borrow(array)
    return _dlpack.borrow(array)


def _numpy_view(array: "np.ndarray[Any, Any]") -> View:
    return View(
        array,
        array.ctypes.data,
        array.dtype.name,
        array.shape,
        array.strides,
        array.flags.writeable,
        is_big_endian=array.dtype.str[0] == ">",
    )


def _narrowed(array: "np.ndarray[Any, Any]", name: str) -> "np.ndarray[Any, Any]":
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    if np.isfinite(array[np.isinf(narrow)]).any():
        raise DataError(f"{name} holds {array.dtype.name} values too large for float32; rescale them first")
    return narrow


def readable(data: Any, name: str) -> View:
    """Copies only what is no array in memory, or has a type that the library lacks, such as longdouble."""
    if _is(data, "torch", "Tensor"):
        if data.requires_grad and sys.modules["torch"].is_grad_enabled():
            warn(f"no gradient flows back to {name}; detach() it, or use torch.no_grad()")
        data = data.detach().resolve_neg()
    is_for_numpy = hasattr(data, "__array__") and not hasattr(data, "__cuda_array_interface__")
    if is_foreign(data) or (hasattr(data, "__dlpack__") and not is_for_numpy):
        view = _borrow(data)
    else:
        if _is(data, "numpy.ma", "MaskedArray") and data.mask.any():
            raise UsageError(f"{name} has masked values, which would count as data; use its filled()")
        array = np.asarray(data)
        if array.dtype.name not in _library.DTYPES and np.can_cast(array.dtype, np.float32, "same_kind"):
            array = _narrowed(array, name)
        view = _numpy_view(array)
    if view.dtype not in _library.DTYPES:
        raise TypeError(
            f"{name} must be a path or hold real numbers, not {type(data).__name__} of {view.dtype}"
        )
    if not view.shape or 0 in view.shape or len(with_rank(view.shape, 3)) > 3:
        raise UsageError(f"{name} has the shape {view.shape}; give one volume or image that is not empty")
    return view


def writable(out: Any, is_new: bool = False) -> View:
    """`is_new` is for an array that nobody has seen yet, which may so be filled even if it is immutable."""
    if _is(out, "torch", "Tensor") and (out.requires_grad or out.is_neg()):
        raise UsageError("out requires a gradient or is a negated view; give a plain tensor")
    if not is_new and _is(out, "jax", "Array"):
        raise UsageError("JAX's arrays cannot be changed; leave `out` out")
    view = _numpy_view(out) if isinstance(out, np.ndarray) else _borrow(out)
    if not (view.is_writable or is_new):
        raise UsageError("out is read-only; give an array that can be written")
    if view.dtype not in _library.DTYPES:
        raise UsageError(f"out holds {view.dtype}; give an array of float32, or of another real type")
    return view


def _mapping(view: View) -> tuple[Any, int, int] | None:
    """The numpy.memmap of a named file that a view is part of, and the bytes of the file that it spans."""
    root = view.owner
    while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or not root.filename:
        return None
    first = root.offset + view.address - root.ctypes.data
    reaches = [(length - 1) * stride for length, stride in zip(view.shape, view.stride_bytes, strict=True)]
    return (
        root,
        first + sum(min(reach, 0) for reach in reaches),
        first + sum(max(reach, 0) for reach in reaches),
    )


def check_apart(source: Any, out: View) -> None:
    """The library compares addresses, which differ for two maps of one file. `source` is a view or a path."""
    if not (written := _mapping(out)) or written[0].mode == "c":
        return
    if isinstance(source, View):
        read = _mapping(source)
        if not read or read[2] < written[1] or written[2] < read[1]:
            return
        source = read[0].filename
    if (
        os.path.exists(source)
        and os.path.exists(name := written[0].filename)
        and os.path.samefile(source, name)
    ):
        raise UsageError(f"data and out overlap in {os.fsdecode(name)}; map another file as out")


def empty_like(data: Any, shape: Shape, dtype: str) -> Any:
    """An array of the same kind as `data`, on the same device."""
    if _is(data, "torch", "Tensor"):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype), device=data.device)
    if _is(data, "cupy", "ndarray"):
        with data.device:
            return sys.modules["cupy"].empty(shape, dtype)
    if is_foreign(data):
        namespace = data.__array_namespace__()
        return namespace.empty(shape, dtype=getattr(namespace, dtype), device=data.device)
    return np.empty(shape, dtype)


def with_rank(shape: Shape, rank: int) -> Shape:
    """Adds axes of length 1 in front, or drops the first such axes, to come as near to `rank` as it can."""
    lengths = [1] * (rank - len(shape)) + list(shape)
    while len(lengths) > rank and 1 in lengths:
        lengths.remove(1)
    return tuple(lengths)


def shaped_like(given: Shape, size: Shape) -> Shape:
    """A result's (z, y, x) with as many axes as the input, whose spare ones of length 1 stay in place."""
    lengths = list(with_rank(size, min(len(given), 3)))
    for axis in [axis for axis, length in enumerate(given) if length == 1][: max(len(given) - 3, 0)]:
        lengths.insert(axis, 1)
    return tuple(lengths)


def squeezed(shape: Shape) -> Shape:
    return with_rank(shape, 0)


def struct(view: View, size: Shape | None = None) -> _library.ArrayStruct:
    """`size` is (z, y, x), and differs from the view's shape only by axes of length 1."""
    size = size or with_rank(view.shape, 3)
    long_axes = (stride for length, stride in zip(view.shape, view.stride_bytes, strict=True) if length != 1)
    strides = [next(long_axes) if length != 1 else 0 for length in size]
    return _library.ArrayStruct(
        struct_size=ctypes.sizeof(_library.ArrayStruct),
        data=view.address,
        dtype=_library.DTYPE_CODES[view.dtype],
        size=size[::-1],
        stride_bytes=tuple(strides[::-1]),
        flags=_library.STRIDED | (_library.BIG_ENDIAN if view.is_big_endian else 0),
        backend=b"cuda" if view.is_on_cuda else None,
    )
