"""Contexts wait here between jobs with their devices open. Each running job has one to itself."""

import os
import threading
from ctypes import c_void_p

from ._library import call, create, lib
from ._options import CONTEXT

_lock = threading.Lock()
_idle: list["Context"] = []


class Context:
    def __init__(self, key: tuple[str | None, ...]) -> None:
        self.key = key
        self.handle: c_void_p = create("lam_context_create")

    def destroy(self) -> None:
        lib.lam_context_destroy(self.handle)


def take(settings: dict[str, bytes]) -> Context:
    """A context for these settings, by keyword, and for the present environment."""
    key = tuple(
        repr(settings[word]) if word in settings else os.environ.get(option.variable or "")
        for word, option in sorted(CONTEXT.items(), key=lambda item: item[0] != "backend")
    )
    with _lock:
        for context in reversed(_idle):
            if context.key == key:
                _idle.remove(context)
                return context
        # These may hold memory of the same device, which the new one would then lack.
        rivals = [context for context in _idle if context.key[0] == key[0]]
        _idle[:] = [context for context in _idle if context not in rivals]
    for context in rivals:
        context.destroy()

    context = Context(key)
    try:
        for word, text in settings.items():
            call("lam_context_set", context.handle, CONTEXT[word].name.encode(), text)
    except BaseException:
        context.destroy()
        raise
    return context


def give_back(context: Context) -> None:
    with _lock:
        _idle.append(context)


def release() -> None:
    """Closes the devices that are kept open between calls, and frees their memory.

    Jobs that are running keep theirs. The next call opens its devices again.
    """
    with _lock:
        idle, _idle[:] = _idle[:], []
    for context in idle:
        context.destroy()


def _forget() -> None:
    """A child has none of a context's threads, so it can neither use nor destroy one."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()


os.register_at_fork(after_in_child=_forget)
