import gzip
import json
import socket
import tracemalloc
from contextlib import closing
from dataclasses import replace
from http.client import IncompleteRead

import pytest
from playwright.sync_api import sync_playwright
from prometheus_client.openmetrics.parser import text_string_to_metric_families as open_metrics
from prometheus_client.parser import text_string_to_metric_families as classic

from streameval import Monitor
from streameval.errors import SettingsError
from streameval.export import json_stream
from streameval.settings import load_settings
from streameval.sources.push import PushSource
from streameval.web import api
from streameval.web.server import serve
from testkit.http import ask, connect
from tests.samples import fleet
from tests.support import program

ANY_PORT = load_settings(listen="127.0.0.1:0")


@pytest.fixture(scope="module")
def snapshot():
    monitor = Monitor(window=["1h", "10rows"])
    for model in ("a", "b"):
        for label in (1, 1, 1, 0):
            monitor.update(label, 1, score=0.7, model=model)
    return monitor.snapshot()


@pytest.fixture
def url(snapshot):
    with serve(ANY_PORT, lambda: snapshot) as url:
        yield url


def accuracy(families):
    return {s.value for f in families for s in f.samples if s.name == "streameval_accuracy"}


def test_metrics_come_in_the_form_that_the_scraper_asks_for(url):
    plain = ask(url, "/metrics")
    assert plain.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert accuracy(classic(plain.body.decode())) == {0.75}
    wishes = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
    rich = ask(url, "/metrics", headers=wishes)
    assert rich.headers["Content-Type"].startswith("application/openmetrics-text")
    assert rich.headers["Content-Encoding"] == "gzip"
    assert accuracy(open_metrics(gzip.decompress(rich.body).decode())) == {0.75}


def test_a_snapshot_is_rendered_once(snapshot, monkeypatch):
    current, rendered = [snapshot], []
    monkeypatch.setattr(api, "_exposition", lambda *given: rendered.append(given) or b"")
    with serve(ANY_PORT, lambda: current[0]) as url:
        ask(url, "/metrics")
        ask(url, "/metrics")
        assert len(rendered) == 1
        current[0] = replace(snapshot)
        ask(url, "/metrics")
        assert len(rendered) == 2


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", {(model, window) for model in "ab" for window in (None, "1h", "10rows")}),
        ("?window=all", {("a", None), ("b", None)}),
        ("?model=b&window=1h", {("b", "1h")}),
    ],
)
def test_results_can_be_filtered(url, query, expected):
    results = ask(url, f"/api/results{query}").json()["results"]
    assert {(each["model"], each["window"]) for each in results} == expected
    assert {each["metrics"]["accuracy"] for each in results} == {0.75}


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("/api/results?model=c", None, 404, "['a', 'b']"),
        ("/api/results?window=2h", None, 404, "10rows"),
        ("/api/results?modle=a", None, 400, "modle"),
        ("/v1/labels", b"{}", 404, "the source 'http'"),
        ("/v1/labels", None, 405, "Not Allowed"),
    ],
)
def test_a_wrong_request_is_told_why(url, path, body, status, says):
    reply = ask(url, path, body)
    assert reply.status == status
    assert says in reply.json()["error"]


def test_a_request_that_is_not_http_is_refused_quietly(url, caplog):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as caller:
        caller.sendall(b"GET /\x1b[2J HTTP/1.1\r\n\r\n")
        assert b" 400 " in caller.recv(100)
    assert caplog.text == ""


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_streamed_results_are_the_snapshots_json(monkeypatch, encoding):
    monkeypatch.setattr(json_stream, "_CELLS_PER_PIECE", 7)
    snapshot = fleet(models=2, classes=100, slices=10).snapshot()
    with serve(ANY_PORT, lambda: snapshot) as url:
        body = ask(url, "/api/results", headers={"Accept-Encoding": encoding}).body
        assert ask(url, "/api/results", method="HEAD").status == 200
    body = gzip.decompress(body) if encoding == "gzip" else body
    assert json.loads(body) == json.loads(json.dumps(snapshot.to_dict()))


