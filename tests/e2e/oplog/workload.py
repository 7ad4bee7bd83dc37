"""A mixed workload, on one collection that has images and two that have none."""

import random
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from bson import Decimal128, Int64
from pymongo.errors import PyMongoError

from harness.waiting import wait_until
from oplog.database import lsn_of
from oplog.sinks import assert_holds
from support.background import repeating
from support.history import streams_of
from support.replay import EventLog

COLLECTIONS = ["accounts", "journal", "scratch"]
OPERATIONS = {"replace": "update", "drop": "truncate"}
# The writes that a background writer makes at full speed beyond those that a test awaits.
BURST = 80


def account(number):
    return {
        "visits": 0,
        "name": f'name "\té {number}',
        "balance": Decimal128(f"{number}.50"),
        "seen": datetime.now(UTC),
        "profile": {"z": Int64(number), "a": [number / 4, None, True]},
    }


class Workload:
    # The batches after which the crash suite ends a process.
    LOAD_CRASHES = (1, 4, 5)
    STREAM_CRASHES = (0, 1, 3)

    def __init__(self, db):
        self.db = db
        self.random = random.Random(0)
        self.transactions = 0
        self._awaited = 0
        self._loaded_at = None
        self._entries = 0
        db["accounts"].insert_many(map(account, range(600)))
        db.keep_images("accounts")
        self._add_entries(600)
        db["scratch"].insert_one({"_id": "first"})

    def _add_entries(self, count, session=None):
        first, self._entries = self._entries, self._entries + count
        entries = [{"_id": n if n % 3 else f"e{n}", "n": n} for n in range(first, self._entries)]
        self.db["journal"].insert_many(entries, session=session)

    def round(self, big=True):
        accounts, journal, scratch = (self.db[name] for name in COLLECTIONS)
        start = self.random.randrange(600)
        some_entries = {"n": {"$gte": start, "$lt": start + 3}}
        some_accounts = {"profile.z": {"$gte": start, "$lt": start + 3}}

        def mixed(session):
            accounts.update_many(some_accounts, {"$inc": {"visits": 1}}, session=session)
            self.db["unfollowed"].insert_one({}, session=session)
            self._add_entries(200 if big else 2, session)

        steps = [
            lambda: accounts.insert_many(map(account, range(start, start + 5))),
            lambda: accounts.replace_one(some_accounts, account(start)),
            lambda: accounts.delete_one(some_accounts),
            lambda: journal.update_many(some_entries, {"$push": {"marks": start}}),
            lambda: journal.update_one(some_entries, {"$unset": {"marks": 1}}),
            lambda: journal.delete_one(some_entries),
            lambda: scratch.insert_one({"data": b"\x00\xff"}),
            lambda: self.db.transaction(mixed),
        ]
        if big:
            steps.append(lambda: (scratch.drop(), scratch.insert_one({})))
        self.random.shuffle(steps)
        for step in steps:
            step()
            self.transactions += 1

    def wait_for_more(self, count=10):
        self._awaited = self.transactions + count
        wait_until(lambda: self.transactions >= self._awaited, "the workload to go on")

    @contextmanager
    def in_background(self, share_of_big=0.05):
        """Goes on through restarts and elections."""

        def write():
            with suppress(PyMongoError):
                self.round(big=self.random.random() < share_of_big)

        self._awaited = self.transactions
        with repeating(write, lambda: 0.03 if self.transactions < self._awaited + BURST else 0.25):
            yield

    def note_loaded(self):
        """A log is owed every change from here on."""
        self._loaded_at = self._loaded_at or self.db.now()

    def _committed(self):
        """By the driver's own change stream, through a last write that marks its end."""
        self.db["end"].insert_one({})
        with self.db.store.watch(start_at_operation_time=self._loaded_at) as stream:
            for change in stream:
                name, op = change["ns"]["coll"], change["operationType"]
                if name == "end":
                    return
                if name in COLLECTIONS and change["clusterTime"] > self._loaded_at:
                    key = change.get("documentKey", {}).get("_id")
                    yield name, OPERATIONS.get(op, op), str(key), lsn_of(change["clusterTime"])

    def assert_delivered_to(self, sink):
        for collection in COLLECTIONS:
            assert_holds(self.db, sink, collection)
        if not isinstance(sink, EventLog):
            return
        [events] = streams_of(sink)
        sent = [
            (event["table"], event["op"], str((event["key"] or {}).get("_id")), event["lsn"])
            for event in events
            if event["seq"]
        ]
        committed = list(self._committed())
        assert committed
        assert sent[-len(committed) :] == committed
