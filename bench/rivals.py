"""Other people's denoisers, where they are installed. Each takes data in 0..1, a weight and iterations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Volume = NDArray[np.float32]
Denoiser = Callable[[Volume, float, int], Any]


def tigre() -> Denoiser | None:
    """Its compiled core, without the wrapper's four passes in NumPy, which would flatter us."""
    try:
        from _tv_proximal import tvdenoise
        from tigre.utilities.gpu import GpuIds
    except ImportError:
        return None
    devices = GpuIds()
    return lambda f, weight, iterations: tvdenoise(f, iterations, 1 / weight, devices)


def scikit_image() -> Denoiser | None:
    try:
        from skimage.restoration import denoise_tv_chambolle
    except ImportError:
        return None
    denoise: Any = denoise_tv_chambolle
    return lambda f, weight, iterations: denoise(f, weight, eps=0, max_num_iter=iterations)
