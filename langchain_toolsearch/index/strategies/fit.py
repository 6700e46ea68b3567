"""Judging from meaning whether any tool fits a request.

A hybrid score cannot tell, because a request from another field also shares words such as `file`
or `create` with some tool. docs/benchmarks.md has the measurements behind these weights.
"""

import math

from ..words import without_stop_words

_OF_THE_FIELD = 0.4
_CROWDED = 0.15
_VALUES = 0.1
_CHANCE = 0.015


def fit(to_tool: float, to_catalog: float, tool_to_catalog: float, size: int) -> float:
    """Return how likely it is that a tool fits, on about the scale of a similarity.

    Args:
        to_tool: The request's similarity to the nearest tool.
        to_catalog: Its mean similarity to all tools, which is low if it is from another field.
        tool_to_catalog: The nearest tool's mean similarity to all tools. Among look-alikes, a
            request that is meant for one of them is very near to it.
        size: The number of tools. The more there are, the nearer one of them is by chance.
    """
    crowding = _CROWDED * tool_to_catalog + _CHANCE * math.log(size)
    return to_tool + _OF_THE_FIELD * to_catalog - crowding


def allowance(query: str) -> float:
    """Return the similarity that a request loses by its names and numbers, which are arguments."""
    _, *words = without_stop_words(query).split()
    values = sum(any(each.isupper() or each.isdigit() for each in word) for word in words)
    return _VALUES * values / (len(words) + 1)
