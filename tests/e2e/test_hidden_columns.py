"""What a shape rule hides stays hidden through any rename, swap or drop."""

import json
import os
import random
import re
import tomllib
from contextlib import suppress

import pytest

from harness.waiting import PATIENCE, wait_until
from support.api import SocketApi
from support.compare import assert_equal_to_source
from support.stores import RedisCache

MARKER = "PLAINTEXT"
FIRST_SEED = int(os.environ.get("TIDEMARK_TEST_FIRST_SEED", "0"))
ROUNDS = int(os.environ.get("TIDEMARK_TEST_ROUNDS", "1"))
RULES = {
    "exclude": {"tables": ["users"], "exclude": ["secret"]},
    "mask": {"tables": ["users"], "mask": {"secret": {"hash": "key"}}},
    "regex": {"exclude": [r"/public\.users\.secret/"]},
    "include": {"tables": ["users"], "include": ["id", "kept", "a", "b", "poison"]},
}
SWAP = """ALTER TABLE {0} RENAME {1} TO swapping; ALTER TABLE {0} RENAME {2} TO {1};
          ALTER TABLE {0} RENAME swapping TO {2};"""


def assert_no_leak(pipeline):
    """In any log, dead letter, state file, or output of a command."""
    for path in pipeline.directory.rglob("*"):
        # A running pipeline may have renamed or removed it since it was listed.
        with suppress(FileNotFoundError):
            if path.is_file():
                leaks = [line for line in path.read_text().splitlines() if MARKER in line]
                assert not leaks, f"{path.name}: {leaks[0][:400]}"


def start_tail(db, pipeline, *arguments):
    """Until its own walsender streams. That of a process that has ended may still be listed."""
    query = "SELECT pid FROM pg_stat_replication"
    others = set(db.rows(query))
    tail = pipeline.command("tail", *arguments)
    wait_until(lambda: set(db.rows(f"{query} WHERE sent_lsn > '0/0'")) - others, "its stream")
    return tail


