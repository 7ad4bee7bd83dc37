"""Checks the double's URLs and replies by driving it with Feldera's own Python client."""

from decimal import Decimal

import pytest

from harness.feldera.server import FelderaDouble
from harness.waiting import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PROGRAM = """CREATE TABLE "Keyed" (id INTEGER NOT NULL PRIMARY KEY, amount DECIMAL(4, 1),
                                  at TIMESTAMP, note VARCHAR DEFAULT 'd');
             CREATE TABLE loose (v INTEGER) WITH ('materialized' = 'true');"""


class Driver:
    def __init__(self, server):
        # Slow to import, and only these tests need it.
        from feldera import FelderaClient

        self.double = server.deploy("p", PROGRAM)
        self.client = FelderaClient(server.url, api_key="apikey:k")

    def push(self, *events, table='"Keyed"', wait=True):
        options = {"array": True, "update_format": "insert_delete", "wait": wait}
        return self.client.push_to_pipeline("p", table, "json", list(events), **options)

    def rows(self, table='"Keyed"'):
        return list(self.client.query_as_json("p", f"SELECT * FROM {table}"))


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with FelderaDouble("apikey:k") as server:
        yield Driver(server)


def test_the_client_reads_the_schema_and_the_stats(driver):
    from feldera.enums import PipelineFieldSelector
    from feldera.stats import GlobalPipelineMetrics

    tables = driver.client.get_pipeline("p", PipelineFieldSelector.ALL).tables
    assert [(t.name, t.case_sensitive) for t in tables] == [("Keyed", True), ("loose", False)]
    stats = driver.client.get_pipeline_stats("p")["global_metrics"]
    assert (
        str(GlobalPipelineMetrics.from_dict(stats).incarnation_uuid)
        == driver.double.engine.incarnation
    )


def test_the_double_is_as_silent_as_feldera(driver):
    driver.push({"insert": {"id": 1, "AMOUNT": "1.29", "misspelt": 1, "note": "mine"}})
    driver.push({"update": {"id": 1}}, {"update": {"id": 2}}, {"delete": {"id": 3}})
    assert driver.rows() == [{"id": 1, "amount": Decimal("1.2"), "at": None, "note": "d"}]
    driver.push({"insert": {"v": 1}}, {"insert": {"v": 1}}, {"delete": {"v": 1}}, table="LOOSE")
    assert driver.rows("loose") == [{"v": 1}]


@pytest.mark.parametrize(
    "bad", [{"id": "1"}, {"id": 2**31}, {"amount": "1000"}, {"at": "2026-01-02 03:04:05+00"}]
)
def test_one_bad_value_rejects_the_whole_array(driver, bad):
    from feldera.rest.errors import FelderaAPIError

    with pytest.raises(FelderaAPIError, match="ParseErrors"):
        driver.push({"insert": {"id": 5}}, {"insert": {"id": 1} | bad})
    driver.push({"delete": {"id": 9}})
    assert driver.rows() == []


def test_a_transaction_holds_back_rows_and_tokens_until_its_commit(driver):
    transaction = driver.client.start_transaction("p")
    token = driver.push({"insert": {"id": 1}}, wait=False)
    wait_until(lambda: driver.client.completion_status("p", token)["step"])
    assert not driver.client.completion_token_processed("p", token)
    assert driver.rows() == []
    driver.client.commit_transaction("p", transaction, poll_interval_s=0.01)
    assert driver.client.completion_token_processed("p", token)
    assert len(driver.rows()) == 1
