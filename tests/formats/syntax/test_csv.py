"""CSV as people save it gives the clean file's rows, whole or a line at a time."""

import pytest

from tests.formats.reading import read

CLEAN = "id,label,prediction,score\n1,1,1,0.75\n2,0,1,0.5\n3,0,0,0.125\n"
ROWS = [("1", "1", 0.75), ("0", "1", 0.5), ("0", "0", 0.125)]
HEAD, *BODY = CLEAN.splitlines()


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def with_note(note):
    return f"{HEAD},note\n" + "".join(f"{line},{note}\n" for line in BODY)


SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(";0;", ";0,0;"),
    "quoted decimal commas": CLEAN.replace("0.75", '"0,75"').replace("0.125", '"0,125"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace(HEAD, " ID , Label,PREDICTION ,Score"),
    "spaces": CLEAN.replace(",", ", "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted with spaces": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "titles": "Fraud model, March\nScore,0.93\n\n" + CLEAN,
    "padded titles": "Predictions,,,\nModel,v2,,\n,,,\n" + CLEAN,
    "comment": "# exported nightly\n# " + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n \n"),
    "index": f",{HEAD}\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY)),
    "empty columns": each_line(lambda line: line + ",,"),
    "trailing delimiter": HEAD + "\n" + "".join(line + ",\n" for line in BODY),
    "joined files": f"{HEAD}\n{BODY[0]}\n\ufeff{HEAD}\n{BODY[1]}\n{HEAD}\n{BODY[2]}\n",
    "quoted newlines": with_note('"a\n\nb, ""c""\r\nd"'),
    "inch marks": with_note('5" disk'),
    "latin-1 in an unused column": with_note("café").encode("latin-1"),
    "numpy": CLEAN.replace(",1,1,", ",1.000000000000000000e+00,1.000000000000000000e+00,"),
    "booleans": CLEAN.replace(",1,1,", ",TRUE,True,").replace(",0,0,", ",FALSE,0.0,"),
    "per cent": CLEAN.replace("0.75", "75%").replace("0.5", "50 %"),
}


@pytest.mark.parametrize("lines", [None, 1, 2])
@pytest.mark.parametrize("name", SAVED)
def test_saved_files_give_the_clean_rows(name, lines):
    outcome = read(SAVED[name], "a.csv", lines=lines)
    assert outcome.rows() == ROWS
    assert (outcome.rejected, outcome.ignored, outcome.problem) == ({}, {}, None)


@pytest.mark.parametrize("lines", [None, 1, 3])
def test_lines_are_counted_through_titles_blanks_and_quoted_newlines(lines):
    text = 'Title\nlabel,pred,note\n1,1,"a\nb"\n\n1,1\n0,0,c\n'
    outcome = read(text, "a.csv", lines=lines)
    assert (outcome["line"], [each.line for each in outcome.rejections]) == ([3, 7], [6])


@pytest.mark.parametrize("lines", [None, 1])
@pytest.mark.parametrize("bad", ["9,1", "9,1,1,0.5,7", '9,1,1,"0.5', '"9,1', "\0\xff", "9,1\r1"])
def test_a_bad_line_costs_no_other(bad, lines):
    outcome = read("\n".join([HEAD, bad, *BODY, *BODY, bad, ""]), "a.csv", lines=lines)
    assert (outcome.rows(), outcome.rejected) == (ROWS * 2, {"malformed": 2})


def test_a_stray_quote_does_not_hold_up_a_live_log():
    outcome = read("\n".join([HEAD, '9,1,1,"0.5', *BODY, ""]), "a.csv", lines=9)
    assert outcome.readings[0].batch.size == 3


def test_a_number_that_reads_two_ways_is_not_read():
    outcome = read('label,pred,score\n1,1,"1,250"\n1,1,"1,250.5"\n', "a.csv")
    assert (outcome["score"], outcome.ignored) == ([None, 1250.5], {"bad_score": 1})


def test_thousands_marks_beside_decimal_commas():
    text = "pred;score\n1;1.200,5\n1;1 200,5\n1;1\xa0200,5\n1;1.200\n1;0.125\n"
    assert read(text, "a.csv")["score"] == [1200.5, 1200.5, 1200.5, 1200, 0.125]


def test_other_encodings_are_named():
    assert "UTF-8" in read(CLEAN.encode("utf-16"), "a.csv").problem
    assert "UTF-8" in read("label,pred\ncafé,thé\n".encode("latin-1"), "a.csv").problem


def test_a_file_with_nothing_usable_says_what_it_found():
    assert "among alpha, beta;" in read("Title\nalpha;beta\n1;2\n", "a.csv").problem
    assert "--format" in read(CLEAN, "a.log").problem
    assert read(CLEAN, "a.log", format="csv").rows() == ROWS


def test_the_format_of_the_predictions_does_not_override_a_label_files_ending():
    assert read("id,label\n1,0\n", "a.csv", "labels", format="sagemaker")["label"] == ["0"]
    assert read([{"id": 1, "label": 0}], "a.jsonl", "labels", format="csv")["label"] == ["0"]


def test_json_in_a_cell_can_be_unpacked():
    text = 'label,response\n1,"{""predictions"": [0]}"\n'
    assert read(text, "a.csv", unpack="response").rows("label", "prediction") == [("1", "0")]


@pytest.mark.parametrize("lines", [None, 1])
@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("1,0,0.93", "3 fields (streameval inspect shows them)"),
        ("ann", "1 field (streameval inspect shows them)"),
    ],
)
def test_a_lone_line_that_is_no_header_is_described(line, found, lines):
    assert f"among {found}; give" in read(line + "\n", "a.csv", lines=lines).problem


