"""reconstruct --geometry tilt, against beads that NumPy projects in closed form."""

import cryo_tilts as sim
import mrcfile
import numpy as np
import pytest
from cryo_tilts import ANGLES, CHIRAL

SHAPE, SIGMA, PIXEL, AXIS = (72, 88), 2.0, 5.0, 84.3
SHIFTS = np.random.default_rng(1).uniform(-5, 5, (len(ANGLES), 2))
NOISE = np.random.default_rng(2).normal(size=(len(ANGLES), 24, 40)).astype(np.float32)
TAKEN = np.argsort(np.argsort(np.abs(ANGLES - 1)))  # dose-symmetric: 0, 6, -6, 12, ...


@pytest.fixture
def tilt(lamella, monkeypatch):
    """Runs on a stack, and gives the result. The report and the notices are `tilt.report` and `tilt.said`."""
    monkeypatch.chdir(lamella.folder)
    np.savetxt("angles.tlt", ANGLES, "%7.2f")

    def run(stack, options, pixel=PIXEL):
        sim.save("in.mrc", stack, pixel)
        backend = [] if "--backend" in options else ["--backend", "cpu"]
        words = ["reconstruct", "in.mrc", "out.mrc", "--geometry", "tilt", "--force", *backend]
        run.report = lamella.json(*words, *options.split())
        run.said = " ".join(run.report["notices"])
        return mrcfile.read("out.mrc").reshape(run.report["output"]["size"][::-1])

    return run


