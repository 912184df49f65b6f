"""`project` and `reconstruct` as steps: conventions, options, chains and splits; see also test_solvers.py."""

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import tomography as tomo
from PIL import Image

CONE = {"source_origin": 90.0, "source_detector": 180.0, "pixel": 2.0}
CONE_FLAGS = ["--geometry", "cone", "--source-origin", 90, "--source-detector", 180, "--pixel-size", 2]


@pytest.mark.parametrize("cone", [False, True])
def test_projections_equal_analytic_ones(step, backend, cone):
    body, size, angles = tomo.body(16, 9), (37, 34, 21), np.arange(7) * 360 / 7
    vectors = tomo.orbit(angles, shift=(1.75, -0.5), **(CONE if cone else {}))
    flags = ["--detector", "44,24", "--center", 21.5 + 1.75, "--center-row", 11, "--angle-range", "0,360"]
    volume = tomo.voxels(body, size, samples=3).astype(np.float32)
    result = step(
        "project", volume, *flags, "--views", 7, "--backend", backend, *(CONE_FLAGS if cone else [])
    )
    assert tomo.relative(result, tomo.project(body, vectors, 44, 24, cone=cone, rays=3)) < 0.025


def test_a_point_lands_where_the_convention_says(step):
    volume = np.zeros((5, 20, 31), np.float32)
    volume[3, 4, 25] = 1  # x = 10, y = -5.5, z = 1
    result = step(
        "project", volume, "--angle-range", "0,360", "--views", 4, "--center", 14, "--pixel-size", 0.5
    )
    assert result.shape == (4, 5, 31)
    assert np.allclose(result[:, 3].sum(1), 0.5) and np.allclose(result.sum((1, 2)), 0.5)
    assert np.allclose(result[:, 3] @ np.arange(31) / 0.5, 14 + np.array([10, -5.5, -10, 5.5]), atol=1e-4)


@pytest.mark.parametrize("size", [(40, 40, 16), (41, 36, 15), (34, 45, 18)])
@pytest.mark.parametrize("cone", [False, True])
def test_place_and_hand_are_right(step, size, cone):
    place, angles = (7.3, -4.6, 1.4), np.arange(60) * 6.0
    vectors = tomo.orbit(angles, shift=(-2.3, 0), **(CONE if cone else {}))
    scan = tomo.project(tomo.ball(place, 4), vectors, 48, 19, cone=cone, rays=3)
    flags = ["--angle-range", "0,360", "--center", 23.5 - 2.3, "--size", ",".join(map(str, size))]
    volume = step("reconstruct", scan, *flags, *(CONE_FLAGS if cone else []))
    near = np.linalg.norm(tomo.grid(size) - place, axis=-1) < 6.5
    assert np.abs(tomo.centroid(volume * near) - place).max() < 0.1


def test_vectors_give_what_the_orbit_gives(step, lamella):
    vectors = tomo.orbit(np.arange(24) * 15.0, **CONE)
    np.savetxt(lamella.folder / "vectors.txt", vectors * 0.25)
    volume = tomo.voxels(tomo.body(10, 4), (24, 22, 9)).astype(np.float32)
    by_vectors = ["--geometry", "cone", "--vectors", "vectors.txt", "--voxel-size", 0.25]
    scan = step("project", volume, *CONE_FLAGS, "--views", 24)
    assert tomo.relative(4 * step("project", volume, *by_vectors), scan) < 1e-5
    expected = step("reconstruct", scan, *CONE_FLAGS, "--angle-range", "0,360", "--radius", 0)
    assert tomo.relative(step("reconstruct", scan / 4, *by_vectors), expected) < 1e-4


@pytest.mark.parametrize("flags", [[], ["--pixel-size", 0.5], CONE_FLAGS, [*CONE_FLAGS, "--voxel-size", 1.5]])
def test_no_filter_is_nearly_the_transpose(step, flags):
    volume = tomo.voxels(tomo.body(8, 3), (20, 20, 8), samples=2).astype(np.float32)
    flags = [*flags, "--angle-range", "0,360"]
    scan = step("project", volume, *flags, "--views", 30, "--detector", "34,14")
    back = step("reconstruct", scan, *flags, "--filter", "none", "--size", "20,20,8")
    assert np.sum(back * volume) == pytest.approx(np.sum(scan * scan), rel=0.06)


