"""The sinks of support/sinks.py, told to name a table without its database."""

from support import stores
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
