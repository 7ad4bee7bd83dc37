"""The sinks of binlog/sinks.py, and the documents that each holds."""

from base64 import b64encode
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from bson import Binary, Decimal128, ObjectId

from binlog.sinks import SINKS, RedisCache, Replica
from oplog.database import from_extended_json
from support.feldera import Feldera
from support.replay import EventLog
from support.stores import Search

__all__ = ["SINKS", "assert_holds"]


def plain(value):
    """As an index holds it."""
    match value:
        case dict():
            return {name: plain(member) for name, member in value.items()}
        case list():
            return [plain(item) for item in value]
        case Decimal128() | float():
            return Decimal(str(value))
        case datetime():
            return value.isoformat(timespec="milliseconds") + "Z"
        case ObjectId():
            return str(value)
        case Binary(subtype=4):
            return str(UUID(bytes=bytes(value)))
        case bytes():
            return {"$binary": {"base64": b64encode(value).decode(), "subType": "00"}}
    return value


def id_text(document):
    return str(document["_id"])


def assert_holds(db, sink, collection):
    if isinstance(sink, Search):
        expected = {str(one.pop("_id")): plain(one) for one in db[collection].find()}
        assert sink.documents(collection) == expected
        return
    if isinstance(sink, Feldera):
        # A VARIANT does not tell 7.0 from 7, and neither does Python.
        held = [from_extended_json(row["document"]) for row in sink.rows(collection)]
        assert sorted(held, key=id_text) == sorted(db[collection].find(), key=id_text)
        return
    # A load is at no one moment, so a log's changes are applied by key.
    rows = sink.rows(collection, True) if isinstance(sink, EventLog) else sink.rows(collection)
    documents = rows if isinstance(sink, RedisCache) else [row.get("document") for row in rows]
    db.assert_equal_to(collection, documents, keeps_order=not isinstance(sink, Replica))
