"""Checks that includes point only down the layers, and that operations name no back end and no format."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/ whose headers each one may include, besides its own and the public header.
BELOW = {
    "cli": set(),
    "api": {"ct", "cryo", "ops", "stream", "io", "codec", "gpu", "ranks", "core"},
    "ct": {"cryo", "ops", "stream", "io", "codec", "gpu", "ranks", "core"},
    "cryo": {"ops", "stream", "io", "codec", "gpu", "ranks", "core"},
    "ops": {"stream", "gpu", "core"},
    "stream": {"io", "codec", "gpu", "ranks", "core"},
    "io": {"codec", "ranks", "core"},
    "codec": {"gpu", "core"},
    "gpu": {"core"},
    "ranks": {"core"},
    "core": set(),
}
BACK_END_OR_FORMAT = re.compile(
    r"(?<![a-z])(cuda|opencl|mrc|tiff?|hdf5|h5|zarr|npy|png)(?![a-z])", re.IGNORECASE
)
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|("(?:\\.|[^"\\\n])*")', re.DOTALL)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def without_comments(text: str) -> str:
    return COMMENT_OR_STRING.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)


def included_parts(src: Path, file: Path, name: str) -> tuple[str, ...]:
    """Where under src/ an included name leads; empty if it leads elsewhere."""
    for target in ((file.parent / name).resolve(), (src / name).resolve()):
        if target.is_file() and target.is_relative_to(src):
            return target.relative_to(src).parts
    return ()


def faults(src: Path, file: Path) -> Iterator[tuple[int, str]]:
    layer = file.relative_to(src).parts[0]
    if layer not in BELOW:
        yield 1, f"src/{layer} is not a layer"
        return
    for number, line in enumerate(without_comments(file.read_text(encoding="utf-8")).splitlines(), 1):
        include = INCLUDE.match(line)
        parts = included_parts(src, file, include[1]) if include else ()
        if parts and parts[0] != layer:
            if parts[0] not in BELOW[layer]:
                yield number, f"{layer} may not include from {parts[0]}"
            elif parts[0] == "gpu" and len(parts) > 2:
                yield number, f"{layer} may not include from the back end {parts[1]}"
        # GPU code may ask which compiler it is under; the operation around it may not.
        is_gpu_code = file.name.endswith((".kernel", "_gpu.h"))
        if layer == "ops" and not is_gpu_code and (name := BACK_END_OR_FORMAT.search(line)):
            yield number, f"an operation may not name {name[0]}"


def main() -> int:
    src = Path(sys.argv[1] if len(sys.argv) > 1 else "src").resolve()
    files = sorted(file for file in src.rglob("*") if file.suffix in {".c", ".h", ".kernel"})
    found = [f"{file}:{number}: {fault}" for file in files for number, fault in faults(src, file)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found or not files else 0


if __name__ == "__main__":
    sys.exit(main())
