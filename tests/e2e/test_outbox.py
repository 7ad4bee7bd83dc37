"""Domain events from an outbox table or from logical messages."""

import json
import re

import pytest

from harness.waiting import wait_until
from support.lanes import lanes_fixture  # noqa: F401
from support.pipeline import CRASHED, crash_at
from support.stores import RedisStream

ADD = "INSERT INTO outbox SELECT g, 'order', g % 7, 'placed', '{}' FROM generate_series"


@pytest.fixture
def outbox(db, t, pipeline):
    db.sql("""CREATE TABLE outbox (id int PRIMARY KEY, aggregate_type text, aggregate_id text,
                                   event_type text, payload json, at timestamptz)""")
    pipeline.config["outbox"] = {"tables": ["outbox"]}
    return pipeline.config["outbox"]


def event_ids(pipeline):
    return [int(line["headers"]["id"]) for line in pipeline.events if "topic" in line]


@pytest.mark.parametrize("tables", [{}, {"tables": ["*"]}])
def test_a_filter_reaches_an_outbox_only_by_its_name(db, pipeline, outbox, tables):
    rule = {"where": "row.id > 1", **tables}
    pipeline.sink.update(tables=["t", "outbox"], shape=[rule])
    assert "would filter the outbox" in pipeline.refusal(2)
    db.sql(f"{ADD}(1, 2) g")
    rule["tables"] = ["t"]
    pipeline.catch_up()
    rule["tables"] = ["outbox"]
    db.sql(f"{ADD}(0, 3, 3) g")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2, 3]


def test_a_filter_on_an_outbox_reads_neither_a_newcomer_nor_a_missing_column(db, pipeline, outbox):
    db.sql("ALTER TABLE outbox ADD region text DEFAULT 'us'")
    rule = {"tables": ["outbox"], "where": "row.region ~= 'us'"}
    pipeline.sink.update(tables=["t", "outbox"], shape=[rule])
    pipeline.catch_up()
    db.sql(f"""ALTER TABLE outbox RENAME region TO old; ALTER TABLE outbox ADD region text;
               {ADD}(1, 1) g; ALTER TABLE outbox ALTER old SET DEFAULT 'eu'; {ADD}(2, 2) g""")
    assert "another column has taken that name" in pipeline.refusal()
    db.sql("ALTER TABLE outbox DROP old")
    pipeline.catch_up()
    assert event_ids(pipeline) == [2]

    db.sql(f"""ALTER TABLE outbox DROP region; {ADD}(3, 3) g;
               ALTER TABLE outbox ADD region text DEFAULT 'eu'; {ADD}(4, 4) g""")
    assert "because of a migration" in pipeline.refusal()
    pipeline.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert event_ids(pipeline) == [2, 4]


def test_operations_without_insert_reach_an_outbox_only_by_its_name(db, pipeline, outbox):
    rule = {"operations": ["read", "update"]}
    pipeline.sink.update(tables=["t", "outbox"], shape=[rule])
    assert "would filter the outbox" in pipeline.refusal(2)
    rule["tables"] = ["t"]
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 2) g")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2]


def test_a_mirror_may_filter_all_its_tables_beside_an_outbox(db, lanes, outbox):
    db.sql("INSERT INTO t VALUES (1), (2)")
    lanes.files()
    replica = lanes.replica(shape=[{"where": "row.id > 1"}])
    lanes.pipeline.catch_up()
    assert replica.db.rows("SELECT id FROM t") == [(2,)]


def test_inserts_reach_kafka_with_their_payload_untouched(db, pipeline, kafka, outbox):
    outbox.update(
        topic=kafka.prefix + ".{aggregate_type}.{event_type}",
        headers=["event_type:type"],
        time="at",
    )
    pipeline.catch_up()
    payload = '{ "total" : 19.900,\n "n": 9007199254740993, "n": null }'
    db.sql(
        "INSERT INTO outbox VALUES (1, 'order', 'k\"1', 'was placed', %s, '2040-01-01Z')", payload
    )
    kafka.sink["topics"] = {"config": {"message.timestamp.after.max.ms": 2**62}}
    db.sql("UPDATE outbox SET event_type = 'x'; DELETE FROM outbox; TRUNCATE outbox")
    pipeline.catch_up()
    [record] = kafka.broker.read(kafka.broker.topics(kafka.prefix))
    assert record.topic == f"{kafka.prefix}.order.was_placed"
    assert (record.key, record.value) == (b'k"1', payload.encode())
    assert record.headers == [("id", b"1"), ("type", b"was placed")]
    assert record.timestamp == 2_208_988_800_000


