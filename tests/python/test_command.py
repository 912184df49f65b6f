"""The command as a user meets it: help, usage errors, back ends, reports, budgets and types."""

import json
import os
import re
import subprocess
from pathlib import Path

import mrcfile
import numpy as np
import pytest
from conftest import BINARY, environment

COMMANDS = ["denoise", "phantom", "convert", "info", "devices"]
CPU = ["--backend", "cpu"]
DENOISE = ["denoise", "in.mrc", "out.mrc"]


def save(path, voxels):
    with mrcfile.new(path, overwrite=True) as file:
        file.set_data(np.zeros_like(voxels))
        file.data[...] = voxels  # set_data() would warn of a NaN
        file.voxel_size = (1.5, 2.5, 3.5)


@pytest.fixture(autouse=True)
def volume(tmp_path, monkeypatch):
    """Each test starts in a folder that holds in.mrc."""
    monkeypatch.chdir(tmp_path)
    voxels = np.random.default_rng(1).normal(10, 2, (19, 23, 37)).astype(np.float32)
    save("in.mrc", voxels)
    return voxels


def assert_nothing_written():
    assert os.listdir() == ["in.mrc"]


# ---- Help and usage ----


@pytest.mark.parametrize("words", [["--help"], ["-h"], ["help"]])
def test_the_overview_lists_the_commands(lamella, words):
    result = lamella(*words)
    assert not result.stderr
    for name in [*COMMANDS, "--backend", "--memory", "--dtype", "--json"]:
        assert re.search(rf"^  {name} ", result.stdout, re.MULTILINE), name


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(lamella, command):
    text = lamella(command, "--help").stdout
    assert text.startswith(f"Usage: lamella {command}") and "--json" in text
    assert max(map(len, text.splitlines())) <= 100
    assert lamella("help", command).stdout == text


def test_help_gives_defaults_and_wins_over_a_fault(lamella):
    text = " ".join(lamella("convert", "a", "--wrong", "+", "denoise", "--help").stdout.split())
    assert re.search(r"--iterations N [^-]*\(default: 50\)", text) and "$LAMELLA_BACKEND" in text


def test_version(lamella):
    assert re.fullmatch(r"lamella \d+\.\d+\.\d+\n", lamella("--version").stdout)


def test_no_arguments_is_wrong_usage(lamella):
    result = lamella(status=2)
    assert "Usage:" in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("denosie in.mrc out.mrc", "did you mean denoise?"),
        ("help xyzzy", 'no command "xyzzy"'),
        ("denoise in.mrc", "needs the argument OUT"),
        ("denoise in.mrc out.mrc extra.mrc", "extra.mrc"),
        ("denoise in.mrc out.mrc --wieght 1", "did you mean --weight?"),
        ("denoise in.mrc out.mrc --iter 1", "did you mean --iterations?"),
        ("denoise in.mrc out.mrc -weight 1", "did you mean --weight?"),
        ("denoise in.mrc out.mrc --xyzzy", "lamella denoise --help"),
        ("denoise in.mrc out.mrc --weight", "--weight needs a value"),
        ("denoise in.mrc out.mrc --weight --force", "--weight needs a value"),
        ("denoise in.mrc out.mrc --weight -1", '--weight cannot be "-1"'),
        ("denoise in.mrc out.mrc --weight 0,5", '--weight cannot be "0,5"'),
        ("denoise in.mrc out.mrc --weight=", "--weight cannot be"),
        ("denoise in.mrc out.mrc --weight 1 --lambda 2", "give one"),
        ("denoise in.mrc out.mrc --iterations 0", "at least 1"),
        ("denoise in.mrc out.mrc --memory lots", "such as 512M"),
        ("denoise in.mrc out.mrc --dtype f64", "f32"),
        ("denoise in.mrc out.mrc --nan keep", "convert"),
        ("denoise in.mrc out.mrc --roi 0:99,:,:", "--roi"),
        ("denoise in.mrc out.mrc --quiet=no", "takes no value"),
        ("denoise in.mrc out.xyzzy", ".mrc"),
        ("convert in.mrc out.mrc --weight 1", "belongs to denoise"),
        ("denoise in.mrc out.mrc bin --factor 2", "needs a + before it"),
        ("denoise in.mrc out.mrc + bin --factor 2 mask", "needs a + before it"),
        ("denoise 0.tif 1.tif 2.tif out.mrc", "name their folder"),
        ("denoise in.mrc out.mrc +", "must follow each +"),
        ("+ denoise in.mrc out.mrc", "before each +"),
        ("denoise in.mrc out.mrc + denoise other.mrc", "only the first step"),
        ("denoise in.mrc out.mrc + phantom", "only be the first step"),
        ("info in.mrc + denoise", "info cannot be part of a chain"),
    ],
)
def test_wrong_usage(lamella, line, words):
    assert words in lamella.fails(*line.split(), status=2)
    assert_nothing_written()


