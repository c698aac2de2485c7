import subprocess
import sys

import pytest

from streameval import SettingsError
from streameval.settings import load_settings
from tests.support import report, streameval, write_jsonl


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windw": "5m"}, "unknown setting 'windw'; did you mean window"),
        ({"window": "5 parsecs"}, "--window cannot be '5 parsecs': write it like 5m"),
        ({"window": 0}, "--window cannot be 0"),
        ({"window": 10**9}, "at most 10,000,000 rows"),
        ({"label_wait": 14}, "--label-wait cannot be 14: write it like 30s"),
        ({"threshold": "nan"}, "give a number"),
        ({"drift_tolerance": 5}, "from 0 up to 1"),
        ({"timezone": "Mars/Olympus"}, "IANA zone"),
        ({"listen": "localhost"}, "HOST:PORT"),
        ({"where": "region"}, "NAME=VALUE"),
        ({"classes": "a,b,a"}, "names a class twice"),
        ({"models": {"m": {"posiive": 1}}}, r"in \[models.m\]; did you mean positive"),
        ({"models": {"m": {"listen": ":1"}}}, "move it to the top level"),
        ({"models": {"m": {"label_field": "y"}}}, "give the model its own sources"),
    ],
)
def test_a_wrong_key_or_value_is_named_with_its_remedy(options, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(**options)


def test_secrets_are_never_shown():
    assert "hunter2" not in repr(load_settings(kafka={"sasl": {"password": "hunter2"}}))
    with pytest.raises(SettingsError) as error:
        load_settings(kafka="hunter2")
    assert "hunter2" not in str(error.value)


def test_flags_override_the_config_and_model_tables_have_their_own_sources(tmp_path):
    shared = write_jsonl(tmp_path / "a.jsonl", [{"label": 1, "score": 0.6}])
    own = write_jsonl(tmp_path / "b.jsonl", [{"verdict": "spam", "score": 0.8}])
    config = tmp_path / "streameval.toml"
    config.write_text(
        f'sources = ["{shared}"]\nthreshold = 0.9\n'
        f'[models.spam]\nsources = ["{own}"]\nlabel-field = "verdict"\npositive = "spam"\n'
    )

    def accuracies(*flags):
        results = report("--config", config, *flags)["results"]
        return {each["model"]: each["metrics"]["accuracy"] for each in results}

    assert accuracies() == {"default": 0, "spam": 0}
    assert accuracies("--threshold", 0.7) == {"default": 0, "spam": 1}


def test_a_bad_config_stops_start_up_with_exit_code_2(tmp_path):
    (config := tmp_path / "c.toml").write_text("window = [5m]")
    done = streameval("watch", "a.jsonl", "--config", config)
    assert (done.returncode, "c.toml" in done.stderr, "line 1" in done.stderr) == (2, True, True)


def test_help_loads_no_heavy_library():
    code = "import sys, streameval.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert "--label-wait" in streameval("watch", "--help").stdout
