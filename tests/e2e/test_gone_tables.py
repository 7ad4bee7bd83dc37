"""A log gets every change of a table that was dropped before the log came to them."""

import json

import pytest

from harness.waiting import wait_until
from support.lanes import add_rows, changes, inserts, lanes_fixture, pass_the_budget  # noqa: F401

pytestmark = pytest.mark.usefixtures("t")

PLAIN = "CREATE TABLE u (id int PRIMARY KEY, v text)"
PARTITIONED = """CREATE TABLE u (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
                 CREATE TABLE part (v text, id int NOT NULL);
                 ALTER TABLE u ATTACH PARTITION part DEFAULT"""
WRITES = "INSERT INTO u VALUES (1, 'a'); UPDATE u SET v = 'b'; DELETE FROM u; TRUNCATE u"
HISTORY = [("insert", 1), ("update", 1), ("delete", 1), ("truncate", None)]


def of_table(events, table):
    return [event for event in events if event.get("table") == table]


def remembered(pipeline):
    sources = [item["source"] for item in pipeline.saved_state() if "source" in item]
    return [table["table"] for table in sources[-1].get("gone", [])]


@pytest.mark.core
@pytest.mark.parametrize("create", [PLAIN, PARTITIONED], ids=["plain", "partitioned"])
def test_unread_changes_of_a_dropped_table_reach_a_log_once(db, pipeline, lanes, create):
    db.sql(create)
    pipeline.source["tables"] = ["*"]
    files, replica = lanes.files(), lanes.replica()
    pipeline.catch_up()
    db.sql(WRITES)
    db.sql("DROP TABLE u")
    add_rows(db, 1, 1)
    pipeline.command("check").wait()
    pipeline.catch_up()
    assert remembered(pipeline) == ["u"]
    pipeline.command("verify").wait()
    pipeline.catch_up()
    assert remembered(pipeline) == []
    assert changes(of_table(files.events(), "u")) == HISTORY
    assert of_table(files.events(), "u")[1]["new"] == {"id": 1, "v": "b"}
    assert len(replica.rows("t")) == 1


def test_a_paused_log_gets_them_from_the_journal_after_a_crash(db, pipeline, lanes):
    db.sql(PLAIN)
    pipeline.source.update(tables=["*"], wal_budget="1MiB")
    late, prompt = lanes.files("late"), lanes.files("prompt")
    process = lanes.start()
    pipeline.command("pause", "--sink", "late").wait()
    db.sql(WRITES)
    db.sql("DROP TABLE u")
    process.wait_for_trouble("public.u has been dropped")
    pass_the_budget(db)
    db.wait_confirmed()
    process.kill()
    pipeline.command("resume").wait()
    pipeline.catch_up()
    assert changes(late.events()) == HISTORY
    assert late.events() == prompt.events()


def test_a_listed_table_may_be_dropped_and_made_again(db, pipeline, lanes):
    db.sql(PLAIN)
    pipeline.source.update(tables=["t", "u"], row_filters={"u": "id > 0"})
    files = lanes.files(tables=["u"], rename={"u": "w"})
    replica = lanes.replica(tables=["t", "u"])
    pipeline.catch_up()
    db.sql(WRITES)
    db.sql("DROP TABLE u")
    for _ in range(3):
        assert "public.u is listed, and has been dropped" in pipeline.catch_up().log
    pipeline.command("check").wait()
    assert changes(files.events()) == HISTORY

    lanes.start()
    db.sql(f"{PLAIN}; INSERT INTO u VALUES (2)")
    wait_until(lambda: ("read", 2) in changes(files.events()), "the new table's row")
    lanes.wait_until_ready()
    assert [row["id"] for row in replica.rows("u")] == [2]


def test_the_only_table_may_be_dropped(db, pipeline):
    pipeline.catch_up()
    add_rows(db, 1, 2)
    db.sql("DROP TABLE t")
    pipeline.catch_up()
    pipeline.catch_up()
    assert changes(pipeline.events) == inserts(1, 2)
    pipeline.source["tables"].append("never_was")
    assert "never_was does not exist" in pipeline.refusal()


@pytest.mark.parametrize("captured", ["t*", "*"])
def test_a_log_gets_the_changes_that_were_made_under_a_name_it_lists(db, pipeline, captured):
    db.sql("CREATE TABLE t2 (id int PRIMARY KEY)")
    pipeline.source["tables"], pipeline.sink["tables"] = [captured], ["t*"]
    pipeline.catch_up()
    db.sql("INSERT INTO t2 VALUES (1); ALTER TABLE t2 RENAME TO archive")
    db.sql("INSERT INTO archive VALUES (2)")
    pipeline.catch_up()
    db.sql("INSERT INTO archive VALUES (3)")
    pipeline.catch_up()
    assert [(event["table"], event["key"]) for event in pipeline.events] == [("t2", {"id": 1})]


