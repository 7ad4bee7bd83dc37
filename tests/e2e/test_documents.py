"""Joined documents. test_keyed_sinks.py sends them to each keyed sink."""

import random

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source
from support.kafka import latest_by_key
from support.lanes import lanes_fixture  # noqa: F401
from support.pipeline import CRASHED, crash_at
from support.stores import RedisCache

ALL = """SELECT o.id, c.name,
                (SELECT jsonb_agg(l.id ORDER BY l.id) FROM lines l WHERE l.order_id = o.id) AS lines
           FROM orders o JOIN customers c ON c.id = o.customer_id"""


@pytest.fixture
def document(db, pipeline):
    db.sql("""CREATE TABLE customers (id int PRIMARY KEY, name text);
              CREATE TABLE orders (id int PRIMARY KEY, customer_id int);
              CREATE TABLE lines (id int PRIMARY KEY, order_id int);
              ALTER TABLE lines REPLICA IDENTITY FULL; CREATE INDEX ON lines (order_id);
              INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bo');
              INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2);
              INSERT INTO lines VALUES (1, 1), (2, 1)""")
    del pipeline.source["tables"]
    links = {
        "lines": {"columns": ["order_id"]},
        "customers": {"query": "SELECT id FROM orders WHERE customer_id = ANY($1)"},
    }
    pipeline.config["documents"] = {
        "sales": {"root": "orders", "query": f"{ALL} WHERE o.id = ANY($1);", "from": links}
    }
    return pipeline.config["documents"]["sales"]


def assert_right(db, pipeline):
    held = latest_by_key((repr(event["key"]), event) for event in pipeline.events)
    assert_equal_to_source(db, f"({ALL}) AS q", list(held))


def changes(db, pipeline, statement):
    before = len(pipeline.events)
    db.sql(statement)
    pipeline.catch_up()
    return sorted((event["op"], event["key"]["id"]) for event in pipeline.events[before:])


@pytest.mark.core
def test_each_change_refreshes_just_its_documents_once(db, pipeline, document):
    pipeline.catch_up()
    assert {event["table"] for event in pipeline.events} == {"sales"}
    assert changes(db, pipeline, "UPDATE lines SET order_id = 3") == [("read", 1), ("read", 3)]
    assert changes(db, pipeline, "UPDATE customers SET name = 'Al' WHERE id = 1") == [
        ("read", 1),
        ("read", 2),
    ]
    assert changes(db, pipeline, "UPDATE orders SET id = 4 WHERE id = 2") == [
        ("delete", 2),
        ("read", 4),
    ]
    assert changes(db, pipeline, "DELETE FROM customers WHERE id = 2") == [("delete", 3)]
    assert changes(db, pipeline, "INSERT INTO lines VALUES (9, NULL)") == []
    assert_right(db, pipeline)


@pytest.mark.core
def test_crashes_under_writes_leave_every_document_right(db, pipeline, document):
    pipeline.config["batch"] = {"max_rows": 7}
    pipeline.source["tables"] = ["lines"]
    pick = random.Random(1).randrange
    for point in ["during-snapshot", "before-send", "after-send", "after-durable", "after-send"]:
        for _ in range(15):
            db.sql(f"""INSERT INTO orders VALUES ({pick(30)}, {pick(3)})
                         ON CONFLICT (id) DO UPDATE SET customer_id = {pick(3)};
                       INSERT INTO lines VALUES ({pick(40)}, {pick(30)})
                         ON CONFLICT (id) DO UPDATE SET order_id = {pick(30)};
                       UPDATE customers SET name = {pick(999)} WHERE id = {pick(9)};
                       DELETE FROM orders WHERE id = {pick(60)}""")
        pipeline.catch_up(CRASHED, env=crash_at(point, 2))
        if point == "during-snapshot":
            pipeline.catch_up()
    pipeline.catch_up()
    held = latest_by_key(
        (repr(event["key"]), event) for event in pipeline.events if event["table"] == "sales"
    )
    assert_equal_to_source(db, f"({ALL}) AS q", list(held))


