"""The Python package's results: the command's bytes, from any kind of array, in NumPy's order."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cryo_movies
import h5py
import mrcfile
import numpy as np
import pytest
from package import lm, movie, noise, on_cpu  # noqa: F401
from volumes import assert_same

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.filterwarnings("error::lamella.Notice")]
QUICK = {"weight": 0.5, "iterations": 5}
ANGLES = np.linspace(0, 180, 9, endpoint=False) + 1 / 3


@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        ("denoise", {}, ""),
        (
            "denoise",
            {"lambda_": 15, "iterations": np.int64(7), "stack": True},
            "--lambda 15 --iterations 7 --stack",
        ),
        (
            "denoise",
            {"weight": np.float32(0.1), "dtype": np.float16},
            "--weight 0.10000000149011612 --dtype f16",
        ),
        ("bin", {"factor": (1, 2, 3), "method": "lanczos"}, "--factor 3,2,1 --method lanczos"),
        ("bin", {"factor": np.array([2.5, 2]), "method": "fourier"}, "--factor 2,2.5 --method fourier"),
        ("mask", {"radius": 4, "center": [2, 5.5, 12], "soft": 2}, "--radius 4 --center 12,5.5,2 --soft 2"),
        ("project", {"angles": ANGLES, "detector": (8, 30)}, "--angles angles.txt --detector 30,8"),
        ("reconstruct", {"angles": list(ANGLES), "size": (5, 20, 21)}, "--angles angles.txt --size 21,20,5"),
        (
            "reconstruct",
            {"angles": Path("angles.txt"), "center": 11.25, "flat": noise()[0] + 20, "dark": -1, "rings": 0},
            "--angles angles.txt --center 11.25 --flat flat.npy --dark -1 --rings 0",
        ),
        ("deconvolve", {"defocus": 30000, "pixel_size": 10}, "--defocus 30000 --pixel-size 10"),
        ("convert", {"dtype": "u8", "roi": np.s_[1:4, 2:, :-3]}, "--dtype u8 --roi 0:20,2:14,1:4"),
    ],
)
def test_results_have_the_bytes_of_the_command(step, name, keywords, flags):
    np.savetxt("angles.txt", ANGLES)
    np.save("flat.npy", noise()[0] + 20)
    expected = step(name, noise(), *flags.split(), "--backend", "cpu")
    function = getattr(lm, name)
    assert_same(function(noise(), **keywords), expected)
    assert_same(function("in.npy", **keywords), expected)
    assert function(noise(), "ours.npy", **keywords) == Path("ours.npy")
    assert Path("ours.npy").read_bytes() == Path("out.npy").read_bytes()


def test_a_chain_is_lazy_and_runs_as_one_job(lamella):
    lamella(
        "phantom", "out.npy", "--size", "24,20,12", "--noise", 0.1, "+", "denoise", "+", "bin", "--factor", 2
    )
    start = lm.Chain().phantom(size=(12, 20, 24), noise=0.1)
    chain = start.denoise().bin(factor=2)
    assert (start.shape, chain.shape) == ((12, 20, 24), (6, 10, 12))
    assert repr(chain) == "Chain().phantom(size=(12, 20, 24), noise=0.1).denoise().bin(factor=2)"
    assert chain.plan("never.mrc")["dry_run"] and not os.path.exists("never.mrc")

    for result in chain.run(), np.asarray(chain), lm.bin(start.denoise(), factor=2):
        assert_same(result, np.load("out.npy"))
    assert [step["name"] for step in lm.last_report()["steps"]] == ["phantom", "denoise", "bin"]

    data = np.zeros((4, 4))
    later = lm.Chain(data).bin(factor=4)
    data += 3
    assert later.run().tolist() == [[3]]


def test_reports_and_descriptions_are_in_numpys_order():
    mrcfile.write("in.mrc", noise(), voxel_size=(1, 2, 3))
    info = lm.info("in.mrc")
    assert (info["size"], info["voxel_size"], info["dtype"]) == ([9, 14, 23], [3, 2, 1], "float32")
    lm.Chain("in.mrc").mask(radius=3).bin(factor=(1, 2, 3)).run()
    report = lm.last_report()
    assert (report["steps"][0]["center"], report["steps"][1]["factor"]) == ([4, 7, 11], [1, 2, 3])
    assert report["output"]["size"] == [9, 7, 7]
    assert "cpu" in [device["backend"] for device in lm.devices()["devices"]]


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdg", ">i2", ">f8"])
def test_any_real_dtype_is_read(dtype):
    data = (noise() * 10 - 20).clip(0).astype(dtype)
    assert_same(lm.denoise(data, **QUICK), lm.denoise(data.astype(np.float32), **QUICK))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, ">f4", np.uint8])
def test_out_gets_the_result_in_its_own_type_and_strides(dtype):
    expected = lm.denoise(noise(), **QUICK)
    whole = np.zeros((23, 28, 9), dtype)
    out = whole[:, ::-2].T
    assert lm.denoise(noise(), out=out, **QUICK) is out
    assert np.array_equal(out, expected if out.dtype.kind == "f" else np.rint(expected))
    assert not whole[:, ::2].any()


def test_any_strides_are_read():
    data = noise()
    unaligned = np.zeros(data.shape, [("pad", "u1"), ("value", "f4")])["value"]
    unaligned[...] = data
    views = [data.T, data[::-1, ::2, ::-3], unaligned, np.broadcast_to(data[0, 0], data.shape)]
    for view in [*views, np.broadcast_to(np.float32(2), (3, 4, 5))]:
        assert_same(lm.denoise(view, **QUICK), lm.denoise(view.copy(), **QUICK))


def test_raw_files_take_numpys_types_and_order():
    noise().astype(np.uint16).tofile("in.raw")
    for dtype in np.uint16, "uint16", "u16":
        assert_same(lm.convert("in.raw", raw_size=(9, 14, 23), raw_dtype=dtype), noise().astype(np.uint16))


def test_only_a_copy_warns_that_wide_values_are_rounded():
    lm.reconstruct(noise().astype(float), angles=ANGLES, center=11, flat=np.full((14, 23), 20.0))
    with pytest.warns(lm.Notice, match="24 significant bits"):
        lm.convert(np.arange(4) + 2**40, dtype=np.int64)


def test_memory_maps_datasets_and_lists():
    expected = lm.denoise(noise(), **QUICK)
    np.save("in.npy", noise())
    out = np.lib.format.open_memmap("out.npy", "w+", np.float32, expected.shape)
    lm.denoise(np.load("in.npy", mmap_mode="r"), out=out, **QUICK)
    assert_same(np.load("out.npy"), expected)
    assert_same(lm.denoise(noise().tolist(), **QUICK), expected)
    with h5py.File("both.h5", "w") as file:
        file["in"] = noise()
        lm.denoise(file["in"], out=file.create_dataset("out", expected.shape, "f4"), **QUICK)
    assert_same(lm.convert("both.h5:/out"), expected)


def test_out_may_not_map_the_bytes_that_are_read():
    data = noise()
    np.save("both.npy", [data, data])
    np.save("one.npy", data)
    read, written = np.load("both.npy", mmap_mode="r"), np.load("both.npy", mmap_mode="r+")
    for source, out in [(read[1], written[1, ::-1]), ("one.npy", np.load("one.npy", mmap_mode="r+"))]:
        with pytest.raises(lm.UsageError, match="overlap in .*npy"):
            lm.denoise(source, out, weight=1)
    expected = lm.denoise(data, weight=1)
    assert_same(lm.denoise(read[0], written[1], weight=1), expected)
    assert_same(lm.denoise("one.npy", np.load("one.npy", mmap_mode="c"), weight=1), expected)


def test_buffers_are_read_and_long_doubles_do_not_overflow():
    assert_same(lm.convert(memoryview(noise())), noise())
    with pytest.raises(lm.DataError, match="too large for float32"):
        lm.convert(np.full(3, 1e300, np.longdouble), nan="zero")


def test_only_what_takes_raw_files_suggests_their_options():
    Path("particles.star").write_text("data_particles\n")
    with pytest.raises(lm.FormatError, match="not an MRC.*raw_size"):
        lm.convert("particles.star")
    for function in lm.ctf, lm.frames:
        with pytest.warns(lm.Notice), pytest.raises(lm.ItemsError, match="not an MRC.*check the name"):
            function("particles.star", out="results", pixel_size=1)


def test_the_result_keeps_the_number_of_axes():
    image = noise()[0]
    expected = lm.denoise(image[None], **QUICK)
    assert expected.shape == (1, 14, 23)
    assert_same(lm.denoise(image, **QUICK), expected[0])
    assert_same(lm.denoise(image[None, None, None], **QUICK), expected[None, None])
    assert_same(lm.denoise(noise()[None, ..., None], **QUICK), lm.denoise(noise(), **QUICK)[None, ..., None])
    assert lm.bin(image[0], factor=2).shape == (11,)
    assert lm.phantom(size=(14, 23)).shape == (14, 23)
    assert lm.convert(lm.convert(image, "image.tif")).shape == (14, 23)


def test_an_image_has_a_sinogram():
    image = lm.phantom(size=(64, 64))
    sinogram = lm.project(image, angle_range=(0, 180), views=100)
    assert sinogram.shape == (100, 64)
    assert sinogram[0] == pytest.approx(image.sum(axis=0), abs=1e-4)
    result = lm.reconstruct(sinogram, angle_range=(0, 180))
    assert_same(result, lm.reconstruct(sinogram[:, None], angle_range=(0, 180))[0])
    assert np.corrcoef(result.ravel(), image.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    "roi", [np.s_[2:5], np.s_[..., -4:], np.s_[3, 1:99], np.s_[:, -1, 2:3], np.s_[1, 2, 3]]
)
def test_a_region_is_an_index(roi):
    assert_same(lm.denoise(noise(), roi=roi, **QUICK), lm.denoise(noise(), **QUICK)[roi])


def test_a_region_of_an_image_starts_with_its_rows():
    assert_same(lm.convert(noise()[0], roi=[(2, 5)]), noise()[0, 2:5])


class Lent:
    """Another library's array, as far as the array API standard asks."""

    float32, device = np.float32, "cpu"

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array_namespace__(self):
        return self

    def empty(self, shape, dtype, device):
        return type(self)(np.empty(shape, dtype))


