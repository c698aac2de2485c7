"""What a label source's records are taken to say."""

import pytest

from tests.formats.reading import read


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("prediction", {}),
        ("score", {}),
        ("model", {}),
        ("guess", {"prediction_field": "guess"}),
        ("risk", {"score_field": "risk"}),
    ],
)
def test_a_models_output_is_not_taken_for_the_label(field, options):
    outcome = read(f"id,{field}\n1,1\n", "a.csv", "labels", **options)
    assert outcome.rejected == {"missing_label": 1}
    assert "--label-field" in outcome.problem


def test_a_log_of_both_sides_gives_only_its_labels():
    events = [{"id": 1, "prediction": 1}, {"id": 2, "prediction": 0}, {"id": 1, "label": 0}]
    assert read(events, role="labels").rows("id", "label") == [("1", "0")]


def test_a_field_named_like_a_score_is_the_label_when_asked():
    assert read("id,score\n1,5\n", "a.csv", "labels", label_field="score")["label"] == ["5"]


@pytest.mark.parametrize(
    ("field", "options", "labels"),
    [
        ("label", {}, ["1", "0"]),
        ("verdict", {"label_field": "verdict"}, ["1", "0"]),
        ("verdict", {}, ["1", "1"]),
        ("outcome", {}, ["1", "1"]),
    ],
)
def test_the_label_value_is_only_for_records_with_no_label(field, options, labels):
    outcome = read(f"id,{field}\n1,1\n2,0\n", "a.csv", "labels", label_value=1, **options)
    assert outcome["label"] == labels


def test_a_list_of_ids_needs_no_label_field():
    outcome = read("id\n7\n", "a.csv", "labels", label_value=1, label_field="verdict")
    assert (outcome.rows("id", "label"), outcome.problem) == ([("7", "1")], None)
