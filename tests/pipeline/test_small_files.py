"""Small files are read together, with the result of reading each alone."""

import json
import random

import pytest
from sklearn.metrics import roc_auc_score

from streameval.formats import Reader
from streameval.pipeline import chunk_groups
from testkit import platform_logs
from tests.pipeline.driving import open_pipeline
from tests.pipeline.watcher import settle, shorten_waits
from tests.sources.objects.rows import csv, jsonl, parquet, records, report, totals

FILES, ROWS = 40, 20


def captures(rows):
    lines = (platform_logs.capture(r["id"], str(r["score"]), truth=str(r["label"])) for r in rows)
    return "\n".join(lines).encode()


def indented(rows):
    return json.dumps(list(rows), indent=2).encode()


def rows_of(number):
    rows = records(number * ROWS, (number + 1) * ROWS)
    return [row | {"region": "ab"[at % 3 % 2]} for at, row in enumerate(rows)]


def write(folder, ending, form, odd=None):
    """``odd`` gives the bytes of one file in the middle."""
    folder.mkdir(exist_ok=True)
    for number in range(FILES):
        own = odd if odd and number == 23 else form
        (folder / f"{number}{ending}").write_bytes(own(rows_of(number)))
    return folder


def facts(snapshot):
    found = snapshot.to_dict()
    result = snapshot.result("default", window=None)
    figures = result.to_dict()["confusion"], round(result.to_dict()["metrics"]["log_loss"] or 0, 9)
    return figures, found["records"], snapshot.rejections, snapshot.ignored_values, found["sources"]


@pytest.fixture
def together(monkeypatch):
    """How many files each reading of several had."""
    sizes, read = [], Reader.read_together

    def noting(self, chunks):
        reading = read(self, chunks)
        sizes.extend([len(chunks)] * (reading is not None))
        return reading

    monkeypatch.setattr(Reader, "read_together", noting)
    return sizes


def alone(monkeypatch, read):
    with monkeypatch.context() as patch:
        patch.setattr(chunk_groups, "_SMALL_BYTES", 0)
        return read()


ODD_FILES = {
    "none": (".jsonl", jsonl, None),
    "no odd table": (
        ".csv",
        lambda rows: b"\xef\xbb\xbf" + csv(rows).replace(b"\n", b"\r\n"),
        None,
    ),
    "no odd capture": (".jsonl", captures, None),
    "no odd array": (".json", indented, None),
    "no odd Parquet": (".parquet", parquet, None),
    "torn Parquet": (".parquet", parquet, lambda rows: parquet(rows)[:-9]),
    "other types": (".parquet", parquet, lambda rows: parquet(r | {"id": 7} for r in rows)),
    "a torn line": (".jsonl", jsonl, lambda rows: jsonl(rows)[:-9]),
    "a bad score": (".jsonl", jsonl, lambda rows: jsonl([*rows, rows[0] | {"score": "x"}])),
    "a capture": (".jsonl", jsonl, captures),
    "captures after a record": (".jsonl", jsonl, lambda r: jsonl(r[:1]) + captures(r[1:])),
    "a bad capture": (".jsonl", captures, lambda r: captures(r) + b'\n{"captureData":{}}'),
    "whole answers": (".jsonl", captures, lambda rows: captures(r | {"score": 1} for r in rows)),
    "an array": (".json", jsonl, indented),
    "a total": (".csv", csv, lambda r: csv(r) + b"Total,%d,,,\n" % sum(e["label"] for e in r)),
    "units": (".csv", csv, lambda rows: csv(rows).replace(b"\n", b"\n-,-,-,%,-\n", 1)),
    "a title": (".csv", csv, lambda rows: b"March\n" + csv(rows)),
    "other columns": (".csv", csv, lambda rows: csv(dict(reversed(r.items())) for r in rows)),
    "a second header": (".csv", csv, lambda r: csv(r[:9]) + csv({"n": 0} | e for e in r[9:])),
    "only a header": (".csv", csv, lambda rows: csv(rows).partition(b"\n")[0]),
    "an open quote": (".csv", csv, lambda rows: csv(rows) + b'x,1,1,0.5,"a\n'),
}


