"""States saved by earlier releases still open, and go on where they stopped."""

import shutil

import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval.state.store import VERSION
from tests.running import saved_state as saved


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_state_keeps_its_counts_pending_rows_and_positions(tmp_path, version):
    shutil.unpack_archive(saved.SAVED / f"format-{version}.zip", tmp_path / "state")
    records = saved.watch(tmp_path).records
    assert (records.evaluated, records.pending, sum(records.rejected.values())) == (300, 100, 1)

    saved.write_logs(tmp_path)  # In another folder now, but known by their content.
    saved.write_labels(tmp_path, range(saved.LABELLED, saved.PREDICTIONS))
    snapshot = saved.watch(tmp_path)
    assert (snapshot.records.read, snapshot.records.duplicates) == (801, 0)
    accuracy = accuracy_score(saved.TRUTH, [score >= 0.5 for score in saved.SCORES])
    for window in (None, "1000rows"):
        result = snapshot.result(window=window)
        assert (result.outcomes, result.accuracy) == (400, pytest.approx(accuracy))
        assert result.roc_auc == pytest.approx(roc_auc_score(saved.TRUTH, saved.SCORES), abs=1e-4)
    assert snapshot.result(slice=("region", "a")).outcomes == 200
