"""Many histograms in one pair of arrays are what each would be by itself."""

import numpy as np
import pytest

from streameval.summary import Histograms
from streameval.utils import codec

CLASSES, ROWS, BINS = 300, 200, 64
NAMES = tuple(f"class {at}" for at in range(CLASSES))


def plain(histograms):
    return {n: (h.keys.tolist(), h.counts.tolist(), h.shift) for n, h in histograms.items()}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["shares", "tied", "any size", "some tied"])
@pytest.mark.parametrize("block_cells", [5000, 1 << 17])
def test_merging_retracting_and_storing_agree_with_each_class_alone(
    shape, weighted, block_cells, monkeypatch
):
    monkeypatch.setattr("streameval.summary.histogram._BLOCK_CELLS", block_cells)
    random = np.random.default_rng(0)
    scores = random.random((CLASSES, ROWS))
    scores = {
        "shares": scores**4,
        "tied": scores.round(1),
        "any size": (scores - 0.5) * 10.0 ** random.integers(-300, 300, scores.shape),
        "some tied": np.where(np.arange(CLASSES)[:, None] % 2, scores, scores.round(1)),
    }[shape]
    positive = random.random(scores.shape) < 0.3
    weight = random.integers(1, 5, ROWS).astype(float) if weighted else None

    def of(classes, rows):
        own = None if weight is None else weight[rows]
        return Histograms.of(
            NAMES[classes], scores[classes, rows], positive[classes, rows], own, BINS
        )

    every, backwards = slice(None), slice(None, None, -1)
    parts = [of(every, slice(3)), of(backwards, slice(3, 120)), of(every, slice(120, None))]
    parts = [Histograms.from_plain(codec.decode(codec.encode(p.to_plain()))) for p in parts]
    merged = Histograms.merge(parts, BINS)
    alone = [of(slice(at, at + 1), every) for at in range(CLASSES)]
    assert plain(merged) == plain(Histograms.concat(alone))
    assert merged.sizes.max() <= BINS

    rest = Histograms.merge([merged, of(slice(0, None, 2), every).negated()], BINS)
    rest = Histograms.merge([Histograms.from_plain(rest.to_plain())], BINS)
    assert not rest.sizes[::2].any()
    assert list(plain(rest).items())[1::2] == list(plain(merged).items())[1::2]


@pytest.mark.parametrize("decimals", [2, 17])
def test_many_small_parts_give_the_histogram_of_the_whole(decimals):
    random = np.random.default_rng(1)
    scores, positive = random.random((3, 2000)).round(decimals), random.random((3, 2000)) < 0.5
    whole = Histograms.of(NAMES[:3], scores, positive, None, 128)
    pieces = zip(np.hsplit(scores, 20), np.hsplit(positive, 20), strict=True)
    parts = [Histograms.of(NAMES[:3], *piece, None, 128) for piece in pieces]
    assert plain(Histograms.merge(parts, 128)) == plain(whole)
    assert plain(whole.within(40)) == plain(Histograms.of(NAMES[:3], scores, positive, None, 40))
