"""MRC in both directions, judged by mrcfile and by headers made by hand."""

import bz2
import gzip
import itertools
import struct
from pathlib import Path

import mrcfile
import numpy as np
import pytest
from volumes import assert_same, random_volume

IMOD = 1146047817
FIELDS = {
    "size": (0, "3i"),
    "mode": (12, "i"),
    "start": (16, "3i"),
    "intervals": (28, "3i"),
    "cell": (40, "3f"),
    "axes": (64, "3i"),
    "range": (76, "2f"),
    "extended": (92, "i"),
    "version": (108, "i"),
    "imod": (152, "2i"),
    "map": (208, "4s"),
    "stamp": (212, "4s"),
}


def craft(voxels, mode, order="<", **given):
    """Writes in.mrc, with only the fields given and those that cannot be done without."""
    header = bytearray(1024)
    for name, value in ({"size": voxels.shape[::-1], "mode": mode} | given).items():
        offset, layout = FIELDS[name]
        struct.pack_into(order + layout, header, offset, *(value if isinstance(value, tuple) else (value,)))
    data = voxels.astype(voxels.dtype.newbyteorder(order)).tobytes()
    Path("in.mrc").write_bytes(header + b"x" * given.get("extended", 0) + data)


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<u2", ">u2", "<f2", ">f2", "<f4", ">f4"])
def test_reads_each_mode(files, dtype):
    voxels = random_volume(dtype)
    mrcfile.write("in.mrc", voxels)
    assert files.assert_reads("in.mrc", voxels) == ""


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "f2", "f4"])
def test_what_is_written_is_valid(files, dtype):
    voxels = random_volume(dtype)
    files.write(voxels, "out.mrc")
    assert mrcfile.validate("out.mrc")
    with mrcfile.open("out.mrc") as file:
        assert_same(file.data, voxels.astype("u2") if dtype == "u1" else voxels)
        header, exact = file.header, voxels.astype(float)
        assert (header.dmin, header.dmax) == (exact.min(), exact.max())
        assert (header.dmean, header.rms) == (np.float32(exact.mean()), np.float32(exact.std()))


def test_statistics_are_unset_where_nan_is_kept(files):
    files.write(np.array([[[1, np.nan, 3]]], "f4"), "out.mrc", "--nan", "keep")
    assert mrcfile.validate("out.mrc")
    with mrcfile.open("out.mrc") as file:
        assert file.header.dmean < file.header.dmax < file.header.dmin and file.header.rms < 0


@pytest.mark.parametrize("is_stack", [False, True])
def test_geometry_is_kept(files, is_stack):
    with mrcfile.new("in.mrc", random_volume("f4")) as file:
        if is_stack:
            file.set_image_stack()
        file.voxel_size = (10.52, 1.3, 0.7)
        file.nstart = (-3, 4, 5)
        file.header.origin = (1.5, -2.25, 1e5)
        before = file.header.copy()
    assert files.info("in.mrc")["voxel_size"] == [10.52, 1.3, 0.7]
    files.convert("in.mrc", "out.mrc")
    with mrcfile.open("out.mrc") as file:
        for field in ("cella", "mx", "my", "mz", "origin", "nxstart", "nystart", "nzstart", "ispg"):
            assert file.header[field] == before[field], field


@pytest.mark.parametrize("placeholder", [0, 1])
def test_an_unknown_voxel_size_stays_unknown_until_it_is_given(files, placeholder):
    mrcfile.write("in.mrc", random_volume("i2"), voxel_size=placeholder)
    for name in ("same.mrc", "same.tif", "same.h5"):
        files.convert("in.mrc", name)
        assert files.info(name)["voxel_size"] is None
    with mrcfile.open("same.mrc") as file:
        assert file.voxel_size.x == placeholder
    files.convert("in.mrc", "given.mrc", "--voxel-angstrom", 1)
    assert files.info("given.mrc")["voxel_size"] == [1, 1, 1]


def test_the_voxel_size_is_the_cell_over_its_intervals(files):
    craft(random_volume("i2"), 1, intervals=(100, 10, 1), cell=(250, 30, 4))
    assert files.info("in.mrc")["voxel_size"] == [2.5, 3, 4]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("stamp", [b"\0\0\0\0", b"DD\0\0", b"\x11\x11\0\0", b"D   "])
@pytest.mark.parametrize(("dtype", "mode", "shape"), [("f4", 2, (3, 4, 5)), ("i1", 0, (256, 256, 1))])
def test_stamps_do_not_decide_the_byte_order(files, order, stamp, dtype, mode, shape):
    voxels = random_volume(dtype, shape)
    craft(voxels, mode, order, stamp=stamp, extended=122)
    files.assert_reads("in.mrc", voxels)


def test_an_extended_header_may_be_hdf5(files):
    voxels = random_volume("f4")
    with mrcfile.new("in.mrc", voxels) as file:
        file.set_extended_header(np.frombuffer(b"\x89HDF\r\n\x1a\n" * 4, "V1"))
    files.assert_reads("in.mrc", voxels)


