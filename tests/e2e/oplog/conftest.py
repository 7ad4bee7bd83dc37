"""Here `db`, and so `pipeline`, is of a MongoDB."""

from contextlib import ExitStack, closing, contextmanager

import pytest

from binlog.sinks import destination_server, kafka, sink  # noqa: F401
from harness.mongodb import MISSING, MONGOD, MongoServer, initiate
from oplog.database import Database
from oplog.workload import COLLECTIONS, Workload
from support.services import lacking


@pytest.fixture(scope="session")
def needs_mongodb():
    if not MONGOD.exists():
        lacking(MISSING)


@contextmanager
def replica_set(members=1, options=()):
    with ExitStack() as stack:
        servers = [stack.enter_context(MongoServer(*options)) for _ in range(members)]
        initiate(servers)
        yield servers


@pytest.fixture(scope="session")
def shared_mongodb(needs_mongodb):
    with replica_set() as members:
        yield members


@pytest.fixture
def db(request, needs_mongodb):
    if marker := request.node.get_closest_marker("own_server"):
        with replica_set(**marker.kwargs) as members, closing(Database(members)) as database:
            yield database
        return
    with closing(Database(request.getfixturevalue("shared_mongodb"))) as database:
        yield database
        database.client.drop_database(database.name)


@pytest.fixture
def t(db):
    return db.store.create_collection("t")


@pytest.fixture
def workload(db, pipeline):
    pipeline.source["tables"] = COLLECTIONS
    pipeline.config["batch"] = {"max_rows": 100, "max_transactions": 4}
    return Workload(db)
