"""What the PostgreSQL sink refuses, as a role that is no superuser, and that each fix works."""

import re

import pytest

from harness.waiting import wait_until
from support.api import serve
from support.refusals import refusal_of_both
from support.stores import Replica

STATEMENT = re.compile(r"\b(?:ALTER|CREATE|DELETE FROM|GRANT) [^;\n]+;")
PROBLEMS = 3


@pytest.fixture
def replica(request):
    with Replica(request.getfixturevalue) as replica:
        replica.role = f"writer_{replica.db.name}"
        replica.db.sql(f"""CREATE ROLE {replica.role} LOGIN;
                           CREATE SCHEMA tidemark AUTHORIZATION {replica.role};
                           ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {replica.role}""")
        replica.sink.update(url=replica.server.url(replica.db.name, replica.role), two_way=False)
        yield replica


def assert_same(db, replica, *tables):
    for table in tables:
        query = f"SELECT ROW(whole.*)::text FROM {table} AS whole ORDER BY 1"
        assert replica.db.rows(query) == db.rows(query), table


def follow_fixes(pipeline, replica, *complaints):
    """Each in turn stops `run`, and `check` gives the same fix, which is then applied."""
    for complaint in complaints:
        error = pipeline.refusal().splitlines()[-1]
        assert complaint in error
        assert "dead_letter" not in error
        found = pipeline.command("check").wait(PROBLEMS).out_path.read_text()
        assert STATEMENT.findall(error), error
        for statement in STATEMENT.findall(error):
            assert statement in found
            replica.db.sql(statement)
    pipeline.command("check").wait()
    pipeline.catch_up()


def test_the_fixes_for_rights_keys_and_columns(db, pipeline, replica):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text, n int); INSERT INTO t VALUES (1, 'a', 2)")
    replica.db.sql(f"""CREATE SCHEMA copies; SET search_path = copies;
        CREATE UNLOGGED TABLE t (id int PRIMARY KEY DEFERRABLE, v text, mine int NOT NULL);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; REVOKE ALL ON t FROM {replica.role}""")
    replica.sink.update(schema="copies", add_columns=True, two_way=True)
    complaints = ["unlogged", "row security", "only its owner", "no unique index", "needs a value"]
    follow_fixes(pipeline, replica, *complaints, "may not write", "would loop")
    assert replica.db.rows("SELECT id, v, n FROM t") == [(1, "a", 2)]
    pipeline.command("drop").wait()
    assert replica.db.rows("TABLE pg_replication_origin") == []


@pytest.mark.parametrize(("target", "fire_triggers"), [("14", False), ("15", False), ("15", True)])
def test_foreign_keys_that_stay_on_are_refused_and_never_cascade(
    db, pipeline, replica, fire_triggers
):
    for side in (db, replica.db):
        side.sql("""CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree);
            CREATE TABLE parent (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY);
            CREATE TABLE child (id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE)""")
    pipeline.source["tables"] = ["tree", "parent", "child"]
    replica.sink["fire_triggers"] = fire_triggers
    second = "refers to its own table" if fire_triggers else "may not turn foreign keys off"
    follow_fixes(pipeline, replica, "GENERATED ALWAYS", second)
    db.sql("""INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2); DELETE FROM tree;
              INSERT INTO tree VALUES (5, 4), (4, NULL);
              INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
              UPDATE parent SET n = DEFAULT""")
    pipeline.catch_up()
    assert_same(db, replica, "tree", "parent", "child")


def test_the_fixes_for_foreign_keys_that_must_go_and_a_damaged_progress_row(db, pipeline, replica):
    for side in (db, replica.db):
        side.sql("""
            CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree ON DELETE RESTRICT);
            CREATE TABLE leaf (id int REFERENCES tree ON DELETE SET NULL);
            ALTER TABLE leaf REPLICA IDENTITY FULL""")
    db.sql("INSERT INTO tree VALUES (1, 2), (2, NULL)")
    pipeline.source["tables"] = ["tree", "leaf"]
    replica.sink["fire_triggers"] = True
    follow_fixes(pipeline, replica, "refers to its own table", "have no key")
    replica.db.sql("""CREATE TABLE theirs (id int REFERENCES tree ON DELETE CASCADE);
                      UPDATE tidemark.progress SET position = 'damaged'""")
    db.sql("DELETE FROM tree WHERE id = 1; INSERT INTO leaf VALUES (2)")
    follow_fixes(pipeline, replica, "the position in", "would carry that to")
    replica.db.sql("UPDATE tidemark.progress SET tables = '[1]'")
    follow_fixes(pipeline, replica, "is damaged")
    assert_same(db, replica, "tree", "leaf")


