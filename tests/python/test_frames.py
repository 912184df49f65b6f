"""`frames` and `ctf` as jobs over many files: names, results files, failures, resuming and tilt series."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time

import cryo_eer
import cryo_movies
import mrcfile
import numpy as np
import pytest
import starfile
import tifffile
from PIL import Image

SHAPE, FRAMES, PIXEL = (256, 320), 6, 2.0
SUMS = ["--out", "out", "--pixel-size", PIXEL, "--no-ctf"]
FITS = ["--out", "out", "--pixel-size", PIXEL]

needs_relion = pytest.mark.skipif(not shutil.which("relion_star_handler"), reason="RELION is not installed")


class Movie:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.defocus = (9000 + 1000 * seed, 8000 + 1000 * seed, 30 + 40 * seed)
        self.image = cryo_movies.specimen(SHAPE, rng, 0.25, 0.5, self.defocus, PIXEL)
        self.path = cryo_movies.drift(FRAMES, rng, 5)
        self.frames = cryo_movies.movie(self.image, self.path, rng, counts=8)


@pytest.fixture(scope="module")
def movies():
    return [Movie(seed) for seed in range(3)]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, array, pixel=None):
    mrcfile.write(name, array.astype(np.int8) if array.dtype == np.uint8 else array, True, pixel)
    return name


@pytest.fixture
def names(movies):
    return [save(f"{stem}.mrc", movie.frames) for stem, movie in zip("cab", movies, strict=True)]


def contents(folder="out"):
    return {entry.name: open(entry, "rb").read() for entry in os.scandir(folder)}  # noqa: SIM115


def listed(path="out/micrographs.star"):
    return starfile.read(path, always_dict=True)["micrographs"]


def assert_fit(item, defocus):
    assert [item["defocus_u"], item["defocus_v"]] == pytest.approx(defocus[:2], abs=150)
    assert item["angle"] == pytest.approx(defocus[2], abs=10)


def test_results_agree_with_the_truth_and_with_each_other(lamella, movies, names):
    options = ["--dose-per-frame", 1.5, "--halves", "--cs", 2.7]
    items = lamella.json("frames", *names, *FITS, *options)["items"]
    assert [(item["file"], item["status"], item["error"]) for item in items] == [
        (n, "ok", None) for n in names
    ]
    star = starfile.read("out/micrographs.star")
    assert star["optics"].iloc[0].tolist() == ["opticsGroup1", 1, PIXEL, PIXEL, 300, 2.7, 0.07]

    for item, movie, (_, row) in zip(items, movies, star["micrographs"].iterrows(), strict=True):
        stem = f"out/{item['file'][:-4]}"
        assert item["shifts"][0] == [0, 0] and cryo_movies.shift_error(item["shifts"], movie.path) < 0.2
        assert_fit(item, movie.defocus)
        assert row.rlnMicrographName == item["output"] == f"{stem}.mrc" and mrcfile.validate(item["output"])
        with mrcfile.open(item["output"]) as total:
            assert total.voxel_size.x == total.voxel_size.y == PIXEL
            assert np.corrcoef(total.data.ravel(), movie.image.ravel())[0, 1] > 0.7
            halves = mrcfile.read(f"{stem}_odd.mrc") + mrcfile.read(f"{stem}_even.mrc")
            np.testing.assert_allclose(halves, total.data, atol=1e-2)
        shown = np.asarray(Image.open(f"{stem}.png").convert("L"))
        assert np.corrcoef(shown[::-1].ravel(), movie.image.ravel())[0, 1] > 0.7
        Image.open(f"{stem}_ctf.png").verify()

        fit = [item[key] for key in ("defocus_u", "defocus_v", "angle")]
        assert [row.rlnDefocusU, row.rlnDefocusV, row.rlnDefocusAngle] == fit
        assert np.loadtxt(f"{stem}_ctf.txt").tolist() == [1, *fit, 0, item["score"], item["resolution"]]
        steps = PIXEL * np.hypot(*np.diff(item["shifts"], axis=0).T)
        assert [row.rlnAccumMotionTotal, row.rlnAccumMotionEarly] == pytest.approx(
            [steps.sum(), steps[0]], 1e-5
        )
        own = starfile.read(row.rlnMicrographMetadata)
        assert own["global_shift"].values[:, 1:].tolist() == item["shifts"]
        assert own["general"]["rlnMicrographMovieName"] == item["file"]


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)  # PoCL would compile for too long
def test_workers_budgets_and_threads_change_nothing(lamella, names, backend):
    options = ["frames", *names, *FITS, "--backend", backend, "--force"]
    items, files = lamella.json(*options)["items"], contents()
    least = re.search(r"--memory (\S+)", lamella.fails(*options, "--memory", "1K"))[1]
    for split in ["--devices", "0,0,0"], ["--memory", least, "--threads", 1]:
        report = lamella.json(*options, *split)
        assert report["items"] == items and contents() == files
        assert report["peak_device_bytes"] <= report["budget_bytes"]


def test_a_small_host_budget_is_refused_or_changes_nothing(lamella, movies):
    save("big.mrc", np.tile(movies[0].frames[:3], (2, 2)))
    options = ["frames", "big.mrc", *SUMS, "--halves", "--force", "--host-memory"]
    lamella(*options, "1G")
    files = contents()
    lamella(*options, re.search(r"--host-memory (\S+)", lamella.fails(*options, "1M"))[1])
    assert contents() == files


def test_formats_sizes_and_ways_of_naming_mix(lamella, movies):
    os.mkdir("in")
    frames = movies[0].frames
    save("in/a.mrc", frames, PIXEL)
    save("in/b.mrcs", frames[:4, :200], 1.5)
    subprocess.run(
        "gzip < in/a.mrc > in/c.mrc.gz; touch in/a.mrc.mdoc in/.hidden.mrc", shell=True, check=True
    )
    items = lamella.json("frames", "in", "--out", "x/y", "--no-ctf", "--bin", 2, "--dtype", "f16")["items"]
    assert [item["output"] for item in items] == ["x/y/a.mrc", "x/y/b.mrc", "x/y/c.mrc"]
    assert [(item["size"], item["pixel_size"]) for item in items[:2]] == [([160, 128], 4), ([160, 100], 3)]
    assert listed("x/y/micrographs.star").rlnOpticsGroup.tolist() == [1, 2, 1]

    tifffile.imwrite(
        "in/d.tif", frames[:, ::-1], photometric="minisblack", compression="zlib", rowsperstrip=7
    )
    lamella("frames", "in/[ad].???", *SUMS, "--bin", 2)
    assert contents()["a.mrc"] == contents()["d.mrc"]
    assert np.array_equal(mrcfile.read("out/a.mrc").astype(np.float16), mrcfile.read("x/y/a.mrc"))


def test_eer_is_grouped_and_upsampled(lamella, tmp_path):
    rng, size = np.random.default_rng(0), (64, 64)
    image = cryo_movies.specimen(size, rng, 0.6)
    hits = [np.flatnonzero(rng.random(size) < 0.3 * image) for _ in range(24)]
    frames = [(pixels, rng.integers(0, 4, (len(pixels), 2))) for pixels in hits]
    cryo_eer.write(tmp_path / "m.eer", frames, size)
    [item] = lamella.json("frames", "m.eer", *SUMS, "--eer-group", 6, "--eer-upsampling", 2)["items"]
    assert (len(item["shifts"]), item["size"], item["pixel_size"]) == (4, [128, 128], PIXEL / 2)
    total = mrcfile.read("out/m.mrc").reshape(64, 2, 64, 2).sum((1, 3))
    assert np.corrcoef(total.ravel(), cryo_eer.render(frames, size).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("turns, flip", [(0, 1), (1, 0), (1, 2), (2, 0)])
def test_the_warning_names_the_gains_orientation(lamella, movies, turns, flip):
    rng = np.random.default_rng(0)
    image = movies[0].image[:, :256]
    response = rng.uniform(0.7, 1.3, image.shape)
    save("m.mrc", cryo_movies.movie(image, movies[0].path, rng, counts=8, response=response))
    save("gain.mrc", np.rot90(np.flip(1 / response, flip - 1) if flip else 1 / response, turns).astype("f4"))
    options = ["frames", "m.mrc", *SUMS, "--gain", "gain.mrc", "--force"]
    warning = lamella(*options, "--gain-rotation", 1, "--gain-flip", 1, status=None).stderr
    advice = re.search(r"--gain-rotation \d --gain-flip \d", warning)[0].split()
    assert lamella.json(*options, *advice)["notices"] == []
    assert np.corrcoef(mrcfile.read("out/m.mrc").ravel(), image.ravel())[0, 1] > 0.8


@pytest.mark.filterwarnings("ignore:Data array contains NaN")
def test_bad_movies_fail_alone_and_lose_their_old_results(lamella, movies, names):
    rng, good = np.random.default_rng(0), movies[0].frames
    bad = ["blank.mrc", "noise.mrc", "nan.mrc", "cut.mrc", "text.mrc", "gone.mrc", "ringless.mrc"]
    everything = [*bad[:2], names[0], *bad[2:], names[1]]
    lamella("frames", *[save(name, good) for name in bad], *FITS, "--halves")
    save("blank.mrc", 0 * good)
    save("noise.mrc", rng.poisson(8, good.shape).astype(np.uint8))
    save("nan.mrc", np.where(np.arange(good.size).reshape(good.shape) == 99999, np.nan, good).astype("f4"))
    os.truncate("cut.mrc", good.size // 2)
    shutil.copy("out/micrographs.star", "text.mrc")
    os.unlink("gone.mrc")
    save("ringless.mrc", cryo_movies.movie(cryo_movies.specimen(SHAPE, rng, 0.3), movies[0].path, rng, 8))

    result = lamella("frames", *everything, *FITS, "--force", "--json", "--devices", "0,0", status=1)
    items = json.loads(result.stdout)["items"]
    assert [(i["file"], i["status"]) for i in items] == [
        (n, "failed" if n in bad else "ok") for n in everything
    ]
    for item in (item for item in items if item["file"] in bad):
        assert item.keys() == {"file", "status", "error"}
        assert f"{item['file']} failed: {item['error']}" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("lamella: 7 of 9 failed: blank.mrc, noise.mrc")
    assert {re.split("[._]", name)[0] for name in contents()} == {"c", "a", "micrographs"}
    assert listed().rlnMicrographName.tolist() == ["out/c.mrc", "out/a.mrc"]

    lamella("frames", names[0], *FITS, "--force", "--defocus-range", "15000,30000", status=1)
    assert not {"c.mrc", "micrographs.star"} & contents().keys()


def test_one_frame_has_no_halves(lamella, movies):
    names = save("one.mrc", movies[0].frames[:1]), save("two.mrc", movies[0].frames[:2])
    one, two = lamella.json("frames", *names, *SUMS, "--halves", status=1)["items"]
    assert "no even half" in one["error"] and two["status"] == "ok"


def test_listed_defects_are_mended(lamella, movies):
    frames = movies[0].frames.copy()
    frames[:, 100:103, 40:60] //= 2
    with open("defects.txt", "w") as defects:
        defects.write("40 100 20 3\n")
    lamella("frames", save("m.mrc", frames), *SUMS, "--defects", "defects.txt")
    lamella("frames", "m.mrc", *SUMS, "--out", "unmended")
    mended, unmended = (mrcfile.read(f"{name}/m.mrc")[95:108, 45:55].mean() for name in ("out", "unmended"))
    assert mended == pytest.approx(8 * FRAMES * movies[0].image[95:108, 45:55].mean(), 0.08)
    assert mended > 1.05 * unmended


def test_one_stray_size_does_not_cost_the_others_their_gain(lamella, movies, names):
    save("stray.mrc", movies[0].frames[:, :200])
    save("gain.mrc", np.ones(SHAPE, np.float32))
    items = lamella.json("frames", "stray.mrc", "?.mrc", *SUMS, "--gain", "gain.mrc", status=1)["items"]
    assert [item["status"] for item in items] == ["failed", "ok", "ok", "ok"] and "320 x 200" in items[0][
        "error"
    ]


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("a.mrc --pixel-size 2", 2, "needs --out"),
        ("--out out", 2, "needs the argument MOVIE"),
        ("a.mrc --out out", 2, "a.mrc: the pixel size is unknown"),
        ("a.mrc --out out --pixel-size 2e-10", 2, "a.mrc: a pixel size of 2e-10 is in some other unit"),
        ("a.mrc sub/a.tif --out out --pixel-size 2", 2, "a.mrc and sub/a.tif would both write out/a.mrc"),
        ("a.mrc a_odd.mrc --out out --pixel-size 2 --halves", 2, "would both write out/a_odd.mrc"),
        ("a.mrc --out sub/.. --pixel-size 2 --force", 2, "would overwrite the input a.mrc"),
        ("sub/a.tif --gain a.mrc --out out --pixel-size 2 --dtype u8", 2, "f32 or f16"),
        ("a.mrc --out b.mrc --pixel-size 2", 1, "b.mrc"),
        ("a.mrc --out out --pixel-size 2 --gain none.mrc", 1, "none.mrc"),
        ("a.mrc --out out --pixel-size 2 --gain-flip 1", 2, "need --gain"),
        ("a.mrc --out out --pixel-size 2 --roi 0:9", 2, "--roi does not apply to frames"),
        ("a.mrc --out out --pixel-size 2 --nan zero", 2, "--nan does not apply"),
        ("a.mrc --out out --pixel-size 2 + denoise", 2, "frames cannot be part of a chain"),
        ("sub/empty --out out --pixel-size 2", 1, "holds no MRC"),
    ],
)
def test_mistakes_are_refused_before_any_work(lamella, movies, names, arguments, status, words):
    os.makedirs("sub/empty")
    tifffile.imwrite("sub/a.tif", movies[0].frames, photometric="minisblack")
    shutil.copy("a.mrc", "a_odd.mrc")
    before = sorted(os.listdir())
    assert words in lamella.fails("frames", *arguments.split(), status=status)
    assert sorted(os.listdir()) == before


def test_a_dry_run_writes_nothing_and_quiet_says_nothing(lamella, names):
    assert {item["status"] for item in lamella.json("frames", *names, *SUMS, "--dry-run")["items"]} == {
        "pending"
    }
    assert not os.path.exists("out")
    result = lamella("frames", names[0], *SUMS, "--quiet", "--nan", "error")
    assert result.stdout == result.stderr == ""


def test_resume_skips_only_what_is_finished_and_the_same(lamella, movies, names):
    options = ["frames", *names, *FITS]
    items, files = lamella.json(*options)["items"], contents()
    assert "--resume" in lamella.fails(*options)
    assert "--force" in lamella.fails(*options, "--resume", "--dose-per-frame", 1)

    os.unlink("out/a_ctf.txt")
    os.truncate("out/b.mrc", 5000)
    kept = os.stat("out/c.mrc")
    report = lamella.json(*options, "--resume")
    assert (report["resumed"], report["items"], contents()) == (1, items, files)
    assert os.stat("out/c.mrc").st_ino == kept.st_ino

    save("a.mrc", movies[0].frames)
    assert "out/a.mrc" in lamella.fails(*options, "--resume")
    report = lamella.json(*options, "--resume", "--force")
    assert report["resumed"] == 2 and report["items"][1]["shifts"] == items[0]["shifts"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_what_is_finished(lamella, names, stop):
    for index in range(7):
        os.symlink(names[index % 3], f"m{index:02}.mrc")
    options = ["frames", "m*.mrc", *SUMS, "--rigid"]
    process = lamella.start(*options)
    while not os.path.exists("out/m00.mrc") and process.poll() is None:
        time.sleep(0.001)
    process.send_signal(stop)
    lamella.finish(process)
    report = lamella.json(*options, "--resume")
    files = contents()
    shutil.rmtree("out")
    assert report["resumed"] and report["items"] == lamella.json(*options)["items"]
    assert {name: text for name, text in files.items() if not name.startswith(".")} == contents()


def test_a_file_that_cannot_be_written_ends_the_run(lamella, movies, names):
    save("small.mrc", movies[0].frames[:, :128])
    options = ["frames", "small.mrc", *names, *SUMS]
    limit = 3 * SHAPE[0] * SHAPE[1]
    error = lamella.fails(
        *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert re.search(r"out/[abc]\.mrc", error) and "1 of 4 finished" in error
    assert all(name.startswith("small") for name in contents())
    assert lamella.json(*options, "--resume")["resumed"] == 1


ODD_STEMS = ["two words", "it's", "#hash", "_under", "data_x", 'say "a" b', "007", "é"]


@pytest.fixture
def odd_names(lamella, movies):
    """Images in the working folder, so that the STAR file's values start as the stems do."""
    paths = [save(f"{stem}.mrc", movies[0].image.astype("f4"), PIXEL) for stem in ODD_STEMS]
    lamella("ctf", *paths, "--out", "out")
    return paths