def assert_beads_at(volume, points, within=0.15):
    for point in points:
        assert np.abs(sim.find(volume, point) - point).max() < within
    z, y, x = np.meshgrid(*map(sim.centred, volume.shape), indexing="ij", sparse=True)
    far = np.min([(x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 for a, b, c in points], 0) > 36
    assert volume[far].max() < 0.4 * volume.max()


def misfit(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def raw_series(angles=ANGLES):
    return sim.series(CHIRAL, SHAPE, SIGMA, angles, AXIS, SHIFTS)


# ---- Place and hand ----


def test_an_aligned_series_comes_back_in_its_place(tilt):
    stack = sim.series(CHIRAL, SHAPE, SIGMA)
    volume = tilt(stack, "--angles angles.tlt --thickness 45")
    assert volume.shape == (45, *SHAPE) and tilt.report["output"]["voxel_size"] == [PIXEL] * 3
    assert not tilt.said
    assert_beads_at(volume, CHIRAL)
    mirrored = tilt(stack, "--angle-range -60,66 --thickness 45 --flip-hand --invert")
    assert misfit(-mirrored[::-1], volume) < 1e-4


def test_views_weigh_what_they_span(tilt):
    angles = np.r_[-90:0:2, 0:90:6].astype(float)
    np.savetxt("in.rawtlt", angles)
    volume = tilt(sim.series([(0, 0, 0)], (21, 81), 4, angles), "--thickness 31 --size 31,21")
    assert "in.rawtlt" in tilt.said
    z, y, x = np.meshgrid(*map(sim.centred, volume.shape), indexing="ij")
    assert np.abs(volume - np.exp(-(x**2 + y**2 + z**2) / 32)).max() < 0.02


def test_imods_alignment(tilt, backend):
    sim.write_xf("angles.xf", AXIS, SHIFTS)
    volume = tilt(raw_series(), f"--xf angles.xf --thickness 44 --backend {backend}")
    assert volume.shape == (44, *SHAPE[::-1])
    assert_beads_at(volume, CHIRAL)
    aligned = sim.series(CHIRAL, SHAPE[::-1], SIGMA)
    assert misfit(volume, tilt(aligned, "--angles angles.tlt --thickness 44")) < 0.01


@pytest.mark.parametrize(
    ("form", "is_sorted"),
    [
        ({"first": 0}, True),
        ({"first": 1}, True),
        ({"first": 0}, False),
        ({"first": 1}, False),
        ({"first": 0, "dark_sec": 0}, True),
        ({"first": 0, "dark_sec": 0, "renumbers": True}, True),
    ],
)
def test_aretomos_alignment_leaves_dark_frames_out(tilt, tmp_path, form, is_sorted):
    angles = ANGLES if is_sorted else ANGLES[np.argsort(TAKEN)]
    darks = np.flatnonzero(np.isin(angles, [-60, 42]))
    stack = raw_series(angles)
    stack[darks] = 1000 * np.random.default_rng(0).normal(size=SHAPE)
    sim.write_aln(tmp_path / "a.aln", SHAPE, angles, AXIS, SHIFTS, darks=list(darks), **form)
    volume = tilt(stack, "--aln a.aln --thickness 44")
    assert_beads_at(volume, CHIRAL, 0.2)
    assert np.array_equal(tilt(np.delete(stack, darks, 0), "--aln a.aln --thickness 44"), volume)


@pytest.mark.parametrize("first", [0, 1])
def test_rows_may_be_removed_by_hand(tilt, tmp_path, first):
    sim.write_aln(tmp_path / "a.aln", NOISE.shape[1:], ANGLES, AXIS, SHIFTS, first, darks=[3, 9])
    lines = (tmp_path / "a.aln").read_text().splitlines(keepends=True)
    (tmp_path / "b.aln").write_text("".join(line for line in lines if "Dark" not in line))
    assert np.array_equal(*(tilt(NOISE, f"--aln {name}.aln --thickness 4") for name in "ab"))
    assert "no row for 2" in tilt.said


@pytest.mark.parametrize(
    "method", ["sirt --iterations 25", "os-sart", "cgls --iterations 6", "fista-tv --iterations 8"]
)
def test_iterative_methods_ignore_a_large_mean(tilt, method):
    sim.write_xf("angles.xf", AXIS, SHIFTS)
    volume = tilt(raw_series() + 3000, f"--xf angles.xf --thickness 30 --voxel-size 7.5 --method {method}")
    assert_beads_at(volume, CHIRAL / 1.5, 0.3)


def test_a_solver_heaps_nothing_in_the_corners(tilt):
    volume = tilt(NOISE, "--angles angles.tlt --thickness 16 --method sirt --iterations 20")
    assert volume[[0, -1]][..., [0, -1]].std() < 1.5 * volume[4:12, :, 10:30].std()
    assert not tilt.said


def test_a_large_mean_leaves_no_edges(tilt):
    sim.write_xf("angles.xf", 30, SHIFTS)
    options = "--xf angles.xf --thickness 10 --defocus 30000 --dose 3 --dose-order symmetric"
    means = np.linspace(500, 900, len(ANGLES))[:, None, None]
    assert misfit(tilt(NOISE + means, options), tilt(NOISE, options)) < 1e-3


def test_project_makes_such_a_series(tilt, step):
    z, y, x = np.meshgrid(*map(sim.centred, (45, 60, 72)), indexing="ij", sparse=True)
    volume = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / 8) for a, b, c in CHIRAL)
    stack = step("project", volume.astype(np.float32), "--geometry", "tilt", "--angles", "angles.tlt")
    assert misfit(stack, sim.series(CHIRAL, (60, 72), 2)) < 0.02


# ---- Pixel sizes ----


@pytest.mark.parametrize("factor", [0.8, 1, 2.7, 4])
def test_resampling_keeps_centres_and_values(tilt, factor):
    sim.write_xf("angles.xf", AXIS, SHIFTS)
    stack = sim.series(CHIRAL, (131, 150), 7, ANGLES, AXIS, SHIFTS)
    images = tilt(stack, f"--xf angles.xf --method none --voxel-size {PIXEL * factor}")
    assert images.shape[1:] == (round(150 / factor + 1e-9), round(131 / factor))
    assert misfit(images, factor * sim.series(CHIRAL / factor, images.shape[1:], 7 / factor)) < 0.005


def test_resampling_does_not_alias(tilt):
    waves = np.cos(2 * np.pi * np.array([0.06, 0.18, 0.31])[:, None, None] * np.arange(400)) * np.ones((8, 1))
    images = tilt(waves, "--angle-range -3,6 --method none --voxel-size 20")
    amplitudes = images[:, 0, 10:-10].std(1) * np.sqrt(2)
    assert abs(amplitudes[0] - 1) < 0.02 and amplitudes[1:].max() < 0.02


