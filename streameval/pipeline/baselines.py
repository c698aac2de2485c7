"""Read the files of ``--baseline`` for the models that still need them."""

from contextlib import closing
from dataclasses import replace

from streameval.batch import Batch
from streameval.causes import Sampler
from streameval.errors import InputError, SettingsError
from streameval.monitor import Monitor
from streameval.monitor.core import Core
from streameval.pipeline.open_sources import open_source
from streameval.pipeline.source_reader import SourceReader
from streameval.settings import Feed, Settings
from streameval.sources.base import to_the_end
from streameval.sources.content import uncompressed_name

_TABLES = (".csv", ".tsv", ".parquet")


def load_baselines(monitor: Monitor | Core, settings: Settings) -> None:
    for model, path in monitor.baselines_wanted().items():
        try:
            monitor.set_baseline(model, _read(path, settings.for_model(model)))
        except InputError as error:
            raise InputError(f"--baseline {path}: {error}") from None


def _read(path: str, settings: Settings) -> Batch:
    # Reference data is often a table, even when the live log is wrapped by its platform.
    if uncompressed_name(path).lower().endswith(_TABLES):
        settings = replace(settings, format=None, unpack=())
    feed = Feed(path, "predictions", replace(settings, query=settings.baseline_query, cursor=None))
    if feed.is_database and not feed.query:
        raise SettingsError(f"--baseline {path} needs --baseline-query")
    reader = SourceReader(feed, joining=False)
    reader.parser.sample_with(Sampler.of(settings))
    with closing(open_source(feed)) as source:
        readings = [*reader.read(to_the_end(source)), *reader.finish()]
    batch = Batch.concat([reading.batch for reading in readings]).replace(file=None)
    if not batch.has("label").any():
        raise InputError(
            reader.parser.problem or "it has no row with both a prediction and a label"
        )
    return batch
