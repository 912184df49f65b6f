"""From counts to line integrals: flats and darks, dead pixels, zingers, rings and phase retrieval."""

import numpy as np
import pytest
import tifffile
import tomography as tomo
from scipy import ndimage

COLUMNS, VIEWS = 160, 180
MIDDLE = (COLUMNS - 1) / 2
PLAIN = ("--rings", 0, "--zingers", 0)


@pytest.fixture
def prepare(step, tmp_path):
    """The prepared projections of a half turn, as (view, row, column). Flats and darks may be images."""

    def run(projections, *options, center=None, **fields):
        for name, field in fields.items():
            if np.ndim(field):
                np.save(tmp_path / f"{name}.npy", np.asarray(field, np.float32))
            options += (f"--{name}", f"{name}.npy" if np.ndim(field) else field)
        center = (projections.shape[2] - 1) / 2 if center is None else center
        array = projections.astype(np.float32) if projections.dtype == float else projections
        return step(
            "reconstruct", array, "--method=none", "--angle-range=0,180", f"--center={center}", *options
        )

    return run


def sinogram(discs, center=MIDDLE, rays=3, views=VIEWS):
    """Discs are x, y, radius and attenuation."""
    t = np.radians(np.arange(views) * 180 / views)[:, None, None]
    u = np.arange(COLUMNS)[:, None] - center + (np.arange(rays) + 0.5) / rays - 0.5
    chords = [
        2 * value * np.sqrt(np.maximum(radius**2 - (u - x * np.cos(t) - y * np.sin(t)) ** 2, 0))
        for x, y, radius, value in discs
    ]
    return sum(chords).mean(2)


def sample(rows=1):
    """Line integrals that change with the view, the row and the column."""
    discs = [(4, -3, 65, 0.008), (20, 10, 14, 0.015), (-15, -25, 10, -0.006)]
    return sinogram(discs)[:, None] * (1 + 0.01 * np.arange(rows))[:, None]


def ringing(error):
    """The RMS of what an error in the projections leaves in a slice, but for a factor."""
    spectrum = np.abs(np.fft.rfft(error))
    return np.sqrt(np.mean(spectrum**2 * np.arange(spectrum.shape[-1])))


# ---- Flats and darks ----


def test_the_textbook_formula(prepare, backend):
    rng = np.random.default_rng(1)
    dark, flat = rng.uniform(90, 110, (5, 37)), rng.uniform(20000, 60000, (5, 37))
    counts = rng.integers(200, 65535, (21, 5, 37), np.uint16)
    result = prepare(counts, *PLAIN, "--backend", backend, flat=flat, dark=dark)
    assert np.abs(result + np.log((counts - dark) / (flat - dark))).max() < 1e-6


def test_flats_are_blended_by_their_place_among_the_views(prepare, tmp_path):
    truth = sample(2)[:30]
    keys = np.array([0] * 4 + [1] + [0] * 10 + [1, 1] + [0] * 12 + [1] + [0] * 4)
    beam = np.interp(np.arange(30), [3.5, 13.5, 25.5], [1000, 1500, 800])[:, None, None]
    frames = np.empty((len(keys), 2, COLUMNS))
    frames[keys == 0] = beam * np.exp(-truth)
    frames[keys == 1] = np.array([1000, 1400, 1600, 800])[:, None, None]
    np.savetxt(tmp_path / "keys.txt", keys, "%d")
    assert np.abs(prepare(frames, *PLAIN, "--keys=keys.txt") - truth).max() < 1e-6


