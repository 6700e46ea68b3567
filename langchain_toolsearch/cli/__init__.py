"""The `langchain-toolsearch` command. Each command imports what it needs when it runs."""

import gc
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import IndexUnavailableError
from .options import (
    MODEL_HELP,
    AsJson,
    Code,
    Collection,
    Config,
    EmbeddingModel,
    File,
    Hints,
    Model,
    OneServer,
    OneStrategy,
    Query,
    ServerName,
    StoredIndex,
    StrategyChoice,
    Top,
)
from .output import Exit, NoteHandler, note

app = typer.Typer(
    help="Inspect, search, evaluate and try a set of tools. FILE is an MCP config, tool "
    "definitions as JSON or JSON Lines, or module:attribute for tools in Python.",
    epilog="Exit codes: 0 done, 1 nothing found, too low a recall or a forbidden tool loaded, "
    "2 bad input, 3 an MCP server failed, 4 a model or another service failed.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def tools(file: File, as_json: AsJson = False) -> int:
    """List each tool's server, names and token cost, with clashes and failed servers."""
    from .reports import report_tools

    return report_tools(file, as_json)


@app.command()
def search(
    file: File,
    query: Query,
    k: Top = 5,
    strategy: OneStrategy = None,
    server: OneServer = None,
    hints: Hints = None,
    embeddings: EmbeddingModel = None,
    path: StoredIndex = None,
    collection: Collection = "tools",
    as_json: AsJson = False,
) -> int:
    """Show what an agent gets for a query, and why each tool matched."""
    from .search import report_search
    from .sources import index_options

    options = index_options(hints, embeddings, path, collection)
    return report_search(file, query, k, server, as_json, {"strategy": strategy, **options})


@app.command()
def explain(
    file: File,
    query: Query,
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="A name, or server/name.")],
    k: Top = 5,
    strategy: OneStrategy = None,
    server: OneServer = None,
    hints: Hints = None,
    embeddings: EmbeddingModel = None,
    path: StoredIndex = None,
    collection: Collection = "tools",
    as_json: AsJson = False,
) -> int:
    """Say why a tool ranks where it does for a query, what beat it, and what to do."""
    from .explain import report_explanation
    from .sources import index_options

    options = {"strategy": strategy, **index_options(hints, embeddings, path, collection)}
    return report_explanation(file, query, tool, k, server, as_json, options)


@app.command()
def describe(
    file: File,
    model: Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The hints file to write or update.")
    ] = Path("hints.json"),
    cases: Annotated[
        Path | None,
        typer.Option(help="Also write model-labelled cases for eval to this .jsonl or .csv file."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The most tools in one request. The default is 10.")
    ] = None,
) -> int:
    """Have a model write search hints for new and changed tools. Your edits are kept."""
    from .describe import run_describe

    return run_describe(file, model, output, cases, batch_size)


@app.command("eval")
def evaluate(
    file: File,
    cases: Annotated[
        Path,
        typer.Argument(
            metavar="CASES",
            help="JSON, JSON Lines or CSV with query, relevant and, if you like, forbidden.",
        ),
    ],
    k: Top = 5,
    strategy: Annotated[
        list[StrategyChoice] | None,
        typer.Option(help="Repeat for several. The default is all four, or a Python index's own."),
    ] = None,
    min_recall: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Fail under this share. The default strategy is then hybrid."
        ),
    ] = None,
    hints: Hints = None,
    embeddings: EmbeddingModel = None,
    path: StoredIndex = None,
    collection: Collection = "tools",
    as_json: AsJson = False,
) -> int:
    """Compare the strategies on requests whose right tools are known."""
    from .reports import report_evaluation
    from .sources import index_options

    options = index_options(hints, embeddings, path, collection)
    names = [each.value for each in strategy or ()]
    return report_evaluation(file, cases, k, names, min_recall, as_json, options)


@app.command()
def chat(
    file: File,
    model: Model,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run calls without asking.")] = False,
    code: Code = False,
    strategy: OneStrategy = None,
    hints: Hints = None,
    embeddings: EmbeddingModel = None,
    path: StoredIndex = None,
    collection: Collection = "tools",
) -> int:
    """Talk to an agent that searches these tools. It asks before each call."""
    from .chat import run_chat
    from .sources import index_options

    options = index_options(hints, embeddings, path, collection)
    return run_chat(file, model, yes, code, {"strategy": strategy, **options})


@app.command()
def download(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="FOLDER",
            help="The default is $LANGCHAIN_TOOLSEARCH_MODEL, or else Hugging Face's cache.",
        ),
    ] = None,
) -> int:
    """Fetch the embedding model at its pinned revision, so that a start needs no network."""
    from .download import download_model

    return download_model(folder)


@app.command()
def login(
    file: Config,
    server: ServerName,
    browser: Annotated[bool, typer.Option(help="Open the page, besides printing it.")] = True,
    client_id: Annotated[
        str | None,
        typer.Option(help="The id of your own OAuth client. Its secret is MCP_CLIENT_SECRET."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For http://127.0.0.1:PORT/callback. 0 is any.")
    ] = 0,
) -> int:
    """Sign in to a server with OAuth, and store its tokens."""
    from .login import log_in

    return log_in(file, server, browser, client_id, port)


@app.command()
def logout(file: Config, server: ServerName) -> int:
    """Delete a server's stored tokens."""
    from .login import log_out

    return log_out(file, server)


@app.command()
def demo(
    model: Annotated[
        str | None, typer.Option(help=f"{MODEL_HELP} The default is a scripted stand-in.")
    ] = None,
    code: Code = False,
) -> int:
    """Run an agent over two git servers and a time server, step by step. Needs git and uvx."""
    from .demo import run_demo

    return run_demo(model, code)


def main() -> None:
    logging.basicConfig(handlers=[NoteHandler()])
    # A command makes many objects and little garbage, and each collection would visit them all.
    gc.set_threshold(200_000)
    exit_code = _run(sys.argv[1:] or ["--help"])
    gc.freeze()
    sys.exit(exit_code)


def _run(arguments: list[str]) -> int:
    try:
        return int(app(arguments, standalone_mode=False, prog_name="langchain-toolsearch") or 0)
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED
    except IndexUnavailableError as error:
        note(f"error: {error}")
        return Exit.SERVICE_FAILED
    except ValueError as error:
        note(f"error: {error}")
        return Exit.BAD_INPUT
    except Exception as error:
        # We know Typer's usage errors by this method, since their class moves between releases.
        if not hasattr(error, "format_message"):
            raise
        note(f"error: {error.format_message()} See --help.")
        return Exit.BAD_INPUT
