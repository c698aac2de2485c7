import pyarrow as pa
import pytest

from streameval.batch.hashing import hash_texts

IDS = ["7", "1234567", "12345678", "123456789", "é" * 9, "a" * 8 + "b" * 8, "b" * 8 + "a" * 8]


@pytest.mark.parametrize("others", [[], [None], ["x" * 40], IDS])
def test_the_hash_of_an_id_does_not_depend_on_its_batch(others):
    alone = [int(hash_texts(pa.array([each]))[0]) for each in IDS]
    assert len({0, *alone}) == len(IDS) + 1
    assert hash_texts(pa.array([*others, *IDS])[len(others) :]).tolist() == alone
    assert hash_texts(pa.array([*IDS, *others])).tolist()[: len(IDS)] == alone
