"""Writes a few sound files for each fuzz target to start from: seeds.py FOLDER."""

import bz2
import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import mrcfile
import numcodecs
import numpy as np
import tifffile
import zarr

sys.path.append(str(Path(__file__).parents[1] / "python"))
import cryo_eer

root = Path(sys.argv[1])
for target in ("mrc", "npy", "tiff", "journal", "text", "numbers", "nikon", "zarr", "eer", "tilt", "cubin"):
    (root / target).mkdir(parents=True, exist_ok=True)
voxels = np.arange(2 * 5 * 7).reshape(2, 5, 7)

for dtype in ("i1", "<u2", ">f4"):
    path = root / f"mrc/{dtype[-2:]}.mrc"
    mrcfile.write(path, voxels.astype(dtype), overwrite=True, voxel_size=1.5)
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.with_suffix(".bz2").write_bytes(bz2.compress(path.read_bytes()))

for code in cryo_eer.CODES:
    cryo_eer.write(root / f"eer/{code}", cryo_eer.random_frames(3, (20, 15), 0.02), (20, 15), code, 0.9)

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

np.save(root / "numbers/array.npy", np.asfortranarray(voxels[0, :, :3].astype(">f8")))
for number, (text, encoding) in enumerate(
    [
        ("# theta (rad)\r\n-1.5\r\n\r\n2e-1 # note\r\n3 deg\r\n", "utf-8-sig"),
        ('Title\nNr;"Angle, deg";t\n1;\u22120,5\u00b0;a\n2;1,5;b\n;;\n', "utf-16"),
        ("0,5 1,5\n2,05\n", "ascii"),
        ("Proj\tAngle(deg)\tt\n1:\t0\t4\n2:\t90\t5\n", "ascii"),
        ("a = array([[1., 2.,\n 3.], (np.float64(4), 5, 6)], dtype=float32)", "ascii"),
    ]
):
    (root / f"numbers/{number}").write_bytes(text.encode(encoding))

(root / "nikon/0").write_text(
    "[XTekCT]\nName=a\nInputSeparator=_\nInputFolderName=b\nUnits=mm\nSrcToObject=30\nSrcToDetector=90\n"
    "DetectorPixelsX=5\nDetectorPixelsY=3\nDetectorPixelSizeX=0.2\nDetectorPixelSizeY=0.2\nProjections=4\n"
    "DetectorOffsetX=1\nCentreOfRotationTop=2\nObjectOffsetX=1\nObjectRoll=2\nObjectTilt=3\n[Xrays]\nXraykV=160\n"
)

for number, text in enumerate(
    [
        "Voltage = 300\nImageSize = 4 4\n[T = Tilt axis angle = 85.3,]\n[ZValue = 1]\nTiltAngle = 3\n"
        "ExposureDose = 2\nPriorRecordDose = 0\nSubFramePath = D:\\a\\b.tif\nDateTime = 30-Nov-15  15:21:38\n"
        "[FrameSet = 0]\nPixelSpacing = 1.3\n[ZValue = 0]\nTiltAngle = -3\nTargetDefocus = -4\n",
        "# RawSize = 4 4 3\n# DarkFrame = 1 2 0.00\n1 84 1 2.5 -3 1 1 1 0 -3\n3 84 1 0 0 1 1 1 0 3\n"
        "# Local Alignment\n0 0 1 2 3 4 1.0\n",
        "0.1 0.99 -0.99 0.1 2 -3\n1 0 0 1 0 0\n",
        "# CTFFIND\n1.0 30000 29000 45 0 0.1 8\n2.0 31000 29000 -45 0.5 0.1 8\n",
        "0 3\n3 3\n",
    ]
):
    (root / f"tilt/{number}").write_text(text)

example = Path(__file__).parents[2] / "examples/launch.cu"
for number, options in enumerate(["-cubin -arch=sm_75", "-cubin", "-fatbin -Xfatbin=-compress-all"]):
    if shutil.which("nvcc"):
        chip = [] if "-arch" in options else ["-arch=sm_90"]
        subprocess.run(["nvcc", *options.split(), *chip, "-o", root / f"cubin/{number}", example], check=True)

# A group, its one level, and that level's first file, with a zero byte between them.
axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
steps = [{"type": "scale", "scale": [1, 2, 3]}, {"type": "translation", "translation": [0, -1, 0.5]}]
image = {"multiscales": [{"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}]}
group = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {"ome": image}}).encode()
blosc, plain = zarr.codecs.BloscCodec(blocksize=128), zarr.codecs.BytesCodec()
bare_index = zarr.codecs.ShardingCodec(chunk_shape=(1, 5, 7), codecs=[plain, blosc], index_codecs=[plain])
for number, options in enumerate(
    [
        {"zarr_format": 2, "compressors": numcodecs.Blosc("zstd", blocksize=128), "fill_value": np.nan},
        {"zarr_format": 2, "compressors": numcodecs.GZip(), "order": "F"},
        {"filters": zarr.codecs.TransposeCodec(order=(2, 0, 1))},
        {"chunks": (1, 5, 4), "shards": (2, 5, 8), "compressors": None},
        {"serializer": bare_index, "compressors": None},
    ]
):
    store = {}
    zarr.create_array(store, data=voxels.astype("f8"), **{"chunks": voxels.shape} | options)
    store.pop(".zattrs", None)
    document = store.pop(".zarray", None) or store.pop("zarr.json")
    parts = [group, json.dumps(json.loads(document.to_bytes())).encode(), store.popitem()[1].to_bytes()]
    (root / f"zarr/{number}").write_bytes(b"\0".join(parts))
