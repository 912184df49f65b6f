"""TIFF files and folders of slices in both directions, judged by tifffile."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from volumes import assert_same, random_volume


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "compression": "zlib", "rowsperstrip": 8}])
def test_reads_each_type(files, dtype, options):
    voxels = random_volume(dtype)
    tifffile.imwrite("in.tif", voxels, **options)
    files.assert_reads("in.tif", voxels)


@pytest.mark.parametrize(
    "options",
    [
        {"bigtiff": True, "byteorder": ">"},
        {"bigtiff": True, "byteorder": ">", "tile": (16, 32)},
        {"tile": (32, 16), "compression": "zlib", "predictor": True},
        {"rowsperstrip": 1, "compression": "lzma"},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"ome": True},
    ],
    ids=str,
)
def test_reads_each_layout(files, options):
    voxels = random_volume("u2")
    tifffile.imwrite("in.tif", voxels, **options)
    files.assert_reads("in.tif", voxels)
    files.assert_reads("in.tif", voxels[1:4, 17:, 33:70], "--roi", "33:70,17:37,1:4")


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits"])
def test_reads_what_pillow_writes(files, compression):
    voxels = random_volume("u1")
    first, *rest = map(Image.fromarray, voxels)
    first.save("in.tif", save_all=True, append_images=rest, compression=compression, dpi=(300, 300))
    files.assert_reads("in.tif", voxels)
    assert files.info("in.tif")["voxel_size"] is None


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 9, 8), {"photometric": "rgb", "planarconfig": "separate"}),
        ((1, 3, 9, 8), {"photometric": "rgb", "planarconfig": "separate"}),
        ((6, 5, 1), {}),
        ((1, 1), {}),
    ],
)
def test_reads_the_shapes_that_tifffile_stores_oddly(files, shape, options):
    voxels = random_volume("f4", shape)
    tifffile.imwrite("in.tif", voxels, **options)
    files.assert_reads("in.tif", voxels)


def test_pages_may_differ_in_storage_and_thumbnails_are_skipped(files):
    voxels = random_volume("i2", (3, 40, 50))
    with tifffile.TiffWriter("in.tif") as file:
        file.write(voxels[0], metadata=None)
        file.write(voxels[0, ::4, ::4], metadata=None, subfiletype=1)
        file.write(voxels[1], metadata=None, tile=(16, 16))
        file.write(voxels[2], metadata=None, compression="zlib", rowsperstrip=7)
    files.assert_reads("in.tif", voxels)


def test_imagej_beyond_4_gib(files):
    with tifffile.TiffWriter("in.tif", imagej=True) as file:
        file.write(shape=(4100, 1024, 1024), dtype="u1", truncate=True)
    last = random_volume("u1", (1, 1024, 1024))
    with open("in.tif", "r+b") as file:
        file.seek(-last.size, os.SEEK_END)
        file.write(last.tobytes())
    files.assert_reads("in.tif", last, "--roi", "0:1024,0:1024,4099:4100")


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"imagej": True, "metadata": {"unit": "nm", "spacing": 3, "axes": "ZYX"}}, [5, 2.5, 30]),
        ({"imagej": True, "metadata": {"unit": "\\u00B5m", "axes": "ZYX"}}, [5e3, 2.5e3, 1e4]),
        ({"imagej": True, "metadata": {"unit": "microns", "zunit": "mm", "spacing": 2}}, [5e3, 2.5e3, 2e7]),
        ({"imagej": True, "metadata": {"unit": "pixel"}}, None),
        ({"resolutionunit": "centimeter"}, [5e7, 2.5e7, 5e7]),
        ({"ome": True, "metadata": {f"PhysicalSize{a}": 0.3 for a in "XYZ"}}, [3e3] * 3),
    ],
)
def test_units(files, options, wanted):
    tifffile.imwrite("in.tif", random_volume("u1"), resolution=(2, 4), **options)
    assert files.info("in.tif")["voxel_size"] == wanted


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4"])
def test_what_is_written_is_an_imagej_stack(files, dtype):
    voxels = random_volume(dtype, (201, 5, 7))
    files.write(voxels, "out.tif", "--voxel-angstrom", "10.52,20,35")
    with tifffile.TiffFile("out.tif") as file:
        assert_same(file.asarray(), voxels)
        assert_same(np.stack([page.asarray() for page in file.pages]), voxels)
        assert (file.series[0].kind, file.series[0].axes, file.is_bigtiff) == ("imagej", "ZYX", False)
        assert (file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == ("nm", 3.5)
        assert file.pages[0].resolution == pytest.approx((1 / 1.052, 1 / 2), rel=1e-12)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True, "truncate": True}])
def test_a_file_cut_anywhere_is_refused(files, options):
    tifffile.imwrite("whole.tif", random_volume("u2", (5, 9, 8)), **options)
    whole = Path("whole.tif").read_bytes()
    with tifffile.TiffFile("whole.tif") as file:
        last = file.pages[-1]
        link = last.offset + 2 + 12 * len(last.tags)
        second_link = file.pages[1].offset + 2 + 12 * len(file.pages[1].tags) if len(file.pages) > 1 else link
    for length in (4, 9, len(whole) // 2, second_link, second_link + 4, link - 1, len(whole) - 30):
        Path("in.tif").write_bytes(whole[:length])
        assert "in.tif" in files.lamella.fails("info", "in.tif")


@pytest.mark.parametrize("options", [{}, {"imagej": True}])
def test_a_stack_whose_writer_died_is_not_taken_for_its_first_page(files, options):
    tifffile.imwrite("in.tif", random_volume("u2"), **options)
    with tifffile.TiffFile("in.tif") as file:
        link, end = file.pages[0].offset + 2 + 12 * len(file.pages[0].tags), file.pages[2].dataoffsets[0]
    with open("in.tif", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes(4), link)
        file.truncate(end)
    assert "lists 5 sections of 71 x 37, file holds 2" in files.refuses_input("in.tif")


def test_damaged_pixels_and_false_sizes_are_refused(files):
    tifffile.imwrite("in.tif", random_volume("u1") // 64, compression="zlib")
    with tifffile.TiffFile("in.tif") as file:
        pixels, width = file.pages[3].dataoffsets[0], file.pages[0].tags["ImageWidth"].valueoffset
    with open("in.tif", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"\xff" * 20, pixels + 20)
        assert "damaged" in files.refuses_input("in.tif")
        os.pwrite(file.fileno(), struct.pack("<I", 2**24), width)
        assert "in.tif" in files.lamella.fails("info", "in.tif")


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((9, 8, 3), {"photometric": "rgb"}, "colour"),
        ((3, 9, 8), {"photometric": "rgb", "planarconfig": "separate", "metadata": None}, "colour"),
        ((5, 2, 9, 8), {"imagej": True}, "three dimensions"),
        ((5, 2, 9, 8), {"ome": True}, "three dimensions"),
        ((5, 2, 9, 8), {}, "three dimensions"),
    ],
)
def test_what_is_not_a_volume_is_refused(files, shape, options, words):
    tifffile.imwrite("in.tif", random_volume("u1", shape), **options)
    assert words in files.refuses_input("in.tif")


def test_ome_series_are_joined_only_if_each_is_an_image(files):
    voxels = random_volume("u2")
    for name, series in (("images.tif", voxels), ("volumes.tif", [voxels, voxels])):
        with tifffile.TiffWriter(name, ome=True) as file:
            for part in series:
                file.write(part)
    files.assert_reads("images.tif", voxels)
    assert "several OME series" in files.refuses_input("volumes.tif")


def test_a_page_of_another_size_is_named(files):
    for width in (8, 8, 9):
        tifffile.imwrite("in.tif", np.zeros((5, width), "u1"), append=True)
    assert "page 3 is 9 x 5" in files.refuses_input("in.tif")


def save_slices(names, folder="slices"):
    voxels = random_volume("u2", (len(names), 20, 30))
    os.mkdir(folder)
    for index, name in enumerate(names):
        options = [{}, {"byteorder": ">"}, {"compression": "zlib"}][index % 3]
        tifffile.imwrite(Path(folder, name), voxels[index], **options)
    return voxels


@pytest.mark.parametrize(
    "names",
    [
        [f"scan 7_{n}.{['tif', 'TIFF', 'Tif'][n % 3]}" for n in range(1, 13)],
        [f"{n:03}_t{99 - n}_8bit.tif" for n in range(0, 20, 5)],
        [f"ts_{n:03}_{tilt:.1f}.tif" for n, tilt in enumerate([0, 3, -3, -6, 6])],
        [f"slice_{n:05}_z={n / 100 - 0.02:.4f}um.tif" for n in range(5)],
        ["alone.tif"],
    ],
)
def test_slices_come_in_natural_order(files, names):
    voxels = save_slices(names, "срезы 切片")
    for unrelated in ("._scan 7_1.tif", "log.txt", "0.tif.bak"):
        Path("срезы 切片", unrelated).write_text("not a slice")
    os.mkdir("срезы 切片/more.tif")
    files.assert_reads("срезы 切片", voxels)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["s1.tif", "s2.tif", "s3.tif", "dark.tif"], "dark.tif is outside"),
        (["s1.tif", "s2.tif", "s3.tif", "white_1.tif"], "white_1.tif is outside"),
        (["s1.tif", "s2.tif", "s2 copy.tif", "s3.tif"], "s2 copy.tif is outside"),
        (["s1.tif", "s2.tif", "s3-1.tif"], "s3-1.tif is outside"),
        (["s01.tif", "s03.tif", "s04.tif"], "slice 02 is missing between s01.tif and s03.tif"),
        (["s1.tif", "s2.tif", "s02.tif", "s3.tif"], "s02.tif and s2.tif have the same number"),
        ([], "no .tif"),
    ],
)
def test_a_slice_outside_the_numbering_is_named(files, names, words):
    save_slices(names)
    assert words in files.refuses_input("slices")


@pytest.mark.parametrize(("shape", "dtype"), [((20, 31), "u2"), ((20, 30), "i2"), ((2, 20, 30), "u2")])
def test_a_slice_of_another_kind_is_named(files, shape, dtype):
    save_slices(["1.tif", "2.tif", "3.tif"])
    tifffile.imwrite("slices/2.tif", np.zeros(shape, dtype))
    assert "slices/2.tif" in files.refuses_input("slices/")


def read_slices(folder):
    return np.stack([tifffile.imread(path) for path in sorted(Path(folder).glob("*.tif"))])


def test_force_replaces_the_slices_and_nothing_else(files):
    os.mkdir("out")
    files.write(random_volume("f4", (12, 9, 8)), "out")
    assert sorted(os.listdir("out")) == [f"slice_{z:04}.tif" for z in range(12)]
    os.mkdir("out/notes")
    for name in ("out/notes/a.txt", "out/.hidden.tif", "out/log"):
        Path(name).write_text(name)

    voxels = random_volume("u1", (3, 9, 8))
    assert "--force" in files.refuses("written.npy", "out/")
    files.write(voxels, "out/", "--force")
    assert all(Path(name).read_text() == name for name in ("out/notes/a.txt", "out/.hidden.tif", "out/log"))
    os.remove("out/.hidden.tif")
    assert_same(read_slices("out"), voxels)
    assert sorted(os.listdir()) == ["out", "written.npy"]


def test_other_tiff_files_are_replaced_only_as_the_input(files):
    voxels = save_slices(["a1.tif", "a2.tif"])
    np.save("in.npy", voxels)
    assert "does not delete" in files.refuses("in.npy", "slices", "--force")
    assert "working folder" in files.refuses("in.npy", ".", "--force")
    assert "the input" in files.refuses("slices", "./slices/")
    assert sorted(os.listdir("slices")) == ["a1.tif", "a2.tif"]
    files.convert("slices", "slices", "--force", "--dtype", "f32")
    assert_same(read_slices("slices"), voxels.astype("f4"))
