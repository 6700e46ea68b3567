"""`DeepToolIndexMiddleware`: the middleware for `deepagents`."""

from deepagents.middleware.patch_tool_calls import PatchToolCallsMiddleware

from .hooks import ToolIndexMiddleware


class DeepToolIndexMiddleware(ToolIndexMiddleware, PatchToolCallsMiddleware):
    """Gives a deep agent and its general-purpose subagent the catalog.

    That subagent inherits only middleware that takes the place of a default one. So this does the
    job of one of those as well, under its name.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
    """

    @property
    def name(self) -> str:
        return PatchToolCallsMiddleware.__name__
