"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class StrategyChoice(StrEnum):
    hybrid = "hybrid"
    vector = "vector"
    keyword = "keyword"
    regex = "regex"


def _with_sandbox(code: bool) -> bool:
    """Refuse `--code` without its extra, before any server is started."""
    if code:
        from ..code.limits import limits_for

        try:
            limits_for(code)
        except ImportError as error:
            raise ValueError(str(error).replace("code=True", "--code")) from None
    return code


File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="An MCP config, tool definitions or module:attribute."),
]
Config = Annotated[Path, typer.Argument(metavar="FILE", help="An MCP config.")]
ServerName = Annotated[str, typer.Argument(metavar="SERVER", help="Its name in that file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Top = Annotated[int, typer.Option("-k", "--top", min=1, help="How many hits.")]
Query = Annotated[str, typer.Argument(metavar="QUERY")]
OneServer = Annotated[str | None, typer.Option(help="Search only this server.")]
OneStrategy = Annotated[
    StrategyChoice | None,
    typer.Option(help="How to rank. The default is hybrid, or that of a Python index."),
]
Hints = Annotated[Path | None, typer.Option(help='A JSON file: {"tool": ["a hint", ...]}.')]
EmbeddingModel = Annotated[
    str | None, typer.Option(help="provider:name, such as openai:text-embedding-3-small.")
]
StoredIndex = Annotated[Path | None, typer.Option(help="A folder of stored vectors and lessons.")]
Collection = Annotated[str, typer.Option(help="The collection in that folder.")]
Code = Annotated[
    bool,
    typer.Option(
        "--code", callback=_with_sandbox, help="Let the model write programs that call tools."
    ),
]
MODEL_HELP = "provider:name, such as openai:gpt-5 or ollama:qwen3."
Model = Annotated[str, typer.Option(help=MODEL_HELP)]
