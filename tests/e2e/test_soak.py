"""Every sink at once, under random faults. See docs/internals/soak.md."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import opensearch
from soak import report
from soak.client import Client
from soak.copies import Copies
from soak.run import Soak
from soak.workload import TABLES
from support.services import lacking

OWN_SERVERS = "TIDEMARK_SOAK_MINUTES" in os.environ
MINUTES = float(os.environ.get("TIDEMARK_SOAK_MINUTES", "1"))
SEED = int(os.environ.get("TIDEMARK_SOAK_SEED", "1"))
LEFT_OUT = os.environ.get("TIDEMARK_SOAK_WITHOUT", "").split(",")

# A short run has no time to make up for a slow recovery.
FEWEST_FAULTS = MINUTES * (10 if MINUTES >= 10 else 5)
FEWEST_TOTALS = MINUTES * 20


@pytest.fixture
def directory():
    """Not under tmp_path, which later runs of pytest clear away."""
    return Path(tempfile.mkdtemp(prefix="tidemark-soak-", dir="/tmp"))


@pytest.mark.long
@pytest.mark.own_server
@pytest.mark.xdist_group("kafka")
@pytest.mark.timeout(MINUTES * 60 + 900)
def test_every_sink_stays_right_through_random_faults(request, db, binaries, directory):
    with Soak(db, binaries, directory, SEED) as soak:
        try:
            add_sinks(soak, request.getfixturevalue)
            print(f"Soaking for {MINUTES:g} min with seed {SEED}, in {directory}")
            soak.run(MINUTES * 60)
            copies = Copies(db, TABLES)
            found = list(problems(soak, copies))
            print("", *report.summary(soak, copies), sep="\n")
            assert not found, "\n".join(found)
            assert_planted_faults_are_caught(soak, copies)
        except BaseException:
            print("", *report.post_mortem(soak), sep="\n")
            raise
    shutil.rmtree(directory)


def add_sinks(soak, fixture):
    soak.sinks.add_those_without_a_jvm(soak.supervisor.outputs)
    if "kafka" not in LEFT_OUT:
        fixture("needs_java")
        soak.sinks.add_kafka(None if OWN_SERVERS else fixture("broker"))
    # The shared one belongs to another worker than the shared broker.
    if OWN_SERVERS and "opensearch" not in LEFT_OUT:
        if not opensearch.installed():
            lacking(opensearch.MISSING)
        soak.sinks.add_search()
    if OWN_SERVERS and "rabbitmq" not in LEFT_OUT:
        soak.sinks.add_rabbitmq()


def problems(soak, copies):
    for name, copy in soak.sinks.copies.items():
        yield from copies.problems(name, copy, soak.pipeline.config["sinks"][name]["tables"])
    yield from copies.missing_changes()
    for name, totals in soak.totals.items():
        yield from (f"{name} showed a total of {total}" for total in totals.wrong[:3])
        if totals.right < FEWEST_TOTALS:
            yield f"only {totals.right} totals were checked in {name}"
    yield from soak.resources.problems(len(soak.sinks.copies))
    if (landed := soak.faults.landed.total()) < FEWEST_FAULTS:
        yield f"only {landed} faults landed"
    if idle := {"transfers", "large", "DDL"} - soak.workload.committed.keys():
        yield f"the workload had no {idle}"


def assert_planted_faults_are_caught(soak, copies):
    def verdict(name, table):
        return "\n".join(copies.problems(name, soak.sinks.copies[name], [table]))

    with closing(Client(soak.sinks.replica.db)) as replica:
        replica.run("UPDATE savings SET balance = balance + 1 WHERE id = 1")
        replica.run("INSERT INTO receipts SELECT * FROM receipts LIMIT 1")
        soak.totals["postgres"].sample_postgres(replica)
    assert soak.totals["postgres"].wrong
    assert "lacks 1 rows of savings" in verdict("postgres", "savings")
    assert "should not hold 1 rows of receipts" in verdict("postgres", "receipts")

    soak.sinks.feldera.tamper("savings", [], [{"id": -1, "balance": 1}])
    assert soak.totals["feldera"].wrong

    segments = soak.sinks.segments()
    lines = (line for path in segments for line in path.read_bytes().splitlines(keepends=True))
    insert = next(line for line in lines if b'"op":"insert"' in line)
    with segments[-1].open("ab") as log:
        log.write(insert)
    assert verdict("file", "transfers") == "file holds 1 duplicates"
