"""Here `db`, and so `pipeline`, is of a MySQL or a MariaDB."""

from contextlib import ExitStack, closing
from functools import cache
from itertools import count

import pytest

from binlog.database import Database
from binlog.sinks import destination_server, kafka, sink  # noqa: F401
from binlog.workload import TABLES, Workload
from harness.mysql import DEFAULT_FLAVOR, MySqlServer, program
from support.services import lacking

# No test cuts a server's power.
SETTINGS = {
    "innodb-flush-log-at-trx-commit": 2,
    "innodb-buffer-pool-size": "32M",
    "innodb-doublewrite": "OFF",
    "lock-wait-timeout": 60,
    "sync-binlog": 0,
    "performance-schema": "OFF",
}
DATABASE_NUMBERS = count()


@pytest.fixture
def flavor():
    return DEFAULT_FLAVOR


@pytest.fixture(scope="session")
def blank_mysql():
    """A data directory to copy, which is much quicker than making one."""
    with ExitStack() as stack:

        @cache
        def get(flavor):
            if not program(flavor).exists():
                lacking(f"{flavor} is missing; ./dev test gets it if micromamba is on PATH")
            server = stack.enter_context(MySqlServer(flavor, SETTINGS))
            server.stop()
            return server.data

        yield get


@pytest.fixture(scope="session")
def shared_mysql(blank_mysql):
    with ExitStack() as stack:
        yield cache(
            lambda flavor: stack.enter_context(MySqlServer(flavor, SETTINGS, blank_mysql(flavor)))
        )


@pytest.fixture
def new_server(flavor, blank_mysql):
    """Starts a server for this test alone, and gives its database."""
    with ExitStack() as stack:

        def start(replica_of=None, **settings):
            given = {name.replace("_", "-"): value for name, value in settings.items()}
            server = stack.enter_context(MySqlServer(flavor, SETTINGS | given, blank_mysql(flavor)))
            db = stack.enter_context(closing(Database(server, create=not replica_of)))
            if replica_of:
                db.replicate(replica_of)
            return db

        yield start


@pytest.fixture
def db(request, flavor, shared_mysql, new_server):
    if marker := request.node.get_closest_marker("own_server"):
        yield new_server(**marker.kwargs)
        return
    with closing(Database(shared_mysql(flavor), f"shop{next(DATABASE_NUMBERS)}")) as database:
        yield database
        database.reconnect()
        for *_, name in database.rows("XA RECOVER"):
            database.sql("XA ROLLBACK %s", name)
        database.sql(f"REVOKE ALL ON {database.name}.* FROM cdc; DROP DATABASE {database.name}")


@pytest.fixture
def workload(db, pipeline):
    pipeline.source["tables"] = TABLES
    pipeline.config["batch"] = {"max_rows": 100, "max_transactions": 4}
    return Workload(db)
