"""Borrowing an array through DLPack. The structs are those of its header, dlpack.h, version 1."""

import ctypes
import math
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

_HOST_DEVICES = (1, 3)  # plain and pinned memory
_CUDA_DEVICES = (2, 13)  # device and managed memory
_LEGACY_STREAM = 1
_READ_ONLY, _IS_COPIED = 1, 2
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class _VersionedTensor(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    ]


_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class View(NamedTuple):
    """Where an array's values lie, for as long as `owner` lives."""

    owner: object
    address: int
    dtype: str
    shape: tuple[int, ...]
    stride_bytes: tuple[int, ...]
    is_writable: bool
    is_on_cuda: bool = False
    is_big_endian: bool = False


def borrow(array: Any) -> View:
    """The capsule stays unconsumed, so that its own destructor gives the memory back.

    The producer makes CUDA's legacy default stream wait for its current one, and a job starts after that.
    """
    device = int(array.__dlpack_device__()[0])
    if device not in _HOST_DEVICES + _CUDA_DEVICES:
        raise TypeError(f"only arrays on the host or on a CUDA device can be read, not on {array.device}")
    stream = _LEGACY_STREAM if device in _CUDA_DEVICES else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)

    name = _capsule_name(capsule)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, name))
        tensor, flags = versioned.tensor, versioned.flags
    else:
        tensor, flags = _Tensor.from_address(_capsule_pointer(capsule, name)), 0

    shape = tuple(tensor.shape[: tensor.ndim])
    packed = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else packed
    dtype = f"{_TYPE_NAMES[tensor.code]}{tensor.bits}" if tensor.code in _TYPE_NAMES else str(array.dtype)
    return View(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        "bool" if dtype == "bool8" else dtype,
        shape,
        tuple(stride * tensor.bits // 8 for stride in strides),
        is_writable=not flags & (_READ_ONLY | _IS_COPIED),
        is_on_cuda=device in _CUDA_DEVICES,
    )
