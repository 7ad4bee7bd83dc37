import gc
import os
from contextlib import ExitStack, closing
from functools import cache
from itertools import count

import pytest

from harness import browser, java
from harness import opensearch as opensearch_server
from harness.kafka import Broker
from harness.mysql import FLAVORS
from harness.postgres import DEFAULT_VERSION, Server, find_binaries
from harness.waiting import wait_until
from support.database import Database
from support.disk import Disk
from support.feldera import REAL_URL, Feldera
from support.groups import JvmsEndWithTheirGroup, group_of
from support.kafka import Kafka
from support.page import Page
from support.pipeline import Pipeline
from support.rabbitmq import Rabbit, new_broker
from support.secure_kafka import SecureBroker
from support.services import lacking
from support.workload import TABLES, Workload

# A server's own syncs do not matter here: no test cuts its power.
SETTINGS = {
    "fsync": "off",
    "shared_buffers": "32MB",
    "wal_writer_delay": "20ms",
    "wal_init_zero": "off",
}
TARGETS = ["15", "14", "16", "17", "18", "tsan"]
EVERY_VERSION = "TIDEMARK_TEST_EVERY_VERSION" in os.environ
SLOW_SERVICES = ["opensearch", "kafka", "rabbit"]
# The xdist groups that take longest. Any other follows these, and then the tests that have none.
LONGEST_FIRST = ["kafka", "opensearch", "secure-kafka", "debezium", "elasticsearch", "packages"]
# The files with the longest tests among those that have no group.
LONG_FILES = ["test_verify", "test_resumed_loads", "test_feldera_delivery", "test_takeover"]
DATABASE_NUMBERS = count()


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        choices=["first", "matrix", "both"],
        default="both",
        help=f"first: on PostgreSQL {DEFAULT_VERSION}; matrix: other versions, TSan and long tests",
    )


def pytest_configure(config):
    # Hooks in this file do not hear of session fixtures.
    config.pluginmanager.register(JvmsEndWithTheirGroup())


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("core"):
        metafunc.parametrize("target", TARGETS)
    elif metafunc.definition.get_closest_marker("threads"):
        metafunc.parametrize("target", [str(DEFAULT_VERSION), "tsan"])
    marker = metafunc.definition.get_closest_marker("flavors")
    if marker and "flavor" in metafunc.fixturenames:
        metafunc.parametrize("flavor", marker.args or FLAVORS[:2])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("tier")
    items[:] = [i for i in items if is_worth_its_time(i) and wanted in (tier_of(i), "both")]
    for item in items:
        # One worker runs all the tests of a server that is slow to start.
        for service in [] if item.get_closest_marker("xdist_group") else SLOW_SERVICES:
            if service in item.fixturenames or parameters(item).get("sink", "").startswith(service):
                item.add_marker(pytest.mark.xdist_group(service))
                break
        # A real Feldera compiles each program, which takes minutes.
        if REAL_URL:
            item.add_marker(pytest.mark.timeout(1800))
    items.sort(key=starting_order)


def pytest_collection_finish():
    """Tests parse logs into many objects with no cycles, which the collector would keep walking."""
    gc.freeze()
    gc.set_threshold(200_000)


def tier_of(item):
    target = parameters(item).get("target")
    is_on_another = target in TARGETS and target != str(DEFAULT_VERSION)
    is_on_another |= parameters(item).get("flavor") in FLAVORS[2:]
    return "matrix" if is_on_another or item.get_closest_marker("long") else "first"


def starting_order(item):
    """A long job that starts late leaves the other workers idle at the end."""
    if group := group_of(item):
        return (LONGEST_FIRST.index(group) if group in LONGEST_FIRST else len(LONGEST_FIRST), group)
    is_long = "needs_java" in item.fixturenames or item.path.stem in LONG_FILES
    return (len(LONGEST_FIRST) + (1 if is_long else 2), "")


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def is_worth_its_time(item):
    """The whole matrix is too long to run every time."""
    given = parameters(item)
    target, sink = given.get("target", "15"), given.get("sink", "file")
    # What holds on the versions either side mostly holds between them.
    if target in ("16", "17") and item.get_closest_marker("core") and not EVERY_VERSION:
        return sink == "file" and ("exact_copy" in item.name or "test_types" in item.nodeid)
    if target == "15" or sink == "file":
        return True
    # ThreadSanitizer crashes on the C11 threads that librdkafka starts.
    if target == "tsan":
        return not sink.startswith("kafka") and (
            "exact_copy" in item.name or "walsender" in item.name
        )
    # No sink can tell the source's version.
    return False


@pytest.fixture
def target():
    return str(DEFAULT_VERSION)


@pytest.fixture
def binaries(target):
    version = int(target) if target.isdigit() else DEFAULT_VERSION
    if found := find_binaries(version):
        return found
    return lacking(
        f"PostgreSQL {version} is missing; ./dev test --matrix gets it if micromamba is on PATH"
    )


