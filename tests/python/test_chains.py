"""Chains and --roi, against the separate commands and against crops of the whole result."""

from pathlib import Path

import mrcfile
import numpy as np
import pytest

DENOISE = ["denoise", "--iterations", 6]
BIN = ["bin", "--factor", 2]
MASK = ["mask", "--radius", 12, "--soft", 2]
CHAINS = {
    "usual": [DENOISE, BIN, MASK],
    "late auto weight": [BIN, MASK, [*DENOISE, "--weight", "auto"]],
    "late lambda": [
        ["mask", "--radius-map", "map.npy"],
        ["bin", "--factor", "3,2,1"],
        [*DENOISE, "--lambda", 15],
    ],
    "lanczos": [[*BIN, "--method", "lanczos"], DENOISE, MASK],
    "stack": [[*step, "--stack"] for step in (DENOISE, BIN, MASK)],
}
SPLIT = ["--memory", "600K", "--devices", "0,0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    volume = np.random.default_rng(0).normal(100, 20, (45, 62, 77))
    volume[10:30, 20:45, 25:] += 150
    with mrcfile.new("in.mrc", volume.astype("i2")) as file:
        file.voxel_size = (1.5, 2, 2.5)
        file.header.origin = (30, -8, 5)
    np.save("map.npy", np.array([[20, 30, 25], [18, 22, 35]], "f4"))


def chained(steps, output, source="in.mrc"):
    (name, *options), *rest = steps
    return [name, source, output, *options, *[word for step in rest for word in ("+", *step)]]


@pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)
def test_a_chain_is_one_sweep_and_equals_the_separate_commands(lamella, backend, steps):
    source, used = "in.mrc", []
    for i, step in enumerate(steps):
        used += lamella.json(*chained([step], f"{i}.mrc", source), "--backend", "cpu")["steps"]
        source = f"{i}.mrc"

    report = lamella.json(*chained(steps, "out.mrc"), "--backend", backend)
    assert Path("out.mrc").read_bytes() == Path(source).read_bytes()
    assert report["steps"] == used
    assert [sweep["steps"] for sweep in report["plan"]] == [[step[0] for step in steps]]

    assert lamella.json(*chained(steps, "split.mrc"), "--backend", backend, *SPLIT)["boxes"] > 2
    assert Path("split.mrc").read_bytes() == Path(source).read_bytes()


@pytest.mark.parametrize("steps", CHAINS.values(), ids=CHAINS)
def test_a_roi_is_the_crop_of_the_whole_and_lies_where_it_did(lamella, steps):
    lamella(*chained(steps, "whole.mrc"), "--backend", "cpu")
    for roi, start, crop in [
        ("5:22,9:20,3:14", (5, 9, 3), np.s_[3:14, 9:20, 5:22]),
        ("17:,:8,20:", (17, 0, 20), np.s_[20:, :8, 17:]),
        ("19:20,15:16,11:13", (19, 15, 11), np.s_[11:13, 15:16, 19:20]),
    ]:
        lamella(*chained(steps, "part.mrc"), "--roi", roi, "--force", "--backend", "cpu")
        with mrcfile.open("whole.mrc") as whole, mrcfile.open("part.mrc") as part:
            assert part.data.shape == whole.data[crop].shape
            assert part.data.tobytes() == whole.data[crop].tobytes()
            assert part.voxel_size == whole.voxel_size
            moved = np.add(whole.header.origin.item(), np.multiply(start, whole.voxel_size.item()))
            assert part.header.origin.item() == pytest.approx(moved)


def test_the_origin_of_a_binned_roi_is_the_centre_of_its_first_block(lamella):
    lamella(*chained([BIN, MASK], "out.mrc"), "--roi", "5:22,9:20,3:14")
    with mrcfile.open("out.mrc") as file:
        assert file.header.origin.item() == (30 + 10.5 * 1.5, -8 + 18.5 * 2, 5 + 6.5 * 2.5)


def test_a_roi_reads_only_what_it_needs(lamella):
    volume = mrcfile.read("in.mrc").astype("f4")
    np.save("good.npy", volume)
    volume[30:], volume[:, 45:], volume[:, :, 50:] = np.nan, np.nan, np.nan
    np.save("holes.npy", volume)
    steps = [[*DENOISE, "--weight", 10], BIN, MASK]
    for name in "good", "holes":
        lamella(
            *chained(steps, f"{name}.mrc", f"{name}.npy"),
            "--roi",
            "10:18,8:16,2:9",
            "--preview",
            f"{name}.png",
        )
    for extension in "mrc", "png":
        assert Path(f"good.{extension}").read_bytes() == Path(f"holes.{extension}").read_bytes()


def test_a_roi_is_measured_against_the_result(lamella):
    assert "x runs 0:38" in lamella.fails(*chained([BIN, MASK], "out.mrc"), "--roi", "0:40", status=2)
