"""Tags, rankings and free text give on Spark what they give in one process."""

import pytest

from testkit.tasks import answers, as_lists, tagged
from tests.support import report, write_jsonl

pytestmark = pytest.mark.spark

NOW, TAGS = 1_800_000_000.0, ["art", "news", "spam", "sport"]
TRUTH, PREDICTED, SCORES = tagged(300, 4, per_row=1.5)
LABELS, WRITTEN, _ = answers(300)


def figures(found):
    return {key: value for key, value in found["results"][0]["metrics"].items() if value}


@pytest.mark.parametrize(
    ("predictions", "option", "value"),
    [
        (WRITTEN, "map", "cannot=neutral"),
        ([["positive", "neutral", "negative"]] * 300, "top_k", 2),
    ],
    ids=["free text", "top-k"],
)
def test_evaluate_joins_answers_and_rankings(predictions, option, value, spark, tmp_path):
    from streameval.integrations.spark import evaluate

    left, right = (
        write_jsonl(tmp_path / key, [{"id": id, key: each} for id, each in enumerate(column)])
        for key, column in (("prediction", predictions), ("label", LABELS))
    )
    found = evaluate(spark.read.json(str(left)), spark.read.json(str(right)), **{option: value})
    expected = figures(report(left, "--labels", right, f"--{option}".replace("_", "-"), value))
    assert expected.keys() & {"invalid_rate", "top_2_accuracy"}
    assert figures(found.to_dict()) == pytest.approx(expected)


def test_tags_wait_for_their_labels_across_a_restart(spark, tmp_path):
    from streameval.integrations.spark import watch

    left, right = tmp_path / "p", tmp_path / "l"
    left.mkdir()
    right.mkdir()
    sides = zip(as_lists(PREDICTED, TAGS), SCORES.tolist(), strict=True)
    rows = (
        {"id": id, "prediction": tags, "scores": scores, "timestamp": NOW - 900}
        for id, (tags, scores) in enumerate(sides)
    )
    write_jsonl(left / "1", rows)
    first = [{"id": id, "label": ["art"], "timestamp": NOW - 600} for id in range(100)]
    truths = enumerate(as_lists(TRUTH, TAGS))
    final = [{"id": id, "label": tags, "timestamp": NOW - 300} for id, tags in truths]
    for name, labels in (("1", first), ("2", final)):
        write_jsonl(right / name, labels)
        frames = (
            spark.readStream.json(str(folder), f"id long, timestamp double, {columns}")
            for folder, columns in (
                (left, "prediction array<string>, scores array<double>"),
                (right, "label array<string>"),
            )
        )
        options = {"multilabel": True, "classes": TAGS, "listen": "127.0.0.1:0", "trigger": "0.2s"}
        with watch(*frames, checkpoint=tmp_path / "state", clock=lambda: NOW, **options) as monitor:
            monitor.query.processAllAvailable()
            found = monitor.snapshot().to_dict()
    expected = figures(report(left, "--labels", right, "--multilabel", "--classes", ",".join(TAGS)))
    assert expected.keys() > {"hamming_loss", "roc_auc"}
    assert figures(found) == pytest.approx(expected)
