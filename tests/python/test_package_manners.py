"""How the Python package behaves: errors, notices, progress, interrupts, forks, help and types."""

import inspect
import os
import pickle
import pydoc
import re
import signal
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
from package import child_after, lm, noise, on_cpu, run_python  # noqa: F401

pytestmark = pytest.mark.usefixtures("on_cpu")
ENDLESS = {"weight": 1, "iterations": 200, "threads": 1}


def with_nan():
    data = noise()
    data[1, 2, 3] = np.nan
    return data


def read_only():
    out = noise()
    out.flags.writeable = False
    return out


FAILURES = [
    (
        lambda: lm.denoise(noise(), iteratons=3),
        TypeError,
        "no keyword 'iteratons'; did you mean 'iterations'",
    ),
    (lambda: lm.denoise(noise(), lmbda=3), TypeError, "did you mean 'lambda_'"),
    (lambda: lm.Chain(noise()).bin(factr=2), TypeError, "Chain.bin() has no keyword 'factr'"),
    (lambda: lm.Chain(noise()).bin(backend="cpu"), TypeError, "give it to run()"),
    (lambda: lm.denoise(noise(), quiet=True), TypeError, "use progress=False"),
    (lambda: lm.project(noise(), angles=30), TypeError, "it takes a path or an array"),
    (lambda: lm.bin(noise(), factor=99), lm.UsageError, "as (FZ, FY, FX)"),
    (lambda: lm.frames(Path().glob("*.eer"), "sums"), lm.UsageError, "data lists nothing"),
    (lambda: lm.denoise(["a.tif", "b.tif"]), lm.UsageError, "data lists paths"),
    (lambda: lm.denoise(), TypeError, "'data'"),
    (lambda: lm.denoise(noise(), iterations=2.5), ValueError, "iterations cannot be 2.5; it takes a whole"),
    (lambda: lm.denoise(noise(), weight=[1]), TypeError, "weight cannot be [1]"),
    (lambda: lm.denoise(noise(), weight=float("nan")), ValueError, "weight cannot be nan"),
    (lambda: lm.denoise(noise(), stack="no"), TypeError, "it takes True or False"),
    (lambda: lm.denoise(noise(), weight=1, lambda_=2), lm.UsageError, "`weight` and `lambda_` both"),
    (lambda: lm.denoise(noise(), backend="gpu"), lm.UsageError, "gpu"),
    (lambda: lm.denoise(noise(), devices=5), lm.UsageError, "lamella.devices()"),
    (lambda: lm.denoise(noise(), memory=1024), MemoryError, 'memory="'),
    (lambda: lm.denoise(noise(), progress="yes"), TypeError, "progress cannot be"),
    (lambda: lm.phantom(), lm.UsageError, "such as size=(128, 256, 256)"),
    (lambda: lm.bin(noise(), factor=1.5), lm.UsageError, 'for factor=1.5 use method="fourier"'),
    (lambda: lm.bin(noise(), factor="1,2,3"), TypeError, "factor cannot be"),
    (lambda: lm.denoise(with_nan()), lm.DataError, "z 1, y 2, x 3"),
    (lambda: lm.convert(noise() * 100, dtype=np.uint8), lm.DataError, 'use dtype="float32"'),
    (lambda: lm.convert(noise(), "x.mrc", dtype=float), lm.UsageError, "float64 in a file"),
    (lambda: lm.denoise(noise() * 1j), TypeError, "complex64"),
    (lambda: lm.denoise({}), TypeError, "not dict"),
    (lambda: lm.denoise(None), lm.UsageError, "no input"),
    (lambda: lm.denoise(np.ones((2, 2, 2, 2))), lm.UsageError, "(2, 2, 2, 2)"),
    (lambda: lm.denoise(np.ones((0, 5))), lm.UsageError, "empty"),
    (lambda: lm.denoise(np.ma.masked_less(noise(), 5)), lm.UsageError, "masked"),
    (
        lambda: lm.denoise(noise(), out=noise().T),
        lm.UsageError,
        "(23, 14, 9), but the result has (9, 14, 23)",
    ),
    (lambda: lm.denoise(noise(), out=read_only()), lm.UsageError, "read-only"),
    (lambda: lm.denoise(noise(), out=noise(), dtype="f16"), lm.UsageError, "out holds float32"),
    (lambda: lm.denoise(noise(), 0.1), TypeError, "out must be an array or a path"),
    (lambda: lm.denoise(noise(), np.float32(0.1)), TypeError, "out must be an array or a path"),
    (lambda: lm.denoise(data := noise(), out=data), lm.UsageError, "overlap"),
    (lambda: lm.denoise(noise(), roi=np.s_[::2]), lm.UsageError, "step"),
    (lambda: lm.denoise(noise(), roi=9), lm.UsageError, "takes nothing"),
    (lambda: lm.denoise("a --force b.mrc"), FileNotFoundError, "a --force b.mrc"),
    (lambda: lm.denoise("a\0.mrc"), ValueError, "null"),
    (lambda: lm.denoise(noise(), out="junk.mrc"), FileExistsError, "use force=True"),
    (lambda: lm.info("junk.mrc"), lm.FormatError, "junk.mrc"),
]


