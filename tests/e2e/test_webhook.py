import base64
import time

import pytest
from standardwebhooks import Webhook as Verifier

from support.certificates import self_signed
from support.http_server import Answer
from support.kafka import parsed
from support.pipeline import CRASHED, crash_at, parse_lines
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
    answers = [Answer(503), None, Answer(429, headers={"Retry-After": 2}), Answer(200), Answer(200)]
    times = []
    hook.decide = lambda _: times.append(time.monotonic()) or answers.pop(0)
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 1))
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


@pytest.mark.parametrize(
    ("status", "complaint"),
    [(307, "redirects are not followed"), (401, "answered 401"), (410, "answered 410")],
)
def test_a_refusal_stops_and_keeps_the_urls_secrets(db, pipeline, hook, status, complaint):
    hook.sink.update(url=f"{hook.server.url}/hunter2?token=hunter3", on_reject="dead_letter")
    hook.decide = lambda _: Answer(status, headers={"Location": f"{hook.server.url}/elsewhere"})
    db.sql("INSERT INTO t VALUES (1)")
    log = pipeline.refusal()
    assert complaint in log
    assert "hunter" not in log + pipeline.state_file.read_text()
    assert [request.path for request in hook.requests] == ["/hunter2?token=hunter3"]


def test_the_one_bad_record_of_a_batch_is_found(db, pipeline, hook):
    hook.decide = lambda request: Answer(422 if 37 in ids(parsed(request.body)) else 200)
    pipeline.catch_up()
    db.sql("INSERT INTO t SELECT generate_series(1, 100)")
    assert "answered 422 to the row of public.t with id = 37" in pipeline.refusal()
    hook.accepted.clear()
    hook.sink.update(on_reject="dead_letter", dead_letter_file="dead")
    pipeline.catch_up()
    assert ids(hook.accepted) == [n for n in range(1, 101) if n != 37]
    assert ids(
        letter["event"] for letter in parse_lines((pipeline.directory / "dead").read_bytes())
    ) == [37]


def test_tls_and_another_format(db, pipeline, request, tmp_path):
    certificate = self_signed(tmp_path)
    db.sql("INSERT INTO t VALUES (1, 'a')")
    with Webhook(request.getfixturevalue, certificate) as hook:
        assert "set ca_file" in pipeline.refusal()
        hook.sink.update(ca_file=str(certificate.cert), format="row", truncates="skip")
        pipeline.catch_up()
    assert [(record["topic"], record["value"]) for record in hook.accepted] == [
        ("default.public.t", {"id": 1, "v": "a"})
    ]


@pytest.mark.parametrize(
    "settings",
    [{"headers": {"X": "a\r\nY: hunter2"}}, {"headers": {"X: Y": "a"}}, {"secret": "hunter2"}],
)
def test_bad_headers_and_secrets_are_refused(pipeline, hook, settings):
    hook.sink.update(settings)
    assert "hunter2" not in pipeline.refusal(2)
