"""Detecting the language of a catalog, and the script of a text."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .words import ACTIONS, STOP_WORDS

_SAMPLES, _START = 100, 200
# One character of these scripts says as much as about three Latin letters.
_DENSE = ("CJK", "HANGUL")
_KANA = ("HIRAGANA", "KATAKANA")
_ONE_LANGUAGE = {"CJK": "Chinese", "HANGUL": "Korean", "THAI": "Thai", "GREEK": "Greek"}
# We leave out the English words that are also common in other languages.
_ENGLISH = (STOP_WORDS | ACTIONS) - {*"a i s t d m me do so as am is was will also her".split()}  # noqa: SIM905


class Language(NamedTuple):
    script: str | None
    name: str | None
    """The language's English name, or None if it is unknown."""


def script_of(text: str) -> str | None:
    """Return Unicode's name for the text's main script, or None. Kana counts as CJK."""
    counts: Counter[str] = Counter()
    for letter, count in Counter(unicodedata.normalize("NFKC", text)).items():
        if letter.isalpha():
            script = unicodedata.name(letter, "CJK").split()[0]
            script = "CJK" if script.startswith(_KANA) else script
            counts[script] += count * (3 if script in _DENSE else 1)
    return counts.most_common(1)[0][0] if counts else None


def language_of(descriptions: Sequence[str]) -> Language:
    samples = [each[:_START] for each in descriptions[:: len(descriptions) // _SAMPLES + 1]]
    scripts = Counter(filter(None, map(script_of, samples)))
    # With no descriptions, there are the names, which programmers write in English.
    script = scripts.most_common(1)[0][0] if scripts else "LATIN"
    text = " ".join(each for each in samples if script_of(each) == script)
    if script == "LATIN":
        words = text.casefold().split()
        is_terse = text.isascii() and len(words) <= 4 * len(samples)
        is_english = is_terse or sum(word in _ENGLISH for word in words) >= len(words) / 16
        return Language(script, "English" if is_english else None)
    kana = sum(unicodedata.name(letter, "").startswith(_KANA) for letter in text)
    return Language(script, "Japanese" if kana > len(text) / 10 else _ONE_LANGUAGE.get(script))