@pytest.fixture(scope="session")
def shared_server():
    servers = {}
    with ExitStack() as stack:

        def get(binaries):
            if binaries not in servers:
                # A worker of autovacuum would bring its session and its locks to a random test.
                settings = SETTINGS | {"autovacuum": "off"}
                servers[binaries] = stack.enter_context(Server(binaries, settings))
            return servers[binaries]

        yield get


@pytest.fixture(scope="session")
def blank_data():
    """A data directory to copy, which is much quicker than making one."""
    with ExitStack() as stack:

        @cache
        def get(binaries):
            server = stack.enter_context(Server(binaries, SETTINGS))
            server.stop()
            return server.data

        yield get


@pytest.fixture
def new_server(binaries):
    """Starts a server for this test alone, and gives its database."""
    with ExitStack() as stack:

        def start(copy_of=None, **settings):
            server = stack.enter_context(Server(binaries, SETTINGS | settings, copy_of))
            return stack.enter_context(closing(Database(server)))

        yield start


@pytest.fixture
def db(request, binaries, shared_server, new_server, blank_data):
    """An empty database, on a server of its own if the test is marked own_server."""
    if marker := request.node.get_closest_marker("own_server"):
        yield new_server(blank_data(binaries), **marker.kwargs)
        return
    server = shared_server(binaries)
    name = f"test_{next(DATABASE_NUMBERS)}"
    with closing(Database(server)) as admin:
        # The default from 15 on writes the whole template to the WAL.
        admin.sql(f"CREATE DATABASE {name}" + " STRATEGY file_copy" * (admin.version >= 15))
        with closing(Database(server, name)) as database:
            yield database
        admin.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", name)
        wait_until(lambda: not admin.rows("SELECT FROM pg_stat_activity WHERE datname = %s", name))
        # Up to 14, a session leaves that list before it lets go of its slot.
        in_use = "SELECT FROM pg_replication_slots WHERE database = %s AND active"
        wait_until(lambda: not admin.rows(in_use, name))
        admin.sql(f"DROP DATABASE {name}")


@pytest.fixture
def destination_server(db):
    return db.server


@pytest.fixture
def t(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text)")


@pytest.fixture
def pipeline(db, tmp_path, target):
    with closing(Pipeline(db.url, tmp_path, "tsan" if target == "tsan" else "release")) as pipeline:
        yield pipeline


@pytest.fixture
def workload(db, pipeline):
    """Small batches, and a server that streams transactions early."""
    pipeline.source["tables"] = TABLES
    pipeline.config["batch"] = {"max_rows": 100, "max_transactions": 4}
    pipeline.server_settings(logical_decoding_work_mem="64kB")
    return Workload(db)


@pytest.fixture
def feldera(pipeline, db):
    """Real if TIDEMARK_TEST_FELDERA_URL is set."""
    with Feldera(pipeline, db, REAL_URL) as feldera:
        yield feldera


@pytest.fixture
def faulty_feldera(pipeline, db):
    """Always the double, for tests that inject faults or look inside."""
    with Feldera(pipeline, db) as feldera:
        yield feldera


@pytest.fixture(scope="session")
def needs_java():
    if not java.installed():
        lacking(java.MISSING)


@pytest.fixture(scope="session")
def broker(needs_java):
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def secure_broker(needs_java, tmp_path_factory):
    """For the xdist group secure-kafka."""
    with SecureBroker(tmp_path_factory.mktemp("secure-kafka")) as broker:
        yield broker


@pytest.fixture
def own_broker(needs_java):
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def opensearch():
    if not opensearch_server.installed():
        lacking(opensearch_server.MISSING)
    with opensearch_server.OpenSearch() as server:
        yield server


@pytest.fixture
def kafka(pipeline, broker):
    return Kafka(pipeline, broker)


@pytest.fixture(scope="session")
def rabbit_broker():
    with new_broker({"max_message_size": 2**20}) as broker:
        yield broker


@pytest.fixture
def rabbit(request):
    with Rabbit(request.getfixturevalue) as rabbit:
        yield rabbit


@pytest.fixture(scope="session")
def chromium():
    if not browser.installed():
        lacking(browser.MISSING)
    with browser.chromium() as driver:
        yield driver


@pytest.fixture
def page(chromium):
    page = Page(chromium)
    # Reading a log empties it.
    page.console()
    page.requests()
    yield page
    page.open("about:blank")


@pytest.fixture
def disk(pipeline):
    return Disk(pipeline)


@pytest.fixture
def pipe():
    """The read end and the write end, as unbuffered files."""
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb", 0) as reader, os.fdopen(write_end, "wb", 0) as writer:
        yield reader, writer
