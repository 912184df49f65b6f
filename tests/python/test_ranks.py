"""Jobs under a real mpirun, on this machine alone: one process's bytes, failures, and resuming."""

import contextlib
import json
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cryo_movies
import mrcfile
import numpy as np
import pytest
from conftest import BINARY, PATIENCE_SECONDS, Lamella, environment
from volumes import tree

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # mrcfile's, about our bad values

CPU = ["--backend", "cpu", "--threads", 1]

# Shared memory and the loopback interface, and no search for anything else.
LOCAL_MPI = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_ras": "^slurm",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # else each failure costs two seconds
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "HWLOC_COMPONENTS": "-opencl,-gl",
}


class Job:
    """One mpirun. Each command is one rank's arguments."""

    def __init__(self, commands):
        line = ["mpirun", "--oversubscribe", "--bind-to", "none"]
        for command in commands:
            line += ["-n", 1, *command, ":"]
        self.process = subprocess.Popen(
            list(map(str, line[:-1])),
            env=environment(LOCAL_MPI),
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def pids(self):
        """Of the children of our own mpirun, by rank."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if int((folder / "stat").read_text().rsplit(")", 1)[1].split()[1]) == self.process.pid:
                    rank = re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", (folder / "environ").read_bytes())
                    found |= {int(rank[1]): int(folder.name)} if rank else {}
        return found

    def signal(self, number, pids):
        for pid in pids:
            os.kill(pid, number)

    def hold_midway(self, output, checkpoints=2):
        """Lets the ranks run in short bursts until the journal has grown so often; the others' work takes
        two checkpoints to reach it. Leaves them stopped, and gives their process numbers."""
        journal, sizes = Path(f".{output}.lamella-journal"), set()
        deadline, pids = time.monotonic() + PATIENCE_SECONDS, {}
        while len(sizes - {0}) <= checkpoints:
            assert self.process.poll() is None, f"the run ended first: {self.process.stderr.read()}"
            assert time.monotonic() < deadline
            self.signal(signal.SIGCONT, pids.values())
            time.sleep(0.002)
            if journal.exists():
                pids = pids or self.pids()
                self.signal(signal.SIGSTOP, pids.values())
                sizes.add(journal.stat().st_size)
                time.sleep(0.05)
        return pids

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=PATIENCE_SECONDS)
        self.lines = [line for line in stderr.splitlines() if line.startswith("lamella: ")]
        self.status, self.stdout, self.stderr = self.process.returncode, stdout, stderr
        return self

    def report(self):
        assert self.finish().status == 0, self.stderr
        return json.loads(self.stdout)  # which fails if more than one rank has printed it

    def failure(self):
        """The one line that says why."""
        assert self.finish().status != 0 and len(self.lines) == 1, self.stderr
        return self.lines[0]


@pytest.fixture
def mpirun():
    """Starts so many ranks of the command, or one for each list of further arguments."""
    if not shutil.which("mpirun") or b"Open MPI" not in subprocess.check_output(["mpirun", "--version"]):
        pytest.skip("Open MPI's mpirun is not installed")
    jobs = []

    def start(ranks, *args, before=None):
        extras = [[]] * ranks if isinstance(ranks, int) else ranks
        prefixes = before or [[]] * len(extras)
        commands = [[*a, BINARY, *args, "--json", *b] for a, b in zip(prefixes, extras, strict=True)]
        jobs.append(Job(commands))
        return jobs[-1]

    yield start
    for job in jobs:
        if job.process.poll() is None:
            job.signal(signal.SIGKILL, job.pids().values())
            job.process.terminate()
            job.finish()


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def volume():
    voxels = np.random.default_rng(0).normal(1, 0.2, (90, 70, 101)).astype("f4")
    mrcfile.write("in.mrc", voxels)
    return voxels


def contents(name):
    return tree(name) if os.path.isdir(name) else Path(name).read_bytes()


def assert_as_alone(lamella, mpirun, ranks, command, output, *options):
    """Gives the ranks' report. Each has done some of the work, and nothing is left lying about."""
    alone = lamella.json(command, "in.mrc", f"alone-{output}", *options, *CPU)
    before = os.listdir()
    report = mpirun(ranks, command, "in.mrc", output, *options, *CPU).report()
    assert contents(output) == contents(f"alone-{output}")
    assert sorted(os.listdir()) == sorted([*before, output.rstrip("/")])
    assert all(rank["units"] > 0 for rank in report["ranks"]), report["ranks"]
    assert report["steps"] == alone["steps"] and "ranks" not in alone
    assert report.get("nonfinite") == alone.get("nonfinite")
    assert [n.replace("alone-", "") for n in alone["notices"]] == report["notices"]
    return report


# ---- One process's bytes ----

FEW = ["--iterations", 4]


@pytest.mark.parametrize("output", ["out.mrc", "out.tif", "out.h5", "out/"])
def test_each_kind_of_output(lamella, mpirun, volume, output):
    report = assert_as_alone(lamella, mpirun, 3, "denoise", output, *FEW)
    assert len(report["ranks"]) == 3 and sum(rank["units"] for rank in report["ranks"]) == report["units"]


@pytest.mark.parametrize(
    "options",
    [
        ["--chunk", 16],
        ["--chunk", "21,9,5", "--codec", "zstd", "--dtype", "f16"],
        ["--chunk", 8, "--shard", "16,8,8", "--keep-bits", 7, "--gather", 2, "--devices", "0,0,0,0"],
    ],
)
def test_a_store_with_all_its_levels(lamella, mpirun, volume, options):
    report = assert_as_alone(
        lamella, mpirun, 2 if "--devices" in options else 3, "denoise", "out.zarr", *FEW, *options
    )
    assert report["compression"]["levels"] > 3


def test_a_file_on_tmpfs_which_ranks_map(mpirun, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.chdir(folder)
        mrcfile.write("in.mrc", np.random.default_rng(3).random((40, 80, 601), "f4"))
        assert_as_alone(Lamella(folder), mpirun, 2, "denoise", "out.mrc", "--iterations", 16)


def test_a_chain_that_measures_midway_and_spills(lamella, mpirun, volume):
    volume[[3, 50, 88], 5, 7] = np.nan
    mrcfile.write("in.mrc", volume, overwrite=True)
    chain = [
        "+",
        "denoise",
        "--iterations",
        24,
        "+",
        "mask",
        "--radius",
        30,
        "--nan",
        "zero",
        "--memory",
        "600K",
    ]
    report = assert_as_alone(lamella, mpirun, 2, "bin", "out.mrc", "--factor", "1,1,2", *chain)
    assert "scratch file" in [sweep["keeps"] for sweep in report["plan"]] and report["nonfinite"] == 3


@pytest.mark.parametrize("before", [[], ["--factor", 2, "+", "denoise"]])
def test_the_range_is_that_of_the_whole(lamella, mpirun, volume, before):
    volume[2, 3, 4], volume[87, 60, 90] = -40, 70
    mrcfile.write("in.mrc", volume, overwrite=True)
    assert_as_alone(
        lamella, mpirun, 2, "bin" if before else "denoise", "out.mrc", *before, "--lambda", 15, *FEW
    )


@pytest.mark.parametrize(
    "options",
    [
        ["--angle-range", "0,180"],
        [
            "--angle-range",
            "0,360",
            "--geometry",
            "cone",
            "--source-origin",
            200,
            "--source-detector",
            400,
            "--pixel-size",
            1,
        ],
        [
            "--angle-range",
            "-60,60",
            "--geometry",
            "tilt",
            "--thickness",
            20,
            "--defocus",
            30000,
            "--pixel-size",
            5,
        ],
        ["--angle-range", "0,180", "--method", "cgls", "--iterations", 2],
        ["--angle-range", "0,180", "--method", "os-sart", "--iterations", 1, "--subsets", 3],
    ],
    ids=["parallel", "cone", "tilt", "cgls", "os-sart"],
)
def test_reconstruct(lamella, mpirun, options):
    mrcfile.write("in.mrc", np.random.default_rng(1).random((24, 40, 48), "f4"))
    assert_as_alone(lamella, mpirun, 2, "reconstruct", "out.mrc", *options)


def test_ranks_with_unequal_means_come_to_one_plan(lamella, mpirun, volume):
    lamella("denoise", "in.mrc", "want.mrc", *FEW, *CPU, "--preview", "want.png")
    means = [["--threads", 2, "--devices", "0,0,0"], ["--memory", "2M"]]
    job = mpirun(means, "denoise", "in.mrc", "out.mrc", *FEW, *CPU, "--preview", "out.png")
    report = job.report()
    assert contents("out.mrc") == contents("want.mrc") and contents("out.png") == contents("want.png")
    assert [len(rank["devices"]) for rank in report["ranks"]] == [2, 1] and report["budget_bytes"] == 2 << 20
    assert report["ranks"][1].keys() == {"host", "backend", "devices", "threads", "units"}
    assert job.stderr.count("wrote out.mrc") == 1 and "on 2 ranks" in job.stderr


def test_ranks_on_different_hosts_take_whole_rows(mpirun):
    """A name of its own makes a rank another machine's, and the file system seem remote."""
    rename = ["unshare", "-ru", "sh", "-c", 'hostname elsewhere && exec "$@"', "sh"]
    if subprocess.run([*rename, "true"], capture_output=True).returncode:
        pytest.skip("this user may not have a namespace of their own")
    mrcfile.write("in.mrc", np.zeros((64, 64, 2048), "f4"))
    job = ["denoise", "in.mrc", "out.mrc", "--weight", 1, *CPU, "--dry-run"]
    near, far = mpirun(2, *job).report(), mpirun(2, *job, before=[[], rename]).report()
    assert far["ranks"][1]["host"] == "elsewhere" != far["ranks"][0]["host"]
    assert near["plan"][0]["cuts"][0] > 1 and far["plan"][0]["cuts"][0] == 1


def test_frames(lamella, mpirun):
    """Ranks 0 and 1 start with the first two movies, so the bad one fails on rank 1."""
    rng = np.random.default_rng(2)
    for stem in "abcd":
        image = cryo_movies.specimen((128, 160), rng, 0.25, 0.5)
        frames = cryo_movies.movie(image, cryo_movies.drift(4, rng, 3), rng, counts=8).astype("f4")
        frames[2, 3, 4] = np.nan if stem == "b" else 8
        mrcfile.write(f"{stem}.mrc", frames)
    job = ["frames", "[a-d].mrc", "--out", "out", "--pixel-size", 2, "--no-ctf", *CPU]
    alone = lamella.json(*job, status=1)
    os.rename("out", "want")

    shared = mpirun(2, *job).finish()
    report = json.loads(shared.stdout)
    assert shared.status == 1 and shared.lines[1:] == ["lamella: 1 of 4 failed: b.mrc"]
    assert report["items"] == alone["items"] and tree("out") == tree("want")
    assert all(rank["units"] > 0 for rank in report["ranks"])

    os.remove("out/d.mrc")
    again = json.loads(mpirun(3, *job, "--resume").finish().stdout)
    assert again["resumed"] == 2 and again["items"] == alone["items"] and tree("out") == tree("want")


SCRIPT = """
import os, lamella
options = dict(iterations=4, backend="cpu", threads=1)
lamella.denoise("in.mrc", out=f"own{os.environ['OMPI_COMM_WORLD_RANK']}.mrc", **options)
lamella.denoise("in.mrc", out="out.mrc", ranks="share", **options)
assert os.path.exists("out.mrc") and len(lamella.last_report()["ranks"]) == 2
"""


def test_a_program_shares_a_job_only_when_it_asks(mpirun, volume):
    job = Job([["env", f"PYTHONPATH={BINARY.parent / 'python'}", sys.executable, "-c", SCRIPT]] * 2).finish()
    assert job.status == 0, job.stderr
    assert contents("out.mrc") == contents("own0.mrc") == contents("own1.mrc")


# ---- Mistakes ----


def test_a_bad_value_on_another_rank_is_reported_as_one_process_would(lamella, mpirun, volume):
    volume[[70, 88], 5, 7] = np.inf
    mrcfile.write("in.mrc", volume, overwrite=True)
    job = ["denoise", "in.mrc", "out.mrc", "--weight", 0.1, *FEW, *CPU]
    assert mpirun(3, *job).failure() == lamella.fails(*job) and os.listdir() == ["in.mrc"]


def test_a_rank_that_cannot_start_is_named(mpirun, volume):
    job = mpirun([[], ["--devices", 5]], "denoise", "in.mrc", "out.mrc", *CPU)
    assert "no device 5" in job.failure() and os.listdir() == ["in.mrc"]


def test_ranks_with_different_jobs(lamella, mpirun, volume):
    job = ["denoise", "in.mrc", *FEW, *CPU]
    assert "rank 1 has another job" in mpirun([["a.mrc"], ["b.mrc"]], *job).failure()
    assert os.listdir() == ["in.mrc"]
    assert mpirun([["a.mrc"], ["b.mrc"]], *job, "--ranks", "ignore").finish().status == 0
    assert contents("a.mrc") == contents("b.mrc")


@pytest.mark.parametrize(
    "paths, complaint",
    [
        (["in.mrc", "../out.mrc"], "in.mrc: this, or a file that an option names, is another for rank 1"),
        (["../in.mrc", "out.mrc"], "is not the folder that rank 0 has"),
    ],
)
def test_files_that_are_not_shared(mpirun, volume, paths, complaint):
    """A working folder for each rank stands for each machine's own disk."""
    for folder in "ab":
        os.mkdir(folder)
        shutil.copy("in.mrc", folder)
    assert complaint in mpirun(2, "denoise", *paths, *CPU, before=[["-wdir", "a"], ["-wdir", "b"]]).failure()
    assert sorted(map(str, Path().rglob("*"))) == ["a", "a/in.mrc", "b", "b/in.mrc", "in.mrc"]


def test_compressed_hdf5_is_refused(mpirun, volume):
    assert "use .zarr" in mpirun(2, "convert", "in.mrc", "out.h5", "--deflate", 1).failure()


# ---- Lost ranks, and resuming ----

LONG = ["--weight", 0.1, *CPU, "--memory", "24M"]
STORE = ["--chunk", "64,32,16"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A folder with an input that takes many strides, and its results."""
    lamella = Lamella(tmp_path_factory.mktemp("unbroken"))
    lamella("phantom", "in.mrc", "--size", "128,64,1024", "--noise", 0.1, "--backend", "cpu")
    lamella("denoise", "in.mrc", "out.mrc", *LONG)
    lamella("convert", "out.mrc", "out.zarr", *STORE, *CPU)
    return lamella.folder


@pytest.mark.parametrize(
    "output, victim, number, again",
    [
        ("out.mrc", 0, signal.SIGKILL, 2),
        ("out.zarr", 1, signal.SIGKILL, 2),
        ("out.mrc", 2, signal.SIGTERM, 1),
    ],
)
def test_a_killed_rank_leaves_no_output_and_others_resume(
    lamella, mpirun, unbroken, output, victim, number, again
):
    command = ["denoise", unbroken / "in.mrc", output, *LONG, *(STORE if "zarr" in output else [])]
    job = mpirun(3, *command)
    pids = job.hold_midway(output)
    job.signal(number, [pids[victim]])
    job.signal(
        signal.SIGCONT, [pid for rank, pid in pids.items() if (rank, number) != (victim, signal.SIGKILL)]
    )
    assert job.finish().status != 0 and not os.path.exists(output)
    if number == signal.SIGTERM:
        assert re.fullmatch("lamella: interrupted.*--resume.*", job.failure())

    command += ["--resume", "--memory", "1G"]
    report = mpirun(again, *command).report() if again > 1 else lamella.json(*command)
    assert 0 < report["resumed_fraction"] < 1
    assert contents(output) == contents(unbroken / output) and os.listdir() == [output]


def test_a_rank_that_cannot_write_ends_the_job(mpirun, unbroken):
    job = mpirun(2, "denoise", unbroken / "in.mrc", "out.zarr", *LONG, *STORE)
    pids = job.hold_midway("out.zarr", checkpoints=1)
    resource.prlimit(pids[1], resource.RLIMIT_FSIZE, (100, 100))
    job.signal(signal.SIGCONT, pids.values())
    assert re.match(r"lamella: rank 1 on \S+: out.zarr: .*large", job.failure()) and os.listdir() == []


def test_a_silent_rank_ends_the_job(mpirun, unbroken):
    """As when its machine has gone. The rank stays stopped until rank 0 has had its say."""
    job = mpirun(2, "denoise", unbroken / "in.mrc", "out.mrc", *LONG, "--timeout", 3)
    job.signal(signal.SIGCONT, [job.hold_midway("out.mrc", checkpoints=1)[0]])
    job.finish()
    assert job.status != 0 and not os.path.exists("out.mrc")
    assert re.fullmatch(r"lamella: rank 1 on \S+ has not answered for 3 s.*--resume.*", job.lines[0])


# ---- Without MPI ----


def test_a_process_on_its_own_loads_no_mpi(lamella, volume):
    """Not in a batch script either, which has Slurm's count of tasks but is one process."""
    env = {"LD_DEBUG": "files", "SLURM_NTASKS": "4"}
    loaded = lamella("convert", "in.mrc", "out.mrc", *CPU, env=env).stderr
    assert "libc.so" in loaded and "libmpi" not in loaded


def test_the_shell_of_an_interactive_step_is_on_its_own(lamella, volume):
    job, env = ["convert", "in.mrc", "out.mrc", *CPU], {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}
    assert "4 ranks" in lamella.fails(*job, env=env)  # a step that was started from that shell
    screen, terminal = pty.openpty()
    with open(screen), open(terminal):
        assert "ranks" not in lamella.json(*job, env=env, stdin=terminal)


@pytest.mark.parametrize(
    "env, cure",
    [
        ({"OMPI_COMM_WORLD_SIZE": "2", "PATH": "/nonexistent"}, "install Open MPI"),
        ({"SLURM_STEP_NUM_TASKS": "2"}, "srun --mpi=pmix"),
        ({"PMI_SIZE": "2"}, "use Open MPI's mpirun"),
    ],
)
def test_ranks_that_cannot_meet_do_not_each_do_the_whole(lamella, volume, env, cure):
    Path("libmpi.so.40").write_text("not a library")
    if "OMPI_COMM_WORLD_SIZE" in env:
        env = env | {"LD_LIBRARY_PATH": ".:" + os.environ.get("LD_LIBRARY_PATH", "")}
    message = lamella.fails("convert", "in.mrc", "out.mrc", env=env)
    assert "cannot join the 2 ranks" in message and cure in message and not os.path.exists("out.mrc")
    lamella("convert", "in.mrc", "out.mrc", *CPU, env=env | {"LAMELLA_RANKS": "ignore"})
