"""Raw scans in each layout. One is judged against the phantom, and the others must give its bytes."""

import h5py
import numpy as np
import pytest
import tifffile
import tomography as ct
from conftest import Lamella
from scipy.spatial.transform import Rotation

COLUMNS, ROWS, VIEWS, CENTER, PIXEL_MM = 48, 12, 60, 24.75, 0.25
ANGLES = np.arange(VIEWS) * 3.0
BODY = ct.body(20 * PIXEL_MM, 60 * PIXEL_MM, value=0.1)
SETTINGS = ["--backend", "cpu", "--center", CENTER]

y, x = np.mgrid[:ROWS, :COLUMNS]
DARK = (100 + x + y).astype("u2")
FLAT = (30000 + 100 * x - 300 * y).astype("u2")
POSES = ct.orbit(ANGLES, pixel=PIXEL_MM, shift=(CENTER - (COLUMNS - 1) / 2, 0))
COUNTS = np.rint(DARK + (FLAT - DARK) * np.exp(-ct.project(BODY, POSES, COLUMNS, ROWS, rays=2))).astype("u2")
FLATS, DARKS = np.stack([FLAT - 40, FLAT + 40]), np.stack([DARK + 3, DARK - 3])


def reconstruct(lamella, name, *options):
    """The volume, and what was said."""
    said = lamella("reconstruct", name, "out.npy", "--force", *options).stderr
    return np.load(lamella.folder / "out.npy"), said


def put(group, path, values, units=None, **options):
    dataset = group.create_dataset(path, data=values, **options)
    if units:
        dataset.attrs["units"] = units
    return dataset


def write_dxchange(path, **replaced):
    """A keyword replaces a dataset of /exchange, or with None leaves it out."""
    datasets = {"data": COUNTS, "data_white": FLATS, "data_dark": DARKS, "theta": ANGLES} | replaced
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            if values is not None:
                file[f"exchange/{name}"] = values
        put(file, "measurement/instrument/detector/actual_pixel_size_x", 1000 * PIXEL_MM, "µm")


def write_nxtomo(path, parts, entry="entry0000", keys="image_key"):
    """`parts` are a key, frames, and their angles."""
    with h5py.File(path, "a") as file:
        detector = file.create_group(f"{entry}/instrument/detector")
        detector["data"] = np.concatenate([frames for _, frames, _ in parts])
        detector[keys] = np.concatenate([np.full(len(frames), key) for key, frames, _ in parts])
        if keys != "image_key":
            detector["image_key"] = np.maximum(detector[keys], 0)
        angles = np.concatenate([np.broadcast_to(angles, len(frames)) for _, frames, angles in parts])
        put(file, f"{entry}/sample/rotation_angle", angles, "degree")
        put(detector, "x_pixel_size", PIXEL_MM / 1000, "m")
        file[f"{entry}/data/data"] = h5py.SoftLink(detector["data"].name)


USUAL = [(2, DARKS, 0), (1, FLATS, 0), (0, COUNTS, ANGLES)]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    lamella = Lamella(tmp_path_factory.mktemp("reference"))
    write_dxchange(lamella.folder / "scan.h5")
    return reconstruct(lamella, "scan.h5", *SETTINGS)[0]


@pytest.fixture
def check(lamella, reference, monkeypatch):
    """Asserts that a scan gives the reference, and returns what was said."""
    monkeypatch.chdir(lamella.folder)

    def run(name, *options, tolerance=0):
        volume, said = reconstruct(lamella, name, *SETTINGS, *options)
        np.testing.assert_allclose(volume, reference, rtol=0, atol=tolerance)
        return said

    return run


def test_dxchange_gives_attenuation_per_millimetre(reference):
    truth = ct.voxels(BODY, (COLUMNS, COLUMNS, ROWS), PIXEL_MM, samples=2)
    value, region = max(ct.flat_regions(truth, 1), key=lambda pair: pair[1].sum())
    assert reference[region].mean() == pytest.approx(value, rel=0.01)
    assert np.corrcoef(reference.ravel(), truth.ravel())[0, 1] > 0.98


