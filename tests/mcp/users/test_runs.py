from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import NamedTuple
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.runtime import Runtime
from pydantic import BaseModel, SecretStr

from langchain_toolsearch.digests import digest
from langchain_toolsearch.mcp.users.runs import Runs

from ...servers import connections
from . import bearer, loaded_and_called, opened, talk


@dataclass(frozen=True)
class Hidden:
    name: str = field(repr=False)


@dataclass(frozen=True)
class Member:
    team: object
    name: object


class Login(BaseModel, frozen=True):
    name: SecretStr


class Profile(BaseModel, frozen=True):
    name: str


class Masked(str):
    def __repr__(self):
        return "***"


class Pair(NamedTuple):
    team: object
    name: object


class Equal:
    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return hash(self.name)


class Numbered(Equal):
    def __repr__(self):
        return "<User>"


def digest_of(user):
    return Runs(lambda _: user).of(Runtime()).user_digest


IDS = [SecretStr, Masked, Hidden, lambda n: ("acme", SecretStr(n)), lambda n: Login(name=n)]


@pytest.mark.parametrize("make", IDS)
@pytest.mark.parametrize("resumer", ["ann", "reviewer"])
def test_an_approved_call_runs_only_as_its_user_whatever_the_ids_print(db, make, resumer):
    names = {make(name): name for name in ("ann", "reviewer")}
    with opened(lambda user, _: bearer(names[user]), connections=connections(db)) as servers:
        replies = loaded_and_called("drop_table")
        chat = talk(servers, make("ann"), *replies, needs_approval=lambda *_: True)
        chat.decide("approve", thread=chat.thread, context={"user": make(resumer)})
    assert db.dropped == ([("ann", "production")] if resumer == "ann" else [])


@pytest.mark.parametrize("user", [Equal("ann"), Numbered("ann"), ("acme", Equal("ann")), object()])
def test_an_id_that_cannot_be_told_from_others_is_refused(user):
    with pytest.raises(TypeError, match="return its id as a string"):
        digest_of(user)


PLAIN = st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.uuids()
NESTED = st.recursive(
    PLAIN | st.builds(Profile) | st.sampled_from([*Enum("Role", "A B"), *StrEnum("Team", "A B")]),
    lambda inner: (
        st.builds(Pair, inner, inner)
        | st.builds(Member, inner, inner)
        | st.lists(inner, max_size=3).map(tuple)
    ),
    max_leaves=5,
)


@given(NESTED)
def test_an_ordinary_id_has_the_digest_that_stored_threads_hold(user):
    assert digest_of(user) == digest(ascii(user), 16)


def test_an_id_differs_from_its_own_text():
    assert len({*map(digest_of, [1, "1", b"1", UUID(int=1), str(UUID(int=1)), ("1",)])}) == 6
