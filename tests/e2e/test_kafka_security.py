"""Logins and ACLs, on a broker that demands both."""

import re
import subprocess

import pytest

from harness.waiting import wait_until
from support.api import listen
from support.kafka import Kafka, printed_fixes
from support.pipeline import BUILD, CRASHED, crash_at
from support.refusals import refusal_of_both
from support.secure_kafka import PASSWORD
from support.services import lacking

pytestmark = pytest.mark.xdist_group("secure-kafka")


@pytest.fixture(scope="module", autouse=True)
def _needs_new_librdkafka():
    cache = (BUILD / "release/CMakeCache.txt").read_text()
    system_will_do = subprocess.run(["pkgconf", "--atleast-version=2.6.1", "rdkafka"])
    if "TIDEMARK_LIBRDKAFKA:PATH=/" not in cache and system_will_do.returncode != 0:
        lacking("this build's librdkafka is older than 2.6.1; ./dev test builds one on Debian")


@pytest.fixture
def kafka(pipeline, secure_broker):
    """Logs in with SCRAM, as a user who is named like its prefix and has no grants."""
    kafka = Kafka(pipeline, secure_broker)
    kafka.sink.update(
        url=f"kafka://{secure_broker.secure_address}",
        properties=secure_broker.login(kafka.prefix, "SCRAM-SHA-256"),
    )
    yield kafka
    assert not any("hunter" in run.log + run.out_path.read_text() for run in pipeline.processes)


def grant_as_documented(kafka, user):
    resources = {
        "The sink's topics": ("topic", kafka.prefix, "prefixed"),
        "`__tidemark.ID`": ("topic", f"__tidemark.{kafka.prefix}"),
        "The transactional id": ("transactional id", kafka.prefix),
    }
    page = (BUILD.parent / "docs/reference/kafka.md").read_text()
    granted = {}
    for label, resource in resources.items():
        if label != "The sink's topics" and not kafka.sink.get("exactly_once"):
            continue
        for operation in re.search(rf"^\| {label} \| (.*?) \|", page, re.M)[1].split(", "):
            granted[label, operation] = kafka.broker.grant(user, operation, *resource)
    return granted


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_each_login_works_and_a_wrong_secret_is_named(db, t, pipeline, kafka, mechanism):
    user = "plain" if mechanism == "PLAIN" else kafka.prefix
    right = kafka.broker.login(user, mechanism)
    grant_as_documented(kafka, user)
    secret = "sasl.password" if "sasl.password" in right else "sasl.oauthbearer.client.secret"
    mistakes = {secret: "hunter3"}
    if mechanism == "PLAIN":
        mistakes["ssl.ca.location"] = "probe"
    if mechanism == "OAUTHBEARER":
        mistakes["sasl.oauthbearer.scope"] = "another"
    for name, value in mistakes.items():
        kafka.sink["properties"] = right | {name: value}
        [fix] = printed_fixes(pipeline)
        assert name in fix
        assert fix in pipeline.refusal()

    del right[secret]
    kafka.sink.update(properties=right, password_command=f"echo {PASSWORD}")
    db.sql("INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    assert len(kafka.records()) == 1


def test_a_rotated_password_and_a_grant_that_comes_back_are_waited_for(db, t, pipeline, kafka):
    user, file = kafka.prefix, pipeline.directory / "password"
    properties = kafka.broker.login(user, "SCRAM-SHA-512")
    file.write_text(properties.pop("sasl.password"))
    kafka.sink.update(properties=properties, password_command="echo >>runs; cat password")
    write = grant_as_documented(kafka, user)["The sink's topics", "Write"]
    db.sql("INSERT INTO t VALUES (0)")
    api = listen(pipeline)
    api.wait_for_phase("streaming")

    def retries():
        return api.status()["sinks"][0]["retries"]

    def runs():
        return len((pipeline.directory / "runs").read_text())

    # The new password is there when the old one is refused.
    before = runs()
    file.write_text("hunter4")
    kafka.broker.set_password(user, "SCRAM-SHA-512", "hunter4")
    wait_until(lambda: runs() > before, "the command to be run again")
    db.sql("INSERT INTO t VALUES (1)")
    api.wait()
    assert len(kafka.records()) == 2

    # It comes late.
    before = retries()
    kafka.broker.set_password(user, "SCRAM-SHA-512", "hunter5")
    wait_until(lambda: retries() > before + 1)
    db.sql("INSERT INTO t VALUES (2)")
    file.write_text("hunter5")
    api.wait()

    kafka.broker.revoke(write)
    db.sql("INSERT INTO t VALUES (3)")
    api.wait_for_status(lambda status: any("grant" in e["message"] for e in status["errors"]))
    kafka.broker.grant(user, "Write", "topic", kafka.topic())
    api.wait()
    api.process.stop()
    assert {event["key"]["id"] for event in kafka.values()} == {0, 1, 2, 3}


def test_the_documented_grants_give_an_exact_copy_through_crashes(pipeline, workload, kafka):
    kafka.exactly_once().sink["topics"] = {"compact": True}
    grant_as_documented(kafka, kafka.prefix)
    assert printed_fixes(pipeline) == []
    with workload.in_background():
        workload.wait_for_more()
        api = listen(pipeline)
        api.wait_for_phase("streaming")
        # It must not fence the pipeline.
        assert printed_fixes(pipeline) == []
        workload.wait_for_more(20)
    api.wait()
    api.process.stop()
    workload.assert_copied_to(kafka)

    workload.round()
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 2))
    pipeline.catch_up()
    workload.assert_copied_to(kafka)


