"""A whole database is copied, and the application moves to it."""

import re
import subprocess
from contextlib import closing

import pytest

from conftest import SETTINGS
from harness.postgres import Server, find_binaries
from support.background import repeating
from support.database import Database
from support.replicas import replica_fixture  # noqa: F401
from support.services import lacking

FOUND_SOMETHING = 3
SCHEMA = """
CREATE SCHEMA billing; CREATE EXTENSION citext;
CREATE TYPE billing.state AS ENUM ('open', 'paid');
CREATE DOMAIN billing.cents AS bigint DEFAULT 0 CHECK (VALUE >= 0);
CREATE TYPE place AS (lat float8, lon float8);
CREATE SEQUENCE tickets START 100;
CREATE FUNCTION shout(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT upper($1)';
CREATE FUNCTION fee(int) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE TABLE users (id serial PRIMARY KEY, email citext NOT NULL UNIQUE,
                    loud text GENERATED ALWAYS AS (shout(email::text)) STORED,
                    name text COLLATE "C" CHECK (name <> ''), home place, seen int DEFAULT 0);
CREATE INDEX users_by_name ON users (shout(name)) WHERE name IS NOT NULL;
CREATE TABLE billing.invoices (
    id bigint GENERATED ALWAYS AS IDENTITY, day date, user_id int REFERENCES users
        ON DELETE CASCADE,
    state billing.state DEFAULT 'open', total billing.cents, ticket int DEFAULT nextval('tickets'),
    PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE billing.early PARTITION OF billing.invoices FOR VALUES
    FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE billing.rest PARTITION OF billing.invoices DEFAULT;
CREATE INDEX ON billing.invoices (user_id);
CREATE TABLE "Audit Log" (what text); ALTER TABLE "Audit Log" REPLICA IDENTITY FULL;
CREATE VIEW owing AS SELECT user_id, sum(total) FROM billing.invoices GROUP BY 1;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM users;
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN INSERT INTO "Audit Log" VALUES (NEW.email); RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION audit();
INSERT INTO users (email, name, home) SELECT g || '@X', 'n', '(1,2)' FROM generate_series(1, 20) g;
INSERT INTO billing.invoices (day, user_id) SELECT '2019-12-25'::date + g, g
    FROM generate_series(1, 20) g"""
LATER = """
DROP INDEX users_by_name; ALTER TABLE users DROP CONSTRAINT users_name_check,
    ALTER email DROP NOT NULL;
UPDATE users SET name = '' WHERE id = 1; INSERT INTO users (email) VALUES (NULL);
ALTER TABLE users ADD boss int REFERENCES users, ALTER seen SET DEFAULT 1;
ALTER TABLE users RENAME seen TO visits; ALTER TABLE users ALTER visits SET DEFAULT 2;
ALTER DOMAIN billing.cents DROP CONSTRAINT cents_check;
DROP FUNCTION fee; CREATE FUNCTION fee(int) RETURNS numeric LANGUAGE sql AS 'SELECT 0.5';
ALTER TYPE billing.state RENAME VALUE 'open' TO 'due';
CREATE TABLE billing.late PARTITION OF billing.invoices FOR VALUES
    FROM ('2030-01-01') TO (MAXVALUE)"""
APPLICATION = """
INSERT INTO users (email) VALUES ('new@x'); DELETE FROM users WHERE id = 2;
INSERT INTO billing.invoices (day, user_id) VALUES ('2031-01-01', 1)"""
TABLES = ["users", "billing.invoices", '"Audit Log"', "owing"]


def dump(db):
    command = [
        db.server.binaries / "pg_dump",
        "-sOx",
        "--no-publications",
        "-N",
        "tidemark",
        db.url,
    ]
    lines = subprocess.check_output(command, text=True).splitlines()
    return sorted(line for line in lines if not line.startswith(("--", "\\")))


def said(process):
    return process.out_path.read_text()


@pytest.fixture(autouse=True)
def _schema(db, pipeline):
    db.sql(SCHEMA)
    pipeline.source["tables"] = ["*.*"]


