"""Input past a limit is refused quickly and in little memory, and reading goes on after it."""

import json
import subprocess
import sys

import pytest

from streameval.utils.limits import MAX_NESTING, MAX_RECORD_BYTES
from tests.formats.reading import read
from tests.support import COMMAND

GOOD = '{"label": 1, "prediction": 1}\n'
# A fresh, small parent: a child's peak memory starts from its parent's.
MEASURED = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)"""


def report_in_little_memory(*arguments):
    command = [sys.executable, "-c", MEASURED, *COMMAND, "report", "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    peak = int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    assert peak < 500e6
    return done


def nested(depth, key="x"):
    return f'{{"label": 1, "prediction": 1, "{key}": {"[" * (depth - 1)}{"]" * (depth - 1)}}}\n'


@pytest.mark.parametrize("copies", [1, 600])
def test_nesting_is_refused_just_past_the_limit(copies):
    deep = nested(MAX_NESTING + 1) + nested(10_000) + nested(10_000, "score") + "[" * 10_000 + "\n"
    in_text = json.dumps({"label": 1, "prediction": 1, "x": "[{" * 500}) + "\n"
    outcome = read(GOOD * copies + deep + nested(MAX_NESTING) + in_text)
    assert (outcome.batch.size, outcome.rejected) == (copies + 2, {"too_deep": 4})


def test_a_deep_element_of_an_array_costs_no_other():
    outcome = read(f"[{GOOD.strip()},{nested(10_000).strip()},{GOOD.strip()}]")
    assert (outcome.batch.size, outcome.rejected) == (2, {"too_deep": 1})


def test_deep_json_in_a_cell_is_a_bad_value():
    outcome = read(f"label,pred,scores\n1,1,{'{' * 10_000}\n{'[' * 10_000},1,\n", "a.csv")
    assert (outcome.ignored, outcome.rejected) == ({"bad_score": 1}, {"bad_label": 1})


@pytest.mark.parametrize(
    ("file", "before", "line"),
    [
        ("a.jsonl", GOOD, '{"label": 1, "prediction": 1, "x": "%s"}\n'),
        ("a.csv", "label,pred,x\n1,1,\n", "1,1,%s\n"),
    ],
)
def test_a_record_may_be_large_up_to_the_limit(file, before, line):
    large, too_large = (line % ("x" * size) for size in (MAX_RECORD_BYTES - 99, MAX_RECORD_BYTES))
    outcome = read(before + large + too_large + line % "", file)
    assert (outcome.batch.size, outcome.rejected) == (3, {"too_large": 1})


def test_a_line_of_100_mb_is_refused_and_its_neighbours_are_read(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(GOOD + "x" * 10**8 + "\n" + nested(10_000) + GOOD)
    records = json.loads(report_in_little_memory(path).stdout)["records"]
    path.unlink()
    assert (records["evaluated"], records["rejected"]) == (2, {"too_large": 1, "too_deep": 1})


@pytest.mark.parametrize("option", ["--label-field", "--prediction-field", "--by"])
def test_an_id_given_as_a_class_or_slice_is_refused(tmp_path, option):
    rows = "".join(f"r{n},1,0\n" for n in range(1_000_000))
    (path := tmp_path / "a.csv").write_text("key,label,prediction\n" + rows)
    done = report_in_little_memory(path, option, "key")
    assert done.returncode == 2
    assert all(words in done.stderr for words in ("key has", "like an id", option))


@pytest.mark.parametrize(
    ("file", "start", "filler"),
    [
        ("a.json", "[", " "),
        ("a.json", "", "["),
        ("a.json", "", "{}"),
        ("a.json", '[{"a":1}', ",1"),
        ("a.json", "", '[{"a":1},'),
        ("a.csv", "", "a,"),
        ("a.csv", "label,pred\n", '","'),
    ],
)
def test_a_long_line_of_punctuation_is_refused_in_little_memory(tmp_path, file, start, filler):
    (tmp_path / file).write_text(start + filler * (15_000_000 // len(filler)) + "x]\n1\n")
    done = report_in_little_memory(tmp_path / file)
    (tmp_path / file).unlink()
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_an_id_as_a_slice_leaves_the_whole_model_running():
    outcome = read([{"label": 1, "prediction": 1, "key": n} for n in range(3000)], by="key")
    assert (outcome.batch.size, outcome.batch.slices) == (3000, {})
    assert outcome.ignored == {"too_many_slices": 3000}


def test_many_real_classes_are_not_ids():
    rows = [{"label": n % 20_000 // 2, "prediction": n % 20_000 // 2} for n in range(40_000)]
    assert read(rows).problem is None


def test_one_wide_record_does_not_slow_or_inflate_the_rest():
    wide = json.dumps({"label": 1, "prediction": 1} | {f"k{n}": n for n in range(50_000)})
    assert (
        read(wide + "\n" + '{"label": "\\u0031", "prediction": 1}\n' * 20_000).batch.size == 20_001
    )


def test_scores_keyed_by_id_are_refused():
    outcome = read([{"label": 1, "prediction": 1, "scores": {n: 1}} for n in range(10_000)])
    assert (outcome.batch.scores, outcome.ignored) == (None, {"bad_score": 10_000})
