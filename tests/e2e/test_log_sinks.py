"""The file and stdout sinks."""

import json
import os
import resource
import shutil
from pathlib import Path

import pytest

from harness.waiting import wait_until
from support.compare import assert_equal_to_source, differences
from support.pipeline import parse_lines, read_log
from support.replay import replay

pytestmark = pytest.mark.usefixtures("t")

AFTER_SEND = {"TIDEMARK_CRASH_AT": "after-send"}


def insert(db, first, last):
    db.sql(f"INSERT INTO t SELECT generate_series({first}, {last})")


def ids(events):
    return [event["new"]["id"] for event in events]


def segments(pipeline):
    return sorted(pipeline.log_dir.glob("*.jsonl"))


@pytest.mark.parametrize("damage", ["torn line", "lost line end", "zeros"])
def test_a_damaged_end_is_repaired_and_sent_again(db, pipeline, damage):
    pipeline.catch_up()
    insert(db, 1, 5)
    pipeline.catch_up(70, env=AFTER_SEND)
    (segment,) = segments(pipeline)
    whole = segment.read_bytes()
    damaged = {
        "torn line": whole[:-40],
        "lost line end": whole[:-1],
        "zeros": whole[:200] + bytes(100) + whole[300:],
    }
    segment.write_bytes(damaged[damage])
    assert "torn end" in pipeline.catch_up().log
    assert segment.read_bytes() == whole


def test_what_a_killed_process_wrote_is_synced_before_it_counts_as_held(db, pipeline, disk):
    process = pipeline.stream()
    disk.stall()
    insert(db, 1, 5)
    wait_until(lambda: pipeline.events)
    process.kill()
    disk.heal()
    pipeline.catch_up()
    disk.cut_power()
    assert ids(pipeline.events) == [1, 2, 3, 4, 5]


def test_segments_rotate_and_carry_the_position_when_old_ones_go(db, pipeline):
    pipeline.sink["segment_size"] = "2KiB"
    pipeline.config["batch"] = {"max_rows": 50}
    pipeline.catch_up()
    insert(db, 1, 100)
    pipeline.catch_up(70, env=AFTER_SEND)
    assert all(path.stat().st_size < 2300 for path in segments(pipeline))

    # As if the crash had come just after a rotation, and a reader had taken the older segments.
    os.truncate(segments(pipeline)[-1], 0)
    taken = pipeline.events
    for path in segments(pipeline)[:-1]:
        path.unlink()
    pipeline.catch_up()
    assert len(taken) > 30
    assert ids(taken + pipeline.events) == list(range(1, 101))


def test_retention_by_size_keeps_the_newest_segments(db, pipeline):
    pipeline.sink.update(segment_size="2KiB", retention_size="10KiB")
    pipeline.catch_up()
    insert(db, 1, 500)
    pipeline.catch_up()
    assert 7000 < len(read_log(pipeline.log_dir)) <= 10240
    kept = ids(pipeline.events)
    assert kept == list(range(501 - len(kept), 501))


def test_retention_by_age_works_while_idle_and_spares_the_open_segment(db, pipeline):
    pipeline.sink.update(segment_size="2KiB", retention_age="1s")
    pipeline.stream()
    insert(db, 1, 100)
    db.wait_confirmed()
    wait_until(lambda: len(segments(pipeline)) == 1)
    assert ids(pipeline.events)[-1] == 100


@pytest.mark.parametrize("loss", ["deleted", "restored from a backup"])
def test_a_log_that_lost_confirmed_events_is_loaded_again(db, pipeline, tmp_path, loss):
    insert(db, 1, 2)
    pipeline.catch_up()
    shutil.copytree(pipeline.log_dir, tmp_path / "backup")
    db.sql("UPDATE t SET id = 3 WHERE id = 1")
    pipeline.catch_up()
    shutil.rmtree(pipeline.log_dir)
    if loss != "deleted":
        (tmp_path / "backup").rename(pipeline.log_dir)
    assert "has lost data" in pipeline.catch_up().log
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


def test_a_log_that_lost_only_loaded_rows_is_loaded_again(db, pipeline):
    insert(db, 1, 2)
    pipeline.catch_up()
    segments(pipeline)[-1].unlink()
    pipeline.catch_up()
    assert_equal_to_source(db, "t", replay(pipeline.events)["t"])


def test_a_crash_inside_a_rotation_loses_and_repeats_nothing(db, pipeline):
    pipeline.sink["segment_size"] = "2KiB"
    pipeline.catch_up()
    insert(db, 1, 5)
    pipeline.catch_up(70, env=AFTER_SEND)
    (pipeline.log_dir / "0000000002.jsonl").touch()
    insert(db, 6, 50)
    pipeline.catch_up()
    assert ids(pipeline.events) == list(range(1, 51))


def test_a_log_deleted_while_running_is_loaded_again(db, pipeline):
    insert(db, 1, 2)
    pipeline.stream()
    shutil.rmtree(pipeline.log_dir)
    insert(db, 3, 3)
    wait_until(lambda: not differences(db, "t", replay(pipeline.events)["t"]), "a whole log")