@pytest.fixture
def users(db, pipeline):
    db.sql(f"""CREATE TABLE users (id int PRIMARY KEY, kept text, secret text, note text);
               INSERT INTO users VALUES (1, 'k', '{MARKER}', 'n')""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [RULES["exclude"]]


def status_of(pipeline):
    return json.loads(pipeline.command("status", "--json").wait().out_path.read_text())


def rows_of(events):
    return [event["new"] for event in events if event["new"]]


class Migrations:
    """Random DDL and writes. Whatever column has ever been named secret holds the marker."""

    NAMES = ("a", "b", "c", "d", "secret")

    def __init__(self, db, seed):
        self.db = db
        self.random = random.Random(seed)
        # By table, each column that DDL may touch, and whether it is hidden.
        self.tables = {}
        self.last_id = 0
        db.sql(self.create("users"))

    def create(self, table):
        names = self.random.sample(["a", "b", "secret"], 3)
        self.tables[table] = {name: name == "secret" for name in names}
        columns = ", ".join(f"{name} text" for name in names)
        identity = self.random.choice(["DEFAULT", "FULL"])
        return f"""CREATE TABLE {table} (id int PRIMARY KEY, kept text, poison text, {columns});
            ALTER TABLE {table} REPLICA IDENTITY {identity}, ALTER secret SET STORAGE EXTERNAL,
              ALTER a SET STORAGE EXTERNAL; {self.write(table)}"""

    def write(self, table):
        """Large values are stored apart, so the update leaves them to be read again."""
        self.last_id += 1
        columns = self.tables[table]
        if "secret" in columns:
            columns["secret"] = True
        values = [f"repeat('{MARKER if hidden else 'open'}', 600)" for hidden in columns.values()]
        poison = r"E'\351'" if self.last_id % 5 == 0 else "NULL"
        names = ", ".join(["id", "kept", "poison", *columns])
        return f"""INSERT INTO {table} ({names})
                     VALUES ({", ".join([str(self.last_id), "'k'", poison, *values])});
                   UPDATE {table} SET kept = 'k', poison = NULL WHERE id >= {self.last_id - 2};"""

    def alter(self, table):
        columns = self.tables[table]
        one, other = self.random.sample(self.NAMES, 2)
        kind = self.random.random()
        if kind < 0.1 and len(self.tables) < 3:
            new = f"old{len(self.tables)}"
            self.tables[new] = self.tables.pop("users")
            return f"ALTER TABLE users RENAME TO {new}; {self.create('users')}"
        if kind < 0.3 and "secret" in columns and "c" not in columns:
            return f"""ALTER TABLE {table} RENAME secret TO c; ALTER TABLE {table} ADD secret text;
                       UPDATE {table} SET secret = c; ALTER TABLE {table} DROP c;"""
        if one not in columns:
            columns[one] = False
            return f"ALTER TABLE {table} ADD {one} text;"
        if kind < 0.45:
            del columns[one]
            return f"ALTER TABLE {table} DROP {one};"
        if other in columns:
            columns[one], columns[other] = columns[other], columns[one]
            return SWAP.format(table, one, other)
        columns[other] = columns.pop(one)
        return f"ALTER TABLE {table} RENAME {one} TO {other};"

    def migrate(self, steps):
        """Steps share transactions at random."""
        text = ""
        for left in reversed(range(steps)):
            table = self.random.choice(sorted(self.tables))
            text += self.alter(table) + self.write(table)
            if left == 0 or self.random.random() < 0.5:
                print(" ".join(text.split()))
                self.db.sql(text)
                text = ""


@pytest.fixture
def ascii_db(db, pipeline):
    """It takes the bytes that make a row a dead letter."""
    name = f"{db.name}_ascii"
    db.sql(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    other = type(db)(db.server, name)
    other.sql("SET client_encoding = 'UTF8'")
    pipeline.source["url"] = other.url
    yield other
    for process in pipeline.processes:
        process.popen.kill()
    other.drop_slot()
    other.close()
    db.sql(f"DROP DATABASE {name} (FORCE)")


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(list(RULES) * ROUNDS, FIRST_SEED)))
def test_a_marker_in_hidden_columns_reaches_nothing_under_random_ddl(
    request, ascii_db, pipeline, tmp_path_factory, seed, rule
):
    db, migrations = ascii_db, Migrations(ascii_db, seed)
    db.sql("CREATE PUBLICATION tidemark_default FOR ALL TABLES")
    pipeline.source["tables"] = ["*"]
    common = {"shape": [RULES[rule]], "on_reject": "dead_letter"}
    pipeline.sink.update(common)
    # The journal has the source's own values.
    pipeline.config["journal"] = {"retention": "1h", "dir": str(tmp_path_factory.mktemp("journal"))}
    pipeline.sink = pipeline.config["sinks"]["cache"] = dict(common)
    cache = request.getfixturevalue("cache")
    watcher = cache.client.monitor()
    with watcher:
        pipeline.catch_up()
        for _ in range(2):
            migrations.migrate(5)
            tail = start_tail(db, pipeline)
            process = pipeline.stream()
            migrations.migrate(5)
            db.wait_confirmed()
            process.stop()
            wait_until(lambda tail=tail: tail.events or not tail.running, "tail to print")
            tail.popen.terminate()
            tail.popen.wait()
            assert tail.events
        pipeline.catch_up()
        process = pipeline.stream()
        pipeline.command("backfill", "users").wait()
        pipeline.command("pause", "--sink", "out").wait()
        migrations.migrate(3)
        db.wait_received()
        pipeline.command("resume").wait()
        SocketApi(pipeline).wait("lsn=now")
        assert pipeline.command("redrive", "--sink", "out").popen.wait(2 * PATIENCE) in (0, 3)
        pipeline.command("replay", "--sink", "out", "--since", "1h").wait()
        SocketApi(pipeline).wait("lsn=now")
        process.stop()
        pipeline.config["sinks"]["late"] = {"url": "file:late", **common}
        migrations.migrate(3)
        pipeline.catch_up()
        cache.client.echo("the end")
        while "the end" not in (command := watcher.next_command()["command"]):
            assert MARKER not in command
    assert_no_leak(pipeline)
    assert pipeline.state_file.with_name("dead-letters-out.jsonl").read_text()
    assert {row["kept"] for row in rows_of(pipeline.events)} == {"k"}
    pipeline.command("verify", "--sink", "cache").wait()


@pytest.fixture
def cache(request):
    with RedisCache(request.getfixturevalue) as cache:
        yield cache


@pytest.mark.core
@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_the_stream_goes_on_with_all_that_is_not_hidden(db, pipeline, users, running):
    pipeline.stream() if running else pipeline.catch_up()
    db.sql("""ALTER TABLE users RENAME secret TO old; ALTER TABLE users ADD secret text;
              UPDATE users SET secret = old; ALTER TABLE users DROP old""")
    db.sql("ALTER TABLE users RENAME secret TO token; UPDATE users SET note = 'm'")
    db.sql("ALTER TABLE users DROP token; UPDATE users SET note = 'o'")
    db.wait_confirmed() if running else pipeline.catch_up()
    assert rows_of(pipeline.events) == [{"id": 1, "kept": "k", "note": note} for note in "nnmo"]


def test_a_column_that_cannot_be_identified_is_withheld_and_a_mirror_mended(
    db, pipeline, users, cache
):
    db.sql("ALTER TABLE users DROP note")
    pipeline.config["sinks"]["log"] = {"url": "file:log", "shape": [RULES["exclude"]]}
    pipeline.catch_up()
    db.sql("ALTER TABLE users DROP secret, ADD extra text; UPDATE users SET extra = 'x'")
    process = pipeline.stream()
    db.wait_confirmed()
    db.sql("UPDATE users SET extra = 'y'; INSERT INTO users VALUES (2, 'k', 'z')")
    SocketApi(pipeline).wait_for_status(lambda status: status["ready"])
    db.wait_confirmed()
    assert [row.get("extra") for row in rows_of(pipeline.events)] == [None, None, "y", "z"]
    assert_equal_to_source(db, "users", cache.rows("users"))
    assert "extra of public.users is withheld" in process.log


def test_a_load_does_not_show_a_column_that_only_unread_changes_know_as_hidden(db, pipeline, users):
    pipeline.catch_up()
    db.sql("""ALTER TABLE users RENAME secret TO old; ALTER TABLE users ADD secret text;
              UPDATE users SET secret = old; ALTER TABLE users RENAME secret TO token""")
    pipeline.config["sinks"]["late"] = pipeline.sink | {"url": "file:late"}
    db.sql("ALTER TABLE users DROP CONSTRAINT users_pkey, REPLICA IDENTITY FULL")
    pipeline.catch_up()
    assert '"note":"n"' in next((pipeline.directory / "late").glob("*.jsonl")).read_text()
    assert_no_leak(pipeline)


def test_a_value_that_is_read_again_is_not_the_hidden_one_that_has_its_name(db, pipeline, users):
    db.sql("""ALTER TABLE users ALTER note SET STORAGE EXTERNAL;
              UPDATE users SET note = repeat('n', 5000)""")
    pipeline.sink["toast"] = "read"
    pipeline.catch_up()
    db.sql("UPDATE users SET kept = 'l'")
    db.sql("ALTER TABLE users RENAME note TO remark; ALTER TABLE users RENAME secret TO note")
    pipeline.catch_up()
    assert pipeline.events[1]["new"] == {"id": 1, "kept": "l", "note": "n" * 5000}


def test_what_was_renamed_stays_hidden_after_an_upgrade_and_after_drop(db, pipeline, users):
    pipeline.sink["shape"] = [RULES["regex"]]
    pipeline.catch_up()
    # The first release kept no such file.
    pipeline.state_file.with_name("columns.json").unlink()
    db.sql("ALTER TABLE users RENAME secret TO token; ALTER TABLE users RENAME TO people")
    pipeline.catch_up()
    pipeline.command("drop").wait()
    pipeline.catch_up()
    assert rows_of(pipeline.events) == [{"id": 1, "kept": "k", "note": "n"}] * 3


def test_partitions_share_their_roots_past_even_once_detached(db, pipeline):
    db.sql("""CREATE TABLE users (id int PRIMARY KEY, secret text) PARTITION BY LIST (id);
              CREATE TABLE part (secret text, id int PRIMARY KEY);
              ALTER TABLE users ATTACH PARTITION part FOR VALUES IN (1);
              CREATE PUBLICATION tidemark_default FOR ALL TABLES""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [RULES["exclude"]]
    pipeline.catch_up()
    db.sql(f"""ALTER TABLE users RENAME secret TO token;
               CREATE TABLE rest PARTITION OF users DEFAULT;
               INSERT INTO users VALUES (1, '{MARKER}'), (2, '{MARKER}')""")
    pipeline.catch_up()
    db.sql("ALTER TABLE users DETACH PARTITION part; ALTER TABLE part RENAME token TO code")
    pipeline.catch_up()
    assert {(event["table"], json.dumps(event["new"])) for event in pipeline.events} >= {
        ("users", '{"id": 1}'),
        ("users", '{"id": 2}'),
        ("part", '{"id": 1}'),
    }
    assert_no_leak(pipeline)


def test_a_document_hides_a_renamed_column_that_it_selects(db, pipeline, users):
    query = "SELECT * FROM users WHERE id = ANY($1)"
    pipeline.config["documents"] = {"profiles": {"root": "users", "query": query}}
    pipeline.sink.update(tables=["profiles"], shape=[{"exclude": ["secret"]}])
    pipeline.stream()
    db.sql("ALTER TABLE users RENAME secret TO token; UPDATE users SET note = 'm'")
    wait_until(lambda: {"id": 1, "kept": "k", "note": "m"} in rows_of(pipeline.events))
    assert_no_leak(pipeline)


def test_tail_hides_what_any_sink_hides_unless_asked(db, pipeline, users):
    pipeline.config["sinks"]["other"] = {
        "url": "file:other",
        "shape": [{"mask": {"note": "null"}, "exclude": ["id"], "key": ["kept"]}],
    }
    tails = [start_tail(db, pipeline), start_tail(db, pipeline, "--show-hidden")]
    db.sql(f"INSERT INTO users VALUES (2, 'k', '{MARKER}', 'n')")
    (hidden,), (shown,) = (wait_until(lambda tail=tail: tail.events) for tail in tails)
    assert (hidden["key"], hidden["new"]) == (None, {"kept": "k", "note": None})
    assert shown["new"] == {"id": 2, "kept": "k", "secret": MARKER, "note": "n"}
    for tail in tails:
        tail.stop()


def test_unread_changes_of_a_replaced_table_keep_its_rules(db, pipeline, users):
    pipeline.source["snapshot"] = "never"
    pipeline.catch_up()
    db.sql(f"ALTER TABLE users RENAME TO staging; INSERT INTO staging VALUES (2, 'k', '{MARKER}')")
    db.sql("DROP TABLE staging; CREATE TABLE staging (id int PRIMARY KEY)")
    pipeline.catch_up()
    assert [event["key"] for event in pipeline.events] == [{"id": 2}]
    assert_no_leak(pipeline)


@pytest.mark.parametrize("old_table", ["ALTER TABLE users RENAME TO old", "DROP TABLE users"])
def test_a_column_stays_hidden_through_a_rename_and_a_rebuild_unseen(db, pipeline, old_table):
    db.sql("CREATE TABLE users (id int PRIMARY KEY, secret text); CREATE TABLE admins (LIKE users)")
    db.sql(f"ALTER TABLE admins ADD PRIMARY KEY (id); INSERT INTO users VALUES (1, '{MARKER}')")
    pipeline.source["tables"] = ["users", "admins"]
    pipeline.sink["shape"] = [{"tables": ["users", "admins"], "exclude": ["secret"]}]
    pipeline.catch_up()
    db.sql(f"""ALTER TABLE users RENAME secret TO token;
               CREATE TABLE new (LIKE users INCLUDING ALL); INSERT INTO new TABLE users;
               {old_table}; ALTER TABLE new RENAME TO users""")
    pipeline.catch_up()
    assert pipeline.events[-1]["new"] == {"id": 1}
    assert_no_leak(pipeline)


def test_a_table_that_is_attached_brings_its_rules_to_its_root(db, pipeline, users):
    db.sql("CREATE TABLE people (LIKE users INCLUDING ALL) PARTITION BY LIST (id)")
    pipeline.stream()
    db.sql("ALTER TABLE people ATTACH PARTITION users DEFAULT")
    db.sql(f"INSERT INTO users VALUES (2, 'k', '{MARKER}', 'n')")
    db.wait_confirmed()
    assert {"id": 2, "kept": "k", "note": "n"} in rows_of(pipeline.events)
    assert_no_leak(pipeline)


def test_a_rule_for_one_partition_stays_with_it(db, t, pipeline):
    db.sql("""CREATE TABLE events (id int PRIMARY KEY, ip text) PARTITION BY LIST (id);
              CREATE TABLE eu PARTITION OF events FOR VALUES IN (1);
              CREATE TABLE us PARTITION OF events DEFAULT""")
    pipeline.source.update(tables=["events"], partition_names="published")
    pipeline.catch_up()
    pipeline.sink["shape"] = [{"tables": ["eu"], "exclude": ["ip"]}]
    db.sql(f"INSERT INTO events VALUES (1, '{MARKER}'), (2, 'open')")
    pipeline.catch_up()
    assert rows_of(pipeline.events) == [{"id": 1}, {"id": 2, "ip": "open"}]


def test_a_column_list_withholds_nothing_that_it_lists(db, pipeline, users):
    pipeline.source["columns"] = {"users": ["id", "kept", "secret"]}
    pipeline.catch_up()
    db.sql("UPDATE users SET kept = 'l'")
    db.sql("ALTER TABLE users ALTER kept SET NOT NULL, ALTER secret SET NOT NULL, ADD more int")
    pipeline.catch_up()
    assert rows_of(pipeline.events)[1] == {"id": 1, "kept": "l"}


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["backfilled", "loaded"])
def test_a_partition_that_came_and_left_unseen_keeps_its_roots_rules(db, pipeline, key, running):
    db.sql(f"""CREATE TABLE users (id int {key}, secret text) PARTITION BY LIST (id);
               ALTER TABLE users REPLICA IDENTITY FULL""")
    pipeline.source["tables"] = ["*"]
    pipeline.sink["shape"] = [RULES["exclude"]]
    pipeline.stream() if running else pipeline.catch_up()
    db.sql(f"""CREATE TABLE part PARTITION OF users DEFAULT; ALTER TABLE part REPLICA IDENTITY FULL;
               INSERT INTO users VALUES (1, '{MARKER}'); ALTER TABLE users DETACH PARTITION part;
               ALTER TABLE part RENAME secret TO token""")
    if not running:
        pipeline.catch_up()
    wait_until(lambda: any(event["table"] == "part" for event in pipeline.events))
    assert_no_leak(pipeline)


