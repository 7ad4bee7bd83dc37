"""The earlier names that hiding rules follow outlive the stream."""

import pytest

from harness.waiting import wait_until


@pytest.fixture
def hiding(pipeline, t):
    t.insert_one({"_id": 1, "ssn": "marker"})
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [{"tables": ["t"], "exclude": ["document.ssn"]}]
    pipeline.catch_up()


def assert_a_new_log_gets_only_what_is_open(pipeline, collection):
    pipeline.log_dir = pipeline.directory / f"log-{collection}"
    pipeline.sink["url"] = f"file:log-{collection}"
    pipeline.catch_up()
    assert [(e["table"], e["new"]["document"]) for e in pipeline.events if e["op"] == "read"] == [
        (collection, {"_id": 1})
    ]


@pytest.mark.parametrize("has_run_since", [True, False])
def test_earlier_names_outlive_drops(db, t, pipeline, hiding, has_run_since):
    t.rename("people")
    db.store.create_collection("t")
    if has_run_since:
        pipeline.catch_up()
    pipeline.command("drop").wait()
    pipeline.command("drop").wait()
    assert not pipeline.state_file.exists()
    assert_a_new_log_gets_only_what_is_open(pipeline, "people")
    pipeline.command("drop").wait()
    db["people"].rename("members")
    assert_a_new_log_gets_only_what_is_open(pipeline, "members")


def test_check_and_tail_know_the_names_that_a_drop_kept(db, t, pipeline, hiding):
    t.rename("people")
    pipeline.command("drop").wait()
    pipeline.command("check").wait()
    tail = pipeline.command("tail")
    wait_until(lambda: db["people"].insert_one({"ssn": "marker"}) and tail.events)
    assert "marker" not in str(tail.stop().events)


def test_drop_keeps_nothing_if_nothing_was_renamed(pipeline, hiding):
    pipeline.command("drop").wait()
    assert not pipeline.state_file.with_name("columns.json").exists()
