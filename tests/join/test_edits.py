"""Edited records replace their earlier selves, as a report on the last files shows."""

import random
from dataclasses import replace

import pytest

from tests.join.driver import DAY, Driver, Label, Prediction

FILES = {"predictions.jsonl": "predictions", "dump.csv": "labels", "fixes.csv": "labels"}


def start(directory=None, **options):
    return Driver(directory, sources=FILES, labels=["dump.csv", "fixes.csv"], **options)


@pytest.mark.parametrize("time", [None, 5])
def test_an_edited_prediction_replaces_its_outcome(time):
    driver = Driver()
    driver.send(Prediction("a", time=time, weight=2))
    driver.send(Label("a", time=9))
    for weight in (3, 3, 2):
        driver.send(Prediction("a", time=time, weight=weight), revised=True)
        assert driver.gauges == {0: ("1", weight, 9)}
    assert driver.accepted == [0]
    assert driver.counts() == {"evaluated": 1, "matched_labels": 1, "duplicates": 3}


def test_a_timed_label_may_be_edited_and_changed_back():
    driver = Driver()
    driver.send(Prediction("a", time=1))
    driver.send(Label("a", "x", 2))
    for label in "yx":
        driver.send(Label("a", label, 2), revised=True)
        assert driver.labels == {0: label}


def test_an_edit_to_the_dump_does_not_beat_the_fixes():
    driver = start()
    driver.send(Prediction("a"), Prediction("b"))
    driver.send(Label("a", "fixed"), Label("b", "same"), source="fixes.csv")
    driver.now += 60
    driver.send(Label("a", "old"), Label("b", "same"), source="dump.csv")
    driver.send(Label("a", "edit"), Label("b", "edit"), source="dump.csv", revised=True)
    assert driver.labels == {0: "fixed", 1: "same"}
    assert driver.counts() == {"evaluated": 2, "matched_labels": 5, "duplicates": 1}


def test_an_edit_does_not_beat_a_later_file_of_its_source():
    driver = Driver()
    driver.send(Prediction("a"))
    driver.send(Label("a", "x"), file="monday.csv")
    driver.send(Label("a", "y"), file="tuesday.csv")
    driver.send(Label("a", "edit"), file="monday.csv", revised=True)
    assert driver.labels == {0: "y"}
    driver.send(Label("a", "edit"), file="tuesday.csv", revised=True)
    assert driver.labels == {0: "edit"}


def test_an_edit_may_fill_in_or_remove_a_records_own_label():
    driver = Driver()
    driver.send(Prediction("a", time=1))
    for label in ("x", "y", None, "x"):
        driver.send(Prediction("a", time=1, label=label), revised=True)
        assert driver.labels.get(0) == label
    assert driver.counts() == {"evaluated": 1, "duplicates": 4}


@pytest.mark.parametrize("seed", range(24))
def test_any_edits_end_where_a_report_on_the_last_files_does(tmp_path, seed):
    chance = random.Random(seed)
    timed, assumed = seed % 2, "0" if seed % 4 >= 2 else None
    driver = start(tmp_path, assume_label=assumed, label_wait="20s")
    files, serials, begin = {name: [] for name in FILES}, {}, driver.now

    def label(id, lines):
        # A class of its own for each line, since a repeated line is not kept to be edited.
        return Label(id, f"{len(lines)}{chance.choice('xy')}", begin if timed else None)

    for _ in range(120):
        driver.now += 1
        name = chance.choice(list(FILES))
        lines = files[name]
        is_edit = bool(lines) and chance.random() < 0.5
        line = chance.randrange(len(lines)) if is_edit else len(lines)
        if name != "predictions.jsonl":
            record = label(lines[line].id if is_edit else str(chance.randrange(15)), lines[:line])
        elif is_edit:
            own = chance.choice([None, "own", "other"])
            record = replace(lines[line], weight=chance.choice([1, 2, 3]), label=own)
        else:
            record, serials[line] = (
                Prediction(str(line), time=begin - 99 if timed else None),
                driver.read,
            )
        lines[line : line + 1] = [record]
        # A source delivers again the later lines of an edited id.
        records = [each for each in lines[line:] if each.id == record.id]
        driver.send(*records, source=name, revised=is_edit, flush=chance.random() < 0.5)
        if chance.random() < 0.3:
            driver.advance()
        if chance.random() < 0.1:
            driver.checkpoint()
            driver.reopen()
    driver.now += DAY
    for name in ("dump.csv", "fixes.csv"):
        driver.send(Label("end", time=driver.now if timed else None), source=name)
    driver.advance()

    report = start(live=False, assume_label=assumed)
    for name, lines in files.items():
        report.send(*lines, source=name, backlog=True)
    report.finish()
    assert len(report.gauges) > 8
    assert {serial: each[:2] for serial, each in driver.gauges.items()} == {
        serials[line]: each[:2] for line, each in report.gauges.items()
    }
    assert driver.counts().get("expired", 0) == report.counts().get("pending", 0)
