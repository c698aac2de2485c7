import numpy as np
import pytest

from streameval.batch.names import OVERFLOW, NameDictionary, Names


def column(values):
    return Names.folded(np.arange(len(values)), values)


@pytest.mark.parametrize("size", [2, 126, 127, 128, 40_000])
def test_codes_decode_to_their_names_as_the_dictionary_outgrows_each_type(size):
    dictionary, names = NameDictionary(), [str(n) for n in range(size)]
    batches = [names[:2], names[::-1], [None, names[-1]], [names[-1], names[0]], names[:2]]
    for batch in batches:
        codes = dictionary.encode(column(batch))
        assert dictionary.decode(codes).to_list() == batch
        assert (codes + 1).min() >= 0


def test_a_full_dictionary_keeps_its_codes_and_spends_none_on_unused_names():
    dictionary = NameDictionary(["cat"], limit=2)
    codes = dictionary.encode(column(["unused", "dog", "eel", "cat"])[1:])
    assert (codes.tolist(), dictionary.names) == ([1, OVERFLOW, 0], ["cat", "dog"])
