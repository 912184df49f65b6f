"""Movies with known motion, in NumPy and SciPy alone. Arrays are (frame, row, column); shifts are [x, y]."""

import numpy as np
from scipy import fft, ndimage


def frequencies(shape):
    """Of rfft2's bins, in cycles a pixel: x, then y."""
    return fft.rfftfreq(shape[1])[None, :], fft.fftfreq(shape[0])[:, None]


def specimen(shape, rng, contrast=0.1, grain=2.0, defocus=None, pixel=1.0):
    """Periodic, with a mean of 1 and an RMS of `contrast`: noise blurred by `grain` pixels.

    `defocus` is (u, v, degrees), at 300 kV with 2.7 mm and an amplitude contrast of 0.07.
    """
    fx, fy = frequencies(shape)
    square = fx**2 + fy**2
    spectrum = fft.rfft2(rng.standard_normal(shape)) * np.exp(-2 * (np.pi * grain) ** 2 * square)
    if defocus is not None:
        u, v, degrees = defocus
        along = (u + v) / 2 + (u - v) / 2 * np.cos(2 * (np.arctan2(fy, fx) - np.radians(degrees)))
        k2, wavelength = square / pixel**2, 0.019687
        phase = np.pi * wavelength * k2 * (along - 2.7e7 * wavelength**2 * k2 / 2) + np.arcsin(0.07)
        spectrum *= np.sin(phase)
    image = fft.irfft2(spectrum, shape)
    return 1 + contrast * (image - image.mean()) / image.std()


def drift(frames, rng, length=10.0, jitter=0.3):
    """Where the specimen lies in each frame: fast at first, then steady. The corrections are minus this."""
    time = np.linspace(0, 1, frames)[:, None]
    burst, steady = (np.array([np.cos(a), np.sin(a)]) for a in rng.uniform(0, 2 * np.pi, 2))
    path = length * (0.6 * (1 - np.exp(-5 * time)) * burst + 0.6 * time * steady)
    path += jitter * rng.standard_normal(path.shape)
    return path - path[0]


def doming(shape, pixels):
    """A smooth displacement [x, y] of each pixel, with a mean of zero, of up to about `pixels`."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    field = np.stack([np.sin(2 * x) + 0.5 * x * y, np.sin(2 * y) - 0.7 * x * x])
    return 0.7 * pixels * (field - field.mean(axis=(1, 2), keepdims=True))


def movie(image, path, rng, counts=1.0, warp=None, response=1.0):
    """Poisson counts as uint8, `counts` a pixel and frame, or without `rng` their float32 expectation.

    `warp` is how far each pixel has moved, beyond `path`, by the last frame. `response` is the detector's:
    a gain reference is its reciprocal.
    """
    fx, fy = frequencies(image.shape)
    spectrum = fft.rfft2(image.astype(np.float32))
    frames = np.empty((len(path), *image.shape), np.uint8 if rng else np.float32)
    for index, (x, y) in enumerate(path):
        ramps = [np.exp(-2j * np.pi * turns).astype(np.complex64) for turns in (fx * x, fy * y)]
        frame = fft.irfft2(spectrum * ramps[0] * ramps[1], image.shape)
        if warp is not None:
            share = (1 - np.exp(-2 * index / (len(path) - 1))) / (1 - np.exp(-2))
            frame = ndimage.map_coordinates(
                frame, np.indices(image.shape) - share * warp[::-1], mode="grid-wrap"
            )
        expected = np.maximum(frame, 0) * counts * response
        frames[index] = np.minimum(rng.poisson(expected), 255) if rng else expected
    return frames


def shift_error(shifts, path):
    """The RMS length of the error of some corrections, apart from its mean."""
    error = np.asarray(shifts) + path
    return float(np.sqrt(np.mean(np.sum((error - error.mean(axis=0)) ** 2, axis=1))))
