"""What calls from Python cost, and how far lamella.compat is from scikit-image.

PYTHONPATH=build/python python3 bench/from_python.py [SIDE]
"""

import contextlib
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from skimage import restoration

lamella = importlib.import_module("lamella")


def milliseconds(call: Callable[[], object], repeats: int = 5) -> str:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return f"{statistics.median(times[1:]):.2f} ms (the first: {times[0]:.0f} ms)"


def calls(side: int) -> None:
    denoise = partial(lamella.denoise, weight=1 / 15, progress=False)
    kinds: dict[str, Callable[[Any], Any]] = {"NumPy": np.asarray}
    with contextlib.suppress(ImportError):
        kinds["CuPy"] = importlib.import_module("cupy").asarray
    with contextlib.suppress(ImportError):
        kinds["PyTorch"] = partial(importlib.import_module("torch").as_tensor, device="cuda")
    volumes = [np.random.default_rng(0).random((n, n, n), np.float32) for n in (8, side)]
    for name, convert in kinds.items():
        small, large = map(convert, volumes)
        print(f"{name}, 8^3: {milliseconds(partial(denoise, small), 50)}")
        print(f"{name}, {side}^3: {milliseconds(partial(denoise, large))}")
        print(f"{name}, {side}^3 with out=: {milliseconds(partial(denoise, large, denoise(large)))}")
        print(f"{name}, {side}^3 binned by 2: {milliseconds(partial(lamella.bin, large, factor=2))}")


def differences(shape: tuple[int, ...]) -> None:
    """RMS distances, as shares of the input's from the minimum, with the default arguments."""
    noisy = lamella.phantom(size=shape, noise=0.1)
    minimum = lamella.denoise(noisy, iterations=3000, weight=0.1)
    theirs, ours = (module.denoise_tv_chambolle(noisy) for module in (restoration, lamella.compat))
    shares = [
        float(np.linalg.norm(a - b) / np.linalg.norm(noisy - minimum))
        for a, b in [(theirs, minimum), (ours, minimum), (ours, theirs)]
    ]
    print(shape, "to the minimum: theirs {:.2%}, ours {:.2%}; between them {:.2%}".format(*shares))


if __name__ == "__main__":
    calls(int(sys.argv[1]) if sys.argv[1:] else 1024)
    differences((512, 512))
    differences((96, 96, 96))