@pytest.mark.core
def test_a_generated_column_does_not_give_a_hidden_one_away(db, pipeline):
    db.sql("""CREATE TABLE g (id int PRIMARY KEY, secret text,
                              loud text GENERATED ALWAYS AS (upper(secret)) STORED,
                              twice int GENERATED ALWAYS AS (2 * id) STORED);
              INSERT INTO g VALUES (1, 'hunter2')""")
    pipeline.source["tables"] = ["g"]
    pipeline.sink["shape"] = [{"exclude": ["secret"]}]
    shown = {"id": 1}
    if db.version >= 18:
        assert "exclude or mask loud too" in pipeline.refusal(2)
        pipeline.sink["shape"] = [{"exclude": ["secret", "loud"]}]
        shown["twice"] = 2
    pipeline.catch_up()
    assert pipeline.summary() == [("read", shown)]


@pytest.mark.parametrize("rule", RULES)
def test_a_shadow_table_hides_what_its_original_does(db, pipeline, users, rule):
    pipeline.sink["shape"] = [RULES[rule]]
    if rule == "include":
        pipeline.sink["shape"] = [{"tables": ["users"], "include": ["id", "kept", "note"]}]
    pipeline.catch_up()
    db.sql("""ALTER TABLE users RENAME secret TO token;
              CREATE TABLE backup (LIKE users INCLUDING ALL); INSERT INTO backup TABLE users;
              CREATE TABLE _users_new (LIKE users INCLUDING ALL);
              ALTER TABLE _users_new RENAME token TO pin; INSERT INTO _users_new TABLE users;
              CREATE TABLE riddles (id int PRIMARY KEY, question text, secret text);
              INSERT INTO riddles VALUES (1, 'q', 'open')""")
    assert "public.backup may be a copy of public.users" in pipeline.catch_up().log
    db.sql("""ALTER TABLE backup RENAME token TO code; ALTER TABLE backup DROP note, ADD n int;
              UPDATE backup SET id = 2; DROP TABLE users;
              ALTER TABLE _users_new RENAME TO users; UPDATE users SET id = 3""")
    pipeline.catch_up()
    assert_no_leak(pipeline)
    sent = {(e["table"], e["new"]["id"], e["new"].get("kept")) for e in pipeline.events if e["new"]}
    assert sent >= {
        ("_users_new", 1, "k"),
        ("backup", 1, "k"),
        ("backup", 2, "k"),
        ("users", 3, "k"),
    }
    assert {"id": 1, "question": "q", "secret": "open"} in rows_of(pipeline.events)


