"""Pickles of this release and of the first. tests/state/test_released.py opens larger ones."""

import json
import os
import pickle
import pickletools
import tarfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from streameval import Evaluator, StateError
from streameval.evaluator import stored

NOW = 1_800_000_000.0


def stopped_clock():
    return NOW


def filled(window, clock=stopped_clock):
    random, evaluator = (
        np.random.default_rng(0),
        Evaluator(window, classes=list("abc"), clock=clock),
    )
    evaluator.update_many(
        random.choice(list("abc"), 200),
        score=random.dirichlet([1, 1, 1], 200),
        weight=random.random(200),
        timestamp=NOW - 5000 * random.random(200),
    )
    evaluator.update("a", score=float("nan"))
    return evaluator


@pytest.fixture
def saved(tmp_path):
    def save(value, protocol=None):
        (tmp_path / "saved").write_bytes(pickle.dumps(value, protocol))
        return tmp_path / "saved"

    return save


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("window", [None, 50, "1h"])
def test_both_ways_of_loading_give_the_same_evaluator(saved, window, protocol):
    original = filled(window)
    path = saved(original, protocol)
    for loaded in (Evaluator.load(path), pickle.loads(path.read_bytes())):
        assert loaded.result().metrics == pytest.approx(original.result().metrics, nan_ok=True)
        assert loaded.rejected == {"missing_prediction": 1}
        assert loaded.merge(original).result().window == original.result().window


def test_a_pickle_names_only_the_public_module():
    operations = pickletools.genops(pickle.dumps(Evaluator(5), 2))
    named = {argument for operation, argument, _ in operations if operation.name == "GLOBAL"}
    assert named == {"streameval Evaluator", "time time", "_codecs encode"}


def test_evaluators_are_found_inside_other_objects(saved):
    assert Evaluator.load(saved(Namespace(step=3, metrics=filled(50)))).result().outcomes == 50
    path = saved({"a": filled(50), "b": filled(None)})
    assert [each.result().outcomes for each in Evaluator.load_all(path)] == [50, 200]
    with pytest.raises(StateError, match="2 evaluators; use Evaluator"):
        Evaluator.load(path)


def test_a_clock_that_cannot_be_restored_is_asked_for(saved):
    path = saved(original := filled("1h", partial(float, NOW)))
    with pytest.raises(StateError, match="give clock="):
        Evaluator.load(path)
    assert Evaluator.load(path, clock=stopped_clock).result().outcomes == original.result().outcomes


def test_what_a_pickle_would_call_is_not_called(saved, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert Evaluator.load(saved([MakesAFolder(), filled(50)])).result().outcomes == 50
    assert not (tmp_path / "made").exists()


def test_other_files_are_refused(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "VERSION", 99)
        path = saved(filled(50))
    with pytest.raises(StateError, match="newer streameval"):
        Evaluator.load(path)
    for data in (b"", b"label,prediction\n", path.read_bytes()[:-40]):
        path.write_bytes(data)
        with pytest.raises(StateError, match="damaged"):
            Evaluator.load(path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_first_release_s_pickles_keep_their_metrics(tmp_path, protocol):
    """Each holds every kind of window with every kind of score, both read and unread."""
    with tarfile.open(Path(__file__).with_name("first-release.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    loaded = Evaluator.load_all(tmp_path / f"protocol-{protocol}.pickle", clock=stopped_clock)
    expected = json.loads((tmp_path / "metrics.json").read_text())
    for evaluator, metrics in zip(loaded, expected, strict=True):
        found = {key: evaluator.result().metrics[key] for key in metrics}
        assert found == pytest.approx(metrics, nan_ok=True, abs=1e-12)