def test_dxchange_in_sinogram_order_and_radians(check):
    write_dxchange(
        "scan.h5", data=COUNTS.swapaxes(0, 1), data_white=FLATS.swapaxes(0, 1), theta=np.radians(ANGLES)
    )
    with h5py.File("scan.h5", "a") as file:
        file["exchange/data"].attrs["axes"] = "y:theta:x"
        file["exchange/theta"].attrs["units"] = np.bytes_("rad")
    check("scan.h5:/exchange/data", tolerance=1e-6)


def test_dxchange_without_theta(check, lamella):
    write_dxchange("scan.h5", theta=None)
    assert "0 to 180 degrees inclusive are assumed" in reconstruct(lamella, "scan.h5", *SETTINGS)[1]
    assert "assumed" not in check("scan.h5", "--angle-range", "0,180")
    with h5py.File("scan.h5", "a") as file:
        file["process/acquisition/rotation/rotation_start"] = [0.0]
        file["process/acquisition/rotation/rotation_step"] = [3.0]
    assert "assumed" not in check("scan.h5")


def test_dxchange_with_a_constant_for_a_frame_of_zeros(lamella):
    write_dxchange(lamella.folder / "scan.h5", data_dark=np.zeros((1, ROWS, COLUMNS), "u2"))
    with h5py.File(lamella.folder / "scan.h5", "a") as file:
        file["process/acquisition/dark_fields/dark_field_value"] = [120]
    assert lamella.json("info", "scan.h5")["scan"] == {
        "format": "dxchange",
        "geometry": "parallel",
        "views": VIEWS,
        "first_angle": 0,
        "last_angle": 177,
        "flats": 2,
        "darks": 0,
        "dark": 120,
        "pixel_size": PIXEL_MM,
    }


@pytest.mark.parametrize(
    "parts",
    [
        USUAL,
        [(0, COUNTS, ANGLES), (1, FLATS, np.nan), (2, DARKS, np.nan)],
        [
            (2, DARKS, 0),
            (0, COUNTS[:25], ANGLES[:25]),
            (1, FLATS, 75),
            (3, DARKS, 75),
            (0, COUNTS[25:], ANGLES[25:]),
        ],
        [(1, FLATS, 0), *USUAL[2:], (1, FLATS, 180), (2, DARKS, 180)],
    ],
    ids=["start", "end", "middle", "both"],
)
def test_nxtomo_flats_stand_anywhere(check, parts):
    write_nxtomo("scan.nxs", parts, "entry1/tomo_entry")
    check("scan.nxs", tolerance=1e-6)


def test_nxtomo_frames_for_alignment_are_left_out(check):
    write_nxtomo("marked.nx", [*USUAL, (-1, FLATS, [500, 600])], keys="image_key_control")
    check("marked.nx")
    write_nxtomo("unmarked.nx", [*USUAL, (0, FLATS, [90, 0])])
    assert "last 2 projections" in check("unmarked.nx")


def test_one_of_several_entries_must_be_named(check, lamella):
    write_nxtomo("scan.nx", [(1, FLATS, 0), (0, COUNTS[::-1], ANGLES)], "entry0000")
    write_nxtomo("scan.nx", USUAL, "entry0001")
    assert "scan.nx:/entry0001/instrument/detector/data" in lamella.fails("reconstruct", "scan.nx", "out.npy")
    check("scan.nx:/entry0001")
    check("scan.nx:entry0001/data/data")


def test_unusual_datasets_are_named(check):
    with h5py.File("scan.h5", "w") as file:
        file["raw/frames"] = np.concatenate([FLATS, COUNTS])
        file["raw/kind"] = [1, 1] + [0] * VIEWS
        file["raw/motor"] = ANGLES
        file["raw/closed"] = DARK
    named = ["--keys", "/raw/kind", "--angles", "scan.h5:/raw/motor", "--dark", "/raw/closed"]
    check("scan.h5:/raw/frames", *named, "--pixel-size", PIXEL_MM)


