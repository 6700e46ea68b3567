"""Changing a Chroma folder all at once or not at all.

Chroma rewrites its graph files in place and does not notice a write that fell short, so a kill or
a full disk would leave a folder that it cannot open. Even reading writes to it. So Chroma only
ever sees a copy. A changed copy is renamed to `toolsearch.ready`, which is the moment at which
the change counts, and its files then replace the old ones.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from filelock import FileLock

from ...shared_files import when_free
from .chroma_internals import JOURNALS, chroma_files

_DRAFT = "toolsearch.draft"
_READY = "toolsearch.ready"
_LOCK = "toolsearch.lock"


@contextmanager
def snapshot(folder: Path) -> Iterator[Path]:
    """Yield a copy to read. That needs neither room in the folder nor the right to write to it."""
    copy = Path(tempfile.mkdtemp(prefix="toolsearch-"))
    try:
        with FileLock(folder / _LOCK) if os.access(folder, os.W_OK) else nullcontext():
            files = chroma_files(folder)
            if (folder / _READY).exists():
                files = {n: f for n, f in files.items() if not f.match(JOURNALS)}
            _copy(files | chroma_files(folder / _READY), copy)
        yield copy
    finally:
        # Chroma may close its database a moment after its client.
        when_free(lambda: shutil.rmtree(copy))


@contextmanager
def transaction(folder: Path) -> Iterator[Path]:
    """Yield a copy to change. It takes the folder's place if the block ends without an error."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / _DRAFT
    with FileLock(folder / _LOCK):
        _finish(folder)
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir()
            _copy(chroma_files(folder), draft)
            yield draft
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            when_free(lambda: draft.rename(folder / _READY))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _flush(folder)
        _finish(folder)


def _finish(folder: Path) -> None:
    """Move a ready copy into place. After a kill, the next writer goes on where this stopped."""
    ready = folder / _READY
    if not ready.exists():
        return
    files = chroma_files(ready)
    # An old journal would be rolled back into the new database.
    for journal in folder.glob(JOURNALS):
        journal.unlink()
    for name, file in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        when_free(partial(file.replace, folder / name))
    for parent in {(folder / name).parent for name in files}:
        _flush(parent)
    shutil.rmtree(ready)


def _copy(files: dict[Path, Path], target: Path) -> None:
    for name, file in files.items():
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(file, target / name)
        (target / name).chmod(file.stat().st_mode | 0o600)


def _flush(path: Path) -> None:
    # Windows can neither open a folder nor flush a file that is open for reading.
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
