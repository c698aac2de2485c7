"""Kafka over TLS, with SASL logins and client certificates."""

import json
import re
from contextlib import ExitStack, closing

import pytest

from streameval.errors import InputError
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.sources import kafka_topic
from testkit.kafka import Cluster
from tests.sources.kafka_proxy import PASSWORD, USER, Proxy, certificate
from tests.support import ROOT, eventually, watching

pytestmark = pytest.mark.kafka

LOGIN = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "SCRAM-SHA-512",
    "sasl.username": USER.decode(),
    "sasl.password": PASSWORD.decode(),
}


@pytest.fixture
def broker(tmp_path):
    """Starts a guarded topic of 100 records, 75 of them right. Gives its proxy and certificate."""
    with ExitStack() as stack:

        def start(address="127.0.0.1", **options):
            cluster = stack.enter_context(closing(Cluster(brokers=1)))
            cluster.create("predictions", 2)
            cluster.send("predictions", [{"label": n % 4 > 0, "prediction": 1} for n in range(100)])
            identity = certificate(tmp_path, "broker", address)
            return stack.enter_context(closing(Proxy(cluster, identity, **options))), identity[0]

        yield start


def evaluate(proxy, trusted, client):
    client = {"ssl.ca.location": str(trusted), **client}
    source = f"kafka://{proxy.address}/predictions"
    result = evaluate_files(load_settings(sources=source, kafka=client)).result()
    return result.outcomes, result.accuracy


def refusal(monkeypatch, *arguments):
    monkeypatch.setattr(kafka_topic, "_REQUEST_SECONDS", 1.0)
    with pytest.raises(InputError, match="cannot reach Kafka") as caught:
        evaluate(*arguments)
    return str(caught.value)


def test_the_config_in_the_docs_logs_in_and_its_password_is_not_kept(broker, tmp_path):
    proxy, trusted = broker()
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/sources.md").read_text(), re.DOTALL)
    example = example.replace("127.0.0.1:9093", proxy.address)
    (config := tmp_path / "config.toml").write_text(example.replace("ca.crt", str(trusted)))
    with watching("--config", config, "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.results()["records"]["evaluated"] == 100)
        shown = json.dumps(watch.results()) + watch.log()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "state").iterdir())
    assert PASSWORD not in shown.encode() + stored


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_only_the_right_password_reads_the_topic(broker, monkeypatch, mechanism):
    proxy, trusted = broker()
    login = LOGIN | {"sasl.mechanism": mechanism}
    assert evaluate(proxy, trusted, login) == (100, 0.75)
    said = refusal(monkeypatch, proxy, trusted, login | {"sasl.password": "hunter2"})
    assert "invalid credentials" in said
    assert "hunter2" not in said


def test_a_client_certificate_reads_the_topic(broker, monkeypatch, tmp_path):
    own, key = certificate(tmp_path, "client")
    proxy, trusted = broker(needs_login=False, trusted_client=own)
    tls = {"security.protocol": "SSL"}
    identity = {"ssl.certificate.location": str(own), "ssl.key.location": str(key)}
    assert evaluate(proxy, trusted, tls | identity) == (100, 0.75)
    assert re.search("certificate|security.protocol", refusal(monkeypatch, proxy, trusted, tls))


def test_a_broker_with_an_unknown_certificate_is_not_trusted(broker, monkeypatch, tmp_path):
    proxy, _ = broker()
    other, _ = certificate(tmp_path, "other")
    assert "certificate verify failed" in refusal(monkeypatch, proxy, other, LOGIN)


def test_a_broker_with_a_certificate_for_another_address_is_not_trusted(broker, monkeypatch):
    proxy, trusted = broker(address="127.0.0.2")
    assert "certificate verify failed" in refusal(monkeypatch, proxy, trusted, LOGIN)


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_a_missing_login_or_tls_names_the_setting(broker, monkeypatch, protocol):
    said = refusal(monkeypatch, *broker(), {"security.protocol": protocol})
    assert "security.protocol" in said
