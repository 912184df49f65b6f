"""HDF5 and NeXus in both directions, judged by h5py."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from volumes import assert_same, random_volume


def save(path, datasets, **options):
    with h5py.File(path, "a") as file:
        for name, data in datasets.items():
            if isinstance(data, np.ndarray):
                file.create_dataset(name, data=data, **options)
            else:
                file[name] = data


def load(path, name):
    with h5py.File(path) as file:
        return file[name][()]


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">u2", "i2", "u4", ">i8", "f2", ">f4", ">f8"])
@pytest.mark.parametrize("options", [{}, {"chunks": (2, 16, 20), "compression": "gzip", "shuffle": True}])
def test_reads_each_type(files, dtype, options):
    voxels = random_volume(dtype)
    save("in.h5", {"a/b": voxels}, **options)
    files.assert_reads("in.h5", voxels.view("i1") if dtype == "?" else voxels)  # h5py stores an enum of int8


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (5, 1, 71)},
        {"chunks": (3, 7, 9), "shuffle": True},
        {"chunks": (8, 64, 128), "maxshape": (None,) * 3, "compression": "gzip"},
        {"compression": "gzip", "fletcher32": True},
        {"scaleoffset": 0},
        {"external": [("outside.bin", 0, 10**6)]},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["i2", "i8"])
def test_reads_each_storage(files, options, dtype):
    voxels = random_volume("i2").astype(dtype)
    save("in.h5", {"data": voxels}, **options)
    files.assert_reads("in.h5:/data", voxels)
    files.assert_reads("in.h5:data", voxels[1:4, 17:, 33:70], "--roi", "33:70,17:37,1:4")


@pytest.mark.parametrize("shape", [(9,), (8, 9), (1, 7, 8, 9), (7, 8, 9, 1)])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_other_ranks(files, shape, options):
    voxels = random_volume("f4", shape)
    save("in.h5", {"data": voxels}, **options)
    files.assert_reads("in.h5:/data", voxels.squeeze())


def test_a_users_block_and_unwritten_chunks(files):
    voxels = random_volume("f4")
    with h5py.File("in.mat", "w", userblock_size=1024) as file:
        file["plain"] = voxels
        sparse = file.create_dataset(
            "sparse", voxels.shape, "f4", chunks=(2, 8, 8), fillvalue=7, compression=1
        )
        sparse[2, 3:20] = voxels[2, 3:20]
        file.create_dataset("blank", voxels.shape, "f4", fillvalue=3)
    for name in ("plain", "sparse", "blank"):
        files.assert_reads(f"in.mat:/{name}", load("in.mat", name))


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_external_links(files, options):
    voxels = random_volume("u2")
    os.makedirs("scan/raw")
    save("scan/raw/frames.h5", {"entry/frames": voxels}, **options)
    links = {
        "a/data": h5py.ExternalLink("raw/frames.h5", "/entry/frames"),
        "a/group": h5py.ExternalLink("raw/frames.h5", "/entry"),
        "a/loop": h5py.SoftLink("/a"),
        "a/lost": h5py.ExternalLink("gone.h5", "/x"),
    }
    save("scan/master.nxs", links)
    assert "does not open: /a/lost" in files.assert_reads("scan/master.nxs", voxels)
    assert "gone.h5" in files.refuses_input("scan/master.nxs:/a/lost")
    os.remove("scan/raw/frames.h5")
    assert "lead nowhere: /a/data" in files.refuses_input("scan/master.nxs")


@pytest.mark.parametrize(
    ("link", "other"),
    [("exchange/data", (2, 3, 4)), ("entry/data/counts", (2, 3, 4)), ("entry/data/data_000001", (3, 4))],
)
def test_nothing_stands_in_for_a_scan_that_is_missing(files, link, other):
    flat = random_volume("u2", other)
    save("in.h5", {link: h5py.ExternalLink("gone.h5", "/data"), "flat": flat})
    with h5py.File("in.h5", "a") as file:
        file.require_group("entry/data").attrs["signal"] = "counts"
    assert f"lead nowhere: /{link}" in files.refuses_input("in.h5")
    files.assert_reads("in.h5:/flat", flat)
    assert "name the dataset" in files.refuses("read.npy", "in.h5", "--force")


def test_a_single_projection_beats_its_flats(files):
    voxels = random_volume("u2")
    save("in.h5", {"exchange/data": voxels[0], "exchange/data_white": voxels[1:]})
    files.assert_reads("in.h5", voxels[0])


def test_a_dataset_that_does_not_open_is_not_called_a_link(files):
    save("in.h5", {"data": random_volume("u2"), "mask": random_volume("u1", (3, 4))})
    with h5py.File("in.h5") as file:
        header = h5py.h5o.get_info(file["data"].id).addr
    with open("in.h5", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"\x09", header)  # its version
    assert "cannot open its dataset" in files.refuses_input("in.h5")


def save_virtual(path, source, like):
    layout = h5py.VirtualLayout(like.shape, like.dtype)
    layout[:] = h5py.VirtualSource(source.replace("%", "%%"), "data", like.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout)


@pytest.mark.parametrize("name", ["frames.h5", "50% dose.h5"])
def test_a_missing_part_is_found_at_any_depth(files, name):
    voxels = random_volume("u2")
    os.makedirs("scan/raw")
    save(f"scan/raw/{name}", {"data": voxels})
    save_virtual("scan/raw/inner.h5", name, voxels)
    save_virtual("scan/outer.h5", "raw/inner.h5", voxels)
    files.assert_reads("scan/outer.h5", voxels)
    os.remove(f"scan/raw/{name}")
    assert name in files.refuses_input("scan/outer.h5")
    save_virtual(f"scan/raw/{name}", "inner.h5", voxels)
    assert "draws on itself" in files.refuses_input("scan/outer.h5")


@pytest.mark.parametrize("mapping", ["whole", "planes", "unlimited"])
def test_a_part_that_was_cut_short(files, mapping):
    voxels = random_volume("u2")
    limit = (None, *voxels.shape[1:])
    save("frames.h5", {"data": voxels}, maxshape=limit)
    layout = h5py.VirtualLayout(voxels.shape, "u2", maxshape=limit)
    source = h5py.VirtualSource("frames.h5", "data", voxels.shape, maxshape=limit)
    keys = {"whole": [...], "planes": range(5), "unlimited": [slice(h5py.h5s.UNLIMITED)]}
    for key in keys[mapping]:
        layout[key] = source if key is ... else source[key]
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    files.assert_reads("in.h5", voxels)
    with h5py.File("frames.h5", "a") as file:
        file["data"].resize(4, axis=0)
    if mapping == "unlimited":
        files.assert_reads("in.h5", voxels[:4])
    else:
        assert "more than frames.h5:data holds" in files.refuses_input("in.h5")


def test_values_in_a_truncated_raw_file_are_not_read_as_zeros(files):
    voxels = random_volume("u2")
    save("in.h5", {"data": voxels}, external=[("a.bin", 8, 100), ("b.bin", 4, h5py.h5f.UNLIMITED)])
    save_virtual("virtual.h5", "in.h5", voxels)
    files.assert_reads("virtual.h5", voxels)
    os.truncate("b.bin", os.path.getsize("b.bin") - 1)
    for path in ("in.h5", "virtual.h5"):
        assert "b.bin" in files.refuses_input(path)


def test_a_virtual_dataset_needs_all_its_parts(files):
    voxels = random_volume("f4")
    os.mkdir("scan")
    layout = h5py.VirtualLayout(voxels.shape, "f4")
    for z, plane in enumerate(voxels):
        save(f"scan/{z}.h5", {"plane": plane})
        layout[z] = h5py.VirtualSource(f"{z}.h5", "plane", plane.shape)
    with h5py.File("scan/all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    files.assert_reads("scan/all.h5", voxels)
    os.remove("scan/3.h5")
    assert "3.h5" in files.refuses_input("scan/all.h5")


def test_the_obvious_volume_is_taken_and_otherwise_all_are_listed(files):
    first, second = random_volume("u1", (2, 3, 4)), random_volume("u1", (5, 6, 7))
    save("in.h5", {"angles": np.arange(9.0), "mask": first[0], "one/raw": first, "title": "text"})
    files.assert_reads("in.h5", first)
    save("in.h5", {"two/raw": second})
    for path in ("in.h5", "in.h5:/three"):
        message = files.refuses_input(path)
        assert "/one/raw (4 x 3 x 2)" in message and "/two/raw (7 x 6 x 5)" in message
    files.assert_reads("in.h5:/two", second)
    with h5py.File("in.h5", "a") as file:
        file["two"].attrs["signal"] = "raw"
    assert "reading /two/raw" in files.assert_reads("in.h5", second)


def test_what_cannot_be_read_is_named(files):
    voxels = random_volume("f4")
    save("in.h5", {"complex": voxels.astype("c8"), "4d": np.zeros((2,) * 4), "empty": np.zeros((0, 2, 2))})
    with h5py.File("in.h5", "a") as file:
        file.create_dataset("filtered", (2, 2), "u1", compression=40000, allow_unknown_filter=True)
        damaged = file.create_dataset("damaged", data=voxels, compression="gzip")
        damaged.id.write_direct_chunk((0, 0, 0), b"not deflated")
    wanted = {
        "complex": "float32",
        "4d": "4 dim",
        "empty": "limits",
        "filtered": "40000",
        "damaged": "inflate",
    }
    for name, words in wanted.items():
        assert words in files.refuses_input(f"in.h5:/{name}")
    os.truncate("in.h5", 5000)
    assert "truncated" in files.refuses_input("in.h5")
    assert "not an HDF5" in files.refuses_input(f"{__file__}:/data")


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4"])
@pytest.mark.parametrize("level", [0, 1])
def test_writes_each_type(files, dtype, level):
    voxels = random_volume(dtype, (3, 130, 300))
    files.write(voxels, "out.h5", "--deflate", level, "--voxel-angstrom", "1e4,2e4,5e3")
    with h5py.File("out.h5") as file:
        assert_same(file["data"][()], voxels)
        assert file["data"].compression == ("gzip" if level else None)
        assert list(file["data"].attrs["element_size_um"]) == [0.5, 2, 1]


def test_nexus_leads_a_viewer_to_the_data(files):
    voxels = random_volume("f4")
    for _ in range(2):
        assert files.write(voxels, "out.nxs", "--force") == ""
    with h5py.File("out.nxs") as file:
        entry = file[file.attrs["default"]]
        data = entry[entry.attrs["default"]]
        assert (entry.attrs["NX_class"], data.attrs["NX_class"]) == (b"NXentry", b"NXdata")
        assert_same(data[data.attrs["signal"]][()], voxels)


@pytest.mark.parametrize("level", [0, 1])
def test_the_rest_of_an_existing_file_is_kept(files, level):
    old, new = random_volume("u2"), random_volume("f4")
    save("out.h5", {"raw/data": old, "title": "a scan"})
    files.write(new, "out.h5:/results/один два", "--deflate", level)
    assert_same(load("out.h5", "results/один два"), new)

    assert "--force" in files.refuses("written.npy", "out.h5:/results/один два")
    assert "the input" in files.refuses("out.h5:/raw/data", "out.h5:/results/один два")
    assert "keeping the rest" in files.convert("out.h5:/raw/data", "out.h5:/results/один два", "--force")
    assert_same(load("out.h5", "results/один два"), old)
    assert_same(load("out.h5", "raw/data"), old)
    assert load("out.h5", "title") == b"a scan"
    assert sorted(os.listdir()) == ["out.h5", "written.npy"]


def test_a_users_block_is_kept(files):
    h5py.File("out.h5", "w", userblock_size=512).close()
    with open("out.h5", "r+b") as file:
        file.write(b"a note")
    voxels = random_volume("f4")
    files.write(voxels, "out.h5:/data")
    assert Path("out.h5").read_bytes().startswith(b"a note")
    assert_same(load("out.h5", "data"), voxels)


def test_force_alone_replaces_only_the_obvious_volume(files):
    save("out.h5", {"volume": random_volume("u2"), "angles": np.arange(5)})
    voxels = random_volume("f4")
    files.write(voxels, "out.h5", "--force")
    assert_same(load("out.h5", "volume"), voxels)
    assert_same(load("out.h5", "angles"), np.arange(5))


@pytest.mark.parametrize(
    ("path", "words"),
    [("", "several volumes"), (":/g", "is a group"), (":/a/b", "not a group"), (":/link/b", "not a group")],
)
def test_what_would_lose_something_is_refused(files, path, words):
    voxels = random_volume("u1")
    save("other.h5", {"a": voxels})
    save("out.h5", {"a": voxels, "g/a": voxels, "link": h5py.ExternalLink("other.h5", "/")})
    before = [Path(name).read_bytes() for name in ("out.h5", "other.h5")]
    assert words in files.refuses("other.h5", f"out.h5{path}", "--force")
    assert [Path(name).read_bytes() for name in ("out.h5", "other.h5")] == before


def test_a_file_that_another_program_is_writing_is_left_alone(files):
    np.save("in.npy", random_volume("u1"))
    with h5py.File("out.h5", "w", locking=True):
        message = files.refuses("in.npy", "out.h5:/new", "--force", env={"HDF5_USE_FILE_LOCKING": "TRUE"})
    assert "another program" in message
