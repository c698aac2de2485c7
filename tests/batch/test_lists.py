import numpy as np
import pytest

from streameval.batch.bit_lists import BitLists
from streameval.batch.lists import NameLists


@pytest.mark.parametrize("kind", [NameLists, BitLists])
@pytest.mark.parametrize("width", [1, 8, 9, 32, 33, 64, 65])
def test_lists_hold_what_their_mask_does(kind, width):
    random = np.random.default_rng(width)
    mask, weight = random.random((200, width)) < 0.2, random.random(200)
    names = tuple(f"tag{n}" for n in range(width))
    lists = kind.of_mask(np.asfortranarray(mask), names)
    for rows in (slice(None), slice(3, 90, 2), np.array([7, 7, 0]), mask[:, 0]):
        part = lists[rows]
        assert part.to_list() == [np.array(names)[row].tolist() for row in mask[rows]]
        assert part.sizes().tolist() == mask[rows].sum(axis=1).tolist()
        assert part.totals(None).tolist() == mask[rows].sum(axis=0).tolist()
        assert part.totals(weight[rows]) == pytest.approx(weight[rows] @ mask[rows])


def test_a_hash_depends_on_the_names_and_only_if_asked_on_their_order():
    mask = np.array([[1, 1], [1, 0], [0, 0]], bool)
    first, second = NameLists.of_mask(mask, ("a", "b")), NameLists.of_mask(mask, ("b", "a"))
    assert (first.hashes() == second.hashes()).tolist() == [True, False, True]
    assert (first.hashes(True) == second.hashes(True)).tolist() == [False, False, True]
