"""A log gets every change of a table that was dropped before the log came to them."""

import json

import pytest

from harness.waiting import wait_until
from support.lanes import add_rows, changes, inserts, lanes_fixture, pass_the_budget  # noqa: F401
from support.replay import replay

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


SWAP = "ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t"


@pytest.mark.parametrize("how", ["stopped", "paused"])
@pytest.mark.parametrize("ending", ["SELECT", "DROP TABLE t_old", "DROP TABLE t"])
def test_a_log_that_lists_a_swapped_table_gets_its_unread_changes(db, pipeline, lanes, how, ending):
    db.sql("CREATE TABLE t_new (LIKE t INCLUDING ALL)")
    pipeline.source["tables"] = ["*"]
    log = lanes.files(tables=["t"])
    lanes.files("prompt")
    if how == "stopped":
        pipeline.catch_up()
    else:
        process = lanes.start()
        pipeline.command("pause", "--sink", "files").wait()
    db.sql("INSERT INTO t_new VALUES (9)")
    db.sql(f"INSERT INTO t VALUES (1); DELETE FROM t; {SWAP}; INSERT INTO t_old VALUES (2)")
    db.sql(f"INSERT INTO t VALUES (3); {ending}")
    if how == "paused":
        lanes.wait("prompt")
        pipeline.command("resume").wait()
        lanes.wait()
        process.stop()
    pipeline.catch_up()
    sent = [change for change in changes(log.events()) if change[0] in ("insert", "delete")]
    if ending == "DROP TABLE t_old" and ("insert", 2) in sent:
        # No look found that table under its new name, so it has kept the old one.
        sent.remove(("insert", 2))
    assert sent == [("insert", 1), ("delete", 1), ("insert", 3)]
    assert {event["table"] for event in log.events()} == {"t"}


def test_a_log_loses_no_change_that_the_server_sends_under_a_roots_former_name(db, pipeline):
    db.sql("""CREATE TABLE t_new (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
              CREATE TABLE part PARTITION OF t_new DEFAULT""")
    pipeline.source["tables"], pipeline.sink["tables"] = ["*"], ["t"]
    pipeline.catch_up()
    db.sql(f"INSERT INTO t_new VALUES (9); INSERT INTO t VALUES (1); {SWAP}")
    db.sql("INSERT INTO t VALUES (3)")
    pipeline.catch_up()
    assert [id for op, id in changes(pipeline.events) if op == "insert"][-2:] == [1, 3]


def test_a_log_gets_a_brief_partition_that_the_stream_does_not_tie_to_its_root(db, pipeline):
    db.sql("""CREATE TABLE u (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
              CREATE TABLE u_0 PARTITION OF u FOR VALUES FROM (0) TO (1);
              CREATE PUBLICATION whole FOR ALL TABLES""")
    pipeline.source.update(tables=["u"], publication="whole")
    pipeline.catch_up()
    db.sql("""CREATE TABLE u_1 PARTITION OF u DEFAULT; INSERT INTO u VALUES (1); DROP TABLE u_1;
              CREATE TABLE other (LIKE u); INSERT INTO other VALUES (2); DROP TABLE other""")
    assert "passing over changes of public.other" in pipeline.catch_up().log
    assert [(e["table"], e["key"]) for e in pipeline.events] == [("u_1", {"id": 1})]


def test_a_running_log_gets_the_first_change_after_a_swap(db, pipeline, lanes):
    db.sql("CREATE TABLE t_new (LIKE t INCLUDING ALL)")
    pipeline.source["tables"] = ["*"]
    log = lanes.files(tables=["t"])
    lanes.start()
    db.sql(f"{SWAP}; INSERT INTO t_old VALUES (2); INSERT INTO t VALUES (3)")
    lanes.wait()
    assert [id for op, id in changes(log.events()) if op == "insert"] == [3]


def test_a_keyless_table_that_is_swapped_out_keeps_its_unread_changes(db, pipeline):
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (1); DELETE FROM t; CREATE TABLE t_new (id int PRIMARY KEY)")
    db.sql(SWAP)
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events][:2] == ["insert", "delete"]


