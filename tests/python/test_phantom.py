"""The phantom, against its definition worked out in NumPy."""

import mrcfile
import numpy as np
import pytest
import scipy.stats
import skimage.data

# Value, radii, centre, and turn about z in degrees.
ELLIPSOIDS = [
    (1.0, (0.69, 0.92, 0.81), (0, 0, 0), 0),
    (-0.8, (0.6624, 0.874, 0.78), (0, -0.0184, 0), 0),
    (-0.2, (0.11, 0.31, 0.22), (0.22, 0, 0), -18),
    (-0.2, (0.16, 0.41, 0.28), (-0.22, 0, 0), 18),
    (0.1, (0.21, 0.25, 0.41), (0, 0.35, -0.15), 0),
    (0.1, (0.046, 0.046, 0.05), (0, 0.1, 0.25), 0),
    (0.1, (0.046, 0.046, 0.05), (0, -0.1, 0.25), 0),
    (0.1, (0.046, 0.023, 0.05), (-0.08, -0.605, 0), 0),
    (0.1, (0.023, 0.023, 0.02), (0, -0.606, 0), 0),
    (0.1, (0.023, 0.046, 0.02), (0.06, -0.605, 0), 0),
]


@pytest.fixture
def phantom(lamella, tmp_path):
    def make(*options):
        lamella("phantom", "phantom.mrc", "--force", *options)
        volume = mrcfile.read(tmp_path / "phantom.mrc")
        return volume.reshape((-1, *volume.shape[-2:]))

    return make


def reference(size):
    """The volume, and where a surface passes so near a voxel's centre that rounding may decide."""
    z, y, x = np.ix_(*[(2 * np.arange(n) + 1) / n - 1 for n in size[::-1]])
    volume, in_doubt = np.zeros(size[::-1]), np.zeros(size[::-1], bool)
    for value, (a, b, c), (x0, y0, z0), degrees in ELLIPSOIDS:
        turned = ((x - x0) + 1j * (y - y0)) * np.exp(-1j * np.radians(degrees))
        level = (turned.real / a) ** 2 + (turned.imag / b) ** 2 + ((z - z0) / c) ** 2
        volume += value * (level <= 1)
        in_doubt |= abs(level - 1) < 1e-5
    return volume, in_doubt


def threefry(counter, seed):
    """Threefry-2x32 with 20 rounds, as the paper's loop."""
    keys = [seed & 0xFFFFFFFF, seed >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a = counter.astype(np.uint32) + np.uint32(keys[0])
    b = (counter >> np.uint64(32)).astype(np.uint32) + np.uint32(keys[1])
    for done, turn in enumerate([13, 15, 26, 6, 17, 29, 16, 24] * 2 + [13, 15, 26, 6], 1):
        a = a + b
        b = (b << np.uint32(turn) | b >> np.uint32(32 - turn)) ^ a
        if done % 4 == 0:
            n = done // 4
            a, b = a + np.uint32(keys[n % 3]), b + np.uint32(keys[(n + 1) % 3]) + np.uint32(n)
    return a, b


@pytest.mark.parametrize("size", [(97, 110, 83), (2100, 19, 3), (64, 64, 1), (1, 37, 41), (1, 1, 1)])
def test_geometry(phantom, size):
    got = phantom("--size", ",".join(map(str, size)))
    want, in_doubt = reference(size)
    assert got.shape == want.shape and got.min() >= 0 and got.max() <= 1
    assert in_doubt.mean() < 1e-3
    np.testing.assert_allclose(got[~in_doubt], want[~in_doubt], atol=1e-7)


def test_the_central_section_is_the_well_known_image(phantom):
    """scikit-image's has y upwards, and also shows the two spheres that here lie above the centre."""
    known = skimage.data.shepp_logan_phantom()[::-1]
    assert np.mean(abs(phantom("--size", "400,400")[0] - known) < 0.02) > 0.985


def test_short_sizes(phantom):
    assert phantom("--size", 5).shape == (5, 5, 5)
    assert phantom("--size", "5,7").shape == (1, 7, 5)


@pytest.mark.parametrize(
    "options", [[], ["--size", "4,0,4"], ["--size", 2**24], ["--size", 8, "--noise", -1]]
)
def test_bad_options(lamella, tmp_path, options):
    assert "--" in lamella.fails("phantom", "out.mrc", *options, status=2)
    assert not list(tmp_path.iterdir())


def test_noise_is_white_and_gaussian(phantom):
    """Each bound is five standard errors."""
    clean = phantom("--size", 160).astype(float)
    noise, other = ((phantom("--size", 160, "--noise", 2, "--seed", seed) - clean) / 2 for seed in (1, 2))
    error = 5 / np.sqrt(noise.size)
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(noise**power) - mean) < error * np.sqrt(variance)
    for sigmas in (1, 2, 3, 4):
        expected = noise.size * scipy.stats.norm.sf(sigmas)
        for tail in (noise > sigmas, noise < -sigmas):
            assert abs(tail.sum() - expected) < 5 * np.sqrt(expected)
    assert scipy.stats.kstest(noise.ravel()[::4], "norm").pvalue > 1e-4

    for partner in [other, *(np.roll(noise, lag, axis) for axis in range(3) for lag in (1, 2, 16))]:
        assert abs(np.mean(noise * partner)) < error
        assert abs(np.mean((noise**2 - 1) * (partner**2 - 1))) < 2 * error


def test_noise_is_keyed_by_the_whole_seed_and_a_64_bit_index(phantom, backend):
    published = threefry(np.zeros(1, np.uint64), 0)
    assert (published[0][0], published[1][0]) == (0x6B200159, 0x99BA4EFE)

    # An empty edge of the volume. The index passes 2^32 in the middle of the row.
    seed, columns, rows = 0x123456789ABCDEF, 60000, 70000
    z, y = divmod(2**32 // columns, rows)
    roi = f":,{y}:{y + 1},{z}:{z + 1}"
    size = f"{columns},{rows},100"
    got = phantom("--size", size, "--roi", roi, "--noise", 1, "--seed", seed, "--backend", backend).ravel()

    a, b = threefry(np.arange(columns, dtype=np.uint64) + np.uint64((z * rows + y) * columns), seed)
    uniform = (a * 256.0 + (b & 255) + 0.5) / 2**40
    want = np.sqrt(-2 * np.log(uniform)) * np.sin(np.pi * (((b >> 8) + 0.5) / 2**24 - 0.5))
    # Rounding `uniform` to float moves the squared radius by up to 2^-24.
    np.testing.assert_allclose(got * abs(got), want * abs(want), rtol=5e-6, atol=1e-7)


def test_every_back_end_and_split_gives_the_same_bytes(phantom, lamella, tmp_path, backend):
    options = ["--size", "2100,131,23", "--noise", 0.3, "--seed", 7]
    whole = phantom(*options, "--backend", "cpu")
    split = ["--backend", backend, "--memory", "1M", "--devices", "0,0,0"]
    assert lamella.json("phantom", "split.mrc", *options, *split)["boxes"] > 3
    assert (tmp_path / "split.mrc").read_bytes() == (tmp_path / "phantom.mrc").read_bytes()
    part = phantom(*options, "--backend", backend, "--roi", "7:2071,3:100,11:13")
    assert part.tobytes() == whole[11:13, 3:100, 7:2071].tobytes()
