import json
import time
from contextlib import closing

import pytest

from streameval.errors import InputError, SettingsError
from streameval.settings import Feed, load_settings
from streameval.sources import kafka, kafka_topic
from streameval.sources.kafka import KafkaSource
from streameval.status import Loss
from testkit.kafka import Cluster
from tests.formats.reading import read as read_log
from tests.sources.kafka_proxy import Proxy, certificate
from tests.support import eventually, watching

pytestmark = pytest.mark.kafka


@pytest.fixture
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def opened(cluster, monkeypatch):
    """Opens sources that notice changes quickly, and closes them before the cluster."""
    monkeypatch.setattr(kafka, "METADATA_SECONDS", 0.05)
    sources = []

    def open_source(url, follow=True, saved=None, **client):
        settings = load_settings(kafka={"reconnect.backoff.max.ms": 100, **client})
        sources.append(KafkaSource(Feed(url, "predictions", settings), follow, "test"))
        if saved:
            sources[-1].start(saved)
        return sources[-1]

    yield open_source
    for source in sources:
        source.close()


def rows(numbers):
    return [{"n": n} for n in numbers]


def lines(pieces):
    return [line for each in pieces if type(each) is not Loss for line in each.data.splitlines()]


def numbers(pieces):
    return sorted(json.loads(line)["n"] for line in lines(pieces))


def losses(pieces):
    return [(each.reason, each.count) for each in pieces if type(each) is Loss]


def read_until(source, done):
    chunks = []

    def step():
        chunks.extend(source.read())
        return done(chunks)

    eventually(step, 30)
    return chunks


def catch_up(source):
    return read_until(source, lambda _: not source.behind)


def read_lines(source, count):
    return read_until(source, lambda got: len(lines(got)) >= count)


def test_a_saved_position_resumes_exactly(cluster, opened):
    url = cluster.create("t")
    cluster.send("t", rows(range(1000)))
    first = opened(url)
    assert numbers(catch_up(first)) == list(range(1000))
    saved = first.changes()
    cluster.send("t", rows(range(1000, 1500)))
    assert numbers(read_lines(first, 500)) == list(range(1000, 1500))
    assert numbers(catch_up(opened(url, saved=saved))) == list(range(1000, 1500))


def test_only_what_was_there_at_the_start_is_backlog(cluster, opened):
    url = cluster.create("t", 1)
    cluster.send("t", rows([0, 1]))
    source = opened(url)
    old = catch_up(source)
    cluster.send("t", rows([2]))
    [new] = read_lines(source, 1)
    assert [chunk.backlog for chunk in old] == [True]
    assert (new.backlog, new.file) == (False, "t[0] from offset 2")


@pytest.mark.parametrize("ages", [[86_400, 7200, 7200, 30, 7200], [7200, 30, 86_400] * 3 + [7200]])
def test_messages_from_during_a_restart_have_kafkas_times(cluster, opened, ages):
    url = cluster.create("t", 1)
    cluster.send("t", rows([-1]))
    first = opened(url)
    assert [chunk.written_at for chunk in catch_up(first)] == [None]
    now = time.time()
    for n, age in enumerate(ages):
        cluster.send("t", rows([n]), timestamp=int(1000 * (now - age)))
    chunks = catch_up(opened(url, saved=first.changes()))
    assert lines(chunks) == [b'{"n": %d}' % n for n in range(len(ages))]
    found = [now - chunk.written_at for chunk in chunks for _ in lines([chunk])]
    assert found == pytest.approx(ages, rel=1 / 60, abs=1.01)


def test_a_report_stops_where_the_topic_ended_when_it_began(cluster, opened):
    url = cluster.create("t")
    cluster.send("t", rows(range(100)))
    source = opened(url, follow=False)
    chunks = read_until(source, lambda _: source.status()["messages_behind"] is not None)
    assert source.status()["messages_behind"] == 100 - len(numbers(chunks))
    cluster.send("t", rows(range(100, 200)))
    chunks += read_until(source, lambda _: source.finished)
    assert numbers(chunks) == list(range(100))


