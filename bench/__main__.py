"""Measures Tidemark against its peers on one throwaway server. See docs/internals/benchmarks.md."""

import argparse
import fnmatch
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bench import (
    chart,
    copies,
    engine,
    feldera,
    kafka,
    lanes,
    migrations,
    mongodb,
    mysql,
    operations,
    released,
    replica,
    routing,
    scale,
    stores,
)
from bench.report import HEADER, Row
from bench.source import SETTINGS, Source
from harness.postgres import DEFAULT_VERSION, Server, find_binaries

BENCHMARKS: dict[str, Callable[[Source, int], Iterator[Row]]] = {
    "big": engine.big_transaction,
    "small": engine.small_transactions,
    "load": engine.load,
    "many-rows": scale.rows,
    "many-tables": scale.tables,
    "many-columns": scale.columns,
    "large-value": scale.value,
    "many-savepoints": scale.savepoints,
    "mysql-backlog": mysql.backlog,
    "mysql-kafka": mysql.into_kafka,
    "mysql-load": mysql.load,
    "mysql-memory": mysql.memory,
    "mongodb-backlog": mongodb.backlog,
    "mongodb-kafka": mongodb.into_kafka,
    "mongodb-memory": mongodb.memory,
    "feldera-small": feldera.small_transactions,
    "feldera-big": feldera.big_transaction,
    "kafka-backlog": kafka.backlog,
    "kafka-load": kafka.load,
    "kafka-latency": kafka.latency,
    "postgres-bulk": replica.bulk_insert,
    "postgres-pgbench": replica.pgbench,
    "full-copy": migrations.full_copy,
    "watch": migrations.watch,
    "redis": stores.redis_load,
    "search": stores.search_load,
    "rabbitmq": routing.rabbit,
    "expressions": routing.expressions,
    "all-four": stores.all_four,
    "backfill": copies.backfill,
    "verify": copies.verify,
    "copies-huge": copies.memory,
    "waiters": operations.waiters,
    "takeover": operations.takeover,
    "lanes-down": lanes.one_sink_down,
    "lanes-drain": lanes.journal_speed,
    "lanes-memory": lanes.journal_memory,
    "released-big": released.big_transaction,
    "released-small": released.small_transactions,
    "released-copies": released.copies,
    "released-pgbench": released.pgbench,
    "released-feldera": released.feldera,
    "released-kafka": released.kafka,
    "released-search": released.search,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}, or globs; default all"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the sizes of the longer ones"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgres", type=int, default=DEFAULT_VERSION, help="major version")
    parser.add_argument("--draw", action="store_true", help="only redraw the page's chart")
    options = parser.parse_args()
    if options.draw:
        chart.draw()
        return
    if unknown := [name for name in options.names if not fnmatch.filter(BENCHMARKS, name)]:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    binaries = find_binaries(options.postgres)
    if binaries is None:
        parser.error(f"PostgreSQL {options.postgres} is not installed")

    names = [name for glob in options.names or ["*"] for name in fnmatch.filter(BENCHMARKS, glob)]
    print(HEADER)
    with Server(binaries, SETTINGS) as server, tempfile.TemporaryDirectory(dir="build") as scratch:
        for name in names:
            with closing(Source(server, Path(scratch).resolve(), options.scale)) as source:
                for row in BENCHMARKS[name](source, options.rounds):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