def test_odd_names_stay_text(lamella, odd_names):
    plain = [index for index, name in enumerate(odd_names) if not {*"'\""} & {*name}]
    with open("out/micrographs_ctf.star") as whole, open("plain.star", "w") as part:
        part.writelines(line for line in whole if "'" not in line)  # starfile takes every quote for an end
    assert listed("plain.star").rlnMicrographName.tolist() == [odd_names[index] for index in plain]
    os.rename(odd_names[0], "a\nb.mrc")
    assert "STAR file cannot hold" in lamella.fails("ctf", "a\nb.mrc", "--out", "x", status=2)


def relion(program, *arguments):
    return subprocess.run(
        [f"relion_{program}", *map(str, arguments)], check=True, capture_output=True, text=True
    )


@needs_relion
def test_relion_reads_odd_names(odd_names):
    relion("star_handler", "--i", "out/micrographs_ctf.star", "--o", "copy.star")
    with open("copy.star") as copy:
        text = copy.read().replace("\a", "")  # its own escape, after a quote
    assert re.findall(r'^ *"?(.*\.mrc)"? +1 +\d', text, re.MULTILINE) == odd_names


@needs_relion
def test_relion_extracts_particles_with_our_defoci(lamella, names):
    items = lamella.json("frames", *names, *FITS, "--dose-per-frame", 1)["items"]
    column = relion("star_printtable", "out/micrographs.star", "data_micrographs", "_rlnDefocusU").stdout
    assert list(map(float, column.split())) == [item["defocus_u"] for item in items]
    column = relion("star_printtable", "out/c.star", "data_global_shift", "_rlnMicrographShiftY").stdout
    assert list(map(float, column.split())) == [y for _, y in items[0]["shifts"]]
    relion(
        "star_handler",
        "--i",
        "out/micrographs.star",
        "--o",
        "far.star",
        "--select",
        "rlnDefocusU",
        "--minval",
        9500,
    )
    assert listed("far.star").rlnMicrographName.tolist() == ["out/a.mrc", "out/b.mrc"]

    for stem in "cab":
        with open(f"out/{stem}_pick.star", "w") as picks:
            picks.write("data_\nloop_\n_rlnCoordinateX #1\n_rlnCoordinateY #2\n100 120\n")
    relion(
        *("preprocess", "--i", "out/micrographs.star", "--coord_dir", "./", "--coord_suffix", "_pick.star"),
        *("--part_star", "particles.star", "--part_dir", "particles/", "--extract", "--extract_size", 32),
    )
    star = starfile.read("particles.star")
    assert star["optics"].rlnImagePixelSize.tolist() == [PIXEL]
    assert star["particles"].rlnDefocusAngle.tolist() == [item["angle"] for item in items]


