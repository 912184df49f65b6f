"""The direct back end beside cuda."""

import statistics
from collections.abc import Callable

from harness import Bench, spell, voxels

PAIR = ("cuda", "direct")
DENOISE = ["denoise", "weight=0.0667"]
ITERATIONS = 50


def direct(b: Bench) -> None:
    """direct beside cuda; the goals are 95% of its kernel, a launch under 10.4 us and a start under 410 ms"""
    if set(PAIR) - {d["backend"] for d in b.command("devices").report["devices"] if not d["is_untested"]}:
        print("  no card here runs both")
        return

    def row(name: str, unit: str, measure: Callable[[str], float]) -> None:
        theirs, ours = map(measure, PAIR)
        b.row(f"direct, {name}", ours, unit, f"cuda {theirs:.3g}")

    def agreeing(program: str, *args: object) -> dict[str, float]:
        results = {backend: b.program(program, backend, spell(b.size), *args)[0] for backend in PAIR}
        assert len({r["checksum"] for r in results.values()}) == 1, "the back ends disagree"
        return {backend: r["seconds"] for backend, r in results.items()}

    # In turn, since each run leaves the card's clocks to the next.
    module = b.build / "examples/launch.fatbin"
    runs = [{backend: b.program("launch", backend, module)[0] for backend in PAIR} for _ in range(5)]
    row("start to first kernel", "ms", lambda at: 1e3 * statistics.median(r[at]["first"] for r in runs))
    row("launch and wait", "us", lambda at: 1e6 * statistics.median(r[at]["each"] for r in runs))

    kernel = agreeing("kernel", b.size[2], *DENOISE)
    row("denoising kernel", "G", lambda at: voxels(b.size) * ITERATIONS / kernel[at] / 1e9)
    row("denoising, array to array", "s", agreeing("arrays", "auto", *DENOISE).__getitem__)
    for words in ("bin", "factor=2"), ("mask", f"radius={0.4 * b.size[0]:.0f}", "soft=10"):
        times = {at: 1e3 * seconds for at, seconds in agreeing("kernel", b.size[2], *words).items()}
        row(f"{words[0]} kernel", "ms", times.__getitem__)
    ceilings = {backend: b.program("device_ceilings", backend)[0] for backend in PAIR}
    row("the bus, each way at once", "GB/s", lambda at: ceilings[at]["bus"] / 1e9)
    row("a copy on the device", "GB/s", lambda at: ceilings[at]["device_copy"] / 1e9)

    source, output = b.folder / "in.mrc", b.folder / "out.mrc"
    b.command("phantom", source, "--size", spell(b.size), "--noise", 0.1, "--force")

    def command(backend: str) -> float:
        output.unlink(missing_ok=True)
        return b.command("denoise", source, output, "--backend", backend).seconds

    row("denoising, MRC to MRC", "s", lambda at: statistics.median(command(at) for _ in range(3)))
