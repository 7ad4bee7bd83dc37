"""The benchmark's table, and the programs that read it."""

import shutil
from pathlib import Path

from bench.measure import Cost, measure
from harness.postgres import Server
from harness.waiting import wait_until

TIDEMARK = Path(__file__).parent.parent / "build/release/tidemark"

SETTINGS: dict[str, object] = {"max_wal_size": "8GB", "autovacuum": "off"}

SCHEMA = """
CREATE TABLE orders (id bigint PRIMARY KEY, quantity int, customer text, note text,
                     total numeric(12, 2), paid bool, details jsonb, token uuid,
                     placed timestamptz);
CREATE PUBLICATION orders FOR TABLE orders;
"""

# About 200 bytes on the wire.
ROW = """g, g % 100, 'customer ' || g % 10000, 'leave at the door, order ' || g,
         g % 100000 / 100.0, g % 2 = 0, jsonb_build_object('sku', g % 5000, 'gift', g % 7 = 0),
         md5(g::text)::uuid, timestamptz '2026-01-01' + g * interval '1.234567 s'"""


class Source:
    """A database with one table. Each reader gets a fresh copy of the slot `backlog`."""

    def __init__(self, server: Server, scratch: Path, scale: float) -> None:
        self.binary = TIDEMARK
        self.scale = scale
        self.server = server
        self.scratch = scratch
        self.sql = server.connect()
        self.sql.execute("SET synchronous_commit = off")
        self.sql.execute(SCHEMA)
        self.tables = ["orders"]
        self.rows = 0
        self.end = ""

    def close(self) -> None:
        self._drop_slots("%")
        self.sql.execute("DROP PUBLICATION orders")
        for table in self.tables:
            self.sql.execute(f"DROP TABLE {table}")
        self.sql.close()

    def scaled(self, size: int) -> int:
        """In whole thousands."""
        return max(round(size * self.scale / 1000), 1) * 1000

    def publish(self, tables: list[str]) -> None:
        self.tables += tables
        self.sql.execute(f"ALTER PUBLICATION orders ADD TABLE {', '.join(tables)}")

    def start_backlog(self) -> None:
        self._drop_slots("%")
        self.sql.execute("SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')")

    def insert(self, rows: int, *, per_transaction: int | None = None) -> None:
        if per_transaction == 1:
            self.sql.execute(f"""DO $$ BEGIN FOR g IN 1..{rows} LOOP
                                   INSERT INTO orders SELECT {ROW}; COMMIT; END LOOP; END $$""")
        else:
            for first in range(1, rows + 1, per_transaction or rows):
                series = f"generate_series({first}, {first + (per_transaction or rows) - 1})"
                self.sql.execute(f"INSERT INTO orders SELECT {ROW} FROM {series} g")
        self.end_backlog(rows)

    def end_backlog(self, rows: int) -> None:
        self.rows = rows
        self.end = self.sql.execute("SELECT pg_current_wal_insert_lsn()::text").fetchall()[0][0]
        # So that no reader pays for setting hint bits, or shares the disk with a checkpoint.
        self.sql.execute("VACUUM ANALYZE orders")
        self.sql.execute("CHECKPOINT")

    def tidemark(
        self, *, load: bool = False, sink: str = 'url = "file:{out}"', settings: str = ""
    ) -> Cost:
        config = self.configure("initial" if load else "never", sink, settings=settings)
        return measure([self.binary, "run", "-c", config, "--until", "now" if load else self.end])

    def configure(
        self,
        snapshot: str,
        sink: str = 'url = "file:{out}"',
        *,
        settings: str = "",
    ) -> Path:
        """`settings` are more lines for [source]."""
        out = self.fresh_output(copy_slot=snapshot == "never")
        config = out / "tidemark.toml"
        config.write_text(f"""
            state_dir = "{out}/state"
            [source]
            url = "{self.server.url()}"
            tables = {self.tables}
            slot = "reader"
            publication = "orders"
            snapshot = "{snapshot}"
            {settings}
            [sinks.out]
            {sink.replace("{out}", f"{out}/log")}
        """)
        return config

    def backfill_to_file(self) -> Cost:
        cost = measure([self.binary, "run", "-c", self.configure("online"), "--until", "now"])
        self.expect_log()
        return cost

    def tidemark_to_file(self, *, load: bool = False, settings: str = "") -> Cost:
        cost = self.tidemark(load=load, settings=settings)
        self.expect_log()
        return cost

    def expect_log(self) -> None:
        self.expect_lines(*sorted(self.scratch.glob("out/log/*.jsonl")))

    def pg_recvlogical(self) -> Cost:
        raw = self.fresh_output(copy_slot=True) / "raw"
        cost = self._receive(raw, "proto_version=1", "publication_names=orders")
        if raw.stat().st_size < 150 * self.rows:
            raise RuntimeError("pg_recvlogical stopped early")
        return cost

    def wal2json(self) -> Cost:
        text = self.fresh_output(copy_slot=False) / "json"
        self.sql.execute(
            "SELECT pg_copy_logical_replication_slot('backlog', 'reader', false, 'wal2json')"
        )
        cost = self._receive(text, "format-version=2", "include-transaction=false")
        self.expect_lines(text)
        return cost

    def _receive(self, output: Path, *options: str) -> Cost:
        return measure(
            [
                self.server.binaries / "pg_recvlogical",
                f"--dbname={self.server.url()}",
                *("--slot=reader", "--start", "--no-loop", f"--endpos={self.end}"),
                *(f"--option={option}" for option in options),
                f"--file={output}",
            ]
        )

    def bare_peek(self) -> Cost:
        """The whole backlog in one call, with the options of Tidemark's windows, thrown away."""
        self.fresh_output(copy_slot=True)
        peek = f"""COPY (SELECT lsn, data FROM pg_logical_slot_peek_binary_changes('reader',
                     '{self.end}', NULL, 'proto_version', '2', 'publication_names', 'orders',
                     'messages', 'true', 'streaming', 'on')) TO STDOUT (FORMAT binary)"""
        commands = ["SET logical_decoding_work_mem = '4MB'", peek]
        return measure(
            [
                self.server.binaries / "psql",
                *(self.server.url(), "--no-psqlrc", "--output=/dev/null", "--set=ON_ERROR_STOP=1"),
                *(f"--command={command}" for command in commands),
            ]
        )

    def psql_copy(self) -> Cost:
        text = self.fresh_output(copy_slot=False) / "copy"
        command = ["--no-psqlrc", f"--output={text}", "--command=COPY orders TO STDOUT"]
        cost = measure([self.server.binaries / "psql", self.server.url(), *command])
        self.expect_lines(text)
        return cost

    def fresh_output(self, *, copy_slot: bool) -> Path:
        self._drop_slots("reader")
        if copy_slot:
            self.sql.execute("SELECT pg_copy_logical_replication_slot('backlog', 'reader')")
        out = self.scratch / "out"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return out

    def _drop_slots(self, pattern: str) -> None:
        named = "FROM pg_replication_slots WHERE slot_name LIKE %s"
        wait_until(lambda: not self.sql.execute(f"SELECT {named} AND active", [pattern]).rowcount)
        self.sql.execute(f"SELECT pg_drop_replication_slot(slot_name) {named}", [pattern])

    def expect_lines(self, *files: Path) -> None:
        lines = 0
        for path in files:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    lines += block.count(b"\n")
        if lines != self.rows:
            raise RuntimeError(f"{lines} lines were written for {self.rows} rows")
