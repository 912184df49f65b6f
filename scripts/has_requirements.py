"""Succeeds if every distribution that the given requirements files name is installed. Needs no pip."""

import re
import sys
from importlib import metadata
from pathlib import Path

for file in sys.argv[1:]:
    for name in re.findall(r"^[\w.-]+", Path(file).read_text(encoding="utf-8"), re.MULTILINE):
        try:
            metadata.distribution(name)
        except metadata.PackageNotFoundError:
            sys.exit(f"{name} is not installed")