def test_lag_counts_the_messages_not_yet_read(cluster, opened, monkeypatch):
    monkeypatch.setattr(kafka, "_TAKE_MESSAGES", 10)
    monkeypatch.setattr(kafka, "_TAKES_PER_READ", 1)
    url = cluster.create("t", 1)
    source = opened(url)
    catch_up(source)
    cluster.send("t", rows(range(50)), partition=0)
    got = len(numbers(read_lines(source, 1)))
    time.sleep(0.3)
    got += len(numbers(source.read()))
    assert source.behind
    assert source.status()["messages_behind"] == 50 - got


def test_messages_of_every_shape_become_lines(cluster, opened):
    url = cluster.create("t", 1)
    shapes = [
        *(b'{"n": 0}', None, b"", b'{"n": 1}\n', b'{\n  "n": 2\n}', b'[{"n": 3}, {"n": 4}]'),
        *(b'{"n": 5}\n{"n": 6}', b'\0\0\0\0\n{"n": 7}', None),
    ]
    cluster.send("t", shapes, key="k")
    source = opened(url)
    assert numbers(catch_up(source)) == list(range(8))
    assert source.status() == {"messages_behind": 0, "problem": None}


def test_an_avro_message_is_one_line_that_says_so(cluster, opened):
    url = cluster.create("t", 1)
    cluster.send("t", [b"\0\0\0\0\x07\x02\n\n\x04", {"n": 1}])
    [chunk] = catch_up(opened(url))
    binary, good = chunk.data.splitlines()
    assert b"Avro" in binary
    assert json.loads(good) == {"n": 1}


def test_cloud_event_headers_are_kept(cluster, opened):
    url = cluster.create("t", 1)
    cluster.send("t", [{"predictions": [1]}], headers={"ce_specversion": "1.0", "ce_id": "a"})
    [chunk] = catch_up(opened(url))
    assert json.loads(chunk.data) == {"specversion": "1.0", "id": "a", "data": {"predictions": [1]}}


def test_a_cloud_event_is_known_among_plain_messages(cluster, opened):
    url, producer = cluster.create("t", 1), cluster.producer(**{"linger.ms": 1000})
    for headers in (None, {"ce_specversion": "1.0", "ce_id": "a"}, {"traceparent": "00"}):
        producer.produce("t", b'{"n": 1}', headers=headers)
    assert producer.flush(30) == 0
    lines = b"".join(chunk.data for chunk in catch_up(opened(url))).splitlines()
    event = {"specversion": "1.0", "id": "a", "data": {"n": 1}}
    assert list(map(json.loads, lines)) == [{"n": 1}, event, {"n": 1}]


def test_a_transactional_topic_is_caught_up_with(cluster, opened):
    url = cluster.create("t", 1)
    producer = cluster.producer(**{"transactional.id": "writer"})
    producer.init_transactions(20)
    producer.begin_transaction()
    producer.produce("t", b'{"n": 1}')
    producer.commit_transaction(20)
    source = opened(url, follow=False)
    assert numbers(read_until(source, lambda _: source.finished)) == [1]


def test_latest_skips_the_past_only_on_the_first_start(cluster, opened):
    url = cluster.create("t")
    cluster.send("t", rows(range(10)))
    source = opened(url, **{"auto.offset.reset": "latest"})
    assert catch_up(source) == []
    assert source.wants_commit
    cluster.send("t", rows([10, 11]))
    again = opened(url, saved=source.changes(), **{"auto.offset.reset": "latest"})
    assert numbers(catch_up(again)) == [10, 11]
    assert not again.wants_commit


