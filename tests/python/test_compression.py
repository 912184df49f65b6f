"""--keep-bits and --gather through the command. numcodecs judges the rounding, and zarr-python the stores."""

import h5py
import mrcfile
import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from volumes import assert_same, random_volume, tree

READERS = {
    "out.npy": np.load,
    "out.mrc": mrcfile.read,
    "out.tif": tifffile.imread,
    "out.h5:/data": lambda _: h5py.File("out.h5")["data"][:],
    "out.zarr": lambda path: zarr.open_group(path, mode="r")["0"][:],
}


def bit_round(voxels, bits):
    return numcodecs.BitRound(bits).encode(voxels.copy()).view(voxels.dtype).reshape(voxels.shape)


@pytest.mark.parametrize("output", READERS)
def test_every_format_gets_rounded_voxels(files, output):
    voxels = random_volume("f4")
    files.write(voxels, output, "--keep-bits", 7)
    assert_same(np.array(READERS[output](output)), bit_round(voxels, 7))


def test_every_half(files):
    halves = np.arange(1 << 16, dtype="u2").view("f2").reshape(1, 256, 256)
    files.write(halves, "out.npy", "--keep-bits", 3, "--nan", "keep")
    wanted = bit_round(halves, 3)
    wanted = np.where(np.isinf(wanted), np.copysign(np.float16(61440), halves), wanted)
    assert_same(np.load("out.npy"), np.where(np.isfinite(halves), wanted, halves))


@pytest.mark.parametrize("output", ["out.npy", "out.mrc"])
def test_bytes_saturate_even_where_the_format_widens_them(files, output):
    voxels = np.array([[[0, 15, 16, 17, 19, 100, 247, 248, 255]]], "u1")
    files.write(voxels, output, "--keep-bits", 4)
    assert READERS[output](output).ravel().tolist() == [0, 15, 16, 18, 20, 104, 240, 255, 255]


def test_only_the_result_is_rounded(files, lamella):
    """Neither what waits between sweeps nor the sample that the weight comes from."""
    np.save("in.npy", random_volume("f4", (30, 40, 50)))
    chain = ["+", "denoise", "--iterations", 12, "--backend", "cpu"]
    lamella("bin", "in.npy", "all.npy", "--factor", "1,1,2", *chain)
    options = ["--keep-bits", 2, "--memory", "280K"]
    assert len(lamella.json("bin", "in.npy", "few.npy", "--factor", "1,1,2", *chain, *options)["plan"]) > 1
    assert_same(np.load("few.npy"), bit_round(np.load("all.npy"), 2))


@pytest.mark.parametrize("bits", [0, 24, "seven"])
def test_bits_out_of_range(files, bits):
    assert "at most 23" in files.refuses("in.npy", "out.npy", "--keep-bits", bits, status=2)


def test_the_report_says_what_was_stored(files, lamella):
    np.save("in.npy", np.random.default_rng(0).standard_normal((4, 256, 256), "f4"))
    report = lamella.json("convert", "in.npy", "out.zarr", "--keep-bits", 7, "--preview", "out.png")
    store = report["compression"]
    assert (report["keep_bits"], store["codec"], store["levels"], store["matched_blocks"]) == (
        7,
        "auto",
        2,
        0,
    )
    assert store["stored_bytes"] == sum(
        len(data) for name, data in tree("out.zarr").items() if "." not in name
    )
    assert store["ratio"] == pytest.approx(4 * 4 * 256 * 256 * 9 / 8 / store["stored_bytes"])
    assert store["ratio"] > 2.9

    lamella("convert", "in.npy", "out.npy", "--keep-bits", 7, "--preview", "flat.png")
    assert (lamella.folder / "out.png").read_bytes() == (lamella.folder / "flat.png").read_bytes()


def test_gather_modes_on_the_cpu(files, lamella):
    files.write(random_volume("u2"), "auto.zarr", "--chunk", 16)
    convert = ["convert", "written.npy", "out.zarr", "--chunk", 16, "--backend", "cpu", "--force"]
    for mode in 0, 2:
        report = lamella.json(*convert, "--gather", mode, env={"LAMELLA_GATHER": "3"})
        assert (report["compression"]["gather"], report["compression"]["device_levels"]) == (mode, 2)
        assert tree("out.zarr") == tree("auto.zarr")
    assert "mode 1" in lamella.fails(*convert, "--gather", 1, status=2)
    assert "one of auto, 0, 2" in lamella.fails(*convert, env={"LAMELLA_GATHER": "3"}, status=2)
    assert "LAMELLA_GATHER" in lamella.fails(*convert, env={"LAMELLA_GATHER": "4"}, status=2)
    assert tree("out.zarr") == tree("auto.zarr")
    assert not list(lamella.folder.glob(".*"))