@pytest.mark.parametrize("listed", ["*", "users"])
@pytest.mark.parametrize("removal", ["DROP TABLE users", "ALTER TABLE users RENAME TO users_old"])
def test_a_shadow_that_moves_and_renames_the_hidden_column_withholds_it(
    db, pipeline, users, listed, removal
):
    pipeline.source["tables"] = [listed]
    pipeline.catch_up()
    db.sql("""CREATE TABLE users_new (id int PRIMARY KEY, kept text, note text, org int, pin text);
              INSERT INTO users_new SELECT id, kept, note, 7, secret FROM users""")
    pipeline.catch_up()
    db.sql(f"{removal}; ALTER TABLE users_new RENAME TO users; UPDATE users SET org = 8")
    for _ in range(3):
        pipeline.catch_up()
    assert_no_leak(pipeline)
    assert {"id": 1, "kept": "k", "note": "n", "org": 8} in rows_of(pipeline.events)


def test_a_rule_outlives_the_table_that_had_its_column(db, pipeline, users):
    pipeline.catch_up()
    db.sql("DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, kept text)")
    for row in range(3):
        db.sql("INSERT INTO users VALUES (%s, 'new')", row)
        pipeline.catch_up()
    assert {"id": 2, "kept": "new"} in rows_of(pipeline.events)
    pipeline.sink["shape"] = [{"tables": ["users"], "exclude": ["secret", "kpet"]}]
    assert "column kpet" in pipeline.refusal(2)