def test_a_topic_is_not_read_again_through_other_brokers(cluster, tmp_path):
    url = cluster.create("t", 1)
    for count, address in enumerate((url, url.replace("//", f"//{cluster.address},"), url), 1):
        cluster.send("t", [{"label": 1, "prediction": 1}])
        with watching(address, "--state", tmp_path) as watch:
            eventually(lambda: watch.sample("streameval_source_behind_messages") == 0)
            assert watch.results()["records"]["evaluated"] == count


def test_messages_lost_to_retention_are_counted_and_exported(cluster, tmp_path):
    options = cluster.create("t", 1), "--state", tmp_path
    record = {"label": 1, "prediction": 1}
    cluster.send("t", [record])
    with watching(*options) as watch:
        eventually(lambda: watch.results()["records"]["read"])
    # The mock keeps 5 MiB of each partition.
    cluster.send("t", [record | {"pad": "x" * 500_000}] * 20)
    with watching(*options) as watch:
        lost = eventually(lambda: watch.sample("streameval_losses_total", reason="kafka_retention"))
        eventually(lambda: watch.results()["records"]["read"] == 21 - lost)
        assert f"{lost:.0f} messages of t[0] (offsets 1 to {lost:.0f})" in watch.log()


def test_retention_overtaking_a_running_reader_is_reported(cluster, opened):
    url = cluster.create("t", 1)
    source = opened(url, **{"queued.min.messages": 1})
    catch_up(source)
    cluster.send("t", [{"n": n, "pad": "x" * 500_000} for n in range(30)])
    got = read_until(source, lambda pieces: 29 in numbers(pieces))
    assert losses(got) == [("kafka_retention", 30 - len(numbers(got)))]


def test_an_outage_is_shown_holds_expiry_and_loses_nothing(cluster, opened, monkeypatch):
    monkeypatch.setattr(kafka_topic, "_REQUEST_SECONDS", 0.5)
    url = cluster.create("t")
    source = opened(url)
    catch_up(source)
    cluster.set_up(False)
    read_until(source, lambda _: source.status()["problem"])
    assert source.behind
    assert "cannot reach Kafka" in source.status()["problem"]
    cluster.set_up(True)
    cluster.send("t", rows(range(100)))
    assert numbers(read_lines(source, 100) + catch_up(source)) == list(range(100))
    assert source.status()["problem"] is None


def test_reading_never_waits_for_brokers_that_are_down(cluster, opened, monkeypatch):
    monkeypatch.setattr(kafka_topic, "_REQUEST_SECONDS", 1.5)
    url = cluster.create("t")
    cluster.set_up(False)
    source, turns = opened(url), []
    read_until(source, lambda _: turns.append(1) or source.status()["problem"])
    assert len(turns) > 5


def test_a_topic_is_awaited_and_its_new_partitions_are_read(cluster, opened):
    source = opened(f"kafka://{cluster.address}/t")
    read_until(source, lambda _: "Unknown topic" in (source.status()["problem"] or ""))
    cluster.create("t", 1)
    catch_up(source)
    # The mock cannot add partitions, so the empty topic is replaced by a wider one.
    cluster.delete("t")
    cluster.create("t", 3)
    cluster.send("t", rows([7]), partition=2)
    assert numbers(read_lines(source, 1)) == [7]


def test_a_recreated_topic_with_no_id_is_read_from_its_start(cluster, opened):
    url = cluster.create("t", 1)
    cluster.send("t", rows(range(10)))
    source = opened(url)
    catch_up(source)
    cluster.delete("t")
    cluster.create("t", 1)
    cluster.send("t", rows([10, 11]))
    assert numbers(read_lines(source, 2)) == [10, 11]
    assert "recreated" in source.status()["problem"]


