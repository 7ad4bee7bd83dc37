"""The PostgreSQL sink's own behaviour. See also the crash suite, test_keyed_sinks.py,
test_replica_fixes.py and test_replica_sharing.py."""

import random
import signal
from contextlib import closing

import pytest

from harness.waiting import wait_until
from support.certificates import self_signed
from support.differential import WORKLOAD
from support.pipeline import CRASHED, Pipeline, crash_at, parse_lines
from support.stores import Replica

pytestmark = pytest.mark.usefixtures("t")


@pytest.fixture
def replica(request):
    with Replica(request.getfixturevalue) as replica:
        yield replica


def assert_same(db, replica, *tables):
    for table in tables:
        query = f"SELECT ROW(whole.*)::text FROM {table} AS whole ORDER BY 1"
        assert replica.db.rows(query) == db.rows(query), table


def test_every_type_arrives_as_it_was_by_every_path(db, pipeline, replica):
    db.sql((WORKLOAD / "schema.sql").read_text())
    tables = ["numbers", "texts", "times", "ranges", "arrays", "strangers", "defaults"]
    pipeline.source["tables"] = tables
    replica.db.sql("CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'ok', 'so, so')")
    db.sql("DO $$ BEGIN FOR g IN 1..60 LOOP CALL fill(g * 100); END LOOP; END $$")
    pipeline.catch_up()
    assert_same(db, replica, *tables)
    for change in [
        "UPDATE {} SET id = id",
        "UPDATE {} SET id = -id WHERE id < 200",
        "DELETE FROM {} WHERE id > 300",
    ]:
        db.sql(";".join(map(change.format, tables)))
        pipeline.catch_up()
        assert_same(db, replica, *tables)


def test_a_character_that_copy_escapes_arrives_from_any_place_in_a_value(db, pipeline, replica):
    db.sql("""INSERT INTO t (id, v)
              SELECT row_number() OVER (), repeat('é', lead) || chr(code) || repeat('x', trail)
                FROM unnest('{9, 10, 13, 92}'::int[]) code, generate_series(0, 9) lead,
                     generate_series(0, 17) trail""")
    pipeline.catch_up()
    assert_same(db, replica, "t")


def test_readers_never_see_part_of_a_transaction(db, pipeline, replica):
    db.sql("CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (LIKE a INCLUDING ALL)")
    db.sql("INSERT INTO a SELECT generate_series(1, 300), 0; INSERT INTO b TABLE a")
    pipeline.source["tables"] = ["a", "b"]
    pipeline.config["batch"] = {"max_rows": 40}
    pipeline.stream()
    totals = set()
    for number in range(40):
        rows = random.Random(number).randrange(1, 300)
        db.sql(
            f"UPDATE a SET n = n + 1 WHERE id <= {rows}; UPDATE b SET n = n - 1 WHERE id <= {rows}"
        )

    def caught_up():
        total, moved = replica.db.rows("SELECT sum(a.n + b.n), max(a.n) FROM a JOIN b USING (id)")[
            0
        ]
        totals.add(total)
        return moved == 40

    while not caught_up():
        pass
    assert totals == {0}


def test_a_second_unique_index_survives_replays_and_swaps(db, pipeline, replica):
    for side in (db, replica.db):
        side.sql("CREATE TABLE u (id int PRIMARY KEY, v text UNIQUE)")
    pipeline.source["tables"] = ["u"]
    pipeline.catch_up()
    db.sql("INSERT INTO u VALUES (1, 'a'); UPDATE u SET v = 'b'; INSERT INTO u VALUES (2, 'a')")
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 1))
    db.sql(
        "UPDATE u SET v = 'x' WHERE id = 1; UPDATE u SET v = 'b' WHERE id = 2; "
        "UPDATE u SET v = 'a' WHERE id = 1"
    )
    pipeline.catch_up()
    assert_same(db, replica, "u")


