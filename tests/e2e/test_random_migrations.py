"""Random DDL mixed with DML. Each seed ends equal, by itself or after the printed fixes."""

import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from conftest import SETTINGS
from harness.postgres import DEFAULT_VERSION, Server, find_binaries
from migrations.trial import Trial
from support.services import lacking

SEEDS = int(os.environ.get("TIDEMARK_MIGRATION_SEEDS", "0"))
FIRST_SEED = int(os.environ.get("TIDEMARK_MIGRATION_FIRST_SEED", "0"))
VERSIONS = [14, 15, 16, 17, 18]
AT_ONCE = 5


def play(seeds, versions, search, directory):
    failures = []
    lock = threading.Lock()

    def play_one(seed):
        version = versions[seed % len(versions)]
        trial = Trial(seed, servers[version], search, directory)
        try:
            with trial:
                trial.play()
        except Exception:
            story = "\n".join([*trial.script, traceback.format_exc(limit=-3)])
            (directory / f"seed{seed}.txt").write_text(story)
            with lock:
                failures.append(f"seed {seed} on {version}, {trial.replica_kind}: {story[-1500:]}")
        return trial

    with ExitStack() as stack, ThreadPoolExecutor(AT_ONCE) as pool:
        servers = {}
        for version in versions:
            binaries = find_binaries(version) or lacking(f"PostgreSQL {version} is missing")
            servers[version] = stack.enter_context(
                Server(binaries, SETTINGS | {"max_replication_slots": 30, "max_wal_senders": 30})
            )
        trials = list(pool.map(play_one, seeds))
    print(
        f"{len(trials)} seeds, {sum(t.migrations for t in trials)} migrations, "
        f"{sum(t.fixes for t in trials)} fixes applied, {len(failures)} failed; see {directory}"
    )
    assert not failures, "\n\n".join(failures)


def test_a_seed_for_each_kind_of_replica(opensearch, tmp_path):
    play(range(4), [DEFAULT_VERSION], opensearch, tmp_path)


@pytest.mark.long
@pytest.mark.timeout(180 + 20 * SEEDS)
def test_seeds_on_every_version(request, tmp_path):
    search = request.getfixturevalue("opensearch") if SEEDS else None
    play(
        range(FIRST_SEED, FIRST_SEED + SEEDS) if SEEDS else range(4, 14), VERSIONS, search, tmp_path
    )
