"""The error for an unknown option, with our equivalent if the option is another library's."""

from collections.abc import Collection, Iterable

_RANKING = "Choose the ranking with ToolIndex(tools, strategy=..., embeddings=...)."
_EQUIVALENTS = {
    # LangChain's ToolSearchMiddleware
    "retriever": f"{_RANKING} index.as_retriever() is for LangChain's ToolSearchMiddleware.",
    "searchable_tools": (
        'Pass the tools as the first argument, or mark them with extras={"defer_loading": True}. '
        "To choose tools for each user, use ToolSearch(tools, allow=...)."
    ),
    "search_tool_description": "Use ToolSearch(tools, description=...).",
    "search_tool_name": "Leave it out: the name is always search_tools.",
    "format_results": "Leave it out: the loading mode decides what a search result says.",
    # LangChain's LLMToolSelectorMiddleware
    "model": "Leave it out: the index chooses tools with no chat model.",
    "max_tools": "Use ToolSearch(tools, prefetch=...).",
    "always_include": "Use ToolSearch(tools, always=...).",
    # langchain-mcp-adapters
    "tool_name_prefix": 'Use resolver=NameResolver(style="prefix").',
    # langgraph-bigtool
    "limit": "Use ToolSearch(tools, max_loaded=...).",
    "filter": "Use ToolSearch(tools, allow=...).",
    "namespace_prefix": "Leave it out: the index needs no store.",
    "retrieve_tools_function": _RANKING,
    "retrieve_tools_coroutine": _RANKING,
}


def refuse_unknown(owner: str, given: Iterable[str], of_tool_search: Collection[str] = ()) -> None:
    """Raise if `owner` was given any option that it does not have."""
    for name in given:
        if name in of_tool_search:
            fix = f"Pass ToolSearch(tools, {name}=...) in place of the tools or the index."
        else:
            fix = _EQUIVALENTS.get(name, "Check the spelling.")
        raise TypeError(f"{owner} has no option {name}=. {fix}")
