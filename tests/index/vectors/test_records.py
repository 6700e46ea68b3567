import json

from langchain_toolsearch import ToolIndex

from ...samples import Watched, everyday, found, written

QUERY = "mail my boss"


def test_the_quotas_of_chroma_cloud_are_kept(chroma, monkeypatch):
    client, sizes = chroma.client(), []
    session = client._server._session
    send = session.request

    def measured(method, url, **options):
        body = json.loads(options.get("content") or options.get("data") or "{}")
        metadata = body.get("metadata") or body.get("new_metadata") or {}
        assert len(metadata) <= 16
        assert all(len(str(v).encode()) <= 256 for v in metadata.values())
        sizes.append(len(body.get("ids") or ()) or body.get("limit") or body.get("n_results") or 0)
        return send(method, url, **options)

    monkeypatch.setattr(session, "request", measured)
    model = Watched(lambda vector: vector * 4)
    model.model = "模型" * 200
    for _ in range(2):
        index = ToolIndex(everyday() + written("t", 7), client=client, embeddings=model)
    assert found(index, QUERY, k=200)[0] == found(index, QUERY, k=70)[0] == "send_email"
    assert ToolIndex(everyday(), client=client, embeddings=model).prune() == 700
    assert max(sizes) == 300
    assert len(model.documents) == 725
