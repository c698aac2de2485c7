"""Text values as short hashes. A value's own text is kept only once it has proved common."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from xxhash import xxh32_intdigest

from streameval.batch import Array, Matrix, Names
from streameval.causes.fields import OTHER
from streameval.utils.limits import MIN_ROWS_TO_NAME

_MAX_NAMED = 256  # in one field
_MAX_COUNTED = 2048


class CommonValues:
    def __init__(self, names: Mapping[str, Mapping[int, str]] | None = None) -> None:
        # By field, then hash. The inner dicts are replaced, never changed, so threads share them.
        self.names = dict(names or {})
        self.changed = False
        self._counts: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def encode(self, texts: Mapping[str, Names]) -> Matrix:
        columns = [self._encode(field, column) for field, column in texts.items()]
        return Matrix(np.array(columns, np.float32).T.copy(), tuple(texts))

    def _encode(self, field: str, column: Names) -> Array:
        # A float32 holds 24 bits exactly.
        hashes = [xxh32_intdigest(name.encode()) >> 8 for name in column.values]
        known, counts, new = self.names.get(field, {}), self._counts[field], dict[int, str]()
        for hash, name, count in zip(hashes, column.values, column.counts(), strict=True):
            if hash not in known and name != OTHER:
                counts[hash] += count
                if counts[hash] >= MIN_ROWS_TO_NAME and len(known) + len(new) < _MAX_NAMED:
                    new[hash] = name
        if new:
            self.names[field], self.changed = {**known, **new}, True
        if len(counts) > _MAX_COUNTED:
            self._counts[field] = Counter(dict(counts.most_common(_MAX_COUNTED // 8)))
        return column.lookup(hashes, np.nan)

    def decode(self, texts: Matrix) -> dict[str, Names]:
        decoded = {}
        for field, column in zip(texts.names, texts.values.T, strict=True):
            hashes, codes = np.unique(np.nan_to_num(column, nan=-1), return_inverse=True)
            known = {-1: None, **self.names.get(field, {})}
            decoded[field] = Names.folded(codes, [known.get(h, OTHER) for h in hashes.tolist()])
        return decoded

    def keep_only(self, texts: Matrix | None) -> None:
        """Forget the values that no row has any more."""
        columns = dict(zip(texts.names, texts.values.T, strict=True)) if texts else {}
        for field in self._counts.keys() - columns.keys():
            del self._counts[field]
        self.names = {
            field: {hash: name for hash, name in names.items() if hash in used}
            for field, names in self.names.items()
            if field in columns and (used := set(np.unique(columns[field]).tolist()))
        }
        self.changed = True
