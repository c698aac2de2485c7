"""The names of slices' entries, and the upgrade of a state that has entries for each slice."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streameval.batch import Batch
from streameval.status import Slice
from streameval.summary import Summary
from streameval.summary.histogram import GROUPS
from streameval.summary.stack import GROUP, SummaryStack
from streameval.utils import codec
from streameval.utils.codec import Changes

VALUES = "values"  # for each field, its values in the order of their groups


def stack_name(field: str, number: int) -> str:
    return f"stack {number} {field}"


def stacked(entries: Mapping[str, bytes]) -> Changes:
    """The changes that put the entries of single slices into stacks."""
    changes: Changes = {}
    fields: defaultdict[str, dict[str, Mapping[str, bytes]]] = defaultdict(dict)
    for name, stored in codec.unnest(entries).items():
        if name.startswith("["):
            key = msgspec.json.decode(name, type=Slice)
            fields[key.field][key.value] = stored
            changes |= codec.nest(name, dict.fromkeys(stored))
    for field, by_value in fields.items():
        changes |= codec.nest(VALUES, codec.nest(field, {"": codec.encode(list(by_value))}))
        slices = list(by_value.values())
        for number, first in enumerate(range(0, len(slices), GROUPS)):
            changes |= codec.nest(stack_name(field, number), _stack(slices[first : first + GROUPS]))
    return changes


def _stack(slices: Sequence[Mapping[str, bytes]]) -> Changes:
    by_key: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
    for group, stored in enumerate(slices):
        for key, data in stored.items():
            by_key[key][group] = data
    changes: Changes = {}
    for key, by_group in by_key.items():
        if key.endswith("/since"):
            changes[key] = max(by_group.values(), key=codec.decode)
        elif "rows/" in key:  # Parts with one number join up, which keeps each slice's order.
            parts = {group: Batch.from_plain(codec.decode(d)) for group, d in by_group.items()}
            rows = [p.replace(**{GROUP: np.full(p.size, g, np.int8)}) for g, p in parts.items()]
            changes[key] = codec.encode(Batch.concat(rows).to_plain())
        else:
            summaries = {group: Summary.from_bytes(data) for group, data in by_group.items()}
            changes[key] = SummaryStack.of_summaries(summaries).to_bytes()
    return changes
