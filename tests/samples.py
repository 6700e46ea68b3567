"""Small catalogs, and wrappers that watch real parts."""

import os
import threading
from pathlib import Path

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.tools import StructuredTool

from langchain_toolsearch import LocalEmbeddings
from langchain_toolsearch.tools.origins import origin_metadata

ROOT = Path(__file__).parent.parent
MULTILINGUAL = "ibm-granite/granite-embedding-97m-multilingual-r2"
VALID_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"

EVERYDAY = {
    "send_email": "Send an email to a recipient.",
    "create_event": "Put an appointment in the calendar.",
    "convert_currency": "Convert an amount between two currencies.",
    "translate_text": "Translate a text into another language.",
    "book_flight": "Reserve a seat on a flight.",
    "book_hotel": "Reserve a hotel room.",
    "stock_price": "Look up the price of a share.",
    "play_music": "Play a song or an album.",
    "find_recipe": "Find a recipe for a dish.",
    "track_parcel": "Say where a shipment is.",
    "resize_image": "Change the size of a picture.",
    "run_sql": "Run a query against the database.",
    "read_file": "Read the contents of a file.",
    "write_file": "Write text to a file.",
    "create_invoice": "Bill a customer.",
    "open_ticket": "Report a problem to the help desk.",
    "post_message": "Post a message in a chat channel.",
    "order_taxi": "Order a ride to an address.",
    "latest_news": "Fetch today's headlines.",
    "define_word": "Look up a word in the dictionary.",
    "lights_on": "Turn the lights on.",
    "lights_off": "Turn the lights off.",
    "count_calories": "Count the calories of a meal.",
    "shorten_url": "Make a short link.",
    "scan_barcode": "Identify a product by its barcode.",
}


def make(name, description=None, *, server=None, original=None, schema=None, ran=None, **options):
    """A tool that answers with its own name, and records its calls in `ran`."""

    def run(**arguments):
        if ran is not None:
            ran.append((name, arguments))
        return f"{server}:{name} ran" if server else f"{name} ran"

    if server:
        options["metadata"] = origin_metadata(server, original or name)
    return StructuredTool(
        name=name,
        description=f"The tool {name}." if description is None else description,
        args_schema=schema or {"type": "object", "properties": {}},
        func=run,
        **options,
    )


def everyday(ran=None):
    return [make(name, description, ran=ran) for name, description in EVERYDAY.items()]


def found(index, query, *arguments, **options):
    return [hit.tool.name for hit in index.search(query, *arguments, **options)]


def data_file(*parts):
    """A file of the public sets, which are not part of the project."""
    folder = os.environ.get("TOOLSEARCH_DATA")
    if not folder:
        pytest.skip("set TOOLSEARCH_DATA to a folder of benchmark sets")
    return Path(folder, *parts)


class Watched(Embeddings):
    """The real model, with a record of its use, an off switch and a way to alter its vectors."""

    def __init__(self, alter=lambda vector: vector):
        self.documents, self.queries, self.down = [], [], False
        self.alter = alter

    def embed_documents(self, texts):
        self._check()
        self.documents += texts
        return list(map(self.alter, LocalEmbeddings().embed_documents(texts)))

    def embed_query(self, text):
        self._check()
        self.queries.append(text)
        return self.alter(LocalEmbeddings().embed_query(text))

    def _check(self):
        if self.down:
            raise ConnectionError("the key sk-not-for-logs was refused")


class Stalling(Watched):
    """Waits for `go_on` before it embeds a text that has this word."""

    def __init__(self, word):
        super().__init__()
        self.stalled, self.go_on, self._word = threading.Event(), threading.Event(), word

    def embed_documents(self, texts):
        self._stall(" ".join(texts))
        return super().embed_documents(texts)

    def embed_query(self, text):
        self._stall(text)
        return super().embed_query(text)

    def _stall(self, text):
        if self._word in text:
            self.stalled.set()
            self.go_on.wait(60)


def written(prefix, batches):
    """A hundred tools for each batch."""
    return [make(f"{prefix}_{batch}_{n}", "") for batch in range(batches) for n in range(100)]
