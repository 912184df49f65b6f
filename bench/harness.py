"""Runs the benchmark programs and the command, and prints figures beside their ceilings and rivals."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Size = tuple[int, int, int]


def spell(size: Size) -> str:
    return ",".join(map(str, size))


def voxels(size: Size) -> int:
    return size[0] * size[1] * size[2]


@dataclass
class Run:
    """One run of the command, start-up and exit included."""

    seconds: float
    resident_bytes: int  # the peak of all mapped pages; never below this script's own
    report: dict[str, Any]


@dataclass
class Bench:
    build: Path
    folder: Path  # for files
    backends: list[str] = field(default_factory=list)  # those with a GPU, or else cpu
    size: Size = (0, 0, 0)
    figures: dict[str, float] = field(default_factory=dict)

    def program(self, name: str, *args: object, cores: int = 0) -> list[dict[str, Any]]:
        confine = (
            ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))] if cores else []
        )
        text = subprocess.check_output([*confine, self.build / "bench" / name, *map(str, args)], text=True)
        return [json.loads(line) for line in text.splitlines()]

    def command(self, *args: object, launcher: Sequence[str] = ()) -> Run:
        start = time.perf_counter()
        with subprocess.Popen(
            [*launcher, self.build / "lamella", *map(str, args), "--json", "--quiet"], stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            report = json.loads(process.stdout.read())
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(report.get("error") or [item for item in report["items"] if item["error"]])
        return Run(time.perf_counter() - start, usage.ru_maxrss << 10, report)

    def row(self, name: str, value: float, unit: str, beside: str = "") -> None:
        self.figures[name] = value
        print(f"  {name:<52}{value:9.3g} {unit:<5} {beside}".rstrip(), flush=True)
