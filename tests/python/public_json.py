"""The facts of the JSON: each key and its type, in samples that between them bring out all keys."""

import ctypes
from contextlib import contextmanager

import cryo_movies
import h5py
import numpy as np
import tifffile
from conftest import Lamella
from public_c import LIBRARY
from public_command import describe

# The same answers on every machine: the CPU works, and something else does not.
PLAIN_MACHINE = {"LAMELLA_BACKEND": "cpu", "CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": "/nonexistent"}

# A subject, the exit status, and the arguments.
SAMPLES = [
    ("devices", 0, "devices"),
    ("version", 0, "--version"),
    ("error", 1, "info absent.mrc"),
    ("run", 0, "phantom head.mrc --size 16 --noise 0.1 --seed 1"),
    ("run", 0, "convert head.mrc head.zarr --keep-bits 7 --nan zero --voxel-angstrom 2"),
    ("run", 0, "convert wide.npy narrow.npy"),
    ("run", 0, "denoise head.zarr clean.mrc --iterations 1 + bin --factor 2 + mask --radius 3"),
    ("run", 0, "denoise head.mrc clean.mrc --lambda 20 --dry-run --force"),
    ("run", 0, "deconvolve head.zarr sharp.mrc --defocus 20000"),
    ("run", 0, "project head.mrc views.mrc --views 8"),
    ("run", 0, "reconstruct views.mrc sirt.mrc --angle-range 0,180 --method sirt --iterations 1"),
    ("run", 0, "reconstruct scan.nxs fbp.mrc --center 7.5"),
    ("info", 0, "info head.mrc"),
    ("info", 0, "info head.zarr"),
    ("info", 0, "info scan.nxs"),
    ("info", 0, "info part.xtekct"),
    ("batch", 1, "frames movie.tif --out sums --pixel-size 2 --mdoc series.mdoc"),
    ("batch", 0, "ctf images.tif --pixel-size 2 --phase-shift"),
]

NIKON = dict(SrcToObject=50, SrcToDetector=200, DetectorPixelsX=16, DetectorPixelsY=4, DetectorPixelSizeX=1)
NIKON |= dict(DetectorPixelSizeY=1, WhiteLevel=200, Projections=8, InitialAngle=0, AngularStep=45)


def write_inputs(folder):
    np.save(folder / "wide.npy", np.eye(3) / 3)  # for a notice

    counts = np.full((10, 4, 16), 100, "u2")
    counts[0], counts[1] = 0, 200
    with h5py.File(folder / "scan.nxs", "w") as file:
        file["entry/instrument/detector/data"] = counts
        file["entry/instrument/detector/image_key"] = [2, 1] + [0] * 8
        file["entry/sample/rotation_angle"] = [0, 0, *np.arange(8) * 22.5]
        for name, units in {"detector/distance": "mm", "monochromator/energy": "keV"}.items():
            file.create_dataset(f"entry/instrument/{name}", data=20.0).attrs["units"] = units

    (folder / "part.xtekct").write_text(
        "[XTekCT]\n" + "".join(f"{key}={value}\n" for key, value in NIKON.items())
    )
    for number, view in enumerate(counts[2:], 1):
        tifffile.imwrite(folder / f"part_{number:04}.tif", view)

    rng = np.random.default_rng(0)
    image = cryo_movies.specimen((256, 320), rng, 0.25, 0.5, (9000, 8000, 30), 2.0)
    tifffile.imwrite(
        folder / "movie.tif", cryo_movies.movie(image, cryo_movies.drift(6, rng, 5), rng, counts=8)
    )
    tifffile.imwrite(folder / "images.tif", rng.poisson(50 * image.clip(0), (2, *image.shape)).astype("u2"))
    section = "[ZValue = {0}]\nTiltAngle = {0}\nExposureDose = 3\nSubFramePath = {1}.tif\n"
    (folder / "series.mdoc").write_text(section.format(0, "movie") + section.format(1, "absent"))


@contextmanager
def job_on(path):
    library, context, job = ctypes.CDLL(str(LIBRARY)), ctypes.c_void_p(), ctypes.c_void_p()
    assert library.lam_context_create(ctypes.byref(context), None) == 0
    assert library.lam_job_create(context, ctypes.byref(job), None) == 0
    assert library.lam_job_read_file(job, bytes(path), None) == 0
    yield job
    library.lam_job_destroy(job)
    library.lam_context_destroy(context)


def types(value):
    """Such as "int", or "[float]" for a list of them. Null is no promise, and so none."""
    if isinstance(value, list):
        return {f"[{inner}]" for item in value for inner in types(item)}
    return set() if value is None else {type(value).__name__}


def key_facts(subject, value):
    if isinstance(value, list):
        return {fact for item in value for fact in key_facts(subject, item)}
    if not isinstance(value, dict):
        return set()
    if subject.endswith(".steps"):
        subject = f"step {value['name']}"
    facts = set()
    for key, member in value.items():
        facts |= {(subject, f"{key} {type_}") for type_ in types(member)}
        facts |= key_facts(f"{subject}.{key}", member)
    return facts


def facts(folder):
    write_inputs(folder)
    found = key_facts("options", describe("lam_describe_options"))
    for subject, status, line in SAMPLES:
        found |= key_facts(subject, Lamella(folder).json(*line.split(), status=status, env=PLAIN_MACHINE))
    with job_on(folder / "head.zarr") as job:
        return found | key_facts("output", describe("lam_describe_output", job))
