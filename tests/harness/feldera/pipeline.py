"""The API of one pipeline, apart from HTTP itself."""

import json
import re
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

from harness.feldera.engine import ApiError, Behaviour, Engine
from harness.feldera.program import NAME, Name, SqlError, parse_program
from harness.feldera.table import Change, ParseError, Table
from harness.feldera.values import dump_json

SELECT = re.compile(rf"SELECT (.+) FROM ({NAME})", re.DOTALL)

EVENT_START = re.compile(r'[\s\[,}]*\{\s*"\w+"\s*:\s*')


def _row_as_written(body: str, event_number: int) -> str:
    start = end = 0
    for _ in range(event_number + 1):
        if not (match := EVENT_START.match(body, end)):
            return body
        start = match.end()
        _, end = json.JSONDecoder().raw_decode(body, start)
    return body[start:end]


def _parse_events(table: Table, body: str) -> list[Change]:
    changes: list[Change] = []
    number = 0
    try:
        for event in json.loads(body, parse_float=Decimal, parse_constant=int):
            changes += table.parse(event)
            number += 1
    except ParseError as error:
        found = vars(error) | {"invalid_text": _row_as_written(body, number)}
    except (ValueError, TypeError) as error:
        found = {"description": str(error), "invalid_text": body}
    else:
        return changes
    raise ApiError(400, "ParseErrors", {"num_errors": 1, "errors": [found]})


class Pipeline:
    def __init__(self, name: str, sql: str) -> None:
        self.name = name
        self.sql = sql
        self.behaviour = Behaviour()
        self.requests: Counter[str] = Counter()
        # Requests for one table that overlapped, which Feldera would interleave.
        self.overlaps = 0
        # The next queries that list rows go wrong in these ways: error, cut, short, refuse,
        # exhausted or endless.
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
        fresh = Engine(parse_program(self.sql), self.behaviour, resumed=checkpoint is not None)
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
        try:
            inputs = [table.describe() for table in parse_program(self.sql)]
            program: dict[str, Any] = {
                "program_status": "Success",
                "program_info": {"schema": {"inputs": inputs, "outputs": []}},
            }
        except SqlError as error:
            program = {"program_status": "SqlError", "program_info": None, "messages": [str(error)]}
        return program | {
            "name": self.name,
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
        update_format = parameters.get("update_format", "insert_delete")
        if update_format == "raw":
            body = json.dumps([{"insert": row} for row in json.loads(body)]).encode()
        with self._feeding_table(table):
            changes = _parse_events(table, body.decode())
            endpoint = f"{spelled}.api-ingress-{zlib.crc32(update_format.encode()):016x}"
            return {"token": engine.enqueue(endpoint, table, [changes])}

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
        if not match or not table or not table.definition.queryable:
            raise ApiError(400, "AdHocQueryError")
        with self.engine.lock:
            rows = table.rows()
        if match[1].lower() == "count(*)":
            return iter([b'{"count(*)":%d}\n' % len(rows)])

        names = [Name.parse(name).text for name in re.findall(NAME, match[1])] or table.names
        fault = self.query_faults.pop(0) if self.query_faults else None
        if fault == "exhausted":
            raise ApiError(400, "AdHocQueryError", message="Resources exhausted")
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
            while fault == "endless":
                time.sleep(0.1)
                yield (dump_json({n: rows[0][i] for n, i in columns.items()}) + "\n").encode()
            if fault in ("error", "cut"):
                yield b'{"error":"out of memory"}' if fault == "error" else None

        return chunks()