def test_keyless_rows_and_a_swap_of_deferrable_keys(db, pipeline, replica):
    db.sql("""CREATE TABLE loose (n numeric, j json); ALTER TABLE loose REPLICA IDENTITY FULL;
              CREATE TABLE swap (id int PRIMARY KEY DEFERRABLE, v text);
              ALTER TABLE swap REPLICA IDENTITY FULL;
              INSERT INTO loose VALUES (1.0, '{}'), (1.0, '{}'), (1.00, '{}'), (NULL, NULL);
              INSERT INTO swap VALUES (1, 'a'), (2, 'b')""")
    pipeline.source["tables"] = ["loose", "swap"]
    pipeline.catch_up()
    db.sql("""UPDATE swap SET id = 3 - id; DELETE FROM loose WHERE n::text = '1.00';
              INSERT INTO loose VALUES (5, '[]'); UPDATE loose SET j = '1' WHERE n IS NULL OR n = 5;
              DELETE FROM loose WHERE ctid = '(0,1)'""")
    pipeline.catch_up()
    assert_same(db, replica, "loose", "swap")


@pytest.mark.parametrize("fire_triggers", [False, True])
def test_foreign_keys_at_the_destination(db, pipeline, replica, fire_triggers):
    for side in (db, replica.db):
        side.sql("""CREATE TABLE z (id int PRIMARY KEY); CREATE TABLE theirs (z int REFERENCES z);
                    CREATE TABLE a (id int PRIMARY KEY, z int REFERENCES z ON DELETE CASCADE)""")
    pipeline.source["tables"] = ["a", "z"]
    replica.sink["fire_triggers"] = fire_triggers
    pipeline.catch_up()
    for number in range(3):
        db.sql(
            f"INSERT INTO z VALUES ({number}); "
            f"INSERT INTO a SELECT {number} * 100 + g, {number} FROM generate_series(1, 60) g"
        )
    db.sql("DELETE FROM z WHERE id = 1")
    pipeline.catch_up()
    assert_same(db, replica, "a", "z")
    db.sql("TRUNCATE z CASCADE")
    pipeline.catch_up()
    assert_same(db, replica, "a", "z")


def test_rows_and_columns_that_were_there_before(db, pipeline, replica):
    replica.db.sql("""CREATE TABLE t (mine int DEFAULT 7, v text,
                                      id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
                      INSERT INTO t (mine, v) VALUES (1, 'stale')""")
    db.sql("INSERT INTO t SELECT generate_series(1, 100), 'new'")
    pipeline.catch_up()
    replica.db.sql("DELETE FROM t WHERE id = 2")
    db.sql("UPDATE t SET id = -id WHERE id IN (2, 3)")
    pipeline.catch_up()
    assert replica.db.rows("SELECT id, v FROM t ORDER BY 1") == db.rows(
        "SELECT * FROM t ORDER BY 1"
    )
    assert replica.db.rows("SELECT mine FROM t WHERE id IN (1, 4) ORDER BY id") == [(1,), (7,)]


def test_added_columns_are_followed_unless_forbidden(db, pipeline, replica):
    replica.sink["add_columns"] = False
    process = pipeline.stream()
    db.sql(
        "INSERT INTO t VALUES (1); ALTER TABLE t ADD n numeric(6, 2); "
        "INSERT INTO t VALUES (2, 'b', 1.5)"
    )
    assert "public.t has no column n" in process.stop_when_parked()
    assert replica.rows("t") == []
    replica.sink["add_columns"] = True
    pipeline.stream()
    db.sql("ALTER TABLE t ADD m int[]; UPDATE t SET m = '{1}'")
    db.wait_confirmed()
    assert_same(db, replica, "t")