def test_a_time_that_kafka_refuses_is_one_bad_row(db, pipeline, kafka, outbox):
    outbox.update(topic=kafka.topic(), time="at")
    kafka.exactly_once().sink["topics"] = {"config": {"message.timestamp.before.max.ms": 10**9}}
    add = "INSERT INTO outbox VALUES (%s, 'order', '7', 'x', '{}', now() + %s::interval)"
    pipeline.catch_up()
    db.sql(add, 1, "9 hours")
    log = pipeline.refusal()
    assert re.search(r'public.outbox with key = "7" and id "1" has a time \d+ s in the future', log)
    kafka.follow(log)
    db.sql(add, 2, "-1 year")
    db.sql(add, 3, "0")
    kafka.sink.update(on_reject="dead_letter", dead_letter_file="dead.jsonl")
    pipeline.catch_up()
    assert [dict(record.headers)["id"] for record in kafka.records()] == [b"1", b"3"]
    [letter] = (pipeline.directory / "dead.jsonl").read_text().splitlines()
    assert "in the past" in json.loads(letter)["reason"]


def test_a_log_gets_events_as_records_beside_other_changes(db, pipeline, outbox):
    pipeline.catch_up()
    db.sql(
        "INSERT INTO t VALUES (1); INSERT INTO outbox VALUES (1, 'order', '7', 'x', E'[1,\\n2]')"
    )
    pipeline.catch_up()
    change, event = pipeline.events
    assert change["op"] == "insert"
    assert event == {
        "topic": "outbox.event.order",
        "key": "7",
        "value": [1, 2],
        "headers": {"id": "1"},
    }


def test_a_header_that_the_format_cannot_hold_is_named(db, pipeline, outbox):
    db.sql("ALTER TABLE outbox ADD wait numeric(5, 2) DEFAULT 'NaN'")
    outbox["headers"] = ["wait"]
    pipeline.sink["format"] = "debezium"
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 1) g")
    assert re.search("column wait of .*outbox.* is NaN", pipeline.catch_up(1).log)


def test_a_missing_column_is_refused_at_start(db, pipeline, outbox):
    outbox["topic"] = "events.{kind}"
    assert "outbox table public.outbox has no column kind" in pipeline.refusal(2)
    assert db.leftovers() == []


@pytest.mark.core
@pytest.mark.parametrize("point", ["before-send", "after-send", "after-durable"])
def test_rows_are_deleted_once_durable_through_crashes(db, pipeline, outbox, point):
    outbox["delete_rows"] = True
    pipeline.config["batch"] = {"max_rows": 50}
    db.sql(f"{ADD}(1, 100) g")
    pipeline.catch_up()
    assert db.value("SELECT count(*) FROM outbox") == 0
    for start in range(101, 1000, 100):
        db.sql(f"{ADD}({start}, {start + 99}) g")
    pipeline.catch_up(CRASHED, env=crash_at(point, 3))
    remaining = {row[0] for row in db.rows("SELECT id FROM outbox")}
    assert remaining | set(event_ids(pipeline)) == set(range(1, 1001))
    pipeline.catch_up()
    pipeline.catch_up()
    assert event_ids(pipeline) == list(range(1, 1001))
    assert db.value("SELECT count(*) FROM outbox") == 0


def test_no_row_is_deleted_before_the_sink_holds_it(db, pipeline, outbox, pipe):
    outbox["delete_rows"] = True
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.stream(stdout=writer)
    db.sql(f"{ADD}(1, 3) g")
    process.wait_for_trouble("waiting for sink")
    assert db.value("SELECT count(*) FROM outbox") == 3
    assert reader.read(65536).count(b"\n") == 3
    wait_until(lambda: db.value("SELECT count(*) FROM outbox") == 0)


