"""The check of the layers bites."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_layers.py"


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("ops/bin.c", '#include "gpu/device.h" /* not cuda */', None),
        ("gpu/pool.c", '#include "io/sink.h"', "gpu may not include from io"),
        ("core/box.c", '#include "../gpu/device.h"', "core may not include from gpu"),
        ("cli/main.c", "#include <gpu/device.h>", "cli may not include from gpu"),
        ("stream/plan.c", '#include "gpu/cuda/driver.h"', "from the back end cuda"),
        ("ops/bin.c", 'strcmp(device->backend, "opencl")', "may not name opencl"),
        ("ops/bin.c", "lam_mrc_open(path);", "may not name mrc"),
    ],
)
def test_layers(tmp_path, file, text, fault):
    for name, contents in {"gpu/device.h": "", "gpu/cuda/driver.h": "", "io/sink.h": "", file: text}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(contents)
    result = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if fault else 0) and (fault or "") in result.stderr
