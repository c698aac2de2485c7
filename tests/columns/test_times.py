import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval.columns import unwrapped
from streameval.columns.times import from_local, times, to_local

MOMENTS = pd.DatetimeIndex(["2026-01-15 12:00:00", None, "2026-07-15 12:00:00"], tz="Asia/Tokyo")
SECONDS = [1768446000, np.nan, 1784084400]


CONTAINERS = [
    list,
    pd.Series,
    pl.Series,
    pa.array,
    lambda values: pl.DataFrame({"time": values}),
    lambda values: pa.table({"time": values}),
    lambda values: pa.array(values).dictionary_encode(),
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_time_with_a_zone_keeps_it(container):
    np.testing.assert_array_equal(times(unwrapped(container(MOMENTS)), "America/New_York"), SECONDS)


@pytest.mark.parametrize("container", [*CONTAINERS, np.asarray])
def test_a_time_with_no_zone_is_local(container):
    np.testing.assert_array_equal(
        times(unwrapped(container(MOMENTS.tz_localize(None))), "Asia/Tokyo"), SECONDS
    )


@pytest.mark.parametrize("unit", [1, 1e3, 1e6, 1e9])
def test_epoch_times_are_read_in_any_unit(unit):
    np.testing.assert_allclose(times(np.array(SECONDS) * unit), SECONDS, rtol=1e-15)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_a_year_of_local_times_matches_pandas(zone):
    epoch = np.arange(1767225600, 1798761600, 1_700)
    clocks = pd.to_datetime(epoch, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    local = to_local(epoch.astype(float), zone)
    np.testing.assert_array_equal(local, clocks.as_unit("s").asi8)
    earlier = clocks.tz_localize(zone, ambiguous=np.ones(len(epoch), bool))
    np.testing.assert_array_equal(from_local(local, zone), earlier.as_unit("s").asi8)