@pytest.mark.parametrize(("call", "kind", "words"), FAILURES, ids=[words for _, _, words in FAILURES])
def test_failures_are_specific_and_speak_python(call, kind, words):
    Path("junk.mrc").write_bytes(b"junk" * 500)
    with pytest.raises(kind, match=re.escape(words)) as caught:
        call()
    assert kind is TypeError or isinstance(caught.value, lm.Error)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(caught.value), str(caught.value))
    assert os.listdir() == ["junk.mrc"]


def test_a_failure_leaves_no_earlier_report():
    lm.bin(noise(), factor=2)
    with pytest.raises(lm.UsageError):
        lm.bin(noise())
    with pytest.raises(lm.UsageError, match="no report"):
        lm.last_report()


def test_notices_are_warnings_at_the_callers_line():
    with pytest.warns(lm.Notice, match="1 non-finite value as 0") as caught:
        assert lm.convert(with_nan(), nan="zero")[1, 2, 3] == 0
    assert [warning.filename for warning in caught] == [__file__]


def test_progress_comes_to_the_calling_thread(capsys):
    calls = []
    lm.denoise(noise(), progress=lambda fraction: calls.append((fraction, threading.current_thread())))
    assert calls[-1] == (1, threading.current_thread())
    lm.denoise(noise())
    assert capsys.readouterr() == ("", "")
    lm.denoise(noise(), progress=True)
    assert re.search(r"\rdenoise 100% \[#{30}\].*\r +\r$", capsys.readouterr().err)


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_a_bar_shows_unasked_where_somebody_watches(place, capsys, monkeypatch):
    monkeypatch.setattr(lm._progress, "_FIRST_DRAW_SECONDS", 0)
    if place == "terminal":
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    else:
        shell = types.SimpleNamespace(kernel=None)
        monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    lm.denoise(noise(), progress=False)
    assert capsys.readouterr() == ("", "")
    lm.denoise(noise())
    assert "100%" in capsys.readouterr()[place == "terminal"]


def large():
    """Takes many seconds with ENDLESS, and no memory."""
    return np.broadcast_to(noise((1, 64, 64)), (20000, 64, 64))


def test_ctrl_c_ends_the_job_and_leaves_nothing():
    """The signal comes from a Python thread that must work while the job does, so the GIL is free."""
    has_begun = threading.Event()
    sender = threading.Thread(target=lambda: has_begun.wait() and os.kill(os.getpid(), signal.SIGINT))
    sender.start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            lm.denoise(large(), "out.mrc", progress=lambda _: has_begun.set(), **ENDLESS)
    finally:
        has_begun.set()
        sender.join()
        signal.signal(signal.SIGINT, previous)
    assert os.listdir() == []
    assert "lamella" not in [thread.name for thread in threading.enumerate()]
    assert lm.bin(np.ones(4), factor=4, threads=1) == 1


def test_an_exception_in_the_callback_ends_the_job():
    with pytest.raises(ZeroDivisionError):
        lm.denoise(large(), "out.mrc", progress=lambda _: 1 / 0, **ENDLESS)
    assert os.listdir() == []


def test_a_forked_child_works_after_the_cpu_and_is_refused_after_a_device(backend):
    same, on_the_cpu = child_after(f"assert work('{backend}') == expected", backend)
    assert ("True" if backend == "cpu" else "spawn") in same and on_the_cpu == "True"


def test_help_has_every_option_of_the_command(lamella):
    for name in "denoise", "reconstruct", "frames":
        function = getattr(lm, name)
        flags = re.findall(r"^  --([a-z-]+)", lamella(name, "--help").stdout, re.MULTILINE)
        words = {flag.replace("-", "_") for flag in flags} - {"json", "quiet", "dry_run", "help", "version"}
        assert len(words) > 10
        assert words <= {word.rstrip("_") for word in inspect.signature(function).parameters}
        assert not re.search(r"\s--[a-z]", function.__doc__)
    assert "iterations: int | None = 50" in pydoc.render_doc(lm.denoise, renderer=pydoc.plaintext)
    assert pickle.loads(pickle.dumps(lm.denoise)) is lm.denoise


def test_a_type_checker_sees_keywords_and_results():
    pytest.importorskip("mypy")
    Path("use.py").write_text("""
from pathlib import Path
import numpy as np
import lamella
from lamella.compat import im3ddenoise
data = np.ones((4, 4, 4))
mean: float = lamella.denoise(data, weight="auto", roi=np.s_[1:, ...], dtype=np.float16).mean()
path: Path = lamella.Chain("in.mrc").bin(factor=(1, 2, 2)).reconstruct(flat=data, center=3.5).run("out.mrc")
score: float = lamella.frames(["a.tif"], out="sums", gain_flip=1)[0]["score"]
im3ddenoise(data, 5).sum()
wrong: int = lamella.denoise(data, "out.mrc")
lamella.Chain(data).denoise(wieght=1)
lamella.Chain(data).bin(method="cubic")
""")
    said = run_python("-m", "mypy", "--strict", "--cache-dir", os.devnull, "use.py", status=1).stdout
    assert re.findall(r"^(.*?):(\d+): error", said, re.MULTILINE) == [
        ("use.py", n) for n in ("11", "12", "13")
    ]


def test_python_m_is_the_command(lamella):
    assert run_python("-m", "lamella", "--version").stdout == f"lamella {lm.__version__}\n"
    run_python("-m", "lamella", "nonsense", status=2)
