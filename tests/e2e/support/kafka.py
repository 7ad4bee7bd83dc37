"""A pipeline's Kafka sink, and what it has written."""

import json
import re
import uuid
from collections import defaultdict
from contextlib import AbstractContextManager
from decimal import Decimal

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from harness.waiting import wait_until
from support.replay import repeated_positions


def parsed(data):
    return None if data is None else json.loads(data, parse_float=Decimal)


def printed_fixes(pipeline):
    """Those of the problems that `check` finds."""
    process = pipeline.command("check")
    code = process.popen.wait(120)
    fixes = re.findall(r"^problem: .+\n +fix: (.+)", process.out_path.read_text(), re.M)
    assert code == (3 if fixes else 0), process.log
    return fixes


class Kafka(AbstractContextManager):
    """Its topics have a prefix of their own, so that tests can share a broker."""

    def __init__(self, pipeline, broker):
        self.broker = broker
        self.prefix = f"p{uuid.uuid4().hex[:12]}"
        self.schema = "public"
        self.sink = pipeline.sink
        self.sink.update(url=f"kafka://{broker.address}", topic_prefix=self.prefix)

    def __exit__(self, *_):
        pass

    def exactly_once(self):
        self.sink.update(exactly_once=True, transactional_id=self.prefix)
        return self

    def topic(self, table="t"):
        return f"{self.prefix}.{self.schema}.{table}"

    def config(self, topic):
        [answer] = self.broker.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in answer.result(30).items()}

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.broker.admin.incremental_alter_configs([resource])[resource].result(30)
        wait_until(lambda: settings.items() <= self.config(topic).items())

    def create_topic(self, topic, partitions=3, config=None):
        wanted = NewTopic(topic, partitions, config=config or {})
        self.broker.admin.create_topics([wanted])[topic].result(30)
        wait_until(lambda: self.broker.topics(topic))

    def delete_topic(self, topic):
        """The controller answers before the broker knows. No sink may be making it again."""
        self.broker.admin.delete_topics([topic])[topic].result(30)
        wait_until(lambda: topic not in self.broker.topics(), "the topic to go")

    def follow(self, text):
        """Does what a printed fix says to do to a topic."""
        if found := re.search(r"set (\S+)=(\S+) on topic ([\w.-]+)", text):
            self.configure(found[3], {found[1]: found[2]})
        else:
            found = re.search(r"create topic (\S+)(?: with (.+))?", text)
            self.create_topic(found[1], config=dict(re.findall(r"(\S+)=([^,]+)", found[2] or "")))

    def records(self, table="t", **settings):
        return self.broker.read([self.topic(table)], **settings)

    def values(self, table="t", **settings):
        return [parsed(record.value) for record in self.records(table, **settings)]

    def wait_for(self, count, table="t", **settings):
        wait_until(lambda: len(self.records(table, **settings)) >= count, f"{count} records")

    def rows(self, table):
        """What a consumer for each partition would hold between them, in the native format."""
        partitions = defaultdict(list)
        for record in self.records(table):
            partitions[record.partition].append((record.key, parsed(record.value)))
        if self.sink.get("exactly_once"):
            for records in partitions.values():
                assert repeated_positions([event for _, event in records if event]) == 0
        return [row for records in partitions.values() for row in latest_by_key(records)]


def latest_by_key(records):
    rows = {}
    for key, event in records:
        if event is None or event["op"] == "delete":
            rows.pop(key, None)
        elif event["op"] == "truncate":
            rows.clear()
        else:
            before = rows.get(key, {})
            rows[key] = {name: before.get(name) for name in event.get("unchanged", [])} | event[
                "new"
            ]
    return rows.values()
