"""A report on a bucket is the report on a folder that holds the same files."""

import bz2
import gzip
import json
import lzma
import tempfile
import threading

import pyarrow as pa
import pytest

from streameval.cli.inspection import examine
from streameval.errors import InputError, SettingsError
from streameval.settings import load_settings
from streameval.sources.objects import bucket, clouds
from testkit import platform_logs
from testkit.s3 import ACCESS_KEY, SECRET_KEY
from tests.sources.objects.rows import csv, jsonl, parquet, records, report, totals
from tests.support import streameval


def both(s3, folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    s3.upload(folder)


def test_every_kind_of_file(s3, tmp_path):
    captures = (platform_logs.capture(f"c{n}", "0.9", truth="1") for n in range(10))
    files = {
        "a.jsonl": jsonl(records(0, 10)) + b"not JSON\n",
        "b.csv": csv(records(10, 20)).rstrip(),
        "c.csv.gz": gzip.compress(csv(records(20, 30))),
        "d.jsonl.zst": pa.compress(jsonl(records(30, 40)), "zstd", asbytes=True),
        "e.jsonl.bz2": bz2.compress(jsonl(records(40, 50))),
        "f.tsv.xz": lzma.compress(csv(records(50, 60)).replace(b",", b"\t")),
        "day=1/g.parquet": parquet(records(60, 70)),
        "day=1/000000_0": parquet(records(70, 80)),
        "h é+%20#.json": json.dumps(list(records(80, 90)), indent=2).encode(),
        "capture/i.jsonl": "\n".join(captures).encode(),
        "cut.jsonl.gz": gzip.compress(jsonl(records(100, 110)))[:-4],
        "empty.csv": b"",
    }
    both(s3, tmp_path, files)
    outcomes, _, rejected = found = totals(report(s3.url))
    assert found == totals(report(tmp_path))
    assert outcomes >= 100
    assert rejected == {"malformed": 1, "damaged_file": 1}


def test_names_choose_the_objects_that_they_would_files(s3, tmp_path):
    names = (
        *("a.csv", "b.jsonl", "x/c.csv", "x/y/d.csv", "xx/e.csv", "z/y/f.csv", "x/g.csv.tmp"),
        *("_temporary/h.csv", ".hidden/i.csv", "x/_j.csv", "x/README", "x/k.csv"),
    )
    # Each holds a power of two, so the count says which were read.
    rows = [{"label": 1, "prediction": 1}]
    files = {n: (csv if ".csv" in n else jsonl)(rows * 2**at) for at, n in enumerate(names)}
    both(s3, tmp_path, files)
    for source in (
        *("", "x", "x/", "a.csv", "*.csv", "x*", "x/*.csv", "*/*.csv", "**/*.csv", "*/y"),
        *("[xz]/y/?.csv", "x/**/[cd].csv", "**/y/*"),
    ):
        local = totals(report(f"{tmp_path}/{source}"))
        assert totals(report(f"{s3.url}/{source}")) == local, source
    assert totals(report(s3.url, f"{s3.url}/x/*.csv")) == totals(
        report(tmp_path, tmp_path / "x/*.csv")
    )


def test_copies_are_left_out(s3, tmp_path):
    log, other = list(records(0, 80)), [*records(0, 40), *records(100, 110)]
    files = {
        "1-start.csv": csv(log[:40]),
        "2-whole.csv": csv(log),
        "3-copy.csv": csv(log),
        "4-start.csv": csv(log[:60]),
        "5-small.csv": csv(records(200, 203)),
        "5-small.csv.gz": gzip.compress(csv(records(200, 203))),
        "6-equal-by-chance.csv": csv(records(200, 203)),
        "7-begins-alike.jsonl": jsonl(log),
        "8-begins-alike.jsonl": jsonl(other),
    }
    both(s3, tmp_path, files)
    assert totals(report(s3.url)) == totals(report(tmp_path))
    assert totals(report(s3.url))[0] == 80 + 3 + 3 + 80 + 50


def test_labels_baseline_and_inspect(s3):
    rows = list(records(0, 600))
    s3.put("p.jsonl", jsonl({"id": r["id"], "score": r["score"]} for r in rows))
    labels = s3.put("labels.csv", csv({"id": r["id"], "label": r["label"]} for r in rows))
    reference = s3.put("_reference.parquet", parquet(rows))
    snapshot = report(s3.url, labels=labels, baseline=reference)
    assert totals(snapshot) == totals(report(reference))
    assert snapshot.to_dict()["models"]["default"]["drift"]["baseline"]["outcomes"] == 600
    bad = s3.put(
        "_bad.parquet", parquet([*rows[:5], rows[5] | {"prediction": None, "score": None}])
    )
    (source,) = examine(load_settings(sources=[bad]))["sources"]
    assert (source["records"], source["format"], source["complete"]) == (6, "parquet", True)
    assert "'r5'" in source["rejections"][0]["text"]


def test_an_object_that_is_overwritten_in_mid_download_is_read_again(s3, monkeypatch):
    url, later = s3.put("a.csv", csv(records(0, 50))), [csv(records(50, 120))]
    version = bucket._version

    def overwrite_once(remote):
        if later:
            s3.put("a.csv", later.pop())
        return version(remote)

    monkeypatch.setattr(bucket, "_version", overwrite_once)
    with bucket.ObjectStore(url).download(url, threading.Event()) as file:
        file.seek(0)
        assert file.read() == csv(records(50, 120))


def test_no_room_for_a_download(s3, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match=r"cannot download .*; set TMPDIR"):
        report(s3.put("a.csv", csv(records(0, 5))))


def test_nothing_to_read(s3):
    s3.put("2025-03-04.csv", csv(records(0, 5)))
    for source, message in {
        f"{s3.url}/*.jsonl": "no object matches",
        f"{s3.url}/2025": r"holds no data files; end it with \*",
        "s3://no-such-bucket/a": "bucket does not exist",
    }.items():
        with pytest.raises(InputError, match=message):
            report(source)


def test_refusals_and_outages_end_a_report_with_their_cause(s3, server, monkeypatch):
    url = s3.put("a.csv", csv(records(0, 5)))
    server.start(actions=["Read"])
    assert totals(report(url))[0] == 5
    server.start(actions=["List"])
    with pytest.raises(InputError, match=f"cannot read {url}: access was refused; check AWS_"):
        report(s3.url)
    server.start(secret="another")
    done = streameval("report", s3.url)
    assert done.returncode == 2
    assert f"cannot list {s3.url}: access was refused" in done.stderr
    assert SECRET_KEY not in done.stderr
    server.stop()
    with pytest.raises(InputError, match="the server cannot be reached"):
        report(s3.url + "/")


@pytest.mark.parametrize("option", ["sources", "labels", "baseline"])
@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@b/x", "s3://key:hun/ter2@b", "az://c/x?sv=1&sig=hunter2", "gs://*/x"]
)
def test_a_url_with_a_secret_is_refused_unquoted(option, url):
    with pytest.raises(SettingsError, match="with no login or query") as error:
        load_settings(**{option: url})
    assert "ter2" not in str(error.value)


def test_secrets_are_cut_from_what_a_cloud_says(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=a;AccountKey=hunter2==")
    said = f"{ACCESS_KEY} and hunter2== at https://me:hunter2@host/c?sv=1&sig=hunter2 x\nhunter2"
    assert clouds.explain("az", OSError(said)) == "*** and *** at https://host/c x"
