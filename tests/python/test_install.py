"""What `make install` gives, used from outside the checkout after it has been moved."""

import fcntl
import os
import re
import shutil
import subprocess
from pathlib import Path

import public_c
import public_command
import pytest
from conftest import BINARY, PATIENCE_SECONDS, environment

ROOT, BUILD = Path(__file__).parents[2], BINARY.parent
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def run(*command, env=None, text=None, status=0):
    """With nothing of the make that may be running the tests."""
    variables = {name: value for name, value in environment().items() if "MAKE" not in name} | (env or {})
    result = subprocess.run(
        command, env=variables, input=text, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    with open(BUILD / "CMakeCache.txt") as lock:  # against the other workers
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(
            "make",
            "-C",
            ROOT,
            "install",
            f"BUILD={BUILD}",
            f"DESTDIR={folder}/the stage",
            f"PREFIX={folder}/opt",
        )
    assert os.listdir(folder) == ["the stage"]
    return Path(f"{folder}/the stage{folder}/opt").rename(folder / "moved")


@pytest.fixture
def lib(prefix):
    return next(prefix.rglob("liblamella.so")).parent


@pytest.fixture
def version(prefix):
    return run(prefix / "bin/lamella", "--version").split()[1]


def pkg_config(lib, *arguments):
    return run("pkg-config", *arguments, "lamella", env={"PKG_CONFIG_PATH": f"{lib}/pkgconfig"}).split()


def test_the_library_is_versioned_and_exports_just_what_the_headers_declare(prefix, lib, version, tmp_path):
    major = version.split(".")[0]
    assert (
        public_c.soname(lib / "liblamella.so")
        == os.readlink(lib / "liblamella.so")
        == f"liblamella.so.{major}"
    )
    assert os.readlink(lib / f"liblamella.so.{major}") == f"liblamella.so.{version}"
    declared = public_c.Headers(prefix / "include", tmp_path).functions
    assert public_c.exports(lib / "liblamella.so") == declared
    assert all(name.startswith("lam_") for name in declared)


def test_nothing_leads_back_to_the_checkout_or_needs_a_driver(prefix, lib):
    for file in prefix / "bin/lamella", lib / "liblamella.so":
        dynamic = " ".join(re.findall(r"(?:NEEDED|RPATH|RUNPATH) +(.*)", run("objdump", "-p", file)))
        assert "libc.so" in dynamic and not re.search(
            rf"libcu|OpenCL|libmpi|{re.escape(str(BUILD))}", dynamic
        )
    for file in [*lib.glob("cmake/lamella/*"), lib / "pkgconfig/lamella.pc"]:
        assert str(ROOT) not in file.read_text() and "the stage" not in file.read_text()


@pytest.mark.parametrize("language", ["c99", "c++11", "c++20"])
def test_each_header_stands_alone(prefix, language):
    compiler = [CXX, "-xc++"] if "++" in language else [CC, "-xc"]
    for header in sorted(prefix.glob("include/lamella/*.h")):
        source = f"#include <lamella/{header.name}>\n" * 2
        run(*compiler, f"-std={language}", *STRICT, "-fsyntax-only", f"-I{prefix}/include", "-", text=source)


def test_cpp_links_with_every_function_by_pkg_config_and_all_agree_on_the_version(lib, version, tmp_path):
    uses = ", ".join(f"(void (*)()){name}" for name in public_c.exports(lib / "liblamella.so"))
    source = rf"""#include <cstdio>
        #include <lamella/runtime.h>
        void (*uses[])() = {{{uses}}};
        int main() {{
            std::printf("%s %d.%d.%d\n", lam_version(),
                        LAM_VERSION_MAJOR, LAM_VERSION_MINOR, LAM_VERSION_PATCH);
        }}"""
    run(
        CXX,
        *STRICT,
        "-xc++",
        "-",
        "-o",
        tmp_path / "all",
        *pkg_config(lib, "--cflags", "--libs"),
        text=source,
    )
    assert run(tmp_path / "all", env={"LD_LIBRARY_PATH": str(lib)}).split() == [version, version]
    assert pkg_config(lib, "--modversion") == [version]


def test_the_examples_build_with_the_cmake_package_and_work(prefix, lib, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("cmake", "-S", prefix / "share/doc/lamella/examples", "-B", ".", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", ".")
    for example in ROOT.glob("examples/*.c"):
        assert f"{lib}/liblamella.so" in run("ldd", example.stem)

    cpu = {"LAMELLA_BACKEND": "cpu"}
    run(prefix / "bin/lamella", "phantom", "in.mrc", "--size", "24", "--noise", "0.1", env=cpu)
    run(prefix / "bin/lamella", "denoise", "in.mrc", "command.mrc", env=cpu)
    run("./denoise", "in.mrc", "example.mrc", env=cpu)
    assert Path("example.mrc").read_bytes() == Path("command.mrc").read_bytes()
    assert 15 < float(run("./psnr", "in.mrc", "example.mrc", env=cpu).split()[0]) < 35
    assert "equal" in run("./clusters", "cpu", "0", "2")


@pytest.mark.parametrize("wanted", ["0.9", "1.999", "2.0"])
def test_cmake_refuses_another_major_or_a_later_minor_version(prefix, tmp_path, wanted):
    lines = [
        "cmake_minimum_required(VERSION 3.22)",
        "project(x NONE)",
        f"find_package(lamella {wanted} REQUIRED)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    folder = next(prefix.rglob("lamellaConfig.cmake")).parent
    assert "not accepted" in run(
        "cmake", "-S", tmp_path, "-B", tmp_path / "b", f"-Dlamella_DIR={folder}", status=1
    )


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_build_refuses_fast_maths(tmp_path):
    said = run("cmake", "-S", ROOT, "-B", tmp_path, env={"CFLAGS": "-O2 -ffast-math"}, status=1)
    assert "-ffast-math would change the results" in said


def test_the_manual_page_is_sound_and_has_every_option_with_its_help(prefix):
    page = prefix / "share/man/man1/lamella.1"
    assert run("groff", "-man", "-ww", "-z", "-Tutf8", page) == ""
    text = " ".join(run("groff", "-man", "-Tutf8", "-P-cbou", page).split())
    tables = public_command.describe("lam_describe_options")
    for owner in [*tables["operations"], {"options": tables["job"] + tables["context"]}]:
        assert " ".join(owner.get("help", "").replace("`", "").split()) in text
        for option in owner["options"]:
            assert re.search(rf"--{option['name']} (\S+ )?{re.escape(option['help'].replace('`', ''))}", text)


def test_the_shells_find_their_completions(prefix):
    places = {"bash": "bash-completion/completions/lamella", "zsh": "zsh/site-functions/_lamella"}
    for shell, place in (places | {"fish": "fish/vendor_completions.d/lamella.fish"}).items():
        assert (prefix / "share" / place).read_text() == (
            ROOT / f"share/completions/lamella.{shell}"
        ).read_text()


def test_the_reference_is_current():
    written = run(BUILD / "tools/manual", "markdown")
    assert written == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run `make reference`"


def test_the_reference_has_every_variable_that_the_library_reads():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("src/**/*.c"))
    read = set(re.findall(r'(?:getenv\(|\.variable = )"(LAMELLA_\w+)"', source))
    assert read == set(
        re.findall(r"(?m)^\| `(LAMELLA_\w+)`", (ROOT / "docs/reference.md").read_text(encoding="utf-8"))
    )
