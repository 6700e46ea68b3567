"""Short, stable fingerprints of text."""

import hashlib


def digest(text: str, length: int = 64, *, errors: str = "backslashreplace") -> str:
    """Return the first `length` hex digits of the text's SHA-256.

    Digests are part of the stored formats, so a caller must never change its arguments. `errors`
    says how a lone surrogate, which UTF-8 cannot hold, is encoded.
    """
    return hashlib.sha256(text.encode(errors=errors)).hexdigest()[:length]
