"""The iterative methods, against the same recurrences in float64 and against phantoms and real data."""

import numpy as np
import pytest
import tomography as tomo
from PIL import Image
from scipy.io import loadmat
from skimage.filters import threshold_otsu
from skimage.restoration import denoise_tv_chambolle

SIDE, COLUMNS, VIEWS = 11, 17, 10
FLAGS = ["--angle-range", "0,180", "--pixel-size", 0.5]


@pytest.fixture
def system(step):
    """The projector as a matrix, from a volume whose every slice is one unit vector, and noisy data."""
    basis = np.eye(SIDE**2, dtype=np.float32).reshape(-1, SIDE, SIDE)
    images = step("project", basis, *FLAGS, "--views", VIEWS, "--detector", f"{COLUMNS},{SIDE**2}")
    matrix = images.swapaxes(1, 2).reshape(VIEWS * COLUMNS, -1).astype(float)
    data = matrix @ tomo.voxels(tomo.body(6), (SIDE, SIDE, 1)).ravel()
    return matrix, (data + np.random.default_rng(1).normal(0, 0.1, data.shape)).astype(np.float32)


def solve(step, data, *options):
    result = step(
        "reconstruct", data.reshape(VIEWS, 1, COLUMNS), *FLAGS, "--size", SIDE, "--method", *options
    )
    return result.ravel(), step.report["steps"][0]


def reciprocal(sums):
    return np.divide(1, sums, out=np.zeros_like(sums), where=sums > 1e-6)


