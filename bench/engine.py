"""Backlogs and loads into the file sink, against PostgreSQL's own clients."""

from collections.abc import Iterator

from bench.measure import interleave
from bench.report import Row, memory_row, speed_row
from bench.source import Source


def big_transaction(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(1_000_000)
    ours, peer = interleave(rounds, source.tidemark_to_file, source.pg_recvlogical)
    yield speed_row("One 1M-row transaction, vs pg_recvlogical", source.rows, (ours, peer), 1.5)
    share = ours.cpu_seconds / peer.cpu_seconds
    cpu = (f"{cost.cpu_seconds:.2f} s" for cost in (ours, peer))
    yield Row(
        "Client CPU for it", next(cpu), next(cpu), f"{share:.2f}x", "0.5x or less", share <= 0.5
    )
    yield memory_row("Peak RSS for it", ours)


def small_transactions(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(300_000, per_transaction=1)
    costs = interleave(rounds, source.tidemark_to_file, source.pg_recvlogical)
    yield speed_row("300k one-row transactions, vs pg_recvlogical", source.rows, costs, 1.3)
    yield memory_row("Peak RSS for them", costs[0])


def load(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(5_000_000)
    costs = interleave(rounds, lambda: source.tidemark_to_file(load=True), source.psql_copy)
    yield speed_row("Load of 5M rows, vs psql COPY", source.rows, costs, 0.7)


def huge_transaction(source: Source, _rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(10_000_000)
    yield memory_row("Peak RSS, one 10M-row transaction", source.tidemark_to_file())
