"""DDL, and the changes that the binlog does not have as rows."""

import re

import pytest

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.mysql import FLAVORS
from harness.waiting import wait_until
from support.compare import differences
from support.lanes import changes, lanes_fixture  # noqa: F401
from support.pipeline import read_log
from support.replay import replay

# Each comes after the others, and says whether it may cost a backfill.
MIGRATIONS = [
    ("ALTER TABLE t ADD note varchar(5)", False),
    ("CREATE INDEX by_note ON t (note)", False),
    ("ALTER TABLE t MODIFY note varchar(50), COMMENT 'x'", False),
    ("OPTIMIZE TABLE t", False),
    ("ALTER TABLE t ADD c INT DEFAULT 5 AFTER id", True),
    ("ALTER TABLE t ADD d int NOT NULL FIRST", True),
    ("ALTER TABLE t CHANGE c price decimal(6, 2)", True),
    ("ALTER TABLE t RENAME COLUMN note TO d, RENAME COLUMN d TO note", True),
    ("ALTER TABLE t DROP d; ALTER TABLE t ADD d varchar(50)", True),
    ("ALTER TABLE t MODIFY price int; ALTER TABLE t MODIFY price decimal(6, 2)", True),
    ("ALTER TABLE t MODIFY id bigint", True),
    ("ALTER TABLE t ADD twice bigint AS (id * 2)", True),
    ("ALTER TABLE t DROP twice, CONVERT TO CHARACTER SET latin1", True),
    (
        """ALTER TABLE t PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (4),
           PARTITION high VALUES LESS THAN MAXVALUE); ALTER TABLE t TRUNCATE PARTITION low""",
        True,
    ),
    (
        """CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD extra int DEFAULT 3;
           INSERT INTO _t_gho SELECT *, 4 FROM t WHERE id % 2;
           RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del""",
        True,
    ),
    ("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v text) SELECT 1 AS id, 'a' AS v", True),
]


@pytest.fixture
def copies(db, lanes):
    files = lanes.files()
    replica, cache = lanes.add("replica", Replica), lanes.add("cache", RedisCache)

    def faults(table="t"):
        held = [replica.rows(table), cache.rows(table)]
        names = [column[0] for column in db.sql(f"SELECT * FROM {table}").description]
        # A document gets a new column of nulls only with its next change.
        held[1] = [dict.fromkeys(names) | row for row in held[1]]
        return [fault for rows in held for fault in differences(db, table, rows)]

    faults.log = files
    return faults


@pytest.mark.flavors(*FLAVORS)
@pytest.mark.parametrize("is_running", [True, False])
def test_every_copy_follows_each_migration(db, t, pipeline, copies, is_running):
    db.sql("INSERT INTO t (id, v) VALUES (1, 'a'), (2, 'é')")
    pipeline.catch_up()
    process = pipeline.stream() if is_running else None
    for step, (migration, may_backfill) in enumerate(MIGRATIONS):
        before = len(copies.log.events())
        db.sql(f"SET sql_mode = ''; INSERT INTO t (id, v) VALUES ({10 + 2 * step}, 'before')")
        if "price int" in migration:
            db.sql("UPDATE t SET price = 1.25")
        db.sql(f"{migration}; INSERT INTO t (id, v) VALUES ({11 + 2 * step}, 'after')")
        if process:
            settle(pipeline)
            wait_until(lambda: not copies(), migration)
        else:
            pipeline.catch_up()
        assert not copies(), migration
        events = copies.log.events()[before:]
        sent = [event["new"]["v"] for event in events if event["op"] == "insert"]
        assert (sent[0], sent[-1]) == ("before", "after"), migration
        assert may_backfill or len(events) == 2, migration


