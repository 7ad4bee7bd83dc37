"""What the tests of the package and of a build from source share."""

import os
import shutil
import subprocess

from harness.waiting import wait_until
from support.pipeline import BUILD, INHERITED
from support.services import lacking

CHECKOUT = BUILD.parent
# dpkg wants the programs in sbin, which an ordinary user's PATH lacks.
ENV = INHERITED | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}


def need(*tools):
    for tool in tools:
        if not shutil.which(tool, path=ENV["PATH"]):
            lacking(f"{tool} is not installed; ./dev setup gets it on Debian")


def run(*command, expect=0, env=None, cwd="/"):
    need(command[0])
    done = subprocess.run(command, cwd=cwd, env=ENV | (env or {}), capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def load_and_stream(db, pipeline):
    db.sql("INSERT INTO t VALUES (1, 'loaded')")
    process = pipeline.stream()
    db.sql("INSERT INTO t VALUES (2, 'streamed')")
    wait_until(lambda: len(pipeline.events) == 2)
    process.stop()
    assert pipeline.summary() == [
        ("read", {"id": 1, "v": "loaded"}),
        ("insert", {"id": 2, "v": "streamed"}),
    ]
