"""A PostgreSQL sink whose shape rules change is mended in place, and keeps nothing now hidden."""

import re

import pytest

from support.refusals import refusal_of_both
from support.stores import Replica


@pytest.fixture
def replica(request):
    with Replica(request.getfixturevalue) as replica:
        yield replica


def apply_fix(replica, error):
    replica.db.sql(re.search(r"Fix: (ALTER [^;]+;)", error)[1])


def test_a_column_that_is_no_longer_sent_is_cleared_and_the_users_own_are_not(
    db, pipeline, replica
):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, v text, pin text, card text, note text, old text);
        INSERT INTO t SELECT n, 'v', 'pin', 'card', 'theirs', 'old' FROM generate_series(1, 3) n""")
    replica.db.sql("""CREATE TABLE t (id int PRIMARY KEY, v text, pin text NOT NULL, note text,
                      pan text DEFAULT '-', old text, late text CHECK (id > 1 OR late <> 'x'))""")
    replica.sink["shape"] = [{"exclude": ["note"], "rename": {"card": "pan"}}]
    pipeline.catch_up()
    replica.db.sql("UPDATE t SET note = 'mine'")
    db.sql("ALTER TABLE t ADD late text; UPDATE t SET late = 'late'; ALTER TABLE t DROP old")
    apply_fix(replica, pipeline.refusal())
    pipeline.catch_up()
    rows = "SELECT DISTINCT v, pin, pan, note, late FROM t"
    assert replica.db.rows(rows) == [("v", "pin", "card", "mine", "late")]
    assert "old" not in replica.db.rows("SELECT to_json(t) FROM t")[0][0]

    replica.db.sql("ALTER TABLE t ALTER late SET DEFAULT 'x'")
    replica.sink["shape"] = [{"exclude": ["note", "pin", "card", "late"]}]
    replica.sink["on_reject"] = "dead_letter"
    apply_fix(replica, refusal_of_both(pipeline))
    error = next(line for line in pipeline.refusal().splitlines() if "cannot be cleared" in line)
    assert "column late" in error
    apply_fix(replica, error)
    db.sql("UPDATE t SET v = 'new' WHERE id = 2")
    pipeline.catch_up()
    assert replica.db.rows("SELECT id, v, pin, pan, note FROM t ORDER BY id") == [
        (1, "v", None, "-", "mine"),
        (2, "new", None, "-", "mine"),
        (3, "v", None, "-", "mine"),
    ]
