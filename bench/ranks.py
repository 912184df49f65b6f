"""Whole commands under mpirun, on one machine."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Bench, Run, spell

GOAL = 0.8
COUNTS = (1, 2, 4, 8)
ONE_THREAD = ("--backend", "cpu", "--threads", 1)

# All ranks are here, so MPI is told to look for no network.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


def digest(output: Path) -> bytes:
    assert output.exists()
    total = hashlib.sha256()
    for path in sorted(output.rglob("*")) if output.is_dir() else [output]:
        total.update(path.read_bytes() if path.is_file() else b"")
    return total.digest()


def on_ranks(b: Bench, count: int, *args: object) -> Run:
    return b.command(*args, *ONE_THREAD, launcher=[*MPIRUN, "-n", str(count)])


def scale(b: Bench, name: str, source: Path, output: Path, *options: object) -> None:
    """Efficiency is one rank's time, over the sum of all ranks' times."""
    digests, alone = set(), 0.0
    for count in [count for count in COUNTS if count <= len(os.sched_getaffinity(0))]:
        run = on_ranks(b, count, name, source, output, *options)
        alone = alone or run.seconds
        beside = f"{alone / run.seconds / count:.0%} efficient; the goal is {GOAL:.0%}"
        b.row(f"{name}, {source.stem}^3 to {output.suffix}, {count} ranks", run.seconds, "s", beside)
        digests.add(digest(output))
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    assert len(digests) == 1, "the number of ranks changed the result"


def noisy(b: Bench, side: int) -> Path:
    b.command("phantom", b.folder / f"{side}.mrc", "--size", spell((side, side, side)), "--noise", 0.1)
    return b.folder / f"{side}.mrc"


def ranks(b: Bench) -> None:
    """Ranks of one thread each on the CPU, from the start of mpirun to its exit"""
    if not shutil.which("mpirun"):
        print("  mpirun is not installed")
        return
    source = noisy(b, min(b.size[0], 512))
    idle = on_ranks(b, COUNTS[-1], "convert", source, b.folder / "none.mrc", "--dry-run")
    b.row(f"starting and ending {COUNTS[-1]} ranks", idle.seconds, "s")
    scale(b, "denoise", source, b.folder / "out.mrc")
    scale(b, "convert", source, b.folder / "out.zarr", "--keep-bits", 7)
    scale(b, "reconstruct", source, b.folder / "out.mrc", "--angle-range", "0,180")
    source.unlink()


def large_ranks(b: Bench) -> None:
    """The same for 768^3, where the units overlap less"""
    source = noisy(b, 768)
    scale(b, "denoise", source, b.folder / "out.mrc")
    source.unlink()

    eighth = noisy(b, 384)
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(
            lambda i: b.command("denoise", eighth, b.folder / f"part{i}.mrc", *ONE_THREAD), range(8)
        )
        b.row("ceiling: 8 separate commands, on 384^3 each", max(run.seconds for run in runs), "s")
    for path in [eighth, *b.folder.glob("part?.mrc")]:
        path.unlink()
