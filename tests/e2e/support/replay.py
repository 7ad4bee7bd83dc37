"""What a consumer of the event log would end up holding."""

from collections import defaultdict

from support.database import lsn_number


def position(event):
    return None if event["seq"] is None else (lsn_number(event["lsn"]), event["seq"])


def without_repeats(events):
    """Drops what an at-least-once sink sent again, as the docs tell consumers to."""
    highest = (0, 0)
    for event in events:
        if (place := position(event)) is not None:
            if place <= highest:
                continue
            highest = place
        yield event


def repeated_positions(events):
    return len(events) - len(list(without_repeats(events)))


class EventLog:
    """A sink that keeps one sequence of events. Its `events()` gives them without repeats."""

    def rows(self, table, by_key=False):
        return replay(self.events(), by_key)[table]


def replay(events, by_key=False):
    """Rows by table. A change that does not fit them is kept as a row that matches nothing, unless
    changes are taken `by_key`, as they must be after a backfill or a resumed load."""
    tables = defaultdict(lambda: defaultdict(list))
    for event in events:
        if event["table"] is None:
            continue
        rows = tables[event["table"]]
        if event["op"] == "truncate":
            rows.clear()
            continue
        before = {}
        if event["op"] in ("update", "delete"):
            holders = rows[_identity(event, event["old"] or event["new"])]
            if holders:
                before = holders.pop()
            elif not by_key:
                rows["misfits"].append({"change to a missing row": event})
        if event["op"] != "delete":
            after = {name: before.get(name) for name in event.get("unchanged", [])} | event["new"]
            holders = rows[_identity(event, after)]
            if by_key and event["key"]:
                holders.clear()
            holders.append(after)
    return defaultdict(
        list,
        {name: [row for group in rows.values() for row in group] for name, rows in tables.items()},
    )


def _identity(event, row):
    return repr([row[name] for name in event["key"] or sorted(row)])
