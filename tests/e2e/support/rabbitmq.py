"""A pipeline's RabbitMQ sink, and what its queue has got."""

import uuid
from collections import namedtuple

from harness import rabbitmq
from support.kafka import parsed
from support.replay import EventLog, without_repeats
from support.services import lacking
from support.stores import Store

Message = namedtuple("Message", ["routing_key", "properties", "body"])
END = "end of what there is"


def new_broker(*arguments):
    return rabbitmq.RabbitMq(*arguments) if rabbitmq.installed() else lacking(rabbitmq.MISSING)


def take_messages(server, queue):
    """Consumes all that the queue holds now, which is known by a mark that is sent after it."""
    with server.connect() as connection:
        channel = connection.channel()
        mark = f"{END} {uuid.uuid4()}".encode()
        channel.basic_publish("", queue, mark)
        channel.basic_qos(prefetch_count=2000)
        messages = []
        for method, properties, body in channel.consume(queue):
            if body == mark or method.delivery_tag % 1000 == 0:
                channel.basic_ack(method.delivery_tag, multiple=True)
            if body == mark:
                return messages
            if not body.startswith(END.encode()):
                messages.append(Message(method.routing_key, properties, body))
    return messages


class Rabbit(EventLog, Store):
    """Its exchange and its queue have a name of their own, so that tests can share a broker."""

    def __init__(self, fixture, queue_type="classic"):
        super().__init__(fixture)
        self.server = fixture("rabbit_broker")
        self.name = f"q{uuid.uuid4().hex[:12]}"
        self.sink.update(
            url=self.server.url, exchange=self.name, queues={self.name: {"type": queue_type}}
        )
        self._taken = []

    def messages(self):
        self._taken += take_messages(self.server, self.name)
        return self._taken

    def events(self):
        by_id = {message.properties.message_id: message for message in self.messages()}
        return list(without_repeats(parsed(message.body) for message in by_id.values()))