def test_a_table_that_only_looks_like_a_copy_is_sent_whole_after_the_printed_fix(
    request, db, pipeline, users
):
    shape = pipeline.sink["shape"]
    pipeline.sink = pipeline.config["sinks"]["cache"] = {"shape": shape}
    cache = request.getfixturevalue("cache")
    pipeline.catch_up()
    db.sql("CREATE TABLE staff (LIKE users INCLUDING ALL); INSERT INTO staff VALUES (1, 'k', 's')")
    pipeline.catch_up()
    assert "secret" not in cache.rows("staff")[0]
    assert "public.staff may be a copy" in pipeline.command("check").wait().out_path.read_text()
    [warning] = [text for text in status_of(pipeline)["warnings"] if "sink cache: public" in text]
    shape.append(tomllib.loads(re.search(r"has only (tables = \[.*?\])", warning)[1]))
    pipeline.catch_up()
    assert cache.rows("staff")[0]["secret"] == "s"
    assert "may be a copy" not in str(status_of(pipeline))


def test_a_table_whose_key_is_hidden_by_inheritance_is_left_out_alone(db, pipeline, users):
    pipeline.catch_up()
    db.sql("""CREATE TABLE users_v2 (secret text PRIMARY KEY, kept text);
              INSERT INTO users_v2 VALUES ('s', 'k'); INSERT INTO users VALUES (2)""")
    pipeline.catch_up()
    assert [(e["table"], e["new"]["id"]) for e in pipeline.events] == [("users", 1), ("users", 2)]
    [problem] = [text for text in status_of(pipeline)["problems"] if "key column secret" in text]
    pipeline.sink["shape"].append(tomllib.loads(re.search(r"only (tables = \[.*?\])", problem)[1]))
    pipeline.catch_up()
    assert {"secret": "s", "kept": "k"} in rows_of(pipeline.events)
    assert "may be a copy" not in str(status_of(pipeline))


