"""Uses an installed package as a user would. scripts/check-pip runs it with "wheel" or "source"."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import lamella
import numpy as np

EVERY_LINUX_HAS = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so)")
os.environ["LAMELLA_BACKEND"] = "cpu"
package = Path(lamella.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "__init__.pyi").exists()
assert lamella.__version__ == metadata.version("lamella")

volume = lamella.phantom(size=(20, 24, 28), noise=0.1)
clean = lamella.denoise(volume, weight=0.1)
assert np.abs(clean - lamella.phantom(size=volume.shape)).mean() < 0.05
for name in "in.mrc", "in.tif", "in.zarr", "in.h5":
    assert np.array_equal(lamella.convert(lamella.convert(volume, name)), volume), name
assert np.isclose(lamella.bin(volume, factor=2, method="fourier").mean(), volume.mean())

import h5py  # noqa: E402  (its own HDF5 joins ours)

with h5py.File("theirs.h5", "w") as file:
    file.create_dataset("data", data=volume, compression="gzip")
assert np.array_equal(lamella.convert("theirs.h5"), volume)

# The command, also through a link as pipx makes, and with a Python that could not start.
command = shutil.which("lamella")
assert Path(command).is_relative_to(sys.prefix), command
os.symlink(command, "link")
without_python = os.environ | {"PYTHONHOME": "/nonexistent", "LD_DEBUG": "files"}
runs = [([command], without_python), (["./link"], without_python), ([sys.executable, "-m", "lamella"], None)]
if shutil.which("mpirun"):
    as_anyone = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    runs.append((["mpirun", "--oversubscribe", "-n", "2", "lamella"], os.environ | as_anyone))
loaded = set()
for number, (start, env) in enumerate(runs):
    arguments = ["denoise", "theirs.h5", f"{number}.mrc", "--weight", "0.1"]
    run = subprocess.run([*start, *arguments], env=env, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, (start, run.stderr)
    assert np.array_equal(lamella.convert(f"{number}.mrc"), clean), start
    loaded |= set(re.findall(r"calling init: (.*)", run.stderr))

if sys.argv[1] == "wheel":
    libraries = {Path(path).resolve() for path in loaded}
    assert any("libhdf5" in path.name for path in libraries)
    borrowed = [
        p for p in libraries if not p.is_relative_to(sys.prefix) and not EVERY_LINUX_HAS.match(p.name)
    ]
    assert not borrowed, f"taken from this machine: {borrowed}"

    [index] = (file for file in metadata.files("lamella") if file.match("licenses/bundled/INDEX"))
    owners = {line.split()[0]: line.split()[1] for line in index.read_text().splitlines()}
    for library in package.with_name("lamella.libs").iterdir():
        owner = owners[re.sub(r"-[0-9a-f]{8}\.", ".", library.name)]
        assert index.locate().with_name(f"{owner}.txt").stat().st_size > 0

print(
    f"lamella {lamella.__version__} works from {sys.argv[1]}, in Python and as a command in {len(runs)} ways"
)
