"""deconvolve, against NumPy's transform of the whole volume in float64."""

import numpy as np
import pytest
from cryo_tilts import phase


def deconvolved(volume, voxel, defocus, strength=1, falloff=1, high_pass=300, flipped=False, **optics):
    axes = [np.fft.fftfreq(n, d) for n, d in zip(volume.shape, np.broadcast_to(voxel, 3)[::-1], strict=True)]
    k = np.sqrt(sum(axis**2 for axis in np.meshgrid(*axes, indexing="ij", sparse=True)))
    ctf = np.sin(phase(k, 0, defocus, defocus, **optics))
    ctf = np.abs(ctf) if flipped else ctf
    rise = (1 - np.cos(np.pi * np.minimum(1, k * high_pass / 2))) / 2 if high_pass else 1
    ratio = 10 ** (3 * strength) * np.exp(-200 * falloff * k) * rise
    return np.fft.ifftn(np.fft.fftn(volume.astype(float)) * ctf * ratio / (ctf**2 * ratio + 1)).real


def noise(shape):
    return np.random.default_rng(0).normal(3, 1, shape).astype(np.float32)


def assert_close(ours, theirs):
    assert np.abs(ours - theirs).max() < 1e-4 * theirs.std()


def test_every_back_end(step, backend):
    volume = noise((15, 24, 24))
    ours = step("deconvolve", volume, "--defocus", 40000, "--pixel-size", 10, "--backend", backend)
    assert_close(ours, deconvolved(volume, 10, 40000))


@pytest.mark.parametrize("shape", [(20, 37, 45), (1, 64, 50), (1, 1, 99), (13, 1, 2), (2, 40, 1)])
def test_every_option_at_any_size(step, shape):
    volume = noise(shape)
    options = "--defocus 25000 --strength 1.2 --falloff 0.4 --high-pass 0 --phase-flipped --backend cpu"
    optics = "--voltage 200 --cs 2 --amplitude-contrast 0.1 --voxel-angstrom 4,5,7"
    expected = deconvolved(volume, (4, 5, 7), 25000, 1.2, 0.4, 0, True, kilovolts=200, cs=2, amplitude=0.1)
    assert_close(step("deconvolve", volume, *options.split(), *optics.split()), expected)


def test_a_volume_larger_than_the_budget(step):
    volume, options = noise((50, 90, 100)), ["--defocus", 30000, "--pixel-size", 8, "--backend", "cpu"]
    whole = step("deconvolve", volume, *options)
    assert_close(whole, deconvolved(volume, 8, 30000))
    assert np.array_equal(step("deconvolve", volume, *options, "--memory", "500K", "--devices", "0,0"), whole)
    assert len(step.report["plan"]) > 1


@pytest.mark.parametrize(
    ("options", "words"), [("--defocus 30000", "--pixel-size"), ("--pixel-size 9", "--defocus")]
)
def test_what_it_must_be_told(lamella, tmp_path, options, words):
    np.save(tmp_path / "in.npy", noise((4, 4, 4)))
    assert words in lamella.fails("deconvolve", "in.npy", "out.npy", *options.split(), status=2)
