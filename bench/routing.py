"""What expressions cost, and RabbitMQ against the same messages prepared beforehand."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pika import spec
from pika.frame import Method, decode_frame

from bench.measure import Cost, interleave
from bench.recorder import recording
from bench.report import Row, speed_row
from bench.source import Source
from bench.stores import require_rows
from harness import rabbitmq

# The filter passes every row, so that the sink has no less to do.
SHAPED = """url = "file:{out}"
    [[sinks.out.shape]]
    where = "row.total >= 0 and row.customer ~= 'nobody'"
    compute.label = { type = "text", value = "row.customer .. ' #' .. row.id" }
    compute.is_large = { type = "boolean", value = "row.quantity > 50 or row.total > 500" }"""
PUBLISH = b"\x00\x3c\x00\x28"
TUNE_OK = b"\x00\x0a\x00\x1f"
FRAME_HEAD = 7


class Work(NamedTuple):
    title: str
    is_load: bool = False
    settings: str = ""


# Only streamed changes wait for the confirms of those before them.
RABBIT_WORK = (
    Work("Load of {rows}", is_load=True),
    Work("Backlog of {rows}"),
    Work('Backlog of {rows} with `strict_order = "key"`', settings='strict_order = "key"'),
)


def expressions(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(source.scaled(1_000_000), per_transaction=1000)
    for work, load in (("backlog", False), ("load", True)):

        def shaped(load: bool = load) -> Cost:
            cost = source.tidemark(load=load, sink=SHAPED)
            source.expect_log()
            return cost

        def plain(load: bool = load) -> Cost:
            return source.tidemark_to_file(load=load)

        name = (
            f"A {work} of {source.rows:,} rows with a filter and two computed columns, vs without"
        )
        yield speed_row(name, source.rows, interleave(rounds, shaped, plain), 0.7)


def frames_of(stream: bytes) -> Iterator[bytes]:
    at = len(b"AMQP\0\0\x09\x01")
    while at < len(stream):
        end = at + FRAME_HEAD + int.from_bytes(stream[at + 3 : at + FRAME_HEAD]) + 1
        yield stream[at:end]
        at = end


def replay(port: int, stream: bytes, messages: int) -> Cost:
    """Logs in step by step, and then sends every message at once and reads their confirms."""
    frames = list(frames_of(stream))
    first = next(n for n, frame in enumerate(frames) if frame[FRAME_HEAD:].startswith(PUBLISH))
    prepared = b"".join(frames[first:-1])
    started = time.monotonic()
    with socket.create_connection(("127.0.0.1", port)) as broker:
        for frame in [stream[:8], *frames[:first]]:
            broker.sendall(frame)
            if not frame[FRAME_HEAD:].startswith(TUNE_OK):
                broker.recv(1 << 16)
        sender = threading.Thread(target=broker.sendall, args=[prepared])
        sender.start()
        confirmed, answers = 0, b""
        while confirmed < messages:
            if not select.select([broker], [], [], 60)[0]:
                raise RuntimeError(f"{confirmed} of {messages} messages were confirmed")
            answers += broker.recv(1 << 16)
            while (decoded := decode_frame(answers))[1] is not None:
                answers = answers[decoded[0] :]
                if isinstance(decoded[1], Method) and isinstance(decoded[1].method, spec.Basic.Ack):
                    confirmed = max(confirmed, decoded[1].method.delivery_tag)
        sender.join()
    return Cost(time.monotonic() - started, 0, 0)


def rabbit_rows(
    source: Source, rounds: int, broker: rabbitmq.RabbitMq, work: Work
) -> Iterator[Row]:
    def timed(kind: str, recorded: bytes | None, port: int = broker.port) -> Cost:
        channel.queue_declare(kind, durable=True, arguments={"x-queue-type": kind})
        channel.queue_bind(kind, "amq.topic", "#")
        if recorded is None:
            sink = f'url = "amqp://127.0.0.1:{port}"\n{work.settings}'
            cost = source.tidemark(load=work.is_load, sink=sink)
        else:
            cost = replay(port, recorded, source.rows)
        require_rows(source, channel.queue_delete(kind).method.message_count)
        return cost

    with broker.connect() as connection:
        channel = connection.channel()
        for kind in ("classic", "quorum"):
            sent = bytearray()
            with recording(broker.port, sent) as port:
                timed(kind, None, port)
            costs = interleave(
                rounds, partial(timed, kind, None), partial(timed, kind, bytes(sent))
            )
            name = work.title.format(rows=f"{source.rows:,} rows to a {kind} queue")
            yield speed_row(f"{name}, vs its prepared messages", source.rows, costs, 0.8)


def rabbit(source: Source, rounds: int) -> Iterator[Row]:
    if not rabbitmq.installed():
        raise SystemExit(rabbitmq.MISSING)
    source.start_backlog()
    source.insert(source.scaled(200_000), per_transaction=1000)
    with rabbitmq.RabbitMq() as broker:
        for work in RABBIT_WORK:
            yield from rabbit_rows(source, rounds, broker, work)