def test_a_shadow_table_that_is_older_than_the_pipeline_goes_by_its_name(db, pipeline, users):
    db.sql("""CREATE TABLE _users_new (LIKE users INCLUDING ALL);
              INSERT INTO _users_new TABLE users; CREATE TABLE staff (LIKE users INCLUDING ALL);
              INSERT INTO staff VALUES (1, 'k', 'open')""")
    pipeline.catch_up()
    db.sql("UPDATE _users_new SET note = 'later'")
    pipeline.catch_up()
    assert_no_leak(pipeline)
    assert {"id": 1, "kept": "k", "note": "later"} in rows_of(pipeline.events)
    assert {"id": 1, "kept": "k", "secret": "open", "note": None} in rows_of(pipeline.events)


def test_a_shadow_table_that_gains_the_hidden_column_later_withholds_it(db, pipeline, users):
    pipeline.catch_up()
    db.sql("CREATE TABLE users_new (id int PRIMARY KEY, kept text, note text)")
    pipeline.catch_up()
    db.sql("ALTER TABLE users_new ADD secret text")
    db.sql("INSERT INTO users_new SELECT id, kept, 'copied', secret FROM users")
    pipeline.catch_up()
    assert_no_leak(pipeline)
    assert {"id": 1, "kept": "k", "note": "copied"} in rows_of(pipeline.events)


