"""What an HTML report holds."""

import json

import pytest

from streameval.errors import SettingsError
from streameval.web import report
from tests.samples import drifting_records, report_data, reported
from tests.web.browser.pages import daily_records


def test_every_period_opens_and_long_lists_keep_their_weakest_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "TABLE_ROWS", 210 * 10)
    records = [
        {"timestamp": 1_704_067_200 + day * 86_400, "shop": shop, "label": 1}
        | {"prediction": int(shop != day % 12)}
        for day in range(210)
        for shop in range(12)
    ]
    report.write_html(reported(tmp_path, records, every="1d", by="shop"), tmp_path / "r.html")
    (model,) = json.loads(report_data(tmp_path / "r.html"))["models"]
    assert len(model["total"]["slices"]) == 12
    periods = model["timeline"]["periods"]
    assert [each["slices"][0][0] for each in periods] == [["shop", str(n % 12)] for n in range(210)]
    assert {(len(each["slices"]), each["slice_count"]) for each in periods} == {(10, 12)}


def test_very_many_periods_keep_the_tiles_intervals_but_no_thresholds(tmp_path, monkeypatch):
    snapshot, periods = reported(tmp_path, daily_records(range(2)), every="1d"), []
    for limit in (2, 1):
        monkeypatch.setattr(report, "MAX_FULL_PERIODS", limit)
        report.write_html(snapshot, tmp_path / "r.html")
        (model,) = json.loads(report_data(tmp_path / "r.html"))["models"]
        assert model["total"]["cuts"]
        periods.append(model["timeline"]["periods"][0])
    full, brief = periods
    assert (len(full["cuts"]), brief["cuts"], brief["metrics"]) == (1, [], full["metrics"])
    tiles = ("accuracy", "f1_macro", "f1_micro", "roc_auc", "precision_binary", "recall_binary")
    assert brief["intervals"] == {key: full["intervals"][key] for key in tiles}


def test_a_report_that_cannot_be_written_names_the_cause(tmp_path):
    with pytest.raises(SettingsError, match=r"cannot write --html .*No such file"):
        report.write_html(reported(tmp_path, drifting_records(2)), tmp_path / "absent" / "r.html")
