"""The way into LangChain's `create_agent`. Nothing else imports `langchain`."""

from importlib.util import find_spec

if find_spec("langchain") is None:
    raise ImportError(
        "ToolIndexMiddleware needs the langchain package. Install this one with its extra: "
        "langchain-toolsearch[langchain]."
    )
