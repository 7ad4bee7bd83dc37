"""The search sink against a real Elasticsearch, as a user with only the documented privileges."""

import pytest

from harness import elasticsearch
from support.pipeline import CRASHED, crash_at
from support.search import Search, assert_answers_are_right, output_of
from support.services import lacking

pytestmark = pytest.mark.xdist_group("elasticsearch")


@pytest.fixture(scope="module")
def search_server():
    with elasticsearch.Elasticsearch(
        elasticsearch.installation() or lacking(elasticsearch.MISSING)
    ) as server:
        server.call(
            "PUT", "/_cluster/settings", {"persistent": {"action.destructive_requires_name": False}}
        )
        yield server


@pytest.fixture
def search(search_server, pipeline):
    with Search({"pipeline": pipeline, "opensearch": search_server}.get) as search:
        search.sink.update(
            url=f"elasticsearch+{search_server.url}", user="writer", password=elasticsearch.PASSWORD
        )
        yield search


def test_a_load_and_stream_under_writes_and_crashes_give_an_exact_copy(pipeline, workload, search):
    pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", 4))
    with workload.in_background():
        workload.wait_for_more()
        process = pipeline.stream()
        workload.wait_for_more(50)
    workload.db.wait_confirmed()
    process.stop()
    workload.assert_copied_to(search)
    workload.round()
    pipeline.catch_up(CRASHED, env=crash_at("after-send", 2))
    pipeline.catch_up()
    workload.assert_copied_to(search)


def test_ranges_sums_and_sorts_are_right_and_any_json_is_stored(db, pipeline, search):
    assert_answers_are_right(db, pipeline, search)


def test_check_finds_the_login_and_the_privileges_that_run_lacks(t, pipeline, search):
    for user, fix in [("nobody", "user and password"), ("reader", "grant the role")]:
        search.sink["user"] = user
        assert fix in output_of(pipeline.command("check").wait(3))
        assert fix in pipeline.refusal()
    search.sink["user"] = "writer"
    pipeline.command("check").wait()
    pipeline.catch_up()
