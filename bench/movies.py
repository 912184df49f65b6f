"""Cryo-EM movies, from files to sums and defoci. The tests' simulator makes them."""

import hashlib
import importlib
import io
import os
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from harness import Bench, Run
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
simulator = importlib.import_module("cryo_movies")

Shape = tuple[int, int]
K3: Shape = (4092, 5760)
TILES: Shape = (6, 8)
DEFOCUS = (15000.0, 14200.0, 40.0)
OPTIONS = ["--pixel-size", 1, "--dose-per-frame", 1]


def make_frame(shape: Shape, frames: int, index: int) -> Any:
    """One electron a pixel. The specimen repeats in tiles, which drift apart as ice domes."""
    rng = np.random.default_rng(0)
    tile = simulator.specimen((shape[0] // TILES[0], shape[1] // TILES[1]), rng, 0.12, 0.7, DEFOCUS)
    doming = simulator.doming(TILES, 3).reshape(2, -1).T * index / frames
    tiles = simulator.movie(
        tile, simulator.drift(frames, rng)[index] + doming, np.random.default_rng(index + 1)
    )
    return tiles.reshape(*TILES, *tile.shape).swapaxes(1, 2).reshape(shape)


def make_strips(shape: Shape, frames: int, index: int) -> tuple[int, list[bytes]]:
    """A frame's rows a strip, and its strips, from Pillow's libtiff."""
    file = io.BytesIO()
    Image.fromarray(make_frame(shape, frames, index)).save(file, "TIFF", compression="tiff_lzw")
    data = file.getvalue()
    page: Any = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    tags = page.tags
    return tags[278].value, [
        data[at : at + n] for at, n in zip(tags[273].value, tags[279].value, strict=True)
    ]


def join_pages(path: Path, shape: Shape, pages: Iterable[tuple[int, list[bytes]]]) -> None:
    """No library takes strips that were compressed side by side."""
    out, link = bytearray(b"II*\0\0\0\0\0"), 4
    for rows, strips in pages:
        ends = len(out) + np.cumsum([0, *map(len, strips)])
        out += b"".join(strips) + bytes(int(ends[-1] % 2))
        tags = {256: shape[1], 257: shape[0], 258: 8, 259: 5, 262: 1, 273: len(out), 278: rows}
        tags[279] = len(out) + 4 * len(strips)
        out += np.concatenate([ends[:-1], np.diff(ends)]).astype("<u4").tobytes()
        struct.pack_into("<I", out, link, len(out))
        out += struct.pack("<H", len(tags))
        for tag, value in tags.items():
            out += struct.pack("<HHII", tag, 4, len(strips) if tag in (273, 279) else 1, value)
        link = len(out)
        out += bytes(4)
    path.write_bytes(out)


def make_movie(folder: Path, shape: Shape, frames: int, names: int) -> list[Path]:
    """One LZW movie under several names."""
    paths = [folder / f"movie{index}.tif" for index in range(names)]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        join_pages(paths[0], shape, pool.map(partial(make_strips, shape, frames), range(frames)))
    for path in paths[1:]:
        os.link(paths[0], path)
    return paths


def run_frames(b: Bench, paths: list[Path], *options: object) -> Run:
    shutil.rmtree(b.folder / "sums", ignore_errors=True)
    return b.command("frames", *paths, "--out", b.folder / "sums", *OPTIONS, *options)


def clear(b: Bench, paths: list[Path]) -> None:
    shutil.rmtree(b.folder / "sums")
    for path in paths:
        path.unlink()


def movies(b: Bench) -> None:
    """40 frames of 5760 x 4092 in LZW TIFF, with gain, local motion, CTF and writing; the goal is 0.5 s"""
    few, many = (1, 2) if b.backends == ["cpu"] else (3, 15)
    paths = make_movie(b.folder, K3, 40, many)
    np.save(b.folder / "gain.npy", np.ones(K3, np.float32))
    first, second = (run_frames(b, paths[:n], "--gain", b.folder / "gain.npy") for n in (few, many))
    item = second.report["items"][-1]
    assert item["local_motion"] > 0 and abs(item["defocus_u"] - DEFOCUS[0]) < 100, item
    b.row(
        "frames, each further movie",
        (second.seconds - first.seconds) / (many - few),
        "s",
        f"{many} movies of {paths[0].stat().st_size >> 20} MiB take {second.seconds:.2f} s, in "
        f"{second.report['peak_device_bytes'] >> 20} MiB of the device and "
        f"{second.resident_bytes >> 20} of the host",
    )
    clear(b, paths)


def make_small_movies(folder: Path, seed: int) -> list[tuple[Path, float, Any]]:
    """Simulating takes longer than the runs, so each movie also serves with x, y or time reversed."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(8000, 25000)
    image = simulator.specimen(
        (1024, 1024), rng, 0.12, 0.7, (u, u - rng.uniform(0, 1000), rng.uniform(0, 180))
    )
    drift = simulator.drift(20, rng)
    frames, made = simulator.movie(image, drift, rng), []
    for x, y, t in (1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1), (1, 1, -1):
        path = folder / f"{seed}_{x}_{y}_{t}.tif"
        tifffile.imwrite(path, np.ascontiguousarray(frames[::t, ::-y, ::x]), photometric="minisblack")
        made.append((path, u, drift[::t] * (x, y)))
    return made


def movies_repeat(b: Bench) -> None:
    """Six runs over movies of 20 frames of 1024^2: none may fail, and every file must be the same"""
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        groups = pool.map(partial(make_small_movies, b.folder), range(1 if b.backends == ["cpu"] else 30))
        made = [movie for group in groups for movie in group]
    paths, digests = [path for path, _, _ in made], set()
    for devices in "0", "0,0,0":
        seconds = []
        for _ in range(3):
            run = run_frames(b, paths, "--devices", devices)
            seconds.append(run.seconds)
            digests.add(
                tuple(hashlib.sha1(f.read_bytes()).digest() for f in sorted((b.folder / "sums").iterdir()))
            )
        b.row(f"frames, {len(paths)} small movies, --devices {devices}", sorted(seconds)[1], "s")
    assert len(digests) == 1, "the runs differ"
    pairs = list(zip(run.report["items"], made, strict=True))
    b.row(
        "frames, worst shifts",
        max(simulator.shift_error(i["shifts"], m[2]) for i, m in pairs),
        "pixel",
        "RMS",
    )
    b.row("frames, worst defocus", max(abs(i["defocus_u"] - m[1]) for i, m in pairs), "A")
    clear(b, paths)


def children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def movies_on_cpu(b: Bench) -> None:
    """A movie of 20 frames of 2046 x 2048 in LZW TIFF, with patches and dose weights, beside RELION"""
    paths, threads = make_movie(b.folder, (2046, 2048), 20, 2), len(os.sched_getaffinity(0))
    before = children_seconds()
    run = run_frames(b, paths, "--backend", "cpu", "--no-ctf")
    between = children_seconds()
    b.row(
        f"frames, cpu, {threads} threads",
        run.seconds / len(paths),
        "s",
        f"{between - before:.1f} s of CPU in all",
    )
    if shutil.which("relion_run_motioncorr"):
        words = f"--use_own --i movie*.tif --o relion/ --j {threads} --angpix 1 --voltage 300 --skip_logfile"
        words += " --patch_x 5 --patch_y 5 --dose_weighting --dose_per_frame 1"
        start = time.perf_counter()
        subprocess.run(
            ["relion_run_motioncorr", *words.split()], cwd=b.folder, check=True, capture_output=True
        )
        seconds = time.perf_counter() - start
        rows = (b.folder / "relion/movie0.star").read_text().split("_rlnMicrographShiftY #3")[1].split()[:60]
        apart = simulator.shift_error(
            run.report["items"][0]["shifts"], -np.array(rows, float).reshape(20, 3)[:, 1:]
        )
        sums = [np.fromfile(b.folder / name / "movie0.mrc", "f4", offset=1024) for name in ("sums", "relion")]
        b.row(
            f"frames, RELION, {threads} threads",
            seconds / len(paths),
            "s",
            f"{children_seconds() - between:.1f} s of CPU in all; "
            f"shifts differ by {apart:.2f} pixel RMS; the sums correlate by {np.corrcoef(sums)[0, 1]:.3f}",
        )
        shutil.rmtree(b.folder / "relion")
    clear(b, paths)