@pytest.mark.own_server
def test_a_document_waits_until_its_commit_is_visible(db, pipeline, document):
    process = pipeline.stream()
    with db.stalled_commit("INSERT INTO orders VALUES (7, 1)"):
        process.wait_for_trouble("waiting for sink")
        assert len(pipeline.events) == 3
    db.wait_confirmed()
    assert_right(db, pipeline)


def test_one_customer_with_very_many_orders_takes_no_more_memory(db, pipeline, document):
    db.sql("INSERT INTO orders SELECT generate_series(10, 100009), 1")
    pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    db.sql("UPDATE customers SET name = repeat('x', 1500) WHERE id = 1")
    pipeline.catch_up(prefix=["prlimit", "--stack=1000000", f"--data={100 << 20}"])
    assert (
        sum(path.read_bytes().count(b"\n") for path in pipeline.log_dir.glob("*.jsonl")) == 100002
    )


def test_a_composite_key_of_any_text(db, pipeline):
    db.sql("CREATE TABLE t (a text, b int, PRIMARY KEY (a, b))")
    query = "SELECT b, a FROM t WHERE (a, b) IN (SELECT * FROM unnest($1::text[], $2::int[]))"
    pipeline.config["documents"] = {"d": {"root": "t", "query": query}}
    pipeline.sink["tables"] = ["d"]
    pipeline.catch_up()
    keys = ['"\\,{', "NULL", "", "'; --\n"]
    db.sql("INSERT INTO t SELECT unnest(%s::text[]), 1", keys)
    pipeline.catch_up()
    assert sorted((event["op"], event["key"]["a"]) for event in pipeline.events) == [
        ("read", key) for key in sorted(keys)
    ]


def test_a_new_query_or_new_columns_bring_a_reload(db, pipeline, document):
    document["query"] = "SELECT * FROM orders WHERE id = ANY($1)"
    process = pipeline.stream()
    db.sql(
        "ALTER TABLE orders ADD note text DEFAULT 'n'; UPDATE orders SET note = 'm' WHERE id = 1"
    )
    wait_until(lambda: len(pipeline.events) >= 8, "the reload")
    process.wait_until_streaming().stop()
    assert [event["op"] for event in pipeline.events[3:]] == ["read", "truncate", *["read"] * 3]
    document["query"] = f"{ALL} WHERE o.id = ANY($1)"
    pipeline.catch_up()
    assert_right(db, pipeline)


def test_documents_alone_still_notice_a_cache_that_went_back(db, pipeline, document, request):
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.catch_up()
        cache.client.save()
        db.sql("UPDATE customers SET name = 'new'")
        pipeline.catch_up()
        cache.restart()
        pipeline.catch_up()
        assert_equal_to_source(db, f"({ALL}) AS q", cache.rows("sales"))


def test_documents_reach_feldera_and_kafka(db, pipeline, document, kafka, feldera):
    pipeline.config["sinks"]["kafka"] = {
        "url": f"kafka://{kafka.broker.address}",
        "topic_prefix": pipeline.sink.pop("topic_prefix"),
        "format": "row",
        "exactly_once": True,
        "transactional_id": kafka.prefix,
    }
    feldera.deploy()
    pipeline.catch_up()
    db.sql("UPDATE lines SET order_id = 3; DELETE FROM orders WHERE id = 2")
    pipeline.catch_up()
    assert_equal_to_source(db, f"({ALL}) AS q", feldera.rows("sales"))
    latest = {record.key: record.value for record in kafka.records("sales")}
    assert latest == {
        b'{"id":1}': b'{"id":1,"name":"Ann","lines":null}',
        b'{"id":2}': None,
        b'{"id":3}': b'{"id":3,"name":"Bo","lines":"[1, 2]"}',
    }


