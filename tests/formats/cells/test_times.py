from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.formats.reading import read

MOMENT = 1741083306.5  # 2025-03-04 10:15:06.5 UTC
SPELLINGS = [
    *("2025-03-04T10:15:06.5Z", "2025-03-04T11:15:06.500000000+01:00", "2025-03-04T10:15:06.5"),
    *("2025-03-04 10:15:06.5", "2025-03-04 10:15:06.5 UTC", "2025-03-04 10:15:06,500"),
    *("2025-03-04 05:15:06.5-05", "2025-03-04 11:15:06.5 +0100", "2025/3/4 10:15:06.5"),
    *("20250304T101506.5Z", " 2025-03-04T10:15:06.5z "),
    *(MOMENT, "1741083306.5", 1741083306500, 1741083306500000, 1741083306500000000),
]


def times(*values, field="timestamp", **options):
    return read([{"label": 1, "prediction": 1, field: value} for value in values], **options)


@pytest.mark.parametrize("value", SPELLINGS)
def test_every_spelling_of_a_time(value):
    assert times(value)["time"] == pytest.approx([MOMENT], abs=1e-6)


@pytest.mark.parametrize("first", range(len(SPELLINGS)))
def test_spellings_may_be_mixed_with_each_other_and_with_junk(first):
    outcome = times(SPELLINGS[first], *SPELLINGS, None, "soon", "2025-13-45T00:00:00Z")
    assert outcome["time"][:-3] == pytest.approx([MOMENT] * (len(SPELLINGS) + 1), abs=1e-6)
    assert (outcome["time"][-3:], outcome.ignored) == ([None] * 3, {"bad_time": 2})


@pytest.mark.parametrize(
    "value",
    [
        "04 Mar 2025 10:15:06",
        "March 4, 2025 10:15:06",
        "04/Mar/2025:11:15:06 +0100",
        "Tue, 04 Mar 2025 10:15:06 GMT",
    ],
)
def test_a_named_month_is_not_ambiguous(value):
    assert times(value)["time"] == [int(MOMENT)]


@pytest.mark.parametrize("separator", ["-", "/"])
def test_the_timezone_applies_only_to_times_without_one(separator):
    local = [day.replace("-", separator) + " 12:00" for day in ("2025-01-15", "2025-07-15")]
    outcome = times(*local, "2025-07-15T12:00Z", 1752580800, timezone="Europe/Berlin")
    assert outcome["time"] == [1736942400 - 3600, 1752580800 - 7200, 1752580800, 1752580800]


def test_a_day_and_month_that_could_swap_need_a_layout():
    outcome = times("04/03/2025 10:15", every="1d")
    assert (outcome["time"], outcome.ignored) == ([None], {"bad_time": 1})
    assert "--time-format" in outcome.problem
    assert times("04/03/2025 10:15", time_format="%d/%m/%Y %H:%M")["time"] == [1741083300]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    ("layout", "given"),
    [
        ("%d.%m.%Y %H:%M:%S", False),
        ("%m/%d/%Y %I:%M:%S %p", False),
        ("%d/%b/%Y:%H:%M:%S %z", False),
        ("%a, %d %b %Y %H:%M:%S.%f", False),
        ("%d %m %Y %H:%S:%M", True),
        ("%H:%M:%S on %d %m %Y", True),
    ],
)
def test_many_times_are_read_as_each_alone_across_changes_of_the_clocks(zone, layout, given):
    starts = (1743292800, 1759573800, 1761436800)  # just before the two zones' changes
    seconds = [start + step for start in starts for step in range(0, 8 * 3600, 397)]
    texts = [datetime.fromtimestamp(each, ZoneInfo(zone)).strftime(layout) for each in seconds]
    moments = [datetime.strptime(text, layout) for text in texts]
    wanted = [each.replace(tzinfo=each.tzinfo or ZoneInfo(zone)).timestamp() for each in moments]
    options = {"time_format": layout} if given else {}
    found = times(*texts, "day 0 10:15:06", timezone=zone, **options)
    assert found["time"] == [*wanted, None]


def test_a_latency_called_time_is_not_1970():
    assert times(0.023, MOMENT, field="time")["time"] == [None, MOMENT]
    assert times(0.023, field="time", time_field="time")["time"] == [0.023]


def test_a_spreadsheets_day_number_is_not_1970():
    assert "spreadsheet" in times(45720.4166666667, every="1d").problem


def test_a_compact_date_is_a_date():
    assert times(20250304, field="date")["time"] == [1741046400]
    assert times(20250304101506)["time"] == [int(MOMENT)]


def test_the_records_own_time_beats_the_shippers():
    record = {"label": 1, "prediction": 1, "date": 2e9, "log_time": 2e9, "timestamp": MOMENT}
    assert read([record])["time"] == [MOMENT]
