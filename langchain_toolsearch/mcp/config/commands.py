"""The program that a stdio server runs, and the environment variables that it gets."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from itertools import islice

from ...errors import ConfigError

# `npx` and `uvx` download the server, and the server calls out, so both need the user's proxy.
_NETWORK_VARIABLE = re.compile(
    r"(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL|AWS)_CA_BUNDLE"
    r"|NODE_(?:EXTRA_CA_CERTS|USE_SYSTEM_CA|USE_ENV_PROXY)|UV_(?:NATIVE_TLS|SYSTEM_CERTS)"
    r"|NPM_CONFIG_(?:PROXY|HTTPS_PROXY|NOPROXY|CAFILE)|PIP_(?:CERT|PROXY)|GIT_SSL_CAINFO|DENO_CERT",
    re.IGNORECASE,
)
_MOST_SPACES_IN_A_PATH = 20


def network_variables() -> dict[str, str]:
    """Return this process's proxy and certificate variables."""
    return {name: value for name, value in os.environ.items() if _NETWORK_VARIABLE.fullmatch(name)}


def own_variables(env: Mapping[str, str] | None) -> dict[str, str]:
    """Return a connection's `env` with `${NAME}` filled in, as the adapters do."""

    def value_of(reference: re.Match[str]) -> str:
        return os.environ.get(reference[1], reference[0])

    return {
        name.upper() if sys.platform == "win32" else name: re.sub(r"\$\{([^}]+)\}", value_of, value)
        for name, value in (env or {}).items()
    }


def server_environment(basic: dict[str, str], env: Mapping[str, str] | None) -> dict[str, str]:
    """Return all of a server's variables. `basic` has those that the SDK gives every server."""
    own = own_variables(env)
    # Programs read `https_proxy` before `HTTPS_PROXY`, so an entry's value must replace both.
    replaced = {name.upper() for name in own}
    inherited = {k: v for k, v in network_variables().items() if k.upper() not in replaced}
    return basic | inherited | own


def find_program(command: str, env: Mapping[str, str]) -> str | None:
    """Return the file that a command runs, from the `PATH` in `env` or else from our own."""
    names = [command]
    if sys.platform == "win32":
        # Node installs a shell script `npx` beside `npx.cmd`, and Windows can only run the second.
        suffixes = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").upper().split(os.pathsep)
        if not command.upper().endswith(tuple(filter(None, suffixes))):
            names = [command + suffix for suffix in suffixes if suffix]
    found = (shutil.which(name, path=path) for path in (env.get("PATH"), None) for name in names)
    return next(filter(None, found), None)


def split_command(text: str, is_program: Callable[[str], bool]) -> list[str]:
    """Split a `command` that holds its arguments too, as Cursor allows.

    A path may have spaces, so the longest start of the text that names a program stays whole.
    """
    spaces = [match.start() for match in islice(re.finditer(r"\s+", text), _MOST_SPACES_IN_A_PATH)]
    if not spaces:
        return [text]
    end = next((end for end in (len(text), *reversed(spaces)) if is_program(text[:end])), 0)
    if not end and text[0] not in "'\"" and re.search(r"[/\\]", text[: spaces[0]]):
        # It is a path to a program that is missing, which the error should name in full.
        return [text]
    # Backslashes stay as they are, since they separate the folders of a Windows path.
    words = shlex.shlex(text[end:], posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return [text[:end], *words] if end else [*words]
    except ValueError:
        raise ConfigError('"command" has a quote that is never closed') from None