def test_the_fix_for_no_free_replication_origin(db, t, pipeline, request):
    with Replica(request.getfixturevalue, {"fsync": "off"}) as replica:
        replica.db.sql("""SELECT pg_replication_origin_create('other' || n)
            FROM generate_series(1, current_setting('max_replication_slots')::int) n""")
        replica.sink["two_way"] = True
        db.sql("INSERT INTO t VALUES (1)")
        error = refusal_of_both(pipeline)
        assert "none free" in error
        replica.db.sql(*STATEMENT.findall(error))
        replica.db.restart()
        pipeline.catch_up()
        assert_same(db, replica, "t")


# The source's type, the destination's, and a value that it would not keep.
LOSSY = [
    ("interval", "interval day", "1 day 02:03:04"),
    ("interval day to minute", "interval day to hour", "1 day 02:03"),
    ("interval[]", "interval year[]", '{"3 mons"}'),
    ("text", "name", "x" * 70),
    ("text", '"char"', "word"),
    ("text", "int", "007"),
    ("text", "bool", "yes"),
    ("text", "date", "2024-01-02 10:00"),
    ("text[]", "varchar(1)[]", '{"a  "}'),
    ("timetz", "timetz(0)", "10:00:00.5+01"),
    ("timestamp", "timetz", "2024-01-02 10:00"),
    ("int", "numeric(5, -2)", "149"),
    ("numeric[]", "coarse[]", "{1.25}"),
    ("int8", "float8", "9007199254740993"),
    ("tsrange", "daterange", "[2024-01-02 10:00,)"),
]


def test_every_column_that_would_lose_something_is_found_and_its_fix_keeps_it(
    db, pipeline, replica
):
    tables = [f"t{number}" for number in range(len(LOSSY))]
    replica.db.sql("CREATE DOMAIN coarse AS numeric(5, 1)")
    for table, (ours, theirs, value) in zip(tables, LOSSY, strict=True):
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v {ours})")
        db.sql(f"INSERT INTO {table} VALUES (1, '{value}')")
        replica.db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v {theirs})")
    pipeline.source["tables"] = tables
    assert "would round or cut" in pipeline.refusal()
    fixes = STATEMENT.findall(pipeline.command("check").wait(PROBLEMS).out_path.read_text())
    fixes = [fix for fix in fixes if " TYPE " in fix]
    assert len(fixes) == len(LOSSY)
    replica.db.sql("".join(fixes))
    pipeline.catch_up()
    assert_same(db, replica, *tables)


def test_a_value_that_a_narrower_type_does_not_keep_is_no_bad_row(db, pipeline, replica):
    db.sql("""CREATE TYPE mood AS ENUM ('ok', 'it''s');
        CREATE TABLE t (id int PRIMARY KEY, a text, b text, j json, n int8, m mood)""")
    replica.db.sql("""CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE t (id int PRIMARY KEY, a varchar(2), b char(3), j jsonb, n int, m mood)""")
    db.sql("""INSERT INTO t VALUES (1, 'ab  ', 'c ', '{"k": 1, "k": 2}', 3000000000, 'it''s')""")
    for column in "abjnm":
        error = pipeline.refusal().splitlines()[-1]
        assert f"type mismatch in column {column}" in error
        assert "dead_letter" not in error
        replica.db.sql(*STATEMENT.findall(error))
        if column == "b":
            replica.sink["on_reject"] = "dead_letter"
    pipeline.catch_up()
    assert_same(db, replica, "t")


