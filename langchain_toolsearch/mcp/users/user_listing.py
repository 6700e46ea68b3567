"""What a server lists for one user. It is kept small, since the index has the definitions."""

import json
import sys
from dataclasses import dataclass, field
from typing import Self

from ...digests import digest
from ...index.user_catalog import UserDocuments
from ..listing import ListedTool
from ..supervisor import Server


@dataclass
class UserListing:
    versions: dict[str, str]
    """For each tool, a digest of its definition and the server's instructions."""
    held: UserDocuments | tuple[dict[str, ListedTool], str | None] = field(compare=False)
    """The listed tools and instructions at first, and their documents once they are indexed."""

    @classmethod
    def of(cls, server: Server) -> Self:
        tools, instructions = server.tools or {}, server.instructions
        versions = {sys.intern(n): sys.intern(_digest(t, instructions)) for n, t in tools.items()}
        return cls(versions, (tools, instructions))


def _digest(tool: ListedTool, instructions: str | None) -> str:
    return digest(json.dumps([vars(tool), instructions], sort_keys=True), 32)
