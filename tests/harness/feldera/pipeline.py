"""The API of one pipeline, apart from HTTP itself."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from harness.feldera.engine import ApiError, Behaviour, Engine
from harness.feldera.program import NAME, Name, parse_program
from harness.feldera.table import ParseError, Table
from harness.feldera.values import dump_json

SELECT = re.compile(rf"SELECT (.+) FROM ({NAME})", re.DOTALL)


class Pipeline:
    def __init__(self, name: str, sql: str) -> None:
        self.name = name
        self.sql = sql
        self.behaviour = Behaviour()
        self.requests: Counter[str] = Counter()
        # Requests for one table that overlapped, which Feldera would interleave.
        self.overlaps = 0
        # The next queries that list rows go wrong in these ways: error, cut, short or refuse.
        self.query_faults: list[str] = []
        self._engine: Engine | None = None
        self._feeding: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def engine(self) -> Engine:
        if (engine := self._engine) is None:
            raise ApiError(503, "PipelineInteractionNotDeployed")
        return engine

    def start(self, checkpoint: dict[str, Any] | None = None) -> None:
        """Also restarts. The tables are then empty, and requests go on succeeding."""
        fresh = Engine(parse_program(self.sql), self.behaviour)
        for name, rows in (checkpoint or {}).items():
            fresh.tables[name].keyed = dict(rows)
        previous, self._engine = self._engine, fresh
        if previous:
            previous.stop()

    def stop(self) -> None:
        previous, self._engine = self._engine, None
        if previous:
            previous.stop()

    def checkpoint(self) -> dict[str, Any]:
        with self.engine.lock:
            return {name: dict(table.keyed) for name, table in self.engine.tables.items()}

    def describe(self) -> dict[str, Any]:
        inputs = [table.describe() for table in parse_program(self.sql)]
        return {
            "name": self.name,
            "program_status": "Success",
            "program_info": {"schema": {"inputs": inputs, "outputs": []}},
            "deployment_status": "Running" if self._engine else "Stopped",
            "storage_status": "InUse" if self._engine else "Cleared",
        }

    def ingress(self, spelled: str, parameters: dict[str, str], body: bytes) -> dict[str, str]:
        engine = self.engine
        table = engine.tables.get(Name.parse(spelled).text)
        if table is None:
            raise ApiError(404, "ConfigError.UnknownInputStream")
        if parameters.get("format") != "json" or parameters.get("array") != "true":
            raise ApiError(400, "InvalidParam", "the double takes only JSON arrays")
        with self._feeding_table(table):
            try:
                events = json.loads(body, parse_float=Decimal, parse_constant=int)
                changes = [change for event in events for change in table.parse(event)]
            except (ParseError, ValueError, TypeError) as error:
                found = (
                    vars(error) if isinstance(error, ParseError) else {"description": str(error)}
                )
                details = {"num_errors": 1, "errors": [found | {"invalid_text": body.decode()}]}
                raise ApiError(400, "ParseErrors", details) from error
            return {"token": engine.enqueue(f"{spelled} {parameters}", table, [changes])}

    @contextmanager
    def _feeding_table(self, table: Table) -> Iterator[None]:
        name = table.definition.name.text
        with self._lock:
            self.overlaps += self._feeding[name]
            self._feeding[name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._feeding[name] -= 1

    def query(self, sql: str) -> Iterator[bytes | None]:
        """Chunks of the reply. None means that the connection is cut."""
        match = SELECT.fullmatch(sql)
        table = self.engine.tables.get(Name.parse(match[2]).text) if match else None
        if not match or not table or not (table.definition.key or table.definition.materialized):
            raise ApiError(400, "AdHocQueryError")
        with self.engine.lock:
            rows = table.rows()
        if match[1].lower() == "count(*)":
            return iter([b'{"count(*)":%d}\n' % len(rows)])

        names = [Name.parse(name).text for name in re.findall(NAME, match[1])] or table.names
        fault = self.query_faults.pop(0) if self.query_faults else None
        if fault == "refuse" or set(names) - set(table.names):
            raise ApiError(400, "AdHocQueryError")
        columns = {name: table.names.index(name) for name in names}

        def chunks() -> Iterator[bytes | None]:
            sent = rows[: len(rows) // 2] if fault else rows
            for start in range(0, len(sent), 1000):
                objects = (
                    {n: row[i] for n, i in columns.items()} for row in sent[start : start + 1000]
                )
                yield "".join(dump_json(row) + "\n" for row in objects).encode()
            if fault in ("error", "cut"):
                yield b'{"error":"out of memory"}' if fault == "error" else None

        return chunks()