def test_options_stand_anywhere_and_files_may_look_like_them(lamella):
    lamella(*DENOISE, "--weight", 1, *CPU)
    os.rename("in.mrc", "-in.mrc")
    lamella("--backend=cpu", "denoise", "--weight=9", "-q", "--weight", 1, "--", "-in.mrc", "--help.mrc")
    np.testing.assert_array_equal(mrcfile.read("--help.mrc"), mrcfile.read("out.mrc"))


def test_each_step_of_a_chain_keeps_its_options(lamella):
    report = lamella.json(*DENOISE, "--weight", 1, "+", "convert", "+", "denoise", *CPU, "--weight", 0.5)
    assert [step["weight"] for step in report["steps"]] == [1, 0.5]
    lamella("denoise", "in.mrc", "a.mrc", "--weight", 1, *CPU)
    lamella("denoise", "a.mrc", "b.mrc", "--weight", 0.5, *CPU)
    assert mrcfile.read("b.mrc").tobytes() == mrcfile.read("out.mrc").tobytes()


@pytest.mark.parametrize("name", ["missing.mrc", 'two\nlines "quoted".mrc', "caf\udce9.mrc"])
def test_a_failure_is_one_line_and_one_json_object(lamella, name):
    result = lamella("denoise", name, "out.mrc", "--json", status=1)
    assert result.stderr.count("\n") == 1 and name[:3] in json.loads(result.stdout)["error"]
    assert name[:3] in json.loads(lamella("info", f"--{name}", "--json", status=2).stdout)["error"]
    assert_nothing_written()


def test_any_file_name_reaches_the_report(lamella):
    for name, shown in [("断層 é.mrc", "断層 é.mrc"), ("caf\udce9.mrc", "caf\ufffd.mrc")]:
        assert lamella.json("convert", "in.mrc", name, *CPU)["output"]["path"] == shown
        assert lamella.json("info", name)["path"] == shown