@pytest.mark.parametrize("keys_off", [True, False], ids=["keys off", "keys on"])
def test_the_copy_is_what_a_dump_would_be(db, pipeline, replica, keys_off):
    replica.sink["create_tables"] = "full"
    if keys_off:
        replica.turn_foreign_keys_off()
    pipeline.catch_up()
    assert replica.db.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'users'") == 3
    assert (
        replica.db.value("SELECT count(*) > 0 FROM pg_constraint WHERE contype = 'f'") == keys_off
    )
    db.sql(LATER)
    report = said(pipeline.command("cutover", "--sink", "out").wait())
    assert "view public.owing" in report
    assert "not copied: roles" in report
    assert dump(replica.db) == dump(db)
    for side in (db, replica.db):
        side.sql(APPLICATION)
    replica.assert_same(*TABLES)


def test_it_says_no_until_the_application_can_switch(db, pipeline, replica):
    replica.sink["create_tables"] = "full"
    pipeline.stream()

    def refusal():
        return said(pipeline.command("cutover").wait(FOUND_SOMETHING))

    with repeating(lambda: db.sql("UPDATE users SET seen = seen + 1 WHERE id = 1"), pause=0.5):
        assert "public.users has just been written" in refusal()
    with db.connect() as writer, writer.transaction(force_rollback=True):
        writer.execute("DELETE FROM billing.early")
        assert "has billing.early open for writing" in refusal()
    replica.db.sql("UPDATE users SET name = 'damaged' WHERE id = 3")
    assert "public.users has 0 missing, 0 extra and 1 different rows" in refusal()
    pipeline.command("verify", "--repair").wait(FOUND_SOMETHING)
    db.sql("CREATE POLICY mine ON users USING (true)")
    assert "policy mine of public.users is not copied" in refusal()
    assert replica.db.value("SELECT count(*) FROM pg_trigger WHERE tgname = 'audit'") == 0
    replica.db.sql("CREATE POLICY mine ON users USING (true)")
    pipeline.command("cutover").wait()


def test_policies_and_rules_are_compared_by_definition(db, pipeline, replica):
    replica.sink["create_tables"] = "full"
    pipeline.catch_up()
    db.sql("""CREATE POLICY same ON users TO pg_monitor, pg_signal_backend USING (name <> '%');
              CREATE POLICY seen ON users FOR UPDATE USING (id > 1) WITH CHECK (id > 2);
              CREATE POLICY whom ON users AS RESTRICTIVE TO pg_monitor USING (true);
              CREATE RULE told AS ON DELETE TO users DO ALSO NOTIFY gone;
              CREATE RULE idle AS ON UPDATE TO users DO ALSO NOTIFY changed""")
    replica.db.sql(
        """CREATE POLICY same ON users TO pg_signal_backend, pg_monitor USING (name <> '%');
           CREATE POLICY seen ON users FOR UPDATE USING (id > 1) WITH CHECK (true);
           CREATE POLICY whom ON users AS RESTRICTIVE USING (true);
           CREATE RULE told AS ON DELETE TO users DO ALSO NOTIFY other;
           CREATE RULE idle AS ON UPDATE TO users DO ALSO NOTIFY changed;
           ALTER TABLE users DISABLE RULE idle"""
    )
    report = said(pipeline.command("cutover").wait(FOUND_SOMETHING))
    different = re.findall(r"((?:policy|rule) \w+) of public.users is not the same", report)
    assert sorted(different) == ["policy seen", "policy whom", "rule idle", "rule told"]
    for fix in re.findall(r"fix: (.*?;)\n", report, re.S | re.I):
        replica.db.sql(fix)
    pipeline.command("cutover").wait()
    assert dump(replica.db) == dump(db)


@pytest.mark.parametrize(
    "migration",
    [
        """ALTER TABLE t RENAME TO u; ALTER SEQUENCE t_id_seq RENAME TO u_id_seq;
           ALTER INDEX t_pkey RENAME TO u_pkey; CREATE VIEW t AS TABLE u""",
        "ALTER TABLE t SET SCHEMA billing; CREATE VIEW t AS TABLE billing.t",
        """ALTER TABLE t ALTER id DROP DEFAULT; DROP SEQUENCE t_id_seq;
           ALTER TABLE t ALTER id ADD GENERATED BY DEFAULT AS IDENTITY (START 7)""",
        """DROP FUNCTION fee; CREATE TABLE late (id int PRIMARY KEY);
           CREATE FUNCTION fee(int, int = 1) RETURNS int SECURITY DEFINER RETURN 2;
           REVOKE ALL ON FUNCTION fee FROM PUBLIC""",
    ],
    ids=["rename", "move", "identity", "overload"],
)
def test_sequences_and_functions_are_followed(db, pipeline, replica, migration):
    db.sql("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES")
    replica.sink["create_tables"] = "full"
    pipeline.catch_up()
    db.sql(migration)
    pipeline.command("cutover").wait()
    assert dump(replica.db) == dump(db)
    for query in (
        "INSERT INTO t DEFAULT VALUES RETURNING id + fee(1)",
        "SELECT has_function_privilege('public', 'fee'::regproc, 'EXECUTE')",
    ):
        assert replica.db.value(query) == db.value(query)


