"""The facts of the command line. The options' are also those of the C library's setters."""

import ctypes
import json
import re

from conftest import Lamella
from public_c import LIBRARY


def describe(function, *arguments):
    """What one of the library's lam_describe functions gives."""
    text = ctypes.c_char_p()
    assert getattr(ctypes.CDLL(str(LIBRARY)), function)(*arguments, ctypes.byref(text), None) == 0
    return json.loads(text.value)


def option_facts(tables):
    owners = {"context": tables["context"], "job": tables["job"]}
    owners |= {operation["name"]: operation["options"] for operation in tables["operations"]}
    facts = set()
    for owner, options in owners.items():
        for option in options:
            found = [option["kind"], *(f"choice {choice}" for choice in option["choices"] or [])]
            found += [f"{key} {option[key]}" for key in ("default", "variable") if option[key] is not None]
            found += [key for key in ("takes_array", "is_per_axis") if option[key]]
            facts |= {(f"{owner} --{option['name']}", fact) for fact in found}
    return facts


def offered(lamella, *words):
    return [line.split("\t")[0] for line in lamella("--complete", *words).stdout.splitlines()]


def facts(folder):
    lamella = Lamella(folder)
    found = option_facts(describe("lam_describe_options"))
    chained = offered(lamella, "convert", "+", "")
    for command in offered(lamella, ""):
        files = re.match(rf"Usage: lamella {command} (.*?)\[", lamella(command, "--help").stdout)[1]
        found.add((command, "many files" if "..." in files else f"{len(files.split())} files"))
        found |= {(command, "follows +")} if command in chained else set()
        own = {subject.split()[1] for subject, _ in found if subject.startswith(f"{command} --")}
        found |= {(command, flag) for flag in offered(lamella, command, "--") if flag not in own}
    return found