@pytest.mark.parametrize("rows", [1, 12])
def test_dead_pixels_are_filled(prepare, step, rows):
    rng = np.random.default_rng(2)
    view, row, column = np.ogrid[:20, :rows, :COLUMNS]
    truth = 0.3 + 0.02 * view + 0.03 * row + 0.005 * column
    flat = np.full((rows, COLUMNS), 30000.0)
    flat[:, 70:73] = flat[5:7] = 100
    flat[rows // 4, [9, 20, 33, 50, 100]] = [0, 100, 102, 2000, -7]
    is_dead = flat < 30000
    counts = np.where(is_dead, rng.uniform(0, 4000, truth.shape), 100 + 29900 * np.exp(-truth))
    error = np.abs(prepare(counts, "--rings=0", flat=flat, dark=100) - truth)
    assert step.report["steps"][0]["dead_pixels"] == is_dead.sum()
    assert error.max() < 1e-5


def test_what_lies_outside_the_beam_repeats_its_edge(prepare):
    flat = np.where(np.arange(COLUMNS) < 130, 30000, 100 + np.arange(COLUMNS) % 5)[None]
    result = prepare(100 + (flat - 100) * np.exp(-sample()), *PLAIN, flat=flat, dark=100)
    assert (result[..., 130:] == result[..., 129:130]).all()


@pytest.mark.parametrize("rows", [1, 4])
def test_stray_zeros_take_their_neighbours_value(prepare, rows):
    truth = sample(rows)
    counts = 100 + 30000 * np.exp(-truth)
    counts[10, 0, 60] = counts[50] = 0
    counts[100:140, :, 90] = -20
    assert np.abs(prepare(counts, "--rings=0", flat=30100, dark=100) - truth).max() < 0.1


def test_a_shadow_without_counts_gets_half_a_count(prepare):
    counts = np.round(1000 * np.exp(-sinogram([(10, 5, 30, 1)])))[:, None].astype(np.uint16)
    result = prepare(counts, "--rings=0", flat=1000)
    assert np.abs(result + np.log(np.maximum(counts, 0.5) / 1000)).max() < 1e-5


def test_extreme_counts_stay_finite(prepare):
    counts = np.random.default_rng(3).choice([0, -3e38, 3e38, 1e-40, 1, 500], (40, 3, 50))
    result = prepare(counts, "--paganin=100", "--energy=20", "--distance=50", "--pixel-size=0.002", flat=1000)
    assert np.abs(result).max() < 31


def test_a_flat_below_the_dark_is_refused(lamella, tmp_path):
    for name, shape, value in [("in", (20, 2, 30), 50), ("flat", (2, 30), 10), ("dark", (2, 30), 100)]:
        np.save(tmp_path / f"{name}.npy", np.full(shape, value, np.uint16))
    words = "reconstruct in.npy out.npy --angle-range 0,180 --center 14 --flat flat.npy --dark dark.npy"
    assert "dark" in lamella.fails(*words.split())


# ---- Zingers ----


@pytest.mark.parametrize("rows", [1, 6])
def test_zingers_are_replaced_and_nothing_else(prepare, rows):
    rng = np.random.default_rng(4)
    clean = rng.poisson(20000 * np.exp(-sample(rows))).astype(np.uint16)
    counts = clean.copy()
    for view in range(0, VIEWS, 4):
        row, column, size = rows // 2, rng.integers(1, COLUMNS - 2), 1 + view % 8 // 4
        counts[view, row : row + size, column : column + size] = 65535
    hit = counts != clean
    change = prepare(counts, "--rings=0", flat=20000) - prepare(clean, *PLAIN, flat=20000)
    assert not change[~hit].any() and np.abs(change).max() < 0.15  # from 1.2; most at the sample's edge


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize(("photons", "gain"), [(2, 1), (30, 1), (30, 200), (50000, 1)])
def test_wires_gaps_and_noise_are_no_zingers(prepare, rows, photons, gain):
    discs = [(0, 0, 60, 0.02), (30, 20, 0.6, 2), (-20, 35, 0.8, -0.02), (3, 68, 0.5, 1), (0, -9, 9, 0.1)]
    mean = photons * np.exp(-sinogram(discs))[:, None].repeat(rows, 1)
    counts = (gain * np.random.default_rng(5).poisson(mean)).astype(np.uint16)
    changed = prepare(counts, "--rings=0", flat=gain * photons) != prepare(
        counts, *PLAIN, flat=gain * photons
    )
    assert changed.mean() <= (3e-4 if gain > 1 else 0)


# ---- Rings ----


def tube(x, y, radius, wall):
    return [(x, y, radius, 0.05), (x, y, radius - wall, -0.05)]


CLEAN = [
    [(0, 0, 50, 0.02)],
    [(0, 0, 75, 0.02)],
    [(0, 0, 120, 0.01)],
    *[[(0, 0, 50, 0.01), (0, 0, radius, 0.2)] for radius in (0.7, 1.5, 2.5, 5)],
    *[[(x / 4, x, radius, 0.2)] for x in (0.5, 1, 3, 10, 40) for radius in (0.6, 2)],
    *[tube(x / 2, x, 40.3, wall) for x in (0, 0.1, 0.5, 2) for wall in (0.7, 2, 5)],
]


@pytest.mark.parametrize(("center", "rays"), [(MIDDLE, 1), (82.3, 3), (30, 3)])
def test_ring_removal_leaves_clean_scans_alone(prepare, center, rays):
    truth = np.stack([sinogram(discs, center, rays) for discs in CLEAN], 1)
    change = np.abs(prepare(truth, "--rings=5", center=center) - truth).max((0, 2)) / truth.max((0, 2))
    assert change.max() < 1e-3, CLEAN[change.argmax()]


def test_a_clean_scan_reconstructs_truly_under_the_defaults(step):
    body = tomo.ball((0, 0, 0), 28, 0.02) + tomo.ball((0, 0, 0), 5, 0.03)
    counts = 40000 * np.exp(-tomo.project(body, tomo.orbit(np.arange(0, 180, 1.5)), 72, 5, rays=2))
    volume = step("reconstruct", counts, "--angle-range=0,180", "--flat=40000")
    regions = tomo.flat_regions(tomo.voxels(body, (72, 72, 5)), 2)
    assert len(regions) == 2
    for value, where in regions:
        assert volume[where].mean() == pytest.approx(value, rel=0.01)


def full(p, rng):
    p[..., [5, 40, 70, 77, 110]] += [0.05, -0.03, 0.2, 0.04, -0.1]


def wide(p, rng):
    p[..., 45:50] += 0.05
    p[..., 120:123] -= 0.08


def everywhere(p, rng):
    p += rng.normal(0, 0.02, COLUMNS)


def partial(p, rng):
    p[50:110, :, 35] += 0.15
    p[:70, :, 125:127] -= 0.15


def unresponsive(p, rng):
    p[..., 79] = 0.2
    p[..., 100:104] = 3


def fluctuating(p, rng):
    p[..., 120] += rng.normal(0, 0.3, p.shape[:2])


@pytest.mark.parametrize(
    ("spoil", "most"),
    [(full, 0.1), (wide, 0.1), (everywhere, 0.35), (partial, 0.15), (unresponsive, 0.02), (fluctuating, 0.1)],
)
def test_each_kind_of_stripe_goes(prepare, spoil, most):
    rng = np.random.default_rng(6)
    truth = sample() + rng.normal(0, 0.005, (VIEWS, 1, COLUMNS))
    striped = truth.copy()
    spoil(striped, rng)
    assert ringing(prepare(np.exp(-striped), flat=1) - truth) < most * ringing(striped - truth)


def test_a_wider_stripe_needs_its_width(prepare):
    truth = sample()
    striped = truth + 0.1 * (np.abs(np.arange(COLUMNS) - 40) < 6)
    assert np.abs(prepare(striped, "--rings=5") - truth).max() > 0.09
    assert np.abs(prepare(striped, "--rings=11") - truth).max() < 0.005


# ---- Phase retrieval ----


def paganin(transmission, length):
    """The textbook filter, on images whose edges go on far beyond its reach."""
    pad = int(16 * length) + 200
    padded = np.pad(transmission, [(0, 0), (pad, pad), (pad, pad)], "edge")
    k2 = np.add.outer(np.fft.fftfreq(padded.shape[1]) ** 2, np.fft.rfftfreq(padded.shape[2]) ** 2)
    spectrum = np.fft.rfft2(padded) / (1 + (2 * np.pi * length) ** 2 * k2)
    return np.fft.irfft2(spectrum, padded.shape[1:])[:, pad:-pad, pad:-pad]


def compare_phase(prepare, rows, length, *options):
    energy_kev, distance_mm, pixel_mm = 25, 80, 0.002
    wavelength_mm = 6.62607015e-34 * 299792458 / (energy_kev * 1602.176634e-19) * 1e3
    ratio = (length * pixel_mm) ** 2 * 4 * np.pi / (wavelength_mm * distance_mm)
    transmission = np.random.default_rng(7).uniform(0.3, 1, (2, rows, 70))
    transmission[:, rows // 3 :, 20:50] *= 0.1
    physics = f"--paganin={ratio} --energy={energy_kev} --distance={distance_mm} --pixel-size={pixel_mm}"
    result = prepare(5000 * transmission, *PLAIN, *physics.split(), *options, flat=5000)
    assert np.abs(np.exp(-result) - paganin(transmission, length)).max() < 5e-5


@pytest.mark.parametrize(("rows", "length"), [(1, 3), (2, 1), (90, 0.3), (90, 1), (260, 10), (40, 25)])
def test_phase_retrieval_is_the_textbook_filter(prepare, rows, length):
    compare_phase(prepare, rows, length)


def test_phase_retrieval_on_each_back_end(prepare, backend):
    compare_phase(prepare, 90, 3, "--backend", backend)


# ---- Real scans ----


def ring_strength(image, inner, outer):
    """The fine detail of the median round each circle, on each half of the slice."""
    angle, radius = np.ogrid[0 : 2 * np.pi : 720j, inner:outer]
    points = (len(image) - 1) / 2 + radius * np.array([np.sin(angle), np.cos(angle)])
    profiles = np.median(ndimage.map_coordinates(image, points, order=1).reshape(2, 360, -1), 1)
    return profiles - ndimage.median_filter(profiles, (1, 9), mode="nearest")


def test_the_neutron_scan_loses_its_rings(step, data):
    counts = tifffile.imread(data / "ct/neutron360/sinogram_360_neutron_image.tif")[:-1, None]
    options = (counts.astype(np.uint16), "--angle-range=0,360", "--flat=47000")
    before, after = (ring_strength(step("reconstruct", *options, f"--rings={n}")[0], 10, 140) for n in (0, 5))
    assert np.abs(after).max() < 0.2 * np.abs(before).max()


def test_the_tooth_loses_its_rings_and_keeps_its_mass(lamella, data, tmp_path):
    slices = []
    for width in (0, "auto"):
        lamella("reconstruct", data / "ct/tooth/tooth.h5", f"{width}.npy", f"--rings={width}")
        slices.append(np.load(tmp_path / f"{width}.npy")[0])
    inside = np.hypot(*np.ogrid[-319.5:320, -319.5:320]) < 290
    assert slices[1][inside].sum() == pytest.approx(289.4, rel=0.02)
    before, after = (ring_strength(image, 200, 290).std() for image in slices)
    assert after < 0.4 * before
