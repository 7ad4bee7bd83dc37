"""A throwaway single-node Kafka on loopback, and ways to read it."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from harness.java import KAFKA_CLASSPATH, QUICK_START, JavaServer, write_properties
from harness.waiting import free_port


@dataclass(frozen=True)
class Record:
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    timestamp: int


class Broker(JavaServer):
    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        secure: bool = False,
        java_options: Sequence[str] = QUICK_START,
    ) -> None:
        """`secure` adds a SASL_SSL listener, whose keys and users come from `settings`."""
        super().__init__("kafka", [*java_options, *KAFKA_CLASSPATH])
        self.address, self.secure_address, controller = (f"127.0.0.1:{free_port()}" for _ in "abc")
        listeners = f"PLAINTEXT://{self.address}" + f",SASL_SSL://{self.secure_address}" * secure
        self._config = write_properties(
            self.home / "server.properties",
            {
                "process.roles": "broker,controller",
                "node.id": 1,
                "controller.quorum.bootstrap.servers": controller,
                "controller.listener.names": "CONTROLLER",
                "listener.security.protocol.map": (
                    "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
                ),
                "listeners": f"{listeners},CONTROLLER://{controller}",
                "advertised.listeners": f"{listeners},CONTROLLER://{controller}",
                "log.dirs": self.home / "data",
                "num.partitions": 3,
                "offsets.topic.replication.factor": 1,
                "offsets.topic.num.partitions": 1,
                "transaction.state.log.replication.factor": 1,
                "transaction.state.log.min.isr": 1,
                "transaction.state.log.num.partitions": 1,
                # After a kill, the broker may register again once its old session has run out.
                "broker.session.timeout.ms": 4000,
                "broker.heartbeat.interval.ms": 500,
                "log.cleaner.dedupe.buffer.size": 4 << 20,
                "log.index.size.max.bytes": 1 << 20,
                **(settings or {}),
            },
        )

    def start(self) -> None:
        if not (self.home / "data").exists():
            cluster = ["--cluster-id", f"{self.home.name[-8:]:A<22}", "--standalone"]
            self.run("kafka.tools.StorageTool", "format", "--config", self._config, *cluster)
        self.launch(
            [*self.java, "kafka.Kafka", self._config], lambda: "Kafka Server started" in self.log()
        )

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def topics(self, prefix: str = "") -> dict[str, int]:
        """Each with its number of partitions."""
        found = self.admin.list_topics(timeout=30).topics
        return {name: len(found[name].partitions) for name in found if name.startswith(prefix)}

    def consumer(self, topics: Mapping[str, int], **settings: Any) -> Consumer:
        consumer = Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "unused",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": 20,
                "log_level": 0,
                **settings,
            }
        )
        consumer.assign(
            [TopicPartition(t, p, OFFSET_BEGINNING) for t in topics for p in range(topics[t])]
        )
        return consumer

    def read(
        self, names: Iterable[str], *, amid_transaction: bool = False, **settings: Any
    ) -> list[Record]:
        """All that is committed in those of the topics that exist, a partition at a time.

        A broker answers a commit before it has told the partitions, so this waits for the end of
        any transaction that they have open. With `amid_transaction`, it stops short of that one.
        """
        wanted = set(names)
        topics = {name: count for name, count in self.topics().items() if name in wanted}
        with closing(self.consumer(topics, **{"enable.partition.eof": True}, **settings)) as reader:
            records = list(_read_to_the_end(reader, sum(topics.values()), amid_transaction))
        return sorted(records, key=lambda record: (record.topic, record.partition))


def _read_to_the_end(consumer: Any, partitions: int, amid_transaction: bool) -> Iterator[Record]:
    ended: set[tuple[str, int]] = set()
    ends: dict[tuple[str, int], int] = {}
    deadline = time.monotonic() + 90
    while len(ended) < partitions:
        if time.monotonic() > deadline:
            raise TimeoutError("waited for the end of the topics")
        for message in consumer.consume(10_000, 0.02):
            if not message.error():
                yield Record(
                    message.topic(),
                    message.partition(),
                    message.key(),
                    message.value(),
                    message.headers() or [],
                    message.timestamp()[1],
                )
            elif message.error().code() == KafkaError._PARTITION_EOF:
                place = (message.topic(), message.partition())
                # The high watermark counts an open transaction's records too.
                _, high = consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
                if amid_transaction or message.offset() >= ends.setdefault(place, high):
                    ended.add(place)