def test_density_does_not_depend_on_the_voxel(tilt):
    stack = sim.series([(0, 0, 0)], (63, 99), 6)
    fine, coarse = (tilt(stack, f"--angles angles.tlt --thickness 5 --voxel-size {v}") for v in (5, 15))
    assert coarse.max() == pytest.approx(fine.max(), 0.05)


def test_an_alignment_of_a_binned_stack(tilt, tmp_path):
    sim.write_xf("angles.xf", AXIS, SHIFTS / 2)
    assert_beads_at(tilt(raw_series(), "--xf angles.xf --thickness 44 --alignment-pixel-size 10"), CHIRAL)
    sim.write_aln(tmp_path / "a.aln", (4 * 72 + 3, 4 * 88), ANGLES, AXIS, 4 * SHIFTS)
    assert_beads_at(tilt(raw_series(), "--aln a.aln --thickness 44"), CHIRAL)
    assert "multiplied by 0.25" in tilt.said


# ---- Dose and CTF ----


@pytest.mark.parametrize(
    "options",
    [
        "--dose sorted.mdoc",
        "--dose as-taken.mdoc",
        "--dose 3 --dose-order zeros.mdoc",
        "--dose 3 --dose-order symmetric",
        "--dose so-far.txt",
        "--dose pairs.txt --voltage 200",
    ],
)
def test_dose_weights(tilt, tmp_path, options):
    sim.write_mdoc(tmp_path / "sorted.mdoc", ANGLES, TAKEN, 3)
    sim.write_mdoc(tmp_path / "as-taken.mdoc", ANGLES[np.argsort(TAKEN)] + 2.9, range(len(ANGLES)), 3)
    sim.write_mdoc(tmp_path / "zeros.mdoc", ANGLES, TAKEN, 0)
    np.savetxt("so-far.txt", 3 * TAKEN + 3)
    np.savetxt("pairs.txt", np.c_[3 * TAKEN, 3 + 0 * TAKEN])
    stack = sim.series(CHIRAL, SHAPE, 1)
    k = np.hypot(np.fft.fftfreq(512)[:, None], np.fft.rfftfreq(512)) / PIXEL + 1e-20
    critical = (0.245 * k**-1.665 + 2.81) * (0.8 if "200" in options else 1)
    weights = np.exp(-3 * (TAKEN[:, None, None] + 1) / (2 * critical))
    expected = np.fft.irfft2(np.fft.rfft2(stack[::5], (512, 512)) * weights[::5])[:, : SHAPE[0], : SHAPE[1]]
    assert misfit(tilt(stack, f"--angles angles.tlt --method none {options}")[::5], expected) < 1e-3


def test_symmetric_doses_allow_for_dark_frames_in_any_order(tilt, lamella, tmp_path):
    def weighed(order, dose):
        np.savetxt("so-far.txt", 3 * TAKEN[order] + 3)
        darks = list(np.flatnonzero(np.isin(ANGLES[order], [-60, -54, 42])))
        sim.write_aln(tmp_path / "a.aln", NOISE.shape[1:], ANGLES[order], 0, 0 * SHIFTS, darks=darks)
        return tilt(NOISE, f"--aln a.aln --method none --dose {dose}")

    for order in slice(None), slice(None, None, -1):
        assert np.array_equal(weighed(order, "3 --dose-order symmetric"), weighed(order, "so-far.txt"))
    assert np.array_equal(*(weighed(np.argsort(TAKEN), d) for d in ["3 --dose-order stack", "so-far.txt"]))
    options = "--geometry tilt --aln a.aln --method none --dose 3 --dose-order symmetric --force"
    assert "not sorted" in lamella.fails("reconstruct", "in.mrc", "out.mrc", *options.split(), status=2)


