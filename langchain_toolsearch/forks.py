"""Keeping objects usable in a forked child (gunicorn's `preload`), which lacks our threads."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

_repairs: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()
_engine_lost = False

NO_FORK = threading.RLock()
"""A fork waits for this, so that a child never starts from half a change."""


def repaired_in_child(thing: _T, repair: Callable[[_T], object]) -> _T:
    """Have `repair(thing)` called in each forked child, for as long as `thing` lives."""
    _repairs[thing] = repair
    return thing


def new_lock() -> threading.Lock:
    """Return a lock that is open in a forked child, whichever thread held it in the parent."""
    return repaired_in_child(
        threading.Lock(), lambda lock: lock.release() if lock.locked() else None
    )


def never_free(holder: object) -> None:
    """Leak an object, since a child that frees Chroma or onnxruntime waits for lost threads."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


def is_chroma_engine_lost() -> bool:
    """True if Chroma's embedded engine would hang in this process.

    It shares one pool of threads per process, so after a fork even a new engine waits for ever.
    """
    return _engine_lost


def _in_child() -> None:
    global _engine_lost
    _engine_lost = "chromadb.api.rust" in sys.modules
    NO_FORK.release()
    for thing, repair in list(_repairs.items()):
        repair(thing)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=_in_child
    )
