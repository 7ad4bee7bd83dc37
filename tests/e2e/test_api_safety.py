"""Who may use the API, and what a client can cost."""

import http.client
import socket
import ssl
import stat
import subprocess
from contextlib import ExitStack

import pytest

from harness.waiting import wait_until
from support.api import SocketApi, serve
from support.certificates import self_signed

pytestmark = pytest.mark.usefixtures("t")

TOKEN = "a-token-of-some-length"
DATA_ROUTES = ["/metrics", "/v1/status", "/v1/wait?lsn=now", "/v1/changes?timeout=0s"]


@pytest.mark.parametrize(
    ("api", "explanation"),
    [
        ({"listen": "0.0.0.0:0"}, "there is no token"),
        ({"listen": "[::]:0"}, "there is no token"),
        ({"listen": "localhost.test:0"}, "there is no token"),
        ({"listen": "8080"}, "HOST:PORT"),
        ({"token": "hunter2"}, "too short"),
        ({"key_file": "key.pem"}, "no cert_file"),
    ],
)
def test_unsafe_settings_are_refused(pipeline, api, explanation):
    pipeline.config["api"] = api
    log = pipeline.command("check").wait(2).log
    assert explanation in log
    assert "hunter2" not in log


def test_a_short_token_in_the_environment_is_not_blamed_on_the_file(pipeline):
    log = pipeline.catch_up(2, env={"TIDEMARK_API_TOKEN": "hunter2"}).log
    assert "TIDEMARK_API_TOKEN is too short" in log
    assert "hunter2" not in log


def test_a_token_guards_all_data_but_not_the_probes_or_the_socket(pipeline):
    api = serve(pipeline, env={"TIDEMARK_API_TOKEN": TOKEN})
    for route in DATA_ROUTES:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
            assert api.get(route, {"Authorization": wrong}).status == 401
        assert api.get(route, {"Authorization": f"bearer {TOKEN}", "Host": "cdc"}).status == 200
        assert SocketApi(pipeline).get(route).status == 200
    assert [api.get(route).status for route in ("/", "/healthz", "/readyz")] == [200] * 3
    assert stat.S_IMODE(SocketApi(pipeline).path.stat().st_mode) == 0o600
    assert TOKEN not in api.process.log + pipeline.state_file.read_text()


def test_tls(pipeline, tmp_path):
    cert, key = self_signed(tmp_path)
    pipeline.config["api"] = {"cert_file": str(key)}
    assert "cert_file" in pipeline.start("--listen", "127.0.0.1:0").wait(1).log
    pipeline.config["api"] = {"cert_file": str(cert), "key_file": str(key)}
    api = serve(pipeline)
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        api.get("/healthz")
    context = ssl.create_default_context(cafile=cert)
    api.connect = lambda: http.client.HTTPSConnection("127.0.0.1", api.port, context=context)
    api.wait()
    client = f"openssl s_client -connect 127.0.0.1:{api.port} -cipher DEFAULT@SECLEVEL=0".split()
    accepted = [
        version
        for version in ("-tls1", "-tls1_1", "-tls1_2", "-tls1_3")
        if subprocess.run(
            [*client, version], input=b"", capture_output=True, check=False
        ).returncode
        == 0
    ]
    assert accepted == ["-tls1_2", "-tls1_3"]


def test_other_sites_cannot_read_or_drive_it(pipeline):
    api = serve(pipeline)
    here = f"localhost:{api.port}"
    for route in DATA_ROUTES:
        for headers in (
            {"Host": f"shop.test:{api.port}"},
            {"Host": f"127.0.0.1.shop.test:{api.port}"},
            {"Origin": "https://shop.test"},
            {"Origin": "null"},
            {"Host": here, "Origin": "http://localhost:1"},
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
        ):
            assert api.get(route, headers).status == 403
        reply = api.get(route, {"Host": here, "Origin": f"http://{here}"})
        assert reply.status == 200
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert api.get("/private/backfills", method="POST", body="{}").status == 405
    assert api.get("/private/backfills?id=1").status == 404


def test_a_port_in_use_is_a_clear_error(pipeline):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in pipeline.start("--listen", address).wait(1).log


@pytest.mark.threads
def test_bad_and_oversized_requests_are_refused(pipeline):
    api = serve(pipeline)
    assert api.get("/healthz", {"Padding": "x" * 15_000}).status == 200
    assert api.get("/healthz", {"Padding": "x" * 17_000}).status == 431
    assert api.get("/healthz", {"Content-Length": "100000"}, "POST").status == 413
    assert api.get("/nothing").status == 404
    for query, explanation in [
        ("", "lsn is missing"),
        ("lsn=7", "not a position"),
        ("lsn=now&lsn=now", "twice"),
        ("lsn=now&sink=%ff%00%22", "no sink named"),
        ("lsn=now&timeout=5", "not a duration"),
        ("lsn=now&timeout=1h", "five minutes"),
        ("lsn=now&sinks=out", "not a parameter"),
    ]:
        reply = api.get(f"/v1/wait?{query}")
        assert (reply.status, explanation in reply.json["error"]) == (400, True), query
    api.process.stop()


def test_slow_clients_hold_nothing_up_and_are_dropped(db, pipeline):
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 20000) g")
    api = serve(pipeline)
    with ExitStack() as stack:
        dripping, silent, not_reading = (
            stack.enter_context(socket.create_connection(("127.0.0.1", api.port))) for _ in "abc"
        )
        head = b"GET /v1/changes HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n"
        not_reading.sendall(head + b"\r\n")
        dripping.sendall(head + b"Padding: ")
        db.sql("INSERT INTO t VALUES (0)")
        api.wait()
        db.wait_confirmed()

        def drip():
            try:
                dripping.sendall(b"x")
            except ConnectionError:
                return True
            return False

        wait_until(drip, "the server to hang up")
        assert silent.recv(1) == b""
    api.process.stop()
