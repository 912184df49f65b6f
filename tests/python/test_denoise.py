"""Denoising, judged by float64 NumPy and scikit-image.

The real volumes are cropped, since the reference takes minutes on the whole; LAMELLA_TEST_WHOLE=1 uses all.
"""

import functools
import os

import mrcfile
import numpy as np
import pytest
import tifffile
from skimage.restoration import denoise_tv_chambolle

REAL = {
    "cement": ("ct/qim3d/cement_128x128x128.tif", np.s_[40:76, 10:46, 50:86]),
    "microtubule": ("cryo/cylindra/13pf_MT.tif", np.s_[:, 80:116, 30:66]),
}


def minimise(f, weight, iterations=2500):
    """Beck and Teboulle's fast gradient projection, on the dual problem."""
    f = f.astype(np.float64)
    axes = range(f.ndim)
    head = [(slice(None),) * a + (slice(None, -1),) for a in axes]
    tail = [(slice(None),) * a + (slice(1, None),) for a in axes]

    def primal(p):
        u = f + p.sum(axis=0)
        for a in axes:
            u[tail[a]] -= p[a][head[a]]
        return u

    p, ahead, t = np.zeros((f.ndim, *f.shape)), np.zeros((f.ndim, *f.shape)), 1.0
    for _ in range(iterations):
        u = primal(ahead) / (4 * f.ndim)
        for a in axes:
            ahead[a][head[a]] += u[tail[a]] - u[head[a]]
        ahead *= weight / np.maximum(weight, np.sqrt(np.einsum("i...,i...", ahead, ahead)))
        t_next = (1 + np.sqrt(1 + 4 * t * t)) / 2
        p, ahead, t = ahead, ahead + (t - 1) / t_next * (ahead - p), t_next
    return primal(p)


def rms(a):
    return np.sqrt(np.mean(np.square(a, dtype=np.float64)))


def psnr(a, truth):
    return -20 * np.log10(rms(a - truth))


