"""An exception for each lam_status."""

import errno
import os
import sys
import warnings
from types import FrameType
from typing import Any


class Error(Exception):
    """The base of lamella's exceptions. The message gives the cause and the cure."""


class UsageError(Error, ValueError):
    """An option or an argument is wrong."""


class FileError(Error, OSError):
    """A file cannot be opened, read or written.

    It is also a FileNotFoundError, a FileExistsError or a PermissionError where one of them fits.
    """


class FormatError(Error, ValueError):
    """A file is foreign, damaged or of a kind that is not supported."""


class DataError(Error, ValueError):
    """A voxel is not finite, or does not fit the output's type."""


class BudgetError(Error, MemoryError):
    """Memory ran out, or a budget is too small; the message then names one that works."""


class BackendError(Error, RuntimeError):
    """The back end cannot start, or cannot run this job."""


class DeviceError(Error, RuntimeError):
    """A device failed or stopped answering."""


class ItemsError(Error, RuntimeError):
    """`frames` or `ctf` ran to its end, but some inputs failed. `items` has the result of each."""

    items: list[dict[str, Any]]


class Notice(UserWarning):
    """Something that a person should see, though nothing failed."""


class FileNotFound(FileError, FileNotFoundError):
    pass


class FileExists(FileError, FileExistsError):
    pass


class FileNotPermitted(FileError, PermissionError):
    pass


_BY_STATUS: dict[int, type[Error]] = {
    1: UsageError,
    2: FileError,
    3: FormatError,
    4: DataError,
    5: BudgetError,
    6: BudgetError,
    7: BackendError,
    8: DeviceError,
    11: ItemsError,
}
_BY_CAUSE = {
    os.strerror(errno.ENOENT): FileNotFound,
    os.strerror(errno.EACCES): FileNotPermitted,
    "already exists": FileExists,
}


def exception(status: int, message: str) -> Error:
    kind = _BY_STATUS.get(status, Error)
    if kind is FileError:
        kind = next((narrow for cause, narrow in _BY_CAUSE.items() if f": {cause}" in message), kind)
    return kind(message)


def warn(text: str) -> None:
    """Issues a Notice from the line that called the package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(text, Notice, stacklevel=level)
