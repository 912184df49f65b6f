"""Others' programs, where they are installed. A denoiser takes data in 0..1, a weight and iterations."""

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


def iradon() -> Callable[[Volume], Any] | None:
    """scikit-image's filtered back-projection of one sinogram."""
    try:
        from skimage import transform
    except ImportError:
        return None
    reconstruct: Callable[[Volume], Any] = transform.iradon
    return reconstruct
