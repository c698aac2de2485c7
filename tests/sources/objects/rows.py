"""Small logs, and what a report makes of them."""

import io
import json
import random

import pyarrow as pa
import pyarrow.parquet

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings


def records(start, stop):
    for number in range(start, stop):
        draw = random.Random(number)
        label, score = draw.randrange(2), round(draw.random(), 6)
        yield {"id": f"r{number}", "label": label, "prediction": int(score >= 0.5), "score": score}


def jsonl(rows):
    return b"".join(json.dumps(row).encode() + b"\n" for row in rows)


def csv(rows):
    rows = list(rows)
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def parquet(rows):
    pyarrow.parquet.write_table(pa.Table.from_pylist(list(rows)), file := io.BytesIO())
    return file.getvalue()


def report(*sources, **options):
    return evaluate_files(load_settings(sources=list(map(str, sources)), **options))


def totals(snapshot):
    result = snapshot.result("default", window=None).to_dict()
    rejected = {each.reason: each.count for each in snapshot.rejections}
    return result["outcomes"], result["confusion"], rejected