@pytest.mark.parametrize("odd", ODD_FILES)
def test_a_report_is_that_of_each_file_alone(tmp_path, monkeypatch, together, odd):
    write(tmp_path, *ODD_FILES[odd])
    assert facts(report(tmp_path)) == alone(monkeypatch, lambda: facts(report(tmp_path)))
    assert sum(together) >= (FILES if odd.startswith("no") else FILES * 0.7)


@pytest.mark.parametrize("small", [0, 2**19])
def test_a_lone_answer_of_0_or_1_is_a_score_after_fractions(tmp_path, monkeypatch, small):
    monkeypatch.setattr(chunk_groups, "_SMALL_BYTES", small)
    shorten_waits(monkeypatch.setattr)
    rows = list(records(0, 12))
    rows[4:] = [row | {"score": float(row["prediction"])} for row in rows[4:]]
    expected = roc_auc_score(*([row[key] for row in rows] for key in ("label", "score")))
    for half in (range(6), range(6, 12)):
        for number in half:
            (tmp_path / f"{number}.jsonl").write_bytes(captures([rows[number]]) + b"\n")
        with open_pipeline(str(tmp_path)) as pipeline:
            followed = settle(pipeline)
    for snapshot in (followed, report(tmp_path)):
        assert snapshot.result("default", window=None).roc_auc == pytest.approx(expected)


def test_examples_and_later_refusals_name_their_own_file_and_line(tmp_path, together):
    def timed(rows):
        return csv(r | {"time": 4e9 if r["id"] == f"r{23 * ROWS + 4}" else 1.7e9} for r in rows)

    folder = write(tmp_path / "logs", ".csv", timed)
    with open_pipeline(str(folder)) as pipeline:
        (refused,) = settle(pipeline).rejections
        examples = pipeline.monitor.examples(None)["default"]
    assert together == [FILES]
    assert (refused.reason, refused.file, refused.line) == ("future_time", f"{folder}/23.csv", 6)
    shown = [each for mistake in examples.mistakes for each in mistake.examples]
    assert shown
    for each in shown:
        file, row = divmod(int(each.id[1:]), ROWS)
        assert (each.file, each.line) == (f"{folder}/{file}.csv", row + 2)


@pytest.mark.parametrize(
    ("ending", "form"), [(".jsonl", jsonl), (".csv", csv), (".parquet", parquet)]
)
@pytest.mark.parametrize("joined", [False, True])
def test_each_file_can_grow_and_be_edited_after_a_restart(
    tmp_path, monkeypatch, together, ending, form, joined
):
    shorten_waits(monkeypatch.setattr)
    edited = write(tmp_path / "edited", ending, form)
    sources, options = [str(edited)], {"where": ["region=a"]}
    if joined:
        (log := tmp_path / "log.jsonl").write_bytes(
            jsonl({"id": r["id"], "score": r["score"]} for r in records(0, FILES * ROWS + 5))
        )
        edited = write(edited, ending, lambda rows: form(map(as_label, rows)))
        sources, options = [str(log)], options | {"labels": str(edited)}

    def follow():
        with open_pipeline(*sources, **options) as pipeline:
            return settle(pipeline)

    before = follow()
    assert together == [FILES]
    shape = as_label if joined else dict
    for number in (7, 8):
        rows = [row | {"label": 1 - row["label"]} for row in rows_of(number)]
        random.Random(number).shuffle(rows)
        (edited / f"{number}{ending}").write_bytes(form(map(shape, rows)))
    more = [row | {"region": "a"} for row in records(FILES * ROWS, FILES * ROWS + 5)]
    (edited / f"9{ending}").write_bytes(form(map(shape, [*rows_of(9), *more])))
    after = follow()
    assert totals(after) == totals(report(*sources, **options))
    assert totals(after)[0] == totals(before)[0] + 5
    assert after.records.filtered == before.records.filtered > 0


def as_label(row):
    return {key: row[key] for key in ("id", "label", "region")}
