"""Debezium's format into one broker, against Debezium itself. Start-up is left out for both."""

import json
import re
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TypeVar

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from bench.measure import Cost, compile_peer, cost_so_far, median, take_turns
from bench.report import Row, share_row, speed_row
from bench.source import ROW, TIDEMARK, Source
from harness import java
from harness.debezium import Connect, Connector, connector
from harness.kafka import Broker
from harness.waiting import wait_until

T = TypeVar("T")
# Runs a connector for as long as it is entered, and gives the id of its process.
Contender = Callable[[Connector], AbstractContextManager[int]]

ROWS = 500_000
PARTITIONS = 3
LATENCY_SECONDS = 10
# As in Kafka's own start scripts.
BROKER_JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
CONNECT_JVM = ["-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]

# So that one round's files do not crowd the page cache in the next.
BROKER = {"log.segment.delete.delay.ms": 0, "log.initial.task.delay.ms": 0}
PUBLISHED: Connector = {"slot.name": "reader", "publication.name": "orders"}
BOTH: Connector = {
    "key.converter.schemas.enable": False,
    "value.converter.schemas.enable": False,
}
TUNING = {"max.batch.size": 8192, "max.queue.size": 32768, "poll.interval.ms": 5}
FOR_THROUGHPUT = {"producer.override.batch.size": 524288, "producer.override.linger.ms": 10}
FOR_LATENCY = {"producer.override.linger.ms": 0}


class Race:
    def __init__(
        self, source: Source, broker: Broker, connect: Connect, settings: Connector
    ) -> None:
        self.source = source
        self.broker = broker
        self.connect = connect
        self.settings = BOTH | TUNING | settings
        self.rows = ROWS

    def prepare(self, name: str) -> tuple[Connector, str]:
        """A connector of that name that has the whole work before it, and its topic."""
        self.source.fresh_output(copy_slot=self.settings["snapshot.mode"] == "no_data")
        properties = connector(self.source.server, "postgres", name) | PUBLISHED | self.settings
        return properties, f"{name}.public.orders"

    def offsets(self, _properties: Connector) -> object:
        """Where a connector starts, unless it has a slot."""
        return None

    @contextmanager
    def debezium(self, properties: Connector) -> Iterator[int]:
        with self.connect.running(properties, self.offsets(properties)):
            yield self.connect.pid

    @contextmanager
    def tidemark(self, properties: Connector) -> Iterator[int]:
        out = self.source.scratch / "out"
        (out / "connector.json").write_text(json.dumps(properties))
        command = [
            str(TIDEMARK),
            "import",
            "connector.json",
            f"--sink=kafka://{self.broker.address}",
        ]
        if offsets := self.offsets(properties):
            (out / "offsets.json").write_text(json.dumps(offsets))
            command.append("--offsets=offsets.json")
        (out / "tidemark.toml").write_bytes(
            subprocess.run(command, cwd=out, capture_output=True, check=True).stdout
        )
        with subprocess.Popen(
            [TIDEMARK, "run", "-c", "tidemark.toml", "--log-level=error"], cwd=out
        ) as process:
            try:
                yield process.pid
            finally:
                process.terminate()

    @contextmanager
    def bare_relay(self, properties: Connector) -> Iterator[int]:
        relay = compile_peer("bare_relay", self.source.scratch, "libpq", "rdkafka")
        topic = f"{properties['topic.prefix']}.public.orders"
        with subprocess.Popen(
            [relay, self.source.server.url(), self.broker.address, topic]
        ) as process:
            try:
                yield process.pid
            finally:
                process.terminate()

    def heat(self, contender: Contender, watch: Callable[[str, int], T]) -> T:
        """One run into a new topic. `watch` is given that and the process, and ends the run."""
        properties, topic = self.prepare(f"r{uuid.uuid4().hex[:8]}")
        self.broker.admin.create_topics([NewTopic(topic, PARTITIONS, 1)])[topic].result(60)
        wait_until(lambda: self.broker.topics(topic))
        # Reading waits until each partition has its leader.
        self.broker.read([topic])
        with contender(properties) as pid:
            result = watch(topic, pid)
        self.broker.admin.delete_topics([topic])[topic].result(60)
        return result

    def run(self, rounds: int, watch: Callable[[str, int], T], *more: Contender) -> list[list[T]]:
        """The results of Tidemark, of Debezium, and of any more contenders."""
        for warming_up in (self.debezium, self.debezium, self.tidemark):
            self.heat(warming_up, watch)
        contenders = (self.tidemark, self.debezium, *more)
        return take_turns(rounds, *(partial(self.heat, each, watch) for each in contenders))

    def count(self, topic: str) -> int:
        latest: Callable[[], OffsetSpec] = OffsetSpec.latest
        ends = {TopicPartition(topic, partition): latest() for partition in range(PARTITIONS)}
        return sum(end.result(60).offset for end in self.broker.admin.list_offsets(ends).values())

    def drain(self, topic: str, pid: int) -> Cost:
        """From the first records in the topic to the last, scaled to all of them."""
        first = wait_until(lambda: self.count(topic), "the first record")
        start = cost_so_far(pid)
        while (count := self.count(topic)) < self.rows:
            if time.monotonic() - start.seconds > 300:
                raise TimeoutError(f"only {count} records have come")
            time.sleep(0.025)
        end = cost_so_far(pid)
        if count != self.rows:
            raise RuntimeError(f"{count} records were written for {self.rows} rows")
        scale = self.rows / (self.rows - first)
        return Cost(
            (end.seconds - start.seconds) * scale,
            (end.cpu_seconds - start.cpu_seconds) * scale,
            end.peak_rss_mb,
        )

    def p99_ms(self, topic: str, _pid: int) -> float:
        """From the commit's own timestamp to a consumer. The first fifth is left out."""
        script = self.source.scratch / "insert.sql"
        script.write_text(f"INSERT INTO orders SELECT {ROW} FROM nextval('ids') g")
        pgbench = [
            str(self.source.server.binaries / "pgbench"),
            "-n",
            "-c4",
            "-R1000",
            f"-t{250 * LATENCY_SECONDS}",
            f"-f{script}",
            self.source.server.url(),
        ]
        commit_time = re.compile(rb'"ts_us":(\d+)')
        delays: list[float] = []
        with closing(
            self.broker.consumer({topic: PARTITIONS}, **{"fetch.wait.max.ms": 500})
        ) as consumer:
            self.source.sql.execute(script.read_text())
            wait_until(lambda: consumer.poll(1) is not None, "the first record")
            with subprocess.Popen(pgbench, stdout=subprocess.DEVNULL):
                while len(delays) < 1000 * LATENCY_SECONDS:
                    message = consumer.poll(30)
                    if not (found := message and commit_time.search(message.value() or b"")):
                        raise RuntimeError("records stopped coming")
                    delays.append(time.time() * 1e3 - int(found[1]) / 1e3)
        self.source.sql.execute(
            "SELECT pg_replication_slot_advance('backlog', pg_current_wal_flush_lsn())"
        )
        return statistics.quantiles(delays[len(delays) // 5 :], n=100)[-1]


@contextmanager
def servers() -> Iterator[tuple[Broker, Connect]]:
    if not java.installed():
        raise SystemExit(java.MISSING)
    with (
        Broker(BROKER, java_options=BROKER_JVM) as broker,
        Connect(broker, [], java_options=CONNECT_JVM) as connect,
    ):
        yield broker, connect


@contextmanager
def race(source: Source, settings: Connector) -> Iterator[Race]:
    with servers() as (broker, connect):
        yield Race(source, broker, connect, settings)


def throughput(work: str, source: Source, rounds: int, settings: Connector) -> Iterator[Row]:
    with race(source, settings | FOR_THROUGHPUT) as both:
        ours, peer = map(median, both.run(rounds, both.drain))
    yield speed_row(f"{work} to Kafka, vs Debezium", ROWS, (ours, peer), 4)
    yield share_row("CPU for it", (ours.cpu_seconds, peer.cpu_seconds), "s", 5)
    yield share_row("Peak RSS for it", (ours.peak_rss_mb, peer.peak_rss_mb), "MB", 10)


def backlog(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(ROWS, per_transaction=100)
    return throughput(
        "5,000 transactions of 100 rows", source, rounds, {"snapshot.mode": "no_data"}
    )


def load(source: Source, rounds: int) -> Iterator[Row]:
    source.insert(ROWS)
    return throughput("Load of 500k rows", source, rounds, {"snapshot.mode": "initial"})


def latency(source: Source, rounds: int) -> Iterator[Row]:
    source.sql.execute("CREATE SEQUENCE ids OWNED BY orders.id; SET synchronous_commit = on")
    source.start_backlog()
    with race(source, {"snapshot.mode": "no_data", **FOR_LATENCY}) as both:
        ours, peer, floor = map(statistics.median, both.run(rounds, both.p99_ms, both.bare_relay))
    work = "p99 from commit to Kafka consumer at 1,000 transactions/s, vs Debezium"
    yield share_row(work, (ours, peer), "ms", 3)
    figures = (f"{ours:.1f} ms", f"{floor:.1f} ms", f"{ours / floor:.2f}x")
    yield Row(
        "The same, vs a bare reader and producer", *figures, "1.2x or less", ours <= 1.2 * floor
    )
