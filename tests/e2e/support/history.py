"""Every change that the workload commits, recorded by triggers and so apart from logical decoding.

The workload has one writer at a time, so the order of the records is the order of the commits.
"""

from collections import defaultdict, namedtuple
from contextlib import contextmanager

from support.compare import source_rows
from support.database import lsn_number
from support.kafka import Kafka, parsed
from support.replay import EventLog, without_repeats
from support.stores import RedisStream
from support.workload import TABLES

SCHEMA = """
CREATE TABLE history (n bigserial, name text, op text, old_id bigint, new jsonb,
                      xid text DEFAULT pg_current_xact_id(),
                      lsn text DEFAULT pg_current_wal_insert_lsn());
CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO history (name, op, old_id, new)
  VALUES (TG_TABLE_NAME, lower(TG_OP), OLD.id, to_jsonb(NEW));
  RETURN NULL;
END $$;
CREATE FUNCTION record_truncate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO history (name, op) VALUES (TG_TABLE_NAME, 'truncate');
  RETURN NULL;
END $$;
"""
TRIGGERS = """
CREATE TRIGGER changes AFTER INSERT OR UPDATE OR DELETE ON {0}
  FOR EACH ROW EXECUTE FUNCTION record_change();
CREATE TRIGGER truncates AFTER TRUNCATE ON {0} EXECUTE FUNCTION record_truncate();
"""
RECORDS = """SELECT n, history.name AS "table", op, old_id, xid, lsn, row.*
             FROM history, jsonb_populate_record(NULL::{0}, new) AS row
             WHERE history.name = '{0}'"""

Change = namedtuple("Change", ["table", "op", "id", "old_id", "xid", "row", "lsn"])


class History:
    def __init__(self, workload):
        self._workload = workload
        self._db = workload.db
        self._loaded_at = None
        self._has_gap = False
        self._db.sql(SCHEMA + "".join(TRIGGERS.format(table) for table in TABLES))

    def note_loaded(self):
        """The first load is over, so a log may be sent no more of the tables' rows."""
        self._loaded_at = self._loaded_at or lsn_number(self._db.wal_end())

    @contextmanager
    def gap(self):
        """The block's changes are out of Tidemark's reach, and it may load the tables again."""
        last = self._db.value("SELECT max(n) FROM history")
        yield
        self._db.sql("DELETE FROM history WHERE n > %s", last)
        self._has_gap = True

    def assert_delivered_to(self, sink, by_key=()):
        """Any sink must hold the source's rows, and a log also the changes that led to them."""
        self._workload.assert_copied_to(sink, by_key)
        if (streams := streams_of(sink)) is not None:
            problem = next(self.problems(streams), None)
            assert not problem, problem

    def problems(self, streams):
        """Each stream must have, in order, every change to its keys since the first load."""
        points = {lsn_number(e["lsn"]) for events in streams for e in events if _is_copied(e)}
        if max(points) > self._loaded_at and not self._has_gap:
            yield "a table was read again after the first load"
        load = max(point for point in points if point <= self._loaded_at)
        committed = self._committed()
        unclaimed = {(change.table, change.id) for change in committed if change.lsn > load}
        assert unclaimed, "nothing was committed after the load"
        for events in streams:
            found = [_sent(event) for event in events if event["seq"]]
            keys = {(change.table, change.id) for change in found}
            keys |= {(event["table"], None) for event in events}
            unclaimed -= keys
            yield from _differences([c for c in committed if (c.table, c.id) in keys], found, load)
        if unclaimed:
            yield f"{len(unclaimed)} keys have no changes, such as {unclaimed.pop()}"

    def _committed(self):
        records = [row for table in TABLES for row in source_rows(self._db, RECORDS.format(table))]
        return [
            Change(
                *(row["table"], row["op"], row["id"] or row["old_id"], row["old_id"]),
                *(int(row["xid"]), row, lsn_number(row["lsn"])),
            )
            for row in sorted(records, key=lambda row: row["n"])
        ]


def streams_of(sink, tables=TABLES):
    """The sequences of events in which a log keeps commit order. None for a mirror."""
    if isinstance(sink, EventLog):
        return [sink.events()]
    values = defaultdict(list)
    if isinstance(sink, RedisStream):
        for table in tables:
            values[table] = [entry.get("value") for entry in sink.entries(table)]
    elif isinstance(sink, Kafka):
        for table in tables:
            for record in sink.records(table):
                values[table, record.partition].append(record.value)
    else:
        return None
    return [list(without_repeats(map(parsed, filter(None, part)))) for part in values.values()]


def _is_copied(event):
    return event["op"] in ("read", "truncate") and event["seq"] is None


def _sent(event):
    id = (event["key"] or {}).get("id")
    old_id = None if event["op"] == "insert" else (event["old"] or {}).get("id", id)
    row = dict(event["new"] or {})
    # A large value that an update left out may be read from the source, and so be a later one.
    if event["op"] == "update":
        row.pop("notes", None)
    return Change(event["table"], event["op"], id, old_id, event["xid"], row, None)


def _differences(committed, found, load):
    """A transaction that began before the load's point may lie on either side of it, so the two
    are matched from their ends."""
    for ours, theirs in zip(reversed(committed), reversed(found), strict=False):
        if ours[:5] != theirs[:5] or not theirs.row.items() <= ours.row.items():
            yield f"the log has {theirs!s:.400} in place of {ours!s:.400}"
            return
    owed = sum(change.lsn > load for change in committed)
    if not owed <= len(found) <= len(committed):
        yield f"the log has {len(found)} changes, and is owed {owed} of {len(committed)}"
