"""PostgreSQL, through psycopg. The server writes each row as one text, which is hashed as it is.

That is JSON, which can spell every type. A row of plain types comes in the server's own form for
records instead, which takes a third of the time to write and is a dialect of CSV.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from streameval.batch import Chunk
from streameval.errors import SettingsError
from streameval.sources.sql.database import (
    FetchedRows,
    Transaction,
    column,
    in_blocks,
    json_chunk,
    select,
)
from streameval.sources.sql.query import ONLY_READS, BadQuery, SqlQuery, Unavailable

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.types.string import ByteaBinaryLoader
except ImportError:
    raise SettingsError('postgresql:// needs psycopg; install "streameval[postgres]"') from None

# The URL may change these. Without them, a server that vanishes would hold a read for hours.
_DEFAULTS = {
    "fallback_application_name": "streameval",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
# Floats keep every digit, a scan starts at the first row and not where another scan is, and the
# plan is for all of a cursor's rows, not for its first tenth.
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL DateStyle = ISO;
    SET LOCAL extra_float_digits = 3;
    SET LOCAL synchronize_seqscans = off;
    SET LOCAL cursor_tuple_fraction = 1
"""
_JSON = "row_to_json(streameval_row.*)"
_RECORD = "ROW(NULL, streameval_row.*, NULL)"  # so that its brackets are cells of their own
_TEXT_TYPES = ("text", "varchar", "bpchar", "uuid", "numeric", "date", "timestamp", "timestamptz")
_PLAIN_TYPES = {
    psycopg.adapters.types[name].oid: kind
    for kind, names in {
        pa.bool_(): ("bool",),
        pa.int64(): ("int2", "int4", "int8"),
        pa.float64(): ("float4", "float8"),
        pa.string(): _TEXT_TYPES,
    }.items()
    for name in names
}
# Any role may see these. They include transactions that have fixed now() but not yet written.
_OPEN_TRANSACTIONS = """
    SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND datname = current_database() AND pid <> pg_backend_pid()
"""
# SQLSTATE codes: a syntax error, a write inside WITH, and any other write.
_NOT_ONE_SELECT = ("42601", "0A000", "25006")
_WORTH_WAITING = ("42P01", "42501")  # for the table, or for the right to read it
_BAD_NAME_OR_TYPE, _BAD_VALUE = "42", "22"


class Postgres:
    def __init__(self, url: str, query: SqlQuery, password_file: str | None, follow: bool) -> None:
        self._url = "postgresql://" + url.partition("://")[2]
        self._query, self._password_file, self._follow = query, password_file, follow
        self._connection: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def read(self, since: Any = None) -> Iterator[Transaction]:
        try:
            with closing(self._connect()) as connection:
                self._connection = connection
                try:
                    yield _PostgresTransaction(connection, self._query, self._follow, since)
                    connection.rollback()  # A pooler drops a connection that is left in one.
                finally:
                    with self._lock:
                        self._connection = None
        except psycopg.Error as error:
            raise _explained(error, self._query) from None

    def cancel(self) -> None:
        with self._lock, suppress(psycopg.Error):
            if self._connection:
                self._connection.cancel_safe(timeout=2)

    def _connect(self) -> Any:
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(self._url)
        except psycopg.Error as error:
            raise BadQuery(str(error).strip()) from None
        if self._password_file:
            options["password"] = _password(self._password_file)
        options["client_encoding"] = "utf8"
        return psycopg.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
        )


class _PostgresTransaction:
    def __init__(self, connection: Any, query: SqlQuery, follow: bool, since: Any) -> None:
        self._since = since
        self._connection, self._query, self._cursors = connection, query, 0
        others = connection.execute(_OPEN_TRANSACTIONS) if follow and query.cursor else ()
        self.others = frozenset(name for (name,) in others)
        connection.execute(_BEGIN)
        # Binary results need the extended protocol, which takes only one statement.
        empty = connection.execute(select("*", query.subquery) + " LIMIT 0", binary=True)
        described = empty.description or ()
        self.columns = query.columns([each.name for each in described])
        self._types = [_PLAIN_TYPES.get(each.type_code) for each in described]
        self._is_plain = None not in self._types and not query.has_format
        self._keys = {
            part: column(name)
            for part, name in (("ids", self.columns.id), ("cursors", self.columns.cursor))
            if follow and name
        }

    def rows(self, ids: Sequence[Any] = ()) -> Iterator[FetchedRows]:
        # Text parameters have no type, so each takes that of its column, whose index then serves.
        condition, order = "", self.columns.cursor
        values: list[object] = []
        if ids:
            condition, values = f"{self._keys['ids']} = ANY($1)", [[id.decode() for id in ids]]
        elif order and self._since is not None:
            condition, values = f"{column(order)} >= $1", [self._since.decode()]
        wanted = (_RECORD if self._is_plain else _JSON, *self._keys.values())
        what = ", ".join(f"{each}::text" for each in wanted)
        self._cursors += 1
        with psycopg.RawServerCursor(self._connection, f"streameval{self._cursors}") as cursor:
            cursor.adapters.register_loader("text", ByteaBinaryLoader)
            statement = select(what, self._query.subquery, condition, order)
            cursor.execute(statement, values, binary=True)

            def fetch(count: int) -> FetchedRows:
                rows = cursor.fetchmany(count)
                lines, *keys = (list(map(itemgetter(at), rows)) for at in range(len(wanted)))
                return FetchedRows(lines, **dict(zip(self._keys, keys, strict=True)))

            yield from in_blocks(fetch)

    def chunk(self, lines: list[bytes]) -> Chunk:
        if not self._is_plain:
            return json_chunk(lines)
        data, names = b"\n".join(lines), [str(at) for at in range(len(self._types))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=["(", *names, ")"]
            ),
            pyarrow.csv.ParseOptions(escape_char="\\", newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, self._types, strict=True)),
                include_columns=names,
                null_values=[""],
                true_values=["t"],
                false_values=["f"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return Chunk(b"", "", "", from_query=True, table=table.rename_columns(self.columns.names))


def _password(path: str) -> str:
    """Read for each connection, so that the password can be rotated."""
    try:
        return Path(path).expanduser().read_text("utf-8-sig", "replace").rstrip("\r\n")
    except OSError as error:
        raise Unavailable(f"cannot read --password-file: {error.strerror}") from None


def _explained(error: Any, query: SqlQuery) -> Unavailable:
    code, option = error.sqlstate or "", f"{query.prefix}query"
    cause = error.diag.message_primary or str(error).partition("\n")[0]
    if code in _NOT_ONE_SELECT:
        return BadQuery(f"{option} is refused: {cause}; {ONLY_READS}")
    if code.startswith(_BAD_NAME_OR_TYPE):
        return (Unavailable if code in _WORTH_WAITING else BadQuery)(f"{option} failed: {cause}")
    if code.startswith(_BAD_VALUE):  # The server's message would quote the value.
        return Unavailable(f"{option} failed on a value: {type(error).__name__} (SQLSTATE {code})")
    if error.pgconn and error.pgconn.needs_password:
        cause += "; give it in PGPASSWORD or --password-file"
    return Unavailable(" ".join(cause.split()))
