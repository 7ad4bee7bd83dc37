"""Audits what the sinks hold at the end."""

import json
from collections import Counter, defaultdict

from soak.sinks import Log
from support.compare import source_rows
from support.replay import position, replay


class Copies:
    def __init__(self, db, tables):
        self.source = {table: source_rows(db, f"SELECT * FROM {table}") for table in tables}
        self.events = Counter()
        self.repeats = Counter()
        self._positions = defaultdict(set)

    def problems(self, name, copy, tables):
        if isinstance(copy, Log):
            held = self._replay(name, copy)
            if copy.exactly_once and self.repeats[name]:
                yield f"{name} holds {self.repeats[name]} duplicates"
        for table in tables:
            expected = self.source[table]
            columns = set(expected[0]) if expected else set()
            if isinstance(copy, Log):
                # A log is not read again for a dropped column.
                found = _only(columns, held[table])
            else:
                found = copy.rows(table)
                if copy.keeps_dropped_columns:
                    found = _only(columns, found)
                if not copy.gains_columns:
                    expected = _only({c for c in columns if not c.startswith("extra")}, expected)
            expected, found = _counted(expected), _counted(found)
            for verb, rows in [("lacks", expected - found), ("should not hold", found - expected)]:
                if rows:
                    yield f"{name} {verb} {rows.total()} rows of {table}, such as {min(rows):.300}"

    def missing_changes(self):
        """Among the logs audited so far, which must agree from where the last of them began."""
        start = max(min(positions) for positions in self._positions.values())
        history = {place for place in set().union(*self._positions.values()) if place >= start}
        for name, positions in self._positions.items():
            if missing := history - positions:
                yield f"{name} lacks {len(missing)} changes, from {min(missing)}"

    def _replay(self, name, log):
        self.events[name] = self.repeats[name] = 0
        held = defaultdict(list)
        for stream in log.streams():
            for table, rows in replay(self._without_repeats(name, stream), by_key=True).items():
                held[table] += rows
        return held

    def _without_repeats(self, name, events):
        highest = (0, 0)
        for event in events:
            self.events[name] += 1
            place = position(event)
            if place and place <= highest:
                self.repeats[name] += 1
            else:
                highest = place or highest
                if place:
                    self._positions[name].add(place)
                yield event


def _only(columns, rows):
    return [{name: row[name] for name in columns & row.keys()} for row in rows]


def _counted(rows):
    """Null counts as absent, since a column that is added without a default rewrites no row."""
    present = ({name: value for name, value in row.items() if value is not None} for row in rows)
    return Counter(json.dumps(row, sort_keys=True) for row in present)
