"""A spreadsheet's units and totals are no records, whether it is saved as CSV or Parquet."""

import io

import pandas as pd
import pytest

from tests.formats.reading import read
from tests.formats.syntax.test_csv import BODY, CLEAN, HEAD, ROWS


@pytest.fixture(params=["csv", "parquet"])
def table(request, tmp_path):
    def converted(text):
        frame = pd.read_csv(io.StringIO(text), low_memory=False)
        frame.to_parquet(tmp_path / "a.parquet", row_group_size=1000)
        return read(tmp_path / "a.parquet")

    return converted if request.param == "parquet" else lambda text: read(text, "a.csv")


@pytest.mark.parametrize(
    ("top", "foot"),
    [
        (",-,-,-\n", ""),
        ("(id),(class),(class),(0 to 1)\n", ""),
        ("request,truth,guess,probability\n", ""),
        ("", "Total,2,4,2.75\n"),
        ("", "Grand total:,2,4,\n\n"),
        (",-,-,-\n", "Sum,2,4,2.75\nAverage,0.33,0.67,0.46\n"),
    ],
)
def test_rows_of_units_and_totals_are_no_outcomes(table, top, foot):
    outcome = table("\n".join([HEAD, top + BODY[0], *BODY[1:], *BODY, foot]))
    assert outcome.rows() == ROWS * 2
    assert outcome.rejected == {
        "not_a_record": len((top + foot).split("\n")) - 1 - foot.count("\n\n")
    }


def test_a_total_under_more_rows_than_one_block_holds_is_no_outcome():
    outcome = read("\n".join([HEAD, *BODY * 100, "Total,100,200,137.5"]), "a.csv", lines=200)
    assert (outcome.batch.size, outcome.rejected) == (300, {"not_a_record": 1})


@pytest.mark.parametrize(
    "text",
    [
        "label,prediction,score\ndate,date,0.5\ntax,tax,0.5\ndate,tax,0.9\ntotal,total,1.9\n",
        "label,score\nother,0.1\nother,0.2\nother,0.1\ntotal,0.4\n",
        "word,label,prediction\nthe,0,0\nbill,0,0\nhas,0,0\nTotal,1,1\n",
        "word,label,prediction\nthe,3,3\nbill,2,2\nhas,2,2\nTotal,9,9\n",
        "rating,label,prediction\ngood,1,1\npoor,2,2\naverage,3,3\n",
        "rating,price,prediction\n" + "average,10,1\npoor,20,0\n" * 4 + "average,14.5,1\n",
        "label,prediction,score,ms\ncat,dog,NA,NA\nhen,hen,0.5,2\nowl,owl,0.5,3\n",
        "label,prediction,score,ms\ncat,cat,oops,oops\ncat,cat,0.5,2\nowl,owl,0.5,3\n",
    ],
)
def test_records_that_only_look_like_units_or_totals_are_kept(table, text):
    outcome = table(text)
    assert (outcome.batch.size, outcome.rejected) == (text.count("\n") - 1, {})


def test_a_total_under_a_few_rows_is_no_outcome(table):
    assert table(CLEAN + "Total,1,2,1.375\n").rows() == ROWS


@pytest.mark.parametrize("top", [[], [",-,-,-"]])
@pytest.mark.parametrize("foot", ["Total,1000,2000,1375", "Total,,,1375", "Mean,0.33,0.67,0.46"])
def test_the_word_may_be_in_a_column_that_is_not_otherwise_read(table, top, foot):
    outcome = table("\n".join([HEAD.replace("id", "customer"), *top, *BODY * 1000, foot]))
    assert outcome.rows() == ROWS * 1000
    assert outcome.rejected == {"not_a_record": len(top) + 1}


def test_records_keep_their_lines_around_totals(table):
    outcome = table("\n".join([HEAD, ",-,-,-", *BODY, "Subtotal,1,2,1.375", BODY[0]]))
    units = outcome.rejections[0].line
    assert [line - units for line in outcome["line"]] == [1, 2, 3, 5]
