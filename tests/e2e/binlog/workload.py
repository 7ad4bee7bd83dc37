"""A mixed workload whose every change is also recorded by a trigger, apart from the binlog."""

import random
from contextlib import contextmanager, suppress

import pymysql

from binlog.database import run
from harness.waiting import wait_until
from support.background import repeating
from support.compare import assert_equal_to_source
from support.history import streams_of
from support.replay import EventLog

TABLES = ["accounts", "journal", "scratch"]
SCHEMA = """
CREATE TABLE numbers (g int PRIMARY KEY);
INSERT INTO numbers WITH RECURSIVE n (g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM n WHERE g < 900)
  SELECT g FROM n;
CREATE TABLE history (n serial, name text, op text, id bigint, visits int);
CREATE TABLE accounts (id bigint AUTO_INCREMENT PRIMARY KEY, visits int, name varchar(40),
                       balance decimal(20, 4), profile json, seen timestamp(6) NULL, notes text);
CREATE TABLE journal (day int, id bigint AUTO_INCREMENT, visits int, KEY (id),
                      PRIMARY KEY (day, id));
CREATE TABLE scratch (id bigint AUTO_INCREMENT PRIMARY KEY, visits int, data varbinary(9))"""
TRIGGER = """CREATE TRIGGER {0}_{1} AFTER {1} ON {0} FOR EACH ROW
             INSERT INTO history (name, op, id, visits) VALUES ('{0}', '{1}', {2}.id, {2}.visits)"""
ADD_ACCOUNTS = """INSERT INTO accounts SELECT NULL, 0, concat('name "\\té ', g), g / 7,
    json_object('n', g), now(6), if(g % 5, NULL, repeat(hex(g), 900)) FROM numbers WHERE g <="""
ADD_ENTRIES = "INSERT INTO journal (day, visits) SELECT g % 3, g FROM numbers WHERE g <="
# The transactions that a background writer commits at full speed beyond those that a test awaits.
BURST = 80


class Workload:
    # The batches after which the crash suite ends a process.
    LOAD_CRASHES = (1, 4, 9)
    STREAM_CRASHES = (0, 2, 7)

    def __init__(self, db):
        self.db = db
        self.random = random.Random(0)
        self.transactions = 0
        self._awaited = 0
        self._loaded_at = None
        db.sql(SCHEMA)
        db.sql(f"{ADD_ACCOUNTS} 600; {ADD_ENTRIES} 600")
        for table in TABLES:
            for op, row in [("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")]:
                db.sql(TRIGGER.format(table, op, row))

    def round(self, connection=None, big=True):
        pick = f"id > {self.random.randrange(500)} ORDER BY id LIMIT 3"
        statements = [
            f"{ADD_ACCOUNTS} 5",
            f"UPDATE accounts SET visits = visits + 1, seen = now(6) WHERE {pick}",
            f"UPDATE accounts SET notes = repeat(uuid(), 50) WHERE {pick}",
            f"UPDATE accounts SET id = -id, name = NULL WHERE {pick}",
            f"{ADD_ACCOUNTS} 3; DELETE FROM accounts WHERE {pick}",
            "INSERT INTO scratch (data) VALUES (x'00ff'), (NULL)",
            f"SAVEPOINT s; {ADD_ENTRIES} 5; ROLLBACK TO s",
        ]
        if big:
            statements.append("TRUNCATE scratch; INSERT INTO scratch () VALUES ()")
            statements.append(f"{ADD_ENTRIES} 900; SAVEPOINT s; {ADD_ENTRIES} 900; ROLLBACK TO s")
        self.random.shuffle(statements)
        for statement in statements:
            run(connection or self.db._main, f"BEGIN; {statement}; {ADD_ENTRIES} 1; COMMIT")
            self.transactions += 1

    def wait_for_more(self, count=10):
        self._awaited = self.transactions + count
        wait_until(lambda: self.transactions >= self._awaited, "the workload to go on")

    @contextmanager
    def in_background(self):
        """Goes on through restarts of the server, and follows `self.db` to another."""

        def write():
            with suppress(pymysql.OperationalError), self.db.server.connect(self.db.name) as link:
                self.round(link, big=self.random.random() < 0.1)

        self._awaited = self.transactions
        with repeating(write, lambda: 0.03 if self.transactions < self._awaited + BURST else 0.25):
            yield

    def note_loaded(self):
        """A log is owed every change from here on."""
        if self._loaded_at is None:
            self._loaded_at = self.db.value("SELECT count(*) FROM history")

    def assert_delivered_to(self, sink, dropped=None):
        """A load is at no one moment, so a log's changes are applied by key. Its rows may
        keep a column that was `dropped`, for which a log is not read again."""
        for table in TABLES:
            rows = sink.rows(table, by_key=True) if isinstance(sink, EventLog) else sink.rows(table)
            if isinstance(sink, EventLog):
                rows = [{name: row[name] for name in row.keys() - {dropped}} for row in rows]
            assert_equal_to_source(self.db, table, rows)
        if not isinstance(sink, EventLog):
            return
        committed = self.db.rows("SELECT name, op, id, visits FROM history ORDER BY n")
        [events] = streams_of(sink)
        sent = [
            (event["table"], event["op"], row["id"], row["visits"])
            for event in events
            if event["op"] in ("insert", "update", "delete")
            for row in [event["new"] or event["old"]]
        ]
        assert 0 < len(committed) - self._loaded_at <= len(sent)
        assert sent == committed[-len(sent) :]


def settle(pipeline):
    """Until every sink of a running pipeline shows all that is committed."""
    pipeline.command("wait", "--lsn=now", "--timeout=60s").wait()
