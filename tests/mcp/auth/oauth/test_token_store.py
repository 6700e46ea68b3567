"""Whose tokens an entry uses."""

import hashlib

import pytest
from platformdirs import user_state_path

from ....samples import ROOT


def test_two_entries_with_one_url_each_keep_their_account(person, service):
    person.has(work={}, home={})
    for entry, service.person in (("work", "ann at work"), ("home", "ann at home")):
        person.logs_in(entry)
    service.access.clear()
    assert person.is_known_as() == {"work": "ann at work", "home": "ann at home"}
    person.types("logout", "work")
    known = person.is_known_as()
    assert "login FILE work" in known["work"]
    assert known["home"] == "ann at home"


@pytest.fixture
def released(person, service):
    """The sample of format 1, whose file is named after the URL alone."""
    name = hashlib.sha256(service.connection["url"].encode()).hexdigest()
    file = user_state_path("langchain-toolsearch") / "tokens" / f"{name}.json"
    file.parent.mkdir(parents=True)
    sample = (ROOT / "tests/stored/tokens-1.json").read_text()
    file.write_text(sample.replace("http://127.0.0.1:8000", service.base))
    service._grants["refresh-1"] = {"person": "old ann"}
    # The service numbers its tokens by its requests, and this stands for that earlier sign-in.
    service.token_forms.append({})
    person.has(work={}, home={})
    return file


def test_released_tokens_serve_every_entry_with_their_url_and_are_refreshed(person, released):
    assert person.is_known_as() == {"work": "old ann", "home": "old ann"}


def test_an_entry_that_signs_in_or_out_leaves_released_tokens_to_the_other(person, released):
    person.logs_in("work")
    assert person.is_known_as() == {"work": "ann", "home": "old ann"}
    person.types("logout", "work")
    known = person.is_known_as()
    assert "login FILE work" in known["work"]
    assert known["home"] == "old ann"


def test_released_tokens_are_deleted_when_their_last_entry_signs_out(person, released):
    assert "Signed out" in person.types("logout", "work").said
    assert released.exists()
    assert "Signed out" in person.types("logout", "home").said
    assert not released.exists()
