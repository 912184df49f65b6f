"""<lamella/lamella.h> for ctypes, which releases the GIL for each call."""

import ctypes
import json
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# lam_dtype, from 1, by NumPy's names and by the command's.
DTYPES = {
    "uint8": "u8",
    "int8": "i8",
    "uint16": "u16",
    "int16": "i16",
    "float16": "f16",
    "float32": "f32",
    "uint32": "u32",
    "int32": "i32",
    "uint64": "u64",
    "int64": "i64",
    "float64": "f64",
    "bfloat16": "bf16",
    "bool": "bool",
}
DTYPE_CODES = {name: code for code, name in enumerate(DTYPES, 1)}
NUMPY_NAMES = {short: name for name, short in DTYPES.items()}

STRIDED, BIG_ENDIAN = 1, 2


class ErrorStruct(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", ctypes.c_char * 1024)]


class ArrayStruct(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("data", c_void_p),
        ("dtype", c_int),
        ("size", c_int64 * 3),
        ("stride_bytes", c_int64 * 3),
        ("flags", c_uint64),
        ("backend", c_char_p),
        ("stream", c_void_p),
    ]


OnProgress = ctypes.CFUNCTYPE(None, c_void_p, c_double)
OnNotice = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)

# Handles travel as c_void_p and structs by reference, so only the other types need declaring.
lib = ctypes.CDLL(str(Path(__file__).with_name("liblamella-python.so")))
lib.lam_version.restype = lib.lam_job_report.restype = c_char_p
lib.lam_job_read_files.argtypes = [c_void_p, POINTER(c_char_p), c_size_t, POINTER(ErrorStruct)]
_free = ctypes.CDLL(None).free


class Failure(Exception):
    """A call's status and message, as the library gave them."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message


def call(name: str, *arguments: object) -> None:
    """Calls a function that ends with a lam_error."""
    error = ErrorStruct()
    if status := getattr(lib, name)(*arguments, byref(error)):
        raise Failure(status, error.message.decode(errors="backslashreplace"))


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def describe(name: str, *arguments: object) -> Any:
    text = create(name, *arguments)
    try:
        return json.loads(ctypes.string_at(text))
    finally:
        _free(text)


def version() -> str:
    return str(lib.lam_version(), "ascii")
