"""The extra keywords of an application's calls, as the fields of sampled rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.batch import Batch, Ints, Table
from streameval.causes import Sampler
from streameval.causes.fields import FieldColumns
from streameval.columns import headings, unwrapped

_CONTAINERS = (dict, list, np.ndarray)
_MOST_CELLS = 2**17  # that wait to be sampled
_MOST_LAYOUTS = 256


class CallFields:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._rows: dict[int, dict[str, Any]] = {}
        self._cells = 0
        self._containers: dict[tuple[str, ...], list[str]] = {}

    def add(self, row: int, fields: dict[str, Any], names: tuple[str, ...]) -> bool:
        """Keep one call's keywords. Returns whether it is time to sample them."""
        containers = self._containers.get(names)
        if containers is None:
            if len(self._containers) == _MOST_LAYOUTS:
                self._containers.clear()
            containers = [name for name in names if isinstance(fields[name], _CONTAINERS)]
            self._containers[names] = containers
        for name in containers:  # The caller may use the same one again.
            if isinstance(value := fields[name], _CONTAINERS):
                fields[name] = value.copy()
                self._cells += value.size if isinstance(value, np.ndarray) else len(value)
        self._rows[row] = fields
        self._cells += len(names)
        return self._cells >= _MOST_CELLS

    def sample_calls(self, batch: Batch) -> Batch:
        calls, cells, self._rows, self._cells = self._rows, self._cells, {}, 0

        def load(rows: Ints) -> Table:
            columns = FieldColumns(len(rows), self._sampler.fields)
            columns.add_records([calls.get(row, {}) for row in rows.tolist()])
            return columns.table()

        if not calls and batch.id is None:
            return batch
        return self._sampler.sample(batch, -(-cells // batch.size), load)

    def sample_columns(self, batch: Batch, fields: Mapping[str, Any]) -> Batch:
        """Each field is one value, a column, an array of rows, a data frame or a dict of those."""

        def load(rows: Ints) -> Table:
            columns = FieldColumns(len(rows), self._sampler.fields)
            for name, values in flat.items():
                if isinstance(values, list | tuple) and len(values) == batch.size:
                    columns.add(name, [values[row] for row in rows.tolist()])
                elif not np.ndim(values):
                    columns.add(name, [values] * len(rows))
                elif len(values) == batch.size:
                    columns.add(name, np.asarray(values)[rows].tolist())
            return columns.table()

        flat: dict[str, Any] = {}
        for name, values in fields.items():
            if isinstance(values, Mapping) or headings(values):
                keys = headings(values) or values
                flat |= {f"{name}.{key}": unwrapped(values[key], batch.size) for key in keys}
            else:
                flat[name] = unwrapped(values, batch.size)
        width = sum(np.shape(v)[-1] if getattr(v, "ndim", 0) > 1 else 1 for v in flat.values())
        return self._sampler.sample(batch, width, load) if flat and batch.size else batch
