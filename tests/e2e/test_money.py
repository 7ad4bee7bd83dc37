"""No sink gets a wrong amount in a currency that does not have two decimal places."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.refusals import refusal_of_both

YEN = "ja_JP.UTF-8"


@pytest.fixture(scope="module")
def locales():
    """The server's user cannot reach pytest's directories."""
    directory = Path(tempfile.mkdtemp(prefix="tidemark-locales-"))
    subprocess.run(["localedef", "-i", "ja_JP", "-f", "UTF-8", directory / YEN], check=True)
    subprocess.run(["chmod", "-R", "a+rX", directory], check=True)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def db(new_server, locales, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("LOCPATH", str(locales))
        db = new_server(lc_monetary=YEN)
    db.sql("CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 1234)")
    return db


def test_yen_are_refused_until_the_printed_statement_is_run(db, pipeline):
    error = refusal_of_both(pipeline, 2)
    assert "2 decimal places where the database's lc_monetary has 0" in error
    db.sql(re.search(r"ALTER TABLE [^;]+", error)[0])
    pipeline.catch_up()
    assert pipeline.summary() == [("read", {"id": 1, "price": "1234"})]


def test_an_excluded_column_is_no_obstacle(pipeline):
    assert '{ tables = ["public.t"], exclude = ["price"] }' in pipeline.refusal(2)
    pipeline.sink["shape"] = [{"tables": ["public.t"], "exclude": ["price"]}]
    pipeline.catch_up()
    assert pipeline.summary() == [("read", {"id": 1})]


def test_debeziums_format_needs_the_currencys_digits(pipeline):
    pipeline.sink.update(format="debezium", debezium={"decimals": "string"})
    assert "set money_digits = 0" in pipeline.refusal(2)
    pipeline.sink["debezium"]["money_digits"] = 0
    pipeline.catch_up()
    assert "'price': '1234'" in str(pipeline.events)
