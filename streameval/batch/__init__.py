"""Rows as columns, and the ways to gather, group and bucket them."""

from streameval.batch.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    Rows,
    as_range,
    bincount,
    group_rows,
    order_of,
    recode,
)
from streameval.batch.batch import JOIN_ID, LIST_COLUMNS, NAME_COLUMNS, NUMBER_COLUMNS, Batch
from streameval.batch.bit_lists import BitLists
from streameval.batch.buckets import WINDOW_BUCKETS, bucket_of, split_buckets
from streameval.batch.buffer import BatchBuffer
from streameval.batch.lists import NameLists
from streameval.batch.names import OVERFLOW, NameDictionary, Names
from streameval.batch.readings import CHUNK_BYTES, Chunk, FilePart, Origin, Reading
from streameval.batch.table import Matrix, Sparse, Table

__all__ = [
    "CHUNK_BYTES",
    "JOIN_ID",
    "LIST_COLUMNS",
    "NAME_COLUMNS",
    "NUMBER_COLUMNS",
    "OVERFLOW",
    "WINDOW_BUCKETS",
    "Array",
    "Batch",
    "BatchBuffer",
    "BitLists",
    "Chunk",
    "FilePart",
    "Floats",
    "Ints",
    "Mask",
    "Matrix",
    "NameDictionary",
    "NameLists",
    "Names",
    "Origin",
    "Reading",
    "Rows",
    "Sparse",
    "Table",
    "as_range",
    "bincount",
    "bucket_of",
    "group_rows",
    "order_of",
    "recode",
    "split_buckets",
]
