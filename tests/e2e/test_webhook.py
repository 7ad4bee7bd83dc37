import base64
import time

import pytest
from standardwebhooks import Webhook as Verifier

from harness.waiting import wait_until
from support.certificates import self_signed
from support.http_server import Answer, HttpServer
from support.kafka import parsed
from support.pipeline import parse_lines
from support.stores import Webhook

pytestmark = pytest.mark.usefixtures("t")
SECRETS = [
    "whsec_" + base64.b64encode(key).decode() for key in (b"the old key 1", bytes(range(32)))
]


@pytest.fixture
def hook(request):
    with Webhook(request.getfixturevalue) as hook:
        yield hook


def ids(events):
    return [event["key"]["id"] for event in events]


def test_batches_come_in_order_and_the_specifications_library_verifies_them(db, pipeline, hook):
    hook.sink.update(secret=SECRETS, max_records=30, headers={"X-Tenant": "a b"})
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(1, 100), E'é\\n\"'")
    with pipeline.steady_batches():
        pipeline.catch_up()
    assert ids(hook.accepted) == list(range(1, 101))
    for secret in SECRETS:
        assert [len(Verifier(secret).verify(r.body, dict(r.headers))) for r in hook.requests] == [
            30,
            30,
            30,
            10,
        ]
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 4
    assert hook.requests[0].headers["X-Tenant"] == "a b"


def test_retries_and_replays_keep_their_id_and_honour_retry_after(db, pipeline, hook):
    pipeline.catch_up()
    answers = [Answer(503), None, *(Answer(429, headers={"Retry-After": s}) for s in (2, 60))]
    times = []
    hook.decide = lambda _: times.append(time.monotonic()) or answers.pop(0)
    db.sql("INSERT INTO t VALUES (1)")
    process = pipeline.start()
    wait_until(lambda: not answers, "four requests")
    process.kill()
    answers.append(Answer(200))
    pipeline.catch_up()
    assert answers == []
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1
    assert times[3] - times[2] >= 2


def test_equal_requests_of_a_load_have_different_ids(db, pipeline, hook):
    db.sql(
        "ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (1)"
    )
    hook.sink["max_records"] = 1
    pipeline.catch_up()
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 2


def test_only_410_stops_and_the_urls_secrets_are_kept(db, pipeline, hook):
    hook.sink.update(url=f"{hook.server.url}/hunter2?token=hunter3", on_reject="dead_letter")
    statuses = [404, 307, 401, 405, 403, 410]
    hook.decide = lambda _: Answer(statuses.pop(0), headers={"Location": hook.server.url})
    db.sql("INSERT INTO t VALUES (1)")
    log = pipeline.refusal()
    assert "redirects are not followed" in log
    assert "answered 410" in log
    assert "hunter" not in log + pipeline.state_file.read_text()
    assert [request.path for request in hook.requests] == ["/hunter2?token=hunter3"] * 6


def test_check_goes_through_the_proxy_that_run_does(db, pipeline, hook):
    db.sql("INSERT INTO t VALUES (1)")
    with HttpServer(hook.server.answer) as proxy:
        hook.server.kill()
        pipeline.command("check").wait(3)
        pipeline.env.update(http_proxy=proxy.url, no_proxy="", NO_PROXY="")
        pipeline.command("check").wait()
        assert hook.requests == []
        pipeline.catch_up()
    hook.server.start()
    pipeline.command("check").wait(3)
    assert [request.path for request in hook.requests] == [hook.sink["url"]]


def test_the_one_bad_record_of_a_batch_is_found(db, pipeline, hook):
    hook.decide = lambda request: Answer(422 if 37 in ids(parsed(request.body)) else 200)
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(1, 100)")
    process = pipeline.start().wait_for_trouble("answered 422 to the row of public.t with id = 37")
    process.wait_for_trouble("on_reject").kill()
    hook.accepted.clear()
    hook.sink.update(on_reject="dead_letter", dead_letter_file="dead")
    pipeline.catch_up()
    assert ids(hook.accepted) == [n for n in range(1, 101) if n != 37]
    assert ids(
        letter["event"] for letter in parse_lines((pipeline.directory / "dead").read_bytes())
    ) == [37]


def test_a_refusal_and_a_wrong_certificate_that_pass_are_waited_for(db, pipeline, hook, tmp_path):
    right, wrong = self_signed(tmp_path), self_signed(tmp_path, "wrong")
    statuses = [400, 422, 413]
    hook.decide = lambda _: Answer(statuses.pop() if statuses else 200)
    with HttpServer(hook.server.answer, right) as gate:

        def serve_with(certificate):
            gate.kill()
            gate.certificate = certificate
            gate.start()

        hook.sink.update(url=gate.url, ca_file=str(right.cert))
        process = pipeline.stream()
        serve_with(wrong)
        db.sql("INSERT INTO t VALUES (1)")
        process.wait_for_trouble("certificate")
        serve_with(right)
        db.wait_confirmed()
    assert statuses == []
    assert ids(hook.accepted) == [1]


def test_tls_a_client_certificate_and_another_format(db, pipeline, hook, tmp_path):
    server, client, stranger = (self_signed(tmp_path, name) for name in ("server", "client", "x"))
    db.sql("INSERT INTO t VALUES (1, 'a')")
    with HttpServer(hook.server.answer, server, client) as gate:
        hook.sink.update(url=gate.url, format="row", truncates="skip")
        for settings, fix in [
            ({}, "set ca_file"),
            ({"ca_file": server.cert}, "a client certificate that the server trusts"),
            ({"cert_file": stranger.cert, "key_file": stranger.key}, "that the server trusts"),
            ({"cert_file": client.cert}, "a certificate and its key"),
        ]:
            hook.sink.update({key: str(path) for key, path in settings.items()})
            assert fix in pipeline.command("check").wait(3).out_path.read_text()
            assert fix in pipeline.refusal()
        hook.sink["key_file"] = str(client.key)
        pipeline.command("check").wait()
        pipeline.catch_up()
    assert [(record["topic"], record["value"]) for record in hook.accepted] == [
        ("default.public.t", {"id": 1, "v": "a"})
    ]


def test_a_password_command_runs_for_each_connection_and_after_a_401(db, pipeline, hook):
    answers = [Answer(200), Answer(200), Answer(401), Answer(200, headers={"Connection": "close"})]
    hook.decide = lambda _: answers.pop(0) if answers else Answer(200)
    db.sql("INSERT INTO t SELECT generate_series(1, 5)")
    with HttpServer(hook.server.answer, keep_alive=True) as gate:
        command = "echo >> runs; echo hunter$(wc -l < runs)"
        hook.sink.update(url=gate.url, max_records=1, password_command=command)
        assert "hunter" not in pipeline.catch_up().log
    assert ids(hook.accepted) == [1, 2, 3, 4, 5]
    # The first run is for the connection that tries the login at start.
    assert [request.headers["Authorization"] for request in hook.requests] == [
        f"Bearer hunter{run}" for run in (2, 2, 2, 3, 4, 4)
    ]


@pytest.mark.parametrize(
    "settings",
    [{"headers": {"X": "a\r\nY: hunter2"}}, {"headers": {"X: Y": "a"}}, {"secret": "hunter2"}],
)
def test_bad_headers_and_secrets_are_refused(pipeline, hook, settings):
    hook.sink.update(settings)
    assert "hunter2" not in pipeline.refusal(2)
