"""The commands and features that are not particular to one source."""

import json
import re

import pytest

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.waiting import wait_until
from support.api import SocketApi
from support.compare import assert_equal_to_source
from support.kafka import latest_by_key, parsed

FOUND_SOMETHING = 3


def printed(process):
    return process.out_path.read_text()


def test_a_run_needs_no_config(db, t, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    process = pipeline.spawn(
        "run", "--source", db.url, "--table", "t", "--sink", "stdout:", "--until", "now"
    )
    assert process.wait().events[-1]["new"] == {"id": 1, "v": "a"}


@pytest.mark.flavors
def test_verify_finds_an_unlogged_change_and_repairs_it(request, db, t, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    with Replica(request.getfixturevalue) as replica:
        pipeline.catch_up()
        db.sql("UPDATE t SET v = 'unread' WHERE id = 3")
        pipeline.command("verify").wait()
        pipeline.stream()
        settle(pipeline)
        db.sql("SET sql_log_bin = 0; UPDATE t SET v = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2")
        pipeline.command("verify").wait(FOUND_SOMETHING)
        pipeline.command("verify", "--repair").popen.wait()
        pipeline.command("verify").wait()
        assert_equal_to_source(db, "t", replica.rows("t"))


def test_backfill_and_the_change_feed_take_the_sources_names(db, pipeline):
    db.sql("CREATE TABLE Orders (id int PRIMARY KEY); INSERT INTO Orders VALUES (1), (2)")
    pipeline.source["tables"] = ["Orders"]
    pipeline.stream()
    pipeline.command("backfill", "Orders", "--where", "id > 1").wait()
    settle(pipeline)
    events = SocketApi(pipeline).get("/v1/changes?table=Orders").json["events"]
    assert [event["new"]["id"] for event in events if event["new"]] == [1, 2, 2]


@pytest.mark.flavors
def test_wait_takes_a_gtid(request, db, t, pipeline):
    with RedisCache(request.getfixturevalue) as cache:
        pipeline.stream()
        for id in range(5):
            db.sql("INSERT INTO t VALUES (%s, '')", id)
            SocketApi(pipeline).wait(f"lsn={db.gtids()}")
            assert len(cache.rows("t")) == id + 1
        future = re.sub(r"\d+$", "99999999", db.gtids())
        late = pipeline.command("wait", "--gtid", future, "--timeout", "200ms").wait(75)
        assert "lacks that GTID" in late.log


@pytest.mark.flavors
def test_tail_goes_on_through_ddl_and_keeps_nothing(db, t, pipeline):
    process = pipeline.spawn("tail", "--source", db.url, "--table", "t")
    process.wait_for_log("streaming")
    db.sql("INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD w int; UPDATE t SET w = 2")
    wait_until(lambda: len(process.events) == 2)
    assert process.stop().events[-1]["new"] == {"id": 1, "v": "a", "w": 2}
    assert not pipeline.state_file.exists()


def test_drop_forgets_the_pipeline_unless_it_is_running(db, t, pipeline):
    process = pipeline.stream()
    pipeline.command("drop").wait(1)
    process.stop()
    pipeline.command("drop").wait()
    assert not pipeline.state_file.exists()


@pytest.mark.flavors
def test_documents_follow_each_of_their_tables(db, pipeline):
    db.sql("""CREATE TABLE customers (id int PRIMARY KEY, name text);
              CREATE TABLE orders (id int PRIMARY KEY, customer_id int);
              CREATE TABLE items (id int PRIMARY KEY, order_id int);
              INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bo');
              INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2); INSERT INTO items VALUES (1, 1)""")
    query = """SELECT o.id, c.name, (SELECT count(*) FROM items i WHERE i.order_id = o.id) AS n
               FROM orders o JOIN customers c ON c.id = o.customer_id"""
    del pipeline.source["tables"]
    links = {"items": {"columns": ["order_id"]}}
    document = {"root": "orders", "query": f"{query} WHERE o.id IN ($1)", "from": links}
    pipeline.config["documents"] = {"sales": document}
    assert "customers" in pipeline.refusal(2)
    links["customers"] = {"query": "SELECT id FROM orders WHERE customer_id IN ($1)"}
    db.sql(f"""CREATE FUNCTION Rate() RETURNS int DETERMINISTIC RETURN 1;
               GRANT EXECUTE ON {db.name}.* TO cdc""")
    document["query"] += " AND rate() = 1"
    assert "calls function Rate, which hides its tables" in pipeline.refusal(2)
    document["query"] = document["query"].replace("rate()", "1")
    for change in [
        "DO 1",
        "UPDATE items SET order_id = 3",
        "UPDATE customers SET name = 'Al' WHERE id = 1",
        "UPDATE orders SET id = 4 WHERE id = 2",
        "DELETE FROM customers WHERE id = 2",
        "TRUNCATE items",
    ]:
        db.sql(change)
        pipeline.catch_up()
        held = latest_by_key((repr(event["key"]), event) for event in pipeline.events)
        assert_equal_to_source(db, f"({query}) AS q", list(held))


def test_outbox_rows_become_messages_and_are_deleted(db, pipeline):
    db.sql("""CREATE TABLE outbox (id int PRIMARY KEY, aggregate_type text, aggregate_id text,
                                   event_type text, payload json)""")
    del pipeline.source["tables"]
    pipeline.config["outbox"] = {"tables": ["outbox"], "delete_rows": True}
    db.sql(re.search(r"GRANT DELETE .*;", pipeline.refusal())[0])
    process = pipeline.stream()
    db.sql("""INSERT INTO outbox VALUES (1, 'order', '7', 'placed', '{"n": 1}')""")
    wait_until(lambda: not db.rows("SELECT * FROM outbox"))
    process.stop()
    db.sql("REVOKE DELETE ON outbox FROM cdc")
    [message] = [line for line in pipeline.events if "topic" in line]
    assert (message["headers"]["id"], message["key"]) == ("1", "7")
    assert json.dumps(message["value"]) == json.dumps(parsed('{"n": 1}'))


@pytest.mark.flavors
def test_a_whole_database_moves_to_postgresql(request, db, pipeline):
    db.sql("""CREATE TABLE users (id int AUTO_INCREMENT PRIMARY KEY, email varchar(50) NOT NULL
        UNIQUE,
                  state enum('new', 'old') DEFAULT 'new', made timestamp DEFAULT CURRENT_TIMESTAMP);
              CREATE TABLE `order` (id serial PRIMARY KEY, user int, FULLTEXT (note), note text,
                  FOREIGN KEY (user) REFERENCES users (id));
              INSERT INTO users (email) VALUES ('a'), ('b');
                  INSERT INTO `order` (user) VALUES (2)""")
    pipeline.source["tables"] = ["*"]
    with Replica(request.getfixturevalue) as replica:
        del replica.sink["schema"]
        replica.sink["create_tables"] = "full"
        pipeline.stream()
        db.sql("INSERT INTO users (email) VALUES ('c')")
        refused = pipeline.command("cutover", "--sink", "out")
        assert refused.popen.wait() != 0
        db.sql(re.search(r"GRANT PROCESS .*;", refused.log + printed(refused))[0])
        try:
            report = printed(pipeline.command("cutover", "--sink", "out").wait())
        finally:
            db.sql("REVOKE PROCESS ON *.* FROM cdc")
        assert "index note" in report
        replica.db.sql(f"SET search_path = {db.name}")
        added = "INSERT INTO users (email) VALUES ('d') RETURNING id, state, made IS NOT NULL"
        assert replica.db.rows(added) == [(4, "new", True)]
        assert replica.db.value('INSERT INTO "order" ("user") VALUES (4) RETURNING id') == 2
        for refused in ["users (email) VALUES ('a')", '"order" ("user") VALUES (9)']:
            with pytest.raises(Exception, match="violates"):
                replica.db.sql(f"INSERT INTO {refused}")


@pytest.mark.parametrize("value", ["'0000-00-00', 'a'", "'2020-01-01', 'a\\0'"])
def test_a_value_that_postgresql_lacks_parks_with_a_fix(request, db, pipeline, value):
    db.sql("SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, day date, v text)")
    with Replica(request.getfixturevalue) as replica:
        pipeline.catch_up()
        db.sql(f"INSERT INTO t VALUES (1, {value})")
        refusal = pipeline.refusal()
        assert not replica.rows("t")
        if "NUL" in refusal:
            assert 'on_reject = "dead_letter"' in refusal
            replica.sink["on_reject"] = "dead_letter"
            db.sql("UPDATE t SET v = 'a'")
        else:
            replica.db.sql(re.search(r"ALTER TABLE .* TYPE text", refusal)[0])
        pipeline.catch_up()
        assert [row["v"] for row in replica.rows("t")] == ["a"]
        pipeline.command("verify").wait()


def test_filters_computed_columns_and_routes(db, pipeline):
    db.sql("CREATE TABLE t (id bigint unsigned PRIMARY KEY, total decimal(8, 2), doc json)")
    db.sql("""INSERT INTO t VALUES (18446744073709551615, 19.99, '{"to": "eu", "pin": 1}')""")
    rule = {
        "where": "row.id == 18446744073709551615 and row.total >= 19.99",
        "exclude": ["doc.pin"],
        "compute": {"region": {"type": "text", "value": "row.doc.to"}},
        "changed": ["doc"],
    }
    pipeline.sink.update(shape=[rule], topic="{row.region}", contents="records", tombstones=False)
    pipeline.catch_up()
    db.sql("""UPDATE t SET total = 20; UPDATE t SET doc = '{"to": "us"}'; UPDATE t SET total = 1""")
    pipeline.catch_up()
    assert [(record["topic"], record["value"]["op"]) for record in pipeline.events] == [
        ("eu", "read"),
        ("eu", "delete"),
        ("us", "insert"),
        ("us", "delete"),
    ]
    assert pipeline.events[0]["value"]["new"]["doc"] == {"to": "eu"}