@pytest.mark.parametrize("restart", [True, False])
@pytest.mark.parametrize("regrown", [2, 95, 150])
def test_a_recreated_topic_is_told_by_its_id(opened, tmp_path, restart, regrown):
    identity = certificate(tmp_path, "broker")
    tls = {"security.protocol": "ssl", "ssl.ca.location": str(identity[0])}
    with closing(Cluster(brokers=1)) as cluster, closing(Proxy(cluster, identity, False)) as proxy:
        url, direct = f"kafka://{proxy.address}/t", {"bootstrap.servers": proxy.address, **tls}
        cluster.create("t", 1)
        cluster.send("t", rows(range(100)), direct)
        source = opened(url, **tls)
        assert len(numbers(catch_up(source))) == 100
        saved = source.changes()
        cluster.delete("t")
        cluster.create("t", 1)
        cluster.send("t", rows(range(1000, 1000 + regrown)), direct)
        source = opened(url, saved=saved, **tls) if restart else source
        pieces = read_until(source, lambda got: losses(got) and 1000 in numbers(got))
        pieces += read_until(source, lambda got: len(lines(pieces + got)) >= regrown)
        assert losses(pieces) == [("kafka_recreated", 1)]
        assert numbers(pieces) == list(range(1000, 1000 + regrown))
        assert catch_up(opened(url, saved=source.changes(), **tls)) == []


def test_a_partition_that_lost_its_tail_is_not_counted_again(cluster, opened):
    url = cluster.create("t", 1)
    cluster.send("t", rows(range(100)))
    first = opened(url)
    catch_up(first)
    cluster.delete("t")
    cluster.create("t", 1)
    cluster.send("t", rows(range(95)))
    source = opened(url, saved=first.changes())
    pieces = catch_up(source)
    assert (numbers(pieces), losses(pieces)) == ([], [("kafka_truncated", 1)])
    assert "lost its last messages" in source.status()["problem"]
    cluster.send("t", rows([100]))
    assert numbers(read_lines(source, 1)) == [100]


def test_a_report_on_a_missing_topic_says_so(cluster, opened):
    with pytest.raises(InputError, match=r"cannot read topic typo: .*Unknown topic"):
        catch_up(opened(f"kafka://{cluster.address}/typo", follow=False))


def test_sasl_settings_reach_the_client_and_its_failure_is_shown(cluster, opened, monkeypatch):
    monkeypatch.setattr(kafka_topic, "_REQUEST_SECONDS", 1.0)
    sasl = {"sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": "hunter2"}
    source = opened(cluster.create("t"), False, **sasl, **{"security.protocol": "sasl_plaintext"})
    # The mock offers no authentication.
    with pytest.raises(InputError, match=r"cannot reach Kafka: .*SASL Handshake") as caught:
        catch_up(source)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "client", "says"),
    [
        ("kafka://me:hunter2@{}/t", {}, "--kafka KEY=VALUE"),
        ("kafka://{}/t?sasl.password=hunter2", {}, "--kafka KEY=VALUE"),
        ("kafka://{}", {}, "/TOPIC"),
        ("kafka://{}/t", {"sasl.pasword": "hunter2"}, "sasl.pasword"),
        ("kafka://{}/t", {"sasl.password": "hunter2", "security.protocol": "hunter2"}, "protocol"),
        ("kafka://{}/t", {"auto.offset.reset": "hunter2"}, "earliest or latest"),
    ],
)
def test_bad_settings_are_named_without_their_secrets(cluster, opened, url, client, says):
    with pytest.raises(SettingsError, match=says) as caught:
        opened(url.format(cluster.address), **client)
    assert "hunter2" not in str(caught.value)


def test_seldon_s_own_logger_is_read_though_its_headers_have_no_prefix(cluster, opened):
    url = cluster.create("t", 1)
    headers = {"type": "io.seldon.serving.inference.response", "requestid": "r", "modelid": "m"}
    cluster.send("t", [{"data": {"ndarray": [[0.2, 0.8]]}}], headers=headers)
    [chunk] = catch_up(opened(url))
    found = read_log(chunk.data, joining=True)
    assert found.rows("id", "model", "scores") == [("r", "m", [0.2, 0.8])]
