"""OME-Zarr, judged by zarr-python, numcodecs and ome-zarr-models. Splits and resuming are in test_zarr.c."""

import itertools
import json
import os
import shutil
from pathlib import Path

import h5py
import mrcfile
import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from ome_zarr_models import v04, v05
from volumes import assert_same, random_volume, tree
from zarr.codecs import (
    BloscCodec,
    BytesCodec,
    Crc32cCodec,
    GzipCodec,
    ShardingCodec,
    TransposeCodec,
    ZstdCodec,
)

TYPES = ["u1", "i1", "u2", "i2", "f2", "f4"]
SHAPE = (13, 37, 71)
CHUNKS = (4, 16, 32)


def validated(path):
    """The pyramid's metadata, once the validator has checked it against the arrays."""
    group = zarr.open_group(path, mode="r")
    (v05 if group.metadata.zarr_format == 3 else v04).Image.from_zarr(group)
    (multiscale,) = group.attrs.get("ome", group.attrs)["multiscales"]
    return multiscale


def levels(path):
    return [zarr.open_array(Path(path, each["path"]), mode="r")[:] for each in validated(path)["datasets"]]


def places(path):
    """Each level's scale and translation."""
    steps = (each["coordinateTransformations"] for each in validated(path)["datasets"])
    return [(scale["scale"], translation["translation"]) for scale, translation in steps]


def halved(voxels, axes=(0, 1, 2)):
    mean = voxels.astype("f8")
    for axis in axes:
        if mean.shape[axis] > 1:
            pairs = 2 * np.arange(mean.shape[axis] // 2)
            mean = (mean.take(pairs, axis) + mean.take(pairs + 1, axis)) / 2
    return mean


def assert_pyramid(path, voxels, axes=(0, 1, 2)):
    found = levels(path)
    assert_same(found[0], voxels)
    for fine, coarse in itertools.pairwise(found):
        mean = halved(fine, axes)
        assert (coarse.dtype, coarse.shape) == (voxels.dtype, mean.shape)
        if voxels.dtype.kind == "f":
            assert abs(coarse - mean).max() <= 2 * np.finfo(voxels.dtype).eps * abs(fine).max()
        else:
            assert np.array_equal(coarse, np.rint(mean))
    return found


def edit(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))


# ---- Writing ----


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_every_type_in_both_versions(files, dtype, version):
    voxels = random_volume(dtype, SHAPE)
    files.write(voxels, "out.zarr", "--ome-zarr", version, "--chunk", "32,16,8")
    assert len(assert_pyramid("out.zarr", voxels)) == 3
    array = zarr.open_array("out.zarr/0", mode="r")
    assert (array.chunks, array.shards) == ((8, 16, 32), (8, 48, 96) if version == "0.5" else None)
    assert files.assert_reads("out.zarr", voxels) == ""


