"""A mixed workload: inserts, updates, key changes, deletes, reinserts, TOAST, TRUNCATE, savepoints
and transactions large enough to be streamed."""

import random
from contextlib import contextmanager, suppress

import psycopg

from harness.waiting import wait_until
from support.background import repeating
from support.compare import assert_equal_to_source
from support.replay import EventLog

TABLES = ["accounts", "journal", "scratch"]
# The transactions that a background writer commits at full speed beyond those that a test awaits.
BURST = 80

SCHEMA = """
CREATE SEQUENCE ids;
CREATE TABLE accounts (id bigint PRIMARY KEY DEFAULT nextval('ids'), visits int, name text,
                       balance numeric(20, 4), profile jsonb, seen timestamptz, notes text);
ALTER TABLE accounts ALTER notes SET STORAGE EXTERNAL;
-- Rows here are never changed again, so nothing can paper over a lost one.
CREATE TABLE journal (day int, id bigint DEFAULT nextval('ids'), entry text, PRIMARY KEY (day, id));
CREATE TABLE scratch (id bigint PRIMARY KEY DEFAULT nextval('ids'), data bytea);
"""

ACCOUNT = """0, E'name "\\t\\\\é ' || g, g / 7.0, jsonb_build_object('n', g, 'tags', ARRAY['a']),
             clock_timestamp(), CASE WHEN g % 5 = 0 THEN repeat(md5(g::text), 100) END"""
ADD_ACCOUNTS = f"INSERT INTO accounts SELECT nextval('ids'), {ACCOUNT} FROM generate_series"
ADD_ENTRIES = "INSERT INTO journal (day, entry) SELECT g % 3, 'entry ' || g FROM generate_series"


class Workload:
    def __init__(self, db, seed=0):
        self.db = db
        self.random = random.Random(seed)
        self.transactions = 0
        self._awaited = 0
        db.sql(SCHEMA)
        db.sql(f"{ADD_ACCOUNTS}(1, 600) g; {ADD_ENTRIES}(1, 600) g")

    def statements(self):
        """One of each small kind."""
        pick = f"(SELECT id FROM accounts ORDER BY id OFFSET {self.random.randrange(500)} LIMIT 3)"
        return [
            f"{ADD_ACCOUNTS}(1, 5) g",
            f"UPDATE accounts SET visits = visits + 1, seen = now() WHERE id IN {pick}",
            f"UPDATE accounts SET notes = repeat(md5(random()::text), 100) WHERE id IN {pick}",
            f"UPDATE accounts SET id = nextval('ids'), name = NULL WHERE id IN {pick}",
            f"{ADD_ACCOUNTS}(1, 3) g; DELETE FROM accounts WHERE id IN {pick}",
            f"""WITH gone AS (DELETE FROM accounts WHERE id IN {pick} RETURNING id)
                INSERT INTO accounts SELECT g, {ACCOUNT} FROM (SELECT id AS g FROM gone) AS ids""",
            "INSERT INTO scratch (data) VALUES ('\\x00ff'), (NULL)",
            f"SAVEPOINT s; {ADD_ENTRIES}(1, 5) g; ROLLBACK TO s",
        ]

    def _commit(self, connection, statement):
        connection.execute(f"BEGIN; {statement}; {ADD_ENTRIES}(1, 1) g; COMMIT")
        self.transactions += 1

    def round(self, connection=None, big=True):
        statements = self.statements()
        # Not in every round: no snapshot can load a table that is truncated many times a second.
        if big:
            statements.append("TRUNCATE scratch; INSERT INTO scratch DEFAULT VALUES")
            statements.append(
                f"{ADD_ENTRIES}(1, 900) g; SAVEPOINT s; {ADD_ENTRIES}(1, 900) g; ROLLBACK TO s"
            )
        self.random.shuffle(statements)
        for statement in statements:
            self._commit(connection or self.db._main, statement)

    def wait_for_more(self, count=10):
        self._awaited = self.transactions + count
        wait_until(lambda: self.transactions >= self._awaited, "the workload to go on")

    @contextmanager
    def in_background(self):
        """Goes on through restarts of the server."""
        connections = []

        def write():
            with suppress(psycopg.OperationalError):
                if not connections or connections[-1].closed:
                    connections.append(self.db.server.connect(self.db.name))
                self.round(connections[-1], big=self.random.random() < 0.1)

        def pause():
            # At a fixed rate, a slow run would have more to deliver, and so get slower still.
            return 0.03 if self.transactions < self._awaited + BURST else 0.25

        self._awaited = self.transactions
        try:
            with repeating(write, pause):
                yield
        finally:
            for connection in connections:
                connection.close()

    def assert_copied_to(self, sink, by_key=()):
        """A log's every change must fit the rows before it, except in the tables `by_key`: those
        for which the test has brought about a backfill or a resumed load."""
        for table in TABLES:
            is_lenient = table in by_key and isinstance(sink, EventLog)
            rows = sink.rows(table, by_key=True) if is_lenient else sink.rows(table)
            assert_equal_to_source(self.db, table, rows)
