"""Programs for Hypothesis to draw: calls in a row, gathers, nested helpers and caught failures."""

import re
from dataclasses import dataclass
from textwrap import indent

from hypothesis import strategies as st

from .agents import use
from .programs import program


@dataclass
class Use:
    """One call of a tool. Outside a `Program`, the model makes it directly."""

    name: str
    pauses: bool = False
    """True if the tool asks a question of its own before it acts."""
    serial: int = 0

    @property
    def arguments(self):
        return {"serial": self.serial, "pauses": self.pauses, "called": self.name}

    @property
    def uses(self):
        return [self]

    @property
    def awaitable(self):
        written = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        return f"{self.name}({written})"

    @property
    def code(self):
        return f"await {self.awaitable}"

    def as_call(self, loading):
        return use(loading, self.name, **self.arguments)

    def outcome(self, failing):
        """Return the serials that must be reached if those in `failing` fail, and if it raises."""
        return {self.serial}, self.serial in failing


@dataclass
class Row:
    """Parts that run one after another."""

    parts: list

    @property
    def uses(self):
        return [each for part in self.parts for each in part.uses]

    @property
    def code(self):
        return "\n".join(part.code for part in self.parts)

    def outcome(self, failing):
        reached = set()
        for part in self.parts:
            serials, raises = part.outcome(failing)
            reached |= serials
            if raises:
                return reached, True
        return reached, False


class Caught(Row):
    """A row in a `try` block."""

    @property
    def code(self):
        return f"try:\n{indent(super().code, '    ')}\nexcept RuntimeError:\n    pass"

    def outcome(self, failing):
        return super().outcome(failing)[0], False


class Gather(Row):
    """Parts that run side by side. Each that is more than a call becomes a helper function."""

    @property
    def code(self):
        lines, awaited = [], []
        for part in self.parts:
            if isinstance(part, Use):
                awaited.append(part.awaitable)
            else:
                awaited.append(f"helper_{part.uses[0].serial}()")
                lines.append(f"async def {awaited[-1]}:\n{indent(part.code, '    ')}")
        return "\n".join([*lines, f"await asyncio.gather({', '.join(awaited)})"])

    def outcome(self, failing):
        outcomes = [part.outcome(failing) for part in self.parts]
        if any(raises for _, raises in outcomes):
            # The program may end before the other parts do.
            return set(), True
        return set().union(*(serials for serials, _ in outcomes)), False


class Program(Row):
    def as_call(self, loading):
        return program(f"import asyncio\n{self.code}")


def turns(names, with_programs=True):
    """Return a strategy for the direct calls and the programs of one reply of the model."""
    uses = st.builds(Use, st.sampled_from(names), st.sampled_from([False, False, True]))

    def blocks(parts):
        several = st.lists(parts, min_size=2, max_size=3)
        caught = st.builds(Caught, st.lists(parts, min_size=1, max_size=2))
        return st.builds(Gather, several) | caught | parts

    helpers = uses | st.builds(Row, st.lists(blocks(uses), min_size=1, max_size=2))
    programs = st.builds(Program, st.lists(blocks(helpers), min_size=1, max_size=2))
    return st.lists(programs | uses if with_programs else uses, min_size=1, max_size=3)


def numbered(script, serials):
    """Give each call in these turns the next of `serials`, and return the turns."""
    for each in uses_in(script):
        each.serial = next(serials)
    return script


def serials_in(value):
    """Return the serials of the calls in a request or a program, whose ids are random."""
    return sorted(map(int, re.findall(r"serial\W+(\d+)", str(value))))


def uses_in(script):
    return [each for turn in script for part in turn for each in part.uses]