class LentTheOldWay(Lent):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream: array.__dlpack__()


@pytest.mark.parametrize("kind", [Lent, LentTheOldWay])
def test_dlpack_gives_the_same_kind_back_and_holds_nothing(kind):
    data = (noise() * 100).astype(np.int16)[::2].T
    result = lm.denoise(kind(data), **QUICK)
    assert type(result) is kind
    assert_same(result.array, lm.denoise(data, **QUICK))
    alive = weakref.ref(data), weakref.ref(result.array)
    gc.disable()
    try:
        del data, result
        assert [ref() for ref in alive] == [None, None]
    finally:
        gc.enable()


def test_frames_and_ctf_take_arrays_and_files(lamella):
    frames, path, defocus = movie()
    np.save("movie.npy", frames)
    mrcfile.write("movie.mrc", frames.astype(np.int8))
    [theirs] = lamella.json("frames", "movie.mrc", "--out", "theirs", "--pixel-size", 2, "--backend", "cpu")[
        "items"
    ]
    expected = mrcfile.read("theirs/movie.mrc")

    assert_same(lm.frames(frames, pixel_size=2), expected)
    [item] = lm.last_report()["items"]
    assert cryo_movies.shift_error(np.array(item["shifts"])[:, ::-1], path) < 0.1
    assert item["defocus_u"] == theirs["defocus_u"]
    assert_same(lm.frames("movie.mrc", pixel_size=2, no_ctf=True), expected)

    whole, odd, even = lm.frames(frames, pixel_size=2, no_ctf=True, halves=True)
    assert_same(whole, expected)
    assert odd + even == pytest.approx(whole, abs=1e-3) and not np.array_equal(odd, even)

    [item] = lm.frames(Path().glob("movie.mrc"), out="ours", pixel_size=2)
    assert Path(item["output"]).read_bytes() == Path("theirs/movie.mrc").read_bytes()

    [fit] = lm.ctf(expected, pixel_size=2)
    assert [fit["defocus_u"], fit["defocus_v"]] == pytest.approx(defocus[:2], abs=150)
    theirs = lamella.json("ctf", "ours/movie.mrc", "--out", "their_fits", "--backend", "cpu")["items"]
    assert lm.ctf("ours/*.mrc", out="our_fits") == theirs == [fit | {"file": "ours/movie.mrc"}]
    their_files, our_files = (
        {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        for folder in ("their_fits", "our_fits")
    )
    assert our_files == their_files and len(our_files) > 1

    mrcfile.write("blank.mrc", np.ones_like(expected))
    with pytest.raises(lm.ItemsError, match=r"blank.mrc \(\w") as caught, pytest.warns(lm.Notice):
        lm.ctf(["blank.mrc", "ours/movie.mrc"], pixel_size=2)
    assert [item["status"] for item in caught.value.items] == ["failed", "ok"]


def test_threads_run_their_own_jobs():
    def work(seed):
        result = lm.denoise(noise((20, 30, 40), seed), weight=seed + 1, iterations=20)
        return result.tobytes(), lm.last_report()["steps"][0]["weight"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, range(12)))
    assert together == [work(seed) for seed in range(12)]


def test_devices_stay_open_until_they_are_released():
    def threads():
        return set(os.listdir("/proc/self/task"))

    lm.release()
    before = threads()
    lm.bin(noise(), factor=2, threads=4)
    opened = threads() - before
    lm.bin(noise(), factor=2, threads=4)
    kept = opened & threads()
    assert len(kept) >= 3
    lm.release()
    assert len(kept & threads()) < 3


def test_a_call_inherits_no_settings(monkeypatch):
    def workers(**keywords):
        lm.bin(noise(), factor=2, **keywords)
        return len(lm.last_report()["devices"])

    assert (workers(devices=(0, 0)), workers()) == (2, 1)
    monkeypatch.setenv("LAMELLA_DEVICES", "0,0,0")
    assert (workers(), workers(devices=0)) == (3, 1)
    monkeypatch.delenv("LAMELLA_DEVICES")
    assert workers() == 1
