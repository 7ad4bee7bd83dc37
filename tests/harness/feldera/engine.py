"""One run of a pipeline's process. Input is applied late, in steps, and one table at a time."""

import base64
import json
import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.feldera.program import TableDefinition
from harness.feldera.table import Change, Table

RECORDS_PER_STEP = 10_000
MOST_QUEUED_RECORDS = 100_000


class ApiError(Exception):
    def __init__(self, status: int, code: str, details: Any = None, message: str = "") -> None:
        self.status = status
        message = message or f"{code} from the double"
        self.body = {"message": message, "error_code": code, "details": details}


@dataclass
class Queue:
    """Counts are of records."""

    table: Table
    units: deque[tuple[float, list[Change]]] = field(default_factory=deque)
    received: int = 0
    taken: int = 0
    complete: int = 0


@dataclass
class Behaviour:
    """Tests change these at any time."""

    delay: float = 0.002
    paused: bool = False
    # Input is accepted, and never taken.
    stalled: bool = False
    # It steps all the time, as under a view over NOW(), and each step is a commit in progress.
    busy: bool = False
    # How long the commit of a transaction takes, in seconds.
    commit_time: float = 0
    # Tokens read complete once a commit has begun, as they may when an output detaches.
    early_tokens: bool = False
    # Called with the tables whenever what views see has changed.
    observer: Callable[[dict[str, Table]], None] | None = None


class Engine:
    def __init__(
        self, definitions: list[TableDefinition], behaviour: Behaviour, resumed: bool
    ) -> None:
        self._resumed = resumed
        self.incarnation = str(uuid.uuid4())
        self.behaviour = behaviour
        self.tables = {definition.name.text: Table(definition) for definition in definitions}
        self.lock = threading.Condition()
        self.transactions_started = 0
        self._queues: dict[str, Queue] = {}
        self._steps = 0
        # Ordinary steps take transaction ids too.
        self._last_id = 0
        self._open_id: int | None = None
        self._open_has_stepped = False
        self._committing_id: int | None = None
        self._commit_ends = 0.0
        self._held_back: list[tuple[Table, list[Change]]] = []
        self._stopped = False
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def stop(self) -> None:
        with self.lock:
            self._stopped = True
            self.lock.notify_all()
        self._thread.join()

    @property
    def in_transaction(self) -> bool:
        return self._open_id is not None

    @property
    def held_back(self) -> int:
        """Records inside the open transaction."""
        return sum(len(changes) for _, changes in self._held_back)

    @property
    def queued(self) -> int:
        return sum(queue.received - queue.taken for queue in list(self._queues.values()))

    def enqueue(self, endpoint: str, table: Table, units: list[list[Change]]) -> str:
        with self.lock:
            queue = self._queues.setdefault(endpoint, Queue(table))
            while self.behaviour.paused or queue.received - queue.taken >= MOST_QUEUED_RECORDS:
                if self._stopped:
                    break
                self.lock.wait(0.01)
            if self._stopped:
                raise ApiError(410, "Terminating")
            for changes in units:
                queue.units.append((time.monotonic(), changes))
                queue.received += len(changes)
            content = json.dumps({"u": self.incarnation, "e": endpoint, "c": queue.received})
        # Tokens are opaque, so these hold characters that a URL must escape.
        return "+&=" + base64.b64encode(content.encode()).decode()

    def completion(self, token: str) -> dict[str, Any]:
        try:
            content = json.loads(base64.b64decode(token.split("+&=", 1)[1], validate=True))
        except (ValueError, IndexError) as error:
            raise ApiError(400, "InvalidParam") from error
        if content["u"] != self.incarnation:
            raise ApiError(410, "PipelineRestarted")
        with self.lock:
            queue = self._queues[content["e"]]
            return {
                "status": "complete" if queue.complete >= content["c"] else "inprogress",
                "step": self._steps if queue.taken >= content["c"] else None,
            }

    def start_transaction(self) -> int:
        """Also while the last one commits."""
        with self.lock:
            if self._open_id:
                raise ApiError(409, "TransactionInProgress")
            self.transactions_started += 1
            self._last_id += 1
            self._open_id, self._open_has_stepped = self._last_id, False
            return self._open_id

    def commit_transaction(self) -> None:
        with self.lock:
            if not self._open_id:
                raise ApiError(400, "NoTransactionInProgress")
            self._committing_id, self._open_id = self._open_id, None
            self._commit_ends = time.monotonic() + self.behaviour.commit_time
            # A commit takes one more step's worth, and does not wait for the rest.
            if not self.behaviour.stalled:
                self._take_input()

    def metrics(self) -> dict[str, Any]:
        with self.lock:
            status, current = self._transaction()
            return {
                "state": "Paused" if self.behaviour.paused else "Running",
                "incarnation_uuid": self.incarnation,
                "start_time": 2,
                "initial_start_time": 1 if self._resumed else 2,
                "total_initiated_steps": self._steps,
                "transaction_status": status,
                "transaction_id": current,
                "transaction_initiators": {
                    "transaction_id": self._open_id,
                    "initiated_by_api": "Started" if self._open_id else None,
                    "initiated_by_connectors": {},
                },
            }

    def inputs(self) -> list[dict[str, Any]]:
        with self.lock:
            return [
                {"endpoint_name": name, "metrics": {"total_records": queue.received}}
                for name, queue in self._queues.items()
            ]

    def _transaction(self) -> tuple[str, int]:
        if self._committing_id:
            return "CommitInProgress", self._committing_id
        if self._open_id:
            status = "TransactionInProgress" if self._open_has_stepped else "NoTransaction"
            return status, self._open_id
        return ("CommitInProgress", self._last_id) if self.behaviour.busy else ("NoTransaction", 0)

    def _run(self) -> None:
        with self.lock:
            while not self._stopped:
                if not self.behaviour.stalled:
                    self._step()
                self.lock.wait(0.002)

    def _step(self) -> None:
        self._steps += 1
        if self._committing_id:
            if time.monotonic() >= self._commit_ends:
                self._publish()
            elif self.behaviour.early_tokens:
                self._complete_tokens()
        elif self._open_id:
            self._open_has_stepped |= self._take_input()
        elif self._take_input() or self.behaviour.busy:
            self._publish()

    def _take_input(self) -> bool:
        due = time.monotonic() - self.behaviour.delay
        ready = [
            queue for queue in self._queues.values() if queue.units and queue.units[0][0] <= due
        ]
        if ready:
            queue = random.choice(ready)
            limit = queue.taken + RECORDS_PER_STEP
            while queue.units and queue.units[0][0] <= due and queue.taken < limit:
                _, changes = queue.units.popleft()
                queue.taken += len(changes)
                self._held_back.append((queue.table, changes))
        return bool(ready)

    def _publish(self) -> None:
        self._committing_id = None
        self._last_id += 1
        for table, changes in self._held_back:
            table.apply(changes)
        for table in {table for table, _ in self._held_back}:
            table.end_step()
        if self._held_back and self.behaviour.observer:
            self.behaviour.observer(self.tables)
        self._held_back.clear()
        self._complete_tokens()

    def _complete_tokens(self) -> None:
        for queue in self._queues.values():
            queue.complete = queue.taken
