"""Filtered back-projection of every kind of scan, and the search for the centre."""

import numpy as np
import pytest
import tifffile
import tomography as tomo

COLUMNS = 72


def turn(start, end, views, *, inclusive=False):
    return np.linspace(start, end, views, endpoint=inclusive)


def uneven(end, views):
    """Three times as dense at the start as at the end, and shuffled."""
    x = np.random.default_rng(0).permutation(views) / views
    return end * (x + x * x) / 2


class Scan:
    """The axis lands `shift` columns from the middle; a cone has its source `distance` voxels from it."""

    def __init__(self, angles, *, radius=32, shift=0.0, distance=0.0, pixel=1.0):
        self.angles, self.radius, self.cone = angles, radius, distance > 0
        self.center = (COLUMNS - 1) / 2 + shift
        pixel *= 2 if self.cone else 1
        self.vectors = tomo.orbit(
            angles, source_origin=distance, source_detector=2 * distance, pixel=pixel, shift=(shift, 0)
        )
        self.flags = ["--angles", "angles.txt", "--pixel-size", pixel, "--voxel-size", 1]
        self.flags += ["--source-origin", distance, "--source-detector", 2 * distance] if self.cone else []
        self.body = tomo.body(radius, 1e4)
        self.body = [(value, place * [1, 1, 0], axes, angle) for value, place, axes, angle in self.body]

    def project(self, rows=1):
        return tomo.project(self.body, self.vectors, COLUMNS, rows, cone=self.cone, rays=2)

    def run(self, step, lamella, *flags, projections=None, center=None):
        np.savetxt(lamella.folder / "angles.txt", self.angles)
        projections = self.project() if projections is None else projections
        size = f"{2 * self.radius},{2 * self.radius},1"
        return step(
            "reconstruct", projections, *self.flags, "--center", center or self.center, "--size", size, *flags
        )


def worst_error(volume, body):
    """Of the flat regions' means, each quadrant apart, so that errors of opposite sign cannot cancel."""
    size = volume.shape[::-1]
    x, y = np.moveaxis(tomo.grid(size)[..., :2], -1, 0)
    quadrants = 2 * (x > 0) + (y > 0)
    regions = tomo.flat_regions(tomo.voxels(body, size))
    assert len(regions) >= 3
    parts = [(value, region & (quadrants == i)) for value, region in regions for i in range(4)]
    return max(abs(volume[part].mean() / value - 1) for value, part in parts if part.sum() > 15)


SCANS = {
    "half turn": Scan(turn(0, 180, 110), shift=1.7),
    "half turn inclusive": Scan(turn(0, 180, 111, inclusive=True), shift=-2.4),
    "descending": Scan(turn(90, -90, 110)),
    "uneven": Scan(uneven(180, 160), shift=0.8),
    "repeated": Scan(np.r_[turn(0, 180, 110), np.zeros(15), turn(0, 180, 110)[:30]]),
    "three quarters": Scan(turn(0, 265, 150), shift=3.1),
    "turn inclusive": Scan(turn(0, 360, 161, inclusive=True), shift=-1.3),
    "two turns": Scan(turn(0, 720, 221)),
    "offset left": Scan(turn(0, 360, 300), radius=64, shift=-25.3),
    "offset right": Scan(turn(0, 360, 301), radius=64, shift=23.6),
    "wide pixels": Scan(turn(0, 180, 110), radius=44, pixel=1.3),
    "fan": Scan(turn(0, 360, 180), distance=100, shift=1.4),
    "uneven fan": Scan(uneven(360, 260), distance=100),
    "short fan": Scan(turn(0, 222, 140), distance=100, shift=-1.2),
    "short fan backwards": Scan(turn(40, -240, 160), distance=100, shift=2.2),
    "offset fan left": Scan(turn(0, 360, 300), radius=60, distance=200, shift=-24.4),
    "offset fan right": Scan(turn(0, -360, 300), radius=60, distance=200, shift=22.7),
}


@pytest.mark.parametrize("name", SCANS)
def test_attenuation_and_centre_are_right(step, lamella, name):
    scan = SCANS[name]
    volume = scan.run(step, lamella, center="auto")
    assert step.report["steps"][0]["center"] == pytest.approx(scan.center, abs=0.1)
    assert worst_error(volume, scan.body) < 0.01
    assert not step.report["notices"]


@pytest.mark.parametrize("cone", [{}, {"source_origin": 300, "source_detector": 450, "pixel": 1.5}])
def test_the_centre_is_found_from_a_sample_in_few_rows(step, cone):
    vectors = tomo.orbit(turn(0, 360, 60), shift=(-3.4, 0), **cone)
    scan = tomo.project(tomo.ball((9, 5, 24.5), 4), vectors, 48, 96, cone=bool(cone))
    flags = ["--source-origin", 300, "--source-detector", 450, "--pixel-size", 1.5] if cone else []
    step("reconstruct", scan, "--angle-range", "0,360", "--center", "auto", "--size", "4,4,1", *flags)
    assert step.report["steps"][0]["center"] == pytest.approx(23.5 - 3.4, abs=0.1)


