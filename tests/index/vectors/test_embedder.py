import math

import pytest

from langchain_toolsearch import IndexUnavailableError, ToolIndex

from ...samples import Watched, everyday


@pytest.mark.parametrize("alter", [lambda v: [math.nan, *v[1:]], lambda v: [v], lambda v: v[0]])
def test_an_answer_that_is_not_one_finite_vector_per_text_is_refused(alter):
    with pytest.raises(IndexUnavailableError, match="one finite vector per text"):
        ToolIndex(everyday(), embeddings=Watched(alter))


def test_the_length_of_a_models_vectors_does_not_change_the_scores():
    def scores(model):
        return [hit.score for hit in ToolIndex(everyday(), embeddings=model).search("mail my boss")]

    longer = Watched(lambda vector: [7 * each for each in vector])
    assert scores(longer) == pytest.approx(scores(Watched()), abs=1e-4)
