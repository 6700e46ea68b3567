from langchain_toolsearch import MCPServers

from ...servers import connections, listed, run


def test_a_result_that_breaks_its_output_schema_still_arrives_since_the_tool_has_run(raw):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    result = {"content": [{"type": "text", "text": "done"}], "structuredContent": {"id": "x"}}
    server = raw("s", [listed("t", outputSchema=schema)], result=result)
    with MCPServers(connections(server)) as servers:
        message = run(servers.tools[0])
    assert message.status == "success"
    assert "done" in message.text