def test_defoci_go_by_their_numbers_where_fits_are_missing(tilt, lamella, tmp_path):
    rows = np.array([(i + 1, 9000 + 900 * i, 9000 + 900 * i, 0, 0, 0.1, 6) for i in range(len(ANGLES))])
    sim.write_aln(tmp_path / "a.aln", NOISE.shape[1:], ANGLES, 0, 0 * SHIFTS, darks=[0, 9])
    options = "--aln a.aln --method none --defocus ctf.txt"
    np.savetxt("ctf.txt", rows)
    whole = tilt(NOISE, options)
    for failed in [0], [9], [0, 9]:
        np.savetxt("ctf.txt", np.delete(rows, failed, 0))
        assert np.array_equal(tilt(NOISE, options), whole)

    np.savetxt("ctf.txt", np.delete(rows, [0, 4], 0))  # as many rows as there are tilts, but not theirs
    words = ["reconstruct", "in.mrc", "out.mrc", "--geometry", "tilt", "--force", *options.split()]
    assert "no row for section 5, at -36 degrees" in lamella.fails(*words, status=2)


def test_phase_flipping_follows_the_gradient(tilt, backend):
    """Beads 1400 A from the axis, seen through an astigmatic lens with a phase plate."""
    shape, angles, pixel, hand = (1024, 160), [-58, 0, 55], 1.7, -1
    points = np.array([(-820.5, 3, 0), (0, -2, 0), (800, 1, 0)])
    foci = [(9000, 7000, 25, 0), (8000, 8000, 0, 0), (10000, 7500, 100, 0.6)]
    np.savetxt("angles.tlt", angles)
    np.savetxt("ctf.txt", [(i + 1, *f, 0.1, 6) for i, f in enumerate(foci)], header="a\nb\nc\nd\ne")
    sim.write_xf("angles.xf", AXIS, np.zeros((3, 2)))

    def images(response):
        pairs = zip(angles, foci, strict=True)
        return [sim.defocused(points, shape, 0.9, a, AXIS, pixel, f, hand, response) for a, f in pairs]

    options = "--xf angles.xf --method none"
    ideal, raw = tilt(images(lambda chi: np.abs(np.sin(chi))), options, pixel), images(np.sin)
    misfits = []
    for more in f"--defocus-hand -1 --backend {backend}", "--defocus-hand 0", "":
        ours = tilt(raw, f"{options} --defocus ctf.txt {more}", pixel)
        misfits.append([misfit(ours[i], ideal[i]) for i in range(3)])
    right, flat, wrong = np.array(misfits)
    assert right.max() < 0.15 and flat[::2].min() > 3 * right.max() and (wrong > flat)[::2].all()


def test_the_hand_of_the_tomogram_leaves_the_defocus_alone(tilt):
    options = "--angles angles.tlt --method none --defocus 25000"
    assert np.array_equal(tilt(NOISE, options, 2), tilt(NOISE, options + " --flip-hand", 2))


# ---- Halves, splits and chains ----


def test_halves_take_every_other_angle(tilt):
    order = np.argsort(TAKEN)
    np.savetxt("in.tlt", ANGLES[order])
    halves = [tilt(NOISE[order], f"--thickness 8 --half {half}") for half in ("odd", "even")]
    for first, half in enumerate(halves):
        np.savetxt("in.tlt", ANGLES[first::2])
        assert misfit(half, tilt(NOISE[first::2], "--thickness 8")) < 1e-5


def test_any_split_and_a_chain_give_the_same_bytes(tilt, lamella, tmp_path):
    sim.write_aln(tmp_path / "a.aln", SHAPE, ANGLES, AXIS, SHIFTS, darks=[0, 7, 8])
    options = "--aln a.aln --thickness 30 --voxel-size 3 --defocus 30000 --dose 3 --dose-order stack"
    stack = raw_series()
    whole = tilt(stack, options, 2)
    assert np.array_equal(tilt(stack, f"{options} --memory 700K --devices 0,0", 2), whole)
    assert np.array_equal(tilt(stack, f"{options} --roi 5:40,31:50,2:9", 2), whole[2:9, 31:50, 5:40])

    later = "deconvolve --defocus 30000 --phase-flipped"
    sim.save("whole.mrc", whole, 3)
    lamella(*later.split(), "whole.mrc", "apart.mrc", "--backend", "cpu")
    assert np.array_equal(tilt(stack, f"{options} + {later}", 2), mrcfile.read("apart.mrc"))


