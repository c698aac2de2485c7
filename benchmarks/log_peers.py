"""The peers of `benchmarks.logs`, each run as a whole process. Each prints its answer as JSON."""

import json
import sys
from collections import defaultdict

COLUMNS = "{model: 'VARCHAR', label: 'VARCHAR', prediction: 'VARCHAR', score: 'DOUBLE'}"
SCANS = {
    "jsonl": f"read_ndjson(?, columns = {COLUMNS})",
    "csv": "read_csv(?)",
    "parquet": "read_parquet(?)",
}


def duckdb_counts(path):
    """The confusion counts and binned scores of each model. It reads no times and no drift."""
    import duckdb

    scan = SCANS[path.rpartition(".")[2]]
    query = f"SELECT label = prediction, count(*) FROM {scan} GROUP BY model, label, prediction, "
    groups = duckdb.execute(query + "floor(score * 4096)", [path]).fetchall()
    return sum(count for right, count in groups if right) / sum(count for _, count in groups)


def river_loop(path, kind):
    """The accuracy of the last window. river has no AUC for many classes, so it skips them."""
    from orjson import loads

    from benchmarks.peers import RiverPeer

    peer, slices = RiverPeer(), defaultdict(RiverPeer)
    matrix, auc = peer.matrix_update, peer.auc_update
    with open(path, "rb") as file:
        records = map(loads, file)
        if kind == "binary":
            for record in records:
                matrix(record["label"], record["prediction"])
                auc(record["label"], record["score"])
        elif kind == "words":
            for record in records:
                matrix(record["label"], record["prediction"])
                auc(record["label"] == "fraud", record["score"])
        elif kind == "weights":
            for record in records:
                matrix(record["label"], record["prediction"], w=record["sample_weight"])
                auc(record["label"], record["score"], w=record["sample_weight"])
        elif kind == "slices":
            for record in records:
                peer.update(record["label"], record["prediction"], record["score"])
                slices[record["region"]].update(
                    record["label"], record["prediction"], record["score"]
                )
        else:
            for record in records:
                matrix(record["label"], record["prediction"])
    return peer.read()[0]


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    print(json.dumps({"duckdb": duckdb_counts, "river": river_loop}[name](*arguments)))
