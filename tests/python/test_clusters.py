"""The example of the public runtime."""

import re
import subprocess

from conftest import BINARY, environment

REFUSED = {"cpu": {"1", "3"}, "opencl": {"2"}, "cuda": set()}


def clusters(*args):
    command = [BINARY.parent / "examples/clusters", *args]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)


def test_each_mode_gives_the_clusters_or_is_refused(backend):
    result = clusters(backend, "0", "20")
    assert result.returncode == 0, result.stderr
    title, *lines = result.stdout.splitlines()
    assert re.fullmatch(rf"{backend} device 0 .*: \d{{5,6}} clusters in 5472 rows, 1\.\d MB", title)
    for mode, line in zip(("auto", "0", "1", "2", "3"), lines, strict=True):
        timed = r"\d ms .* GB/s  equal"
        outcome = f"cannot gather in mode {mode}: .*; choose one of .*" if mode in REFUSED[backend] else timed
        assert re.fullmatch(f"{mode}.*{outcome}", line)


def test_bad_arguments_are_named():
    unknown, usage = clusters("metal"), clusters("cpu", "first")
    assert unknown.returncode == 1 and "unknown back end 'metal'" in unknown.stderr
    assert usage.returncode == 2 and "usage: clusters" in usage.stderr
