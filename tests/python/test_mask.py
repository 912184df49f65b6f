"""The mask, against its definition worked out in float64."""

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile

EDGES = [(0, "gauss"), (0, "cosine"), (0.3, "gauss"), (4, "gauss"), (0.7, "cosine"), (6.5, "cosine")]


def read_map(radii, theta, phi):
    rows, columns = radii.shape
    v, u = theta / np.pi * rows - 0.5, phi / (2 * np.pi) * columns - 0.5
    j, i = np.floor(v).astype(int), np.floor(u).astype(int)
    return sum(
        wj * wi * radii[np.clip(j + dj, 0, rows - 1), (i + di) % columns].astype(float)
        for dj, wj in [(0, 1 - (v - j)), (1, v - j)]
        for di, wi in [(0, 1 - (u - i)), (1, u - i)]
    )


def beyond(shape, radius, center=None, flat=False, start=(0, 0, 0)):
    """L - R. `shape` is in NumPy's order; `center` and `start` are x, y, z."""
    center = [*(center or []), *[n // 2 for n in shape[::-1]][len(center or []) :]]
    dz, dy, dx = np.meshgrid(
        *[np.arange(n) + s - c for n, s, c in zip(shape, start[::-1], center[::-1], strict=True)],
        indexing="ij",
    )
    flat = flat or shape[0] == 1
    dz = 0 * dz if flat else dz
    if np.ndim(radius):
        theta = np.full(shape, np.pi / 2) if flat else np.arctan2(np.hypot(dx, dy), dz)
        radius = read_map(radius, theta, np.arctan2(dy, dx))
    return np.sqrt(dx**2 + dy**2 + dz**2) - radius


def weights(t, soft=0, edge="gauss"):
    t = np.maximum(t, 0)
    if soft == 0:
        return np.maximum(0, 1 - t)
    return (
        np.exp(-((t / soft) ** 2)) if edge == "gauss" else (1 + np.cos(np.pi * np.minimum(t / soft, 1))) / 2
    )


def tolerance(soft, radii=0):
    """Rounding of m itself, 1e-6 voxels in L, and 5e-7 radians in each angle."""
    error = 1e-6
    if np.ndim(radii):
        error += 5e-7 * abs(np.diff(radii, axis=0)).max(initial=0) * radii.shape[0] / np.pi
        error += 5e-7 * abs(radii - np.roll(radii, 1, axis=1)).max() * radii.shape[1] / (2 * np.pi)
    return 4e-7 + error / (soft or 1)


def listed(values):
    return ",".join(map(str, values))


@pytest.fixture
def mask(lamella, tmp_path, backend):
    """Masks a volume, or ones of a shape. Every back end must give the CPU's bytes."""

    def run(volume, radius, *options):
        np.save(tmp_path / "in.npy", np.ones(volume, "f4") if isinstance(volume, tuple) else volume)
        if np.ndim(radius):
            np.save(tmp_path / "map.npy", radius)
        size = ["--radius-map", "map.npy"] if np.ndim(radius) else ["--radius", radius]
        for name in {backend, "cpu"}:
            lamella("mask", "in.npy", f"{name}.npy", *size, *options, "--backend", name, "--force")
        result = np.load(tmp_path / f"{backend}.npy")
        assert result.tobytes() == np.load(tmp_path / "cpu.npy").tobytes()
        return result.reshape((-1, *result.shape[-2:]))

    return run


def random_map(shape, low=5, high=14):
    return np.random.default_rng(shape).uniform(low, high, shape).astype("f4")


@pytest.mark.parametrize("soft, edge", EDGES)
def test_a_sphere_follows_the_definition(mask, soft, edge):
    for shape, center in [
        ((37, 41, 70), None),
        ((20, 33, 50), (30.25, 11.7, -3.1)),
        ((1, 64, 45), (20.5, 30.5)),
    ]:
        place = ["--center", listed(center)] if center else []
        m = mask(shape, 12.3, "--soft", soft, "--edge", edge, *place)
        t = beyond(shape, 12.3, center)
        assert abs(m - weights(t, soft, edge)).max() < tolerance(soft)
        assert (m[t <= 0] == 1).all() and m.min() >= 0 and m.max() == 1
        if soft == 0 or edge == "cosine":
            assert not m[t >= (soft or 1)].any()


def test_values_are_multiplied_once_and_zeros_have_no_sign(mask):
    volume = np.random.default_rng(1).normal(size=(19, 30, 43)).astype("f4")
    options = ["--soft", 3, "--edge", "cosine"]
    m = mask(volume.shape, 8, *options)
    assert mask(volume, 8, *options).tobytes() == np.where(m > 0, volume * m, np.float32(0)).tobytes()


def test_a_gaussian_has_no_step_and_keeps_its_tail(mask):
    m = mask((1, 1, 1000), 10, "--soft", 100, "--center", 0)
    wanted = weights(beyond(m.shape, 10, (0,)), 100)
    assert np.allclose(m[wanted > 1e-37], wanted[wanted > 1e-37], rtol=3e-5, atol=0)
    assert m[wanted <= 1e-37].max() < 1.1e-37


@pytest.mark.parametrize("radius", [0, 3, 5, 7, 9, 13])
def test_whole_lengths_are_decided_exactly(mask, radius):
    """An edge of no width shows the least error in L - R."""
    shape = (29, 29, 29)
    squares = ((np.indices(shape) - 14) ** 2).sum(axis=0)
    for size in radius, np.full((3, 5), radius, "f4"):
        assert np.array_equal(mask(shape, size, "--soft", 1e-20), squares <= radius**2)
    assert np.array_equal(mask(shape, radius + 1 - 1e-9, "--soft", 1e-20), squares < (radius + 1) ** 2)
    for width in 3, 7, 41 / 8:
        m = mask(shape, radius + 8 - width, "--soft", width, "--edge", "cosine")
        assert np.array_equal(m > 0, squares < (radius + 8) ** 2)


@pytest.mark.parametrize("scale", [1001, 100_003, 1_200_007])
def test_lengths_are_precise_far_from_the_centre(mask, scale):
    """The box's first voxel lies at (3, 4, 12) times the scale."""
    shape, center = (9, 20, 33), [-3 * scale, -4 * scale, -12 * scale]
    m = mask(shape, 13 * scale, "--center", listed(center), "--soft", 1e-20)
    assert m[0, 0, 0] == 1 and m.sum() == 1

    center, radius = [c + 0.37 for c in center], 13 * scale + 6.123
    for soft, edge in [(0, "gauss"), (2, "gauss"), (5, "cosine")]:
        m = mask(shape, radius, "--center", listed(center), "--soft", soft, "--edge", edge)
        assert abs(m - weights(beyond(shape, radius, center), soft, edge)).max() < tolerance(soft)
        assert ((m > 0.1) & (m < 0.9)).any()


def test_the_longest_axis(mask):
    n = 2**24
    m = mask(np.ones((1, 1, n), "u1"), n - 20.6, "--center", 0.3, "--soft", 5, "--roi", f"{n - 40}:")
    wanted = weights(beyond(m.shape, n - 20.6, (0.3, 0), start=(n - 40, 0, 0)), 5)
    assert abs(m - wanted).max() < tolerance(5)


# The last two are beyond the size of a texture on the CPU and on GPUs.
@pytest.mark.parametrize(
    "size", [(1, 1), (1, 2), (2, 1), (1, 7), (5, 1), (6, 9), (32, 64), (2, 140_000), (70_000, 3)]
)
def test_a_map_follows_the_definition(mask, size):
    radii = random_map(size)
    if max(size) > 100:
        j, i = np.indices(size)
        radii = (9 + 2 * np.cos(5 * j / size[0]) + 2 * np.sin(4 * np.pi * i / size[1])).astype("f4")
    for shape, center, soft, edge in [
        ((33, 35, 37), None, 0, "gauss"),
        ((30, 28, 40), (17.5, 12.01, 16.8), 3, "gauss"),
        ((1, 40, 41), (20.2, 19), 4, "cosine"),
    ]:
        place = ["--center", listed(center)] if center else []
        m = mask(shape, radii, "--soft", soft, "--edge", edge, *place)
        assert abs(m - weights(beyond(shape, radii, center), soft, edge)).max() < tolerance(soft, radii)


def test_a_large_map_radius_costs_no_precision(mask):
    radii, shape, center = random_map((4, 6), 5000, 5004), (12, 12, 12), (-2880, 2890.5, -2885)
    m = mask(shape, radii, "--center", listed(center))
    assert abs(m - weights(beyond(shape, radii, center))).max() < tolerance(0, radii)
    assert ((m > 0.1) & (m < 0.9)).any()


def test_the_centre_the_poles_and_the_seam(mask):
    radii = np.array([[2, 9, 9, 3], [4, 6, 7, 4.5], [1, 9, 9, 1.5]], "f4")
    m = mask((21, 21, 21), radii)

    def at(x, y, z):
        return m[10 + z, 10 + y, 10 + x]

    assert at(0, 0, 0) == 1
    assert [at(0, 0, z) for z in (2, 3, 4)] == [1, 0.5, 0]  # midway between 2 and 3
    assert [at(0, 0, -z) for z in (1, 2, 3)] == [1, 0.25, 0]
    assert [at(x, 0, 0) for x in (4, 5, 6)] == [1, 0.25, 0]  # the seam, between 4.5 and 4
    assert [at(-x, 0, 0) for x in (6, 7, 8)] == [1, 0.5, 0]
    assert [at(0, y, 0) for y in (5, 6)] == [1, 0]
    assert [at(0, -y, 0) for y in (5, 6, 7)] == [1, 0.75, 0]
    assert mask((3, 3, 3), 0 * radii).sum() == 1


def test_a_constant_map_is_the_sphere(mask):
    options = ["--soft", 2, "--center", "9.3,8,7.5"]
    assert np.array_equal(
        mask((16, 17, 18), np.full((3, 4), 5.25, "f4"), *options), mask((16, 17, 18), 5.25, *options)
    )


@pytest.mark.parametrize("radius", [7.5, random_map((3, 8))], ids=["sphere", "map"])
def test_a_stack_gets_the_mask_of_an_image(mask, radius):
    image = mask((1, 30, 31), radius, "--soft", 2, "--center", "14.5,13")
    for center in "14.5,13", "14.5,13,99":
        assert np.array_equal(
            mask((35, 30, 31), radius, "--soft", 2, "--center", center, "--stack"), image.repeat(35, 0)
        )


def test_extreme_sizes(mask):
    assert mask((3, 4, 5), 1e30).all() and mask((3, 4, 5), 0, "--soft", 1e30).min() == 1
    assert mask((3, 4, 5), np.array([[3e38, 9]], "f4")).min() == 1
    assert mask((3, 4, 5), 0, "--soft", 1e-300).sum() == 1
    assert mask((1, 1, 1), 0) == 1


@pytest.fixture
def volume(tmp_path):
    with mrcfile.new(tmp_path / "in.mrc", np.ones((12, 14, 16), "f4")) as file:
        file.voxel_size = 2.5
    return ["mask", "in.mrc", "out.mrc"]


def test_a_map_may_have_any_format_and_type(lamella, tmp_path, volume):
    radii = np.array([[3, 4, 5], [6, 5, 2]])
    mrcfile.write(tmp_path / "map.mrc", radii.astype("f2"))
    tifffile.imwrite(tmp_path / "map.tif", radii.astype("u1"))
    with h5py.File(tmp_path / "map.h5", "w") as file:
        file["radii"] = radii.astype("f8")
    for name in "map.mrc", "map.tif", "map.h5:/radii":
        step = lamella.json(*volume, "--radius-map", name, "--force")["steps"][0]
        assert (step["radius_map"], step["center"]) == (name, [8, 7, 6])
        with mrcfile.open(tmp_path / "out.mrc") as file:
            assert abs(file.data - weights(beyond((12, 14, 16), radii))).max() < tolerance(0, radii)
            assert file.voxel_size.x == 2.5


@pytest.mark.parametrize("value", [np.nan, np.inf, -0.5])
def test_a_bad_radius_in_a_map_is_named(lamella, tmp_path, volume, value):
    radii = random_map((3, 4))
    radii[2, 1] = value
    np.save(tmp_path / "map.npy", radii)
    assert "map.npy: the value at row 2, column 1" in lamella.fails(
        *volume, "--radius-map", "map.npy", "--nan", "zero"
    )
    assert not (tmp_path / "out.mrc").exists()


@pytest.mark.parametrize(
    "options, status, words",
    [
        ([], 2, "--radius R or --radius-map FILE"),
        (["--radius", 3, "--radius-map", "in.mrc"], 2, "give one"),
        (["--radius", -1], 2, "--radius"),
        (["--radius", 3, "--soft", -1], 2, "--soft"),
        (["--radius", 3, "--edge", "square"], 2, "cosine"),
        (["--radius", 3, "--center", 4], 2, "X,Y"),
        (["--radius", 3, "--center", f"{-(2**24)},0"], 2, "far side"),
        (["--radius-map", ""], 2, "empty"),
        (["--radius-map", "absent.mrc"], 1, "absent.mrc"),
        (["--radius-map", "in.mrc"], 1, "12 sections"),
    ],
)
def test_mistakes_are_refused(lamella, tmp_path, volume, options, status, words):
    assert words in lamella.fails(*volume, *options, status=status)
    assert not (tmp_path / "out.mrc").exists()
