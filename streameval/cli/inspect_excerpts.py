"""The text of a rejected record, for `inspect` alone.

A rejection holds only a reason, a file and a line, so that no record reaches a log or a report.
The text is looked up here, in the chunks that were just read.
"""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet

from streameval.batch import Chunk
from streameval.formats.syntax.parquet import open_parquet

MAX_CHARACTERS = 500


def excerpt(chunks: Iterable[Chunk], file: str, line: int | None) -> str | None:
    for chunk in chunks:
        if chunk.file == file and line is not None and line >= chunk.first_line:
            text = _arrow_row(chunk, line) or _line(chunk.data, line - chunk.first_line)
            if text:
                return text[:MAX_CHARACTERS] + "…" * (len(text) > MAX_CHARACTERS)
    return None


def _line(data: bytes, position: int) -> str:
    rest = b"".join(data.split(b"\n", position)[position:])[: 4 * MAX_CHARACTERS + 4]
    line = rest.partition(b"\n")[0].strip()
    # An indented record goes on below its opening brace.
    return (b" ".join(rest.split()) if line == b"{" else line).decode(errors="replace")


def _arrow_row(chunk: Chunk, row: int) -> str | None:
    if chunk.table:
        return "".join(map(str, chunk.table.slice(row - chunk.first_line, 1).to_pylist()))
    if chunk.path or chunk.data.startswith(b"PAR1"):
        with suppress(pa.ArrowException, OSError, ValueError):
            file = pyarrow.parquet.ParquetFile(open_parquet(chunk.path or chunk.data))
            for batch in file.iter_batches(1024):
                if row <= batch.num_rows:
                    return str(batch.slice(row - 1, 1).to_pylist()[0])
                row -= batch.num_rows
    return None