def test_sinograms_are_projections_with_two_axes_exchanged(step):
    volume = np.random.default_rng(1).random((5, 18, 21), np.float32)
    scan = step("project", volume, "--views", 13)
    assert np.array_equal(step("project", volume, "--views", 13, "--sinogram"), scan.swapaxes(0, 1))
    expected = step("reconstruct", scan, "--angle-range", "0,180")
    assert np.array_equal(
        step("reconstruct", scan.swapaxes(0, 1), "--angle-range", "0,180", "--sinogram"), expected
    )


def test_line_integrals_are_left_alone(step):
    scan = np.random.default_rng(2).random((40, 3, 33), np.float32)
    scan[:, :, 7] += 5
    assert np.array_equal(step("reconstruct", scan, "--angle-range", "0,180", "--method", "none"), scan)
    assert step.report["steps"][0]["center"] == 16


@pytest.mark.parametrize("output", ["out.mrc", "out.tif", "out.h5", "out.zarr", "slices/"])
def test_projections_reach_every_format(step, lamella, output):
    expected = step("project", np.random.default_rng(3).random((9, 40, 50), np.float32), "--views", 37)
    more = ["--deflate", 1] if output == "out.h5" else []
    lamella("project", "in.npy", output, "--views", 37, "--devices", "0,0", *more)
    lamella("convert", output, "again.npy")
    assert np.array_equal(np.load(lamella.folder / "again.npy"), expected)


@pytest.mark.parametrize("method", [["--method", "fbp"], ["--method", "cgls", "--iterations", 2]])
def test_a_chain_gives_what_its_steps_give(step, method):
    volume = np.random.default_rng(4).random((12, 30, 30), np.float32)
    steps = [
        ["mask", "--radius", 12],
        ["project", "--views", 20, *CONE_FLAGS],
        ["reconstruct", "--angle-range", "0,360", *CONE_FLAGS, *method],
        ["denoise", "--iterations", 8],
        ["bin", "--factor", 2],
    ]
    chained = step("mask", volume, *[word for words in steps for word in ["+", *words]][2:])
    assert [entry["name"] for entry in step.report["steps"]] == [words[0] for words in steps]
    for name, *options in steps:
        volume = step(name, volume, *options)
    assert np.array_equal(chained, volume)


def test_a_later_reconstruct_says_that_it_misses_the_flats(lamella):
    with h5py.File(lamella.folder / "scan.h5", "w") as file:
        file["exchange/data"] = np.full((6, 4, 8), 50, np.uint16)
        file["exchange/data_white"] = np.full((2, 4, 8), 100, np.uint16)
    chain = [
        "bin",
        "scan.h5",
        "out.npy",
        "--factor",
        "2,2,1",
        "--force",
        "+",
        "reconstruct",
        "--angle-range",
        "0,180",
    ]
    assert "has flats" in lamella(*chain).stderr
    assert "has flats" not in lamella(*chain, "--flat", 100, "--center", 1.5).stderr


def test_reconstruct_streams_into_later_steps(step):
    scan = np.random.default_rng(5).random((20, 64, 32), np.float32)
    step("reconstruct", scan, "--angle-range", "0,180", "+", "denoise", "+", "bin", "--factor", 2)
    assert [sweep["keeps"] for sweep in step.report["plan"]] == ["output"]


def test_a_sweep_holds_each_centres_slice(step):
    scan = tomo.project(tomo.body(14), tomo.orbit(np.arange(40) * 4.5, shift=(1.5, 0)), 36, 3)
    sweep = step("reconstruct", scan, "--angle-range", "0,180", "--center-sweep", "18,20,0.5")
    assert len(sweep) == 5 and "18 + 0.5 i" in step.report["notices"][0]
    for index in (0, 2, 4):
        whole = step("reconstruct", scan, "--angle-range", "0,180", "--center", 18 + index / 2)
        assert np.allclose(sweep[index], whole[1], atol=1e-4)