@pytest.mark.parametrize(
    ("change", "code", "complaint"),
    [
        ({"query": "SELECT id FROM orders"}, 2, "must take 1 array parameters"),
        ({"query": "SELECT nope FROM orders WHERE id = ANY($1)"}, 2, "nope"),
        ({"query": "SELECT 1 AS n FROM orders WHERE id = ANY($1)"}, 2, "does not give id"),
        ({"query": "DELETE FROM orders WHERE id = ANY($1) RETURNING id"}, 2, "read-only"),
        (
            {"query": "SELECT o.id FROM orders o, lines WHERE o.id = ANY($1)"},
            1,
            "two rows for one key",
        ),
        ({"from": {"orders": {"columns": ["customer_id"]}}}, 1, "REPLICA IDENTITY FULL"),
        ({"from": {"lines": {"columns": ["id", "order_id"]}}}, 2, "gives 2 columns"),
    ],
)
def test_a_document_that_cannot_be_kept_right_is_refused(
    pipeline, document, change, code, complaint
):
    document.update(change)
    assert complaint in pipeline.refusal(code)


def test_a_document_is_filtered_and_gains_computed_columns(db, pipeline, document):
    size = {"size": {"type": "integer", "value": "#(row.lines or {})"}}
    pipeline.sink["shape"] = [{"where": "row.name == 'Ann'", "compute": size}]
    pipeline.catch_up()
    assert sorted((row["id"], row["size"]) for _, row in pipeline.summary()) == [(1, 2), (2, 0)]
    assert changes(
        db, pipeline, "UPDATE orders SET customer_id = 3 - customer_id WHERE id > 1"
    ) == [
        ("delete", 2),
        ("read", 3),
    ]
    assert changes(db, pipeline, "INSERT INTO lines VALUES (3, 3)") == [("read", 3)]
    assert pipeline.events[-1]["new"] == {"id": 3, "name": "Ann", "lines": [3], "size": 1}
    assert "Bo" not in repr(pipeline.events)


@pytest.mark.parametrize(
    "body",
    [
        "LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(v) FROM orders o, public.rates AS r); END'",
        """LANGUAGE sql AS 'SELECT max(v) FROM orders JOIN "rates" USING (id)'""",
        "LANGUAGE sql AS 'SELECT max(v) FROM of_rates'",
        "LANGUAGE sql SET search_path = fx, public AS 'SELECT max(v) FROM fx_rates'",
        "BEGIN ATOMIC SELECT max(v) FROM rates; END",
    ],
)
def test_a_table_that_only_a_function_reads_must_be_listed(db, pipeline, document, body):
    db.sql(f"""CREATE TABLE rates (id int PRIMARY KEY, v int); CREATE TABLE v (id int);
               CREATE VIEW of_rates AS TABLE rates; CREATE VIEW name AS TABLE v;
               CREATE SCHEMA fx; CREATE VIEW fx.fx_rates AS TABLE rates;
               CREATE FUNCTION rate() RETURNS int {body}""")
    document["query"] = document["query"].replace("c.name,", "c.name, rate(),")
    assert "reads public.rates, whose changes would not reach it" in pipeline.refusal(2)
    document["from"]["rates"] = {"query": "SELECT id FROM orders WHERE $1::int[] IS NOT NULL"}
    pipeline.catch_up()


def test_only_the_code_that_a_document_uses_has_it_built_again(db, pipeline, document):
    rate = "CREATE OR REPLACE FUNCTION {}() RETURNS int LANGUAGE sql AS 'SELECT {} -- from rates'"
    db.sql(f"CREATE TABLE rates (); CREATE SCHEMA other; {rate.format('rate', 1)}")
    document["query"] = document["query"].replace("c.name,", "c.name, rate(),")
    pipeline.catch_up()
    unrelated = f"""CREATE VIEW other.orders AS SELECT 1; CREATE TEMP VIEW lines AS SELECT 1;
                    CREATE VIEW name AS SELECT 1; {rate.format("other.rate", 2)}"""
    assert changes(db, pipeline, unrelated) == []
    db.sql(f"{rate.format('rate', 2)}; {rate.format('rate', 1)}")
    pipeline.catch_up()
    assert [event["new"]["rate"] for event in pipeline.events[3:] if event["new"]] == [1, 1, 1]


