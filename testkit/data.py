"""Where other people's data sets are read from. They are not part of this repository."""

import os
from pathlib import Path

_BESIDE_REPOSITORY = Path(__file__).parents[2] / "shared" / "data"
DATA = Path(os.environ.get("STREAMEVAL_TEST_DATA", _BESIDE_REPOSITORY))
