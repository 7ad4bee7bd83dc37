"""What following the schema costs: a whole copy, and watching many tables."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Cost, interleave, measure
from bench.report import Row
from bench.source import SETTINGS, TIDEMARK, Source
from harness.postgres import Server
from harness.waiting import wait_until

ROWS = 1_000_000
TABLES = 2_000
PARTITIONS = 10_000
WATCH_SECONDS = 60


def full_copy(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(ROWS)
    source.sql.execute("""CREATE TABLE lines (id bigserial PRIMARY KEY, order_id bigint NOT
        NULL, n int);
        INSERT INTO lines (order_id, n) SELECT id, id % 7 FROM orders;
        ALTER TABLE lines ADD FOREIGN KEY (order_id) REFERENCES orders;
        CREATE INDEX ON lines (order_id); CREATE INDEX ON orders (customer)""")
    source.sql.execute("VACUUM ANALYZE")
    url = source.server.url()
    with Server(source.server.binaries, SETTINGS | {"wal_level": "replica"}) as server:
        admin = server.connect()

        def into_fresh_database(command: list[str | Path]) -> Cost:
            for step in (
                "DROP DATABASE IF EXISTS copy WITH (FORCE)",
                "CREATE DATABASE copy",
                "CHECKPOINT",
            ):
                admin.execute(step)
            cost = measure(command)
            with server.connect("copy") as copy:
                for query in (
                    "SELECT sum(hashtext(t::text)) FROM orders t",
                    "SELECT count(*) FROM lines",
                    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1",
                    "SELECT conname FROM pg_constraint WHERE contype = 'f'",
                ):
                    if copy.execute(query).fetchall() != source.sql.execute(query).fetchall():
                        raise RuntimeError(f"the copy differs in: {query}")
            return cost

        def tidemark() -> Cost:
            flags = ["--source", url, "--table", "*", "--sink", server.url("copy")]
            flags += ["--name", "whole", "--state-dir", str(source.scratch / "whole")]
            cost = into_fresh_database(
                [TIDEMARK, "run", *flags, "--create-tables", "--until", "now"]
            )
            subprocess.run([TIDEMARK, "drop", *flags], check=True, capture_output=True)
            return cost

        def dump() -> Cost:
            tools = server.binaries
            script = (
                f"{tools}/pg_dump --no-publications {url} | {tools}/psql -qX {server.url('copy')}"
            )
            return into_fresh_database(["bash", "-o", "pipefail", "-c", script])

        ours, peer = interleave(rounds, tidemark, dump)
    source.sql.execute("DROP TABLE lines")
    ratio = ours.seconds / peer.seconds
    yield Row(
        "Full copy of 2M rows with indexes, vs pg_dump into psql",
        f"{ours.seconds:.2f} s",
        f"{peer.seconds:.2f} s",
        f"{ratio:.2f}x",
        "1x or less",
        ratio <= 1,
    )


def cpu_seconds(server: Server) -> float:
    """Of all its processes, ended ones too."""
    postmaster = (server.data / "postmaster.pid").read_text().split()[0]
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    ticks = 0
    for pid in (postmaster, *children):
        ticks += sum(
            map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])
        )
    return ticks / os.sysconf("SC_CLK_TCK")


def watch(source: Source, _rounds: int) -> Iterator[Row]:
    with Server(
        source.server.binaries, SETTINGS | {"max_locks_per_transaction": 512, "fsync": "off"}
    ) as server:
        sql = server.connect()
        sql.execute("CREATE TABLE parted (id int PRIMARY KEY, v text) PARTITION BY LIST (id)")
        for n in range(TABLES):
            sql.execute(f"CREATE TABLE t{n} (id int PRIMARY KEY, v text)")
        for n in range(PARTITIONS):
            sql.execute(f"CREATE TABLE p{n} PARTITION OF parted FOR VALUES IN ({n})")
        sql.execute("VACUUM ANALYZE")
        config = source.scratch / "watch.toml"
        config.write_text(f"""state_dir = "{source.scratch}/watch"
            source = {{ url = "{server.url()}", tables = ["*"], snapshot = "never" }}
            sinks.out.url = "file:{source.scratch}/watched" """)
        with subprocess.Popen(
            [TIDEMARK, "run", "-c", config], stderr=subprocess.DEVNULL
        ) as process:
            try:
                wait: list[str | Path] = [TIDEMARK, "wait", "-c", config, "--lsn=now"]
                subprocess.run([*wait, "--timeout=5m"], check=True)
                before, began = cpu_seconds(server), time.monotonic()
                time.sleep(WATCH_SECONDS)
                share = (cpu_seconds(server) - before) / (time.monotonic() - began)
                sql.execute("CREATE TABLE late (id int PRIMARY KEY)")
                added = time.monotonic()
                is_published = "SELECT FROM pg_publication_rel WHERE prrelid = 'late'::regclass"
                wait_until(lambda: sql.execute(is_published).rowcount, "the new table", 600)
                noticed = time.monotonic() - added
            finally:
                process.kill()
    yield Row(
        "The source's CPU, watching 2,000 tables and 10,000 partitions",
        f"{share:.2%} of a core",
        "",
        "",
        "under 1%",
        share < 0.01,
    )
    yield Row(
        "A new table among them is published after",
        f"{noticed:.1f} s",
        "",
        "",
        "60 s or less",
        noticed <= 60,
    )