@pytest.mark.parametrize(
    ("copy", "had_rule"), [("users_backup", False), ("user_backup", False), ("staff", True)]
)
def test_a_rule_that_is_added_reaches_the_copies_that_are_known(
    db, pipeline, users, copy, had_rule
):
    rules = pipeline.sink["shape"]
    db.sql("DELETE FROM users")
    pipeline.sink["shape"] = rules if had_rule else []
    pipeline.catch_up()
    db.sql(f"CREATE TABLE {copy} (LIKE users INCLUDING ALL)")
    pipeline.catch_up()
    pipeline.sink["shape"] = []
    pipeline.catch_up()
    pipeline.sink["shape"] = rules
    db.sql(f"INSERT INTO {copy} VALUES (1, 'k', '{MARKER}', 'copied')")
    pipeline.catch_up()
    assert_no_leak(pipeline)
    assert {"id": 1, "kept": "k", "note": "copied"} in rows_of(pipeline.events)


@pytest.mark.parametrize("name", ["users_secret_backup", "backup_users_ssn", "user_backup"])
def test_a_backup_of_the_hidden_column_alone_withholds_it(db, pipeline, users, name):
    pipeline.catch_up()
    db.sql(f"""CREATE TABLE {name} (id int PRIMARY KEY, secret text);
               INSERT INTO {name} SELECT id, secret FROM users""")
    pipeline.catch_up()
    assert_no_leak(pipeline)
    assert {"id": 1} in rows_of(pipeline.events)


