"""NumPy and raw files, what travels between all formats, and the real volumes."""

from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
from volumes import assert_same, random_volume


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "<u4", ">u8", ">f2", "<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_npy_types(files, dtype, order):
    voxels = np.asarray(random_volume(dtype), order=order)
    np.save("in.npy", voxels)
    notices = files.assert_reads("in.npy", voxels)
    assert ("read as f32" in notices) == (dtype in ("<u4", ">u8", ">f8"))


@pytest.mark.parametrize("shape", [(9,), (8, 9), (1, 7, 8, 9), (7, 1, 8, 9)])
@pytest.mark.parametrize(("order", "version"), [("C", (2, 0)), ("F", (3, 0))])
def test_npy_shapes_and_versions(files, shape, order, version):
    voxels = np.asarray(random_volume("i2", shape), order=order)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, voxels, version)
    files.assert_reads("in.npy", voxels.squeeze())


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((2, 2), "c8"), "c8"),
        (np.zeros((2, 2), "i2,f4"), "real numbers"),
        (np.array([{}, {}]), "real numbers"),
        (np.zeros((2,) * 4), "4 dimensions"),
        (np.zeros(()), "0 dimensions"),
        (np.zeros((0, 3)), "limits"),
    ],
)
def test_npy_that_is_no_volume(files, array, words):
    np.save("in.npy", array)
    assert words in files.refuses_input("in.npy")


def test_doubles_never_become_infinite(files):
    np.save("in.npy", np.array([1, 1e39]))
    result = files.lamella("convert", "in.npy", "out.npy", "--nan", "keep", "--backend", "cpu", status=1)
    assert "too large for f32" in result.stderr and not Path("out.npy").exists()


def test_raw(files):
    voxels = random_volume(">i4")
    Path("in.dat").write_bytes(b"II*\0abc" + voxels.tobytes())
    options = ("--raw-dtype", "i32", "--raw-offset", 7, "--raw-big-endian")
    files.assert_reads("in.dat", voxels, "--raw-size", "71,37,5", *options)
    files.assert_reads("in.dat", voxels, "--raw-size", "71,37", *options)
    for size in ("71,37,4", "71,37,6", "70,37"):
        assert "holds 52540" in files.refuses_input("in.dat", "--raw-size", size, *options)
    assert "--raw-size" in files.refuses_input("in.dat", *options, status=2)
    assert "f64" in files.refuses_input("in.dat", "--raw-size", 1, "--raw-dtype", "real", status=2)

    files.write(voxels.astype("i2"), "out.raw")
    assert Path("out.raw").read_bytes() == voxels.astype("<i2").tobytes()
    assert "--raw-size" in files.refuses_input("out.raw")


@pytest.mark.parametrize("voxel", [[10.52, 1.3, 0.7], [6500, 6500, 13000], [1.25e7, 2e7, 5e8]])
def test_voxels_and_geometry_survive_every_format(files, voxel):
    voxels, origin = random_volume("f4"), [-2.5 * voxel[0], 0, 100.25]
    with mrcfile.new("in.mrc", voxels) as file:
        file.voxel_size = voxel
        file.header.origin = tuple(origin)
    last = "in.mrc"
    for name in ("a b.TIFF", "日本.h5:/x/y", "slices.v2/", "é:1.nxs", "out.mrc"):
        files.convert(last, name)
        assert files.info(name)["voxel_size"] == voxel
        last = name
    with mrcfile.open(last) as file:
        assert_same(file.data, voxels)
        assert file.header.origin.item() == tuple(np.float32(origin))


def test_only_hdf5_is_compressed(files):
    np.save("in.npy", random_volume("u1"))
    assert "HDF5" in files.refuses("in.npy", "out.tif", "--deflate", 1, status=2)


def in_xyz_order(path):
    with mrcfile.open(path, permissive=True) as file:
        axes = [int(file.header[field]) for field in ("maps", "mapr", "mapc")]
        return file.data.reshape((1, *file.data.shape)[-3:]).transpose([axes.index(a) for a in (3, 2, 1)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_real_mrc_file(files, data):
    paths = [path for path in data.rglob("*") if {".mrc", ".map", ".rec", ".gz"} & {path.suffix}]
    assert paths
    for path in paths:
        wanted = in_xyz_order(path)
        files.convert(path, "out.mrc", "--force")
        assert mrcfile.validate("out.mrc"), path
        assert np.array_equal(in_xyz_order("out.mrc"), wanted), path


def test_every_real_tiff_file(files, data):
    paths = list(data.rglob("*.tif"))
    assert paths
    for path in paths:
        files.assert_reads(path, tifffile.imread(path))
    assert files.info(data / "cryo/cylindra/13pf_MT.tif")["voxel_size"] == [10.52] * 3


@pytest.mark.parametrize(
    ("name", "dataset", "is_obvious"),
    [
        ("tooth/tooth.h5", "/exchange/data", True),
        ("tooth/tooth.h5", "/exchange/data_dark", False),
        ("tooth/tooth.h5", "/exchange/data_white", False),
        ("k11_diad/k11-18014.nxs", "/entry/imaging/data", True),
        ("k11_diad/k11-18014/k11-18014-imaging.h5", "/entry/detector/detector", True),
    ],
)
def test_every_real_hdf5_volume(files, data, name, dataset, is_obvious):
    path = data / "ct" / name
    with h5py.File(path) as file:
        files.assert_reads(path if is_obvious else f"{path}:{dataset}", file[dataset][()])
