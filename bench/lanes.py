"""What one sink's outage costs the others, and what the journal costs."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench.measure import Cost, cost_so_far, interleave, measure, take_turns
from bench.operations import answer, ask, running
from bench.report import Row, added_memory_row, speed_row
from bench.source import TIDEMARK, Source
from harness.redis_server import RedisServer
from harness.waiting import wait_until

SECONDS_OF_PINGS = 3
PING_INTERVAL = 0.005
LONGEST_FILL = 3600
WIDE_ROW_BYTES = 1800
# A sink that is healthy beside `out`, and has nothing to do.
IDLE_SINK = 'url = "file:{out}"\n[sinks.idle]\nurl = "stdout:"\ntables = ["idle"]'


def open_every_sink(source: Source, config: Path) -> None:
    """So that each has a place in the stream, and none has any of the backlog."""
    query = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = 'reader'"
    measure([TIDEMARK, "run", "-c", config, "--until", source.sql.execute(query).fetchall()[0][0]])


@contextmanager
def three_sinks(source: Source, second: str, *, one_is_down: bool) -> Iterator[Path]:
    """A file, the second, and a Redis that may be down. Gives the config."""
    with RedisServer() as third:
        sinks = (
            f'url = "file:{{out}}"\n[sinks.second]\n{second}\n[sinks.third]\nurl = "{third.url}"'
        )
        config = source.configure("never", sinks)
        open_every_sink(source, config)
        if one_is_down:
            third.kill()
        yield config


def one_sink_down(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(source.scaled(1_000_000), per_transaction=1000)

    def drain(one_is_down: bool) -> Cost:
        with three_sinks(source, 'url = "file:{out}-2"', one_is_down=one_is_down) as config:
            state_dir = config.parent / "state"
            started = time.monotonic()
            with running(config, state_dir):
                answer(ask(state_dir, f"/v1/wait?lsn={source.end}&sink=out&sink=second&timeout=5m"))
                seconds = time.monotonic() - started
        source.expect_log()
        return Cost(seconds, 0, 0)

    costs = interleave(rounds, lambda: drain(True), lambda: drain(False))
    yield speed_row("Two sinks while a third is down, vs all healthy", source.rows, costs, 0.8)

    source.sql.execute("SET synchronous_commit = on")

    def delays(one_is_down: bool) -> list[float]:
        source.sql.execute("TRUNCATE orders")
        source.start_backlog()
        with three_sinks(source, 'url = "stdout:"', one_is_down=one_is_down) as config:
            return pings(source, config)

    down, healthy = (
        statistics.quantiles([delay for run in runs for delay in run], n=100)[-1]
        for runs in take_turns(rounds, lambda: delays(True), lambda: delays(False))
    )
    figures = (f"{down:.1f} ms", f"{healthy:.1f} ms", f"{down / healthy:.2f}x")
    yield Row("Their p99 from commit to sink", *figures, "2x or less", down <= 2 * healthy)


def pings(source: Source, config: Path) -> list[float]:
    """The milliseconds from each insert to its line on stdout."""
    command: list[str | Path] = [TIDEMARK, "run", "-c", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as pipeline:

        def ping(number: int) -> float:
            started = time.monotonic()
            source.sql.execute("INSERT INTO orders (id) VALUES (%s)", [number])
            if not pipeline.stdout or not pipeline.stdout.readline():
                raise RuntimeError("the pipeline ended")
            return 1000 * (time.monotonic() - started)

        try:
            # The first also waits for the start.
            ping(0)
            delays: list[float] = []
            end = time.monotonic() + SECONDS_OF_PINGS
            while time.monotonic() < end:
                delays.append(ping(len(delays) + 1))
                time.sleep(PING_INTERVAL)
            return delays
        finally:
            pipeline.kill()


def add_idle_table(source: Source) -> None:
    source.sql.execute("CREATE TABLE idle (id int PRIMARY KEY)")
    source.publish(["idle"])


@contextmanager
def journaling(source: Source) -> Iterator[tuple[Path, int]]:
    """A process whose sink `out` cannot be opened, and whose slot is over its budget. Gives the
    config and the process id. At the end, only the journal has that sink's backlog."""
    config = source.configure("never", IDLE_SINK, settings='wal_budget = "1MiB"')
    open_every_sink(source, config)
    # Skipping to another segment of WAL passes the budget, however small the backlog is.
    for _ in range(2):
        source.sql.execute("SELECT pg_create_restore_point('bench'), pg_switch_wal()")
    log = config.parent / "log"
    aside = log.rename(log.with_name("aside"))
    log.touch()
    with running(config, config.parent / "state") as process:
        yield config, process.pid
        wait_until_confirmed(source)
    log.unlink()
    aside.rename(log)


def wait_until_confirmed(source: Source) -> None:
    query = """SELECT FROM pg_replication_slots
               WHERE slot_name = 'reader' AND confirmed_flush_lsn >= %s::pg_lsn"""
    wait_until(lambda: source.sql.execute(query, [source.end]).rowcount, "the slot", LONGEST_FILL)


def deliver(source: Source, config: Path) -> Cost:
    cost = measure([TIDEMARK, "run", "-c", config, "--until", source.end])
    source.expect_log()
    return cost


def journal_speed(source: Source, rounds: int) -> Iterator[Row]:
    add_idle_table(source)
    source.start_backlog()
    source.insert(source.scaled(1_000_000), per_transaction=1000)

    def from_journal() -> Cost:
        with journaling(source) as (config, _):
            pass
        return deliver(source, config)

    def from_stream() -> Cost:
        config = source.configure("never", IDLE_SINK)
        open_every_sink(source, config)
        return deliver(source, config)

    costs = interleave(rounds, from_journal, from_stream)
    yield speed_row("A lane draining its journal, vs the live stream", source.rows, costs, 1)


def journal_memory(source: Source, _rounds: int) -> Iterator[Row]:
    add_idle_table(source)

    def fill_and_drain(size: int) -> Cost:
        source.start_backlog()
        with journaling(source) as (config, pid):
            fill(source, config.parent / "state/default/journal", size)
            filling = cost_so_far(pid)
        draining = deliver(source, config)
        return replace(draining, peak_rss_mb=max(filling.peak_rss_mb, draining.peak_rss_mb))

    large = source.scaled(10 * 10**9)
    work = f"Peak RSS with {large / 1e9:g} GB in the journal, vs {large / 1e10:g} GB"
    yield added_memory_row(work, (fill_and_drain(large), fill_and_drain(large // 10)), 2)


def fill(source: Source, journal: Path, size: int) -> None:
    """In transactions of 500 rows. The table is emptied as it goes, to spare the disk."""
    transactions = max(min(size // 10, 50 * 10**6) // (500 * WIDE_ROW_BYTES), 2)
    insert = f"""INSERT INTO orders (id, note) SELECT %s * 500 + g, repeat(md5(g::text),
                 {WIDE_ROW_BYTES // 32}) FROM generate_series(1, 500) g"""
    source.rows = 0
    while sum(path.stat().st_size for path in journal.rglob("*") if path.is_file()) < size:
        for number in range(transactions):
            source.sql.execute(insert, [number])
        source.sql.execute("BEGIN; SET LOCAL synchronous_commit = on; TRUNCATE orders; COMMIT")
        source.rows += transactions * 500 + 1
        source.end = source.sql.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()[0][0]
        wait_until_confirmed(source)