@pytest.mark.parametrize("codec", ["auto", "huffman", "zstd", "lz4"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_numcodecs_decodes_each_codec_and_noise_grows_only_by_headers(files, codec, dtype):
    random = np.random.default_rng(1)
    shape = (4, 128, 128)
    noise = np.frombuffer(random.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)
    voxels = np.concatenate([np.nan_to_num(noise), random.poisson(3, shape), np.indices(shape)[1] // 50])
    files.write(voxels.astype(dtype), "out.zarr", "--codec", codec, "--chunk", "128,128,4", "--levels", 1)
    chunks = [Path(f"out.zarr/0/{z}/0/0").read_bytes() for z in range(3)]
    assert b"".join(map(numcodecs.Blosc().decode, chunks)) == voxels.astype(dtype).tobytes()
    assert len(chunks[0]) <= noise.nbytes + 16 + 4 * 8
    assert len(chunks[2]) < len(chunks[1]) < noise.nbytes * 0.9


def test_the_default_codec_is_as_good_as_the_better_on_noise_and_on_masks(files):
    z, y, x = np.indices((16, 128, 128))
    mask = ((x - 60) ** 2 + (y - 70) ** 2 + z**2 < 2500).astype("u1")
    for voxels, better, worse in [
        (random_volume("f2", mask.shape), "huffman", "zstd"),
        (mask, "zstd", "huffman"),
    ]:
        sizes = {}
        for codec in ("auto", better, worse):
            files.write(voxels, "out.zarr", "--codec", codec, "--force")
            sizes[codec] = os.path.getsize("out.zarr/0/0/0/0")
        assert sizes["auto"] <= sizes[better] < sizes[worse]


@pytest.mark.parametrize(
    ("shape", "options", "count"),
    [
        ((1, 1, 1), [], 1),
        ((1, 700, 1100), [], 3),
        ((131, 3, 260), [], 3),
        ((9, 21, 30), ["--chunk", "7,5,3", "--shard", "14,15,6"], 3),
        ((9, 21, 30), ["--chunk", "30,21,1", "--levels", 25], 5),
        ((3, 257, 131), ["--chunk", "256", "--shard", "256"], 2),
    ],
)
def test_awkward_shapes(files, shape, options, count):
    voxels = random_volume("i2", shape)
    files.write(voxels, "out.ome.zarr/", *options)
    assert len(assert_pyramid("out.ome.zarr", voxels)) == count
    files.assert_reads("out.ome.zarr/", voxels)


def test_the_images_of_a_stack_stay_apart(files):
    voxels = random_volume("f4", (4, 40, 50))
    with mrcfile.new("in.mrc", voxels) as file:
        file.set_image_stack()
        file.voxel_size = 2
    files.convert("in.mrc", "out.zarr", "--chunk", 32)
    assert_pyramid("out.zarr", voxels, axes=(1, 2))
    assert zarr.open_array("out.zarr/0").chunks == (1, 32, 32)
    assert places("out.zarr")[1] == ([2, 4, 4], [0, 1, 1])
    files.convert("out.zarr", "back.mrc")
    with mrcfile.open("back.mrc") as file:
        assert file.is_image_stack()


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_every_level_lies_where_its_values_came_from(files, version):
    """Each voxel holds the sum of its coordinates, which a mean keeps true."""
    spacing, origin = np.array([3.0, 1.35, 1.25]), np.array([-30.0, 20.0, 7.5])
    with mrcfile.new("in.mrc", np.tensordot(spacing, np.indices((21, 30, 43)), 1).astype("f4")) as file:
        file.voxel_size = tuple(spacing[::-1])
        file.header.origin = tuple(origin[::-1])
    files.convert("in.mrc", "out.zarr", "--roi", "3:,1:,2:", "--levels", 4, "--ome-zarr", version)

    assert validated("out.zarr")["axes"] == [{"name": n, "type": "space", "unit": "angstrom"} for n in "zyx"]
    for level, (voxels, (scale, start)) in enumerate(
        zip(levels("out.zarr"), places("out.zarr"), strict=True)
    ):
        assert scale == list(spacing * 2**level)
        wanted = np.tensordot(scale, np.indices(voxels.shape), 1) + (start - origin).sum()
        assert abs(voxels - wanted).max() < 1e-4
        files.convert(f"out.zarr/{level}", "back.mrc", "--force")
        with mrcfile.open("back.mrc") as file:
            assert np.allclose(file.voxel_size.item(), scale[::-1])
            assert np.allclose(file.header.origin.item(), start[::-1])


def test_an_unknown_voxel_size_stays_unknown(files):
    files.write(random_volume("u1"), "out.zarr", "--levels", 2, "--roi", "6:,:,:")
    assert all("unit" not in axis for axis in validated("out.zarr")["axes"])
    assert places("out.zarr") == [([1, 1, 1], [0, 0, 6]), ([2, 2, 2], [0.5, 0.5, 6.5])]
    assert files.info("out.zarr")["voxel_size"] is None


@pytest.mark.parametrize("options", [[], ["--shard", "64,32,16", "--chunk", 16], ["--codec", "lz4"]])
def test_the_bytes_depend_on_neither_the_split_nor_the_back_end(files, backend, options):
    job = ["phantom", "--size", "150,140,37", "--noise", 0.1, *options]
    files.lamella(job[0], "whole.zarr", *job[1:], "--backend", "cpu")
    files.lamella(
        job[0], "split.zarr", *job[1:], "--backend", backend, "--memory", "300K", "--devices", "0,0"
    )
    assert tree("split.zarr") == tree("whole.zarr")


def test_keep_bits_is_recorded(files):
    voxels = random_volume("f4")
    for name in ("out.zarr", "out.mrc", "out.tif", "slices/", "out.h5"):
        files.write(voxels, name, "--keep-bits", 7)
    assert zarr.open_group("out.zarr").attrs["lamella"]["keep_bits"] == 7
    with mrcfile.open("out.mrc") as file:
        assert file.get_labels()[1].strip() == "keep_bits=7" and file.validate()
    for name in ("out.tif", "slices/slice_0002.tif"):
        with tifffile.TiffFile(name) as file:
            assert file.imagej_metadata["keep_bits"] == 7
    with h5py.File("out.h5") as file:
        assert file["data"].attrs["keep_bits"] == 7


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["out.mrc", "--chunk", 64], "use .zarr"),
        (["out.zarr", "--shard", 200], "not a multiple"),
        (["out.zarr", "--shard", 256, "--ome-zarr", 0.4], "no shards"),
        (["out.zarr", "--chunk", "20000,1,1"], "at most 16384"),
        (["out.zarr", "--deflate", 1], "only HDF5"),
    ],
)
def test_options_that_cannot_work(files, arguments, words):
    np.save("in.npy", random_volume("u1"))
    assert words in files.refuses("in.npy", *arguments, status=2)
    assert os.listdir() == ["in.npy"]


# ---- Replacing ----


def test_force_replaces_the_image_and_nothing_else(files):
    files.write(random_volume("u2"), "out.zarr", "--chunk", 16)
    zarr.create_array("out.zarr/labels/0", data=random_volume("u1"), zarr_format=2)
    for name in ("notes.txt", "2025", "0/1/notes.txt"):
        Path("out.zarr", name).parent.mkdir(exist_ok=True)
        Path("out.zarr", name).write_text("mine")
    before = tree("out.zarr")
    mine = {name: data for name, data in before.items() if data == b"mine" or name.startswith("labels")}
    assert "--force" in files.refuses("written.npy", "out.zarr") and tree("out.zarr") == before

    files.convert("written.npy", "fresh.zarr", "--ome-zarr", 0.5)
    assert "stay" in files.convert("out.zarr", "out.zarr", "--ome-zarr", 0.5, "--force")
    assert tree("out.zarr") == tree("fresh.zarr") | mine
    assert sorted(os.listdir()) == ["fresh.zarr", "out.zarr", "written.npy"]


def test_force_replaces_the_stores_of_others(files):
    save_image("image.zarr", random_volume("u1"), "zyx", "nanometer", path="s0")
    zarr.create_array("array.zarr", data=random_volume("u1"), chunks=CHUNKS, zarr_format=2)
    os.mkdir("empty.zarr")
    files.write(random_volume("f4"), "empty.zarr")
    for name in ("image.zarr", "array.zarr"):
        assert files.convert("written.npy", name, "--force") == ""
        assert tree(name) == tree("empty.zarr")


def test_force_spares_a_folder_that_is_no_store(files):
    np.save("in.npy", random_volume("u1"))
    os.makedirs("out.zarr/0")
    Path("out.zarr/0/0").write_text("mine")
    assert "not a Zarr store" in files.refuses("in.npy", "out.zarr", "--force")
    assert tree("out.zarr") == {"0/0": b"mine"}


# ---- Reading ----


def save_image(name, voxels, axes, unit, path="0", scale=None, **more):
    """An OME-Zarr 0.4 image with one level."""
    group = zarr.open_group(name, mode="w", zarr_format=2)
    group.create_array(path, data=voxels)
    kinds = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    steps = [{"type": "scale", "scale": scale or [1] * len(axes)}]
    group.attrs["multiscales"] = [
        {
            "version": "0.4",
            "axes": [{"name": axis} | kinds.get(axis, {"type": "space", "unit": unit}) for axis in axes],
            "datasets": [{"path": path, "coordinateTransformations": steps}],
        }
        | more
    ]


def sharded(*codecs, **settings):
    serializer = ShardingCodec(chunk_shape=CHUNKS, codecs=codecs, **settings)
    return {"chunks": (8, 32, 96), "serializer": serializer, "compressors": None}


LAYOUTS = {
    "v2 blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc("lz4")},
    "v2 blosc bits": {"zarr_format": 2, "compressors": numcodecs.Blosc("zstd", 3, 2, blocksize=520)},
    "v2 blosc planes": {"zarr_format": 2, "compressors": numcodecs.Blosc("zstd", 3, 1, blocksize=1024)},
    "v2 blosc stored": {"zarr_format": 2, "compressors": numcodecs.Blosc("lz4", 0)},
    "v2 zstd": {"zarr_format": 2, "compressors": numcodecs.Zstd()},
    "v2 gzip": {"zarr_format": 2, "compressors": numcodecs.GZip()},
    "v2 zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "v2 nested": {
        "zarr_format": 2,
        "compressors": None,
        "chunk_key_encoding": {"name": "v2", "separator": "/"},
    },
    "v2 fortran": {"zarr_format": 2, "order": "F", "compressors": numcodecs.Blosc("zstd", blocksize=520)},
    "v3": {},
    "v3 dots": {"chunk_key_encoding": {"name": "default", "separator": "."}, "compressors": GzipCodec()},
    "v3 old keys": {"chunk_key_encoding": {"name": "v2"}, "compressors": [BloscCodec(), Crc32cCodec()]},
    "v3 big-endian": {"serializer": BytesCodec(endian="big"), "compressors": Crc32cCodec()},
    "v3 transposes": {"filters": [TransposeCodec(order=(1, 2, 0)), TransposeCodec(order=(0, 2, 1))]},
    "shards": sharded(BytesCodec(), BloscCodec()),
    "shards, index first": sharded(BytesCodec(), ZstdCodec(checksum=True), index_location="start"),
    "shards, no checksum": sharded(
        TransposeCodec(order=(2, 0, 1)), BytesCodec(), index_codecs=[BytesCodec()]
    ),
}