def test_a_paused_log_is_mended_after_a_swap_that_was_undone(db, pipeline, lanes):
    db.sql("CREATE TABLE t_new (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1)")
    pipeline.source["tables"] = ["*"]
    log = lanes.files(tables=["t"])
    lanes.files("prompt")
    lanes.start()
    pipeline.command("pause", "--sink", "files").wait()
    undo = "ALTER TABLE t RENAME TO t_new; ALTER TABLE t_old RENAME TO t"
    for id, step in enumerate([SWAP, undo], 2):
        db.sql(f"{step}; INSERT INTO t VALUES ({id})")
        lanes.wait("prompt")
    pipeline.command("resume").wait()
    lanes.wait()
    assert ("insert", 2) in changes(log.events())
    assert sorted(row["id"] for row in replay(log.events(), by_key=True)["t"]) == [1, 3]


@pytest.fixture
def _all_published(db, pipeline):
    db.sql("CREATE PUBLICATION whole FOR ALL TABLES WITH (publish_via_partition_root)")
    pipeline.source.update(tables=["t*", "u*"], publication="whole")
    db.sql("CREATE TABLE u0 (id int PRIMARY KEY)")


@pytest.mark.usefixtures("_all_published")
def test_a_table_that_had_the_name_for_a_while_leaves_no_rows(db, pipeline, lanes):
    log, replica = lanes.files(), lanes.replica()
    add_rows(db, 1, 1)
    pipeline.catch_up()
    db.sql("ALTER TABLE t RENAME TO aside; CREATE TABLE t (LIKE aside INCLUDING ALL)")
    db.sql("INSERT INTO t VALUES (2); DROP TABLE t; ALTER TABLE aside RENAME TO t")
    pipeline.catch_up()
    assert ("insert", 2) in changes(log.events())
    for rows in (replica.rows("t"), replay(log.events(), by_key=True)["t"]):
        assert [row["id"] for row in rows] == [1]


@pytest.mark.usefixtures("_all_published")
@pytest.mark.parametrize("is_made_again_at_once", [False, True])
def test_a_log_gets_a_table_that_came_and_went(db, pipeline, lanes, is_made_again_at_once):
    log, replica = lanes.files(shape=[{"exclude": ["/.*secret/"]}]), lanes.replica()
    pipeline.catch_up()
    db.sql(f"{PLAIN}; {WRITES}; DROP TABLE u")
    db.sql("""CREATE TABLE u (id int PRIMARY KEY, secret text); INSERT INTO u VALUES (2, 'hunter2');
              DROP TABLE u; CREATE TABLE u2 (id int PRIMARY KEY); INSERT INTO u2 VALUES (3);
              ALTER TABLE u2 RENAME TO archive; INSERT INTO archive VALUES (4)""")
    if not is_made_again_at_once:
        pipeline.catch_up()
    db.sql(f"{PLAIN}; INSERT INTO u VALUES (5)")
    pipeline.catch_up()
    assert changes(log.events())[:6] == [*HISTORY, *inserts(2, 3)]
    assert ("insert", 4) not in changes(log.events())
    assert "hunter2" not in json.dumps(log.events())
    for rows in (replica.rows("u"), replay(of_table(log.events(), "u"), by_key=True)["u"]):
        assert [row["id"] for row in rows] == [5]


@pytest.mark.usefixtures("_all_published")
def test_a_brief_table_that_no_log_lists_restarts_nothing(db, pipeline, lanes):
    log, _ = lanes.files(tables=["t"]), lanes.replica()
    pipeline.catch_up()
    db.sql(f"{PLAIN}; {WRITES}; DROP TABLE u; INSERT INTO t VALUES (1)")
    pipeline.catch_up()
    assert remembered(pipeline) == []
    assert changes(log.events()) == inserts(1, 1)


def test_wait_covers_a_table_that_gets_its_name_back(db, pipeline, lanes):
    pipeline.source["tables"] = ["*"]
    log = lanes.files(tables=["t"])
    lanes.start()
    db.sql("ALTER TABLE t RENAME TO x; INSERT INTO x VALUES (1)")
    lanes.wait()
    db.sql("ALTER TABLE x RENAME TO t; INSERT INTO t VALUES (2)")
    lanes.wait()
    assert sorted(row["id"] for row in replay(log.events(), by_key=True)["t"]) == [1, 2]
