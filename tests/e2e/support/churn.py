"""Table t, large, and a writer that changes rows all over it."""

import random
from functools import partial
from itertools import chain, repeat

from support.background import repeating

ADD_ROWS = """INSERT INTO t SELECT g, 'row ' || g || repeat('.', 100), 0,
              CASE WHEN g % 500 = 0 THEN repeat(md5(g::text), 100) END FROM generate_series"""


def create_table(db, rows):
    """Every 500th row has a value that is stored apart, and that updates leave out."""
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v text, n int, large text)")
    db.sql(f"ALTER TABLE t ALTER large SET STORAGE EXTERNAL; {ADD_ROWS}(1, {rows}) g")
    db.sql("VACUUM ANALYZE t")


def churn(db, last, first=1):
    """Leaves alone the rows below `first`."""
    choose = random.Random(0)
    connection = db.connect()

    def write():
        a, b, c = (choose.randint(first, last) for _ in range(3))
        connection.execute(f"""
            UPDATE t SET n = n + 1 WHERE id IN ({a}, {a + -a % 500});
            DELETE FROM t WHERE id = {b};
            UPDATE t SET id = -id WHERE id IN ({c}, {c + -c % 500})
              AND NOT EXISTS (SELECT FROM t AS other WHERE other.id = -t.id);
            {ADD_ROWS}({c}, {c}) g ON CONFLICT DO NOTHING""")

    # At a fixed rate, a slow run would have more to deliver, and so get slower still.
    pauses = chain(repeat(0.005, 200), repeat(0.025))
    return repeating(write, partial(next, pauses))
