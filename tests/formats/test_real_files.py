"""Real predictions give their published figures, with only the options their columns force."""

import pytest

from tests.support import report, streameval

NATCHAMP = "--label-field natchamp_outcome --score-field natchamp"
FILES = [
    (
        "cifar10/predictions.csv",
        "",
        {"accuracy": 0.9294, "f1_macro": 0.929491, "roc_auc": 0.996449},
    ),
    ("imagenet-top1/resnet34.csv", "", {"accuracy": 0.75112, "f1_macro": 0.747963}),
    ("yardstick/two_class_example.csv", "", {"accuracy": 0.838, "roc_auc": 0.939314}),
    ("sagemaker/validation_with_predictions.csv", "", {"f1_binary": 0.727273, "roc_auc": 0.939513}),
    ("proc-asah/aSAH.csv", "--score-field Poor=s100b", {"roc_auc": 0.731369}),
    (
        "fivethirtyeight-rare-events/college_football_playoff.csv",
        NATCHAMP,
        {"accuracy": 0.982089, "f1_binary": 0.081013, "roc_auc": 0.98672},
    ),
    (
        "census-employment/predictions_2015.csv",
        "--labels {}/census-employment/labels_2015.csv",
        {"accuracy": 0.827157, "f1_binary": 0.832853, "roc_auc": 0.903361},
    ),
]


@pytest.mark.parametrize(("file", "options", "figures"), FILES)
def test_published_figures(data, file, options, figures):
    result = report(data / file, *(word.format(data) for word in options.split()))
    metrics = result["results"][0]["metrics"]
    assert {key: metrics[key] for key in figures} == pytest.approx(figures, abs=1e-4)
    assert result["records"]["rejected"] == {}


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("proc-asah/aSAH.csv", ["s100b", "--score-field"]),
        ("census-employment/predictions_2015.csv", ["no true label", "--labels"]),
        ("census-employment/labels_2015.csv", ["employed", "--prediction-field"]),
    ],
)
def test_a_file_that_needs_an_option_names_it(data, file, words):
    done = streameval("report", data / file)
    assert done.returncode == 2
    assert all(word in done.stderr for word in words)