def test_an_exactly_once_sink_does_not_wedge_on_a_transaction_beyond_the_budget(
    db, pipeline, kafka, outbox
):
    kafka.exactly_once()
    outbox.update(delete_rows=True, topic=kafka.topic())
    pipeline.config["batch"] = {"max_rows": 200, "memory": "128KiB"}
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 8000) g")
    pipeline.catch_up()
    assert len(kafka.records()) == 8000
    assert db.value("SELECT count(*) FROM outbox") == 0


@pytest.mark.core
def test_messages_are_events_with_no_table_at_all(db, pipeline):
    del pipeline.source["tables"]
    pipeline.config["outbox"] = {"message_prefix": "outbox"}
    pipeline.catch_up()
    event = '{"id": 1, "aggregateType": "order", "aggregateId": "7", "payload": {"n": 1.10}}'
    emit = "SELECT pg_logical_emit_message(true, %s, %s::text)"
    db.sql("BEGIN")
    db.sql(emit, "outbox", event)
    db.sql("ROLLBACK")
    for prefix, content in [("outbox", event), ("outbox", "not JSON"), ("other", event)]:
        db.sql(emit, prefix, content)
    assert "passing it on as a plain message" in pipeline.catch_up().log
    routed, malformed, other = pipeline.events
    assert json.dumps(routed, default=str) == json.dumps(
        {"topic": "outbox.event.order", "key": "7", "value": {"n": "1.10"}, "headers": {"id": "1"}}
    )
    assert (malformed["prefix"], other["prefix"]) == ("outbox", "other")


def test_an_event_whose_row_is_gone_survives_a_repeated_load(db, pipeline, outbox):
    db.sql(f"{ADD}(1, 1) g")
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 1))
    db.sql(f"{ADD}(2, 2) g; DELETE FROM outbox WHERE id = 2")
    pipeline.catch_up()
    assert set(event_ids(pipeline)) == {1, 2}


def test_a_renamed_column_still_routes(db, pipeline, outbox):
    process = pipeline.stream()
    db.sql(f"ALTER TABLE outbox RENAME aggregate_type TO kind; {ADD}(1, 1) g")
    db.wait_confirmed()
    process.stop()
    db.sql(f"{ADD}(2, 2) g; ALTER TABLE outbox RENAME kind TO sort; {ADD}(3, 3) g")
    pipeline.catch_up()
    assert [event["topic"] for event in pipeline.events] == ["outbox.event.order"] * 3


@pytest.mark.parametrize("is_shaped", [False, True])
def test_a_newcomer_does_not_take_over_a_field(db, pipeline, outbox, is_shaped):
    if is_shaped:
        pipeline.sink["shape"] = [{"tables": ["outbox"], "exclude": ["event_type"]}]
    pipeline.catch_up()
    db.sql(f"""{ADD}(1, 1) g; ALTER TABLE outbox RENAME aggregate_type TO kind;
               ALTER TABLE outbox ADD aggregate_type text; {ADD}(2, 2) g""")
    assert "write kind for aggregatetype" in pipeline.refusal()
    outbox["topic"] = "outbox.event.{kind}"
    pipeline.catch_up()
    assert [event["topic"] for event in pipeline.events] == ["outbox.event.order"] * 2


def test_each_event_has_the_payload_that_its_writer_named(db, pipeline, outbox):
    pipeline.catch_up()
    add = "INSERT INTO outbox (id, payload) VALUES ({0}, '{0}')".format
    for step in [
        add(1),
        "ALTER TABLE outbox ADD body json",
        add(2),
        "ALTER TABLE outbox RENAME payload TO old; ALTER TABLE outbox RENAME body TO payload",
        add(3),
        "ALTER TABLE outbox DROP old",
        add(4),
    ]:
        db.sql(step)
    pipeline.catch_up()
    assert [event["value"] for event in pipeline.events] == [1, 2, 3, 4]


def test_a_rebound_field_has_what_its_writer_named_before_a_trade(db, pipeline, outbox):
    db.sql("ALTER TABLE outbox ADD body json")
    pipeline.catch_up()
    add = "INSERT INTO outbox (id, payload) VALUES ({0}, '{0}')".format
    db.sql(add(1))
    db.sql("""ALTER TABLE outbox RENAME payload TO aside; ALTER TABLE outbox RENAME body TO payload;
              ALTER TABLE outbox RENAME aside TO body""")
    db.sql(add(2))
    assert 'rebind = { "payload" = 7 }' in pipeline.refusal()
    pipeline.sink["shape"] = [{"tables": ["outbox"], "rebind": {"payload": 7}}]
    pipeline.catch_up()
    assert [event["value"] for event in pipeline.events] == [1, 2]


