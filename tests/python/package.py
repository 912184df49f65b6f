"""The Python package as `lm`, since `lamella` is the command's fixture. It is the one staged beside the
command, or else the installed one."""

import os
import subprocess
import sys
from pathlib import Path

import cryo_movies
import numpy as np
import pytest
from conftest import BINARY, PATIENCE_SECONDS, environment

sys.path.insert(0, str(BINARY.parent / "python"))
import lamella as lm  # noqa: E402

SITE = os.path.dirname(lm.__path__[0])


@pytest.fixture
def on_cpu(tmp_path, monkeypatch):
    """In tmp_path, with none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() - environment().keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("LAMELLA_BACKEND", "cpu")


def noise(shape=(9, 14, 23), seed=0):
    return np.random.default_rng(seed).normal(5, 1, shape).astype(np.float32)


def movie():
    """Frames with pixels of 2 A, how they drifted in x and y, and their defocus."""
    rng, defocus = np.random.default_rng(0), (9000, 8000, 30)
    path = cryo_movies.drift(6, rng, 5)
    image = cryo_movies.specimen((256, 320), rng, 0.25, 0.5, defocus, 2.0)
    return cryo_movies.movie(image, path, rng, counts=8), path, defocus


def run_python(*arguments, status=0, env=None, **options):
    """In a process of its own, which finds the same package."""
    result = subprocess.run(
        [sys.executable, *arguments],
        env=environment({"PYTHONPATH": SITE} | (env or {})),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def child_after(statement, backend, method="fork"):
    """What a pool's worker makes of a job on `backend`, and then of one on the CPU, after its parent has run
    `statement`: "True" for the right result, or the error."""
    Path("parent.py").write_text(f"""
import multiprocessing, numpy, lamella

def work(backend):
    return lamella.denoise(numpy.eye(40), weight=1, iterations=4, backend=backend).tobytes()

if __name__ == "__main__":
    expected = work("cpu")
    {statement}
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        for backend in "{backend}", "cpu":
            try:
                print(pool.apply_async(work, [backend]).get(120) == expected)
            except lamella.BackendError as error:
                print(error)
    {statement}
""")
    return run_python("parent.py").stdout.splitlines()
