"""Measures Tidemark against its peers on one throwaway server. See docs/benchmarks.md."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Cost, interleave
from bench.source import Source
from harness.postgres import DEFAULT_VERSION, Server, find_binaries

RSS_TARGET_MB = 32


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    result: str
    target: str
    met: bool

    def __str__(self) -> str:
        cells = (self.work, self.ours, self.peer, self.result, self.target)
        return f"| {' | '.join(cells)} | {'yes' if self.met else 'NO'} |"


def speed_row(work: str, rows: int, costs: tuple[Cost, Cost], target: float) -> Row:
    ours, peer = (f"{rows / cost.seconds:,.0f} rows/s" for cost in costs)
    ratio = costs[1].seconds / costs[0].seconds
    return Row(work, ours, peer, f"{ratio:.2f}x", f"{target}x or more", ratio >= target)


def memory_row(work: str, cost: Cost) -> Row:
    peak = f"{cost.peak_rss_mb:.1f} MB"
    return Row(work, peak, "", "", f"{RSS_TARGET_MB} MB or less", cost.peak_rss_mb <= RSS_TARGET_MB)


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
    source.insert(300_000, one_by_one=True)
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


BENCHMARKS: dict[str, Callable[[Source, int], Iterator[Row]]] = {
    "big": big_transaction,
    "small": small_transactions,
    "load": load,
    "huge": huge_transaction,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgres", type=int, default=DEFAULT_VERSION, help="major version")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    binaries = find_binaries(options.postgres)
    if binaries is None:
        parser.error(f"PostgreSQL {options.postgres} is not installed")

    print("| Work | Tidemark | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    settings = {"max_wal_size": "8GB", "autovacuum": "off"}
    with Server(binaries, settings) as server, tempfile.TemporaryDirectory(dir="build") as scratch:
        for name in options.names or BENCHMARKS:
            with closing(Source(server, Path(scratch).resolve())) as source:
                for row in BENCHMARKS[name](source, options.rounds):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