@pytest.mark.parametrize("is_listed_in_sink", [False, True])
def test_a_renamed_outbox_under_a_glob_loses_no_event(db, pipeline, outbox, is_listed_in_sink):
    pipeline.source["tables"] = ["*"]
    if is_listed_in_sink:
        pipeline.sink["tables"] = ["outbox"]
    process = pipeline.stream()
    add = ADD.replace("outbox", "events")
    db.sql(f"{ADD}(1, 1) g; DELETE FROM outbox")
    db.sql(f"ALTER TABLE outbox RENAME TO events; {add}(2, 2) g; DELETE FROM events")
    process.wait_for_sink_error("by its new name under [outbox]")
    process.stop()
    outbox["tables"] = ["events"]
    if is_listed_in_sink:
        pipeline.sink["tables"] = ["events"]
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2]


def test_one_of_several_outboxes_that_is_renamed_is_listed_or_retired(db, pipeline, outbox):
    db.sql("CREATE TABLE outbox_b (LIKE outbox INCLUDING ALL)")
    pipeline.source["tables"] = ["*"]
    outbox["tables"] = ["outbox*"]
    pipeline.catch_up()
    db.sql(f"ALTER TABLE outbox_b RENAME TO archive; {ADD}(1, 1) g")
    assert "or put it in exclude_tables" in pipeline.refusal()
    pipeline.source["exclude_tables"] = ["archive"]
    pipeline.catch_up()
    assert event_ids(pipeline) == [1]


def missed_events(status):
    return [found for found in status["findings"] if found["actions"] == ["acknowledge"]]


@pytest.mark.parametrize(
    "change", ["DROP TABLE outbox", "SET (publish = 'update'); {alter} SET (publish = '{all}')"]
)
def test_an_outbox_that_was_not_published_is_a_problem_until_acknowledged(
    db, pipeline, outbox, change
):
    db.sql(f"{ADD}(1, 1) g")
    pipeline.catch_up()
    alter = 'ALTER PUBLICATION "{}"'.format(*db.rows("SELECT pubname FROM pg_publication")[0])
    db.sql(f"{alter} {change.format(alter=alter, all='insert, update, delete, truncate')}")
    pipeline.catch_up()

    process = pipeline.stream()
    status = process.status()
    [problem] = missed_events(status)
    assert "its publication was altered" in problem["cause"]
    assert not status["ready"]
    db.sql(f"{ADD}(2, 2) g")
    wait_until(lambda: event_ids(pipeline) == [1, 2])
    pipeline.command(*re.search("`tidemark (.*?)`", problem["fix"])[1].split()).wait(0)
    process.wait_for_status(lambda status: status["ready"]).stop()
    assert not missed_events(pipeline.stream().status())


@pytest.mark.parametrize("is_running", [False, True])
def test_an_outbox_that_is_published_late_is_loaded_before_its_stream(
    db, pipeline, outbox, is_running
):
    pipeline.catch_up()
    process = pipeline.stream() if is_running else None
    [(publication,)] = db.rows("SELECT pubname FROM pg_publication")
    db.sql(f"{ADD}(1, 1) g")
    db.sql(f"""BEGIN; CREATE TABLE shadow (LIKE outbox INCLUDING ALL);
               ALTER TABLE outbox RENAME TO retired; ALTER TABLE shadow RENAME TO outbox;
               {ADD}(2, 2) g; SAVEPOINT later;
               ALTER PUBLICATION "{publication}" ADD TABLE outbox; COMMIT""")
    db.sql(f"{ADD}(3, 3) g; DELETE FROM outbox WHERE id = 3")
    process = process or pipeline.stream()
    wait_until(lambda: {2, 3} <= set(event_ids(pipeline)))
    assert event_ids(pipeline) == [1, 2, 3]
    [problem] = missed_events(process.status())
    assert "it was replaced" in problem["cause"]
    process.stop()
    pipeline.command("acknowledge").wait(0)
    pipeline.stream().wait_for_status(lambda status: status["ready"])
    assert event_ids(pipeline) == [1, 2, 3]


