"""Which tool served which request, as vectors and never as text.

Each tool has a fixed set of record ids, so no number of lessons or workers can make it grow.
"""

import hashlib
import json
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from ...tools.origins import Origin
from .embedder import Vectors

PER_TOOL = 20
NEAREST = 48
_REPEAT = 0.995

Nearest = list[tuple[str, float]]
"""The tools of a query's nearest lessons, and their cosines."""


class Lesson(NamedTuple):
    tool: str
    """Its `key_of`."""
    vector: Vectors
    time: float


class LessonStore(Protocol):
    def teach(self, lessons: Sequence[Lesson]) -> None: ...

    def forget(self, tool: str | None) -> int: ...

    def nearest(self, query: Vectors) -> Nearest: ...


def key_of(origin: Origin) -> str:
    return hashlib.sha256(json.dumps(origin).encode()).hexdigest()[:24]


def ids_of(tool: str) -> list[str]:
    return [f"{tool}-{number}" for number in range(PER_TOOL)]


def placed(held: Mapping[str, Lesson], lessons: Iterable[Lesson]) -> dict[str, Lesson]:
    """The records to write. A repeat gets none, and a tool that is full loses its oldest."""
    written: dict[str, Lesson] = {}
    for lesson in lessons:
        ids = ids_of(lesson.tool)
        own = {id_: each for id_ in ids if (each := written.get(id_) or held.get(id_))}
        if all(each.vector @ lesson.vector < _REPEAT for each in own.values()):
            # At random, so that two workers seldom take the same place at once.
            free = [id_ for id_ in ids if id_ not in own]
            written[random.choice(free) if free else min(own, key=lambda i: own[i].time)] = lesson
    return written