@pytest.mark.parametrize("text", ["ann,spam,ham\nbob,ham,ham\n", "ann,spam,NA\nbob,ham,0.5\n"])
def test_the_first_row_of_a_file_with_no_header_is_not_quoted(text):
    outcome = read(text, "a.csv")
    assert "3 fields" in outcome.problem
    assert "ann" not in outcome.problem + str(outcome.rejections)


def test_a_lone_header_is_not_a_record():
    for outcome in (
        read("label,prediction\n", "a.csv"),
        read("chargeback\n", "a.csv", role="labels", label_value="1"),
    ):
        assert (outcome.batch.size, outcome.rejected, outcome.problem) == (0, {}, None)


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
def test_rows_of_units_and_totals_are_no_outcomes(top, foot):
    outcome = read("\n".join([HEAD, top + BODY[0], *BODY[1:], *BODY, foot]), "a.csv")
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
def test_records_that_only_look_like_units_or_totals_are_kept(text):
    outcome = read(text, "a.csv")
    assert (outcome.batch.size, outcome.rejected) == (text.count("\n") - 1, {})


def test_a_total_under_a_few_rows_is_no_outcome():
    assert read(CLEAN + "Total,1,2,1.375\n", "a.csv").rows() == ROWS


@pytest.mark.parametrize("lines", [None, 1])
def test_an_unpacked_score_of_one_is_a_score_however_few_rows_come_at_once(lines):
    rows = [f'1,"{{""predictions"":[{score}]}}"' for score in (0.25, 0.5, 1.0)]
    outcome = read("\n".join(["label,response", *rows]), "a.csv", lines=lines, unpack=["response"])
    assert outcome["score"] == [0.25, 0.5, 1.0]
    assert outcome.reader.format == "csv"


def test_a_header_of_over_a_mebibyte_is_read_whole():
    features = [f"{'feature' * 9}{number}" for number in range(20_000)]
    rows = [[*features, "label", "prediction"], *[["0"] * len(features) + ["1", "0"]] * 3]
    assert read("\n".join(map(",".join, rows)), "a.csv").rows() == [("1", "0", None)] * 3


def test_a_class_typed_in_full_width_digits_is_the_same_class():
    assert read(CLEAN.replace("1,1,1,", "1,\uff11,1,"), "a.csv").rows() == ROWS