@needs_relion
def test_relion_finds_the_same_motion(lamella, movies):
    tifffile.imwrite("m.tif", movies[0].frames, photometric="minisblack")
    [item] = lamella.json("frames", "m.tif", *SUMS, "--rigid")["items"]
    relion(
        *(
            "run_motioncorr",
            "--use_own",
            "--i",
            "m.tif",
            "--o",
            "theirs/",
            "--angpix",
            PIXEL,
            "--voltage",
            300,
        ),
        *("--bfactor", 20, "--skip_logfile"),
    )
    theirs = starfile.read("theirs/m.star")["global_shift"].values[:, 1:]
    assert cryo_movies.shift_error(item["shifts"], -theirs) < 0.2 < np.abs(theirs).max() / 10
    assert np.corrcoef(mrcfile.read("theirs/m.mrc").ravel(), mrcfile.read("out/m.mrc").ravel())[0, 1] > 0.95


def write_mdoc(tilts):
    with open("TS.mrc.mdoc", "w", newline="\r\n") as mdoc:
        mdoc.write("PixelSpacing = 8\n")
        for index, (stem, angle, dose) in enumerate(tilts):
            mdoc.write(f"\n[ZValue = {index}]\nTiltAngle = {angle}\nExposureDose = {dose}\n")
            mdoc.write(f"SubFramePath = X:\\data\\frames\\{stem}.tif\n")


