import io
import os
import re
import subprocess

import pytest
from rich.cells import cell_len
from rich.console import Console

from streameval.export.terminal import report as terminal
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.values.classes import printable
from tests.samples import AWKWARD, awkward_records, drifting_records, reported
from tests.support import COMMAND, streameval, write_jsonl


def printed(snapshot, width=80, **options):
    console = Console(file=io.StringIO(), width=width, **options)
    terminal.print_report(snapshot, console)
    return console.file.getvalue()


def rows(text):
    return [line.split() for line in text.splitlines()]


def pairs(labels, predictions):
    return [{"label": y, "prediction": p} for y, p in zip(labels, predictions, strict=True)]


def test_a_known_case_shows_its_figures_classes_and_matrix(tmp_path):
    lines = rows(printed(reported(tmp_path, pairs([0, 1, 2, 0, 1, 2], [0, 2, 1, 0, 0, 1]))))
    assert ["Accuracy", "0.3333", "0.0968", "to", "0.7000"] in lines
    assert ["ROC", "AUC", "-"] in lines
    assert ["0", "0.6667", "1.0000", "0.8000", "2", "1", "0"] in lines
    first = lines.index(["0", "2", "0", "0"])
    assert lines[first + 1 : first + 3] == [["1", "1", "0", "1"], ["2", "0", "2", "0"]]


def test_a_model_no_better_than_the_majority_class_is_called_out(tmp_path):
    text = printed(reported(tmp_path, pairs([1] * 90 + [0] * 10, [1] * 100)))
    assert "majority class alone would score 0.9000 accuracy: the model does no better" in text


def test_a_rejection_names_its_file_and_line_in_one_piece_when_piped(tmp_path):
    log = write_jsonl(tmp_path / f"{'long-' * 20}.jsonl", pairs([0, 1], [0, 1]))
    with log.open("a") as file:
        file.write('{"label": 1, "predic\n')
    done = streameval("report", log)
    assert f"at {log}:3: " in done.stdout
    assert "3 read, 2 evaluated, 1 rejected" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_reader_that_has_gone_does_not_look_like_a_failed_gate(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", pairs([0, 1], [0, 1]))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        assert subprocess.run([*COMMAND, "report", log], stdout=pipe).returncode == 141


def test_names_are_neither_markup_nor_escape_codes(tmp_path):
    snapshot = reported(tmp_path, awkward_records(), by="region")
    text = printed(snapshot, width=400, force_terminal=True, color_system="standard")
    assert "\x1b[1m" in text
    uncoloured = re.sub(r"\x1b\[[\d;]*m", "", text)
    assert "\x1b" not in uncoloured
    for name in map(printable, AWKWARD):
        assert f"Model {name}: " in uncoloured
        # Among the models once, and in each model's classes, matrix and slices.
        assert uncoloured.count(f"\n{name}  ") == 1 + 3 * len(AWKWARD)


@pytest.mark.parametrize("name", ["n" * 200, "猫" * 60])
def test_long_names_fold_and_leave_the_numbers_whole(tmp_path, name):
    records = [{"label": name, "prediction": name, "shop": name}] * 1234 + pairs("b", [name])
    text = printed(reported(tmp_path, records, by="shop"))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert re.search(r"0\.9992 +1\.0000 +0\.9996 +1,234 +1 +0", text)
    assert "…" not in text


def test_wide_names_become_numbered_columns(tmp_path):
    names = [f"a-rather-long-class-{letter}" for letter in "abcde"]
    lines = rows(printed(reported(tmp_path, pairs(names, names[::-1]))))
    assert ["#1", "#2", "#3", "#4", "#5"] in lines
    assert ["#1", names[0], "0", "0", "0", "0", "1"] in lines


def test_a_thousand_real_classes_fit_two_screens(data):
    snapshot = evaluate_files(load_settings(sources=str(data / "imagenet-top1" / "resnet34.csv")))
    text, total = printed(snapshot), snapshot.result()
    assert len(text.splitlines()) < 100
    assert "Classes: the 30 of 1,000 with the most errors" in text
    assert "and 970 more" in text
    worst = max(
        (c for c in total.confusion if c["label"] != c["prediction"]), key=lambda c: c["count"]
    )
    assert [worst["label"], worst["prediction"], str(worst["count"])] in rows(text)


def test_of_many_slices_the_surely_bad_come_before_the_unlucky(tmp_path):
    unlucky = [{"label": 0, "prediction": 1, "shop": f"tiny{n}"} for n in range(80)]
    bad = [{"label": 1, "prediction": n % 2, "shop": "bad"} for n in range(500)]
    text = printed(reported(tmp_path, unlucky + bad, by="shop"))
    assert text.index("\nbad ") < text.index("\ntiny")
    assert "and 31 more" in text


def test_slices_periods_and_an_explained_alert(tmp_path):
    snapshot = reported(tmp_path, drifting_records(), by="region", every="1d")
    text = printed(snapshot)
    eu = snapshot.result(slice=("region", "eu"))
    assert ["eu", "8,000", f"{eu.accuracy:.4f}"] in [line[:3] for line in rows(text)]
    assert ["2024-01-01", "2,880"] in [line[:2] for line in rows(text)]
    alert = next(alert for alert in snapshot.alerts if alert.kind == "quality")
    assert f"fired at outcome {alert.fired_at_outcome:,}" in text
    assert f"resolved at outcome {alert.resolved_at_outcome:,}" in text
    assert alert.explanation.text in text


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"every": "2rows"}, "1-2"),
        ({"every": "1h"}, "2024-01-01 00:00"),
        ({"every": "1d", "timezone": "Europe/Berlin"}, "2024-01-01"),
        ({"every": "1mo", "timezone": "Europe/Berlin"}, "2024-01"),
        ({"every": "1h", "timezone": "America/New_York"}, "2023-12-31 19:00"),
    ],
)
def test_a_period_is_named_by_where_it_starts(tmp_path, options, name):
    assert f"\n{name}  " in printed(reported(tmp_path, drifting_records(3), **options))


def test_a_very_narrow_terminal_loses_no_name_or_number(tmp_path):
    snapshot = reported(tmp_path, pairs(["cat", "cat", "dog"], ["cat", "dog", "dog"]))
    assert ["cat", "1.0000", "0.5000", "0.6667", "2", "0", "1"] in rows(printed(snapshot, 30))


def test_options_that_choose_the_records_are_stated(tmp_path):
    snapshot = reported(tmp_path, drifting_records(30), where="region=eu", threshold=0)
    assert "Evaluated with --where region=eu --threshold 0.0" in printed(snapshot)
