"""Shell completion: what the command offers, and what each shell makes of the Tab key."""

import os
import pty
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BINARY, PATIENCE_SECONDS, environment
from public_command import offered

SCRIPTS = Path(__file__).parents[2] / "share/completions"


@pytest.mark.parametrize(
    ("line", "want"),
    [
        ("de", "denoise deconvolve devices"),
        ("--json p", "project phantom"),
        ("phantom a + p", "project"),
        ("denoise a b --w", "--weight"),
        ("denoise a b + bin --m", "--method --memory"),
        ("denoise a b + bin --method ", "mean lanczos fourier"),
        ("bin --method=l", "--method=lanczos"),
        ("bin --backend c", "cuda cpu"),
        ("bin --factor ", ""),
        ("bin --factor 2 a ", ":files"),
        ("bin --stack ", ":files"),
        ("bin a b ", "+"),
        ("bin -- -", ":files"),
        ("mask --radius-map ", ":files"),
        ("frames a b c ", ":files"),
        ("frames --res", "--resolution-range --resume"),
        ("frames --ro", ""),
        ("info a ", ""),
        ("devices -", "--json --help"),
        ("nonsense --wrong + + --q", "--quiet"),
    ],
)
def test_what_is_offered(lamella, line, want):
    assert offered(lamella, *line.split(" ")) == want.split()


def test_no_word_is_an_empty_word(lamella):
    assert offered(lamella) == offered(lamella, "") != []


# What is typed before the Tab key, and the words that the command then gets.
TYPED = [
    ("deno", ["denoise"]),
    ("bin a b + mask --edge c", ["bin", "a", "b", "+", "mask", "--edge", "cosine"]),
    ("bin --roi 0:4,:,: --method=l", ["bin", "--roi", "0:4,:,:", "--method=lanczos"]),
    ("bin a\\ b tw", ["bin", "a b", "two words.mrc"]),
    ("bin 'a b' tw", ["bin", "a b", "two words.mrc"]),
    ("mask --radius-map=ra", ["mask", "--radius-map=radii.tif"]),
    ("bin --factor ra", ["bin", "--factor", "ra"]),
    ("bin a b ", ["bin", "a", "b", "+"]),
]
SHELLS = {
    "bash": (["--norc", "-i"], f"source '{SCRIPTS}/lamella.bash'"),
    "zsh": (["-f", "-i"], "fpath=($PWD $fpath); autoload compinit; compinit -u -D"),
    "fish": (["--no-config", "-i"], f"source '{SCRIPTS}/lamella.fish'"),
}


def wait_for(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], seen
        seen += os.read(terminal, 4096)


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    for name in "two words.mrc", "radii.tif":
        (tmp_path / name).touch()
    shutil.copy(SCRIPTS / "lamella.zsh", tmp_path / "_lamella")
    # The real command completes, and a completed line is only written down.
    (tmp_path / "lamella").write_text(f"""#!/bin/sh
        [ "$1" = --complete ] && exec "{BINARY}" "$@"
        (printf "%s|" "$@"; echo) >>log
        echo NOTED""")
    (tmp_path / "lamella").chmod(0o755)

    options, setup = SHELLS[shell]
    terminal, its_end = pty.openpty()
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    with subprocess.Popen(
        ["setsid", "--ctty", shell, *options], cwd=tmp_path, env=environment(variables), **streams
    ) as process:
        try:
            for line in [f"{setup}; lamella", *(f"lamella {typed}\t" for typed, _ in TYPED)]:
                os.write(terminal, f"{line}\n".encode())
                wait_for(terminal, b"NOTED")
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)
    assert [line.split("|")[:-1] for line in (tmp_path / "log").read_text().splitlines()[1:]] == [
        words for _, words in TYPED
    ]