@pytest.mark.parametrize(
    ("definition", "complaint"),
    [
        ("other (id int)", "has no table public.t"),
        ("t (id int, v text, n numeric)", "CREATE UNIQUE INDEX"),
        ("t (id int PRIMARY KEY, v text, n numeric(9, 1))", "would round"),
        ("t (id int PRIMARY KEY, v text, n float8)", "would round"),
        (
            "t (id int PRIMARY KEY, v varchar(2), n numeric)",
            "the row of public.t with id = 1: value too long",
        ),
    ],
)
def test_a_table_that_would_lose_something_is_refused(db, pipeline, replica, definition, complaint):
    db.sql("ALTER TABLE t ADD n numeric(9, 2); INSERT INTO t VALUES (1, 'long', 1.25), (2, '', 1)")
    replica.db.sql(f"CREATE TABLE {definition}")
    replica.sink["create_tables"] = False
    assert complaint in pipeline.refusal()


def test_the_source_is_never_its_own_destination(db, pipeline, replica):
    replica.sink["url"] = db.url.replace("127.0.0.1", "localhost")
    assert "one of the source's own tables" in pipeline.refusal(2)


def test_refused_rows_become_dead_letters_without_their_secrets(db, pipeline, replica):
    db.sql("ALTER TABLE t ADD secret text DEFAULT 'hunter2'")
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad'), secret text)")
    replica.sink.update(on_reject="dead_letter", shape=[{"mask": {"secret": {"hash": "key"}}}])
    pipeline.catch_up()
    db.sql(
        "INSERT INTO t SELECT g, CASE WHEN g % 10 = 0 THEN 'bad' END FROM generate_series(1, 300) g"
    )
    path = pipeline.state_file.with_name("dead-letters-out.jsonl")
    path.write_text('{"torn')
    log = pipeline.catch_up().log
    assert len(replica.rows("t")) == 270
    letters = parse_lines(path.read_bytes())
    assert [letter["event"]["key"]["id"] for letter in letters] == list(range(10, 301, 10))
    assert "t_v_check" in letters[0]["reason"]
    assert "dead letter 16" in log
    assert "hunter2" not in log + path.read_text()


def test_dead_letters_are_synced_before_anything_is_committed(db, pipeline, replica, disk):
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), v text)")
    replica.sink.update(on_reject="dead_letter", dead_letter_file="dead/letters.jsonl")
    process = pipeline.stream()
    disk.fail()
    db.sql("INSERT INTO t VALUES (-1), (1)")
    assert "letters.jsonl" in process.stop_when_parked()
    assert replica.rows("t") == []


def test_two_pipelines_in_opposite_directions_do_not_loop(db, pipeline, replica, tmp_path):
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")
    (tmp_path / "back").mkdir()
    with closing(Pipeline(replica.db.url, tmp_path / "back")) as back:
        back.config["name"] = "back"
        back.sink["url"] = db.url
        for one in (pipeline, back):
            one.source["snapshot"] = "never"
            one.stream()
        db.sql("INSERT INTO t VALUES (1, 'there')")
        wait_until(lambda: replica.db.rows("TABLE t"))
        written = db.value("SELECT xmin::text FROM t")
        replica.db.sql("INSERT INTO t VALUES (2, 'and back')")
        wait_until(lambda: len(db.rows("TABLE t")) == 2)
        assert db.value("SELECT xmin::text FROM t WHERE id = 1") == written
    wait_until(lambda: not db.slot("active", "tidemark_back"))
    replica.db.sql("SELECT pg_drop_replication_slot('tidemark_back')")


def test_a_connection_left_behind_is_ended(db, pipeline, replica):
    frozen = pipeline.stream()
    frozen.popen.send_signal(signal.SIGSTOP)
    db.sql("SELECT pg_terminate_backend(%s, 30000)", db.slot("active_pid"))
    db.sql("INSERT INTO t VALUES (1)")
    log = pipeline.start("--until", "now", "--state-dir", "elsewhere").wait().log
    assert "ending an earlier connection" in log
    assert_same(db, replica, "t")


