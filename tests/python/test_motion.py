"""Motion correction, judged by movies whose motion is known."""

import json

import cryo_movies as sim
import mrcfile
import numpy as np
import pytest
from scipy import fft


@pytest.fixture
def correct(lamella):
    """Gives a movie's item, with its sum as "sum" unless it failed."""

    def run(frames, *options):
        mrcfile.write(lamella.folder / "movie.mrc", frames.astype(np.float32), overwrite=True)
        common = ["--out", "out", "--pixel-size", 1, "--no-ctf", "--force", "--json"]
        done = lamella("frames", "movie.mrc", *common, *options, status=None)
        (item,) = json.loads(done.stdout)["items"]
        assert done.returncode == (item["status"] != "ok")
        if item["status"] == "ok":
            item["sum"] = mrcfile.read(lamella.folder / "out/movie.mrc").squeeze()
        return item

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.mark.parametrize(
    ("shape", "frames", "length", "counts"),
    [((1024, 1024), 10, 10, 1), ((384, 384), 20, 60, 1), ((401, 503), 3, 30, 1), ((256, 256), 200, 10, 0.1)],
)
def test_shifts_are_right_at_low_dose(correct, rng, shape, frames, length, counts):
    path = sim.drift(frames, rng, length, jitter=0.3 if counts == 1 else 0)
    item = correct(sim.movie(sim.specimen(shape, rng, 0.15), path, rng, counts))
    assert item["shifts"][0] == [0, 0]
    assert sim.shift_error(item["shifts"], path) < 0.2
    assert item["local_motion"] == 0 and item["hot_pixels"] == 0


@pytest.mark.parametrize(("grain", "length"), [(0, 3), (1, 30)])
def test_a_fixed_pattern_does_not_pin_the_shifts(correct, rng, grain, length):
    shape, path = (384, 384), sim.drift(16, rng, length, jitter=0.1)
    response = sim.specimen(shape, rng, 0.2, grain) + 0.1 * rng.standard_normal(shape[1])
    frames = sim.movie(sim.specimen(shape, rng, 0.15), path, rng, response=np.maximum(response, 0))
    frames[:, rng.integers(384, size=30), rng.integers(384, size=30)] = 60
    item = correct(frames)
    assert sim.shift_error(item["shifts"], path) < 0.2
    assert item["hot_pixels"] >= 30 and item["local_motion"] == 0


def test_a_faint_fine_specimen_that_moves_fast_is_found(correct, rng):
    path = sim.drift(20, rng, 30)
    item = correct(sim.movie(sim.specimen((256, 256), rng, 0.16, grain=0), path, rng))
    assert sim.shift_error(item["shifts"], path) < 0.2


def test_local_motion_sharpens_a_warped_movie(correct, rng):
    shape, path = (384, 384), sim.drift(10, rng)
    image = sim.specimen(shape, rng, 0.15)
    frames = sim.movie(image, path, rng, 2, sim.doming(shape, 4))
    rigid, local = correct(frames, "--rigid"), correct(frames)

    # Interpolation takes some of the finest noise, which must not count as sharpness.
    def slope(item):
        return np.polyfit(image[24:-24, 24:-24].ravel(), item["sum"][24:-24, 24:-24].ravel() / 20, 1)[0]

    assert slope(rigid) < 0.85 and slope(local) > 0.96
    assert rigid["local_motion"] == 0 < local["local_motion"]


@pytest.mark.parametrize(("binning", "voltage"), [(1, 300), (1.5, 200)])
def test_sums_follow_their_formulas(correct, lamella, rng, binning, voltage):
    height, width = shape = (123, 201)
    frames = sim.movie(sim.specimen(shape, rng, 0.2), sim.drift(7, rng, 5), rng, 30)
    item = correct(
        frames, "--rigid", "--halves", "--dose-per-frame", 3, "--bin", binning, "--voltage", voltage
    )

    fx, fy = sim.frequencies(shape)
    x, y = np.array(item["shifts"]).T[:, :, None, None]
    with np.errstate(divide="ignore"):
        critical = (0.245 * np.hypot(fx, fy) ** -1.665 + 2.81) * (0.8 if voltage == 200 else 1)
    weights = np.exp(-3 * np.arange(1, 8)[:, None, None] / (2 * critical))
    terms = fft.rfft2(frames.astype(float)) * np.exp(-2j * np.pi * (fx * x + fy * y))
    terms *= weights / np.sqrt(np.sum(weights**2, axis=0))

    rows, columns = round(height / binning), round(width / binning)
    kept = np.r_[: rows // 2 + 1, rows // 2 + 1 - rows : 0]
    for name, part in ("movie", terms), ("movie_odd", terms[::2]), ("movie_even", terms[1::2]):
        want = (
            fft.irfft2(part.sum(axis=0)[kept, : columns // 2 + 1], (rows, columns))
            * rows
            * columns
            / (height * width)
        )
        got = mrcfile.read(lamella.folder / f"out/{name}.mrc").squeeze()
        assert np.abs(got - want).max() < 0.005 * want.std()


def test_noise_fails_with_or_without_a_pattern(correct, rng):
    for frames, pattern in (3, 0), (30, 0), (12, 0.2):
        item = correct(rng.poisson(sim.specimen((200, 260), rng, pattern, 0).clip(0), (frames, 200, 260)))
        assert item["status"] == "failed" and "share no signal" in item["error"]


def test_a_drift_beyond_the_search_fails(correct, rng):
    path = np.linspace([0, 0], [112, 0], 12)
    item = correct(sim.movie(sim.specimen((256, 256), rng, 0.3), path, rng, 4))
    assert item["status"] == "failed" and "search limit" in item["error"]
