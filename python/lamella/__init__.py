"""Denoises, bins, masks, reconstructs and compresses tomography data of any size, on any GPU.

Each function takes an array or a path, and gives the bytes that the `lamella` command gives:

    clean = lamella.denoise(volume, weight=0.1)
    lamella.Chain("scan.h5").reconstruct().denoise().bin(factor=2).run(out="volume.zarr")

Sizes, points and factors are in NumPy's order, (z, y, x). Arrays on a GPU stay there.
"""

from . import _api, _library
from . import compat as compat
from ._api import Chain, devices
from ._contexts import release
from ._errors import (
    BackendError,
    BudgetError,
    DataError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    ItemsError,
    Notice,
    UsageError,
)
from ._job import last_report

__version__: str = _library.version()
__all__ = [
    "BackendError",
    "BudgetError",
    "Chain",
    "DataError",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "ItemsError",
    "Notice",
    "UsageError",
    "devices",
    "last_report",
    "release",
]

# denoise, bin and the others are made from the library's tables, as is their part of __init__.pyi.
globals().update(_api.FUNCTIONS)
__all__ += _api.FUNCTIONS
for _name in __all__:
    globals()[_name].__module__ = __name__
