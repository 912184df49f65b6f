"""The encoder alone, and a whole command that writes a store."""

import shutil
import tempfile
from pathlib import Path

from harness import Bench, Run, spell

KEEP_BITS = 7
GOAL_RATE, GOAL_RATIO = 150, 2.9  # in GB/s on an H200, at KEEP_BITS
MEMORY_GOAL, DISK_GOAL = 0.75, 0.5  # a store's time, as a share of MRC's


def denoise(b: Bench, source: Path, folder: Path, name: str, *options: object) -> Run:
    """The median of three runs."""
    runs = []
    for _ in range(3):
        work = Path(tempfile.mkdtemp(dir=folder))
        try:
            runs.append(b.command("denoise", source, work / name, *options))
        finally:
            shutil.rmtree(work)
    return sorted(runs, key=lambda run: run.seconds)[1]


def compression(b: Bench) -> None:
    """Encoding Gaussian noise on the device, and denoising to a store with its pyramid"""
    for backend in b.backends:
        for r in b.program("encode", backend, spell((*b.size[:2], 256)), KEEP_BITS, 0):
            goals = f"; the goals are {GOAL_RATE} GB/s and {GOAL_RATIO}" if r["keep_bits"] else ""
            name = f"encode, {backend}, {r['keep_bits'] or 'all'} bits"
            b.row(name, r["bytes_a_second"] / 1e9, "GB/s", f"ratio {r['ratio']:.3f}{goals}")

    source = b.folder / "noisy.mrc"
    b.command("phantom", source, "--size", spell(b.size), "--noise", 0.1)
    for place, folder, goal in ("--folder", b.folder, MEMORY_GOAL), ("the build folder", b.build, DISK_GOAL):
        flat = denoise(b, source, folder, "out.mrc").seconds
        store = denoise(b, source, folder, "out.zarr", "--keep-bits", KEEP_BITS)
        ratio = store.report["compression"]["ratio"]
        beside = (
            f"{store.seconds / flat:.0%} of MRC's {flat:.2f} s; the goal is {goal:.0%}; ratio {ratio:.2f}"
        )
        b.row(f"command, denoise to Zarr in {place}", store.seconds, "s", beside)
    source.unlink()
