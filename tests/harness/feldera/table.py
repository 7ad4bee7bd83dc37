"""One input table: how events are parsed, and what they do."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness.feldera.program import TableDefinition
from harness.feldera.values import reader_for

Row = tuple[Any, ...]
# A verb, the key, and the row or for an update the columns to patch by index.
Change = tuple[str, Row, Any]
VERBS = ("delete", "insert", "update")


class ParseError(Exception):
    def __init__(self, field: str | None, description: str) -> None:
        self.field = field
        self.description = description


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
            index = self._index.get(name)
            if index is None and (index := self._match_other_case(name)) is None:
                continue  # Unknown columns are ignored without a word.
            if verb == "delete" and self._key and index not in self._key:
                continue
            try:
                values[index] = self._readers[index](value)
            except (ValueError, ArithmeticError, TypeError) as error:
                raise ParseError(name, str(error)) from error
        return values

    def _match_other_case(self, name: str) -> int | None:
        for index, field in enumerate(self.definition.fields):
            if field.name.text.lower() == name.lower():
                if field.name.quoted:
                    raise ParseError(name, "wrong case for a quoted column")
                return index
        return None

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
            if not self._key:
                self.weights[row] += 1 if verb == "insert" else -1
            elif verb == "insert":
                self.keyed[key] = row
            elif verb == "delete":
                self.keyed.pop(key, None)
            elif key in self.keyed:
                self.keyed[key] = tuple(row.get(i, old) for i, old in enumerate(self.keyed[key]))
