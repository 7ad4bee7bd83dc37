"""One database of a MongoDB test server, and its documents as sinks hold them."""

import json
from itertools import count

import bson
from bson import json_util
from bson.codec_options import DatetimeConversion
from pymongo import MongoClient

from harness.mongodb import ROOT

NUMBERS = count()
JSON_OPTIONS = json_util.JSONOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)


def lsn_of(time):
    return f"{time.time:X}/{time.inc:X}"


def from_extended_json(value):
    """By the driver's parser, from JSON that has been read with decimals for its fractions."""
    return json_util.loads(json.dumps(value, default=float), json_options=JSON_OPTIONS)


def sorted_members(value):
    if isinstance(value, dict):
        return {name: sorted_members(value[name]) for name in sorted(value)}
    return [sorted_members(item) for item in value] if isinstance(value, list) else value


class Database:
    """Tidemark's user has the least that the manual asks for."""

    def __init__(self, members, name=None):
        self.members = members
        self.server = members[0]
        self.name = name or f"shop{next(NUMBERS)}"
        self.hosts = ",".join(member.address for member in members)
        self._connect()
        self.add_user("cdc", ["read", {"role": "read", "db": "local"}])
        self.url = self.url_for("cdc")

    def _connect(self):
        self.client = MongoClient(
            f"mongodb://{self.hosts}",
            replicaSet="rs",
            heartbeatFrequencyMS=500,
            datetime_conversion="DATETIME_AUTO",
            **ROOT,
        )
        self.store = self.client[self.name]

    def reconnect(self):
        self.close()
        self._connect()

    def __getitem__(self, collection):
        return self.store[collection]

    def close(self):
        self.client.close()

    def add_user(self, name, roles):
        self.store.command("createUser", name, pwd="secret", roles=roles)

    def url_for(self, user):
        return f"mongodb://{user}:secret@{self.hosts}/{self.name}"

    def keep_images(self, collection):
        self.store.command("collMod", collection, changeStreamPreAndPostImages={"enabled": True})

    def now(self):
        return self.client.admin.command("hello")["lastWrite"]["opTime"]["ts"]

    def transaction(self, work):
        with self.client.start_session() as session:
            session.with_transaction(work)

    def primary(self):
        return next((member for member in self.members if member.is_primary()), None)

    def assert_equal_to(self, collection, documents, keeps_order=True):
        """Type by type, as BSON."""
        arrange = (lambda document: document) if keeps_order else sorted_members
        expected, found = (
            sorted(bson.encode({"": arrange(document)}) for document in side)
            for side in (self[collection].find(), map(from_extended_json, documents))
        )
        if expected != found:
            odd = [str(bson.decode(one))[:300] for one in set(expected) ^ set(found)]
            raise AssertionError(f"{len(found)} of {len(expected)} in {collection}: {odd[:4]}")
