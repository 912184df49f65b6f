"""lamella.compat, beside scikit-image and beside TIGRE's definition."""

import importlib
import inspect
import types

import numpy as np
import pytest
from package import lm, noise, on_cpu  # noqa: F401
from skimage import restoration
from volumes import assert_same

pytestmark = pytest.mark.usefixtures("on_cpu")
compat = importlib.import_module("lamella.compat")


def bare(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_the_signatures_are_the_originals():
    assert bare(compat.denoise_tv_chambolle) == bare(restoration.denoise_tv_chambolle)
    assert bare(compat.im3ddenoise) == bare(lambda img, iter=50, lmbda=15.0, gpuids=None: None)


@pytest.mark.parametrize(
    ("dtype", "shape", "channel_axis"),
    [
        ("f8", (12, 13), None),
        ("f4", (5, 6, 7), None),
        ("f2", (40,), None),
        ("u1", (12, 13, 3), -1),
        ("u2", (2, 5, 6, 7), 0),
        ("i1", (12, 2, 13), 1),
        ("?", (12, 13), None),
    ],
)
def test_chambolle_has_the_minimum_and_the_type_of_scikit_images(dtype, shape, channel_axis):
    rng = np.random.default_rng(1)
    if np.dtype(dtype).kind in "iu":
        image = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    else:
        image = (rng.random(shape) > 0.5 if dtype == "?" else rng.random(shape)).astype(dtype)
    theirs, ours = (
        module.denoise_tv_chambolle(image, 0.05, 0, 1000, channel_axis=channel_axis)
        for module in (restoration, compat)
    )
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert np.abs(ours - theirs).max() < 1e-3  # the denoising moves values by 0.1


def test_im3ddenoise_is_denoising_on_a_scale_of_0_to_1():
    data = noise((5, 6, 7))
    low, span = data.min(), np.ptp(data)
    expected = restoration.denoise_tv_chambolle((data - low) / span, 1 / 40, 0, 1000) * span + low
    assert np.abs(compat.im3ddenoise(data, 1000, 40) - expected).max() < 1e-3 * span

    gpuids = types.SimpleNamespace(devices=[0, 0])
    assert_same(compat.im3ddenoise(data, gpuids=gpuids), compat.im3ddenoise(data))
    compat.im3ddenoise(data, gpuids=gpuids)
    assert len(lm.last_report()["devices"]) == 2
    assert_same(compat.im3ddenoise(data, 0), data)


def test_what_has_no_counterpart_is_refused():
    with pytest.raises(ValueError, match="3-D"):
        compat.im3ddenoise(noise()[0])
    with pytest.raises(ValueError, match="channel_axis"):
        compat.denoise_tv_chambolle(np.ones((2, 3, 4, 5)))
