"""Plots time against budget, from the figures of `run.py --json`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PREFIX = "arrays, --memory "


def main(figures_path: str, picture_path: str) -> None:
    results = json.loads(Path(figures_path).read_text())
    figures = results["figures"]
    points = sorted(
        (int(name[len(PREFIX) : -1]) / 1024, seconds)
        for name, seconds in figures.items()
        if name.startswith(PREFIX) and name.endswith("M")
    )
    budgets, times = zip(*points, strict=True)

    _, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    axes.plot(budgets, times, "o-", label="lamella")
    for budget, seconds in points:
        axes.annotate(f"{seconds:.2f}", (budget, seconds), (0, 6), textcoords="offset points", ha="center")
    if "arrays, TIGRE" in figures:
        axes.axhline(
            figures["arrays, TIGRE"], color="grey", linestyle="--", label="TIGRE, with the whole card"
        )
    axes.set_xscale("log")
    axes.set_xticks(budgets, [f"{budget:g}" for budget in budgets])
    axes.minorticks_off()
    axes.set(
        xlabel="--memory, GiB", ylabel="seconds", ylim=(0, None), title=f"Array to array, {results['device']}"
    )
    axes.legend(loc="center right")
    plt.savefig(picture_path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
