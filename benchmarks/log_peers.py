"""The peers that read logs, each run as a whole process. Each prints its answer as JSON."""

import json
import sys
from collections import defaultdict

COLUMNS = "{model: 'VARCHAR', label: 'VARCHAR', prediction: 'VARCHAR', score: 'DOUBLE'}"
SCANS = {
    "jsonl": f"read_ndjson(?, columns = {COLUMNS})",
    "csv": "read_csv(?)",
    "parquet": "read_parquet(?)",
}
# Tied scores share their mean rank. Grouping by score first is slower.
SAME_ANSWERS = """
    WITH ranked AS (
        SELECT label = '1' AS positive, label = prediction AS correct,
            greatest(least(score, 1 - {least}), {least}) AS p,
            (rank() OVER by_score + count(*) OVER by_score) / 2 AS place
        FROM {scan} WINDOW by_score AS (ORDER BY score)
    )
    SELECT avg(correct::INT),
        (avg(place) FILTER (positive) - (count_if(positive) + 1) / 2) / count_if(NOT positive),
        -avg(ln(if(positive, p, 1 - p)))
    FROM ranked
"""


def duckdb_counts(path):
    """The confusion counts and binned scores of each model. It reads no times and no drift."""
    import duckdb

    scan = SCANS[path.rpartition(".")[2]]
    query = f"SELECT label = prediction, count(*) FROM {scan} GROUP BY model, label, prediction, "
    groups = duckdb.execute(query + "floor(score * 4096)", [path]).fetchall()
    return sum(count for right, count in groups if right) / sum(count for _, count in groups)


def duckdb_metrics(path):
    """The accuracy, exact AUC and log loss of the one model, from one scan."""
    import duckdb

    query = SAME_ANSWERS.format(scan=SCANS[path.rpartition(".")[2]], least=sys.float_info.epsilon)
    return duckdb.execute(query, [path]).fetchone()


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
    peers = {"duckdb": duckdb_counts, "duckdb-metrics": duckdb_metrics, "river": river_loop}
    print(json.dumps(peers[name](*arguments)))
