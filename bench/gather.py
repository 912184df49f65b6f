"""The gather's four modes, beside a plain download."""

import os

from harness import Bench

GOAL = 0.9  # of the download's rate, in modes 2 and 3, for pieces of 4 KiB and up
LARGE_MIB = 4352  # past 32 bits


def report(b: Bench, backend: str, total_mib: int, *pieces: int) -> None:
    for r in b.program("gather", backend, total_mib, *pieces):
        for mode, rate in enumerate(r["modes"]):
            if rate:
                goal = f"; the goal is {GOAL:.0%}" if mode >= 2 and r["piece"] >= 4096 else ""
                b.row(
                    f"{backend}, mode {mode}, {total_mib} MiB in pieces of {r['piece']}",
                    rate / 1e9,
                    "GB/s",
                    f"{rate / r['download']:.0%} of a download at {r['download'] / 1e9:.1f} GB/s{goal}",
                )


def gather(b: Bench) -> None:
    """Gathering half-full slots; every byte is checked"""
    for backend in b.backends:
        report(b, backend, 256, 4096, 65536, 1 << 20)
    device = next(d for d in b.command("devices").report["devices"] if d["backend"] == b.backends[0])
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    if min(device["memory_bytes"] // 8, host_bytes // 4) >> 20 > LARGE_MIB:
        report(b, b.backends[0], LARGE_MIB, 16384)
