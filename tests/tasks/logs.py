import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings


def write(path, **columns):
    if path.suffix == ".jsonl":
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        save = pa.csv.write_csv if path.suffix == ".csv" else pa.parquet.write_table
        save(pa.table(columns), path)
    return str(path)


def report(*sources, **options):
    return evaluate_files(load_settings(sources=sources, **options))


def scrape(monitor):
    return [sample for family in monitor.collect() for sample in family.samples]


def value(samples, name, **labels):
    (found,) = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
    return found.value