@pytest.mark.parametrize(
    "source",
    [{"tables": ["t"]}, {"tables": ["*"]}, {"snapshot": "with_new_slot"}],
    ids=["listed", "glob", "as imported"],
)
def test_a_swapped_outbox_loses_no_event(db, pipeline, outbox, source):
    pipeline.source.update(source)
    outbox["delete_rows"] = True
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 1) g")
    db.sql("""CREATE TABLE shadow (LIKE outbox INCLUDING ALL);
              ALTER TABLE outbox RENAME TO retired; ALTER TABLE shadow RENAME TO outbox""")
    db.sql(f"{ADD}(2, 2) g")
    pipeline.catch_up()
    db.sql(f"{ADD}(3, 3) g")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2, 3]


@pytest.mark.parametrize("is_running", [False, True])
def test_a_swapped_out_outbox_is_sent_as_no_table(db, pipeline, outbox, is_running):
    del pipeline.source["tables"]
    pipeline.catch_up()
    process = pipeline.stream() if is_running else None
    db.sql(f"""{ADD}(1, 1) g; CREATE TABLE shadow (LIKE outbox INCLUDING ALL);
               ALTER TABLE outbox RENAME TO retired; ALTER TABLE shadow RENAME TO outbox""")
    db.sql(f"{ADD}(2, 2) g; {ADD.replace('outbox', 'retired')}(9, 9) g")
    if process:
        wait_until(lambda: 2 in event_ids(pipeline))
        process.stop()
    pipeline.catch_up()
    assert set(event_ids(pipeline)) == {1, 2}
    assert [event for event in pipeline.events if "topic" not in event] == []


def test_a_renamed_outbox_in_a_whole_publication_loses_no_event(db, pipeline, outbox):
    del pipeline.source["tables"]
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 1) g; ALTER TABLE outbox RENAME TO events")
    db.sql(f"{ADD.replace('outbox', 'events')}(2, 2) g; DELETE FROM events")
    assert "by its new name under [outbox], or" in pipeline.refusal()
    outbox["tables"] = ["events"]
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2]


def test_a_swap_that_publishes_the_new_outbox_keeps_deleted_events(db, pipeline, outbox):
    pipeline.catch_up()
    [(publication,)] = db.rows("SELECT pubname FROM pg_publication")
    db.sql(f"{ADD}(1, 1) g; DELETE FROM outbox")
    db.sql(f"""CREATE TABLE shadow (LIKE outbox INCLUDING ALL);
               ALTER PUBLICATION "{publication}" ADD TABLE shadow;
               ALTER TABLE outbox RENAME TO retired; ALTER TABLE shadow RENAME TO outbox""")
    db.sql(f"{ADD}(2, 3) g; DELETE FROM outbox")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2, 3]
    pipeline.stream().wait_for_status(lambda status: status["ready"])


@pytest.mark.parametrize(
    "second_swap",
    [
        "DROP TABLE outbox; ALTER TABLE retired RENAME TO outbox",
        """CREATE TABLE third (LIKE retired INCLUDING ALL); ALTER PUBLICATION "{}" ADD TABLE third;
           DROP TABLE outbox; ALTER TABLE third RENAME TO outbox""",
    ],
    ids=["back", "published"],
)
def test_a_table_that_was_the_outbox_between_two_looks_is_a_problem(
    db, pipeline, outbox, second_swap
):
    pipeline.catch_up()
    db.sql(f"""CREATE TABLE shadow (LIKE outbox INCLUDING ALL);
               ALTER TABLE outbox RENAME TO retired; ALTER TABLE shadow RENAME TO outbox;
               {ADD}(1, 1) g""")
    db.sql(second_swap.format(*db.rows("SELECT pubname FROM pg_publication")[0]))
    pipeline.catch_up()
    process = pipeline.stream()
    assert len(missed_events(process.status())) == 1
    pipeline.command("acknowledge").wait(0)
    process.stop()
    pipeline.stream().wait_for_status(lambda status: status["ready"])


