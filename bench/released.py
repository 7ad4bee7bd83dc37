"""This build beside the released one, with healthy sinks."""

import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.feldera import drain as drain_to_feldera
from bench.measure import Cost, interleave
from bench.replica import PGBENCH_TRANSACTIONS, Target, pgbench_backlog
from bench.report import Row, added_memory_row, speed_row
from bench.source import SETTINGS, TIDEMARK, Source
from bench.stores import require_rows, search_server
from harness.kafka import Broker
from harness.postgres import Server
from harness.redis_server import RedisServer


def compare(work: str, source: Source, rounds: int, run: Callable[[], Cost]) -> Iterator[Row]:
    def run_with(binary: Path) -> Cost:
        source.binary = binary
        return run()

    released = Path(os.environ["TIDEMARK_RELEASED_BINARY"])
    costs = interleave(rounds, lambda: run_with(TIDEMARK), lambda: run_with(released))
    yield speed_row(f"{work} ({source.rows:,} rows), vs the release", source.rows, costs, 0.9)
    yield added_memory_row("Peak RSS for it", costs, 8)


def big_transaction(source: Source, rounds: int) -> Iterator[Row]:
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        target = Target(source, server)
        source.start_backlog()
        source.insert(source.scaled(1_000_000))
        yield from compare("One transaction to a file", source, rounds, source.tidemark_to_file)
        yield from compare("One transaction to PostgreSQL", source, rounds, target.tidemark)


def small_transactions(source: Source, rounds: int) -> Iterator[Row]:
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        target = Target(source, server)
        source.start_backlog()
        source.insert(source.scaled(300_000), per_transaction=1)
        yield from compare(
            "One-row transactions to a file", source, rounds, source.tidemark_to_file
        )
        yield from compare("One-row transactions to PostgreSQL", source, rounds, target.tidemark)


def copies(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(source.scaled(2_000_000))
    yield from compare("Load to a file", source, rounds, lambda: source.tidemark_to_file(load=True))
    yield from compare("Backfill to a file", source, rounds, source.backfill_to_file)
    with RedisServer() as redis:

        def load_to_redis() -> Cost:
            cost = source.tidemark(load=True, sink=f'url = "{redis.url}"')
            require_rows(source, redis.client.dbsize() - 1)
            redis.client.flushall()
            return cost

        yield from compare("Load to Redis", source, rounds, load_to_redis)


def pgbench(source: Source, rounds: int) -> Iterator[Row]:
    transactions = source.scaled(PGBENCH_TRANSACTIONS)
    with pgbench_backlog(source, transactions) as target:
        source.rows = 4 * transactions
        yield from compare("pgbench to PostgreSQL", source, rounds, target.tidemark)


def feldera(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(source.scaled(300_000), per_transaction=1)
    work = "One-row transactions to the Feldera double"
    yield from compare(work, source, rounds, lambda: drain_to_feldera(source, []))


def kafka(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(source.scaled(1_000_000), per_transaction=1000)
    with Broker() as broker:

        def run(*, load: bool = False) -> Cost:
            prefix = f"r{uuid.uuid4().hex[:8]}"
            sink = f'url = "kafka://{broker.address}"\ntopic_prefix = "{prefix}"'
            return source.tidemark(load=load, sink=sink)

        # The JVM is still warming up.
        run()
        yield from compare("Backlog to Kafka", source, rounds, run)
        yield from compare("Load to Kafka", source, rounds, lambda: run(load=True))


def search(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(source.scaled(200_000))
    with search_server() as server:

        def run() -> Cost:
            sink = f'url = "opensearch+{server.url}"\nmappings = "source"'
            cost = source.tidemark(load=True, sink=sink)
            server.call("POST", "/orders/_refresh")
            require_rows(source, server.call("GET", "/orders/_count")["count"])
            server.call("DELETE", "/orders")
            return cost

        run()
        yield from compare("Load to OpenSearch", source, rounds, run)
