"""`tidemark init`."""

import re
import tomllib

import pytest

from harness.feldera.server import FelderaDouble
from harness.redis_server import RedisServer
from support.guides import as_owner
from support.http_server import Answer, HttpServer
from support.init import Draft
from support.rabbitmq import take_messages
from support.stores import Replica

ODD_NAMES = ['say "hi"', "it's", "a.b", "st*r", "two\nlines]", "Mixed", "mixed", "größe\u2028\x85"]
ODD_NAMES += ["${HOME}", "$${x", "back\\slash\x7f", "/x/", "# no", "_first"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture
def odd_tables(db):
    """Gives how many have a key. Each has one row."""
    db.sql("CREATE SCHEMA other; CREATE TABLE stir (v text)")
    for name in [*map(quoted, ODD_NAMES), "other.mixed"]:
        db.sql(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
    db.sql("ALTER TABLE stir REPLICA IDENTITY FULL; INSERT INTO stir VALUES ('no key')")
    return len(ODD_NAMES) + 1


def test_it_describes_each_table_and_changes_nothing(db, pipeline):
    url = as_owner(db)
    db.sql("CREATE TABLE theirs (id int PRIMARY KEY); SET ROLE guide_reader")
    db.sql(
        "CREATE TABLE lines (order_id int, n int, PRIMARY KEY (order_id, n));"
        "INSERT INTO lines SELECT 1, generate_series(1, 12345); ANALYZE lines;"
        "CREATE TABLE bare (v text); INSERT INTO bare VALUES ('x');"
        "CREATE UNLOGGED TABLE fast (id int PRIMARY KEY); CREATE VIEW seen AS SELECT 1;"
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id);"
        "CREATE TABLE part PARTITION OF parts FOR VALUES WITH (modulus 1, remainder 0)"
    )
    draft = Draft(pipeline, "--source", url, "--sink", "file:log")
    assert db.leftovers() == []
    assert {path.name for path in pipeline.directory.iterdir()} == {
        "new.toml",
        "000.out",
        "000.log",
    }
    assert draft.config["source"] == {"url": url, "tables": ["lines", "parts"]}
    assert '"lines",  # key (order_id, n), about 12,000 rows\n' in draft.text
    assert draft.log.endswith("Next: tidemark check -c new.toml\n")
    draft.check_and_run()

    fixes = re.findall(r'# Fix: (.+)\n  #"(\w+)",', draft.text)
    assert [name for _, name in fixes] == ["bare", "fast", "theirs"]
    assert fixes[2][0].startswith("once this pipeline has run")
    db.sql("RESET ROLE")
    for fix, _ in fixes:
        for statement in re.findall(r"(?:ALTER|GRANT) [^;]+;", fix):
            db.sql(statement)
    draft.turn_on('"')
    draft.check_and_run()
    assert [event["new"] for event in pipeline.events if event["table"] == "bare"] == [{"v": "x"}]


def test_a_role_that_owns_nothing_is_told_how_to_publish_what_is_safe(db, t, pipeline):
    as_owner(db)
    db.sql("CREATE TABLE bare (v text); GRANT SELECT ON t, bare TO guide_reader")
    db.sql("CREATE SCHEMA tidemark; CREATE TABLE tidemark.progress (writer text PRIMARY KEY)")
    draft = Draft(pipeline, "--source", db.server.url(db.name, "guide_reader"))
    assert draft.config["source"]["tables"] == ["t"]
    db.sql(re.search(r"CREATE PUBLICATION .+;", draft.log)[0])
    draft.check_and_run()
    assert db.rows("SELECT tablename FROM pg_publication_tables") == [("t",)]


def test_names_are_listed_and_globs_stay_globs(db, t, pipeline):
    db.sql("CREATE TABLE bare (v text); CREATE TABLE unwanted (id int PRIMARY KEY)")
    db.sql("CREATE SCHEMA b; CREATE TABLE b.one (id int PRIMARY KEY); CREATE TABLE b.bare ()")
    tables = ["--table", "T", "--table", "bare", "--table", "b.*"]
    draft = Draft(pipeline, "--source", db.url, "--name", "shop", *tables)
    assert draft.config["source"]["tables"] == ["t", "b.*"]
    assert draft.config["source"]["exclude_tables"] == ["b.bare"]
    assert '#"bare",' in draft.text
    assert "b.one: key (id)" in draft.text
    draft.check_and_run()
    assert db.slot("plugin", "tidemark_shop") == "pgoutput"


def test_it_refuses_what_would_give_no_config_and_overwrites_nothing(db, pipeline):
    def refusal(expect, *arguments):
        return pipeline.spawn("init", "--source", db.url, *arguments).wait(expect).log

    assert "no table matches" in refusal(1, "-o", "new.toml")
    db.sql("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE bare (v text)")
    assert "the nearest is public.orders" in refusal(1, "--table", "order")
    assert "REPLICA IDENTITY" in refusal(1, "--table", "bare")
    assert "no known kind of sink" in refusal(2, "--sink", "ftp://nowhere")
    assert not (pipeline.directory / "new.toml").exists()
    (pipeline.directory / "new.toml").write_text("mine")
    assert "new.toml exists" in refusal(2, "-o", "new.toml")
    assert (pipeline.directory / "new.toml").read_text() == "mine"


def test_no_password_is_written(db, t, pipeline):
    at = f"127.0.0.1:{db.server.port}"

    def draft_of(source, *sinks):
        flags = [word for sink in sinks for word in ("--sink", sink)]
        process = pipeline.spawn("init", "--source", source, *flags).wait()
        text = process.out_path.read_text()
        assert "hunter" not in text + process.log
        for variable in re.findall(r"^url = .*\$\{(\w+)", text, re.M):
            assert f"set the environment variable {variable} to" in process.log
        return tomllib.loads(text)

    for source in [
        f"{db.url}?pass%77ord=hunter2",
        f"{db.url}?sslpassword=hunter2",
        f"postgres://postgres:hunter?2@{at}/{db.name}",
        f"host=127.0.0.1 port={db.server.port} user=postgres dbname={db.name} password='hunter 2'",
    ]:
        assert draft_of(source)["source"]["url"] == "${SOURCE_URL}"
    sinks = {
        f"redis://:hunter2@{at}": f"redis://:${{REDIS_PASSWORD}}@{at}",
        f"amqp://a:hunter2@{at}/v": f"amqp://a:${{RABBITMQ_PASSWORD}}@{at}/v",
        f"opensearch+http://a:hunter2@{at}": f"opensearch+http://a:${{OPENSEARCH_PASSWORD}}@{at}",
        f"postgres://a@{at}/b?password=hunter2": "${POSTGRES_URL}",
        f"http://{at}/hooks/hunter2": "${WEBHOOK_URL}",
        f"http://hunter2@{at}": "${WEBHOOK_2_URL}",
    }
    written = draft_of(db.url, *sinks)["sinks"]
    assert [sink["url"] for sink in written.values()] == list(sinks.values())


@pytest.mark.own_server
def test_the_variable_that_it_names_logs_in(db, t, pipeline):
    db.sql("ALTER ROLE postgres PASSWORD 'p@ss/w:rd'")
    (db.server.data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
    db.sql("SELECT pg_reload_conf()")
    draft = Draft(pipeline, "--source", db.url.replace("@", ":p%40ss%2Fw%3Ard@"))
    pipeline.env["SOURCE_PASSWORD"] = "p@ss/w:rd"
    draft.check_and_run()


def test_the_suggested_rules_hide_what_looks_sensitive(db, pipeline):
    db.sql(
        """CREATE TABLE "Users" ("e-mail ${X}" text PRIMARY KEY, "passwordHash" text,
             "api.key\n" text, name text, email_verified bool, token_id int, lesson text);
           INSERT INTO "Users" VALUES ('hush', 'hush', 'hush', 'Ada', true, 1, 'kept')"""
    )
    draft = Draft(pipeline, "--source", db.url)
    assert "look sensitive" in draft.log
    draft.turn_rules_on()
    pipeline.env["MASK_KEY"] = "key"
    [event] = draft.check_and_run().events
    assert "hush" not in str(event)
    assert list(event["new"]) == ["e-mail ${X}", "name", "email_verified", "token_id", "lesson"]


def test_odd_names_reach_each_sink_as_the_config_stands(db, pipeline, odd_tables, request):
    with (
        RedisServer() as redis,
        Replica(request.getfixturevalue) as replica,
        HttpServer(lambda _: Answer(204)) as webhook,
        FelderaDouble() as feldera,
    ):
        sinks = ["stdout:", "file:${log}", redis.url, replica.db.url, webhook.url]
        sinks.append(f"feldera+{feldera.url}/shop")
        draft = Draft(pipeline, "--source", db.url, *(f"--sink={sink}" for sink in sinks))
        assert draft.log.endswith("Next: tidemark feldera-sql -c new.toml\n")
        feldera.deploy("shop", draft.command("feldera-sql").out_path.read_bytes().decode())
        events = draft.check_and_run().events
        assert sorted(event["table"] for event in events) == sorted([*ODD_NAMES, "mixed", "stir"])
        assert (pipeline.directory / "${log}").is_dir()
        said = draft.command("verify").out_path.read_text()
        assert said.count(", equal") == 3 * odd_tables + 1


@pytest.mark.xdist_group("opensearch")
def test_odd_names_get_an_index_each(db, pipeline, odd_tables, opensearch):
    draft = Draft(pipeline, "--source", db.url, "--sink", f"opensearch+{opensearch.url}")
    assert len(draft.config["sinks"]["opensearch"]["tables"]) == odd_tables
    draft.command("check")


@pytest.mark.xdist_group("rabbit")
def test_rabbitmq_gets_a_queue(db, t, pipeline, rabbit_broker):
    db.sql("INSERT INTO t VALUES (1, 'a')")
    Draft(pipeline, "--source", db.url, "--name=new", "--sink", rabbit_broker.url).check_and_run()
    [message] = take_messages(rabbit_broker, "tidemark_new")
    assert message.routing_key == "new.public.t"


def test_every_kind_of_sink_takes_every_key_that_is_suggested(db, t, pipeline):
    kinds = pipeline.spawn("init", "--source", db.url, "--sink", "?").wait(2).log
    examples = kinds.split("write one of ")[1].split()
    urls = [re.sub("HOST(:PORT)?", f"127.0.0.1:{db.server.port}", url) for url in examples]
    urls = [url + "/other" * url.startswith("elasticsearch") for url in urls]
    draft = Draft(pipeline, "--source", db.url, *(f"--sink={url}" for url in urls))
    assert len(draft.config["sinks"]) == len(examples) >= 10
    draft.turn_on(r"\S")
    pipeline.env |= dict.fromkeys(re.findall(r"\$\{(\w+)", draft.text), "whsec_" + "A" * 32)
    pipeline.env["WEBHOOK_URL"] = urls[-1]
    # This command reads the whole config, and reaches no sink.
    draft.command("feldera-sql")
