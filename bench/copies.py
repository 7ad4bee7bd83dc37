"""Backfills against full loads, and verify against reading both sides."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import Cost, interleave, measure
from bench.report import Row, speed_row
from bench.source import SETTINGS, TIDEMARK, Source
from harness.postgres import Server
from harness.waiting import wait_until

PING_INTERVAL = 0.005


def backfill(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(1_000_000)
    costs = interleave(rounds, source.backfill_to_file, lambda: source.tidemark_to_file(load=True))
    yield speed_row("Backfill of 1M rows, vs a load", source.rows, costs, 0.5)

    source.sql.execute("CREATE TABLE pings (id serial PRIMARY KEY); SET synchronous_commit = on")
    source.publish(["pings"])
    source.start_backlog()
    sinks = 'url = "file:{out}"\n[sinks.pings]\nurl = "stdout:"\ntables = ["pings"]'
    config = source.configure("never", sinks)
    run: list[str | Path] = [TIDEMARK, "run", "-c", config]
    ask: list[str | Path] = [TIDEMARK, "backfill", "-c", config, "orders"]
    with subprocess.Popen(run, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as pipeline:

        def pings(go_on: Callable[[], bool]) -> list[float]:
            delays = []
            while go_on() and pipeline.stdout:
                started = time.monotonic()
                source.sql.execute("INSERT INTO pings DEFAULT VALUES")
                if not pipeline.stdout.readline():
                    raise RuntimeError("the pipeline ended")
                delays.append(1000 * (time.monotonic() - started))
                time.sleep(PING_INTERVAL)
            return delays

        def pings_for(seconds: float) -> list[float]:
            end = time.monotonic() + seconds
            return pings(lambda: time.monotonic() < end)

        try:
            wait_until((config.parent / "state/default/control.sock").exists)
            pings_for(1)
            normal, busy = [], []
            for _ in range(rounds):
                normal += pings_for(2)
                with subprocess.Popen(ask, stderr=subprocess.DEVNULL) as request:
                    busy += pings(lambda: request.poll() is None)
                if request.returncode != 0:
                    raise RuntimeError("the backfill failed")
        finally:
            pipeline.terminate()
    during, before = (statistics.quantiles(delays, n=100)[-1] for delays in (busy, normal))
    yield Row(
        "Another table's p99 during it, vs without it",
        *(f"{during:.1f} ms", f"{before:.1f} ms", f"{during / before:.2f}x"),
        "3x or less",
        during <= 3 * before,
    )


@contextmanager
def replicated(source: Source) -> Iterator[tuple[Server, Callable[[], Cost]]]:
    """Gives a second server that holds the table, and a function that verifies it."""
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        config = source.configure("initial", f'url = "{server.url()}"\ncreate_tables = true')
        measure([TIDEMARK, "run", "-c", config, "--until", "now"])
        with server.connect() as copy:
            copy.execute("VACUUM ANALYZE orders")
        yield server, lambda: measure([TIDEMARK, "verify", "-c", config])


def verify(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(1_000_000)
    with replicated(source) as (server, verified):
        script = 'for url; do "$0" -X -o /dev/null -c "COPY orders TO STDOUT" "$url" || exit; done'
        psql = server.binaries / "psql"
        both: list[str | Path] = ["sh", "-c", script, psql, source.server.url(), server.url()]
        ours, peer = interleave(rounds, verified, lambda: measure(both))
    ratio = ours.seconds / peer.seconds
    yield Row(
        "Verify of 1M rows in PostgreSQL, vs COPY of both sides",
        *(f"{ours.seconds:.2f} s", f"{peer.seconds:.2f} s", f"{ratio:.2f}x"),
        "2x or less",
        ratio <= 2,
    )


def memory(source: Source, _rounds: int) -> Iterator[Row]:
    peaks: dict[str, list[float]] = {"backfill": [], "verify": []}
    for rows in (10_000_000, 1_000_000):
        source.sql.execute("TRUNCATE orders")
        source.insert(rows)
        peaks["backfill"].append(source.backfill_to_file().peak_rss_mb)
        with replicated(source) as (_, verified):
            peaks["verify"].append(verified().peak_rss_mb)
    for work, (large, small) in peaks.items():
        yield Row(
            f"Peak RSS of a {work} of 10M rows, vs 1M",
            *(f"{large:.1f} MB", f"{small:.1f} MB", f"{large / small:.2f}x"),
            "1.1x or less",
            large <= 1.1 * small,
        )