@pytest.mark.parametrize(("subsets", "order"), [(1, [0]), (4, [0, 3, 2, 1])])
def test_sirt_and_os_sart_follow_their_recurrence(step, system, backend, subsets, order):
    matrix, data = system
    rows = [np.arange(len(data)) // COLUMNS % subsets == subset for subset in order]
    per_voxel = reciprocal(np.max([matrix[part].sum(0) for part in rows], 0))
    x = np.zeros(SIDE**2)
    for part in 6 * rows:
        a = matrix[part]
        x = np.maximum(x + 0.8 * per_voxel * (a.T @ (reciprocal(a.sum(1)) * (data[part] - a @ x))), 0)

    method = ["os-sart", "--subsets", subsets] if subsets > 1 else ["sirt"]
    options = ["--iterations", 6, "--relaxation", 0.8, "--nonnegative", "--backend", backend]
    result, report = solve(step, data, *method, *options)
    assert tomo.relative(result, x) < 1e-4 and result.min() == 0
    assert report["residual"] == pytest.approx(tomo.relative(matrix @ x, data), rel=1e-3)
    assert len(report["residuals"]) == 6 and np.all(np.diff(report["residuals"]) < 0)


def test_cgls_is_the_best_in_its_krylov_space(step, system, backend):
    matrix, data = system
    space = [matrix.T @ data]
    for _ in range(3):
        space.append(matrix.T @ (matrix @ space[-1]))
    space = np.linalg.qr(np.transpose(space))[0]
    x = space @ np.linalg.lstsq(matrix @ space, data, rcond=None)[0]
    result, report = solve(step, data, "cgls", "--iterations", 4, "--backend", backend)
    assert tomo.relative(result, x) < 1e-3
    assert report["residuals"][0] == 1
    assert report["residual"] == pytest.approx(tomo.relative(matrix @ x, data), rel=1e-3)


def test_cgls_stays_at_the_least_squares_solution(step):
    """Long after it has converged, which takes about ten iterations."""
    basis = np.eye(9, dtype=np.float32).reshape(-1, 3, 3)
    matrix = step("project", basis, "--views", 30, "--detector", "9,9").swapaxes(1, 2).reshape(-1, 9)
    data = np.random.default_rng(0).random((30, 1, 9), np.float32)
    flags = ["--angle-range", "0,180", "--size", 3, "--method", "cgls", "--iterations", 200]
    x = np.linalg.lstsq(matrix.astype(float), data.ravel(), rcond=None)[0]
    assert tomo.relative(step("reconstruct", data, *flags).ravel(), x) < 1e-3
    report = step.report["steps"][0]
    assert report["residuals"][-1] == report["residual"]
    assert report["residual"] == pytest.approx(tomo.relative(matrix @ x, data.ravel()), rel=1e-4)


def test_fista_ends_at_the_fixed_point(step, system):
    """There a gradient step and scikit-image's denoiser change nothing."""
    matrix, data = system
    x, _ = solve(step, data, "fista-tv", "--iterations", 151, "--weight", 0.005)
    moved = x + matrix.T @ (data - matrix @ x) / (1.05 * np.linalg.norm(matrix, 2) ** 2)
    again = denoise_tv_chambolle(moved.reshape(SIDE, SIDE), 0.005, eps=0, max_num_iter=500).ravel()
    assert np.linalg.norm(again - x) < 0.05 * np.linalg.norm(moved - x)


@pytest.mark.parametrize("method", ["sirt", "os-sart", "cgls", "fista-tv"])
def test_blank_data_give_a_blank_volume(step, method):
    result, report = solve(step, np.zeros(VIEWS * COLUMNS, np.float32), method, "--iterations", 3)
    assert not result.any() and report["residual"] == 0


@pytest.mark.parametrize("method", ["sirt", "cgls", "fista-tv"])
def test_the_scale_of_the_data_does_not_matter(step, lamella, method):
    data = np.random.default_rng(3).uniform(1, 2, VIEWS * COLUMNS).astype(np.float32)
    expected, report = solve(step, data, method, "--iterations", 3)
    faint, faint_report = solve(step, data * np.float32(1e-30), method, "--iterations", 3)
    assert tomo.relative(faint.astype(float) * 1e30, expected) < 1e-4
    assert faint_report["residual"] == pytest.approx(report["residual"], rel=1e-4)

    np.save(lamella.folder / "huge.npy", data.reshape(VIEWS, 1, COLUMNS) * np.float32(1e30))
    assert "the solver's sums overflow" in lamella.fails(
        "reconstruct", "huge.npy", "x.npy", *FLAGS, "--method", method
    )


def helix(views):
    vectors = tomo.orbit(np.arange(views) * 720 / views, source_origin=70, source_detector=140, pixel=2)
    vectors[:, [2, 5]] += np.linspace(-11, 11, views)[:, None]
    return vectors, True, 14


def laminography(views):
    vectors = tomo.orbit(np.arange(views) * 360 / views).reshape(-1, 4, 3)
    ray, up = vectors[:, 0].copy(), vectors[:, 3].copy()
    vectors[:, 0], vectors[:, 3] = np.cos(0.2) * ray - np.sin(0.2) * up, np.cos(0.2) * up + np.sin(0.2) * ray
    return vectors.reshape(-1, 12), False, 26


@pytest.mark.parametrize("scan", [helix, laminography])
def test_vectors_reach_the_phantom(step, lamella, scan):
    """Laminography leaves a cone of frequencies unmeasured, which non-negativity has to fill."""
    vectors, is_cone, rows = scan(80)
    body, size = tomo.body(14, 9), (30, 30, 20)
    np.save(lamella.folder / "vectors.npy", vectors)
    flags = [
        "--vectors",
        "vectors.npy",
        "--geometry",
        "cone" if is_cone else "parallel",
        "--size",
        "30,30,20",
    ]
    data = tomo.project(body, vectors, 32, rows, cone=is_cone, rays=2)
    result = step("reconstruct", data, *flags, "--method", "os-sart", "--nonnegative")
    assert tomo.relative(result, tomo.voxels(body, size, samples=2)) < 0.1


def test_fista_beats_fbp_on_sixty_degrees_of_a_real_scan(step, lamella, data):
    scan = loadmat(data / "ct/htc2022/htc2022_ta_sparse_example.mat", simplify_cells=True)["CtDataLimited"]
    np.savetxt(lamella.folder / "angles.txt", scan["parameters"]["angles"])
    segmented = np.array(Image.open(data / "ct/htc2022/htc2022_ta_full_recon_fbp_seg.png").convert("L"))
    truth = segmented[::-1].reshape(128, 4, 128, 4).mean((1, 3)) > 127
    flags = ["--angles", "angles.txt", "--source-origin", 410.66, "--source-detector", 553.74, "--size", 128]
    flags += ["--pixel-size", 0.8, "--sinogram"]
    sinogram = scan["sinogram"].reshape(1, -1, 140, 4).mean(3).astype(np.float32)

    def match(*options):
        image = step("reconstruct", sinogram, *flags, *options)[0]
        return np.corrcoef((image > threshold_otsu(image)).ravel(), truth.ravel())[0, 1]

    assert match("--method", "fista-tv") > match("--method", "fbp")
