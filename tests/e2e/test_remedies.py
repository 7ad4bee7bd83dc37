"""Each trouble gets the smallest remedy: one table in one sink, in place."""

import re
import statistics
from itertools import pairwise
from pathlib import Path

import pytest

from harness.waiting import wait_until
from support.background import repeating
from support.compare import assert_equal_to_source
from support.lanes import add_rows, changes, inserts, lanes_fixture  # noqa: F401
from support.sinks import SINKS

pytestmark = pytest.mark.usefixtures("t")

ADD_EVENTS = "INSERT INTO outbox SELECT g, 'order', g % 7, '{}' FROM generate_series"


@pytest.fixture
def outbox(db, pipeline):
    db.sql("""CREATE TABLE outbox (id int PRIMARY KEY, aggregate_type text, aggregate_id text,
                                   payload json)""")
    pipeline.config["outbox"] = {"tables": ["outbox"]}


def outbox_ids(log):
    return [int(line["headers"]["id"]) for line in log.events() if "topic" in line]


@pytest.fixture
def keyless(db, pipeline):
    db.sql("CREATE TABLE k (v int); ALTER TABLE k REPLICA IDENTITY FULL")
    db.sql("INSERT INTO k VALUES (1), (1), (2)")
    pipeline.source["tables"] = ["t", "k"]


@pytest.mark.usefixtures("outbox")
def test_a_change_that_a_mirror_cannot_use_backfills_one_table_in_that_sink(db, pipeline, lanes):
    db.sql("CREATE TABLE posts (id int PRIMARY KEY, body text)")
    db.sql("ALTER TABLE posts ALTER body SET STORAGE EXTERNAL")
    db.sql("INSERT INTO posts VALUES (1, repeat('long', 1000)), (2, 'short')")
    add_rows(db, 1, 1)
    pipeline.source["tables"] = ["t", "posts"]
    files, cache = lanes.files(), lanes.cache()
    pipeline.catch_up()
    loaded = len(files.events())
    # Reading t again would mend this.
    cache.tamper("t", [1], [{"id": 1, "v": "left alone"}])

    db.sql(f"{ADD_EVENTS}(1, 500) g")
    db.sql("ALTER TABLE posts ADD summary text; UPDATE posts SET summary = left(body, 20)")
    db.sql(f"ALTER TABLE posts DROP body; {ADD_EVENTS}(501, 1000) g")
    pipeline.catch_up()
    assert_equal_to_source(db, "posts", cache.rows("posts"))
    assert cache.rows("t") == [{"id": 1, "v": "left alone"}]
    assert outbox_ids(files) == list(range(1, 1001))
    assert changes(files.events()[loaded:]) == [("update", 1), ("update", 2)]


@pytest.mark.core
@pytest.mark.usefixtures("outbox")
def test_a_new_owner_of_the_publication_costs_a_log_nothing(db, pipeline, lanes):
    files = lanes.files()
    add_rows(db, 1, 2)
    db.sql(f"{ADD_EVENTS}(1, 3) g")
    pipeline.catch_up()
    loaded = len(files.events())
    db.sql("DELETE FROM t WHERE id = 1")
    add_rows(db, 3, 3)
    db.sql("DELETE FROM t WHERE id = 3")
    db.sql("ALTER PUBLICATION tidemark_default OWNER TO pg_monitor")
    pipeline.catch_up()
    assert changes(files.events()[loaded:]) == [("delete", 1), ("insert", 3), ("delete", 3)]
    assert outbox_ids(files) == [1, 2, 3]


