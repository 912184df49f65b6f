"""The Python package with the arrays of CuPy, PyTorch and JAX. Those tests that need a GPU skip without."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import unavailable_backends
from package import child_after, lm, movie, noise
from volumes import assert_same

QUICK = {"weight": 0.5, "iterations": 8}
SHAPE = (40, 130, 150)
SLOW_CYCLES = 400_000_000  # about a quarter of a second


def needs_cuda():
    if "cuda" in unavailable_backends():
        pytest.skip(f"cuda: {unavailable_backends()['cuda']}")


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.kind, self.upload, self.download = self.module.ndarray, self.module.asarray, self.module.asnumpy
        self.synchronize = self.module.cuda.runtime.deviceSynchronize
        source = 'extern "C" __global__ void spin(long n) { for (long t = clock64(); clock64() - t < n;); }'
        self.spin = self.module.RawKernel(source, "spin")

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def dawdle(self):
        self.spin((1,), (1,), (np.int64(SLOW_CYCLES),))

    def is_busy(self):
        return not self.module.cuda.get_current_stream().done


class PyTorch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.kind, self.synchronize = self.module.Tensor, self.module.cuda.synchronize

    def upload(self, array):
        return self.module.from_numpy(array).cuda()

    def download(self, tensor):
        assert tensor.is_cuda
        return tensor.cpu().numpy()

    def side_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def dawdle(self):
        self.module.cuda._sleep(SLOW_CYCLES)

    def is_busy(self):
        return not self.module.cuda.current_stream().query()


@pytest.fixture(params=[CuPy, PyTorch])
def gpu(request):
    needs_cuda()
    return request.param()


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i2", "i8", "?"])
def test_the_result_is_of_the_same_kind_and_has_the_cpus_bytes(gpu, dtype):
    data = (noise(SHAPE) * 10 - 40).clip(0).astype(dtype)
    result = lm.denoise(gpu.upload(data), **QUICK)
    assert isinstance(result, gpu.kind) and lm.last_report()["backend"] == "cuda"
    assert_same(gpu.download(result), lm.denoise(data, backend="cpu", **QUICK))


def test_views_budgets_and_mixed_ends(gpu, tmp_path):
    data = noise(SHAPE)
    expected = lm.denoise(data[1:, ::2].swapaxes(0, 2), backend="cpu", **QUICK)
    view = gpu.upload(data)[1:, ::2].swapaxes(0, 2)
    whole = gpu.upload(np.zeros((*expected.shape, 2)))
    lm.denoise(view, out=whole[..., 1], memory="4M", devices=(0, 0), **QUICK)
    assert np.array_equal(gpu.download(whole), np.stack([0 * expected, expected], axis=-1))

    assert_same(lm.denoise(view, out=np.empty_like(expected), **QUICK), expected)
    path = lm.denoise(view, out=tmp_path / "out.zarr", **QUICK)
    assert_same(gpu.download(lm.convert(path, out=gpu.upload(0 * expected))), expected)
    with pytest.raises(lm.Error, match="cuda"):
        lm.denoise(view, backend="cpu")


def test_every_operation_gives_what_it_gives_from_the_host(gpu):
    angles = np.arange(0, 180, 4.5)
    for function, data, keywords in [
        (lm.denoise, noise(SHAPE), {}),
        (lm.bin, noise(SHAPE), {"factor": 2.5, "method": "fourier"}),
        (lm.mask, noise(SHAPE), {"radius": 30}),
        (lm.project, noise(SHAPE), {"angles": angles}),
        (lm.reconstruct, noise(SHAPE), {"angles": angles}),
        (lm.reconstruct, noise(SHAPE), {"angles": angles, "method": "sirt", "iterations": 2}),
        (lm.frames, movie()[0], {"pixel_size": 2}),
    ]:
        theirs = {word: gpu.upload(value) if word == "angles" else value for word, value in keywords.items()}
        result = gpu.download(function(gpu.upload(data), **theirs))
        assert_same(result, function(data, backend="cuda", **keywords))
    assert lm.ctf(gpu.upload(result), pixel_size=2) == lm.ctf(result, pixel_size=2, backend="cuda")


@pytest.mark.parametrize("on_side_stream", [False, True])
@pytest.mark.parametrize("slow", ["producer of the input", "reader of out"])
def test_a_job_waits_for_what_is_queued(gpu, on_side_stream, slow):
    """All is allocated and run once beforehand, since a first time synchronises and would hide a race."""
    expected = lm.denoise(noise(SHAPE), backend="cpu", **QUICK)
    source, data, out, copy = (gpu.upload(noise(SHAPE, seed)) for seed in (0, 1, 2, 3))
    gpu.dawdle()
    copy[...] = out
    lm.denoise(data, out=out, **QUICK)
    earlier = gpu.download(out)
    gpu.synchronize()

    with gpu.side_stream() if on_side_stream else contextlib.nullcontext():
        gpu.dawdle()
        if slow == "producer of the input":
            data[...] = source
        else:
            data, copy[...] = noise(SHAPE), out
        assert gpu.is_busy()
        lm.denoise(data, out=out, **QUICK)
        assert_same(gpu.download(out), expected)
        if slow == "reader of out":
            assert_same(gpu.download(copy), earlier)


def test_threads_share_the_gpu(gpu):
    def work(seed):
        with gpu.side_stream():
            return gpu.download(lm.denoise(gpu.upload(noise(SHAPE, seed)) * 2, **QUICK))

    with ThreadPoolExecutor(4) as pool:
        for seed, result in enumerate(pool.map(work, range(8))):
            assert_same(result, lm.denoise(noise(SHAPE, seed) * 2, backend="cpu", **QUICK))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("module", "use"),
    [("lamella", "work('auto')"), ("cupy", "cupy.ones(3).get()"), ("torch", "torch.ones(3).cuda().cpu()")],
)
def test_a_child_is_refused_only_if_forked(module, use, method, tmp_path, monkeypatch):
    needs_cuda()
    pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    on_auto, on_the_cpu = child_after(f"import {module}; {use}", "auto", method)
    assert ("was forked" if method == "fork" else "True") in on_auto and on_the_cpu == "True"


def test_release_frees_the_gpus_memory():
    needs_cuda()
    cupy = pytest.importorskip("cupy")
    data = cupy.ones((256, 512, 512), "f4")

    def frees_it():
        lm.denoise(data, weight=1)
        held, free = lm.last_report()["peak_device_bytes"], cupy.cuda.runtime.memGetInfo()[0]
        lm.release()
        return cupy.cuda.runtime.memGetInfo()[0] - free >= held > 0

    lm.release()
    assert any(frees_it() for _ in range(10))  # the figure is the whole card's, which other tests share
    assert data.sum(dtype="f8") == data.size


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_with_gradients_batches_and_bfloat16(device):
    torch = pytest.importorskip("torch")
    if device == "cuda":
        needs_cuda()
    tensor = torch.from_numpy(noise()).to(device, torch.bfloat16)[None, None].requires_grad_()
    with pytest.warns(lm.Notice, match="no gradient"):
        result = lm.denoise(tensor, **QUICK)
    assert (result.device, result.shape, result.requires_grad) == (tensor.device, tensor.shape, False)
    assert_same(result.cpu().numpy(), lm.denoise(tensor.detach().float().cpu().numpy(), **QUICK))
    with torch.no_grad():
        assert torch.equal(lm.denoise(tensor, dtype=torch.bfloat16, **QUICK), result.bfloat16())
    with pytest.raises(lm.UsageError, match="gradient"):
        lm.denoise(noise(), out=tensor)


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    for device in {jax.devices()[0], jax.devices("cpu")[0]}:
        arrays = [jax.device_put(noise(seed=seed), device) * 2 for seed in range(2)]
        results = [lm.denoise(array, **QUICK) for array in arrays]
        for seed, result in enumerate(results):
            assert isinstance(result, jax.Array) and result.device == device
            assert_same(np.asarray(result), lm.denoise(noise(seed=seed) * 2, backend="cpu", **QUICK))
    with pytest.raises(lm.UsageError, match="JAX"):
        lm.denoise(noise(), out=results[0])
