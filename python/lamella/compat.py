"""Other packages' denoising functions, so that changing one import is enough.

They minimise the same energy as the originals, but by lamella's solver, which comes nearer to the minimum
in as many iterations. So the results are close, and not equal. LAMELLA_BACKEND chooses the back end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api, _arrays
from ._errors import UsageError

__all__ = ["denoise_tv_chambolle", "im3ddenoise"]

_denoise = _api.FUNCTIONS["denoise"]


def im3ddenoise(
    img: NDArray[Any], iter: int = 50, lmbda: float = 15.0, gpuids: Any = None
) -> NDArray[np.float32]:
    """TIGRE's total-variation denoising of a volume, with a weight of (max - min) / lmbda.

    `gpuids` is TIGRE's GpuIds or a list of indices; by default the first device works, not all of them.
    Any real type is taken, and a constant volume comes back as it is, where TIGRE gives NaN.
    """
    if img.ndim != 3:
        raise UsageError(f"im3ddenoise takes a 3-D array, not one of shape {img.shape}; use lamella.denoise")
    strength = {"lambda_": lmbda, "iterations": iter} if iter > 0 else {"weight": 0, "iterations": 1}
    result: NDArray[np.float32] = _denoise(img, devices=getattr(gpuids, "devices", gpuids), **strength)
    return result


def _as_float(image: NDArray[Any]) -> NDArray[Any]:
    """Integers are scaled as by skimage.util.img_as_float: their type's greatest value becomes 1."""
    if image.dtype.kind not in "iu":
        return image
    scaled: NDArray[Any] = np.multiply(image, 1 / np.iinfo(image.dtype).max, dtype=np.float64)
    np.maximum(scaled, -1, out=scaled)
    return scaled


def denoise_tv_chambolle(
    image: NDArray[Any],
    weight: float = 0.1,
    eps: float = 2.0e-4,
    max_num_iter: int = 200,
    *,
    channel_axis: int | None = None,
) -> NDArray[Any]:
    """scikit-image's total-variation denoising, of up to three axes besides the channels'.

    As there, integers are scaled to 0..1 or -1..1, and the result is float32 for float16 and float32, else
    float64. The arithmetic is always float32. All `max_num_iter` iterations run: `eps` is not used.
    """
    image = np.asarray(image)
    is_narrow = image.dtype.kind == "f" and image.dtype.itemsize <= 4
    result = np.empty(image.shape, np.float32 if is_narrow else np.float64)
    channels, outs = (
        array[np.newaxis] if channel_axis is None else np.moveaxis(array, channel_axis % image.ndim, 0)
        for array in (image, result)
    )
    if len(_arrays.squeezed(channels.shape[1:])) > 3:
        raise UsageError(f"an image of shape {image.shape} has more than three axes; name its channel_axis")
    for channel, out in zip(channels, outs, strict=True):
        _denoise(_as_float(channel), out, weight=weight, iterations=max_num_iter)
    return result
