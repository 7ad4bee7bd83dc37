"""Runs Debezium and Tidemark from one connector config, and says where their records differ."""

import json
import re
import subprocess
import uuid
from pathlib import Path

from harness.debezium import Connect, DebeziumServer, connector, mongodb_connector, mysql_connector
from harness.mongodb import MongoServer
from harness.mysql import MySqlServer
from harness.waiting import wait_until

WORKLOAD = Path(__file__).parents[1] / "debezium"
CHANGES = (WORKLOAD / "changes.sql").read_text().split("\n\n")
THEIRS = "theirs."

# Both sides use one topic prefix, since it is in the keys' schemas. This moves Debezium's records
# aside at the last moment.
MOVE_ASIDE = {
    "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
    "transforms.aside.regex": "(.*)",
    "transforms.aside.replacement": THEIRS + "$1",
}


def import_connector(pipeline, properties, broker, *flags):
    """Writes the imported config beside the connector's, and gives its name."""
    name = properties["name"]
    text = json.dumps({"name": name, "config": properties})
    return _import_text(pipeline, name, text, "--sink", f"kafka://{broker.address}", *flags)


def _import_text(pipeline, name, text, *flags):
    (pipeline.directory / f"{name}.theirs").write_text(text)
    command = [pipeline.binary, "import", f"{name}.theirs", *flags]
    result = subprocess.run(command, cwd=pipeline.directory, capture_output=True, check=True)
    (pipeline.directory / f"{name}.toml").write_bytes(result.stdout)
    return f"{name}.toml"


def pair_of_connectors(db, name, properties):
    """Debezium's, and the one to import."""
    make = {MySqlServer: mysql_connector, MongoServer: mongodb_connector}.get(
        type(db.server), connector
    )
    ours = make(db.server, db.name, name) | properties
    transforms = ",".join(filter(None, [properties.get("transforms"), "aside"]))
    return ours | MOVE_ASIDE | {"transforms": transforms, "slot.name": f"{name}_theirs"}, ours


def _blank(field, text, value=rb'(?:-?\d+|null|"(?:[^"\\]|\\.)*")'):
    return re.sub(rb'"(%s)":%s' % (field, value), rb'"\1":_', text)


def comparable(record):
    """Its bytes, less clocks, version, run id and what depends on the slot."""
    value = record.value
    if value is not None:
        value = re.sub(rb'"version":"3\.6\.1\.\w+"', b'"version":_', value)
        # The envelope's clocks follow `op`; a streamed source block's are the commit's.
        value = re.sub(rb'("op":"\w")(,"ts_[mun]s":\d+)+', rb"\1", value)
        value = _blank(rb"sequence|__ts_ms", value)
        # A load has its own clock and position, and a message outside any transaction
        # no commit time.
        if any(mark in value for mark in (b'"op":"r"', b'"__op":"r"', b'"txId":null')):
            value = _blank(rb"ts_[mun]s|txId|lsn|__lsn|file|pos|ord", value)
        # Debezium loads collections in no fixed order, so any may have the last record.
        if b'"connector":"mongodb"' in value:
            value = value.replace(b'"snapshot":"last"', b'"snapshot":"true"')
        # Debezium ends a transaction of MongoDB's at the time of the next change.
        if b'"status":"END","id":"{' in value:
            value = _blank(rb"ts_ms", value)
        # MySQL's truncates have only milliseconds.
        if b'"op":"t"' in value and b'"gtid"' in value:
            value = _blank(rb"ts_[un]s|thread|pos|row", value)
        # Debezium names messages by an object's identity in its JVM, and orders them by its hash.
        messages = rb'\{"data_collection":"[^"]*(?:DECODING_MESSAGE|DecodingMessage)[^}]*\}'
        value = re.sub(rb"%s,|,%s" % (messages, messages), b"", value)
    headers = [(name, None if name.endswith("runId") else data) for name, data in record.headers]
    return record.key, headers, value


