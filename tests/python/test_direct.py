"""The command and the example on the direct back end, over the simulated driver. It checks every command
stream and runs no machine code, so the results here mean nothing; test_direct_card.py judges those."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BINARY, Lamella, environment, unavailable_backends
from volumes import random_volume

SIMULATOR = BINARY.parent / "tests/libnvsim.so"
SIMULATED = {
    "LD_PRELOAD": str(SIMULATOR),
    "NVSIM_CUBINS": str(BINARY.parent / "kernels/*.fatbin"),
    "CUDA_VISIBLE_DEVICES": "0",
}
DIRECT = ["--backend", "direct"]
EXAMPLE = Path(__file__).parents[2] / "examples/launch.cu"

pytestmark = pytest.mark.skipif(not SIMULATOR.exists(), reason="needs nvcc, and `make test-c` first")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")


@pytest.fixture
def without_cuda():
    if Path("/dev/nvidiactl").exists() or "cuda" not in unavailable_backends():
        pytest.skip("NVIDIA's own libraries would call the simulator")


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """The environment of a simulated card that this build has code for."""
    lamella = Lamella(tmp_path_factory.mktemp("card"))
    np.save(lamella.folder / "in.npy", random_volume(np.float32, (2, 2, 2)))
    for chip in ("hopper", "ada", "turing", "gb10x", "gb20x"):
        env = SIMULATED | {"NVSIM_CHIP": chip, "LAMELLA_DIRECT_UNTESTED": "1"}
        result = lamella("bin", "in.npy", "out.npy", "--factor", 2, *DIRECT, env=env, status=None)
        if "no machine code that this card runs" not in result.stderr:
            return env
    pytest.skip("the build has no machine code for these chips")


@pytest.fixture(autouse=True)
def volume(lamella):
    np.save(lamella.folder / "in.npy", random_volume(np.float32, (40, 50, 60)))
    np.save(lamella.folder / "radii.npy", 20 + random_volume(np.float32, (5, 9)))


@pytest.mark.parametrize(
    "command",
    [
        "denoise in.npy out.mrc --iterations 9 --memory 3M --devices 0,0 + bin --factor 2",
        "mask in.npy out.mrc --radius-map radii.npy --soft 3",
        "reconstruct in.npy out.mrc --geometry parallel --angle-range 0,180",
    ],
)
def test_the_simulator_accepts_real_jobs(lamella, card, command):
    result = lamella(*command.split(), *DIRECT, env=card | {"NVSIM_TRACE": "1"})
    assert "nvsim: launch " in result.stderr and "on direct (Simulated " in result.stderr


def test_auto_never_takes_it(lamella, without_cuda):
    listing = lamella.json("devices", env=SIMULATED)
    assert "direct" in {device["backend"] for device in listing["devices"]}
    run = lamella("denoise", "in.npy", "out.mrc", "--json", env=SIMULATED | {"NVSIM_TRACE": "1"})
    assert '"direct"' not in run.stdout and "nvsim: launch" not in run.stderr


def test_an_untested_generation_is_marked_and_needs_consent(lamella, without_cuda):
    def line(env):
        return next(line for line in lamella("devices", env=env).stdout.splitlines() if "Simulated" in line)

    ada = SIMULATED | {"NVSIM_CHIP": "ada"}
    assert "untested" in line(ada) and "untested" not in line(SIMULATED)
    assert "LAMELLA_DIRECT_UNTESTED=1" in lamella.fails(
        "denoise", "in.npy", "out.mrc", *DIRECT, env=ada, status=None
    )


def test_a_fourier_step_is_refused_before_any_work(lamella, card):
    words = ["denoise", "in.npy", "out.mrc", "+", "bin", "--factor", 2, "--method", "fourier", *DIRECT]
    result = lamella(*words, env=card | {"NVSIM_TRACE": "1"}, status=None)
    assert result.returncode and "cuFFT" in result.stderr and "nvsim: launch" not in result.stderr
    assert not list(lamella.folder.glob("*out*"))


@pytest.mark.parametrize(("output", "delay_ms"), [("out.mrc", 0), ("out.mrc", 5), ("out.zarr", 15)])
def test_a_fault_is_named_and_leaves_no_output(lamella, card, output, delay_ms):
    """No compressing kernel runs here, so Zarr's pieces are found wrong before the fault is reported."""
    faulty = card | {"NVSIM_XID": "13", "NVSIM_XID_DELAY_MS": str(delay_ms)}
    message = lamella.fails("bin", "in.npy", output, "--factor", 2, *DIRECT, env=faulty, status=None)
    assert "an exception in a kernel (Xid 13)" in message
    assert not list(lamella.folder.glob("*out*"))


def launch(folder, source, sm, chip, options=("-cubin",)):
    """Compiles `source`, and has the example launch its add()."""
    cubin = folder / "a.cubin"
    subprocess.run(["nvcc", *options, f"-arch=sm_{sm}", "-o", cubin, source], check=True)
    settings = {"NVSIM_CUBINS": str(cubin), "NVSIM_CHIP": chip, "LAMELLA_DIRECT_UNTESTED": "1"}
    return subprocess.run(
        [BINARY.parent / "examples/launch", "direct", cubin],
        env=environment(SIMULATED | settings | {"NVSIM_TRACE": "1"}),
        capture_output=True,
        text=True,
    )


@needs_nvcc
def test_the_example_lists_and_launches_a_cubin(tmp_path):
    result = launch(tmp_path, EXAMPLE, 75, "turing")
    assert result.returncode == 0 and "nvsim: launch add: 1 blocks of 1" in result.stderr
    assert result.stdout.splitlines()[1:4] == [
        "  add(4 bytes, 4 bytes, 8 bytes)",
        "  locate(8 bytes)",
        "  mirror(8 bytes, 8 bytes, 4 bytes)",
    ]


@needs_nvcc
def test_a_fatbin_may_be_packed_as_cuda_12_packs_it(tmp_path):
    has_modes = b"--compress-mode" in subprocess.check_output(["nvcc", "--help"])
    options = ["-fatbin", "-Xfatbin=-compress-all", *(["--compress-mode=speed"] if has_modes else [])]
    result = launch(tmp_path, EXAMPLE, 90, "hopper", options)
    assert result.returncode == 0 and "nvsim: launch add: 1 blocks of 1" in result.stderr
    assert b"\x28\xb5\x2f\xfd" not in (tmp_path / "a.cubin").read_bytes()  # which starts a zstd frame


@needs_nvcc
@pytest.mark.parametrize(
    ("attribute", "body", "sm", "words"),
    [
        ("", "*sum = a + b;", 80, "sm_90"),
        ("", 'printf("%f", a);', 90, "printf"),
        ("", "*sum = tex1D<float>((cudaTextureObject_t)sum, a);", 90, "textures"),
        ("__cluster_dims__(2)", "*sum = a + b;", 90, "clusters"),
    ],
)
def test_code_that_it_cannot_run_never_reaches_the_card(tmp_path, attribute, body, sm, words):
    source = tmp_path / "a.cu"
    head = f'extern "C" __global__ void {attribute} add(float a, float b, float *sum)'
    source.write_text(f"#include <stdio.h>\n{head} {{ {body} }}")
    result = launch(tmp_path, source, sm, "hopper")
    [message] = [line for line in result.stderr.splitlines() if line.startswith("launch: ")]
    assert result.returncode == 1 and words in message
    assert "nvsim: launch" not in result.stderr