def test_a_directory_with_other_contents_is_left_alone(db, pipeline):
    pipeline.log_dir.mkdir()
    stranger = pipeline.log_dir / "mine.jsonl"
    stranger.write_text("no line end")
    assert "mine.jsonl" in pipeline.refusal()
    assert stranger.read_text() == "no line end"

    stranger.unlink()
    pipeline.catch_up()
    segments(pipeline)[0].write_text('{"mine": true}\n')
    assert "line 1 of" in pipeline.refusal()
    pipeline.config["name"] = "other"
    assert "log of pipeline default" in pipeline.refusal()


def test_a_log_in_format_one_opens(db, pipeline):
    """Released logs must keep opening, so these two texts never change."""
    manifest = """{"format": 1, "pipeline": "default", "log_id": "a", "segment": 2,
                   "epoch": {"number": 3, "id": "b"}, "position_before": "FF/0:2"}"""
    line = (
        '{"op":"insert","schema":"public","table":"t","key":{"id":9},"old":null,"new":{"id":9},'
        '"lsn":"FF/8","seq":1,"xid":7,"time":"2026-01-02T03:04:05.120000Z"}\n'
    )
    pipeline.log_dir.mkdir()
    (pipeline.log_dir / "manifest.json").write_text(manifest)
    (pipeline.log_dir / "0000000002.jsonl").write_text(line)
    pipeline.catch_up()
    insert(db, 1, 1)
    pipeline.catch_up()
    assert [event["op"] for event in pipeline.events] == ["insert", "truncate", "insert"]
    assert json.loads((pipeline.log_dir / "manifest.json").read_text())["epoch"]["number"] == 4


@pytest.mark.parametrize("fault", ["full disk", "failed sync"])
def test_a_failing_disk_is_a_clear_error_with_nothing_confirmed(db, pipeline, disk, fault):
    pipeline.catch_up()
    insert(db, 1, 1000)
    if fault == "full disk":
        with pipeline.steady_batches():
            assert "free space" in pipeline.catch_up(1, prefix=["prlimit", "--fsize=50000"]).log
    else:
        disk.fail()
        assert "cannot sync" in pipeline.refusal()
    assert read_log(pipeline.log_dir) == b""
    disk.heal()
    pipeline.catch_up()
    assert ids(pipeline.events) == list(range(1, 1001))


def test_a_sync_that_failed_in_the_background_is_not_hidden_by_the_next(db, pipeline, disk):
    pipeline.catch_up()
    pipeline.config["batch"] = {"max_bytes": "8MiB"}
    db.sql("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 6000) g")
    disk.fail(once=True)
    assert "cannot sync" in pipeline.refusal()
    assert read_log(pipeline.log_dir) == b""
    pipeline.catch_up()
    assert ids(pipeline.events) == list(range(1, 6001))


def test_stdout_on_a_full_disk_confirms_nothing(db, pipeline):
    pipeline.sink["url"] = "stdout:"
    pipeline.catch_up()
    insert(db, 1, 3)
    with Path("/dev/full").open("wb") as full:
        assert "No space left" in pipeline.catch_up(1, stdout=full).log
    assert ids(pipeline.catch_up().events) == [1, 2, 3]


def test_a_line_that_a_full_disk_cut_short_is_finished_first(db, pipeline):
    pipeline.sink["url"] = "stdout:"
    pipeline.catch_up()
    insert(db, 1, 1000)
    process = pipeline.start(prefix=["prlimit", "--fsize=50001:unlimited"])
    process.wait_for_sink_error("stdout")
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    pipeline.command("resume").wait()
    db.wait_confirmed()
    assert set(ids(process.stop().events)) == set(range(1, 1001))


@pytest.mark.parametrize("closed", ["before the write", "with the events unread"])
def test_a_closed_pipe_confirms_nothing(db, pipeline, pipe, closed):
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.stream(stdout=writer)
    if closed == "before the write":
        reader.close()
    insert(db, 1, 3)
    if not reader.closed:
        reader.read(1)
        reader.close()
    assert "Broken pipe" in process.wait(1).log
    assert ids(pipeline.catch_up().events) == [1, 2, 3]


def test_a_reconnect_never_leaves_half_a_line_in_a_pipe(db, pipeline, pipe):
    pipeline.sink["url"] = "stdout:"
    reader, writer = pipe
    process = pipeline.stream(stdout=writer)
    writer.close()
    db.sql("INSERT INTO t VALUES (1, repeat('x', 500000))")
    output = reader.read(1)
    with process.reconnecting():
        db.sql("SELECT pg_terminate_backend(%s)", db.slot("active_pid"))
    insert(db, 2, 2)
    while output.count(b"\n") < 2:
        output += os.read(reader.fileno(), 1 << 16)
    assert ids(parse_lines(output)) == [1, 2]
