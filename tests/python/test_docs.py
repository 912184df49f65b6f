"""Runs the examples of README.md and docs/, and follows their links. docs/testing.md has the conventions."""

import ast
import functools
import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import doc_inputs
import pytest
from conftest import BINARY, PATIENCE_SECONDS, Lamella
from doc_pages import ROOT, blocks, broken_links, links, repeated_rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BUILD = BINARY.parent
CC = [os.environ.get("CC", "cc"), "-std=gnu11", "-Wall", "-Werror", f"-I{ROOT}/include"]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def call(block, *command, text=None):
    done = subprocess.run(command, input=text or "", capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, f"{block.place}: exit status {done.returncode}\n{done.stdout}{done.stderr}"


@functools.cache
def known_flags():
    lamella = Lamella(None)
    text = lamella("--help").stdout
    for command in re.findall(r"(?m)^  ([a-z]+) [A-Z ]", text):
        text += lamella(command, "--help").stdout
    return set(re.findall(r"--[a-z-]+", text))


def parse(block):
    if block.language == "python":
        ast.parse(block.text, block.place)
    elif block.language == "c":
        call(block, *CC, "-fsyntax-only", "-xc", "-", text=block.text)
    else:
        call(block, "bash", "-n", text=block.text)
        for words in re.findall(r"(?m)(?:^|[ /])lamella [a-z]+ ([^#|;&\n]*)", block.text.replace("\\\n", "")):
            assert not set(re.findall(r"--[a-z-]+", words)) - known_flags(), f"{block.place}: no such option"


def run(block, namespace):
    if block.language == "python":
        exec(compile(block.text, block.place, "exec"), namespace)
    elif block.language == "c":
        libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-llamella", "-lm"]
        call(block, *CC, "-xc", "-", "-o", "example", *libraries, text=block.text)
        call(block, "./example")
    else:
        call(block, "bash", "-euxo", "pipefail", "-c", block.text)


def assert_excerpt(block):
    source = (line.strip() for line in (ROOT / block.argument).read_text(encoding="utf-8").splitlines())
    for line in map(str.strip, block.text.splitlines()):
        is_gap = line in ("", "...", "/* ... */", "# ...")
        assert is_gap or line in source, f"{block.place}: {block.argument} does not go on with: {line}"


def is_installed(name):
    return shutil.which(name) or importlib.util.find_spec(name)


def follow(page):
    """Does what the page shows, in the working folder."""
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        assert block.language not in ("", "bash", "shell", "console", "py"), (
            f"{block.place}: call it sh, python or c, which are run, or text"
        )
        if block.mark == "from":
            assert_excerpt(block)
        elif block.mark == "file":
            Path(block.argument).parent.mkdir(parents=True, exist_ok=True)
            Path(block.argument).write_text(block.text, encoding="utf-8")
            if block.argument.endswith(".c"):
                call(block, *CC, "-D_GNU_SOURCE", "-Isrc", f"-I{ROOT}/src", "-fsyntax-only", block.argument)
        elif block.language in ("sh", "python", "c"):
            assert block.mark in (None, "needs", "not run"), f"{block.place}: no such mark"
            needs = re.split(r", *", block.argument) if block.mark == "needs" else []
            if block.mark == "not run" or not all(map(is_installed, needs)):
                parse(block)
            else:
                doc_inputs.provide(block.text)
                run(block, namespace)


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """An empty working folder, with the command and the package at hand."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LAMELLA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LAMELLA_BACKEND", "cpu")
    monkeypatch.setenv("PATH", str(BUILD), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)
    monkeypatch.syspath_prepend(BUILD / "python")
    # Open MPI's own consent to what a test machine may be: root's, and short of cores.
    for name in "ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe":
        monkeypatch.setenv(f"OMPI_{name}", "1")


@each_page
def test_the_examples_work(page, newcomer):
    follow(page)


@each_page
def test_the_links_lead_somewhere(page):
    assert broken_links(page) == []


@each_page
def test_no_table_has_a_row_twice(page):
    assert repeated_rows(page) == []


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(PAGES[0])} == set()


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nlamella bin in.mrc out.mrc --factor 0\ntrue\n```",
        "```python\nassert False\n```",
        "```c\nint main(void) { return 1; }\n```",
        "```\ntrue\n```",
        "<!-- needs: bash -->\n```sh\nfalse\n```",
        "<!-- not run: slow -->\n```sh\nsrun lamella bin a b \\\n  --fatcor 2\n```",
        "<!-- from: Makefile -->\n```make\nclean:\nall: configure\n```",
    ],
)
def test_a_wrong_example_is_noticed(text, newcomer):
    Path("page.md").write_text(text)
    with pytest.raises(AssertionError):
        follow(Path("page.md"))


def test_a_wrong_link_or_row_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `--flag`\n[good](#a---flag) [bad](#flag) [`bad`](other.md)\n")
    assert len(broken_links(page)) == 2
    page.write_text("| a | 1 |\n| b | 2 |\n| a | 3 |\n\n| b | 4 |\n")
    assert repeated_rows(page) == ["a"]
