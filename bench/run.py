"""Measures lamella beside this machine's ceilings, and beside TIGRE and scikit-image if they are installed.

G is 10^9 voxel-iterations a second. Denoising runs 50 iterations on float32.
"""

import argparse
import hashlib
import json
import math
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from direct import direct
from gather import gather
from harness import Bench, Run, Size, spell, voxels
from movies import movies, movies_on_cpu, movies_repeat
from preparation import preparation
from stores import compression
from tilt import tomogram

from ct import large_scan, projectors, reconstruction, reconstruction_on_cpu
from ranks import large_ranks, ranks

ITERATIONS = 50
WEIGHT = 1 / 15
DENOISE = ["denoise", f"weight={WEIGHT}"]
BYTES_AN_ITERATION = 9  # a pass of four iterations reads five floats a voxel and writes four
GIB = 1 << 30


def rate(size: Size, seconds: float, iterations: int = ITERATIONS) -> float:
    return voxels(size) * iterations / seconds / 1e9


def timed(call: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def noise(size: Size) -> rivals.Volume:
    return np.random.default_rng(0).random(size[::-1], np.float32)


def kernels(b: Bench) -> None:
    """Denoising, with the data on the device"""
    for backend in b.backends:
        copy = b.program("device_ceilings", backend)[0]["device_copy"]
        seconds = b.program("kernel", backend, spell(b.size), b.size[2], *DENOISE)[0]["seconds"]
        ceiling = (
            f"memory allows {copy / BYTES_AN_ITERATION / 1e9:.0f} G, at a copy rate of {copy / 1e9:.0f} GB/s"
        )
        b.row(f"kernel, {backend}", rate(b.size, seconds), "G", ceiling)


def arrays(b: Bench) -> None:
    """Denoising from one pageable array to another, with the device open"""
    bus = 4 * voxels(b.size) / b.program("device_ceilings", b.backends[0])[0]["bus"]
    budgets = ["auto", *(f"{4 * voxels(b.size) >> 20 << 1 >> halvings}M" for halvings in range(6))]
    results = b.program("arrays", b.backends[0], spell(b.size), ",".join(budgets), *DENOISE)
    assert len({r["checksum"] for r in results}) == 1, "the budget changed the result"
    for r in results:
        plan = r["report"]
        b.row(
            f"arrays, --memory {r['budget']}",
            r["seconds"],
            "s",
            f"the bus takes {bus:.2f} s; {plan['units']} units in {plan['peak_device_bytes'] / GIB:.2f} GiB",
        )
    if tigre := rivals.tigre():
        f = noise(b.size)
        b.row("arrays, TIGRE", min(timed(tigre, f, WEIGHT, ITERATIONS) for _ in range(2)), "s")


def shapes(b: Bench) -> None:
    """The same for other shapes"""
    n = b.size[0]
    for size in (4 * n, 4 * n, n * 300 // 1024), (n - 1, n - 1, n - 1), (128, 128, 128), (4 * n, 4 * n, 1):
        seconds = b.program("arrays", b.backends[0], spell(size), "auto", *DENOISE)[0]["seconds"]
        b.row(f"arrays, {spell(size)}", seconds, "s", f"{rate(size, seconds):.3g} G")


def phantom(b: Bench, size: Size) -> Path:
    path = b.folder / "in.mrc"
    path.unlink(missing_ok=True)
    b.command("phantom", path, "--size", spell(size), "--noise", 0.1)
    return path


def to_new_file(b: Bench, step: str, source: Path, *options: object, repeats: int = 3) -> Run:
    """The median run. Freeing the last output is not part of it."""
    runs = []
    for _ in range(repeats):
        (b.folder / "out.mrc").unlink(missing_ok=True)
        runs.append(b.command(step, source, b.folder / "out.mrc", *options))
    return sorted(runs, key=lambda run: run.seconds)[repeats // 2]


def file_ceiling(b: Bench, source: Path) -> str:
    c = b.program("file_ceiling", source)[0]
    plain = c["read"] + min(c["pwrite"], c["mmap"])
    return f"file ceiling {plain:.2f} s, or {c['read'] + c['huge']:.2f} s with huge pages"


def files(b: Bench) -> None:
    """The whole command, MRC to MRC"""
    source = phantom(b, b.size)
    ceiling = file_ceiling(b, source)
    b.row("command, denoise", to_new_file(b, "denoise", source).seconds, "s", ceiling)
    copy = timed(subprocess.check_call, ["cp", source, b.folder / "copy"])
    (b.folder / "copy").unlink()
    for step, *options in ("convert",), ("bin", "--factor", "2"):
        run = to_new_file(b, step, source, *options)
        b.row(f"command, {step}", run.seconds, "s", f"on {run.report['backend']}; cp takes {copy:.2f} s")


def light_kernels(b: Bench) -> None:
    """Binning and masking, with the data on the device; bytes read plus written"""
    n, backend = b.size[0], b.backends[0]
    copy = b.program("device_ceilings", backend)[0]["device_copy"]
    np.save(b.folder / "map.npy", n * (0.35 + 0.05 * noise((64, 32, 1))[0]))
    for written, *words in (
        (1 / 8, "bin", "factor=2"),
        (1 / 4, "bin", "factor=2", "stack"),
        (1 / 27, "bin", "factor=3"),
        (1 / 64, "bin", "factor=4"),
        (1 / 512, "bin", "factor=8"),
        (1 / 8, "bin", "factor=2", "method=lanczos"),
        (1 / 8, "bin", "factor=2", "method=fourier"),
        (1, "mask", f"radius={0.4 * n:.0f}", "soft=10"),
        (1, "mask", f"radius-map={b.folder / 'map.npy'}", "soft=10"),
    ):
        seconds = b.program("kernel", backend, spell(b.size), b.size[2], *words)[0]["seconds"]
        speed = 4 * voxels(b.size) * (1 + written) / seconds
        name = " ".join(map(str, words)).replace(f"{b.folder}/", "")
        b.row(name, speed / 1e9, "GB/s", f"{speed / copy:.0%} of the copy rate; {seconds * 1e3:.2f} ms")


def cpu(b: Bench) -> None:
    """Denoising 256^3 on the CPU, from array to array"""
    size, theirs = (256, 256, 256), math.nan
    if scikit_image := rivals.scikit_image():
        f = noise(size)
        theirs = rate(size, statistics.median(timed(scikit_image, f, WEIGHT, 5) for _ in range(3)), 5)
        b.row("cpu, scikit-image", theirs, "G")
    for cores in (n for n in (2, 8) if n <= len(os.sched_getaffinity(0))):
        ours = rate(
            size, b.program("arrays", "cpu", spell(size), "auto", *DENOISE, cores=cores)[0]["seconds"]
        )
        b.row(
            f"cpu, {cores} cores",
            ours,
            "G",
            f"{ours / theirs:.0f} times scikit-image" if scikit_image else "",
        )


def errors(b: Bench) -> None:
    """Distance left to the minimum, as a share of the input's: the phantom with noise, at range / 15"""
    b.command("phantom", b.folder / "f.npy", "--size", 96, "--noise", 0.1)
    f = np.load(b.folder / "f.npy")
    f = (f - f.min()) / np.ptp(f)

    def ours(volume: rivals.Volume, weight: float, iterations: int) -> Any:
        np.save(b.folder / "f.npy", volume)
        b.command(
            "denoise",
            b.folder / "f.npy",
            b.folder / "u.npy",
            "--weight",
            weight,
            "--iterations",
            iterations,
            "--force",
        )
        return np.load(b.folder / "u.npy")

    minimum = ours(f, WEIGHT, 3000)
    for name, denoise in (
        ("lamella", ours),
        ("TIGRE", rivals.tigre()),
        ("scikit-image", rivals.scikit_image()),
    ):
        for iterations in (10, 20, 50, 100, 200) if denoise else ():
            assert denoise
            error = np.linalg.norm(denoise(f, WEIGHT, iterations) - minimum) / np.linalg.norm(f - minimum)
            b.row(f"error, {name}, {iterations} iterations", 100 * float(error), "%")


def digest(path: Path) -> str:
    """Of small pieces, hashed side by side. Mapping the file would raise the peak that later runs inherit."""
    piece = 1 << 20
    with path.open("rb") as file, ThreadPoolExecutor(8) as pool:
        starts = range(0, path.stat().st_size, 256 * piece)

        def hash_run(start: int) -> bytes:
            run = hashlib.sha1()
            for at in range(start, start + 256 * piece, piece):
                run.update(os.pread(file.fileno(), piece, at))
            return run.digest()

        return hashlib.sha1(b"".join(pool.map(hash_run, starts))).hexdigest()


def large(b: Bench) -> None:
    """Eight times the volume, then a tenth of that, MRC to MRC; only on request"""
    n = 2 * b.size[0]
    source = phantom(b, (n, n, n))
    ceiling, digests = file_ceiling(b, source), set()
    for budget in "8G", "2G", "auto":
        run = to_new_file(b, "denoise", source, "--memory", budget, repeats=1)
        digests.add(digest(b.folder / "out.mrc"))
        b.row(
            f"command, {n}^3, --memory {budget}",
            run.seconds,
            "s",
            f"host memory {run.resident_bytes >> 20} MiB; {ceiling}",
        )
    assert len(digests) == 1, "the budget changed the result"
    run = to_new_file(b, "denoise", phantom(b, (n, n, n // 10)), "--memory", "8G")
    b.row(
        f"command, {n},{n},{n // 10}, --memory 8G",
        run.seconds,
        "s",
        f"host memory {run.resident_bytes >> 20} MiB",
    )


SECTIONS = {
    section.__name__: section
    for section in (
        kernels,
        arrays,
        shapes,
        files,
        light_kernels,
        gather,
        direct,
        compression,
        preparation,
        projectors,
        reconstruction,
        reconstruction_on_cpu,
        movies,
        movies_repeat,
        movies_on_cpu,
        tomogram,
        cpu,
        ranks,
        errors,
        large,
        large_scan,
        large_ranks,
    )
}


def choose_size(b: Bench, device_bytes: int) -> Size:
    """The largest cube up to 1024^3 for which the device, the host and the folder have room."""
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    room = min(device_bytes // 12, host_bytes // 16, shutil.disk_usage(b.folder).free // 4)
    n = next((n for n in (1024, 512) if 4 * n**3 <= room and b.backends != ["cpu"]), 256)
    return n, n, n


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all but large*"
    )
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--folder", default="/dev/shm", help="where the files go")
    parser.add_argument("--json", type=Path, help="also write the figures here, for plot.py")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        b = Bench(args.build, Path(folder))
        devices = b.command("devices").report["devices"]
        devices = [d for d in devices if d["backend"] != "direct"]  # it has a section of its own
        devices = [d for d in devices if d["is_gpu"] and d["index"] == 0] or devices[-1:]
        b.backends = [d["backend"] for d in devices]
        b.size = choose_size(b, devices[0]["memory_bytes"])
        print(f"{devices[0]['name']}, {len(os.sched_getaffinity(0))} cores, {spell(b.size)}")
        for name in args.sections or [name for name in SECTIONS if not name.startswith("large")]:
            print(SECTIONS[name].__doc__, flush=True)
            SECTIONS[name](b)
    if args.json:
        args.json.write_text(json.dumps({"device": devices[0]["name"], "figures": b.figures}, indent=1))


if __name__ == "__main__":
    main()
