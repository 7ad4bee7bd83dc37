"""Backlogs into a second PostgreSQL server, against its own subscriptions."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.measure import Cost, interleave
from bench.report import Row, speed_row
from bench.source import SETTINGS, Source
from harness.postgres import Connection, Server
from harness.waiting import wait_until

PGBENCH_TRANSACTIONS = 100_000
PGBENCH_TABLES = ["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"]


class Target:
    """Each run gets a fresh copy of the source as it was before the backlog."""

    def __init__(self, source: Source, server: Server) -> None:
        self.source = source
        self.server = server
        self.admin = server.connect()
        self.admin.execute("CREATE DATABASE before")
        dump = [str(server.binaries / "pg_dump"), "--no-publications", source.server.url()]
        script = subprocess.run(dump, check=True, capture_output=True).stdout
        restore = [str(server.binaries / "psql"), "-qX", server.url("before")]
        subprocess.run(restore, input=script + b"VACUUM ANALYZE;", check=True, capture_output=True)

    def fresh(self) -> Connection:
        self.admin.execute("DROP DATABASE IF EXISTS copy WITH (FORCE)")
        self.admin.execute("CREATE DATABASE copy TEMPLATE before")
        self.admin.execute("CHECKPOINT")
        return self.server.connect("copy")

    def tidemark(self) -> Cost:
        with self.fresh() as copy:
            cost = self.source.tidemark(sink=f'url = "{self.server.url("copy")}"')
            self.require_equal(copy)
        return cost

    def subscription(self) -> Cost:
        """From its worker's start until the last row is visible, which is before it is durable."""
        self.source.fresh_output(copy_slot=True)
        with self.fresh() as copy:
            os.sync()
            copy.execute(f"""CREATE SUBSCRIPTION s CONNECTION '{self.source.server.url()}'
                             PUBLICATION orders
                             WITH (create_slot = false, slot_name = reader,
                                   copy_data = false, binary = true)""")
            wait_until(
                lambda: copy.execute("SELECT FROM pg_stat_subscription WHERE pid > 0").rowcount
            )
            started = time.monotonic()
            last_row = "SELECT FROM orders WHERE id = %s"
            wait_until(
                lambda: copy.execute(last_row, [self.source.rows]).rowcount, "the subscription", 600
            )
            seconds = time.monotonic() - started
            self.require_equal(copy)
            for step in ("DISABLE", "SET (slot_name = NONE)"):
                copy.execute(f"ALTER SUBSCRIPTION s {step}")
            copy.execute("DROP SUBSCRIPTION s")
        return Cost(seconds, 0, 0)

    def require_equal(self, copy: Connection) -> None:
        for table in self.source.tables:
            query = f"SELECT sum(hashtext(t::text)) FROM {table} t"
            if copy.execute(query).fetchall() != self.source.sql.execute(query).fetchall():
                raise RuntimeError(f"the copy of {table} differs")


def bulk_insert(source: Source, rounds: int) -> Iterator[Row]:
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        target = Target(source, server)
        source.start_backlog()
        source.insert(1_000_000)
        costs = interleave(rounds, target.tidemark, target.subscription)
    yield speed_row(
        "One 1M-row transaction to PostgreSQL, vs a subscription", source.rows, costs, 1.5
    )


@contextmanager
def pgbench_backlog(source: Source, transactions: int) -> Iterator[Target]:
    def run_pgbench(*options: str) -> None:
        command = [str(source.server.binaries / "pgbench"), *options, source.server.url()]
        env = os.environ | {"PGOPTIONS": "-c synchronous_commit=off"}
        subprocess.run(command, check=True, capture_output=True, env=env)

    run_pgbench("--initialize", "--scale=10")
    source.sql.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
    source.publish(PGBENCH_TABLES)
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        target = Target(source, server)
        source.start_backlog()
        run_pgbench(
            "--no-vacuum",
            "--protocol=prepared",
            "--client=4",
            f"--transactions={transactions // 4}",
        )
        source.insert(1)
        yield target


def pgbench(source: Source, rounds: int) -> Iterator[Row]:
    with pgbench_backlog(source, PGBENCH_TRANSACTIONS) as target:
        costs = interleave(rounds, target.tidemark, target.subscription)
    yield speed_row(
        "100k pgbench transactions to PostgreSQL, vs a subscription",
        4 * PGBENCH_TRANSACTIONS,
        costs,
        2,
    )