def test_tiff_series_with_its_parts_beside_it(check, tmp_path):
    for folder, frames in {"views": COUNTS, "flats": FLATS}.items():
        (tmp_path / folder).mkdir()
        for number, frame in enumerate(frames):
            tifffile.imwrite(f"{folder}/{number}.tif", frame, compression="zlib")
    tifffile.imwrite("dark.tif", DARK)
    lines = ["Nr;Winkel", *(f"{i};{angle:.1f}".replace(".", ",") for i, angle in enumerate(ANGLES))]
    (tmp_path / "angles.csv").write_text("\r\n".join(lines), encoding="utf-16")
    named = ["--angles", "angles.csv", "--flat", "flats", "--dark", "dark.tif", "--pixel-size", PIXEL_MM]
    check("views", *named)
    np.save("sinograms.npy", COUNTS.swapaxes(0, 1))
    check("sinograms.npy", "--sinogram", *named)


@pytest.mark.parametrize("storage", ["deflated", "linked", "stacked", "interleaved", "tiled"])
def test_storage_does_not_matter(check, storage):
    halves = {
        "interleaved": [np.s_[0::2], np.s_[1::2]],
        "tiled": [np.s_[:, :5], np.s_[:, 5:]],
    }.get(storage, [np.s_[:25], np.s_[25:]])
    layout = h5py.VirtualLayout(COUNTS.shape, COUNTS.dtype)
    for number, half in enumerate(halves):
        with h5py.File(f"part{number}.h5", "w") as part:
            frames = COUNTS[half]
            padded = np.concatenate([frames[:1], frames])
            layout[half] = h5py.VirtualSource(
                put(part, "a/b", padded, chunks=(1, *frames.shape[1:]), compression=1)
            )[1:]
            put(part, "whole", COUNTS)
    write_dxchange("scan.h5", data=None)
    with h5py.File("scan.h5", "a") as file:
        if storage == "deflated":
            put(file, "exchange/data", COUNTS, chunks=(1, ROWS, COLUMNS), compression=1, shuffle=True)
        elif storage == "linked":
            file["exchange/data"] = h5py.ExternalLink("part1.h5", "/whole")
        else:
            file.create_virtual_dataset("exchange/data", layout)
    check("scan.h5")


@pytest.mark.parametrize("user_block", [0, 512])
def test_plain_chunks_are_read_in_place(lamella, user_block):
    """They must be large for that. One is never written, and the last of each plane reaches past it."""
    values = np.random.default_rng(1).integers(0, 60000, (3, 150, 300)).astype(">u2")
    values[1, :128] = 7
    with h5py.File(lamella.folder / "in.h5", "w", userblock_size=user_block) as file:
        data = file.create_dataset("data", values.shape, values.dtype, chunks=(1, 128, 300), fillvalue=7)
        data[::2], data[1, 128:] = values[::2], values[1, 128:]
    lamella("convert", "in.h5", "out.npy", "--roi", "5:290,100:150,0:3")
    np.testing.assert_array_equal(np.load(lamella.folder / "out.npy"), values[:, 100:, 5:290])


@pytest.mark.parametrize(
    ("replaced", "words"),
    [
        ({"theta": ANGLES[1:]}, "has 59 angles, but scan.h5 has 60 views"),
        ({"theta": np.where(ANGLES == 9, np.nan, ANGLES)}, "view 3 is not finite"),
        ({"data_white": FLATS[:, 1:]}, "is 48 x 11, but the projections of scan.h5 are 48 x 12"),
        ({"data_white": h5py.ExternalLink("flats.h5", "/data")}, "is a link to flats.h5"),
        ({"data_white": 0 * FLATS[:1]}, "has darks but no flats"),
    ],
)
def test_a_faulty_scan_is_refused(lamella, replaced, words):
    write_dxchange(lamella.folder / "scan.h5", **replaced)
    assert words in lamella.fails("reconstruct", "scan.h5", "out.npy", "--quiet")


def test_a_plain_volume_is_no_scan(lamella):
    with h5py.File(lamella.folder / "volume.h5", "w") as file:
        file["entry/data/data"] = COUNTS
    assert "scan" not in lamella.json("info", "volume.h5")


