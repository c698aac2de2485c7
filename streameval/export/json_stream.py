"""`Snapshot.to_dict` as JSON in pieces, since at the limits the whole is gigabytes."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice

from msgspec.json import encode

from streameval.result import Result
from streameval.snapshot import Snapshot

_CELLS_PER_PIECE = 10_000


def json_pieces(snapshot: Snapshot, results: Iterable[Result], **more: object) -> Iterator[bytes]:
    """Holds one result's figures at a time, and only part of its confusion matrix."""
    before, _, after = encode(snapshot.to_dict([]) | more).partition(b'"results":[]')
    yield before + b'"results":['
    for number, shared in enumerate(results):
        result = copy(shared)  # A result caches its figures for as long as its snapshot lives.
        fields = encode(result.to_dict(confusion=False)).removesuffix(b"}")
        yield b'%s%s,"confusion":[' % (b"," if number else b"", fields)
        cells, separator = result.confusion_cells(), b""
        while piece := list(islice(cells, _CELLS_PER_PIECE)):
            yield separator + encode(piece)[1:-1]
            separator = b","
        yield b"]}"
    yield b"]" + after
