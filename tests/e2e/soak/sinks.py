"""Every kind of sink on one pipeline, behind proxies, and how each is read back."""

import json
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.kafka import Broker
from harness.opensearch import OpenSearch
from harness.waiting import free_port
from soak.workload import KEYED_TABLES, TABLES
from support.feldera import Feldera
from support.http_server import Answer, HttpServer
from support.kafka import Kafka, parsed
from support.proxy import PortProxy
from support.rabbitmq import Rabbit, new_broker
from support.stores import RedisCache, RedisStream, Replica, Search

# Short, so that Tidemark notices a blackhole before the next fault.
TIMEOUT = "2s"


@dataclass
class Log:
    """`streams` gives sequences of events, each of which is in commit order."""

    streams: Callable
    exactly_once: bool


@dataclass
class Mirror:
    rows: Callable
    keeps_dropped_columns: bool = False
    gains_columns: bool = True


def whole_lines(paths):
    for path in paths:
        with path.open("rb") as file:
            yield from (parsed(line) for line in file if line.endswith(b"\n"))


def stream_events(client, name):
    after = "-"
    while entries := client.xrange(name, after, count=5000):
        yield from (parsed(fields["value"]) for _, fields in entries if "value" in fields)
        after = f"({entries[-1][0]}"


def partitions(kafka):
    for table in KEYED_TABLES:
        values = {}
        for record in kafka.records(table):
            values.setdefault(record.partition, []).append(record.value)
        yield from (map(parsed, filter(None, partition)) for partition in values.values())


class Sinks(ExitStack):
    def __init__(self, pipeline, db, binaries):
        super().__init__()
        self._pipeline = pipeline
        self._fixtures = {"pipeline": pipeline, "db": db, "binaries": binaries}
        pipeline.config["sinks"] = {}
        self.copies = {}
        self.proxies = {}
        # Those that the soak may restart.
        self.servers = {}
        self.slow_servers = {}

    def add_those_without_a_jvm(self, outputs):
        """`outputs` gives the files that hold each process's stdout."""
        self._add_feldera()
        self._add_replica()
        self._add_redis()
        self._add_webhook()
        self._begin("stdout", url="stdout:")
        self.copies["stdout"] = Log(lambda: [whole_lines(outputs())], exactly_once=False)
        self._begin("file", url="file:log", segment_size="1MiB")
        self.copies["file"] = Log(lambda: [whole_lines(self.segments())], exactly_once=True)

    def segments(self):
        return sorted(self._pipeline.log_dir.glob("*.jsonl"))

    def add_kafka(self, shared_broker=None):
        broker = shared_broker or self._start_broker()
        for name, exactly_once in [("kafka", False), ("kafka_once", True)]:
            config = self._begin(name)
            kafka = Kafka(self._pipeline, broker)
            if exactly_once:
                kafka.exactly_once()
            if not shared_broker:
                config["url"] = f"kafka://127.0.0.1:{self.proxies['kafka'].port}"
            # librdkafka's own waits grow to 10 s, which is longer than the calm between faults.
            config["properties"] = {"reconnect.backoff.max.ms": "500"}
            self.copies[name] = Log(lambda kafka=kafka: partitions(kafka), exactly_once)

    def add_search(self):
        server = self.enter_context(OpenSearch())
        self._fixtures["opensearch"] = self.slow_servers["search"] = server
        # A JVM that has just started needs longer than TIMEOUT to answer.
        self._begin("search", timeout="10s")
        self.copies["search"] = Mirror(self.enter_context(Search(self._fixtures.get)).rows)
        self._put_behind_proxy("search")

    def add_rabbitmq(self):
        server = self.enter_context(new_broker())
        self._fixtures["rabbit_broker"] = self.slow_servers["rabbitmq"] = server
        # The default order takes a synced round trip for each change, which the workload outruns.
        self._begin("rabbitmq", heartbeat="1s", strict_order="key")
        queue = self.enter_context(Rabbit(self._fixtures.get, "quorum"))
        self.copies["rabbitmq"] = Log(
            lambda: [(parsed(message.body) for message in queue.messages())], exactly_once=False
        )
        self._put_behind_proxy("rabbitmq")

    def _begin(self, name, **settings):
        """The sinks' own classes configure whichever is `pipeline.sink`."""
        config = {"tables": KEYED_TABLES, **settings}
        self._pipeline.sink = self._pipeline.config["sinks"][name] = config
        return config

    def _put_behind_proxy(self, name):
        config = self._pipeline.config["sinks"][name]
        self.proxies[name] = self.enter_context(PortProxy(urlsplit(config["url"]).port))
        config["url"] = self.proxies[name].in_front_of(config["url"])

    def _add_feldera(self):
        self._begin("feldera", timeout=TIMEOUT)
        self.feldera = self.enter_context(Feldera(self._pipeline, self._fixtures["db"])).deploy()
        self.copies["feldera"] = Mirror(self.feldera.rows, gains_columns=False)
        self._put_behind_proxy("feldera")

    def _add_replica(self):
        self._begin("postgres", tables=TABLES, add_columns=True)
        self.replica = self.enter_context(Replica(self._fixtures.get, {"fsync": "off"}))
        self.copies["postgres"] = Mirror(self.replica.rows, keeps_dropped_columns=True)
        self.servers["postgres"] = self.replica.server
        self._put_behind_proxy("postgres")

    def _add_redis(self):
        self._begin("redis_cache", timeout=TIMEOUT)
        # A cache that was loaded again after each restart would hide what it had missed before.
        cache = self.enter_context(RedisCache(self._fixtures.get, "--appendonly", "yes"))
        self.copies["redis_cache"] = Mirror(cache.rows)
        self._begin("redis_stream", timeout=TIMEOUT)
        stream = self.enter_context(RedisStream(self._fixtures.get))
        self.copies["redis_stream"] = Log(
            lambda: (stream_events(stream.client, table) for table in KEYED_TABLES),
            exactly_once=True,
        )
        for name, store in [("redis_cache", cache), ("redis_stream", stream)]:
            self.servers[name] = store.server
            self._put_behind_proxy(name)

    def _add_webhook(self):
        path = self._pipeline.directory / "webhook.jsonl"
        lock = threading.Lock()

        def receive(request):
            lines = "".join(json.dumps(event) + "\n" for event in json.loads(request.body))
            with lock, path.open("a") as file:
                file.write(lines)
            return Answer(204)

        self.servers["webhook"] = server = self.enter_context(HttpServer(receive))
        self._begin("webhook", url=f"{server.url}/hook", timeout=TIMEOUT)
        self.copies["webhook"] = Log(lambda: [whole_lines([path])], exactly_once=False)
        self._put_behind_proxy("webhook")

    def _start_broker(self):
        """Clients go where a broker tells them to, so one listener advertises the proxy."""
        port = free_port()
        self.proxies["kafka"] = proxy = self.enter_context(PortProxy(port))
        direct, controller = (f"127.0.0.1:{free_port()}" for _ in range(2))
        listeners = f"PLAINTEXT://{direct},CONTROLLER://{controller},PROXIED://127.0.0.1"
        broker = Broker(
            {
                "controller.quorum.bootstrap.servers": controller,
                "listener.security.protocol.map": (
                    "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT"
                ),
                "listeners": f"{listeners}:{port}",
                "advertised.listeners": f"{listeners}:{proxy.port}",
            }
        )
        broker.address = direct
        self.slow_servers["kafka"] = self.enter_context(broker)
        return broker