def test_check_tries_the_transactional_id_and_fences_nobody(db, t, pipeline, kafka):
    kafka.exactly_once()
    granted = grant_as_documented(kafka, kafka.prefix)
    process = pipeline.stream()
    # From elsewhere, with nothing to say that the id is in use.
    pipeline.config["name"] = "other"
    assert printed_fixes(pipeline) == []
    del pipeline.config["name"]
    db.sql("INSERT INTO t VALUES (1)")
    db.wait_confirmed()
    assert process.status()["sinks"][0]["retries"] == 0
    process.stop()
    kafka.broker.revoke(granted["The transactional id", "Write"])
    assert "Write on transactional id" in refusal_of_both(pipeline)


def test_the_printed_grants_are_enough(db, t, pipeline, kafka):
    kafka.exactly_once()
    db.sql("INSERT INTO t VALUES (1)")
    kafka.create_topic(kafka.topic())
    positions = f"__tidemark.{kafka.prefix}"
    granted = []

    def follow(text):
        grant = re.search(r"grant this principal (\w+) on (topic|transactional id) (\S+)", text)
        granted.append(grant.groups())
        kafka.broker.grant(kafka.prefix, *grant.groups())

    def follow_check():
        while fixes := printed_fixes(pipeline):
            follow(fixes[0])

    follow_check()
    assert not kafka.broker.topics(positions)
    # A start makes the position's topic, which check can only then ask about.
    follow(pipeline.refusal())
    follow_check()
    assert granted == [
        ("Describe", "topic", positions),
        ("Create", "topic", positions),
        ("Write", "transactional id", kafka.prefix),
        ("Describe", "topic", kafka.topic()),
        ("Write", "topic", kafka.topic()),
        ("Write", "topic", positions),
        ("Read", "topic", positions),
    ]
    pipeline.catch_up()
    assert len(kafka.records()) == 1

    kafka.broker.grant(kafka.prefix, "DescribeConfigs", "topic", positions)
    kafka.configure(positions, {"cleanup.policy": "delete"})
    [fix] = printed_fixes(pipeline)
    assert fix in pipeline.refusal()
    kafka.follow(fix)
    pipeline.catch_up()


def test_a_time_that_only_the_broker_can_judge_is_still_one_bad_row(db, pipeline, kafka):
    for operation in ("Write", "Create"):
        kafka.broker.grant(kafka.prefix, operation, "topic", kafka.topic())
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, payload text, at timestamptz);
              INSERT INTO t
              SELECT g, g, now() + g / 3 * interval '9h' FROM generate_series(1, 4) g""")
    pipeline.config["outbox"] = {"tables": ["t"], "topic": kafka.topic(), "key": "", "time": "at"}
    kafka.sink.update(on_reject="dead_letter", dead_letter_file="dead.jsonl")
    pipeline.catch_up()
    assert {record.value for record in kafka.records()} == {b"1", b"2"}
    assert 'id \\"3\\"' in (pipeline.directory / "dead.jsonl").read_text()