@pytest.mark.flavors
def test_a_renamed_table_keeps_its_rows_and_a_new_one_is_followed(db, t, pipeline, copies):
    pipeline.source["tables"] = ["*"]
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    db.sql("""INSERT INTO t VALUES (2, 'b'); ALTER TABLE t RENAME TO u; \
        INSERT INTO u VALUES (3, '');
              CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (9, 9)""")
    pipeline.catch_up()
    assert not copies("t") + copies("u")


@pytest.mark.flavors
@pytest.mark.parametrize("is_running", [True, False])
def test_a_hidden_column_stays_hidden_through_renames_and_swaps(db, pipeline, is_running):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text, note text)")
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["card"]}]
    pipeline.catch_up()
    process = pipeline.stream() if is_running else None
    for id, migration in enumerate(
        [
            "ALTER TABLE t CHANGE card pan text",
            "ALTER TABLE t RENAME COLUMN pan TO note, RENAME COLUMN note TO pan",
            "CREATE TABLE g LIKE t; INSERT INTO g SELECT * FROM t; RENAME TABLE t TO old, g TO t",
            "SET sql_log_bin = 0; ALTER TABLE t CHANGE note later text; SET sql_log_bin = 1",
            """SET sql_log_bin = 0; ALTER TABLE t RENAME COLUMN later TO pan,
               RENAME COLUMN pan TO later; SET sql_log_bin = 1""",
        ]
    ):
        db.sql(f"INSERT INTO t VALUES ({id}, 'MARKER', 'open'); {migration}")
        db.sql(f"INSERT INTO t VALUES ({id} + 100, 'MARKER', 'open')")
        settle(pipeline) if process else pipeline.catch_up()
    assert b"MARKER" not in read_log(pipeline.log_dir)
    assert {event["key"]["id"] for event in pipeline.events if event["key"]} >= {0, 3, 100, 103}


def test_a_shadow_table_hides_what_its_original_does(db, pipeline):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, card text, note text);
              INSERT INTO t VALUES (1, 'MARKER', 'open')""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["card"]}]
    pipeline.catch_up()
    db.sql("""CREATE TABLE brief LIKE t; INSERT INTO brief SELECT * FROM t; DROP TABLE brief;
              CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho CHANGE card pan text;
              INSERT INTO _t_gho SELECT * FROM t""")
    pipeline.catch_up()
    db.sql("ALTER TABLE _t_gho CHANGE pan later text; UPDATE _t_gho SET note = 'new'")
    pipeline.catch_up()
    assert b"MARKER" not in read_log(pipeline.log_dir)
    sent = {(event["table"], event["new"]["note"]) for event in pipeline.events if event["new"]}
    assert sent == {("t", "open"), ("brief", "open"), ("_t_gho", "open"), ("_t_gho", "new")}


