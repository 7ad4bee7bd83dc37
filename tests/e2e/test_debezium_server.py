"""An imported application.properties beside the real server. `./dev debezium-server` runs this."""

import os

from harness.debezium import SERVER_JAVA, SERVER_MISSING
from support.differential import CHANGES, WORKLOAD, assert_identical, run_beside_debezium_server
from support.services import lacking

__test__ = "TIDEMARK_DEBEZIUM_SERVER" in os.environ


def test_records_are_identical_to_debezium_servers(db, pipeline, broker):
    if not SERVER_JAVA.exists():
        lacking(SERVER_MISSING)
    db.sql((WORKLOAD / "schema.sql").read_text())
    assert_identical(run_beside_debezium_server(db, pipeline, broker, CHANGES), least=20)
