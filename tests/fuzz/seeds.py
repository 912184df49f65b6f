"""Writes a few sound files for each fuzz target to start from: seeds.py FOLDER."""

import bz2
import gzip
import sys
from pathlib import Path

import mrcfile
import numpy as np
import tifffile

root = Path(sys.argv[1])
for target in ("mrc", "npy", "tiff", "journal", "text"):
    (root / target).mkdir(parents=True, exist_ok=True)
voxels = np.arange(2 * 5 * 7).reshape(2, 5, 7)

for dtype in ("i1", "<u2", ">f4"):
    path = root / f"mrc/{dtype[-2:]}.mrc"
    mrcfile.write(path, voxels.astype(dtype), overwrite=True, voxel_size=1.5)
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.with_suffix(".bz2").write_bytes(bz2.compress(path.read_bytes()))

np.save(root / "npy/c.npy", voxels.astype("u1"))
np.save(root / "npy/fortran.npy", np.asfortranarray(voxels.astype(">f8")))

for number, (dtype, options) in enumerate(
    [
        ("u1", {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "nm", "spacing": 3}}),
        ("u2", {"imagej": True, "truncate": True}),
        ("f8", {"bigtiff": True, "byteorder": ">", "rowsperstrip": 2}),
        ("u2", {"compression": "zlib", "predictor": True, "rowsperstrip": 2}),
        ("f4", {"tile": (16, 16), "compression": "zlib"}),
        ("?", {}),
        ("i2", {"planarconfig": "separate", "photometric": "minisblack"}),
    ]
):
    tifffile.imwrite(root / f"tiff/{number}.tif", voxels.astype(dtype), **options)

for number, text in enumerate(
    [
        "ImageJ=1.53\nimages=6\nchannels=2\nslices=3\nunit=\\u00B5m\nzunit=nm\nspacing=0.5\nxorigin=-3\n",
        '<OME><Pixels SizeZ="3" SizeC="1" PhysicalSizeX="0.1" PhysicalSizeXUnit="nm" PhysicalSizeZ="2">',
        '{"shape": [5, 4, 1], "truncated": true}',
        "scan.h5:/entry/data",
        "a1_08_x2.tif\na1_9_x3.TIFF\na1_10_x4.tif\n.a.tif\n",
    ]
):
    (root / f"text/{number}").write_text(text)