def test_tls_and_a_role_with_no_special_rights(db, pipeline, request, tmp_path):
    with Replica(request.getfixturevalue, {}) as replica:
        server = replica.server
        cert, key = self_signed(server.home)
        server.own(key)
        (server.data / "pg_hba.conf").write_text(
            "host all postgres all trust\nhostssl all app all scram-sha-256\n"
        )
        server.settings |= {"ssl": "on", "ssl_cert_file": cert, "ssl_key_file": key}
        replica.db.restart()
        replica.db.sql(
            "CREATE ROLE app LOGIN PASSWORD 'hunter2'; CREATE SCHEMA copies AUTHORIZATION app"
        )
        url = server.url(replica.db.name, "app:${SECRET}")
        replica.sink.update(url=f"{url}?sslmode=verify-full&sslrootcert={cert}", schema="copies")
        db.sql("INSERT INTO t VALUES (1)")
        assert (
            "password authentication failed" in pipeline.catch_up(1, env={"SECRET": "hunter3"}).log
        )
        pipeline.env["SECRET"] = "hunter2"
        assert "set progress_table" in pipeline.refusal()
        replica.sink["progress_table"] = "copies.progress"
        assert "without a replication origin" in pipeline.catch_up().log
        assert replica.db.rows("TABLE copies.t") == [(1, None)]
    assert not any("hunter" in process.log for process in pipeline.processes)


def test_a_reload_that_would_cascade_is_refused_and_a_joint_truncate_is_not(db, pipeline, replica):
    for side in (db, replica.db):
        side.sql("""CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, v text);
                    CREATE TABLE child (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
                    CREATE TABLE strict (id int PRIMARY KEY REFERENCES t)""")
    pipeline.source["tables"] = ["t", "child", "strict"]
    replica.sink["fire_triggers"] = True
    pipeline.catch_up()
    fill = "INSERT INTO t VALUES (1); INSERT INTO child VALUES (1);"
    db.sql(f"{fill} INSERT INTO strict VALUES (1); TRUNCATE t CASCADE; {fill}")
    pipeline.catch_up()
    replica.sink["shape"] = [{"tables": ["t"], "mask": {"v": "null"}}]
    assert "a foreign key would carry that" in pipeline.refusal()
    assert_same(db, replica, "child", "strict")


def test_wider_types_and_identity_columns_at_the_destination(db, pipeline, replica):
    db.sql(
        "CREATE TABLE loose (n numeric(9, 2)); ALTER TABLE loose REPLICA IDENTITY FULL; "
        "ALTER TABLE t ADD n int"
    )
    replica.db.sql("""CREATE TABLE loose (n numeric(12, 4));
                      CREATE TABLE t (id int PRIMARY KEY, v text,
                                      n int GENERATED ALWAYS AS IDENTITY)""")
    db.sql("INSERT INTO loose VALUES (1.5), (2.5); INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2)")
    pipeline.source["tables"] = ["t", "loose"]
    pipeline.catch_up()
    db.sql("""DELETE FROM loose WHERE n = 1.5; UPDATE loose SET n = 3;
              UPDATE t SET n = 7 WHERE id = 1;
              DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'b', 8)""")
    pipeline.catch_up()
    assert replica.db.rows("TABLE loose") == [(3,)]
    assert_same(db, replica, "t")


def test_a_large_value_that_was_refused_arrives_with_the_next_update(db, pipeline, replica):
    db.sql(
        "ALTER TABLE t ADD n int, ALTER v SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, 'a', 1)"
    )
    replica.db.sql("CREATE TABLE t (id int PRIMARY KEY, v text, n int CHECK (n > 0))")
    replica.sink["on_reject"] = "dead_letter"
    for change in ["n = 1", "n = -1, v = repeat('b', 5000)", "n = 2"]:
        db.sql(f"UPDATE t SET {change}")
        pipeline.catch_up()
    assert_same(db, replica, "t")
