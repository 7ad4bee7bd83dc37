"""One input table: how events are parsed, and what they do."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from harness.feldera.program import TableDefinition
from harness.feldera.values import reader_for

Row = tuple[Any, ...]
# A verb, the key, and the row or for an update the columns to patch by index.
Change = tuple[str, Row, Any]
SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}
VERBS = ("delete", "insert", "update")


class ParseError(Exception):
    def __init__(self, field: str | None, description: str) -> None:
        self.field = field
        self.description = description


def _lateness(text: str) -> float:
    """In seconds, if it is an interval."""
    if not text.startswith("INTERVAL"):
        return float(text)
    _, amount, unit = text.split()
    return int(amount.strip("'")) * SECONDS[unit.removesuffix("S")]


def _moment(value: Any) -> float:
    if isinstance(value, str):
        return datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()
    return float(value)


class Table:
    def __init__(self, definition: TableDefinition) -> None:
        self.definition = definition
        self.names = [field.name.text for field in definition.fields]
        self._readers = [reader_for(field.type) for field in definition.fields]
        self._index = {name: i for i, name in enumerate(self.names)}
        self._key = [self._index[name] for name in self.names if name in definition.key]
        self._defaults = {
            i: self._readers[i](json.loads(field.default.replace("'", '"')))
            for i, field in enumerate(definition.fields)
            if field.default
        }
        self.keyed: dict[Row, Row] = {}
        # Without a key, a row has a weight, which a stray delete makes negative.
        self.weights: Counter[Row] = Counter()
        # Views over an append_only table never see a row go.
        self.appended: set[Row] = set()
        self._lateness = {
            i: _lateness(field.lateness)
            for i, field in enumerate(definition.fields)
            if field.lateness
        }
        self._waterlines = dict.fromkeys(self._lateness, float("-inf"))
        # A name is compared with the columns in turn and in any case, so the first twin wins.
        self._first_twin = {name.lower(): i for name, i in reversed(self._index.items())}

    def rows(self) -> list[Row]:
        return list(self.keyed.values() if self._key else self.weights.elements())

    def parse(self, event: Any) -> Iterator[Change]:
        if not isinstance(event, dict) or set(event) - {*VERBS, "table"}:
            raise ParseError(None, "not an insert, delete or update")
        for verb in VERBS:
            if verb in event:
                yield self._parse_change(verb, self._read(event[verb], verb))

    def _read(self, row: dict[str, Any], verb: str) -> dict[int, Any]:
        values = {}
        for name, value in row.items():
            index = self._first_twin.get(name.lower())
            if index is None:
                continue  # Unknown columns are ignored without a word.
            if name != self.names[index] and self.definition.fields[index].name.quoted:
                raise ParseError(None, "incorrect case-sensitive field name")
            if verb == "delete" and self._key and index not in self._key:
                continue
            try:
                values[index] = self._readers[index](value)
            except (ValueError, ArithmeticError, TypeError) as error:
                raise ParseError(name, str(error)) from error
        return values

    def _parse_change(self, verb: str, values: dict[int, Any]) -> Change:
        if verb == "update" and not self._key:
            raise ParseError(None, "update needs a primary key")
        needs_whole_row = verb == "insert" or not self._key
        # Even an update writes the default of a column that it omits.
        values = self._defaults | values
        for index in range(len(self.names)) if needs_whole_row else self._key:
            if index not in values and not self.definition.fields[index].type.nullable:
                raise ParseError(self.names[index], "missing field")
        row = tuple(map(values.get, range(len(self.names)))) if needs_whole_row else values
        return verb, tuple(values[index] for index in self._key), row

    def apply(self, changes: list[Change]) -> None:
        for verb, key, row in changes:
            if self._lateness and self._is_late(self.keyed.get(key), verb == "insert" and row):
                continue
            if not self._key:
                self.weights[row] += 1 if verb == "insert" else -1
            elif verb == "insert":
                self.keyed[key] = row
            elif verb == "delete":
                self.keyed.pop(key, None)
            elif key in self.keyed:
                self.keyed[key] = tuple(row.get(i, old) for i, old in enumerate(self.keyed[key]))

    def end_step(self) -> None:
        if self.definition.has("append_only"):
            self.appended.update(self.rows())
        for index, lateness in self._lateness.items():
            moments = (_moment(row[index]) for row in self.rows() if row[index] is not None)
            latest = max(moments, default=float("-inf"))
            self._waterlines[index] = max(self._waterlines[index], latest - lateness)

    def _is_late(self, *rows: Any) -> bool:
        return any(
            row and row[index] is not None and _moment(row[index]) < waterline
            for row in rows
            for index, waterline in self._waterlines.items()
        )
