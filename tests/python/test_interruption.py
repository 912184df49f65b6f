"""Signals, full disks and rival runs: no file is lost, and an interrupted run can go on."""

import contextlib
import json
import os
import pty
import re
import resource
import select
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import BINARY, PATIENCE_SECONDS, Lamella, environment
from volumes import tree

# Many strides of work on one thread, so that there is a middle to stop in.
OPTIONS = ["--weight", 0.1, "--backend", "cpu", "--threads", 1, "--memory", "24M"]
JOB = ["denoise", "in.mrc", "out.mrc", *OPTIONS]
JOURNAL = Path(".out.mrc.lamella-journal")
EARLIER = b"an earlier output"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A folder with the input, and the output of a run that nothing disturbed."""
    lamella = Lamella(tmp_path_factory.mktemp("unbroken"))
    lamella("phantom", "in.mrc", "--size", "128,64,1024", "--noise", 0.1, "--backend", "cpu")
    lamella(*JOB)
    return lamella.folder


@pytest.fixture(autouse=True)
def folder(tmp_path, unbroken, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mrc").write_bytes((unbroken / "in.mrc").read_bytes())


def same(name, other):
    return Path(name).read_bytes() == Path(other).read_bytes()


@pytest.fixture
def start(lamella):
    """Starts the command, and sees that it does not outlive the test."""
    started = []

    def start(*args, **options):
        started.append(lamella.start(*args, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def hold_when(process, condition):
    """Lets the process run in short bursts until the condition holds, and leaves it stopped there. So a run
    lasts long enough on any machine, and cannot end behind our back."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        process.send_signal(signal.SIGSTOP)
        if condition():
            return
        assert process.poll() is None, "the run ended first"
        assert time.monotonic() < deadline
        time.sleep(0.04)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.002)


def hold_midway(process):
    """Until the journal has grown past its header: some work is safe on the disk."""
    hold_when(process, lambda: JOURNAL.exists() and JOURNAL.stat().st_size > 0)
    header = JOURNAL.stat().st_size
    hold_when(process, lambda: JOURNAL.stat().st_size > header)
    return process


def release(process, *signals):
    for number in (*signals, signal.SIGCONT):
        process.send_signal(number)
    return Lamella.finish(process)


