"""A label that names a model or a version serves only that one."""

from streameval import Monitor
from tests.join.driver import Driver, Label, Prediction
from tests.support import report


def accuracies(answer):
    return {
        (each["model"], each["slice"] and each["slice"]["value"]): each["metrics"]["accuracy"]
        for each in answer["results"]
    }


def test_each_model_gets_its_own_label(tmp_path):
    (predictions := tmp_path / "p.csv").write_text("id,model,prediction\n1,spam,1\n1,hate,0\n")
    (labels := tmp_path / "l.csv").write_text("id,model,label\n1,spam,1\n1,hate,0\n")
    answer = report(predictions, "--labels", labels)
    assert accuracies(answer) == {("spam", None): 1.0, ("hate", None): 1.0}


def test_a_named_model_field_may_be_in_the_predictions_only(tmp_path):
    (predictions := tmp_path / "p.csv").write_text("id,head,prediction\n1,spam,1\n1,hate,0\n")
    (labels := tmp_path / "l.csv").write_text("id,label\n1,1\n")
    answer = report(predictions, "--labels", labels, "--model-field", "head")
    assert accuracies(answer) == {("spam", None): 1.0, ("hate", None): 0.0}


def test_a_label_goes_to_the_latest_prediction_of_the_version_that_it_names():
    driver = Driver()
    driver.send(*(Prediction("a", time=100 * at, version=f"v{at}") for at in (1, 2, 3)))
    driver.send(Label("a", "x", 900, version="v1"), Label("a", "x", 900, version="v2"))
    driver.send(Label("a", "y", 800), Label("a", "z", 900, version="v4"))
    assert driver.labels == {0: "x", 1: "x", 2: "y"}
    assert driver.counts() == {"evaluated": 3, "matched_labels": 3, "unmatched_labels": 1}


def test_a_prediction_with_no_version_takes_a_label_of_any():
    driver = Driver()
    driver.send(Prediction("a"))
    driver.send(Label("a", version="2"))
    assert driver.labels == {0: "1"}


def test_each_version_keeps_the_label_in_its_own_record():
    driver = Driver()
    driver.send(Prediction("a", version="v1", label="x"), Prediction("a", version="v2", label="y"))
    assert driver.labels == {0: "x", 1: "y"}


def test_a_note_says_so_when_labels_name_another_model():
    driver = Driver()
    driver.send(Prediction("a"))
    driver.send(Label("a", model="judge"))
    assert "name a model or version" in driver.status.notes[0]


def test_a_monitor_takes_a_labels_model_and_version():
    with Monitor() as monitor:
        monitor.log_prediction(1, 1, model="spam")
        monitor.log_prediction(1, 0, model="hate", version="a")
        monitor.log_prediction(1, 1, model="hate", version="b")
        monitor.log_label(1, 1, model="spam")
        monitor.log_label(1, 0, model="hate", version="a")
        results = [monitor.result(model) for model in ("spam", "hate")]
        assert [(each.outcomes, each.accuracy) for each in results] == [(1, 1.0), (1, 1.0)]
