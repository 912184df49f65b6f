"""What the tests of the file formats share."""

from pathlib import Path

import numpy as np


def random_volume(dtype, shape=(5, 37, 71), seed=0):
    """Spans the type's range, or for floats is normal with an offset."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return (random.standard_normal(shape) * 0.5 + 0.25).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), endpoint=True).astype(
        dtype
    )


def as_delivered(voxels):
    """Three dimensions, this machine's byte order, and float32 for the wider types."""
    dtype = np.float32 if voxels.itemsize > 2 else np.uint8 if voxels.dtype == bool else voxels.dtype
    return voxels.reshape((1, 1, *voxels.shape)[-3:]).astype(np.dtype(dtype).newbyteorder("="))


def assert_same(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.tobytes() == wanted.tobytes()


def tree(folder):
    """The contents of every file in it, by path."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Files:
    """The command's `convert` and `info`, on the CPU."""

    def __init__(self, lamella):
        self.lamella = lamella

    def convert(self, *args):
        return self.lamella("convert", *args, "--backend", "cpu", "--quiet").stderr

    def refuses(self, *args, status=1, **options):
        return self.lamella.fails("convert", *args, "--backend", "cpu", status=status, **options)

    def refuses_input(self, path, *options, status=1):
        message = self.refuses(path, "refused.npy", *options, status=status)
        assert not list(self.lamella.folder.glob("*refused*"))
        return message

    def info(self, path, *options):
        return self.lamella.json("info", path, *options)

    def assert_reads(self, path, wanted, *options):
        """Returns the notices."""
        notices = self.convert(path, "read.npy", "--force", *options)
        assert_same(np.load("read.npy"), as_delivered(wanted))
        return notices

    def write(self, voxels, path, *options):
        np.save("written.npy", voxels)
        return self.convert("written.npy", path, *options)