def test_a_copy_stays_hidden_in_the_next_pipeline(db, pipeline, users):
    pipeline.catch_up()
    db.sql("CREATE TABLE saved (LIKE users INCLUDING ALL); INSERT INTO saved TABLE users")
    pipeline.catch_up()
    pipeline.command("drop").wait()
    pipeline.command("drop").wait()
    pipeline.catch_up()
    assert_no_leak(pipeline)
    assert "saved" in {event.get("table") for event in pipeline.events}


def test_a_known_table_keeps_its_own_column_when_its_namesake_gains_a_hidden_one(
    db, pipeline, users
):
    db.sql("""ALTER TABLE users DROP secret;
              CREATE TABLE users_archive (id int PRIMARY KEY, kept text, note text, reason text)""")
    rules = pipeline.sink.pop("shape")
    pipeline.catch_up()
    pipeline.sink["shape"] = rules
    db.sql("ALTER TABLE users ADD secret text; INSERT INTO users_archive VALUES (1, 'k', 'n', 'r')")
    pipeline.catch_up()
    assert {"id": 1, "kept": "k", "note": "n", "reason": "r"} in rows_of(pipeline.events)


def test_a_brief_table_is_withheld_only_as_far_as_its_parent_would_be(db, pipeline):
    db.sql("""CREATE PUBLICATION whole FOR ALL TABLES;
        CREATE TABLE users (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id);
        CREATE TABLE p0 PARTITION OF users FOR VALUES FROM (0) TO (1);
        CREATE TABLE audit (id int PRIMARY KEY, deed text, at date) PARTITION BY RANGE (id)""")
    pipeline.source.update(tables=["*"], exclude_tables=["audit"], publication="whole")
    pipeline.sink["shape"] = [RULES["exclude"]]
    pipeline.catch_up()
    db.sql("ALTER TABLE users RENAME secret TO token")
    db.sql(f"""
        CREATE TABLE p1 PARTITION OF users DEFAULT; INSERT INTO users VALUES (1, '{MARKER}');
        CREATE TABLE p2 PARTITION OF audit DEFAULT; INSERT INTO audit VALUES (2, '{MARKER}');
        CREATE TABLE brief (id int PRIMARY KEY, v text); INSERT INTO brief VALUES (3, 'open');
        CREATE TABLE users_new (id int PRIMARY KEY, pin text);
        INSERT INTO users_new VALUES (4, '{MARKER}')""")
    db.sql("DROP TABLE p1, p2, brief, users_new; ALTER TABLE audit RENAME deed TO act")
    assert "a partition of public.audit, which is excluded" in pipeline.catch_up().log
    assert [(e["table"], e["new"]) for e in pipeline.events if e["op"] == "insert"] == [
        ("p1", {"id": 1}),
        ("brief", {"id": 3, "v": "open"}),
        ("users_new", {"id": 4}),
    ]
    assert_no_leak(pipeline)
