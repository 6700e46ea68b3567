"""Splitting text into words, search terms and clauses."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

from ..forks import new_lock
from ..text import HUMP

# English function words. Those that tell tools apart (on, off, up, down, in, out, not, all)
# are absent on purpose.
STOP_WORDS = frozenset(
    """
    a an the this that these those some any each such i me my mine myself we us our ours you your
    yours he him his she her it its they them their am is are was were be been being do does did
    doing have has had having can could may might must shall should will would and or but if so
    than then as because while also too very just of to for with at by from about into there here
    what which who whom whose how why when where s t d ll m re ve please
    """.split()  # noqa: SIM905
)
# Verbs that start the names of tools in any field, and so say nothing of a topic.
ACTIONS = frozenset(
    {"add", "check", "create", "delete", "fetch", "find", "get", "list", "query", "read"}
    | {"remove", "retrieve", "run", "search", "send", "set", "tool", "update", "write"}
)
# Other words that tell tools apart, but say nothing of a topic either.
_GENERIC = ACTIONS | {"all", "down", "in", "new", "not", "off", "on", "out", "show", "up"}
# A sentence with only these words is a greeting or thanks, and asks for nothing.
_SMALL_TALK = frozenset(
    """
    hi hiya hello hey howdy greetings good morning afternoon evening night day today bye goodbye
    see later soon again thanks thank thx cheers much lot many ok okay yes yeah yep no nope not
    sure great nice cool fine perfect awesome well sorry welcome all everyone friend up going go
    ahead meet hope help got now
    """.split()  # noqa: SIM905
)
MAX_CLAUSES = 6

# Thai, kana, Han and Hangul, in which spaces do not mark off stems. Each character counts as a
# word, and the pairs of neighbouring words do the rest.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_NUMBER = re.compile(r"(\d+)")
_ACCENT = re.compile("[\u0300-\u036f]")
_CLAUSE_END = re.compile(r"(?<=[.?!;])\s|[\n。？！；]|,\s(?:and|then)\s|\sand then\s")

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = new_lock()


def stems(text: str) -> list[str]:
    """Return the stems of the words that carry meaning, in order."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return list(chain.from_iterable(map(_stems_of, _WORD.findall(text))))


def pairs(words: list[str]) -> list[str]:
    """Join each two neighbouring words, so that `web site` also matches `website`."""
    return stemmed([first + second for first, second in pairwise(words)])


def topic_terms(words: list[str]) -> set[str]:
    """Return the stems that say what a query is about, and the pairs that have one of them."""
    topical = {word for word in words if not word.isdigit()}.difference(stemmed(list(_GENERIC)))
    joined = zip(pairs(words), pairwise(words), strict=True)
    return topical | {pair for pair, both in joined if not topical.isdisjoint(both)}


def without_stop_words(text: str) -> str:
    kept = [word for word in text.split() if word.strip(".,;:!?").lower() not in STOP_WORDS]
    return " ".join(kept) or text


def without_small_talk(text: str) -> str:
    """Return only the sentences that ask for something."""

    def asks(sentence: str) -> bool:
        words = _WORD.findall(sentence.casefold())
        return any(word not in STOP_WORDS and word not in _SMALL_TALK for word in words)

    return "".join(filter(asks, re.split(r"(?<=[.?!]\s)|(?<=\n)", text))).strip()


def clauses(query: str) -> list[str]:
    """Split a request that asks for several things. A request of one part gives an empty list."""
    parts = [part for part in _CLAUSE_END.split(query) if len(stems(part)) > 1]
    if len(parts) < 2:
        return []
    size = -(-len(parts) // MAX_CLAUSES)
    return [" ".join(parts[start : start + size]) for start in range(0, len(parts), size)]


@lru_cache(maxsize=65_536)
def _stems_of(word: str) -> tuple[str, ...]:
    parts = _NUMBER.sub(r" \1 ", HUMP.sub(" ", word)).casefold().split()
    # Inside a word such as YouTube or S3, a function word is part of a name.
    if len(parts) == 1 and parts[0] in STOP_WORDS:
        return ()
    return tuple(stemmed(parts))


def stemmed(words: list[str]) -> list[str]:
    with _stemmer_lock:
        return list(_stemmer.stemWords(words))
