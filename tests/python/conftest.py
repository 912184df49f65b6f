"""Fixtures that every test of the command shares."""

import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("volumes")
from volumes import Files  # noqa: E402

BINARY = Path(os.environ.get("LAMELLA_BINARY") or Path(__file__).parents[2] / "build/lamella").resolve()
PATIENCE_SECONDS = 300  # only ever reached by a hang


def environment(extra=None):
    """The user's own LAMELLA_* settings must not decide a test."""
    return {k: v for k, v in os.environ.items() if not k.startswith("LAMELLA_")} | (extra or {})


@functools.cache
def opencl_has_a_gpu():
    return any(d["backend"] == "opencl" and d["is_gpu"] for d in Lamella(None).json("devices")["devices"])


def shortcut(args, env):
    """`auto` would load PoCL only to pass it over, which takes longer than most tests' work."""
    words = " ".join(map(str, [*args, *(env or {}).items()]))
    if any(word in words for word in ("opencl", "devices", "OCL_")) or opencl_has_a_gpu():
        return {}
    return {"OCL_ICD_VENDORS": "/nonexistent"}


class Lamella:
    """Runs the command in `folder`. Arguments may be paths or numbers; `env` adds variables, and other
    keywords go to subprocess."""

    binary = BINARY

    def __init__(self, folder):
        self.folder = folder

    def start(self, *args, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.binary, *map(str, args)],
            cwd=self.folder,
            env=environment(env) | shortcut(args, env),
            encoding="utf-8",
            errors="surrogateescape",
            **streams | options,
        )

    @staticmethod
    def finish(process):
        with process:
            try:
                stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *args, status=0, **options):
        """Asserts the exit status, unless `status` is None."""
        result = self.finish(self.start(*args, **options))
        assert status in (None, result.returncode), f"exit status {result.returncode}: {result.stderr}"
        return result

    def json(self, *args, **options):
        return json.loads(self("--json", *args, **options).stdout)

    def fails(self, *args, status=1, **options):
        """Asserts that the failure is one line, and returns that line."""
        lines = self(*args, status=status, **options).stderr.splitlines()
        assert len(lines) == 1 and lines[0].startswith("lamella: "), lines
        return lines[0]


@pytest.fixture
def lamella(tmp_path):
    """The command, with tmp_path as its working folder."""
    return Lamella(tmp_path)


@pytest.fixture
def files(lamella, monkeypatch):
    """Conversions in tmp_path, which is also the test's own working folder."""
    monkeypatch.chdir(lamella.folder)
    return Files(lamella)


@pytest.fixture
def step(lamella):
    """Runs a step on an array, and gives the result. The last run's JSON is `step.report`."""

    def run(name, array, *options):
        np.save(lamella.folder / "in.npy", array)
        run.report = lamella.json(name, "in.npy", "out.npy", "--force", *options)
        result = np.load(lamella.folder / "out.npy")
        return result.reshape(run.report["output"]["size"][::-1])

    return run


@functools.cache
def unavailable_backends():
    listing = Lamella(None).json("devices")
    return {entry["backend"]: entry["reason"] for entry in listing["unavailable"]}


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def backend(request):
    """The name of each back end that works here; the others are skipped with their reasons."""
    if request.param != "cpu" and request.param in unavailable_backends():
        pytest.skip(f"{request.param}: {unavailable_backends()[request.param]}")
    return request.param


@pytest.fixture(scope="session")
def data():
    """The folder of real volumes."""
    if not os.environ.get("LAMELLA_TEST_DATA"):
        pytest.skip("LAMELLA_TEST_DATA does not name a folder of real volumes")
    return Path(os.environ["LAMELLA_TEST_DATA"]).resolve(strict=True)
