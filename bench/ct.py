"""Computed tomography. A volume of n^3 has n views of n^2; GUPS is 10^9 voxels times views a second."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rivals
from harness import Bench, spell, voxels

OPEN_BEAM = 20000


def cone(n: int) -> list[str]:
    return [f"source-origin={2 * n}", f"source-detector={4 * n}", "pixel-size=2", "angle-range=0,360"]


def projectors(b: Bench) -> None:
    """Projectors, with the data on the device"""
    for backend in b.backends:
        for name in "back", "project", "adjoint":
            for scan in "cone", "parallel":
                [r] = b.program("projectors", backend, name, scan, spell(b.size), spell(b.size), 32)
                b.row(f"{backend}, {name}, {scan}", r["gups"], "GUPS")


def reconstruction(b: Bench) -> None:
    """Whole reconstructions from array to array, with the device open"""
    n = b.size[0]
    budgets = f"auto,{4 * voxels(b.size) >> 21}M"
    for name, words in ("FDK", cone(n)), ("FBP", ["angle-range=0,180"]):
        results = b.program("arrays", b.backends[0], spell(b.size), budgets, "reconstruct", *words)
        assert len({r["checksum"] for r in results}) == 1, "the budget changed the result"
        for r in results:
            b.row(f"{name}, --memory {r['budget']}", r["seconds"], "s")

    half = spell((n // 2, n // 2, n // 2))
    for method in "sirt", "os-sart", "cgls", "fista-tv":
        words = [*cone(n // 2), f"method={method}", "iterations=5"]
        [r] = b.program("arrays", b.backends[0], half, "auto", "reconstruct", *words)
        b.row(f"{method}, cone, {half}, 5 iterations", r["seconds"], "s")


def reconstruction_on_cpu(b: Bench) -> None:
    """FBP of 512 views of 512 columns on the CPU, from array to array; the time is for each slice"""
    theirs = np.nan
    if iradon := rivals.iradon():
        start = time.perf_counter()
        iradon(np.random.default_rng(0).random((512, 512), np.float32))
        theirs = time.perf_counter() - start
        b.row("FBP, scikit-image", theirs * 1e3, "ms")
    for rows in 1, 32:
        words = ["reconstruct", "angle-range=0,180", "sinogram"]
        ours = b.program("arrays", "cpu", f"512,512,{rows}", "auto", *words, cores=2)[0]["seconds"] / rows
        b.row(f"FBP, 2 cores, {rows} at a time", ours * 1e3, "ms", f"{theirs / ours:.0f} times scikit-image")


def write_raw_scan(b: Bench, n: int) -> Path:
    """Noisy counts of the phantom's middle slice, seen by every row, about an axis that is off the middle."""
    b.command("phantom", b.folder / "slice.npy", "--size", f"{n},{n},1")
    b.command("project", b.folder / "slice.npy", b.folder / "sinogram.npy", "--center", n / 2 + 11.25)
    sinogram = np.load(b.folder / "sinogram.npy").reshape(n, 1, n)
    counts = (OPEN_BEAM * np.exp(-sinogram / sinogram.max())).astype(np.int16)
    noise = np.random.default_rng(0).normal(0, 100, (2 * n, n)).astype(np.int16)

    path = b.folder / "scan.npy"
    offset = np.lib.format.open_memmap(path, "w+", np.uint16, (n, n, n)).offset
    with path.open("r+b") as file, ThreadPoolExecutor(4) as pool:

        def write(view: int) -> int:
            return os.pwrite(
                file.fileno(), (counts[view] + noise[view : view + n]).data, offset + 2 * view * n * n
            )

        assert sum(pool.map(write, range(n))) == 2 * n**3
    return path


def large_scan(b: Bench) -> None:
    """Raw u16 counts of a parallel scan, twice as wide, to an MRC file; only on request"""
    n = 2 * b.size[0]
    scan, out = write_raw_scan(b, n), b.folder / "volume.mrc"
    [c] = b.program("file_ceiling", scan)
    plain, huge = (c["read"] + 2 * seconds for seconds in (min(c["pwrite"], c["mmap"]), c["huge"]))
    run = b.command(
        "reconstruct", scan, out, "--angle-range", "0,180", "--flat", OPEN_BEAM, "--memory", "16G"
    )
    center = run.report["steps"][0]["center"]
    assert abs(center - (n / 2 + 11.25)) < 0.5, center
    b.row(
        f"command, {n}^3, --memory 16G",
        run.seconds,
        "s",
        f"file ceiling {plain:.1f} s, or {huge:.1f} s with huge pages",
    )
    scan.unlink()
    out.unlink()
