import numpy as np
import pytest

from streameval.formats.cells.arrays import distinct, rare_positions, text_column


@pytest.mark.parametrize("least_gap", [1, 7, 8, 15, 16, 32, 63, 64, 2000])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_rare_positions_at_any_spacing(least_gap, count):
    places = np.random.default_rng(0).integers(least_gap, least_gap + 5, count).cumsum() - least_gap
    marks = np.zeros(places.max(initial=-1) + 1, bool)
    marks[places] = True
    assert rare_positions(marks).tolist() == places.tolist()


def test_a_column_of_the_highest_byte():
    codes, values = distinct(text_column([b"\xff"] * 2))
    assert (codes.tolist(), values.to_pylist()) == ([0, 0], [b"\xff"])
