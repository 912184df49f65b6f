"""The public interface as a set of facts, each a subject and something that is true of it.

A version is compatible with the record if all the facts there still hold. `make freeze` runs this file, which
adds the new ones to the record. It drops none, unless given --anew for a new major version.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import public_c
import public_command
import public_json
import public_python

RECORD = Path(__file__).parents[1] / "public.txt"
HEADING = "# What every version with this major number keeps. `make freeze` writes it; see docs/c-api.md.\n"
WIDTH = 120

# Each is given an empty folder.
PARTS = {
    "c": public_c.facts,
    "command": public_command.facts,
    "json": public_json.facts,
    "python": public_python.facts,
}


def read(part, record=RECORD):
    facts = set()
    for line in record.read_text(encoding="utf-8").splitlines():
        if line.startswith(f"{part} "):
            subject, _, listed = line.removeprefix(f"{part} ").partition(": ")
            facts |= {(subject, fact) for fact in listed.split("; ")}
    return facts


def lines(part, facts):
    """A subject's facts share a line as long as it has room."""
    by_subject = defaultdict(list)
    for subject, fact in sorted(facts):
        so_far = by_subject[subject]
        if so_far and len(so_far[-1]) + len(fact) + 2 <= WIDTH:
            so_far[-1] += f"; {fact}"
        else:
            so_far.append(f"{part} {subject}: {fact}")
    return [line for group in by_subject.values() for line in group]


def freeze(parts, record=RECORD, anew=False):
    """`parts` has the facts of each. Returns the lines that a change has broken, and then writes nothing."""
    lost = (
        []
        if anew
        else [line for part, facts in parts.items() for line in lines(part, read(part, record) - facts)]
    )
    if not lost:
        text = "".join("\n" + "\n".join(lines(part, facts)) + "\n" for part, facts in parts.items())
        record.write_text(HEADING + text, encoding="utf-8")
    return lost


def main():
    if sys.argv[1:] not in ([], ["--anew"]):
        sys.exit("usage: public.py [--anew]")
    parts = {}
    for part, find in PARTS.items():
        with tempfile.TemporaryDirectory() as folder:
            parts[part] = find(Path(folder))
    if lost := freeze(parts, anew=bool(sys.argv[1:])):
        cure = "Restore it, or for a new major version run `make freeze FREEZE_ARGS=--anew`."
        sys.exit("\n".join(["This is no longer true:", *lost, cure]))
    print(f"{RECORD.name} holds {sum(map(len, parts.values()))} facts.")


if __name__ == "__main__":
    main()
