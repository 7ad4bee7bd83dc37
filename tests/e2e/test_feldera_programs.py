"""Programs that Feldera refuses, or accepts and then cannot keep right."""

import re

from support.feldera import setting_in

KEY = "id INTEGER NOT NULL PRIMARY KEY"


def refused_by_check_and_run(pipeline):
    log = pipeline.refusal()
    cause = re.search(r"sink out: (.{40})", log)[1]
    assert cause in pipeline.command("check").wait(3).out_path.read_text()
    return log


def test_feldera_sql_prints_a_program_that_compiles_and_takes_every_row(db, pipeline, feldera):
    names = ['"User"', "session", "log", '"position"', "date", '"filter"']
    for name in names:
        db.sql(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)")
    db.sql("""CREATE TABLE t (j jsonb, a int[], val text, "Val" text, "VAL" text, "Val_" text,
                              "ä" text, "Ä" text,
                              PRIMARY KEY (j, a));
              INSERT INTO t VALUES ('{"k": 1}', '{1}', 'a', 'b', 'c', 'd', 'e', 'f');
              INSERT INTO t VALUES ('2', '{}')""")
    pipeline.source["tables"] = [*names, "t"]
    feldera.deploy()
    pipeline.catch_up()
    db.sql("DELETE FROM t WHERE j = '2'; TRUNCATE log")
    pipeline.catch_up()
    assert (feldera.rows("User_"), feldera.rows("log_")) == ([{"id": 1}], [])
    assert [list(row.values()) for row in feldera.rows("t")] == [['{"k": 1}', "{1}", *"abcdef"]]
    pipeline.command("verify").wait()


def test_columns_that_differ_only_in_case_are_refused_at_start(db, pipeline, faulty_feldera):
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, v text, "V" text)""")
    faulty_feldera.deploy(f'CREATE TABLE t ({KEY}, "v" VARCHAR, "V" VARCHAR);')
    assert "differ only in case" in refused_by_check_and_run(pipeline)
    faulty_feldera.redeploy()
    pipeline.catch_up()


def test_an_append_only_table_is_refused_unless_it_gets_only_inserts(
    db, pipeline, faulty_feldera, t
):
    db.sql("INSERT INTO t VALUES (1)")
    program = f"CREATE TABLE t ({KEY}, v VARCHAR) WITH ('append_only' = 'true');"
    double = faulty_feldera.deploy(program).double
    log = refused_by_check_and_run(pipeline)
    assert "append_only" in log
    shape = {key: setting_in(log, key) for key in ("tables", "operations")}
    pipeline.sink["shape"] = [shape]
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (2); UPDATE t SET v = 'x'; DELETE FROM t WHERE id = 1; TRUNCATE t")
    pipeline.catch_up()
    table = double.engine.tables["t"]
    assert table.appended == set(table.rows()) == {(1, None), (2, None)}


def test_a_truncate_under_lateness_is_whole_or_stops_with_a_fix_that_works(
    db, pipeline, faulty_feldera
):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, at timestamp)")
    program = f"CREATE TABLE t ({KEY}, at TIMESTAMP LATENESS INTERVAL 1 HOUR);"
    double = faulty_feldera.deploy(program).double
    pipeline.config["retry"]["give_up_after"] = "5s"
    db.sql("INSERT INTO t VALUES (1, '2025-12-31 23:30'), (2, '2026-01-01')")
    pipeline.catch_up()
    db.sql("TRUNCATE t")
    pipeline.catch_up()
    assert faulty_feldera.rows("t") == []

    db.sql("INSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-01-02')")
    pipeline.catch_up()
    db.sql("INSERT INTO t VALUES (3, '2026-01-02'); TRUNCATE t; INSERT INTO t VALUES (4)")
    log = pipeline.refusal()
    assert re.search("error .*LATENESS.*restart the Feldera pipeline", log, re.DOTALL)
    assert not double.engine.in_transaction
    assert len(faulty_feldera.rows("t")) == 2
    double.start()
    pipeline.catch_up()
    assert faulty_feldera.rows("t") == [{"id": 4, "at": None}]


def test_a_table_that_no_query_can_read_is_still_loaded_after_a_restart(
    db, pipeline, faulty_feldera
):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    double = faulty_feldera.deploy(f"CREATE TABLE t ({KEY} LATENESS 5);").double
    pipeline.catch_up()
    db.sql("TRUNCATE t; INSERT INTO t VALUES (2)")
    assert "restart the Feldera pipeline" in pipeline.refusal()
    assert not double.engine.in_transaction
    double.start()
    pipeline.catch_up()
    assert double.engine.tables["t"].rows() == [(2,)]
