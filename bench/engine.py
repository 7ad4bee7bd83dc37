"""Backlogs and loads into the file sink, against PostgreSQL's own clients."""

from collections.abc import Generator, Iterator

from bench.measure import Cost, interleave, rotate
from bench.report import Row, memory_row, speed_row
from bench.source import Source


def backlog_rows(
    work: str, source: Source, rounds: int, share_of_peek: float
) -> Generator[Row, None, tuple[Cost, Cost]]:
    """Gives back our cost and pg_recvlogical's."""
    ours, peek, raw, as_json = rotate(
        rounds, source.tidemark_to_file, source.bare_peek, source.pg_recvlogical, source.wal2json
    )
    yield speed_row(f"{work}, vs a bare peek", source.rows, (ours, peek), share_of_peek)
    yield speed_row(f"{work}, vs pg_recvlogical", source.rows, (ours, raw), 3)
    yield speed_row(f"{work}, vs wal2json", source.rows, (ours, as_json), 1)
    yield setting_row(work, source, rounds, "catch_up = false", 1.3)
    return ours, raw


def setting_row(work: str, source: Source, rounds: int, setting: str, target: float) -> Row:
    costs = interleave(
        rounds, source.tidemark_to_file, lambda: source.tidemark_to_file(settings=setting)
    )
    return speed_row(f"{work}, vs {setting}", source.rows, costs, target)


def big_transaction(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(1_000_000)
    ours, peer = yield from backlog_rows("One 1M-row transaction", source, rounds, 0.9)
    share = ours.cpu_seconds / peer.cpu_seconds
    cpu = (f"{cost.cpu_seconds:.2f} s" for cost in (ours, peer))
    yield Row(
        "Client CPU for it", next(cpu), next(cpu), f"{share:.2f}x", "0.5x or less", share <= 0.5
    )
    yield memory_row("Peak RSS for it", ours)


def small_transactions(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(300_000, per_transaction=1)
    work = "300k one-row transactions"
    ours, _ = yield from backlog_rows(work, source, rounds, 1.1)
    yield setting_row(work, source, rounds, "catch_up_workers = 1", 1.2)
    yield memory_row("Peak RSS for them", ours)


def load(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(5_000_000)
    costs = interleave(rounds, lambda: source.tidemark_to_file(load=True), source.psql_copy)
    yield speed_row("Load of 5M rows, vs psql COPY", source.rows, costs, 1.2)