def test_a_tilt_series_is_sorted_and_its_gaps_are_named(lamella, movies, names):
    save("blank.mrc", 0 * movies[0].frames)
    save("other.mrc", movies[0].frames)
    write_mdoc([("a", 0, 3), ("lost", 3, 2), ("b", -3, 6), ("blank", -6, 1), ("c", 6, 12)])
    report = lamella.json("frames", ".", *FITS, "--mdoc", "TS.mrc.mdoc", "--halves", status=1)
    items = {item["file"].strip("./").split(".")[0]: item for item in report["items"]}
    assert [stem for stem, item in items.items() if item["status"] == "failed"] == ["blank", "lost"]
    assert report["series"]["missing_angles"] == [3, -6] and "other" not in items
    assert any("lacks those at 3, -6 degrees" in notice for notice in report["notices"])

    assert np.loadtxt("out/TS.tlt").tolist() == report["series"]["angles"] == [-3, 0, 6]
    assert np.loadtxt("out/TS_dose.txt").tolist() == [[5, 6], [0, 3], [12, 12]]
    assert np.loadtxt("out/TS_ctf.txt")[:, :2].tolist() == [
        [i + 1, items[s]["defocus_u"]] for i, s in enumerate("bac")
    ]
    for suffix in "", "_odd", "_even":
        assert np.array_equal(
            mrcfile.read(f"out/TS{suffix}.mrc"), [mrcfile.read(f"out/{s}{suffix}.mrc") for s in "bac"]
        )
    assert lamella.json("info", "out/TS.mrc")["voxel_size"] == [PIXEL] * 3
    tables = ["--angles", "out/TS.tlt", "--dose", "out/TS_dose.txt", "--defocus", "out/TS_ctf.txt"]
    lamella("reconstruct", "out/TS.mrc", "t.mrc", "--geometry", "tilt", "--thickness", 4, *tables)

    lamella("frames", "c.mrc", *FITS, "--out", "alone", "--dose-per-frame", 12 / FRAMES)
    assert contents("alone")["c.mrc"] == contents()["c.mrc"]
    lamella("frames", ".", *SUMS, "--mdoc", "TS.mrc.mdoc", "--dose-per-frame", 0.5, "--force", status=1)
    assert np.loadtxt("out/TS_dose.txt").tolist() == [[6, 3], [0, 3], [12, 3]]
    assert not {"TS_ctf.txt", "TS_odd.mrc", "a_odd.mrc"} & contents().keys()


