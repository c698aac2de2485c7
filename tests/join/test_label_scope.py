"""A label that names a model or a version serves only that one."""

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
