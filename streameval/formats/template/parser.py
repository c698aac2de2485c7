"""JSON lines that differ only in their values, read in bulk without holding the interpreter lock.

Most logs come from one line of code, so most lines fit one template. A line is taken here only if
its fixed text is the template's, byte for byte, and each gap holds one valid JSON value with no
escape in it. Such a line is valid JSON with the template's keys, so the result is the general
parser's. Every other line is left to that parser.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, Ints, Mask, Rows
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.table import Numbers, RecordTable, example_of
from streameval.formats.template.block import (
    ANY,
    QUOTE,
    LineBlock,
    is_digit,
    mismatches,
    starts_a_number,
)
from streameval.formats.template.layout import Place, Run, Template, typical
from streameval.utils.limits import MAX_RECORD_BYTES

_LEAST_SHARE = 0.1  # of the lines
_PROBES = 256
_FIXED_WIDTH_SHARE = 0.97
_MAX_FIXED_WIDTH_BYTES = 64
_MAX_UNUSED_GAPS = 64


def read(
    data: bytes, lines: Floats, matters: Callable[[str], bool] = lambda key: True
) -> tuple[RecordTable | None, bytes, Floats]:
    """The lines that fit the template of a typical one, and the other lines with their numbers."""
    if (found := typical(data)) is None or _unused_gaps(found[0], matters) > _MAX_UNUSED_GAPS:
        return None, data, lines
    block = LineBlock(data, len(lines))
    rows = np.flatnonzero(_plausible(block, found[0]))
    if _LEAST_SHARE * len(lines) > len(rows):
        return None, data, lines
    walk = _Walk(block, rows, *found)
    if len(rows) == len(lines) and walk.fits.all():
        return walk.table(lines), b"", lines[:0]
    if _LEAST_SHARE * len(lines) > len(rows := rows[walk.fits]):
        return None, data, lines
    rest = np.delete(np.arange(len(lines)), rows)
    return walk.table(lines[rows]), block.lines(rest), lines[rest]


def _plausible(block: LineBlock, template: Template) -> Mask:
    """Lines too short for the template are left out, so a walk's memory follows the block's."""
    shortest = np.frombuffer(b"0".join(template.pieces), np.uint8)
    lengths = np.diff(block.bounds)
    plausible: Mask = (lengths >= len(shortest)) & (lengths <= MAX_RECORD_BYTES)
    plausible &= block.controls == np.count_nonzero(shortest < ord(" "))
    if b"\\" in block.data:
        plausible &= block.per_line(ord("\\")) == 0
    return plausible


def _unused_gaps(template: Template, matters: Callable[[str], bool]) -> int:
    """The values inside such things as embeddings. Here each is checked; msgspec skips them."""
    sizes = {path: end.piece - start.piece for path, (start, end, _) in template.values.items()}
    bulky = {path: size for path, size in sizes.items() if size > 1}
    used = sum(size for path, size in bulky.items() if matters(path.rpartition(".")[2]))
    return sum(bulky.get(key, 0) for key in template.keys) - used


class _Walk:
    """Some lines of a block, followed through a template from left to right.

    Seeking where a value ends is the main cost. So a value that has one width on nearly every line
    is taken for part of the fixed text, and the few lines that differ are given up.
    """

    def __init__(
        self, block: LineBlock, rows: Ints, template: Template, example: tuple[bytes, ...]
    ) -> None:
        self._block, self._template = block, template
        which = slice(None) if len(rows) == len(block.bounds) - 1 else rows
        self._line_starts, self._line_ends = block.bounds[:-1][which], block.bounds[1:][which]
        self.fits: Mask = np.ones(len(rows), bool)
        # What must come next on each line, and from where.
        self._starts, self._pattern = self._line_starts, template.pieces[0]
        # Where each piece outside a run begins: so far past these starts.
        self._pieces = {0: (self._starts, 0)}
        # The text of fixed-width values, by gap: where it is, and then what it is.
        self._unfetched: dict[int, slice] = {}
        self._fixed_width: dict[int, NDArray[np.void]] = {}
        self._runs: dict[int, tuple[Ints, Ints]] = {}  # their gaps' starts and ends, in columns
        gap = 0
        while gap < len(template.pieces) - 1:
            if run := template.runs.get(gap):
                self._runs[gap] = self._pass_run(run)
                gap += len(run.commas)
            elif self._has_fixed_width(example[gap], template.pieces[gap + 1]):
                self._unfetched[gap] = self._pass_fixed_width(example[gap])
            else:
                self._pass_any()
            gap += 1
            self._pieces[gap] = self._starts, len(self._pattern)
            self._pattern += template.pieces[gap]
        self.fits &= self._compare() == self._line_ends

    def _has_fixed_width(self, value: bytes, next_piece: bytes) -> bool:
        quoted = value[0] == QUOTE
        if not (2 < len(value) <= _MAX_FIXED_WIDTH_BYTES if quoted else len(value) == 1):
            return False
        probes = self._starts[:: len(self._starts) // _PROBES + 1] + len(self._pattern)
        first = self._block.at(probes)
        alike = (first == QUOTE) if quoted else is_digit(first)
        alike &= self._block.at(probes + len(value)) == next_piece[0]
        return bool(np.count_nonzero(alike) >= _FIXED_WIDTH_SHARE * len(probes))

    def _pass_fixed_width(self, value: bytes) -> slice:
        quote = b'"' if value[0] == QUOTE else b""
        start, width = len(self._pattern) + len(quote), len(value) - 2 * len(quote)
        self._pattern += quote + ANY * width + quote
        return slice(start, start + width)

    def _pass_any(self) -> None:
        starts = self._compare()
        widths = self._block.value_widths(starts)
        self.fits &= widths > 0
        self._starts, self._pattern = starts + widths, b""

    def _pass_run(self, run: Run) -> tuple[Ints, Ints]:
        first = self._compare()
        pieces = self._block.commas_from(first, len(run.commas)) - run.commas
        stretches = self._block.stretches(pieces.ravel(), len(run.pattern) // len(run.commas))
        self.fits[mismatches(stretches.reshape(len(first), -1), run.pattern)] = False
        starts = np.column_stack([first, pieces + run.lengths])
        widths = self._block.value_widths(starts.ravel()).reshape(starts.shape)
        ends = starts + widths
        self.fits &= (ends[:, :-1] == pieces).all(axis=1) & widths.all(axis=1)
        self._starts, self._pattern = ends[:, -1], b""
        return starts, ends

    def _compare(self) -> Ints:
        """Hold each line to the pattern, and give where that ends."""
        stretches = self._block.stretches(self._starts, len(self._pattern))
        self.fits[mismatches(stretches, self._pattern)] = False
        for gap, span in self._unfetched.items():
            width = span.stop - span.start
            self._fixed_width[gap] = cells = stretches[:, span].view(f"V{width}")[:, 0].copy()
            text = cells.view(np.uint8)
            if self._pattern[span.start - 1] != QUOTE:
                self.fits &= is_digit(text)
            elif (quotes := text == QUOTE).any():
                self.fits[np.flatnonzero(quotes) // width] = False
        self._unfetched = {}
        return self._starts + len(self._pattern)

    def table(self, lines: Floats) -> RecordTable:
        """The lines that fit, which have these numbers."""
        kept = slice(None) if len(lines) == len(self.fits) else np.flatnonzero(self.fits)
        data, values = self._block.data, self._template.values

        def load(path: str) -> Array | None:
            if path not in values:
                return None
            start, end, _ = values[path]
            if end.offset or start.piece not in self._fixed_width:
                return json_values.text_at(data, self._at(start, kept), self._at(end, kept), True)
            return arrays.of_one_width(self._fixed_width[start.piece][kept])

        def numbers(path: str) -> Numbers | None:
            if path not in values:
                return None
            start, end, keys = values[path]
            if end.offset and len(keys) < 2:
                return None
            first, last = (each[kept].ravel() for each in self._gaps(start.piece, len(keys) or 1))
            if starts_a_number(self._block.at(first)).all():
                return Numbers(keys, arrays.span_numbers(data, first, last))
            if not keys:
                return None
            return Numbers(keys, convert.numbers(json_values.text_at(data, first, last)))

        def texts(picked: Iterable[int]) -> list[bytes]:
            rows = list(picked)
            bounds = zip(starts[rows].tolist(), ends[rows].tolist(), strict=True)
            return [data[start:end] for start, end in bounds]

        def json_array(picked: Ints, keys: Sequence[str]) -> bytes:
            rows = picked if isinstance(kept, slice) else kept[picked]
            first = self._at_each([values[key].start for key in keys], rows)
            last = self._at_each([values[key].end for key in keys], rows)
            # Each value is taken with the byte after it, which then becomes a comma.
            cells = arrays.spans(data, first.ravel(), last.ravel() + 1)
            text = arrays.content(cells).copy()
            text[(bounds := arrays.offsets(cells))[1:] - 1] = ord(",")
            return b"[%s]" % text[: bounds[-1] - 1].tobytes()

        starts, ends = self._line_starts[kept], self._line_ends[kept]
        example = example_of(map(json_values.parse, texts((0, len(lines) // 2, -1))))
        keys = self._template.keys
        return RecordTable(
            lines, keys, load, example, numbers=numbers, texts=texts, json_array=json_array
        )

    def _at(self, place: Place, rows: Rows = slice(None)) -> Ints:
        if place.piece in self._pieces:
            starts, offset = self._pieces[place.piece]
            return starts[rows] + (offset + place.offset)
        first = max(gap for gap in self._runs if gap < place.piece)
        return self._runs[first][1][rows, place.piece - 1 - first] + place.offset

    def _at_each(self, places: Sequence[Place], rows: Ints) -> Ints:
        """A column for each place. For a few rows of many fields, it is quicker than `_at`."""
        starts = np.empty((len(rows), len(self._template.pieces)), np.int64)
        for first, (_, ends) in self._runs.items():
            starts[:, first + 1 : first + 1 + ends.shape[1]] = ends[rows]
        for piece, (own, offset) in self._pieces.items():
            starts[:, piece] = own[rows] + offset
        pieces, offsets = zip(*places, strict=True)
        return np.asarray(starts[:, pieces] + offsets)

    def _gaps(self, first: int, count: int) -> tuple[Ints, Ints]:
        """The starts and ends of so many gaps, in columns."""
        for gap, (starts, ends) in self._runs.items():
            if gap <= first <= gap + starts.shape[1] - count:
                columns = slice(first - gap, first - gap + count)
                return starts[:, columns], ends[:, columns]
        gaps, pieces = range(first, first + count), self._template.pieces
        return (
            np.column_stack([self._at(Place(gap, len(pieces[gap]))) for gap in gaps]),
            np.column_stack([self._at(Place(gap + 1, 0)) for gap in gaps]),
        )