@pytest.mark.parametrize("removal", ["DROP TABLE t", "RENAME TABLE t TO _t_del"])
def test_a_shadow_that_is_seen_only_after_the_swap_hides_a_moved_column(db, pipeline, removal):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, card text, note text);
              INSERT INTO t VALUES (1, 'MARKER', 'open')""")
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["card"]}]
    pipeline.catch_up()
    db.sql(f"""CREATE TABLE _t_gho (id int PRIMARY KEY, note text, pan text);
               INSERT INTO _t_gho SELECT id, note, card FROM t;
               {removal}; RENAME TABLE _t_gho TO t""")
    for note in ("first", "second", "third"):
        db.sql(f"UPDATE t SET note = '{note}'")
        pipeline.catch_up()
    assert b"MARKER" not in read_log(pipeline.log_dir)
    assert pipeline.events[-1]["new"] == {"id": 1, "note": "third"}


CASCADING = """CREATE TABLE parent (id int PRIMARY KEY);
    CREATE TABLE t (id int PRIMARY KEY, parent int,
                    FOREIGN KEY (parent) REFERENCES parent (id) {});
    INSERT INTO parent VALUES (1), (2); INSERT INTO t VALUES (1, 1), (2, 2)"""


@pytest.mark.flavors
def test_cascading_deletes_are_refused_with_a_fix_that_works(db, pipeline):
    db.sql(CASCADING.format("ON DELETE CASCADE"))
    refusal = pipeline.refusal()
    assert 'cascades = "backfill"' in refusal
    db.sql(re.search(r"ALTER TABLE .*;", refusal)[0])
    pipeline.catch_up()


@pytest.mark.flavors(*FLAVORS)
@pytest.mark.parametrize(
    ("action", "change"),
    [
        ("ON DELETE CASCADE", "DELETE FROM parent WHERE id = 1"),
        ("ON UPDATE CASCADE", "UPDATE parent SET id = 3 WHERE id = 1"),
    ],
)
def test_what_a_foreign_key_changes_is_mended(db, pipeline, copies, action, change):
    db.sql(CASCADING.format(action))
    if "DELETE" in action:
        pipeline.source["cascades"] = "backfill"
    pipeline.catch_up()
    db.sql(change)
    pipeline.catch_up()
    assert not copies()
    assert not differences(db, "t", replay(copies.log.events(), by_key=True)["t"])


@pytest.mark.flavors
@pytest.mark.parametrize("setting", ["binlog_format = STATEMENT", "binlog_row_image = MINIMAL"])
def test_a_change_that_is_not_logged_as_whole_rows_is_mended(db, t, pipeline, copies, setting):
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    pipeline.catch_up()
    db.sql(f"SET {setting}; UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2")
    pipeline.catch_up()
    assert not copies()
    assert replay(copies.log.events(), by_key=True)["t"] == [{"id": 1, "v": "c"}]


@pytest.mark.parametrize(
    "steps",
    [
        "RENAME TABLE t TO x; DELETE FROM x WHERE id = 1; RENAME TABLE x TO t",
        """CREATE TABLE g LIKE t; RENAME TABLE t TO old, g TO t; INSERT INTO t VALUES (9, 2);
           RENAME TABLE t TO g, old TO t""",
        "UPDATE parent SET id = 3 WHERE id = 1; ALTER TABLE t DROP FOREIGN KEY t_ibfk_1",
        """ALTER TABLE t ADD CONSTRAINT brief FOREIGN KEY (id)
             REFERENCES parent (id) ON DELETE CASCADE;
           UPDATE t SET parent = 2; DELETE FROM parent WHERE id = 1;
           ALTER TABLE t DROP FOREIGN KEY brief""",
        "SET explicit_defaults_for_timestamp = 0; ALTER TABLE t ADD at timestamp",
        "SET binlog_format = STATEMENT; UPDATE parent JOIN t USING (id) SET t.parent = 2",
        "SET binlog_format = STATEMENT; UPDATE parent SET id = 3 WHERE id = 1",
    ],
)
def test_what_left_no_trace_in_the_catalog_or_the_statement_is_mended(db, pipeline, copies, steps):
    db.sql(CASCADING.format("ON UPDATE CASCADE"))
    pipeline.source.update(tables=["t*"], exclude_tables=["parent"])
    pipeline.catch_up()
    db.sql(steps)
    pipeline.catch_up()
    assert not copies()


TRIGGER = "CREATE TRIGGER x AFTER INSERT ON beat FOR EACH ROW UPDATE t SET v = concat(v, '+')"
BUMP = """CREATE FUNCTION bump() RETURNS int DETERMINISTIC
          BEGIN UPDATE t SET v = concat(v, '+'); RETURN 1; END"""


@pytest.fixture
def beat(db, t, pipeline):
    db.sql("CREATE TABLE beat (id int PRIMARY KEY, at text); INSERT INTO t VALUES (1, 'a')")
    db.sql("SET binlog_format = STATEMENT")
    pipeline.source.update(tables=["*"], exclude_tables=["beat", "over"])


def values_in(pipeline):
    return [row["v"] for row in replay(pipeline.events, by_key=True)["t"]]


@pytest.mark.flavors
def test_a_statement_on_another_table_is_mended_if_it_can_have_reached_ours(db, pipeline, beat):
    def run(*steps):
        for step in steps:
            db.sql(step)
        pipeline.catch_up()
        assert values_in(pipeline) == [db.value("SELECT v FROM t")], steps

    run(TRIGGER)
    run("INSERT INTO beat (id) VALUES (1)")
    run(f"GRANT TRIGGER ON {db.name}.beat TO cdc")
    run("INSERT INTO beat (id) VALUES (2)")
    run("INSERT INTO beat (id) VALUES (3)", "DROP TRIGGER x")
    run(TRIGGER, "INSERT INTO beat (id) VALUES (4)", "DROP TRIGGER x")
    run(BUMP, "INSERT INTO beat (id) VALUES (4 + bump())")
    run("CREATE VIEW `over` AS SELECT * FROM t", "UPDATE `over` SET v = 'b'")
    run("CREATE OR REPLACE VIEW `over` AS SELECT bump() AS n")
    run("INSERT INTO beat (id) SELECT 6 * n FROM `over`")
    run(
        "INSERT INTO beat (id) SELECT 7 * n FROM `over`",
        "DROP VIEW `over`",
        "CREATE TABLE `over` (n int)",
    )
    assert values_in(pipeline) == ["b++"]


@pytest.mark.flavors
def test_heartbeats_and_checksums_cost_nothing_after_the_printed_grant(db, pipeline, beat):
    def write(statement):
        before = len(pipeline.events)
        db.sql(statement)
        settle(pipeline)
        return pipeline.events[before:]

    heartbeat = "REPLACE INTO `beat` (id, at) VALUES (1, NOW())"
    checksum = """REPLACE INTO beat (id, at) SELECT COUNT(*), COALESCE(LOWER(CONV(BIT_XOR(CAST(
        CRC32(CONCAT_WS('#', `id`, convert(`v` using utf8mb4), CONCAT(ISNULL(`v`)))) AS UNSIGNED)),
        10, 16)), 0) FROM `t` FORCE INDEX(`PRIMARY`) WHERE ((`id` >= '1')) AND ((`id` <= '9'))"""
    process = pipeline.stream()
    assert write(heartbeat)
    write(re.search(r"GRANT TRIGGER [^;]+;", process.log)[0])
    assert not write(heartbeat) + write(checksum)
    assert not write("CREATE TRIGGER other AFTER DELETE ON t FOR EACH ROW SET @deleted = 1")
    process.stop()
    db.sql(f"{heartbeat}; {checksum}")
    before = pipeline.events
    process = pipeline.stream()
    settle(pipeline)
    assert pipeline.events == before
    write(f"{TRIGGER}; {heartbeat}")
    assert values_in(pipeline) == ["a+"]


def test_a_statement_in_an_xa_transaction_is_mended_after_its_commit(db, t, pipeline, copies):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    pipeline.catch_up()
    db.sql("SET binlog_format = STATEMENT; XA START 'a'; UPDATE t SET v = 'b'; XA END 'a'")
    db.sql("XA PREPARE 'a'")
    pipeline.catch_up()
    db.sql("XA COMMIT 'a'")
    pipeline.catch_up()
    assert not copies()


@pytest.mark.parametrize("how", ["stopped", "paused"])
@pytest.mark.parametrize(
    "renames", ["t TO old, g TO t", "t TO old, g TO t; DROP TABLE old", "t TO old"]
)
def test_a_log_gets_the_changes_made_under_a_name_that_it_lists(
    db, t, pipeline, lanes, how, renames
):
    db.sql("CREATE TABLE t2 LIKE t")
    pipeline.source["tables"] = ["*"]
    log = lanes.files(tables=["t*"])
    lanes.files("prompt")
    pipeline.catch_up()
    if how == "paused":
        process = lanes.start()
        pipeline.command("pause", "--sink", "files").wait()
    db.sql("CREATE TABLE g LIKE t; INSERT INTO g VALUES (9, 'a copy')")
    db.sql("INSERT INTO t VALUES (1, 'a'); TRUNCATE t; INSERT INTO t VALUES (2, 'b')")
    db.sql(f"RENAME TABLE {renames}")
    if "DROP" not in renames:
        db.sql("INSERT INTO old VALUES (3, 'c')")
    if how == "paused":
        lanes.wait("prompt")
        pipeline.command("resume").wait()
        lanes.wait()
        process.stop()
    pipeline.catch_up()
    assert changes(log.events())[:3] == [("insert", 1), ("truncate", None), ("insert", 2)]
    assert ("insert", 3) not in changes(log.events())
    assert {event["table"] for event in log.events()} == {"t"}


@pytest.mark.parametrize(
    "steps",
    [
        """ALTER TABLE parent ADD CONSTRAINT brief FOREIGN KEY (id)
             REFERENCES top (id) ON UPDATE CASCADE;
           UPDATE top SET id = 3 WHERE id = 1; ALTER TABLE parent DROP FOREIGN KEY brief""",
        """ALTER TABLE t ADD CONSTRAINT brief FOREIGN KEY (id)
             REFERENCES top (id) ON UPDATE CASCADE;
           UPDATE top SET id = 3 WHERE id = 1; ALTER TABLE t DROP FOREIGN KEY brief;
           CREATE TABLE other (id int PRIMARY KEY) SELECT id FROM t;
           ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES other (id) ON UPDATE CASCADE""",
    ],
    ids=["above", "beside one that stays"],
)
def test_a_cascade_through_a_key_that_came_and_went_is_mended(db, pipeline, copies, steps):
    db.sql(CASCADING.format("ON UPDATE CASCADE"))
    db.sql("CREATE TABLE top (id int PRIMARY KEY); INSERT INTO top VALUES (1), (2)")
    pipeline.catch_up()
    db.sql(steps)
    pipeline.catch_up()
    assert not copies()


@pytest.mark.parametrize("is_made_again_at_once", [False, True])
def test_a_log_gets_a_table_that_came_and_went(db, t, pipeline, lanes, is_made_again_at_once):
    pipeline.source["tables"] = ["t*"]
    log = lanes.files(shape=[{"exclude": ["/.*secret/"]}])
    pipeline.catch_up()
    create = "CREATE TABLE t1 (id int PRIMARY KEY, secret text)"
    for id in (1, 2):
        db.sql(f"""{create}; ALTER TABLE t1 RENAME COLUMN secret TO token;
                   INSERT INTO t1 VALUES ({id}, 'MARKER'); DROP TABLE t1""")
    db.sql("""CREATE TABLE t2 LIKE t; INSERT INTO t2 VALUES (3, ''); RENAME TABLE t2 TO archive;
              INSERT INTO archive VALUES (4, '')""")
    if not is_made_again_at_once:
        pipeline.catch_up()
    db.sql(f"{create}; INSERT INTO t1 VALUES (5, 'MARKER')")
    pipeline.catch_up()
    assert changes(log.events())[:3] == [("insert", id) for id in (1, 2, 3)]
    assert ("insert", 4) not in changes(log.events())
    assert "MARKER" not in str(log.events())
    assert replay(log.events(), by_key=True)["t1"] == [{"id": 5}]


def test_only_new_values_empty_a_filtered_log(db, pipeline):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, a decimal(4, 1)); INSERT INTO t VALUES (1, 10.2)")
    pipeline.sink["shape"] = [{"where": "row.a > 10"}]
    pipeline.catch_up()
    for change in ("ADD n int NOT NULL DEFAULT 7", "MODIFY a int"):
        db.sql(f"ALTER TABLE t {change}")
        pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["read", "read", "truncate"]