@pytest.mark.parametrize("degrees", [360, 210])
def test_a_cone_is_right_off_its_mid_plane(step, degrees):
    body = tomo.body(30, 20)
    vectors = tomo.orbit(
        turn(0, degrees, 100), source_origin=300, source_detector=450, pixel=1.5, shift=(1.5, 0)
    )
    flags = ["--source-origin", 300, "--source-detector", 450, "--pixel-size", 1.5, "--center", 31]
    scan = tomo.project(body, vectors, 60, 36, cone=True)
    assert worst_error(step("reconstruct", scan, *flags, "--angle-range", f"0,{degrees}"), body) < 0.01


def test_laminography_keeps_what_is_constant_along_the_axis(step, lamella):
    scan, (c, s) = Scan(turn(0, 360, 140)), (np.cos(np.radians(30)), np.sin(np.radians(30)))
    ray, up = -scan.vectors[:, :3], scan.vectors[:, 9:].copy()
    scan.vectors[:, :3], scan.vectors[:, 9:] = c * ray + s * up, c * up - s * ray
    volume = scan.run(step, lamella, "--laminography", 30, projections=scan.project(rows=36))
    assert worst_error(volume, scan.body) < 0.01


def test_a_helix_has_the_right_scale_and_a_notice(step, lamella):
    scan = Scan(turn(0, 1080, 300), distance=300)
    scan.vectors[:, [2, 5]] += np.linspace(-15, 15, 300)[:, None]
    np.savetxt(lamella.folder / "helix.txt", scan.vectors)
    flags = ["--geometry", "cone", "--vectors", "helix.txt", "--size", "64,64,8"]
    assert worst_error(step("reconstruct", scan.project(rows=10), *flags), scan.body) < 0.02
    assert "helix" in step.report["notices"][0]


def test_a_limited_range_is_a_part_of_the_whole(step, lamella):
    angles = turn(0, 180, 90)
    first = Scan(angles[:30]).run(step, lamella)
    assert "lack 120 of the 180 degrees" in step.report["notices"][0]
    rest = Scan(angles[30:]).run(step, lamella)
    assert np.allclose(first + rest, Scan(angles).run(step, lamella), atol=1e-4)


def test_a_wide_sample_has_no_bright_rim(step, lamella):
    scan = Scan(turn(0, 180, 110), radius=36)
    scan.body = tomo.ball((0, 0, 0), 58)
    volume = scan.run(step, lamella)
    inside = volume[np.linalg.norm(tomo.grid((72, 72, 1)), axis=-1) < 35]
    assert 0.85 < inside.min() < inside.max() < 1.02


def test_filters_keep_the_mean_and_lower_the_noise_in_order(step, lamella):
    scan = SCANS["half turn"]
    clean = scan.project()
    noise = np.random.default_rng(1).normal(size=clean.shape).astype(np.float32)
    names = ["ramp", "shepp-logan", "cosine", "hamming", "hann", "parzen"]
    choices = [["--filter", name] for name in names] + [["--filter", "parzen", "--cutoff", 0.5]]
    spreads = [scan.run(step, lamella, *choice, projections=noise).std() for choice in choices]
    assert np.all(np.diff(spreads) < 0)
    masses = [scan.run(step, lamella, *choice, projections=clean).sum() for choice in choices]
    assert masses == pytest.approx([clean.sum() / len(clean)] * len(choices), rel=0.003)


def test_splits_and_back_ends_give_the_same_bytes(step, lamella, backend):
    scan = SCANS["short fan"]
    projections = np.random.default_rng(2).random((140, 1, COLUMNS), np.float32)
    whole = scan.run(step, lamella, "--backend", backend, projections=projections)
    flags = ["--backend", backend, "--roi", "9:30,35:64,0:1", "--devices", "0,0"]
    assert np.array_equal(scan.run(step, lamella, *flags, projections=projections), whole[:, 35:, 9:30])


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (0, "--angle-range 0,180 --center auto", "blank"),
        (1, "--angle-range 0,60 --center auto", "span 60 degrees"),
        (1, "--angle-range 0,180 --center 80", "beyond the detector"),
        (1, "--angle-range 0,180 --detector-tilt 90", "along the detector's rows"),
    ],
)
def test_what_cannot_be_done_is_refused(lamella, value, options, words):
    np.save(lamella.folder / "scan.npy", value * Scan(turn(0, 60, 40)).project())
    assert words in lamella.fails("reconstruct", "scan.npy", "out.npy", *options.split(), status=2)


def test_the_tooth_has_its_centre_and_its_mass(lamella, data):
    report = lamella.json("reconstruct", data / "ct/tooth/tooth.h5", "tooth.npy")
    assert report["steps"][0]["center"] == pytest.approx(296, abs=1)
    assert np.load(lamella.folder / "tooth.npy")[0].sum() == pytest.approx(289.4, rel=0.02)


@pytest.mark.parametrize(("first_column", "views"), [(0, 459), (200, 459), (0, 229)])
def test_the_neutron_scan_has_its_centre(step, data, first_column, views):
    counts = tifffile.imread(data / "ct/neutron360/sinogram_360_neutron_image.tif").astype(np.float32)
    flags = ["--angle-range", f"0,{views * 360 / 458}", "--flat", counts.max(), "--size", "8,8,1"]
    step("reconstruct", counts[:views, None, first_column:], *flags)
    assert step.report["steps"][0]["center"] + first_column == pytest.approx(244.8, abs=1)
