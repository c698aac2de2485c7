"""CSV logs whose header changes, or is not written again after a rotation."""

import pytest

from tests.formats.reading import read
from tests.pipeline.driving import run_once


@pytest.mark.parametrize("lines", [None, 1, 2])
def test_a_later_header_may_add_and_reorder_columns(lines):
    text = "label,prediction\n1,0\nprediction,label\n1,0\nscore,label,prediction\n0.2,1,0\n"
    outcome = read(text, "a.csv", lines=lines)
    assert outcome.rows() == [("1", "0", None), ("0", "1", None), ("1", "0", 0.2)]
    assert (outcome["line"], outcome.rejected) == ([2, 4, 6], {})


def test_a_header_repeated_with_quotes_is_not_a_row():
    outcome = read('label,prediction\n1,0\n"label","prediction"\n0,1\n', "a.csv")
    assert (outcome["line"], outcome.rejected) == ([2, 4], {})


def test_a_rotated_log_keeps_its_header(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("label,prediction\n1,1\n")
    run_once(log)
    log.rename(tmp_path / "log.csv.1")
    log.write_text("1,0\n0,1\n1,1\n")
    snapshot = run_once(log)
    assert (snapshot.records.evaluated, snapshot.result().accuracy) == (4, 0.5)
