import pytest

from langchain_toolsearch import IndexUnavailableError, ToolIndex

from ...samples import everyday, found


def test_a_wrapper_around_a_client_is_used_as_it_is(chroma):
    class Traced:
        def __init__(self, client):
            self.client, self.used = client, set()

        def __getattr__(self, name):
            self.used.add(name)
            return getattr(self.client, name)

    index = ToolIndex(everyday(), client=(traced := Traced(chroma.client())))
    assert found(index, "mail my boss")[0] == "send_email"
    assert "get_collection" in traced.used


def test_an_http_client_that_cannot_be_given_a_timeout_is_refused(chroma):
    client = chroma.client()
    session = vars(client._server).pop("_session")
    try:
        with pytest.raises(IndexUnavailableError, match="release of chromadb"):
            ToolIndex(everyday(), client=client)
    finally:
        client._server._session = session
