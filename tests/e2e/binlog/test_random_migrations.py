"""Random DDL mixed with DML, running, stopped and killed. No copy may end wrong, and none may
park."""

import os
from contextlib import suppress
from itertools import count
from random import Random

import psycopg
import pymysql
import pytest

from binlog.sinks import RedisCache, Replica
from binlog.workload import settle
from harness.mysql import FLAVORS
from harness.waiting import wait_until
from support.compare import differences, source_rows
from support.lanes import lanes_fixture  # noqa: F401

SEEDS = int(os.environ.get("TIDEMARK_MIGRATION_SEEDS", "8"))
FIRST_SEED = int(os.environ.get("TIDEMARK_MIGRATION_FIRST_SEED", "0"))
TYPES = ["int", "bigint", "tinyint", "varchar(3)", "varchar(20)", "text", "decimal(8, 2)"]
TYPES += ["enum('1', '2', '3')", "enum('3', '1')", "char(9) character set latin1", "varbinary(9)"]


class Author:
    """Its column names are few, so that they are often used again."""

    def __init__(self, db, random):
        self.db, self.random = db, random
        self.numbers = count(1)

    def tables(self):
        return [name for (name,) in self.db.rows("SHOW TABLES LIKE 't%'")]

    def columns(self, table):
        rows = self.db.rows(f"SHOW COLUMNS FROM {table}")
        return [row[0] for row in rows if "GENERATED" not in row[5]]

    def name(self):
        return self.random.choice("abcde")

    def creation(self, table):
        key = self.random.choice(["id", "id", "a, id"])
        kind = self.random.choice(TYPES)
        return (
            f"CREATE TABLE {table} (id int NOT NULL, a int NOT NULL, b {kind}, PRIMARY KEY ({key}))"
        )

    def change(self, table):
        columns, id = self.columns(table), next(self.numbers)
        values = [f"'{id if name == 'id' else self.random.randint(1, 300)}'" for name in columns]
        return self.random.choice(
            [f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(values)})"] * 4
            + [
                f"UPDATE {table} SET {self.random.choice(columns)} = '{id}' ORDER BY rand({id}) "
                "LIMIT 1",
                f"DELETE FROM {table} ORDER BY rand({id}) LIMIT 1",
            ]
        )

    def action(self, table):
        old, new = self.random.choice(sorted(set(self.columns(table)) - {"id"}) or "a"), self.name()
        kind, place = self.random.choice(TYPES), self.random.choice(["", "FIRST", "AFTER id"])
        return self.random.choice(
            [
                f"ADD {new} {kind} {place}",
                f"ADD {new} {kind} NOT NULL {place}",
                f"ADD {new} varchar(9) DEFAULT 'x'",
                f"ADD {new} bigint AS (id + 1) STORED",
                f"DROP {old}",
                f"DROP {old}, ADD {old} {kind}",
                f"MODIFY {old} {kind} {place}",
                f"CHANGE {old} {new} {kind}",
                f"RENAME COLUMN {old} TO {new}",
                f"RENAME COLUMN {old} TO {new}, RENAME COLUMN {new} TO {old}",
                f"DROP PRIMARY KEY, ADD PRIMARY KEY ({self.random.choice(['id', f'id, {old}'])})",
                f"ADD UNIQUE (id, {old})",
                "CONVERT TO CHARACTER SET latin1",
                "PARTITION BY HASH (id) PARTITIONS 2",
                "TRUNCATE PARTITION p0",
                "FORCE",
            ]
        )

    def migration(self, table):
        other = f"t{self.random.randrange(4)}"
        swap = ["DROP TABLE IF EXISTS _new, _old", f"CREATE TABLE _new LIKE {table}"]
        swap += [
            f"INSERT INTO _new SELECT * FROM {table}",
            f"ALTER TABLE _new {self.action(table)}",
        ]
        return self.random.choice(
            [[f"ALTER TABLE {table} {self.action(table)}"]] * 8
            + [
                [*swap, f"RENAME TABLE {table} TO _old, _new TO {table}"],
                [f"RENAME TABLE {table} TO {other}"],
                [f"RENAME TABLE {table} TO _x, {other} TO {table}, _x TO {other}"],
                [f"DROP TABLE {table}", self.creation(table)],
                [self.creation(other)],
                [f"TRUNCATE {table}"],
            ]
        )

    def run(self, statement):
        """The server refuses many."""
        with suppress(
            pymysql.OperationalError,
            pymysql.ProgrammingError,
            pymysql.DataError,
            pymysql.IntegrityError,
            pymysql.NotSupportedError,
        ):
            self.db.sql(statement)
            print(statement)
            return True
        return False


def faults(db, author, replica, cache):
    found = []
    for table in author.tables():
        if not replica.db.value("SELECT to_regclass(%s)", table):
            return [f"{table} is missing"]
        blank = dict.fromkeys(row[0] for row in db.rows(f"SHOW COLUMNS FROM {table}"))
        for name, rows in [("replica", replica.rows(table)), ("cache", cache.rows(table))]:
            # A document gets a new column of nulls only with its next change.
            rows = [blank | row for row in rows]
            found += [f"{name}, {table}: {fault}" for fault in differences(db, table, rows)]
    return found


def converge(find_faults):
    def is_equal():
        # A read may fail while its table is being renamed or altered.
        with suppress(psycopg.Error):
            return not find_faults()
        return False

    try:
        wait_until(is_equal)
    except TimeoutError:
        assert not find_faults()
        raise


@pytest.mark.long
@pytest.mark.parametrize(
    ("seed", "flavor"),
    [(seed, FLAVORS[seed % len(FLAVORS)]) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)],
)
def test_seeds_on_every_version(db, pipeline, lanes, seed, flavor):
    random = Random(seed)
    author = Author(db, random)
    db.sql("SET sql_mode = ''")
    for table in ("t0", "t1"):
        author.run(author.creation(table))
        for _ in range(8):
            author.run(author.change(table))
    pipeline.source["tables"] = ["t*"]
    log = lanes.files()
    replica, cache = lanes.add("replica", Replica), lanes.add("cache", RedisCache)
    pipeline.catch_up()
    for _ in range(4):
        process = pipeline.stream() if random.random() < 0.6 else None
        print("-- running" if process else "-- stopped")
        for _ in range(random.randint(2, 6)):
            for statement in author.migration(random.choice(author.tables())):
                author.run(statement)
            for _ in range(3):
                author.run(author.change(random.choice(author.tables())))
            if process and random.random() < 0.15:
                print("-- killed")
                process.kill()
                process = pipeline.start()
            elif process and random.random() < 0.3:
                settle(pipeline)
        if process:
            settle(pipeline)
            converge(lambda: faults(db, author, replica, cache))
            process.stop()
        pipeline.catch_up()
        assert not faults(db, author, replica, cache)
    for table in author.tables():
        logged = {e["new"]["id"] for e in log.events() if e["table"] == table and e["new"]}
        assert {row["id"] for row in source_rows(db, f"SELECT id FROM {table}")} <= logged
