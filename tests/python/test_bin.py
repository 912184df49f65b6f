"""Binning, against its definitions in float64."""

import os

import mrcfile
import numpy as np
import pytest
import scipy.signal
import tifffile
from volumes import assert_same, random_volume

METHODS = ["mean", "lanczos", "fourier"]
LARGEST = np.finfo(np.float32).max


def mean(line, factor):
    count = line.shape[-1] // factor
    return line[..., : count * factor].reshape(*line.shape[:-1], count, factor).mean(-1)


def lanczos(line, factor):
    length = line.shape[-1]
    centers = np.arange(length // factor)[:, None] * factor + (factor - 1) / 2
    taps = np.floor(centers).astype(int) + np.arange(-3 * factor, 3 * factor + 2)
    distance = (taps - centers) / factor
    weights = np.sinc(distance) * np.sinc(distance / 3) * (abs(distance) < 3)
    return (line[..., taps.clip(0, length - 1)] * weights).sum(-1) / weights.sum(-1)


def fourier(line, factor):
    return scipy.signal.resample(line, round(line.shape[-1] / factor), axis=-1)


def reference(volume, factors, method):
    result = volume.astype(np.float64)
    shorten = {"mean": mean, "lanczos": lanczos, "fourier": fourier}[method]
    for axis, factor in zip((2, 1, 0), factors, strict=True):
        result = np.moveaxis(shorten(np.moveaxis(result, axis, -1), factor), -1, axis)
    return result


def assert_close(got, volume, factors, method):
    wanted = reference(volume, factors, method)
    assert got.shape == wanted.shape
    largest = float(abs(volume).max())
    if method == "mean":  # rounded once, give or take the judge's own error
        assert np.all(abs(got - wanted) <= 0.501 * np.spacing(abs(got)) + 1e-13 * largest)
    else:
        assert abs(got - wanted).max() <= 1e-6 * largest


def spelled(factor):
    return ",".join(map(str, np.atleast_1d(factor)))


@pytest.fixture
def binned(lamella, tmp_path):
    def run(volume, factor, method="mean", *options, backend="cpu"):
        np.save(tmp_path / "in.npy", volume)
        options = ("--factor", spelled(factor), "--method", method, "--backend", backend, *options)
        run.report = lamella.json("bin", "in.npy", "out.npy", "--force", *options)
        result = np.load(tmp_path / "out.npy")
        return result.reshape((1, 1, *result.shape)[-3:])

    return run


# Shape, and factors as x, y, z. Between them they reach every kernel, and more than one tile of each.
WHOLE = [
    ((9, 71, 263), (2, 2, 2)),
    ((3, 37, 4201), (2, 2, 1)),
    ((7, 53, 263), (3, 3, 3)),
    ((9, 71, 263), (4, 4, 4)),
    ((11, 19, 131), (1, 3, 5)),
    ((17, 17, 300), (8, 8, 8)),
    ((2, 5, 97), (32, 1, 2)),
    ((1, 1, 1009), (7, 1, 1)),
    ((13, 1, 1), (1, 1, 13)),
    ((41, 43, 1201), (33, 5, 3)),
]
FRACTIONAL = [((10, 12, 18), (1.5, 1.5, 2.5)), ((7, 31, 45), (2, 2, 2)), ((3, 20, 64), (1.001, 2.2, 1))]

# OpenCL compiles a transform for each length, which takes seconds on a CPU, so these share theirs.
FEW_LENGTHS = [((45, 64, 45), (1.4, 2, 1.4)), ((1, 64, 40000), (1, 1.42, 1))]


@pytest.mark.parametrize("method", ["mean", "lanczos"])
@pytest.mark.parametrize(("shape", "factors"), WHOLE, ids=spelled)
def test_whole_factors_give_the_same_right_bytes_everywhere(binned, backend, method, shape, factors):
    volume = random_volume("f4", shape)
    result = binned(volume, factors, method, backend=backend)
    assert_close(result, volume, factors, method)
    assert_same(result, binned(volume, factors, method))

    # A region that starts inside a vector, and not in the first slot of a ring.
    box = [
        slice(min(corner, n - 1), max(n - 2, min(corner + 1, n)))
        for corner, n in zip((1, 2, 19), result.shape, strict=True)
    ]
    roi = ",".join(f"{part.start}:{part.stop}" for part in box[::-1])
    assert_same(binned(volume, factors, method, "--roi", roi, backend=backend), result[tuple(box)])


def check_fourier(binned, backend, shape, factors):
    volume = random_volume("f4", shape)
    result = binned(volume, factors, "fourier", backend=backend)
    assert_close(result, volume, factors, "fourier")
    assert result.mean(dtype=float) == pytest.approx(volume.mean(dtype=float), abs=2e-7)


@pytest.mark.parametrize(("shape", "factors"), [*WHOLE, *FRACTIONAL], ids=spelled)
def test_fourier_crops_the_transform_and_keeps_the_mean(binned, shape, factors):
    check_fourier(binned, "cpu", shape, factors)


@pytest.mark.parametrize(("shape", "factors"), FEW_LENGTHS, ids=["volume", "several batches"])
def test_fourier_does_so_everywhere(binned, backend, shape, factors):
    check_fourier(binned, backend, shape, factors)


@pytest.mark.parametrize(("length", "count"), [(60, 20), (60, 15), (63, 14), (63, 21)])
def test_fourier_samples_slow_waves_and_drops_fast_ones(binned, length, count):
    def slow(turns):
        return np.cos(2 * np.pi * (count // 2) * turns + 0.4) + np.sin(2 * np.pi * turns)

    turns = np.arange(length) / length
    line = slow(turns) + np.cos(2 * np.pi * (count // 2 + 1) * turns)
    result = binned(line.astype("f4"), length / count, "fourier")
    np.testing.assert_allclose(result.ravel(), slow(np.arange(count) / count), atol=2e-6)


HUGE = [(64, 64, 64), (4096, 1, 1), (1, 1, 4096), (16, 16, 16), (63, 61, 59), (1, 100003, 1)]


@pytest.mark.parametrize("factors", [(2, 2, 1), (3, 3, 3), (4, 5, 1), (1, 7, 1), *HUGE], ids=spelled)
def test_a_mean_that_a_float_can_hold_is_exact(binned, backend, factors):
    random, shape = np.random.default_rng(1), factors[::-1]
    constants = [0.1, 1 - 2**-24, -1e-30, 65535, LARGEST, -LARGEST]
    blocks = [np.full(shape, value, "f4") for value in constants]
    for middle, spread in [(30001, 30000), (0, 2**23), (2.0**127, 0)]:
        offsets = random.integers(-spread, spread + 1, np.prod(shape) // 2) if spread else [2.0**126]
        values = np.zeros(np.prod(shape))
        values[: 2 * len(offsets)] = np.concatenate([offsets, np.negative(offsets)])
        blocks.append((middle + values).reshape(shape).astype("f4"))
        constants.append(middle)
    result = binned(np.concatenate(blocks, axis=2), factors, backend=backend)
    np.testing.assert_array_equal(result.ravel(), np.float32(constants))


@pytest.mark.parametrize("scale", [1e-41, 1, 1e38])
@pytest.mark.parametrize("factors", [(2, 2, 2), (3, 3, 3), (64, 64, 64)], ids=spelled)
def test_means_hold_at_both_ends_of_the_range(binned, backend, factors, scale):
    volume = (np.random.default_rng(2).uniform(-1, 3, (64, 64, 130)) * scale).astype("f4")
    result = binned(volume, factors, backend=backend)
    np.testing.assert_allclose(result, reference(volume, factors, "mean"), rtol=6.1e-8, atol=3e-45)
    assert_same(result, binned(volume, factors))


@pytest.mark.parametrize("method", ["lanczos", "fourier"])
def test_a_constant_stays_itself(binned, method):
    assert np.all(binned(np.full((9, 10, 11), 0.1, "f4"), (2, 3, 4), method) == np.float32(0.1))


@pytest.mark.parametrize("method", METHODS)
def test_a_single_factor_follows_the_shape(binned, method):
    for shape, options, factors in [
        ((1, 1, 12), (), [2, 1, 1]),
        ((1, 8, 12), (), [2, 2, 1]),
        ((6, 1, 12), (), [2, 1, 2]),
        ((1, 1, 1), (), [1, 1, 1]),
        ((4, 5, 5), ("--stack",), [2, 2, 1]),  # each image keeps its place, although 5 x 5 is not 4 x (2 x 2)
    ]:
        volume = random_volume("u2", shape)
        assert_close(binned(volume, 2, method, *options), volume, factors, method)
        assert binned.report["steps"][0]["factor"] == factors
    assert_close(binned(volume, (2, 5), method), volume, (2, 5, 1), method)


@pytest.mark.parametrize("method", METHODS)
def test_a_factor_of_one_copies(binned, backend, method):
    volume = random_volume("f4")
    assert_same(binned(volume, 1, method, backend=backend), volume)


@pytest.mark.parametrize(
    ("method", "shape", "factors"),
    [("fourier", (90, 100, 250), 1.5), ("lanczos", (96, 100, 250), 8), ("mean", (130, 128, 200), 64)],
)
def test_a_small_budget_runs_the_axes_in_turn(lamella, binned, method, shape, factors):
    volume = random_volume("f4", shape)
    roomy = binned(volume, factors, method)
    assert_close(roomy, volume, (factors,) * 3, method)
    options = ("--factor", factors, "--method", method, "--backend", "cpu", "--memory", 1)
    least = lamella.fails("bin", "in.npy", "other.npy", *options).split()[-1]
    assert_same(binned(volume, factors, method, "--memory", least), roomy)
    assert len(binned.report["plan"]) > 1 and binned.report["peak_device_bytes"] < volume.nbytes / 4


# ---- Placement ----


def write_map(path, volume, voxel, origin=(0, 0, 0), start=(0, 0, 0)):
    with mrcfile.new(path, volume.astype("f4")) as file:
        file.voxel_size, file.nstart, file.header.origin = voxel, start, origin


def centroid(path):
    """In angstroms, where a viewer shows it."""
    with mrcfile.open(path) as file:
        voxel, origin = np.array(file.voxel_size.item()), np.array(file.header.origin.item())
        corner = origin if origin.any() else voxel * file.nstart.item()
        weights = file.data.astype(float)
    return corner + voxel * [
        (index * weights).sum() / weights.sum() for index in np.indices(weights.shape)[::-1]
    ]


@pytest.mark.parametrize(
    ("method", "factor"), [("mean", "2,3,4"), ("lanczos", "2,3,4"), ("fourier", "2,3,4"), ("fourier", "1.7")]
)
@pytest.mark.parametrize(
    "place",
    [
        {},
        {"origin": (100.5, -20, 0)},
        {"start": (-31, 7, 0)},
        {"origin": (5, 6, 7), "start": (3, 4, 5)},
        {"origin": (-0.75, -2, -3.75), "start": (30, 40, 50)},  # the new origin of a mean is zero
    ],
    ids=lambda place: "+".join(place),
)
def test_the_result_overlays_its_source(lamella, tmp_path, method, factor, place):
    z, y, x = np.indices((70, 67, 61))
    blob = np.exp(-((x - 29.3) ** 2 + (y - 34.6) ** 2 + (z - 33.1) ** 2) / (2 * 5.5**2))
    write_map(tmp_path / "in.mrc", blob, (1.5, 2, 2.5), **place)
    lamella("bin", "in.mrc", "out.mrc", "--factor", factor, "--method", method)
    assert mrcfile.validate(tmp_path / "out.mrc")
    np.testing.assert_allclose(centroid(tmp_path / "out.mrc"), centroid(tmp_path / "in.mrc"), atol=2e-3)


def test_start_alone_places_the_result_where_it_can(lamella, tmp_path):
    write_map(tmp_path / "in.mrc", np.ones((8, 8, 8)), 1.35, start=(-4, 6, 0))
    lamella("bin", "in.mrc", "out.mrc", "--factor", 2, "--method", "fourier")
    with mrcfile.open(tmp_path / "out.mrc") as file:
        assert (file.nstart.item(), file.header.origin.item()) == ((-2, 3, 0), (0, 0, 0))
    assert lamella.json("info", "out.mrc")["voxel_size"] == [2.7, 2.7, 2.7]


@pytest.mark.parametrize(("voxel", "written"), [(0, 0), (1, 2)])
def test_an_unknown_voxel_size_stays_unknown(lamella, tmp_path, voxel, written):
    write_map(tmp_path / "in.mrc", np.ones((8, 8, 8)), voxel)
    lamella("bin", "in.mrc", "out.mrc", "--factor", 2)
    assert lamella.json("info", "out.mrc")["voxel_size"] is None
    with mrcfile.open(tmp_path / "out.mrc") as file:
        assert file.voxel_size.item() == (written,) * 3


def test_a_stack_keeps_its_sections_and_their_spacing(lamella, tmp_path):
    write_map(tmp_path / "in.mrc", np.ones((3, 8, 8)), 1.5)
    lamella("bin", "in.mrc", "out.mrc", "--factor", 4, "--stack")
    with mrcfile.open(tmp_path / "out.mrc") as file:
        assert file.is_image_stack() and file.data.shape == (3, 2, 2)
        assert (file.voxel_size.item(), file.header.origin.item()) == ((6, 6, 1.5), (2.25, 2.25, 0))


# ---- Chains, refusals and real data ----


@pytest.mark.parametrize(
    "chain",
    [
        "denoise --weight 0.2 --iterations 5 + bin --factor 2",
        "bin --factor 3 --method lanczos + denoise --iterations 5",
        "bin --factor 1.4,1 --method fourier + bin --factor 2 + bin --factor 3 --stack",
    ],
)
def test_a_chain_writes_the_file_that_separate_commands_do(lamella, tmp_path, backend, chain):
    write_map(tmp_path / "0.mrc", random_volume("f4", (23, 37, 45)), (1.0371, 0.83, 3.1), (0.1, 77.7, -3))
    steps = [step.split() for step in chain.split(" + ")]
    for i, (name, *options) in enumerate(steps):
        lamella(name, f"{i}.mrc", f"{i + 1}.mrc", *options, "--backend", backend)
    name, *rest = chain.split()
    lamella(name, "0.mrc", "chain.mrc", *rest, "--backend", backend)
    assert (tmp_path / "chain.mrc").read_bytes() == (tmp_path / f"{len(steps)}.mrc").read_bytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "needs a factor"),
        ("--factor 0", "--factor"),
        ("--factor 0.5 --method fourier", "--factor"),
        ("--factor 2,2,2,2", "--factor"),
        ("--factor 1.5", "use --method fourier"),
        ("--factor 2,1,1.5 --method lanczos", "use --method fourier"),
        ("--factor 9", "x axis, whose length is 8"),
        ("--factor 8.2 --method fourier", "x axis, whose length is 8"),
        ("--factor 2,2", "y axis, whose length is 1"),
        ("--factor 4", "--stack"),
        ("--factor 2,1,2 --stack", "leave one out"),
        ("--factor 2 --method cubic", "lanczos"),
    ],
)
def test_a_bad_option_is_refused(lamella, tmp_path, options, words):
    np.save(tmp_path / "in.npy", np.ones((3, 1, 8), "f4"))
    assert words in lamella.fails("bin", "in.npy", "out.mrc", *options.split(), status=2)
    assert os.listdir(tmp_path) == ["in.npy"]


def test_ringing_beyond_the_range_of_floats_is_refused(lamella, tmp_path):
    np.save(tmp_path / "in.npy", np.repeat(np.float32([0, LARGEST]), 32))
    for method in ("lanczos", "fourier"):
        assert "overflows" in lamella.fails("bin", "in.npy", "out.mrc", "--factor", 2, "--method", method)


def test_cuda_with_a_wrong_path_to_cufft_refuses_or_is_passed_over(lamella, tmp_path):
    mock = lamella.binary.parent / "tests/mock"
    if not (mock / "libcuda.so.1").exists():
        pytest.skip("the mock driver is not built")
    env = {"LD_LIBRARY_PATH": str(mock), "LAMELLA_CUFFT": str(tmp_path / "absent.so")}
    if "cuda" not in [device["backend"] for device in lamella.json("devices", env=env)["devices"]]:
        pytest.skip("this build has no code for the mock's card")
    volume = random_volume("f4")
    np.save(tmp_path / "in.npy", volume)
    command = ("bin", "in.npy", "out.npy", "--factor", 2, "--method", "fourier")
    assert "libcufft.so" in lamella.fails(*command, "--backend", "cuda", env=env)
    assert lamella.json(*command, env=env)["backend"] != "cuda"
    assert_close(np.load(tmp_path / "out.npy"), volume, (2, 2, 2), "fourier")
    report = lamella.json(*command, "--force", "--dry-run", env={**env, "LAMELLA_CUFFT": "off"})
    assert report["backend"] == "cuda" and "own kernels stand in" in report["notices"][0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["ct/qim3d/cement_128x128x128.tif", "cryo/mrcfile/EMD-3197.map"])
def test_real_volumes(lamella, tmp_path, data, backend, method, name):
    volume = (tifffile.imread if name.endswith(".tif") else mrcfile.read)(data / name)
    lamella("bin", data / name, "out.mrc", "--factor", 3, "--method", method, "--backend", backend)
    assert mrcfile.validate(tmp_path / "out.mrc")
    assert_close(mrcfile.read(tmp_path / "out.mrc"), volume, (3, 3, 3), method)
