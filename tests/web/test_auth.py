import pytest
from multidict import CIMultiDict

from streameval.errors import SettingsError
from streameval.settings import load_settings
from streameval.web.auth import Auth, read_token

# These are only header values and settings: nothing here opens a socket.
LOOPBACK, OPEN = "127.0.0.1:19637", "0.0.0.0:19637"
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}
PUBLIC = {"Host": "monitor.example.com:19637"}
BEARER = {"Authorization": "bearer s3cret"}


def status(listen, method, path, headers, **options):
    auth = Auth(load_settings(listen=listen, **options))
    refusal = auth.refusal(method, path, CIMultiDict({"Host": LOOPBACK} | headers))
    return refusal.status if refusal else 200


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("STREAMEVAL_TOKEN", raising=False)


@pytest.mark.parametrize("listen", [LOOPBACK, OPEN])
@pytest.mark.parametrize("path", ["/", "/metrics", "/api/results"])
@pytest.mark.parametrize(
    "headers",
    [
        BROWSER,
        {"User-Agent": "Prometheus/3", "Accept-Language": ""},
        BROWSER | {"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Host": "localhost"},
    ],
)
def test_a_page_under_a_foreign_name_cannot_read(listen, path, headers):
    assert status(listen, "GET", path, PUBLIC | headers) == 403


@pytest.mark.parametrize("listen", [LOOPBACK, OPEN])
@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/metrics", PUBLIC | {"User-Agent": "Prometheus/2.42"}),
        ("/healthz", PUBLIC | {"User-Agent": "ELB-HealthChecker/2.0"}),
        ("/api/results", PUBLIC | {"X-Forwarded-For": "127.0.0.1"}),
        ("/", PUBLIC | BROWSER | {"Via": "1.1 Caddy"}),
        ("/", PUBLIC | BROWSER | {"Sec-Fetch-Site": "none"}),
        *(
            ("/", BROWSER | {"Host": host})
            for host in ("localhost:8080", "[::1]:1", "127.0.0.2", "streameval", "a.b.svc:1")
        ),
    ],
)
def test_scrapers_probes_proxies_and_local_names_can_read(listen, path, headers):
    assert status(listen, "GET", path, headers) == 200


def test_a_public_name_can_be_allowed():
    assert status(LOOPBACK, "GET", "/api/results", PUBLIC) == 403
    assert status(LOOPBACK, "GET", "/", PUBLIC | BROWSER, allow_host="Monitor.example.com") == 200


@pytest.mark.parametrize(
    ("listen", "token", "headers", "expected"),
    [
        (LOOPBACK, "", {}, 200),
        ("[::1]:1", "", {}, 200),
        ("localhost:1", "", {}, 200),
        (LOOPBACK, "", {"Origin": "null"}, 403),
        (LOOPBACK, "", {"Origin": f"http://{LOOPBACK}"}, 403),
        (LOOPBACK, "", {"X-Forwarded-For": "127.0.0.1"}, 403),
        (OPEN, "", {}, 403),
        (OPEN, "", {"Authorization": "Bearer "}, 403),
        (LOOPBACK, "s3cret", {}, 401),
        (OPEN, "s3cret", {"Authorization": "Bearer s3cre"}, 401),
        (OPEN, "s3cret", {"Authorization": "Bearer é\udcff"}, 401),
        (OPEN, "s3cret", BEARER | PUBLIC | {"X-Forwarded-For": "127.0.0.1"}, 200),
        (OPEN, "s3cret", BEARER | {"Origin": "null"}, 403),
    ],
)
def test_who_may_change_state(monkeypatch, listen, token, headers, expected):
    monkeypatch.setenv("STREAMEVAL_TOKEN", token)
    assert status(listen, "POST", "/v1/labels", headers) == expected


def test_a_token_file_is_read_as_editors_save_it(tmp_path):
    path = tmp_path / "token"
    settings = load_settings(token_file=path)
    with pytest.raises(SettingsError, match="cannot read --token-file"):
        read_token(settings)
    path.write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    assert read_token(settings) == "s3cret"
    path.write_text("\n")
    with pytest.raises(SettingsError, match="must hold the token"):
        read_token(settings)