def blocks(shape, seed=0):
    """Steps and white noise."""
    steps = sum((axis * 3 // length) % 2 for axis, length in zip(np.indices(shape), shape, strict=True))
    return (steps + np.random.default_rng(seed).normal(0, 0.2, shape)).astype(np.float32)


@pytest.fixture
def denoise(lamella, tmp_path):
    """Gives the result and the step's report."""

    def run(f, *options):
        np.save(tmp_path / "in.npy", f)
        report = lamella.json("denoise", "in.npy", "out.npy", "--force", *options)
        return np.load(tmp_path / "out.npy").reshape(f.shape), report["steps"][0]

    return run


@functools.cache
def real_problem(data, name):
    path, crop = REAL[name]
    whole = tifffile.imread(data / path)
    f = whole if os.environ.get("LAMELLA_TEST_WHOLE") else whole[crop]
    weight = (float(whole.max()) - float(whole.min())) / 15
    return f, weight, minimise(f, weight)


@pytest.mark.parametrize("name", REAL)
def test_real_volumes_converge(denoise, data, name):
    f, weight, truth = real_problem(data, name)
    for iterations, limit in (50, 0.05), (500, 0.001):
        error = rms(denoise(f, "--weight", weight, "--iterations", iterations)[0] - truth) / rms(f - truth)
        print(f"{name}, {iterations} iterations: {error:.4%}")
        assert error <= limit


@pytest.mark.parametrize("name", REAL)
def test_scikit_image_agrees_with_the_reference(data, name):
    f, weight, truth = real_problem(data, name)
    theirs = denoise_tv_chambolle(f.astype(np.float64), weight, eps=0, max_num_iter=2500)
    print(f"{name}, scikit-image: {rms(theirs - truth) / rms(f - truth):.4%}")
    assert rms(theirs - truth) <= 0.005 * rms(f - truth)


@pytest.mark.parametrize("name", REAL)
def test_real_volumes_give_one_file_however_they_run(lamella, tmp_path, data, name, backend):
    job = "denoise", data / REAL[name][0], "--iterations", 11
    lamella(*job, "plain.mrc", "--backend", "cpu")
    report = lamella.json(*job, "split.mrc", "--backend", backend, "--memory", "6M", "--devices", "0,0")
    assert report["units"] > 1 and report["peak_device_bytes"] <= 6 << 20
    lamella(*job, "whole.mrc", "--backend", backend)
    for name in "split.mrc", "whole.mrc":
        assert (tmp_path / name).read_bytes() == (tmp_path / "plain.mrc").read_bytes()


@pytest.mark.parametrize(
    "shape", [(13, 17, 19), (1, 31, 37), (23, 1, 29), (29, 23, 1), (1, 1, 101), (53, 1, 1), (2, 2, 2)]
)
def test_awkward_shapes_converge(denoise, shape):
    f = blocks(shape)
    truth = minimise(f, 0.15, 1500)
    assert rms(denoise(f, "--weight", 0.15, "--iterations", 500)[0] - truth) <= 0.001 * rms(f - truth)


@pytest.mark.parametrize("value", [0, -3.7, 1e-12, 3e38])
@pytest.mark.parametrize("options", [(), ("--weight", 2), ("--lambda", 15)])
def test_a_constant_volume_is_unchanged(denoise, value, options):
    f = np.full((5, 6, 7), value, np.float32)
    assert np.array_equal(denoise(f, *options)[0], f)


def test_a_single_voxel_is_unchanged(denoise):
    assert denoise(np.float32([[[4.5]]]))[0] == 4.5


@pytest.mark.parametrize("scale", [1e-12, 1e12, 1e-25, 1e25])
@pytest.mark.parametrize("options", [(), ("--lambda", 15)])
def test_the_scale_of_the_data_does_not_matter(denoise, scale, options):
    f = blocks((20, 24, 28))
    plain, step = denoise(f, *options)
    scaled, scaled_step = denoise(f * np.float32(scale), *options)
    assert scaled_step["weight"] / scale == pytest.approx(step["weight"], rel=0.005)
    assert rms(scaled / scale - plain) <= 0.005 * rms(f - plain)


def test_an_offset_costs_only_its_rounding(denoise):
    f = blocks((20, 24, 28))
    assert rms(denoise(f + 1000, "--weight", 0.2)[0] - 1000.0 - denoise(f, "--weight", 0.2)[0]) < 1e-4


def test_a_stack_is_its_images(denoise):
    f = blocks((3, 30, 34))
    stack = denoise(f, "--stack", "--weight", 0.2)[0]
    for z in range(3):
        assert np.array_equal(stack[z], denoise(f[z], "--weight", 0.2)[0])


def test_lambda_divides_the_range(denoise):
    f = blocks((9, 10, 11))
    u, step = denoise(f, "--lambda", 12)
    assert step["weight"] == pytest.approx((float(f.max()) - float(f.min())) / 12, rel=1e-12)
    assert np.array_equal(u, denoise(f, "--weight", step["weight"])[0])


def test_one_iteration_already_smooths(denoise):
    f = blocks((9, 10, 11))
    truth = minimise(f, 0.1, 500)
    assert rms(denoise(f, "--weight", 0.1, "--iterations", 1)[0] - truth) < 0.8 * rms(f - truth)


def test_overflow_is_an_error(lamella, tmp_path, backend):
    f = blocks((6, 7, 8))
    f[3, 3, 3] = 1e36
    np.save(tmp_path / "in.npy", f)
    line = lamella.fails("denoise", "in.npy", "out.npy", "--weight", 0.1, "--backend", backend)
    assert "overflows" in line and "--weight" in line
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("size", "noise"), [("32", 0.05), ("64", 0.02), ("64", 0.3), ("96,80,72", 0.1), ("300,300", 0.1)]
)
def test_the_automatic_weight_is_within_a_decibel_of_the_best(lamella, tmp_path, denoise, size, noise):
    lamella("phantom", "clean.mrc", "--size", size)
    lamella("phantom", "noisy.mrc", "--size", size, "--noise", noise, "--seed", 5)
    truth, f = mrcfile.read(tmp_path / "clean.mrc"), mrcfile.read(tmp_path / "noisy.mrc")
    u, step = denoise(f)
    scores = [psnr(denoise(f, "--weight", noise * k)[0], truth) for k in np.geomspace(0.3, 1.8, 11)]
    assert 0 < np.argmax(scores) < 10
    assert psnr(u, truth) >= max(scores) - 1
    assert step["noise"] == pytest.approx(noise, rel=0.07)
    assert np.array_equal(u, denoise(f, "--weight", step["weight"])[0])


def test_the_noise_estimate_ignores_masks_outliers_and_slopes(denoise):
    rng = np.random.default_rng(1)
    f = (rng.normal(0, 3, (40, 90, 90)) + 5 * np.arange(90)).astype(np.float32)
    f.flat[rng.integers(0, f.size, 500)] = 1e6
    f[:, :60] = 0
    assert denoise(f, "--iterations", 1)[1]["noise"] == pytest.approx(3, rel=0.07)


@pytest.mark.parametrize("shape", [(20000, 1, 1), (1, 20000, 1), (1, 1, 20000), (40000, 2, 2), (2, 9000, 2)])
def test_the_noise_estimate_is_as_good_in_a_thin_volume(denoise, shape):
    for seed in range(3):
        f = np.random.default_rng(seed).normal(0, 1, shape).astype(np.float32)
        assert denoise(f, "--iterations", 1)[1]["noise"] == pytest.approx(1, rel=0.04)


# The first sample comes from one run over the whole, and the second box by box.
@pytest.mark.parametrize(
    ("shape", "first"),
    [
        ((40, 70, 140), ["denoise", "--weight", 0.02, "--iterations", 7]),
        ((4000, 40, 40), ["mask", "--radius", 900]),
    ],
)
@pytest.mark.parametrize("second", [(), ("--lambda", 20)])
def test_the_weight_after_another_step_is_that_of_its_result(lamella, tmp_path, shape, first, second):
    np.save(tmp_path / "in.npy", np.random.default_rng(3).standard_normal(shape, np.float32))
    lamella(first[0], "in.npy", "half.npy", *first[1:])
    want = lamella.json("denoise", "half.npy", "out.npy", "--dry-run", *second)["steps"][0]
    for budget in "1M", "1G":
        chain = [first[0], "in.npy", "out.npy", *first[1:], "+", "denoise", *second]
        assert lamella.json(*chain, "--dry-run", "--memory", budget, "--threads", 1)["steps"][1] == want


def test_a_chain_names_the_first_value_that_is_not_finite(lamella, tmp_path):
    f = np.full((4000, 40, 40), np.nan, np.float16)
    f[:4] = 0
    f[0, 0, 1] = np.inf
    np.save(tmp_path / "in.npy", f)
    line = lamella.fails("mask", "in.npy", "out.npy", "--radius", 50, "+", "denoise", "--threads", 1)
    assert "x 1, y 0, z 0 is infinity" in line


@pytest.mark.parametrize(("shape", "soft"), [((50, 70, 120), 1), ((50, 70, 120), 3), ((200, 200), 3)])
def test_a_small_soft_mask_does_not_give_the_weight_of_its_tail(lamella, tmp_path, shape, soft):
    np.save(tmp_path / "in.npy", np.random.default_rng(0).normal(10, 1, shape).astype(np.float32))
    report = lamella.json("mask", "in.npy", "out.npy", "--radius", 3, "--soft", soft, "+", "denoise")
    noise = report["steps"][1]["noise"]
    assert 0.01 < noise < 1.5 or "found no noise" in report["notices"][0]


def test_the_noise_estimate_sees_counts_of_a_few(denoise):
    f = np.random.default_rng(2).poisson(1.0, (30, 40, 50)).astype(np.uint8)
    assert denoise(f, "--iterations", 1)[1]["noise"] == pytest.approx(1, rel=0.15)


def test_no_noise_gets_a_notice(lamella):
    lamella("phantom", "clean.mrc", "--size", 96)
    assert "found no noise" in lamella("denoise", "clean.mrc", "out.mrc").stderr


@pytest.mark.parametrize(
    "mask", ["40 --soft 3", "40 --soft 8", "30 --soft 5", "40 --soft 8 --edge cosine", "30"]
)
def test_the_noise_estimate_ignores_the_tail_of_a_soft_mask(lamella, mask):
    line = f"phantom out.mrc --size 128 --noise 0.1 --dry-run + mask --radius {mask} + denoise"
    assert lamella.json(*line.split())["steps"][2]["noise"] == pytest.approx(0.1, rel=0.2)
