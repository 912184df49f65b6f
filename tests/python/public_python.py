"""The facts of the Python package: its names, how each is called, and what catches each exception."""

import importlib
import inspect
from inspect import Parameter


def call_facts(function):
    parameters = inspect.signature(function).parameters.values()
    yield f"needs ({', '.join(p.name for p in parameters if p.default is p.empty)})"
    for place, p in enumerate(parameters):
        if p.kind != Parameter.KEYWORD_ONLY:
            yield f"argument {place + 1} is {p.name}"
        if p.kind != Parameter.POSITIONAL_ONLY:
            yield f"{p.name}=" + ("" if p.default is None or p.default is p.empty else repr(p.default))


def facts_of(name, thing):
    if inspect.ismodule(thing):
        members = thing.__all__
    elif inspect.isclass(thing):
        members = [
            member for member in vars(thing) if member in ("__init__", "__array__") or member[0] != "_"
        ]
    else:
        return {(name, fact) for fact in call_facts(thing)} if callable(thing) else set()
    facts = {(name, f"has {member}") for member in members}
    facts |= {(name, f"is {base.__name__}") for base in getattr(thing, "__mro__", [])[1:-1]}
    return facts.union(*(facts_of(f"{name}.{member}", getattr(thing, member)) for member in members))


def facts(folder):
    importlib.import_module("package")  # which finds the one that was built
    modules = ["lamella", "lamella.compat"]
    return set().union(*(facts_of(name, importlib.import_module(name)) for name in modules))