def test_a_table_that_is_read_before_a_caught_exception_must_be_listed(db, pipeline, document):
    db.sql("""CREATE TABLE rates (id int PRIMARY KEY, v int); INSERT INTO rates VALUES (1, 10);
              CREATE FUNCTION rate() RETURNS int LANGUAGE plpgsql AS $$ DECLARE v int; BEGIN
                EXECUTE format('SELECT v FROM %I WHERE id = 1', 'ra' || 'tes') INTO v;
                RETURN v / 0; EXCEPTION WHEN division_by_zero THEN RETURN v; END $$""")
    document["query"] = document["query"].replace("c.name,", "c.name, rate(),")
    assert "reads public.rates, whose changes would not reach it" in pipeline.refusal(2)


def test_a_table_that_is_named_only_at_run_time_must_be_listed(db, pipeline, document):
    db.sql("""CREATE TABLE rates (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
              CREATE TABLE rates_4 PARTITION OF rates DEFAULT; INSERT INTO rates VALUES (1, 10);
              CREATE VIEW view_4 AS SELECT v FROM rates_4;
              CREATE FUNCTION rate(n int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE v int; BEGIN
                IF n > 3 THEN EXECUTE format('SELECT v FROM %I', 'view_' || n) INTO v; END IF;
                RETURN v; END $$""")
    document["query"] = document["query"].replace("c.name,", "c.name, rate(o.id),")

    def rate_after(statement):
        db.sql(statement)
        pipeline.catch_up()
        return [e["new"]["rate"] for e in pipeline.events if e["key"] == {"id": 4}][-1]

    pipeline.catch_up()
    db.sql("INSERT INTO orders VALUES (4, 1)")
    assert "reads public.rates, whose changes would not reach it" in pipeline.refusal(2)
    document["from"]["rates"] = {"query": "SELECT id FROM orders WHERE $1::int[] IS NOT NULL"}
    assert rate_after("SELECT") == 10
    assert rate_after("UPDATE rates SET v = 20") == 20
    assert rate_after("CREATE OR REPLACE VIEW view_4 AS SELECT v + 1 AS v FROM rates_4") == 21


@pytest.mark.parametrize(
    "migration",
    [
        "ALTER TABLE customers RENAME name TO old; ALTER TABLE customers RENAME nick TO name",
        "ALTER TABLE customers DROP name, ADD name text",
        "ALTER TABLE orders RENAME customer_id TO old; ALTER TABLE orders RENAME n TO customer_id",
    ],
)
def test_a_column_that_takes_another_s_name_has_the_documents_built_again(
    db, pipeline, document, migration
):
    db.sql("ALTER TABLE customers ADD nick text; UPDATE customers SET nick = 'N' || id")
    db.sql("ALTER TABLE orders ADD n int; UPDATE orders SET n = id")
    pipeline.catch_up()
    db.sql(migration)
    pipeline.catch_up()
    assert_right(db, pipeline)


def test_a_replica_follows_a_document_whose_key_is_renamed(db, pipeline, document, lanes):
    replica = lanes.replica()
    pipeline.catch_up()
    db.sql("ALTER TABLE orders RENAME id TO number")
    document["query"] = document["query"].replace("o.id", "o.number")
    link = document["from"]["customers"]
    link["query"] = link["query"].replace("SELECT id", "SELECT number")
    pipeline.catch_up()
    assert_equal_to_source(db, f"({ALL.replace('o.id', 'o.number')}) AS q", replica.rows("sales"))