def test_a_failed_write_to_standard_output_is_a_failure(lamella):
    with open("/dev/full", "w") as full:
        assert "standard output" in lamella.fails("info", "in.mrc", stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    assert "standard output" in lamella.fails("--help", stdout=writer)
    os.close(writer)


def test_closed_streams_do_not_reach_the_output(lamella, volume):
    lamella("convert", "in.mrc", "out.mrc", "--resume", *CPU, preexec_fn=lambda: os.closerange(0, 3))
    np.testing.assert_array_equal(mrcfile.read("out.mrc"), volume)


# ---- Back ends ----


def test_devices_accounts_for_every_back_end(lamella):
    listing, text = lamella.json("devices"), lamella("devices").stdout
    working = {device["backend"] for device in listing["devices"]}
    absent = {entry["backend"] for entry in listing["unavailable"]}
    assert "cpu" in working and working | absent >= {"cuda", "opencl"} and not working & absent
    for device in listing["devices"]:
        assert device["name"] in text and device["memory_bytes"] > 0 and device["index"] >= 0
    for entry in listing["unavailable"]:
        assert entry["reason"] and entry["reason"] in text

    with_gpu = {device["backend"] for device in listing["devices"] if device["is_gpu"]}
    assert listing["default"] == next((name for name in ("cuda", "opencl") if name in with_gpu), "cpu")


def test_the_flag_beats_the_variable(lamella, backend):
    plan = [*DENOISE, "--weight", 1, "--dry-run"]
    assert lamella.json(*plan, env={"LAMELLA_BACKEND": backend})["backend"] == backend
    for other in ("cuda", "cpu", "nonsense"):
        assert lamella.json(*plan, "--backend", backend, env={"LAMELLA_BACKEND": other})["backend"] == backend


def test_an_unknown_back_end_lists_the_valid_ones(lamella):
    by_variable = lamella.fails(*DENOISE, env={"LAMELLA_BACKEND": "metal"}, status=2)
    assert "LAMELLA_BACKEND" in by_variable
    for message in (by_variable, lamella.fails(*DENOISE, "--backend", "metal", status=2)):
        assert all(name in message for name in ("metal", "auto", "cuda", "opencl", "cpu"))


def test_a_back_end_that_cannot_start_never_falls_back(lamella, tmp_path):
    no_gpus = {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    reasons = {e["backend"]: e["reason"] for e in lamella.json("devices", env=no_gpus)["unavailable"]}
    for name in ("cuda", "opencl"):
        assert reasons[name] in lamella.fails(*DENOISE, "--backend", name, env=no_gpus)
        assert reasons[name] in lamella.fails(*DENOISE, env=no_gpus | {"LAMELLA_BACKEND": name})
    assert_nothing_written()
    assert lamella.json(*DENOISE, env=no_gpus | {"LAMELLA_BACKEND": ""})["backend"] == "cpu"


def test_nvidias_opencl_needs_no_loader(lamella, tmp_path, monkeypatch):
    """PoCL stands in for the driver, and an empty file hides the loader."""
    pocl = next(Path("/usr/lib").glob("*/libpocl.so.2"), None) or pytest.skip("needs PoCL")
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    (tmp_path / "libOpenCL.so.1").touch()
    (tmp_path / "libnvidia-opencl.so.1").touch()
    assert "no OpenCL loader" in lamella.fails(*DENOISE, "--backend", "opencl")
    subprocess.run(["cc", "-shared", "-o", "libnvidia-opencl.so.1", "-Wl,--no-as-needed", pocl], check=True)
    for backend in "opencl", "cpu":
        lamella("bin", "in.mrc", f"{backend}.npy", "--factor", 2, "--backend", backend)
    assert Path("opencl.npy").read_bytes() == Path("cpu.npy").read_bytes()


def test_devices_become_workers(lamella):
    assert len(lamella.json(*DENOISE, *CPU, env={"LAMELLA_DEVICES": "0,0,0"})["devices"]) == 3
    result = lamella("convert", "in.mrc", "other.mrc", *CPU, "--devices", 7, status=None)
    assert result.returncode in (1, 2) and "7" in result.stderr and not os.path.exists("other.mrc")


def test_no_driver_is_linked():
    linked = subprocess.run(["ldd", BINARY], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in linked and not re.search("libcuda|libOpenCL", linked)


# ---- Reports ----


def test_info(lamella):
    info = lamella.json("info", "in.mrc")
    assert (info["size"], info["dtype"], info["voxel_size"]) == ([37, 23, 19], "f32", [1.5, 2.5, 3.5])
    text = lamella("info", "in.mrc").stdout
    assert "37 x 23 x 19" in text and "1.5 x 2.5 x 3.5" in text and "f32" in text


def test_the_report_and_the_summary_give_a_weight_that_repeats_the_run(lamella):
    result = lamella(*DENOISE, *CPU, "--json")
    report = json.loads(result.stdout)
    assert report["backend"] == "cpu" and report["boxes"] >= 1 and report["seconds"] > 0
    assert report["peak_device_bytes"] > 0
    (step,) = report["steps"]
    assert (step["name"], step["iterations"]) == ("denoise", 50)

    weight = re.search(r"weight ([^,]+),", result.stderr)[1]
    assert float(weight) == step["weight"] and "on cpu" in result.stderr and "\r" not in result.stderr
    again = lamella("denoise", "in.mrc", "again.mrc", *CPU, "--weight", weight, "--quiet")
    assert again.stdout == again.stderr == ""
    assert mrcfile.read("again.mrc").tobytes() == mrcfile.read("out.mrc").tobytes()


def test_a_dry_run_shows_the_plan_that_a_run_follows(lamella):
    options = [*DENOISE, *CPU, "--memory", "2M"]
    plan, text = lamella.json(*options, "--dry-run"), lamella(*options, "--dry-run").stdout
    assert plan["dry_run"] and "pass 1: denoise" in text and "37 x 23 x 19" in text and "unknown" not in text
    assert_nothing_written()
    assert lamella.json(*options)["plan"] == plan["plan"]
    assert "--force" in lamella.fails(*options, "--dry-run")


# ---- Budgets ----


def test_a_small_budget_is_refused_naming_one_that_works(lamella, backend):
    job = [*DENOISE, "--weight", 1, "--iterations", 10, "--backend", backend]
    named = re.findall(r"--memory ([\d.]+[KMG]?)", lamella.fails(*job, "--memory", "1K"))[-1]
    assert_nothing_written()
    report = lamella.json(*job, "--memory", named)
    assert report["peak_device_bytes"] <= report["budget_bytes"]
    lamella.fails(*job, "--force", "--memory", int(report["budget_bytes"] * 0.98))

    least = mrcfile.read("out.mrc")
    lamella(*job, *CPU, "--force")
    assert least.tobytes() == mrcfile.read("out.mrc").tobytes()


def test_the_host_budget_binds_the_plan(lamella, backend):
    job = [
        "phantom",
        "out.mrc",
        "--size",
        512,
        "+",
        "denoise",
        "--weight",
        1,
        "--backend",
        backend,
        "--dry-run",
    ]
    assert 0 < lamella.json(*job, "--host-memory", "8M")["host_bytes"] <= 8 << 20
    assert "at least 1M" in lamella.fails(*job, "--host-memory", "1K", status=2)


def test_the_budget_may_come_from_the_environment(lamella):
    plan = [*DENOISE, *CPU, "--dry-run"]
    assert lamella.json(*plan, env={"LAMELLA_MEMORY": "3M"})["budget_bytes"] == 3 << 20
    assert lamella.json(*plan, "--memory", "4M", env={"LAMELLA_MEMORY": "3M"})["budget_bytes"] == 4 << 20


# ---- Values ----


@pytest.mark.parametrize("command", ["convert", "denoise"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(lamella, volume, command, bad):
    places = ([4, 4, 18], [22, 21, 0], [1, 35, 0])
    volume[places] = bad
    save("in.mrc", volume)
    assert "x 35, y 21, z 4" in lamella.fails(command, "in.mrc", "out.mrc", *CPU, "--devices", "0,0")
    assert_nothing_written()

    assert lamella.json(command, "in.mrc", "out.mrc", *CPU, "--nan", "zero")["nonfinite"] == 3
    volume[places] = 0
    save("zeroed.mrc", volume)
    lamella(command, "zeroed.mrc", "want.mrc", *CPU)
    assert mrcfile.read("out.mrc").tobytes() == mrcfile.read("want.mrc").tobytes()


def test_convert_can_keep_them(lamella, volume):
    volume[0, 0, :3] = np.nan, np.inf, -np.inf
    save("in.mrc", volume)
    lamella("convert", "in.mrc", "out.mrc", *CPU, "--nan", "keep")
    assert mrcfile.read("out.mrc").tobytes() == volume.tobytes()
    lamella.fails("convert", "in.mrc", "integers.mrc", *CPU, "--nan", "keep", "--dtype", "i16")


@pytest.mark.parametrize(
    ("dtype", "fitting", "beyond"),
    [
        ("u8", [-0.5, 0.5, 1.5, 2.5, 255.49], [-0.51, 255.5]),
        ("i8", [-128.5, -2.5, -1.5, 127.49], [-128.51, 127.5]),
        ("u16", [-0.5, 300.5, 65535.49], [-1, 65535.5, 1e30]),
        ("i16", [-32768.5, 301.5, 32767.49], [-32769, 32767.5]),
        ("f16", [-65519, 2049, 2051, 1e-7, 65519], [-65520, 65520]),
    ],
)
def test_dtype_rounds_to_even_and_refuses_what_does_not_fit(lamella, backend, dtype, fitting, beyond):
    options = ["convert", "in.mrc", "out.mrc", "--dtype", dtype, "--backend", backend]
    for value in beyond:
        save("in.mrc", np.array([[[*fitting, value]]], np.float32))
        assert f"x {len(fitting)}, y 0, z 0" in lamella.fails(*options)
        assert_nothing_written()
    values = np.array([[fitting]], np.float32)
    save("in.mrc", values)
    lamella(*options)
    want = values.astype(np.float16) if dtype == "f16" else np.rint(values)
    np.testing.assert_array_equal(mrcfile.read("out.mrc").ravel(), want.ravel())


def test_convert_keeps_the_type_and_results_are_floats(lamella, volume):
    save("in.mrc", volume.astype(np.int16))
    lamella("convert", "in.mrc", "copy.mrc", *CPU)
    lamella(*DENOISE, *CPU)
    assert (mrcfile.read("copy.mrc").dtype, mrcfile.read("out.mrc").dtype) == (np.int16, np.float32)


def test_a_comma_locale_changes_nothing(lamella):
    german = {"LOCPATH": str(BINARY.parent / "locales"), "LC_ALL": "de_DE.UTF-8"}
    point = subprocess.run(["locale", "decimal_point"], env=environment(german), capture_output=True).stdout
    if point != b",\n":
        pytest.skip("there is no locale with a decimal comma; `make test` makes one")
    result = lamella("denoise", "in.mrc", "out.tif", *CPU, "--weight", "0.25", "--json", env=german)
    assert json.loads(result.stdout)["steps"][0]["weight"] == 0.25 and "weight 0.25" in result.stderr
    assert lamella.json("info", "out.tif", env=german)["voxel_size"] == pytest.approx([1.5, 2.5, 3.5])


# ---- The examples ----


def run_example(name, *args):
    command = [BINARY.parent / "examples" / name, *args]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, check=True).stdout


def test_the_examples(lamella, volume):
    errors, report = run_example("denoise", "in.mrc", "example.mrc").split("\n", 1)
    before, after = map(float, re.findall(r"\d\.\d+", errors))
    assert after < before / 3 and json.loads(report)["steps"][0]["name"] == "denoise"
    lamella(*DENOISE)
    result = mrcfile.read("out.mrc")
    assert mrcfile.read("example.mrc").tobytes() == result.tobytes()

    want = 20 * np.log10(np.ptp(volume) / np.sqrt(np.mean((result - volume) ** 2)))
    assert float(run_example("psnr", "in.mrc", "out.mrc").split()[0]) == pytest.approx(want, abs=0.051)


def test_a_small_host_budget_is_refused_naming_one_that_works(lamella):
    job = [
        "phantom",
        "out.mrc",
        "--size",
        "80",
        "--backend",
        "cpu",
        "--devices",
        "0,0",
        "+",
        "denoise",
        "--weight",
        "1",
        "--iterations",
        "7",
    ]
    *_, option, least = lamella.fails(*job, "--host-memory", "1M").split()
    assert option == "--host-memory"
    lamella(*job, option, least)