def by_partition(records):
    """Debezium puts a record without a key in any partition."""
    partitions = {}
    # To Debezium, MySQL's truncate is no transaction.
    empty = re.compile(rb'"id":"[-\w]{36}:\d+","event_count":0')
    truncates = {record.key for record in records if empty.search(record.value or b"")}
    for record in (record for record in records if record.key not in truncates):
        place = record.partition if record.key is not None else None
        partitions.setdefault((record.topic.removeprefix(THEIRS), place), []).append(
            comparable(record)
        )
    for (_, place), found in partitions.items():
        if place is None:
            found.sort(key=repr)
    return partitions


def differences(theirs, ours):
    expected, found = by_partition(theirs), by_partition(ours)
    for place in sorted(expected.keys() | found.keys(), key=repr):
        left, right = expected.get(place, []), found.get(place, [])
        if len(left) != len(right):
            yield f"{place}: Debezium has {len(left)} records, and Tidemark {len(right)}"
        for pair in zip(left, right, strict=False):
            if pair[0] != pair[1]:
                yield f"{place}: {_first_difference(*map(repr, pair))}"


def _first_difference(left, right):
    at = next(i for i, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1])
    start = max(0, at - 70)
    return f"\n  Debezium {left[start : at + 110]}\n  Tidemark {right[start : at + 110]}"


def run_side_by_side(db, pipeline, broker, connectors, changes, schema="public", then=None):
    """Gives the differences, and the number of Debezium's records, by connector. A change is SQL,
    or a function of the database. `then` is given Connect afterwards, to spare another JVM."""
    names = {f"{kind}_{uuid.uuid4().hex[:6]}": kind for kind in connectors}
    pairs = [
        pair_of_connectors(
            db, name, {key: _named(value, name) for key, value in connectors[kind].items()}
        )
        for name, kind in names.items()
    ]
    configs = [import_connector(pipeline, ours, broker) for _, ours in pairs]
    with Connect(broker, [theirs for theirs, _ in pairs]) as connect:
        processes = [pipeline.spawn("run", "-c", config) for config in configs]
        _stream(
            db, broker, connect, processes, [f"{name}.{schema}.zend" for name in names], changes
        )
        if then:
            then(connect)
        connect.stop()
    for process in processes:
        process.stop()
    return {kind: _result(broker, name) for name, kind in names.items()}


def run_beside_debezium_server(db, pipeline, broker, changes):
    """The same, for one application.properties that both are given."""
    name = f"server_{uuid.uuid4().hex[:6]}"
    text = (WORKLOAD / "application.properties").read_text() + f"shop.name={name}\n"
    env = {"BROKERS": broker.address, "DB_PORT": str(db.server.port), "DB_NAME": db.name}
    config = _import_text(pipeline, name, text)
    aside = MOVE_ASIDE | {"transforms": "outbox,aside"}
    theirs = {f"DEBEZIUM_{key.upper().replace('.', '_')}": value for key, value in aside.items()}
    with DebeziumServer(text, env | theirs | {"DB_SLOT": f"{name}_theirs"}) as server:
        process = pipeline.spawn("run", "-c", config, env=env | {"DB_SLOT": name})
        _stream(db, broker, server, [process], [f"{name}.public.zend"], changes)
    process.stop()
    return {"server": _result(broker, name)}


def _stream(db, broker, debezium, processes, last_topics, changes):
    for process in processes:
        process.wait_until_streaming()
    wait_until(debezium.is_streaming, "Debezium to stream", 150)
    for transaction in changes:
        if callable(transaction):
            transaction(db)
            continue
        db.sql(transaction)
        # Both read defaults and nullability from the catalog as it is when they get there.
        if "ALTER" in transaction:
            db.flush_wal()
    ends = [side + topic for topic in last_topics for side in ("", THEIRS)]

    def all_ended():
        assert all(process.running for process in processes)
        return debezium.is_streaming() and len(broker.read(ends)) == 2 * len(ends)

    wait_until(all_ended, "the last record", 150)


def _result(broker, name):
    theirs, ours = (broker.read(broker.topics(f"{side}{name}.")) for side in (THEIRS, ""))
    return list(differences(theirs, ours)), len(theirs)


def _named(value, name):
    return value.replace("{name}", name) if isinstance(value, str) else value


def assert_identical(results, least):
    report = "\n".join(f"{kind}: {line}" for kind, (lines, _) in results.items() for line in lines)
    assert not report, report
    assert all(count >= least for _, count in results.values())
