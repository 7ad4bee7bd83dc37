"""A MongoDB source, against a bare reader of its change stream and Debezium."""

import base64
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import bson
from bson import Decimal128

from bench import kafka
from bench.measure import Cost, compile_peer, interleave, measure, median
from bench.mysql import CONFIG
from bench.report import Row, memory_row, speed_row
from bench.source import Source
from harness.debezium import Connector, mongodb_connector
from harness.mongodb import ROOT, MongoServer, initiate

MOST_MB = 64
OPTIONS = ["--oplogSize", "4000", "--setParameter", "transactionLifetimeLimitSeconds=600"]


def order(n: int) -> dict[str, Any]:
    return {
        "quantity": n % 100,
        "customer": f"customer {n % 10_000}",
        "note": f"leave at the door, order {n}",
        "total": Decimal128(f"{n % 1000}.{n % 100:02}"),
        "paid": n % 2 == 1,
        "details": {"sku": n % 5000, "gift": n % 7 == 0},
        "placed": datetime.fromtimestamp(1767225600 + n * 1.234, UTC),
    }


class Shop(ExitStack):
    """`source` lends its scratch directory. Its PostgreSQL stays idle."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source = source
        self.reader = compile_peer("bare_reader", source.scratch, "libmongoc-1.0")
        self.server = self.enter_context(MongoServer(*OPTIONS))
        initiate([self.server])
        self.client = self.enter_context(self.server.connect(**ROOT))
        self.orders = self.client.shop.create_collection("orders")
        self.url = f"mongodb://root:root@{self.server.address}/shop?authSource=admin"
        # Each reader of a backlog goes on from a copy of this pipeline, or from just after `start`.
        out = source.fresh_output(copy_slot=False)
        self._run(out)
        shutil.copytree(out, self.server.home / "stopped", ignore=shutil.ignore_patterns("*.sock"))
        self.start = self.client.admin.command("hello")["lastWrite"]["opTime"]["ts"]
        with self.client.shop.watch(max_await_time_ms=1) as stream:
            stream.try_next()
            self.token = base64.b64encode(bson.encode(stream.resume_token or {})).decode()

    def insert(self, rows: int, per_transaction: int) -> None:
        with self.client.start_session() as session:
            for first in range(0, rows, per_transaction):
                with session.start_transaction():
                    orders = map(order, range(first, first + per_transaction))
                    self.orders.insert_many(orders, session=session)
        self.source.rows = rows

    def tidemark(self) -> Cost:
        out = self.source.fresh_output(copy_slot=False)
        shutil.copytree(self.server.home / "stopped", out, dirs_exist_ok=True)
        cost = self._run(out)
        self.source.expect_log()
        return cost

    def _run(self, out: Path) -> Cost:
        config = out / "tidemark.toml"
        config.write_text(CONFIG.format(out=out, url=self.url, snapshot="never"))
        return measure([self.source.binary, "run", "-c", config, "--until", "now"])

    def bare_reader(self) -> Cost:
        numbers = (self.start.time, self.start.inc + 1, self.source.rows)
        return measure([self.reader, self.url, *map(str, numbers)])


class OplogRace(kafka.Race):
    shop: Shop

    def prepare(self, name: str) -> tuple[Connector, str]:
        self.source.fresh_output(copy_slot=False)
        properties = mongodb_connector(self.shop.server, "shop", name) | self.settings
        return properties, f"{name}.shop.orders"

    def offsets(self, properties: Connector) -> object:
        start = self.shop.start
        offset = {"sec": start.time, "ord": start.inc, "resume_token": self.shop.token}
        return {"offsets": [{"partition": {"server_id": properties["name"]}, "offset": offset}]}


def backlog(source: Source, rounds: int) -> Iterator[Row]:
    rows = source.scaled(1_000_000)
    with Shop(source) as shop:
        shop.insert(rows, 100)
        costs = interleave(rounds, shop.tidemark, shop.bare_reader)
    work = f"MongoDB: {rows // 100:,} transactions of 100 documents, vs a bare reader"
    yield speed_row(work, rows, costs, 0.9)
    yield memory_row("Peak RSS for it", costs[0], MOST_MB)


def into_kafka(source: Source, rounds: int) -> Iterator[Row]:
    rows = source.scaled(kafka.ROWS)
    settings: Connector = {
        "snapshot.mode": "no_data",
        # These spare the server a regular expression for each event, and the other databases.
        "filters.match.mode": "literal",
        "collection.include.list": "shop.orders",
        "capture.scope": "database",
        "capture.target": "shop",
        **kafka.FOR_THROUGHPUT,
    }
    with Shop(source) as shop, kafka.servers() as (broker, connect):
        shop.insert(rows, 100)
        both = OplogRace(source, broker, connect, settings)
        both.shop, both.rows = shop, rows
        ours, peer = map(median, both.run(rounds, both.drain))
        limit = median([shop.bare_reader() for _ in range(rounds)])
    work = f"MongoDB: {rows // 100:,} transactions of 100 documents to Kafka, vs Debezium"
    yield speed_row(work, rows, (ours, peer), 2)
    yield speed_row(
        "The same, vs a bare reader, which is the server's limit", rows, (ours, limit), 0.9
    )
    yield memory_row("Peak RSS for it", ours, MOST_MB)


def memory(source: Source, _rounds: int) -> Iterator[Row]:
    rows = source.scaled(100_000)
    with Shop(source) as shop:
        shop.insert(rows, rows)
        work = f"MongoDB: peak RSS for one transaction of {rows:,} documents"
        yield memory_row(work, shop.tidemark(), MOST_MB)