@pytest.mark.parametrize(
    ("fields", "dtype", "is_guess"),
    [
        ({"imod": (IMOD, 0), "version": 20140}, "u1", False),
        ({"imod": (IMOD, 1)}, "i1", False),
        ({"version": 20140, "range": (0, 255)}, "i1", False),
        ({"range": (0, 255)}, "u1", True),
        ({"range": (-100, 100)}, "i1", True),
        ({"range": (-10, 250)}, "u1", True),
        ({"range": (-120, 130), "version": 77}, "i1", True),
    ],
)
def test_the_sign_of_bytes(files, fields, dtype, is_guess):
    voxels = random_volume(dtype)
    craft(voxels, 0, **fields)
    assert ("--byte-sign" in files.assert_reads("in.mrc", voxels)) == is_guess
    other, word = ("u1", "unsigned") if dtype == "i1" else ("i1", "signed")
    files.assert_reads("in.mrc", voxels.view(other), "--byte-sign", word)


@pytest.mark.parametrize(("width", "mode"), [(7, 101), (8, 101), (8, 0)])
def test_four_bits(files, width, mode):
    voxels = random_volume("u1", (3, 5, 8)) & 15
    packed = voxels[..., 0::2] | voxels[..., 1::2] << 4
    craft(packed, mode, **({"size": (width, 5, 3)} if mode else {"imod": (IMOD, 16)}))
    files.assert_reads("in.mrc", voxels[..., :width])
    files.assert_reads("in.mrc", voxels[:, 1:, 3:6], "--roi", "3:6,1:5,0:3")


@pytest.mark.parametrize("axes", list(itertools.permutations((1, 2, 3))))
def test_axes_are_put_in_order(files, axes):
    voxels = random_volume("i2", (11, 90, 300))
    stored = voxels.transpose([3 - axis for axis in axes[::-1]])
    craft(stored, 1, axes=axes, start=axes, intervals=(1, 1, 1), cell=(2, 3, 4))
    files.convert("in.mrc", "out.mrc")
    with mrcfile.open("out.mrc") as file:
        assert_same(file.data, voxels)
        assert (file.nstart.item(), file.voxel_size.item()) == ((1, 2, 3), (2, 3, 4))


@pytest.mark.parametrize("packer", [gzip, bz2])
def test_compressed_files(files, packer):
    voxels = random_volume("i2", (9, 100, 300))
    mrcfile.write("in.mrc", voxels)
    plain = Path("in.mrc").read_bytes()
    packed = packer.compress(plain[:5000]) + packer.compress(plain[5000:])
    Path("packed").write_bytes(packed)
    files.assert_reads("packed", voxels)

    flipped = bytearray(packed)
    flipped[-9000] ^= 1
    for damaged in (packed[:-3], flipped):
        Path("packed").write_bytes(damaged)
        assert "damaged" in files.refuses_input("packed", "--roi", "0:1,0:1,0:1")
    Path("packed").write_bytes(packer.compress(plain[:-1]))
    assert "too soon" in files.refuses_input("packed")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"size": (5, 4, 61)}, "lists 61 sections of 5 x 4, file holds 3"),
        ({"size": (65536, 65536, 65536)}, "file holds 0"),
        ({"size": (2**31 - 1,) * 3}, "limits"),
        ({"size": (5, -4, 3)}, "limits"),
        ({"extended": -8}, "extended header"),
        ({"axes": (1, 1, 3)}, "axis order"),
        ({"mode": 4}, "complex"),
        ({"mode": 16}, "colour"),
        ({"mode": 77}, "mode 77"),
        ({"mode": 77, "map": b""}, "not an MRC"),
    ],
)
def test_bad_headers(files, fields, words):
    craft(random_volume("f4", (3, 4, 5)), **{"mode": 2, "map": b"MAP "} | fields)
    message = files.refuses_input("in.mrc")
    assert "in.mrc" in message and words in message


def test_sections_beyond_the_header_are_mentioned(files):
    voxels = random_volume("f4", (3, 4, 5))
    craft(voxels, 2, size=(5, 4, 2))
    assert "80 bytes" in files.assert_reads("in.mrc", voxels[:2])


@pytest.mark.parametrize("name", ["out.tif", "out/", "out.h5"])
def test_a_start_becomes_the_origin_in_other_formats(files, name):
    with mrcfile.new("in.mrc", random_volume("f4")) as file:
        file.voxel_size = 2.5
        file.nstart = (-4, 0, 6)
    files.convert("in.mrc", name)
    assert files.info(name)["origin"] == pytest.approx([-10, 0, 15])


@pytest.mark.parametrize("name", ["out.tif", "out.h5"])
@pytest.mark.parametrize("method", ["mean", "fourier"])
def test_a_chain_places_its_result_as_mrc_files_between_the_steps_do(files, name, method):
    lamella = files.lamella
    with mrcfile.new("in.mrc", random_volume("f4")) as file:
        file.voxel_size = 1.35
        file.header.origin = (-7.3, 0.1, 100.7)
    binning, masking = ("--factor", 3, "--method", method), ("--radius", 7, "--backend", "cpu")
    lamella("bin", "in.mrc", f"chain-{name}", *binning, "+", "mask", *masking)
    lamella("bin", "in.mrc", "between.mrc", *binning, "--backend", "cpu")
    lamella("mask", "between.mrc", name, *masking)
    assert (lamella.folder / name).read_bytes() == (lamella.folder / f"chain-{name}").read_bytes()