def test_a_tilt_with_no_dose_keeps_the_scale_of_the_others(lamella, movies):
    for name in "ab":
        save(f"{name}.mrc", movies[0].frames)
    write_mdoc([("a", 0, 3), ("b", 3, 0)])
    report = lamella.json("frames", ".", *SUMS, "--mdoc", "TS.mrc.mdoc")
    dosed, undosed = mrcfile.read("out/TS.mrc").mean((1, 2))
    assert undosed == pytest.approx(dosed, 1e-4)
    assert any("at 3 degrees has a dose of 0" in notice for notice in report["notices"])


def test_ctf_has_an_item_for_each_section(lamella, movies):
    rng = np.random.default_rng(0)
    images = rng.poisson(40 * np.maximum([movies[0].image, np.ones(SHAPE), movies[2].image], 0)).astype("f4")
    inputs = [save("stack.mrcs", images, PIXEL), save("one.mrc", images[2], PIXEL)]
    table = lamella("ctf", *inputs, status=1).stdout.splitlines()
    assert [line.split()[0] for line in table] == ["status", "ok", "failed", "ok", "ok"]
    assert sorted(os.listdir()) == sorted(inputs)

    items = lamella.json("ctf", *inputs, "--out", "out", "--devices", "0,0", status=1)["items"]
    assert [item.get("section") for item in items] == [1, 2, 3, None] and "score" not in items[1]
    assert_fit(items[0], movies[0].defocus)
    assert items[2]["defocus_u"] == items[3]["defocus_u"]
    assert np.loadtxt("out/stack_ctf.txt")[:, :2].tolist() == [[i + 1, items[i]["defocus_u"]] for i in (0, 2)]
    names = listed("out/micrographs_ctf.star").rlnMicrographName.tolist()
    assert names == ["000001@stack.mrcs", "000003@stack.mrcs", "one.mrc"]

    files = contents()
    report = lamella.json("ctf", *inputs, "--out", "out", "--resume", status=1)
    assert (report["resumed"], report["items"], contents()) == (3, items, files)
