"""A workload whose every transaction spans two tables."""

import random

TOTAL = 1000


class Bank:
    """Money moves between two tables, and every state that a view could see is recorded."""

    def __init__(self, db, pipeline, feldera, more_sql=""):
        self.db = db
        for table in ("checking", "savings"):
            db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, balance int)")
            db.sql(f"INSERT INTO {table} SELECT generate_series(1, 10), {TOTAL // 20}")
        pipeline.source["tables"] = ["checking", "savings"]
        self.double = feldera.deploy(feldera.generated_sql() + more_sql).double
        pipeline.catch_up()
        self.totals = []
        self.saved = []
        self.double.behaviour.observer = self._observe
        self._random = random.Random(1)

    def _observe(self, tables):
        checking, savings = (
            sum(row[1] for row in tables[name].keyed.values()) for name in ("checking", "savings")
        )
        self.totals.append(checking + savings)
        self.saved.append(savings)

    def transfer(self, count):
        for _ in range(count):
            source, destination = self._random.randint(1, 10), self._random.randint(1, 10)
            self.db.sql(f"""UPDATE checking SET balance = balance - 1 WHERE id = {source};
                            UPDATE savings SET balance = balance + 1 WHERE id = {destination}""")

    def assert_always_right(self):
        assert set(self.totals) == {TOTAL}
        assert self.saved == sorted(self.saved), "a replay was visible"
        assert self.saved[-1] == self.db.value("SELECT sum(balance) FROM savings")
        assert not self.double.engine.in_transaction