@pytest.mark.parametrize("keys", ["old", "new"])
def test_nikon_with_its_axis_off_centre_and_rolled(lamella, keys):
    """Simulated in CIL's frame, where z points up and an image starts at its top right."""
    near, far, pixel, columns, rows, views, first = 60.0, 240.0, 0.8, 64, 40, 90, 17.0
    offset, roll, tilt, panel = (
        (0.5, 3.0, 0.0, (0.0, 0.0)) if keys == "old" else (-0.4, -3.0, 6.0, (1.5, -2.0))
    )
    rise = rows * pixel / 2 * np.tan(np.radians(roll))
    axis_keys = {
        "old": {
            "CentreOfRotationTop": offset * far / near - rise,
            "CentreOfRotationBottom": offset * far / near + rise,
        },
        "new": {"ObjectOffsetX": offset, "ObjectRoll": roll, "ObjectTilt": tilt, "CentreOfRotationTop": 9},
    }
    header = {
        "Name": "part",
        "SrcToObject": near,
        "SrcToDetector": far,
        "DetectorPixelsX": columns,
        "DetectorPixelsY": rows,
        "DetectorPixelSizeX": pixel,
        "DetectorPixelSizeY": pixel,
        "DetectorOffsetX": panel[0],
        "DetectorOffsetY": panel[1],
        "WhiteLevel": 60000,
        "Projections": views,
        "InitialAngle": first,
        "AngularStep": 360 / views,
    } | axis_keys[keys]
    text = "[XTekCT]\r\n" + "".join(f"{key}={value}\r\n" for key, value in header.items())
    (lamella.folder / "part.xtekct").write_text(text)

    scanner = np.array(
        [[offset, -near, 0], [offset - panel[0], far - near, panel[1]], [-pixel, 0, 0], [0, 0, -pixel]]
    )
    upright = Rotation.from_euler("yx", [roll, -tilt], degrees=True).inv()
    upright = (
        Rotation.from_euler(
            "z", -90 - np.degrees(np.arctan2(*upright.apply(scanner[0])[1::-1])), degrees=True
        )
        * upright
    )
    angles = 180 - first - np.arange(views + 1) * 360 / views
    # Our volume is CIL's, turned over about x so that its sections follow the image's rows.
    poses = [
        (Rotation.from_euler("z", -a, degrees=True) * upright).apply(scanner) * [1, -1, -1] for a in angles
    ]
    places = [(3.0, 1.0, 1.5), (-1.0, -3.0, -1.5), (-2.5, 2.0, 0.0)]
    body = [ball for place in places for ball in ct.ball(place, 1.0, 0.1)]
    for number, view in enumerate(ct.project(body, np.array(poses), columns, rows, cone=True, rays=2), 1):
        tifffile.imwrite(
            lamella.folder / f"part_{number:04}.tif", np.rint(60000 * np.exp(-view)).astype("u2")
        )

    volume = reconstruct(lamella, "part.xtekct", "--backend", "cpu")[0]
    voxel = pixel * near / far
    points = ct.grid(volume.shape[::-1], voxel)
    for place in places:
        distance = np.linalg.norm(points - place, axis=-1)
        assert volume[distance < 0.6].mean() == pytest.approx(0.1, rel=0.01)
        np.testing.assert_allclose(ct.centroid(volume * (distance < 1.5), voxel), place, atol=0.1 * voxel)


def test_real_scans_open_with_no_flags(lamella, data):
    tooth = lamella.json("info", data / "ct/tooth/tooth.h5")["scan"]
    assert (tooth["views"], tooth["flats"], tooth["darks"]) == (181, 10, 10)
    diamond = lamella.json("info", data / "ct/k11_diad/k11-18014.nxs")["scan"]
    assert (diamond["views"], diamond["flats"], diamond["darks"]) == (3001, 100, 100)
    assert diamond["last_angle"] - diamond["first_angle"] == pytest.approx(180, abs=0.01)
    assert "3142 projections of 2000 x 2000" in lamella.fails("info", data / "ct/nikon/settings.xtekct")