def test_the_volume_gets_its_voxel_size_and_a_preview(step, lamella):
    step("project", np.ones((4, 8, 8), np.float32))
    flags = ["--angle-range", "0,360", *CONE_FLAGS, "--preview", "look.png"]
    lamella("reconstruct", "out.npy", "volume.mrc", *flags)
    with mrcfile.open(lamella.folder / "volume.mrc") as file:
        assert file.voxel_size.x == pytest.approx(1e7)
    assert np.ptp(np.array(Image.open(lamella.folder / "look.png"))) > 0


def test_a_value_that_is_not_finite_is_named_as_the_file_has_it(lamella):
    scan = np.ones((6, 4, 9), np.float32)
    scan[5, 2, 7] = np.nan
    tifffile.imwrite(lamella.folder / "scan.tif", scan, photometric="minisblack")
    command = ["reconstruct", "scan.tif", "out.npy", "--angle-range", "0,180"]
    for method in ("fbp", "sirt"):
        assert "x 7, y 2, z 5 is NaN" in lamella.fails(*command, "--method", method)
    assert lamella.json(*command, "--nan", "zero")["nonfinite"] == 1


@pytest.mark.parametrize(
    ("dtype", "flat", "is_told"),
    [("u2", [], True), ("i4", [], True), ("f4", [], False), ("u2", ["--flat", 99], False)],
)
def test_integers_without_a_flat_get_a_notice(step, dtype, flat, is_told):
    step("reconstruct", np.full((9, 2, 8), 50, dtype), "--angle-range", "0,180", "--center", 3.5, *flat)
    assert any("give --flat" in notice for notice in step.report["notices"]) == is_told


def test_fbp_ignores_iterations_and_says_so(step):
    scan = np.random.default_rng(6).random((12, 2, 9), np.float32)
    expected = step("reconstruct", scan, "--angle-range", "0,180")
    assert np.array_equal(step("reconstruct", scan, "--angle-range", "0,180", "--iterations", 5), expected)
    assert "--iterations is ignored" in step.report["notices"][0]
    assert "iterations" not in step.report["steps"][0]


def test_swapped_flats_are_named_rather_than_the_centre(lamella):
    for name, value, shape in [("scan", 500, (20, 4, 24)), ("flat", 900, (4, 24)), ("dark", 10, (4, 24))]:
        np.save(lamella.folder / f"{name}.npy", np.full(shape, value, np.uint16))
    flags = ["--angle-range", "0,180", "--flat", "dark.npy", "--dark", "flat.npy"]
    assert "may be swapped" in lamella.fails("reconstruct", "scan.npy", "out.npy", *flags)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "give --angles FILE or --angle-range"),
        ("--angle-range 180", "two different angles"),
        ("--angle-range 0,180 --center left", "takes a column"),
        ("--angle-range 0,180 --geometry cone", "needs --source-origin"),
        ("--angle-range 0,180 --geometry parallel --source-origin 5", "no source distances"),
        (
            "--angle-range 0,360 --source-origin 50 --source-detector 40 --pixel-size 1",
            "measured from the source",
        ),
        ("--angle-range 0,360 --source-origin 2 --source-detector 2 --pixel-size 1", "reaches the source"),
        ("--angle-range 0,180 --subsets 5", "means nothing to --method fbp"),
        ("--angle-range 0,180 --method cgls --nonnegative", "it is for sirt, os-sart, fista-tv"),
        ("--angle-range 0,180 --method os-sart --subsets 7", "only 6 views"),
        ("--angle-range 0,180 --paganin 100", "needs --energy"),
        ("--angle-range 0,180 --center-sweep 5,2", "a lowest and a highest"),
        ("--angle-range 0,180 --center-row 100", "no ray passes through the volume"),
        ("--vectors v.txt", "needs --geometry"),
        ("--vectors v.txt --geometry cone --center 3", "leave --center out"),
        ("--vectors v.txt --geometry parallel", "5 rows of vectors for 6 views"),
    ],
)
def test_mistakes_are_refused(lamella, options, words):
    np.save(lamella.folder / "scan.npy", np.ones((6, 4, 9), np.float32))
    np.savetxt(lamella.folder / "v.txt", tomo.orbit(np.arange(5)))
    assert words in lamella.fails("reconstruct", "scan.npy", "out.npy", *options.split(), status=2)
    assert not (lamella.folder / "out.npy").exists()
