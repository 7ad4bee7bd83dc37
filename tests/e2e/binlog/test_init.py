"""`tidemark init`, for MySQL."""

from support.init import Draft


def test_the_config_runs_with_the_variable_that_it_names(db, pipeline):
    db.sql(
        'CREATE TABLE `Odd "one"` (id int PRIMARY KEY, `Password` text); CREATE TABLE bare (n int);'
        "CREATE TABLE child (id int PRIMARY KEY, parent int,"
        '  FOREIGN KEY (parent) REFERENCES `Odd "one"` (id) ON DELETE CASCADE);'
        "INSERT INTO `Odd \"one\"` VALUES (1, 'hush'); INSERT INTO bare VALUES (2)"
    )
    draft = Draft(pipeline, "--source", db.url)
    assert draft.config["source"]["tables"] == ['"Odd ""one"""', "bare"]
    assert "cdc:${SOURCE_PASSWORD}@" in draft.config["source"]["url"]
    assert "a foreign key changes its rows" in draft.text
    pipeline.env["SOURCE_PASSWORD"] = "secret"
    draft.turn_rules_on()
    rows = [event["new"] for event in draft.check_and_run().events]
    assert sorted(rows, key=str) == [{"id": 1}, {"n": 2}]