# ---- Signals and resuming ----


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_loses_nothing_and_resume_gives_the_same_bytes(lamella, start, unbroken, name):
    Path("out.mrc").write_bytes(EARLIER)
    process = start(*JOB, "--force", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    result = release(hold_midway(process), signal.Signals[name])
    if name != "SIGKILL":
        assert result.returncode == 1
        assert re.fullmatch(r"lamella: interrupted.*--resume.*\n", result.stderr)
    assert Path("out.mrc").read_bytes() == EARLIER and same("in.mrc", unbroken / "in.mrc")

    # Budgets and workers do not decide the bytes, so they may change.
    report = lamella.json(*JOB, "--force", "--resume", "--memory", "64M", "--threads", 2)
    assert 0 < report["resumed_fraction"] < 1
    assert same("out.mrc", unbroken / "out.mrc")
    assert sorted(os.listdir()) == ["in.mrc", "out.mrc"]


def test_a_killed_run_resumes_its_store(lamella, start, monkeypatch):
    monkeypatch.setitem(globals(), "JOURNAL", Path(".out.zarr.lamella-journal"))
    options = [*OPTIONS, "--chunk", "64,32,16"]
    release(hold_midway(start("denoise", "in.mrc", "out.zarr", *options)), signal.SIGKILL)
    assert not os.path.exists("out.zarr")
    options += ["--memory", "64M", "--threads", 2]
    assert 0 < lamella.json("denoise", "in.mrc", "out.zarr", *options, "--resume")["resumed_fraction"] < 1
    lamella("denoise", "in.mrc", "want.zarr", *options)
    assert tree("out.zarr") == tree("want.zarr") and sorted(os.listdir()) == [
        "in.mrc",
        "out.zarr",
        "want.zarr",
    ]


@pytest.mark.parametrize("change", ["input", "options"])
def test_resume_starts_afresh_after_a_change_and_says_why(lamella, start, change):
    release(hold_midway(start(*JOB)), signal.SIGKILL)
    options = [*OPTIONS, "--threads", 2]
    if change == "options":
        options += ["--iterations", 5]
    else:
        before = os.stat("in.mrc")
        with open("in.mrc", "r+b") as file:
            file.seek(2048)
            file.write(bytes(64))
        os.utime("in.mrc", ns=(before.st_atime_ns, before.st_mtime_ns))  # as cp -p and rsync -t would

    result = lamella("denoise", "in.mrc", "out.mrc", *options, "--resume", "--json", "--quiet")
    assert f"the {change} changed" in result.stderr and json.loads(result.stdout)["resumed_fraction"] == 0
    lamella("denoise", "in.mrc", "want.mrc", *options)
    assert same("out.mrc", "want.mrc") and sorted(os.listdir()) == ["in.mrc", "out.mrc", "want.mrc"]


def test_a_bad_scratch_folder_is_found_at_once_and_costs_no_finished_work(lamella, start, unbroken):
    spilling = [*JOB, "--memory", "1M", "--scratch", "missing"]
    assert "scratch file in missing" in lamella.fails(*spilling, "--dry-run")
    release(hold_midway(start(*JOB)), signal.SIGKILL)
    assert "scratch file in missing" in lamella.fails(*spilling, "--resume")
    assert lamella.json(*JOB, "--resume")["resumed_fraction"] > 0
    assert same("out.mrc", unbroken / "out.mrc")


@pytest.mark.parametrize("changes", [False, True])
def test_resume_knows_a_radius_map_by_its_values(lamella, start, unbroken, changes):
    step = ["+", "mask", "--radius-map", "map.npy", "--memory", "36M"]  # room for both in one sweep
    np.save("map.npy", np.array([[900, 800]], "f4"))  # all is kept
    release(hold_midway(start(*JOB, *step)), signal.SIGKILL)
    np.save("map.npy", np.array([[900, 800 + changes]], "f4"))
    assert (lamella.json(*JOB, *step, "--resume")["resumed_fraction"] == 0) == changes
    assert same("out.mrc", unbroken / "out.mrc")


@pytest.mark.parametrize("name", ["out.mrc", "out.raw"])
def test_a_resumed_run_gets_the_whole_preview(lamella, start, monkeypatch, name):
    monkeypatch.setitem(globals(), "JOURNAL", Path(f".{name}.lamella-journal"))
    job = ["denoise", "in.mrc", name, *OPTIONS, "--preview", "out.png"]
    release(hold_midway(start(*job)), signal.SIGINT)
    assert not os.path.exists("out.png")
    assert lamella.json(*job, "--resume")["resumed_fraction"] > 0
    lamella("denoise", "in.mrc", "want.mrc", *OPTIONS, "--memory", "1G", "--preview", "want.png")
    assert same("out.png", "want.png")


def test_a_preview_that_cannot_be_written_does_not_cost_the_output(start, unbroken):
    os.mkdir("pictures")
    process = start(*JOB, "--preview", "pictures/out.png")
    hold_when(process, JOURNAL.exists)
    os.rmdir("pictures")
    result = release(process)
    assert result.returncode == 0 and "no preview was written: pictures/out.png" in result.stderr
    assert same("out.mrc", unbroken / "out.mrc")


def test_nohup_holds(start, unbroken):
    process = start(*JOB, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    hold_when(process, JOURNAL.exists)
    assert release(process, signal.SIGHUP).returncode == 0 and same("out.mrc", unbroken / "out.mrc")


def test_a_second_signal_ends_a_run_that_cannot_stop(start):
    """This one is stuck, writing a notice to a pipe that is full."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while os.write(writer, bytes(4096)):
            pass
    os.set_blocking(writer, True)
    process = start(*JOB, "--resume", stderr=writer)
    hold_when(process, JOURNAL.exists)
    process.send_signal(signal.SIGCONT)

    sent = 0
    while process.poll() is None and sent < PATIENCE_SECONDS:
        process.terminate()
        sent += 1
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    os.close(reader)
    os.close(writer)
    assert process.returncode == -signal.SIGTERM and sent >= 2 and not os.path.exists("out.mrc")


# ---- Progress ----


class Terminal:
    def __init__(self):
        self.screen, self.device = pty.openpty()
        self.text = ""

    def read(self):
        while select.select([self.screen], [], [], 0)[0]:
            self.text += os.read(self.screen, 4096).decode()
        return self.text

    def read_to_the_end(self):
        os.write(self.device, b"\0")
        while not self.read().endswith("\0"):
            select.select([self.screen], [], [])
        return self.text[:-1]


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.screen)
    os.close(terminal.device)


def test_a_terminal_shows_progress_and_then_only_the_summary(start, terminal):
    process = start(*JOB, stderr=terminal.device)
    hold_when(process, lambda: terminal.read().count(" left") >= 3)
    assert release(process).returncode == 0

    drawn, summary = terminal.read_to_the_end().replace("\r\n", "\n").rsplit("\r", 1)
    percents = [int(percent) for percent in re.findall(r"\r *(\d+)% \[#* *\] \d+:\d\d:\d\d left", drawn)]
    assert len(percents) >= 3 and percents == sorted(percents) and percents[-1] <= 100
    assert "\n" not in drawn and drawn.split("\r")[-1].isspace() and summary.startswith("denoise: ")


def test_quiet_and_pipes_show_no_progress(start, terminal):
    assert release(hold_midway(start(*JOB, "--quiet", stderr=terminal.device))).returncode == 0
    assert terminal.read_to_the_end() == ""
    assert "%" not in release(hold_midway(start(*JOB, "--force"))).stderr


# ---- Places that cannot take the output ----


def test_a_file_size_limit(lamella):
    Path("out.mrc").write_bytes(EARLIER)
    limit = (1 << 20, 1 << 20)
    message = lamella.fails(
        *JOB, "--force", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "out.mrc" in message and "limit" in message
    assert Path("out.mrc").read_bytes() == EARLIER and sorted(os.listdir()) == ["in.mrc", "out.mrc"]


def on_own_disk(mount_options, script, job=("denoise", "in.mrc", "disk/out.mrc", "--force")):
    """Runs a shell script, in which "$@" is the command, with a small file system at disk/."""
    os.mkdir("disk")
    mount = f"mount -t tmpfs -o {mount_options} tmpfs disk"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system in a namespace of their own")
    command = [BINARY, *job, *map(str, OPTIONS)]
    shell = ["unshare", "-rm", "sh", "-c", f"{mount} && {script}", "sh", *command]
    return subprocess.run(shell, env=environment(), capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def test_a_full_disk():
    result = on_own_disk("size=4M", 'echo earlier >disk/out.mrc; "$@"; echo $?; ls -A disk; cat disk/out.mrc')
    assert result.stdout.split() == ["1", "out.mrc", "earlier"]
    assert re.fullmatch(r"lamella: disk/out.mrc: .*space.*\n", result.stderr)


@pytest.mark.parametrize("size", ["1500K", "3M", "8M"])
def test_a_disk_that_fills_under_compressed_output(size):
    job = ("denoise", "in.mrc", "disk/out.h5", "--deflate", "1")
    result = on_own_disk(f"size={size}", '"$@"; echo $?; ls -A disk', job)
    assert result.stdout.split() == ["1"]
    assert re.fullmatch(r"lamella: disk/out.h5: .*space.*\n", result.stderr)


def test_a_disk_that_fills_under_a_store():
    result = on_own_disk("size=2M", '"$@"; echo $?; ls disk', ("denoise", "in.mrc", "disk/out.zarr"))
    assert result.stdout.split() == ["1"]
    assert re.fullmatch(r"lamella: disk/out.zarr: .*space.*\n", result.stderr)


def test_scratch_space_for_two_sweeps_at_once_is_checked_before_the_work():
    # 20 bytes a voxel is 160M for one sweep. The last of a repeated option counts.
    result = on_own_disk("size=200M", '"$@" --memory 500K --scratch disk --dry-run', JOB[:3])
    assert result.returncode == 1 and "scratch file in disk: not enough space" in result.stderr


def test_a_read_only_disk_is_found_even_by_a_dry_run():
    result = on_own_disk("ro", '"$@" --dry-run')
    assert result.returncode == 1 and re.fullmatch(r"lamella: disk/out.mrc: .*Read-only.*\n", result.stderr)


@pytest.mark.parametrize("output", ["missing/out.mrc", "in.mrc/out.mrc", "folder.mrc", "x" * 300 + ".mrc"])
def test_an_impossible_place_is_found_before_a_device_starts(lamella, output):
    os.mkdir("folder.mrc")
    assert output[:200] in lamella.fails("denoise", "in.mrc", output, "--force", "--devices", 63)
    assert sorted(os.listdir()) == ["folder.mrc", "in.mrc"] and not os.listdir("folder.mrc")


# ---- Outputs that are already taken ----


def test_an_existing_output_needs_force(lamella):
    Path("out.mrc").write_bytes(EARLIER)
    assert "--force" in lamella.fails(*JOB) and "--force" in lamella.fails(*JOB, "--resume")
    assert Path("out.mrc").read_bytes() == EARLIER


@pytest.mark.parametrize("route", ["name", "symlink", "hard link", "linked folder"])
def test_the_input_as_the_output(lamella, unbroken, route):
    output = {"name": "./in.mrc", "linked folder": "here/in.mrc"}.get(route, "link.mrc")
    os.symlink(".", "here")
    if output == "link.mrc":
        (os.symlink if route == "symlink" else os.link)("in.mrc", output)

    job = ["denoise", "in.mrc", output, *OPTIONS, "--threads", 2]
    assert "same file as the input" in lamella.fails(*job)
    assert same("in.mrc", unbroken / "in.mrc")
    lamella(*job, "--force")
    assert same(output, unbroken / "out.mrc")
    assert same("in.mrc", unbroken / ("in.mrc" if output == "link.mrc" else "out.mrc"))  # a link is replaced


def test_a_second_run_at_one_output_is_turned_away(lamella, start, unbroken):
    first = hold_midway(start(*JOB))
    for extra in (["--force"], ["--resume"], ["--force", "--weight", 9]):
        assert "another run" in lamella.fails(*JOB, *extra)
    assert release(first).returncode == 0
    assert same("out.mrc", unbroken / "out.mrc") and sorted(os.listdir()) == ["in.mrc", "out.mrc"]


def test_an_output_that_appears_during_the_run_is_kept(start):
    process = start(*JOB)
    hold_when(process, JOURNAL.exists)
    Path("out.mrc").write_bytes(EARLIER)
    result = release(process)
    assert result.returncode == 1 and "--force" in result.stderr and Path("out.mrc").read_bytes() == EARLIER


def test_an_input_that_changes_during_the_run_gives_no_output(start):
    process = hold_midway(start(*JOB))
    os.truncate("in.mrc", 1 << 20)
    result = release(process)
    assert result.returncode == 1 and "in.mrc" in result.stderr and os.listdir() == ["in.mrc"]
