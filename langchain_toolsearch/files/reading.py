"""Reading JSON, JSON Lines and TOML files, in the encodings and dialects that editors save."""

import json
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import ConfigError

MAX_BYTES = 256 * 2**20

_STRING = r'("(?:\\.|[^"\\\n])*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])")


def read_values(path: str | os.PathLike[str]) -> list[Any]:
    """Return each top-level value of a JSON or JSON Lines file, or the table of a TOML file."""
    text = read_text(path)
    if Path(path).suffix.lower() != ".toml":
        return parse_json(text, path)
    try:
        return [tomllib.loads(text)]
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML. {error}.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to read.") from None


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a UTF-8, UTF-16 or UTF-32 file, with `\\n` for every line end."""
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RuntimeError):
        raise ConfigError(f"Cannot read {path}: not a valid path.") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES // 2**20} MB. Split it.")
    try:
        return re.sub(r"\r+\n?", "\n", raw.decode(json.detect_encoding(raw)))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def has_comments(text: str) -> bool:
    """Return True if this JSON has comments, which `parse_json` drops."""
    return ("//" in text or "/*" in text) and any(not each[1] for each in _COMMENT.finditer(text))


def parse_json(text: str, path: object) -> list[Any]:
    """Return each top-level value of JSON or JSON Lines. Comments and trailing commas may occur.

    This is not JSON5, which would read the path "C:\\Users" as "C:Users" with no warning.
    """

    def blank(match: re.Match[str]) -> str:
        return match[1] or "\n" * match[0].count("\n") or " "

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result and result[key] != value:
                raise ConfigError(f"{path} has the key {key!r} twice in one object. Keep one.")
            result[key] = value
        return result

    def decoded(text: str) -> list[Any]:
        decoder, values, position = json.JSONDecoder(object_pairs_hook=unique), [], 0
        while start := re.compile(r"\S").search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
        return values

    try:
        # Looking for comments takes longer than parsing, and a large file seldom has any.
        with suppress(json.JSONDecodeError):
            return decoded(text)
        return decoded(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)))
    except json.JSONDecodeError as error:
        fix = " Write each backslash as \\\\." if "escape" in error.msg else ""
        raise ConfigError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}).{fix}"
        ) from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to read.") from None
