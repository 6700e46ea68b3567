import langchain_toolsearch
from langchain_toolsearch.mcp.resources.access import ResourcesAndPrompts


class MCPServers(langchain_toolsearch.MCPServers, ResourcesAndPrompts):
    async def _on_session(self, name, work):
        server = self._servers[name]
        return await self._open_loop().run(work(server.session, server.timeouts.call))

    def _server_names(self):
        return self._servers
