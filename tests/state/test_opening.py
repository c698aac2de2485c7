from contextlib import ExitStack
from itertools import permutations

import pytest

from streameval.errors import StateError
from streameval.state import LIBRARY, SPARK, WATCH, open_state


@pytest.mark.parametrize(("first", "second"), list(permutations([WATCH, LIBRARY, SPARK], 2)))
def test_a_folder_names_its_owner_and_is_unlocked_after_refusing(tmp_path, first, second):
    with ExitStack() as stack:
        open_state(stack, tmp_path, first)[0].commit({first.key: b"manifest"})
    with pytest.raises(StateError, match=f"belongs to {first.name}"), ExitStack() as stack:
        open_state(stack, tmp_path, second)
    with ExitStack() as stack:
        assert open_state(stack, tmp_path, first)[1] == {first.key: b"manifest"}
