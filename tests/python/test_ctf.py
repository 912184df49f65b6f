"""The CTF fit against simulated micrographs and CTFFIND. Its results files are in test_frames.py."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from cryo_ctf import Scope, filtered_noise, frequencies, micrograph
from PIL import Image

SHAPE = (512, 512)


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.fixture
def fit(lamella):
    """The items for one image or a stack."""

    def run(images, scope, *options, status=0):
        np.save(lamella.folder / "in.npy", images)
        return lamella.json("ctf", "in.npy", *scope.options(), *options, status=status)["items"]

    return run


def assert_agrees(item, scope, angstroms=100):
    """In every direction, which tests the angle as far as there is one."""
    assert item["defocus_u"] >= item["defocus_v"] and 0 <= item["angle"] < 180
    found = replace(scope, u=item["defocus_u"], v=item["defocus_v"], angle=item["angle"])
    directions = np.radians(np.arange(180))
    assert np.abs(found.defocus(directions) - scope.defocus(directions)).max() < angstroms


def assert_refused(item, words):
    assert item["status"] == "failed" and words in item["error"], item
    assert not {"defocus_u", "defocus_v", "angle", "score"} & item.keys()


@pytest.mark.parametrize(
    ("scope", "shape"),
    [
        (Scope(5200, 5000, 10), SHAPE),
        (Scope(20000, 20000), (333, 701)),
        (Scope(34500, 25500, 125, pixel=1.5, voltage=200), SHAPE),
        (Scope(60000, 57000, 179, pixel=3, voltage=120), SHAPE),
        (Scope(12000, 9000, 90, pixel=0.5, voltage=100), (1200, 1100)),
        (Scope(25000, 24000, 45, pixel=2, cs=0, amplitude_contrast=0.3), (900, 1500)),
    ],
)
def test_the_defocus_is_found(fit, rng, scope, shape):
    (item,) = fit(micrograph(rng, scope, shape, dose=300), scope)
    assert_agrees(item, scope)


def test_a_low_dose_is_enough(fit, rng):
    scope = Scope(30000, 28000, 70, pixel=2)
    (item,) = fit(micrograph(rng, scope, (2048, 2048), dose=2).astype(np.uint8), scope)
    assert_agrees(item, scope, 400)


def test_ice_edges_gradients_and_dead_lines_do_no_harm(fit, rng):
    scope = Scope(18000, 17000, 140, pixel=1.2)
    image = micrograph(rng, scope, (1024, 1024), dose=60, ice=100)
    y, x = np.indices(image.shape)
    image *= (1 + x / 3000) * np.where(np.hypot(x + 300, y - 100) < 900, 1, 0.7)
    image[:, 411] = image[77:80] = 0
    assert_agrees(fit(image, scope)[0], scope, 150)


def test_a_phase_shift_is_found_or_asked_for(fit, rng):
    scope = Scope(8000, 7500, 20, phase=55)
    image = micrograph(rng, scope, SHAPE, dose=1000)
    (item,) = fit(image, scope, "--phase-shift")
    assert_agrees(item, scope)
    assert item["phase_shift"] == pytest.approx(55, abs=5)
    assert_refused(fit(image, scope, status=1)[0], "--phase-shift")


def test_the_resolution_is_where_the_rings_end(fit, rng):
    scope = Scope()
    k = np.hypot(*frequencies(SHAPE, 1))
    for limit in 7, 3.3:
        rings = scope.transfer(*frequencies(SHAPE, 1)) * (k < 1 / limit)
        (item,) = fit(filtered_noise(rng, SHAPE, np.hypot(1, 2 * rings)).astype(np.float32), scope)
        assert item["resolution"] == pytest.approx(limit, rel=0.1)


def test_images_without_rings_fail(fit, rng):
    k = np.hypot(*frequencies(SHAPE, 1))
    noise = rng.standard_normal(SHAPE)
    cases = [
        (np.zeros(SHAPE), "blank"),
        (np.full(SHAPE, 1234.5), "blank"),
        (np.where(noise > 4, np.inf, noise), "not finite"),
        (noise, "no Thon rings"),
        (filtered_noise(rng, SHAPE, (k + 0.01) ** -1.5), "no Thon rings"),
        (filtered_noise(rng, SHAPE, np.exp(-300 * k**2)), "rings"),
        (micrograph(rng, Scope(), SHAPE, dose=300, ice=30, has_ctf=False), "no Thon rings"),
        (np.indices(SHAPE)[1], ""),
        (np.indices(SHAPE).sum(0) // 9 % 2, ""),
    ]
    items = fit(np.array([image for image, _ in cases], np.float32), Scope(), status=1)
    for item, (_, words) in zip(items, cases, strict=True):
        assert_refused(item, words)
    assert_refused(fit(noise[:40].astype(np.float32), Scope(), status=1)[0], "too few")


@pytest.mark.parametrize(("shape", "power", "dtype"), [((256, 256), 1, "f2"), ((255, 301), 2, "f4")])
def test_a_spectrum_is_not_taken_for_a_micrograph(fit, rng, shape, power, dtype):
    image = micrograph(rng, Scope(), shape)
    spectrum = np.abs(np.fft.fftshift(np.fft.fft2(image - image.mean()))) ** power
    (item,) = fit(spectrum.astype(dtype), Scope(), "--phase-shift", status=1)
    assert_refused(item, "give --spectrum")


@pytest.mark.parametrize("defocus", [2200, 95000])
def test_a_defocus_outside_the_range_fails_until_that_is_widened(fit, rng, defocus):
    scope = Scope(defocus, defocus, pixel=1.3)
    image = micrograph(rng, scope, SHAPE, dose=3000)
    assert_refused(fit(image, scope, status=1)[0], "outside the search limits")
    assert_agrees(fit(image, scope, "--defocus-range", "1000,150000")[0], scope, 200)


def test_back_ends_agree_and_threads_change_nothing(fit, rng, backend):
    scope = Scope(pixel=2)
    image = micrograph(rng, scope, (800, 900), dose=100)
    one, many = (fit(image, scope, "--backend", backend, "--threads", threads) for threads in (1, 5))
    assert one == many
    assert_agrees(one[0], scope)


def test_the_picture_shows_the_same_rings_on_both_sides(lamella, fit, rng):
    scope = Scope(9000, 6000, 30)
    fit(micrograph(rng, scope, (1024, 1024), dose=3000), scope, "--out", "out")
    (path,) = (lamella.folder / "out").glob("*.png")
    plane = np.asarray(Image.open(path).convert("L"), float)[:512]
    inside = np.abs(np.hypot(*np.indices((512, 256)) - 255.5) - 100) < 60
    spectrum, model = plane[:, :256], plane[::-1, :255:-1]
    assert np.corrcoef(spectrum[inside], model[inside])[0, 1] > 0.4
    assert np.corrcoef(spectrum[inside], model[::-1][inside])[0, 1] < 0.2


def test_real_spectra_agree_with_ctffind(lamella, data):
    folder = data / "cryo" / "spectra"
    optics = ["--voltage", 200, "--cs", 1.4, "--amplitude-contrast", 0.1]
    items = lamella.json("ctf", *sorted(folder.glob("*_PS.mrc")), "--spectrum", *optics)["items"]
    rows = csv.DictReader((folder / "reference.tsv").read_text().splitlines(), delimiter="\t")
    for item, row in zip(items, rows, strict=True):
        assert item["defocus_u"] == pytest.approx(float(row["defocus_u_A"]), abs=100)
        assert item["defocus_v"] == pytest.approx(float(row["defocus_v_A"]), abs=100)
        assert item["angle"] == pytest.approx(float(row["angle_deg"]), abs=5)


@pytest.mark.parametrize(
    "option",
    ["--defocus-range=5000", "--defocus-range=0.5,5", "--defocus-range=9e4,1e4", "--resolution-range=4,4"],
)
def test_a_range_that_makes_no_sense_is_refused(lamella, option):
    np.save(lamella.folder / "in.npy", np.zeros(SHAPE, np.float32))
    assert option.split("=")[0] in lamella.fails("ctf", "in.npy", "--pixel-size", 1, option, status=2)
