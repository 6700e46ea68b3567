"""Progress on stderr: a bar at a terminal, and a few plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

_LINES = 20


@contextmanager
def progress_of(noun: str, total: int, is_shown: bool) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes the number of tools that are done so far."""
    label, last_step = f"Writing {noun}", -1

    def log(done: int) -> None:
        nonlocal last_step
        if (step := done * _LINES // total) > last_step:
            last_step = step
            print(f"{label}: {done} of {total} tools", file=sys.stderr, flush=True)

    if not is_shown or not total:
        yield lambda done: None
        return
    with tqdm(desc=label, total=total, unit="tool", disable=None) as bar:
        if bar.disable:
            log(0)
        yield log if bar.disable else lambda done: bar.update(done - bar.n)