@pytest.mark.parametrize("sink", ["redis", "postgres", "opensearch"])
def test_a_mirror_stays_readable_through_a_changed_query_shape_and_filter(
    request, db, pipeline, sink
):
    add_rows(db, 1, 300, width=3)
    pipeline.config["batch"] = {"max_rows": 10}
    document = {"root": "t", "query": "SELECT id, v FROM t WHERE id = ANY($1)"}
    pipeline.config["documents"] = {"joined": document}
    with SINKS[sink](request.getfixturevalue) as store:
        if sink == "postgres":
            pipeline.sink["add_columns"] = True
        pipeline.catch_up()

        def rows_after_a_run(table, kept=300):
            def read():
                assert {row["id"] for row in store.rows(table)} >= set(range(1, kept + 1))

            with repeating(read):
                pipeline.catch_up()
            return sorted(store.rows(table), key=lambda row: row["id"])

        document["query"] = "SELECT id, v, id * 2 AS twice FROM t WHERE id = ANY($1)"
        assert [row["twice"] for row in rows_after_a_run("joined")] == list(range(2, 601, 2))
        pipeline.sink["shape"] = [{"tables": ["t"], "mask": {"v": {"constant": "*"}}}]
        assert [row["v"] for row in rows_after_a_run("t")] == ["*"] * 300
        pipeline.source["row_filters"] = {"t": "id <= 200"}
        assert [row["id"] for row in rows_after_a_run("t", kept=200)] == list(range(1, 201))


@pytest.mark.usefixtures("keyless")
def test_a_sink_that_is_taken_out_or_renamed_neither_loses_nor_doubles(db, pipeline, lanes):
    lanes.files("stays")
    away, renamed, replica = lanes.files("away", tables=["t"]), lanes.files("old"), lanes.replica()
    pipeline.catch_up()
    settings = lanes.sinks.pop("away")
    lanes.sinks["new"] = lanes.sinks.pop("old")
    lanes.sinks["copy"] = lanes.sinks.pop("replica")
    letters = pipeline.state_file.with_name("dead-letters-replica.jsonl")
    letters.touch()
    for id in (1, 2):
        add_rows(db, id, id)
        db.sql("DELETE FROM t WHERE id = 1")
        pipeline.catch_up()
    lanes.sinks["away"] = settings
    pipeline.catch_up()
    assert letters.with_name("dead-letters-copy.jsonl").exists()
    history = [("insert", 1), ("delete", 1), ("insert", 2)]
    assert changes(away.events()) == history
    assert changes(renamed.events()) == [("read", None)] * 3 + history
    assert_equal_to_source(db, "k", replica.rows("k"))


@pytest.mark.core
@pytest.mark.usefixtures("keyless")
def test_reloading_a_keyless_table_does_not_wait_for_a_writer_of_another(db, pipeline, lanes):
    files, replica = lanes.files(), lanes.replica()
    lanes.start()
    bystander = db.connect()
    bystander.execute("BEGIN; INSERT INTO t VALUES (2)")
    db.sql("ALTER TABLE k ALTER v TYPE int USING v + 10")
    db.sql("INSERT INTO k VALUES (3)")
    wait_until(lambda: sorted(row["v"] for row in replica.rows("k")) == [3, 11, 11, 12])
    wait_until(lambda: [event["op"] for event in files.events()].count("read") == 3 + 4)
    bystander.execute("INSERT INTO k VALUES (4); COMMIT")
    lanes.wait()
    for table in ("k", "t"):
        assert_equal_to_source(db, table, replica.rows(table))
    assert [event["new"] for event in files.events()[-2:]] == [{"id": 2, "v": None}, {"v": 4}]


@pytest.mark.usefixtures("keyless")
def test_a_load_beside_an_open_transaction_is_exact_under_writes(db, pipeline, lanes):
    lanes.files()
    lanes.start()
    bystander, writer = db.connect(), db.connect()
    bystander.execute("BEGIN; INSERT INTO t VALUES (2)")
    copies = []
    with repeating(lambda: writer.execute("INSERT INTO k VALUES (5)")):
        for number in range(8):
            copies.append(lanes.files(f"copy{number}", tables=["k"]))
            pipeline.command("reload").wait()
        bystander.execute("COMMIT")
    lanes.wait()
    for copy in copies:
        assert len(copy.events()) == db.value("SELECT count(*) FROM k")