@pytest.mark.parametrize(
    ("steps", "is_told"),
    [
        ("--defocus 30000 + bin --factor 2 + deconvolve", True),
        ("--defocus 30000 + deconvolve --phase-flipped", False),
        ("+ deconvolve", False),
    ],
)
def test_flipping_the_phases_twice_gets_a_notice(lamella, steps, is_told):
    sim.save(lamella.folder / "in.mrc", np.ones((3, 32, 32)), 5)
    start = "reconstruct in.mrc out.mrc --geometry tilt --thickness 8 --angle-range -30,60 --backend cpu"
    said = lamella(*start.split(), *steps.split(), "--defocus", 30000).stderr
    assert said.count("add --phase-flipped") == is_told


# ---- Real files, and mistakes ----


@pytest.mark.parametrize(
    ("options", "sections", "views", "said"),
    [
        ("--xf etomofiles/TS_001.xf", 40, 40, "TS_001.tlt"),
        ("--angles etomofiles/TS_001.rawtlt", 40, 40, ""),
        ("--aln aretomo3/Position_5_4.aln", 31, 31, "multiplied by 0.0078125"),
        ("--aln cryoet_alignment/test.aln", 4, 4, "local alignment"),
        ("--angles aretomo3/L1_ts_001.mrc.mdoc --dose 3", 41, 41, "94 degrees"),
        ("--angles mdocfile/tilt_series.mdoc --dose 3", 41, 41, "85.3 degrees"),
        ("--angles mdocfile/frame_set_single.mdoc --method none", 1, 1, ""),
        ("--angle-range 33,33.1 --dose mdocfile/frame_set_multiple.mdoc", 20, 20, ""),
    ],
)
def test_real_files(tilt, data, options, sections, views, said):
    words = [str(data / "cryo" / word) if "/" in word else word for word in options.split()]
    tilt(np.ones((sections, 32, 32)), " ".join([*words, "--thickness", "4"]))
    assert tilt.report["steps"][0]["views"] == views and said in tilt.said


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--angles angles.tlt", 2, "--thickness"),
        ("--thickness 4", 2, "--angles"),
        ("--thickness 4 --angles short.txt", 2, "lists 3 tilts"),
        ("--thickness 4 --aln cut.aln", 1, "line 22"),
        ("--thickness 4 --aln short.aln", 2, "do not account"),
        ("--thickness 4 --xf short.xf", 2, "3 transforms"),
        ("+ --xf zeros.xf", 1, "transform 1"),
        ("+ --center 3", 2, "--center is for CT"),
        ("+ --voxel-size 10", 2, "--pixel-size"),
        ("+ --dose 3", 2, "--dose-order"),
        ("+ --dose zeros.mdoc", 2, "records no doses"),
        ("+ --dose 3 --dose-order other.mdoc", 2, "not those of this"),
        ("+ --dose same.txt", 1, "not the dose so far"),
        ("+ --defocus 3.5", 2, "Angstrom"),
        ("+ --defocus-hand -1", 2, "--defocus"),
        ("+ --geometry parallel", 2, "add --geometry tilt"),
    ],
)
def test_mistakes_are_refused(tilt, lamella, tmp_path, options, status, words):
    np.save("in.npy", NOISE)
    np.savetxt("short.txt", ANGLES[:3])
    np.savetxt("same.txt", 3 + 0 * ANGLES)
    np.savetxt("zeros.xf", np.zeros((len(ANGLES), 6)))
    sim.write_xf("short.xf", 0, SHIFTS[:3])
    sim.write_mdoc(tmp_path / "zeros.mdoc", ANGLES, TAKEN, 0)
    sim.write_mdoc(tmp_path / "other.mdoc", ANGLES / 3, TAKEN, 3)
    sim.write_aln(tmp_path / "a.aln", NOISE.shape[1:], ANGLES, 0, SHIFTS)
    lines = (tmp_path / "a.aln").read_text().splitlines()
    (tmp_path / "cut.aln").write_text("\n".join(lines[:22])[:-20])
    (tmp_path / "short.aln").write_text("\n".join(lines[:22]))
    options = options.replace("+", "--thickness 4 --angles angles.tlt").split()
    assert words in lamella.fails(
        "reconstruct", "in.npy", "o.mrc", "--geometry", "tilt", *options, status=status
    )