def test_everyday_ddl_on_an_outbox_needs_nobody(db, pipeline, outbox):
    pipeline.catch_up()
    for number, statement in enumerate(
        [
            "ALTER TABLE outbox ADD note text DEFAULT 'none'",
            "ALTER TABLE outbox ALTER id TYPE bigint",
            "CREATE INDEX ON outbox (at)",
            "VACUUM FULL",
            "GRANT SELECT ON outbox TO PUBLIC",
            "ALTER TABLE outbox OWNER TO pg_database_owner",
            "TRUNCATE outbox",
        ]
    ):
        db.sql(statement)
        db.sql(f"{ADD}({number}, {number}) g")
        pipeline.catch_up()
    assert event_ids(pipeline) == list(range(7))
    pipeline.stream().wait_for_status(lambda status: status["ready"])


def test_an_outbox_that_is_dropped_and_later_made_again_is_a_problem(db, pipeline, outbox):
    outbox["tables"] = ["outbox*"]
    db.sql("CREATE TABLE outbox_b (LIKE outbox INCLUDING ALL)")
    pipeline.catch_up()
    db.sql("DROP TABLE outbox")
    pipeline.catch_up()
    db.sql(f"CREATE TABLE outbox (LIKE outbox_b INCLUDING ALL); {ADD}(1, 1) g; DELETE FROM outbox")
    pipeline.catch_up()
    assert len(missed_events(pipeline.stream().status())) == 1


def test_a_late_outbox_is_loaded_before_another_table_that_waits_for_its_changes(
    db, pipeline, outbox
):
    db.sql("CREATE TABLE keyless (n int)")
    pipeline.source["tables"] = ["keyless"]
    db.sql("ALTER TABLE keyless REPLICA IDENTITY FULL")
    pipeline.catch_up()
    [(publication,)] = db.rows("SELECT pubname FROM pg_publication")
    db.sql(f"""CREATE TABLE shadow (LIKE outbox INCLUDING ALL); DROP TABLE outbox;
               ALTER TABLE shadow RENAME TO outbox; {ADD}(1, 1) g""")
    db.sql(f'ALTER PUBLICATION "{publication}" ADD TABLE outbox')
    db.sql(f"{ADD}(2, 2) g; DELETE FROM outbox WHERE id = 2")
    db.sql("INSERT INTO keyless VALUES (7); ALTER TABLE keyless ALTER n TYPE int USING n + 1")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 2]
    rows = [(event["op"], event["new"]) for event in pipeline.events if "topic" not in event]
    assert rows == [("insert", {"n": 7}), ("truncate", None), ("read", {"n": 8})]


def test_an_old_events_key_deletes_no_row_of_a_new_outbox(db, pipeline, outbox):
    outbox["delete_rows"] = True
    pipeline.catch_up()
    db.sql(f"{ADD}(1, 1) g")
    db.sql(f"""CREATE TABLE shadow (LIKE outbox INCLUDING ALL); DROP TABLE outbox;
               ALTER TABLE shadow RENAME TO outbox; {ADD}(1, 1) g""")
    pipeline.catch_up()
    db.sql(f"{ADD}(2, 2) g")
    pipeline.catch_up()
    assert event_ids(pipeline) == [1, 1, 2]
    assert db.rows("SELECT id FROM outbox") == [(1,)]


def test_a_redis_stream_gets_loaded_and_streamed_events_once(request, db, pipeline, outbox):
    db.sql(f"{ADD}(1, 2) g")
    with RedisStream(request.getfixturevalue) as redis:
        pipeline.catch_up()
        db.sql(f"{ADD}(3, 3) g")
        pipeline.catch_up()
        assert len(redis.entries("outbox.event.order")) == 3


def test_a_renamed_outbox_loses_no_event_that_is_written_through_a_view(db, pipeline, outbox):
    process = pipeline.stream()
    db.sql(
        f"ALTER TABLE outbox RENAME TO events; CREATE VIEW outbox AS TABLE events; {ADD}(1, 1) g"
    )
    process.wait_for_trouble("by its new name under [outbox]")
    db.sql(f"{ADD}(2, 2) g")
    wait_until(lambda: event_ids(pipeline) == [1, 2])
    process.stop()
    db.sql(f"{ADD}(3, 3) g")
    outbox["tables"] = ["events"]
    pipeline.catch_up()
    assert set(event_ids(pipeline)) == {1, 2, 3}
