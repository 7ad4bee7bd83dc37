"""A MySQL 8.4 source, against its own clients and Debezium."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import kafka
from bench.measure import Cost, interleave, measure, median
from bench.report import Row, memory_row, share_row, speed_row
from bench.source import Source
from harness.debezium import Connector, mysql_connector
from harness.mysql import DEFAULT_FLAVOR, MySqlServer, program

SETTINGS = {
    "innodb-buffer-pool-size": "2G",
    "innodb-redo-log-capacity": "1G",
    "innodb-flush-log-at-trx-commit": 2,
    "sync-binlog": 0,
}
SCHEMA = [
    "CREATE DATABASE shop",
    "USE shop",
    """CREATE TABLE orders (id bigint PRIMARY KEY, quantity int, customer varchar(40), note text,
           total decimal(12, 2), paid bool, details json, token char(36), placed timestamp(6))""",
    """CREATE TABLE numbers WITH RECURSIVE n (n) AS
           (SELECT 0 UNION ALL SELECT n + 1 FROM n WHERE n < 999) SELECT n FROM n""",
    "ALTER TABLE numbers ADD PRIMARY KEY (n)",
]
ROW = """g, g % 100, concat('customer ', g % 10000), concat('leave at the door, order ', g),
         g % 100000 / 100, g % 2, json_object('sku', g % 5000, 'gift', g % 7 = 0), uuid(),
         from_unixtime(1767225600 + g * 1.234567)"""
CONFIG = """state_dir = "{out}/state"
            [source]
            url = "{url}"
            tables = ["orders"]
            snapshot = "{snapshot}"
            [sinks.out]
            url = "file:{out}/log"
"""


class Shop(ExitStack):
    """`source` lends its scratch directory. Its PostgreSQL stays idle."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.server = self.enter_context(MySqlServer(DEFAULT_FLAVOR, SETTINGS))
        self.sql = self.enter_context(self.server.connect()).cursor()
        for statement in [*SCHEMA, "FLUSH BINARY LOGS", "SHOW BINARY LOG STATUS"]:
            self.sql.execute(statement)
        self.file, self.position, _, _, self.gtids = self.sql.fetchone()
        self.login = ["--no-defaults", "-h127.0.0.1", f"-P{self.server.port}", "-uroot"]
        # Each reader of a backlog goes on from a copy of this pipeline.
        out = source.fresh_output(copy_slot=False)
        self._run(out, "never")
        shutil.copytree(out, self.server.home / "stopped", ignore=shutil.ignore_patterns("*.sock"))

    def insert(self, rows: int, per_transaction: int) -> None:
        width = min(per_transaction, 1000)
        self.sql.execute("BEGIN")
        for first in range(0, rows, width):
            numbers = f"SELECT {first} + n AS g FROM numbers WHERE n < {width}"
            self.sql.execute(f"INSERT INTO orders SELECT {ROW} FROM ({numbers}) AS ids")
            if (first + width) % per_transaction == 0:
                self.sql.execute("COMMIT AND CHAIN")
        self.sql.execute("COMMIT")
        self.source.rows = rows

    def tidemark(self, *, load: bool = False) -> Cost:
        out = self.source.fresh_output(copy_slot=False)
        if not load:
            shutil.copytree(self.server.home / "stopped", out, dirs_exist_ok=True)
        cost = self._run(out, "initial" if load else "never")
        self.source.expect_log()
        return cost

    def _run(self, out: Path, snapshot: str) -> Cost:
        config = out / "tidemark.toml"
        config.write_text(CONFIG.format(out=out, url=self.server.url("shop"), snapshot=snapshot))
        return measure([self.source.binary, "run", "-c", config, "--until", "now"])

    def mysqlbinlog(self) -> Cost:
        text = self.source.fresh_output(copy_slot=False) / "text"
        options = ["-v", "--read-from-remote-server", "--to-last-log", f"--result-file={text}"]
        cost = measure([program(DEFAULT_FLAVOR, "mysqlbinlog"), *self.login, *options, self.file])
        with text.open("rb") as lines:
            if sum(line.startswith(b"### INSERT") for line in lines) != self.source.rows:
                raise RuntimeError("mysqlbinlog stopped early")
        return cost

    def select(self) -> Cost:
        text = self.source.fresh_output(copy_slot=False) / "text"
        client = [str(program(DEFAULT_FLAVOR, "mysql")), *self.login]
        query = ["--quick", "--skip-column-names", "--execute=SELECT * FROM shop.orders"]
        cost = measure(["sh", "-c", 'exec "$@" >"$0"', text, *client, *query])
        self.source.expect_lines(text)
        return cost


class BinlogRace(kafka.Race):
    shop: Shop

    def prepare(self, name: str) -> tuple[Connector, str]:
        self.source.fresh_output(copy_slot=False)
        tables: Connector = {"table.include.list": "shop.orders"}
        properties = mysql_connector(self.shop.server, "shop", name) | tables | self.settings
        return properties, f"{name}.shop.orders"

    def offsets(self, properties: Connector) -> object:
        offset = {"file": self.shop.file, "pos": self.shop.position, "gtids": self.shop.gtids}
        return {"offsets": [{"partition": {"server": properties["name"]}, "offset": offset}]}


def backlog(source: Source, rounds: int) -> Iterator[Row]:
    for work, rows, per_transaction in [
        ("10,000 transactions of 100 rows", 1_000_000, 100),
        ("100k one-row transactions", 100_000, 1),
    ]:
        with Shop(source) as shop:
            shop.insert(rows, per_transaction)
            costs = interleave(rounds, shop.tidemark, shop.mysqlbinlog)
        yield speed_row(f"MySQL: {work}, vs mysqlbinlog -v", rows, costs, 2)


def into_kafka(source: Source, rounds: int) -> Iterator[Row]:
    with Shop(source) as shop, kafka.servers() as (broker, connect):
        shop.insert(kafka.ROWS, 100)
        settings = {"snapshot.mode": "recovery", **kafka.FOR_THROUGHPUT}
        both = BinlogRace(source, broker, connect, settings)
        both.shop = shop
        ours, peer = map(median, both.run(rounds, both.drain))
    work = "MySQL: 5,000 transactions of 100 rows to Kafka, vs Debezium"
    yield speed_row(work, kafka.ROWS, (ours, peer), 4)
    yield share_row("CPU for it", (ours.cpu_seconds, peer.cpu_seconds), "s", 5)


def load(source: Source, rounds: int) -> Iterator[Row]:
    with Shop(source) as shop:
        shop.insert(2_000_000, 10_000)
        costs = interleave(rounds, lambda: shop.tidemark(load=True), shop.select)
    yield speed_row("MySQL: load of 2M rows, vs mysql --quick", source.rows, costs, 1)


def memory(source: Source, _rounds: int) -> Iterator[Row]:
    for millions in (1, 10):
        with Shop(source) as shop:
            shop.insert(millions * 10**6, millions * 10**6)
            yield memory_row(
                f"MySQL: peak RSS for one {millions}M-row transaction", shop.tidemark(), 40
            )
