"""The sinks of support/sinks.py, told to name a table without its database."""

import pytest

from support import stores
from support.kafka import Kafka
from support.sinks import SINKS as ANY_SOURCES


class Replica(stores.Replica):
    def __init__(self, fixture):
        super().__init__(fixture)
        self.sink["schema"] = "public"


class RedisCache(stores.RedisCache):
    def __init__(self, fixture, *options):
        super().__init__(fixture, *options)
        self.schema = fixture("db").name

    def keys(self, table):
        return super().keys(f"{self.schema}.{table}")


SINKS = ANY_SOURCES | {"postgres": Replica, "redis": RedisCache}


@pytest.fixture(params=["file", "postgres"])
def sink(request, workload):
    with SINKS[request.param](request.getfixturevalue) as sink:
        yield sink


@pytest.fixture
def destination_server(shared_server, binaries):
    return shared_server(binaries)


@pytest.fixture
def kafka(pipeline, broker, db):
    kafka = Kafka(pipeline, broker)
    kafka.schema = db.name
    return kafka
