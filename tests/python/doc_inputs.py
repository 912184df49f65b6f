"""The small files that the manual's examples read. Each is made when an example first names it."""

import re
from pathlib import Path

import cryo_movies
import cryo_tilts
import h5py
import mrcfile
import numpy as np
import tifffile
import tomography as ct
from conftest import Lamella

MAKERS = {}


def makes(*names):
    """The function is given the path to make."""

    def register(function):
        MAKERS.update(dict.fromkeys(names, function))
        return function

    return register


def provide(example):
    for name, make in MAKERS.items():
        if re.search(rf"(?<![\w./-]){re.escape(name)}(?!\.?\w)", example) and not Path(name).exists():
            if name.endswith("/"):
                Path(name).mkdir()
            make(Path(name))


def save_slices(folder, images):
    for index, image in enumerate(images):
        tifffile.imwrite(folder / f"{index:04}.tif", image)


# ---- Volumes ----


@makes("in.mrc", "theirs.ome.zarr")
def phantom(path):
    pyramid = ["--levels", 3] if path.suffix == ".zarr" else []
    Lamella(None)("phantom", path, "--size", "64,64,48", "--noise", 0.1, *pyramid)


@makes("particles.mrcs")
def particles(path):
    cryo_tilts.save(path, np.random.default_rng(0).normal(size=(5, 48, 48)), 1.5)


@makes("radii.tif")
def radius_map(path):
    tifffile.imwrite(path, np.random.default_rng(0).uniform(15, 25, (4, 8)).astype("f4"))


@makes("scan.vol")
def raw_voxels(path):
    path.write_bytes(bytes(512) + np.arange(200 * 100 * 3, dtype=">u2").tobytes())


# ---- A CT scan of 64 x 12 pixels of 6.5 microns ----

ANGLES, DARK, FLAT = np.arange(0, 360, 4.0), 100, 30000
FLATS, DARKS = (np.full((2, 12, 64), level, "u2") for level in (FLAT, DARK))


def line_integrals():
    return ct.project(ct.body(26, 40, value=0.02), ct.orbit(ANGLES), 64, 12)


def counts():
    return np.rint(DARK + (FLAT - DARK) * np.exp(-line_integrals())).astype("u2")


@makes("scan.h5")
def dxchange(path):
    with h5py.File(path, "w") as file:
        for name, values in dict(data=counts(), data_white=FLATS, data_dark=DARKS, theta=ANGLES).items():
            file[f"exchange/{name}"] = values
        file["measurement/instrument/detector/actual_pixel_size_x"] = 6.5
        file["measurement/instrument/detector/actual_pixel_size_x"].attrs["units"] = "um"


@makes("scan.nxs")
def nxtomo(path):
    with h5py.File(path, "w") as file:
        file["entry/instrument/detector/data"] = np.concatenate([DARKS, FLATS, counts()])
        file["entry/instrument/detector/image_key"] = [2, 2, 1, 1] + [0] * len(ANGLES)
        file["entry/sample/rotation_angle"] = [0, 0, 0, 0, *ANGLES]


@makes("beamline.h5")
def home_made_layout(path):
    with h5py.File(path, "w") as file:
        file["raw/frames"] = np.concatenate([FLATS, counts(), DARKS])
        file["raw/kind"] = [1, 1] + [0] * len(ANGLES) + [2, 2]
        file["raw/motor"] = ANGLES


makes("views.mrc")(lambda path: mrcfile.write(path, line_integrals()))
makes("angles.txt")(lambda path: np.savetxt(path, ANGLES))
makes("views/")(lambda folder: save_slices(folder, counts()))
makes("flats/")(lambda folder: save_slices(folder, FLATS))
makes("darks/")(lambda folder: save_slices(folder, DARKS))

# ---- Cryo-EM, with pixels of 1.5 A: three movies, which are also a tilt series ----

SHAPE, PIXEL, TILTS = (256, 320), 1.5, [0, 3, -3]
RESPONSE = np.random.default_rng(0).uniform(0.9, 1.1, SHAPE).astype("f4")


def specimen(rng):
    return cryo_movies.specimen(SHAPE, rng, 0.25, 0.5, (7000, 6500, 30), PIXEL)


@makes("movies/")
def movies(folder):
    for index in range(len(TILTS)):
        rng = np.random.default_rng(index)
        frames = cryo_movies.movie(specimen(rng), cryo_movies.drift(6, rng, 5), rng, 8, response=RESPONSE)
        tifffile.imwrite(folder / f"movie_{index}.tif", frames[:, ::-1], photometric="minisblack")


makes("gain.mrc")(lambda path: mrcfile.write(path, 1 / RESPONSE))


@makes("micrographs/")
def micrographs(folder):
    rng = np.random.default_rng(0)
    cryo_tilts.save(folder / "micrograph.mrc", rng.poisson(50 * np.maximum(specimen(rng), 0)), PIXEL)


@makes("spectra/")
def spectra(folder):
    rng = np.random.default_rng(0)
    image = specimen(rng)[:, : SHAPE[0]] - 1 + rng.normal(0, 0.1, SHAPE[:1] * 2)
    cryo_tilts.save(folder / "movie_PS.mrc", np.abs(np.fft.fftshift(np.fft.fft2(image))), PIXEL)


@makes("TS_01.mrc.mdoc")
def frame_set(path):
    sections = (
        f"[ZValue = {index}]\nTiltAngle = {angle}\nExposureDose = 3\nSubFramePath = X:\\movie_{index}.tif\n"
        for index, angle in enumerate(TILTS)
    )
    path.write_text("\n".join(sections))


makes("TS_01.xf")(lambda path: cryo_tilts.write_xf(path, 85, np.ones((len(TILTS), 2))))

# ---- A tilt series of beads ----

BEAD_SHAPE, BEAD_SHIFTS = (96, 96), np.ones((len(cryo_tilts.ANGLES), 2))


@makes("TS_02.mrc")
def beads(path):
    cryo_tilts.save(path, cryo_tilts.series(cryo_tilts.CHIRAL, BEAD_SHAPE, 2, axis=85, shifts=BEAD_SHIFTS), 5)


makes("TS_02.aln")(lambda path: cryo_tilts.write_aln(path, BEAD_SHAPE, cryo_tilts.ANGLES, 85, BEAD_SHIFTS))
