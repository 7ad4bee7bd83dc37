"""Each scenario runs twice. With the unsafe setting, the comparison must catch the loss."""

import pytest

from harness.waiting import wait_until
from support.compare import differences
from support.pipeline import parse_lines
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")


@pytest.mark.parametrize(("ack", "lost"), [("durable", 0), ("accepted", 10)])
def test_a_power_cut_loses_rows_only_if_acceptance_is_confirmed(db, pipeline, disk, ack, lost):
    pipeline.config["unsafe"] = {"ack": ack}
    pipeline.server_settings(wal_sender_timeout="2s")
    process = pipeline.stream()
    disk.stall()
    db.sql("INSERT INTO t SELECT generate_series(1, 10)")
    wait_until(lambda: len(pipeline.events) == 10)
    db.wait_confirmed() if lost else db.wait_received()
    process.kill()
    disk.cut_power()

    pipeline.catch_up()
    # The loss is noticed and the rows are read again, but the changes are gone.
    assert sum(event["op"] == "insert" for event in pipeline.events) == 10 - lost
    assert ("UNSAFE" in process.log) == bool(lost)


@pytest.mark.parametrize(("snapshot", "lost"), [("consistent", 0), ("inconsistent", 2)])
def test_writes_during_a_load_are_lost_only_if_the_slot_comes_after(
    db, pipeline, pipe, snapshot, lost
):
    db.sql("INSERT INTO t SELECT g, repeat('x', 100) FROM generate_series(1, 5000) g")
    pipeline.config["unsafe"] = {"snapshot": snapshot}
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.start("--until", "now", stdout=writer)
    writer.close()

    # The load cannot end until we read the rest.
    first = reader.read(100)
    db.sql("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (0)")
    events = parse_lines(first + reader.readall())
    process.wait()

    events += pipeline.catch_up().events
    assert len(differences(db, "t", replay(events)["t"])) == lost
    assert ("UNSAFE" in process.log) == bool(lost)
