"""The errors that callers may want to catch by type."""


class QueryError(ValueError):
    """A query cannot be run as written. `search_tools` passes the message on to the model."""


class IndexUnavailableError(RuntimeError):
    """Chroma or the embedding model failed. The index is intact, so the call can be repeated."""


class StoredDataError(ValueError):
    """A stored index, name memo or checkpoint cannot be used. It has been left as it was."""


class ConfigError(ValueError):
    """An input file or an MCP connection is not valid."""


class EmbeddingError(IndexUnavailableError):
    """The embedding model failed."""
