"""Names that the source's doctests may use."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    from streameval import Evaluator

    def evaluate(*columns, multilabel=False, top_k=None, classes=None, **keywords):
        evaluator = Evaluator(multilabel=multilabel, top_k=top_k, classes=classes)
        evaluator.update_many(*columns, **keywords)
        return evaluator.result()

    doctest_namespace["evaluate"] = evaluate