def test_a_dumped_schema_must_be_brought_up_to_date(db, pipeline, replica):
    db.sql("CREATE TABLE plans (id int PRIMARY KEY, name text NOT NULL UNIQUE, n int DEFAULT 1)")
    replica.copy_schema()
    replica.turn_foreign_keys_off()
    pipeline.catch_up()
    db.sql("""ALTER TABLE plans DROP CONSTRAINT plans_name_key, ALTER name DROP NOT NULL,
                                ALTER n SET DEFAULT 2;
        CREATE OR REPLACE FUNCTION fee(int) RETURNS int LANGUAGE sql RETURN 2""")
    db.sql(
        f"ALTER DATABASE {db.value('SELECT current_database()')} SET search_path = public, billing"
    )
    report = said(pipeline.command("cutover").wait(FOUND_SOMETHING))
    fixes = re.findall(r"fix: (.*?;)\n", report, re.S | re.I)
    assert len(fixes) == 5, report
    for fix in fixes:
        replica.db.sql(fix)
    pipeline.command("cutover").wait()
    assert dump(replica.db) == dump(db)
    assert replica.db.value("TABLE counted") == 20


def test_what_the_destination_had_or_was_given_is_left_alone(db, pipeline, replica):
    db.sql("CREATE TYPE status AS ENUM ('open', 'paid')")
    replica.db.sql("""CREATE TYPE status AS ENUM ('draft'); CREATE SEQUENCE tickets INCREMENT 9;
                      CREATE TABLE mine AS SELECT 'draft'::status AS s""")
    replica.sink["create_tables"] = "full"
    pipeline.catch_up()
    replica.db.sql("CREATE VIEW report AS SELECT id, name FROM users GROUP BY id")
    db.sql("ALTER TABLE users RENAME CONSTRAINT users_pkey TO users_pk")
    pipeline.catch_up()
    assert replica.db.value("SELECT s::text FROM mine") == "draft"
    assert replica.db.value("SELECT nextval('tickets') - nextval('tickets')") == -9
    assert replica.db.value("SELECT count(*) FROM report") == 20


def test_a_full_copy_hides_nothing_and_so_takes_no_shape(pipeline, replica):
    replica.sink |= {"create_tables": "full", "shape": [{"exclude": ["name"]}]}
    assert "would show what is hidden" in pipeline.refusal(2)


def test_a_log_is_nothing_to_cut_over_to(pipeline):
    pipeline.catch_up()
    assert "no database" in pipeline.command("cutover").wait(2).log


@pytest.mark.long
@pytest.mark.parametrize("target", ["14"])
def test_from_14_into_18_with_no_config(db, pipeline):
    with (
        Server(find_binaries(18) or lacking("PostgreSQL 18 is missing"), SETTINGS) as server,
        closing(Database(server)) as new,
    ):
        flags = ["--source", db.url, "--table", "*.*", "--sink", new.url, "--create-tables"]
        pipeline.spawn("run", *flags).wait_until_streaming()
        db.sql(LATER)
        pipeline.spawn("cutover", *flags).wait()
        for side in (db, new):
            side.sql(APPLICATION)
        for table in TABLES:
            query = f"SELECT t::text FROM {table} t ORDER BY 1"
            assert new.rows(query) == db.rows(query)


def test_a_migration_that_takes_long_is_no_stall(db, pipeline, replica):
    replica.sink["create_tables"] = "full"
    pipeline.catch_up()
    replica.db.sql("""
        CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          IF current_query() ~ 'ADD.*slow' THEN PERFORM pg_sleep(12); END IF; END $$;
        CREATE EVENT TRIGGER linger ON ddl_command_start EXECUTE FUNCTION linger();
        ALTER EVENT TRIGGER linger ENABLE ALWAYS""")
    db.sql("ALTER TABLE users ADD slow int; UPDATE users SET slow = id")
    pipeline.config["retry"]["give_up_after"] = "10s"
    assert "waiting for sink" in pipeline.catch_up().log
    replica.assert_same("users")
