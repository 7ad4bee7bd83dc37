"""The PostgreSQL sink and the other mirrors through everyday DDL."""

from contextlib import suppress

import psycopg
import pytest

from harness.waiting import wait_until
from support.background import repeating
from support.compare import assert_equal_to_source
from support.replay import replay
from support.replicas import replica_fixture  # noqa: F401
from support.stores import RedisCache

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL, status varchar(4), price numeric(5, 1),
                mood mood, email text UNIQUE);
INSERT INTO t SELECT g, g, 'old', 1.5, 'sad', g || '@' FROM generate_series(1, 9) g;
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
INSERT INTO p SELECT generate_series(1, 15), 'v'"""

# Each line is a transaction.
MIGRATIONS = {
    "retype": """ALTER TABLE t ALTER code TYPE text
                 INSERT INTO t (id, code) VALUES (20, '007')""",
    "retype key": """ALTER TABLE t ALTER id TYPE text
                     INSERT INTO t (id, code) VALUES ('007', 1)""",
    "retype an enum": """ALTER TABLE t ALTER mood TYPE int USING length(mood::text)""",
    "retype by an expression": """ALTER TABLE t ALTER status TYPE int USING length(status)""",
    "widen": """ALTER TABLE t ALTER status TYPE varchar(9), ALTER price TYPE numeric(9, 3), \
        ALTER id TYPE bigint
                INSERT INTO t VALUES (3000000000, 1, 'ninechars', 12345.678)""",
    "reuse a name": """ALTER TABLE t RENAME status TO was; ALTER TABLE t ADD status text""",
    "drop": """ALTER TABLE t DROP status""",
    "rename and back": """ALTER TABLE t RENAME status TO s
                          UPDATE t SET s = 'new' WHERE id = 2
                          ALTER TABLE t RENAME s TO status""",
    "rename key": """ALTER TABLE t RENAME id TO key
                     DELETE FROM t WHERE key = 3""",
    "grow the key": """ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, code)
                       INSERT INTO t (id, code) VALUES (1, 2)""",
    "labels": """ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TYPE mood ADD VALUE 'glad'
                 UPDATE t SET mood = 'glad' WHERE id = 2""",
    "trade unique values": """ALTER TABLE t ALTER email TYPE text USING (10 - id) || '@'""",
    "new partition": """CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30)
                        INSERT INTO p VALUES (25)""",
    "passing partition": """CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30)
                            INSERT INTO p VALUES (25)
                            DROP TABLE p3""",
    "attach a partitioned table": """CREATE TABLE q (LIKE p) PARTITION BY HASH (id)
        CREATE TABLE q1 PARTITION OF q FOR VALUES WITH (MODULUS 1, REMAINDER 0)
        INSERT INTO q VALUES (25)
        ALTER TABLE p ATTACH PARTITION q FOR VALUES FROM (20) TO (30)""",
    "attach one that was made in a subtransaction": """BEGIN; UPDATE p SET v = 'w'; SAVEPOINT s
        CREATE TABLE q (LIKE p) PARTITION BY HASH (id)
        CREATE TABLE q1 PARTITION OF q FOR VALUES WITH (MODULUS 1, REMAINDER 0)
        INSERT INTO q VALUES (25); RELEASE s
        ALTER TABLE p ATTACH PARTITION q FOR VALUES FROM (20) TO (30); COMMIT""",
    "swap for a table without partitions": """CREATE TABLE q (LIKE p INCLUDING ALL)
        INSERT INTO q VALUES (1), (99); DROP TABLE p; ALTER TABLE q RENAME TO p""",
    "truncate each partition": """TRUNCATE p1, p2""",
    "truncate in place": """TRUNCATE p; INSERT INTO p VALUES (1); TRUNCATE p1; \
        INSERT INTO p VALUES (2)""",
    "truncate under a vacuum": """TRUNCATE p1
                                  INSERT INTO p VALUES (1)
                                  VACUUM FULL p""",
}
FREE = """VACUUM FULL t, p
          CREATE INDEX ON p (v)
          CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30)
          VACUUM FULL p
          INSERT INTO p VALUES (25)
          CREATE TABLE p4 (LIKE p); ALTER TABLE p ATTACH PARTITION p4 FOR VALUES FROM (30) TO (40)
          ALTER TABLE t ADD a int; UPDATE t SET a = 1; ALTER TABLE t ADD b int; \
              ALTER TABLE p ADD a int
          ALTER TYPE mood ADD VALUE 'glad' BEFORE 'ok'
          ALTER TABLE t ALTER status TYPE text; UPDATE t SET mood = 'glad'
          TRUNCATE p; INSERT INTO p VALUES (1), (11)
          TRUNCATE p"""


@pytest.fixture(autouse=True)
def _schema(db, pipeline):
    db.sql(SCHEMA)
    pipeline.source["tables"] = ["t", "p"]


@pytest.fixture
def cache(request, pipeline):
    pipeline.sink = pipeline.config["sinks"]["cache"] = {}
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


def migrate(db, name):
    db.sql("UPDATE t SET code = code + 100 WHERE id = 1; UPDATE p SET v = 'unread' WHERE id = 11")
    for transaction in MIGRATIONS[name].splitlines():
        db.sql(transaction)


@pytest.mark.parametrize("name", MIGRATIONS)
def test_tables_that_the_sink_made_follow_by_themselves(db, pipeline, replica, cache, name):
    replica.sink["create_tables"] = "full" if list(MIGRATIONS).index(name) % 2 else True
    pipeline.catch_up()
    migrate(db, name)
    pipeline.catch_up()
    replica.assert_same("t", "p")
    for table in ("t", "p"):
        assert_equal_to_source(db, table, cache.rows(table))


@pytest.mark.parametrize("name", MIGRATIONS)
def test_others_tables_park_with_sql_that_works(db, pipeline, replica, name):
    replica.copy_schema()
    pipeline.catch_up()
    migrate(db, name)
    causes = replica.follow_fixes()
    replica.assert_same("t", "p")
    assert causes or name not in ("retype", "drop", "rename key", "grow the key", "new partition")


@pytest.mark.core
def test_a_column_that_is_no_longer_generated_gets_its_values(db, pipeline, replica):
    db.sql("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED")
    replica.copy_schema()
    pipeline.catch_up()
    db.sql("ALTER TABLE t ALTER twice DROP EXPRESSION; UPDATE t SET twice = 7 WHERE id = 2")
    assert "twice is no longer generated" in replica.follow_fixes()[0]
    replica.assert_same("t")


def test_a_renamed_table_brings_no_rows_of_a_dropped_partition(db, pipeline, cache):
    pipeline.config["sinks"]["out"] = {"url": "file:log"}
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    db.sql("INSERT INTO p VALUES (19); ALTER TABLE p RENAME TO q; DROP TABLE p2")
    pipeline.catch_up()
    assert_equal_to_source(db, "q", cache.rows("q"))
    assert_equal_to_source(db, "q", replay(pipeline.events, by_key=True)["q"])


def test_a_renamed_tables_changes_are_looked_at_like_any(db, pipeline, replica):
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    migrate(db, "rename and back")
    db.sql("ALTER TABLE t RENAME TO u")
    pipeline.catch_up()
    replica.assert_same("u")


@pytest.mark.parametrize("is_dumped", [False, True])
def test_a_detached_partition_outlives_its_parent(db, pipeline, replica, is_dumped):
    pipeline.source["tables"] = ["*"]
    if is_dumped:
        replica.copy_schema()
    pipeline.catch_up()
    db.sql("ALTER TABLE p DETACH PARTITION p1; DROP TABLE p; INSERT INTO p1 VALUES (99, 'far')")
    assert bool(replica.follow_fixes()) == is_dumped
    replica.assert_same("p1")


def test_a_shared_table_keeps_a_partition_that_the_source_drops(db, pipeline, replica):
    replica.copy_schema()
    replica.sink |= {"alter_tables": True, "shared": True}
    db.sql("DELETE FROM p2")
    pipeline.catch_up()
    replica.db.sql("INSERT INTO p VALUES (19, 'theirs')")
    db.sql("DROP TABLE p2")
    pipeline.refusal()
    assert replica.db.value("SELECT v FROM p2") == "theirs"


def test_a_new_column_gets_the_sources_values_whatever_was_there(db, pipeline, replica):
    pipeline.catch_up()
    replica.db.sql("ALTER TABLE t ADD note text DEFAULT 'mine'")
    db.sql("ALTER TABLE t ADD note text")
    pipeline.catch_up()
    replica.assert_same("t")


def test_or_follow_if_the_sink_may_alter_them(db, pipeline, replica):
    replica.copy_schema()
    replica.sink["alter_tables"] = True
    pipeline.catch_up()
    for name in ("widen", "labels", "new partition", "reuse a name", "grow the key", "rename key"):
        migrate(db, name)
        pipeline.catch_up()
        replica.assert_same("t", "p")


@pytest.mark.core
@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_what_is_shown_harmless_reads_nothing_again(db, pipeline, running):
    db.sql("CREATE TABLE other (id int PRIMARY KEY)")
    pipeline.source["tables"].append("other")
    if running:
        pipeline.stream()
    else:
        pipeline.catch_up()
    for number, transaction in enumerate(FREE.splitlines()):
        db.sql(transaction)
        if running:
            # A row in a new shape has the catalog read at once.
            db.sql(f"ALTER TABLE other ADD c{number} int; INSERT INTO other VALUES ({number})")
            db.wait_confirmed()
        else:
            pipeline.catch_up()
    ops = [event["op"] for event in pipeline.events]
    assert (ops.count("read"), ops.count("truncate")) == (24, 2)


@pytest.mark.core
def test_a_partition_that_was_filled_and_attached_goes_on_being_sent(db, pipeline, cache):
    pipeline.catch_up()
    db.sql("CREATE TABLE q (LIKE p); INSERT INTO q VALUES (25); INSERT INTO p VALUES (19)")
    db.sql(
        "ALTER TABLE p ATTACH PARTITION q FOR VALUES FROM (20) TO (30); "
        "ALTER TABLE p DETACH PARTITION p2"
    )
    pipeline.stream()
    pipeline.command("wait", "--lsn=now").wait()
    db.sql("INSERT INTO p VALUES (26); INSERT INTO p2 VALUES (18)")
    pipeline.command("wait", "--lsn=now").wait()
    assert_equal_to_source(db, "p", cache.rows("p"))


def test_a_renamed_table_keeps_its_rows_and_leaves_none_behind(db, pipeline, replica, cache):
    pipeline.source["tables"] = ["*"]
    pipeline.catch_up()
    versions = replica.db.rows("SELECT xmin::text FROM t WHERE id > 1 ORDER BY id")
    db.sql(
        "UPDATE t SET code = 0 WHERE id = 1; ALTER TABLE t RENAME TO u; ALTER TABLE p RENAME TO t"
    )
    pipeline.catch_up()
    replica.assert_same("t", "u")
    assert replica.db.rows("SELECT xmin::text FROM u WHERE id > 1 ORDER BY id") == versions
    assert replica.db.value("SELECT to_regclass('p')") is None
    assert cache.keys("p") == []
    for table in ("t", "u"):
        assert_equal_to_source(db, table, cache.rows(table))


@pytest.mark.parametrize("layout", ["flat", "partitioned"])
def test_keys_on_the_partitions_alone(db, pipeline, replica, layout):
    db.sql("""CREATE TABLE e (id int NOT NULL, day int NOT NULL, v text) PARTITION BY LIST (day);
              CREATE TABLE e1 PARTITION OF e FOR VALUES IN (1); \
                  CREATE TABLE e2 PARTITION OF e DEFAULT""")
    if layout == "partitioned":
        replica.copy_schema()
    db.sql("""ALTER TABLE e1 ADD PRIMARY KEY (id); ALTER TABLE e2 ADD PRIMARY KEY (id);
              INSERT INTO e SELECT g, g % 3, 'v' FROM generate_series(1, 90) g""")
    pipeline.source["tables"] = ["e"]
    assert len(replica.follow_fixes()) == (layout == "partitioned")
    db.sql(
        "UPDATE e SET v = 'w' WHERE id < 9; UPDATE e SET day = 1 WHERE id = 2; "
        "DELETE FROM e WHERE id = 3"
    )
    pipeline.catch_up()
    replica.assert_same("e")

    db.sql("INSERT INTO e VALUES (1, 2)")
    fix = pipeline.refusal().split("two of them share a value of it. Fix: ")[-1].splitlines()[0]
    db.sql(fix)
    replica.follow_fixes()
    replica.assert_same("e")


def test_a_repair_passes_a_second_unique_index_and_a_foreign_key(db, pipeline, replica):
    db.sql(
        "CREATE TABLE child (id int PRIMARY KEY REFERENCES t); INSERT INTO child VALUES (1), (2)"
    )
    pipeline.source["tables"] = ["t", "child"]
    replica.copy_schema()
    replica.turn_foreign_keys_off()
    pipeline.catch_up()
    replica.db.sql(
        "UPDATE t SET email = NULL WHERE id < 4; "
        "UPDATE t SET email = (id % 3 + 1) || '@' WHERE id < 4"
    )
    pipeline.command("verify", "--repair").wait(3)
    replica.assert_same("t", "child")


def test_a_clash_that_the_source_has_is_not_taken_for_a_stale_row(db, pipeline, replica):
    replica.copy_schema()
    replica.db.sql("CREATE UNIQUE INDEX only_here ON t (code)")
    pipeline.catch_up()
    db.sql("ALTER TABLE t ALTER code TYPE int USING code / 2")
    assert "only_here" in replica.follow_fixes()[0]
    replica.assert_same("t")


FRAMEWORKS = {
    "add, fill and require": """ALTER TABLE t ADD slug text
        UPDATE t SET slug = 's' || id
        ALTER TABLE t ALTER slug SET DEFAULT 'none'; \
            UPDATE t SET slug = 'late' WHERE slug IS NULL; ALTER TABLE t ALTER slug SET NOT NULL
        CREATE INDEX CONCURRENTLY ON t (slug)
        ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0) NOT VALID
        ALTER TABLE t VALIDATE CONSTRAINT positive
        ALTER TABLE t RENAME slug TO handle; ALTER TABLE t DROP email""",
    "a default only for old rows": """ALTER TABLE t ADD active bool DEFAULT true NOT NULL; \
        ALTER TABLE t ALTER active DROP DEFAULT; ALTER TABLE t ALTER active DROP NOT NULL
        ALTER TABLE t ALTER id TYPE bigint USING id::bigint; \
            ALTER TABLE t ALTER status TYPE varchar(50)
        ALTER TABLE t DROP price CASCADE""",
    "replace an enum": """CREATE TYPE mood_new AS ENUM ('sad', 'glad'); \
        ALTER TABLE t ALTER mood TYPE mood_new USING mood::text::mood_new; \
            ALTER TYPE mood RENAME TO mood_old; ALTER TYPE mood_new RENAME TO mood; \
                DROP TYPE mood_old
        UPDATE t SET mood = 'glad' WHERE id < 4
        ALTER TABLE t DROP status, ADD status int NOT NULL DEFAULT 3""",
    "copy and swap": """CREATE TABLE t_new (LIKE t INCLUDING ALL); \
        ALTER TABLE t_new ALTER code TYPE bigint, ADD n int DEFAULT 5
        CREATE FUNCTION mirror() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t_new \
            WHERE id = NEW.id; INSERT INTO t_new VALUES (NEW.*); RETURN NULL; END'
        CREATE TRIGGER mirror AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION mirror()
        LOCK t; INSERT INTO t_new SELECT * FROM t ON CONFLICT DO NOTHING
        ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t
        DROP TABLE t_old""",
}


@pytest.mark.parametrize("pattern", FRAMEWORKS)
def test_the_patterns_of_migration_tools_under_a_writer(db, pipeline, replica, cache, pattern):
    """In turn those of Rails, Django, Prisma and the online schema-change tools."""
    replica.sink["create_tables"] = "full"
    pipeline.source["tables"] = ["*"]
    process = pipeline.stream()
    writer = db.connect()
    writer.execute("SET lock_timeout = '100ms'")

    def write():
        with suppress(psycopg.errors.LockNotAvailable):
            writer.execute(
                "INSERT INTO t (id, code) VALUES (1 + random() * 99, 0) "
                "ON CONFLICT (id) DO UPDATE SET code = t.code + 1"
            )

    def is_replica_equal():
        # A read may fail while its table is being renamed or altered.
        with suppress(psycopg.Error):
            return not replica.differs("t")
        return False

    with repeating(write):
        for transaction in FRAMEWORKS[pattern].splitlines():
            db.sql(transaction)
            pipeline.command("wait", "--lsn=now").wait()
    wait_until(lambda: not process.running or is_replica_equal(), "an equal replica")
    # The cache may be behind the replica.
    pipeline.command("wait", "--lsn=now").wait()
    pipeline.command("verify").wait()
    assert "parked" not in process.log
    assert len(cache.keys("t")) == db.value("SELECT count(*) FROM t")


def test_a_log_can_be_told_of_each_new_shape(db, pipeline):
    pipeline.source["tables"] = ["p"]
    pipeline.sink.update(schema_events=True, shape=[{"exclude": ["/.*secret/"]}])
    pipeline.catch_up()
    db.sql(
        "UPDATE p SET v = 'a' WHERE id = 1; ALTER TABLE p ADD n numeric(5, 2), ADD secret text; "
        "UPDATE p SET n = 1 WHERE id = 1"
    )
    db.sql("ALTER TABLE p RENAME v TO w")
    pipeline.catch_up()
    pipeline.catch_up()
    events = pipeline.events[15:]
    assert [event["op"] for event in events] == ["update", "schema", "update", "schema"]
    assert [list(column.values()) for column in events[3]["columns"]] == [
        ["id", "integer", True],
        ["w", "text", False],
        ["n", "numeric(5,2)", False],
    ]
