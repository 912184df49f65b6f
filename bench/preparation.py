"""The steps from counts to line integrals, with their input and output on the device."""

from harness import Bench, spell

STEPS = [
    ("flats, zingers and -log", "normalize", 100),
    ("the same, of very noisy counts", "normalize", 1),
    ("rings", "rings", 5),
    ("Paganin's filter, 10 pixels long", "paganin", 10),
]


def preparation(b: Bench) -> None:
    """Preparing projections; the goal for the first and the third together is well under 1 s"""
    width = 2 * b.size[0]
    for backend in b.backends:
        for name, step, number in STEPS:
            [r] = b.program("preparation", backend, spell((width, width, width // 8)), 8, step, number)
            rate = r["gigasamples_per_second"]
            b.row(f"{backend}, {name}", rate, "G/s", f"{2048**3 / rate / 1e9:.2f} s for 2048^3 samples")