def test_results_take_far_less_memory_than_their_size():
    snapshot = fleet(models=1, classes=500, slices=20, rows=30_000).snapshot()
    with serve(ANY_PORT, lambda: snapshot) as url, closing(connect(url)) as connection:
        tracemalloc.start()
        try:
            connection.request("GET", "/api/results")
            reply = connection.getresponse()
            size = sum(map(len, iter(lambda: reply.read(2**16), b"")))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < size / 2


def test_a_reader_that_stalls_is_cut_off_and_frees_its_turn(monkeypatch):
    monkeypatch.setattr(api, "MAX_RESULTS_READERS", 1)
    monkeypatch.setattr(api, "STALLED_READER_SECONDS", 0.2)
    snapshot = fleet(models=1, classes=500, slices=60, rows=60_000).snapshot()
    with serve(ANY_PORT, lambda: snapshot) as url, closing(connect(url)) as stalled:
        stalled.request("GET", "/api/results")
        reply = stalled.getresponse()
        assert ask(url, "/api/results?model=absent").status == 404
        with pytest.raises((IncompleteRead, ConnectionError)):
            reply.read()


def test_a_sign_on_proxys_cookie_is_accepted(url):
    assert ask(url, "/api/results", headers={"Cookie": "s=" + "x" * 8500}).status == 200


def test_health_follows_the_pipeline(snapshot):
    answers = iter([True, False])
    with serve(ANY_PORT, lambda: snapshot, healthy=lambda: next(answers)) as url:
        assert [ask(url, "/healthz").status for _ in range(2)] == [200, 503]


def test_a_reset_needs_the_token_and_a_clear_request(snapshot, monkeypatch):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "s3cret")
    resets, bearer, path = [], {"Authorization": "Bearer s3cret"}, "/api/baseline/reset"
    with serve(ANY_PORT, lambda: snapshot, reset_baseline=resets.append) as url:
        assert ask(url, path, b"{}").status == 401
        assert ask(url, path, b'{"modle": "a"}', bearer).status == 400
        assert ask(url, f"{path}?model=a", b"", bearer).status == 400
        assert ask(url, path, b'{"model": "a"}', bearer).json() == {"reset": "a"}
        assert ask(url, path, b"", bearer).json() == {"reset": None}
        assert ask(url, "/metrics").status == 200
    assert resets == ["a", None]


def test_a_taken_port_is_named(snapshot):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        server = serve(load_settings(listen=address), lambda: snapshot)
        with pytest.raises(SettingsError, match=f"{address}: the port is taken.*--listen"):
            server.__enter__()


def test_pushes_on_another_address_need_a_token_before_anything_listens(snapshot, monkeypatch):
    monkeypatch.delenv("STREAMEVAL_TOKEN", raising=False)
    push = {"labels": PushSource("labels", lambda: None, lambda changes: None)}
    server = serve(load_settings(listen="0.0.0.0:0"), lambda: snapshot, push=push)
    with pytest.raises(SettingsError, match="--token-file"):
        server.__enter__()


def test_a_page_in_a_real_browser_can_neither_post_nor_read(snapshot):
    """The browser maps site.test to our own server, as a rebound name would be."""
    resets = []
    rules = "--host-resolver-rules=MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with (
        serve(ANY_PORT, lambda: snapshot, reset_baseline=resets.append) as url,
        sync_playwright() as playwright,
    ):
        path = program("chromium", "chromium-browser")
        browser = playwright.chromium.launch(
            executable_path=path, args=[rules, "--no-proxy-server"]
        )
        page = browser.new_page()
        assert page.goto(f"{url}/healthz").status == 200
        page.goto(url.replace("127.0.0.1", "site.test") + "/healthz")
        status = "([url, options]) => fetch(url, options).then(r => r.status, () => 'blocked')"
        disguise = {"headers": {"Accept-Language": "", "Via": "x", "Sec-Fetch-Site": "none"}}
        for path in ("/metrics", "/api/results"):
            assert page.evaluate(status, [path, disguise | {"referrer": ""}]) == 403
            assert page.evaluate(status, [url + path, {}]) == "blocked"
        for base in ("", url):
            page.evaluate(status, [f"{base}/api/baseline/reset", {"method": "POST"}])
        browser.close()
    assert resets == []