def save_array(voxels, layout="v3", **options):
    return zarr.create_array("in.zarr", data=voxels, **{"chunks": CHUNKS} | LAYOUTS[layout] | options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_with_absent_chunks(files, layout):
    voxels = random_volume("i2", SHAPE) // 64
    voxels[:8, :32] = voxels[8:12, :16, :32] = -7
    save_array(voxels, layout, fill_value=-7)
    assert "are absent" in files.assert_reads("in.zarr", voxels)
    files.assert_reads("in.zarr", voxels[5:, 3:35, 31:66], "--roi", "31:66,3:35,5:")


@pytest.mark.parametrize(
    ("dtype", "fill", "layout"),
    [
        ("?", True, "v2 zstd"),
        ("?", True, "v3"),
        ("u1", 255, "v3"),
        ("i1", -128, "v2 zstd"),
        (">u2", 258, "v2 zstd"),
        ("f2", np.nan, "v3"),
        (">f4", -np.inf, "v2 blosc"),
        ("f4", 0.1, "v3 big-endian"),
        ("f8", np.nan, "v2 fortran"),
        ("i4", -5, "v3"),
        ("u8", 2**64 - 1, "v3"),
        (">i8", -(2**63), "v2 zstd"),
    ],
)
def test_types_and_fill_values(files, dtype, fill, layout):
    voxels = random_volume(dtype)
    voxels[:4] = fill
    save_array(voxels, layout, fill_value=fill)
    assert "are absent" in files.assert_reads("in.zarr", voxels, "--nan", "keep")


@pytest.mark.parametrize("name", ["lz4", "blosclz", "zlib"])
def test_large_chunks_whose_blocks_straddle_their_planes(files, name):
    voxels = random_volume("u2", (45, 100, 110)) // 1024
    save_array(voxels, "v2 blosc", chunks=(42, 90, 101), compressors=numcodecs.Blosc(name, 1))
    files.assert_reads("in.zarr", voxels)


def test_blocks_that_threads_wrote_in_any_order(files):
    voxels = random_volume("u2", CHUNKS) // 256
    save_array(voxels, "v2 blosc planes")
    chunk = Path("in.zarr/0.0.0").read_bytes()
    starts = np.frombuffer(chunk, "<u4", 4, 16).tolist()
    blocks = [chunk[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    moved = len(chunk) - np.cumsum([len(block) for block in blocks])
    Path("in.zarr/0.0.0").write_bytes(chunk[:16] + moved.astype("<u4").tobytes() + b"".join(blocks[::-1]))
    assert_same(zarr.open_array("in.zarr")[:], voxels)
    files.assert_reads("in.zarr", voxels)


@pytest.mark.parametrize(
    ("axes", "shape", "unit", "size", "voxel"),
    [
        ("tczyx", (1, 1, 3, 4, 5), "micrometer", [5, 4, 3], [5e3, 4e3, 3e3]),
        ("czyx", (1, 3, 4, 5), "nanometer", [5, 4, 3], [4, 3, 2]),
        ("yx", (4, 5), "millimeter", [5, 4, 1], [2e6, 1e6, 0]),
        ("tzyx", (3, 1, 4, 5), "angstrom", [5, 4, 3], [0.4, 0.3, 0]),
        ("xyz", (5, 4, 3), "decimeter", [5, 4, 3], [1e8, 2e8, 3e8]),
    ],
)
def test_axes_and_units(files, axes, shape, unit, size, voxel):
    voxels = random_volume("u2", shape)
    save_image("in.zarr", voxels, axes, unit, scale=[(i + 1) / 10 for i in range(len(axes))])
    info = files.info("in.zarr")
    assert (info["format"], info["size"], info["voxel_size"]) == ("zarr", size, voxel)
    files.assert_reads("in.zarr", (voxels.T if axes == "xyz" else voxels).reshape(size[::-1]))


def test_a_level_in_a_folder_of_its_own_and_transformations_of_the_whole(files):
    steps = [{"type": "scale", "scale": [2, 2, 2]}, {"type": "translation", "translation": [1, 2, 3]}]
    zarr.open_group("in.zarr", mode="w", zarr_format=2).create_group("OME")
    save_image("in.zarr/0", random_volume("u1"), "zyx", "nanometer", "s/a", coordinateTransformations=steps)
    for path in ("in.zarr", "in.zarr/0", "in.zarr/0/s/a/"):
        files.convert(path, "out.zarr", "--force")
        assert places("out.zarr")[0] == ([20, 20, 20], [10, 20, 30])


def test_metadata_as_other_programs_leave_it(files):
    voxels = random_volume("f4")
    voxels[:4] = 1.5
    save_array(voxels, "v2 nested", fill_value=1.5)
    edit("in.zarr/.zarray", lambda document: document.pop("dimension_separator"))
    edit("in.zarr/.zarray", lambda document: document.update(fill_value="0x3fc00000"))
    Path("in.zarr/.zattrs").write_text('\ufeff{"range": [NaN, -Infinity],\r\n "say": "\\"NaN\\\\"}', "utf-8")
    os.rename("in.zarr", "no extension")
    files.assert_reads("no extension", voxels)


@pytest.mark.parametrize(
    "layout", ["v2 blosc planes", "v2 blosc stored", "v2 nested", "v2 gzip", "v3", "shards"]
)
def test_a_damaged_chunk_is_named(files, layout):
    save_array(random_volume("u2", SHAPE) // 256, layout)
    path = max(Path("in.zarr").rglob("*[0-9]"), key=lambda path: (path.is_file(), path))
    sound = path.read_bytes()
    damage = [b"", sound[:-1], sound[:20]]
    if layout not in ("v2 nested", "v2 blosc stored"):
        damage += [bytes(len(sound)), sound[:24] + b"\xff" * (len(sound) - 24)]
    for damaged in damage:
        path.write_bytes(damaged)
        message = files.refuses_input("in.zarr")
        assert f"{path}: " in message and "damaged" in message


def test_a_checksum_finds_one_wrong_bit(files):
    save_array(random_volume("u2"), "v3 big-endian")
    chunk = Path("in.zarr/c/0/1/1")
    chunk.write_bytes(bytes([chunk.read_bytes()[0] ^ 1]) + chunk.read_bytes()[1:])
    assert "c/0/1/1: the chunk is damaged: its checksum" in files.refuses_input("in.zarr")


def test_what_cannot_be_read_is_refused_with_the_reason(files):
    voxels = random_volume("u2")
    for options, words in [
        ({"data": voxels.astype("c8")}, "type complex64"),
        ({"data": voxels, "zarr_format": 2, "filters": numcodecs.Delta("u2")}, 'filter "delta"'),
        ({"data": voxels, "zarr_format": 2, "compressors": numcodecs.BZ2()}, 'codec "bz2"'),
        ({"data": np.stack([voxels, voxels])}, "4 dimensions"),
        ({"shape": (0, 4, 4), "chunks": (1, 4, 4), "dtype": "u1"}, "outside the limits"),
    ]:
        zarr.create_array("in.zarr", overwrite=True, **options)
        assert words in files.refuses_input("in.zarr")

    save_image("in.zarr", np.stack([voxels, voxels]), "czyx", "meter")
    assert 'axis "c" has length 2' in files.refuses_input("in.zarr")
    Path("in.zarr/0/.zarray").write_text('{\n"shape": [1,')
    assert "in.zarr/0/.zarray: line 2" in files.refuses_input("in.zarr")
    shutil.rmtree("in.zarr/0")
    assert "in.zarr/0: has no zarr.json or .zarray" in files.refuses_input("in.zarr")

    group = zarr.open_group("in.zarr", mode="w")
    assert "no array" in files.refuses_input("in.zarr")
    for name in ("raw", "mask"):
        group.create_array(name, data=voxels)
    assert "such as in.zarr/mask" in files.refuses_input("in.zarr")
