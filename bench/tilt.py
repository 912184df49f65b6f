"""The benchmark of cryo-electron tomography."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import Bench

TILTS = 41
PIXEL = 1.35


def write_series(folder: Path, n: int) -> list[object]:
    """A raw stack of noise, with its alignment and defoci. Gives the options that name those."""
    rng = np.random.default_rng(0)
    header = np.zeros(256, np.int32)
    header[:4] = n, n, TILTS, 2
    header[7:10] = header[:3]
    header[10:13] = (PIXEL * header[:3]).astype(np.float32).view(np.int32)
    header[16:19] = 1, 2, 3
    header[52:54] = np.frombuffer(b"MAP DD\0\0", np.int32)
    noise = 20 + 4 * rng.standard_normal((n + TILTS, n), np.float32)
    with (folder / "series.mrc").open("wb", buffering=0) as file, ThreadPoolExecutor(8) as pool:
        file.write(header.data)

        def write(tilt: int) -> int:
            return os.pwrite(file.fileno(), noise[tilt : tilt + n].data, header.nbytes + 4 * tilt * n * n)

        assert sum(pool.map(write, range(TILTS))) == 4 * TILTS * n * n

    c, s = np.cos(np.radians(85.3)), np.sin(np.radians(85.3))
    np.savetxt(folder / "series.tlt", np.linspace(-60, 60, TILTS))
    np.savetxt(folder / "series.xf", [(c, s, -s, c, *rng.normal(0, n / 100, 2)) for _ in range(TILTS)])
    defoci = rng.normal(35000, 1000, TILTS)
    np.savetxt(folder / "ctf.txt", [(i + 1, d + 400, d, 30, 0, 0.1, 8) for i, d in enumerate(defoci)])
    return ["--angles", folder / "series.tlt", "--xf", folder / "series.xf", "--defocus", folder / "ctf.txt"]


def tomogram(b: Bench) -> None:
    """41 tilts to a tomogram of a quarter of their width, aligned, dose-weighted and phase-flipped"""
    n = 4 * b.size[0]
    thickness = 300 * n // 4096
    series, out = b.folder / "series.mrc", b.folder / "tomogram.mrc"
    options = [
        *write_series(b.folder, n),
        "--dose",
        3,
        "--dose-order",
        "symmetric",
        "--backend",
        b.backends[0],
    ]
    options += ["--geometry", "tilt", "--thickness", thickness, "--voxel-size", 4 * PIXEL]
    cases: list[tuple[str, list[object], int]] = [
        (f"{n}^2 to {n // 4}^2 x {thickness}, file to file", [], 3),
        ("the same + deconvolve", ["+", "deconvolve", "--defocus", 35000, "--phase-flipped"], 1),
        ("the same by sirt, 10 iterations", ["--method", "sirt", "--iterations", 10], 1),
    ]
    for name, more, repeats in cases:
        seconds = []
        for _ in range(repeats):
            seconds.append(b.command("reconstruct", series, out, *options, *more).seconds)
            out.unlink()
        b.row(name, float(np.median(seconds)), "s")
    series.unlink()