def test_a_keyless_table_renamed_within_a_glob_keeps_its_unread_changes(db, pipeline):
    db.sql("CREATE TABLE t2 (n int); ALTER TABLE t2 REPLICA IDENTITY FULL")
    pipeline.source["tables"] = ["t*"]
    pipeline.catch_up()
    db.sql("INSERT INTO t2 VALUES (1); DELETE FROM t2; ALTER TABLE t2 RENAME TO t3")
    pipeline.catch_up()
    assert pipeline.summary()[:2] == [("insert", {"n": 1}), ("delete", {"n": 1})]


def test_a_dropped_table_shows_no_hidden_column(db, pipeline):
    db.sql("CREATE TABLE u (id int PRIMARY KEY, secret text)")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["u"], "exclude": ["secret"]}]
    pipeline.catch_up()
    db.sql("""INSERT INTO u VALUES (1, 'hunter2'); ALTER TABLE u RENAME secret TO token;
              INSERT INTO u VALUES (2, 'hunter2'); DROP TABLE u""")
    pipeline.catch_up()
    pipeline.catch_up()
    assert changes(pipeline.events) == inserts(1, 2)
    assert "hunter2" not in json.dumps(pipeline.events)


def test_a_dropped_outboxs_events_are_sent(db, pipeline):
    db.sql("""CREATE TABLE outbox (id int PRIMARY KEY, aggregate_type text, aggregate_id text,
                                   payload json)""")
    pipeline.config["outbox"] = {"tables": ["outbox"], "delete_rows": True}
    pipeline.catch_up()
    db.sql("INSERT INTO outbox VALUES (1, 'order', '7', '{}'); DROP TABLE outbox")
    pipeline.catch_up()
    assert [event["headers"]["id"] for event in pipeline.events] == ["1"]


def test_a_cache_goes_on_without_a_table_that_its_keys_name(db, pipeline, lanes):
    db.sql(PLAIN)
    pipeline.source["tables"] = ["*"]
    cache = lanes.cache(keys={"u": "user:{id}"})
    pipeline.catch_up()
    db.sql("DROP TABLE u")
    for id in (1, 2, 3):
        add_rows(db, id, id)
        pipeline.catch_up()
    assert len(cache.rows("t")) == 3


def test_an_update_whose_large_value_went_with_its_table_becomes_a_dead_letter(db, pipeline):
    db.sql("ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL")
    add_rows(db, 1, 1, width=5000)
    pipeline.sink["toast"] = "read"
    pipeline.catch_up()
    db.sql("UPDATE t SET n = 1; INSERT INTO t VALUES (2); DROP TABLE t")
    assert 'set on_gap = "reload"' in pipeline.refusal()
    pipeline.source["on_gap"] = "reload"
    pipeline.catch_up()
    letter = json.loads(pipeline.state_file.with_name("dead-letters-out.jsonl").read_text())
    assert changes([letter["event"], *pipeline.events[1:]]) == [("update", 1), ("insert", 2)]


def test_a_table_that_was_swapped_out_and_dropped_keeps_its_changes(db, pipeline):
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (1); ALTER TABLE t RENAME TO old; INSERT INTO old VALUES (2);
              CREATE TABLE t (id int PRIMARY KEY); DROP TABLE old""")
    pipeline.catch_up()
    assert changes(pipeline.events) == [*inserts(1, 2), ("truncate", None)]


def test_a_table_that_is_replaced_while_it_is_being_published_is_tried_again(db, pipeline):
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql(f"""{PLAIN}; INSERT INTO u VALUES (1); CREATE SEQUENCE tries;
        CREATE FUNCTION replace_once() RETURNS event_trigger LANGUAGE plpgsql
          SET search_path = public AS $$
          BEGIN IF nextval('tries') = 1 THEN DROP TABLE u; {PLAIN}; END IF; END $$;
        CREATE EVENT TRIGGER race ON ddl_command_start WHEN TAG IN ('ALTER PUBLICATION')
          EXECUTE FUNCTION replace_once()""")
    assert "changed while they were being published" in pipeline.catch_up().log
    assert changes(pipeline.events) == [("read", 1)]