@pytest.mark.core
@pytest.mark.usefixtures("keyless")
def test_reloading_a_keyless_table_behind_its_own_writer_halts_no_table(db, pipeline, lanes):
    files, replica = lanes.files(tables=["t"]), lanes.replica()
    lanes.start().stop()
    db.sql("ALTER TABLE k ALTER v TYPE int USING v + 10")
    bystander = db.connect()
    bystander.execute("BEGIN; INSERT INTO t VALUES (2); INSERT INTO k VALUES (3)")
    pipeline.start().wait_for_status(lambda status: status["load"], "the load")
    add_rows(db, 1, 1)
    wait_until(lambda: replica.rows("t") and files.events(), "the other table's row")
    assert not lanes.api.status()["ready"]
    bystander.execute("COMMIT")
    lanes.wait_until_ready()
    lanes.wait()
    for table in ("k", "t"):
        assert_equal_to_source(db, table, replica.rows(table))
    assert changes(files.events()) == inserts(1, 2)


def test_a_sweep_ends_on_a_table_whose_every_key_keeps_changing(db, pipeline, lanes):
    """Each update touches 5 MB of keys."""
    db.sql("CREATE TABLE busy (id text PRIMARY KEY, n int)")
    db.sql("INSERT INTO busy SELECT rpad(g::text, 5000, '.'), 0 FROM generate_series(1, 1000) g")
    pipeline.source["tables"] = ["busy"]
    pipeline.config["batch"] = {"max_rows": 250}
    replica = lanes.replica()
    lanes.start()
    replica.db.sql("INSERT INTO busy VALUES ('stray', 0)")
    writer = db.connect()

    def update():
        writer.execute("UPDATE busy SET n = n + 1")
        lanes.wait()

    with repeating(update, pause=0):
        pipeline.command("backfill", "busy").wait()
    assert_equal_to_source(db, "busy", replica.rows("busy"))


def test_a_save_does_not_grow_with_the_number_of_tables(db, pipeline, lanes):
    def bytes_for_a_backfill(tables):
        name = f"of_{tables}"
        create = "CREATE TABLE {0}.t{1} (id int PRIMARY KEY); INSERT INTO {0}.t{1} VALUES (1);"
        db.sql(f"CREATE SCHEMA {name};" + "".join(create.format(name, n) for n in range(tables)))
        pipeline.config["name"] = name
        pipeline.source.update(tables=[f"{name}.*"], snapshot="online")
        lanes.sinks.clear()
        files = lanes.files(name)
        process = pipeline.start()

        def sample_beyond(seen):
            """The backfills and the bytes so far. Several backfills may end between two samples."""
            done = wait_until(lambda: (now := len(files.events())) > seen and now, "a backfill")
            counters = Path(f"/proc/{process.popen.pid}/io").read_text()
            return done, int(re.search(r"wchar: (\d+)", counters)[1])

        samples = [sample_beyond(1)]
        while len(samples) < 10 and samples[-1][0] < tables:
            samples.append(sample_beyond(samples[-1][0]))
        process.kill()
        # The whole state is written again each time that its changes have come to its size.
        return statistics.median(
            (after - before) / (last - first)
            for (first, before), (last, after) in pairwise(samples)
        )

    assert bytes_for_a_backfill(150) < 3 * bytes_for_a_backfill(15)


def test_a_renamed_key_column_backfills_a_cache_and_touches_no_log(db, pipeline, lanes):
    db.sql("ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL")
    add_rows(db, 1, 1, width=5000)
    files, cache = lanes.files(), lanes.cache()
    pipeline.catch_up()
    db.sql("UPDATE t SET n = 1; ALTER TABLE t RENAME id TO pk")
    pipeline.catch_up()
    assert_equal_to_source(db, "t", cache.rows("t"))
    assert changes(files.events()) == [("read", 1), ("update", 1)]


def test_a_change_that_lacks_a_sinks_chosen_key_parks_that_sink_alone(db, pipeline, lanes):
    add_rows(db, 1, 1)
    files, keyed = lanes.files(), lanes.files("keyed")
    pipeline.catch_up()
    db.sql("UPDATE t SET v = 'new'; ALTER TABLE t REPLICA IDENTITY FULL")
    add_rows(db, 2, 2)
    lanes.sinks["keyed"]["shape"] = [{"key": ["v"]}]
    assert "which is in the sink's key" in pipeline.refusal()
    assert changes(files.events()) == [("read", 1), ("update", 1), ("insert", 2)]
    pipeline.command("skip", "--sink", "keyed").wait()
    pipeline.catch_up()
    assert [event["op"] for event in keyed.events()] == ["read", "insert"]
