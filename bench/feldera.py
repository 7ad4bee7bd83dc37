"""Backlogs into the Feldera double. It is written in Python, and limits every rate here."""

from collections.abc import Iterator

from bench.measure import Cost, interleave
from bench.report import Row, memory_row
from bench.source import Source
from harness.feldera.server import FelderaDouble

PROGRAM = """CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, quantity INTEGER,
                 customer VARCHAR, note VARCHAR, total DECIMAL(12, 2), paid BOOLEAN,
                 details VARIANT, token UUID, placed TIMESTAMP);"""
COMPLETES_AFTER_SECONDS = 0.020
TARGET_ROWS_PER_SECOND = 15_000


def drain(source: Source, requests: list[int]) -> Cost:
    with FelderaDouble() as server:
        pipeline = server.deploy("bench", PROGRAM)
        pipeline.behaviour.delay = COMPLETES_AFTER_SECONDS
        cost = source.tidemark(sink=f'url = "feldera+{server.url}/bench"')
        if (held := len(pipeline.engine.tables["orders"].keyed)) != source.rows:
            raise RuntimeError(f"the double holds {held} of {source.rows} rows")
        requests.append(pipeline.requests.total())
    return cost


def small_transactions(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(300_000, per_transaction=1)
    requests: list[int] = []
    costs = interleave(rounds, lambda: drain(source, requests), source.pg_recvlogical)
    ours, peer = (source.rows / cost.seconds for cost in costs)
    yield Row(
        "300k one-row transactions to the Feldera double, vs pg_recvlogical",
        f"{ours:,.0f} rows/s",
        f"{peer:,.0f} rows/s",
        f"{ours / peer:.2f}x",
        f"{TARGET_ROWS_PER_SECOND:,} rows/s or more",
        ours >= TARGET_ROWS_PER_SECOND,
    )
    share = max(requests) / source.rows
    yield Row(
        "HTTP requests of any kind, per transaction",
        f"{share:.2%}",
        "",
        "",
        "under 1%",
        share < 0.01,
    )


def big_transaction(source: Source, _rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(1_000_000)
    yield memory_row("Peak RSS, one 1M-row transaction to the Feldera double", drain(source, []))
