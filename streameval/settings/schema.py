"""Every option, once: its name, parser, default, help and reach."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from streameval.settings import values
from streameval.utils.units import Span, parse_bytes, parse_period, parse_seconds, parse_span

Role = Literal["predictions", "labels"]
# How far an option reaches, and so whether a [models.NAME] table can set it.
Reach = Literal["source", "model", "process"]

FORMATS = (
    *("jsonl", "json", "csv", "tsv", "parquet"),
    *("sagemaker", "kserve", "seldon", "docker", "cri", "huggingface", "prefixed", "otlp"),
    *("logfmt", "dict", "pandas"),
)
DETECTORS = ("cusum", "adwin", "ddm", "eddm", "hddm_a", "hddm_w", "page_hinkley", "none")
DEFAULT_WINDOWS = tuple(map(parse_span, ("5m", "1h", "24h", "1000rows")))

_DATABASE = re.compile(r"(postgres(ql)?|sqlite)(\+\w+)?://")  # SQLAlchemy adds +DRIVER
_READERS = ("watch", "report", "inspect", "baseline")
_LIVE = ("watch", "baseline")


class Option(NamedTuple):
    parse: Callable[[object], Any]
    metavar: str
    help: str
    reach: Reach
    commands: tuple[str, ...]
    repeats: bool


def _option(
    parse: Callable[[object], Any],
    metavar: str,
    help: str,
    default: Any = None,
    reach: Reach = "source",
    commands: tuple[str, ...] = _READERS,
    secret: bool = False,
) -> Any:
    repeats = isinstance(default, tuple) and parse is not values.address
    option = Option(parse, metavar, help, reach, commands, repeats)
    return field(default=default, repr=not secret, metadata={"option": option})


def _column(holding: str) -> Any:
    return _option(values.text, "FIELD", f"the field that holds {holding}")


@dataclass(frozen=True)
class Feed:
    """One configured source, what it carries, and the settings it is read with."""

    source: str
    role: Role
    settings: Settings
    # Set when the source belongs to one [models.NAME] table.
    model: str | None = None

    @property
    def is_database(self) -> bool:
        return bool(_DATABASE.match(self.source))

    @property
    def query(self) -> str | None:
        return self.settings.label_query if self.role == "labels" else self.settings.query


# fmt: off
@dataclass(frozen=True)
class Settings:
    """Parsed options. Build one with `load_settings`, which checks every value."""

    sources: tuple[str, ...] = _option(
        values.source, "SOURCE", "a file, quoted glob, folder, -, s3://BUCKET/PATH, "
        "kafka://HOST/TOPIC, postgresql://HOST/DATABASE, sqlite:///PATH or http", ())
    labels: tuple[str, ...] = _option(
        values.source, "SOURCE", "ground truth, joined on id (default: it is in each record)", ())

    label_field: str | None = _column("the true class; a column name or dotted path")
    prediction_field: str | None = _column("the predicted class")
    score_field: tuple[tuple[str | None, str], ...] = _option(
        values.score_field, "[CLASS=]FIELD", "the field of the score, or of one class's score", ())
    confidence_field: str | None = _column("the score of the predicted class")
    time_field: str | None = _column("the record's time")
    id_field: str | None = _column("the id that labels are joined on")
    model_field: str | None = _column("the model's name")
    version_field: str | None = _column("the model's version")
    weight_field: str | None = _column("the row's weight")
    label_id_field: str | None = _column("the id in label sources, where it differs")
    label_time_field: str | None = _column("the time in label sources, where it differs")
    classes: tuple[str, ...] = _option(
        values.one_class, "A,B,C", "the classes, in the order of an array of scores", ())
    multilabel: bool = _option(values.switch, "", "labels and predictions are sets of tags", False)
    map: tuple[tuple[str, str], ...] = _option(
        values.rule, "REGEX=CLASS", "read a free-text prediction as a class; the first match wins",
        ())
    model: str = _option(
        values.text, "NAME", "the model of records that name none (default: default)", "default",
        commands=(*_READERS, "examples"))
    format: str | None = _option(
        values.choice(*FORMATS), "NAME", f"{', '.join(FORMATS)} (default: by file ending)")
    label_format: str | None = _option(
        values.choice(*FORMATS), "NAME", "the format of label sources, where it differs")
    unpack: tuple[str, ...] = _option(
        values.text, "FIELD", "a field that holds JSON as text, or a batch of rows", ())
    id_base: str | None = _option(
        values.choice("hex"), "hex", "read the ids in label sources as hexadecimal numbers")
    timezone: str = _option(
        values.timezone, "ZONE", "the zone of times written without one (default: UTC)", "UTC")
    time_format: str | None = _option(
        values.text, "FORMAT", "the strptime layout of ambiguous times, such as %d/%m/%Y")
    where: tuple[tuple[str, str], ...] = _option(
        values.pair, "FIELD=VALUE", "keep only the records with this value", ())
    label_value: str | None = _option(
        values.one_class, "CLASS", "the truth of every id in a label source that only lists ids")
    feature: tuple[str, ...] = _option(
        values.text, "FIELD", "a logged field that explanations may use, or none "
        "(default: every numeric or few-valued one)", ())
    kafka: tuple[tuple[str, str], ...] = _option(
        values.pair, "KEY=VALUE", "a Kafka client setting, for TLS and SASL", (), secret=True)
    query: str | None = _option(values.text, "SQL", "the SELECT for a database of predictions")
    label_query: str | None = _option(values.text, "SQL", "the SELECT for a database of labels")
    cursor: str | None = _option(
        values.text, "COLUMN", "a column of --query that rises, such as updated_at, to poll by")
    label_cursor: str | None = _option(values.text, "COLUMN", "the same for --label-query")
    poll_interval: float = _option(
        parse_seconds, "DURATION",
        "the least time between polls of a database or bucket (default: 5s)", 5.0, commands=_LIVE)
    password_file: str | None = _option(
        values.path, "FILE", "holds PostgreSQL's password (default: $PGPASSWORD or ~/.pgpass)")

    positive: str | None = _option(
        values.one_class, "CLASS", "the class that a single score is for", reach="model")
    threshold: float | None = _option(
        values.number, "X", "the cut used when no prediction is logged (default: 0.5)",
        reach="model")
    at: tuple[tuple[str, float], ...] = _option(
        values.target, "KEY=X", "find the operating point for a threshold, precision, recall, fpr "
        "or flagged share", (), "model", ("watch", "report"))
    tag_threshold: tuple[tuple[str, float], ...] = _option(
        values.tag_threshold, "TAG=X", "one tag's own cut, with --multilabel", (), "model")
    top_k: tuple[int, ...] = _option(values.top_k, "K", "add top_K_accuracy", (), "model")
    by: tuple[str, ...] = _option(
        values.text, "FIELD", "also evaluate each value of this field", (), "model")
    ignore_label: tuple[str, ...] = _option(
        values.one_class, "VALUE", "leave out the outcomes with this label", (), "model")
    window: tuple[Span, ...] = _option(
        values.window, "SPAN", "a rolling window (default: 5m, 1h, 24h and 1000rows)",
        DEFAULT_WINDOWS, "model", _LIVE)
    every: Span | None = _option(  # noqa: RUF009
        parse_period, "SPAN", "also evaluate each period, such as 1d, 1mo or 5000rows", None,
        "model", ("report",))
    history: float = _option(
        values.days, "DURATION", "how long daily periods are kept (default: 730d)",
        730 * 86_400.0, "model", _LIVE)
    label_wait: float = _option(
        parse_seconds, "DURATION", "how long to wait for a label (default: 14d)",
        14 * 86_400.0, "model")
    assume_label: str | None = _option(
        values.assumed_class, "CLASS", "the truth when no label comes", reach="model")
    baseline: str | None = _option(
        values.source, "FILE", "reference data for drift (default: the first outcomes)",
        reach="model")
    baseline_query: str | None = _option(
        values.text, "SQL", "the SELECT for a --baseline that is a database", reach="model")
    drift_tolerance: float = _option(
        values.fraction, "X", "the drop that is not worth an alert (default: 0.01)", 0.01, "model")
    prediction_drift_tolerance: float = _option(
        values.fraction, "X", "the shift in predictions that is not worth an alert (default: 0.1)",
        0.1, "model")
    drift_detector: str = _option(
        values.choice(*DETECTORS), "NAME", f"{', '.join(DETECTORS)} (default: cusum)", "cusum",
        "model")
    floor: tuple[tuple[str, float], ...] = _option(
        values.gate, "METRIC=X", "alert when the metric is surely under X", (), "model")

    compare: tuple[tuple[str, str], ...] = _option(
        values.compared_names, "CHAMPION,CANDIDATE", "two models or versions to compare "
        "(default: each model's versions)", (), "process", ("watch", "report"))
    fail_if_worse: bool = _option(
        values.switch, "", "exit with 1 if a candidate is worse than its champion", False,
        "process", ("report",))
    fail_under: tuple[tuple[str, float], ...] = _option(
        values.gate, "METRIC=X", "exit with 1 if the metric is lower, or undefined", (), "model",
        ("report",))
    max_rejected: float | None = _option(
        values.share, "X", "exit with 1 if a larger share of predictions is rejected "
        "(default: 0.05 with --fail-under)", None, "process", ("report",))
    json: bool = _option(
        values.switch, "", "print JSON", False, "process",
        ("report", "inspect", "baseline", "examples"))
    examples: bool = _option(
        values.switch, "", "include example rows, with their ids", False, "process", ("report",))
    html: str | None = _option(
        values.path, "FILE", "write one self-contained page", None, "process", ("report",))
    openmetrics: str | None = _option(
        values.path, "FILE", "write the periods of --every for a Prometheus backfill", None,
        "process", ("report",))
    listen: tuple[str, int] = _option(
        values.address, "HOST:PORT", "the address of the page (default: 127.0.0.1:19637)",
        ("127.0.0.1", 19637), "process", (*_LIVE, "demo", "examples"))
    allow_host: tuple[str, ...] = _option(
        values.text, "NAME", "a public DNS name that browsers use to open the page", (), "process",
        (*_LIVE, "demo"))
    token_file: str | None = _option(
        values.path, "FILE", "holds the bearer token for pushes (default: $STREAMEVAL_TOKEN)",
        None, "process", (*_LIVE, "examples"))
    state: str | None = _option(
        values.path, "DIR", "where state is kept (default: a per-user folder for these sources)",
        None, "process", _LIVE)
    disk_budget: int = _option(
        parse_bytes, "SIZE", "the disk that retained rows may use (default: 10GB)", 10**10,
        "process", _LIVE)
    reset: bool = _option(
        values.switch, "", "discard the stored state and start afresh", False, "process",
        ("watch",))

    # What each [models.NAME] table changes.
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    def for_model(self, name: str) -> Settings:
        """These settings as they apply to one model."""
        return replace(self, **self.models[name]) if name in self.models else self

    def slice_fields(self) -> tuple[str, ...]:
        """Every field that any model is sliced by."""
        tables = (table.get("by", ()) for table in self.models.values())
        return tuple(dict.fromkeys(name for by in (self.by, *tables) for name in by))

    @cached_property
    def named_classes(self) -> tuple[str, ...]:
        """Every class that an option gives any model."""
        positives = (each.positive for each in (self, *map(self.for_model, self.models)))
        return tuple(filter(None, (*self.classes, *positives, *dict(self.score_field))))

    def for_reading(self) -> Settings:
        """With the ``top_k`` of every model, since a record is read before its model is known."""
        tables = (table.get("top_k", ()) for table in self.models.values())
        top_k = tuple(k for each in (self.top_k, *tables) for k in each)
        return self if top_k == self.top_k else replace(self, top_k=top_k)

    def feeds(self) -> list[Feed]:
        """Every source to read: the shared ones, then those of each model's own table."""
        roles: dict[str, Role] = {"sources": "predictions", "labels": "labels"}
        shared = [
            Feed(source, role, self) for key, role in roles.items() for source in getattr(self, key)
        ]
        return shared + [
            Feed(source, role, replace(self.for_model(name), model=name), name)
            for name, table in self.models.items()
            for key, role in roles.items()
            for source in table.get(key, ())
        ]
# fmt: on


OPTIONS: dict[str, Option] = {
    each.name: each.metadata["option"] for each in fields(Settings) if each.metadata
}


def flag(key: str) -> str:
    """
    >>> flag("label_wait")
    '--label-wait'
    """
    return "--" + key.replace("_", "-")
