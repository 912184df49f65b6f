"""The direct back end on a real card, beside cuda. Without such a card these are skipped."""

import numpy as np
import pytest
from volumes import random_volume, tree

SPLITS = [[], ["--memory", "6M"], ["--memory", "12M", "--devices", "0,0"]]


@pytest.fixture(autouse=True)
def card(lamella):
    devices = lamella.json("devices")["devices"]
    backends = {device["backend"] for device in devices}
    if {"cuda", "direct"} - backends or any(device["is_untested"] for device in devices):
        pytest.skip("needs cards that both cuda and direct are known to run, and no others")
    np.save(lamella.folder / "in.npy", random_volume(np.float32, (70, 201, 333)))
    np.save(lamella.folder / "radii.npy", 60 + 10 * random_volume(np.float32, (9, 17)))


@pytest.mark.parametrize(
    "command",
    [
        "denoise in.npy out.mrc --iterations 23",
        "denoise in.npy out.mrc --weight 0.2 --stack --dtype f16",
        "bin in.npy out.mrc --factor 2",
        "bin in.npy out.mrc --factor 3 --method lanczos",
        "mask in.npy out.mrc --radius 50 --soft 4",
        "mask in.npy out.mrc --radius-map radii.npy --soft 3 --edge cosine",
        "denoise in.npy out.mrc --iterations 8 + bin --factor 2 + mask --radius 40",
        "project in.npy out.mrc --geometry parallel --angle-range 0,180 --views 45",
        "reconstruct in.npy out.mrc --geometry parallel --angle-range 0,180 --size 100,100,201",
        *(f"convert in.npy out.zarr --keep-bits 7 --gather {mode}" for mode in range(4)),
    ],
)
def test_the_bytes_are_those_of_cuda(lamella, command):
    output = lamella.folder / command.split()[2]

    def run(backend, split):
        report = lamella.json(*command.split(), "--force", "--backend", backend, *split)
        assert report["backend"] == backend
        if output.is_file():
            return output.read_bytes(), report["boxes"]
        # Where a chunk lies in its file depends on the order of the work.
        lamella("convert", output, "back.npy", "--force", "--backend", "cpu")
        sizes = {name: len(data) for name, data in tree(output).items()}
        return ((lamella.folder / "back.npy").read_bytes(), None if split else sizes), report["boxes"]

    for split in SPLITS:
        (got, boxes), (wanted, _) = run("direct", split), run("cuda", split)
        assert got == wanted
        assert boxes > 1 or not split


def test_no_library_of_nvidias_is_loaded(lamella):
    def libraries(backend):
        result = lamella(
            "denoise", "in.npy", "out.zarr", "--force", "--backend", backend, env={"LD_DEBUG": "files"}
        )
        names = {line.split("file=")[1].split()[0] for line in result.stderr.splitlines() if "file=" in line}
        return {name for name in names if any(part in name for part in ("libcu", "libnv", "OpenCL"))}

    assert "libcuda.so.1" in libraries("cuda")
    assert libraries("direct") == set()