def test_keys_of_an_extension_and_settings_of_the_destination(db, pipeline, replica):
    for side in (db, replica.db):
        side.sql("""CREATE SCHEMA extensions; CREATE EXTENSION ltree SCHEMA extensions;
            CREATE DOMAIN twig AS extensions.ltree; CREATE DOMAIN leaf AS twig;
            CREATE TABLE t (id leaf PRIMARY KEY, v text, x xml,
                            n int GENERATED ALWAYS AS IDENTITY);
            CREATE TABLE plain (id extensions.ltree PRIMARY KEY, v text)""")
    for setting in [
        "array_nulls = off",
        "default_transaction_read_only = on",
        "xmloption = document",
    ]:
        replica.db.sql(f"ALTER ROLE {replica.role} SET {setting}")
    pipeline.source["tables"] = ["t", "plain"]
    follow_fixes(pipeline, replica, "may not use type")
    pipeline.stream()
    for table in ("t", "plain"):
        db.sql(f"""INSERT INTO {table} VALUES ('a.b'), ('a.c'), ('a.d'), ('a.e');
            UPDATE {table} SET id = 'z' WHERE id::text = 'a.b';
            DELETE FROM {table} WHERE id::text = 'a.c'""")
    db.sql("UPDATE t SET x = 'no document'")
    db.wait_confirmed()
    assert_same(db, replica, "t", "plain")
    replica.db.sql("UPDATE t SET n = DEFAULT; INSERT INTO plain VALUES ('stale')")
    pipeline.command("verify", "--repair").wait(PROBLEMS)
    pipeline.command("backfill", "t").wait()
    assert_same(db, replica, "t", "plain")


@pytest.mark.parametrize("target", ["18"])
def test_a_key_without_overlaps(db, pipeline, replica):
    for side in (db, replica.db):
        side.sql("""CREATE TABLE t (id int4range, during daterange, v text,
                                    PRIMARY KEY (id, during WITHOUT OVERLAPS))""")
    db.sql("INSERT INTO t VALUES ('[1,2)', '[2024-01-01,2025-01-01)', 'a'), ('[2,3)', '(,)', 'b')")
    pipeline.stream()
    db.sql("""UPDATE t SET during = '[2024-01-01,2024-06-01)' WHERE v = 'a';
              INSERT INTO t VALUES ('[1,2)', '[2024-06-01,)', 'c');
              DELETE FROM t WHERE v = 'b'; UPDATE t SET v = v || '!'""")
    pipeline.command("backfill", "t").wait()
    assert_same(db, replica, "t")


def test_a_rotated_password_and_passing_errors_are_waited_out(db, t, pipeline, request, tmp_path):
    with Replica(request.getfixturevalue, {"fsync": "off"}) as replica:
        (replica.server.data / "pg_hba.conf").write_text(
            "host all postgres all trust\nhost all app all scram-sha-256\n"
        )
        replica.db.sql(f"""SELECT pg_reload_conf(); CREATE ROLE app LOGIN PASSWORD 'hunter1';
            ALTER DATABASE {replica.db.name} OWNER TO app""")
        (tmp_path / "password").write_text("hunter1\n")
        replica.sink.update(
            url=replica.server.url(replica.db.name, "app"),
            password_command="cat password",
            on_reject="dead_letter",
        )
        api = serve(pipeline)
        db.sql("INSERT INTO t VALUES (0)")
        api.wait()

        def wait_out(row, cause, cure):
            before = api.status()["sinks"][0]["retries"]
            replica.db.sql(cause)
            db.sql("INSERT INTO t VALUES (%s)", row)
            api.wait_for_status(lambda status: status["sinks"][0]["retries"] > before + 1)
            cure()
            wait_until(lambda: replica.db.rows("SELECT FROM t WHERE id = %s", row))

        wait_out(
            1,
            """ALTER ROLE app PASSWORD 'hunter2'; COMMIT;
               SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'""",
            lambda: (tmp_path / "password").write_text("hunter2\n"),
        )
        passing = {"54000": "not accepting commands to avoid wraparound", "XX000": "internal"}
        for row, (code, message) in enumerate(passing.items(), 2):
            wait_out(
                row,
                f"""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
                    AS $$ BEGIN RAISE '{message}' USING ERRCODE = '{code}'; END $$;
                    CREATE TRIGGER fail BEFORE INSERT ON t EXECUTE FUNCTION fail()""",
                lambda: replica.db.sql("DROP FUNCTION fail CASCADE"),
            )
        assert api.status()["sinks"][0]["dead_letters"] == 0
        assert "hunter" not in api.process.log


def test_more_tables_than_one_commit_takes(db, pipeline, replica):
    db.sql(";".join(f"CREATE TABLE t{n} AS SELECT {n} AS id" for n in range(120)))
    db.sql(";".join(f"ALTER TABLE t{n} ADD PRIMARY KEY (id)" for n in range(120)))
    pipeline.source["tables"] = ["*"]
    follow_fixes(pipeline, replica, "may not write")
    all_rows = " UNION ALL ".join(f"SELECT id FROM t{n}" for n in range(120))
    assert replica.db.rows(f"{all_rows} ORDER BY 1") == [(n,) for n in range(120)]
    assert "loading" not in pipeline.catch_up().log
