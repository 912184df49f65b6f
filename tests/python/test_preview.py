"""--preview, as Pillow reads it, against slices that NumPy takes from the files."""

import os

import mrcfile
import numpy as np
import pytest
import scipy.ndimage
import tifffile
from PIL import Image

MAGENTA = (230, 50, 160)
CPU = ["--backend", "cpu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def panels(path="p.png"):
    """In reading order, with NaN for magenta. Nothing else in the picture is pure grey."""
    with Image.open(path) as image:
        assert (image.format, image.mode) == ("PNG", "RGB")
        rgb = np.asarray(image)
    marked = (rgb == MAGENTA).all(axis=2)
    labels, _ = scipy.ndimage.label(marked | (rgb == rgb[..., :1]).all(axis=2))
    return [np.where(marked, np.nan, rgb[..., 0])[box] for box in scipy.ndimage.find_objects(labels)]


def slices(volume):
    z, y, x = (n // 2 for n in volume.shape)
    return [
        plane.astype(float) for plane in (volume[z], volume[:, y], volume[:, :, x]) if min(plane.shape) > 1
    ]


def enlarged(planes, zoom):
    return [np.kron(plane, np.ones((zoom, zoom))) for plane in planes]


def averaged(planes, factor):
    def blocks(plane):
        rows, columns = (np.arange(0, n, factor) for n in plane.shape)
        return np.add.reduceat(np.add.reduceat(plane, rows, axis=0), columns, axis=1)

    return [blocks(plane) / blocks(np.ones(plane.shape)) for plane in planes]


def assert_shows(*columns):
    """One straight line must take all values to their greys, and clip about 1% of the first column's."""
    wanted = [plane for row in zip(*columns, strict=True) for plane in row]
    found = panels()
    assert [panel.shape for panel in found] == [plane.shape for plane in wanted]
    values, greys = (np.concatenate([plane.ravel() for plane in planes]) for planes in (wanted, found))
    assert np.array_equal(np.isnan(greys), ~np.isfinite(values))
    values, greys = values[np.isfinite(values)], greys[np.isfinite(values)]
    free = (greys > 0) & (greys < 255)
    slope, offset = np.polyfit(values[free], greys[free], 1)
    assert slope > 0 and abs(np.clip(slope * values + offset, 0, 255) - greys).max() < 0.7
    first = np.concatenate([panel.ravel() for panel in found[:: len(columns)]])
    assert 0.002 < (first == 0).mean() < 0.012 and 0.002 < (first == 255).mean() < 0.012


def noise(*shape):
    return np.random.default_rng(shape).normal(100, 20, shape).astype("f4")


def run(lamella, volume, command, *options):
    np.save("in.npy", volume)
    result = lamella(command, "in.npy", "out.npy", *options, "--preview", "p.png", "--force", *CPU)
    assert "preview" not in result.stderr
    result = np.load("out.npy")
    return result.reshape((1,) * (3 - result.ndim) + result.shape)


@pytest.mark.parametrize("dtype", ["f4", "u1", "i2", "f2"])
def test_input_and_result_share_a_scale_that_outliers_do_not_move(lamella, dtype):
    volume = noise(31, 50, 60).astype(dtype)
    volume[15, 3, 4] = 255 if dtype == "u1" else 30000
    result = run(lamella, volume, "denoise", "--weight", 10, "--iterations", 5, "+", "mask", "--radius", 22)
    assert_shows(enlarged(slices(volume), 8), enlarged(slices(result), 8))


@pytest.mark.parametrize("shape, factor", [((9, 12, 1535), 2), ((1, 1601, 1000), 3)])
def test_a_large_volume_is_averaged_however_the_work_is_split(lamella, shape, factor):
    volume = noise(*shape)
    for split in [], ["--memory", "1M", "--devices", "0,0"]:
        result = run(lamella, volume, "denoise", "--iterations", 3, *split)
        assert_shows(averaged(slices(volume), factor), averaged(slices(result), factor))


def test_a_roi_shows_its_box_of_the_input(lamella):
    volume = noise(40, 50, 60)
    result = run(lamella, volume, "denoise", "--iterations", 4, "--roi", "7:39,20:45,3:20")
    assert_shows(enlarged(slices(volume[3:20, 20:45, 7:39]), 16), enlarged(slices(result), 16))


def test_after_binning_both_sides_show_one_field_at_one_size(lamella):
    volume = noise(35, 50, 65)
    result = run(lamella, volume, "bin", "--factor", 2)
    assert_shows(enlarged(slices(volume[:34, :, :64]), 8), enlarged(slices(result), 16))
    result = run(lamella, volume, "bin", "--factor", 2, "--roi", "8:23,2:,4:15")
    assert_shows(enlarged(slices(volume[8:30, 4:, 16:46]), 11), enlarged(slices(result), 22))


def test_a_stack_shows_all_three_directions(lamella):
    volume = noise(5, 64, 40)
    result = run(lamella, volume, "mask", "--radius", 15, "--stack", "--dtype", "i16")
    assert_shows(enlarged(slices(volume), 8), enlarged(slices(result), 8))


def test_proportions_follow_the_voxel_size(lamella):
    run(lamella, noise(10, 32, 64), "convert", "--voxel-angstrom", "1.1,2.2,3.3")
    assert [panel.shape for panel in panels()] == [(512, 512)] * 2 + [(240, 512)] * 4
    run(lamella, noise(10, 32, 64), "convert", "--voxel-angstrom", "1e-6,1,1e15")
    assert [panel.shape for panel in panels()] == [(1, 1)] * 2 + [(768, 1)] * 4


@pytest.mark.parametrize("shape", [(1, 1, 128), (1, 128, 1), (128, 1, 1)])
def test_a_line_is_a_graph(lamella, shape):
    run(lamella, np.arange(128, dtype="f4").reshape(shape), "convert")
    for panel in panels():
        assert panel.shape == (256, 512)
        assert abs((panel > 0).sum(axis=0) - np.arange(128).repeat(4) * 256 / 127).max() <= 0.5


def test_constant_data(lamella):
    run(lamella, np.full((4, 4, 4), 7, "f4"), "convert")
    assert [np.unique(panel).tolist() for panel in panels()] == [[128]] * 6
    run(lamella, np.ones((1, 32, 32), "f4"), "mask", "--radius", 5)
    before, after = panels()
    assert before.min() == after[256, 256] == 255 and after[0, 0] == 0
    run(lamella, np.ones((1, 1, 1), "f4"), "convert")
    assert len(panels()) == 2


def test_values_that_are_not_finite_are_marked(lamella):
    volume = noise(1, 64, 64)
    volume[0, 5:9, 7], volume[0, 20, 30] = np.nan, -np.inf
    for rule in "keep", "zero":
        result = run(lamella, volume, "convert", "--nan", rule)
        assert_shows(enlarged(slices(volume), 8), enlarged(slices(result), 8))
    run(lamella, np.full((2, 2, 2), np.nan, "f4"), "convert", "--nan", "keep")
    assert [np.isnan(panel).all() for panel in panels()] == [True] * 6


def test_a_phantom_has_no_input_to_show(lamella):
    lamella("phantom", "out.mrc", "--size", "64,50,40", "--noise", 0.1, "--preview", "p.png", *CPU)
    assert_shows(enlarged(slices(mrcfile.read("out.mrc")), 8))


def test_an_input_that_is_replaced_is_shown_as_it_was(lamella):
    volume = noise(20, 64, 30)
    tifffile.imwrite("in.tif", volume)
    lamella("mask", "in.tif", "in.tif", "--radius", 9, "--force", "--preview", "p.png", *CPU)
    assert_shows(enlarged(slices(volume), 8), enlarged(slices(tifffile.imread("in.tif")), 8))


def test_the_name_is_checked_before_the_run(lamella, tmp_path):
    job = ["phantom", "out.mrc", "--size", 8, "--preview"]
    (tmp_path / "p.png").write_text("earlier")
    assert "--force" in lamella.fails(*job, "p.png")
    assert ".png" in lamella.fails(*job, "p.mrc", status=2)
    assert "folder" in lamella.fails(*job, "absent/p.png")
    lamella(*job, "p.png", "--force", "--dry-run")
    assert os.listdir() == ["p.png"] and (tmp_path / "p.png").read_text() == "earlier"
